"""Rows from batches that overlap in time, oldest first and in bounded memory."""

import math
from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
import pyarrow as pa

BLOCK_ROWS = 100_000
_BLOCK_BYTES = 16 * 2**20


def detached(cells: pa.Array) -> pa.Array:
    """Copy an array that is to be held. A column of a stored batch would keep all that batch in memory."""
    return pa.concat_arrays([cells])


def merged_by_time(parts: Iterable[tuple[float, list[pa.Array]]]) -> Iterator[list[pa.Array]]:
    """Sorts blocks that come in the order of their first times, and whose second array is their times.

    No later block has a row from before the first time of the next, so those rows can go.
    """
    held: list[pa.RecordBatch] = []
    rows = size = 0
    for first_at, cells in chain(parts, [(math.inf, [])]):
        if held and (rows >= BLOCK_ROWS or size >= _BLOCK_BYTES or not cells):
            merged = pa.concat_batches(held)
            times = merged.column(1).cast(pa.int64()).to_numpy()
            order = np.argsort(times, kind="stable")
            ready = int(np.count_nonzero(times < first_at * 1e6))
            if ready:
                yield merged.take(order[:ready]).columns
            held, rows, size = [merged.take(order[ready:])], 0, 0
        if cells:
            held.append(pa.RecordBatch.from_arrays([*map(detached, cells)], [""] * len(cells)))
            rows, size = rows + len(held[-1]), size + held[-1].get_total_buffer_size()
