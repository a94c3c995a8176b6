"""What curves and pairs share: their effects are tables, read by interpolation."""

from abc import abstractmethod
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from oddsmith.classifier.features.base import Feature, ReaderType, Usage
from oddsmith.classifier.features.shapes import NumberShape
from oddsmith.engine.arrays import Floats
from oddsmith.engine.grid import Grid, GridLocation, quadrature, rows_by_slot
from oddsmith.engine.knots import Knots, KnotSet
from oddsmith.engine.statistics.base import ArrayReader, Arrays
from oddsmith.engine.statistics.counts import Counts
from oddsmith.engine.statistics.grouping import Grouping


@dataclass(frozen=True)
class GridFeature(Feature[ReaderType, GridLocation, Counts]):
    """Its statistics are the moments of its grid's cells."""

    knots: KnotSet = field(default=KnotSet(()), kw_only=True)

    @property
    @abstractmethod
    def grid(self) -> Grid: ...

    @property
    def is_stateful(self) -> bool:
        return True

    def handles_missing(self, usage: Usage) -> bool:
        return True

    def summarise(self, encoded: GridLocation, grouping: Grouping) -> Counts:
        return self.grid.moments(encoded, grouping)

    def save(self) -> Arrays:
        return self.knots.arrays() | self.statistics.arrays("moments")

    def _with_statistics(self, read: ArrayReader, groups: int) -> Self:
        terms = self.grid.width * 3 ** len(self.grid.axes)
        return replace(self, statistics=Counts.read(read, "moments", groups, terms))


def curve_shape(name: str, knots: Knots, scores: Floats, moments: Floats) -> NumberShape:
    """From the (slots, classes) scores and (slots, 3) moments of a number's axis."""
    rows, (positions, weights) = rows_by_slot(moments, 1), quadrature(moments[:-1])
    nodes = np.interp(positions, np.arange(len(knots.values)), knots.values)
    return NumberShape(
        name, scores[:-1], scores[-1], float(rows[-1]), knots.values, nodes, weights, rows[:-1]
    )
