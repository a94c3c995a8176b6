"""Define the number column type, which stores each cell as a float64."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oddsmith.errors import listed, quoted
from oddsmith.tabular.column_types.base import ScalarType, refuse_reading
from oddsmith.tabular.column_types.summary import ColumnSummary
from oddsmith.tabular.name_hints import is_id_name, is_measurement, may_be_id_name
from oddsmith.tabular.options import option_text
from oddsmith.tabular.schema import Column, DecimalMark, Profile
from oddsmith.tabular.values.arrays import decoded, map_distinct, nan_as_null, null_where, to_strings
from oddsmith.tabular.values.cells import implied_sentinels, marker_numbers, read_number
from oddsmith.tabular.values.missing import NEGATIVE_SENTINELS
from oddsmith.tabular.values.numbers import LARGEST_EXACT, LONGEST_NUMBER, PLAIN_NUMBERS, parse_plain

_EPOCH_SECONDS = (1e9, 2.2e9)
_UNLIKELY = 0.01


class _NumberSummary(ColumnSummary):
    """A _NumberSummary also tracks the range, mean and variance, and judges whether the numbers are ids."""

    saved = *ColumnSummary.saved, "minimum", "maximum", "mean", "squares", "whole", "rises"
    minimum, maximum = math.inf, -math.inf
    mean = squares = 0.0
    whole = rises = True

    def _describe_present(self, cells: pa.Array) -> None:
        values = cells.to_numpy() + 0.0  # Adding 0 turns -0.0 into 0.0.
        self.minimum, self.maximum = low, high = float(values.min()), float(values.max())
        # The ends rule out nearly every column that does not rise, or is not whole.
        self.rises = bool(values[0] == low and values[-1] == high and (values[1:] > values[:-1]).all())
        self.whole = low.is_integer() and high.is_integer() and np.array_equal(values, np.trunc(values))
        seen = values
        if self.whole and high - low < 8 * len(values):  # Counting is then quicker than sorting.
            seen = np.flatnonzero(np.bincount((values - low).astype(np.intp))) + low
        self.distinct.add_bits(seen.view(np.uint64), len(values))
        with np.errstate(over="ignore", invalid="ignore"):
            self.mean = float(values.sum()) / len(values)
            values -= self.mean
            self.squares = float(np.einsum("i,i", values, values))

    def _merge_present(self, later: Self) -> None:
        """Merge the ranges, and the means and sums of squared deviations (Chan, Golub and LeVeque, 1979)."""
        self.rises = self.rises and later.rises and later.minimum > self.maximum
        self.minimum, self.maximum = min(self.minimum, later.minimum), max(self.maximum, later.maximum)
        self.whole = self.whole and later.whole
        share, shift = later.count / (self.count + later.count), later.mean - self.mean
        self.squares += later.squares + shift * self.count * share * shift
        self.mean += shift * share

    def profile(self) -> Profile:
        base = super().profile()
        if not self.count:
            return replace(base, binary=False)
        constant = self.minimum == self.maximum
        return replace(
            base,
            minimum=self.minimum,
            maximum=self.maximum,
            mean=self.minimum if constant else _finite(self.mean),
            std=0.0 if constant else _finite(math.sqrt(self.squares / (self.count - 1))),
            binary=self.whole and self.minimum >= 0 and self.maximum <= 1,
            identifier=self.whole and base.distinct == self.count > 1 and self._is_row_id(),
        )

    def profiled_column(self) -> Column:
        column, profile = self.column, self.profile()
        has_cells, is_plain = self.count > 0, not (column.unit or column.fractions)
        return replace(
            column,
            profile=profile,
            takes_booleans=bool(profile.binary),
            proportions=has_cells and is_plain and self.minimum >= -1 and self.maximum <= 1,
            whole=has_cells and self.whole,
            span=(self.minimum, self.maximum) if has_cells else None,
        )

    def _is_row_id(self) -> bool:
        if is_id_name(self.column.name):
            return True
        if is_measurement(self.column):
            return False
        if may_be_id_name(self.column.name) and self._looks_like_serials():
            return True
        are_timestamps = _EPOCH_SECONDS[0] < self.minimum < _EPOCH_SECONDS[1]
        return not are_timestamps and self.minimum >= 0 and self.maximum - self.minimum < 1.5 * self.count

    def _looks_like_serials(self) -> bool:
        """Say whether the numbers are evenly spread, and either rise or have a fixed number of digits."""
        # A uniform distribution has the standard deviation range / sqrt(12), which makes this 1.
        evenness = math.sqrt(12 * self.squares / self.count) / (self.maximum - self.minimum)
        is_fixed_width = len(f"{self.minimum:.0f}") == len(f"{self.maximum:.0f}")
        return (self.rises or is_fixed_width) and 0.85 < evenness < 1.15


class NumberType(ScalarType):
    plural = "numbers"
    arrow_type = pa.float64()
    summary = _NumberSummary
    example = 0
    is_numeric = holds_floats = True

    def read_cell(self, column: Column, cell: Any) -> float | None:
        return None if math.isnan(number := read_number(column, cell)) else number

    def _read_uniform_json(self, column: Column, cells: Sequence[Any]) -> pa.Array:
        numbers = self.read_array(column, pa.array(cells, self.arrow_type, from_pandas=True), 0)
        return _without(numbers, implied_sentinels(column))

    def read_array(self, column: Column, cells: pa.Array, first_row: int) -> pa.Array:
        cells = decoded(cells)
        if column.small_percents == 0:  # A plain 0.45 must be refused, so each cell needs a look.
            return _read_each(cells, column, column.name, first_row)
        if not pa.types.is_floating(cells.type):
            plain = _cast_plain(cells, column.decimal)
            others = _read_each(null_where(plain.is_valid(), cells), column, column.name, first_row)
            cells = pc.coalesce(plain, others)
        return _without(cells, marker_numbers(column.missing_markers, column.decimal))

    def reconcile(self, cells: pa.Array, stored: Column, wanted: Column) -> pa.Array:
        if wanted.type != "number":
            return _rescaled(cells, stored, wanted)
        _refuse_other_conventions(stored, wanted)
        return _with_missing_numbers_of(wanted, _rescaled(cells, stored, wanted), stored)

    def conform(
        self, cells: pa.Array, stored: Column, wanted: Column, first_row: int, known: Sequence[str] = ()
    ) -> pa.Array:
        # `as_numbers` also asks for dates here, and a stored number is then a spreadsheet's count of days.
        if stored.type == "number" and wanted.type != "date":
            return cells
        cells = to_strings(cells) if stored.type == "date" else cells
        return _read_each(cells, wanted, stored.name, first_row)

    def keys(self, column: Column, cells: pa.Array) -> pa.Array:
        return pc.add(cells, 0.0)  # Arrow tells -0.0 from 0.0.

    def to_json(self, cells: pa.Array) -> list[Any]:
        return [*map(json_number, cells.to_pylist())]


def json_number(value: float | None) -> int | float | None:
    """Return a whole number as an int, so that JSON spells it without a point."""
    return int(value) if value is not None and value.is_integer() and abs(value) <= LARGEST_EXACT else value


def _read_each(cells: pa.Array, rules: Column, name: str, first_row: int) -> pa.Array:
    return nan_as_null(map_distinct(cells, partial(read_number, rules), pa.float64(), name, first_row))


def _cast_plain(cells: pa.Array, decimal: DecimalMark) -> pa.Array:
    """Apply `parse_plain` to every string, within Arrow."""
    is_plain = pc.match_substring_regex(cells, f"^{PLAIN_NUMBERS[decimal].pattern}$")
    is_short = pc.less_equal(pc.binary_length(cells), LONGEST_NUMBER)
    plain = null_where(pc.invert(pc.and_(is_plain, is_short)), cells)
    if decimal == ",":
        plain = pc.replace_substring(plain, ",", ".")
    numbers = plain.cast(pa.float64())
    return null_where(pc.is_inf(numbers), numbers)


def _without(cells: pa.Array, numbers: Collection[float]) -> pa.Array:
    """Make the cells that hold any of these numbers null."""
    if not numbers:
        return cells
    # pc.is_in would tell 0.0 from -0.0.
    return null_where(pa.array(np.isin(cells.to_numpy(zero_copy_only=False), list(numbers))), cells)


def _refuse_other_conventions(stored: Column, wanted: Column) -> None:
    """Refuse numbers whose unit, scale or guessed decimal mark may differ from the wanted column's."""
    if stored.unit and wanted.unit and stored.unit != wanted.unit:
        cause = f"is in {quoted(stored.unit)}, but should be in {quoted(wanted.unit)}"
        refuse_reading(stored, cause, "its numbers converted")
    if stored.unit == "%" and wanted.proportions:
        cause = "is in percent, but should hold plain numbers up to 1"
        refuse_reading(stored, cause, "its numbers converted")
    if _may_be_fractions(stored, wanted):
        cause = "holds plain numbers up to 1, but should be in percent, so 0.45 may mean 45% or 0.45%"
        refuse_reading(stored, cause, "a percent sign on its numbers")
    if stored.guessed and stored.decimal != wanted.decimal:
        cause = f"was guessed to have the decimal mark {quoted(stored.decimal)}, unlike the earlier data"
        refuse_reading(stored, cause, 'the option decimal= as "," or ".", to say which it has')
    if stored.guessed and wanted.whole and not stored.whole:
        cause = (
            "was guessed to have decimals, but the earlier data had whole numbers, so they may be thousands"
        )
        refuse_reading(stored, cause, 'the option decimal= as "," or ".", to say which mark it has')


