"""This module describes a Naive Bayes model's distributions by class, and samples new rows from them."""

from typing import Any

import numpy as np

from oddsmith.classifier.model import Classifier
from oddsmith.classifier.recipe.rules import require_label
from oddsmith.classifier.terms.generative import Cells, GenerativeFeatures, as_generative
from oddsmith.errors import InvalidInputError, TooLargeError
from oddsmith.tabular.schema import row_width

MAX_SAMPLED_VALUES = 5_000_000


def distributions(classifier: Classifier, words: int) -> dict[str, Any]:
    """Describe each column's distribution in each class. `words` limits the top words shown for a text."""
    classes = classifier.classes
    found: dict[str, dict[str, Any]] = {name: {label: {} for label in classes} for name in classifier.columns}
    for feature in _generative_features(classifier, "distributions", "See its coefficients."):
        for name, label, parameters in feature.parameters(classifier.class_counts, words):
            found[name][classes[label]] |= parameters
    priors = np.exp(classifier.posterior.log_priors[:, 0]).tolist()
    return {
        "priors": dict(zip(classes, priors, strict=True)),
        "features": [
            {"name": name, "family": family, "classes": found[name]}
            for name, family in classifier.used_columns.items()
        ],
    }


def _generative_features(classifier: Classifier, wanted: str, advice: str) -> GenerativeFeatures:
    if not classifier.is_generative:
        raise InvalidInputError(
            "not_generative",
            f"Logistic regression does not model the features, so it has no {wanted}. {advice}",
        )
    return as_generative(classifier.features)


def sample(classifier: Classifier, count: int, label: str | None, seed: int | None) -> list[dict[str, Any]]:
    """Draw rows of the class `label`, or of classes drawn from the priors."""
    features = _generative_features(classifier, "samples", "Train Naive Bayes on the same dataset.")
    values_a_row = row_width(classifier.columns.values()) + sum(each.words_per_sample() for each in features)
    if count > (most := int(MAX_SAMPLED_VALUES // (values_a_row + 1)) or 1):
        raise TooLargeError(
            "too_many_rows", f'This model\'s rows are large. Set "count" to {most:,} or fewer.'
        )
    random, classes = np.random.default_rng(seed), classifier.classes
    if label is None:
        labels = random.choice(len(classes), count, p=np.exp(classifier.posterior.log_priors[:, 0]))
    else:
        labels = np.full(count, require_label(label, classes, "class"))
    rows = [{**dict.fromkeys(classifier.columns), classifier.target.name: classes[each]} for each in labels]
    for each in np.unique(labels).tolist():
        own = [rows[at] for at in np.flatnonzero(labels == each)]
        drawn: Cells = {}
        for feature in features:
            drawn |= feature.sample(each, len(own), random, drawn)
        for name, cells in drawn.items():
            for row, cell in zip(own, cells, strict=True):
                row[name] = cell
    return rows
