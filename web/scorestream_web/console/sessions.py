"""Who is signed in. A session lives in this process's memory, and so does its password."""

import secrets
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from sqlalchemy import Engine

from scorestream_registry import NoticeDesk, Registry
from scorestream_registry.audit_log import AuditLog
from scorestream_web.console.elements import Redirect
from scorestream_web.console.jobs import Jobs
from scorestream_web.console.settings import ConsoleSettings, Installation

# Each session keeps a connection, so one person's forgotten ones must not use up the server's.
_SESSIONS_PER_LOGIN = 5


def new_token() -> str:
    return secrets.token_urlsafe(32)


@dataclass(repr=False)
class Session:
    """One person's access. Every query runs on `engine`, which connects as their login."""

    login: str
    engine: Engine
    registry: Registry
    audit_log: AuditLog
    notices: NoticeDesk
    settings: ConsoleSettings
    began: float
    last_seen: float
    csrf_token: str = field(default_factory=new_token)
    jobs: Jobs = field(default_factory=Jobs)
    message: str | None = None
    """What the last change did, for the next page to say once."""
    changing: threading.Lock = field(default_factory=threading.Lock)
    """Held while a form is handled, so that a second click waits for the first."""
    last_change: tuple[Mapping[str, str], Redirect] | None = None
    """What the last form that succeeded sent, and where it led."""


class Sessions:
    """The open sessions, by the token in their cookie. Only the event loop calls this."""

    def __init__(
        self,
        installation: Installation,
        settings: ConsoleSettings,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._installation = installation
        self._settings = settings
        self._idle_seconds = settings.idle_minutes * 60
        self._longest_seconds = settings.session_hours * 3600
        self._clock = clock
        self._open: dict[str, Session] = {}

    def open(self, login: str, engine: Engine) -> str:
        """Start a session on an engine that has connected, and return its token."""
        own = [token for token, session in self._open.items() if session.login == login]
        for token in own[: 1 - _SESSIONS_PER_LOGIN]:
            self.close(token)
        token = new_token()
        self._open[token] = Session(
            login=login,
            engine=engine,
            registry=Registry(engine),
            audit_log=AuditLog(engine),
            notices=NoticeDesk(engine, self._installation.lender, self._installation.notices),
            settings=self._settings,
            began=self._clock(),
            last_seen=self._clock(),
        )
        return token

    def find(self, token: str | None) -> Session | None:
        """Return the session, unless it has expired, and count this as its latest use."""
        self.close_expired()
        if session := self._open.get(token or ""):
            session.last_seen = self._clock()
        return session

    def close(self, token: str | None) -> None:
        if session := self._open.pop(token or "", None):
            session.engine.dispose()

    def close_expired(self) -> None:
        now = self._clock()
        for token, session in list(self._open.items()):
            is_idle = now - session.last_seen > self._idle_seconds
            if is_idle or now - session.began > self._longest_seconds:
                self.close(token)
