"""A drift check's baseline says how well the model's posteriors matched the reference's true labels.

Priors, class weights and the overconfidence of Naive Bayes make the posteriors differ from the frequencies
even on unchanged rows. So an alarm needs outcomes that are off from both the posteriors and this baseline.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
from scipy import special

from oddsmith.classifier.drift.thresholds import LEAST_METRIC_DROP
from oddsmith.classifier.model import Classifier
from oddsmith.engine.arrays import Bools, Floats, Ints, divide_or_zero
from oddsmith.engine.calibration import Isotonic
from oddsmith.engine.decisions import log_odds
from oddsmith.engine.drift import auc_variance, chances_of_being_right, expected_accuracy, expected_auc

MOST_SAMPLE_CELLS = 10_000_000
_LEAST_SHARE = 1e-12


@dataclass(frozen=True)
class LabelledRows:
    """LabelledRows holds (classes, rows) log-posteriors, with the rows' labels and their (2, rows) weights.

    Each row has a weight w, never 0, and the variance v that it adds to a weighted count. A label past the
    last class is one that the model never saw. `least_units` is a floor on `units`, taken from a larger
    sample, since a small one may miss the heavily weighted rows and look too precise.
    """

    classifier: Classifier
    log_posteriors: Floats
    labels: Ints
    weights: Floats
    least_units: Floats | float = 0

    @classmethod
    def of(
        cls,
        classifier: Classifier,
        log_posteriors: Floats,
        labels: Ints,
        weights: Floats | None,
        like: Self | None = None,
    ) -> Self:
        """Keep the rows that have a label and a weight. Weighted rows take their `least_units` from `like`.

        If the rows are too many for memory, a sample is kept, and weighted to stand for them all.
        """
        least_units = 0 if weights is None or like is None else like.units
        weights = np.ones((2, len(labels))) if weights is None else weights
        kept, scale = np.flatnonzero((labels >= 0) & (weights[0] > 0)), 1.0
        if len(kept) > (most := MOST_SAMPLE_CELLS // len(log_posteriors)):
            total = weights[0, kept].sum()
            kept = np.sort(np.random.default_rng(0).choice(kept, most, replace=False))
            scale = total / weights[0, kept].sum()
        own = weights[:, kept] * [[scale], [scale**2]]
        return cls(classifier, log_posteriors[:, kept], labels[kept], own, least_units)

    @cached_property
    def posteriors(self) -> Floats:
        return np.exp(self.log_posteriors)

    @cached_property
    def outcomes(self) -> Floats:
        """Return 1 where a row is of a class and 0 elsewhere, in the shape of the posteriors."""
        return np.where(self.labels == np.arange(len(self.log_posteriors))[:, None], 1.0, 0.0)

    @cached_property
    def total(self) -> float:
        return float(self.weights[0].sum())

    @cached_property
    def frequencies(self) -> Floats:
        return self.mean(self.outcomes)

    @cached_property
    def units(self) -> Floats:
        """Return each class's weight per effective row: Σ v r² / Σ w r², for r = y - p."""
        by_weight, by_variance = self.weights @ (np.square(self.outcomes - self.posteriors) + _LEAST_SHARE).T
        units: Floats = np.maximum(by_variance / by_weight, self.least_units)
        return units

    @property
    def sizes(self) -> Floats:
        return self.total / self.units

    def mean(self, values: Floats) -> Floats:
        means: Floats = values @ self.weights[0] / self.total
        return means

    def implied(self, chances: Floats) -> dict[str, float]:
        """Return the accuracy and AUC to expect if the labels had these (classes, rows) chances."""
        weights, positive = self.weights[0], self.classifier.positive
        found = {"accuracy": expected_accuracy(chances_of_being_right(chances, self._actions), weights)}
        if positive is not None:
            found["auc"] = expected_auc(log_odds(self.log_posteriors, positive), weights, chances[positive])
        return {name: value for name, value in found.items() if value is not None}

    def chance_error(self, metric: str, value: float) -> tuple[float, float]:
        """Return the metric's sampling variance at this true value, and its drop from one wrong row."""
        if metric == "accuracy":
            answered = self._size(self._actions < len(self.log_posteriors), self.units.max())
            return value * (1 - value) / answered, 1 / answered
        is_positive = self.labels == self.classifier.positive
        sizes = self._size(is_positive), self._size(~is_positive)
        return auc_variance(value, *sizes), 0.5 / min(sizes)

    @cached_property
    def _actions(self) -> Ints:
        return self.classifier.actions(self.log_posteriors)

    def _size(self, among: Bools, least_unit: float = 0) -> float:
        """Return Kish's effective number of these rows, and at least 1."""
        total, variance = self.weights @ among
        return max(float(total / max(variance / total, least_unit)), 1) if variance else 1


