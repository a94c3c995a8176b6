"""Sums that one process writes at the speed of memory, and that its fellows can read at any moment.

Each process maps a file of its own: first an array of doubles, then a line of JSON for each series, which
says where in the array it lies. With one writer to a file nothing is locked between processes or left to
flush, and a process that is killed leaves its counts behind, so no total ever falls.
"""

import mmap
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import TypeAlias

import numpy as np
import orjson

from oddsmith.engine.arrays import Floats

Key: TypeAlias = tuple[str, ...]
Cells: TypeAlias = "memoryview[float]"

_CELL_BYTES = 2**19
_INDEX_BYTES = 2**21


class Tally:
    """Processes that share a `folder` see each other's sums. A process on its own needs none."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._memory = _blank_memory(folder, _CELL_BYTES + _INDEX_BYTES)
        self._memory.seek(_CELL_BYTES)
        self._cells = memoryview(self._memory)[:_CELL_BYTES].cast("d")
        self._used = 0
        self._series: dict[Key, Cells] = {}
        self._adding = threading.Lock()

    def series(self, key: Key, width: int = 1) -> Cells:
        """The cells to add to. There is room for some thousands of series, and callers keep within it."""
        with self._adding:
            if key not in self._series:
                start, self._used = self._used, self._used + width
                self._memory.write(orjson.dumps([key, start, self._used]) + b"\n")
                self._series[key] = self._cells[start : self._used]
            return self._series[key]

    def totals(self) -> dict[Key, Floats]:
        """Every series, summed over the processes."""
        images = [self._memory[:]] if self._folder is None else map(Path.read_bytes, self._folder.iterdir())
        totals: dict[Key, Floats] = {}
        for image in images:
            for key, values in _series_in(image):
                totals[key] = values + totals.get(key, 0)
        return totals


def _blank_memory(folder: Path | None, size: int) -> mmap.mmap:
    if folder is None:
        return mmap.mmap(-1, size)
    with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:
        file.write(bytes(size))  # on a full disk, a store into a sparse file would kill the process
        file.flush()
        return mmap.mmap(file.fileno(), size)


def _series_in(image: bytes) -> Iterator[tuple[Key, Floats]]:
    # What follows the last line break is nothing, or a line that is still being written.
    *lines, _ = image[_CELL_BYTES:].partition(b"\0")[0].split(b"\n")
    for key, start, end in map(orjson.loads, lines):
        yield tuple(key), np.frombuffer(image, np.float64, _CELL_BYTES // 8)[start:end]
