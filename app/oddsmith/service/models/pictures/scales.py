"""From a column's values, and from log-odds, to places in a picture."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from statistics import median_low
from typing import NamedTuple, Self

import numpy as np

from oddsmith.service.drawing.axes import Axis, tick_label
from oddsmith.tabular.values.cells import date_at

LETTER = 6.6
"""About the width of a letter in a label."""
_LINE = 12
# Round ticks are sought only where their arithmetic can neither overflow nor underflow.
_TINY, _VAST = 1e-300, 1e300
# Rounding errors must not be magnified into a shape.
_LEAST_LOG_ODDS = 0.01
# A column is skewed if its typical stretch would get less than this part of an even share of the axis.
_SKEWED = 0.36
_LATEST_SECONDS = 2e11


class Tick(NamedTuple):
    place: float
    label: str
    shift: float = 0
    """Of its label, which would otherwise be cut off at an edge."""


@dataclass(frozen=True)
class NumberScale:
    """Straight between the ascending `values`, which lie at `places`.

    If it is `uneven` the values are evenly spaced, whatever their differences. It then bends only where
    the curve has a point, so a straight stretch is still drawn straight.
    """

    values: Sequence[float]
    places: Sequence[float]
    uneven: bool

    @classmethod
    def of(cls, values: Sequence[float], start: float, end: float, *, may_bend: bool) -> Self:
        """Whole numbers and uneven values get half a step of room at each end, for the strip's bars."""
        if len(values) == 1:
            return cls(values, [(start + end) / 2], uneven=False)
        largest = max(abs(values[0]), abs(values[-1]))
        shares = np.array(values) / largest
        shares = (shares - shares[0]) / (shares[-1] - shares[0])
        uneven = may_bend and median_low(np.diff(shares).tolist()) * (len(values) - 1) < _SKEWED
        room = 0.5 / (values[-1] - values[0]) if are_whole(values) else 0
        if uneven:
            shares, room = np.linspace(0, 1, len(values)), 0.5 / (len(values) - 1)
        return cls(values, (start + (shares + room) / (1 + 2 * room) * (end - start)).tolist(), uneven)

    def place(self, value: float) -> float:
        if self.uneven:
            return round(self.places[self.values.index(value)], 1)
        largest = max(abs(self.values[0]), abs(self.values[-1])) or 1
        ends = [self.values[0] / largest, self.values[-1] / largest]
        return round(float(np.interp(value / largest, ends, [self.places[0], self.places[-1]])), 1)

    def ticks(self, edge: float, *, is_date: bool) -> list[Tick]:
        """Their labels stay between 0 and `edge`."""
        low, high = self.values[0], self.values[-1]
        ticks = self.values if self.uneven else sorted({low, high})
        found = {} if self.uneven else (_round_dates if is_date else _round_numbers)(self.values)
        if len(found) < 2:
            found = dict(zip(ticks, value_labels(ticks, is_date=is_date), strict=True))
        return spaced([_within(self.place(value), label, edge) for value, label in found.items()])


@dataclass(frozen=True)
class LogOddsScale:
    """Takes in 0 and every finite value. What is infinite lies at its end."""

    axis: Axis
    start: int
    end: int
    logarithmic: bool

    @classmethod
    def of(cls, log_odds: Iterable[float], start: int, end: int, *, linear_to: float = math.inf) -> Self:
        """With a value beyond `linear_to` it is logarithmic on both sides of 0, as asinh is."""
        values = [0.0, *(each for each in log_odds if not math.isnan(each))]
        finite = [min(max(each, -_VAST), _VAST) for each in values if math.isfinite(each)]
        largest = max(map(abs, finite))
        # An infinite value needs room on its own side of 0.
        finite += [math.copysign(largest or 1, each) for each in values if math.isinf(each)]
        low, high = min(finite), max(finite)
        if high - low < _LEAST_LOG_ODDS:
            low, high = -_LEAST_LOG_ODDS, _LEAST_LOG_ODDS
        if largest > linear_to:
            return cls(Axis("", [*reversed(_powers_to(low)), 0, *_powers_to(high)]), start, end, True)
        return cls(Axis.covering("", [low, high], steps=6), start, end, False)

    def place(self, log_odds: float) -> float:
        low, high = self.axis.ticks[0], self.axis.ticks[-1]
        stretch: Callable[[float], float] = math.asinh if self.logarithmic else float
        within = 0 if math.isnan(log_odds) else min(max(log_odds, low), high)
        return Axis("", [stretch(low), stretch(high)]).place(stretch(within), self.start, self.end)

    def ticks(self) -> list[Tick]:
        """On a logarithmic scale, 1 may lie too near 0 for both to be read."""
        ticks = {each: Tick(self.place(each), _with_minus(tick_label(each))) for each in self.axis.ticks}
        least = _LINE if self.logarithmic else 0
        return [tick for each, tick in ticks.items() if not each or abs(tick.place - ticks[0].place) >= least]


