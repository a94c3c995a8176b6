"""This module pools the request workers, which are processes that run a server's heavy calls."""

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
"""A cancelled call's worker is killed after this long, which is about the time to start a new one."""
NICENESS = 5
"""Request workers get the cores after small predictions, and before jobs."""
# Linux kills a process that takes too much memory, and Rust and C++ abort when an allocation fails.
_OUT_OF_MEMORY_EXITS = -signal.SIGKILL, -signal.SIGABRT


class WorkerError(Exception):
    """A request worker died, or met an unexpected exception, which it has logged."""


@dataclass(frozen=True)
class _Call:
    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    request_id: str | None = None


class WorkerPool:
    """A WorkerPool starts request workers as they are needed, up to `size`, and replaces those that die.

    A worker imports the module `preload` before it takes a call. Use this class only on the event loop.
    """

    def __init__(self, size: int, preload: str, log_level: str) -> None:
        self._size, self._preload, self._log_level = size, preload, log_level
        self._workers: set[WorkerProcess] = set()
        # Last in, first out: the worker that was just used is the likeliest to have the model loaded.
        self._idle: asyncio.LifoQueue[WorkerProcess] = asyncio.LifoQueue()
        self._threads = ThreadPoolExecutor(size, thread_name_prefix="request-worker")
        self._callers = 0
        self._last_told: dict[WorkerProcess, _Call] = {}

    @contextmanager
    def running(self) -> Iterator[None]:
        """Keep one worker ready from the start of the block, and kill them all at its end."""
        self._add_workers()
        try:
            yield
        finally:
            self._size = 0
            for worker in self._workers:
                worker.kill()

    async def run(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """Call a function in a worker process. Its arguments and result must pickle.

        If the caller is cancelled, the worker is killed unless it finishes within GRACE_SECONDS.
        """
        self._callers += 1
        try:
            worker = await self._take()
            outcome = self._start_call(worker, _Call(function, arguments, REQUEST_ID.get()))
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
        """Have each idle worker call `function`, without waiting. Skip one whose last call was the same."""
        call, idle = _Call(function, arguments), [self._idle.get_nowait() for _ in range(self._idle.qsize())]
        for worker in reversed(idle):
            if self._last_told.get(worker) == call or not worker.is_alive:
                self._idle.put_nowait(worker)
            else:
                self._start_call(worker, call)
                self._last_told[worker] = call

    async def _take(self) -> WorkerProcess:
        """Wait for a live, idle worker. Give up once the whole pool and its replacements have died."""
        self._add_workers()
        for _ in range(2 * self._size + 1):
            worker = await self._idle.get()
            if worker.is_alive:
                return worker
            self._workers.remove(worker)
            self._last_told.pop(worker, None)
            worker.close()
            self._add_workers()
        raise WorkerError

    def _add_workers(self) -> None:
        while len(self._workers) < min(max(self._callers, 1), self._size):
            worker = WorkerProcess("oddsmith-request-worker", _serve, NICENESS, self._log_level)
            self._workers.add(worker)
            self._start_call(worker, _Call(_import, (self._preload,)))

    def _start_call(self, worker: WorkerProcess, call: _Call) -> asyncio.Future[Any]:
        def release(outcome: asyncio.Future[Any]) -> None:
            outcome.exception()  # if the caller has gone, asyncio would log an exception that no one fetched
            self._idle.put_nowait(worker)

        self._last_told.pop(worker, None)
        outcome = asyncio.get_running_loop().run_in_executor(self._threads, _call_in, worker, call)
        outcome.add_done_callback(release)
        return outcome


def _import(module: str) -> None:
    import_module(module)
    gc.freeze()  # or parsing a large body would make the collector scan the libraries again and again


def _call_in(worker: WorkerProcess, call: _Call) -> Any:
    """Have a worker make a call, and block until that has returned or raised."""
    worker.send(call)
    try:
        result, error = worker.receive()
    except WorkerDiedError as death:
        was_out_of_memory = not worker.was_killed and death.exit_code in _OUT_OF_MEMORY_EXITS
        worker.kill()
        detail = "The request ran out of memory. Ask for less at a time, or give the server more."
        raise TooLargeError("out_of_memory", detail) if was_out_of_memory else WorkerError() from None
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
