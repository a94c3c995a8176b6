"""An evaluation's metrics: of all its predictions, and of each segment."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np

from oddsmith.classifier.table import Table
from oddsmith.cores import usable_cores
from oddsmith.engine.metrics.assessment import Assessment, assess_segments
from oddsmith.engine.metrics.bootstrap import with_bootstrap
from oddsmith.engine.metrics.experiment import Breakdown, Experiment
from oddsmith.engine.progress import Progress, weighted_stages
from oddsmith.service.evaluations import results
from oddsmith.service.evaluations.data import EvaluationData
from oddsmith.service.evaluations.schemas import Segment
from oddsmith.service.evaluations.segments import divide
from oddsmith.tabular.schema import Column


def assess_with_segments(
    data: EvaluationData, table: Table, by: Sequence[Column], resamples: int | None, progress: Progress
) -> tuple[Assessment, list[Segment]]:
    """`by` are columns of the evaluated `table`. With `resamples`, the bootstrap fills in the intervals."""
    experiment, rule = data.experiment, data.rule
    with ThreadPoolExecutor(usable_cores()) as threads:
        segmentations = list(threads.map(partial(divide, table, rows=data.outcomes.rows), by))
    breakdowns = [each.parts for each in segmentations]
    found = assess_segments(experiment, rule, breakdowns)
    sizes = [len(data.outcomes), *(size for parts in breakdowns for size in parts.sizes.tolist())]
    if resamples is not None:
        steps = zip(
            found, _experiments(experiment, breakdowns), weighted_stages(progress, sizes), strict=True
        )
        found = [with_bootstrap(own, part, rule, resamples, step) for own, part, step in steps]
    labels = [label for each in segmentations for label in each.labels]
    return found[0], [*map(results.segment, labels, sizes[1:], found[1:])]


def _experiments(whole: Experiment, breakdowns: Sequence[Breakdown]) -> Iterator[Experiment]:
    """The whole, and then each part alone."""
    yield whole
    for parts in breakdowns:
        for places in parts.split(np.arange(len(whole.outcomes))):
            yield replace(whole, outcomes=whole.outcomes.take(places))