def are_whole(values: Iterable[float]) -> bool:
    return all(float(each).is_integer() for each in values)


def value_labels(values: Sequence[float], *, is_date: bool) -> list[str]:
    """As short as will tell the values apart."""
    if is_date:
        moments = list(map(date_at, values))
        days = [moment[:10] for moment in moments]
        return days if len(set(days)) == len(set(moments)) else moments
    for digits in range(4, 18):
        labels = [_number_label(each, digits) for each in values]
        if len(set(labels)) == len(set(values)):
            break
    return list(map(_with_minus, labels))


def spaced(ticks: Sequence[Tick]) -> list[Tick]:
    """Those of a horizontal axis whose labels have room. The ends come first, as they give the range."""

    def are_apart(left: Tick, right: Tick) -> bool:
        distance = right.place + right.shift - left.place - left.shift
        return distance >= LETTER * (len(left.label) + len(right.label)) / 2 + 5

    kept = list(ticks[:1])
    for tick in ticks[1:]:
        if are_apart(kept[-1], tick) and (tick is ticks[-1] or are_apart(tick, ticks[-1])):
            kept.append(tick)
    return kept


def _within(place: float, label: str, edge: float) -> Tick:
    half = LETTER * len(label) / 2
    return Tick(place, label, round(min(max(place, half), edge - half) - place, 1))


def _round_numbers(values: Sequence[float]) -> dict[float, str]:
    low, high = values[0], values[-1]
    if not _TINY < high - low < _VAST:
        return {}
    ticks = [each for each in Axis.covering("", [low, high], steps=7).ticks if low <= each <= high]
    if are_whole(values):
        ticks = [each for each in ticks if are_whole([each])]
    return dict(zip(ticks, value_labels(ticks, is_date=False), strict=True))


def _round_dates(seconds: Sequence[float]) -> dict[float, str]:
    """The starts of years, or failing enough of those, of months or of days."""
    if max(abs(seconds[0]), abs(seconds[-1])) > _LATEST_SECONDS:
        return {}
    before, last = np.array([math.ceil(seconds[0]) - 1, math.floor(seconds[-1])], "datetime64[s]")
    for unit in ("datetime64[Y]", "datetime64[M]", "datetime64[D]"):
        starts = np.arange(before.astype(unit) + 1, last.astype(unit) + 1)
        if len(starts) >= 3:
            kept = starts[:: math.ceil(len(starts) / (40 // (len(str(starts[0])) + 2)))]
            return {float(each.astype("datetime64[s]").astype(np.int64)): str(each) for each in kept}
    return {}


def _powers_to(end: float) -> list[float]:
    """A few powers of ten with its sign, of which the last takes it in."""
    if not end:
        return []
    last = max(math.ceil(math.log10(abs(end))), 0)
    return [math.copysign(10.0**power, end) for power in range(last, -1, -(last // 5 + 1))][::-1]


def _number_label(value: float, digits: int) -> str:
    """Only round thousands are shortened: a year must not read as "2.01k", nor a code of 99999 as "100k"."""
    if abs(value) < 1e4:
        return f"{value:.{digits}g}"
    if abs(value) < 1e6 and value % 1000:
        return f"{value:,.{max(digits - 5, 0)}f}"
    return tick_label(value, digits)


def _with_minus(label: str) -> str:
    return "\N{MINUS SIGN}" + label[1:] if label.startswith("-") else label
