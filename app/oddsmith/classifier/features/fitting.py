"""Fitting features to the training rows of every split, in one pass and not a pass for each split.

A stateless feature is summarised once for each fold, and a split's statistics are a merge of its folds'.
A stateful one encodes the rows in another way in each split, and so is summarised once for each split.
"""

from dataclasses import replace
from functools import cache, partial, reduce
from typing import Any, TypeAlias

import numpy as np

from oddsmith.classifier.features.base import AnyFeature, Features
from oddsmith.engine.arrays import Bools, Floats, Ints
from oddsmith.engine.data import Inputs
from oddsmith.engine.examples import Examples
from oddsmith.engine.folds import Folds
from oddsmith.engine.partitions import Partitions
from oddsmith.engine.statistics.grouping import Grouping
from oddsmith.engine.statistics.splits import by_split

# For each feature, a list of its statistics.
_ByFeature: TypeAlias = list[list[Any]]


def fit_features(features: Features, examples: Examples, folds: Folds, *, by_class: bool) -> list[Features]:
    """For each split, the features with its encodings and statistics: a group for each class, or just one."""
    groups = examples.class_count if by_class else 1
    encoded = _fit_encodings(features, examples, folds)
    step = partial(_summarise_partition, encoded, folds.training_mask(), groups)
    totals = _merged(examples.map(step, folds.ids, examples.labels, examples.weights))
    fitted = []
    for feature, versions, found in zip(features, encoded, totals, strict=True):
        if feature.is_stateful:
            fitted.append([replace(own, statistics=each) for own, each in zip(versions, found, strict=True)])
        else:
            fitted.append([replace(feature, statistics=each) for each in by_split(found[0], folds, groups)])
    return [tuple(versions[split] for versions in fitted) for split in range(len(folds.splits))]


def _fit_encodings(features: Features, examples: Examples, folds: Folds) -> list[list[AnyFeature]]:
    """For each feature, its version for each split if it is stateful, and else only itself."""
    if not any(feature.is_stateful for feature in features):
        return [[feature] for feature in features]
    step = partial(_encoding_statistics, features, folds.count)
    totals = _merged(examples.map(step, folds.ids, examples.weights))
    return [
        [feature.fit_encoding(each) for each in by_split(found[0], folds, 1)] if found else [feature]
        for feature, found in zip(features, totals, strict=True)
    ]


def _encoding_statistics(
    features: Features, folds: int, inputs: Inputs, fold_ids: Ints, weights: Floats | None
) -> _ByFeature:
    by_fold = Grouping.of(fold_ids, folds, weights)
    return [
        [feature.encoding_statistics(inputs[feature.reader.key], by_fold)] if feature.is_stateful else []
        for feature in features
    ]


def _summarise_partition(
    encoded: list[list[AnyFeature]],
    training_mask: Bools,
    groups: int,
    inputs: Inputs,
    fold_ids: Ints,
    labels: Ints,
    weights: Floats | None,
) -> _ByFeature:
    @cache
    def training_rows(split: int) -> Grouping:
        return Grouping.by_fold(np.where(training_mask[split][fold_ids], 0, -1), 1, labels, groups, weights)

    by_fold = Grouping.by_fold(fold_ids, training_mask.shape[1] - 1, labels, groups, weights)
    return [
        [
            own.summarise(own.transform(inputs), training_rows(split) if own.is_stateful else by_fold)
            for split, own in enumerate(versions)
        ]
        for versions in encoded
    ]


def _merged(partitions: Partitions[_ByFeature]) -> _ByFeature:
    def merge(totals: _ByFeature, more: _ByFeature) -> _ByFeature:
        return [[a.merge(b) for a, b in zip(*pair, strict=True)] for pair in zip(totals, more, strict=True)]

    return reduce(merge, partitions)
