"""A shape is a feature's effect as a function of one column, and a surface as a function of two.

Shapes can be added up and drawn, as partial dependence is. Their scores are (points, classes), and `rows` is
the weight of the training rows at each point.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import ClassVar, NamedTuple, Self, TypeAlias, cast

import numpy as np

from oddsmith.engine.arrays import Bools, Floats, Ints, divide_or_zero, largest
from oddsmith.engine.grid import mean_and_variance, rows_by_slot

MOST_WORDS = 20

Value: TypeAlias = float | str | None


class Points(NamedTuple):
    """An effect is listed as points, each with its value in each column, its scores and its rows."""

    at: Sequence[tuple[Value, ...]]
    scores: Floats
    rows: list[float | None]


@dataclass(frozen=True)
class Shape:
    """A shape is one feature's part of one column's effect.

    This base class has no points, and so can only tell a missing value from a present one.
    """

    column: str
    scores: Floats
    if_missing: Floats
    """A missing value gets these (classes,) scores."""
    missing: float
    """`missing` is the weight of the training rows that had no value."""

    @property
    def is_exact(self) -> bool:
        """An exact shape's points give every row's score, by look-up or by linear interpolation."""
        return True

    @property
    def detail(self) -> float:
        """Rank this shape's detail. A column's shapes are summed into the one that ranks highest."""
        return 0

    def plus(self, other: "Shape") -> Self:
        return replace(self, if_missing=self.if_missing + other.if_missing)

    def mapped(self, change: Callable[[Floats], Floats]) -> Self:
        """Apply a linear function to the scores along their last axis, which is that of the classes."""
        return replace(self, scores=change(self.scores), if_missing=change(self.if_missing))

    def mean_and_variance(self) -> tuple[Floats, Floats]:
        """Return the (classes,) mean and variance of the scores over the training rows."""
        scores, weights = self._support()
        scores, weights = np.vstack([scores, self.if_missing]), np.append(weights, self.missing)
        scores, shares = scores[weights > 0], weights[weights > 0] / weights.sum()
        mean = shares @ np.where(np.isfinite(scores), scores, 0)
        return mean, shares @ (scores - mean) ** 2

    def points(self, label: int) -> Points:
        """List the points, with one for a missing value if training had any."""
        at, scores, rows = self._points(label)
        if not self.missing:
            return Points(at, scores, rows)
        return Points([*at, (None,)], np.vstack([scores, self.if_missing]), [*rows, self.missing])

    def _support(self) -> tuple[Floats, Floats]:
        """Return scores and weights that stand for the training rows that had a value."""
        return self.scores, np.zeros(len(self.scores))

    def _points(self, label: int) -> Points:
        return Points([], self.scores, [])


@dataclass(frozen=True)
class NumberShape(Shape):
    """A number's shape is linear between the ascending points `at`.

    A step has two points at one value, and the first of them holds at the value itself. `nodes` and `weights`
    are a quadrature rule for means over the training rows. `rows` is None if only their moments are known.
    """

    at: Floats
    nodes: Floats
    weights: Floats
    rows: Floats | None = None
    is_straight: bool = True

    @property
    def is_exact(self) -> bool:
        return self.is_straight

    @property
    def detail(self) -> float:
        return 1 if self.rows is None else 1 + len(self.at)

    def plus(self, other: Shape) -> Self:
        if not isinstance(other, NumberShape):
            return super().plus(other)
        places = np.union1d(self.at, other.at)
        steps = np.concatenate([each.at[1:][np.diff(each.at) == 0] for each in (self, other)])
        at = places.repeat(1 + np.isin(places, steps))
        is_after = np.r_[False, np.diff(at) == 0]
        rows = None
        if self.rows is not None:
            is_own_after = np.r_[False, np.diff(self.at) == 0]
            rows = np.bincount(at.searchsorted(self.at) + is_own_after, self.rows, len(at)).astype(np.float64)
        scores = self._scores_at(at, is_after) + other._scores_at(at, is_after)
        return replace(super().plus(other), at=at, scores=scores, rows=rows)

    def _scores_at(self, values: Floats, is_after: Bools | bool = False) -> Floats:
        """Interpolate the scores at these values. At a step, `is_after` picks the score just above it."""
        following = np.where(is_after, self.at.searchsorted(values, "right"), self.at.searchsorted(values))
        before, after = (np.clip(each, 0, len(self.at) - 1) for each in (following - 1, following))
        fractions = divide_or_zero(values - self.at[before], self.at[after] - self.at[before])[:, None]
        low, high = self.scores[before], self.scores[after]
        # Interpolating an infinite score gives NaN, so at a point itself its score is taken directly.
        scores: Floats = np.where(fractions == 0, low, low + fractions * (high - low))
        return np.where((low == high) | (fractions == 1), high, scores)

    def _support(self) -> tuple[Floats, Floats]:
        return self._scores_at(self.nodes), self.weights

    def _points(self, label: int) -> Points:
        rows = [None] * len(self.at) if self.rows is None else self.rows.tolist()
        return Points(list(zip(self.at.tolist())), self.scores, rows)


@dataclass(frozen=True)
class LevelShape(Shape):
    """A category's shape has a score for each level. An interaction's margin has None for `rows`."""

    levels: Sequence[str]
    rows: Floats | None

    @property
    def detail(self) -> float:
        return 0 if self.rows is None else 1

    def plus(self, other: Shape) -> Self:
        if not isinstance(other, LevelShape):
            return super().plus(other)
        places = {level: place for place, level in enumerate(other.levels)}
        scores = self.scores + other.scores[[places[level] for level in self.levels]]
        return replace(super().plus(other), scores=scores)

    def _support(self) -> tuple[Floats, Floats]:
        return self.scores, cast(Floats, self.rows)

    def _points(self, label: int) -> Points:
        return Points(list(zip(self.levels)), self.scores, cast(Floats, self.rows).tolist())


@dataclass(frozen=True)
class CycleShape(Shape):
    """A date's shape lists the levels of its cycles, one cycle after another, each with a mean score of 0.

    A date scores the sum of its weekday's, its hour's and its month's scores.
    """

    levels: Sequence[str]
    rows: Floats
    shares: Floats
    """`shares` has each level's share of all the training rows."""

    @classmethod
    def centred(
        cls, column: str, levels: Sequence[str], scores: Floats, rows: Floats, missing: float
    ) -> Self:
        """Make the shape of one cycle, in which a missing date scores 0."""
        shares = rows / (rows.sum() + missing)
        mean = shares @ np.where(np.isfinite(scores), scores, 0)
        return cls(column, scores - mean, -mean, missing, levels, rows, shares)

    def plus(self, other: Shape) -> Self:
        if not isinstance(other, CycleShape):
            return super().plus(other)
        return replace(
            super().plus(other),
            scores=np.vstack([self.scores, other.scores]),
            levels=[*self.levels, *other.levels],
            rows=np.append(self.rows, other.rows),
            shares=np.append(self.shares, other.shares),
        )

    def mean_and_variance(self) -> tuple[Floats, Floats]:
        """Return a mean of 0 and the variance of the scores, taking the cycles to be independent."""
        missing_share = self.missing * self.shares.sum() / (self.rows.sum() or 1)
        variance = self.shares @ self.scores**2 + missing_share * self.if_missing**2
        return np.zeros_like(self.if_missing), variance

    def _points(self, label: int) -> Points:
        return Points(list(zip(self.levels)), self.scores, self.rows.tolist())


