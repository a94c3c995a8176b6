"""An axis with round ticks, and their labels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Self


@dataclass(frozen=True)
class Axis:
    title: str
    ticks: Sequence[float] = (0, 0.2, 0.4, 0.6, 0.8, 1)
    labels: Sequence[str] = ()
    """One for each tick, if they are not to be written as numbers."""

    @classmethod
    def covering(cls, title: str, values: Sequence[float], steps: int = 4) -> Self:
        """With round ticks, at most about so many `steps` of them, that take in all the values."""
        low, high = min(values), max(values)
        rough = max(high - low, abs(high) / 100) / steps or 0.25
        unit = 10.0 ** math.floor(math.log10(rough))
        step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough)
        first, last = math.floor(round(low / step, 9)), math.ceil(round(high / step, 9))
        if first == last:
            first, last = (first - 1, last) if first > 0 else (first, last + 1)
        return cls(title, [step * count for count in range(first, last + 1)])

    @classmethod
    def of_dates(cls, title: str, dates: Sequence[date], steps: int = 3) -> Self:
        """In days, as `toordinal` counts them. Of two or more dates, it ticks a few, evenly spread."""
        days = sorted({each.toordinal() for each in dates})
        step = (days[-1] - days[0]) / steps
        aims = [days[0] + step * count for count in range(steps + 1)]
        misses = (min((abs(day - aim), day) for day in days) for aim in aims)
        ticks = [day for miss, day in misses if miss <= step / 8]  # or its label would run into the next
        return cls(title, ticks, [date.fromordinal(each).isoformat() for each in ticks])

    def place(self, value: float, start: int, end: int) -> float:
        low, high = self.ticks[0], self.ticks[-1]
        return round(start + (value - low) / (high - low) * (end - start), 1)


def tick_label(value: float, digits: int = 4) -> str:
    for size, suffix in ((1e6, "M"), (1e3, "k")):
        if size <= abs(value) < 1e9:
            return f"{value / size:.{digits}g}{suffix}"
    return f"{value:.{digits}g}"
