"""The columns that speak most for the label that a row was given."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from oddsmith.classifier.model import Classifier
from oddsmith.classifier.readers.base import Rows
from oddsmith.engine.arrays import Floats, Ints, tiles
from oddsmith.engine.data import Inputs, take_rows
from oddsmith.tabular.column_types.registry import type_of
from oddsmith.tabular.values.cells import as_cell

# A missing cell counts as its column's mean, whose margin is 0 but for rounding.
_NO_EVIDENCE = 1e-9


class Reasons(NamedTuple):
    """(rows, reasons) each, the largest first: indices of a model's columns, or -1; and log-odds."""

    columns: Ints
    log_odds: Floats


def find_reasons(
    classifier: Classifier, inputs: Inputs, log_posteriors: Floats, actions: Ints, most: int
) -> Reasons:
    """What each column adds to the label's log-odds against its best rival, before calibration, if above 0.

    A pair's interaction is shared equally. For an action that is no class, the likeliest class stands in.
    """
    classes, rows = log_posteriors.shape
    labels = np.where(actions < classes, actions, log_posteriors.argmax(axis=0))
    is_label = np.arange(classes)[:, None] == labels
    rivals = np.where(is_label, -np.inf, np.nan_to_num(log_posteriors)).argmax(axis=0)
    parts = [
        _largest(_margins(classifier, take_rows(inputs, tile), labels[tile], rivals[tile]), most)
        for tile in tiles(rows, classes * len(classifier.columns))
    ]
    return Reasons(*map(np.concatenate, zip(*parts, strict=True)))


@np.errstate(invalid="ignore")
def _margins(classifier: Classifier, inputs: Inputs, labels: Ints, rivals: Ints) -> Floats:
    """(columns, rows)"""
    places = {name: place for place, name in enumerate(classifier.columns)}
    margins, rows = np.zeros((len(places), len(labels))), np.arange(len(labels))
    for feature in classifier.features:
        scores = feature.effect.by_column(feature.transform(inputs))
        margins[[places[name] for name in feature.names]] += scores[:, labels, rows] - scores[:, rivals, rows]
    return margins


def _largest(margins: Floats, most: int) -> Reasons:
    by_row = np.where(margins > _NO_EVIDENCE, margins, 0).T
    columns = np.argsort(-by_row, axis=1, kind="stable")[:, :most]
    log_odds = np.take_along_axis(by_row, columns, axis=1)
    return Reasons(np.where(log_odds > 0, columns, -1), log_odds)


def as_json_reasons(classifier: Classifier, reasons: Reasons, rows: Rows) -> Iterator[list[dict[str, Any]]]:
    """For each row. What is infinite is null."""
    names = list(classifier.columns)
    compound = {name for name, column in classifier.columns.items() if not type_of(column).is_scalar}
    for row, columns, sizes in zip(rows, reasons.columns.tolist(), reasons.log_odds.tolist(), strict=True):
        found = [(names[column], size) for column, size in zip(columns, sizes, strict=True) if column >= 0]
        yield [
            {
                "feature": name,
                "value": None if name in compound else as_cell(row.get(name)),
                "log_odds": size if size < math.inf else None,
            }
            for name, size in found
        ]
