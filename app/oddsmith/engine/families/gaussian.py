"""Numbers that follow a normal distribution within each class."""

import math
from dataclasses import dataclass

import numpy as np

from oddsmith.engine.arrays import Floats
from oddsmith.engine.families.numbers import NumberDistribution, NumberFamily
from oddsmith.engine.statistics.moments import Moments

_SMALLEST_DEVIATION = 1e-300


@dataclass(frozen=True)
class Normal(NumberDistribution):
    """log p(x) = peak - ((x - mean) x sharpness)². Both are 0 for a constant column, which says nothing."""

    mean: Floats
    deviation: Floats
    sharpness: Floats
    peak: Floats

    def log_densities(self, numbers: Floats) -> Floats:
        terms = numbers - self.mean
        terms *= self.sharpness
        terms *= terms
        np.subtract(self.peak, terms, out=terms)
        return terms

    def parameters(self) -> dict[str, Floats]:
        return {"mean": self.mean, "std": self.deviation}

    def sample(self, label: int, count: int, random: np.random.Generator) -> Floats:
        return random.normal(self.mean[:, label], self.deviation[:, label], (len(self.mean), count))


@dataclass(frozen=True)
class Gaussian(NumberFamily):
    """`variance_floor` is a share of each column's own variance, so that units do not matter."""

    variance_floor: float

    def distribution(self, by_class: Moments, overall: Moments, alpha: float) -> Normal:
        # A class that never had a value in a column is taken to be like the rest.
        observed = by_class.count > 0
        mean = np.where(observed, by_class.mean, overall.mean)
        deviation = np.where(observed, by_class.deviation, overall.deviation)
        floor = np.maximum(math.sqrt(self.variance_floor) * overall.deviation, _SMALLEST_DEVIATION)
        deviation = np.maximum(deviation, floor)
        varies = overall.varies
        sharpness = varies * math.sqrt(0.5) / deviation
        peak = varies * (-np.log(deviation) - math.log(2 * math.pi) / 2)
        return Normal(overall.mean, mean, deviation * varies, sharpness, peak)
