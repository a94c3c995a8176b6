"""Pairs of columns whose effect together is more than the sum of their own: a bilinear table for each."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count, product
from typing import Any, ClassVar, Self, cast

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from oddsmith.classifier.features.base import Usage
from oddsmith.classifier.features.family import Family
from oddsmith.classifier.features.grids import GridFeature, curve_shape
from oddsmith.classifier.features.shapes import LevelShape, Shape, Surface, SurfaceAxis, Value
from oddsmith.classifier.features.terms import MISSING_LEVEL, Source, Term
from oddsmith.classifier.readers.mixed import MixedReader
from oddsmith.engine.arrays import Floats, Ints, largest
from oddsmith.engine.data import UNSEEN, OneHot
from oddsmith.engine.grid import Grid, GridLocation, axis_moments
from oddsmith.engine.grid_effects import InteractionEffect
from oddsmith.engine.knots import Knots, KnotSet
from oddsmith.engine.logistic.grid_blocks import InteractionBlock
from oddsmith.engine.statistics.base import ArrayReader, Arrays
from oddsmith.engine.statistics.counts import Counts
from oddsmith.engine.statistics.grouping import Grouping
from oddsmith.engine.statistics.histogram import Histograms
from oddsmith.tabular.schema import Column
from oddsmith.tabular.values.numbers import number_label

_KNOTS = 16
# A category's commonest levels each have a slot. The next is for all its others, and the last for a gap.
_MOST_LEVELS = 24
_MOST_LEVELS_LISTED = 200
OTHER_LEVELS = "(other)"


@dataclass(frozen=True)
class _ColumnStatistics:
    """What the axes are chosen from. With no category, `levels` has no terms."""

    numbers: Histograms
    levels: Counts

    def merge(self, other: Self) -> Self:
        return type(self)(self.numbers.merge(other.numbers), self.levels.merge(other.levels))

    def take(self, groups: Ints) -> Self:
        return type(self)(self.numbers.take(groups), self.levels.take(groups))


@dataclass(frozen=True)
class Pairs(GridFeature[MixedReader]):
    """Each column is an axis, and `pairs` are indices of those. `level_slots` is by one-hot indicator."""

    pairs: tuple[tuple[int, int], ...]
    level_slots: Ints = field(default_factory=lambda: np.zeros(0, np.int32))

    kind: ClassVar[str] = "pairs"

    @classmethod
    def of(
        cls, columns: Sequence[Column], families: Mapping[str, Family], pairs: Iterable[Sequence[str]]
    ) -> Self:
        categories = [column for column in columns if families[column.name].has_levels]
        reader = MixedReader.of(
            [column for column in columns if not families[column.name].has_levels], categories
        )
        axes = {column.name: axis for axis, column in enumerate(reader.columns)}
        return cls(reader, tuple((axes[first], axes[second]) for first, second in pairs))

    @cached_property
    def grid(self) -> Grid:
        slots = [knots.slots for knots in self.knots.columns] + [
            own.max() + 1 for own in self._slots_by_column
        ]
        return Grid(np.array(slots, np.intp), np.array(self.pairs, np.intp).reshape(-1, 2).T)

    def encoding_statistics(self, data: Floats, grouping: Grouping) -> _ColumnStatistics:
        codes, indicators = self.reader.codes(data), sparse.csr_array((data.shape[1], 0))
        if len(codes):
            indicators = self._one_hot.matrix(codes + self._one_hot.offsets)
        numbers = Histograms.of(data[: self.reader.number_count], grouping)
        return _ColumnStatistics(numbers, Counts.of(indicators, grouping))

    def fit_encoding(self, statistics: _ColumnStatistics) -> Self:
        knots = KnotSet(tuple(Knots.of(each, _KNOTS) for each in statistics.numbers.groups[0]))
        slots = [_slots_of_levels(own[-UNSEEN:]) for own in self._by_category(statistics.levels.totals())]
        return replace(self, knots=knots, level_slots=np.concatenate([self.level_slots[:0], *slots]))

    def positions(self, data: Floats) -> Floats:
        """(axes, rows)"""
        numbers = self.reader.number_count
        parts: list[NDArray[Any]] = [self.knots.positions(data[:numbers])] if numbers else []
        if numbers < len(data):
            parts.append(self.level_slots.take(self.reader.codes(data) + self._one_hot.offsets))
        return np.concatenate(parts, dtype=np.float64)

    def encode(self, data: Floats) -> GridLocation:
        if data.shape[1] != 1:
            return self.grid.locate(self.positions(data))
        row = data.ravel().tolist()
        codes = zip(self._slot_lists, row[self.reader.number_count :], strict=True)
        slots = [own[int(code) - UNSEEN] for own, code in codes]
        return self.grid.locate_row(self.knots.positions_of_row(row) + slots)

    def block(self) -> InteractionBlock:
        return InteractionBlock(
            self.grid, self.grid.moments_by_table(self.statistics), self.axis_knots, self.column_signs
        )

    @property
    def axis_knots(self) -> list[Knots | None]:
        return [*self.knots.columns, *[None] * len(self.reader.levels.columns)]

    def terms(self, *, drop_first: bool = False) -> tuple[Ints, list[Term]]:
        indices, terms = [], []
        for cells, (_, stride), surface in zip(
            self.grid.slices, self.grid.shapes, self.surfaces(), strict=True
        ):
            first, second = surface.axes
            indices.append(cells.start + np.add.outer(first.slots * stride, second.slots).ravel())
            terms += [
                Term(first.column, ", ".join(map(_label, at)), at=at, partner=second.column)
                for at in product(first.values, second.values)
            ]
        return np.concatenate(indices), terms

    def term_sources(self, indices: Ints) -> list[Source]:
        names = self.names
        sources = [
            source
            for first, second in self.pairs
            for source in (
                Source(names[first]),
                Source(names[second]),
                Source(names[first], partner=names[second]),
            )
        ]
        return [sources[index] for index in indices]

    def shapes(self) -> Iterator[Shape]:
        """Its margins, which belong to the columns' own effects."""
        by_table = zip(
            self.pairs, self._effect.parts, self.grid.moments_by_table(self.statistics), strict=True
        )
        for pair, (*margins, _), moments in by_table:
            yield from map(self._margin, pair, margins, axis_moments(moments))

    def surfaces(self) -> Iterator[Surface]:
        by_table = zip(
            self.pairs, self._effect.parts, self.grid.moments_by_table(self.statistics), strict=True
        )
        for pair, parts, moments in by_table:
            first, second = map(self._listed, pair, axis_moments(moments))
            yield Surface((first, second), parts.interaction, moments)

    def varies(self, usage: Usage) -> bool:
        """Only if the features of its columns do."""
        return False

    def save(self) -> Arrays:
        return super().save() | {"level_slots": self.level_slots}

    def load(self, read: ArrayReader, groups: int) -> Self:
        indicators = sum(len(levels) - UNSEEN for levels in self.reader.levels.levels)
        slots = read("level_slots", (indicators,), "index")
        if slots.max(initial=0) > _MOST_LEVELS + 1:
            raise ValueError("a pair has too many levels")
        knots = KnotSet.read(read, self.reader.number_count)
        return replace(self, knots=knots, level_slots=slots)._with_statistics(read, groups)

    @property
    def _effect(self) -> InteractionEffect:
        return cast(InteractionEffect, self.effect)

    @cached_property
    def _one_hot(self) -> OneHot:
        return self.reader.levels.one_hot

    @cached_property
    def _slots_by_column(self) -> list[Ints]:
        return self._by_category(self.level_slots)

    @cached_property
    def _slot_lists(self) -> list[list[float]]:
        return [own.astype(np.float64).tolist() for own in self._slots_by_column]

    def _by_category(self, by_indicator: NDArray[Any]) -> list[NDArray[Any]]:
        return np.split(by_indicator, self._one_hot.starts[1:]) if len(by_indicator) else []

    def _levels(self, axis: int) -> tuple[Sequence[str], Ints]:
        """A category's levels, and their slots."""
        category = axis - self.reader.number_count
        return self.reader.levels.levels[category], self._slots_by_column[category][-UNSEEN:]

    def _margin(self, axis: int, scores: Floats, moments: Floats) -> Shape:
        name = self.reader.columns[axis].name
        if knots := self.axis_knots[axis]:
            return curve_shape(name, knots, scores, moments)
        levels, slots = self._levels(axis)
        return LevelShape(name, scores[slots], scores[-1], 0, levels, None)

    def _listed(self, axis: int, moments: Floats) -> SurfaceAxis:
        """Every knot or level, but of very many levels only the commonest; and a gap, if training had one."""
        shown: list[tuple[Value, int]]
        if knots := self.axis_knots[axis]:
            shown = list(zip(knots.values.tolist(), count()))
        else:
            (levels, slots), others = self._levels(axis), len(moments) - 2
            shown = list(zip(levels, slots.tolist(), strict=True))
            if len(shown) > _MOST_LEVELS_LISTED:
                label = OTHER_LEVELS
                while label in levels:
                    label = f"({label})"
                shown = [*(each for each in shown if each[1] != others), (label, others)]
        shown += [(None, len(moments) - 1)] if moments[-1, 0] else []
        name = self.reader.columns[axis].name
        return SurfaceAxis(
            name, [value for value, _ in shown], np.array([slot for _, slot in shown], np.intp)
        )


def _slots_of_levels(rows: Floats) -> Ints:
    """The slots of a category's indicators, from the rows of each of its levels."""
    common = largest(rows, min(_MOST_LEVELS, int(np.count_nonzero(rows))))
    slots = np.full(len(rows), len(common), np.int32)
    slots[common] = np.arange(len(common))
    return np.concatenate([[len(common), len(common) + 1], slots], dtype=np.int32)


def _label(value: Value) -> str:
    if value is None:
        return MISSING_LEVEL
    return value if isinstance(value, str) else number_label(value)
