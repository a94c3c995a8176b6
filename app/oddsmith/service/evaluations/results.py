"""This module works out an evaluation's metrics with the engine, and puts them in the reply's schemas."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from oddsmith.classifier.table import Table
from oddsmith.cores import usable_cores
from oddsmith.engine.arrays import finite_or_none
from oddsmith.engine.metrics.assessment import Assessment, assess_segments
from oddsmith.engine.metrics.bootstrap import with_bootstrap
from oddsmith.engine.metrics.catalogue import METRICS
from oddsmith.engine.metrics.confusion import Marginals
from oddsmith.engine.metrics.experiment import Breakdown, SplitDesign
from oddsmith.engine.metrics.intervals import Estimate
from oddsmith.engine.progress import Progress, no_progress, weighted_stages
from oddsmith.errors import DataWarning, quoted
from oddsmith.service.evaluations.data import EvaluationData, EvaluationMetadata
from oddsmith.service.evaluations.schemas import (
    ClassMetrics,
    ConfusionMatrix,
    EvaluationSummary,
    Kind,
    Metric,
    Segment,
    SegmentLabel,
    SplitResult,
)
from oddsmith.service.evaluations.segments import segment_by
from oddsmith.tabular.schema import Column


def summarise(
    kind: Kind,
    dataset_id: str,
    data: EvaluationData,
    table: Table,
    by: Sequence[Column],
    resamples: int | None = None,
    progress: Progress = no_progress,
) -> EvaluationSummary:
    """Work out the metrics: overall, by class, by split, and in each segment of the table's columns `by`."""
    metadata, (size, warnings) = data.metadata, _weighting(data)
    found, segments = _assess_with_segments(data, table, by, resamples, progress)
    supports = np.bincount(data.outcomes.actual, minlength=len(metadata.classes))
    has_splits = kind == "cross-validation" and metadata.design is not SplitDesign.LEAVE_ONE_OUT
    return EvaluationSummary(
        kind=kind,
        dataset=dataset_id,
        decision=metadata.decision,
        target=metadata.target,
        classes=metadata.classes,
        positive_class=None if metadata.positive is None else metadata.classes[metadata.positive],
        row_count=len(data.outcomes),
        weighted=size is not None,
        weight_column=metadata.weight_column,
        effective_rows=size,
        metrics=metrics(found.metrics),
        per_class={
            name: ClassMetrics(support=support, **metrics(own))
            for name, support, own in zip(metadata.classes, supports, found.per_class, strict=False)
        },
        confusion_matrix=confusion_matrix(metadata, found),
        splits=_splits(data, found.metrics) if has_splits else None,
        segments=segments or None,
        bootstrap=resamples,
        warnings=warnings,
    )


def metrics(estimates: Mapping[str, Estimate]) -> dict[str, Metric]:
    """Return the estimates as a reply's metrics, in the catalogue's order."""
    return {metric.name: _metric(estimates[metric.name]) for metric in METRICS if metric.name in estimates}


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


def _weighting(data: EvaluationData) -> tuple[float | None, list[DataWarning]]:
    """Return the effective number of rows, and a warning that says how they were weighted, if they were."""
    if (column := data.metadata.weight_column) is None:
        return None, []
    size = float(data.experiment.effective_size.over(Breakdown.whole(len(data.outcomes)).sums)[0])
    if data.outcomes.observations is None:
        reading = f"which makes the rows worth {size:,.0f} of equal weight"
    else:
        reading = f"which was read as the counts of {size:,.0f} observations"
    if data.outcomes.test_rows is not None:
        reading += " and shared among the splits"
    message = (
        f"The metrics and curves are weighted by {quoted(column)}, {reading}. The confusion matrix counts "
        'rows. To count each row once, send "weighted": false.'
    )
    return size, [DataWarning("weighted_metrics", message, column)]


def _assess_with_segments(
    data: EvaluationData, table: Table, by: Sequence[Column], resamples: int | None, progress: Progress
) -> tuple[Assessment, list[Segment]]:
    """Return the metrics of all the predictions, and of each segment of the columns `by`.

    With `resamples`, the bootstrap gives an interval to each metric that has none.
    """
    experiment, rule = data.experiment, data.rule
    with ThreadPoolExecutor(usable_cores()) as threads:
        segmentations = list(threads.map(partial(segment_by, table, rows=data.outcomes.rows), by))
    breakdowns = [each.parts for each in segmentations]
    found = assess_segments(experiment, rule, breakdowns)
    sizes = [len(data.outcomes), *(size for each in breakdowns for size in each.sizes.tolist())]
    if resamples is not None:
        segments = (places for each in breakdowns for places in each.split(np.arange(sizes[0])))
        # Each segment is resampled as an experiment of its own, and only one is held at a time.
        parts = (replace(experiment, outcomes=data.outcomes.take(places)) for places in segments)
        steps = zip(found, chain([experiment], parts), weighted_stages(progress, sizes), strict=True)
        found = [with_bootstrap(own, part, rule, resamples, step) for own, part, step in steps]
    labels = [label for each in segmentations for label in each.labels]
    return found[0], [*map(_segment, labels, sizes[1:], found[1:])]


def _segment(label: SegmentLabel, rows: int, found: Assessment) -> Segment:
    rate = _metric(found.positive_rate or Estimate(None))
    return Segment(
        **vars(label),
        row_count=rows,
        positive_rate=rate.value,
        positive_rate_interval=rate.interval,
        metrics=metrics(found.metrics),
    )


def _splits(data: EvaluationData, estimates: Mapping[str, Estimate]) -> list[SplitResult]:
    outcomes = data.outcomes
    sizes = outcomes.test_rows
    if sizes is None:
        sizes = (data.experiment.splits or Breakdown.whole(len(outcomes))).sizes
    in_order = {metric.name: estimates[metric.name] for metric in METRICS if metric.name in estimates}
    return [
        SplitResult(
            repeat=outcomes.repeat[split],
            fold=outcomes.fold[split],
            train_rows=outcomes.train_rows[split],
            test_rows=size,
            metrics={
                name: finite_or_none(each.by_split[split]) if len(each.by_split) else each.value
                for name, each in in_order.items()
            },
        )
        for split, size in enumerate(sizes)
    ]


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
