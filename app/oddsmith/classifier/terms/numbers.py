"""The terms of number columns share these base classes. Their sufficient statistics are moments.

A family of numbers subclasses four classes:

- `NumberDistribution` gives `log_densities`, `parameters` and `sample`. For the exports it also gives
  `coefficients` if its scores are linear, and else `pieces`.
- `NumberFeature` estimates that `distribution` from each class's `Moments`. Those have no median, since
  statistics must merge and subtract. It must allow for an empty class and a constant column.
- `NumberTerm` has the `kind` that stored models name, any options, and `feature`, which adds a reader.
- `Family` has the name and options that a recipe gives, and `terms`. `allows_spline` lets `smooth` bend it.
"""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import ClassVar, Self, cast

import numpy as np

from oddsmith.classifier.readers.base import Reader
from oddsmith.classifier.terms.base import CellCheck, CoefficientName, Term, range_check, weights_named
from oddsmith.classifier.terms.generative import Distribution, GenerativeFeature, ParameterSet
from oddsmith.classifier.terms.pieces import BinAxis, LinePiece, Piece, TablePiece
from oddsmith.classifier.terms.shapes import NumberShape, Shape
from oddsmith.engine.arrays import Floats, Ints, by_tiles, divide_or_zero, sum_in_order, tiles
from oddsmith.engine.effects import Coefficients, LinearEffect
from oddsmith.engine.logistic.blocks import NumberBlock
from oddsmith.engine.statistics.base import ArrayReader, Arrays
from oddsmith.engine.statistics.grouping import Grouping
from oddsmith.engine.statistics.moments import Moments
from oddsmith.tabular.schema import Column

# These Gauss-Hermite points and weights are exact for the variance of a quadratic in a normal variable.
_QUADRATURE = ((-math.sqrt(3), 1 / 6), (0.0, 2 / 3), (math.sqrt(3), 1 / 6))
_LEAST_DEVIATION_LEFT = 1e-3
_PICTURE_POINTS = 41
_MOST_NODES_DRAWN = 12


class NumberTerm(Term):
    """A number term reads each of its columns as one number."""

    def needs_missing_indicator(self, *, is_generative: bool) -> bool:
        # A regression's block of numbers has indicators of its own.
        return is_generative


@dataclass(frozen=True)
class NumberDistribution(Distribution[Floats]):
    """A number distribution gives each column a density in each class.

    Its parameters are (columns, classes, 1). Leave-one-out gives the last axis an entry for each row.
    """

    centre: Floats
    """`centre` is each column's mean over all the classes. Explanations measure evidence from it."""

    @abstractmethod
    def log_densities(self, numbers: Floats) -> Floats:
        """Return a new (columns, classes, rows) array for (columns, 1, rows) numbers, which may be NaN."""

    @abstractmethod
    def parameters(self) -> dict[str, Floats]:
        """Return each (columns, classes, 1) parameter under the name that users see."""

    @abstractmethod
    def sample(self, label: int, count: int, random: np.random.Generator) -> Floats:
        """Draw (columns, count) numbers from one class."""

    def pieces(self, column: Column, own: slice) -> Sequence[Piece]:
        """Return the log-densities of the column whose parameters are at `own`, as an exact formula.

        This default is for log-densities that differ between classes by a straight line. A slope of minus
        infinity rules its class out for any number above 0.
        """
        weights = cast(Coefficients, self.coefficients()).weights[own]
        at_zero, none = (
            self.log_densities(np.zeros((len(self.centre), 1, 1)))[own.start, :, 0],
            np.zeros(weights.shape[1]),
        )
        ruled_out = np.array([none, np.where(np.isinf(weights[0]), -np.inf, 0), none])
        line = LinePiece(column, np.zeros(1), np.where(np.isinf(weights), 0, weights), at_zero, none)
        return [line, TablePiece((BinAxis(column, np.zeros(1)),), ruled_out)]

    def coefficients(self) -> Coefficients | None:
        """Return None, unless a subclass's log-densities differ between classes by a straight line in x."""
        return None

    def score(self, data: Floats) -> Floats:
        return by_tiles(self.score_at_once, data, next(iter(self.parameters().values())).shape[1])

    @np.errstate(all="ignore")
    def score_at_once(self, data: Floats) -> Floats:
        numbers = data[:, None]
        scores = self.log_densities(numbers)
        is_missing = np.isnan(numbers)
        if np.count_nonzero(is_missing):
            np.copyto(scores, 0, where=is_missing)
        return sum_in_order(scores)

    @np.errstate(all="ignore")
    def by_column(self, data: Floats) -> Floats:
        scores = self.log_densities(data[:, None]) - self.log_densities(self.centre)
        return np.where(np.isnan(data[:, None]), 0, scores)

    def score_by_column(self, data: Floats) -> Floats:
        return np.where(np.isnan(data[:, None]), self.if_missing[:, :, None], self.by_column(data))

    @cached_property
    def if_missing(self) -> Floats:
        """`if_missing` is (columns, classes): the score of a missing value, less that of the mean."""
        with np.errstate(all="ignore"):
            return -self.log_densities(self.centre)[:, :, 0]


