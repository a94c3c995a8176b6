"""This module computes the ranking metrics for each class against the rest, and their macro average."""

from collections.abc import Iterable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from oddsmith.engine.arrays import Floats, divide_or_zero
from oddsmith.engine.metrics import intervals
from oddsmith.engine.metrics.catalogue import AUC, RANKING_METRICS, RankingMetric, applicable
from oddsmith.engine.metrics.confusion import mean_where_defined
from oddsmith.engine.metrics.experiment import Breakdown, Experiment, SplitDesign
from oddsmith.engine.metrics.intervals import Estimate, estimate
from oddsmith.engine.metrics.ranking import Ranker, Ranking
from oddsmith.engine.metrics.weights import FEWEST_FOR_A_VARIANCE, MetricValues

_NO_SPLIT_RANKS = "No split has rows both of the class and not of it."

# Finding the order of the rows takes as long as sorting their values twice, so it pays from three breakdowns.
# With one class to rank it also leaves the other threads waiting.
_BREAKDOWNS_WORTH_AN_ORDER, _BREAKDOWNS_WORTH_A_WAIT = 3, 5


@dataclass(frozen=True)
class RankingResults:
    """RankingResults holds the ranking metrics of one breakdown, by name.

    `by_split` has (parts, splits) values, and `pooled` has (parts,) values. Scores of different fits do not
    rank together, so a metric that is not pooled is the mean over the splits. Only pooled, independent rows
    have (parts,) `variances` of the AUC.
    """

    by_split: dict[str, Floats]
    pooled: dict[str, Floats]
    variances: Floats | None

    def estimate(self, metric: RankingMetric, part: int, experiment: Experiment) -> Estimate:
        by_split = self.by_split[metric.name][part] if self.by_split else np.empty(0)
        if metric.name in self.pooled:
            value = float(self.pooled[metric.name][part])
        else:
            value, metric = float(mean_where_defined(by_split)), replace(metric, undefined=_NO_SPLIT_RANKS)
        if metric is AUC and self.variances is not None:
            return estimate(metric, value, by_split, intervals.delong(value, float(self.variances[part])))
        interval = intervals.corrected_t(value, MetricValues.of(by_split), experiment)
        return estimate(metric, value, by_split, interval)


@dataclass(frozen=True)
class _RankingPlan:
    """A _RankingPlan says how to rank one breakdown: within each split, or pooled if `splits` is None."""

    parts: Breakdown
    splits: Breakdown | None
    has_variance: bool

    @classmethod
    def of(cls, parts: Breakdown, experiment: Experiment) -> Self:
        """Rank within splits only if each part has every class in each, since tiny splits say little."""
        splits = experiment.splits
        if experiment.design is SplitDesign.LEAVE_ONE_OUT or splits is None:
            return cls(parts, None, experiment.is_one_test_set)
        actual = Breakdown(experiment.outcomes.actual, experiment.labels)
        could_be_full = parts.count * splits.count * actual.count <= len(parts.codes)
        if parts.count == 1 or (could_be_full and parts.crossed(splits).crossed(actual).sizes.all()):
            return cls(parts, splits, has_variance=False)
        return cls(parts, None, experiment.has_independent_rows and not experiment.outcomes.repeat.any())


def rank_classes(
    experiment: Experiment, breakdowns: Sequence[Breakdown], threads: Executor
) -> tuple[list[RankingResults], list[RankingResults]]:
    """Return the overall results of each breakdown, and each class's results in the first breakdown."""
    plans = [_RankingPlan.of(parts, experiment) for parts in breakdowns]
    if experiment.positive is not None and experiment.labels == 2:
        ranker = _ranker(experiment, experiment.positive, in_order=len(plans) >= _BREAKDOWNS_WORTH_A_WAIT)
        found = [
            each for each, _ in threads.map(partial(_rank, experiment, experiment.positive, ranker), plans)
        ]
        return found, [found[0]] * 2  # Each class's AUC mirrors the other's.
    needs_influences = experiment.positive is None and any(plan.has_variance for plan in plans)
    in_order = needs_influences or len(plans) >= _BREAKDOWNS_WORTH_AN_ORDER

    def rank_class(class_index: int) -> list[tuple[RankingResults, Floats | None]]:
        ranker = _ranker(experiment, class_index, in_order=in_order)
        return [_rank(experiment, class_index, ranker, plan) for plan in plans]

    by_class: list[list[RankingResults]] = []
    influences: list[Floats | int] = [0] * len(breakdowns)
    for own in threads.map(rank_class, range(experiment.classes)):
        by_class.append([ranked for ranked, _ in own])
        influences = [
            total if each is None else total + each for total, (_, each) in zip(influences, own, strict=True)
        ]
    if experiment.positive is not None:
        return by_class[experiment.positive], [each[0] for each in by_class]
    by_breakdown = zip(zip(*by_class, strict=True), influences, breakdowns, strict=True)
    return [_macro_average(*each, experiment) for each in by_breakdown], [each[0] for each in by_class]


