"""A `Scale` maps values to pixels along one axis of a picture, and chooses that axis's ticks."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import median_low
from typing import Literal, NamedTuple, Self

import numpy as np

from oddsmith.drawing.wording import text_width, tick_label, value_labels

# A label's letters are about this wide and this tall, in pixels.
_LETTER_WIDTH, _LINE_HEIGHT = 6.6, 12
# Round ticks are sought only within this range, where their arithmetic can neither overflow nor underflow.
_TINY, _VAST = 1e-300, 1e300
_LATEST_SECONDS = 2e11
# A log-odds axis spans at least this, so that rounding errors are not magnified into a shape.
_LEAST_LOG_ODDS = 0.01
# A column is skewed if the median step between its values is less than this share of the mean step.
_SKEWED = 0.36


class Tick(NamedTuple):
    place: float
    label: str
    shift: float = 0
    """`shift` moves the label sideways, in pixels, so that the picture's edge does not cut it off."""


@dataclass(frozen=True)
class Scale:
    """A Scale puts the ascending `values` at `pixels`, and interpolates between them.

    Whatever lies beyond its range, an infinite value too, is placed at the nearer end.
    """

    values: Sequence[float]
    pixels: Sequence[float]
    labels: Mapping[float, str]
    """Each tick's value maps to its label."""
    kind: Literal["linear", "logarithmic", "ranked"] = "linear"

    @classmethod
    def covering(cls, values: Sequence[float], start: float, end: float, steps: int = 4) -> Self:
        """Return a linear scale that covers the values, with round ends and about `steps` tick intervals."""
        return cls._through(_round_ticks(min(values), max(values), steps), start, end)

    @classmethod
    def of_log_odds(
        cls, log_odds: Iterable[float], start: float, end: float, *, linear_to: float = math.inf
    ) -> Self:
        """Return a scale that takes in 0 and every finite value.

        If a value is larger than `linear_to`, the scale is logarithmic on both sides of 0, by asinh.
        """
        values = [0.0, *(each for each in log_odds if not math.isnan(each))]
        finite = [min(max(each, -_VAST), _VAST) for each in values if math.isfinite(each)]
        largest = max(map(abs, finite))
        # An infinite value needs room on its own side of 0.
        finite += [math.copysign(largest or 1, each) for each in values if math.isinf(each)]
        low, high = min(finite), max(finite)
        if high - low < _LEAST_LOG_ODDS:
            low, high = -_LEAST_LOG_ODDS, _LEAST_LOG_ODDS
        if largest <= linear_to:
            return cls.covering([low, high], start, end, steps=6)
        return cls._through([*reversed(_powers_to(low)), 0, *_powers_to(high)], start, end, "logarithmic")

    @classmethod
    def of_column(
        cls, values: Iterable[float], start: float, end: float, *, is_date: bool, may_rank: bool = False
    ) -> Self:
        """Return a scale from the least to the greatest of a column's values. Dates are in seconds.

        With `may_rank`, a skewed column's values are spaced evenly, by their rank. Such a scale bends only at
        those values, so a straight line between two neighbours is still drawn straight.
        """
        distinct = sorted(set(values))
        low, high = distinct[0], distinct[-1]
        if low == high:
            return cls([low], [(start + end) / 2], value_labels([low], is_date=is_date))
        steps = np.diff(np.array(distinct) / max(abs(low), abs(high)))
        # Ranked values and whole numbers get half a step of room at each end, for the bars of a histogram.
        if may_rank and median_low(steps.tolist()) < _SKEWED * steps.mean():
            pixels = np.linspace(start, end, 2 * len(distinct) + 1)[1::2].tolist()
            return cls(distinct, pixels, value_labels(distinct, is_date=is_date), "ranked")
        are_whole = all(float(each).is_integer() for each in distinct)
        room = (end - start) / (high - low + 1) / 2 if are_whole else 0
        labels = _round_dates(low, high) if is_date else _round_numbers(low, high, whole=are_whole)
        if len(labels) < 2:
            labels = value_labels([low, high], is_date=is_date)
        return cls([low, high], [start + room, end - room], labels)

    @classmethod
    def _through(
        cls,
        ticks: Sequence[float],
        start: float,
        end: float,
        kind: Literal["linear", "logarithmic"] = "linear",
    ) -> Self:
        return cls([ticks[0], ticks[-1]], [start, end], {each: tick_label(each) for each in ticks}, kind)

    def places(self, values: Iterable[float]) -> list[float]:
        """Return each value's pixel, to one decimal. NaN is placed where 0 would be."""
        known, wanted = np.array(self.values, float), np.nan_to_num(np.fromiter(values, float))
        wanted = wanted.clip(known[0], known[-1])
        if self.kind == "logarithmic":
            known, wanted = np.arcsinh(known), np.arcsinh(wanted)
        unit = np.abs(known).max() or 1  # so that no difference overflows
        places: list[float] = np.interp(wanted / unit, known / unit, self.pixels).round(1).tolist()
        return places

    def place(self, value: float) -> float:
        return self.places([value])[0]

    def ticks(self) -> list[Tick]:
        """Return all the ticks, but for those of a logarithmic scale that lie too near 0 to be read."""
        ticks = list(map(Tick, self.places(self.labels), self.labels.values()))
        if self.kind != "logarithmic":
            return ticks
        zero = self.place(0)
        return [tick for tick in ticks if tick.label == "0" or abs(tick.place - zero) >= _LINE_HEIGHT]

    def spaced_ticks(self, edge: float) -> list[Tick]:
        """Return the ticks of a horizontal axis whose labels fit side by side between 0 and `edge`.

        The first and the last are preferred, since they give the range.
        """
        first, *rest = (_shifted(tick, edge) for tick in self.ticks())
        kept = [first]
        for tick in rest:
            if are_apart(kept[-1], tick) and (tick is rest[-1] or are_apart(tick, rest[-1])):
                kept.append(tick)
        return kept


