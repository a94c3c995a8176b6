"""This module adds up a model's pieces through a Writer, to give each class its score.

Postgres stops at an overflow, so far numbers are clipped, and a finite score stands for minus infinity.
"""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from oddsmith.classifier.portable.writer import Operand, Symbol, Writer
from oddsmith.classifier.readers.levels import LevelReader
from oddsmith.classifier.terms.pieces import (
    Axis,
    CycleAxis,
    KnotAxis,
    LevelAxis,
    LinePiece,
    ParabolaPiece,
    Piece,
    TablePiece,
)
from oddsmith.engine.arrays import Floats
from oddsmith.engine.data import MISSING, UNSEEN
from oddsmith.engine.grid import polynomial
from oddsmith.errors import InvalidInputError
from oddsmith.tabular.column_types.registry import type_of
from oddsmith.tabular.schema import Column
from oddsmith.tabular.values.booleans import BOOLEAN_WORDS
from oddsmith.tabular.values.cells import missing_numbers, read_number
from oddsmith.tabular.values.numbers import LONGEST_NUMBER, PLAIN_NUMBER

RULED_OUT = -1e250
"""This score stands for minus infinity. No sum of finite scores comes near it."""
# A number is clipped where its score, or its distance in deviations, reaches this.
_FARTHEST = 1e100
# These seconds reach beyond the years 1 and 9999. A database may also hold an infinite time.
_FARTHEST_TIME = 1e12
# A category with more levels is not also listed in other letter cases, which would swell a query.
_MOST_LEVELS_RECASED = 100


def finite(scores: Floats) -> Floats:
    return np.maximum(scores, RULED_OUT)


def interpolate(writer: Writer, x: Symbol, knots: Floats, values: Floats) -> Symbol:
    """Interpolate between (knots, width) values, which are flat beyond the first knot and the last."""
    if len(knots) == 1:
        return writer.for_each_row(values[0])
    x, slopes = writer.clip(x, knots[0], knots[-1]), np.diff(values, axis=0) / np.diff(knots)[:, None]
    # Each of the values gets its own copy of the knot, or SQL would need a helper column for every x - knot.
    tables = np.broadcast_to(knots[:-1, None], slopes.shape), values[:-1], slopes
    return writer.piecewise(x, knots[1:-1], lambda knot, value, slope: (x - knot) * slope + value, *tables)


