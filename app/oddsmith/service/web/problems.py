"""This module turns errors into HTTP replies, in the format of RFC 9457 (problem details)."""

import logging
from collections.abc import Mapping
from http import HTTPStatus
from typing import Self

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.routing import Match, Route

from oddsmith.errors import (
    BusyError,
    ConflictError,
    NotFoundError,
    OddsmithError,
    TooLargeError,
    UnsupportedMediaError,
    quoted,
)
from oddsmith.service.db.database import UNAVAILABLE
from oddsmith.service.web.bodies import WINDOW_BITS
from oddsmith.service.web.validation import invalid_request

log = logging.getLogger(__name__)

MEDIA_TYPE = "application/problem+json"
RETRYABLE_STATUSES = (429, 503)

_STATUSES = {
    NotFoundError: 404,
    ConflictError: 409,
    TooLargeError: 413,
    UnsupportedMediaError: 415,
    BusyError: 429,
}
# Python renamed these in 3.13, and a title should not depend on the interpreter.
_TITLES = {413: "Content Too Large", 422: "Unprocessable Content"}
# Basic makes a browser ask for the key. Each challenge gets a header, since browsers read only one in each.
_AUTH_CHALLENGES = ('Basic realm="Oddsmith", charset="UTF-8"', 'Bearer realm="Oddsmith"')


class Problem(BaseModel):
    """A problem says why a request or a job failed."""

    status: int
    title: str
    code: str = Field(description="Stable, for programs to test.")
    detail: str = Field(description="Where the fault is, and what to do about it.")

    @classmethod
    def of(cls, status: int, code: str, detail: str) -> Self:
        title = _TITLES.get(status) or HTTPStatus(status).phrase
        return cls(status=status, title=title, code=code, detail=detail)

    @classmethod
    def of_error(cls, error: OddsmithError) -> Self:
        status = next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 422)
        return cls.of(status, error.code, error.detail)


INTERNAL_ERROR = Problem.of(500, "internal_error", "Oddsmith has a fault. Its log says where.")
SHUTTING_DOWN = Problem.of(503, "shutting_down", "The server stopped before it could answer. Try again.")
DATABASE_UNAVAILABLE = Problem.of(
    503, "database_unavailable", "The database is down, full, busy or read-only. Try again."
)


def problem_response(problem: Problem, headers: Mapping[str, str] | None = None) -> Response:
    if problem.status in RETRYABLE_STATUSES:
        headers = {"Retry-After": "2", **(headers or {})}
    if problem.status == 415:
        headers = {"Accept-Encoding": ", ".join(WINDOW_BITS), **(headers or {})}
    response = Response(problem.model_dump_json(), problem.status, headers, MEDIA_TYPE)
    for challenge in _AUTH_CHALLENGES if problem.status == 401 else ():
        response.headers.append("WWW-Authenticate", challenge)
    return response


def answer_error(request: Request, error: Exception) -> Response:
    """Return the problem reply to an exception, and log the exception if it is a fault of ours."""
    if isinstance(error, RequestValidationError):  # of the query, path or headers: StrictRoute checks bodies
        error = invalid_request(error.errors(), None, None)
    if isinstance(error, OddsmithError):
        return problem_response(Problem.of_error(error))
    if isinstance(error, HTTPException):
        code = {404: "not_found", 405: "method_not_allowed"}.get(error.status_code, "invalid_request")
        detail = f"{request.method} {quoted(request.scope['path'])}: {error.detail}. /docs lists the routes."
        headers = {"Allow": _allowed_methods(request)} if error.status_code == 405 else error.headers
        return problem_response(Problem.of(error.status_code, code, detail), headers)
    if isinstance(error, ClientDisconnect):  # no one reads this reply, but the log and metrics get its status
        return problem_response(Problem.of(422, "cut_off", "The client hung up. Send the request again."))
    if isinstance(error, UNAVAILABLE):
        log.warning("The database is unavailable: %s", error)
        return problem_response(DATABASE_UNAVAILABLE)
    log.error("A request failed.", exc_info=error)
    return problem_response(INTERNAL_ERROR)


def _allowed_methods(request: Request) -> str:
    """List all the path's methods for the Allow header. Starlette lists only those of its first route."""
    routes = (route for route in request.app.routes if isinstance(route, Route))
    matching = (route for route in routes if route.matches(request.scope)[0] is not Match.NONE)
    methods = {method for route in matching for method in route.methods or ()}
    if "GET" in methods or not methods:  # a path with no route is a static file
        methods |= {"GET", "HEAD"}
    return ", ".join(sorted(methods))
