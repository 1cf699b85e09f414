"""One request of someone who is signed in, and the kinds of route that answer it."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from scorestream.errors import ScorestreamError
from scorestream.tables import parse_time
from scorestream_registry import Role
from scorestream_web.console.elements import ConsolePage, Redirect, url
from scorestream_web.console.jobs import Download, Work
from scorestream_web.console.sessions import Session

PAGE_ROWS = 50
PATIENCE_SECONDS = 0.1
"""How long a list looks for matches before it shows what it has."""

EVERYONE = frozenset(Role)
COMPLIANCE = frozenset({Role.AUDITOR, Role.PRIVACY})
DECIDERS = frozenset({Role.UNDERWRITER, Role.PRIVACY})
READERS_OF_APPLICATIONS = COMPLIANCE | DECIDERS


@dataclass(frozen=True)
class Visit:
    """`values` are the parameters of the URL, and the fields of a form that was posted."""

    session: Session
    roles: frozenset[Role]
    values: Mapping[str, str]

    def holds(self, roles: Collection[Role]) -> bool:
        """Return whether the login has any of these roles. It only decides what is shown."""
        return not self.roles.isdisjoint(roles)

    def text(self, name: str) -> str:
        return self.values.get(name, "").strip()

    def optional(self, name: str) -> str | None:
        return self.text(name) or None

    def lines(self, name: str) -> list[str]:
        return [line.strip() for line in self.text(name).splitlines() if line.strip()]

    def number(self, name: str) -> float | None:
        try:
            return float(self.text(name)) if self.text(name) else None
        except ValueError:
            raise ScorestreamError(f"{name} must be a number") from None

    def whole_number(self, name: str) -> int | None:
        text = self.text(name)
        if text and not (text.isdecimal() and len(text) < 10):
            raise ScorestreamError(f"{name} must be a whole number")
        return int(text) if text else None

    def time(self, name: str) -> datetime | None:
        return parse_time(self.text(name)) if self.text(name) else None

    def in_background(self, title: str, work: Work) -> Redirect:
        """Start a job, and go to the page that shows its progress and then its result."""
        return Redirect(url("/job", id=self.session.jobs.start(title, work)))


Outcome = ConsolePage | Download | Redirect
Handler = Callable[[Visit], Outcome]


class ConsoleRoute(NamedTuple):
    """A GET, or a POST if it has `back`: the page to show again, with the error, if it fails.

    `roles` spares a login a page that it cannot use. The database is what refuses it.
    `search_form` is the page to show with the error if a GET fails.
    """

    path: str
    handler: Handler
    roles: Collection[Role]
    back: Handler | None = None
    menu: str | None = None
    search_form: Handler | None = None
