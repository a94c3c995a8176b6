"""Under /v2, every problem reply is rewritten as the protocol's `{"error": ...}`."""

from typing import Any

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from oddsmith.inference_protocol.schemas import InferenceError
from oddsmith.web.problems import MEDIA_TYPE, Problem
from oddsmith.web.routing import problems

PREFIX = "/v2"


def errors(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """A route's `responses`."""
    return {
        status: {"description": response["description"], "model": InferenceError}
        for status, response in problems(*statuses).items()
    }


class ProtocolErrorMiddleware:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_protocol_path = scope["type"] == "http" and f"{scope['path']}/".startswith(f"{PREFIX}/")
        await self._app(scope, receive, _rewriting_problems(send) if is_protocol_path else send)


def _rewriting_problems(send: Send) -> Send:
    held: Message | None = None  # a problem's start, which waits for the length of its new body

    async def rewrite(message: Message) -> None:
        nonlocal held
        if held is not None:
            detail = Problem.model_validate_json(message["body"]).detail
            body = InferenceError(error=detail).model_dump_json().encode()
            headers = MutableHeaders(scope=held)
            headers["content-type"] = "application/json"
            headers["content-length"] = str(len(body))
            await send(held)
            await send({**message, "body": body})
        elif message.get("status", 0) >= 400 and Headers(scope=message).get("content-type") == MEDIA_TYPE:
            held = message
        else:
            await send(message)

    return rewrite
