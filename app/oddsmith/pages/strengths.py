"""What a model leans on most, from what it stores: its dataset may be gone.

A feature's strength is the standard deviation, over the training rows, of what it adds to the log-odds;
with more classes, the root mean square of that over every pair of them. Unlike a coefficient it has no
units, so numbers, levels and text can be ranked together. The parts of one feature (its words; a number's
slope, bins and gaps) count as independent, which makes it an estimate where there are several.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from oddsmith.classifier.coefficients import CoefficientTable, coefficients
from oddsmith.classifier.generative import distributions
from oddsmith.classifier.predicting import Predictor
from oddsmith.classifier.readers.base import Reader
from oddsmith.classifier.readers.words import WordReader
from oddsmith.classifier.terms import Term, term_names
from oddsmith.classifier.trained import Classifier
from oddsmith.engine.arrays import Floats, Ints, divide_or_zero
from oddsmith.engine.families.categorical import SlotFamily
from oddsmith.engine.families.gaussian import Normal
from oddsmith.engine.families.words import WordFamily
from oddsmith.engine.statistics.moments import Moments

WORDS = 10

# Gauss-Hermite points and weights: exact for the variance of a quadratic in a normal variable.
_QUADRATURE = ((-math.sqrt(3), 1 / 6), (0.0, 2 / 3), (math.sqrt(3), 1 / 6))

Words = list[tuple[str, float]]
Pulls = tuple[list[Term], Floats, Ints]
"""Some terms, the variance that each gives to the log-odds, and the class that each favours."""


@dataclass(frozen=True)
class Strength:
    feature: str
    size: float
    lead: Term
    """The level, bin or word that does most; for a plain number, its higher values."""
    favours: str


Profile = tuple[list[Strength], dict[str, dict[str, Words]]]
# A large vocabulary takes seconds, so a profile is kept for as long as its model stays loaded.
_PROFILES: WeakKeyDictionary[Predictor, Profile] = WeakKeyDictionary()


def profile(predictor: Predictor) -> Profile:
    """The strongest features, and the most telling words."""
    if predictor not in _PROFILES:
        _PROFILES[predictor] = (
            _strongest_features(predictor.classifier),
            _telling_words(predictor.classifier, WORDS),
        )
    return _PROFILES[predictor]


def _strongest_features(classifier: Classifier) -> list[Strength]:
    model, layout = classifier.estimator.model, classifier.learned.layout
    parts: dict[str | None, list[tuple[float, Term, int]]] = defaultdict(list)
    with np.errstate(all="ignore"):
        for block, *fitted in zip(layout.feeds, model.families, model.statistics, model.scorers, strict=True):
            for terms, variances, favoured in _pulls(layout.readers[block], *fitted):
                for part in zip(variances.tolist(), terms, favoured.tolist(), strict=True):
                    parts[part[1].feature].append(part)
    strengths = []
    for feature in classifier.features:
        if variance := sum(part[0] for part in parts[feature.name]):
            _, lead, label = max(parts[feature.name], key=lambda part: part[0])
            strengths.append(Strength(feature.name, math.sqrt(variance), lead, classifier.classes[label]))
    return sorted(strengths, key=lambda strength: -strength.size)


def _pulls(reader: Reader, family: Any, statistics: Any, scorer: Any) -> Iterator[Pulls]:
    places, terms = term_names(reader, family, statistics)
    found: tuple[Floats, Floats]
    if isinstance(family, WordFamily):
        # A rare word's variance is about its mean count. Under tf-idf a row's squares add up to 1.
        counts = statistics.words.totals()
        rows = counts.sum() if family.adapts else statistics.lengths.count.sum()
        found = _variances(scorer.table, divide_or_zero(counts, rows)), scorer.table
    elif isinstance(family, SlotFamily):
        slots, counts = family.slots, statistics.totals()
        shares = divide_or_zero(counts, np.add.reduceat(counts, slots.starts)[slots.columns])
        finite = np.nan_to_num(scorer.table, neginf=0)
        gaps = scorer.table - np.add.reduceat(shares[:, None] * finite, slots.starts)[slots.columns]
        found = _variances(gaps, shares), gaps
    elif isinstance(scorer, Normal):
        found = _gaussian_variances(scorer, statistics), statistics.mean
    else:
        overall, linear = statistics.pooled(), scorer.coefficients()
        absent = divide_or_zero(overall.missing, overall.count + overall.missing).ravel()
        # Scaled first, since the square of a weight or of a deviation alone may overflow.
        steps = np.where(overall.varies, linear.weights * overall.deviation, 0)
        found = _variances(steps, 1 - absent), steps
        if linear.if_missing is not None:
            absences = [Term.absence(column.name) for column in reader.columns]
            yield absences, _variances(linear.if_missing, absent * (1 - absent)), linear.if_missing.argmax(1)
    yield terms, found[0][places], found[1][places].argmax(axis=1)


def _variances(scores: Floats, shares: Floats) -> Floats:
    """Each term's share x the mean squared difference of its scores, over the pairs of classes."""
    spread = np.nan_to_num(2 * scores.var(axis=1, ddof=1), nan=np.inf, posinf=np.inf)
    return np.where(shares > 0, shares * spread, 0)


def _gaussian_variances(normal: Normal, by_class: Moments) -> Floats:
    """Its scores are quadratic, so they are averaged over each class's own normal distribution."""
    shares = divide_or_zero(by_class.count, (by_class.count + by_class.missing).sum(axis=1, keepdims=True))
    mean, squares = np.zeros_like(shares), np.zeros(len(shares))
    for label in range(shares.shape[1]):
        for distance, weight in _QUADRATURE:
            numbers = by_class.mean[:, [label]] + distance * by_class.deviation[:, [label]]
            scores = normal.contributions(numbers)[1]
            mean += weight * shares[:, [label]] * scores
            squares += _variances(scores, weight * shares[:, label])
    return np.maximum(squares - _variances(mean, np.ones(len(mean))), 0)


def _telling_words(classifier: Classifier, most: int) -> dict[str, dict[str, Words]]:
    """By text feature and class: the log-ratios of `/distributions`, or the weights of `/coefficients`."""
    readers = classifier.learned.layout.readers
    texts = {reader.columns[0].name for reader in readers if isinstance(reader, WordReader)}
    if not texts:
        return {}
    if not classifier.is_naive_bayes:
        table = coefficients(classifier)
        return {text: _heaviest_words(table, text, classifier.classes, most) for text in texts}
    return {
        feature["name"]: {
            label: [(word["word"], word["log_ratio"] or math.inf) for word in parameters["words"]]
            for label, parameters in feature["classes"].items()
        }
        for feature in distributions(classifier, most)["features"]
        if feature["name"] in texts
    }


def _heaviest_words(
    table: CoefficientTable, text: str, classes: Sequence[str], most: int
) -> dict[str, Words]:
    places = np.flatnonzero([term.feature == text and not term.missing for term in table.terms])
    shown = dict(zip(table.classes, table.weights[places].T, strict=True))
    heaviest = {}
    for label in classes:
        weights = shown[label] if label in shown else -shown[table.classes[0]]
        best = [at for at in np.argsort(-weights)[:most] if weights[at] > 0]
        heaviest[label] = [(table.terms[places[at]].level or "", float(weights[at])) for at in best]
    return heaviest
