"""Define the errors and the warnings that users see. Each has a stable code and a message."""

import json
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice

MOST_WARNINGS = 20
"""One check of a training or an update warns about at most this many columns, since a table may be wide."""


class OddsmithError(Exception):
    """An OddsmithError refuses a request. Its `detail` says where the fault is and what to do about it."""

    def __init__(self, code: str, detail: str) -> None:
        super().__init__(code, detail)
        self.code = code
        self.detail = detail

    def __str__(self) -> str:
        return self.detail


class InvalidInputError(OddsmithError, ValueError):
    """The request, file or row cannot be used as it is."""


class TooLargeError(OddsmithError, ValueError):
    """The input is past a size limit."""


class UnsupportedMediaError(OddsmithError):
    """The body is compressed or encoded in a way that the service cannot undo."""


class NotFoundError(OddsmithError):
    """A name or an id refers to nothing that is stored."""


class ConflictError(OddsmithError):
    """The request is valid, but conflicts with what is stored."""


class BusyError(OddsmithError):
    """The request is valid, but the service has no capacity for it just now."""


@dataclass(frozen=True)
class DataWarning:
    """A DataWarning tells the user of a problem in the data that did not stop the work."""

    code: str
    message: str
    column: str | None = None


def quoted(value: object, longest: int = 60) -> str:
    """Quote a user's value, cut short and escaped so that any message, log or database can hold it."""
    text = str(value)
    if len(text) > longest:
        text = text[:longest] + "..."
    return json.dumps(text, ensure_ascii=False).encode(errors="backslashreplace").decode()


def listed(values: Iterable[object], most: int = 10) -> str:
    """Quote the first few of a user's values, with commas between them."""
    shown = [quoted(value) for value in islice(values, most + 1)]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "")


@contextmanager
def within(field: str) -> Iterator[None]:
    """Prefix any OddsmithError that the block raises with the name of the request's field."""
    try:
        yield
    except OddsmithError as error:
        raise type(error)(error.code, f'In "{field}": {error.detail}') from None


@contextmanager
def advising(advice: str, codes: Collection[str]) -> Iterator[None]:
    """Append `advice` to the message of any InvalidInputError in the block that has one of these codes."""
    try:
        yield
    except InvalidInputError as error:
        if error.code not in codes:
            raise
        raise InvalidInputError(error.code, f"{error.detail} {advice}") from None
