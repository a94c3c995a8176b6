"""Exception handlers, which turn whatever a route raises into a problem reply."""

import logging
from collections.abc import Mapping

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.routing import Match, Route

from oddsmith.errors import OddsmithError, quoted
from oddsmith.service.db.database import UNAVAILABLE
from oddsmith.service.web.decompressing import WINDOW_BITS
from oddsmith.service.web.keys import AUTH_CHALLENGES
from oddsmith.service.web.problems import DATABASE_UNAVAILABLE, MEDIA_TYPE, RETRYABLE_STATUSES, Problem
from oddsmith.service.web.validation import invalid_request

log = logging.getLogger(__name__)


def problem_response(problem: Problem, headers: Mapping[str, str] | None = None) -> Response:
    if problem.status in RETRYABLE_STATUSES:
        headers = {"Retry-After": "2", **(headers or {})}
    if problem.status == 415:
        headers = {"Accept-Encoding": ", ".join(WINDOW_BITS), **(headers or {})}
    response = Response(problem.model_dump_json(), problem.status, headers, MEDIA_TYPE)
    for challenge in AUTH_CHALLENGES if problem.status == 401 else ():
        response.headers.append("WWW-Authenticate", challenge)
    return response


def add_exception_handlers(app: FastAPI) -> None:
    app.exception_handler(OddsmithError)(_handle_refusal)
    app.exception_handler(RequestValidationError)(_handle_validation_error)
    app.exception_handler(HTTPException)(_handle_http_exception)
    app.exception_handler(ClientDisconnect)(_handle_disconnect)
    for kind in UNAVAILABLE:
        app.exception_handler(kind)(_handle_outage)


async def _handle_refusal(_: Request, error: OddsmithError) -> Response:
    return problem_response(Problem.of_error(error))


async def _handle_validation_error(request: Request, error: RequestValidationError) -> Response:
    """Of the query, path or headers. A body has been validated by then."""
    return await _handle_refusal(request, invalid_request(error.errors(), None, None))


async def _handle_http_exception(request: Request, error: HTTPException) -> Response:
    code = {404: "not_found", 405: "method_not_allowed"}.get(error.status_code, "invalid_request")
    detail = f"{request.method} {quoted(request.scope['path'])}: {error.detail}. /docs lists the routes."
    headers = {"Allow": _allowed_methods(request)} if error.status_code == 405 else error.headers
    return problem_response(Problem.of(error.status_code, code, detail), headers)


def _allowed_methods(request: Request) -> str:
    """Starlette names only those of the first route that has the path."""
    routes = (route for route in request.app.routes if isinstance(route, Route))
    matching = (route for route in routes if route.matches(request.scope)[0] is not Match.NONE)
    methods = {method for route in matching for method in route.methods or ()}
    if "GET" in methods or not methods:  # a path with no route is a static file
        methods |= {"GET", "HEAD"}
    return ", ".join(sorted(methods))


async def _handle_disconnect(_: Request, __: ClientDisconnect) -> Response:
    """No one reads this reply, but the log and the metrics have its status."""
    return problem_response(Problem.of(422, "cut_off", "The client hung up. Send the request again."))


async def _handle_outage(_: Request, error: Exception) -> Response:
    log.warning("The database is unavailable: %s", error)
    return problem_response(DATABASE_UNAVAILABLE)
