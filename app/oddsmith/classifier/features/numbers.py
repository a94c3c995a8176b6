"""What the features of number columns share: their statistics are moments."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar, Self, cast

import numpy as np

from oddsmith.classifier.features.base import Usage
from oddsmith.classifier.features.cell_checks import CellCheck, range_check
from oddsmith.classifier.features.generative import GenerativeFeature, ParameterSet
from oddsmith.classifier.features.number_distribution import NumberDistribution
from oddsmith.classifier.features.terms import Term, TermVariances
from oddsmith.classifier.readers.base import Reader
from oddsmith.engine.arrays import Floats, Ints, divide_or_zero, tiles
from oddsmith.engine.effects import Coefficients, contrast_variances
from oddsmith.engine.logistic.blocks import NumberBlock
from oddsmith.engine.statistics.base import ArrayReader, Arrays
from oddsmith.engine.statistics.grouping import Grouping
from oddsmith.engine.statistics.moments import Moments

# Gauss-Hermite points and weights: exact for the variance of a quadratic in a normal variable.
_QUADRATURE = ((-math.sqrt(3), 1 / 6), (0.0, 2 / 3), (math.sqrt(3), 1 / 6))
_LEAST_DEVIATION_LEFT = 1e-3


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
        return NumberBlock(moments.mean, scale, deviation, moments.has_gaps, not moments.missing.any())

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

    def term_sources(self, indices: Ints) -> list[tuple[str, str | None]]:
        return [(self.reader.columns[index].name, None) for index in indices]

    def coefficients(self, *, drop_first: bool) -> tuple[list[Term], Coefficients] | None:
        found = self.effect.coefficients()
        if found is None or found.if_missing is None:
            return super().coefficients(drop_first=drop_first)
        (indices, terms), names = self.terms(), self.names
        with_gaps = np.flatnonzero(self.statistics.has_gaps)
        terms += [Term.for_missing(names[column]) for column in with_gaps]
        weights = np.concatenate([found.weights[indices], found.if_missing[with_gaps]])
        return terms, Coefficients(weights, found.offset)

    def parameters(self, class_counts: Floats, most_words: int) -> Iterator[ParameterSet]:
        (indices, _), names = self.terms(), self.names
        for parameter, values in cast(NumberDistribution, self.effect).parameters().items():
            for column in indices.tolist():
                for label, value in enumerate(values[column, :, 0].tolist()):
                    yield names[column], label, {parameter: value}

    def term_variances(self) -> Iterator[TermVariances]:
        """A line's is (weight · deviation)² times the share of cells present, and a gap's is w² m(1 - m)."""
        indices, terms = self.terms()
        linear = self.effect.coefficients()
        if linear is None:
            yield TermVariances(
                terms, self._curved_variances()[indices], self.statistics.mean[indices].argmax(1)
            )
            return
        overall = self.statistics.pooled()
        missing = divide_or_zero(overall.missing, overall.count + overall.missing).ravel()
        if linear.if_missing is not None:
            variances = contrast_variances(linear.if_missing, missing * (1 - missing))
            yield TermVariances(
                list(map(Term.for_missing, self.names)), variances, linear.if_missing.argmax(1)
            )
        # Scaled first, since the square of a weight or of a deviation alone may overflow.
        steps = np.where(overall.varies, linear.weights * overall.deviation, 0)
        yield TermVariances(terms, contrast_variances(steps, 1 - missing)[indices], steps[indices].argmax(1))

    def _curved_variances(self) -> Floats:
        """E[s²] - E[s]² of each column's scores s, taking its values to be normal within each class."""
        moments = self.statistics
        shares = divide_or_zero(moments.count, (moments.count + moments.missing).sum(axis=1, keepdims=True))
        mean, squares = np.zeros_like(shares), np.zeros(len(shares))
        for label in range(shares.shape[1]):
            for distance, weight in _QUADRATURE:
                numbers = moments.mean[:, [label]] + distance * moments.deviation[:, [label]]
                _, scores = self.effect.contributions(numbers)
                mean += weight * shares[:, [label]] * scores
                squares += contrast_variances(scores, weight * shares[:, label])
        return np.maximum(squares - contrast_variances(mean, np.ones(len(mean))), 0)

    def varies(self, usage: Usage) -> bool:
        overall = self.statistics.pooled()
        return bool(overall.varies.any() or (usage.missing_is_evidence and overall.has_gaps.any()))

    def constant_columns(self) -> dict[str, bool]:
        if not self.ignores_constants:
            return {}
        overall, names = self.statistics.pooled(), self.names
        has_gaps = overall.has_gaps[:, 0].tolist()
        return {names[column]: has_gaps[column] for column in np.flatnonzero(~overall.varies)}

    def cell_check(self) -> CellCheck | None:
        if not self.is_measurement:
            return None
        return range_check(self.reader, self.statistics.low.min(axis=1), self.statistics.high.max(axis=1))

    def save(self) -> Arrays:
        return self.statistics.arrays()

    def load(self, read: ArrayReader, groups: int) -> Self:
        return replace(self, statistics=Moments.read(read, len(self.reader.columns), groups))
