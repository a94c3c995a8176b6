"""Reads a stored column by the rules of another: a model's, or that of the dataset it is appended to.

A file is typed on its own, so its column may have been given another type, or have lost
something that the wanted column kept. What can be restored is restored; the rest is refused.
`first_row` is the chunk's offset in its dataset, from 0. Messages count rows from 1.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from oddsmith.errors import InvalidInputError, listed, quoted
from oddsmith.tabular.options import option_text
from oddsmith.tabular.schema import Column
from oddsmith.tabular.type_inference.column_warnings import unknown_date_order
from oddsmith.tabular.values.arrays import (
    LEVELS,
    TIMESTAMPS,
    decoded,
    map_distinct,
    to_strings,
    without_numbers,
)
from oddsmith.tabular.values.cells import (
    implied_sentinels,
    is_marker,
    level_key,
    marker_numbers,
    read_date,
    read_level,
    read_number,
    read_text,
    respell,
)
from oddsmith.tabular.values.missing import NEGATIVE_SENTINELS
from oddsmith.tabular.values.numbers import parse_plain
from oddsmith.tabular.values.vectors import to_vectors

_VALUES = ("number", "date")
_UNLIKELY = 0.01


def as_numbers(array: pa.Array, stored: Column, wanted: Column, first_row: int) -> NDArray[np.float64]:
    """NaN where missing. The result may be a read-only view of `array`."""
    array = _comparable(array, stored, wanted)
    if stored.type == "number" and wanted.type != "date":
        numbers = _with_missing_numbers_of(wanted, array, stored)
    elif stored.type == "date" and _reads_alike(stored, wanted):
        numbers = pc.divide(array.cast(pa.int64()).cast(pa.float64(), safe=False), 1e6)
    else:
        cells = to_strings(array) if stored.type == "date" else array
        numbers = map_distinct(cells, partial(read_number, wanted), pa.float64(), stored.name, first_row)
    values: NDArray[np.float64] = numbers.to_numpy(zero_copy_only=False)
    return values


def as_levels(
    array: pa.Array, stored: Column, wanted: Column, first_row: int, known: Sequence[str] = ()
) -> pa.DictionaryArray:
    """Levels, null where missing. Two with the same `level_key` are one level.

    `known` has the wanted column's own levels, which tell whether a spelling that was lost matters.
    """
    if stored.merged_levels and known:
        _refuse_merged_levels(stored, wanted, known)
    if stored.type == "category" and _reads_alike(stored, wanted):
        return array
    if stored.unit and wanted.type == "category":  # an earlier release kept "5kg" as a level
        with_unit = (level for level in known if level.endswith(stored.unit))
        wanted = replace(wanted, numerals=tuple(dict.fromkeys([*wanted.numerals, *with_unit])))
    return _as_strings(read_level, LEVELS, array, stored, wanted, first_row, known)


def as_text(array: pa.Array, stored: Column, wanted: Column, first_row: int) -> pa.StringArray:
    """Free text, null where missing."""
    if stored.type == "text" and _reads_alike(stored, wanted):
        return array
    return _as_strings(read_text, pa.string(), array, stored, wanted, first_row)


def as_vectors(array: pa.Array, stored: Column, wanted: Column, first_row: int) -> pa.ListArray:
    """Null where missing. Vectors that were uploaded as text are read now."""
    is_checked = stored.type == "vector" and stored.dimensions == wanted.dimensions
    return array if is_checked else to_vectors(array, replace(wanted, name=stored.name), first_row)


def as_cells(
    array: pa.Array, stored: Column, wanted: Column, first_row: int, known: Sequence[str] = ()
) -> pa.Array:
    """Of the wanted column's own type, but with levels as plain strings."""
    if wanted.type == "number":
        return pa.array(as_numbers(array, stored, wanted, first_row), from_pandas=True)
    if wanted.type == "vector":
        return as_vectors(array, stored, wanted, first_row)
    if wanted.type == "category":
        return decoded(as_levels(array, stored, wanted, first_row, known))
    if wanted.type == "text":
        return as_text(array, stored, wanted, first_row)
    array = _comparable(array, stored, wanted)
    if _reads_alike(stored, wanted):
        return array
    return map_distinct(to_strings(array), partial(read_date, wanted), TIMESTAMPS, stored.name, first_row)


