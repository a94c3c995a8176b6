"""The columns that logistic regression makes of numbers, levels and words.

Splits that differ only in their means, deviations and levels seen can share one design matrix,
because each one's own columns are a linear map of it. A `Basis` is that map.
"""

from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np
from scipy import sparse

from oddsmith.engine.arrays import Bools, Floats, Ints, divide_or_zero
from oddsmith.engine.data import Bag
from oddsmith.engine.weights import NumberWeights, Scorer, SlotWeights, WordWeights

# Beyond this many of its own deviations from the shared centre, a split would lose digits.
_NEAR = 10


class Terms(Protocol):
    """One family's columns, as some set of training rows defines them."""

    @property
    def width(self) -> int: ...

    def expand(self, data: Any) -> Floats | sparse.csr_array:
        """Dense (terms, rows), or sparse (rows, terms)."""

    def basis(self, own: Self, *, with_reference: bool) -> sparse.csr_array | None:
        """The square map from weights on `own`'s columns to weights on these, if a sound one exists.

        A column that `own` lacks is a column of zeros. `with_reference` drops each first level.
        """

    def scorer(self, own: Self, weights: Floats) -> Scorer[Any]:
        """From (terms, classes) weights on these columns, fitted to `own`'s rows."""


@dataclass(frozen=True)
class NumberTerms:
    """(number - centre) / scale, which is 0 if missing; then an indicator for each column with gaps.

    Each field is (columns, 1). `deviation` is that of the numbers themselves.
    """

    centre: Floats
    scale: Floats
    deviation: Floats
    has_gaps: Bools
    is_complete: bool

    @property
    def width(self) -> int:
        return len(self.centre) + int(self.has_gaps.sum())

    def expand(self, data: Floats) -> Floats:
        standard = data - self.centre
        standard /= self.scale
        if self.is_complete:
            return standard
        absent = np.isnan(standard)
        standard[absent] = 0
        return np.concatenate([standard, absent[self.has_gaps.ravel()]])

    def basis(self, own: Self, *, with_reference: bool) -> sparse.csr_array | None:
        shift, varies = own.centre - self.centre, own.deviation > 0
        if (varies & (np.abs(shift) / _NEAR > own.deviation)).any():
            return None
        stretch = (varies * self.scale / own.scale).ravel()
        gappy = np.flatnonzero(self.has_gaps)
        # A missing cell is 0 in both, so the change of centre is paid back through its indicator.
        shear = (divide_or_zero(varies * shift, own.scale)).ravel()[gappy]
        diagonal = np.arange(self.width)
        values = np.concatenate([stretch, own.has_gaps.ravel()[gappy], shear])
        positions = np.concatenate([diagonal, diagonal[len(stretch) :]]), np.concatenate([diagonal, gappy])
        return sparse.csr_array((values, positions), (self.width, self.width))

    def scorer(self, own: Self, weights: Floats) -> NumberWeights:
        slopes = weights[: len(self.centre)]
        if_missing = np.zeros_like(slopes)
        if_missing[self.has_gaps.ravel()] = weights[len(self.centre) :]
        return NumberWeights(self.centre, self.scale, slopes, if_missing)


@dataclass(frozen=True)
class SlotTerms:
    """An indicator for each slot `seen` in training. `columns` is each slot's column.

    `stand_ins` are the slots of what training never showed: an unseen level, and perhaps a gap.
    """

    seen: Bools
    columns: Ints
    is_level: Bools
    stand_ins: Bools

    @property
    def width(self) -> int:
        return int(self.seen.sum())

    def expand(self, data: Ints) -> sparse.csr_array:
        return one_hot(data, len(self.seen))[:, np.flatnonzero(self.seen)]

    def basis(self, own: Self, *, with_reference: bool) -> sparse.csr_array:
        return _diagonal(own.used(with_reference=with_reference)[self.seen])

    def used(self, *, with_reference: bool) -> Bools:
        used = self.seen.copy()
        if with_reference:
            # The gap comes last, so that it is the reference only in a column that has nothing else.
            levels = np.r_[np.flatnonzero(self.seen & self.is_level), np.flatnonzero(self.seen)]
            used[levels[np.unique(self.columns[levels], return_index=True)[1]]] = False
        return used

    def scorer(self, own: Self, weights: Floats) -> SlotWeights:
        table = np.zeros((len(self.seen), weights.shape[1]))
        table[self.seen] = weights
        # "No evidence" is the average level. Under a penalty that is 0; without one, 0 is the first level.
        starts = np.flatnonzero(np.diff(self.columns, prepend=-1))
        counts = np.add.reduceat(own.seen.astype(np.float64), starts)[:, None]
        average = divide_or_zero(np.add.reduceat(table, starts), counts)
        table[own.stand_ins] = average[self.columns[own.stand_ins]]
        return SlotWeights(table)


@dataclass(frozen=True)
class WordTerms:
    """A column for each word `known` from training."""

    known: Bools

    @property
    def width(self) -> int:
        return int(self.known.sum())

    def expand(self, data: Bag) -> sparse.csr_array:
        return data.counts if self.known.all() else data.counts[:, np.flatnonzero(self.known)]

    def basis(self, own: Self, *, with_reference: bool) -> sparse.csr_array:
        return _diagonal(own.known[self.known])

    def scorer(self, own: Self, weights: Floats) -> WordWeights:
        table = np.zeros((len(self.known), weights.shape[1]))
        table[self.known] = weights
        return WordWeights(table)


def one_hot(slots: Ints, width: int) -> sparse.csr_array:
    """(rows, slots) indicators of (columns, rows) slots."""
    columns, rows = slots.shape
    bounds = np.arange(rows + 1, dtype=np.int32) * columns
    return sparse.csr_array((np.ones(slots.size), slots.T.ravel(), bounds), (rows, width))


def _diagonal(used: Bools) -> sparse.csr_array:
    positions = np.arange(len(used) + 1, dtype=np.int32)
    return sparse.csr_array((used.astype(np.float64), positions[:-1], positions), (len(used), len(used)))
