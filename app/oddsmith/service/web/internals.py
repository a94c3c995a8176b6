"""This module holds all the code that relies on undocumented parts of FastAPI, Starlette or uvicorn.

This file is the reason for their narrow pins in pyproject.toml. Check it against their source before raising
one. Ruff keeps other files from importing their internal modules.
"""

import weakref
from asyncio import Transport
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any, cast

import httptools
import uvicorn
from fastapi import APIRouter, FastAPI, Request
from fastapi.dependencies.utils import get_flat_params
from fastapi.middleware.asyncexitstack import AsyncExitStackMiddleware
from fastapi.params import ParamTypes
from fastapi.routing import APIRoute
from pydantic import BaseModel
from starlette.datastructures import MutableHeaders
from starlette.routing import Match
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle
from uvicorn.supervisors import Multiprocess

_SHORT_BODY_BYTES = 2**14


def add_routes(app: FastAPI, routers: Iterable[APIRouter]) -> None:
    """Add the routers' routes directly to the app. With `include_router`, each request is matched twice."""
    for router in routers:
        app.router.routes.extend(router.routes)


def set_middleware(app: FastAPI, wrap: Callable[[ASGIApp], ASGIApp], direct: Sequence[APIRoute]) -> None:
    """Have `wrap` put all the middleware around the app's routes. It must answer every exception.

    FastAPI's own layers take longer than it takes to score a row. So the app gets only the one that its
    routes need, and the requests of each `direct` route go straight to that route's ASGI app.
    """
    router = AsyncExitStackMiddleware(app.router)

    def dispatch(scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        for route in direct:
            match, found = route.matches(scope)
            if match is Match.FULL:
                scope.update(found)
                return route.app(scope, receive, send)
        return router(scope, receive, send)

    app.middleware_stack = wrap(dispatch)


def query_names(route: APIRoute) -> list[str]:
    """List the query parameters that a route's function and its dependencies declare."""
    # The fields of a pydantic model of query parameters have no `in_`.
    return [
        field.alias
        for field in get_flat_params(route.dependant)
        if getattr(field.field_info, "in_", ParamTypes.query) is ParamTypes.query
    ]


def body_model(route: APIRoute) -> type[BaseModel] | None:
    """Return the pydantic model that a route's function takes as its body, if it takes one."""
    return cast(type[BaseModel], route.body_field.field_info.annotation) if route.body_field else None


def replace_handling(route: APIRoute, app: ASGIApp) -> None:
    """Have a route pass its requests straight to this ASGI app, in place of all that FastAPI would do."""
    route.app = app


class ValidatedRequest(Request):
    """A ValidatedRequest hands FastAPI a body that has been parsed and validated already.

    FastAPI calls `json()` if the Content-Type is JSON, and accepts an instance of the body's model as it is.
    """

    def __init__(self, request: Request, body: bytes, validated: BaseModel) -> None:
        scope = dict(request.scope)
        MutableHeaders(scope=scope)["content-type"] = "application/json"
        super().__init__(scope, request.receive)
        self._received = body
        self._validated = validated

    async def body(self) -> bytes:
        return self._received

    async def json(self) -> BaseModel:
        return self._validated


def process_supervisor(config: uvicorn.Config) -> Callable[[], None]:
    """Bind the port, and return a function that serves it from `config.workers` processes until a signal.

    This call installs uvicorn's signal handlers. `uvicorn.run` would leave no moment to add ours to those.
    """
    return Multiprocess(config, [config.bind_socket()]).run


class _JoiningTransport:
    """This transport sends a short reply in one write, where uvicorn would send its head and body apart.

    A write to a socket takes longer than it takes to score a row, and each one wakes the client.
    """

    def __init__(self, cycle: RequestResponseCycle) -> None:
        self._cycle, self._transport, self._held = weakref.proxy(cycle), cycle.transport, b""

    def write(self, data: bytes) -> None:
        if self._held:
            data, self._held = self._held + data, b""
        if 0 < self._cycle.expected_content_length <= _SHORT_BODY_BYTES:  # so much is still to come
            self._held = data
        else:
            self._transport.write(data)

    def is_closing(self) -> bool:
        return self._transport.is_closing()

    def close(self) -> None:
        self._transport.close()


class HttpProtocol(HttpToolsProtocol):
    """HttpProtocol mends uvicorn's HTTP/1.1 protocol, to decline an upgrade and still read the body.

    Java's HttpClient and `curl --http2` offer `Upgrade: h2c`. The parser stops after the headers of such a
    request, taking the rest for the new protocol, and uvicorn would then serve it with no body.
    """

    def data_received(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        while True:
            try:
                return self.parser.feed_data(data)
            except httptools.HttpParserError:
                return self.send_400_response("Invalid HTTP request received.")
            except httptools.HttpParserUpgrade as offer:
                if not self._should_upgrade():  # CONNECT, which is being refused
                    return None
                data = self._head_without_offer() + data[offer.args[0] :]
                self.parser = httptools.HttpRequestParser(self)
                self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # as uvicorn's own is

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: Any) -> None:
        if cycle.scope["method"] != "HEAD":  # whose Content-Length promises no body
            cycle.transport = cast(Transport, _JoiningTransport(cycle))
        super()._start_asgi_task(cycle, app)

    def _should_upgrade(self) -> bool:
        """Return whether the request offers an upgrade. If so, uvicorn leaves it for us to parse again."""
        return any(name == b"upgrade" for name, _ in self.headers)

    def _head_without_offer(self) -> bytes:
        start = f"{self.scope['method']} %b HTTP/{self.scope['http_version']}".encode() % self.url
        headers = (b"%b: %b" % header for header in self.headers if header[0] != b"upgrade")
        return b"\r\n".join([start, *headers, b"", b""])
