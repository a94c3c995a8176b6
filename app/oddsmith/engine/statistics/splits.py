"""The statistics of each split's training rows, merged from those of the folds."""

from collections.abc import Sequence
from functools import reduce
from typing import Generic

import numpy as np

from oddsmith.engine.folds import Folds
from oddsmith.engine.statistics.base import Mergeable


def by_split(by_fold: Mergeable, folds: Folds, classes: int) -> list[Mergeable]:
    """`by_fold` has a group for each class in each fold, and each result has one for each class.

    Subtracting the test fold from the total would be quicker than merging the others, but inexact.
    """
    merges = _PrefixMerges(by_fold, folds.count, classes)
    return [merges.union(split.train) for split in folds.splits]


class _PrefixMerges(Generic[Mergeable]):
    """Merges of folds that reuse the prefixes and suffixes: k splits take 3k merges, not k²."""

    def __init__(self, by_fold: Mergeable, folds: int, classes: int) -> None:
        self.folds = [by_fold.take(np.arange(classes) + fold * classes) for fold in range(folds)]
        self.prefixes = self.folds[:1]
        self.suffixes = self.folds[-1:]

    def union(self, wanted: Sequence[int]) -> Mergeable:
        ids, last = sorted(wanted), len(self.folds) - 1
        head = sum(fold == position for position, fold in enumerate(ids))
        tail = sum(fold == last - position for position, fold in enumerate(reversed(ids[head:])))
        while len(self.prefixes) < head:
            self.prefixes.append(self.prefixes[-1].merge(self.folds[len(self.prefixes)]))
        while len(self.suffixes) < tail:
            self.suffixes.append(self.suffixes[-1].merge(self.folds[last - len(self.suffixes)]))
        prefix = [self.prefixes[head - 1]] if head else []
        middle = [self.folds[fold] for fold in ids[head : len(ids) - tail]]
        suffix = [self.suffixes[tail - 1]] if tail else []
        return reduce(lambda total, part: total.merge(part), prefix + middle + suffix)
