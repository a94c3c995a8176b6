"""A cycle is a part of a date that comes round again: its weekday, its hour or its month.

Times are seconds since 1970, on a clock with no zone. Each cycle's formula needs only arithmetic and `floor`,
so the one formula serves both arrays and the symbols from which SQL and ONNX are written.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from oddsmith.engine.arrays import Floats, Ints
from oddsmith.engine.data import MISSING

CycleName: TypeAlias = Literal["weekday", "hour", "month"]
Floor: TypeAlias = Callable[[Any], Any]

SECONDS_AN_HOUR, SECONDS_A_DAY = 3600.0, 86_400.0


@dataclass(frozen=True)
class Cycle:
    """A cycle has a label for each of its places, of which the last is next to the first."""

    name: CycleName
    labels: tuple[str, ...]
    seconds: float
    """One turn of the cycle lasts this long on average."""
    formula: Callable[[Any, Floor], Any]
    """`formula` takes times and a function that rounds down, and returns their places from 0."""

    def places(self, times: Floats) -> Floats:
        """Return each time's place in the cycle, or NaN if it is missing."""
        places: Floats = self.formula(times, np.floor)
        return places

    def codes(self, times: Floats) -> Ints:
        """Return each time's place as a level code."""
        return np.fmax(self.places(times), MISSING).astype(np.int32)


def _remainder(whole: Any, divisor: float, floor: Floor) -> Any:
    return whole - floor(whole / divisor) * divisor


def _weekday(times: Any, floor: Floor) -> Any:
    return _remainder(floor(times / SECONDS_A_DAY) + 3.0, 7.0, floor)  # 1970 began on a Thursday.


def _hour(times: Any, floor: Floor) -> Any:
    return _remainder(floor(times / SECONDS_AN_HOUR), 24.0, floor)


def _month(times: Any, floor: Floor) -> Any:
    """Count in years that begin in March, so that a leap day is the last of its year.

    Four centuries have 146,097 days, four years 1,461, and five months 153. The count starts on 1 March of
    the year 0, which was 719,468 days before 1970.
    """
    day = floor(times / SECONDS_A_DAY) + 719_468.0
    for days_in_four in (146_097.0, 1461.0):  # This gives the day of the century, and then of the year.
        day = floor(_remainder(day * 4.0 + 3.0, days_in_four, floor) / 4.0)
    return _remainder(floor((day * 5.0 + 2.0) / 153.0) + 2.0, 12.0, floor)


_WEEKDAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"
_MONTHS = "January February March April May June July August September October November December"

WEEKDAY = Cycle("weekday", tuple(_WEEKDAYS.split()), 7 * SECONDS_A_DAY, _weekday)
HOUR = Cycle("hour", tuple(f"{hour:02}:00" for hour in range(24)), SECONDS_A_DAY, _hour)
MONTH = Cycle("month", tuple(_MONTHS.split()), 365.25 * SECONDS_A_DAY, _month)
CYCLES = {cycle.name: cycle for cycle in (WEEKDAY, HOUR, MONTH)}
