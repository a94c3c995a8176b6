"""An interaction is what two columns do together beyond their own effects. It is a bilinear table.

`InteractionTerm` names the pairs of columns, and `Interactions` is the fitted feature.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count, product, starmap
from typing import Any, ClassVar, Literal, Self, cast

import numpy as np
from numpy.typing import NDArray
from pydantic import Field
from scipy import sparse

from oddsmith.classifier.readers.mixed import MixedReader
from oddsmith.classifier.terms.base import MISSING_LEVEL, CoefficientName, Contributor, Term
from oddsmith.classifier.terms.pieces import Axis, CycleAxis, LevelAxis
from oddsmith.classifier.terms.shapes import LevelShape, Shape, Surface, SurfaceAxis, Value
from oddsmith.classifier.terms.splines import GridFeature, spline_shape
from oddsmith.engine.arrays import Floats, Ints, largest
from oddsmith.engine.cycles import CYCLES, HOUR, WEEKDAY, Cycle, CycleName
from oddsmith.engine.data import UNSEEN, Inputs, OneHot
from oddsmith.engine.grid import Grid, GridLocation, axis_moments
from oddsmith.engine.grid_effects import InteractionEffect, InteractionParts
from oddsmith.engine.knots import Knots, KnotSet
from oddsmith.engine.logistic.grid_blocks import InteractionBlock
from oddsmith.engine.statistics.base import ArrayReader, Arrays
from oddsmith.engine.statistics.counts import Counts
from oddsmith.engine.statistics.grouping import Grouping
from oddsmith.engine.statistics.histogram import Histograms
from oddsmith.tabular.column_types.registry import type_of
from oddsmith.tabular.schema import Column
from oddsmith.tabular.values.numbers import number_label

_KNOTS = 16
# A category's commonest levels each get a slot. The next slot is for the rest, and the last for missing.
_MOST_LEVELS = 24
_MOST_LEVELS_LISTED = 200
OTHER_LEVELS = "(other)"


@dataclass(frozen=True)
class _ColumnStatistics:
    """The knots and slots of the axes are chosen from these statistics of the training rows."""

    numbers: Histograms
    levels: Counts

    def merge(self, other: Self) -> Self:
        return type(self)(self.numbers.merge(other.numbers), self.levels.merge(other.levels))

    def take(self, groups: Ints) -> Self:
        return type(self)(self.numbers.take(groups), self.levels.take(groups))


@dataclass(frozen=True)
class Interactions(GridFeature[MixedReader]):
    """This feature holds the fitted interactions. Each is a table, with an axis for each of two columns.

    A slot is one place along an axis: a knot, a level, or the missing value. A date has an axis for each of
    its cycles, so a pair that has a date has several tables.
    """

    term: "InteractionTerm"
    level_slots: Ints = field(default_factory=lambda: np.zeros(0, np.int32))
    """`level_slots` maps each one-hot indicator of the categories to its slot on its column's axis."""

    @cached_property
    def axis_names(self) -> list[str]:
        """`axis_names` has the column of each axis."""
        return [name for name in self.term.columns for _ in self.term.cycles.get(name, [None])]

    @cached_property
    def _cycles(self) -> dict[int, Cycle]:
        """`_cycles` maps each axis of a date to its cycle."""
        parts = (part for name in self.term.columns for part in self.term.cycles.get(name, [None]))
        return {axis: CYCLES[part] for axis, part in enumerate(parts) if part}

    def axes_of_pair(self, first: str, second: str) -> tuple[list[int], list[int]]:
        """List the axes of each of two columns. A date that is paired with itself is its weekday by hour."""

        def axes(column: str, cycle: Cycle) -> list[int]:
            own = (axis for axis, name in enumerate(self.axis_names) if name == column)
            return [axis for axis in own if first != second or self._cycles.get(axis) is cycle]

        return axes(first, WEEKDAY), axes(second, HOUR)

    @cached_property
    def pairs(self) -> list[tuple[int, int]]:
        """`pairs` holds the two axes of each table."""
        return [axes for pair in self.term.pairs for axes in product(*self.axes_of_pair(*pair))]

    @cached_property
    def grid(self) -> Grid:
        slots = [knots.slots for knots in self.knots.columns]
        slots += [own.max() + 1 for own in self._slots_by_column]
        slots += [len(cycle.labels) + 1 for cycle in self._cycles.values()]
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
        """Return each row's position along each axis, as (axes, rows)."""
        numbers = self.reader.number_count
        parts: list[NDArray[Any]] = [self.knots.positions(data[:numbers])] if numbers else []
        if self.reader.levels.columns:
            parts.append(self.level_slots.take(self.reader.codes(data) + self._one_hot.offsets))
        parts += (slots[None] for slots in self._cycle_slots(data))
        return np.concatenate(parts, dtype=np.float64)

    def _cycle_slots(self, data: Floats) -> Iterator[Floats]:
        for axis, cycle in self._cycles.items():
            yield np.fmin(cycle.places(data[self._axis_columns[axis]]), len(cycle.labels))

    def encode(self, data: Floats) -> GridLocation:
        if data.shape[1] != 1:
            return self.grid.locate(self.positions(data))
        row = data.ravel().tolist()
        codes = zip(self._slot_lists, row[self.reader.number_count :], strict=False)
        slots = [own[int(code) - UNSEEN] for own, code in codes]
        slots += (own.item() for own in self._cycle_slots(data))
        return self.grid.locate_row(self.knots.positions_of_row(row) + slots)

    def block(self) -> InteractionBlock:
        moments, signs = self.grid.moments_by_table(self.statistics), self.term.column_signs
        is_cycle = [axis in self._cycles for axis in range(len(self.axis_names))]
        by_axis = [signs[column] for column in self._axis_columns]
        return InteractionBlock(self.grid, moments, self.axis_knots, by_axis, self._axis_columns, is_cycle)

    @property
    def axis_knots(self) -> list[Knots | None]:
        return [*self.knots.columns, *[None] * (len(self.axis_names) - self.reader.number_count)]

    @property
    def axes(self) -> list[Axis]:
        categories, columns = self.reader.levels, self.reader.columns
        return [
            *super().axes,
            *map(LevelAxis, categories.columns, categories.levels, self._slots_by_column),
            *(CycleAxis(columns[self._axis_columns[axis]], cycle) for axis, cycle in self._cycles.items()),
        ]

    def coefficient_names(self, *, drop_first: bool = False) -> tuple[Ints, list[CoefficientName]]:
        indices, names = [], []
        for cells, (_, stride), surface in zip(
            self.grid.slices, self.grid.shapes, self._surfaces(), strict=True
        ):
            first, second = surface.axes
            indices.append(cells.start + np.add.outer(first.slots * stride, second.slots).ravel())
            names += [
                CoefficientName(first.column, ", ".join(map(_label, at)), at=at, partner=second.column)
                for at in product(first.values, second.values)
            ]
        return np.concatenate(indices), names

    def contributions(self, inputs: Inputs, row: Mapping[str, Any]) -> dict[Contributor, Floats]:
        """Credit each column with what it does alone, and each pair of columns with the rest."""
        found: dict[Contributor, Floats] = {}
        own = list(map(Contributor, self.axis_names))
        for (axis, cycle), slots in zip(
            self._cycles.items(), self._cycle_slots(inputs[self.reader.key]), strict=True
        ):
            own[axis] = own[axis]._replace(word=(*cycle.labels, None)[int(slots[0])])
        undated = {own[axis].column for axis in self._cycles if own[axis].word is None}
        for (a, b), parts in zip(self.pairs, self._effect.by_part(self.transform(inputs)), strict=True):
            both = own[a]._replace(partner=own[b].column, partner_word=own[b].word)
            for contributor, scores in zip((own[a], own[b], both), parts, strict=True):
                if scores.any() and undated.isdisjoint([contributor.column, contributor.partner]):
                    found[contributor] = found.get(contributor, 0) + scores
        return found

    def shapes(self) -> Iterator[Shape | Surface]:
        """Yield what each interaction adds to its two columns' own effects, and then the surfaces."""
        for pair, (*margins, _), moments in self._tables():
            by_axis = zip(pair, margins, axis_moments(moments), strict=True)
            yield from (self._margin(axis, *rest) for axis, *rest in by_axis if axis not in self._cycles)
        by_axes = dict(zip(self.pairs, self._surfaces(), strict=True))
        for firsts, seconds in starmap(self.axes_of_pair, self.term.pairs):
            surface = Surface.joined([[by_axes[first, second] for second in seconds] for first in firsts])
            if all(any(each is not None for each in axis.values) for axis in surface.axes):
                yield surface

    def _surfaces(self) -> Iterator[Surface]:
        for pair, parts, moments in self._tables():
            first, second = map(self._listed, pair, axis_moments(moments))
            yield Surface((first, second), parts.interaction, moments)

    def _tables(self) -> Iterator[tuple[tuple[int, int], InteractionParts, Floats]]:
        return zip(self.pairs, self._effect.parts, self.grid.moments_by_table(self.statistics), strict=True)

    def varies(self, *, missing_is_evidence: bool) -> bool:
        """Return False, since the columns' main effects vary whenever an interaction of them does."""
        return False

    def save(self) -> Arrays:
        return super().save() | {"level_slots": self.level_slots}

    def load(self, read: ArrayReader, groups: int) -> Self:
        indicators = sum(len(levels) - UNSEEN for levels in self.reader.levels.levels)
        slots = read("level_slots", (indicators,), "index")
        if slots.max(initial=0) > _MOST_LEVELS + 1:
            raise ValueError("an interaction has too many levels")
        knots = KnotSet.read(read, self.reader.number_count)
        return replace(self, knots=knots, level_slots=slots)._with_statistics(read, groups)

    @property
    def _effect(self) -> InteractionEffect:
        return cast(InteractionEffect, self.effect)

    @cached_property
    def _axis_columns(self) -> Ints:
        places = {name: place for place, name in enumerate(self.term.columns)}
        return np.array([places[name] for name in self.axis_names], np.intp)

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
        """Return the levels of the category on an axis, and their slots."""
        category = axis - self.reader.number_count
        return self.reader.levels.levels[category], self._slots_by_column[category][-UNSEEN:]

    def _margin(self, axis: int, scores: Floats, moments: Floats) -> Shape:
        name = self.reader.columns[axis].name
        if knots := self.axis_knots[axis]:
            return spline_shape(name, knots, scores, moments)
        levels, slots = self._levels(axis)
        return LevelShape(name, scores[slots], scores[-1], 0, levels, None)

    def _listed(self, axis: int, moments: Floats) -> SurfaceAxis:
        """Choose the values to show along an axis.

        Those are its knots or levels, and the missing value if training had one. A category with very many
        levels shows only the commonest. A cycle shows the levels that training had, if it had several.
        """
        shown: list[tuple[Value, int]]
        if knots := self.axis_knots[axis]:
            shown = list(zip(knots.values.tolist(), count()))
        elif cycle := self._cycles.get(axis):
            seen = np.flatnonzero(moments[:-1, 0]).tolist()
            shown = [(cycle.labels[slot], slot) for slot in seen if len(seen) > 1]
        else:
            (levels, slots), others = self._levels(axis), len(moments) - 2
            shown = list(zip(levels, slots.tolist(), strict=True))
            if len(shown) > _MOST_LEVELS_LISTED:
                label = OTHER_LEVELS
                while label in levels:
                    label = f"({label})"
                shown = [*(each for each in shown if each[1] != others), (label, others)]
        shown += [(None, len(moments) - 1)] if moments[-1, 0] else []
        places = np.array([slot for _, slot in shown], np.intp)
        return SurfaceAxis(self.axis_names[axis], [value for value, _ in shown], places)