@dataclass(frozen=True)
class WordShape(Shape):
    """A text's shape has the score of one occurrence of each word.

    `squares` is each word's mean squared count in the `present` rows. Only the first `pictured` entries are
    shown. The others, such as a vector's directions, only add to the variance.
    """

    words: Callable[[Ints], list[str]]
    squares: Floats
    present: float
    pictured: int

    @classmethod
    def unpictured(cls, column: str, scores: Floats, missing: float, present: float) -> Self:
        """Make a shape with nothing to draw, from scores whose squares sum to each class's variance."""
        return cls(
            column, scores, np.zeros(scores.shape[1]), missing, lambda _: [], np.ones(len(scores)), present, 0
        )

    @property
    def is_exact(self) -> bool:
        return False

    @property
    def detail(self) -> float:
        return 1 + self.pictured

    def plus(self, other: Shape) -> Self:
        if not isinstance(other, WordShape):
            return super().plus(other)
        scores, squares = np.vstack([self.scores, other.scores]), np.append(self.squares, other.squares)
        return replace(super().plus(other), scores=scores, squares=squares)

    def mean_and_variance(self) -> tuple[Floats, Floats]:
        """Return a mean of 0 and the variance of the scores, taking words to be rare and independent."""
        share = self.missing / (self.missing + self.present)
        of_missing = share * (1 - share) * self.if_missing**2 if share else 0
        return np.zeros_like(self.if_missing), self._variances().sum(axis=0) + of_missing

    def _variances(self) -> Floats:
        return np.where(self.squares[:, None] > 0, self.squares[:, None] * self.scores**2, 0)

    def _points(self, label: int) -> Points:
        """List the words that move the class's score the most, from most positive to most negative."""
        variances = np.nan_to_num(self._variances()[: self.pictured, label], nan=np.inf)
        top = largest(variances, min(MOST_WORDS, int(np.count_nonzero(variances))))
        top = top[np.argsort(-self.scores[top, label], kind="stable")]
        return Points(list(zip(self.words(top))), self.scores[top], [None] * len(top))


