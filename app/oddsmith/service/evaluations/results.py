"""Turns the engine's estimates of metrics into the schemas of a reply."""

from collections.abc import Mapping

import numpy as np

from oddsmith.engine.arrays import finite_or_none
from oddsmith.engine.metrics.assessment import Assessment, assess_labels
from oddsmith.engine.metrics.catalogue import METRICS
from oddsmith.engine.metrics.confusion import Marginals
from oddsmith.engine.metrics.experiment import Breakdown
from oddsmith.engine.metrics.intervals import Estimate
from oddsmith.service.evaluations.data import EvaluationData, EvaluationMetadata
from oddsmith.service.evaluations.schemas import (
    ClassMetrics,
    ConfusionMatrix,
    Decided,
    Metric,
    Segment,
    SplitResult,
)
from oddsmith.service.evaluations.segments import SegmentLabel


def metrics(estimates: Mapping[str, Estimate]) -> dict[str, Metric]:
    """Return the estimates as a reply's metrics, in the catalogue's order."""
    return {metric.name: _metric(estimates[metric.name]) for metric in METRICS if metric.name in estimates}


def per_class(data: EvaluationData, found: Assessment) -> dict[str, ClassMetrics]:
    classes = data.metadata.classes
    supports = np.bincount(data.outcomes.actual, minlength=len(classes))
    return {
        name: ClassMetrics(support=support, **metrics(own))
        for name, support, own in zip(classes, supports, found.per_class, strict=False)
    }


def confusion_matrix(metadata: EvaluationMetadata, labels: Assessment) -> ConfusionMatrix | None:
    if labels.counts is None:
        return None
    cells = () if metadata.positive is None else ("tp", "fp", "tn", "fn")
    rows = Marginals.of(labels.counts, len(metadata.classes), np.zeros_like(labels.counts))
    return ConfusionMatrix(
        actual=metadata.labels,
        predicted=metadata.actions,
        counts=labels.counts.astype(int).tolist(),
        weights=None if labels.weights is None else labels.weights.tolist(),
        **{cell: int(getattr(rows, cell)[metadata.positive]) for cell in cells},
    )


def segment(label: SegmentLabel, rows: int, found: Assessment) -> Segment:
    rate = _metric(found.positive_rate or Estimate(None))
    return Segment(
        **vars(label),
        row_count=rows,
        positive_rate=rate.value,
        positive_rate_interval=rate.interval,
        metrics=metrics(found.metrics),
    )


def splits(data: EvaluationData, estimates: Mapping[str, Estimate]) -> list[SplitResult]:
    outcomes = data.outcomes
    sizes = outcomes.test_rows
    if sizes is None:
        sizes = (data.experiment.splits or Breakdown.whole(len(outcomes))).sizes
    return [
        SplitResult(
            repeat=outcomes.repeat[split],
            fold=outcomes.fold[split],
            train_rows=outcomes.train_rows[split],
            test_rows=size,
            metrics={
                metric.name: _in_split(estimates[metric.name], split)
                for metric in METRICS
                if metric.name in estimates
            },
        )
        for split, size in enumerate(sizes)
    ]


def decided(data: EvaluationData, stored: Mapping[str, Metric]) -> Decided:
    """Work out the results under the data's rule. Metrics that need no rule, such as AUC, stay as stored."""
    labels = assess_labels(data.experiment, data.rule)
    return Decided(
        confusion_matrix=confusion_matrix(data.metadata, labels),
        metrics={**stored, **metrics(labels.metrics)},
    )


def _metric(estimate: Estimate) -> Metric:
    interval = estimate.interval
    return Metric(
        value=estimate.value,
        interval=None if interval is None else [interval.low, interval.high],
        method=None if interval is None else interval.method,
        mean=estimate.mean,
        std=estimate.std,
        undefined=estimate.undefined,
    )


def _in_split(estimate: Estimate, split: int) -> float | None:
    return finite_or_none(estimate.by_split[split]) if len(estimate.by_split) else estimate.value
