"""Paired, two-sided tests of the difference between two sets of predictions for the same rows."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy import special

from oddsmith.engine.arrays import Floats
from oddsmith.engine.decisions import Rule
from oddsmith.engine.metrics.assessment import assess_labels, assess_scores, auc_influences_of
from oddsmith.engine.metrics.catalogue import ACCURACY, AUC, LOG_LOSS, MEAN_LOSS, Metric
from oddsmith.engine.metrics.experiment import Experiment, SplitDesign
from oddsmith.engine.metrics.intervals import Estimate, Z, corrected_variance, finite, t_quantile
from oddsmith.engine.metrics.losses import log_losses
from oddsmith.engine.metrics.ranking import influence_variance

COMPARED = (AUC, ACCURACY, LOG_LOSS, MEAN_LOSS)

TestMethod = Literal["delong", "mcnemar", "paired_t", "corrected_t"]


@dataclass(frozen=True)
class Difference:
    """The first minus the second. Only `value` is given where no test is sound."""

    value: float
    interval: tuple[float, float] | None = None
    statistic: float | None = None
    p_value: float | None = None
    method: TestMethod | None = None


@dataclass(frozen=True)
class Contender:
    experiment: Experiment
    rule: Rule

    def estimates(self) -> dict[str, Estimate]:
        return assess_labels(self.experiment, self.rule).metrics | assess_scores(self.experiment).metrics

    def row_terms(self, metric: Metric) -> Floats:
        """What each prediction adds to a mean over rows; NaN for one that the metric leaves out."""
        outcomes = self.experiment.outcomes
        if metric is LOG_LOSS:
            assert outcomes.log_posteriors is not None
            return log_losses(outcomes.log_posteriors, outcomes.actual)
        chosen = self.experiment.actions(self.rule)
        assert chosen is not None
        if metric is ACCURACY:
            return np.where(chosen < self.experiment.classes, chosen == outcomes.actual, np.nan)
        costs: Floats = self.experiment.costs(self.rule)[outcomes.actual, chosen]
        return costs


def compare(first: Contender, second: Contender) -> dict[str, Difference]:
    """For each compared metric that both have. Their predictions must be in the same order."""
    ours, theirs = first.estimates(), second.estimates()
    differences = {}
    for metric in COMPARED:
        own, other = ours[metric.name], theirs[metric.name]
        if own.value is not None and other.value is not None:
            value = own.value - other.value
            found = _test(metric, value, (first, second), (own.by_split, other.by_split))
            differences[metric.name] = _holding(found, value, metric)
    return differences


def _test(
    metric: Metric, value: float, pair: tuple[Contender, Contender], by_split: tuple[Floats, Floats]
) -> Difference:
    first, second = (contender.experiment for contender in pair)
    if first.is_one_test_set and second.is_one_test_set:
        if metric is AUC:
            return delong_test(value, first, second)
        own, other = (contender.row_terms(metric) for contender in pair)
        if not np.array_equal(np.isnan(own), np.isnan(other)):
            return Difference(value)  # The two gave a class to different rows, so nothing is paired.
        gaps = finite(own - other)
        return mcnemar_test(gaps) if metric is ACCURACY else t_test(gaps, 0, "paired_t")
    if first.splits_are_rows and metric is not AUC:
        by_split = (pair[0].row_terms(metric), pair[1].row_terms(metric))
    if SplitDesign.FORWARD in (first.design, second.design) or len(by_split[0]) != len(by_split[1]):
        return Difference(value)
    gaps = finite(by_split[0] - by_split[1])
    return t_test(gaps, first.test_to_train, "corrected_t") if len(gaps) else Difference(value)


def delong_test(value: float, first: Experiment, second: Experiment) -> Difference:
    (own, strata), (other, _) = auc_influences_of(first), auc_influences_of(second)
    variance = influence_variance(own - other, strata)
    if not variance > 0:
        return _without_spread(value, variance, "delong")
    error = math.sqrt(variance)
    p_value = 2 * float(special.ndtr(-abs(value) / error))
    return Difference(value, (value - Z * error, value + Z * error), value / error, p_value, "delong")


def mcnemar_test(gaps: Floats) -> Difference:
    """The exact test, whose statistic is the smaller discordant count, with Agresti and Min's interval."""
    wins, losses = int(np.count_nonzero(gaps > 0)), int(np.count_nonzero(gaps < 0))
    fewer = min(wins, losses)
    p_value = (
        1.0 if wins == losses else min(2 * float(special.betainc(wins + losses - fewer, fewer + 1, 0.5)), 1)
    )
    rows = len(gaps) + 2
    middle = (wins - losses) / rows
    reach = Z * math.sqrt(wins + losses + 1 - (wins - losses) ** 2 / rows) / rows
    return Difference(
        (wins - losses) / len(gaps), (middle - reach, middle + reach), fewer, p_value, "mcnemar"
    )


def t_test(gaps: Floats, test_to_train: float, method: TestMethod) -> Difference:
    """With `test_to_train` at 0, this is the plain paired t-test."""
    mean, variance = float(gaps.mean()), corrected_variance(gaps, test_to_train)
    if not 0 < variance < math.inf:
        return _without_spread(mean, variance, method)
    error, degrees = math.sqrt(variance), len(gaps) - 1
    reach = t_quantile(degrees) * error
    p_value = 2 * float(special.stdtr(degrees, -abs(mean) / error))
    return Difference(mean, (mean - reach, mean + reach), mean / error, p_value, method)


def _without_spread(value: float, variance: float, method: TestMethod) -> Difference:
    """Two that never differ are plainly alike. A gap that never varies has no test."""
    return Difference(0, None, 0, 1, method) if value == 0 and variance == 0 else Difference(value)


def _holding(found: Difference, value: float, metric: Metric) -> Difference:
    """Splits of unequal size leave the mean of their gaps a little off the gap of the pooled values."""
    if found.interval is None:
        return replace(found, value=value)
    span = metric.bounds[1] - metric.bounds[0]
    low, high = max(found.interval[0], -span), min(found.interval[1], span)
    return replace(found, value=value, interval=(min(low, value), max(high, value)))