class SurfaceAxis(NamedTuple):
    """An axis lists the values to show of one column of an interaction, and their slots in its table."""

    column: str
    values: list[Value]
    slots: Ints


@dataclass(frozen=True)
class Surface:
    """A surface is an interaction's (slots, slots, classes) table, with the moments of the table's cells."""

    axes: tuple[SurfaceAxis, SurfaceAxis]
    table: Floats
    moments: Floats
    parts: int = 1
    """A date's axis lists its cycles one after another. A row then scores the sum of this many cells."""

    is_exact: ClassVar[bool] = True

    @classmethod
    def joined(cls, surfaces: Sequence[Sequence[Self]]) -> Self:
        """Join one pair's surfaces, which are listed by the first column's axes and then by the second's."""

        def blocks(name: str) -> Floats:
            return np.concatenate([np.hstack([getattr(each, name) for each in row]) for row in surfaces])

        def axis(side: int, along: Sequence[Self]) -> SurfaceAxis:
            # Each cycle of a date has a slot for a missing one. They all score 0, so only the last is listed.
            slots, start = dict[Value, int](), 0
            for each in along:
                slots.pop(None, None)
                slots.update(
                    zip(each.axes[side].values, (start + each.axes[side].slots).tolist(), strict=True)
                )
                start += each.table.shape[side]
            return SurfaceAxis(along[0].axes[side].column, list(slots), np.array([*slots.values()], np.intp))

        axes = axis(0, [row[0] for row in surfaces]), axis(1, surfaces[0])
        return cls(axes, blocks("table"), blocks("moments"), len(surfaces) * len(surfaces[0]))

    def mapped(self, change: Callable[[Floats], Floats]) -> Self:
        return replace(self, table=change(self.table))

    def mean_and_variance(self) -> tuple[Floats, Floats]:
        """Return the mean and variance. Several parts are taken to be independent, with means of 0."""
        mean, variance = mean_and_variance(self.table, self.moments)
        return (mean, variance) if self.parts == 1 else (np.zeros_like(mean), variance * self.parts)

    def points(self, label: int) -> Points:
        """List the points by the first column and then the second. Levels in one slot share its rows."""
        first, second = self.axes
        cells = np.ix_(first.slots, second.slots)
        sharing = np.outer(*(np.bincount(axis.slots)[axis.slots] for axis in self.axes))
        rows = (rows_by_slot(self.moments, 2)[cells] / sharing).ravel()
        at = list(product(first.values, second.values))
        return Points(at, self.table[cells].reshape(len(rows), -1), rows.tolist())
