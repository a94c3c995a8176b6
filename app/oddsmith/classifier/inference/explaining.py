"""Why a row got its prediction: its log-odds, term by term."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from oddsmith.classifier.features.terms import Source
from oddsmith.classifier.model import Classifier
from oddsmith.engine.arrays import Floats
from oddsmith.engine.data import Inputs, take_rows
from oddsmith.tabular.values.nested import as_cell


def explain_row(
    classifier: Classifier, row: Mapping[str, Any], inputs: Inputs, at: int, chosen: int, most: int
) -> dict[str, Any]:
    """The `most` largest terms of row `at`, before calibration. What is infinite is null."""
    prior_shift, own = classifier.posterior.prior_shift, take_rows(inputs, np.array([at]))
    scores = (classifier.decision_function(own, 1) + prior_shift)[:, 0]
    favoured = classifier.positive
    if favoured is None:
        favoured = chosen if chosen < len(scores) else int(scores.argmax())
    others = np.delete(np.arange(len(scores)), favoured)
    rival = int(others[scores[others].argmax()])

    terms: dict[Source, float] = {}
    with np.errstate(invalid="ignore"):
        for term, by_class in _contributions(classifier, own):
            terms[term] = terms.get(term, 0) + float(by_class[favoured] - by_class[rival])
        log_odds = float(scores[favoured] - scores[rival])
    ranked = sorted(terms.items(), key=lambda item: -abs(item[1]))
    explanation = {
        "for": classifier.classes[favoured],
        "against": classifier.classes[rival],
        "log_odds": _finite(log_odds),
        "baseline": _finite(log_odds - sum(terms.values())),
        "contributions": [
            _described(source, row) | {"log_odds": _finite(size)} for source, size in ranked[:most]
        ],
        "rest": _finite(sum((size for _, size in ranked[most:]), 0.0)),
    }
    if classifier.is_generative:
        log_joint = classifier.log_joint(own, 1) + prior_shift
        explanation["log_evidence"] = _finite(float(np.logaddexp.reduce(log_joint[:, 0])))
    return explanation


def _contributions(classifier: Classifier, row: Inputs) -> Iterator[tuple[Source, Floats]]:
    """Each column or word that gave evidence, with its score for every class."""
    for feature in classifier.features:
        terms, scores = feature.effect.contributions(feature.transform(row))
        counts = scores.any(axis=1)
        yield from zip(feature.term_sources(terms[counts]), scores[counts], strict=True)


def _described(source: Source, row: Mapping[str, Any]) -> dict[str, Any]:
    value = as_cell(row.get(source.column)) if source.word is None else source.word
    pair = (
        {}
        if source.partner is None
        else {"with": source.partner, "with_value": as_cell(row.get(source.partner))}
    )
    return {"feature": source.column, "value": value, **pair}


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None
