"""This module estimates every metric of an experiment with its interval, overall and in any segments.

What a prediction adds to a metric is worked out once. Each breakdown then costs a few passes over the
predictions, and a ranking for each class and part.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import starmap, zip_longest
from typing import Self, TypeAlias

import numpy as np

from oddsmith.cores import usable_cores
from oddsmith.engine.arrays import Floats, Ints
from oddsmith.engine.decisions import Rule
from oddsmith.engine.metrics import intervals
from oddsmith.engine.metrics.catalogue import (
    BRIER,
    LABEL_METRICS,
    MEAN_LOSS,
    NO_CLASS_GIVEN,
    POSITIVE_RATE,
    POSTERIOR_METRICS,
    RANKING_METRICS,
    AnyMetric,
    LabelMetric,
    MetricDefinition,
    applicable,
)
from oddsmith.engine.metrics.confusion import Marginals, Ratio, confusion_matrix
from oddsmith.engine.metrics.experiment import Breakdown, Experiment
from oddsmith.engine.metrics.intervals import Estimate, estimate
from oddsmith.engine.metrics.one_vs_rest import rank_classes
from oddsmith.engine.metrics.weights import MetricValues, kish_size

NO_LABELS = 'A score alone gives no labels. Send a "threshold" rule, or a "predicted" column.'
NO_SCORES = 'Labels alone cannot be ranked. Send a "score" column.'
NOT_RANKABLE = (
    "Each fit leans away from the class of the rows left out, and here by enough to spoil a ranking of their "
    'scores. Use "kfold", with folds large enough to hold every class.'
)
NO_POSTERIORS = 'Labels and scores are not taken for probabilities. Send a "probability" column.'

# Each thread holds several arrays as long as the predictions.
MAX_THREADS = 4

Estimates: TypeAlias = dict[str, Estimate]


@dataclass(frozen=True)
class Assessment:
    """An Assessment holds the metrics of some predictions, overall and for each class.

    `counts` is the (labels, actions) confusion matrix. `weights` is the same by weight, if the rows have any.

    A segment has only `metrics` and `positive_rate`. The counts and `positive_rate` are None without
    predicted labels, and `positive_rate` also needs two classes.
    """

    metrics: Estimates
    positive_rate: Estimate | None = None
    per_class: list[Estimates] = field(default_factory=list)
    counts: Floats | None = None
    weights: Floats | None = None


def assess(experiment: Experiment, rule: Rule) -> Assessment:
    return assess_segments(experiment, rule, [])[0]


def assess_labels(experiment: Experiment, rule: Rule) -> Assessment:
    """Estimate only the metrics of the confusion matrix, which are all that a change of rule affects."""
    return _of_labels(experiment, rule, [Breakdown.whole(len(experiment.outcomes))])[0]


def assess_segments(experiment: Experiment, rule: Rule, segments: Sequence[Breakdown]) -> list[Assessment]:
    """Return the assessment of all the predictions, and then one for each part of each breakdown."""
    breakdowns = [Breakdown.whole(len(experiment.outcomes)), *segments]
    # Breakdowns share the cores rather than take turns, or the last would run alone.
    with ThreadPoolExecutor(min(max(usable_cores(), len(breakdowns)), MAX_THREADS)) as threads:
        of_labels = threads.submit(_of_labels, experiment, rule, breakdowns)
        of_posteriors = threads.submit(_of_posteriors, experiment, breakdowns)
        of_rankings, by_class = _of_rankings(experiment, breakdowns, threads)
    whole, *parts = (
        replace(own, metrics=own.metrics | ranking | posteriors)
        for own, ranking, posteriors in zip(
            of_labels.result(), of_rankings, of_posteriors.result(), strict=True
        )
    )
    per_class = [labels | ranking for labels, ranking in zip(whole.per_class, by_class, strict=True)]
    return [replace(whole, per_class=per_class), *parts]


def _undefined(metrics: Sequence[MetricDefinition], reason: str) -> Estimates:
    return {metric.name: Estimate(None, undefined=reason) for metric in metrics}


def _per_class(metrics: Sequence[AnyMetric]) -> list[AnyMetric]:
    return [metric for metric in metrics if metric.per_class]


def _part_count(breakdowns: Sequence[Breakdown]) -> int:
    return sum(parts.count for parts in breakdowns)


def _transposed(by_metric: dict[str, list[Estimate]]) -> list[Estimates]:
    return [dict(zip(by_metric, own, strict=True)) for own in zip(*by_metric.values(), strict=True)]


def _of_labels(experiment: Experiment, rule: Rule, breakdowns: Sequence[Breakdown]) -> list[Assessment]:
    """Estimate the confusion matrix's metrics in each part, pooling the splits."""
    actual, chosen, costs = experiment.outcomes.actual, experiment.actions(rule), experiment.costs(rule)
    if chosen is None:
        per_class = [_undefined(_per_class(LABEL_METRICS), NO_LABELS)] * experiment.classes
        missing = Assessment(_undefined(LABEL_METRICS, NO_LABELS))
        return [replace(missing, per_class=per_class), *[missing] * (_part_count(breakdowns) - 1)]
    chosen = chosen.astype(np.min_scalar_type(-rule.actions))
    mean_loss = replace(MEAN_LOSS, bounds=(float(np.nanmin(costs)), float(np.nanmax(costs))))
    all_marginals = [_PartMarginals.of(experiment, chosen, costs, parts) for parts in breakdowns]
    found: list[Assessment] = []
    for parts, marginals in zip(breakdowns, all_marginals, strict=True):
        metrics = {metric.name: marginals.by_part(metric, experiment.positive) for metric in LABEL_METRICS}
        if experiment.splits_are_rows:
            metrics[mean_loss.name] = list(_means(mean_loss, costs[actual, chosen], parts, experiment))
        else:
            metrics[mean_loss.name] = marginals.by_part(mean_loss, None)
        rates = [] if experiment.positive is None else marginals.by_part(POSITIVE_RATE, experiment.positive)
        found += starmap(Assessment, zip_longest(_transposed(metrics), rates))
    weights = experiment.outcomes.weights
    whole = replace(
        found[0],
        per_class=_transposed(
            {each.name: all_marginals[0].by_class(each) for each in _per_class(LABEL_METRICS)}
        ),
        counts=confusion_matrix(actual, chosen, costs.shape),
        weights=None if weights is None else confusion_matrix(actual, chosen, costs.shape, weights),
    )
    return [whole, *found[1:]]


