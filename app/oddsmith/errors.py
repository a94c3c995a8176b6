"""What goes wrong, and what merely deserves a word: each a stable code and a sentence."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice


class OddsmithError(Exception):
    """A refusal whose `detail` says where the fault is and what to do about it."""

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
    """The body is packed in a way that the service cannot undo."""


class NotFoundError(OddsmithError):
    """A reference names nothing."""


class ConflictError(OddsmithError):
    """The request is sound, but what is stored forbids it."""


class BusyError(OddsmithError):
    """The request is sound, but there is no room for it just now."""


@dataclass(frozen=True)
class DataWarning:
    """A warning: the work was done, and the user should know this about it."""

    code: str
    message: str
    column: str | None = None


def quoted(value: object, longest: int = 60) -> str:
    """A user's value, cut short and escaped so that any message, log or database can hold it."""
    text = str(value)
    if len(text) > longest:
        text = text[:longest] + "..."
    return json.dumps(text, ensure_ascii=False).encode(errors="backslashreplace").decode()


def listed(values: Iterable[object], most: int = 10) -> str:
    """The first few of a user's values, quoted."""
    shown = [quoted(value) for value in islice(values, most + 1)]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "")


@contextmanager
def within(field: str) -> Iterator[None]:
    """Has errors name the field of the request that they are about."""
    try:
        yield
    except OddsmithError as error:
        raise type(error)(error.code, f'In "{field}": {error.detail}') from None
