"""A decision rule flags some share of the rows. This module compares that share between two models."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from oddsmith.classifier.inference.scoring import Scoring
from oddsmith.classifier.model import Classifier
from oddsmith.classifier.recipe.rules import find_label
from oddsmith.classifier.table import Table
from oddsmith.engine.arrays import Bools, Floats
from oddsmith.engine.data import Inputs
from oddsmith.errors import InvalidInputError

# A change of this size counts as beyond chance even among a handful of rows.
_ALWAYS_CLEAR = 0.1


@dataclass(frozen=True)
class ShareChange:
    """A share change has a share of rows under two models, and the difference's standard error."""

    before: float
    after: float
    error: float

    @classmethod
    def of(cls, before: Bools, after: Bools, weights: Floats | None = None) -> Self:
        """Return the share of rows that each model flags, and the difference's standard error.

        With weights w that sum to 1, error² = Σ w² [before ≠ after].
        """
        shares = np.full(len(before), 1 / len(before)) if weights is None else weights / weights.sum()
        return cls(
            float(shares @ before), float(shares @ after), float(np.linalg.norm(shares[before != after]))
        )

    @classmethod
    def between(cls, before: Bools, after: Bools) -> Self:
        """Compare flags on two different sets of rows. A share p of n rows adds p (1 - p) / n to error²."""
        error = np.sqrt(sum(each.var() / len(each) for each in (before, after)))
        return cls(float(before.mean()), float(after.mean()), float(error))

    def is_below(self, ratio: float) -> bool:
        """Say whether `after` is below `ratio` times `before`, and the fall is more than chance."""
        return self.after < ratio * self.before and self._is_clear

    @property
    def is_twofold(self) -> bool:
        """Say whether the flagged or the unflagged share more than halved or doubled, beyond chance."""
        (low, high), is_clear = sorted((self.before, self.after)), self._is_clear
        return is_clear and (2 * low < high or 2 * (1 - high) < 1 - low)

    @property
    def _is_clear(self) -> bool:
        return abs(self.after - self.before) >= min(2 * self.error, _ALWAYS_CLEAR)


def flagged_in_table(classifier: Classifier, table: Table, label: str | None) -> Bools | None:
    """Score a table and apply `flagged`. Return None if the classifier cannot read all its features."""
    try:
        scoring = Scoring(classifier, table)
        if any(warning.code == "missing_feature" for warning in scoring.warnings):
            return None
        return np.concatenate(list(scoring.apply(partial(_in_partition, classifier, label))))
    except InvalidInputError:
        return None


def flagged(classifier: Classifier, log_posteriors: Floats, label: str | None) -> Bools:
    """Mark the rows that the classifier's rule labels `label`, or, if that is None, sends to review.

    `log_posteriors` is (classes, rows).
    """
    actions = classifier.actions(log_posteriors)
    if label is None:
        return actions >= len(classifier.classes)
    is_flagged: Bools = actions == find_label(label, classifier.classes)
    return is_flagged


def _in_partition(classifier: Classifier, label: str | None, log_posteriors: Floats, _: Inputs) -> Bools:
    return flagged(classifier, log_posteriors, label)
