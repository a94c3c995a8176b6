"""This module estimates a number's density in each class, by Gaussian kernels on a histogram of its values.

p(x) = Σ w φ((x - v) / h) / (n h), over the values v with weights w that sum to n. The bandwidth h is R's
`bw.nrd0` (Silverman's rule of thumb). As in R, p is worked out at knots and interpolated, so the time to
score a row does not grow with n. The knots lie on a lattice, which has a step of h / 3 from the median.

A millionth of a Cauchy density about the median is added. Far from all values it takes over, so that a
value in a long tail is not decided by whichever class happened to have an outlier nearby. It then favours
the wider class, by the ratio of the bandwidths.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import NamedTuple, Self

import numpy as np

from oddsmith.engine.arrays import Floats, Ints, tiles
from oddsmith.engine.statistics.base import RANGES, subtract_counts
from oddsmith.engine.statistics.grouping import Grouping
from oddsmith.engine.statistics.histogram import Histogram
from oddsmith.engine.statistics.moments import Moments

_STEPS_A_BANDWIDTH = 3
# A kernel ends after this many steps, where it has fallen to 4 · 10⁻⁶ of its height.
_REACH = 5 * _STEPS_A_BANDWIDTH
# The Cauchy density is 16 steps wide. Its logarithm is straight between these steps, to the lattice's end.
_POWERS = 2.0 ** np.r_[3:14, 14:45:2]
_COARSE_STEPS = np.r_[-_POWERS[::-1], 0, _POWERS]
# The lattice ends here, where a float can no longer place a value well between two knots.
_LAST_STEP = 2.0**44
_BACKGROUND = np.log(1e-6 * _STEPS_A_BANDWIDTH / (16 * math.pi)) - np.log1p((_COARSE_STEPS / 16) ** 2)
# Kernels narrower than this share of the gap between whole numbers would differ by class only in height.
_LEAST_SHARE_OF_A_GAP = 1 / 3
_LEAST_BANDWIDTH = 1e-300
_LEAST_DEVIATION_LEFT = 1e-3


def moments_of(sample: Histogram) -> Moments:
    """Return the (1, 1) moments of a histogram's values."""
    return Moments.of(sample.mean[None], Grouping.of(np.zeros(len(sample.mean), int), 1, sample.weight))


class _ReducedSamples(NamedTuple):
    """_ReducedSamples are copies of a sample, each with some weight taken from one of its buckets."""

    sample: Histogram
    buckets: Ints
    weights: Floats

    @classmethod
    def unreduced(cls, sample: Histogram) -> Self:
        return cls(sample, np.zeros(1, np.intp), np.zeros(1))

    @classmethod
    def without_each(cls, sample: Histogram, values: Floats, weights: Floats) -> Self:
        return cls(sample, np.maximum(sample.buckets_of(values), 0), weights)

    @property
    def total(self) -> Floats:
        return subtract_counts(self.sample.weight.sum(), self.weights)

    def quantile(self, share: float) -> Floats:
        """Return R's default quantile, of type 7, in which a weight counts as that many values."""
        ends, total = np.cumsum(self.sample.weight), self.total
        size = np.maximum(total, 2)
        rank, fraction = np.divmod(share * (size - 1), 1)
        # The value of rank k is the one that the weight k + ½ falls in. Rounding must not decide a tie.
        middles = (rank + np.array([[0.5], [1.5]]) + 1e-6) * total / size
        middles += self.weights * (middles >= ends[self.buckets] - self.weights)
        below, above = self.sample.mean.take(ends.searchsorted(middles, "right"), mode="clip")
        quantiles: Floats = below + fraction * (above - below)
        return quantiles

    def bandwidth(self) -> Floats:
        """Return 0.9 min(s, IQR / 1.34) n^(-1/5), or with s alone if the IQR is 0.

        It is NaN where the weight taken had nearly all the spread, since mostly rounding error is then left.
        """
        whole, size = moments_of(self.sample), np.maximum(self.total, 2)
        values, labels = self.sample.mean[None, self.buckets], np.zeros_like(self.buckets)
        deviation = whole.without_each(values, labels, self.weights).deviation[0, 0]
        deviation[deviation < _LEAST_DEVIATION_LEFT * whole.deviation[0]] = np.nan
        deviation *= np.sqrt(size / (size - 1))
        spread = (self.quantile(0.75) - self.quantile(0.25)) / 1.34
        bandwidths: Floats = 0.9 * np.minimum(deviation, np.where(spread > 0, spread, np.inf)) * size**-0.2
        return bandwidths

    @np.errstate(all="ignore")
    def log_density(self, numbers: Floats, bandwidth: Floats) -> Floats:
        """Return what each copy's `KernelDensity` would give its own number, from the two knots around it.

        The numbers must ascend, so that neighbours share the buckets within reach. An empty copy gives NaN.
        """
        values, median, step = self.sample.mean, self.quantile(0.5), bandwidth / _STEPS_A_BANDWIDTH
        before, fraction = np.divmod(((numbers - median) / step).clip(-_LAST_STEP, _LAST_STEP), 1)
        knots, sums = np.array([before, before + 1]), np.zeros((2, len(numbers)))
        starts, stops = (values.searchsorted(numbers + side * (_REACH + 1) * step) for side in (-1, 1))
        for tile in tiles(len(numbers), len(values)):
            near = np.arange(starts[tile].min(), stops[tile].max())
            taken = (near == self.buckets[tile, None]) * self.weights[tile, None]
            distances = (values[near] - median[tile, None]) / step[tile, None] - knots[:, tile, None]
            weights = subtract_counts(self.sample.weight[near], taken)
            sums[:, tile] = np.einsum("krb,rb->kr", _kernel(distances), weights)
        low, high = _logs_at_knots(knots, sums / self.total, bandwidth)
        logs: Floats = low + fraction * (high - low)
        return logs


