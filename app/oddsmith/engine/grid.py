"""Splines and interactions are tables over one axis or two, read by linear or bilinear interpolation.

An axis has slots: a number's knots, or a category's levels. A row has a position on each axis, which is a
slot plus the fraction f of the way to the next. The cell of a table is the slots at or before the position.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import accumulate, pairwise, product, starmap
from operator import getitem, mul
from typing import NamedTuple

import numpy as np
from scipy import sparse

from oddsmith.engine.arrays import Floats, Ints, divide_or_zero
from oddsmith.engine.statistics.counts import Counts
from oddsmith.engine.statistics.grouping import Grouping


class GridLocation(NamedTuple):
    """A GridLocation says where each row falls in each table of a Grid.

    `cells` is (tables, rows), and `fractions`, the way across each cell, is (1 or 2, tables, rows).
    """

    cells: Ints
    fractions: Floats

    def take(self, rows: Ints | slice) -> "GridLocation":
        return GridLocation(self.cells[:, rows], self.fractions[:, :, rows])


@dataclass(frozen=True)
class Grid:
    """A Grid numbers the cells of several tables, one table after another.

    `slots` has each axis's number of slots. `axes` is (1 or 2, tables), and names the axes of each table.

    Tables over one axis have one each, in order.
    """

    slots: Ints
    axes: Ints

    @cached_property
    def shapes(self) -> list[tuple[int, ...]]:
        return list(map(tuple, self.slots[self.axes].T.tolist()))

    @cached_property
    def slices(self) -> list[slice]:
        return list(starmap(slice, pairwise(accumulate(map(math.prod, self.shapes), initial=0))))

    @property
    def width(self) -> int:
        return self.slices[-1].stop if self.slices else 0

    def tables(self, by_cell: Floats) -> list[Floats]:
        """Split a (cells, ...) array into one (slots, ...) or (slots, slots, ...) array for each table."""
        pairs = zip(self.slices, self.shapes, strict=True)
        return [by_cell[cells].reshape(*shape, *by_cell.shape[1:]) for cells, shape in pairs]

    def locate(self, positions: Floats) -> GridLocation:
        """Find the cell and the fractions of each row, from its (axes, rows) positions."""
        if len(self.axes) == 1:
            slots = positions.astype(np.intp)
            return GridLocation(slots + self._starts, (positions - slots)[None])
        by_table = positions.take(self.axes, axis=0)
        slots = by_table.astype(np.intp)
        return GridLocation(slots[0] * self._strides + slots[1] + self._starts, by_table - slots)

    def locate_row(self, positions: Sequence[float]) -> GridLocation:
        """Do what `locate` does for one row, where numpy's calls would cost more than the arithmetic."""
        slots = list(map(int, positions))
        if len(self.axes) == 1:
            cells = [start + slots[axis] for start, _, axis, _ in self._by_table]
        else:
            cells = [
                start + slots[first] * stride + slots[second]
                for start, stride, first, second in self._by_table
            ]
        fractions = [positions[axis] - slots[axis] for axis in self._flat_axes]
        return GridLocation(
            np.array(cells, np.intp)[:, None], np.array(fractions).reshape(len(self.axes), -1, 1)
        )

    def matrix(self, located: GridLocation) -> sparse.csr_array:
        """Return the (rows, cells) matrix whose product with the tables sums their interpolated values.

        A row has 1 - f and f at the two ends of its cell, or their products at its four corners: these are
        B-splines of degree 1, and their tensor product (de Boor, A Practical Guide to Splines, chapter 17).
        """
        tables, rows = located.cells.shape
        shape = rows, tables, 2 ** len(self.axes)
        weights, indices = np.empty(shape), np.empty(shape, np.int32)
        ends = [(1 - fractions, fractions) for fractions in located.fractions]
        for corner, steps in enumerate(product((0, 1), repeat=len(ends))):
            weights[:, :, corner] = reduce(mul, map(getitem, ends, steps)).T
            offset = steps[0] if len(steps) == 1 else steps[0] * self._strides + steps[1]
            indices[:, :, corner] = (located.cells + offset).T
        # A corner past the end of an axis has a weight of 0.
        bounds = np.arange(rows + 1, dtype=np.int32) * tables * shape[2]
        matrix = sparse.csr_array((weights.ravel(), indices.ravel(), bounds), (rows, self.width))
        matrix.eliminate_zeros()
        return matrix

    def moments(self, located: GridLocation, grouping: Grouping) -> Counts:
        """Return each cell's weighted sums of fᵃ, or of fᵃ·gᵇ, over its rows, for powers of 0, 1 and 2.

        They give the exact mean and variance of any table over those rows.
        """
        cells, fractions = located.take(grouping.order)
        indices = (cells + grouping.index[grouping.order].astype(np.intp) * self.width).ravel()
        terms = [np.broadcast_to(grouping.ordered_weights, cells.shape)]
        for own in fractions:
            terms = [power for term in terms for power in (term, term * own, term * own**2)]
        sums = np.array([np.bincount(indices, term.ravel(), grouping.count * self.width) for term in terms])
        return Counts(sparse.csr_array(sums.T.reshape(grouping.count, -1).astype(np.float64)))

    def moments_by_table(self, moments: Counts) -> list[Floats]:
        """Split the moments into a (slots, 3) or (slots, slots, 3, 3) array for each table."""
        return self.tables(moments.totals().reshape(self.width, *[3] * len(self.axes)))

    def polynomials(self, values: Floats) -> Floats:
        """Return each cell's coefficients of 1 and f, or of 1, g, f and fg, as (2 or 4, cells, classes)."""
        by_table = [polynomial(table, len(self.axes)) for table in self.tables(values)]
        by_cell = np.concatenate(
            [each.reshape(-1, 2 ** len(self.axes), values.shape[1]) for each in by_table]
        )
        return np.ascontiguousarray(by_cell.transpose(1, 0, 2))

    @cached_property
    def _by_table(self) -> list[list[int]]:
        """Return each table's first cell, the slots of its last axis, and its first and last axis."""
        by_table: list[list[int]] = np.column_stack(
            [self._starts, self._strides, *self.axes[[0, -1]]]
        ).tolist()
        return by_table

    @cached_property
    def _flat_axes(self) -> list[int]:
        return list(map(int, self.axes.flat))

    @cached_property
    def _starts(self) -> Ints:
        return np.array([cells.start for cells in self.slices], np.intp)[:, None]

    @cached_property
    def _strides(self) -> Ints:
        return self.slots[self.axes[-1], None]


