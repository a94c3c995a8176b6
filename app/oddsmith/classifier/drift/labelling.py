"""This module reads the labels and the weights of the rows in a drift check."""

from typing import Literal, TypeAlias

import numpy as np

from oddsmith.classifier.inference.alignment import aligned
from oddsmith.classifier.inference.matching import match_columns
from oddsmith.classifier.model import Classifier
from oddsmith.classifier.readers.numbers import read_numbers
from oddsmith.classifier.table import Table
from oddsmith.classifier.task.checks import MAX_WEIGHT
from oddsmith.classifier.task.frequency_tables import observation_weight
from oddsmith.classifier.task.targets import MAX_CLASSES, Labels, read_labels
from oddsmith.classifier.validation.weighting import filled_column
from oddsmith.engine.arrays import Floats, Ints, divide_or_zero
from oddsmith.engine.drift import count_in_bins
from oddsmith.errors import DataWarning, listed
from oddsmith.tabular.names import find_name

WeightedSides: TypeAlias = Literal["both", "reference", "neither"]
"""This says whose weights count: the later rows' and the reference's, only the reference's, or nobody's."""

# Weights or priors that raise the rarest class's share by this factor are taken for costs, and describe no
# population.
_EVENED_OUT = 1.5
# A period whose rows all have weight 0 still needs a histogram.
_LEAST_WEIGHTS = np.array([[1e-9], [1e-18]])


def no_labels(classifier: Classifier, table: Table) -> Labels:
    codes = np.full(sum(table.partition_sizes), -1, np.int8)
    return Labels(classifier.target, list(classifier.classes), codes)


def find_labels(classifier: Classifier, table: Table) -> tuple[Labels, list[DataWarning]]:
    """Read the rows' labels. If none of them is a class of the model, they all count as missing.

    The warnings count unknown labels and never quote them, since a check is kept after its rows are deleted.
    """
    table = aligned(table, classifier, needs_target=True)
    target, classes = classifier.target, classifier.classes
    if find_name(target.name, [column.name for column in table.columns]) is None:
        return no_labels(classifier, table), []
    labels = read_labels(table, target.name, classes, target, most=None)
    if len(labels.classes) > (most := len(classes) + MAX_CLASSES):
        # The confusion matrix must stay small, so any further labels share the last code.
        labels = Labels(labels.column, labels.classes[:most], np.minimum(labels.codes, most - 1))
    labelled, unseen = (np.count_nonzero(labels.codes >= least) for least in (0, len(classes)))
    if not unseen:
        return labels, []
    found = f"{unseen:,} of {labelled:,} labels are none of the model's classes, {listed(classes)}"
    if unseen < labelled:
        return labels, [
            DataWarning("unseen_label", f"{found}. Their rows count as errors.", labels.column.name)
        ]
    message = f"{found}, so there are no metrics. Label the rows as its training rows were."
    return no_labels(classifier, table), [DataWarning("unseen_label", message, labels.column.name)]


def find_weights(classifier: Classifier, table: Table, labels: Ints) -> Floats | None:
    """Return the (2, rows) weights and their variances, or None unless every row has a valid weight.

    Equal weights count as none: recorded traffic gives 1 to each row that was sent without one.
    A table of counts is weighted by its observations, and any other table's weights have a mean of 1.
    """
    column = filled_column(table, classifier.recipe.weight_column or None)
    if column is None or column.type != "number":
        return None
    weights = read_numbers(table, column)
    if not 0 <= weights.min() < weights.max() <= MAX_WEIGHT:
        return None
    features = list(match_columns(table, classifier.columns)[0].values())
    ignored = {classifier.target.name, column.name}
    unit = observation_weight(table, np.maximum(labels, 0).astype(np.int32), weights, features, ignored)
    weights = weights / (unit or weights.mean())
    return np.array([weights, weights if unit else weights**2])


def reference_weightings(
    classifier: Classifier, table: Table, labels: Ints, weighted: WeightedSides
) -> list[Floats | None]:
    """Return one or two weightings of the reference. Later rows that match either have not drifted.

    The first weights the reference as the later rows will be weighted. The second applies the model's weights
    and priors, which may describe the real population, as when a common class was downsampled. The second is
    dropped if it balances the classes, or a surge of the rare class would look normal.
    """
    weights = None if weighted == "neither" else find_weights(classifier, table, labels)
    first, priors = weights if weighted == "both" else None, classifier.posterior.priors
    if weights is first and priors is None:
        return [first]
    classes, second = len(classifier.classes), np.ones((2, len(labels))) if weights is None else weights
    codes = np.where(labels < classes, labels, -1)

    def frequencies(own: Floats | None) -> Floats:
        counts = count_in_bins(np.zeros(len(codes), int), codes, (1, classes), own)[0, 0]
        return divide_or_zero(counts, counts.sum())

    if priors is not None:
        factors = np.append(divide_or_zero(priors[:, 0], frequencies(second)), 1)[codes]
        second = second * [factors, factors**2]
    before, after = frequencies(first), frequencies(second)
    is_evened = after[before > 0].min(initial=1) > _EVENED_OUT * before[before > 0].min(initial=1)
    return [first] if is_evened else [first, second]


def positive_weights(weights: Floats | None) -> Floats | None:
    return None if weights is None else np.maximum(weights, _LEAST_WEIGHTS)


def weights_of(weights: Floats | None, rows: Ints | slice) -> Floats | None:
    return None if weights is None else weights[:, rows]
