"""This module holds the two ASGI middlewares. Every prediction passes them, so a microsecond counts."""

import itertools
import logging
import re
import secrets
from asyncio import CancelledError
from collections.abc import Awaitable, Callable, Collection, Sequence
from time import perf_counter
from typing import TypeAlias

from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from oddsmith.service.logs import REQUEST_ID, fields
from oddsmith.service.web.access import AccessPolicy
from oddsmith.service.web.problems import MEDIA_TYPE, SHUTTING_DOWN, Problem, answer_error, problem_response

log = logging.getLogger(__name__)

CountRequest = Callable[[str, str, int, float], None]
"""A CountRequest function takes the method, the route's path template, the status and the seconds."""
ErrorFormat: TypeAlias = Callable[[Scope, Problem], Response | None]
"""An ErrorFormat function rewrites a problem as another reply, or returns None to leave it as it is."""

UNROUTED = "(none)"
ID_HEADER = b"x-request-id"
_VALID_ID = re.compile(rb"[\w.:=+/@-]{1,128}")


class RequestMiddleware:
    """RequestMiddleware gives each request an id, applies the access policy, and counts and logs the reply.

    It also answers HEAD as GET, and turns an exception into a problem reply. Successes on the
    `quiet_routes` are counted but not logged.
    """

    def __init__(
        self, app: ASGIApp, policy: AccessPolicy, count: CountRequest, quiet_routes: Collection[str]
    ) -> None:
        self._app = app
        self._policy = policy
        self._count = count
        self._quiet_routes = frozenset(quiet_routes)
        # Request ids count up from a random start, which is several times quicker than drawing each.
        self._ids = map(b"%024x".__mod__, itertools.count(secrets.randbits(95)))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        began, method = perf_counter(), scope["method"]
        if method == "HEAD":
            scope, send = {**scope, "method": "GET"}, _without_body(send)
        headers = dict(scope["headers"])
        request_id = headers.get(ID_HEADER)
        if request_id is None or not _VALID_ID.fullmatch(request_id):
            request_id = next(self._ids)
        REQUEST_ID.set(request_id.decode())
        has_answered = False

        def answer(message: Message) -> Awaitable[None]:
            nonlocal has_answered
            if not has_answered:
                has_answered = True
                message["headers"] = [*message["headers"], (ID_HEADER, request_id)]
                # Count the reply before sending it, so that a client that has it finds it in /metrics.
                self._record(method, scope, message["status"], perf_counter() - began)
            return send(message)

        problem = self._policy.refusal(method, scope["path"], headers)
        app = self._app if problem is None else problem_response(problem)
        try:
            await app(scope, receive, answer)
        except CancelledError:  # uvicorn's graceful shutdown has timed out
            if has_answered:
                raise
            await problem_response(SHUTTING_DOWN)(scope, receive, answer)
        except Exception as error:
            if has_answered:
                raise  # uvicorn then cuts the reply short, so that it cannot pass for a whole one
            await answer_error(Request(scope), error)(scope, receive, answer)
            error.__traceback__ = None  # or a stored error would gain frames each time that it is raised

    def _record(self, method: str, scope: Scope, status: int, seconds: float) -> None:
        route = scope["route"].path if "route" in scope else UNROUTED
        self._count(method, route, status, seconds)
        if status < 400 and route in self._quiet_routes:
            return
        described = fields(
            method=method,
            route=route,
            # A query or a failed path is never logged, since it may hold anything, even a misplaced key.
            path=scope["path"] if status < 300 else None,
            status=status,
            milliseconds=round(1000 * seconds, 1),
            client=scope["client"][0] if scope.get("client") else None,
        )
        log.log(logging.INFO if status < 500 else logging.ERROR, "Answered a request.", extra=described)


def _without_body(send: Send) -> Send:
    """Wrap `send` for a HEAD request, so that the reply ends at its first body message."""
    has_ended = False

    async def send_until_the_body(message: Message) -> None:
        nonlocal has_ended
        if message["type"] != "http.response.body":
            await send(message)
        elif not has_ended:
            has_ended = True
            await send({**message, "more_body": False})

    return send_until_the_body


class ErrorFormatMiddleware:
    """ErrorFormatMiddleware rewrites problem replies for clients that expect a /v2 error or an HTML page.

    The first of `formats` that returns a reply supplies the new body. The status and other headers stay.
    """

    def __init__(self, app: ASGIApp, formats: Sequence[ErrorFormat]) -> None:
        self._app, self._formats = app, formats

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        held: Message | None = None  # the headers of a problem reply, held until its new body is known

        async def rewrite(message: Message) -> None:
            nonlocal held
            if held is not None:
                for each in self._rewritten(scope, held, message):
                    await send(each)
            elif message.get("status", 0) >= 400 and Headers(scope=message).get("content-type") == MEDIA_TYPE:
                held = message
            else:
                await send(message)

        await self._app(scope, receive, rewrite)

    def _rewritten(self, scope: Scope, start: Message, body: Message) -> tuple[Message, Message]:
        problem = Problem.model_validate_json(body["body"])
        reply = next(filter(None, (rewrite_as(scope, problem) for rewrite_as in self._formats)), None)
        if reply is None:
            return start, body
        replaced = dict(reply.raw_headers)
        kept = [header for header in start["headers"] if header[0] not in replaced]
        return {**start, "headers": kept + reply.raw_headers}, {**body, "body": reply.body}
