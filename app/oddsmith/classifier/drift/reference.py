"""What a classifier makes of the rows that later ones are set against."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from oddsmith.classifier.drift import bins
from oddsmith.classifier.drift.bins import ReferenceCounts
from oddsmith.classifier.drift.cross_fitting import cross_fitted_scores
from oddsmith.classifier.drift.observing import (
    Aspect,
    Observations,
    Observer,
    column_log_odds,
    join_observations,
    observe_scores,
    observe_vectors,
)
from oddsmith.classifier.drift.vector_bins import of_novelty, of_topics
from oddsmith.classifier.features.vectors import vector_features
from oddsmith.classifier.model import Classifier
from oddsmith.classifier.table import Table
from oddsmith.engine.arrays import Floats, Ints
from oddsmith.engine.data import Inputs
from oddsmith.engine.partitions import by_partition
from oddsmith.engine.progress import Progress, stage
from oddsmith.errors import Notice

_MOST_SAMPLE_ROWS = 100_000
_MOST_SAMPLE_CELLS = 10_000_000
_FEWEST_SAMPLE_ROWS = 1000


@dataclass(frozen=True)
class ReferenceSummary:
    """The histograms are of a sample, and the rest is of all the rows.

    means: (used columns,), each one's mean part in the log-odds. Only two classes have any.
    deviations: (used columns,), that part's standard deviation, for the class where it is largest.
    """

    histograms: dict[Aspect, ReferenceCounts]
    means: Floats
    deviations: Floats
    row_count: int
    warnings: list[Notice]


def describe_reference(
    classifier: Classifier, table: Table, progress: Progress, *, cross_fit: bool
) -> ReferenceSummary:
    """`cross_fit` is for the rows that it was trained on, of which it is surer than of any new ones."""
    rows, observer = sum(table.partition_sizes), Observer(classifier, table, stage(progress, 0, 0.3))
    width = len(classifier.columns) + sum(each.reader.width for each in vector_features(classifier.features))
    most = np.clip(_MOST_SAMPLE_CELLS // max(width, 1), _FEWEST_SAMPLE_ROWS, _MOST_SAMPLE_ROWS)
    sample = np.sort(np.random.default_rng(0).choice(rows, min(rows, most), replace=False))
    parts = observer.apply(partial(_summarise, classifier), by_partition(sample, table.partition_sizes))
    samples, sums = zip(*parts, strict=True)
    with np.errstate(all="ignore"):
        means, squares = np.sum(sums, axis=0) / rows
        deviations = np.sqrt(np.maximum(squares - means**2, 0)).max(axis=1)
    held_out = cross_fitted_scores(classifier, table, stage(progress, 0.3, 1)) if cross_fit else {}
    for place, name in enumerate(classifier.used_columns):
        if classifier.positive is not None and (margins := held_out.get(Aspect(name, "margin"))) is not None:
            means[place] = np.mean(margins)
    histograms = {
        aspect: _histogram(aspect, [held_out[aspect], values] if aspect in held_out else [values])
        for aspect, values in join_observations(samples).items()
    }
    return ReferenceSummary(histograms, means[:, 0], deviations, rows, observer.warnings)


def _summarise(
    classifier: Classifier, log_posteriors: Floats, inputs: Inputs, cells: Observations, sample: Ints
) -> tuple[Observations, Floats]:
    """The sample's observations, and all rows' (2, used columns, outputs) sums of parts and of squares."""
    rows = log_posteriors.shape[1]
    observed = cells | observe_vectors(classifier, inputs) | observe_scores(classifier, inputs, rows)
    with np.errstate(all="ignore"):
        sums = [
            (parts.sum(axis=2), np.square(parts).sum(axis=2))
            for _, parts in column_log_odds(classifier, inputs, rows)
        ]
        return {
            aspect: values.take(sample) if aspect.kind == "text" else values[sample]
            for aspect, values in observed.items()
        }, np.sum(sums, axis=0)


def _histogram(aspect: Aspect, variants: Sequence[Any]) -> ReferenceCounts:
    if aspect.kind == "text":
        return bins.of_texts(variants[0])
    if aspect.kind in ("topic", "novelty"):
        return (of_topics if aspect.kind == "topic" else of_novelty)(variants[0])
    return bins.of_levels(*variants) if aspect.kind in ("level", "best class") else bins.of_numbers(*variants)
