"""Features are fitted to the training rows of all the splits in one pass over the data.

A stateless feature is summarised once for each fold, and a split's statistics are a merge of its folds'. A
stateful feature encodes the rows differently in each split, and so is summarised once for each split.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache, partial, reduce
from itertools import starmap
from typing import Any, TypeAlias

import numpy as np

from oddsmith.classifier.terms.base import AnyFeature, Features
from oddsmith.engine.arrays import Bools, Floats, Ints
from oddsmith.engine.data import Inputs
from oddsmith.engine.folds import Folds
from oddsmith.engine.partitions import Examples
from oddsmith.engine.statistics.grouping import Grouping, by_split

# This maps a feature's index to an item for each split if the feature is stateful, and else to a single item.
_ByFeature: TypeAlias = dict[int, list[Any]]


def fit_features(features: Features, examples: Examples, folds: Folds, *, by_class: bool) -> list[Features]:
    """Return each split's features, with their encodings and statistics.

    The statistics have a group for each class if `by_class` is set, and else one group.
    """
    groups = examples.class_count if by_class else 1
    encodings = {place: [feature] for place, feature in enumerate(features)}
    encodings |= _fit_encodings(features, examples, folds)
    step = partial(_summarise_partition, encodings, folds.training_mask(), groups)
    statistics = reduce(_merged, examples.map(step, folds.ids, examples.labels, examples.weights))
    fitted = []
    for place, feature in enumerate(features):
        if feature.is_stateful:
            pairs = zip(encodings[place], statistics[place], strict=True)
            fitted.append([replace(each, statistics=own) for each, own in pairs])
        else:
            (by_fold,) = statistics[place]
            fitted.append([replace(feature, statistics=own) for own in by_split(by_fold, folds, groups)])
    return [tuple(each[split] for each in fitted) for split in range(len(folds.splits))]


def _fit_encodings(features: Features, examples: Examples, folds: Folds) -> _ByFeature:
    """Fit each stateful feature's encoding to each split."""
    stateful = {place: feature for place, feature in enumerate(features) if feature.is_stateful}
    if not stateful:
        return {}
    step = partial(_encoding_statistics, stateful, folds.count)
    statistics = reduce(_merged, examples.map(step, folds.ids, examples.weights))
    return {
        place: [stateful[place].fit_encoding(own) for own in by_split(by_fold, folds, 1)]
        for place, (by_fold,) in statistics.items()
    }


def _encoding_statistics(
    features: Mapping[int, AnyFeature], folds: int, inputs: Inputs, fold_ids: Ints, weights: Floats | None
) -> _ByFeature:
    by_fold = Grouping.of(fold_ids, folds, weights)
    return {
        place: [feature.encoding_statistics(inputs[feature.reader.key], by_fold)]
        for place, feature in features.items()
    }


def _summarise_partition(
    encodings: _ByFeature,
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

    def summarise(split: int, feature: AnyFeature) -> Any:
        grouping = training_rows(split) if feature.is_stateful else by_fold
        return feature.summarise(feature.transform(inputs), grouping)

    by_fold = Grouping.by_fold(fold_ids, training_mask.shape[1] - 1, labels, groups, weights)
    return {place: list(starmap(summarise, enumerate(own))) for place, own in encodings.items()}


def _merged(totals: _ByFeature, more: _ByFeature) -> _ByFeature:
    return {
        place: [total.merge(other) for total, other in zip(own, more[place], strict=True)]
        for place, own in totals.items()
    }