@dataclass(frozen=True)
class _PartMarginals:
    """This class holds the confusion matrix's weighted marginals, by part and by part and split.

    `distinct` and `squares` sum the two terms of `EffectiveSize` by part, in place of the weights.
    """

    experiment: Experiment
    pooled: Marginals
    distinct: Marginals
    squares: Marginals | None
    by_split: Marginals

    @classmethod
    def of(cls, experiment: Experiment, chosen: Ints, costs: Floats, parts: Breakdown) -> Self:
        def of_rows(sets: Breakdown, weights: Floats | None) -> Marginals:
            return Marginals.of_rows(
                experiment.outcomes.actual,
                chosen,
                experiment.classes,
                costs,
                count=lambda rows: rows.crossed(sets).sums(weights).reshape(rows.count, -1),
                total=lambda values: sets.weighted_sums(values, weights),
            )

        by_split = of_rows(parts.crossed(experiment.splits), experiment.weights)
        by_split = by_split.map(lambda each: each.reshape(*each.shape[:-1], parts.count, -1))
        pooled, size = by_split.map(lambda each: each.sum(axis=-1)), experiment.effective_size
        distinct = pooled if size.weights is experiment.weights else of_rows(parts, size.weights)
        squares = None if size.squares is None else of_rows(parts, size.squares)
        return cls(experiment, pooled, distinct, squares, by_split)

    def by_part(self, metric: LabelMetric, class_index: int | None) -> list[Estimate]:
        values, splits = (metric.value(each, class_index) for each in (self.pooled, self.by_split))
        rows = None
        if class_index is not None or not metric.per_class:  # an average of proportions is not a proportion
            rows = self._sizes(metric)[class_index] if metric.per_class else self._sizes(metric)
        return self._estimates(metric, values, splits, rows, self.pooled.decided)

    def by_class(self, metric: LabelMetric) -> list[Estimate]:
        """Estimate a metric for each class, in the first part."""
        own = np.s_[: self.experiment.classes, 0]
        values, splits = (metric.ratio(each).value()[own] for each in (self.pooled, self.by_split))
        rows, decided = self._sizes(metric)[own], self.pooled.decided[0]
        return self._estimates(metric, values, splits, rows, np.full(len(values), decided))

    def _sizes(self, metric: LabelMetric) -> Floats:
        """Return the effective number of the rows that a proportion is taken of."""
        sums = metric.ratio(self.distinct).denominator
        if self.squares is None or not metric.is_proportion:
            return sums
        return kish_size(sums, metric.ratio(self.squares).denominator)

    def _estimates(
        self, metric: LabelMetric, values: Floats, splits: Floats, rows: Floats | None, decided: Floats
    ) -> list[Estimate]:
        """Attach Wilson's interval to a proportion of independent `rows`, and else the corrected t."""
        splits = splits[:, :0] if self.experiment.splits is None else splits
        if metric.is_proportion and rows is not None and self.experiment.has_independent_rows:
            found = map(intervals.wilson, values.tolist(), rows.tolist())
        else:
            corrected_t = partial(intervals.corrected_t, experiment=self.experiment)
            found = map(corrected_t, values.tolist(), map(MetricValues.of, splits))
        undecided = metric if metric.name == MEAN_LOSS.name else replace(metric, undefined=NO_CLASS_GIVEN)
        metrics = (metric if count else undecided for count in decided)
        return [*map(estimate, metrics, values.tolist(), splits, found)]


