"""This module finds the words that most favour each class."""

import math
import re
import string
from collections import Counter
from collections.abc import Sequence
from typing import Any, TypeAlias, cast

import numpy as np

from oddsmith.classifier.inspection.coefficients import CoefficientTable, coefficients
from oddsmith.classifier.inspection.generative import distributions
from oddsmith.classifier.model import Classifier
from oddsmith.classifier.readers.tokens import as_characters
from oddsmith.classifier.terms.words import BagTerm, WordFeature
from oddsmith.engine.effects import WordEffect
from oddsmith.tabular.values.cells import UNSPACED

Words: TypeAlias = list[tuple[str, float]]

_FEW_TEXTS, _MOST_CANDIDATES = 200, 2000
_VAST = 1e300  # This stands for an infinite score, so that two of them differ by 0.
_UNSPACED = re.compile(f"[{UNSPACED}]")
_UNSPACED_PAIR = re.compile(f"(?=([{UNSPACED}]{{2}}))")
# A word is what stands between spaces, less the punctuation at its ends. So it keeps any combining marks.
_EDGE = rf"[^\s{UNSPACED}{re.escape(string.punctuation)}]"
_WORD = re.compile(rf"{_EDGE}(?:[^\s{UNSPACED}]{{0,40}}{_EDGE})?")


def read_by_characters(classifier: Classifier) -> dict[str, WordFeature]:
    """Map each text that the model reads only as character n-grams to the feature that does so."""
    bags = [each for each in classifier.features if isinstance(each, WordFeature)]
    has_words = {each.term.columns for each in bags if getattr(each.term, "tokens", None) != "characters"}
    return {each.term.columns[0]: each for each in bags if each.term.columns not in has_words}


def top_words(classifier: Classifier, most: int) -> dict[str, dict[str, Words]]:
    """Return each text's top words, and each sparse column's top names, for each class.

    Naive Bayes ranks them by their log-ratios, and a regression by their weights. A text that is
    `read_by_characters` is left out, since the model holds none of its words.
    """
    read_by_words = {term.columns[0] for term in classifier.spec.terms if isinstance(term, BagTerm)}
    read_by_words -= read_by_characters(classifier).keys()
    texts = [name for name in classifier.columns if name in read_by_words]
    if not texts:
        return {}
    if classifier.is_generative:
        by_name = {each["name"]: each["classes"] for each in distributions(classifier, most)["features"]}
        return {text: {label: _by_log_ratio(own) for label, own in by_name[text].items()} for text in texts}
    table = coefficients(classifier)
    return {text: _by_weight(table, text, classifier.classes, most) for text in texts}


def top_words_among(
    feature: WordFeature, texts: Sequence[str], classes: Sequence[str], most: int
) -> dict[str, Words]:
    """Return the words of these texts whose character n-grams most favour each class.

    Each word is scored as a text of its own. Its figure is the class's score less the best other class's.
    """
    rows_with = Counter(word for text in texts for word in dict.fromkeys(_words_in(text)))
    # A word of one row is as likely a slip or an id, unless the texts are too few for words to repeat.
    least = 2 if len(texts) > _FEW_TEXTS else 1
    words = [word for word, rows in rows_with.most_common(_MOST_CANDIDATES) if rows >= least]
    cells = [{feature.term.columns[0]: word if _UNSPACED.match(word) else f" {word} "} for word in words]
    counts = feature.encode(feature.reader.from_rows(cells)).counts
    scores = np.maximum(counts @ cast(WordEffect, feature.effect).table, -_VAST)  # (words, classes)
    margins = scores.max(axis=1) - np.partition(scores, -2, axis=1)[:, -2]
    found: dict[str, Words] = {label: [] for label in classes}
    for at in np.argsort(-margins, kind="stable").tolist():
        if margins[at] > 0 and len(own := found[classes[scores[at].argmax()]]) < most:
            own.append((words[at], float(margins[at]) if margins[at] < _VAST / 2 else math.inf))
    return found


def _words_in(text: str) -> list[str]:
    """List a text's words. In a script with no spaces, each two neighbouring characters count as one."""
    lowered = as_characters(text)
    return [*_WORD.findall(lowered), *_UNSPACED_PAIR.findall(lowered)]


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
