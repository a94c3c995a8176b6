"""This module tests a period's true labels against its posteriors: each class's count, accuracy and AUC."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from oddsmith.classifier.drift.baseline import Baseline, LabelledRows, odds_ratio
from oddsmith.classifier.drift.thresholds import LEAST_CLASS_SHIFT, LEAST_METRIC_DROP, SignificanceLevels
from oddsmith.engine.arrays import Bools, Floats
from oddsmith.engine.drift import LogOddsChange, SampleMean, compare_shares

# These two count standard errors. They choose which tests apply, and raise no alarm themselves.
_CLEARLY, _BEYOND_DOUBT = 2, 3
_SUGGESTIVE_LEVEL = 0.05
_HARDLY_ANY_SHARE = 0.2
_STEEP_SLOPE = 0.8
_VAST_LOG_ODDS = math.log(8)
# A rare class's posteriors are so skewed that the mean of fewer may be anything.
_ENOUGH_CASES = 20


class Shortfall(NamedTuple):
    """A Shortfall names a metric whose actual value is far below what the posteriors implied."""

    metric: str
    actual: float
    implied: float


class ClassAlarms(NamedTuple):
    """ClassAlarms has two flags for each class.

    `worse` marks a count that the posteriors mispredict. `moved` marks a share that has drifted, where the
    posteriors alone did not show it.
    """

    worse: Bools
    moved: Bools


@dataclass(frozen=True)
class PeriodOutcomes:
    """PeriodOutcomes tests one period's labelled `rows` against their posteriors and the baseline.

    `shares` and `total` are the (classes,) mean posteriors and the weight of all its rows, labelled or not.
    """

    rows: LabelledRows
    shares: SampleMean
    total: float
    baseline: Baseline
    levels: SignificanceLevels

    @cached_property
    def is_partial(self) -> bool:
        """Say whether the outcomes of some class may be coming in ahead of the others', as chargebacks do.

        That is so if nearly all the labels are of one class, where far fewer were expected. Otherwise the
        labelled rows' mean posterior is compared with all the rows'. Labelling by class raises it by the
        class's excess share times the baseline's slope, and labelling at random leaves it alone. The nearer
        explanation wins, but a vast excess counts as labelling by class unless that is ruled out.

        Among many classes, one that lags gives each of the others only a slight excess. So a class's
        shortfall counts too, unless labels that the model never saw account for it.
        """
        observed, expected = self.rows.frequencies, np.maximum(self._expected, self._usual)
        (excess, error), counts = self._posterior_excess, self._counts
        if not error.any() or observed.max() > 1 - 1e-9:
            return bool(observed.max() > 1 - 1e-9)
        if_picked = (observed - self._overall) * self.baseline.slopes
        is_picked = (excess > if_picked / 2) & (if_picked > 0)
        is_ruled_out = (excess < if_picked - _BEYOND_DOUBT * error) & (
            observed * self.rows.sizes >= _ENOUGH_CASES
        )
        is_picked |= (counts.amount > _VAST_LOG_ODDS) & ~is_ruled_out
        is_left_out = (excess < np.minimum(if_picked / 3, -_CLEARLY * error)) & (
            self._overall - observed > 1 - observed.sum()
        )
        is_off = counts.exceeds(0, _SUGGESTIVE_LEVEL / self.levels.class_tests)
        is_explained = is_off & np.where(counts.amount > 0, is_picked, is_left_out)
        return bool((is_explained | (1 - observed < _HARDLY_ANY_SHARE * (1 - expected))).any())

    @property
    def lacks_a_class(self) -> bool:
        """Say whether many rows of some class seem to be still unlabelled, although no count is off.

        With two classes, labelling only the high scores looks the same. So this then needs a model that
        separates the classes almost perfectly.
        """
        excess, error = self._posterior_excess
        is_scarce = odds_ratio(self.rows.frequencies, self._overall) < -LEAST_CLASS_SHIFT
        is_left_out = (excess < -_BEYOND_DOUBT * error) & (error > 0)
        return bool(
            (is_scarce & is_left_out & ((self.baseline.slopes > _STEEP_SLOPE) | (len(excess) > 2))).any()
        )

    def class_alarms(self, has_moved: Bools) -> ClassAlarms:
        """Test each class's count. `has_moved` marks the classes whose mean posterior has drifted."""
        rows, baseline, level = self.rows, self.baseline, self.levels.of_a_class
        none = np.zeros_like(has_moved)
        if self.is_partial:
            # Alarm only if the labels so far already exceed the count expected of all the rows.
            allowed = np.array([self.shares.mean, self._overall])
            found, size = rows.frequencies * rows.total / self.total, self.total / rows.units
            change = compare_shares(allowed, baseline.sizes_at(allowed[1]), found, size)
            return ClassAlarms(change.exceeds(LEAST_CLASS_SHIFT, level) & (change.amount > 0), none)
        worse = self._counts.exceeds(LEAST_CLASS_SHIFT, level)
        if not baseline.is_of_reference:
            return ClassAlarms(worse, none)
        # A class that doubles may raise its mean posterior by 41%, and outrun that by another 41%. So where
        # the labelled rows are like the rest, the two count together, and the larger names the alarm.
        both = compare_shares(baseline.frequencies[None], baseline.sizes, rows.frequencies, rows.sizes)
        difference = np.abs(rows.frequencies - self._expected)
        is_off = difference > _CLEARLY * np.sqrt(self._variances[0] / rows.sizes)
        if_picked = (rows.frequencies - baseline.frequencies) * baseline.slopes
        is_like_the_rest = np.abs(self._posterior_excess[0]) < np.abs(if_picked) / 3
        together = both.exceeds(LEAST_CLASS_SHIFT, level) & is_off & is_like_the_rest & ~worse & ~has_moved
        is_unforeseen = np.abs(odds_ratio(rows.frequencies, self._usual)) >= np.abs(both.amount) / 2
        return ClassAlarms(worse | together & is_unforeseen, together & ~is_unforeseen)

    def shortfall(self) -> Shortfall | None:
        """Return a metric that is far below both what the posteriors imply and what is usual, if any is."""
        if self.is_partial:
            return None
        rows, baseline, z = self.rows, self.baseline, -special.ndtri(self.levels.of_a_metric)
        implied, usual = rows.implied(rows.posteriors), rows.implied(self._chances)

        def falls_short(name: str, actual: float, bar: float, reference: LabelledRows | None) -> bool:
            bar = min(max(bar, 0), 1)
            variance, one_error = rows.chance_error(name, bar)
            variance += 0 if reference is None else reference.chance_error(name, bar)[0]
            return bool(bar - actual > max(LEAST_METRIC_DROP, one_error + z * math.sqrt(variance)))

        for name, actual in reversed(rows.implied(rows.outcomes).items()):
            if name in implied and falls_short(name, actual, implied[name], None):
                bar = baseline.usual_metric(name, usual.get(name, implied[name]))
                if falls_short(name, actual, bar, baseline.rows):
                    return Shortfall(name, actual, implied[name])
        return None

    @cached_property
    def _chances(self) -> Floats:
        return self.baseline.chances(self.rows)

    @cached_property
    def _expected(self) -> Floats:
        return self.rows.mean(self.rows.posteriors)

    @cached_property
    def _usual(self) -> Floats:
        return self.baseline.usual_frequencies(self.rows.mean(self._chances))

    @cached_property
    def _overall(self) -> Floats:
        """Return the class frequencies that the baseline expects of all the rows, labelled or not."""
        return self.baseline.frequencies_at(self.shares.mean)

    @cached_property
    def _variances(self) -> Floats:
        """Return the (2, classes) means of p (1 - p), for the model's and the recalibrated posteriors."""
        return np.array([self.rows.mean(each * (1 - each)) for each in (self.rows.posteriors, self._chances)])

    @cached_property
    @np.errstate(all="ignore")
    def _counts(self) -> LogOddsChange:
        """Test each class's count against the range between what the posteriors and the baseline predict.

        For large counts this is z = (observed - Σp) / √(Σp(1 - p) + the fit's own error). Every case too many
        or too few is a whole error, however sure the posteriors are, which bounds the first term from below.
        The second is the binomial error of the baseline's cases, which the dispersion must not shrink.
        """
        observed, variants = self.rows.frequencies, np.array([self._expected, self._usual])
        spreads = variants * (1 - variants)
        errors = np.abs(observed - variants).min(axis=0)
        dispersion = np.fmax(
            np.fmax.reduce(self._variances / spreads),
            errors / np.maximum(observed * (1 - observed), spreads.min(axis=0)),
        )
        sizes = self.baseline.sizes_at(self._usual) * np.fmin(dispersion, 1)
        return compare_shares(variants, sizes, observed, self.rows.sizes, dispersion)

    @cached_property
    def _posterior_excess(self) -> tuple[Floats, Floats]:
        """Return how far the labelled rows' mean posteriors exceed all the rows', and the standard error."""
        rows = self.rows
        own = rows.mean(np.square(rows.posteriors)) - self._expected**2
        unlabelled = max(round(1 - rows.total / self.total, 9), 0)
        variance = np.maximum(own, self.shares.variance) * unlabelled / rows.sizes
        return self._expected - self.shares.mean, np.sqrt(variance)
