"""Number columns that together are one bag: each counts the occurrences of its own word."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from oddsmith.classifier.features.number_distribution import NumberDistribution
from oddsmith.classifier.features.numbers import NumberFeature
from oddsmith.engine.arrays import Floats, log_or_minus_infinity, smoothed_share, times_log
from oddsmith.engine.effects import Coefficients
from oddsmith.engine.statistics.moments import Moments

_LARGEST_SAMPLED_COUNT = 1e18


@dataclass(frozen=True)
class CountDistribution(NumberDistribution):
    """log p(x) = Σⱼ xⱼ · log(shareⱼ). As for text, the order of the draws is taken as given."""

    log_share: Floats
    mean_total: Floats

    def log_densities(self, numbers: Floats) -> Floats:
        return times_log(numbers, self.log_share)

    def parameters(self) -> dict[str, Floats]:
        return {"probability": np.exp(self.log_share)}

    def coefficients(self) -> Coefficients:
        return Coefficients(self.log_share[:, :, 0], np.zeros(self.log_share.shape[1]))

    def sample(self, label: int, count: int, random: np.random.Generator) -> Floats:
        shares = np.exp(self.log_share[:, label])
        expected = np.minimum(shares * self.mean_total[label], _LARGEST_SAMPLED_COUNT)
        return random.poisson(expected, (len(expected), count)).astype(np.float64)


@dataclass(frozen=True)
class CountColumns(NumberFeature):
    kind: ClassVar[str] = "counts"
    is_measurement: ClassVar[bool] = False
    ignores_constants: ClassVar[bool] = False

    def distribution(self, by_class: Moments, overall: Moments, alpha: float) -> CountDistribution:
        """shareⱼ = (Σ xⱼ + alpha) / (Σ x + alpha · columns), over the rows of each class."""
        sums = by_class.mean * by_class.count
        share = smoothed_share(sums, sums.sum(axis=0), alpha, len(sums))
        return CountDistribution(overall.mean, log_or_minus_infinity(share), by_class.mean.sum(axis=0))
