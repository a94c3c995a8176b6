"""An explanation splits one row's log-odds into contributions. Reasons name each row's strongest columns."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from oddsmith.classifier.model import Classifier
from oddsmith.classifier.readers.base import Rows
from oddsmith.classifier.terms.base import Contributor
from oddsmith.engine.arrays import Floats, Ints, finite_or_none, tiles
from oddsmith.engine.data import Inputs, take_rows
from oddsmith.tabular.column_types.registry import type_of
from oddsmith.tabular.values.cells import as_cell

# A missing value counts as its column's mean, whose evidence is 0 but for rounding.
_NO_EVIDENCE = 1e-9


def explain_row(
    classifier: Classifier,
    row: Mapping[str, Any],
    inputs: Inputs,
    log_posteriors: Floats,
    chosen: int,
    most: int,
) -> dict[str, Any]:
    """Explain one row by its `most` largest contributions, before calibration. An infinite value is None.

    `inputs` has only this row, and `log_posteriors` is (classes,).
    """
    prior_shift = classifier.posterior.prior_shift
    scores = (classifier.decision_function(inputs, 1) + prior_shift)[:, 0]
    # A calibration may reorder the classes, and the best rival is the one that the posteriors show.
    likeliest = np.lexsort((-scores, -log_posteriors)).tolist()
    favoured = classifier.positive
    if favoured is None:
        favoured = chosen if chosen < len(scores) else likeliest[0]
    rival = likeliest[1] if likeliest[0] == favoured else likeliest[0]

    margins: dict[Contributor, float] = {}
    with np.errstate(invalid="ignore"):
        for feature in classifier.features:
            for contributor, by_class in feature.contributions(inputs, row).items():
                # A vector and its indicator of missing values are one contribution.
                if classifier.columns[contributor.column].dimensions is not None:
                    contributor = contributor._replace(is_vector=row.get(contributor.column) is not None)
                margin = float(by_class[favoured] - by_class[rival])
                margins[contributor] = margins.get(contributor, 0) + margin
        log_odds = float(scores[favoured] - scores[rival])
        calibrated = float(log_posteriors[favoured] - log_posteriors[rival])
    ranked = sorted(margins.items(), key=lambda item: -abs(item[1]))
    explanation = {
        "for": classifier.classes[favoured],
        "against": classifier.classes[rival],
        "log_odds": finite_or_none(log_odds),
        "baseline": finite_or_none(log_odds - sum(margins.values())),
        "contributions": [
            _described(contributor, row) | {"log_odds": finite_or_none(size)}
            for contributor, size in ranked[:most]
        ],
        "rest": finite_or_none(sum((size for _, size in ranked[most:]), 0.0)),
    }
    if classifier.calibration is not None:
        explanation["calibrated_log_odds"] = finite_or_none(calibrated)
    if classifier.is_generative:
        log_joint = classifier.log_joint(inputs, 1) + prior_shift
        explanation["log_evidence"] = finite_or_none(float(np.logaddexp.reduce(log_joint[:, 0])))
    return explanation


def _described(contributor: Contributor, row: Mapping[str, Any]) -> dict[str, Any]:
    if contributor.is_vector:
        return {"feature": contributor.column, "value": None, "vector": True}
    value = as_cell(row.get(contributor.column)) if contributor.word is None else contributor.word
    found = {"feature": contributor.column, "value": value}
    if contributor.partner is not None:
        other = contributor.partner_word or as_cell(row.get(contributor.partner))
        found |= {"with": contributor.partner, "with_value": other}
    return found


class Reasons(NamedTuple):
    """Reasons are (rows, reasons) arrays, the strongest first. Index -1 means that a row has no more."""

    columns: Ints
    log_odds: Floats


def find_reasons(
    classifier: Classifier, inputs: Inputs, log_posteriors: Floats, actions: Ints, most: int
) -> Reasons:
    """Find the columns that add most to each label's log-odds against its best rival, before calibration.

    The two columns of an interaction share it equally. For an action that is no class, the likeliest class
    stands in.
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
    """Return each column's (columns, rows) evidence for the labels against the rivals."""
    places = {name: place for place, name in enumerate(classifier.columns)}
    margins, rows = np.zeros((len(places), len(labels))), np.arange(len(labels))
    for feature in classifier.features:
        scores = feature.effect.by_column(feature.transform(inputs))
        own = [places[name] for name in feature.term.columns]
        margins[own] += scores[:, labels, rows] - scores[:, rivals, rows]
    return margins


def _largest(margins: Floats, most: int) -> Reasons:
    by_row = np.where(margins > _NO_EVIDENCE, margins, 0).T
    columns = np.argsort(-by_row, axis=1, kind="stable")[:, :most]
    log_odds = np.take_along_axis(by_row, columns, axis=1)
    return Reasons(np.where(log_odds > 0, columns, -1), log_odds)


def as_json_reasons(classifier: Classifier, reasons: Reasons, rows: Rows) -> Iterator[list[dict[str, Any]]]:
    """Yield each row's reasons as JSON. An infinite value is None."""
    names = list(classifier.columns)
    compound = {name for name, column in classifier.columns.items() if not type_of(column).is_scalar}
    for row, columns, sizes in zip(rows, reasons.columns.tolist(), reasons.log_odds.tolist(), strict=True):
        found = [(names[column], size) for column, size in zip(columns, sizes, strict=True) if column >= 0]
        yield [
            {
                "feature": name,
                "value": None if name in compound else as_cell(row.get(name)),
                "log_odds": finite_or_none(size),
            }
            for name, size in found
        ]
