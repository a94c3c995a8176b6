"""A request worker: a process that makes one call at a time for the server, and can be killed."""

import logging
import multiprocessing
import os
import pickle
import signal
import socket
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from oddsmith.errors import OddsmithError, TooLargeError
from oddsmith.service.db.database import UNAVAILABLE
from oddsmith.service.lifetime import become_a_worker
from oddsmith.service.logs import REQUEST_ID, configure_logs

log = logging.getLogger(__name__)

NICENESS = 5
"""Behind small predictions, and ahead of jobs."""

# Linux kills a process that takes too much, and Rust and C++ abort one that is refused more.
_OUT_OF_MEMORY_EXITS = -signal.SIGKILL, -signal.SIGABRT


class WorkerError(Exception):
    """The worker died, or met a fault that it has logged."""


@dataclass(frozen=True)
class Call:
    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    request_id: str | None = None


class WorkerProcess:
    """The server's end."""

    def __init__(self, log_level: str) -> None:
        self._channel, far_end = socket.socketpair()
        # A fork would copy the server's threads' locks and its open connections.
        context = multiprocessing.get_context("spawn")
        self._process = context.Process(
            target=_serve, args=(far_end, log_level), name="oddsmith-request-worker"
        )
        with far_end:
            self._process.start()
        self._is_killed = False

    @property
    def is_alive(self) -> bool:
        return not self._is_killed and self._process.is_alive()

    def run(self, call: Call) -> Any:
        """Blocks until the call has returned or raised."""
        try:
            _send(self._channel, call)
            result, error = _receive(self._channel)
        except (EOFError, OSError, pickle.UnpicklingError):
            self._process.join(1)
            was_out_of_memory = not self._is_killed and self._process.exitcode in _OUT_OF_MEMORY_EXITS
            self.kill()
            raise _out_of_memory() if was_out_of_memory else WorkerError() from None
        if error is not None:
            raise error
        return result

    def kill(self) -> None:
        self._is_killed = True
        self._process.kill()

    def close(self) -> None:
        """For one that runs no call."""
        self.kill()
        self._channel.close()


def _send(channel: socket.socket, value: object) -> None:
    # Pickle streams a file by frames, and large bytes uncopied, so the event loop gets its turns meanwhile.
    with channel.makefile("wb") as file:
        pickle.dump(value, file, pickle.HIGHEST_PROTOCOL)


def _receive(channel: socket.socket) -> Any:
    with channel.makefile("rb") as file:
        return pickle.load(file)


def _serve(channel: socket.socket, log_level: str) -> None:
    become_a_worker(NICENESS)
    configure_logs(log_level)
    try:
        while True:
            _send(channel, _outcome(_receive(channel)))
    except (EOFError, ConnectionError):
        return
    except BaseException as error:  # a MemoryError, or a library's panic, which is no Exception
        # Neither leaves the process fit for another call, or even for an orderly exit.
        os.write(2, f"A request worker ends on a {type(error).__name__}.\n".encode())
        os.kill(os.getpid(), signal.SIGKILL)


def _outcome(call: Call) -> tuple[Any, Exception | None]:
    REQUEST_ID.set(call.request_id)
    try:
        return call.function(*call.arguments), None
    except (OddsmithError, *UNAVAILABLE) as error:
        return None, error
    except MemoryError:
        raise
    except Exception:
        log.exception("A request failed in its worker.")
        return None, WorkerError()


def _out_of_memory() -> TooLargeError:
    return TooLargeError(
        "out_of_memory", "The request ran out of memory. Ask for less at a time, or give the server more."
    )