def auc_influences_of(experiment: Experiment) -> tuple[Floats, Breakdown]:
    """Return each prediction's influence on the overall AUC, and the strata that they were drawn from.

    Beyond two classes that AUC is the macro average of one-vs-rest AUCs, so its influences are the mean of
    theirs.
    """
    actual = experiment.outcomes.actual
    total, ranked = np.zeros(len(actual)), 0
    for class_index in experiment.curve_classes:
        ranker = _ranker(experiment, class_index, in_order=True)
        (ranking,), influences = ranker.rank(Breakdown.whole(len(actual)), with_influences=True)
        if ranking.pairs and influences is not None:
            total, ranked = total + influences, ranked + 1
    if experiment.positive is None:
        return total / max(ranked, 1), Breakdown(actual, experiment.labels)
    return total, _sides(experiment, experiment.positive)


def influence_variances(
    influences: Floats, strata: Breakdown, parts: Breakdown, experiment: Experiment
) -> Floats:
    """Estimate a statistic's variance in each part, from the rows' influences on it, in fixed strata.

    It is Σₕ Wₕ / (nₕ - 1) · Σ w (influence - its stratum's mean)², over strata h of weight Wₕ and effective
    size nₕ. For the AUC's influences, with the two sides as strata, that is DeLong's. It is NaN where a
    stratum has fewer than two rows.
    """
    cells, weights = parts.crossed(strata), experiment.weights
    totals, sizes = cells.sums(weights), experiment.effective_size.over(cells.sums)
    means = divide_or_zero(cells.weighted_sums(influences, weights), totals)
    sums_of_squares = cells.weighted_sums((influences - means[cells.codes]) ** 2, weights)
    terms = divide_or_zero(sums_of_squares * totals, sizes - 1)
    terms[(totals > 0) & (sizes < FEWEST_FOR_A_VARIANCE)] = np.nan
    variances: Floats = terms.reshape(parts.count, -1).sum(axis=1)
    return variances


def _sides(experiment: Experiment, class_index: int) -> Breakdown:
    """Divide the predictions into the rest and those of the class."""
    return Breakdown((experiment.outcomes.actual == class_index).view(np.int8), 2)


def _ranker(experiment: Experiment, class_index: int, *, in_order: bool) -> Ranker:
    is_positive = experiment.outcomes.actual == class_index
    return Ranker.of(experiment.scores(class_index), is_positive, experiment.weights, in_order=in_order)


def _rank(
    experiment: Experiment, class_index: int, ranker: Ranker, plan: _RankingPlan
) -> tuple[RankingResults, Floats | None]:
    """Return one class's results, and any influences that the macro average needs."""
    parts, splits, metrics = plan.parts, plan.splits, applicable(RANKING_METRICS, experiment)
    with_influences = plan.has_variance and experiment.positive is None
    rankings, influences = ranker.rank(parts.crossed(splits), with_influences=with_influences)
    by_split, pooled = {}, metrics
    if splits is not None:
        by_split = _measured(metrics, rankings, (parts.count, splits.count))
        pooled = [metric for metric in metrics if metric.is_pooled]
        starts = range(0, len(rankings), splits.count) if pooled else ()
        rankings = [Ranking.merged(rankings[start : start + splits.count]) for start in starts]
    variances = None
    if plan.has_variance:
        sizes: Sequence[list[float] | None] = [None] * parts.count
        if experiment.weights is not None:
            sides = parts.crossed(_sides(experiment, class_index))
            sizes = experiment.effective_size.over(sides.sums).reshape(-1, 2).tolist()
        variances = np.array([*map(Ranking.auc_variance, rankings, sizes)])
    return RankingResults(by_split, _measured(pooled, rankings, (parts.count,)), variances), influences


def _measured(
    metrics: Iterable[RankingMetric], rankings: Sequence[Ranking], shape: tuple[int, ...]
) -> dict[str, Floats]:
    return {
        metric.name: np.reshape([ranking.measure(metric.statistic) for ranking in rankings], shape)
        for metric in metrics
    }


def _macro_average(
    by_class: Sequence[RankingResults], influences: Floats | int, parts: Breakdown, experiment: Experiment
) -> RankingResults:
    """Average the classes' results.

    `influences` is the sum of the classes' influences, or 0 if there are none.
    """

    def mean(values: Sequence[dict[str, Floats]]) -> dict[str, Floats]:
        return {name: mean_where_defined(np.array([own[name] for own in values])) for name in values[0]}

    variances = None
    if isinstance(influences, np.ndarray):
        ranked = np.isfinite([each.pooled[AUC.name] for each in by_class]).sum(axis=0)
        strata = Breakdown(experiment.outcomes.actual, experiment.labels)
        variances = influence_variances(influences, strata, parts, experiment) / np.maximum(ranked, 1) ** 2
    return RankingResults(
        mean([each.by_split for each in by_class]), mean([each.pooled for each in by_class]), variances
    )
