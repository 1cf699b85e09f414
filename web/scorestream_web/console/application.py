"""The console as an ASGI application: who may ask, the CSRF check, and what errors look like."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from http import HTTPStatus

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route

from scorestream.errors import Outage, ScorestreamError
from scorestream_registry import NotPermitted, Role
from scorestream_registry.database.connection import sign_in_again
from scorestream_registry.database.errors import SignInRefused
from scorestream_web.console.elements import ConsolePage, Link, Links, Panel, Redirect
from scorestream_web.console.jobs import Download
from scorestream_web.console.pages import applications, evidence, home, letters, models, referrals
from scorestream_web.console.rendering import (
    SAFE_HEADERS,
    Frame,
    download_response,
    page_response,
    sentence,
    style_sheet,
)
from scorestream_web.console.sessions import Session, Sessions
from scorestream_web.console.settings import ConsoleSettings, Installation
from scorestream_web.console.signing_in import (
    SESSION_COOKIE,
    SIGN_IN,
    SignIn,
    no_role,
    posted_form,
    same_token,
    to_sign_in,
)
from scorestream_web.console.visit import ConsoleRoute, Outcome, Visit
from scorestream_web.listening import host_names, names_one_of
from scorestream_worker.logs import log, redacted_traceback

ROUTES = [
    *home.ROUTES,
    *referrals.ROUTES,
    *applications.ROUTES,
    *letters.ROUTES,
    *evidence.ROUTES,
    *models.ROUTES,
]
_SWEEP_SECONDS = 10
_PROBE = "/live"


def build_console(
    installation: Installation, settings: ConsoleSettings, link_token: str
) -> Starlette:
    """Return the application. On SQLite, `link_token` signs its one user in."""
    sessions = Sessions(installation, settings)
    sign_in = SignIn(installation, sessions, link_token)
    allowed_hosts = host_names(settings.allowed_hosts)

    async def guard(
        request: Request, call_next: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        host = request.headers.get("host", "")
        if request.scope["path"] == _PROBE or names_one_of(host, allowed_hosts):
            response = await call_next(request)
        else:
            response = PlainTextResponse("This name is not in [console] allowed_hosts.\n", 400)
        response.headers.update(SAFE_HEADERS)
        return response

    async def sign_out(request: Request) -> Response:
        token = request.cookies.get(SESSION_COOKIE)
        typed = await posted_form(request)
        if (session := sessions.find(token)) and same_token(
            typed.get("csrf_token"), session.csrf_token
        ):
            sessions.close(token)
        return RedirectResponse(SIGN_IN, HTTPStatus.SEE_OTHER)

    @asynccontextmanager
    async def running(_application: Starlette) -> AsyncIterator[None]:
        sweeping = asyncio.create_task(_close_expired(sessions))
        yield
        sweeping.cancel()

    routes = [
        Route(_PROBE, lambda _: PlainTextResponse("ok\n")),
        Route("/console.css", lambda _: Response(style_sheet(), media_type="text/css")),
        Route(SIGN_IN, sign_in.show),
        Route(SIGN_IN, sign_in.submit, methods=["POST"]),
        Route("/sign-out", sign_out, methods=["POST"]),
        *(
            Route(
                each.path, partial(_serve, sessions, each), methods=["POST" if each.back else "GET"]
            )
            for each in ROUTES
        ),
    ]
    return Starlette(
        routes=routes,
        middleware=[Middleware(BaseHTTPMiddleware, dispatch=guard)],
        exception_handlers={HTTPException: _http_error},
        lifespan=running,
    )


async def _close_expired(sessions: Sessions) -> None:
    while True:
        await asyncio.sleep(_SWEEP_SECONDS)
        sessions.close_expired()


async def _serve(sessions: Sessions, route: ConsoleRoute, request: Request) -> Response:
    token = request.cookies.get(SESSION_COOKIE)
    session = sessions.find(token)
    if session is None:
        return to_sign_in(request)
    values = await posted_form(request) if route.back else dict(request.query_params)
    if route.back and not same_token(values.get("csrf_token"), session.csrf_token):
        raise HTTPException(
            HTTPStatus.FORBIDDEN, "That form is from another session: open it again"
        )
    if any("\0" in value for value in values.values()):
        raise HTTPException(HTTPStatus.BAD_REQUEST, "A value holds a character that is not text")
    try:
        return await run_in_threadpool(_answer, route, session, values)
    except SignInRefused:
        log.info("session_ended", login=session.login)
        sessions.close(token)
        return to_sign_in(request)


def _answer(route: ConsoleRoute, session: Session, values: dict[str, str]) -> Response:
    """Raises SignInRefused if the login's password has changed, or it may no longer log in."""
    frame = Frame(session.csrf_token, session.login, path=route.path, typed=values)
    try:
        sign_in_again(session.engine)
        visit = Visit(session, _roles(session), values)
        menu = [
            Link(each.menu, each.path) for each in ROUTES if each.menu and visit.holds(each.roles)
        ]
        frame = replace(frame, roles=sorted(visit.roles), menu=menu)
        if not visit.holds(route.roles):
            raise NotPermitted.for_roles("this page", sorted(route.roles), session.login)
        return _run(route, visit, frame)
    except SignInRefused:
        raise
    except ScorestreamError as error:
        return _problem(replace(frame, error=sentence(str(error))), _status_of(error))
    except Exception as error:
        log.error("page_failed", path=route.path, **redacted_traceback(error))
        text = "Something failed unexpectedly. The console's log says where."
        return _problem(replace(frame, error=text), HTTPStatus.INTERNAL_SERVER_ERROR)


