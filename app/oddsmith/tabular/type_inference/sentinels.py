"""Find the sentinels in a column: the numbers that stand for a missing value, such as -999 among ages."""

import math

from oddsmith.tabular.name_hints import is_amount, may_hold_codes
from oddsmith.tabular.schema import Column
from oddsmith.tabular.values.cells import marker_numbers
from oddsmith.tabular.values.numbers import number_label
from oddsmith.tabular.values.spread import Spread

# A sentinel's distance from the other numbers is measured in multiples of their range.
_NEAR, _FAR, _VERY_FAR = 0.2, 2, 10
# A number is a spike if it fills both this share of a column and this many cells.
_SPIKE_SHARE, _SPIKE_CELLS = 0.02, 5
# A column whose tail is this many standard deviations long may really reach 99999, as capital gains do.
_LONG_TAIL = 8


class Sentinels:
    """Sentinels judges the numbers at the ends of a column's spread.

    `clear` counts the cells of those that surely mean a missing value, and `doubtful` is the first that may.
    `earlier` is the column that this one is appended to, whose range counts too.
    """

    def __init__(self, column: Column, spread: Spread, earlier: Column | None) -> None:
        self._column, self._spread, self._counts = column, spread, spread.sentinels
        self._low, self._high = spread.low, spread.high
        profile = earlier.profile if earlier else None
        if profile and profile.minimum is not None and profile.maximum is not None:
            self._low, self._high = min(self._low, profile.minimum), max(self._high, profile.maximum)
        kept = marker_numbers(column.not_missing, column.decimal)
        suspects = sorted(filter(self._is_suspect, self._counts.keys() - kept))
        self.clear = {number_label(each): self._counts[each] for each in suspects if self._is_clear(each)}
        self.doubtful = next((number_label(each) for each in suspects if not self._is_clear(each)), None)

    def _is_suspect(self, number: float) -> bool:
        is_a_price = number > 0 and self._low % 10 == self._high % 10 == 9
        ranges = _NEAR if abs(number) >= 999 and self._is_spike(number) else _FAR
        if self._low > self._high or is_a_price or not self._stands_apart(number, ranges):
            return False
        # A single 99 or -9 may be a real outlier, and a column of only 0 and 99 may hold two real values.
        return number <= -999 or (self._counts[number] > 1 and self._low < self._high)

    def _is_clear(self, number: float) -> bool:
        column, is_repeated = self._column, self._counts[number] > 1
        if number > 0 and may_hold_codes(column.name):
            return False
        if number <= -999 and self._is_spike(number):
            return True
        if number < 0 <= self._low and not is_amount(column):
            return number <= -999 or self._is_spike(number) or self._is_beyond(number, _FAR)
        if not is_repeated or (number <= -999 and self._low >= 0):
            return is_repeated
        if is_amount(column) or self._has_long_tail(number):
            return abs(number) >= 9999 and self._is_beyond(number, _VERY_FAR)
        return self._is_beyond(number, _FAR)

    def _stands_apart(self, number: float, ranges: float) -> bool:
        return number < 0 <= self._low or self._is_beyond(number, ranges)

    def _is_beyond(self, number: float, ranges: float) -> bool:
        distance = self._low - number if number < 0 else number - self._high
        return distance > ranges * (self._high - self._low)

    def _is_spike(self, number: float) -> bool:
        cells = self._spread.size + sum(self._counts.values())
        return self._counts[number] >= max(_SPIKE_SHARE * cells, _SPIKE_CELLS)

    def _has_long_tail(self, towards: float) -> bool:
        size = self._spread.size
        if size < 2 or self._high - self._low <= 1:  # A rare flag has no tail.
            return False
        mean = self._spread.sum / size
        deviation = math.sqrt(max(self._spread.squares / size - mean * mean, 0))
        return (self._high - mean if towards > 0 else mean - self._low) > _LONG_TAIL * deviation > 0
