"""Every metric of an experiment, with its interval: those of the labels, and those of the scores.

They are apart because another decision rule changes only the first kind.
"""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from oddsmith.cores import usable_cores
from oddsmith.engine.arrays import Floats, Ints
from oddsmith.engine.decisions import Rule
from oddsmith.engine.metrics import intervals
from oddsmith.engine.metrics.catalogue import (
    AUC,
    AVERAGE_PRECISION,
    BRIER,
    LABEL_METRICS,
    LOG_LOSS,
    MEAN_LOSS,
    NO_CLASS_GIVEN,
    SCORE_METRICS,
    LabelMetric,
    MetricDefinition,
)
from oddsmith.engine.metrics.confusion import Marginals, Ratio, confusion_matrix
from oddsmith.engine.metrics.experiment import Experiment, SplitDesign
from oddsmith.engine.metrics.intervals import Estimate, estimate
from oddsmith.engine.metrics.losses import brier_scores, log_losses
from oddsmith.engine.metrics.ranking import Ranking, auc_influences, influence_variance

NO_LABELS = 'A score alone gives no labels. Send a "threshold" rule, or a "predicted" column.'
NO_SCORES = 'Labels alone cannot be ranked. Send a "score" column.'
NO_POSTERIORS = "It needs posteriors, and another system's labels or scores are not taken for them."
NO_SPLIT_RANKS = "No split has rows both of the class and not of it."

# Each thread holds several arrays as long as the predictions.
MAX_RANKING_THREADS = 4


@dataclass(frozen=True)
class Assessment:
    metrics: dict[str, Estimate]
    per_class: list[dict[str, Estimate]]


@dataclass(frozen=True)
class LabelAssessment(Assessment):
    """`counts` is the (labels, actions) confusion matrix."""

    counts: Floats | None = None
    marginals: Marginals | None = None


def assess_labels(experiment: Experiment, rule: Rule) -> LabelAssessment:
    """The metrics of the confusion matrix that this rule gives, pooled over the splits."""
    chosen = experiment.actions(rule)
    if chosen is None:
        missing = _all_undefined(LABEL_METRICS, NO_LABELS, experiment)
        return LabelAssessment(missing.metrics, missing.per_class)
    costs = experiment.costs(rule)
    counts = confusion_matrix(experiment.outcomes.actual, chosen, costs.shape)
    all_marginals = _all_marginals(experiment, chosen, costs, counts)

    metrics = {metric.name: all_marginals.estimate(metric, experiment.positive) for metric in LABEL_METRICS}
    mean_loss = replace(MEAN_LOSS, bounds=(float(np.nanmin(costs)), float(np.nanmax(costs))))
    if experiment.splits_are_rows:
        row_costs = costs[experiment.outcomes.actual, chosen]
        metrics[mean_loss.name] = _mean_of_rows(mean_loss, row_costs, experiment)
    else:
        metrics[mean_loss.name] = all_marginals.estimate(mean_loss, None)
    class_metrics = [metric for metric in LABEL_METRICS if metric.per_class]
    per_class = [
        {metric.name: all_marginals.estimate(metric, class_index) for metric in class_metrics}
        for class_index in range(experiment.classes)
    ]
    return LabelAssessment(metrics, per_class, counts, all_marginals.pooled)


def assess_scores(experiment: Experiment) -> Assessment:
    """The metrics that no rule changes: AUC, average precision, log loss and the Brier score."""
    if not experiment.has_scores:
        return _all_undefined(SCORE_METRICS, NO_SCORES, experiment)
    by_class = _each_class_vs_rest(experiment)
    overall = (
        _macro_average(by_class, experiment) if experiment.positive is None else by_class[experiment.positive]
    )
    metrics = {
        AUC.name: _ranking_estimate(AUC, overall.auc, overall.variance, experiment),
        AVERAGE_PRECISION.name: _ranking_estimate(AVERAGE_PRECISION, overall.precision, math.nan, experiment),
        **_assess_posteriors(experiment),
    }
    per_class = [{AUC.name: _ranking_estimate(AUC, each.auc, each.variance, experiment)} for each in by_class]
    return Assessment(metrics, per_class)


def auc_influences_of(experiment: Experiment) -> tuple[Floats, Ints]:
    """Each prediction's influence on the overall AUC, and the stratum that it was drawn from.

    Beyond two classes that AUC is the macro average of one-vs-rest AUCs, so its influences are the mean of
    theirs. Both results are (predictions,).
    """
    actual = experiment.outcomes.actual
    supports = np.bincount(actual, minlength=experiment.classes)
    ranked = [each for each in experiment.curve_classes if 0 < supports[each] < len(actual)]
    influences = np.zeros(len(actual))
    for class_index in ranked:
        influences += auc_influences(experiment.scores(class_index), actual == class_index) / len(ranked)
    if experiment.positive is None:
        return influences, actual
    return influences, (actual == experiment.positive).view(np.int8)


def _all_undefined(metrics: tuple[MetricDefinition, ...], reason: str, experiment: Experiment) -> Assessment:
    missing = Estimate(None, undefined=reason)
    per_class = {metric.name: missing for metric in metrics if metric.per_class}
    return Assessment({metric.name: missing for metric in metrics}, [per_class] * experiment.classes)


