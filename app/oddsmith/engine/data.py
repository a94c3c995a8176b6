"""The three forms that data takes: numbers, level codes and bags of words."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from oddsmith.engine.arrays import Floats, Ints, tiles

# Numbers are (columns, rows) floats, NaN where missing. Codes are (columns, rows) integers that
# count a column's levels from 0, or else are one of these.
MISSING = -1
UNSEEN = -2


@dataclass(frozen=True)
class Bag:
    """Word counts, (rows, words) with sorted indices, and each text's length in words, NaN if missing."""

    counts: sparse.csr_array
    lengths: Floats

    def entry_rows(self) -> Ints:
        """The row of each stored count."""
        return np.repeat(np.arange(len(self.lengths)), np.diff(self.counts.indptr))

    def with_values(self, values: Floats) -> "Bag":
        counts = self.counts
        return Bag(sparse.csr_array((values, counts.indices, counts.indptr), counts.shape), self.lengths)


Data: TypeAlias = Floats | Ints | Bag

# The same rows as each of a model's families sees them.
Inputs: TypeAlias = tuple[Any, ...]


def take_rows(inputs: Inputs, rows: Ints | slice) -> Inputs:
    def take(data: Data) -> Data:
        if isinstance(data, Bag):
            return Bag(data.counts[rows], data.lengths[rows])
        return data[:, rows] if isinstance(rows, slice) else data.take(rows, axis=1, mode="clip")

    return tuple(map(take, inputs))


def fingerprints(inputs: Inputs, rows: int) -> Ints:
    """A 64-bit hash of each row."""
    hashes = np.zeros(rows, np.uint64)
    for data in inputs:
        if isinstance(data, Bag):
            words = _scramble(
                _scramble(data.counts.indices.astype(np.uint64)) + data.counts.data.view(np.uint64)
            )
            running = np.concatenate([np.zeros(1, np.uint64), np.cumsum(words)])
            hashes += np.diff(running[data.counts.indptr])
        else:
            # Small whole numbers differ only in their top bits, which a product would push out.
            cells = data.astype(np.float64, copy=False).view(np.uint64)
            multipliers = _scramble(np.arange(len(cells), dtype=np.uint64)) | 1
            for tile in tiles(rows, len(cells)):
                folded = cells[:, tile] >> 32
                folded ^= cells[:, tile]
                hashes[tile] += np.einsum("c,cr->r", multipliers, folded)
        hashes = _scramble(hashes)
    signed: Ints = hashes.view(np.int64)
    return signed


def _scramble(values: Any) -> Any:
    mixed = (values + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> 29)) * np.uint64(0xBF58476D1CE4E5B9)
    return mixed ^ (mixed >> 32)
