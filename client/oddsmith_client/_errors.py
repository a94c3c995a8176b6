"""This module turns the service's errors into exceptions, and its warnings into Python's."""

import inspect
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

_FOLDER = Path(__file__).parent


class OddsmithError(Exception):
    """A call failed. Test its `code`; its `detail` is for people. `status` is None if no reply had one."""

    partial: Any = None
    """This holds the predictions for the first rows, if `predict` failed after it had made some."""

    def __init__(self, code: str, detail: str, status: int | None = None) -> None:
        super().__init__(code, detail, status)
        self.code, self.detail, self.status = code, detail, status

    def __str__(self) -> str:
        return f"{self.detail} ({self.code})"


class ArgumentError(OddsmithError, TypeError):
    """The client was given something that it cannot send."""

    def __init__(self, detail: str) -> None:
        super().__init__("invalid_argument", detail)
        self.args = (detail,)


class OddsmithWarning(UserWarning):
    """A call succeeded, and the service has something to say about it. Test the warning's `code`."""

    def __init__(self, message: str, code: str = "", column: str | None = None) -> None:
        super().__init__(message)
        self.code, self.column = code, column


def error_of(problem: Mapping[str, Any]) -> OddsmithError:
    return OddsmithError(problem["code"], problem["detail"], problem["status"])


def warn(sent: Iterable[Mapping[str, Any]]) -> None:
    """Issue the service's warnings as Python warnings, attributed to the line that called the client."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and Path(frame.f_code.co_filename).parent == _FOLDER:
        frame, level = frame.f_back, level + 1
    for each in sent:
        warning = OddsmithWarning(f"{each['message']} ({each['code']})", each["code"], each.get("column"))
        warnings.warn(warning, stacklevel=level)
