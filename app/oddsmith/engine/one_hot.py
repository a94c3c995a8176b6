"""One-hot coding of several columns of level codes, side by side.

Each column has an indicator for an unseen level, one for a missing cell, and then one for each level.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from oddsmith.engine.arrays import Floats, Ints
from oddsmith.engine.data import UNSEEN


@dataclass(frozen=True)
class OneHot:
    level_counts: tuple[int, ...]

    @property
    def width(self) -> int:
        return len(self.columns)

    @cached_property
    def columns(self) -> Ints:
        """Each indicator's column."""
        return np.repeat(np.arange(len(self.level_counts)), np.add(self.level_counts, -UNSEEN))

    @cached_property
    def starts(self) -> Ints:
        """Each column's first indicator."""
        return np.flatnonzero(np.diff(self.columns, prepend=-1))

    @cached_property
    def codes(self) -> Ints:
        """Each indicator's code within its column."""
        return np.arange(self.width) - self.starts[self.columns] + UNSEEN

    @cached_property
    def offsets(self) -> Ints:
        """(columns, 1): what turns a column's codes into the indices of their indicators."""
        return (self.starts - UNSEEN).astype(np.int32)[:, None]

    def matrix(self, indices: Ints) -> sparse.csr_array:
        """(rows, indicators), from (columns, rows) indices."""
        columns, rows = indices.shape
        bounds = np.arange(rows + 1, dtype=np.int32) * columns
        return sparse.csr_array((np.ones(indices.size), indices.T.ravel(), bounds), (rows, self.width))

    def column_sums(self, values: Floats) -> Floats:
        """For each indicator, the sum of the (indicators, ...) values over those of its column."""
        sums: Floats = np.add.reduceat(values, self.starts)[self.columns]
        return sums
