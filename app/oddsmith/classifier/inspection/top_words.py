"""This module finds the words that most favour each class."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from oddsmith.classifier.inspection.coefficients import CoefficientTable, coefficients
from oddsmith.classifier.inspection.generative import distributions
from oddsmith.classifier.model import Classifier
from oddsmith.classifier.terms.words import BagTerm

Words: TypeAlias = list[tuple[str, float]]


def top_words(classifier: Classifier, most: int) -> dict[str, dict[str, Words]]:
    """Return each text's top words, and each sparse column's top names, for each class.

    Naive Bayes ranks them by their log-ratios, and a regression by their weights.
    """
    read_by_words = {term.columns[0] for term in classifier.spec.terms if isinstance(term, BagTerm)}
    texts = [name for name in classifier.columns if name in read_by_words]
    if not texts:
        return {}
    if classifier.is_generative:
        by_name = {each["name"]: each["classes"] for each in distributions(classifier, most)["features"]}
        return {text: {label: _by_log_ratio(own) for label, own in by_name[text].items()} for text in texts}
    table = coefficients(classifier)
    return {text: _by_weight(table, text, classifier.classes, most) for text in texts}


def _by_log_ratio(parameters: dict[str, Any]) -> Words:
    return [(word["word"], word["log_ratio"] or math.inf) for word in parameters["words"]]


def _by_weight(table: CoefficientTable, text: str, classes: Sequence[str], most: int) -> dict[str, Words]:
    own = ((at, named) for at, named in enumerate(table.names) if named.feature == text)
    words = [at for at, named in own if named.level is not None and not (named.missing or named.characters)]
    by_class = dict(zip(table.classes, table.weights[words].T, strict=True))
    found = {}
    for label in classes:
        # With two classes, the table has only the positive one's weights.
        weights = by_class[label] if label in by_class else -by_class[table.classes[0]]
        best = [at for at in np.argsort(-weights)[:most] if weights[at] > 0]
        found[label] = [(table.names[words[at]].level or "", float(weights[at])) for at in best]
    return found