@dataclass(frozen=True)
class _AllMarginals:
    """`distinct` counts a row once, however often it was tested."""

    experiment: Experiment
    pooled: Marginals
    distinct: Marginals
    by_split: Marginals | None

    def estimate(self, metric: LabelMetric, class_index: int | None) -> Estimate:
        """Wilson's interval for a plain proportion of independent rows, and else the corrected t."""
        value = float(metric.value(self.pooled, class_index))
        by_split = np.empty(0) if self.by_split is None else metric.value(self.by_split, class_index)
        is_average = metric.per_class and class_index is None
        if metric.is_proportion and not is_average and self.experiment.has_independent_rows:
            rows = metric.ratio(self.distinct).denominator
            interval = intervals.wilson(value, float(rows[class_index] if metric.per_class else rows))
        else:
            interval = intervals.corrected_t(value, by_split, self.experiment)
        if not self.pooled.decided and metric.name != MEAN_LOSS.name:
            metric = replace(metric, undefined=NO_CLASS_GIVEN)
        return estimate(metric, value, by_split, interval if math.isfinite(value) else None)


def _all_marginals(experiment: Experiment, chosen: Ints, costs: Floats, counts: Floats) -> _AllMarginals:
    actual, shares = experiment.outcomes.actual, experiment.row_shares()
    marginals = partial(Marginals.of, classes=experiment.classes, costs=costs)
    distinct = counts if shares is None else confusion_matrix(actual, chosen, costs.shape, shares)
    splits = [
        marginals(confusion_matrix(actual[rows], chosen[rows], costs.shape))
        for rows in experiment.split_indices
    ]
    by_split = Marginals.stack(splits) if splits else None
    return _AllMarginals(experiment, marginals(counts), marginals(distinct), by_split)


def _assess_posteriors(experiment: Experiment) -> dict[str, Estimate]:
    log_posteriors, actual = experiment.outcomes.log_posteriors, experiment.outcomes.actual
    if log_posteriors is None:
        return _all_undefined((LOG_LOSS, BRIER), NO_POSTERIORS, experiment).metrics
    brier = BRIER if experiment.positive is None else replace(BRIER, bounds=(0, 1))
    log_loss = _mean_of_rows(LOG_LOSS, log_losses(log_posteriors, actual), experiment)
    brier_score = _mean_of_rows(brier, brier_scores(log_posteriors, actual, experiment.positive), experiment)
    return {LOG_LOSS.name: log_loss, BRIER.name: brier_score}


def _mean_of_rows(metric: MetricDefinition, terms: Floats, experiment: Experiment) -> Estimate:
    """A metric that is the mean of `terms`, (predictions,)."""
    with np.errstate(over="ignore"):
        value = float(terms.mean())
        means = np.array([terms[rows].mean() for rows in experiment.split_indices])
    by_split = terms if experiment.splits_are_rows else means
    return estimate(metric, value, by_split, intervals.corrected_t(value, by_split, experiment))


@dataclass(frozen=True)
class _RankingMetrics:
    """AUC and average precision by split, or once if pooled. Only one test set has a variance."""

    auc: Floats
    precision: Floats
    variance: float


def _each_class_vs_rest(experiment: Experiment) -> list[_RankingMetrics]:
    if experiment.positive is not None and experiment.labels == 2:
        return [_one_vs_rest(experiment, experiment.positive)] * 2  # Each class's AUC mirrors the other's.
    with ThreadPoolExecutor(min(usable_cores(), MAX_RANKING_THREADS)) as threads:
        return list(threads.map(partial(_one_vs_rest, experiment), range(experiment.classes)))


def _one_vs_rest(experiment: Experiment, class_index: int) -> _RankingMetrics:
    scores, is_positive = experiment.scores(class_index), experiment.outcomes.actual == class_index
    if experiment.split_indices and experiment.design is not SplitDesign.LEAVE_ONE_OUT:
        rankings = [Ranking.of(scores[rows], is_positive[rows]) for rows in experiment.split_indices]
    else:
        rankings = [Ranking.of(scores, is_positive)]
    return _RankingMetrics(
        np.array([ranking.auc for ranking in rankings]),
        np.array([ranking.average_precision() for ranking in rankings]),
        rankings[0].auc_variance() if experiment.is_one_test_set else math.nan,
    )


def _macro_average(by_class: list[_RankingMetrics], experiment: Experiment) -> _RankingMetrics:
    return _RankingMetrics(
        _mean_where_defined(np.array([each.auc for each in by_class])),
        _mean_where_defined(np.array([each.precision for each in by_class])),
        influence_variance(*auc_influences_of(experiment)) if experiment.is_one_test_set else math.nan,
    )


def _ranking_estimate(
    metric: MetricDefinition, values: Floats, variance: float, experiment: Experiment
) -> Estimate:
    """Scores of different fits do not rank together, so several splits give their mean."""
    value = float(_mean_where_defined(values))
    if len(values) == 1:
        return estimate(metric, value, np.empty(0), intervals.delong(value, variance))
    interval = intervals.corrected_t(value, values, experiment)
    return estimate(replace(metric, undefined=NO_SPLIT_RANKS), value, values, interval)


def _mean_where_defined(values: Floats) -> Floats:
    return Ratio(np.nansum(values, axis=0), np.isfinite(values).sum(axis=0)).value()
