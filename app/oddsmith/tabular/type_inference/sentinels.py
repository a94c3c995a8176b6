"""Find the sentinels in a column: the numbers that stand for a missing value, such as -999 among ages."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np
import pyarrow as pa

from oddsmith.tabular.name_hints import is_amount, may_hold_codes
from oddsmith.tabular.schema import Column
from oddsmith.tabular.type_inference.column_warnings import missing_value_warnings
from oddsmith.tabular.type_inference.infer import InferredColumn
from oddsmith.tabular.values.cells import marker_numbers
from oddsmith.tabular.values.missing import SENTINELS
from oddsmith.tabular.values.numbers import number_label

# A sentinel's distance from the other numbers is measured in multiples of their range.
_NEAR, _FAR, _VERY_FAR = 0.2, 2, 10
# A number is a spike if it fills both this share of a column and this many cells.
_SPIKE_SHARE, _SPIKE_CELLS = 0.02, 5
# A column whose tail is this many standard deviations long may really reach 99999, as capital gains do.
_LONG_TAIL = 8


class SentinelScan:
    """A SentinelScan counts a column's possible sentinels, and summarises its other numbers.

    `earlier` is the column that it is appended to, whose range counts too.
    """

    def __init__(self, inferred: InferredColumn, earlier: Column | None) -> None:
        self.inferred = inferred
        self._kept = marker_numbers(inferred.column.not_missing, inferred.column.decimal)
        self._counts: Counter[float] = Counter()
        self._others = 0
        self._sum = self._squares = 0.0
        self._low, self._high = math.inf, -math.inf
        profile = earlier.profile if earlier else None
        if profile and profile.minimum is not None and profile.maximum is not None:
            self._low, self._high = profile.minimum, profile.maximum

    def add(self, cells: pa.Array) -> None:
        numbers = cells.drop_null().to_numpy()
        is_sentinel = np.isin(numbers, list(SENTINELS))
        found, counts = np.unique(numbers[is_sentinel], return_counts=True)
        self._counts.update(dict(zip(found.tolist(), counts.tolist(), strict=True)))
        others = numbers[~is_sentinel]
        self._others += len(others)
        self._low, self._high = float(others.min(initial=self._low)), float(others.max(initial=self._high))
        with np.errstate(over="ignore"):
            self._sum += float(others.sum())
            self._squares += float(np.square(others).sum())

    @property
    def has_suspects(self) -> bool:
        """Say whether a possible sentinel, such as -999, still lies far from the numbers scanned so far."""
        suspects = self.inferred.stats.sentinels - self._kept
        return any(self._low > self._high or self._stands_apart(number, _NEAR) for number in suspects)

    def apply(self) -> None:
        """Mark the clear sentinels as missing in the column's rules, and warn of the first doubtful one."""
        suspects = sorted(filter(self._is_suspect, self._counts.keys() - self._kept))
        clear = {number_label(each): self._counts[each] for each in suspects if self._is_clear(each)}
        doubtful = next((number_label(each) for each in suspects if not self._is_clear(each)), None)
        inferred, column = self.inferred, self.inferred.column
        markers, blanks = (*column.missing_markers, *clear), (*clear, *column.blanks)
        inferred.column, inferred.placeholder = (
            replace(column, missing_markers=markers, blanks=blanks),
            doubtful,
        )
        inferred.warnings += missing_value_warnings(column, clear, doubtful)

    def _is_suspect(self, number: float) -> bool:
        is_a_price = number > 0 and self._low % 10 == self._high % 10 == 9
        ranges = _NEAR if abs(number) >= 999 and self._is_spike(number) else _FAR
        if self._low > self._high or is_a_price or not self._stands_apart(number, ranges):
            return False
        # A single 99 or -9 may be a real outlier, and a column of only 0 and 99 may hold two real values.
        return number <= -999 or (self._counts[number] > 1 and self._low < self._high)

    def _is_clear(self, number: float) -> bool:
        column, is_repeated = self.inferred.column, self._counts[number] > 1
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
        cells = self._others + self._counts.total()
        return self._counts[number] >= max(_SPIKE_SHARE * cells, _SPIKE_CELLS)

    def _has_long_tail(self, towards: float) -> bool:
        if self._others < 2 or self._high - self._low <= 1:  # A rare flag has no tail.
            return False
        mean = self._sum / self._others
        deviation = math.sqrt(max(self._squares / self._others - mean * mean, 0))
        return (self._high - mean if towards > 0 else mean - self._low) > _LONG_TAIL * deviation > 0
