"""The [console] section of the settings, and the other sections that its pages need."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

import msgspec

from scorestream_registry.notice_desk import Lender, NoticeSettings


class ConsoleSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    host: str = "127.0.0.1"
    port: Annotated[int, msgspec.Meta(ge=0, le=65_535)] = 8001
    allowed_hosts: list[str] | str = ""
    """Names for the `Host` header besides those of loopback: a list, or joined by commas."""
    idle_minutes: Annotated[float, msgspec.Meta(gt=0)] = 30
    session_hours: Annotated[float, msgspec.Meta(gt=0)] = 10
    checkpoint: str | None = None
    """The signed checkpoint that a verification is held to."""
    public_key: str = "scorestream-checkpoint.pub"

    @property
    def checkpoint_path(self) -> Path | None:
        return Path(self.checkpoint) if self.checkpoint else None


@dataclass(frozen=True)
class Installation:
    """The database that the console fronts. Any login in its URL is not used."""

    database_url: str = field(repr=False)
    lender: Lender
    notices: NoticeSettings

    @property
    def has_logins(self) -> bool:
        return not self.database_url.startswith("sqlite")
