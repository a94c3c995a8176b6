"""Naive Bayes as a model of the data: its distributions, and rows drawn from them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from oddsmith.classifier.readers.base import Reader
from oddsmith.classifier.rules import find_label
from oddsmith.classifier.terms import term_names
from oddsmith.classifier.trained import Classifier
from oddsmith.engine.arrays import Floats, Ints, log_or_minus_infinity
from oddsmith.engine.families.absence import Absence
from oddsmith.engine.families.numbers import NumberDistribution
from oddsmith.engine.families.presence import WordChances
from oddsmith.engine.families.words import WordFamily
from oddsmith.engine.model import Model
from oddsmith.errors import InvalidInputError, TooLargeError, listed, quoted

MAX_SAMPLED_VALUES = 5_000_000
MOST_LEVELS_SHOWN = 1000

Parameters = dict[str, Any]


def distributions(classifier: Classifier, words: int) -> dict[str, Any]:
    """For text, the `words` that tell most for each class."""
    _require_naive_bayes(classifier, "distributions", "See its coefficients.")
    model, layout = classifier.estimator.model, classifier.learned.layout
    found: dict[str, list[Parameters]] = {
        name: [{} for _ in classifier.classes] for name in classifier.columns
    }
    for position, block in enumerate(layout.feeds):
        for name, label, parameters in _parameters(layout.readers[block], model, position, words):
            found[name][label] |= parameters
    priors = np.exp(classifier.estimator.posterior.log_priors[:, 0]).tolist()
    return {
        "priors": dict(zip(classifier.classes, priors, strict=True)),
        "features": [
            {**vars(feature), "classes": dict(zip(classifier.classes, found[feature.name], strict=True))}
            for feature in classifier.features
        ],
    }


def _parameters(
    reader: Reader, model: Model, position: int, words: int
) -> Iterator[tuple[str, int, Parameters]]:
    family, class_weights = model.families[position], model.class_weights
    distribution: Any = model.scorers[position]
    places, terms = term_names(reader, family, model.statistics[position])
    for label in range(len(class_weights)):
        if isinstance(distribution, NumberDistribution):
            named = {
                "missing" if isinstance(family, Absence) else name: values
                for name, values in distribution.parameters().items()
            }
            for place, term in zip(places, terms, strict=True):
                yield (
                    term.feature or "",
                    label,
                    {name: float(values[place, label, 0]) for name, values in named.items()},
                )
        elif isinstance(family, WordFamily):
            telling = _telling_words(distribution, places, class_weights, label, words)
            yield (
                reader.columns[0].name,
                label,
                {"words": [{"word": terms[at].level, **rest} for at, rest in telling]},
            )
        else:
            by_column: dict[str, Parameters] = {column.name: {"levels": {}} for column in reader.columns}
            for term, share in zip(terms, np.exp(distribution.table[places, label]).tolist(), strict=True):
                own = by_column[term.feature or ""]
                if term.missing:
                    own["missing"] = share
                else:
                    own["levels"][term.level] = share
            for name, own in by_column.items():
                yield name, label, own | {"levels": _likeliest(own["levels"])}


def _likeliest(levels: dict[str, float]) -> dict[str, float]:
    if len(levels) <= MOST_LEVELS_SHOWN:
        return levels
    return dict(sorted(levels.items(), key=lambda item: -item[1])[:MOST_LEVELS_SHOWN])


def _telling_words(
    distribution: Any, places: Ints, class_weights: Floats, label: int, most: int
) -> Iterator[tuple[int, Parameters]]:
    """By the log of how much likelier a word is in this class than in the others together."""
    chances = (
        distribution.chances[places]
        if isinstance(distribution, WordChances)
        else np.exp(distribution.table[places])
    )
    others = class_weights * (np.arange(len(class_weights)) != label)
    own, elsewhere = chances[:, label], chances @ (others / (others.sum() or 1))
    with np.errstate(invalid="ignore"):
        ratios = log_or_minus_infinity(own) - log_or_minus_infinity(elsewhere)
    for at in np.lexsort((-own, -ratios))[:most].tolist():
        if ratios[at] > 0:
            yield (
                at,
                {"probability": float(own[at]), "log_ratio": float(ratios[at]) if elsewhere[at] else None},
            )


def sample(classifier: Classifier, count: int, label: str | None, seed: int | None) -> list[dict[str, Any]]:
    _require_naive_bayes(classifier, "samples", "Train Naive Bayes on the same dataset.")
    _limit_size(classifier, count)
    random, classes = np.random.default_rng(seed), classifier.classes
    if label is None:
        labels = random.choice(len(classes), count, p=np.exp(classifier.estimator.posterior.log_priors[:, 0]))
    elif (chosen := find_label(label, classes)) is None:
        raise InvalidInputError("unknown_class", f'"class" is {quoted(label)}. Use one of {listed(classes)}.')
    else:
        labels = np.full(count, chosen)
    rows = [{**dict.fromkeys(classifier.columns), classifier.target.name: classes[each]} for each in labels]
    for each in np.unique(labels).tolist():
        own = [rows[at] for at in np.flatnonzero(labels == each)]
        for name, cells in _draw(classifier, each, len(own), random).items():
            for row, cell in zip(own, cells, strict=True):
                row[name] = cell
    return rows


def _draw(
    classifier: Classifier, label: int, count: int, random: np.random.Generator
) -> dict[str, list[Any]]:
    model, layout, columns = classifier.estimator.model, classifier.learned.layout, dict[str, list[Any]]()
    distribution: Any
    for block, family, statistics, distribution in zip(
        layout.feeds, model.families, model.statistics, model.scorers, strict=True
    ):
        reader, drawn = layout.readers[block], distribution.sample(label, count, random)
        if isinstance(family, Absence):
            for column, gaps, has_any in zip(reader.columns, drawn, statistics.high.max(axis=1), strict=True):
                cells = zip(columns[column.name], gaps * has_any, strict=True)
                columns[column.name] = [None if is_gap else cell for cell, is_gap in cells]
        else:
            cells_by_column = reader.to_cells(family.decode(drawn, random))
            columns |= {
                column.name: cells for column, cells in zip(reader.columns, cells_by_column, strict=True)
            }
    return columns


def _limit_size(classifier: Classifier, count: int) -> None:
    summary = classifier.learned.summary
    pairs = zip(summary.families, summary.statistics, strict=True)
    words = sum(
        statistics.lengths.mean.max() for family, statistics in pairs if isinstance(family, WordFamily)
    )
    most = int(MAX_SAMPLED_VALUES // (len(classifier.columns) + words + 1)) or 1
    if count > most:
        raise TooLargeError(
            "too_many_rows", f'This model\'s rows are large. Set "count" to {most:,} or fewer.'
        )


def _require_naive_bayes(classifier: Classifier, wanted: str, advice: str) -> None:
    if not classifier.is_naive_bayes:
        raise InvalidInputError(
            "not_generative",
            f"Logistic regression does not model the features, so it has no {wanted}. {advice}",
        )
