"""A piece is an exact formula for a part of a model's scores, from which its SQL and its ONNX are written.

Every term that reads no text is a sum of lines, parabolas and tables. A piece may differ from its term's own
scores by an amount that is the same for all classes, since that changes no posterior.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from oddsmith.engine.arrays import Floats, Ints
from oddsmith.engine.cycles import Cycle
from oddsmith.tabular.schema import Column


@dataclass(frozen=True, eq=False)
class LinePiece:
    """A line scores `level + (x - centre) @ slopes`, or `if_missing`. x is a number or a vector.

    `centre` is (dimensions,), `slopes` is (dimensions, classes), and the other two are (classes,).
    """

    column: Column
    centre: Floats
    slopes: Floats
    level: Floats
    if_missing: Floats


@dataclass(frozen=True, eq=False)
class ParabolaPiece:
    """A parabola scores Σ (c₀ + c₁ z + c₂ z²) over x's dimensions, where z = (x - centre) · stretch.

    A missing x scores 0. `centre` and `stretch` are (dimensions, classes), and `powers` stacks the three c.
    """

    column: Column
    centre: Floats
    stretch: Floats
    powers: Floats


@dataclass(frozen=True, eq=False)
class KnotAxis:
    """A KnotAxis has a slot for each knot, and a last one for a missing value.

    Scores are linear between two knots, and flat beyond the ends.
    """

    column: Column
    knots: Floats


@dataclass(frozen=True, eq=False)
class BinAxis:
    """A BinAxis has a slot for each bin, and a last one for a missing value. A bin holds its upper edge."""

    column: Column
    edges: Floats = field(default_factory=lambda: np.zeros(0))


@dataclass(frozen=True, eq=False)
class LevelAxis:
    """A LevelAxis maps a category's values to slots.

    `slots` lists the slot of an unseen level, then that of a missing value, and then that of each level.
    """

    column: Column
    levels: Sequence[str]
    slots: Ints


@dataclass(frozen=True, eq=False)
class CycleAxis:
    """A CycleAxis has a slot for each weekday, hour or month of a date, and a last one for a missing date."""

    column: Column
    cycle: Cycle


Axis: TypeAlias = KnotAxis | BinAxis | LevelAxis | CycleAxis


@dataclass(frozen=True, eq=False)
class TablePiece:
    """A table has (slots, classes) scores over one axis, or (slots, slots, classes) over two.

    A score of minus infinity rules its class out.
    """

    axes: tuple[Axis, ...]
    scores: Floats


Piece: TypeAlias = LinePiece | ParabolaPiece | TablePiece
