"""The one middleware."""

from starlette.types import ASGIApp, Receive, Scope, Send

from oddsmith.web.errors import problem_response
from oddsmith.web.guard import Guard


class Gate:
    def __init__(self, app: ASGIApp, guard: Guard) -> None:
        self._app = app
        self._guard = guard

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        problem = self._guard.objection(scope["method"], scope["path"], dict(scope["headers"]))
        return await (self._app if problem is None else problem_response(problem))(scope, receive, send)
