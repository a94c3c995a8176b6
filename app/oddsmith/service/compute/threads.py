"""Partitions computed on this machine's cores."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from oddsmith.engine.partitions import Item, Partitions, Result
from oddsmith.service.compute.spill_cache import MemoryBudget, SpillCache, TwoPassCache

Part = TypeVar("Part")


@dataclass(frozen=True)
class Machine:
    pool: Executor
    threads: int
    memory: MemoryBudget


@dataclass(frozen=True)
class ThreadedPartitions(Partitions[Part]):
    machine: Machine
    count: int
    compute: Callable[[int], Part]

    def map(self, step: Callable[..., Result], *beside: Partitions[Any] | list[Any]) -> Partitions[Result]:
        sources = [self.compute, *map(_by_position, beside)]

        def compute(position: int) -> Result:
            return step(*(source(position) for source in sources))

        return ThreadedPartitions(self.machine, self.count, compute)

    def keep(self, *, resident: bool = False) -> Partitions[Part]:
        cache = SpillCache[Part](self.machine.memory, resident=resident)
        for part in self:
            cache.append(part)
        return replace(self, compute=cache.get)

    def for_two_readings(self) -> Partitions[Part]:
        return replace(self, compute=TwoPassCache(self.machine.memory, self.compute).get)

    def select(self, positions: Sequence[int]) -> Partitions[Part]:
        return replace(self, count=len(positions), compute=lambda at: self.compute(positions[at]))

    def map_items(self, work: Callable[[Item], Result], items: Sequence[Item], size: int) -> Iterator[Result]:
        # A single partition is computed by its reader, so no work waits for the pool that it runs in.
        if self.count > 1 or size * min(self.machine.threads, len(items)) > self.machine.memory.budget:
            return map(work, items)
        return iter(ThreadedPartitions(self.machine, len(items), lambda at: work(items[at])))

    def __iter__(self) -> Iterator[Part]:
        if self.count == 1:
            yield self.compute(0)
            return
        # Only a few run ahead of the reader, or a slow one would have the whole table waiting in memory.
        running: deque[Future[Part]] = deque()
        try:
            for position in range(self.count):
                running.append(self.machine.pool.submit(self.compute, position))
                if len(running) > self.machine.threads + 1:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        finally:
            for future in running:
                future.cancel()


def _by_position(others: Partitions[Any] | list[Any]) -> Callable[[int], Any]:
    if isinstance(others, list):
        return others.__getitem__
    assert isinstance(others, ThreadedPartitions)
    return others.compute
