"""What a model leans on most, from what it stores: its dataset may be gone."""

import math
from collections import defaultdict
from dataclasses import dataclass
from operator import itemgetter

import numpy as np

from oddsmith.classifier.features.terms import Term
from oddsmith.classifier.model import Classifier


@dataclass(frozen=True)
class Importance:
    """`lead` is the level, bin or word that does most, or a plain number's higher values."""

    feature: str
    size: float
    lead: Term
    favours: str


def feature_importances(classifier: Classifier) -> list[Importance]:
    """The standard deviation, over the training rows, of what each column adds to the log-odds.

    With more than two classes it is the root mean square of that over every pair of them. Unlike a
    coefficient it has no units, so numbers, levels and text can be ranked together. It is √Σ of the
    variances of the column's terms, which takes them to be independent, and so is an estimate where there
    are several: words, or a number's slope, bins and gaps.
    """
    parts: dict[str | None, list[tuple[float, Term, int]]] = defaultdict(list)
    with np.errstate(all="ignore"):
        for feature in classifier.features:
            for terms, variances, favoured in feature.term_variances():
                for variance, term, label in zip(variances.tolist(), terms, favoured.tolist(), strict=True):
                    parts[term.feature].append((variance, term, label))
    importances = []
    for name in classifier.used_columns:
        if total := sum(variance for variance, _, _ in parts[name]):
            _, lead, label = max(parts[name], key=itemgetter(0))
            importances.append(Importance(name, math.sqrt(total), lead, classifier.classes[label]))
    return sorted(importances, key=lambda importance: -importance.size)
