"""The service's problems as an exception, and its warnings as Python's."""

import inspect
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

_FOLDER = Path(__file__).parent


class OddsmithError(Exception):
    """A call failed. Test its `code`; its `detail` is for people. `status` is None if no reply had one."""

    partial: Any = None
    """The predictions for the first rows, if `predict` failed after it had made some."""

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
    """The work was done, and this is worth knowing about it."""

    def __init__(self, message: str, code: str = "", column: str | None = None) -> None:
        super().__init__(message)
        self.code, self.column = code, column


def error_of(problem: Mapping[str, Any]) -> OddsmithError:
    return OddsmithError(problem["code"], problem["detail"], problem["status"])


def warn(notices: Iterable[Mapping[str, Any]]) -> None:
    """Raise the warnings as from the line that called the client."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and Path(frame.f_code.co_filename).parent == _FOLDER:
        frame, level = frame.f_back, level + 1
    for notice in notices:
        warning = OddsmithWarning(
            f"{notice['message']} ({notice['code']})", notice["code"], notice.get("column")
        )
        warnings.warn(warning, stacklevel=level)
