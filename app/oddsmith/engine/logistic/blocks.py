"""A block is the part of a design matrix that some numbers, levels, words or vectors expand into.

Splits that differ only in their means, deviations and levels seen can share one design matrix X, because
each one's own columns are X·B for a sparse matrix B, its basis. Its weights w are then B·w on X.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self, TypeAlias

import numpy as np
from scipy import sparse

from oddsmith.engine.arrays import Bools, Floats, Ints, divide_or_zero
from oddsmith.engine.data import Bag, OneHot
from oddsmith.engine.effects import AdditiveEffect, LevelEffect, LinearEffect, VectorEffect, WordEffect

# Beyond this many of its own deviations from the shared centre, a split would lose digits.
_MOST_DEVIATIONS_APART = 10
_MOST_SLOPE_GROUPS = 1000


GroupKind: TypeAlias = Literal[
    "line", "spline", "jump", "missing", "levels", "cycle", "words", "vector", "interaction"
]


@dataclass(frozen=True)
class WeightGroup:
    """A WeightGroup is some weights of a block that share one penalty, which can be learned.

    They are the weights of the block's `regressors`, unless a (regressors, weights) `basis` maps them to
    those. A basis has a total variance of 1. `columns` are the feature's columns that the weights come from.
    If `sign` is not 0, every weight must have that sign.
    """

    kind: GroupKind
    columns: tuple[int, ...]
    regressors: Ints
    basis: Floats | None = None
    sign: int = 0

    @property
    def size(self) -> int:
        return len(self.regressors) if self.basis is None else self.basis.shape[1]


class Block(ABC):
    """A Block is one feature's regressors, as some training rows define them."""

    is_dense: ClassVar[bool] = False

    @property
    @abstractmethod
    def width(self) -> int: ...

    @property
    def entries_per_row(self) -> int:
        """Return the most entries of one row that can be other than 0."""
        return self.width

    @abstractmethod
    def expand(self, data: Any) -> Any:
        """Return the block's columns: dense as (regressors, rows), or else sparse as (rows, regressors)."""

    @abstractmethod
    def groups(self, *, drop_first: bool) -> Iterator[WeightGroup]:
        """Yield all the block's weights, in groups.

        `drop_first` leaves out those that are redundant without a penalty.
        """

    def basis(self, own: Self, *, drop_first: bool) -> sparse.csr_array | None:
        """Return the square map from weights on `own`'s columns to weights on these, if one is accurate.

        A column that `own` lacks is a column of zeros. `drop_first` makes each first level the reference.
        """
        return None

    @abstractmethod
    def effect(self, own: Self, weights: Floats) -> AdditiveEffect[Any]:
        """Turn (regressors, classes) weights on these columns, fitted to `own`'s rows, into an effect."""

    @abstractmethod
    def weights(self, effect: Any) -> Floats:
        """Return the weights of an effect. This undoes `effect`."""

    def origin(self) -> Floats:
        """Return the (regressors,) row of the design at which every number is 0 in the data's own units."""
        return np.zeros(self.width)


@dataclass(frozen=True)
class NumberBlock(Block):
    """A NumberBlock standardises numbers as (number - centre) / scale, which is 0 for a missing value.

    The numbers are followed by an indicator for each column that has missing values. Each array is
    (columns, 1). `deviation` is the numbers' standard deviation, and `signs` fixes their weights' signs.
    """

    centre: Floats
    scale: Floats
    deviation: Floats
    has_missing: Bools
    is_complete: bool
    signs: Ints

    is_dense: ClassVar[bool] = True

    @property
    def width(self) -> int:
        return len(self.centre) + int(self.has_missing.sum())

    def expand(self, data: Floats) -> Floats:
        standard = data - self.centre
        standard /= self.scale
        if self.is_complete:
            return standard
        is_missing = np.isnan(standard)
        standard[is_missing] = 0
        return np.concatenate([standard, is_missing[self.has_missing.ravel()]])

    def groups(self, *, drop_first: bool) -> Iterator[WeightGroup]:
        """Yield a group for each column's slope and for each indicator. Very many slopes share one."""
        varying, signs = np.flatnonzero(self.deviation > 0), self.signs.ravel()
        is_apart = (signs[varying] != 0) | (len(varying) <= _MOST_SLOPE_GROUPS)
        for column in varying[is_apart].tolist():
            yield WeightGroup("line", (column,), np.array([column]), sign=int(signs[column]))
        if len(together := varying[~is_apart]):
            yield WeightGroup("line", tuple(together.tolist()), together)
        for regressor, column in enumerate(np.flatnonzero(self.has_missing).tolist(), len(self.centre)):
            yield WeightGroup("missing", (column,), np.array([regressor]))

    def basis(self, own: Self, *, drop_first: bool) -> sparse.csr_array | None:
        """Map a split's own standardised numbers z' onto the shared z.

        With δ the change of centre, z' = (scale / scale') z - (δ / scale')(1 - missing). Its constant
        part goes to the intercept, which no penalty sees, and so is left out.
        """
        shift, varies = own.centre - self.centre, own.deviation > 0
        if (varies & (np.abs(shift) / _MOST_DEVIATIONS_APART > own.deviation)).any():
            return None
        stretch = (varies * self.scale / own.scale).ravel()
        with_missing = np.flatnonzero(self.has_missing)
        shear = divide_or_zero(varies * shift, own.scale).ravel()[with_missing]
        diagonal = np.arange(self.width)
        indicators = diagonal[len(stretch) :]
        values = np.concatenate([stretch, own.has_missing.ravel()[with_missing], shear])
        rows, columns = np.concatenate([diagonal, indicators]), np.concatenate([diagonal, with_missing])
        return sparse.csr_array((values, (rows, columns)), (self.width, self.width))

    def effect(self, own: Self, weights: Floats) -> LinearEffect:
        slopes = weights[: len(self.centre)]
        if_missing = np.zeros_like(slopes)
        if_missing[self.has_missing.ravel()] = weights[len(self.centre) :]
        return LinearEffect(self.centre, self.scale, slopes, if_missing)

    def weights(self, effect: LinearEffect) -> Floats:
        return np.concatenate([effect.slopes, effect.if_missing[self.has_missing.ravel()]])

    def origin(self) -> Floats:
        zeros = -(self.centre / self.scale).ravel()
        return np.pad(zeros, (0, self.width - len(zeros)))


