"""This module puts splines, interactions and the cycles of dates into a design matrix.

The design holds each row's few interpolation weights, and so stays sparse. The weights that are fitted are
those of a basis, chosen so that a plain ridge on them makes a table smooth, and a sign makes it monotone.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self, cast

import numpy as np
from scipy import sparse

from oddsmith.engine.arrays import Floats, Ints, divide_or_zero, largest
from oddsmith.engine.effects import LevelEffect
from oddsmith.engine.grid import Grid, GridLocation, axis_moments, hats, quadrature, rows_by_slot
from oddsmith.engine.grid_effects import InteractionEffect, SplineEffect
from oddsmith.engine.knots import Knots
from oddsmith.engine.logistic.blocks import Block, GroupKind, LevelBlock, WeightGroup

_INTERACTION_COMPONENTS = 24
_MONOTONE_KNOTS = 5
_NEGLIGIBLE = 1e-9


@dataclass(frozen=True)
class GridAxis:
    """A GridAxis builds bases for one column, from the (slots, 3) moments of its training rows.

    The last slot is for a missing cell, and a category has no `knots`. `sign` is 1 if the column's effect
    must rise, -1 if it must fall, and else 0.
    """

    moments: Floats
    knots: Knots | None
    sign: int = 0

    @cached_property
    def shares(self) -> Floats:
        """Return the (slots,) share of the training rows at each slot."""
        rows = rows_by_slot(self.moments, 1)
        return divide_or_zero(rows, rows.sum())

    def centred(self, basis: Floats) -> Floats:
        """Centre a (knots, columns) basis on its mean, and add a row of zeros for a missing value."""
        present = self.shares[:-1]
        centred = basis - divide_or_zero(present, present.sum()) @ basis
        return np.vstack([centred, np.zeros(basis.shape[1])])

    def covariance(self, centred: Floats) -> Floats:
        """Return the covariance of a (slots, columns) basis's columns over the training rows."""
        positions, weights = quadrature(self.moments)
        values = hats(positions, len(centred)) @ centred
        return values.T @ (values * divide_or_zero(weights, weights.sum())[:, None])

    def standardised(self, centred: Floats) -> Floats:
        """Scale a centred basis to a total variance of 1."""
        return divide_or_zero(centred, np.sqrt(np.trace(self.covariance(centred))))

    @cached_property
    def components(self) -> tuple[Floats, Floats]:
        """Return the (slots, components) principal components of the ramps or levels, and their variances.

        A ridge on them all is one on the ramps or levels. The first are the smoothest, or the commonest.
        """
        basis = self.standardised(self._basis())
        variances, directions = np.linalg.eigh(self.covariance(basis))
        kept = np.flatnonzero(variances > _NEGLIGIBLE)[::-1]
        return basis @ directions[:, kept], variances[kept]

    def _basis(self) -> Floats:
        indicators = (np.eye(len(self.shares)) - self.shares) * (self.shares > 0)[:, None]
        if self.knots is None:
            return indicators[:, self.shares > 0]
        ramps = self.standardised(self.centred(_ramps(len(self.knots.values))))
        return np.hstack([ramps, indicators[:, -1:]]) if self.shares[-1] else ramps

    def rising(self) -> Floats:
        """Return a few wide ramps between 0 and 1 that follow `sign`, as (slots, ramps).

        A missing value gets their mean.
        """
        ramps = np.cumsum(self._wide_hats()[:, :0:-1], axis=1)
        ramps = ramps if self.sign > 0 else 1 - ramps
        present = self.shares[:-1]
        return np.vstack([ramps, divide_or_zero(present, present.sum()) @ ramps])

    def regions(self) -> Floats:
        """Return (slots, regions) non-negative columns, each covering a part of the range or one level."""
        indicators = np.eye(len(self.shares))[:, self.shares > 0]
        if self.knots is None:
            return indicators
        wide = np.pad(self._wide_hats(), ((0, 1), (0, 0)))
        return np.hstack([wide, indicators[:, -1:]]) if self.shares[-1] else wide

    def _wide_hats(self) -> Floats:
        knots = len(self.shares) - 1
        count = min(knots, _MONOTONE_KNOTS)
        return hats(np.linspace(0, count - 1, knots), count)