@dataclass(frozen=True)
class Baseline:
    """A Baseline holds each class's actual and predicted share of the reference: `frequencies` and `shares`.

    Arrays are (classes,). `slopes` says how much higher a class's mean posterior is on its own rows than on
    the others. The `recalibration` is fitted to the `rows`, and two fields hold what it still gets wrong
    there: `offsets`, the log-odds to add to its frequencies, and `overestimates`, by how much it overstates
    the actual `metrics`. `is_of_reference` says that the frequencies are those of the reference itself.
    """

    frequencies: Floats
    shares: Floats
    sizes: Floats
    slopes: Floats
    offsets: Floats
    recalibration: Isotonic | None = None
    rows: LabelledRows | None = None
    overestimates: dict[str, float] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)
    is_of_reference: bool = False

    @classmethod
    def of(cls, rows: LabelledRows, *, is_of_reference: bool) -> Self:
        """Measure the baseline, by fitting an isotonic calibration to the rows' labels."""
        frequencies, shares = rows.frequencies, rows.mean(rows.posteriors)
        covariances = rows.mean(rows.outcomes * rows.posteriors) - frequencies * shares
        slopes = divide_or_zero(covariances, frequencies * (1 - frequencies))
        recalibration = Isotonic.fit(rows.log_posteriors, rows.labels, rows.weights[0])
        chances = np.exp(recalibration.apply(rows.log_posteriors))
        implied, actual = rows.implied(chances), rows.implied(rows.outcomes)
        return cls(
            frequencies,
            shares,
            rows.sizes,
            slopes,
            odds_ratio(frequencies, rows.mean(chances)),
            recalibration,
            rows,
            {name: implied[name] - actual[name] for name in implied.keys() & actual},
            actual,
            is_of_reference,
        )

    @classmethod
    def of_training_counts(cls, classifier: Classifier, shares: Floats, variances: Floats) -> Self:
        """Build the baseline of a reference that has no labels, from the training rows' class frequencies."""
        frequencies = classifier.class_counts / classifier.class_counts.sum()
        slopes = divide_or_zero(variances, shares * (1 - shares))
        sizes = np.full(len(shares), max(classifier.row_count, 1.0))
        return cls(frequencies, shares, sizes, slopes, odds_ratio(frequencies, shares))

    def chances(self, rows: LabelledRows) -> Floats:
        """Return the rows' posteriors after the recalibration that was fitted to the reference."""
        if self.recalibration is None:
            return rows.posteriors
        return np.exp(self.recalibration.apply(rows.log_posteriors))

    def usual_frequencies(self, mean_chances: Floats) -> Floats:
        return _shifted(mean_chances, self.offsets)

    def usual_metric(self, name: str, implied: float) -> float:
        """Return the value that a metric usually has when the recalibrated posteriors imply `implied`.

        The final model may be a little more confident than its cross-fits, without being more accurate. So
        a small implied gain over the reference's own metric is not demanded.
        """
        usual = implied - self.overestimates.get(name, 0)
        return max(min(usual, self.metrics.get(name, 1)), usual - LEAST_METRIC_DROP)

    def frequencies_at(self, shares: Floats) -> Floats:
        """Return the class frequencies to expect of unlabelled rows, from their mean posteriors."""
        return _shifted(shares, odds_ratio(self.frequencies, self.shares))

    def sizes_at(self, frequencies: Floats) -> Floats:
        """Return the baseline's effective size when it is used to predict these class frequencies.

        It is the most rows at these frequencies that have no more cases of any class than the baseline has.
        """
        own = np.clip(frequencies, _LEAST_SHARE, 1 - _LEAST_SHARE)
        cases, others = np.maximum(self.sizes * [self.frequencies, 1 - self.frequencies], 1)
        sizes: Floats = np.minimum(self.sizes, np.minimum(cases / own, others / (1 - own)))
        return sizes


def odds_ratio(first: Floats, second: Floats) -> Floats:
    """Return the difference in log-odds, which is finite even for a share of 0 or 1."""
    one, other = special.logit(np.clip([first, second], _LEAST_SHARE, 1 - _LEAST_SHARE))
    difference: Floats = one - other
    return difference


def _shifted(shares: Floats, offsets: Floats) -> Floats:
    shifted: Floats = special.expit(special.logit(np.clip(shares, 0, 1)) + offsets)
    return shifted
