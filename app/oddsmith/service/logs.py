"""The service logs one JSON object a line to standard error, or plain lines if that is a terminal.

An exception's message often quotes the value that caused it, so only its type and frames are written.
"""

import logging
import sys
import threading
import traceback
import warnings
from collections.abc import Iterator
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

import orjson

log = logging.getLogger(__name__)

REQUEST_ID: ContextVar[str | None] = ContextVar("request_id", default=None)
JOB_ID: ContextVar[str | None] = ContextVar("job_id", default=None)


def fields(**values: object) -> dict[str, object]:
    """Build the `extra` argument of a logging call, whose values become fields of the line."""
    return {"fields": values}


def configure_logs(level: str) -> None:
    """Send all logs, warnings and uncaught exceptions to our formatter. Every process calls this first."""
    number = logging.getLevelNamesMapping()[level.upper()]
    handler = logging.StreamHandler()
    handler.setFormatter(_PlainFormatter() if sys.stderr.isatty() else JsonFormatter())
    logging.basicConfig(handlers=[handler], level=max(logging.WARNING, number), force=True)
    for name in ("oddsmith", "uvicorn"):
        logging.getLogger(name).setLevel(number)
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)  # it quotes the bytes that it refuses
    # Python would print uncaught exceptions and warnings itself, with messages that may quote users' cells.
    sys.excepthook = lambda _, error, __: _log_uncaught(error)
    sys.unraisablehook = lambda event: _log_uncaught(event.exc_value)
    threading.excepthook = lambda event: _log_uncaught(event.exc_value)
    warnings.showwarning = _log_warning


def _log_uncaught(error: BaseException | None) -> None:
    if not isinstance(error, SystemExit):
        log.error("An exception was not caught.", exc_info=error)


def _log_warning(
    message: object, category: type[Warning], filename: str, lineno: int, file: Any = None, line: Any = None
) -> None:
    log.warning("%s at %s:%d.", category.__name__, filename, lineno)


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return orjson.dumps(_entry(record), default=str).decode()


class _PlainFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = _entry(record)
        del entry["time"], entry["logger"], entry["process"]
        lead = f"{self.formatTime(record, '%H:%M:%S')} {entry.pop('level'):7} {entry.pop('message')}"
        frames = entry.pop("traceback", [])
        rest = (f"{name}={orjson.dumps(value, default=str).decode()}" for name, value in entry.items())
        return "\n  ".join([" ".join([lead, *rest]), *frames])


def _entry(record: logging.LogRecord) -> dict[str, Any]:
    error = record.exc_info[1] if record.exc_info else None
    entry = {
        "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
        "level": record.levelname.lower(),
        # Only the first line is kept, since asyncio, uvicorn and Dask quote arguments and exceptions below.
        "message": record.getMessage().partition("\n")[0].encode(errors="backslashreplace").decode(),
        "logger": record.name,
        "process": record.process,
        "request_id": REQUEST_ID.get(),
        "job_id": JOB_ID.get(),
        **getattr(record, "fields", {}),
        "traceback": None if error is None else list(_traceback(error, set())),
    }
    return {name: value for name, value in entry.items() if value is not None}


def _traceback(error: BaseException, seen: set[int]) -> Iterator[str]:
    """Yield a traceback's lines in Python's order: causes first, and frames before the exception's type."""
    seen.add(id(error))
    members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    for cause in (error.__cause__ or error.__context__, *members):
        if cause is not None and id(cause) not in seen:
            yield from _traceback(cause, seen)
    for frame, line in traceback.walk_tb(error.__traceback__):
        yield f"{frame.f_globals.get('__name__')}:{line} in {frame.f_code.co_name}"
    yield f"{type(error).__module__}.{type(error).__qualname__}".removeprefix("builtins.")
