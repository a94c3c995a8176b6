"""This module computes partitions on this machine's threads, and caches them within a job's memory budget."""

import pickle
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from typing import IO, Any, Generic, TypeVar

import numpy as np

from oddsmith.cores import parallel_map
from oddsmith.engine.partitions import Item, Partitions, Result

Part = TypeVar("Part")

# A cache that is not `resident` spills to disk past this size, since its values are read only once or twice.
TRANSIENT_BYTES = 64 * 2**20


@dataclass
class MemoryBudget:
    """A MemoryBudget counts the bytes that a job's caches hold, against the bytes that they may hold."""

    budget: int
    used: int = 0
    # The lock is reentrant, since the garbage collector may call `release` at any moment.
    _lock: threading.RLock = field(default_factory=threading.RLock)

    def reserve(self, size: int, limit: int) -> bool:
        with self._lock:
            fits = self.used + size <= limit
            if fits:
                self.used += size
        return fits

    def release(self, size: int) -> None:
        with self._lock:
            self.used -= size


@dataclass(frozen=True)
class LocalResources:
    """LocalResources holds the threads and the memory that one job may use on this machine."""

    pool: Executor
    threads: int
    memory: MemoryBudget


@dataclass(frozen=True)
class ThreadedPartitions(Partitions[Part]):
    """ThreadedPartitions computes each value lazily, as `compute(position)`, on a pool of threads."""

    resources: LocalResources
    count: int
    compute: Callable[[int], Part]

    def map(self, step: Callable[..., Result], *beside: Partitions[Any] | list[Any]) -> Partitions[Result]:
        sources = [self.compute, *map(_by_position, beside)]

        def compute(position: int) -> Result:
            return step(*(source(position) for source in sources))

        return ThreadedPartitions(self.resources, self.count, compute)

    def keep(self, *, resident: bool = False) -> Partitions[Part]:
        cache = SpillCache[Part](self.resources.memory, resident=resident)
        for part in self:
            cache.append(part)
        return replace(self, compute=cache.get)

    def for_two_readings(self) -> Partitions[Part]:
        return replace(self, compute=TwoPassCache(self.resources.memory, self.compute).get)

    def select(self, positions: Sequence[int]) -> Partitions[Part]:
        return replace(self, count=len(positions), compute=lambda at: self.compute(positions[at]))

    def map_items(self, work: Callable[[Item], Result], items: Sequence[Item], size: int) -> Iterator[Result]:
        # Items may use the pool only if the table is one partition, which is computed on its reader's thread.
        # Otherwise an item would wait for the very pool that it runs in.
        if self.count > 1 or size * min(self.resources.threads, len(items)) > self.resources.memory.budget:
            return map(work, items)
        return iter(ThreadedPartitions(self.resources, len(items), lambda at: work(items[at])))

    def __iter__(self) -> Iterator[Part]:
        if self.count == 1:
            yield self.compute(0)
        else:
            pool, threads = self.resources.pool, self.resources.threads
            yield from parallel_map(self.compute, range(self.count), pool=pool, ahead=threads + 1)


def _by_position(others: Partitions[Any] | list[Any]) -> Callable[[int], Any]:
    if isinstance(others, list):
        return others.__getitem__
    assert isinstance(others, ThreadedPartitions)
    return others.compute


@dataclass(frozen=True)
class _Spilled:
    """A _Spilled is a value moved to disk: its pickle stays in memory, and its arrays start at `offset`."""

    skeleton: bytes
    offset: int
    sizes: tuple[int, ...]


class SpillCache(Generic[Part]):
    """A SpillCache keeps values in memory while the budget lasts, and the rest in a temporary file.

    Only a `resident` cache may use the whole budget. One thread appends, and after that any number may read.
    """

    def __init__(self, memory: MemoryBudget, *, resident: bool) -> None:
        self._memory = memory
        self._limit = memory.budget if resident else min(memory.budget, TRANSIENT_BYTES)
        self._parts: list[Part | _Spilled] = []
        self._file: IO[bytes] | None = None
        self._file_lock = threading.Lock()

    def append(self, part: Part) -> None:
        skeleton, buffers = _pickle_out_of_band(part)
        sizes = tuple(buffer.nbytes for buffer in buffers)
        size = sum(sizes)
        if self._memory.reserve(size, self._limit):
            weakref.finalize(self, self._memory.release, size)
            self._parts.append(part)
            return
        if self._file is None:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115 - it is closed with the cache
            weakref.finalize(self, self._file.close)
        self._parts.append(_Spilled(skeleton, self._file.tell(), sizes))
        self._file.writelines(buffers)

    def get(self, position: int) -> Part:
        part = self._parts[position]
        if not isinstance(part, _Spilled):
            return part
        assert self._file is not None
        buffers = [np.empty(size, np.uint8) for size in part.sizes]
        with self._file_lock:
            self._file.seek(part.offset)
            for buffer in buffers:
                self._file.readinto(buffer)  # type: ignore[attr-defined]
        restored: Part = pickle.loads(part.skeleton, buffers=buffers)
        return restored


class TwoPassCache(Generic[Part]):
    """A TwoPassCache keeps each value from its first reading to its second, and then frees its memory."""

    def __init__(self, memory: MemoryBudget, compute: Callable[[int], Part]) -> None:
        self._memory = memory
        self._compute = compute
        self._seen: set[int] = set()
        self._held: dict[int, tuple[Part, Callable[[], object]]] = {}

    def get(self, position: int) -> Part:
        if held := self._held.pop(position, None):
            part, release = held
            release()
            return part
        part = self._compute(position)
        if position not in self._seen:
            self._seen.add(position)
            _, buffers = _pickle_out_of_band(part)
            size = sum(buffer.nbytes for buffer in buffers)
            if self._memory.reserve(size, self._memory.budget):
                self._held[position] = part, weakref.finalize(self, self._memory.release, size)
        return part


def _pickle_out_of_band(part: object) -> tuple[bytes, list[memoryview]]:
    """Pickle a value without its arrays' bytes. Return that pickle, and views of those bytes."""
    buffers: list[pickle.PickleBuffer] = []
    skeleton = pickle.dumps(part, protocol=5, buffer_callback=buffers.append)
    return skeleton, [buffer.raw() for buffer in buffers]
