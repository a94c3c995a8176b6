"""Why a row got its prediction: its log-odds, term by term."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from oddsmith.classifier.features.terms import Source
from oddsmith.classifier.model import Classifier
from oddsmith.engine.arrays import Floats, finite_or_none
from oddsmith.engine.data import Inputs
from oddsmith.tabular.values.cells import as_cell


def explain_row(
    classifier: Classifier,
    row: Mapping[str, Any],
    inputs: Inputs,
    log_posteriors: Floats,
    chosen: int,
    most: int,
) -> dict[str, Any]:
    """The `most` largest terms of one row, before calibration. What is infinite is null.

    inputs: those of this row alone. log_posteriors: (classes,).
    """
    prior_shift = classifier.posterior.prior_shift
    scores = (classifier.decision_function(inputs, 1) + prior_shift)[:, 0]
    # A calibration may reorder the classes, and the best rival is the one that the posteriors show.
    likeliest = np.lexsort((-scores, -log_posteriors)).tolist()
    favoured = classifier.positive
    if favoured is None:
        favoured = chosen if chosen < len(scores) else likeliest[0]
    rival = likeliest[1] if likeliest[0] == favoured else likeliest[0]

    terms: dict[Source, float] = {}
    with np.errstate(invalid="ignore"):
        for feature in classifier.features:
            sources, by_class = feature.contributions(inputs, row)
            margins = by_class[:, favoured] - by_class[:, rival]
            for source, margin in zip(sources, margins.tolist(), strict=True):
                if classifier.columns[source.column].type == "vector":  # with its indicator of gaps
                    source = source._replace(is_vector=row.get(source.column) is not None)
                terms[source] = terms.get(source, 0) + margin
        log_odds = float(scores[favoured] - scores[rival])
        calibrated = float(log_posteriors[favoured] - log_posteriors[rival])
    ranked = sorted(terms.items(), key=lambda item: -abs(item[1]))
    explanation = {
        "for": classifier.classes[favoured],
        "against": classifier.classes[rival],
        "log_odds": finite_or_none(log_odds),
        "baseline": finite_or_none(log_odds - sum(terms.values())),
        "contributions": [
            _described(source, row) | {"log_odds": finite_or_none(size)} for source, size in ranked[:most]
        ],
        "rest": finite_or_none(sum((size for _, size in ranked[most:]), 0.0)),
    }
    if classifier.calibration is not None:
        explanation["calibrated_log_odds"] = finite_or_none(calibrated)
    if classifier.is_generative:
        log_joint = classifier.log_joint(inputs, 1) + prior_shift
        explanation["log_evidence"] = finite_or_none(float(np.logaddexp.reduce(log_joint[:, 0])))
    return explanation


def _described(source: Source, row: Mapping[str, Any]) -> dict[str, Any]:
    if source.is_vector:
        return {"feature": source.column, "value": None, "vector": True}
    value = as_cell(row.get(source.column)) if source.word is None else source.word
    pair = (
        {}
        if source.partner is None
        else {"with": source.partner, "with_value": as_cell(row.get(source.partner))}
    )
    return {"feature": source.column, "value": value, **pair}
