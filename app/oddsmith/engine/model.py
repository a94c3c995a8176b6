"""What both algorithms produce: scores that add up over families."""

from dataclasses import dataclass
from typing import Any

from oddsmith.engine.arrays import Floats
from oddsmith.engine.data import Inputs
from oddsmith.engine.families.base import Family
from oddsmith.engine.weights import Scorer


@dataclass(frozen=True)
class Model:
    """One scorer, and its statistics, for each family. `intercept` and `class_weights` are (classes,).

    A class that had no training rows has an intercept of minus infinity.
    """

    families: tuple[Family[Any, Any], ...]
    statistics: tuple[Any, ...]
    scorers: tuple[Scorer[Any], ...]
    intercept: Floats
    class_weights: Floats

    def score(self, inputs: Inputs, rows: int) -> Floats:
        """(classes, rows): log-posteriors, up to a constant for each row."""
        scores = self.intercept.repeat(rows).reshape(len(self.intercept), rows)
        for family, scorer, data in zip(self.families, self.scorers, inputs, strict=True):
            scores += scorer.score(family.encode(data))
        return scores
