"""Cut a table's rows into the chunks that a dataset stores, which every later fit takes as its partitions.

The cuts depend on the table alone, so the same rows give the same results from any format.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from oddsmith.tabular.column_types.registry import type_of
from oddsmith.tabular.schema import Column, row_width

_CHUNK_BYTES = 8_000_000
_USUAL_ROWS = 20_000
_MOST_ROWS = 250_000
_FEWEST_WIDE_ROWS = 500
# A chunk has at least this share of the rows before it, so that a long table has few chunks.
_GROWTH = 16


def rows_in_chunk(rows_before: int, columns: int) -> int:
    """Return how many rows a chunk of little text should have, at this place in a table of this width."""
    usual = min(max(rows_before // _GROWTH, _USUAL_ROWS), _MOST_ROWS)
    return min(usual, max(_CHUNK_BYTES // (8 * columns), _FEWEST_WIDE_ROWS))


class Chunker:
    """A Chunker holds typed rows until it can cut a chunk from them, however they came in batches.

    A chunk is full when it has its number of rows, or when its cells' `load` reaches `_CHUNK_BYTES`.
    """

    def __init__(self, columns: Sequence[Column]) -> None:
        self._types, self._width = list(map(type_of, columns)), row_width(columns)
        self._batches: list[pa.RecordBatch] = []
        self._loads: NDArray[np.int64] = np.zeros(0, np.int64)
        self.rows_before = 0

    def __len__(self) -> int:
        return len(self._loads)

    @property
    def fullness(self) -> float:
        """Return how many chunks the held rows would fill."""
        rows = rows_in_chunk(self.rows_before, self._width)
        return max(len(self) / rows, int(self._loads.sum()) / _CHUNK_BYTES)

    def add(self, batch: pa.RecordBatch, *, first: bool = False) -> None:
        """Hold a batch after the others, or `first`."""
        loads = np.zeros(len(batch), np.int64)
        for kind, cells in zip(self._types, batch.columns, strict=True):
            if (load := kind.load(cells)) is not None:
                loads += load
        self.rows_before -= len(batch) if first else 0
        self._batches.insert(0 if first else len(self._batches), batch)
        self._loads = np.concatenate([loads, self._loads] if first else [self._loads, loads])

    def cut(self, *, is_end: bool) -> Iterator[list[pa.RecordBatch]]:
        """Yield the pieces of each chunk that can be cut now. At the end, the last two share their rows."""
        while self.fullness >= 2:
            yield self._take(
                min(rows_in_chunk(self.rows_before, self._width), self._rows_within(_CHUNK_BYTES))
            )
        if is_end and self.fullness > 1:
            half_load = max(int(self._loads.sum()), _CHUNK_BYTES) // 2
            yield self._take(min((len(self) + 1) // 2, self._rows_within(half_load)))
        if is_end and len(self):
            yield self._take(len(self))

    def _rows_within(self, load: int) -> int:
        """Count the first rows up to the one that reaches this load."""
        return int(np.searchsorted(np.cumsum(self._loads), load)) + 1

    def _take(self, rows: int) -> list[pa.RecordBatch]:
        self._loads, self.rows_before = self._loads[rows:], self.rows_before + rows
        pieces = []
        while rows and self._batches:
            batch = self._batches.pop(0)
            pieces.append(batch.slice(0, rows))
            if len(batch) > rows:
                self._batches.insert(0, batch.slice(rows))
            rows -= len(pieces[-1])
        return pieces


def as_chunk(columns: Sequence[Column], *pieces: pa.RecordBatch) -> pa.RecordBatch:
    """Join some batches, with the names and the Arrow types with which a dataset stores these columns."""
    batch = pa.concat_batches(pieces)
    arrays = [type_of(column).to_chunk(cells) for column, cells in zip(columns, batch.columns, strict=True)]
    return pa.record_batch(arrays, [column.name for column in columns])
