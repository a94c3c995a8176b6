"""This module cross-validates a table of counts, by splitting its observations and not its rows.

Each split trains on some of a row's count and tests on the rest, so the result is that of a dataset with a
row for each observation.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from oddsmith.classifier.recipe.resampling import MAX_SPLITS, Resampling
from oddsmith.classifier.task.task import Task
from oddsmith.classifier.validation.held_out import HeldOut, predict_after_training
from oddsmith.engine.arrays import Floats, Ints, divide_or_zero
from oddsmith.engine.folds import Folds
from oddsmith.engine.progress import Progress, stages
from oddsmith.engine.resampling import subsample_training
from oddsmith.errors import InvalidInputError

MOST_PIECES = 1_000_000
_FEWEST_PIECES_OF_A_LARGE_COUNT = 20


def may_share_counts(task: Task, resampling: Resampling) -> bool:
    """Say whether a row's observations may go to different folds.

    They may not if the splits follow groups, copies, the rows' order or a fold column.
    """
    is_given = task.recipe.ordered or resampling.method in ("column", "forward")
    return not is_given and task.groups is None and task.recipe.duplicates != "together"


@dataclass(frozen=True)
class SharedCounts:
    """SharedCounts holds a table's counts, cut into the pieces that a resampling deals out to the folds.

    A piece is one observation. Past `MOST_PIECES` observations, a large count is cut into equal pieces of
    several. `pieces` is each row's number of them, and `unit` is the weight of one observation.
    """

    task: Task
    weights: Floats
    unit: float
    pieces: Ints
    is_exact: bool

    @classmethod
    def of(cls, task: Task, unit: float) -> Self:
        assert task.weights is not None
        weights = np.where(task.labels >= 0, task.weights, 0)
        counts = np.maximum(np.round(weights / unit), weights > 0)
        is_exact = bool(counts.sum() <= MOST_PIECES)
        if not is_exact:
            counts = np.minimum(counts, max(MOST_PIECES // len(counts), _FEWEST_PIECES_OF_A_LARGE_COUNT))
        return cls(task, weights, unit, counts.astype(np.intp), is_exact)

    @property
    def labels(self) -> Ints:
        """Return the label of each piece."""
        return np.repeat(self.task.labels, self.pieces)

    def hold_out(
        self, repeats: Sequence[Folds], progress: Progress, size: int | None = None, seed: int = 0
    ) -> list[HeldOut]:
        """Fit and test each repeat's splits. `size` limits the observations that a split trains on."""
        if size is not None and not self.is_exact:
            raise InvalidInputError(
                "invalid_train_sizes",
                '"train_sizes" draws single observations, which a table of counts allows only if it has at '
                f"most {MOST_PIECES:,}. Leave it out.",
            )
        rows = np.repeat(np.arange(len(self.pieces)), self.pieces)
        piece_weights = divide_or_zero(self.weights, self.pieces.astype(float))
        times_tested = sum((folds.testing_splits() >= 0).astype(np.int16) for folds in repeats)
        shares = 1 / np.maximum(times_tested, 1)
        steps = stages(progress, sum(len(folds.splits) for folds in repeats))

        def weights_of(chosen: Ints, shares: Floats | None = None) -> Floats:
            own = None if shares is None else shares[chosen]
            return np.bincount(rows[chosen], own, len(self.pieces)) * piece_weights

        found = []
        for folds in repeats:
            parts = []
            for split in folds.splits:
                own = (
                    folds.select([split])
                    if size is None
                    else subsample_training(folds, split, self.labels, size, seed)
                )
                trained, tested = map(
                    np.flatnonzero, (own.training_mask()[0][own.ids], own.testing_splits() >= 0)
                )
                sides = weights_of(trained), weights_of(tested), weights_of(tested, shares)
                parts.append(self._run(*sides, next(steps)))
            found.append(HeldOut.joined(parts))
        return found

    def leave_one_out(self, progress: Progress) -> HeldOut:
        """Leave out one observation of each row in turn. Its prediction stands for the whole row."""
        rows = np.flatnonzero(self.pieces)
        if len(rows) > MAX_SPLITS:
            raise InvalidInputError(
                "invalid_resampling",
                f'On a table of counts, "leave_one_out" needs a fit for each of its {len(rows):,} rows, and '
                f'the limit is {MAX_SPLITS:,}. Use "kfold".',
            )
        parts = []
        for row, step in zip(rows, stages(progress, len(rows)), strict=True):
            tested = np.where(np.arange(len(self.weights)) == row, self.weights, 0)
            part = self._run(self.weights - np.minimum(tested, self.unit), tested, tested, step)
            parts.append(part._replace(outcomes=replace(part.outcomes, test_rows=np.ones(1, np.int64))))
        return HeldOut.joined(parts)

    def _run(self, trained: Floats, tested: Floats, distinct: Floats, progress: Progress) -> HeldOut:
        """Run one split, given each row's weight on both sides.

        `distinct` is `tested`, with each observation's weight divided by the number of repeats that test it.
        """
        task = replace(self.task, weights=trained).only(trained > 0)
        found = predict_after_training(task, tested > 0, progress)
        train_rows, test_rows = (
            np.round([each.sum() / self.unit]).astype(np.int64) for each in (trained, tested)
        )
        rows = found.outcomes.rows
        outcomes = replace(
            found.outcomes,
            actual=self.task.labels[rows],  # `task` has no label for a row that it does not train on
            weights=tested[rows],
            observations=distinct[rows] / self.unit,
            train_rows=train_rows,
            test_rows=test_rows,
        )
        return found._replace(outcomes=outcomes)
