"""Scores out of fold, within the training rows: what tuning and calibration learn from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from oddsmith.classifier.additive import AdditiveModel
from oddsmith.classifier.selection.fold_scores import score_test_rows
from oddsmith.classifier.task.task import Task
from oddsmith.engine.arrays import Bools, Floats, Ints, log_normalise
from oddsmith.engine.calibration import METHODS, Calibration, Method
from oddsmith.engine.folds import Folds
from oddsmith.engine.partitions import Examples
from oddsmith.errors import DataWarning

_RARE_ROWS = 5
_WORST_LOSS = 10

NO_SIGNAL = DataWarning(
    "no_signal",
    "On rows held out of training, the model did no better than the classes' frequencies. "
    "It needs other columns, or more rows.",
)


def rare_classes(counts: Floats, method: Method) -> Bools:
    """From each class's observations, the classes that have too few to fit a calibration on.

    A fold takes so much of such a class away that its scores say little about the final fit's. But one
    temperature serves all the classes, so where most rows are in rare ones, together they are enough.
    """
    is_rare: Bools = (counts > 0) & (counts <= _RARE_ROWS)
    is_pooled = method == "temperature" and counts @ is_rare > counts.sum() / 2
    return np.zeros_like(is_rare) if is_pooled else is_rare


@dataclass(frozen=True)
class OutOfFold:
    """(classes, rows) log-posteriors, and each row's label, weight and observations, as in `Task`."""

    rows: Ints
    log_posteriors: Floats
    labels: Ints
    weights: Floats
    observations: Floats
    class_observations: Floats

    @classmethod
    def of(cls, task: Task, examples: Examples, folds: Folds, models: Sequence[AdditiveModel]) -> Self:
        """Without the rows of a class that their fold never saw, which no choice could have got right."""
        tested = score_test_rows(examples, folds, models)
        rows, labels = tested.rows, task.labels[tested.rows]
        weights = np.ones(len(rows)) if task.weights is None else task.weights[rows]
        trained = np.array([each.class_counts > 0 for each in models])
        found = cls(
            rows, tested.log_posteriors, labels, weights, task.observations[rows], task.class_observations
        )
        return found.where(trained[tested.splits, labels] & (weights > 0))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Of several splits, in the order of their rows."""
        arrays = (np.concatenate(own, axis=-1) for own in zip(*(each._by_row for each in parts), strict=True))
        rows, scores, labels, weights, observations = arrays
        return cls(rows, scores, labels, weights, observations, parts[0].class_observations).take(
            np.argsort(rows)
        )

    @property
    def _by_row(self) -> tuple[NDArray[Any], ...]:
        return self.rows, self.log_posteriors, self.labels, self.weights, self.observations

    def take(self, positions: Ints) -> Self:
        rows, scores, labels, weights, observations = (each.take(positions, axis=-1) for each in self._by_row)
        return type(self)(rows, scores, labels, weights, observations, self.class_observations)

    def where(self, kept: Bools) -> Self:
        return self.take(np.flatnonzero(kept))

    def calibration(self, method: Method) -> Calibration:
        # Platt's targets take weights for numbers of rows, so weights that add up to 1 must be scaled up.
        scale = max(self.observations.sum() / self.weights.sum(), 1) if len(self.rows) else 1
        common = self.where(~rare_classes(self.class_observations, method)[self.labels])
        return METHODS[method].fit(common.log_posteriors, common.labels, common.weights * scale)

    def standard_error(self, values: Floats) -> float:
        """Of the weighted mean m of (rows,) values v: √Σ (share · (v - m))² / observations."""
        shares = self.weights / self.weights.sum()
        return float(np.linalg.norm(shares * (values - shares @ values) / np.sqrt(self.observations)))

    def no_signal(self, method: Method | None) -> list[DataWarning]:
        return [] if self.has_signal(method) else [NO_SIGNAL]

    def has_signal(self, method: Method | None, errors: float = 1) -> bool:
        """Say whether the log loss is below that of the classes' frequencies by so many standard errors."""
        shares = np.bincount(self.labels, self.weights)[self.labels] / self.weights.sum()
        # An impossible row says that a model is too sure, and not that it knows nothing.
        gains = -np.log(shares) - np.minimum(self.losses(method), _WORST_LOSS)
        return bool(np.average(gains, weights=self.weights) > errors * self.standard_error(gains))

    def losses(self, method: Method | None = None) -> Floats:
        """Each row's log loss. With a method, each half of the rows is calibrated by the other."""
        scores = self.log_posteriors
        if method is not None:
            scores = scores.copy()
            is_odd = np.empty(len(self.labels), bool)
            is_odd[np.argsort(self.labels, kind="stable")] = np.arange(len(is_odd)) % 2
            for half in (is_odd, ~is_odd):
                scores[:, half] = log_normalise(self.where(~half).calibration(method).apply(scores[:, half]))
        return -scores[self.labels, np.arange(len(self.labels))]
