"""Scoring each split's test rows with the classifier that the split trained."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from oddsmith.classifier.additive import AdditiveModel
from oddsmith.engine.arrays import Floats, Ints
from oddsmith.engine.data import Inputs, fingerprints, take_rows
from oddsmith.engine.folds import Folds
from oddsmith.engine.partitions import Examples
from oddsmith.engine.statistics.grouping import Grouping


@dataclass(frozen=True)
class FoldScores:
    """The rows that were tested, in order, with each one's split and (classes, rows) log-posteriors."""

    rows: Ints
    splits: Ints
    log_posteriors: Floats
    fingerprints: Ints


def score_test_rows(
    examples: Examples, folds: Folds, models: Sequence[AdditiveModel], *, fingerprint: bool = False
) -> FoldScores:
    splits = folds.testing_splits()
    scores, prints = zip(*examples.map(partial(_score_partition, models, fingerprint), splits), strict=True)
    rows = np.flatnonzero(splits >= 0)
    return FoldScores(rows, splits[rows], np.concatenate(scores, axis=1), np.concatenate(prints))


def _score_partition(
    models: Sequence[AdditiveModel], fingerprint: bool, inputs: Inputs, splits: Ints
) -> tuple[Floats, Ints]:
    """The test rows' log-posteriors and, while the data is at hand, every row's fingerprint."""
    scores = np.empty((len(models[0].class_counts), len(splits)))
    # Sorted once, since picking out each split's rows would sweep the whole partition every time.
    by_split = Grouping.of(splits, len(models))
    ordered = take_rows(inputs, by_split.order)
    for model, (start, stop) in zip(models, pairwise(by_split.bounds), strict=True):
        if stop > start:
            own = take_rows(ordered, slice(start, stop))
            scores[:, by_split.order[start:stop]], _ = model.log_posteriors(own, stop - start)
    prints = fingerprints(inputs, len(splits)) if fingerprint else np.empty(0, np.int64)
    return scores.compress(splits >= 0, axis=1), prints