def _reads_alike(stored: Column, wanted: Column) -> bool:
    return (
        stored.type == wanted.type
        and stored.case_sensitive == wanted.case_sensitive
        and set(wanted.missing_markers) <= set(stored.missing_markers)
        and (stored.na_is_missing, set(stored.not_missing)) == (wanted.na_is_missing, set(wanted.not_missing))
    )


def _as_strings(
    read: Callable[[Column, object], str | None],
    kind: pa.DataType,
    array: pa.Array,
    stored: Column,
    wanted: Column,
    first_row: int,
    known: Sequence[str] = (),
) -> pa.Array:
    array = _comparable(array, stored, wanted)
    if stored.type == wanted.type == "number":
        array = _with_missing_numbers_of(wanted, array, stored)

    def read_date_label(label: str) -> str | None:
        return read(wanted, respell(wanted, label))

    if stored.type == "date":
        strings = map_distinct(to_strings(array), read_date_label, kind, stored.name, first_row)
    else:
        strings = map_distinct(array, partial(read, wanted), kind, stored.name, first_row)
    if array.null_count and (level := _level_read_as_missing(stored, wanted, known)):
        return pc.if_else(array.is_null(), level, decoded(strings).cast(pa.string())).cast(kind)
    return strings


def _refuse_merged_levels(stored: Column, wanted: Column, known: Sequence[str]) -> None:
    keys = {level_key(wanted, level) for level in known}
    into: dict[str, set[str]] = {}
    for level, kept in stored.merged_levels:
        into.setdefault(kept, {level_key(wanted, kept)}).add(level_key(wanted, level))
    for group in into.values():
        if len(apart := sorted(group & keys)) > 1:
            cause = f"had {listed(apart)} made one level, but they are apart in the earlier data"
            _refuse(stored, cause, "case_sensitive=true")


def _level_read_as_missing(stored: Column, wanted: Column, known: Sequence[str]) -> str | None:
    """Return the level that the missing cells stood for, such as an "NA" that the wanted column keeps."""
    if wanted.type in _VALUES:
        return None
    lost = [blank for blank in stored.blanks if blank and not is_marker(wanted, blank)]
    if len(stored.blanks) == 1 or not lost:
        return next(iter(lost), None)
    # A level that the wanted column never had would give no evidence either.
    keys = {level_key(wanted, level) for level in known}
    if levels := [blank for blank in lost if level_key(wanted, blank) in keys]:
        types = (
            f"types={option_text([f'{stored.name}:{wanted.type}'])} and " if stored.type in _VALUES else ""
        )
        cause = f"had {listed(levels)} read as missing, which should be a level"
        _refuse(stored, cause, f"{types}not_missing={option_text(levels)}")
    return None


def _with_missing_numbers_of(wanted: Column, array: pa.Array, stored: Column) -> pa.Array:
    """Give back a sentinel that is a number to the wanted column, and take out those that are not."""
    markers = marker_numbers(wanted.missing_markers, wanted.decimal)
    blanked = {blank: parse_plain(blank, ".") for blank in stored.blanks} if array.null_count else {}
    lost = {
        blank: number
        for blank, number in blanked.items()
        if number is not None and number not in markers and _is_usual(number, wanted)
    }
    if lost and len(stored.blanks) > 1:
        cause = f"had {listed(lost)} read as missing, which was a number in the earlier data"
        _refuse(
            stored, cause, f"not_missing={option_text(lost)}, or name it in missing_in if it means unknown"
        )
    if lost:
        array = array.fill_null(*lost.values())
    if (
        stored.span and stored.span[0] in NEGATIVE_SENTINELS
    ):  # too few rows may have hidden it from the upload
        markers |= implied_sentinels(wanted) - marker_numbers(stored.not_missing, stored.decimal)
    return without_numbers(array, markers - marker_numbers(stored.missing_markers, stored.decimal))


