"""Counts of events, with a rate for each class."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from oddsmith.engine.arrays import Bools, Floats, divide_or_zero
from oddsmith.engine.families.numbers import NumberDistribution, NumberFamily
from oddsmith.engine.statistics.moments import Moments
from oddsmith.engine.weights import Coefficients

# numpy draws no Poisson count beyond 2^63.
_LARGEST_SAMPLED_RATE = 1e18


@dataclass(frozen=True)
class Rates(NumberDistribution):
    """log p(x) = x log(rate) - rate - log(x!), for the columns that training `observed`."""

    rate: Floats
    observed: Bools

    def log_densities(self, numbers: Floats) -> Floats:
        terms: Floats = numbers * np.log(self.rate) - self.rate - special.gammaln(numbers + 1)
        return terms * self.observed

    def parameters(self) -> dict[str, Floats]:
        return {"rate": self.rate}

    def coefficients(self) -> Coefficients:
        return Coefficients(np.log(self.rate[:, :, 0]), -self.rate[:, :, 0].sum(axis=0))

    def sample(self, label: int, count: int, random: np.random.Generator) -> Floats:
        rate = np.minimum(self.rate[:, label], _LARGEST_SAMPLED_RATE)
        return np.where(self.observed[:, 0], random.poisson(rate, (len(rate), count)), np.nan)


@dataclass(frozen=True)
class Poisson(NumberFamily):
    def distribution(self, by_class: Moments, overall: Moments, alpha: float) -> Rates:
        rate = np.where(by_class.count > 0, _rate(by_class), _rate(overall))
        observed = overall.count > 0
        return Rates(overall.mean, np.where(observed, rate, 1), observed)


def _rate(moments: Moments) -> Floats:
    # A rate of 0 would rule the class out at the first event, so zeros share half an event.
    return np.where(moments.mean > 0, moments.mean, divide_or_zero(np.array(0.5), moments.count))
