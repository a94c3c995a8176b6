"""The missing term makes a missing value evidence of its own, like scikit-learn's `MissingIndicator`."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, cast

import numpy as np
from pydantic import field_validator

from oddsmith.classifier.terms.base import AnyTerm, CoefficientName, Term
from oddsmith.classifier.terms.bernoulli import BernoulliDistribution
from oddsmith.classifier.terms.generative import Cells, ParameterSet
from oddsmith.classifier.terms.numbers import NumberFeature
from oddsmith.classifier.terms.pieces import BinAxis, Piece, TablePiece
from oddsmith.classifier.terms.shapes import Shape
from oddsmith.engine.arrays import Floats, Ints
from oddsmith.engine.effects import LinearEffect
from oddsmith.engine.statistics.moments import Moments
from oddsmith.tabular.schema import Column


@dataclass(frozen=True)
class MissingIndicator(NumberFeature):
    """An indicator is 1 where its column's value is missing, and 0 elsewhere."""

    is_measurement: ClassVar[bool] = False
    ignores_constants: ClassVar[bool] = False

    def encode(self, data: Any) -> Floats:
        return self.reader.is_missing(data).astype(np.float64)

    def distribution(self, by_class: Moments, overall: Moments, alpha: float) -> BernoulliDistribution:
        # Like a level never seen, a missing value in a column that had none gives no evidence.
        return BernoulliDistribution.of(by_class, overall, alpha, overall.varies)

    def coefficient_names(self, *, drop_first: bool = False) -> tuple[Ints, list[CoefficientName]]:
        indices, names = np.flatnonzero(self.statistics.pooled().varies), self.term.columns
        return indices, [CoefficientName.for_missing(names[column]) for column in indices]

    def parameters(self, class_counts: Floats, most_words: int) -> Iterator[ParameterSet]:
        for name, label, found in super().parameters(class_counts, most_words):
            yield name, label, {"missing": found["probability"]}

    def shapes(self) -> Iterator[Shape]:
        effect = cast(LinearEffect | BernoulliDistribution, self.effect)
        scores = effect.by_column(np.tile([0.0, 1.0], (len(self.term.columns), 1)))
        for name, (present, missing) in zip(self.term.columns, scores.transpose(0, 2, 1), strict=True):
            yield Shape(name, np.empty((0, len(present))), missing - present, 0)

    def pieces(self) -> list[Piece]:
        by_column = zip(self.reader.columns, self.scores_at(0, 1), strict=True)
        return [TablePiece((BinAxis(column),), scores) for column, scores in by_column]

    def sample(self, label: int, count: int, random: np.random.Generator, earlier: Cells) -> Cells:
        """Blank some of the cells that the columns' main effects have drawn."""
        had_missing = self.statistics.high.max(axis=1, keepdims=True)
        blanks = cast(BernoulliDistribution, self.effect).sample(label, count, random) * had_missing
        return {
            name: [None if is_blank else cell for cell, is_blank in zip(earlier[name], own, strict=True)]
            for name, own in zip(self.term.columns, blanks, strict=True)
        }


class MissingTerm(Term):
    """A `MissingTerm` marks the cells that are missing in the columns of another term, `of`.

    It shares that term's reader.
    """

    is_main_effect: ClassVar[bool] = False

    kind: Literal["missing"] = "missing"
    of: AnyTerm

    @field_validator("of", mode="before")
    @classmethod
    def _is_not_nested(cls, stored: Any) -> Any:
        if isinstance(stored, dict) and "of" in stored:
            raise ValueError("an indicator has no missing values")
        return stored

    def accepts(self, column: Column) -> bool:
        return self.of.accepts(column)

    def feature(self, columns: tuple[Column, ...]) -> MissingIndicator:
        return MissingIndicator(self, self.of.feature(columns).reader)
