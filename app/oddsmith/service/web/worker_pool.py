"""A bounded pool of request workers, which grows with the demand."""

import asyncio
import gc
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib import import_module
from typing import Any, TypeVar

from oddsmith.service.logs import REQUEST_ID
from oddsmith.service.web.worker_process import Call, WorkerError, WorkerProcess

Result = TypeVar("Result")

GRACE_SECONDS = 1.5
"""A call that no one waits for may run on this long, which is about what a new worker would cost."""


class WorkerPool:
    """For use on the event loop only. A worker imports the module `preload` before it takes a call."""

    def __init__(self, size: int, preload: str, log_level: str) -> None:
        self._size, self._preload, self._log_level = size, preload, log_level
        self._workers: set[WorkerProcess] = set()
        # Last in, first out: the worker that was just used is the likeliest to have the model loaded.
        self._idle: asyncio.LifoQueue[WorkerProcess] = asyncio.LifoQueue()
        self._threads = ThreadPoolExecutor(size, thread_name_prefix="request-worker")
        self._callers = 0
        self._told: dict[WorkerProcess, Call] = {}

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
            outcome = self._occupy(worker, Call(function, arguments, REQUEST_ID.get()))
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
        call, idle = Call(function, arguments), [self._idle.get_nowait() for _ in range(self._idle.qsize())]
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
            worker = WorkerProcess(self._log_level)
            self._workers.add(worker)
            self._occupy(worker, Call(_import, (self._preload,)))

    def _occupy(self, worker: WorkerProcess, call: Call) -> asyncio.Future[Any]:
        def release(outcome: asyncio.Future[Any]) -> None:
            outcome.exception()  # or asyncio would log it, where the caller has gone
            self._idle.put_nowait(worker)

        self._told.pop(worker, None)
        outcome = asyncio.get_running_loop().run_in_executor(self._threads, worker.run, call)
        outcome.add_done_callback(release)
        return outcome


def _import(module: str) -> None:
    import_module(module)
    gc.freeze()  # or a large body would have the libraries' objects looked through again and again
