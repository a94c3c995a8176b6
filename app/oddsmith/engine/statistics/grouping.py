"""This module sorts rows into groups, such as each fold's classes, and merges folds' statistics by split."""

from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Self

import numpy as np
from scipy import sparse

from oddsmith.engine.arrays import Floats, Ints
from oddsmith.engine.folds import Folds
from oddsmith.engine.statistics.base import Mergeable


@dataclass(frozen=True)
class Grouping:
    """A Grouping assigns rows to `count` groups.

    `index` has each row's group, or -1 for a row that does not count.
    """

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
        """Make a group for each class in each fold. If `classes` is 1, that is a group for each fold."""
        index = fold_ids.astype(np.int32) * classes + (labels if classes > 1 else 0)
        return cls.of(np.where(fold_ids < 0, -1, index), folds * classes, weights)

    @cached_property
    def sizes(self) -> Ints:
        return np.bincount(self.index + 1, minlength=self.count + 1)[1:]

    @cached_property
    def order(self) -> Ints:
        """Return the rows that count, sorted by group."""
        return np.argsort(self.index, kind="stable")[len(self.index) - self.sizes.sum() :]

    @cached_property
    def ordered_weights(self) -> Floats:
        return np.ones(len(self.order)) if self.weights is None else self.weights[self.order]

    @cached_property
    def bounds(self) -> Ints:
        """Return where each group starts in `order`, and where the last one ends."""
        return np.concatenate([[0], np.cumsum(self.sizes)])

    def sorted(self, values: Floats) -> Floats:
        """Return (columns, rows) values with the rows in `order`. It is no copy if they are so already."""
        if self.sizes.max() == len(self.index):
            return values
        return values.take(self.order, axis=1, mode="clip")

    def totals(self) -> Floats:
        return np.bincount(self.index + 1, self.weights, self.count + 1)[1:].astype(np.float64)

    def summing(self) -> sparse.csr_array:
        """Return the (groups, rows) matrix whose product with rows gives each group's weighted sum."""
        parts = self.ordered_weights, self.order.astype(np.int32), self.bounds.astype(np.int32)
        return sparse.csr_array(parts, (self.count, len(self.index)))


def by_split(by_fold: Mergeable, folds: Folds, classes: int) -> list[Mergeable]:
    """Merge the folds' statistics into those of each split's training rows.

    `by_fold` has a group for each class in each fold, and each result has a group for each class.

    Subtracting the test fold from the total would be quicker than merging the others, but inexact.
    """
    each = [by_fold.take(np.arange(classes) + fold * classes) for fold in range(folds.count)]
    # Merges of the first and of the last folds are reused, so k splits take 3k merges and not k².
    prefixes, suffixes, last, found = each[:1], each[-1:], folds.count - 1, []
    for split in folds.splits:
        ids = sorted(split.train)
        head = sum(fold == position for position, fold in enumerate(ids))
        tail = sum(fold == last - position for position, fold in enumerate(reversed(ids[head:])))
        while len(prefixes) < head:
            prefixes.append(prefixes[-1].merge(each[len(prefixes)]))
        while len(suffixes) < tail:
            suffixes.append(suffixes[-1].merge(each[last - len(suffixes)]))
        middle = [each[fold] for fold in ids[head : len(ids) - tail]]
        parts = prefixes[:head][-1:] + middle + suffixes[:tail][-1:]
        found.append(reduce(lambda total, part: total.merge(part), parts))
    return found
