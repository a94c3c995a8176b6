"""This module scales the predictions' weights, and says how many independent rows they are worth."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from oddsmith.engine.arrays import Floats, divide_or_zero

# Values that differ by less than this share of their size differ only by rounding.
ROUNDING = 1e-12
# Two rows of equal weight may have an effective size a last bit short of 2.
FEWEST_FOR_A_VARIANCE = 2 - ROUNDING
# A float holds whole numbers up to 2⁵³, which leaves a bootstrap resample room to be eight times heavier.
_BITS_OF_THE_TOTAL = 50


def as_whole_numbers(weights: Floats) -> tuple[Floats, int]:
    """Return the weights times 2ᵏ, rounded up, and k. They then add up to about 10¹⁵.

    No metric depends on the weights' scale, and sums of whole numbers are exact. So a count that is found
    by subtraction, such as the true negatives, is exactly 0 where it has no rows, and ties stay ties.
    """
    exponent = _BITS_OF_THE_TOTAL - math.frexp(weights.sum())[1]
    return np.ceil(np.ldexp(weights, exponent)), exponent


@dataclass(frozen=True)
class EffectiveSize:
    """An EffectiveSize holds the (predictions,) terms of Kish's effective sample size (1965), (Σ w)² / Σ w².

    A row that was tested k times gives each of its predictions 1/k of its terms, so that it counts once.
    In a table of counts every observation weighs 1, so both terms are the number of observations.
    `squares` is None where it equals `weights`, and `weights` is None where every prediction counts 1.
    """

    weights: Floats | None
    squares: Floats | None = None

    def over(self, total: Callable[[Floats | None], Floats]) -> Floats:
        """Return the size of each set of predictions that `total` sums a value over."""
        sums = total(self.weights)
        return sums if self.squares is None else kish_size(sums, total(self.squares))


@dataclass(frozen=True)
class MetricValues:
    """MetricValues holds a metric's finite values, one for each split, row or resample.

    `size` is their number, or Kish's effective size if they have `weights`.
    """

    values: Floats
    size: float
    weights: Floats | None = None

    @classmethod
    def of(cls, values: Floats) -> Self:
        """Return the finite ones of these values, which all count alike."""
        is_finite = np.isfinite(values)
        kept = values if is_finite.all() else values[is_finite]
        return cls(kept, len(kept))

    @property
    def mean(self) -> float:
        return self._average(self.values)

    @np.errstate(over="ignore")
    def variance(self) -> float:
        """Return the mean squared deviation times n / (n - 1), or 0 if the values differ only by rounding."""
        if self.size < FEWEST_FOR_A_VARIANCE:
            return math.nan
        counted = self.values if self.weights is None else self.values[self.weights > 0]
        if not np.ptp(counted) > ROUNDING * abs(counted[0]):
            return 0.0
        deviations = self.values - self.mean
        return self._average(np.square(deviations, out=deviations)) * self.size / (self.size - 1)

    def _average(self, values: Floats) -> float:
        return float(values.mean() if self.weights is None else values @ (self.weights / self.weights.sum()))


def kish_size(weights: Floats, squares: Floats) -> Floats:
    """Return (Σ w)² / Σ w² from those two sums, or 0 for a set with no weight."""
    return divide_or_zero(weights * weights, np.maximum(squares, 0))