def _roles(session: Session) -> frozenset[Role]:
    try:
        return session.registry.roles()
    except NotPermitted:
        raise no_role(session.login) from None


def _run(route: ConsoleRoute, visit: Visit, frame: Frame) -> Response:
    """A change or a search that is refused comes back to its form, with what was typed."""
    try:
        outcome = _change_once(route, visit) if route.back else route.handler(visit)
        return _respond(outcome, visit.session, frame)
    except ScorestreamError as error:
        form = route.back or route.search_form
        if form is None:
            raise
        frame = replace(frame, error=sentence(str(error)))
        return _respond(form(visit), visit.session, frame, _status_of(error))


def _change_once(route: ConsoleRoute, visit: Visit) -> Outcome:
    """A double click sends a form twice. The second gets the first one's answer."""
    session = visit.session
    sent = {**visit.values, "path": route.path}
    with session.changing:
        if session.last_change and session.last_change[0] == sent:
            return session.last_change[1]
        outcome = route.handler(visit)
        if isinstance(outcome, Redirect):
            session.last_change = (sent, outcome)
        return outcome


def _respond(outcome: Outcome, session: Session, frame: Frame, status: int = 200) -> Response:
    if isinstance(outcome, Download):
        return download_response(outcome)
    if isinstance(outcome, Redirect):
        session.message = outcome.message
        return RedirectResponse(outcome.to, HTTPStatus.SEE_OTHER)
    frame = replace(frame, message=session.message)
    session.message = None
    return page_response(outcome, frame, status)


def _status_of(error: ScorestreamError) -> HTTPStatus:
    if isinstance(error, NotPermitted):
        return HTTPStatus.FORBIDDEN
    return HTTPStatus.SERVICE_UNAVAILABLE if isinstance(error, Outage) else HTTPStatus.BAD_REQUEST


def _problem(frame: Frame, status: int) -> Response:
    way_out = Panel("", [Links([Link("Go to the overview", "/")])])
    return page_response(ConsolePage("That could not be done", sections=[way_out]), frame, status)


def _http_error(_request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    return _problem(Frame(error=sentence(error.detail)), error.status_code)
