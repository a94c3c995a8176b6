"""The Gaussian term takes numbers to follow a normal distribution within each class."""

import math
from dataclasses import dataclass, fields
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import Field

from oddsmith.classifier.readers.numbers import NumberReader
from oddsmith.classifier.terms.base import Term
from oddsmith.classifier.terms.family import Family, LearnerTraits
from oddsmith.classifier.terms.numbers import NumberDistribution, NumberFeature, NumberTerm
from oddsmith.classifier.terms.pieces import ParabolaPiece, Piece
from oddsmith.engine.arrays import Floats, Ints, sum_in_order, tiles
from oddsmith.engine.effects import FAR
from oddsmith.engine.statistics.moments import Moments
from oddsmith.tabular.schema import Column

_HIGHEST_FLOOR = 1e6
_SMALLEST_DEVIATION = 1e-300
# Means or deviations that agree to this share of a deviation differ only by rounding, which must not decide.
_ROUNDING = 1e-9
_LARGEST_MARGIN = 1e300
# The product of any two floats is finite once both are scaled by this.
_SHRINK = 2.0**-600


@dataclass(frozen=True)
class GaussianDistribution(NumberDistribution):
    """The log-density is log p(x) = peak - z², where z = (x - mean) · inverse_width.

    With the standard deviation s, peak = -log(s √(2π)) and inverse_width = 1 / (s √2). Both are 0 for a
    constant column, which gives no evidence.
    """

    mean: Floats
    deviation: Floats
    inverse_width: Floats
    peak: Floats

    @classmethod
    def of(cls, by_class: Moments, overall: Moments, variance_floor: float) -> Self:
        """Give each class its mean, and the variance s² = max(its own, variance_floor · the column's).

        A class that never had a value in a column gets the mean and variance of all the classes together.
        """
        observed = by_class.count > 0
        mean = np.where(observed, by_class.mean, overall.mean)
        deviation = np.where(observed, by_class.deviation, overall.deviation)
        floor = np.maximum(math.sqrt(variance_floor) * overall.deviation, _SMALLEST_DEVIATION)
        deviation = np.maximum(deviation, floor)
        varies = overall.varies
        inverse_width = varies * math.sqrt(0.5) / deviation
        peak = varies * (-np.log(deviation) - math.log(2 * math.pi) / 2)
        return cls(overall.mean, mean, deviation * varies, inverse_width, peak)

    def log_densities(self, numbers: Floats) -> Floats:
        scores = numbers - self.mean
        scores *= self.inverse_width
        scores *= scores
        np.subtract(self.peak, scores, out=scores)
        return scores

    def margins(self, data: Floats, these: Ints, those: Ints) -> Floats:
        runs = tiles(data.shape[1], len(data) * len(these))
        return np.concatenate([self._margins(data[:, run], these[:, run], those[:, run]) for run in runs], 1)

    @np.errstate(all="ignore")
    def _margins(self, data: Floats, these: Ints, those: Ints) -> Floats:
        """Sum the formula of `_factors` over the columns. If the sum overflows, keep only its sign."""
        peaks, differences, sums = self._factors(data, these, those)
        total = sum_in_order(peaks - differences * sums)
        sign = np.sign(sum_in_order(differences * -_SHRINK * (sums * _SHRINK)))
        return np.where(np.abs(total) < _LARGEST_MARGIN, total, sign * _LARGEST_MARGIN)

    def _factors(self, data: Floats, these: Ints, those: Ints) -> tuple[Floats, Floats, Floats]:
        """Return the three factors of log p₁(x) - log p₂(x) = (peak₁ - peak₂) - (z₁ - z₂)(z₁ + z₂).

        With equal deviations, z₁ - z₂ = (mean₂ - mean₁) · inverse_width, in which a huge x cannot drown the
        means. Each factor is (columns, pairs of classes, rows), and is 0 for a missing value.
        """
        mean, inverse_width, peak = self._of_classes(these)
        other_mean, other_inverse_width, other_peak = self._of_classes(those)
        numbers = data[:, None]
        own, other = (numbers - mean) * inverse_width, (numbers - other_mean) * other_inverse_width
        shift = (other_mean - mean) * inverse_width
        is_as_wide = np.abs(inverse_width - other_inverse_width) <= _ROUNDING * inverse_width
        differences = np.where(is_as_wide, np.where(np.abs(shift) > _ROUNDING, shift, 0), own - other)
        return (
            np.where(np.isnan(numbers), 0, peak - other_peak),
            np.nan_to_num(differences),
            np.nan_to_num(own + other),
        )

    def _of_classes(self, classes: Ints) -> tuple[Floats, Floats, Floats]:
        return self.mean[:, classes, 0], self.inverse_width[:, classes, 0], self.peak[:, classes, 0]

    @np.errstate(all="ignore")
    def by_column(self, data: Floats) -> Floats:
        """Return each column's (columns, classes, rows) scores, relative to those of its mean.

        An extreme value is scored relative to the widest class, or rounding would hide the differences.
        """
        scores = super().by_column(data)
        if scores.min(initial=0) >= -FAR:
            return scores
        is_far = scores.max(axis=1) < -FAR
        for column in np.flatnonzero(is_far.any(axis=1)):
            alone = GaussianDistribution(*(getattr(self, field.name)[[column]] for field in fields(self)))
            numbers = data[None, column, is_far[column]]
            classes = np.arange(scores.shape[1])[:, None].repeat(numbers.size, axis=1)
            margins = alone.margins(numbers, classes, np.full_like(classes, alone.inverse_width.argmin()))
            scores[column][:, is_far[column]] = margins - alone.log_densities(alone.centre)[0]
        return scores

    @np.errstate(invalid="ignore")
    def pieces(self, column: Column, own: slice) -> list[Piece]:
        """Count each class's log-density from that of the widest, so that a huge x cannot drown the means.

        The widest class has z' = r z + d, where r ≤ 1 is the ratio of the inverse widths, and d is z' at this
        class's mean. So peak - z² - (peak' - z'²) = (peak - peak' + d²) + 2 r d z + (r² - 1) z².
        """
        mean, inverse_width, peak = (each[own, :, 0] for each in (self.mean, self.inverse_width, self.peak))
        widest = inverse_width.argmin(axis=1, keepdims=True)
        its_mean, its_inverse_width, its_peak = (
            np.take_along_axis(each, widest, 1) for each in (mean, inverse_width, peak)
        )
        shift = (mean - its_mean) * its_inverse_width
        is_as_wide = inverse_width - its_inverse_width <= _ROUNDING * inverse_width
        ratio = np.where(is_as_wide, 1, its_inverse_width / inverse_width)
        shift = np.where(is_as_wide & (np.abs(shift) <= _ROUNDING), 0, shift)
        powers = np.array([peak - its_peak + shift**2, 2 * ratio * shift, ratio**2 - 1])
        return [ParabolaPiece(column, mean, inverse_width, powers)]

    def parameters(self) -> dict[str, Floats]:
        return {"mean": self.mean, "std": self.deviation}

    def sample(self, label: int, count: int, random: np.random.Generator) -> Floats:
        return random.normal(self.mean[:, label], self.deviation[:, label], (len(self.mean), count))


@dataclass(frozen=True)
class Gaussian(NumberFeature):
    term: "GaussianTerm"

    def distribution(self, by_class: Moments, overall: Moments, alpha: float) -> GaussianDistribution:
        return GaussianDistribution.of(by_class, overall, self.term.variance_floor)


class GaussianTerm(NumberTerm):
    kind: Literal["gaussian"] = "gaussian"
    variance_floor: float = Field(ge=0, le=_HIGHEST_FLOOR)
    """The floor is a share of each column's own variance, so that units do not matter."""

    def feature(self, columns: tuple[Column, ...]) -> Gaussian:
        return Gaussian(self, NumberReader(columns))


class GaussianFamily(Family):
    """Naive Bayes gives each class a normal distribution. A regression takes the standardised number."""

    allows_spline: ClassVar[bool] = True

    family: Literal["gaussian"] = "gaussian"
    variance_floor: float = Field(
        default=0.001,
        ge=0,
        le=_HIGHEST_FLOOR,
        strict=True,
        description="A class's variance is at least this share of the column's.",
    )

    def terms(self, columns: tuple[str, ...], learner: LearnerTraits) -> list[Term]:
        return [GaussianTerm(columns=columns, variance_floor=self.variance_floor)]