@dataclass(frozen=True)
class LevelBlock(Block):
    """A LevelBlock has a one-hot column for each indicator that was `seen` in training.

    `never_occurred` marks the indicators that no training row had: an unseen level, or a missing value.
    """

    one_hot: OneHot
    seen: Bools
    never_occurred: Bools

    @property
    def width(self) -> int:
        return int(self.seen.sum())

    @property
    def entries_per_row(self) -> int:
        return len(self.one_hot.level_counts)

    def expand(self, data: Ints) -> sparse.csr_array:
        return self.one_hot.matrix(data)[:, np.flatnonzero(self.seen)]

    def basis(self, own: Self, *, drop_first: bool) -> sparse.csr_array:
        return _diagonal(own.used(drop_first=drop_first)[self.seen])

    def groups(self, *, drop_first: bool) -> Iterator[WeightGroup]:
        regressors = np.flatnonzero(self.used(drop_first=drop_first)[self.seen])
        columns, starts = np.unique(self.one_hot.columns[self.seen][regressors], return_index=True)
        for column, own in zip(columns.tolist(), np.split(regressors, starts)[1:], strict=True):
            yield WeightGroup("levels", (column,), own)

    def used(self, *, drop_first: bool) -> Bools:
        """Return the indicators that get a weight."""
        used = self.seen.copy()
        if drop_first:
            levels = np.flatnonzero(self.seen & (self.one_hot.codes >= 0))
            # The missing value comes last, so it is the reference only in a column that has nothing else.
            candidates = np.concatenate([levels, np.flatnonzero(self.seen)])
            _, firsts = np.unique(self.one_hot.columns[candidates], return_index=True)
            used[candidates[firsts]] = False
        return used

    def effect(self, own: Self, weights: Floats) -> LevelEffect:
        """Build the effect.

        An indicator that never occurred scores as the average level, which is 0 under a penalty.
        """
        starts, columns = self.one_hot.starts, self.one_hot.columns
        table = np.zeros((len(self.seen), weights.shape[1]))
        table[self.seen] = weights
        counts = np.add.reduceat(own.seen.astype(np.float64), starts)[:, None]
        average = divide_or_zero(np.add.reduceat(table, starts), counts)
        table[own.never_occurred] = average[columns[own.never_occurred]]
        return LevelEffect(table)

    def weights(self, effect: LevelEffect) -> Floats:
        return effect.table[self.seen]


@dataclass(frozen=True)
class WordBlock(Block):
    """A WordBlock has a column for each word that is `known` from training."""

    known: Bools

    @property
    def width(self) -> int:
        return int(self.known.sum())

    def expand(self, data: Bag) -> sparse.csr_array:
        return data.counts if self.known.all() else data.counts[:, np.flatnonzero(self.known)]

    def basis(self, own: Self, *, drop_first: bool) -> sparse.csr_array:
        return _diagonal(own.known[self.known])

    def groups(self, *, drop_first: bool) -> Iterator[WeightGroup]:
        if self.width:
            yield WeightGroup("words", (0,), np.arange(self.width))

    def effect(self, own: Self, weights: Floats) -> WordEffect:
        table = np.zeros((len(self.known), weights.shape[1]))
        table[self.known] = weights
        return WordEffect(table)

    def weights(self, effect: WordEffect) -> Floats:
        return effect.table[self.known]


def _diagonal(used: Bools) -> sparse.csr_array:
    positions = np.arange(len(used) + 1, dtype=np.int32)
    return sparse.csr_array((used.astype(np.float64), positions[:-1], positions), (len(used), len(used)))


@dataclass(frozen=True)
class VectorBlock(NumberBlock):
    """A VectorBlock standardises a vector as (vector - centre) / scale, which is 0 if it is missing.

    It has no indicators, and one penalty.
    """

    def groups(self, *, drop_first: bool) -> Iterator[WeightGroup]:
        if len(varying := np.flatnonzero(self.deviation > 0)):
            yield WeightGroup("vector", (0,), varying)

    def basis(self, own: Self, *, drop_first: bool) -> sparse.csr_array | None:
        """Return None if the centre changes and some vectors are missing, which needs an indicator."""
        is_sound = self.is_complete or np.array_equal(own.centre, self.centre)
        return super().basis(own, drop_first=drop_first) if is_sound else None

    def effect(self, own: Self, weights: Floats) -> VectorEffect:
        return VectorEffect(self.centre, self.scale, weights, np.zeros_like(weights))