@dataclass(frozen=True)
class NumberFeature(GenerativeFeature[Reader, Floats, Moments]):
    """This is the base of numeric features. A subclass gives the `distribution` that Naive Bayes fits."""

    is_measurement: ClassVar[bool] = True
    """If this is true, a regression standardises the numbers, and an extreme value gets a warning."""
    ignores_constants: ClassVar[bool] = True
    """A feature that ignores constants scores 0 in a column that never varied, and warns of it."""

    @abstractmethod
    def distribution(self, by_class: Moments, overall: Moments, alpha: float) -> NumberDistribution:
        """Estimate the distribution from moments, which are (columns, classes, rows) and (columns, 1, rows).

        `rows` is 1, except in leave-one-out. A class may have a count of 0 in a column, and a column may be
        constant or empty. `alpha` smooths the counts, if the distribution has any.
        """

    def encode(self, data: Floats) -> Floats:
        return data

    def summarise(self, encoded: Floats, grouping: Grouping) -> Moments:
        return Moments.of(encoded, grouping)

    def estimate(self, alpha: float) -> NumberDistribution:
        by_class = self.statistics.for_rows()
        return self.distribution(by_class, by_class.pooled(), alpha)

    def block(self) -> NumberBlock:
        """Return the design columns: (x - mean) / standard deviation for a measurement, else x - mean."""
        moments = self.statistics
        deviation = np.where(moments.varies, moments.deviation, 0)
        scale = np.where(self.is_measurement & (deviation > 0), deviation, 1)
        signs = np.array(self.term.column_signs)[:, None]
        return NumberBlock(
            moments.mean, scale, deviation, moments.has_missing, not moments.missing.any(), signs
        )

    def starting_weights(self, earlier: Self) -> Floats:
        block = self.block()
        indicators = list(map(CoefficientName.for_missing, compress(self.term.columns, block.has_missing)))
        slopes = cast(Coefficients, earlier.effect.coefficients()).weights * block.scale
        return np.vstack([slopes, weights_named(earlier, indicators)])

    def leave_one_out(self, alpha: float, encoded: Floats, labels: Ints, weights: Floats) -> Floats:
        """Score each row under a distribution that is estimated from moments with that row taken out."""
        moments, pooled = self.statistics, self.statistics.pooled()
        scores = np.empty((moments.count.shape[1], len(labels)))
        for tile in tiles(len(labels), moments.count.size):
            numbers = encoded[:, tile]
            by_class = moments.without_each(numbers, labels[tile], weights[tile])
            overall = pooled.without_each(numbers, np.zeros_like(labels[tile]), weights[tile])
            scores[:, tile] = self.distribution(by_class, overall, alpha).score_at_once(numbers)
            # A row that held nearly all the spread leaves mostly rounding error behind.
            for before, after in ((moments, by_class), (pooled, overall)):
                collapsed = after.deviation < _LEAST_DEVIATION_LEFT * before.deviation[:, :, None]
                scores[:, tile][:, collapsed.any(axis=(0, 1))] = np.nan
        return scores

    def coefficient_names(self, *, drop_first: bool = False) -> tuple[Ints, list[CoefficientName]]:
        return np.arange(len(self.term.columns)), [CoefficientName(name, None) for name in self.term.columns]

    def coefficients(self, *, drop_first: bool) -> tuple[list[CoefficientName], Coefficients] | None:
        found = self.effect.coefficients()
        if found is None or found.if_missing is None:
            return super().coefficients(drop_first=drop_first)
        indices, names = self.coefficient_names()
        incomplete = np.flatnonzero(self.statistics.has_missing)
        names += [CoefficientName.for_missing(self.term.columns[column]) for column in incomplete]
        weights = np.concatenate([found.weights[indices], found.if_missing[incomplete]])
        return names, Coefficients(weights, found.offset)

    def pieces(self) -> Sequence[Piece] | None:
        effect, pieces = self.effect, list[Piece]()
        for at, column in enumerate(self.reader.columns):
            own = slice(at, at + (column.dimensions or 1))
            if isinstance(effect, LinearEffect):
                slopes, none = effect.slopes[own] / effect.scale[own], np.zeros(effect.slopes.shape[1])
                pieces.append(LinePiece(column, effect.centre[own, 0], slopes, none, effect.if_missing[at]))
            else:
                pieces += cast(NumberDistribution, effect).pieces(column, own)
        return pieces

    def scores_at(self, *encoded: float) -> Floats:
        """Return the (columns, values, classes) scores that each column gives to these encoded values."""
        values = np.tile(encoded, (len(self.term.columns), 1))
        if not isinstance(self.effect, NumberDistribution):
            return self.effect.by_column(values).transpose(0, 2, 1)
        with np.errstate(all="ignore"):
            scores = np.where(np.isnan(values[:, None]), 0, self.effect.log_densities(values[:, None]))
        return scores.transpose(0, 2, 1)

    def column_of(self, index: int) -> str:
        return self.term.columns[index]

    def parameters(self, class_counts: Floats, most_words: int) -> Iterator[ParameterSet]:
        (indices, _), names = self.coefficient_names(), self.term.columns
        for parameter, values in cast(NumberDistribution, self.effect).parameters().items():
            for column in indices.tolist():
                for label, value in enumerate(values[column, :, 0].tolist()):
                    yield names[column], label, {parameter: value}

    def shapes(self) -> Iterator[Shape]:
        """Yield each column's effect over its training range: a straight line, or points along a curve."""
        overall, effect = self.statistics.pooled(), cast(LinearEffect | NumberDistribution, self.effect)
        is_straight = effect.coefficients() is not None
        low, high = (np.where(overall.count > 0, end, 0) for end in (overall.low, overall.high))
        nodes, weights = (_line_quadrature if is_straight else _normal_quadrature)(self.statistics, low, high)
        at = np.hstack([low, high])
        if not is_straight:
            evenly = np.linspace(low, high, _PICTURE_POINTS, axis=1)[:, :, 0]
            at = np.sort(np.hstack([evenly, nodes[:, :_MOST_NODES_DRAWN]]))
        scores = effect.by_column(at).transpose(0, 2, 1)
        for column, name in enumerate(self.term.columns):
            is_new = np.r_[True, np.diff(at[column]) > 0]
            yield NumberShape(
                name,
                scores[column, is_new],
                effect.if_missing[column],
                float(overall.missing[column, 0]),
                at[column, is_new],
                nodes[column],
                weights[column],
                is_straight=is_straight,
            )

    def varies(self, *, missing_is_evidence: bool) -> bool:
        overall = self.statistics.pooled()
        return bool(overall.varies.any() or (missing_is_evidence and overall.has_missing.any()))

    def constant_columns(self) -> dict[str, bool]:
        if not self.ignores_constants:
            return {}
        overall, names = self.statistics.pooled(), self.term.columns
        has_missing = overall.has_missing[:, 0].tolist()
        return {names[column]: has_missing[column] for column in np.flatnonzero(~overall.varies)}

    def cell_checks(self) -> list[CellCheck]:
        if not self.is_measurement:
            return []
        return [range_check(self.reader, self.statistics.low.min(axis=1), self.statistics.high.max(axis=1))]

    def save(self) -> Arrays:
        return self.statistics.arrays()

    def load(self, read: ArrayReader, groups: int) -> Self:
        return replace(self, statistics=Moments.read(read, len(self.reader.columns), groups))


def _line_quadrature(by_class: Moments, low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """Return (columns, 2) values and weights that have each column's count, mean and variance.

    The values lie within the column's range. They give a linear effect's exact mean and variance.
    """
    overall = by_class.pooled()
    mean, deviation = (divide_or_zero(each, high - low) for each in (overall.mean - low, overall.deviation))
    squares = mean**2 + deviation**2
    inner = overall.count * divide_or_zero(mean**2, squares)
    nodes = np.hstack([low, low + (high - low) * divide_or_zero(squares, mean)])
    return nodes, np.hstack([overall.count - inner, inner])


def _normal_quadrature(by_class: Moments, low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """Return (columns, 3 · classes) values and weights for rows that are normal within each class."""
    nodes = np.hstack([by_class.mean + distance * by_class.deviation for distance, _ in _QUADRATURE])
    return nodes.clip(low, high), np.hstack([weight * by_class.count for _, weight in _QUADRATURE])
