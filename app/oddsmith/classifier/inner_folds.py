"""Scores out of fold, within the training rows: what tuning and calibration learn from."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from oddsmith.classifier.fitting import Estimator, score_test_rows
from oddsmith.classifier.task import Task
from oddsmith.engine import resampling
from oddsmith.engine.arrays import Bools, Floats, Ints, log_normalise
from oddsmith.engine.calibration import METHODS, Calibration, Method
from oddsmith.engine.examples import Examples, narrowed
from oddsmith.engine.resampling import Round

INNER_FOLDS = 5
# Rows times classes. So many out-of-fold scores rank candidates and fit a calibration; more only cost time.
_ENOUGH_SCORES = 40_000


def inner_rounds(task: Task, repeats: int = 1) -> list[Round]:
    """Splits that obey the task's groups and order. There are none if the rows are too few."""
    scores = int(np.count_nonzero(task.labels >= 0)) * len(task.classes)
    needed = math.ceil(INNER_FOLDS * _ENOUGH_SCORES / scores)
    return [narrowed(plan, plan.splits[-needed:]) for plan in _all_folds(task, repeats)]


def _all_folds(task: Task, repeats: int) -> list[Round]:
    labels = task.labels if task.weights is None else np.where(task.weights > 0, task.labels, -1)
    if task.groups is None:
        units = int(np.count_nonzero(labels >= 0))
    else:
        units = int(resampling.number_groups(labels, task.groups).max(initial=-1)) + 1
    if units < 2:
        return []
    if not task.recipe.ordered:
        return resampling.k_fold(labels, task.groups, min(INNER_FOLDS, units), repeats=repeats)
    rounds = resampling.forward(labels, task.groups, min(INNER_FOLDS, units - 1))
    return [plan for plan in rounds if plan.cell_sizes().all()]


@dataclass(frozen=True)
class OutOfFold:
    """(classes, rows) log-posteriors, and each row's label and weight."""

    rows: Ints
    log_posteriors: Floats
    labels: Ints
    weights: Floats

    @classmethod
    def of(cls, examples: Examples, plan: Round, estimators: list[Estimator]) -> Self:
        """Without the rows of a class that their fold never saw, which no choice could have got right."""
        tested = score_test_rows(examples, plan, estimators)
        labels = examples.labels[tested.rows]
        weights = np.ones(len(labels)) if examples.weights is None else examples.weights[tested.rows]
        trained = np.array([estimator.model.class_weights > 0 for estimator in estimators])
        return cls(tested.rows, tested.log_posteriors, labels, weights).where(
            trained[tested.splits, labels] & (weights > 0)
        )

    def where(self, kept: Bools) -> Self:
        scores = self.log_posteriors.compress(kept, axis=1)
        return type(self)(self.rows[kept], scores, self.labels[kept], self.weights[kept])

    def calibration(self, method: Method) -> Calibration:
        return METHODS[method].fit(self.log_posteriors, self.labels, self.weights)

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
