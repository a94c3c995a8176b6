"""Cut a table's rows into the chunks that a dataset stores, which every later fit takes as its partitions.

The cuts depend on the table alone, so the same rows give the same results from any format.
"""

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from oddsmith.tabular.column_types.registry import type_of
from oddsmith.tabular.schema import Column

_CHUNK_BYTES = 8_000_000
TEXT_IN_CHUNK = _CHUNK_BYTES // 2
"""A chunk holds about this many characters of text, which counts double for the work of tokenising it."""
_USUAL_ROWS = 20_000
_MOST_ROWS = 250_000
_FEWEST_WIDE_ROWS = 500
_USUAL_CHUNKS = 50
_MOST_STRING_BYTES = 32_000_000


def rows_in_chunk(rows: int, columns: int) -> int:
    """Return how many rows a chunk should have in a table of this size, if it has little text."""
    usual = min(max(rows // _USUAL_CHUNKS, _USUAL_ROWS), _MOST_ROWS)
    return min(usual, max(_CHUNK_BYTES // (8 * columns), _FEWEST_WIDE_ROWS))


def chunk_count(rows: int, columns: int, text_characters: int) -> int:
    for_rows = math.ceil(rows / rows_in_chunk(rows, columns))
    for_text = math.ceil(text_characters / TEXT_IN_CHUNK)
    return min(max(for_rows, for_text), rows)


def rechunk(batches: Iterable[pa.RecordBatch], rows: int, count: int) -> Iterator[pa.RecordBatch]:
    """Regroup the rows into `count` equal chunks. Split a chunk further if its strings are too large."""
    ends = (rows * number // count for number in range(1, count + 1))
    end, done, room = next(ends), 0, _MOST_STRING_BYTES
    pieces = []
    for batch in batches:
        sizes = _string_bytes(batch)
        start = 0
        while start < len(batch):
            running = np.cumsum(sizes[start : start + end - done])
            taken = min(int(np.searchsorted(running, room)) + 1, len(running))
            pieces.append(batch.slice(start, taken))
            start += taken
            done += taken
            room -= int(running[taken - 1])
            if done == end or room <= 0:
                yield pa.concat_batches(pieces)
                pieces, room = [], _MOST_STRING_BYTES
            if done == end:
                end = next(ends, rows)


def _string_bytes(batch: pa.RecordBatch) -> NDArray[np.int64]:
    sizes = np.zeros(len(batch), np.int64)
    for position, kind in enumerate(batch.schema.types):
        if pa.types.is_string(kind):
            sizes += pc.binary_length(batch.column(position)).fill_null(0).to_numpy()
        elif pa.types.is_dictionary(kind):
            cells = batch.column(position)
            sizes += pc.binary_length(cells.dictionary).take(cells.indices).fill_null(0).to_numpy()
    return sizes


def as_chunk(columns: Sequence[Column], batch: pa.RecordBatch) -> pa.RecordBatch:
    """Give a batch the names and the Arrow types with which a dataset stores these columns."""
    arrays = [type_of(column).to_chunk(cells) for column, cells in zip(columns, batch.columns, strict=True)]
    return pa.record_batch(arrays, [column.name for column in columns])
