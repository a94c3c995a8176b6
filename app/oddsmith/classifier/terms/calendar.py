"""A calendar term reads dates as the levels of one cycle: their weekdays, their hours or their months.

A missing date gives no evidence, and nor does a level that training never saw.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Literal, Self, cast

import numpy as np
from pydantic import Field, field_validator

from oddsmith.classifier.readers.numbers import DateReader
from oddsmith.classifier.terms.base import CoefficientName, Contributor, Term
from oddsmith.classifier.terms.family import Family, LearnerTraits, unsuitable_family
from oddsmith.classifier.terms.generative import Cells, ParameterSet
from oddsmith.classifier.terms.levels import CategoricalDistribution, LevelFeature, LevelTerm
from oddsmith.classifier.terms.pieces import CycleAxis, Piece, TablePiece
from oddsmith.classifier.terms.shapes import CycleShape, Shape
from oddsmith.engine.arrays import Floats, Ints, divide_or_zero, log_or_minus_infinity, tiles
from oddsmith.engine.cycles import CYCLES, SECONDS_A_DAY, SECONDS_AN_HOUR, WEEKDAY, Cycle, CycleName
from oddsmith.engine.data import UNSEEN, Inputs, OneHot
from oddsmith.engine.logistic.grid_blocks import CycleBlock
from oddsmith.engine.statistics.base import subtract_counts
from oddsmith.errors import quoted
from oddsmith.tabular.schema import Column

# Naive Bayes adds `alpha` times this many rows to each level of a class, on average.
_ROWS_ADDED = 4
# A model knows no years, so its samples all lie in this one.
_SAMPLED_YEAR = np.datetime64("2024", "M")


@dataclass(frozen=True)
class Calendar(LevelFeature[DateReader]):
    term: "CalendarTerm"

    @property
    def cycle(self) -> Cycle:
        return CYCLES[self.term.cycle]

    @cached_property
    def one_hot(self) -> OneHot:
        return OneHot((len(self.cycle.labels),))

    def level_names(self) -> list[tuple[str, ...]]:
        return [self.cycle.labels]

    def encode(self, data: Floats) -> Ints:
        return self.cycle.codes(data) - UNSEEN

    def block(self) -> CycleBlock:
        return CycleBlock(self.one_hot, self._seen(), ~self._seen(), self.statistics.totals()[-UNSEEN:])

    def estimate(self, alpha: float) -> CategoricalDistribution:
        table = _log_shares(self.statistics.dense()[-UNSEEN:], alpha)
        return CategoricalDistribution(np.pad(table, ((-UNSEEN, 0), (0, 0))), self._seen(), self.one_hot)

    def leave_one_out(self, alpha: float, encoded: Ints, labels: Ints, weights: Floats) -> Floats:
        """Apply the formula of `estimate` to the counts without each distinct row."""
        counts = self.statistics.dense()[-UNSEEN:]
        distinct, kinds = np.unique([encoded[0] + UNSEEN, labels, weights], axis=1, return_inverse=True)
        scores = np.empty((distinct.shape[1], counts.shape[1]))
        for tile in tiles(len(scores), counts.size):
            codes, own_labels, own_weights = distinct[:, tile, None, None]
            is_own_level = codes == np.arange(len(counts))[:, None]
            own = is_own_level * (own_labels == np.arange(counts.shape[1])) * own_weights
            scores[tile] = _log_shares(subtract_counts(counts, own), alpha).sum(axis=1, where=is_own_level)
        return scores[kinds].T

    def coefficient_names(self, *, drop_first: bool = False) -> tuple[Ints, list[CoefficientName]]:
        """List no weight of a cycle that never varied. No level is a reference, since the mean is 0."""
        return super().coefficient_names() if self._varies else (np.zeros(0, np.intp), [])

    def parameters(self, class_counts: Floats, most_words: int) -> Iterator[ParameterSet]:
        for name, label, found in super().parameters(class_counts, most_words) if self._varies else ():
            yield name, label, {self.cycle.name: found["levels"]}

    def contributions(self, inputs: Inputs, row: Mapping[str, Any]) -> dict[Contributor, Floats]:
        level = self.cycle.labels[max(int(self.transform(inputs)[0, 0]) + UNSEEN, 0)]
        return {each._replace(word=level): own for each, own in super().contributions(inputs, row).items()}

    def shapes(self) -> Iterator[Shape]:
        ((name, scores, rows),) = self._by_column()
        shown = np.flatnonzero(rows[1:] * self._varies)
        levels = [self.cycle.labels[code] for code in shown]
        yield CycleShape.centred(name, levels, scores[1:][shown], rows[1:][shown], float(rows[0]))

    def pieces(self) -> list[Piece]:
        ((_, scores, _),) = self._by_column()
        return [TablePiece((CycleAxis(self.reader.columns[0], self.cycle),), np.roll(scores, -1, axis=0))]

    def sample(self, label: int, count: int, random: np.random.Generator, earlier: Cells) -> Cells:
        """Draw this cycle's levels, and keep those that the column's other cycles have drawn."""
        (name,), distribution = self.term.columns, cast(CategoricalDistribution, self.effect)
        places: dict[CycleName, Any] = {
            "weekday": random.integers(7, size=count),
            "hour": 0,
            "month": random.integers(12, size=count),
        }
        if name in earlier:
            times = self.reader.from_rows([{name: cell} for cell in earlier[name]])[0]
            places = {each.name: each.codes(times) for each in CYCLES.values()}
        codes = places[self.cycle.name] = distribution.sample(label, count, random)[0] + UNSEEN
        first = (_SAMPLED_YEAR + places["month"]).astype("datetime64[s]").astype(np.float64)
        days = (places["weekday"] - WEEKDAY.codes(first)) % 7 + 7 * random.integers(4, size=count)
        times = first + days * SECONDS_A_DAY + places["hour"] * SECONDS_AN_HOUR
        return {name: self.reader.to_cells(np.where(codes < 0, np.nan, times)[None])[0]}

    @property
    def _varies(self) -> bool:
        return self.varies(missing_is_evidence=False)


def _log_shares(counts: Floats, alpha: float) -> Floats:
    """Estimate log p(level | class) from (..., levels, classes) counts. A level never seen gets 0.

    p = (count + m L q) / (total + m L), for L levels and m = 4 alpha. The guess q is the level's share of all
    the classes' rows, times how much commoner than usual its two neighbours are in the class:

    q ∝ share · (the neighbours' count + 2m) / (the neighbours' share · total + 2m).

    So a class that never had a date gets the shares of all the rows, and a date's presence is no evidence.
    """

    def of_neighbours(values: Floats) -> Floats:
        return np.roll(values, 1, axis=-2) + np.roll(values, -1, axis=-2)

    def normalised(values: Floats) -> Floats:
        return divide_or_zero(values, values.sum(axis=-2, keepdims=True))

    shares, totals = normalised(counts.sum(axis=-1, keepdims=True)), counts.sum(axis=-2, keepdims=True)
    added = _ROWS_ADDED * np.where(totals > 0, alpha, 1)
    ratios = divide_or_zero(of_neighbours(counts) + 2 * added, of_neighbours(shares) * totals + 2 * added)
    smoothed = counts + added * counts.shape[-2] * normalised(shares * ratios)
    return np.where(shares > 0, log_or_minus_infinity(normalised(smoothed)), 0)


class CalendarTerm(LevelTerm):
    kind: Literal["calendar"] = "calendar"
    columns: tuple[str]
    missing_is_level: Literal[False] = False
    cycle: CycleName

    @property
    def needs_pilot(self) -> bool:
        return True

    def accepts(self, column: Column) -> bool:
        return column.type == "date"

    def feature(self, columns: tuple[Column, ...]) -> Calendar:
        return Calendar(self, DateReader(columns))


class CalendarFamily(Family):
    """A date is read as its weekday, its hour and its month. A part that never varies has no effect."""

    allows_monotone: ClassVar[bool] = False

    family: Literal["calendar"] = "calendar"
    parts: tuple[CycleName, ...] = Field(
        default=tuple(CYCLES), fail_fast=True, description="Only these parts are read."
    )

    @field_validator("parts")
    @classmethod
    def _in_order(cls, parts: tuple[CycleName, ...]) -> tuple[CycleName, ...]:
        if not parts:
            raise ValueError('give at least one of "weekday", "hour" and "month"')
        return tuple(name for name in CYCLES if name in parts)

    @property
    def cycles(self) -> tuple[CycleName, ...]:
        return self.parts

    def for_column(self, column: Column) -> Self:
        if column.type != "date":
            raise unsuitable_family(
                column,
                f'is of type {column.type}, and the family "calendar" needs dates. Choose another family, or '
                f"upload the dataset with types={quoted(column.name + ':date')}.",
            )
        return self

    def terms(self, columns: tuple[str, ...], learner: LearnerTraits) -> list[Term]:
        return [CalendarTerm(columns=(name,), cycle=part) for name in columns for part in self.parts]
