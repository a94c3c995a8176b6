"""Keeping a job's working values: in memory while the budget lasts, and from there on in a temporary file."""

import pickle
import tempfile
import threading
import weakref
from dataclasses import dataclass
from typing import IO, Generic, TypeVar

import numpy as np

Part = TypeVar("Part")

# What is read only once or twice gains little from memory, and must not make it grow with the data.
PASSING_BYTES = 64 * 2**20


@dataclass
class Memory:
    """The bytes that a job's shelves may hold, and those that they do."""

    budget: int
    used: int = 0

    def release(self, size: int) -> None:
        self.used -= size


@dataclass(frozen=True)
class _Spilled:
    """The pickle never leaves the process. Only its arrays' bytes go to the file."""

    skeleton: bytes
    offset: int
    sizes: tuple[int, ...]


class Shelf(Generic[Part]):
    """One thread appends; after that, any number may read."""

    def __init__(self, memory: Memory, *, resident: bool) -> None:
        self._memory = memory
        self._limit = memory.budget if resident else min(memory.budget, PASSING_BYTES)
        self._parts: list[Part | _Spilled] = []
        self._file: IO[bytes] | None = None
        self._reading = threading.Lock()

    def append(self, part: Part) -> None:
        buffers: list[pickle.PickleBuffer] = []
        skeleton = pickle.dumps(part, protocol=5, buffer_callback=buffers.append)
        sizes = tuple(buffer.raw().nbytes for buffer in buffers)
        if self._memory.used + sum(sizes) <= self._limit:
            self._memory.used += sum(sizes)
            weakref.finalize(self, self._memory.release, sum(sizes))
            self._parts.append(part)
            return
        if self._file is None:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115 - it is closed with the shelf
            weakref.finalize(self, self._file.close)
        self._parts.append(_Spilled(skeleton, self._file.tell(), sizes))
        self._file.writelines(buffer.raw() for buffer in buffers)

    def get(self, position: int) -> Part:
        part = self._parts[position]
        if not isinstance(part, _Spilled):
            return part
        assert self._file is not None
        buffers = [np.empty(size, np.uint8) for size in part.sizes]
        with self._reading:
            self._file.seek(part.offset)
            for buffer in buffers:
                self._file.readinto(buffer)  # type: ignore[attr-defined]
        restored: Part = pickle.loads(part.skeleton, buffers=buffers)
        return restored
