"""Whether a cell is missing, as evidence of its own beside the feature that reads the cell."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, cast

import numpy as np

from oddsmith.classifier.features.bernoulli import BernoulliDistribution
from oddsmith.classifier.features.generative import Cells, ParameterSet
from oddsmith.classifier.features.numbers import NumberFeature
from oddsmith.classifier.features.shapes import Shape
from oddsmith.classifier.features.terms import Term
from oddsmith.engine.arrays import Floats, Ints
from oddsmith.engine.effects import LinearEffect
from oddsmith.engine.statistics.moments import Moments


@dataclass(frozen=True)
class MissingIndicator(NumberFeature):
    """It shares the reader of that feature."""

    kind: ClassVar[str] = "missing"
    is_measurement: ClassVar[bool] = False
    ignores_constants: ClassVar[bool] = False

    def encode(self, data: Any) -> Floats:
        return self.reader.is_missing(data).astype(np.float64)

    def distribution(self, by_class: Moments, overall: Moments, alpha: float) -> BernoulliDistribution:
        # Like a level never seen, a gap in a column that had none gives no evidence.
        return BernoulliDistribution.of(by_class, overall, alpha, overall.varies)

    def terms(self, *, drop_first: bool = False) -> tuple[Ints, list[Term]]:
        indices, names = np.flatnonzero(self.statistics.pooled().varies), self.names
        return indices, [Term.for_missing(names[column]) for column in indices]

    def parameters(self, class_counts: Floats, most_words: int) -> Iterator[ParameterSet]:
        for name, label, found in super().parameters(class_counts, most_words):
            yield name, label, {"missing": found["probability"]}

    def shapes(self) -> Iterator[Shape]:
        effect = cast(LinearEffect | BernoulliDistribution, self.effect)
        scores = effect.by_column(np.tile([0.0, 1.0], (len(self.names), 1)))
        for name, (present, missing) in zip(self.names, scores.transpose(0, 2, 1), strict=True):
            yield Shape(name, np.empty((0, len(present))), missing - present, 0)

    def sample(self, label: int, count: int, random: np.random.Generator, earlier: Cells) -> Cells:
        """The cells already drawn, with some blanked."""
        had_gaps = self.statistics.high.max(axis=1, keepdims=True)
        gaps = cast(BernoulliDistribution, self.effect).sample(label, count, random) * had_gaps
        return {
            name: [None if is_gap else cell for cell, is_gap in zip(earlier[name], own, strict=True)]
            for name, own in zip(self.names, gaps, strict=True)
        }
