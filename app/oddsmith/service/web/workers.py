"""A bounded pool of request workers, which grows with the demand."""

import asyncio
import gc
import logging
import os
import signal
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from typing import Any, TypeVar

from oddsmith.errors import OddsmithError, TooLargeError
from oddsmith.service.db.database import UNAVAILABLE
from oddsmith.service.logs import REQUEST_ID
from oddsmith.service.processes import Channel, WorkerDiedError, WorkerProcess

log = logging.getLogger(__name__)

Result = TypeVar("Result")

GRACE_SECONDS = 1.5
"""A call that no one waits for may run on this long, which is about what a new worker would cost."""
NICENESS = 5
"""Behind small predictions, and ahead of jobs."""
# Linux kills a process that takes too much, and Rust and C++ abort one that is refused more.
_OUT_OF_MEMORY_EXITS = -signal.SIGKILL, -signal.SIGABRT


class WorkerError(Exception):
    """The worker died, or met a fault that it has logged."""


@dataclass(frozen=True)
class _Call:
    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    request_id: str | None = None


class WorkerPool:
    """For use on the event loop only. A worker imports the module `preload` before it takes a call."""

    def __init__(self, size: int, preload: str, log_level: str) -> None:
        self._size, self._preload, self._log_level = size, preload, log_level
        self._workers: set[WorkerProcess] = set()
        # Last in, first out: the worker that was just used is the likeliest to have the model loaded.
        self._idle: asyncio.LifoQueue[WorkerProcess] = asyncio.LifoQueue()
        self._threads = ThreadPoolExecutor(size, thread_name_prefix="request-worker")
        self._callers = 0
        self._told: dict[WorkerProcess, _Call] = {}

    @contextmanager
    def running(self) -> Iterator[None]:
        """Keeps one worker ready from the start, and kills them all at the end."""
        self._grow()
        try:
            yield
        finally:
            self._size = 0
            for worker in self._workers:
                worker.kill()

    async def run(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """The function, its arguments and its result must pickle. Cancelling this stops the work."""
        self._callers += 1
        try:
            worker = await self._take()
            outcome = self._occupy(worker, _Call(function, arguments, REQUEST_ID.get()))
            try:
                result: Result = await asyncio.shield(outcome)
            except asyncio.CancelledError:
                killing = asyncio.get_running_loop().call_later(GRACE_SECONDS, worker.kill)
                outcome.add_done_callback(lambda _: killing.cancel())
                raise
            return result
        finally:
            self._callers -= 1

    def tell_idle(self, function: Callable[..., None], *arguments: Any) -> None:
        """Have each idle worker make a brief call, unless its last call was the very same."""
        call, idle = _Call(function, arguments), [self._idle.get_nowait() for _ in range(self._idle.qsize())]
        for worker in reversed(idle):
            if self._told.get(worker) == call or not worker.is_alive:
                self._idle.put_nowait(worker)
            else:
                self._occupy(worker, call)
                self._told[worker] = call

    async def _take(self) -> WorkerProcess:
        """All of the pool may have died while idle. If their replacements do too, none can start."""
        self._grow()
        for _ in range(2 * self._size + 1):
            worker = await self._idle.get()
            if worker.is_alive:
                return worker
            self._workers.remove(worker)
            self._told.pop(worker, None)
            worker.close()
            self._grow()
        raise WorkerError

    def _grow(self) -> None:
        while len(self._workers) < min(max(self._callers, 1), self._size):
            worker = WorkerProcess("oddsmith-request-worker", _serve, NICENESS, self._log_level)
            self._workers.add(worker)
            self._occupy(worker, _Call(_import, (self._preload,)))

    def _occupy(self, worker: WorkerProcess, call: _Call) -> asyncio.Future[Any]:
        def release(outcome: asyncio.Future[Any]) -> None:
            outcome.exception()  # or asyncio would log it, where the caller has gone
            self._idle.put_nowait(worker)

        self._told.pop(worker, None)
        outcome = asyncio.get_running_loop().run_in_executor(self._threads, _call_in, worker, call)
        outcome.add_done_callback(release)
        return outcome


def _import(module: str) -> None:
    import_module(module)
    gc.freeze()  # or a large body would have the libraries' objects looked through again and again


def _call_in(worker: WorkerProcess, call: _Call) -> Any:
    """Have a worker make a call, and block until that has returned or raised."""
    worker.send(call)
    try:
        result, error = worker.receive()
    except WorkerDiedError as death:
        was_out_of_memory = not worker.was_killed and death.exit_code in _OUT_OF_MEMORY_EXITS
        worker.kill()
        raise _out_of_memory() if was_out_of_memory else WorkerError() from None
    if error is not None:
        raise error
    return result


def _serve(channel: Channel) -> None:
    """Make the server's calls one after another. This is a request worker's main loop."""
    try:
        while True:
            channel.send(_outcome(channel.receive()))
    except (EOFError, ConnectionError):
        return
    except BaseException as error:  # a MemoryError, or a library's panic, which is no Exception
        # Neither leaves the process fit for another call, or even for an orderly exit.
        os.write(2, f"A request worker ends on a {type(error).__name__}.\n".encode())
        os.kill(os.getpid(), signal.SIGKILL)


def _outcome(call: _Call) -> tuple[Any, Exception | None]:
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
