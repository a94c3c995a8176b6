"""A partial effect is what one column or interaction does to the log-odds.

Effects are worked out from the stored model alone, since its dataset may be gone.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from oddsmith.classifier.model import Classifier
from oddsmith.classifier.terms.shapes import Shape, Surface
from oddsmith.engine.arrays import Floats, divide_or_zero, finite_or_none


@dataclass(frozen=True)
class PartialEffect:
    """A partial effect is what one column or interaction adds to one class, less its training mean.

    It is measured before calibration. With two classes it is in the positive class's log-odds, and with more
    it is in a class's score less the mean of all the scores. `strength` is its standard deviation over the
    training rows, and serves as feature importance.
    """

    features: tuple[str, ...]
    label: str
    strength: float
    shape: Shape | Surface
    output: int
    mean: float

    def points(self) -> list[dict[str, Any]]:
        """List the effect's points as JSON. An infinite value is None."""
        at, scores, rows = self.shape.points(self.output)
        log_odds = (scores[:, self.output] - self.mean).tolist()
        return [
            {"at": list(values), "log_odds": finite_or_none(size), "rows": weight}
            for values, size, weight in zip(at, log_odds, rows, strict=True)
        ]

    def as_json(self) -> dict[str, Any]:
        return {
            "features": self.features,
            "class": self.label,
            "strength": finite_or_none(self.strength),
            "exact": self.shape.is_exact,
            "points": self.points(),
        }


@np.errstate(all="ignore")
def partial_effects(
    classifier: Classifier, only: int | None = None, columns: Collection[str] = ()
) -> list[PartialEffect]:
    """List the effects that involve all of these `columns`, the strongest first.

    `only` picks one class. With two classes, the positive one is the default.
    """
    positive = classifier.positive if only is None or classifier.positive is None else only
    labels = classifier.classes if positive is None else [classifier.classes[positive]]

    def contrast(scores: Floats) -> Floats:
        if positive is not None:
            log_odds: Floats = scores[..., [positive]] - scores[..., [1 - positive]]
            return log_odds
        # Infinite scores are left out of the mean, or every class's contrast would be infinite.
        is_finite = np.isfinite(scores)
        totals: Floats = np.where(is_finite, scores, 0).sum(axis=-1, keepdims=True)
        return scores - divide_or_zero(totals, is_finite.sum(axis=-1, keepdims=True))

    effects = []
    for features, shape in _shapes(classifier, Counter(columns)):
        shape = shape.mapped(contrast)
        means, variances = shape.mean_and_variance()
        strengths = np.sqrt(np.where(np.isnan(variances), np.inf, variances)).tolist()
        for output, (label, mean) in enumerate(zip(labels, means.tolist(), strict=True)):
            if only is None or label == classifier.classes[only]:
                effects.append(PartialEffect(features, label, strengths[output], shape, output, mean))
    return sorted(effects, key=lambda effect: -effect.strength)


def _shapes(
    classifier: Classifier, wanted: Counter[str]
) -> Iterator[tuple[tuple[str, ...], Shape | Surface]]:
    """Yield each column's shape, and then each interaction's surface.

    A column's shape is the sum of all that its terms add, such as a line, its bins and its interactions'
    margins.
    """
    by_column: dict[str, list[Shape]] = defaultdict(list)
    surfaces = []
    for shape in (each for feature in classifier.features for each in feature.shapes()):
        if isinstance(shape, Surface):
            surfaces.append(shape)
        else:
            by_column[shape.column].append(shape)
    for name in filter(lambda name: wanted <= Counter([name]), classifier.used_columns):
        parts = sorted(by_column[name], key=lambda shape: -shape.detail)
        yield (name,), reduce(lambda total, part: total.plus(part), parts)
    for surface in surfaces:
        if wanted <= Counter(names := tuple(axis.column for axis in surface.axes)):
            yield names, surface
