"""Cells that look like NA values but were not read as missing: NA among levels, and -999 among numbers."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice

import numpy as np
import pyarrow as pa

from oddsmith.errors import Notice, quoted
from oddsmith.tabular.options import option_text, with_fix
from oddsmith.tabular.schema import Column, normalise
from oddsmith.tabular.type_inference.column_stats import ColumnStats
from oddsmith.tabular.values.numbers import number_label

Reread = Callable[[list[int]], Iterable[pa.RecordBatch]]
"""Gives the typed blocks of the columns at some positions."""

_NINES = [10.0**digits - 1 for digits in range(2, 10)]
_HIGH = frozenset({*_NINES, *(nines - 1 for nines in _NINES[1:]), 999.9, 9999.9, 999.99, 9999.99})
_LOW = frozenset(
    {-9.0, -99.9, -99.99, -999.25, -88.0, -888.0, -8888.0, -777.0, -7777.0, -200.0, -32768.0}
    | {-high for high in _HIGH}
)
_NEVER_USUAL = [number for number in _LOW | _HIGH if abs(number) > 200]
# "None", "-" and "missing" are left out, since they are as often answers.
_NA_LEVELS = frozenset(
    {"na", "n/a", "n.a.", "#na", "<na>", "nan", "nat", "null", "(null)", "\\n", "undefined", "?", "."}
)
_NEGATIVE_LEVELS = ("-999", "-9999", "-99999", "-999.0", "-9999.0")
_MOST_WARNINGS = 20
# How far a sentinel lies from the other numbers, in their ranges. One that many cells hold may be nearer.
_FAR, _NEAR = 2, 0.2
_SPIKE_SHARE, _SPIKE_CELLS = 0.02, 5


@dataclass
class _SentinelCandidate:
    """A column's least or greatest number, and the range of the others that have been seen so far."""

    position: int
    number: float
    count: int = 0
    cells: int = 0
    low: float = math.inf
    high: float = -math.inf

    def add(self, cells: pa.Array) -> None:
        numbers = cells.drop_null().to_numpy()
        self.cells += len(numbers)
        self.count += int(np.count_nonzero(numbers == self.number))
        # A questionnaire may have several, such as 998 for a refusal and 999 for no answer.
        others = numbers[(numbers != self.number) & ~np.isin(numbers, _NEVER_USUAL)]
        self.low, self.high = float(others.min(initial=self.low)), float(others.max(initial=self.high))

    def stands_apart(self, ranges: float) -> bool:
        """By its sign, or by more than so many times the others' range."""
        gap = self.low - self.number if self.number < 0 else self.number - self.high
        return self.number < 0 <= self.low or gap > ranges * (self.high - self.low)

    @property
    def is_sentinel(self) -> bool:
        is_a_price = self.number > 0 and self.low % 10 == self.high % 10 == 9
        is_a_spike = abs(self.number) >= 999 and self.count >= max(_SPIKE_SHARE * self.cells, _SPIKE_CELLS)
        if is_a_price or not self.stands_apart(_NEAR if is_a_spike else _FAR):
            return False
        if self.number <= -999:
            return self.low <= self.high
        # One 99 or -9 may be an outlier like any other, and 0 and 99 alone may be two answers.
        return self.count > 1 and self.low < self.high


def with_placeholders(
    columns: Sequence[Column], all_stats: Sequence[ColumnStats], read: Reread
) -> list[Column]:
    """The columns, whose profiles now name their placeholders."""
    sentinels = _sentinels(columns, read)
    found = []
    for position, (column, stats) in enumerate(zip(columns, all_stats, strict=True)):
        placeholder = _na_level(stats) if column.type in ("category", "text") else sentinels.get(position)
        if placeholder and column.profile:
            column = replace(column, profile=replace(column.profile, placeholder=placeholder))
        found.append(column)
    return found


def _sentinels(columns: Sequence[Column], read: Reread) -> dict[int, str]:
    """Only columns with a suspect are read again, and only until the other numbers come near it."""
    candidates = [
        _SentinelCandidate(position, number)
        for position, column in enumerate(columns)
        if column.profile
        for number, usual in ((column.profile.maximum, _HIGH), (column.profile.minimum, _LOW))
        if number in usual
    ]
    if not candidates:
        return {}
    positions = sorted({candidate.position for candidate in candidates})
    for block in read(positions):
        cells = dict(zip(positions, block.columns, strict=True))
        for candidate in candidates:
            candidate.add(cells[candidate.position])
        candidates = [candidate for candidate in candidates if candidate.stands_apart(_NEAR)]
        if not candidates:
            break
    return {
        candidate.position: number_label(candidate.number)
        for candidate in candidates
        if candidate.is_sentinel
    }


def _na_level(stats: ColumnStats) -> str | None:
    na_levels = filter(_is_na, stats.na_counts)
    sentinel_levels = (level for level in _NEGATIVE_LEVELS if level in stats.value_counts.counts)
    return next(chain(na_levels, sentinel_levels), None)


def _is_na(level: str) -> bool:
    return normalise(level) in _NA_LEVELS and level not in ("Na", "Nan", "Nat")  # sodium, and two names


def placeholder_warnings(columns: Iterable[Column]) -> Iterator[Notice]:
    for column in columns:
        if placeholder := _placeholder(column):
            role = "a number" if column.type == "number" else "it is written"
            yield _notice(column, placeholder, f"was read as {role}")


def training_placeholder_warnings(target: Column, features: Iterable[Column]) -> Iterator[Notice]:
    """The warnings of a model that takes such cells for a class, or for evidence."""
    placeholder = _placeholder(target)
    of_target = [_notice(target, placeholder, "is one of the classes")] if placeholder else []
    for each in chain(of_target, islice(placeholder_warnings(features), _MOST_WARNINGS)):
        yield Notice(each.code, each.message, each.column)  # a fix is for a dataset's page


def _placeholder(column: Column) -> str | None:
    if not (profile := column.profile):
        return None
    # A dataset stored before profiles had one still has its commonest levels.
    levels = (each.level for each in profile.top_levels or ())
    return profile.placeholder or next(filter(_is_na, levels), None)


def _notice(column: Column, placeholder: str, outcome: str) -> Notice:
    lead = (
        f"In column {quoted(column.name)}, {quoted(placeholder)} looks like a blank, but {outcome}. "
        "If it means unknown,"
    )
    return with_fix("possible_missing", lead, column.name, missing=option_text([placeholder]))
