"""Counts of events, with a rate for each class."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
from scipy import special

from oddsmith.classifier.features.base import AnyFeature, Usage
from oddsmith.classifier.features.family import Family
from oddsmith.classifier.features.number_distribution import NumberDistribution
from oddsmith.classifier.features.numbers import NumberFeature
from oddsmith.classifier.readers.numbers import NumberReader
from oddsmith.engine.arrays import Bools, Floats, divide_or_zero
from oddsmith.engine.effects import Coefficients
from oddsmith.engine.statistics.moments import Moments
from oddsmith.tabular.schema import Column

# numpy draws no Poisson count beyond 2^63.
_LARGEST_SAMPLED_RATE = 1e18


@dataclass(frozen=True)
class PoissonDistribution(NumberDistribution):
    """log p(x) = x · log(rate) - rate - log(x!), for the columns that training `observed`."""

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
class Poisson(NumberFeature):
    kind: ClassVar[str] = "poisson"
    ignores_constants: ClassVar[bool] = False

    def distribution(self, by_class: Moments, overall: Moments, alpha: float) -> PoissonDistribution:
        """A class's rate is its mean. One that never had a value in a column is like the rest."""
        rate = np.where(by_class.count > 0, _rate(by_class), _rate(overall))
        observed = overall.count > 0
        return PoissonDistribution(overall.mean, np.where(observed, rate, 1), observed)


class PoissonFamily(Family):
    """Counts with a mean for each class. In a regression, the count standardised."""

    family: Literal["poisson"] = "poisson"

    def features(self, columns: tuple[Column, ...], usage: Usage) -> list[AnyFeature]:
        return [Poisson(NumberReader(columns, "counts"))]


def _rate(moments: Moments) -> Floats:
    # A rate of 0 would rule the class out at the first event, so zeros share half an event.
    return np.where(moments.mean > 0, moments.mean, divide_or_zero(np.array(0.5), moments.count))
