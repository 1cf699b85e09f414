"""The API's routes. They are plain ASGI: a Request and a Response cost more than a decision."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from http import HTTPStatus

import msgspec
from prometheus_client import CollectorRegistry
from starlette.applications import Starlette
from starlette.datastructures import QueryParams
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route, compile_path
from starlette.types import ASGIApp, Receive, Scope, Send

from scorestream_registry.audit.final import SeveralApplicants
from scorestream_registry.models.versions import is_model_name
from scorestream_web.api.answers import NO_DECISION, Answer, Reply, refusal
from scorestream_web.api.batching import DecidingThread
from scorestream_web.api.deciding import HttpDecider, Posted
from scorestream_web.api.openapi import openapi
from scorestream_web.api.requests import BodyReader, Gate, Headers, check_content
from scorestream_web.api.settings import ServeSettings
from scorestream_web.api.shortcut import Accept
from scorestream_worker.logs import log
from scorestream_worker.metrics import ServerMetrics
from scorestream_worker.probes import ProbeAnswer, liveness, readiness

_DECISIONS = "/v1/models/{model}/decisions"
_DECISIONS_PATH = compile_path(_DECISIONS)[0]
_NO_MODEL_NAME = refusal(HTTPStatus.NOT_FOUND, "unknown_model", "no model can have that name")
_ROUTES_ADVICE = (
    "POST an application to /v1/models/NAME/decisions, with no slash at the end. "
    "/openapi.json lists what else can be asked"
)
_UNKNOWN_PARAMETER = refusal(
    HTTPStatus.BAD_REQUEST, "unknown_parameter", "the only query parameter is applicant_id"
)
_BUSY = refusal(HTTPStatus.SERVICE_UNAVAILABLE, "busy", "too many requests are in flight")


def build_application(
    settings: ServeSettings,
    thread: DecidingThread,
    metrics: ServerMetrics,
    registry: CollectorRegistry,
) -> tuple[ASGIApp, Accept]:
    """Return the ASGI application, which starts and stops the thread, and its shortcut."""
    api = _Api(settings, thread, metrics)

    def probe(check: Callable[[CollectorRegistry], ProbeAnswer]) -> Callable[[Request], Response]:
        def endpoint(_request: Request) -> Response:
            answer = check(registry)
            return PlainTextResponse(answer.text, answer.status)

        return endpoint

    applications = "/v1/models/{model}/applications/{application_id:path}"
    routes = [
        Route(_DECISIONS, _Endpoint(api.decide, api), methods=["POST"]),
        Route(_DECISIONS + "/{event_id:path}", _Endpoint(api.find, api), methods=["GET"]),
        Route(applications, _Endpoint(api.final, api), methods=["GET"]),
        Route("/openapi.json", _Endpoint(api.describe, api), methods=["GET"]),
        Route("/live", probe(liveness)),
        Route("/ready", probe(readiness)),
    ]
    handlers = {HTTPException: _no_such_route}
    return Starlette(routes=routes, lifespan=api.running, exception_handlers=handlers), api.accept


class _Api:
    def __init__(
        self, settings: ServeSettings, thread: DecidingThread, metrics: ServerMetrics
    ) -> None:
        self.room = settings.max_in_flight
        """How many more requests may be in flight."""
        self.turned_away = 0
        """How many found no room, since that was last logged."""
        self._gate = Gate(settings)
        self._has_token = bool(settings.bearer_token())
        self._bodies = BodyReader()
        self._thread = thread
        self._metrics = metrics

    @asynccontextmanager
    async def running(self, _application: Starlette) -> AsyncIterator[None]:
        self._thread.start()
        watching = asyncio.create_task(self._watch_the_time())
        yield
        watching.cancel()
        await self._thread.stop()

    async def decide(self, scope: Scope, receive: Receive) -> Answer:
        model = scope["path_params"]["model"]
        if refused := self._check_post(model, dict(scope["headers"])):
            return refused
        body = await self._bodies.read(receive)
        if isinstance(body, Answer):
            return body
        return await self._thread.answer(Posted(model, body))

    def accept(self, path: str, headers: Headers, body: bytes, reply: Reply) -> bool:
        """Start to decide a POST, unless `decide` or the router would refuse it."""
        match = _DECISIONS_PATH.match(path)
        if not match or not self.room or self._check_post(match["model"], headers):
            return False

        def make_room_and_reply(answer: Answer) -> None:
            self.room += 1
            reply(answer)

        self.room -= 1
        self._thread.submit(Posted(match["model"], body), make_room_and_reply)
        return True

    def _check_post(self, model: str, headers: Headers) -> Answer | None:
        refused = self._gate.check_caller(headers) or check_content(headers)
        return refused or (None if is_model_name(model) else _NO_MODEL_NAME)

    async def find(self, scope: Scope, _receive: Receive) -> Answer:
        def look_up(decider: HttpDecider) -> Answer:
            decision = decider.find(**scope["path_params"])
            return Answer(200, decision) if decision else NO_DECISION

        refused = self._gate.check_caller(dict(scope["headers"]))
        return refused or await self._thread.answer(look_up)

    async def final(self, scope: Scope, _receive: Receive) -> Answer:
        query = QueryParams(scope["query_string"])
        applicant_id = query.get("applicant_id")

        def look_up(decider: HttpDecider) -> Answer:
            try:
                decision = decider.final(**scope["path_params"], applicant_id=applicant_id)
            except SeveralApplicants as error:
                advice = f"{error}: add ?applicant_id=ID"
                return refusal(HTTPStatus.CONFLICT, "several_applicants", advice)
            return Answer(200, decision) if decision else NO_DECISION

        if refused := self._gate.check_caller(dict(scope["headers"])):
            return refused
        # A mistyped name must not give the decision of another applicant.
        if query.keys() - {"applicant_id"}:
            return _UNKNOWN_PARAMETER
        return await self._thread.answer(look_up)

    async def describe(self, scope: Scope, _receive: Receive) -> Answer:
        def look_up(decider: HttpDecider) -> Answer:
            return Answer(200, msgspec.json.encode(openapi(decider.champions(), self._has_token)))

        refused = self._gate.check_host(dict(scope["headers"]))
        return refused or await self._thread.answer(look_up)

    async def _watch_the_time(self) -> None:
        while True:
            await asyncio.sleep(1)
            self._bodies.a_second_passed()
            self._thread.give_up_if_stuck()
            if self.turned_away:
                self._metrics.turned_away.inc(self.turned_away)
                log.warning("busy", refused=self.turned_away)
                self.turned_away = 0


@dataclass(frozen=True)
class _Endpoint:
    """A handler as an ASGI application, within the limit of requests in flight."""

    handler: Callable[[Scope, Receive], Awaitable[Answer]]
    api: _Api

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not self.api.room:
            self.api.turned_away += 1
            return await _BUSY.send_to(send)
        self.api.room -= 1
        try:
            answer = await self.handler(scope, receive)
            await answer.send_to(send)
        except ClientDisconnect:
            pass
        finally:
            self.api.room += 1


def _no_such_route(_request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    answer = refusal(error.status_code, "no_such_route", _ROUTES_ADVICE)
    return Response(answer.body, answer.status, error.headers, "application/json")
