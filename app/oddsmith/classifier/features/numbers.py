"""What the features of number columns share: their statistics are moments."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import compress
from typing import ClassVar, Self, cast

import numpy as np

from oddsmith.classifier.features.base import Usage
from oddsmith.classifier.features.cell_checks import CellCheck, range_check
from oddsmith.classifier.features.generative import GenerativeFeature, ParameterSet
from oddsmith.classifier.features.number_distribution import NumberDistribution
from oddsmith.classifier.features.shapes import NumberShape, Shape
from oddsmith.classifier.features.terms import Source, Term
from oddsmith.classifier.readers.base import Reader
from oddsmith.engine.arrays import Floats, Ints, divide_or_zero, tiles
from oddsmith.engine.effects import Coefficients, LinearEffect
from oddsmith.engine.logistic.blocks import NumberBlock
from oddsmith.engine.statistics.base import ArrayReader, Arrays
from oddsmith.engine.statistics.grouping import Grouping
from oddsmith.engine.statistics.moments import Moments

# Gauss-Hermite points and weights: exact for the variance of a quadratic in a normal variable.
_QUADRATURE = ((-math.sqrt(3), 1 / 6), (0.0, 2 / 3), (math.sqrt(3), 1 / 6))
_LEAST_DEVIATION_LEFT = 1e-3
_PICTURE_POINTS = 41
_MOST_NODES_DRAWN = 12


@dataclass(frozen=True)
class NumberFeature(GenerativeFeature[Reader, Floats, Moments]):
    """A subclass gives its `kind`, and `distribution`. In a regression it is the numbers themselves."""

    is_measurement: ClassVar[bool] = True
    """Each column has a unit of its own, so a regression standardises it, and a far value draws a warning."""
    ignores_constants: ClassVar[bool] = True
    """Its distribution scores 0 in a column that never varied, and training warns of such a column."""

    @abstractmethod
    def distribution(self, by_class: Moments, overall: Moments, alpha: float) -> NumberDistribution:
        """From moments that are (columns, classes, rows) and (columns, 1, rows), where rows is mostly 1.

        A class may have a count of 0 in a column, and a column may be constant or empty. `alpha` is the
        recipe's smoothing of counts, for a distribution that has any.
        """

    def encode(self, data: Floats) -> Floats:
        return data

    def handles_missing(self, usage: Usage) -> bool:
        return not usage.is_generative

    def summarise(self, encoded: Floats, grouping: Grouping) -> Moments:
        return Moments.of(encoded, grouping)

    def estimate(self, alpha: float) -> NumberDistribution:
        by_class = self.statistics.for_rows()
        return self.distribution(by_class, by_class.pooled(), alpha)

    def block(self) -> NumberBlock:
        """(x - mean) / standard deviation for a measurement, and else x - mean."""
        moments = self.statistics
        deviation = np.where(moments.varies, moments.deviation, 0)
        scale = np.where(self.is_measurement & (deviation > 0), deviation, 1)
        signs = np.array(self.column_signs)[:, None]
        return NumberBlock(
            moments.mean, scale, deviation, moments.has_missing, not moments.missing.any(), signs
        )

    def block_weights(self, earlier: Self) -> Floats:
        block = self.block()
        gaps = earlier.weights_of(
            [Term.for_missing(name) for name in compress(self.names, block.has_missing)]
        )
        return np.vstack([cast(Coefficients, earlier.effect.coefficients()).weights * block.scale, gaps])

    def leave_one_out(self, alpha: float, encoded: Floats, labels: Ints, weights: Floats) -> Floats:
        """As `estimate`, from (columns, classes, rows) moments that each lack their own row."""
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

    def terms(self, *, drop_first: bool = False) -> tuple[Ints, list[Term]]:
        return np.arange(len(self.names)), [Term(name, None) for name in self.names]

    def term_sources(self, indices: Ints) -> list[Source]:
        return [Source(self.reader.columns[index].name) for index in indices]

    def coefficients(self, *, drop_first: bool) -> tuple[list[Term], Coefficients] | None:
        found = self.effect.coefficients()
        if found is None or found.if_missing is None:
            return super().coefficients(drop_first=drop_first)
        (indices, terms), names = self.terms(), self.names
        with_gaps = np.flatnonzero(self.statistics.has_missing)
        terms += [Term.for_missing(names[column]) for column in with_gaps]
        weights = np.concatenate([found.weights[indices], found.if_missing[with_gaps]])
        return terms, Coefficients(weights, found.offset)

    def parameters(self, class_counts: Floats, most_words: int) -> Iterator[ParameterSet]:
        (indices, _), names = self.terms(), self.names
        for parameter, values in cast(NumberDistribution, self.effect).parameters().items():
            for column in indices.tolist():
                for label, value in enumerate(values[column, :, 0].tolist()):
                    yield names[column], label, {parameter: value}

    def shapes(self) -> Iterator[Shape]:
        """A line from end to end of the training range, or else a picture of a distribution's curve."""
        overall, effect = self.statistics.pooled(), cast(LinearEffect | NumberDistribution, self.effect)
        is_straight = effect.coefficients() is not None
        low, high = (np.where(overall.count > 0, end, 0) for end in (overall.low, overall.high))
        nodes, weights = (_line_quadrature if is_straight else _normal_quadrature)(self.statistics, low, high)
        at = np.hstack([low, high])
        if not is_straight:
            at = np.sort(
                np.hstack(
                    [np.linspace(low, high, _PICTURE_POINTS, axis=1)[:, :, 0], nodes[:, :_MOST_NODES_DRAWN]]
                )
            )
        scores = effect.by_column(at).transpose(0, 2, 1)
        for column, name in enumerate(self.names):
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

    def varies(self, usage: Usage) -> bool:
        overall = self.statistics.pooled()
        return bool(overall.varies.any() or (usage.missing_is_evidence and overall.has_missing.any()))

    def constant_columns(self) -> dict[str, bool]:
        if not self.ignores_constants:
            return {}
        overall, names = self.statistics.pooled(), self.names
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
    """(columns, 2) values within the range, and weights, that have each column's count, mean and variance."""
    overall = by_class.pooled()
    mean, deviation = (divide_or_zero(each, high - low) for each in (overall.mean - low, overall.deviation))
    squares = mean**2 + deviation**2
    inner = overall.count * divide_or_zero(mean**2, squares)
    nodes = np.hstack([low, low + (high - low) * divide_or_zero(squares, mean)])
    return nodes, np.hstack([overall.count - inner, inner])


def _normal_quadrature(by_class: Moments, low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """(columns, 3 · classes) values and weights, taking each column to be normal within each class."""
    nodes = np.hstack([by_class.mean + distance * by_class.deviation for distance, _ in _QUADRATURE])
    return nodes.clip(low, high), np.hstack([weight * by_class.count for _, weight in _QUADRATURE])