class InteractionTerm(Term):
    """An interaction term holds all of a model's interactions. It lists numbers, then levels, then dates."""

    is_main_effect: ClassVar[bool] = False

    kind: Literal["interaction"] = "interaction"
    numbers: int = Field(ge=0)
    """`numbers` counts the leading columns that are read as numbers."""
    cycles: dict[str, tuple[CycleName, ...]] = Field(default={}, exclude_if=lambda cycles: not cycles)
    """`cycles` has the last columns, which are dates, and the cycles by which each is read."""
    pairs: tuple[tuple[str, str], ...]
    """`pairs` holds the two columns of each interaction. A search for interactions starts with none."""

    @property
    def needs_pilot(self) -> bool:
        return True

    def accepts(self, column: Column) -> bool:
        if column.name in self.cycles:
            return column.type == "date"
        return type_of(column).is_numeric or (type_of(column).is_scalar and column.name in self._categories)

    @cached_property
    def _categories(self) -> frozenset[str]:
        return frozenset(self.columns[self.numbers :])

    def feature(self, columns: tuple[Column, ...]) -> Interactions:
        first_date, known = len(columns) - len(self.cycles), set(self.columns)
        last_columns = set(self.columns[max(first_date, self.numbers) :])
        if self.cycles.keys() != last_columns or not all(self.cycles.values()):
            raise ValueError("the dates of an interaction are not the last of its term's columns")
        for first, second in self.pairs:
            may_pair = first != second or pairs_with_itself(self.cycles.get(first, ()))
            if not (may_pair and {first, second} <= known):
                raise ValueError("an interaction is not of two of its term's columns")
        kinds = columns[: self.numbers], columns[self.numbers : first_date], columns[first_date:]
        return Interactions(self, MixedReader.of(*kinds))


def pairs_with_itself(cycles: Collection[CycleName]) -> bool:
    """Say whether a column that is read by these cycles can interact with itself, as its weekday by hour."""
    return "weekday" in cycles and "hour" in cycles


def _slots_of_levels(rows: Floats) -> Ints:
    """Assign a slot to each indicator of a category, given the training weight of each level."""
    common = largest(rows, min(_MOST_LEVELS, int(np.count_nonzero(rows))))
    slots = np.full(len(rows), len(common), np.int32)
    slots[common] = np.arange(len(common))
    return np.concatenate([[len(common), len(common) + 1], slots], dtype=np.int32)


def _label(value: Value) -> str:
    if value is None:
        return MISSING_LEVEL
    return value if isinstance(value, str) else number_label(value)
