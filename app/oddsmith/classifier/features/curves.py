"""Numbers whose effect is a curve: straight between knots, and flat beyond the training range."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self, cast

import numpy as np

from oddsmith.classifier.features.base import Usage
from oddsmith.classifier.features.cell_checks import CellCheck, range_check
from oddsmith.classifier.features.grids import GridFeature, curve_shape
from oddsmith.classifier.features.shapes import NumberShape
from oddsmith.classifier.features.terms import Source, Term
from oddsmith.classifier.readers.numbers import NumberReader
from oddsmith.engine.arrays import Floats, Ints
from oddsmith.engine.grid import Grid, GridLocation
from oddsmith.engine.grid_effects import SplineEffect
from oddsmith.engine.knots import Knots, KnotSet
from oddsmith.engine.logistic.grid_blocks import SplineBlock
from oddsmith.engine.statistics.base import ArrayReader
from oddsmith.engine.statistics.grouping import Grouping
from oddsmith.engine.statistics.histogram import Histograms
from oddsmith.tabular.values.numbers import number_label

_FEWEST_KNOTS = 8
_MOST_KNOTS = 64
_KNOTS_IN_ALL = 600


@dataclass(frozen=True)
class Curves(GridFeature[NumberReader]):
    kind: ClassVar[str] = "curves"

    @cached_property
    def grid(self) -> Grid:
        slots = np.array([knots.slots for knots in self.knots.columns])
        return Grid(slots, np.arange(len(slots))[None])

    def encoding_statistics(self, data: Floats, grouping: Grouping) -> Histograms:
        return Histograms.of(data, grouping)

    def fit_encoding(self, statistics: Histograms) -> Self:
        """0.6 √rows knots for each column, within limits that keep the Hessian small."""
        (histograms,) = statistics.groups
        many_valued = sum(len(each.weight) > _FEWEST_KNOTS for each in histograms)
        most = min(_MOST_KNOTS, _KNOTS_IN_ALL // max(many_valued, 1))
        wanted = [
            max(min(round(0.6 * math.sqrt(each.weight.sum())), most), _FEWEST_KNOTS) for each in histograms
        ]
        return replace(self, knots=KnotSet(tuple(map(Knots.of, histograms, wanted))))

    def encode(self, data: Floats) -> GridLocation:
        if data.shape[1] == 1:
            return self.grid.locate_row(self.knots.positions_of_row(data.ravel().tolist()))
        return self.grid.locate(self.knots.positions(data))

    def block(self) -> SplineBlock:
        return SplineBlock(
            self.grid, self.grid.moments_by_table(self.statistics), self.knots.columns, self.column_signs
        )

    def terms(self, *, drop_first: bool = False) -> tuple[Ints, list[Term]]:
        indices, terms = list[int](), list[Term]()
        for shape, cells in zip(self.shapes(), self.grid.slices, strict=True):
            terms += [Term(shape.column, number_label(knot), at=(knot,)) for knot in shape.at.tolist()]
            terms += [Term.for_missing(shape.column)] if shape.missing else []
            indices += range(cells.start, cells.stop - (not shape.missing))
        return np.array(indices), terms

    def term_sources(self, indices: Ints) -> list[Source]:
        return [Source(self.reader.columns[index].name) for index in indices]

    def shapes(self) -> Iterator[NumberShape]:
        tables, moments = (
            self.grid.tables(cast(SplineEffect, self.effect).table),
            self.grid.moments_by_table(self.statistics),
        )
        return map(curve_shape, self.names, self.knots.columns, tables, moments)

    def varies(self, usage: Usage) -> bool:
        constants = self.constant_columns()
        return len(constants) < len(self.names) or any(constants.values())

    def constant_columns(self) -> dict[str, bool]:
        found = zip(self.names, self.knots.columns, self.grid.moments_by_table(self.statistics), strict=True)
        return {name: bool(moments[:, 0].all()) for name, knots, moments in found if len(knots.values) == 1}

    def cell_checks(self) -> list[CellCheck]:
        return [range_check(self.reader, *self.knots.ranges())]

    def load(self, read: ArrayReader, groups: int) -> Self:
        return replace(self, knots=KnotSet.read(read, len(self.names)))._with_statistics(read, groups)