def polynomial(table: Floats, axes: int) -> Floats:
    """Pair each value of a table with the step to the next slot, along each of the table's axes.

    For each of those axes, the result has one more axis of length 2, before the classes.
    """
    for axis in range(axes):
        steps = np.diff(table, axis=axis, append=table.take([-1], axis))
        table = np.stack([table, steps], axis=-2)
    return table


def interpolate(polynomials: Floats, located: GridLocation) -> Floats:
    """Evaluate (2 or 4, cells, classes) coefficients by Horner's rule, and return (tables, rows, classes)."""
    terms, fractions = polynomials.take(located.cells, axis=1), located.fractions[..., None]
    if len(terms) == 4:
        terms = terms[:2] + fractions[0] * terms[2:]
    values: Floats = terms[0] + fractions[-1] * terms[1]
    return values


def quadrature(moments: Floats) -> tuple[Floats, Floats]:
    """Return positions and weights that stand for an axis's rows, from its (slots, 3) moments m₀, m₁, m₂.

    Each slot gets two: f = m₂ / m₁ with the weight m₁² / m₂, and f = 0 with the rest. This is Radau's rule,
    which is exact for the square of a straight line.
    """
    total, first, second = moments.T
    slots = np.arange(len(moments), dtype=np.float64)
    inner = np.minimum(divide_or_zero(first**2, second), total)
    return np.r_[slots, slots + divide_or_zero(second, first)], np.r_[total - inner, inner]


def hats(positions: Floats, slots: int) -> Floats:
    """Return the (positions, slots) hat functions: the interpolation weight of each slot at each position."""
    shares: Floats = np.maximum(1 - np.abs(positions[:, None] - np.arange(slots)), 0)
    return shares


def rows_by_slot(moments: Floats, axes: int) -> Floats:
    """Return the weight of the rows at each slot of a table, sharing each row among its cell's corners."""
    for axis in range(axes):
        total, onward = moments.take(0, axis=axes), moments.take(1, axis=axes)
        # Nothing goes onward from the last slot, so rolling brings in zeros.
        moments = total - onward + np.roll(onward, 1, axis=axis)
    return np.maximum(moments, 0)


def axis_moments(moments: Floats) -> tuple[Floats, Floats]:
    """Return the (slots, 3) moments of each of an interaction's two axes, from the moments of its table."""
    return moments[:, :, :, 0].sum(axis=1), moments[:, :, 0, :].sum(axis=0)


def mean_and_variance(table: Floats, moments: Floats) -> tuple[Floats, Floats]:
    """Return the mean and variance of an interaction's table over the rows that gave these moments.

    The table is (slots, slots, classes), and each result is (classes,).

    Within a cell it is Σ c_ab·fᵃgᵇ, so its square sums to Σ c_ab·c_cd·m_(a+c)(b+d), for the moments m.
    """
    terms, total = polynomial(table, 2), moments[:, :, 0, 0].sum()
    powers = np.add.outer(range(2), range(2))
    products = moments[:, :, powers[:, None, :, None], powers[None, :, None, :]]
    mean = np.einsum("ijabk,ijab->k", terms, moments[:, :, :2, :2]) / total
    squares = np.einsum("ijabk,ijcdk,ijabcd->k", terms, terms, products) / total
    return mean, np.maximum(squares - mean**2, 0)
