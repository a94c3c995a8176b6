"""Data reaches the engine in three forms: numbers, level codes and bags of words."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from oddsmith.engine.arrays import Floats, Ints, tiles

# Numbers are (columns, rows) floats, NaN where missing. Codes are (columns, rows) integers that
# count a column's levels from 0, or else are one of these.
MISSING = -1
UNSEEN = -2

_TINY = np.finfo(np.float64).tiny


@dataclass(frozen=True)
class Bag:
    """A Bag holds the word counts of some texts, as a (rows, words) sparse matrix with sorted indices.

    `lengths` has each text's length in words, or NaN if the text is missing.
    """

    counts: sparse.csr_array
    lengths: Floats

    def entry_rows(self) -> Ints:
        """Return the row of each stored count."""
        bounds = self.counts.indptr
        return np.arange(len(self.lengths)).repeat(bounds[1:] - bounds[:-1])

    def to_unit_length(self, values: Floats) -> Floats:
        """Scale `values`, one for each stored count, in place, so that each row has length 1."""
        bounds = self.counts.indptr
        sizes = bounds[1:] - bounds[:-1]
        (filled,) = sizes.nonzero()
        norms = np.sqrt(np.add.reduceat(values * values, bounds[filled]))
        values /= np.maximum(norms, _TINY).repeat(sizes[filled])
        return values

    def take(self, rows: Ints | slice) -> "Bag":
        return Bag(self.counts[rows], self.lengths[rows])

    def presence(self) -> "Bag":
        return self.with_values(np.ones(self.counts.nnz))

    def with_values(self, values: Floats) -> "Bag":
        counts = self.counts
        return Bag(sorted_csr(values, counts.indices, counts.indptr, counts.shape[1]), self.lengths)


def sorted_csr(values: Floats, columns: Ints, bounds: Ints, width: int) -> sparse.csr_array:
    """Build a CSR matrix without scipy's checks, which take longer than it takes to score one row."""
    matrix = copy(_empty_csr(len(bounds) - 1, width))
    matrix.data, matrix.indices, matrix.indptr = values, columns, bounds
    return matrix


@lru_cache(64)
def _empty_csr(rows: int, width: int) -> sparse.csr_array:
    return sparse.csr_array((rows, width))


Data: TypeAlias = Floats | Ints | Bag

# The same rows, as each reader of a model read them, under that reader's key.
Inputs: TypeAlias = Mapping[str, Any]


def take_rows(inputs: Inputs, rows: Ints | slice) -> Inputs:
    def take(data: Data) -> Data:
        if isinstance(data, Bag):
            return data.take(rows)
        return data[:, rows] if isinstance(rows, slice) else data.take(rows, axis=1, mode="clip")

    return {key: take(data) for key, data in inputs.items()}


def concatenate_rows(parts: Sequence[Inputs]) -> Inputs:
    def concatenate(own: Sequence[Any]) -> Data:
        if isinstance(own[0], Bag):
            lengths = np.concatenate([bag.lengths for bag in own])
            return Bag(sparse.vstack([bag.counts for bag in own], format="csr"), lengths)
        return np.concatenate(own, axis=1)

    return {key: concatenate([part[key] for part in parts]) for key in parts[0]}


def fingerprints(inputs: Inputs, rows: int) -> Ints:
    """Return a 64-bit hash of each row."""
    hashes = np.zeros(rows, np.uint64)
    for data in inputs.values():
        hashes = _scramble(hashes + (_hash_bag(data) if isinstance(data, Bag) else _hash_columns(data)))
    signed: Ints = hashes.view(np.int64)
    return signed


def _hash_bag(bag: Bag) -> Any:
    words = _scramble(bag.counts.indices.astype(np.uint64))
    entries = _scramble(words + bag.counts.data.view(np.uint64))
    running = np.concatenate([np.zeros(1, np.uint64), np.cumsum(entries)])
    return np.diff(running[bag.counts.indptr])


def _hash_columns(data: Floats | Ints) -> Any:
    bits = data.astype(np.float64, copy=False).view(np.uint64)
    multipliers = _scramble(np.arange(len(bits), dtype=np.uint64)) | 1
    hashes = np.empty(bits.shape[1], np.uint64)
    for tile in tiles(len(hashes), len(bits)):
        # Small whole numbers differ only in their top bits, which a product would push out.
        mixed = bits[:, tile] >> 32
        mixed ^= bits[:, tile]
        hashes[tile] = np.einsum("c,cr->r", multipliers, mixed)
    return hashes


def _scramble(values: Any) -> Any:
    mixed = (values + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> 29)) * np.uint64(0xBF58476D1CE4E5B9)
    return mixed ^ (mixed >> 32)


@dataclass(frozen=True)
class OneHot:
    """A OneHot numbers the indicators of several columns of level codes, one column after another.

    Each column has an indicator for an unseen level, one for a missing value, and then one for each level.
    """

    level_counts: tuple[int, ...]

    @property
    def width(self) -> int:
        return len(self.columns)

    @cached_property
    def columns(self) -> Ints:
        """Return each indicator's column."""
        return np.repeat(np.arange(len(self.level_counts)), np.add(self.level_counts, -UNSEEN))

    @cached_property
    def starts(self) -> Ints:
        """Return each column's first indicator."""
        return np.flatnonzero(np.diff(self.columns, prepend=-1))

    @cached_property
    def codes(self) -> Ints:
        """Return each indicator's code within its column."""
        return np.arange(self.width) - self.starts[self.columns] + UNSEEN

    @cached_property
    def offsets(self) -> Ints:
        """Return the (columns, 1) numbers to add to each column's codes to get their indicators' indices."""
        return (self.starts - UNSEEN).astype(np.int32)[:, None]

    def matrix(self, indices: Ints) -> sparse.csr_array:
        """Return the (rows, indicators) one-hot matrix of (columns, rows) indicator indices."""
        columns, rows = indices.shape
        bounds = np.arange(rows + 1, dtype=np.int32) * columns
        return sparse.csr_array((np.ones(indices.size), indices.T.ravel(), bounds), (rows, self.width))

    def column_sums(self, values: Floats) -> Floats:
        """Sum (indicators, ...) values within each column, and give each indicator its column's sum."""
        sums: Floats = np.add.reduceat(values, self.starts)[self.columns]
        return sums