def are_apart(left: Tick, right: Tick) -> bool:
    """Say whether the labels of two ticks on a horizontal axis leave room between them."""
    distance = right.place + right.shift - left.place - left.shift
    return distance >= _LETTER_WIDTH * (len(left.label) + len(right.label)) / 2 + 5


def widest(labels: Iterable[str]) -> int:
    """Return the width of the widest label, in pixels."""
    return round(_LETTER_WIDTH * max(map(text_width, labels), default=0))


def _shifted(tick: Tick, edge: float) -> Tick:
    half = _LETTER_WIDTH * len(tick.label) / 2
    return tick._replace(shift=round(min(max(tick.place, half), edge - half) - tick.place, 1))


def _round_ticks(low: float, high: float, steps: int) -> list[float]:
    """Return ticks that take in the range, and are 1, 2 or 5 times a power of ten apart."""
    rough = max(high - low, abs(high) / 100) / steps or 0.25
    unit = 10.0 ** math.floor(math.log10(rough))
    step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough)
    first, last = math.floor(round(low / step, 9)), math.ceil(round(high / step, 9))
    if first == last:
        first, last = (first - 1, last) if first > 0 else (first, last + 1)
    return [step * count for count in range(first, last + 1)]


def _round_numbers(low: float, high: float, *, whole: bool) -> dict[float, str]:
    """Return the round numbers within the range, with their labels."""
    if not _TINY < high - low < _VAST:
        return {}
    ticks = [each for each in _round_ticks(low, high, steps=7) if low <= each <= high]
    return value_labels([each for each in ticks if each.is_integer() or not whole], is_date=False)


def _round_dates(low: float, high: float) -> dict[float, str]:
    """Return labelled ticks at the starts of years, months or days: the longest unit that gives three."""
    if max(abs(low), abs(high)) > _LATEST_SECONDS:
        return {}
    before, last = np.array([math.ceil(low) - 1, math.floor(high)], "datetime64[s]")
    for unit in ("datetime64[Y]", "datetime64[M]", "datetime64[D]"):
        starts = np.arange(before.astype(unit) + 1, last.astype(unit) + 1)
        if len(starts) >= 3:
            fitting = 40 // (len(str(starts[0])) + 2)  # an axis has room for about 40 letters
            kept = starts[:: math.ceil(len(starts) / fitting)]
            return {float(each.astype("datetime64[s]").astype(np.int64)): str(each) for each in kept}
    return {}


def _powers_to(end: float) -> list[float]:
    """Return a few powers of ten with the sign of `end`, ascending in size until one covers `end`."""
    if not end:
        return []
    last = max(math.ceil(math.log10(abs(end))), 0)
    return [math.copysign(10.0**power, end) for power in range(last, -1, -(last // 5 + 1))][::-1]
