"""Number columns that together are one bag: each counts the occurrences of its own word."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from oddsmith.engine.arrays import Floats, log_or_minus_infinity, smoothed_share
from oddsmith.engine.families.numbers import NumberDistribution, NumberFamily, times_log
from oddsmith.engine.statistics.moments import Moments
from oddsmith.engine.weights import Coefficients

_LARGEST_SAMPLED_COUNT = 1e18


@dataclass(frozen=True)
class Shares(NumberDistribution):
    """log p(x) = sum of x log(share). As for text, the order of the draws is taken as given."""

    log_share: Floats
    mean_total: Floats

    def log_densities(self, numbers: Floats) -> Floats:
        return times_log(numbers, self.log_share)

    def parameters(self) -> dict[str, Floats]:
        return {"probability": np.exp(self.log_share)}

    def coefficients(self) -> Coefficients:
        return Coefficients(self.log_share[:, :, 0], np.zeros(self.log_share.shape[1]))

    def sample(self, label: int, count: int, random: np.random.Generator) -> Floats:
        expected = np.minimum(
            np.exp(self.log_share[:, label]) * self.mean_total[label], _LARGEST_SAMPLED_COUNT
        )
        return random.poisson(expected, (len(expected), count)).astype(np.float64)


@dataclass(frozen=True)
class Counts(NumberFamily):
    is_standardised: ClassVar[bool] = False

    def distribution(self, by_class: Moments, overall: Moments, alpha: float) -> Shares:
        sums = by_class.mean * by_class.count
        share = smoothed_share(sums, sums.sum(axis=0), alpha, self.columns)
        return Shares(overall.mean, log_or_minus_infinity(share), by_class.mean.sum(axis=0))

    def usual_range(self, statistics: Moments) -> None:
        return None
