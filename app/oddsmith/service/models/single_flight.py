"""One task for all the requests that want the same thing at the same time."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass
from time import monotonic
from typing import Generic, TypeVar

Key = TypeVar("Key", bound=Hashable)
Result = TypeVar("Result")


@dataclass(frozen=True)
class _Flight(Generic[Result]):
    task: asyncio.Task[Result]
    began: float


class SingleFlight(Generic[Key, Result]):
    """A task forgets itself before it ends, so `join` never meets a finished one, and always yields."""

    def __init__(self, work: Callable[[Key], Awaitable[Result]]) -> None:
        self._work = work
        self._flights: dict[Key, _Flight[Result]] = {}

    async def join(self, key: Key, timeout: float | None = None) -> Result:
        """The `timeout` counts from the start of the task, which goes on whoever stops waiting."""
        if key not in self._flights:
            self._flights[key] = _Flight(asyncio.create_task(self._run(key)), monotonic())
            self._flights[key].task.add_done_callback(_retrieve_error)
        flight = self._flights[key]
        async with asyncio.timeout(None if timeout is None else flight.began + timeout - monotonic()):
            return await asyncio.shield(flight.task)

    async def _run(self, key: Key) -> Result:
        try:
            return await self._work(key)
        finally:
            del self._flights[key]


def _retrieve_error(task: asyncio.Task[Result]) -> None:
    """Or asyncio would log it, where everyone had stopped waiting."""
    if not task.cancelled():
        task.exception()
