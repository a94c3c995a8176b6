"""Errors as HTTP tells them: RFC 9457 problem details."""

from http import HTTPStatus
from typing import Self

from pydantic import BaseModel, Field

from oddsmith.errors import (
    BusyError,
    ConflictError,
    NotFoundError,
    OddsmithError,
    TooLargeError,
    UnsupportedMediaError,
)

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


class Problem(BaseModel):
    """Why a request or a job failed."""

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