@np.errstate(over="ignore")
def _kernel(steps: Floats) -> Floats:
    """Return exp(-z² / 2) at these distances in steps, lowered so that it reaches 0 at `_REACH`."""
    factor = -0.5 / _STEPS_A_BANDWIDTH**2
    heights: Floats = np.exp(factor * np.minimum(steps * steps, _REACH**2)) - np.exp(factor * _REACH**2)
    return np.maximum(heights, 0)


def _logs_at_knots(steps: Floats, mean_kernels: Floats, bandwidth: Floats | float) -> Floats:
    background = np.exp(np.interp(steps, _COARSE_STEPS, _BACKGROUND))
    logs: Floats = np.log(mean_kernels / math.sqrt(2 * math.pi) + background) - np.log(bandwidth)
    return logs


@dataclass(frozen=True)
class KernelDensity:
    """A KernelDensity has the log-density at its `knots`, straight between them and flat beyond them."""

    sample: Histogram
    bandwidth: float
    knots: Floats
    logs: Floats

    @classmethod
    @np.errstate(over="ignore")
    def of(cls, sample: Histogram, bandwidth: float) -> Self:
        """Keep the knots that some kernel reaches, and the coarse ones. The others would lie in line."""
        median, step = _ReducedSamples.unreduced(sample).quantile(0.5), bandwidth / _STEPS_A_BANDWIDTH
        centres = (sample.mean - median) / step
        is_near = np.abs(centres) < _LAST_STEP - _REACH
        centres, shares = centres[is_near, None], sample.weight[is_near, None] / sample.weight.sum()
        offsets = np.arange(-_REACH, _REACH + 2)
        steps = np.union1d(np.unique(np.floor(centres))[:, None] + offsets, _COARSE_STEPS)
        places = steps.searchsorted(np.floor(centres)) + offsets
        heights = np.bincount(places.ravel(), (_kernel(steps[places] - centres) * shares).ravel(), len(steps))
        knots, firsts = np.unique((median + steps * step).clip(*RANGES["value"]), return_index=True)
        return cls(sample, bandwidth, knots, _logs_at_knots(steps, heights.astype(float), bandwidth)[firsts])

    def log_density(self, numbers: Floats) -> Floats:
        """Return each number's log-density, or 0 for a missing one."""
        return np.where(np.isnan(numbers), 0, np.interp(numbers, self.knots, self.logs))


@dataclass(frozen=True)
class ColumnDensities:
    """ColumnDensities estimates one column's densities from its histogram in each class.

    A class with a single value takes the bandwidth of all the classes together, and one with none takes
    their values too. No bandwidth is below a third of the least gap between two of the column's values.
    """

    by_class: Sequence[Histogram]

    @cached_property
    def pooled(self) -> Histogram:
        return reduce(Histogram.merge, self.by_class)

    @cached_property
    def densities(self) -> list[KernelDensity]:
        """`densities` has one for each class, or none if the column never varied."""
        if len(self.pooled.mean) < 2:
            return []
        return [
            KernelDensity.of(sample, max(_ReducedSamples.unreduced(spread).bandwidth()[0], self._floors[0]))
            for sample, spread in map(self._sources, self.by_class)
        ]

    def leave_one_out(self, numbers: Floats, labels: Ints, weights: Floats) -> Floats:
        """Return the (classes, rows) log-densities of training rows, each under a fit without it.

        A row that needs a refit gets NaN.
        """
        scores = np.zeros((len(self.by_class), len(numbers)))
        present = np.argsort(numbers)[: np.count_nonzero(~np.isnan(numbers))]
        least = np.full(len(numbers), np.inf)
        for label, (own, density) in enumerate(zip(self.by_class, self.densities, strict=False)):
            sample, spread = self._sources(own)
            rows = present[(labels[present] == label) | (spread is not own)]
            taken = weights[rows] * ((labels[rows] == label) | (sample is not own))
            bandwidths = np.full(len(numbers), density.bandwidth)
            bandwidths[rows] = np.maximum(
                _ReducedSamples.without_each(spread, numbers[rows], weights[rows]).bandwidth(),
                self._floors[0],
            )
            scores[label] = density.log_density(numbers)
            scores[label, rows] = _ReducedSamples.without_each(sample, numbers[rows], taken).log_density(
                numbers[rows], bandwidths[rows]
            )
            least = np.minimum(least, bandwidths)
        if self.densities:
            # Leaving out an end of the least gap removes up to two gaps, which may raise the least bandwidth
            # to a third of the next one. A row for which that could matter is refitted.
            first = np.diff(self.pooled.mean).argmin()
            buckets = _ReducedSamples.without_each(self.pooled, numbers, weights).buckets
            is_alone = subtract_counts(self.pooled.weight[buckets], weights) <= 0
            is_at_gap = np.isin(buckets, [first, first + 1]) & ~np.isnan(numbers)
            scores[:, is_at_gap & is_alone & (least < self._floors[2])] = np.nan
        return scores

    def _sources(self, own: Histogram) -> tuple[Histogram, Histogram]:
        """Return the histograms that give a class its values and its bandwidth."""
        return own if len(own.mean) else self.pooled, own if len(own.mean) > 1 else self.pooled

    @cached_property
    def _floors(self) -> Floats:
        """`_floors` has the least bandwidth that each gap between values would allow, in ascending order."""
        gaps = np.sort(np.r_[np.diff(self.pooled.mean), np.inf, np.inf])
        floors: Floats = np.maximum(_LEAST_SHARE_OF_A_GAP * gaps, _LEAST_BANDWIDTH)
        return floors
