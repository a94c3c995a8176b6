"""The Poisson term takes numbers to be counts of events, with a rate for each class."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
from scipy import special

from oddsmith.classifier.readers.numbers import NumberReader
from oddsmith.classifier.terms.base import Term
from oddsmith.classifier.terms.family import Family, LearnerTraits
from oddsmith.classifier.terms.numbers import NumberDistribution, NumberFeature, NumberTerm
from oddsmith.engine.arrays import Bools, Floats, divide_or_zero
from oddsmith.engine.effects import Coefficients
from oddsmith.engine.statistics.moments import Moments
from oddsmith.tabular.schema import Column

# numpy draws no Poisson count beyond 2^63.
_LARGEST_SAMPLED_RATE = 1e18


@dataclass(frozen=True)
class PoissonDistribution(NumberDistribution):
    """The log-density is x · log(rate) - rate - log(x!), or 0 in a column that was never `observed`."""

    rate: Floats
    observed: Bools

    def log_densities(self, numbers: Floats) -> Floats:
        scores: Floats = numbers * np.log(self.rate) - self.rate - special.gammaln(numbers + 1)
        return scores * self.observed

    def parameters(self) -> dict[str, Floats]:
        return {"rate": self.rate}

    def coefficients(self) -> Coefficients:
        return Coefficients(np.log(self.rate[:, :, 0]), -self.rate[:, :, 0].sum(axis=0))

    def sample(self, label: int, count: int, random: np.random.Generator) -> Floats:
        rate = np.minimum(self.rate[:, label], _LARGEST_SAMPLED_RATE)
        return np.where(self.observed[:, 0], random.poisson(rate, (len(rate), count)), np.nan)


@dataclass(frozen=True)
class Poisson(NumberFeature):
    ignores_constants: ClassVar[bool] = False

    def distribution(self, by_class: Moments, overall: Moments, alpha: float) -> PoissonDistribution:
        """Take each class's mean as its rate. A class with no value in a column gets the overall rate."""
        rate = np.where(by_class.count > 0, _rate(by_class), _rate(overall))
        observed = overall.count > 0
        return PoissonDistribution(overall.mean, np.where(observed, rate, 1), observed)


class PoissonTerm(NumberTerm):
    kind: Literal["poisson"] = "poisson"

    def feature(self, columns: tuple[Column, ...]) -> Poisson:
        return Poisson(self, NumberReader(columns, "counts"))


class PoissonFamily(Family):
    """Naive Bayes gives each class a Poisson rate. A regression takes the standardised count."""

    family: Literal["poisson"] = "poisson"

    def terms(self, columns: tuple[str, ...], learner: LearnerTraits) -> list[Term]:
        return [PoissonTerm(columns=columns)]


def _rate(moments: Moments) -> Floats:
    # A class with only zeros gets 0.5 / its rows, since a rate of 0 would rule it out at the first event.
    return np.where(moments.mean > 0, moments.mean, divide_or_zero(np.array(0.5), moments.count))
