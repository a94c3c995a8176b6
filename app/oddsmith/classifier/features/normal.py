"""Numbers that follow a normal distribution within each class."""

import math
from dataclasses import dataclass, fields
from typing import ClassVar

import numpy as np

from oddsmith.classifier.features.number_distribution import NumberDistribution
from oddsmith.classifier.features.numbers import NumberFeature
from oddsmith.engine.arrays import Floats, Ints, sum_in_order, tiles
from oddsmith.engine.effects import FAR
from oddsmith.engine.statistics.moments import Moments

_SMALLEST_DEVIATION = 1e-300
# Means or deviations that agree to this share of a deviation differ only by rounding, which must not decide.
_ROUNDING = 1e-9
_LARGEST_MARGIN = 1e300
# The product of any two floats is finite once both are scaled by this.
_SHRINK = 2.0**-600


@dataclass(frozen=True)
class GaussianDistribution(NumberDistribution):
    """log p(x) = peak - z², where z = (x - mean) · inverse_width.

    For a deviation s, peak = -log(s √(2π)) and inverse_width = 1 / (s √2). Both are 0 for a constant
    column, which says nothing.
    """

    mean: Floats
    deviation: Floats
    inverse_width: Floats
    peak: Floats

    def log_densities(self, numbers: Floats) -> Floats:
        terms = numbers - self.mean
        terms *= self.inverse_width
        terms *= terms
        np.subtract(self.peak, terms, out=terms)
        return terms

    def margins(self, data: Floats, these: Ints, those: Ints) -> Floats:
        runs = tiles(data.shape[1], len(data) * len(these))
        return np.concatenate([self._margins(data[:, run], these[:, run], those[:, run]) for run in runs], 1)

    @np.errstate(all="ignore")
    def _margins(self, data: Floats, these: Ints, those: Ints) -> Floats:
        """The sum of `_factors`' formula over the columns. If that overflows, only its sign is kept."""
        peaks, gaps, sums = self._factors(data, these, those)
        total = sum_in_order(peaks - gaps * sums)
        sign = np.sign(sum_in_order(gaps * -_SHRINK * (sums * _SHRINK)))
        return np.where(np.abs(total) < _LARGEST_MARGIN, total, sign * _LARGEST_MARGIN)

    def _factors(self, data: Floats, these: Ints, those: Ints) -> tuple[Floats, Floats, Floats]:
        """The three factors of log p₁(x) - log p₂(x) = (peak₁ - peak₂) - (z₁ - z₂)(z₁ + z₂).

        With equal deviations, z₁ - z₂ = (mean₂ - mean₁) · inverse_width, in which a huge x cannot drown the
        means. Each is (columns, pairs, rows), and 0 for a missing cell.
        """
        mean, inverse_width, peak = self._of_classes(these)
        other_mean, other_inverse_width, other_peak = self._of_classes(those)
        numbers = data[:, None]
        own, other = (numbers - mean) * inverse_width, (numbers - other_mean) * other_inverse_width
        shift = (other_mean - mean) * inverse_width
        is_as_wide = np.abs(inverse_width - other_inverse_width) <= _ROUNDING * inverse_width
        gaps = np.where(is_as_wide, np.where(np.abs(shift) > _ROUNDING, shift, 0), own - other)
        return (
            np.where(np.isnan(numbers), 0, peak - other_peak),
            np.nan_to_num(gaps),
            np.nan_to_num(own + other),
        )

    def _of_classes(self, classes: Ints) -> tuple[Floats, Floats, Floats]:
        return self.mean[:, classes, 0], self.inverse_width[:, classes, 0], self.peak[:, classes, 0]

    @np.errstate(all="ignore")
    def contributions(self, row: Floats) -> tuple[Ints, Floats]:
        """A far cell's scores are taken against the widest class, which leaves their differences whole."""
        present, scores = super().contributions(row)
        for at in np.flatnonzero(scores.max(axis=1) < -FAR):
            column, classes = present[at], np.arange(scores.shape[1])[:, None]
            alone = GaussianDistribution(*(getattr(self, field.name)[[column]] for field in fields(self)))
            widest = np.full_like(classes, alone.inverse_width.argmin())
            margins = alone.margins(row[[column]], classes, widest)
            scores[at] = (margins - alone.log_densities(alone.centre)[0])[:, 0]
        return present, scores

    def parameters(self) -> dict[str, Floats]:
        return {"mean": self.mean, "std": self.deviation}

    def sample(self, label: int, count: int, random: np.random.Generator) -> Floats:
        return random.normal(self.mean[:, label], self.deviation[:, label], (len(self.mean), count))


@dataclass(frozen=True)
class Gaussian(NumberFeature):
    """`variance_floor` is a share of each column's own variance, so that units do not matter."""

    variance_floor: float

    kind: ClassVar[str] = "gaussian"

    def distribution(self, by_class: Moments, overall: Moments, alpha: float) -> GaussianDistribution:
        """Each class's maximum-likelihood mean, and s² = max(its variance, variance_floor · the column's).

        A class that never had a value in a column is like all the classes together.
        """
        observed = by_class.count > 0
        mean = np.where(observed, by_class.mean, overall.mean)
        deviation = np.where(observed, by_class.deviation, overall.deviation)
        floor = np.maximum(math.sqrt(self.variance_floor) * overall.deviation, _SMALLEST_DEVIATION)
        deviation = np.maximum(deviation, floor)
        varies = overall.varies
        inverse_width = varies * math.sqrt(0.5) / deviation
        peak = varies * (-np.log(deviation) - math.log(2 * math.pi) / 2)
        return GaussianDistribution(overall.mean, mean, deviation * varies, inverse_width, peak)
