"""A fold is a set of rows, and a split names the folds to train on and the fold to test on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from oddsmith.engine.arrays import Bools, Ints


@dataclass(frozen=True)
class Split:
    """A Split names the folds to train on, and the fold to test on."""

    train: tuple[int, ...]
    test: int | None


@dataclass(frozen=True)
class Folds:
    """Folds holds one repeat of a resampling.

    `ids` has each row's fold, from 0 to `count` - 1, or -1 for none.
    """

    ids: Ints
    count: int
    splits: tuple[Split, ...]
    ordered: bool = False

    @classmethod
    def all_training(cls, labels: Ints) -> Self:
        """Make one split, which trains on every labelled row and tests on none."""
        return cls(np.minimum(labels, 0).astype(np.int8), 1, (Split((0,), None),))

    @classmethod
    def train_test(cls, ids: Ints, *, ordered: bool = False) -> Self:
        """Make one split, which trains on fold 0 and tests on fold 1."""
        return cls(ids, 2, (Split((0,), 1),), ordered)

    def sizes(self) -> Ints:
        return np.bincount(self.ids + 1, minlength=self.count + 1)[1:]

    def training_mask(self) -> Bools:
        """Return a (splits, folds + 1) mask of the folds that each split trains on.

        The extra column is for fold -1, and is False.
        """
        mask = np.zeros((len(self.splits), self.count + 1), bool)
        for row, split in zip(mask, self.splits, strict=True):
            row[list(split.train)] = True
        return mask

    def training_sizes(self) -> Ints:
        sizes: Ints = self.training_mask()[:, :-1] @ self.sizes()
        return sizes

    def test_folds(self) -> list[int]:
        return [split.test for split in self.splits if split.test is not None]

    def test_size(self) -> int:
        return int(self.sizes()[self.test_folds()].sum())

    def testing_splits(self) -> Ints:
        """Return the split that tests each row, or -1."""
        split_of_fold = np.full(self.count + 1, -1, np.int16)
        split_of_fold[self.test_folds()] = range(len(self.splits))
        return split_of_fold[self.ids]

    def take(self, rows: Ints | Bools) -> Self:
        return replace(self, ids=self.ids[rows])

    def select(self, splits: Sequence[Split]) -> Self:
        """Keep only these splits, and merge the folds that play the same role in every one of them."""
        if len(splits) == len(self.splits):
            return self
        unused, trained, tested = range(3)
        roles = np.full((len(splits), self.count + 1), unused, np.int8)
        for row, split in zip(roles, splits, strict=True):
            row[list(split.train)] = trained
            if split.test is not None:
                row[split.test] = tested
        # Fold -1 is unused by every split, so it sorts first, and takes every other unused fold with it.
        distinct, merged = np.unique(roles, axis=1, return_inverse=True)
        renumbered = tuple(
            Split(
                tuple(np.flatnonzero(row == trained).tolist()), int(row.argmax()) if tested in row else None
            )
            for row in distinct[:, 1:]
        )
        ids = (merged - 1).astype(np.int16)[self.ids]
        return type(self)(ids, distinct.shape[1] - 1, renumbered, self.ordered)
