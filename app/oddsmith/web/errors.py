"""Turns whatever a route raises into a problem reply."""

import logging
from collections.abc import Mapping

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from oddsmith.db.database import UNAVAILABLE
from oddsmith.errors import OddsmithError, quoted
from oddsmith.web.keys import CHALLENGES
from oddsmith.web.problems import MEDIA_TYPE, WORTH_RETRYING, Problem
from oddsmith.web.validation import invalid_request

log = logging.getLogger(__name__)


def problem_response(problem: Problem, headers: Mapping[str, str] | None = None) -> Response:
    if problem.status in WORTH_RETRYING:
        headers = {"Retry-After": "2", **(headers or {})}
    response = Response(problem.model_dump_json(), problem.status, headers, MEDIA_TYPE)
    for challenge in CHALLENGES if problem.status == 401 else ():
        response.headers.append("WWW-Authenticate", challenge)
    return response


def handle_errors(app: FastAPI) -> None:
    app.exception_handler(OddsmithError)(_refused)
    app.exception_handler(RequestValidationError)(_invalid)
    app.exception_handler(HTTPException)(_unrouted)
    app.exception_handler(ClientDisconnect)(_cut_off)
    for kind in UNAVAILABLE:
        app.exception_handler(kind)(_unavailable)


async def _refused(_: Request, error: OddsmithError) -> Response:
    return problem_response(Problem.of_error(error))


async def _invalid(request: Request, error: RequestValidationError) -> Response:
    body = request.scope["route"].body_field
    return await _refused(
        request, invalid_request(error.errors(), error.body, body and body.field_info.annotation)
    )


async def _unrouted(request: Request, error: HTTPException) -> Response:
    code = {404: "not_found", 405: "method_not_allowed"}.get(error.status_code, "invalid_request")
    detail = f"{request.method} {quoted(request.scope['path'])}: {error.detail}. /docs lists the routes."
    return problem_response(Problem.of(error.status_code, code, detail), error.headers)


async def _cut_off(_: Request, __: ClientDisconnect) -> Response:
    return problem_response(Problem.of(422, "cut_off", "The body stopped short. Send it again."))


async def _unavailable(_: Request, error: Exception) -> Response:
    log.warning("The database is unavailable: %s", error)
    problem = Problem.of(503, "database_unavailable", "The database is down, full or busy. Try again.")
    return problem_response(problem)