@dataclass(frozen=True)
class CycleGridAxis(GridAxis):
    """A CycleGridAxis has levels that lie on a circle, as the hours do.

    Every basis gives a missing date, and a level that no row had, the mean of the other rows. So they are no
    evidence, and a date that only one class has cannot give that class away.
    """

    def centred(self, basis: Floats) -> Floats:
        centred: Floats = super().centred(basis) * (self.shares > 0)[:, None]
        return centred

    def bases(self, *, drop_first: bool = False) -> Iterator[tuple[GroupKind, Floats]]:
        """Yield (slots, weights) bases: one of the levels on their own, and one that neighbours share.

        Column j of the second jumps at level j, and falls evenly round the circle. So a ridge on its weights
        is one on the steps between neighbours, that from the last level to the first among them.
        """
        places, seen = np.arange(len(self.shares) - 1), np.flatnonzero(self.shares[:-1])
        if len(seen) > 1:
            yield "levels", self.standardised(self.centred(np.eye(len(places))[:, seen[drop_first:]]))
        if len(seen) > 2 and not drop_first:
            yield "cycle", self.standardised(self.centred((places - places[:, None] - 1.0) % len(places)))

    def _basis(self) -> Floats:
        return np.hstack([np.zeros((len(self.shares), 1)), *(basis for _, basis in self.bases())])

    def regions(self) -> Floats:
        present = self.shares[:-1]
        indicators = np.eye(len(present))[:, present > 0]
        return self.centred(indicators) + divide_or_zero(present, present.sum()) @ indicators


@dataclass(frozen=True)
class CycleBlock(LevelBlock):
    """A CycleBlock has the levels of one cycle of a date. `rows` has each level's training weight."""

    rows: Floats

    def groups(self, *, drop_first: bool) -> Iterator[WeightGroup]:
        axis, seen = CycleGridAxis(np.pad(self.rows[:, None], ((0, 1), (0, 2))), None), self.rows.nonzero()
        for kind, basis in axis.bases(drop_first=drop_first):
            yield WeightGroup(kind, (0,), np.arange(self.width), basis[seen])

    def effect(self, own: Self, weights: Floats) -> LevelEffect:
        table = np.zeros((len(self.seen), weights.shape[1]))
        table[self.seen] = weights
        return LevelEffect(table)


@dataclass(frozen=True)
class SplineBlock(Block):
    """A SplineBlock has a linear spline for each of its columns, which is a table over one axis."""

    grid: Grid
    moments: list[Floats]
    knots: Sequence[Knots | None]
    signs: Sequence[int]

    @property
    def width(self) -> int:
        return self.grid.width

    @property
    def entries_per_row(self) -> int:
        return len(self.grid.shapes) << len(self.grid.axes)

    def expand(self, data: GridLocation) -> sparse.csr_array:
        return self.grid.matrix(data)

    def groups(self, *, drop_first: bool) -> Iterator[WeightGroup]:
        """Yield a straight line, and a ramp from each knot to the next.

        A ridge on the ramps is the first-difference penalty of a P-spline (Eilers and Marx, 1996). Jumps and
        missing values get penalties of their own.
        """
        for column, cells in enumerate(self.grid.slices):
            axis = GridAxis(self.moments[column], self.knots[column])
            regressors = np.arange(cells.start, cells.stop)
            for kind, basis in _spline_bases(cast(Knots, axis.knots), drop_first=drop_first):
                yield WeightGroup(
                    kind, (column,), regressors, axis.standardised(axis.centred(basis)), self.signs[column]
                )
            if 0 < axis.shares[-1] < 1:
                yield WeightGroup("missing", (column,), regressors[-1:])

    def effect(self, own: Self, weights: Floats) -> SplineEffect:
        return SplineEffect(self.grid, weights)

    def weights(self, effect: SplineEffect) -> Floats:
        return effect.table


