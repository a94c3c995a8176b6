"""Rows sorted into groups, such as the classes within each fold."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from oddsmith.engine.arrays import Floats, Ints


@dataclass(frozen=True)
class Grouping:
    """`index` is each row's group, or -1 for a row that does not count."""

    index: Ints
    count: int
    weights: Floats | None

    @classmethod
    def of(cls, index: Ints, count: int, weights: Floats | None = None) -> Self:
        counted = index if weights is None else np.where(weights > 0, index, -1)
        # numpy sorts narrow integers in linear time.
        return cls(counted.astype(np.min_scalar_type(-count - 1)), count, weights)

    @classmethod
    def by_fold(cls, fold_ids: Ints, folds: int, labels: Ints, classes: int, weights: Floats | None) -> Self:
        """A group for each class in each fold. With one class, a group for each fold."""
        index = fold_ids.astype(np.int32) * classes + (labels if classes > 1 else 0)
        return cls.of(np.where(fold_ids < 0, -1, index), folds * classes, weights)

    @cached_property
    def sizes(self) -> Ints:
        return np.bincount(self.index + 1, minlength=self.count + 1)[1:]

    @cached_property
    def order(self) -> Ints:
        """The rows that count, group by group."""
        return np.argsort(self.index, kind="stable")[len(self.index) - self.sizes.sum() :]

    @cached_property
    def ordered_weights(self) -> Floats:
        return np.ones(len(self.order)) if self.weights is None else self.weights[self.order]

    @cached_property
    def bounds(self) -> Ints:
        """Where each group starts in `order`, and where the last one ends."""
        return np.concatenate([[0], np.cumsum(self.sizes)])

    def sorted(self, values: Floats) -> Floats:
        """A copy of (columns, rows) values, with the rows in `order`."""
        if self.sizes.max() == len(self.index):
            return values.copy()
        return values.take(self.order, axis=1, mode="clip")

    def totals(self) -> Floats:
        return np.bincount(self.index + 1, self.weights, self.count + 1)[1:].astype(np.float64)

    def summing(self) -> sparse.csr_array:
        """The (groups, rows) matrix whose product with rows gives each group's weighted sum."""
        parts = self.ordered_weights, self.order.astype(np.int32), self.bounds.astype(np.int32)
        return sparse.csr_array(parts, (self.count, len(self.index)))
