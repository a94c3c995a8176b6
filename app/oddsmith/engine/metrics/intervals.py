"""This module gives a metric's estimate its 95% interval."""

import math
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
from scipy import special

from oddsmith.engine.arrays import Floats
from oddsmith.engine.metrics.catalogue import MetricDefinition
from oddsmith.engine.metrics.experiment import Experiment, SplitDesign
from oddsmith.engine.metrics.weights import ROUNDING, MetricValues

_UPPER_TAIL = 0.975
Z = float(special.ndtri(_UPPER_TAIL))

IntervalMethod = Literal["wilson", "delong", "corrected_t", "bootstrap"]


class Interval(NamedTuple):
    low: float
    high: float
    method: IntervalMethod


@dataclass(frozen=True)
class Estimate:
    """An Estimate holds a metric's value and interval, or the reason why it has none.

    `by_split` is empty unless there are several splits.
    """

    value: float | None
    interval: Interval | None = None
    undefined: str | None = None
    by_split: Floats = field(default_factory=lambda: np.empty(0))

    @property
    def mean(self) -> float | None:
        splits = MetricValues.of(self.by_split)
        return splits.mean if splits.size else None

    @property
    def std(self) -> float | None:
        splits = MetricValues.of(self.by_split)
        return math.sqrt(splits.variance()) if splits.size > 1 else None


def estimate(metric: MetricDefinition, value: float, by_split: Floats, interval: Interval | None) -> Estimate:
    """Build an Estimate.

    The value and interval are clipped to the metric's range, and the interval is widened to hold the value.
    """
    if not math.isfinite(value):
        return Estimate(None, undefined=metric.undefined, by_split=by_split)
    value = float(min(max(value, metric.bounds[0]), metric.bounds[1]))
    if interval is not None:
        low, high = max(interval.low, metric.bounds[0]), min(interval.high, metric.bounds[1])
        interval = Interval(min(low, value), max(high, value), interval.method)
    return Estimate(value, interval, by_split=by_split)


def wilson(share: float, rows: float) -> Interval | None:
    """Return Wilson's interval (1927): every proportion that a z-test of this `share` would not reject.

    For a share q of m rows it is (q m + z²/2 ± z √(m q (1 - q) + z²/4)) / (m + z²). Weighted rows give
    their effective size as m.
    """
    if not rows:
        return None
    centre = (share * rows + Z**2 / 2) / (rows + Z**2)
    half_width = Z * math.sqrt(rows * share * (1 - share) + Z**2 / 4) / (rows + Z**2)
    return Interval(centre - half_width, centre + half_width, "wilson")


def delong(auc: float, variance: float) -> Interval | None:
    """Return the normal interval auc ± z √variance, for the variance of `Ranking.auc_variance`."""
    if not variance > 0:
        return None
    half_width = Z * math.sqrt(variance)
    return Interval(auc - half_width, auc + half_width, "delong")


def corrected_t(value: float, splits: MetricValues, experiment: Experiment) -> Interval | None:
    """Return value ± t(J - 1) √`corrected_variance`, if the J splits are exchangeable and differ."""
    if experiment.design is SplitDesign.FORWARD or not splits.variance() > 0:
        return None
    standard_error = math.sqrt(corrected_variance(splits, experiment.test_to_train))
    half_width = t_quantile(splits.size - 1) * standard_error
    if not math.isfinite(half_width):
        return None
    return Interval(value - half_width, value + half_width, "corrected_t")


def percentile(value: float, resampled: Floats, units: float) -> Interval | None:
    """Return the bias-corrected percentile interval (Efron, 1987), widened for few units (Hesterberg, 2015).

    Its ends are the quantiles Φ(2 z₀ ± z) of the resampled values, where Φ(z₀) is the share of them that lie
    below `value`. In place of 1.96, z is t(n - 1) √(n / (n - 1)), for n rows or groups.

    resampled: (resamples,), of which those that are finite count. With no spread they show no uncertainty.
    """
    sample = MetricValues.of(resampled)
    values = sample.values
    if not sample.variance() > 0:
        return None
    below = np.count_nonzero(values < value - ROUNDING) + np.count_nonzero(values <= value + ROUNDING)
    bias = special.ndtri((below + 1) / (2 * len(values) + 2))
    z = t_quantile(units - 1) * math.sqrt(units / (units - 1))
    low, high = np.quantile(values, special.ndtr([2 * bias - z, 2 * bias + z]), method="weibull").tolist()
    return Interval(min(low, value), max(high, value), "bootstrap")


def corrected_variance(splits: MetricValues, test_to_train: float) -> float:
    """Return the variance of a mean over splits that share training rows (Nadeau and Bengio, 2003).

    It is (1/J + test rows / training rows) s², where s² is the sample variance of the J splits' values. The
    plain s²/J would take the splits for independent, and so be too small.
    """
    return (1 / splits.size + test_to_train) * splits.variance()


def t_quantile(degrees_of_freedom: float) -> float:
    return float(special.stdtrit(degrees_of_freedom, _UPPER_TAIL))
