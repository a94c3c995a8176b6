"""An out-of-fold score is a row's score under a fit that did not train on it, as in `cross_val_predict`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Self

import numpy as np

from oddsmith.classifier.additive import AdditiveModel
from oddsmith.classifier.task.task import Task
from oddsmith.engine.arrays import Bools, Floats, Ints, log_normalise
from oddsmith.engine.calibration import METHODS, Calibration, Method
from oddsmith.engine.data import Inputs, fingerprints, take_rows
from oddsmith.engine.folds import Folds
from oddsmith.engine.metrics.experiment import Outcomes
from oddsmith.engine.partitions import Examples
from oddsmith.engine.statistics.grouping import Grouping
from oddsmith.errors import DataWarning

_RARE_ROWS = 5
_WORST_LOSS = 10
_BY_ROW = "rows", "log_posteriors", "labels", "weights", "observations"

NO_SIGNAL = DataWarning(
    "no_signal",
    "On rows held out of training, the model did no better than the classes' frequencies. "
    "It needs other columns, or more rows.",
)


def score_test_rows(
    task: Task,
    examples: Examples,
    folds: Folds,
    models: Sequence[AdditiveModel],
    *,
    fingerprint: bool = False,
) -> tuple[Outcomes, Ints]:
    """Score each split's test rows with that split's model, and return the predictions in row order.

    With `fingerprint`, also return a hash of every row's inputs, which are at hand anyway.
    """
    splits = folds.testing_splits()
    scores, hashes = zip(*examples.map(partial(_score_partition, models, fingerprint), splits), strict=True)
    rows = np.flatnonzero(splits >= 0)
    outcomes = Outcomes(
        rows=rows,
        actual=task.labels[rows],
        split=splits[rows],
        log_posteriors=np.concatenate(scores, axis=1),
        repeat=np.zeros(len(models), np.int64),
        fold=np.arange(len(models)),
        train_rows=folds.training_sizes(),
        log_priors=np.concatenate([each.posterior.log_priors for each in models], axis=1),
    )
    return outcomes, np.concatenate(hashes)


def _score_partition(
    models: Sequence[AdditiveModel], fingerprint: bool, inputs: Inputs, splits: Ints
) -> tuple[Floats, Ints]:
    scores = np.empty((len(models[0].class_counts), len(splits)))
    # Hashing comes first, since it reads the rows in order, which brings them into the cache for the sort.
    hashes = fingerprints(inputs, len(splits)) if fingerprint else np.empty(0, np.int64)
    # The rows are sorted once, since picking out each split's would sweep the whole partition every time.
    by_split = Grouping.of(splits, len(models))
    ordered = take_rows(inputs, by_split.order)
    for model, (start, stop) in zip(models, pairwise(by_split.bounds), strict=True):
        if stop > start:
            own = take_rows(ordered, slice(start, stop))
            scores[:, by_split.order[start:stop]], _ = model.log_posteriors(own, stop - start)
    return scores.compress(splits >= 0, axis=1), hashes


def usual_calibration(classes: int) -> Method:
    """Return the method that corrects an overconfident model of so many classes."""
    return "sigmoid" if classes == 2 else "temperature"


def rare_classes(counts: Floats, method: Method) -> Bools:
    """Mark the classes that have too few observations to fit a calibration on.

    Holding out a fold removes so much of such a class that its scores are unlike the final fit's. None is
    marked under "temperature" if most rows are in rare classes, since they all share its one parameter.
    """
    is_rare: Bools = (counts > 0) & (counts <= _RARE_ROWS)
    is_pooled = method == "temperature" and counts @ is_rare > counts.sum() / 2
    return np.zeros_like(is_rare) if is_pooled else is_rare


@dataclass(frozen=True)
class OutOfFold:
    """OutOfFold holds the inner folds' predictions, on which candidates are compared and calibrations fitted.

    `log_posteriors` is (classes, rows). The labels, weights and observations are as in `Task`.
    """

    rows: Ints
    log_posteriors: Floats
    labels: Ints
    weights: Floats
    observations: Floats
    class_observations: Floats

    @classmethod
    def of(cls, task: Task, examples: Examples, folds: Folds, models: Sequence[AdditiveModel]) -> Self:
        """Score the test rows. Skip one whose class its split never saw, since no model gets it right."""
        tested, _ = score_test_rows(task, examples, folds, models)
        assert tested.log_posteriors is not None
        rows, labels = tested.rows, tested.actual
        weights = np.ones(len(rows)) if task.weights is None else task.weights[rows]
        trained = np.array([each.class_counts > 0 for each in models])
        found = cls(
            rows, tested.log_posteriors, labels, weights, task.observations[rows], task.class_observations
        )
        return found.where(trained[tested.split, labels] & (weights > 0))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Join the scores of several splits, in the order of their rows."""
        arrays = {name: np.concatenate([getattr(each, name) for each in parts], axis=-1) for name in _BY_ROW}
        return replace(parts[0], **arrays).take(np.argsort(arrays["rows"]))

    def take(self, positions: Ints) -> Self:
        return replace(self, **{name: getattr(self, name).take(positions, axis=-1) for name in _BY_ROW})

    def where(self, kept: Bools) -> Self:
        return self.take(np.flatnonzero(kept))

    def calibration(self, method: Method) -> Calibration:
        # Platt's targets take weights for numbers of rows, so weights that add up to 1 must be scaled up.
        scale = max(self.observations.sum() / self.weights.sum(), 1) if len(self.rows) else 1
        common = self.where(~rare_classes(self.class_observations, method)[self.labels])
        return METHODS[method].fit(common.log_posteriors, common.labels, common.weights * scale)

    def standard_error(self, values: Floats) -> float:
        """Return the standard error of the weighted mean m of v: √Σ (share · (v - m))² / observations."""
        shares = self.weights / self.weights.sum()
        return float(np.linalg.norm(shares * (values - shares @ values) / np.sqrt(self.observations)))

    @property
    def are_all_right(self) -> bool:
        return bool((self.log_posteriors.argmax(axis=0) == self.labels).all())

    def no_signal(self, method: Method | None) -> list[DataWarning]:
        return [] if self.has_signal(method) else [NO_SIGNAL]

    def has_signal(self, method: Method | None, errors: float = 1) -> bool:
        """Say whether the log loss beats predicting the class frequencies, by `errors` standard errors."""
        shares = np.bincount(self.labels, self.weights)[self.labels] / self.weights.sum()
        # Losses are capped, since one overconfident mistake must not hide a real signal.
        gains = -np.log(shares) - np.minimum(self.losses(method), _WORST_LOSS)
        return bool(np.average(gains, weights=self.weights) > errors * self.standard_error(gains))

    def losses(self, method: Method | None = None) -> Floats:
        """Return each row's log loss.

        With a calibration method, each half of the rows is calibrated on the other.
        """
        scores = self.log_posteriors
        if method is not None:
            scores = scores.copy()
            is_odd = np.empty(len(self.labels), bool)
            is_odd[np.argsort(self.labels, kind="stable")] = np.arange(len(is_odd)) % 2
            for half in (is_odd, ~is_odd):
                scores[:, half] = log_normalise(self.where(~half).calibration(method).apply(scores[:, half]))
        return -scores[self.labels, np.arange(len(self.labels))]