def _may_be_fractions(stored: Column, wanted: Column) -> bool:
    """Say whether the stored numbers, all up to 1, are likely fractions where percentages are wanted."""
    if wanted.small_percents is None or not stored.proportions or stored.whole:
        return False
    return wanted.small_percents ** (stored.profile.distinct if stored.profile else 1) < _UNLIKELY


def _rescaled(cells: pa.Array, stored: Column, wanted: Column) -> pa.Array:
    """Put percentages on the wanted scale: 45% is 0.45 in a workbook, and 45 in a CSV saved from it."""
    if stored.unit == "%" and wanted.fractions:
        return pc.divide(cells, 100.0)
    if stored.fractions and wanted.unit == "%":
        return pc.round(pc.multiply(cells, 100.0), 12)  # 0.07 x 100 is not quite 7.
    return cells


def _with_missing_numbers_of(wanted: Column, cells: pa.Array, stored: Column) -> pa.Array:
    """Apply the wanted column's missing-value codes, such as -999, in place of the stored column's.

    Restore a code that is an ordinary number in `wanted`, or refuse if its cells can no longer be told.
    """
    markers = marker_numbers(wanted.missing_markers, wanted.decimal)
    blanked = {blank: parse_plain(blank, ".") for blank in stored.blanks} if cells.null_count else {}
    lost = {
        blank: number
        for blank, number in blanked.items()
        if number is not None and number not in markers and _is_ordinary_in(wanted, number)
    }
    if lost and len(stored.blanks) > 1:
        cause = f"had {listed(lost)} read as missing, which was a number in the earlier data"
        remedy = f"not_missing={option_text(lost)}, or name it in missing_in if it means unknown"
        refuse_reading(stored, cause, remedy)
    if lost:
        cells = cells.fill_null(*lost.values())
    # An upload of few rows may have taken -999 for an ordinary number.
    if stored.span and stored.span[0] in NEGATIVE_SENTINELS:
        markers |= implied_sentinels(wanted) - marker_numbers(stored.not_missing, stored.decimal)
    return _without(cells, markers - marker_numbers(stored.missing_markers, stored.decimal))


def _is_ordinary_in(column: Column, number: float) -> bool:
    is_kept = number in marker_numbers(column.not_missing, column.decimal)
    return is_kept or column.span is None or column.span[0] <= number <= column.span[1]


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None