def _is_usual(number: float, column: Column) -> bool:
    is_kept = number in marker_numbers(column.not_missing, column.decimal)
    return is_kept or column.span is None or column.span[0] <= number <= column.span[1]


def _comparable(array: pa.Array, stored: Column, wanted: Column) -> pa.Array:
    """45% is 0.45 in a workbook, and 45 in the CSV that is saved from it."""
    _refuse_losses(stored, wanted)
    if stored.unit == "%" and wanted.fractions:
        return pc.divide(array, 100.0)
    if stored.fractions and wanted.unit == "%":
        return pc.round(pc.multiply(array, 100.0), 12)  # 0.07 x 100 is not quite 7.
    return array


def require_single_values(column: Column) -> None:
    if column.type == "vector":
        raise InvalidInputError(
            "unsuitable_column",
            f"Column {quoted(column.name)} holds vectors, and here each cell must be one value. Name another "
            "column, or upload this one with another type.",
        )


def require_date_order(*columns: Column) -> None:
    """Refuse to use dates that may have the day or the month first."""
    for column in columns:
        if column.undecided_dates:
            levels = column.profile.top_levels if column.profile else None
            raise unknown_date_order(column.name, levels[0].level if levels else None)


def _refuse_losses(stored: Column, wanted: Column) -> None:
    require_single_values(stored)
    if stored.merged and wanted.case_sensitive and wanted.type == "category":
        _refuse(stored, "had like spellings merged, but they should be told apart", "case_sensitive=true")
    if stored.type != wanted.type or stored.type not in _VALUES:
        return
    if stored.unit and wanted.unit and stored.unit != wanted.unit:
        cause = f"is in {quoted(stored.unit)}, but should be in {quoted(wanted.unit)}"
        _refuse(stored, cause, "its numbers converted")
    if stored.unit == "%" and wanted.proportions:
        _refuse(stored, "is in percent, but should hold plain numbers up to 1", "its numbers converted")
    if _may_be_fractions(stored, wanted):
        cause = "holds plain numbers up to 1, but should be in percent, so 0.45 may mean 45% or 0.45%"
        _refuse(stored, cause, "a percent sign on its numbers")
    if stored.guessed and stored.type == "number" and stored.decimal != wanted.decimal:
        cause = f"was guessed to have the decimal mark {quoted(stored.decimal)}, unlike the earlier data"
        _refuse(stored, cause, 'the option decimal= as "," or ".", to say which it has')
    if stored.guessed and wanted.whole and not stored.whole:
        cause = (
            "was guessed to have decimals, but the earlier data had whole numbers, so they may be thousands"
        )
        _refuse(stored, cause, 'the option decimal= as "," or ".", to say which mark it has')
    if stored.moved_dates and (stored.in_past > wanted.in_past or stored.local_days > wanted.local_days):
        _refuse(
            stored, "had its zoned midnights or two-digit years read otherwise than before", "literal=true"
        )
    has_order = wanted.type == "date" and not wanted.order_unknown
    if stored.guessed and has_order and stored.day_first != wanted.day_first:
        cause = "was guessed to have day and month in another order than the earlier data"
        _refuse(stored, cause, "date_order=dmy or date_order=mdy to say which it has")


def _may_be_fractions(stored: Column, wanted: Column) -> bool:
    """Say whether so many numbers below 1 would be unlikely among the wanted column's percentages."""
    if wanted.small_percents is None or not stored.proportions or stored.whole:
        return False
    return wanted.small_percents ** (stored.profile.distinct if stored.profile else 1) < _UNLIKELY


def _refuse(stored: Column, cause: str, remedy: str) -> NoReturn:
    detail = f"Column {quoted(stored.name)} of the new data {cause}. Upload it again with {remedy}."
    raise InvalidInputError("column_read_differently", detail)
