"""A spline lets a number's effect bend. It is linear between knots, and flat beyond the training range."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, Self, cast

import numpy as np

from oddsmith.classifier.readers.numbers import NumberReader
from oddsmith.classifier.terms.base import CellCheck, CoefficientName, Feature, ReaderType, Term, range_check
from oddsmith.classifier.terms.pieces import Axis, KnotAxis, Piece, TablePiece
from oddsmith.classifier.terms.shapes import NumberShape
from oddsmith.engine.arrays import Floats, Ints
from oddsmith.engine.grid import Grid, GridLocation, quadrature, rows_by_slot
from oddsmith.engine.grid_effects import SplineEffect
from oddsmith.engine.knots import Knots, KnotSet
from oddsmith.engine.logistic.grid_blocks import SplineBlock
from oddsmith.engine.statistics.base import ArrayReader, Arrays
from oddsmith.engine.statistics.counts import Counts
from oddsmith.engine.statistics.grouping import Grouping
from oddsmith.engine.statistics.histogram import Histograms
from oddsmith.tabular.schema import Column
from oddsmith.tabular.values.numbers import number_label

_FEWEST_KNOTS = 8
_MOST_KNOTS = 64
# All the splines of a model share about this many knots, so that a wide table stays quick to fit.
_KNOTS_IN_ALL = 600


@dataclass(frozen=True)
class GridFeature(Feature[ReaderType, GridLocation, Counts]):
    """Splines and interactions are grid features: their effects are tables, read by interpolation.

    The statistics are the moments of the training rows in each cell of the grid.
    """

    knots: KnotSet = field(default=KnotSet(()), kw_only=True)

    @property
    @abstractmethod
    def grid(self) -> Grid: ...

    @property
    def axes(self) -> list[Axis]:
        """Describe the grid's axes. Those of the numbers come first."""
        return [
            KnotAxis(column, knots.values)
            for column, knots in zip(self.reader.columns, self.knots.columns, strict=False)
        ]

    def pieces(self) -> list[Piece]:
        axes, tables = self.axes, self.grid.tables(cast(SplineEffect, self.effect).table)
        by_table = zip(self.grid.axes.T.tolist(), tables, strict=True)
        return [TablePiece(tuple(axes[at] for at in own), scores) for own, scores in by_table]

    @property
    def is_stateful(self) -> bool:
        return True

    def summarise(self, encoded: GridLocation, grouping: Grouping) -> Counts:
        return self.grid.moments(encoded, grouping)

    def save(self) -> Arrays:
        return self.knots.arrays() | self.statistics.arrays("moments")

    def _with_statistics(self, read: ArrayReader, groups: int) -> Self:
        width = self.grid.width * 3 ** len(self.grid.axes)
        return replace(self, statistics=Counts.read(read, "moments", groups, width))


def spline_shape(name: str, knots: Knots, scores: Floats, moments: Floats) -> NumberShape:
    """Make a number's shape from the (slots, classes) scores and (slots, 3) moments of its axis."""
    rows, (positions, weights) = rows_by_slot(moments, 1), quadrature(moments[:-1])
    nodes = np.interp(positions, np.arange(len(knots.values)), knots.values)
    return NumberShape(
        name, scores[:-1], scores[-1], float(rows[-1]), knots.values, nodes, weights, rows[:-1]
    )


@dataclass(frozen=True)
class Splines(GridFeature[NumberReader]):
    @cached_property
    def grid(self) -> Grid:
        slots = np.array([knots.slots for knots in self.knots.columns])
        return Grid(slots, np.arange(len(slots))[None])

    def encoding_statistics(self, data: Floats, grouping: Grouping) -> Histograms:
        return Histograms.of(data, grouping)

    def fit_encoding(self, statistics: Histograms) -> Self:
        """Place 0.6 √rows knots in each column, within limits that keep the Hessian small."""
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
        moments = self.grid.moments_by_table(self.statistics)
        return SplineBlock(self.grid, moments, self.knots.columns, self.term.column_signs)

    def coefficient_names(self, *, drop_first: bool = False) -> tuple[Ints, list[CoefficientName]]:
        indices, names = list[int](), list[CoefficientName]()
        for shape, cells in zip(self.shapes(), self.grid.slices, strict=True):
            names += [
                CoefficientName(shape.column, number_label(knot), at=(knot,)) for knot in shape.at.tolist()
            ]
            names += [CoefficientName.for_missing(shape.column)] if shape.missing else []
            indices += range(cells.start, cells.stop - (not shape.missing))
        return np.array(indices), names

    def shapes(self) -> Iterator[NumberShape]:
        tables = self.grid.tables(cast(SplineEffect, self.effect).table)
        moments = self.grid.moments_by_table(self.statistics)
        return map(spline_shape, self.term.columns, self.knots.columns, tables, moments)

    def varies(self, *, missing_is_evidence: bool) -> bool:
        constants = self.constant_columns()
        return len(constants) < len(self.term.columns) or any(constants.values())

    def constant_columns(self) -> dict[str, bool]:
        by_column = self.grid.moments_by_table(self.statistics)
        found = zip(self.term.columns, self.knots.columns, by_column, strict=True)
        return {name: bool(moments[:, 0].all()) for name, knots, moments in found if len(knots.values) == 1}

    def cell_checks(self) -> list[CellCheck]:
        return [range_check(self.reader, *self.knots.ranges())]

    def load(self, read: ArrayReader, groups: int) -> Self:
        return replace(self, knots=KnotSet.read(read, len(self.term.columns)))._with_statistics(read, groups)


class SplineTerm(Term):
    """A spline term gives each of its columns a spline. One term holds them all, so they score together."""

    kind: Literal["spline"] = "spline"

    @property
    def needs_pilot(self) -> bool:
        return True

    def feature(self, columns: tuple[Column, ...]) -> Splines:
        return Splines(self, NumberReader(columns))
