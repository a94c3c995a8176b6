"""This module makes routers that read JSON strictly, refuse unknown options and document their errors."""

from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine
from functools import cached_property
from typing import Any, TypeAlias

from fastapi import APIRouter, Body, FastAPI, Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel
from starlette.types import Receive, Scope, Send

from oddsmith.errors import InvalidInputError, listed, quoted
from oddsmith.service.web import internals
from oddsmith.service.web.bodies import parse_json, read_body
from oddsmith.service.web.offloading import JSON_SECONDS_PER_BYTE, offloader
from oddsmith.service.web.problems import MEDIA_TYPE, RETRYABLE_STATUSES
from oddsmith.service.web.validation import validated

DirectEndpoint: TypeAlias = Callable[[Request], Awaitable[Response]]

_direct_endpoints: set[DirectEndpoint] = set()

_DESCRIPTIONS = {
    403: "The key may not do this, or the request comes from another site's page.",
    404: "A reference names nothing.",
    409: "What is stored forbids it.",
    410: "The request succeeded before, and what it made has been deleted since.",
    413: "The request is past a size limit.",
    415: "The body has a Content-Encoding other than gzip or deflate.",
    422: "The request cannot be used as it is.",
    429: "The queue of jobs is full.",
    503: "The database is unavailable.",
    507: "The job filled a disk.",
}


def problems(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """Build a route's `responses` for these error statuses. Every route has 403, 422 and 503 already."""
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    retry = {"Retry-After": {"description": "Seconds to wait.", "schema": {"type": "integer"}}}
    responses: dict[int | str, dict[str, Any]] = {}
    for status in statuses:
        responses[status] = {"description": _DESCRIPTIONS[status], "content": content}
        if status in RETRYABLE_STATUSES:
            responses[status]["headers"] = retry
    return responses


def example(**body: object) -> Any:
    """Annotate a body with an example for /docs. The example must work against the demo."""
    return Body(openapi_examples={"demo": {"value": body}})


def direct(endpoint: DirectEndpoint) -> DirectEndpoint:
    """Decorate an endpoint to be called with the bare request, skipping FastAPI's dependency injection.

    That injection takes as long as a prediction, even with nothing to inject. Put this below the router's
    decorator, and describe the parameters and the body in `openapi_extra`.
    """
    _direct_endpoints.add(endpoint)
    return endpoint


def direct_routes(app: FastAPI) -> list[APIRoute]:
    return [each for each in app.routes if isinstance(each, APIRoute) and each.endpoint in _direct_endpoints]


def query_parameters(options: type[BaseModel]) -> list[dict[str, Any]]:
    """Describe a pydantic model's fields as the OpenAPI query `parameters` of a `direct` route."""
    return [
        {"name": name, "in": "query", "description": schema.pop("description"), "schema": schema}
        for name, schema in options.model_json_schema()["properties"].items()
    ]


def make_router(prefix: str, tag: str) -> APIRouter:
    return APIRouter(prefix=prefix, tags=[tag], route_class=StrictRoute, responses=problems(403, 422, 503))


class StrictRoute(APIRoute):
    """A StrictRoute refuses unknown or repeated query options, and reads its body as JSON whatever its type.

    The route's operation id is its function's name, and its summary is the first line of the docstring.
    """

    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        super().__init__(path, endpoint, **options)
        self.operation_id = self.name
        headline, _, rest = self.description.partition("\n")
        self.summary, self.description = headline.removesuffix("."), rest.strip()
        if "{" in path:
            self.responses = problems(404) | self.responses
        if internals.body_model(self) or "requestBody" in (self.openapi_extra or {}):
            self.responses = problems(413, 415) | self.responses
        if endpoint in _direct_endpoints:
            internals.replace_handling(self, self._call_directly)

    async def _call_directly(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        self._check_options(request)
        response = await self.endpoint(request)
        await response(scope, receive, send)

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle, model = super().get_route_handler(), internals.body_model(self)

        async def handle_strictly(request: Request) -> Response:
            self._check_options(request)
            if model is not None:
                body = await read_body(request)
                parsed = await offloader(request).run(JSON_SECONDS_PER_BYTE * len(body), _parsed, model, body)
                request = internals.ValidatedRequest(request, body, parsed)
            return await handle(request)

        return handle_strictly

    @cached_property
    def _options(self) -> list[str]:
        described = (self.openapi_extra or {}).get("parameters", [])
        return internals.query_names(self) + [each["name"] for each in described if each["in"] == "query"]

    def _check_options(self, request: Request) -> None:
        if not request.scope["query_string"]:
            return
        for option, count in Counter(name for name, _ in request.query_params.multi_items()).items():
            if option not in self._options:
                known = listed(self._options, most=20) or "none"
                raise InvalidInputError(
                    "unknown_option", f"There is no query option {quoted(option)}. This route takes {known}."
                )
            if count > 1:
                raise InvalidInputError(
                    "invalid_request", f"The query option {quoted(option)} is repeated. Give it once."
                )


def _parsed(model: type[BaseModel], body: bytes) -> BaseModel:
    return validated(model, parse_json(body))
