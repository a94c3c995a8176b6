"""This module compares the hours of the day at which a period's rows fall with those of the reference.

A period may cover only an evening, or a weekend that keeps other hours than the week. So rows are counted by
the hour of the week, and each period is set against the reference's rows in the hours that it covers.
"""

from typing import NamedTuple, Self

import numpy as np

from oddsmith.classifier.drift.bins import BinnedSample
from oddsmith.engine.arrays import Floats, Ints
from oddsmith.engine.cycles import HOUR, SECONDS_AN_HOUR, WEEKDAY
from oddsmith.engine.drift import PeriodDistance, compare_histograms

_DAYS, _HOURS = len(WEEKDAY.labels), len(HOUR.labels)
_HOURS_A_BIN = 2
# So many rows with the very same time mean a stopped clock, or dates that have lost their times.
_MANY_AT_ONE_INSTANT = 30


class _HoursOfTheWeek:
    """This binning gives a missing date no bin, since its absence is watched on its own."""

    count = _DAYS * _HOURS

    def codes(self, values: Floats) -> Ints:
        return np.where(np.isnan(values), -1, WEEKDAY.codes(values) * _HOURS + HOUR.codes(values))


def bin_hours(times: Floats) -> BinnedSample:
    bins = _HoursOfTheWeek()
    return BinnedSample(bins, [bins.codes(times)])


class Spans(NamedTuple):
    """Spans has each period's first and last time. Both are NaN for a period that has no date."""

    first: Floats
    last: Floats

    @classmethod
    def of(cls, times: Floats, periods: Ints, count: int) -> Self:
        first, last = np.full((2, count + 1), np.nan)
        np.fmin.at(first, periods, times)
        np.fmax.at(last, periods, times)
        return cls(first[:count], last[:count])

    def merge(self, other: Self) -> Self:
        return type(self)(np.fmin(self.first, other.first), np.fmax(self.last, other.last))


def compare_hours(reference: Floats, counts: Floats, spans: Spans) -> PeriodDistance:
    """Compare the hours of the day, from counts by the hour of the week: (168,) and (periods, 168).

    A reference whose dates all have one hour, as those with no time do, gives nothing to compare.
    """
    psi, p_value = np.zeros(len(counts)), np.ones(len(counts))
    usual = reference.reshape(_DAYS, _HOURS)
    if np.count_nonzero(usual.any(axis=0)) < 2:
        return PeriodDistance(psi, p_value)
    # A weekday that the reference lacks is taken to be like the others.
    is_known = usual.any(axis=1, keepdims=True)
    usual = np.where(is_known, usual, usual.sum(axis=0) / is_known.sum())
    for period in np.flatnonzero(counts.any(axis=1)):
        own = counts[period].reshape(_DAYS, _HOURS)
        covered = _times_covered(spans.first[period], spans.last[period]) * own.any(axis=1, keepdims=True)
        if spans.first[period] == spans.last[period] and own.sum() >= _MANY_AT_ONE_INSTANT:
            covered = np.ones_like(covered)
        if (found := _by_hour(own * (covered > 0))).any():
            expected = _by_hour(usual * covered / covered.max())
            # Rows in hours that the reference never had are a move, and are set against all its hours.
            distance = compare_histograms(
                (expected if expected.any() else _by_hour(usual))[None], found[None]
            )
            psi[period], p_value[period] = distance.psi[0], distance.p_value[0]
    return PeriodDistance(psi, p_value)


def _times_covered(first: float, last: float) -> Floats:
    """Count how often each of the (days, hours) of the week lies between two times.

    The hours of the two times themselves are covered only in part, and get 0 so that they are left out.
    """
    week, ends = _DAYS * _HOURS, _HoursOfTheWeek().codes(np.array([first, last]))
    weeks, rest = divmod(last // SECONDS_AN_HOUR - first // SECONDS_AN_HOUR, week)
    covered: Floats = weeks + ((np.arange(week) - ends[0]) % week < rest)
    covered[ends] = 0
    return covered.reshape(_DAYS, _HOURS)


def _by_hour(counts: Floats) -> Floats:
    totals: Floats = counts.reshape(_DAYS, -1, _HOURS_A_BIN).sum(axis=(0, 2))
    return totals
