"""Paired, two-sided tests of the difference between two sets of predictions for the same rows."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np
from scipy import special

from oddsmith.engine.arrays import Floats
from oddsmith.engine.decisions import Rule
from oddsmith.engine.metrics.assessment import assess
from oddsmith.engine.metrics.catalogue import ACCURACY, AUC, LOG_LOSS, MEAN_LOSS, MetricDefinition
from oddsmith.engine.metrics.division import Division
from oddsmith.engine.metrics.experiment import Experiment, SplitDesign
from oddsmith.engine.metrics.intervals import Estimate, Z, corrected_variance, finite, t_quantile
from oddsmith.engine.metrics.losses import log_losses
from oddsmith.engine.metrics.one_vs_rest import auc_influences_of
from oddsmith.engine.metrics.ranking import influence_variances

COMPARED = (AUC, ACCURACY, LOG_LOSS, MEAN_LOSS)

TestMethod = Literal["delong", "mcnemar", "paired_t", "corrected_t"]


@dataclass(frozen=True)
class PairedTest:
    """The first minus the second. Only `value` is given where no test is sound."""

    value: float
    interval: tuple[float, float] | None = None
    statistic: float | None = None
    p_value: float | None = None
    method: TestMethod | None = None


@dataclass(frozen=True)
class ComparedSystem:
    experiment: Experiment
    rule: Rule

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        return assess(self.experiment, self.rule).metrics

    def has_the_costs_of(self, other: Self) -> bool:
        """An action or a label that only one of them has is no disagreement."""
        ours, theirs = (each.experiment.costs(each.rule) for each in (self, other))
        shared = tuple(slice(size) for size in np.minimum(ours.shape, theirs.shape))
        return np.array_equal(ours[shared], theirs[shared], equal_nan=True)

    def row_terms(self, metric: MetricDefinition) -> Floats:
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


def compare(first: ComparedSystem, second: ComparedSystem) -> dict[str, PairedTest]:
    """For each compared metric that both have. Their predictions must be in the same order."""
    ours, theirs = first.estimates, second.estimates
    differences = {}
    for metric in COMPARED:
        own, other = ours[metric.name], theirs[metric.name]
        if own.value is not None and other.value is not None:
            value = own.value - other.value
            found = _test(metric, value, (first, second), (own.by_split, other.by_split))
            differences[metric.name] = _containing(found, value, metric)
    return differences


def _test(
    metric: MetricDefinition,
    value: float,
    pair: tuple[ComparedSystem, ComparedSystem],
    by_split: tuple[Floats, Floats],
) -> PairedTest:
    first, second = (system.experiment for system in pair)
    if first.is_one_test_set and second.is_one_test_set:
        return _test_over_rows(metric, value, *pair)
    own, other = by_split
    if first.splits_are_rows and metric is not AUC:
        own, other = (system.row_terms(metric) for system in pair)
    if SplitDesign.FORWARD in (first.design, second.design) or len(own) != len(other):
        return PairedTest(value)
    differences = finite(own - other)
    if not len(differences):
        return PairedTest(value)
    return t_test(differences, first.test_to_train, "corrected_t")


def _test_over_rows(
    metric: MetricDefinition, value: float, first: ComparedSystem, second: ComparedSystem
) -> PairedTest:
    if metric is AUC:
        return delong_test(value, first.experiment, second.experiment)
    own, other = first.row_terms(metric), second.row_terms(metric)
    if not np.array_equal(np.isnan(own), np.isnan(other)):
        return PairedTest(value)  # The two gave a class to different rows, so nothing is paired.
    differences = finite(own - other)
    return mcnemar_test(differences) if metric is ACCURACY else t_test(differences, 0, "paired_t")


def delong_test(value: float, first: Experiment, second: Experiment) -> PairedTest:
    """The test of two correlated AUCs, whose difference is `value` (DeLong, DeLong and Clarke-Pearson, 1988).

    A row's influence on the difference is the difference of its influences. Their variance is therefore
    Var₁ + Var₂ - 2 Cov, and z = value / √variance is taken to be standard normal.
    """
    own, strata = auc_influences_of(first)
    other, _ = auc_influences_of(second)
    variance = float(influence_variances(own - other, strata, Division.whole(len(own)))[0])
    if not variance > 0:
        return _without_spread(value, variance, "delong")
    standard_error = math.sqrt(variance)
    p_value = 2 * float(special.ndtr(-abs(value) / standard_error))
    return PairedTest(
        value,
        (value - Z * standard_error, value + Z * standard_error),
        value / standard_error,
        p_value,
        "delong",
    )


def mcnemar_test(differences: Floats) -> PairedTest:
    """McNemar's test (1947) of two accuracies in its exact form, with Agresti and Min's interval (2005).

    Only the first is right on b rows, and only the second on c. If they are equally good, b is
    Binomial(b + c, ½), so p = 2 P(X ≤ min(b, c)). The interval is Wald's, with ½ added to each of the four
    cells: (b - c) / m ± z √(b + c + 1 - (b - c)² / m) / m, where m = rows + 2.

    differences: (rows,), each 1, 0 or -1.
    """
    wins, losses = int(np.count_nonzero(differences > 0)), int(np.count_nonzero(differences < 0))
    fewer = min(wins, losses)
    p_value = 1.0
    if wins != losses:
        lower_tail = float(special.betainc(max(wins, losses), fewer + 1, 0.5))  # the binomial's CDF
        p_value = min(2 * lower_tail, 1)
    rows = len(differences) + 2
    centre = (wins - losses) / rows
    half_width = Z * math.sqrt(wins + losses + 1 - (wins - losses) ** 2 / rows) / rows
    interval = centre - half_width, centre + half_width
    return PairedTest((wins - losses) / len(differences), interval, fewer, p_value, "mcnemar")


def t_test(differences: Floats, test_to_train: float, method: TestMethod) -> PairedTest:
    """The corrected resampled t-test (Nadeau and Bengio, 2003), or with `test_to_train` at 0 the paired one.

    t = mean / √((1/J + test_to_train) s²), with J - 1 degrees of freedom.

    differences: (J,), one for each split or row.
    """
    mean, variance = float(differences.mean()), corrected_variance(differences, test_to_train)
    if not 0 < variance < math.inf:
        return _without_spread(mean, variance, method)
    standard_error = math.sqrt(variance)
    degrees_of_freedom = len(differences) - 1
    half_width = t_quantile(degrees_of_freedom) * standard_error
    p_value = 2 * float(special.stdtr(degrees_of_freedom, -abs(mean) / standard_error))
    return PairedTest(mean, (mean - half_width, mean + half_width), mean / standard_error, p_value, method)


def _without_spread(value: float, variance: float, method: TestMethod) -> PairedTest:
    """Two that never differ are plainly alike. A difference that never varies has no test."""
    return PairedTest(0, None, 0, 1, method) if value == 0 and variance == 0 else PairedTest(value)


def _containing(found: PairedTest, value: float, metric: MetricDefinition) -> PairedTest:
    """With splits of unequal size, the mean difference is a little off that of the pooled values."""
    if found.interval is None:
        return replace(found, value=value)
    span = metric.bounds[1] - metric.bounds[0]
    low, high = max(found.interval[0], -span), min(found.interval[1], span)
    return replace(found, value=value, interval=(min(low, value), max(high, value)))
