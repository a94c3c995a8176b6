"""Problem replies in another form, for clients that expect one: a protocol's own, or a page."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from oddsmith.service.web.problems import MEDIA_TYPE, Problem

Form: TypeAlias = Callable[[Scope, Problem], Response | None]
"""Gives the reply, or None if this request is not one of its own."""


class ProblemFormMiddleware:
    """The first form that gives a reply replaces the problem's body. Its other headers stay."""

    def __init__(self, app: ASGIApp, forms: Sequence[Form]) -> None:
        self._app, self._forms = app, forms

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        held: Message | None = None  # a problem's start, which waits for the length of its new body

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
        reply = next(filter(None, (form(scope, problem) for form in self._forms)), None)
        if reply is None:
            return start, body
        replaced = dict(reply.raw_headers)
        kept = [header for header in start["headers"] if header[0] not in replaced]
        return {**start, "headers": kept + reply.raw_headers}, {**body, "body": reply.body}