@dataclass(frozen=True)
class InteractionBlock(SplineBlock):
    """An InteractionBlock has a table over two axes for each interaction.

    `moments` is by table, and the other fields are by axis. A date has an axis for each of its cycles, so
    `columns` says which of the feature's columns each axis is of.
    """

    columns: Ints
    is_cycle: Sequence[bool]

    def axis(self, index: int, moments: Floats) -> GridAxis:
        axis_class = CycleGridAxis if self.is_cycle[index] else GridAxis
        return axis_class(moments, self.knots[index], self.signs[index])

    def groups(self, *, drop_first: bool) -> Iterator[WeightGroup]:
        for axes, cells, moments in zip(self.grid.axes.T, self.grid.slices, self.moments, strict=True):
            first, second = map(self.axis, axes.tolist(), axis_moments(moments))
            is_monotone = bool(first.sign or second.sign)
            basis = _monotone_basis(first, second) if is_monotone else _smooth_basis(first, second)
            if basis.any():
                columns, regressors = tuple(self.columns[axes].tolist()), np.arange(cells.start, cells.stop)
                yield WeightGroup("interaction", columns, regressors, basis, int(is_monotone))

    def effect(self, own: Self, weights: Floats) -> InteractionEffect:
        """Build the effect, whose margins are means over the training rows.

        A monotone interaction weights them as if its columns were independent, so that they stay monotone.
        So does one with a cycle, whose margin is then 0, as is the interaction itself for a missing date.
        """
        rows = [rows_by_slot(moments, 2) for moments in self.moments]
        for table, axes in enumerate(self.grid.axes.T):
            if any(self.signs[axis] or self.is_cycle[axis] for axis in axes):
                rows[table] = np.outer(rows[table].sum(axis=1), rows[table].sum(axis=0))
        return InteractionEffect(self.grid, weights, tuple(rows), self.columns)


def _ramps(knots: int) -> Floats:
    """Return (knots, knots - 1) ramps: column j is 0 up to knot j, and 1 from the next knot on."""
    return np.tri(knots, knots - 1, -1)


def _spline_bases(knots: Knots, *, drop_first: bool) -> Iterator[tuple[GroupKind, Floats]]:
    values, ramps = knots.values, _ramps(len(knots.values))
    if len(values) == 2 or (len(values) > 2 and not drop_first):
        yield "line", ((values - values[0]) / (values[-1] - values[0]))[:, None]
    if len(values) > 2:
        yield "spline", np.delete(ramps, knots.jumps, axis=1)
        for jump in knots.jumps:
            yield "jump", ramps[:, [jump]]


def _smooth_basis(first: GridAxis, second: GridAxis) -> Floats:
    """Return the (cells, weights) basis of an interaction: the products of components with the most variance.

    They are scaled as if the columns were independent. Where they are not, a product that few rows have
    would otherwise be blown up.
    """
    (left, left_variances), (right, right_variances) = first.components, second.components
    variances = np.outer(left_variances, right_variances).ravel()
    # Rounding must not decide between components of equal variance.
    kept = largest(variances.round(9), _INTERACTION_COMPONENTS)
    of_left, of_right = np.divmod(kept, max(len(right_variances), 1))
    products = (left[:, None, of_left] * right[:, of_right]).reshape(len(left) * len(right), len(kept))
    return divide_or_zero(products, np.sqrt(variances[kept].sum()))


def _monotone_basis(first: GridAxis, second: GridAxis) -> Floats:
    """Return (cells, weights) tables that are each monotone, so that any positive sum of them is too.

    For one monotone column they are its ramps r within each region of the other. For two they are r·s, which
    needs both, and r + s - r·s, for which either is enough.
    """
    if first.sign and second.sign:
        left, right = first.rising(), second.rising()
        basis = np.hstack([np.kron(left, right), -np.kron(1 - left, 1 - right)])
    else:
        left, right = (
            each.centred(each.rising()[:-1]) if each.sign else each.regions() for each in (first, second)
        )
        basis = np.kron(left, right)
    shares = np.kron(first.shares, second.shares)
    basis = basis - shares @ basis
    return divide_or_zero(basis, np.sqrt((shares @ basis**2).sum()))
