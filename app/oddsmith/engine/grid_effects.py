"""The effects of splines and of interactions are tables, which are read by interpolation."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from oddsmith.engine.arrays import CACHE_CELLS, Floats, Ints, divide_or_zero, sum_in_order, tiles
from oddsmith.engine.effects import AdditiveEffect, Coefficients
from oddsmith.engine.grid import Grid, GridLocation, interpolate


@dataclass(frozen=True)
class SplineEffect(AdditiveEffect[GridLocation]):
    """A spline effect interpolates in a (cells, classes) table, on a grid with an axis for each column."""

    grid: Grid
    table: Floats

    def score(self, data: GridLocation) -> Floats:
        tables, rows = data.cells.shape
        powers, _, classes = self._polynomials.shape
        if tables * rows * powers * classes <= CACHE_CELLS:
            return sum_in_order(interpolate(self._polynomials, data)).T
        parts = (
            interpolate(self._polynomials, data.take(tile)) for tile in tiles(rows, tables * powers * classes)
        )
        return np.concatenate([sum_in_order(part).T for part in parts], axis=1)

    def by_column(self, data: GridLocation) -> Floats:
        return interpolate(self._polynomials, data).transpose(0, 2, 1)

    def coefficients(self) -> Coefficients:
        return Coefficients(self.table, np.zeros(self.table.shape[1]))

    @cached_property
    def _polynomials(self) -> Floats:
        return self.grid.polynomials(self.table)


class InteractionParts(NamedTuple):
    """An interaction's table splits into a constant, what each column does alone, and the rest."""

    first: Floats
    second: Floats
    interaction: Floats


@dataclass(frozen=True)
class InteractionEffect(SplineEffect):
    """An interaction effect has a table for each pair of axes, and `weights` for each table's cells."""

    weights: tuple[Floats, ...]
    columns: Ints
    """`columns` has each axis's column, in ascending order."""

    @cached_property
    def parts(self) -> list[InteractionParts]:
        return list(map(_purified, self.grid.tables(self.table), self.weights))

    def by_column(self, data: GridLocation) -> Floats:
        """Give each column its margins, and half of each interaction that it is in."""
        *margins, interactions = (interpolate(each, data) for each in self._part_polynomials)
        totals = np.zeros((self.columns[-1] + 1, *interactions.shape[1:]))
        for axes, own in zip(self.grid.axes, margins, strict=True):
            np.add.at(totals, self.columns[axes], own + interactions / 2)
        return totals.transpose(0, 2, 1)

    def by_part(self, row: GridLocation) -> Floats:
        """Return one row's (interactions, 3, classes) scores, in the order of `InteractionParts`."""
        return np.concatenate([interpolate(each, row) for each in self._part_polynomials], axis=1)

    @cached_property
    def _part_polynomials(self) -> list[Floats]:
        classes = self.table.shape[1]
        spread = [np.broadcast_arrays(first[:, None], second, both) for first, second, both in self.parts]
        by_part = ([table.reshape(-1, classes) for table in tables] for tables in zip(*spread, strict=True))
        return [self.grid.polynomials(np.concatenate(tables)) for tables in by_part]


def _purified(table: Floats, weights: Floats) -> InteractionParts:
    """Find the margins a and b that minimise Σ wᵢⱼ (tᵢⱼ - mean - aᵢ - bⱼ)² (Lengerich et al., 2020).

    The table t is (slots, slots, classes), and the weights w are (slots, slots).
    """
    shares = divide_or_zero(weights, weights.sum())
    centred = table - np.einsum("ij,ijk->k", shares, table)
    weighted, by_row, by_column = shares[:, :, None] * centred, shares.sum(axis=1), shares.sum(axis=0)
    normal = np.block([[np.diag(by_row), shares], [shares.T, np.diag(by_column)]])
    margins = np.linalg.lstsq(normal, np.concatenate([weighted.sum(axis=1), weighted.sum(axis=0)]))[0]
    first, second = np.split(margins, [len(table)])
    # Any constant may pass from one margin to the other.
    shift = by_row @ first
    first, second = first - shift, second + shift
    return InteractionParts(first, second, centred - first[:, None] - second)
