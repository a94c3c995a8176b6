"""Under /v2, every problem reply is retold as the protocol's `{"error": ...}`."""

from typing import Any

from fastapi import FastAPI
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


def retell_errors(app: FastAPI) -> None:
    # `add_middleware` would leave it inside the layer that answers 500, and inside any guard added later.
    build = app.build_middleware_stack
    app.build_middleware_stack = lambda: _Retelling(build())  # type: ignore[method-assign]


class _Retelling:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_ours = scope["type"] == "http" and f"{scope['path']}/".startswith(f"{PREFIX}/")
        await self._app(scope, receive, _retelling(send) if is_ours else send)


def _retelling(send: Send) -> Send:
    held: Message | None = None

    async def retell(message: Message) -> None:
        nonlocal held
        if held is not None:
            detail = Problem.model_validate_json(message["body"]).detail
            body = InferenceError(error=detail).model_dump_json().encode()
            MutableHeaders(scope=held).update(
                {"content-type": "application/json", "content-length": str(len(body))}
            )
            await send(held)
            await send({**message, "body": body})
        elif message.get("status", 0) >= 400 and Headers(scope=message).get("content-type") == MEDIA_TYPE:
            held = message
        else:
            await send(message)

    return retell
