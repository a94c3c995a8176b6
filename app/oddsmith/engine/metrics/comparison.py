"""This module has paired, two-sided tests that compare two sets of predictions for the same rows."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np
from scipy import special

from oddsmith.engine.arrays import Floats, Ints
from oddsmith.engine.decisions import Rule
from oddsmith.engine.metrics.assessment import assess
from oddsmith.engine.metrics.catalogue import ACCURACY, AUC, LOG_LOSS, MEAN_LOSS, MetricDefinition
from oddsmith.engine.metrics.experiment import Breakdown, Experiment, SplitDesign
from oddsmith.engine.metrics.intervals import Estimate, Z, corrected_variance, t_quantile
from oddsmith.engine.metrics.losses import log_losses
from oddsmith.engine.metrics.one_vs_rest import auc_influences_of, influence_variances
from oddsmith.engine.metrics.weights import MetricValues
from oddsmith.engine.resampling import number_groups

COMPARED = (AUC, ACCURACY, LOG_LOSS, MEAN_LOSS)

OTHER_COVERAGE = "The two rules set different rows aside."
OTHER_COSTS = "Their costs differ."
OTHER_GROUPS = "The two put the rows in different groups."
NOT_EXCHANGEABLE = "Splits that run forward in time are not alike."
NO_SPREAD = "The rows, groups or splits are too few or too alike."

TestMethod = Literal["delong", "mcnemar", "paired_t", "corrected_t"]


@dataclass(frozen=True)
class PairedTest:
    """A PairedTest holds the first system's metric minus the second's, and a test of that difference.

    Where no test is valid, `untested` says why, and only `value` is given.
    """

    value: float
    interval: tuple[float, float] | None = None
    statistic: float | None = None
    p_value: float | None = None
    method: TestMethod | None = None
    untested: str | None = None


@dataclass(frozen=True)
class ComparedSystem:
    experiment: Experiment
    rule: Rule

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        return assess(self.experiment, self.rule).metrics

    @cached_property
    def _chosen(self) -> Ints:
        chosen = self.experiment.actions(self.rule)
        assert chosen is not None
        return chosen

    def has_the_costs_of(self, other: Self) -> bool:
        """Say whether the two have the same costs, over the labels and actions that both have."""
        ours, theirs = (each.experiment.costs(each.rule) for each in (self, other))
        shared = tuple(slice(size) for size in np.minimum(ours.shape, theirs.shape))
        return np.array_equal(ours[shared], theirs[shared], equal_nan=True)

    def answers_the_rows_of(self, other: Self) -> bool:
        """Say whether the two give a class to the same rows, leaving aside those of no weight."""
        ours, theirs = (each._chosen < each.experiment.classes for each in (self, other))
        weights = self.experiment.weights
        return not (ours != theirs if weights is None else weights[ours != theirs]).any()

    def row_terms(self, metric: MetricDefinition) -> Floats:
        """Return what each prediction adds to a mean over rows, or NaN if the metric leaves it out."""
        outcomes = self.experiment.outcomes
        if metric is LOG_LOSS:
            assert outcomes.log_posteriors is not None
            return log_losses(outcomes.log_posteriors, outcomes.actual)
        chosen = self._chosen
        if metric is ACCURACY:
            return np.where(chosen < self.experiment.classes, chosen == outcomes.actual, np.nan)
        costs: Floats = self.experiment.costs(self.rule)[outcomes.actual, chosen]
        return costs


def compare(first: ComparedSystem, second: ComparedSystem) -> dict[str, PairedTest]:
    """Test each compared metric that both have. Their predictions must have one order and one weighting."""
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
    if metric is MEAN_LOSS and not pair[0].has_the_costs_of(pair[1]):
        return PairedTest(value, untested=OTHER_COSTS)
    if metric is ACCURACY and not pair[0].answers_the_rows_of(pair[1]):
        return PairedTest(value, untested=OTHER_COVERAGE)
    if SplitDesign.FORWARD in (first.design, second.design):
        return PairedTest(value, untested=NOT_EXCHANGEABLE)
    if first.is_one_test_set and second.is_one_test_set:
        if metric is AUC:
            return _delong_test(value, first, second)
        differences = _row_differences(metric, *pair)
        if metric is ACCURACY:
            return mcnemar_test(*_discordant_counts(differences, first))
        return _t_test(first.sample(differences), 0, "paired_t")
    if first.outcomes.split_count == 1 == second.outcomes.split_count:
        return _test_over_groups(metric, value, *pair)
    own, other = by_split
    if first.splits_are_rows and second.splits_are_rows and metric is not AUC:
        splits = first.sample(_row_differences(metric, *pair))
    else:
        splits = MetricValues.of(own - other if len(own) == len(other) else np.empty(0))
    if not splits.size:
        return PairedTest(value, untested=NO_SPREAD)
    return _t_test(splits, first.test_to_train, "corrected_t")


def _test_over_groups(
    metric: MetricDefinition, value: float, first: ComparedSystem, second: ComparedSystem
) -> PairedTest:
    """Run the paired t-test on one test set whose rows come in groups, with a cluster-robust variance.

    Each row has an influence on the difference, and a group's is the sum u of its rows'. For G groups the
    variance is Σ u² · G / (G - 1), on G - 1 degrees of freedom, which is the t-test of value + G u.
    """
    ours, theirs = first.experiment, second.experiment
    groupings = [
        number_groups(each.outcomes.actual, each.outcomes.groups)
        for each in (ours, theirs)
        if each.outcomes.groups is not None
    ]
    if not np.array_equal(groupings[0], groupings[-1]):
        return PairedTest(value, untested=OTHER_GROUPS)
    weights = np.ones(len(ours.outcomes)) if ours.weights is None else ours.weights
    if metric is AUC:
        influences = auc_influences_of(ours)[0] - auc_influences_of(theirs)[0]
    else:
        differences = _row_differences(metric, first, second)
        weights = np.where(np.isfinite(differences), weights, 0)
        influences = (differences - value) / weights.sum()
    groups = Breakdown(groupings[0], int(groupings[0].max()) + 1)
    sums = groups.weighted_sums(influences, weights)[groups.sums(weights) > 0]
    return _t_test(MetricValues.of(value + len(sums) * sums), 0, "paired_t")


@np.errstate(invalid="ignore")  # a row of no weight may have an infinite loss under both
def _row_differences(metric: MetricDefinition, first: ComparedSystem, second: ComparedSystem) -> Floats:
    return first.row_terms(metric) - second.row_terms(metric)


def _discordant_counts(differences: Floats, experiment: Experiment) -> tuple[float, float, float]:
    """Count the rows that only the first got right, those that only the second did, and all that have labels.

    The test sees only the rows on which the two differ. So weights are scaled until those rows add up to
    their own effective size, which gives b - c its true variance, Σ w².

    differences: (rows,), each 1, 0, -1 or NaN.
    """
    weights = experiment.weights
    wins, losses, ties = (
        float(np.count_nonzero(each) if weights is None else weights @ each)
        for each in (differences > 0, differences < 0, differences == 0)
    )
    scale = 1.0
    if weights is not None:
        seen = experiment.sample(
            np.where(differences != 0, differences, np.nan) if wins + losses else differences
        )
        scale = seen.size / (wins + losses or ties)
    return wins * scale, losses * scale, (wins + losses + ties) * scale


def _delong_test(value: float, first: Experiment, second: Experiment) -> PairedTest:
    """Test two correlated AUCs, whose difference is `value` (DeLong, DeLong and Clarke-Pearson, 1988).

    A row's influence on the difference is the difference of its influences. Their variance is therefore
    Var₁ + Var₂ - 2 Cov, and z = value / √variance is taken to be standard normal.
    """
    own, strata = auc_influences_of(first)
    other, _ = auc_influences_of(second)
    variance = float(influence_variances(own - other, strata, Breakdown.whole(len(own)), first)[0])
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


def mcnemar_test(wins: float, losses: float, rows: float) -> PairedTest:
    """Compare two accuracies by McNemar's exact test (1947), with Agresti and Min's interval (2005).

    Only the first is right on b rows, and only the second on c. If they are equally good, b is
    Binomial(b + c, ½), so p = 2 P(X ≤ min(b, c)). The interval is Wald's, with ½ added to each of the four
    cells: (b - c) / m ± z √(b + c + 1 - (b - c)² / m) / m, where m = rows + 2.
    """
    fewer = min(wins, losses)
    p_value = 1.0
    if wins != losses:
        lower_tail = float(special.betainc(max(wins, losses), fewer + 1, 0.5))  # the binomial's CDF
        p_value = min(2 * lower_tail, 1)
    value, rows = (wins - losses) / rows, rows + 2
    centre = (wins - losses) / rows
    half_width = Z * math.sqrt(wins + losses + 1 - (wins - losses) ** 2 / rows) / rows
    interval = centre - half_width, centre + half_width
    return PairedTest(value, interval, fewer, p_value, "mcnemar")


def _t_test(differences: MetricValues, test_to_train: float, method: TestMethod) -> PairedTest:
    """Run the corrected resampled t-test (Nadeau and Bengio, 2003), which is plain if `test_to_train` is 0.

    t = mean / √((1/J + test_to_train) s²), with J - 1 degrees of freedom, for J splits or rows.
    """
    mean, variance = differences.mean, corrected_variance(differences, test_to_train)
    if not 0 < variance < math.inf:
        return _without_spread(mean, variance, method)
    standard_error = math.sqrt(variance)
    degrees_of_freedom = differences.size - 1
    half_width = t_quantile(degrees_of_freedom) * standard_error
    p_value = 2 * float(special.stdtr(degrees_of_freedom, -abs(mean) / standard_error))
    return PairedTest(mean, (mean - half_width, mean + half_width), mean / standard_error, p_value, method)


def _without_spread(value: float, variance: float, method: TestMethod) -> PairedTest:
    """Handle a variance of 0: systems that never differ get p = 1, and a constant difference gets no test."""
    return (
        PairedTest(0, None, 0, 1, method) if value == 0 == variance else PairedTest(value, untested=NO_SPREAD)
    )


def _containing(found: PairedTest, value: float, metric: MetricDefinition) -> PairedTest:
    """Report `value` as the difference, and widen the interval to contain it.

    With splits of unequal size, the mean of their differences is a little off that of the pooled values.
    """
    if found.interval is None:
        return replace(found, value=value)
    span = metric.bounds[1] - metric.bounds[0]
    low, high = max(found.interval[0], -span), min(found.interval[1], span)
    return replace(found, value=value, interval=(min(low, value), max(high, value)))
