"""Profile a table's columns, one chunk at a time and in bounded memory."""

import json
from collections.abc import Sequence
from typing import Self

import numpy as np
import pyarrow as pa

from oddsmith.tabular.column_types.registry import type_of
from oddsmith.tabular.schema import Column


class Profiler:
    """A Profiler takes a table's chunks, and then returns its columns with their profiles.

    Chunks can be profiled apart, on any thread, and their profilers merged in order.
    """

    def __init__(self, columns: Sequence[Column]) -> None:
        capacity = min(max(2**19 // max(len(columns), 1), 2**10), 2**16)
        self._summaries = [type_of(each).summary(each, type_of(each).keys, capacity) for each in columns]
        self.bytes_taken = 0
        """`bytes_taken` is the size of the chunks added since the profiler was made or restored."""

    @classmethod
    def of(cls, columns: Sequence[Column], batch: pa.RecordBatch) -> Self:
        """Make the profiler of one chunk."""
        profiler = cls(columns)
        profiler.bytes_taken = batch.get_total_buffer_size()
        for summary, cells in zip(profiler._summaries, batch.columns, strict=True):
            summary.describe(cells)
        return profiler

    @classmethod
    def restored(cls, columns: Sequence[Column], state: pa.RecordBatch) -> Self:
        """Make a profiler that resumes from a saved `state`."""
        profiler = cls(columns)
        for summary, totals, hashes in zip(
            profiler._summaries, state["totals"], state["hashes"], strict=True
        ):
            summary.restore(json.loads(totals.as_py()), hashes.values.to_numpy())
        return profiler

    def state(self) -> pa.RecordBatch:
        """Return the state, with a row for each column. Datasets store it, so its fields must not change."""
        hashes = [summary.distinct.hashes() for summary in self._summaries]
        totals = [json.dumps(summary.totals()) for summary in self._summaries]
        lists = pa.ListArray.from_arrays(np.cumsum([0, *map(len, hashes)]), np.concatenate(hashes))
        return pa.record_batch({"totals": totals, "hashes": lists})

    def merge(self, later: Self) -> None:
        """Add the profiler of the rows that follow these."""
        self.bytes_taken += later.bytes_taken
        for summary, other in zip(self._summaries, later._summaries, strict=True):
            summary.merge(other)

    def add(self, batch: pa.RecordBatch) -> None:
        self.merge(self.of([summary.column for summary in self._summaries], batch))

    @property
    def values(self) -> int:
        """Count the values so far, where a vector or a sparse cell counts as several."""
        return sum(summary.values for summary in self._summaries)

    def columns(self) -> list[Column]:
        return [summary.profiled_column() for summary in self._summaries]