class PieceWriter:
    """A PieceWriter writes pieces, and reads each column and each axis only once for all of them.

    Where it can, it subtracts the first class's scores from every class's. That changes no posterior, and
    halves the formula of a model of two classes.
    """

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._numbers: dict[str, Symbol] = {}
        self._cycles: dict[tuple[str, str], Symbol] = {}
        self._places: dict[Axis, tuple[Symbol, Symbol | None]] = {}

    def total(self, intercept: Floats, pieces: Sequence[Piece]) -> Symbol:
        """Return the sum of the pieces and the (classes,) intercept."""
        start = self._writer.for_each_row(_from_first_class(intercept))
        return self._writer.add_all([start, *map(self._piece, pieces)])

    def _piece(self, piece: Piece) -> Operand:
        if isinstance(piece, LinePiece):
            return self._line(piece)
        if isinstance(piece, ParabolaPiece):
            return self._parabola(piece)
        scores = _from_first_class(piece.scores)
        if (scores == scores[(0,) * len(piece.axes)]).all():
            constant: Floats = scores[(0,) * len(piece.axes)]
            return constant
        return self._along(piece.axes[0], scores) if len(piece.axes) == 1 else self._surface(piece, scores)

    def _line(self, line: LinePiece) -> Operand:
        slopes, level, if_missing = map(_from_first_class, (line.slopes, line.level, line.if_missing))
        if not slopes.any() and (level == if_missing).all():
            return level
        x, reach = self._number(line.column), _FARTHEST / max(np.abs(slopes).max(), 1e-200)
        present = self._writer.dot(self._writer.clip(x - line.centre, -reach, reach), slopes) + level
        return self._or_missing(line.column, present, if_missing)

    def _parabola(self, parabola: ParabolaPiece) -> Operand:
        writer, (dimensions, classes) = self._writer, parabola.centre.shape
        if not parabola.powers.any():
            return 0.0

        def scores(
            centre: Floats, stretch: Floats, constant: Floats, linear: Floats, square: Floats
        ) -> Symbol:
            reach = _FARTHEST / np.maximum(stretch, 1e-200)
            z = writer.clip(self._number(parabola.column) - centre, -reach, reach) * stretch
            return z * (z * square + linear) + constant

        arrays = np.array([parabola.centre, parabola.stretch, *parabola.powers])
        if dimensions == 1:
            return self._or_missing(parabola.column, scores(*arrays[:, 0]), 0.0)
        sums = [writer.dot(scores(*arrays[..., each]), np.ones((dimensions, 1))) for each in range(classes)]
        return self._or_missing(parabola.column, writer.join(sums), 0.0)

    def _along(self, axis: Axis, values: Floats) -> Symbol:
        """Return the value of each row's slot on an axis, from (slots, width) values."""
        if isinstance(axis, LevelAxis):
            return self._by_level(axis, values[axis.slots])
        x = self._number(axis.column)
        if isinstance(axis, KnotAxis):
            present = interpolate(self._writer, x, axis.knots, values[:-1])
        elif isinstance(axis, CycleAxis):
            present = self._writer.piecewise(self._in_cycle(axis), None, lambda value: value, values[:-1])
        elif len(axis.edges):
            present = self._writer.piecewise(x, axis.edges, lambda value: value, values[:-1])
        else:  # only its presence counts, so x may be a vector
            present = self._writer.for_each_row(values[0])
        return self._or_missing(axis.column, present, values[-1])

    def _surface(self, table: TablePiece, scores: Floats) -> Symbol:
        """Interpolate bilinearly, by Horner's rule in the fractions f and g of the way across a cell."""
        (row, f), (place, g) = (
            self._place(axis, slots) for axis, slots in zip(table.axes, scores.shape, strict=False)
        )
        _, stride, classes = scores.shape

        def in_cell(one: Operand, by_g: Operand, by_f: Operand, by_both: Operand) -> Operand:
            at_start, slope = (one, by_g) if f is None else (f * by_f + one, f * by_both + by_g)
            return at_start if g is None else g * slope + at_start

        coefficients = polynomial(scores, 2).reshape(-1, 4, classes).transpose(1, 0, 2)
        return self._writer.piecewise(row * float(stride) + place, None, in_cell, *coefficients)

    def _place(self, axis: Axis, slots: int) -> tuple[Symbol, Symbol | None]:
        """Return each row's slot on an axis and, between knots, its fraction of the way to the next."""
        if axis not in self._places:
            position = self._along(axis, np.arange(slots, dtype=np.float64)[:, None])
            slot = self._writer.floor(position) if isinstance(axis, KnotAxis) else position
            self._places[axis] = slot, None if slot is position else position - slot
        return self._places[axis]

    def _in_cycle(self, axis: CycleAxis) -> Symbol:
        """Return each date's place in a cycle. A missing date gets some place too, for a look-up's sake."""
        if (key := (axis.column.name, axis.cycle.name)) not in self._cycles:
            times = self._writer.clip(self._number(axis.column), -_FARTHEST_TIME, _FARTHEST_TIME)
            self._cycles[key] = axis.cycle.formula(
                self._or_missing(axis.column, times, 0.0), self._writer.floor
            )
        return self._cycles[key]

    def _by_level(self, axis: LevelAxis, values: Floats) -> Symbol:
        """Look up each row's level. `values` has those of an unseen level and a missing one first."""
        writer, column = self._writer, axis.column
        unseen, if_missing, by_level = values[0], values[MISSING - UNSEEN], values[-UNSEEN:]
        if not type_of(column).is_numeric:
            codes = _spellings(column, axis.levels)
            return writer.by_text(
                column, {text: values[code - UNSEEN] for text, code in codes.items()}, unseen
            )
        x, numbers = self._number(column), np.array([read_number(column, level) for level in axis.levels])
        order = np.argsort(numbers)
        if not len(order):
            return self._or_missing(column, unseen, if_missing)

        def if_equal(number: Operand, value: Operand) -> Symbol:
            return writer.where(writer.apply("=", x, number), value, unseen)

        present = writer.piecewise(x, numbers[order[:-1]], if_equal, numbers[order, None], by_level[order])
        return self._or_missing(column, present, if_missing)

    def _number(self, column: Column) -> Symbol:
        """Read a column's numbers. Those that stand for a missing value in it, such as -999, are missing."""
        if column.name not in self._numbers:
            markers = sorted(missing_numbers(column)) if column.type == "number" else []
            self._numbers[column.name] = self._writer.number(column, markers)
        return self._numbers[column.name]

    def _or_missing(self, column: Column, present: Operand, if_missing: Operand) -> Symbol:
        x = self._number(column)
        if column.dimensions:  # a vector is missing if any of its numbers is
            x = self._writer.dot(x, np.ones((column.dimensions, 1)))
        return self._writer.where(self._writer.apply("is_missing", x), if_missing, present)


def _from_first_class(scores: Floats) -> Floats:
    """Subtract the first class's scores along the last axis, unless one is ruled out or no other has any."""
    return scores - scores[..., :1] if np.isfinite(scores).all() and scores[..., 1:].any() else finite(scores)


def _spellings(column: Column, levels: Sequence[str]) -> dict[str, int]:
    """Map each level to its code, and so too each other string that a table is likely to hold for one.

    A database may have read "Yes" as true, "007" as 7, or "2.50" as 2.5. The model's own reader says what
    each of those means.
    """
    reader, codes = LevelReader((column,), (tuple(levels),)), {level: at for at, level in enumerate(levels)}
    numbers = [
        float(level) for level in levels if len(level) <= LONGEST_NUMBER and PLAIN_NUMBER.fullmatch(level)
    ]
    words = [*BOOLEAN_WORDS, *(levels if len(levels) <= _MOST_LEVELS_RECASED else ())]
    others = {
        *(recase(word) for word in words for recase in (str.lower, str.upper, str.capitalize)),
        *(text for each in numbers for text in (repr(each), repr(each).removesuffix(".0"))),
        *(spelling for spelling, _ in column.merged_levels),
        *column.blanks,
        *column.missing_markers,
    }
    for text in sorted(others - codes.keys()):
        with suppress(InvalidInputError):
            codes[text] = int(reader.from_rows([{column.name: text}])[0, 0])
    return {text: code for text, code in codes.items() if code != UNSEEN} | {"": MISSING}
