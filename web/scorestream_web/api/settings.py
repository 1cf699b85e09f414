"""The [serve] section of the settings."""

from typing import Annotated

import msgspec

from scorestream.errors import ScorestreamError
from scorestream_web.listening import host_names, is_loopback

_Port = Annotated[int, msgspec.Meta(ge=0, le=65_535)]
_Positive = Annotated[int, msgspec.Meta(ge=1)]


class ServeSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    host: str = "127.0.0.1"
    port: _Port = 8000
    processes: _Positive = 1
    token: str | None = None
    allowed_hosts: list[str] | str = ""
    """Names for the `Host` header besides those of loopback: a list, or joined by commas."""
    max_in_flight: _Positive = 512
    """Requests that one process holds at a time."""
    publish: bool = True
    """Whether decisions are left in the outbox, for a worker to publish on Kafka."""
    metrics_host: str = "127.0.0.1"
    metrics_port: _Port | None = None

    def __repr__(self) -> str:
        return f"ServeSettings({self.host}:{self.port})"

    def bearer_token(self) -> str:
        """Return the token as a header can carry it: one read from a file may end in a newline."""
        return (self.token or "").strip()

    def require_safe(self) -> None:
        """Refuse to let other machines in without a token, or anyone because it is blank."""
        if self.token is not None and not self.bearer_token():
            raise ScorestreamError(
                "the token of [serve] is blank: fill or unset SCORESTREAM_SERVE_TOKEN or its file"
            )
        if not (self.bearer_token() or is_loopback(self.host)):
            raise ScorestreamError(
                f"other machines can reach {self.host}, so set SCORESTREAM_SERVE_TOKEN to a long"
                " random text, such as that of `openssl rand -hex 32`"
            )

    def host_names(self) -> frozenset[str] | None:
        """Return the names that a `Host` header may have, or None for any.

        Beyond loopback the server's names are unknown, and the token keeps web pages out.
        """
        if is_loopback(self.host):
            return host_names(self.allowed_hosts) | {self.host}
        return host_names(self.allowed_hosts) if self.allowed_hosts else None
