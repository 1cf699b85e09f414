"""Signing in: with a PostgreSQL login, or on SQLite with the token in the printed link."""

import hmac
import re
from collections.abc import Mapping
from http import HTTPStatus

from sqlalchemy import Engine
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from scorestream.errors import ScorestreamError
from scorestream.reports import Text
from scorestream_registry import NotPermitted, Registry, connect
from scorestream_registry.database.connection import connect_as
from scorestream_registry.database.errors import SignInRefused
from scorestream_web.console.elements import ConsolePage, Form, FormField, Panel, url
from scorestream_web.console.rendering import Frame, page_response, sentence
from scorestream_web.console.sessions import Sessions, new_token
from scorestream_web.console.settings import Installation
from scorestream_web.console.throttle import Throttle
from scorestream_web.listening import LOOPBACK_NAMES, names_one_of
from scorestream_worker.logs import log

SIGN_IN = "/sign-in"
SESSION_COOKIE = "scorestream_session"
_FORM_COOKIE = "scorestream_sign_in"
# PostgreSQL cuts a name off here, so longer ones are all the same login.
_LOGIN_BYTES = 63
_OWN_PAGE = re.compile(r"/[a-z]+(\?[\w%&=+.~-]*)?", re.ASCII)
_MOST_FIELDS = 40
_LARGEST_FIELD_BYTES = 32_000


async def posted_form(request: Request) -> dict[str, str]:
    """Return the fields of a form, within limits of number and size."""
    form = await request.form(
        max_files=0, max_fields=_MOST_FIELDS, max_part_size=_LARGEST_FIELD_BYTES
    )
    return {name: str(value) for name, value in form.items()}


def same_token(sent: str | None, expected: str | None) -> bool:
    return bool(sent and expected and hmac.compare_digest(sent.encode(), expected.encode()))


def to_sign_in(request: Request) -> Response:
    """Send someone who has no session to sign in, and from there on to the page they asked for."""
    path = request.scope["path"]
    is_worth_keeping = request.method == "GET" and path != "/"
    wanted = url(path, **request.query_params) if is_worth_keeping else None
    return RedirectResponse(url(SIGN_IN, then=wanted), HTTPStatus.SEE_OTHER)


def _own_page(wanted: str | None) -> str:
    """Return the address if it is one of this console's, and otherwise the overview's."""
    return wanted if wanted and _OWN_PAGE.fullmatch(wanted) else "/"


def no_role(login: str) -> NotPermitted:
    """Return the refusal of a login that PostgreSQL knows, but that has no role here."""
    return NotPermitted(
        f"the login {login} has no role in this database: ask the database's owner for "
        f"`scorestream db grant {login} ROLE`"
    )


class SignIn:
    """The sign-in page. `link_token` is what opens a database that has no logins."""

    def __init__(self, installation: Installation, sessions: Sessions, link_token: str) -> None:
        self._installation = installation
        self._sessions = sessions
        self._link_token = link_token
        self._by_login = Throttle(free=3)
        # Behind a proxy everyone has one address.
        self._by_address = Throttle(free=30)

    async def show(self, request: Request) -> Response:
        if self._installation.has_logins:
            return _form(request)
        if same_token(request.query_params.get("token"), self._link_token):
            engine = await run_in_threadpool(connect, self._installation.database_url)
            return await self._start_session(request, engine)
        text = Text("Open the link that the console printed when it started.")
        page = ConsolePage("Sign in", sections=[Panel("", [text])])
        return page_response(page, Frame(), HTTPStatus.FORBIDDEN)

    async def submit(self, request: Request) -> Response:
        typed = await posted_form(request)
        if not same_token(typed.get("csrf_token"), request.cookies.get(_FORM_COOKIE)):
            error = "The form had expired. Try again: beyond this machine, the console needs HTTPS."
            return _form(request, typed, error, HTTPStatus.FORBIDDEN)
        login = typed.get("login", "").strip()
        key = login.encode()[:_LOGIN_BYTES].hex()
        address = request.client.host if request.client else ""
        wait = max(self._by_login.seconds_to_wait(key), self._by_address.seconds_to_wait(address))
        if wait:
            error = f"Too many sign-ins have failed. Try again in {wait} s."
            return _form(request, typed, error, HTTPStatus.TOO_MANY_REQUESTS)
        self._by_login.begin_try(key)
        self._by_address.begin_try(address)
        try:
            engine = await run_in_threadpool(self._connect, login, typed.get("password", ""))
        except SignInRefused:
            # What was typed as a login is often a password, so it is not logged.
            log.warning("sign_in_refused", address=address)
            error = "The login or the password is wrong."
            return _form(request, typed, error, HTTPStatus.FORBIDDEN)
        except NotPermitted:
            return _form(request, typed, sentence(str(no_role(login))), HTTPStatus.FORBIDDEN)
        except ScorestreamError as error:
            return _form(request, typed, sentence(str(error)), HTTPStatus.SERVICE_UNAVAILABLE)
        self._by_login.succeeded(key)
        self._by_address.succeeded(address)
        return await self._start_session(request, engine, _own_page(typed.get("then")))

    def _connect(self, login: str, password: str) -> Engine:
        if not self._installation.has_logins:
            raise SignInRefused("this database has no logins")
        return connect_as(self._installation.database_url, login, password)

    async def _start_session(self, request: Request, engine: Engine, page: str = "/") -> Response:
        login = await run_in_threadpool(Registry(engine).login)
        log.info("signed_in", login=login)
        self._sessions.close(request.cookies.get(SESSION_COOKIE))
        response = RedirectResponse(page, HTTPStatus.SEE_OTHER)
        _set_cookie(request, response, SESSION_COOKIE, self._sessions.open(login, engine))
        return response


def _form(
    request: Request,
    typed: Mapping[str, str] | None = None,
    error: str | None = None,
    status: int = HTTPStatus.OK,
) -> Response:
    fields = [
        FormField("login", "Login", required=True),
        FormField("password", "Password", "password", required=True),
    ]
    then = _own_page((typed or request.query_params).get("then"))
    page = ConsolePage(
        "Sign in",
        "Use your own PostgreSQL login. What you do is recorded under it.",
        [Panel("", [Form(SIGN_IN, "Sign in", fields, {"then": then})])],
    )
    token = request.cookies.get(_FORM_COOKIE) or new_token()
    kept = {"login": (typed or {}).get("login", ""), "then": then}
    response = page_response(page, Frame(token, path=SIGN_IN, typed=kept, error=error), status)
    _set_cookie(request, response, _FORM_COOKIE, token)
    return response


def _set_cookie(request: Request, response: Response, name: str, value: str) -> None:
    """Beyond loopback, a browser sends the cookie only over HTTPS."""
    is_local = names_one_of(request.headers.get("host", ""), LOOPBACK_NAMES)
    response.set_cookie(name, value, httponly=True, samesite="lax", secure=not is_local)
