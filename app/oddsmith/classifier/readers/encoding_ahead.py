"""Encoding a table's texts before they are needed, since that is most of a job and must show its progress."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import pyarrow as pa

from oddsmith.classifier.readers.base import read_partitions
from oddsmith.classifier.readers.vectors import EmbeddingReader
from oddsmith.classifier.table import Table
from oddsmith.engine.progress import Progress, no_progress, stages
from oddsmith.tabular.schema import Column


def encode_ahead(table: Table, stored: Mapping[EmbeddingReader, Column], progress: Progress) -> None:
    """The table's source of encoders keeps the vectors. `stored` has the table's column for each reader."""
    rows = sum(table.partition_sizes)
    for (reader, column), step in zip(stored.items(), stages(progress, len(stored)), strict=True):
        tracker = _Tracker(step, rows)
        encode = partial(_encode, reader.using(table.encoders), column, tracker)
        for first_row, size in read_partitions(table, [column], encode):
            tracker.report(first_row, size, 1)


class _Tracker:
    """Adds up the progress of partitions that run side by side. A copy on another machine tells nobody."""

    def __init__(self, progress: Progress, rows: int) -> None:
        self._progress, self._rows = progress, rows
        self._done: dict[int, float] = {}

    def report(self, first_row: int, size: int, share: float) -> None:
        self._done[first_row] = size * share
        self._progress(sum(self._done.copy().values()) / self._rows)

    def __reduce__(self) -> tuple[Callable[..., "_Tracker"], tuple[Progress, int]]:
        return _Tracker, (no_progress, self._rows)


def _encode(
    reader: EmbeddingReader, stored: Column, tracker: _Tracker, arrays: Sequence[pa.Array], first_row: int
) -> tuple[int, int]:
    reader.from_arrays([stored], arrays, first_row, partial(tracker.report, first_row, len(arrays[0])))
    return first_row, len(arrays[0])
