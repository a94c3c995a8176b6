"""The categorical term reads columns whose every cell is one of a set of levels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, Literal, Self, cast

import numpy as np

from oddsmith.classifier.readers.levels import LevelReader
from oddsmith.classifier.terms.base import CellCheck, Term, VocabularyFeature
from oddsmith.classifier.terms.family import Family, LearnerTraits
from oddsmith.classifier.terms.levels import LevelFeature, LevelTerm
from oddsmith.classifier.terms.pieces import LevelAxis, Piece, TablePiece
from oddsmith.classifier.terms.shapes import LevelShape, Shape
from oddsmith.engine.arrays import Bools, Ints
from oddsmith.engine.data import MISSING, UNSEEN, OneHot
from oddsmith.engine.effects import LevelEffect
from oddsmith.tabular.column_types.registry import type_of
from oddsmith.tabular.schema import Column


@dataclass(frozen=True)
class Categorical(LevelFeature[LevelReader], VocabularyFeature):
    @property
    def one_hot(self) -> OneHot:
        return self.reader.one_hot

    def level_names(self) -> Sequence[Sequence[str]]:
        return self.reader.levels

    def encode(self, data: Ints) -> Ints:
        return data + self.reader.one_hot.offsets

    def decode(self, encoded: Ints, random: np.random.Generator) -> Ints:
        return encoded - self.one_hot.offsets

    def needed_vocabularies(self, *, updatable: bool) -> list[Bools]:
        by_column = np.split(self.statistics.totals() > 0, self.one_hot.starts[1:])
        return [occurred[-UNSEEN:] for occurred in by_column]

    def with_reader(self, reader: LevelReader, old_codes: Sequence[Ints]) -> Self:
        old_indices = []
        for offset, codes in zip(self.one_hot.offsets, old_codes, strict=True):
            old_indices += [offset + np.array([UNSEEN, MISSING]), np.where(codes < 0, -1, offset + codes)]
        return replace(
            self, reader=reader, statistics=self.statistics.take_items(np.concatenate(old_indices))
        )

    def shapes(self) -> Iterator[Shape]:
        for (name, scores, rows), levels in zip(self._by_column(), self.reader.levels, strict=True):
            yield LevelShape(name, scores[1:], scores[0], float(rows[0]), levels, rows[1:])

    def pieces(self) -> list[Piece]:
        tables = np.split(cast(LevelEffect, self.effect).table, self.one_hot.starts[1:])
        return [
            TablePiece((LevelAxis(column, levels, np.arange(len(scores))),), scores)
            for column, levels, scores in zip(self.reader.columns, self.reader.levels, tables, strict=True)
        ]

    def cell_checks(self) -> list[CellCheck]:
        fault = "was not seen in training, and gives no evidence"
        return [CellCheck(self.reader, "unseen_level", fault, partial(np.equal, UNSEEN))]


class CategoricalTerm(LevelTerm):
    kind: Literal["categorical"] = "categorical"

    def accepts(self, column: Column) -> bool:
        return type_of(column).is_scalar

    def feature(self, columns: tuple[Column, ...]) -> Categorical:
        return Categorical(self, LevelReader(columns))


class CategoricalFamily(Family):
    """Naive Bayes gives each level a probability in each class. A regression one-hot encodes the levels."""

    allows_monotone: ClassVar[bool] = False
    has_levels: ClassVar[bool] = True

    family: Literal["categorical"] = "categorical"

    def for_column(self, column: Column) -> Self:
        return self

    def terms(self, columns: tuple[str, ...], learner: LearnerTraits) -> list[Term]:
        return [CategoricalTerm(columns=columns, missing_is_level=learner.missing_is_evidence)]
