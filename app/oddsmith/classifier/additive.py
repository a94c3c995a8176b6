"""An additive model is what a learner fits to one split: an intercept, plus the effect of each feature."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from oddsmith.classifier.terms.base import Features
from oddsmith.engine.arrays import Bools, Floats
from oddsmith.engine.calibration import Calibration, Posterior
from oddsmith.engine.data import Inputs, take_rows
from oddsmith.engine.effects import FAR, AdditiveEffect, margins_to_best, total_score
from oddsmith.errors import DataWarning

# Weights are (width, classes) arrays: first the intercept's one row, and then each feature's block.
Weights: TypeAlias = Sequence[Floats]


@dataclass(frozen=True)
class FitReport:
    """A fit report has the sums over the training rows of log p(class | row) and of log p(row, class)."""

    conditional_log_likelihood: float | None
    log_likelihood: float | None


NOT_REPORTED = FitReport(None, None)


@dataclass(frozen=True, kw_only=True)
class AdditiveModel:
    """An additive model scores rows. It knows nothing of recipes, and knows its classes only by index.

    `intercept` and the weighted `class_counts` are (classes,). A class with no training rows has a count
    of 0 and an intercept of minus infinity.
    """

    features: Features
    intercept: Floats
    class_counts: Floats
    priors: Floats | None = None
    """If (classes, 1) `priors` are given, they replace the classes' frequencies."""
    calibration: Calibration | None = None
    standard_errors: Weights | None = None
    fit_report: FitReport = NOT_REPORTED
    warnings: Sequence[DataWarning] = ()

    @cached_property
    def posterior(self) -> Posterior:
        return Posterior(self.class_counts[:, None], self.priors, self.calibration)

    def log_joint(self, inputs: Inputs, rows: int) -> Floats:
        """Return the (classes, rows) sums of the scores. Under Naive Bayes they are log p(row, class)."""
        encoded = (feature.transform(inputs) for feature in self._scored)
        return total_score(self.intercept, self._effects, encoded, rows)

    def decision_function(self, inputs: Inputs, rows: int) -> Floats:
        """Return (classes, rows) log-posteriors before calibration and priors, up to each row's constant."""
        scores = self.log_joint(inputs, rows)
        if np.minimum.reduce(scores, axis=None, initial=0) >= -FAR:
            return scores
        far = np.flatnonzero(np.maximum.reduce(scores) < -FAR)
        if len(far):
            far_inputs = take_rows(inputs, far)
            encoded = [feature.transform(far_inputs) for feature in self._scored]
            scores[:, far] = margins_to_best(self.intercept, self._effects, encoded, len(far))
        return scores

    def log_posteriors(self, inputs: Inputs, rows: int) -> tuple[Floats, Bools]:
        """Return the (classes, rows) log-posteriors, and mark the rows that no class can produce."""
        return self.posterior.of(self.decision_function(inputs, rows))

    @cached_property
    def _scored(self) -> Features:
        """Return the features that have an effect. A missing indicator that never fired has none."""
        return tuple(feature for feature in self.features if not feature.effect.is_zero)

    @cached_property
    def _effects(self) -> list[AdditiveEffect[Any]]:
        return [feature.effect for feature in self._scored]