def _of_rankings(
    experiment: Experiment, breakdowns: Sequence[Breakdown], threads: Executor
) -> tuple[list[Estimates], list[Estimates]]:
    """Estimate the ranking metrics, and return them for each part and for each class."""
    metrics = applicable(RANKING_METRICS, experiment)
    if not (experiment.has_scores and experiment.can_rank):
        reason = NOT_RANKABLE if experiment.has_scores else NO_SCORES
        overall, of_class = _undefined(metrics, reason), _undefined(_per_class(metrics), reason)
        return [overall] * _part_count(breakdowns), [of_class] * experiment.classes
    by_breakdown, by_class = rank_classes(experiment, breakdowns, threads)
    by_part = [
        {metric.name: ranked.estimate(metric, part, experiment) for metric in metrics}
        for ranked, parts in zip(by_breakdown, breakdowns, strict=True)
        for part in range(parts.count)
    ]
    return by_part, [
        {metric.name: ranked.estimate(metric, 0, experiment) for metric in _per_class(metrics)}
        for ranked in by_class
    ]


def _of_posteriors(experiment: Experiment, breakdowns: Sequence[Breakdown]) -> list[Estimates]:
    log_posteriors, actual = experiment.outcomes.log_posteriors, experiment.outcomes.actual
    metrics, positive = applicable(POSTERIOR_METRICS, experiment), experiment.positive
    if log_posteriors is None:
        reason = NO_POSTERIORS if experiment.has_scores else NO_SCORES
        return [_undefined(metrics, reason)] * _part_count(breakdowns)
    found = {}
    for metric in metrics:
        terms = metric.terms(log_posteriors, actual, positive)
        bounded = replace(metric, bounds=(0, 1)) if metric is BRIER and positive is not None else metric
        found[metric.name] = [
            each for parts in breakdowns for each in _means(bounded, terms, parts, experiment)
        ]
    return _transposed(found)


def _means(
    metric: MetricDefinition, terms: Floats, parts: Breakdown, experiment: Experiment
) -> Iterator[Estimate]:
    """Estimate a metric in each part, as the weighted mean of the (predictions,) `terms` but for NaNs."""
    cells, weights = parts.crossed(experiment.splits), experiment.weights
    if (is_left_out := np.isnan(terms)).any():
        weights = np.where(is_left_out, 0.0, 1.0 if weights is None else weights)
    with np.errstate(over="ignore"):
        sums = cells.weighted_sums(terms, weights).reshape(parts.count, -1)
        counts = cells.sums(weights).reshape(parts.count, -1)
        values = Ratio(sums.sum(axis=1), counts.sum(axis=1)).value().tolist()
    splits = Ratio(sums, counts).value()[:, : 0 if experiment.splits is None else None]
    if experiment.splits_are_rows:
        by_part = parts.split(np.arange(len(terms))) if parts.count > 1 else [None]
        samples = [experiment.sample(terms, places) for places in by_part]
    else:
        samples = [*map(MetricValues.of, splits)]
    rows = experiment.effective_size.over(parts.sums).tolist() if metric.is_proportion else ()
    for part, sample in enumerate(samples):
        if metric.is_proportion and experiment.has_independent_rows:
            interval = intervals.wilson(values[part], rows[part])
        else:
            interval = intervals.corrected_t(values[part], sample, experiment)
        # Weighted rows are not alike, so they have no plain mean and deviation as splits do.
        has_plain_rows = experiment.splits_are_rows and experiment.weights is None
        yield estimate(metric, values[part], sample.values if has_plain_rows else splits[part], interval)
