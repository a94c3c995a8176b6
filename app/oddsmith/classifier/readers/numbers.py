"""A number reader reads number columns as one (columns, rows) array, with NaN for a missing value."""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from types import NoneType
from typing import Any, Literal, TypeAlias

import numpy as np
import pyarrow as pa

from oddsmith.classifier.readers.base import Reader, Rows, read_cells
from oddsmith.classifier.table import Table
from oddsmith.engine.arrays import Floats
from oddsmith.engine.cycles import CYCLES
from oddsmith.float32 import in_each_form
from oddsmith.tabular.conform import as_numbers
from oddsmith.tabular.schema import Column
from oddsmith.tabular.values.arrays import invalid_cell
from oddsmith.tabular.values.cells import date_at, missing_numbers, read_number
from oddsmith.tabular.values.numbers import number_label

Domain: TypeAlias = Literal["any", "amounts", "counts"]

# Beyond this, differences between a column's values overflow.
LARGEST_NUMBER = 1e300

_JSON_NUMBERS = frozenset({int, float, NoneType})
_ROWS_WORTH_A_CHECK = 4
_WANTED = {"amounts": "a number that is not negative", "counts": "a whole number that is not negative"}


@dataclass(frozen=True)
class NumberReader(Reader):
    domain: Domain = "any"

    @property
    def settings(self) -> tuple[object, ...]:
        return (self.domain,)

    def from_arrays(self, stored: Sequence[Column], arrays: Sequence[pa.Array], first_row: int) -> Floats:
        triples = zip(arrays, stored, self.columns, strict=True)
        numbers = np.concatenate([as_numbers(*triple, first_row) for triple in triples])
        return self._checked(numbers.reshape(len(arrays), -1), first_row)

    def from_rows(self, rows: Rows, first_row: int = 0) -> Floats:
        numbers = self._as_sent(rows)
        if numbers is None:
            cells = read_cells(read_number, self.columns, rows, first_row)
            numbers = np.array(cells).reshape(len(self.columns), -1)
        return self._checked(numbers, first_row)

    def from_training_rows(self, rows: Rows) -> Floats:
        numbers = self.from_rows(rows)
        if (too_large := np.abs(numbers) > LARGEST_NUMBER).any():
            row, column = np.argwhere(too_large.T)[0]
            reason = f"The number is beyond {LARGEST_NUMBER:g}. Rescale it."
            raise invalid_cell(int(row), self.columns[column].name, reason)
        return numbers

    def other_spellings(self, data: Floats) -> Iterable[Floats]:
        """Yield the numbers as they might have been read if they had been saved as float32."""
        return in_each_form(data)

    def to_cells(self, data: Floats) -> list[list[Any]]:
        pairs = zip(self.columns, data.tolist(), strict=True)
        return [[_cell(column, value) for value in values] for column, values in pairs]

    def _as_sent(self, rows: Rows) -> Floats | None:
        """Read the cells all at once, if each is a finite number or null. Otherwise return None."""
        if len(rows) < _ROWS_WORTH_A_CHECK or self._has_own_rules:
            return None
        with suppress(KeyError, OverflowError):
            cells = list(self.cells(rows))
            if _JSON_NUMBERS.issuperset(map(type, cells)):
                numbers = np.array(cells, np.float64).reshape(len(rows), -1)
                return None if np.isinf(numbers).any() else self._without_sentinels(numbers.T.copy())
        return None

    def _without_sentinels(self, numbers: Floats) -> Floats:
        """Replace by NaN the numbers, such as -999, that stand for a missing value in their column."""
        nearest = self._sentinels.take(self._sentinels.searchsorted(numbers), mode="clip")
        for at in (nearest == numbers).any(axis=1).nonzero()[0].tolist():
            numbers[at, np.isin(numbers[at], list(missing_numbers(self.columns[at])))] = np.nan
        return numbers

    @cached_property
    def _sentinels(self) -> Floats:
        """`_sentinels` has those of all the columns in order, and infinity so that it is never empty."""
        return np.sort(list({math.inf}.union(*map(missing_numbers, self.columns))))

    @cached_property
    def _has_own_rules(self) -> bool:
        """Say whether any column's numbers need converting, as dates and percentages do."""
        return any(each.type == "date" or each.small_percents == 0 for each in self.columns)

    def _checked(self, numbers: Floats, first_row: int) -> Floats:
        if self.domain == "any":
            return numbers
        unfit = (numbers < 0) | (self.domain == "counts" and np.floor(numbers) < numbers)
        if unfit.any():
            row, column = np.argwhere(unfit.T)[0]
            value = number_label(float(numbers[column, row]))
            reason = f"{value} does not suit the family of this column. Send {_WANTED[self.domain]}."
            raise invalid_cell(first_row + int(row), self.columns[column].name, reason)
        return numbers


@dataclass(frozen=True)
class DateReader(NumberReader):
    """A date reader reads seconds since 1970, for terms that use only their weekday, hour or month."""

    def undated(self, data: Floats) -> Floats:
        return np.full_like(data, np.nan)

    @property
    def width(self) -> int:
        return len(self.columns) * sum(len(cycle.labels) for cycle in CYCLES.values())


def read_numbers(table: Table, column: Column) -> Floats:
    """Read one whole column of numbers, or of dates as seconds since 1970. A missing value is NaN."""
    _, parts = NumberReader((column,)).fit(table, resident=False)
    numbers: Floats = np.concatenate(list(parts), axis=1)[0]
    return numbers


def _cell(column: Column, value: float) -> float | str | None:
    if not math.isfinite(value):
        return None
    if column.type == "date":
        return date_at(value)
    return int(value) if value.is_integer() and abs(value) < 2**53 else value
