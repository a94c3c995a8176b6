"""Read one cell by its column's rules. Both files and the rows of a request are read by these functions."""

import json
import math
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any

from oddsmith.errors import listed, quoted
from oddsmith.float32 import float32_forms
from oddsmith.tabular.names import find_name
from oddsmith.tabular.schema import PADDING, Column, DecimalMark, normalise
from oddsmith.tabular.values.booleans import truth
from oddsmith.tabular.values.dates import (
    ParsedDate,
    date_label,
    is_future,
    is_midnight,
    parse_date,
    serial_date,
)
from oddsmith.tabular.values.missing import (
    INFINITIES,
    NA_VALUES,
    NEGATIVE_SENTINELS,
    is_na_level,
    says_unknown,
)
from oddsmith.tabular.values.numbers import (
    PERCENT_OR_CURRENCY,
    ParsedNumber,
    is_code,
    is_too_long,
    number_label,
    parse_number,
    parse_plain,
)

_EPOCH = datetime(1970, 1, 1)
_LARGEST = sys.float_info.max

# Some scripts put no spaces between words, so two of their characters count as one word.
UNSPACED = (
    "\u0e00-\u109f\u1780-\u17ff"  # Thai, Lao, Tibetan, Burmese; Khmer
    "\u1950-\u19df\u1a20-\u1aaf\u1b00-\u1b7f\ua980-\ua9df"  # Tai scripts, Balinese, Javanese
    "\u3040-\u30ff\uff66-\uff9f\u3400-\u9fff\uf900-\ufaff\U00020000-\U000323af"  # Japanese, Chinese
)
_WORD = re.compile(rf"[{UNSPACED}]{{2}}|[^\s{UNSPACED}]+")


class CellError(ValueError):
    """A cell cannot be read. The caller knows its row and column, and adds them."""


def read_number(column: Column, cell: object) -> float:
    """Return the cell's number, or NaN if it is missing. A date counts its seconds since 1970."""
    if column.type == "date":
        timestamp = read_date(column, cell)
        return math.nan if timestamp is None else (timestamp - _EPOCH).total_seconds()
    if isinstance(cell, bool):
        value = _number_from_text(column, str(cell).lower())
    elif isinstance(cell, (float, int)) and -_LARGEST <= cell <= _LARGEST:
        value = float(cell)
    elif isinstance(cell, str):
        value = _number_from_text(column, cell.strip(PADDING))
    else:
        _require_missing(cell)
        return math.nan
    if (column.missing_markers or value in NEGATIVE_SENTINELS) and value in missing_numbers(column):
        return math.nan
    if column.small_percents == 0 and 0 < abs(value) < 1 and "%" not in normalise(str(cell)):
        raise CellError(
            f"{number_label(value)} may mean {value:g}% or {100 * value:g}%, since the column holds "
            f'percentages of 1% and more. Send the one that you mean with its sign, as "{100 * value:g}%".'
        )
    return value


def missing_numbers(column: Column) -> frozenset[float]:
    """Return all the numbers that stand for a missing value in this column."""
    return marker_numbers(column.missing_markers, column.decimal) | implied_sentinels(column)


def implied_sentinels(column: Column) -> frozenset[float]:
    """Return -999, -9999 and -99999 as missing-value codes, if the column has no negative numbers."""
    if column.span is None or column.span[0] < 0:
        return frozenset()
    return NEGATIVE_SENTINELS - marker_numbers(column.not_missing, column.decimal)


def date_at(seconds: float) -> str:
    """Spell the date that lies this many seconds after 1970 began, clamped to the years 1000 to 9999."""
    first, last = ((datetime(year, 1, 1) - _EPOCH).total_seconds() for year in (1000, 9999))
    clamped = min(max(seconds, first), last)
    return date_label(_EPOCH + timedelta(seconds=round(clamped)))


def read_date(column: Column, cell: object) -> datetime | None:
    text = _as_string(column, cell)
    if text is None or normalise(text) in NA_VALUES:
        return None
    text = text.strip(PADDING)
    if parsed := parse_date(text):
        if parsed.ambiguous and column.order_unknown:
            raise CellError(f"{quoted(text)} may have the day or the month first. Send it like 2024-01-31.")
        return _timestamp_by_rules(column, parsed)
    if (number := parse_number(text)) and (timestamp := serial_date(number.preferring(column.decimal))):
        return timestamp
    raise CellError(f"{quoted(text)} is not a date. Send one like 2024-01-31, or null if it is unknown.")


def _timestamp_by_rules(column: Column, date: ParsedDate) -> datetime:
    timestamp = date.preferring(column.day_first)
    if column.local_days and is_midnight(timestamp + date.offset):
        timestamp += date.offset
    if column.in_past and date.has_short_year and is_future(timestamp):
        timestamp = timestamp.replace(year=timestamp.year - 100)
    return timestamp


def read_level(column: Column, cell: object) -> str | None:
    """Return the cell as a level or a class label, or None if it is missing."""
    if column.type == "number":
        value = read_number(column, cell)
        return None if math.isnan(value) else number_label(value)
    if column.type == "date":
        timestamp = read_date(column, cell)
        return None if timestamp is None else date_label(timestamp)
    text = _as_string(column, cell)
    if text is None:
        return None
    return text.strip(PADDING) if isinstance(cell, str) else respell(column, text)


def read_text(column: Column, cell: object) -> str | None:
    """Return the cell as free text, or None if it is missing."""
    if isinstance(cell, list):
        cell = as_cell(cell)
    return _as_string(column, cell) if column.type == "text" else read_level(column, cell)


def level_key(column: Column, level: str) -> str:
    """Normalise a level for comparison: trim it, and fold its case unless the column is case-sensitive."""
    return normalise(level, keep_case=column.case_sensitive)


def sorted_levels(levels: Iterable[str]) -> list[str]:
    """Sort levels by their value if all are numbers, and else by their spelling."""
    ordered = sorted(levels)
    values = {}
    for level in ordered:
        parsed = parse_number(level)
        if parsed is None or parsed.point is None:
            return ordered
        values[level] = parsed.point
    return sorted(ordered, key=values.__getitem__)


def respell(column: Column, label: str) -> str:
    """Return the category's own spelling of a number or a date, such as "1.0" for the label "1"."""
    if not column.numerals:
        return label
    spellings = _numerals_by_label(column.numerals, column.decimal, column.day_first).get(label, [label])
    if len(spellings) > 1:
        raise CellError(f"{label} could be any of the levels {listed(spellings)}. Send it as text.")
    return spellings[0]


def canonical_label(level: str, decimal: DecimalMark, day_first: bool) -> str | None:
    """Return the label that a level would get in a column of numbers or dates, or None if it is neither."""
    if number := parse_number(level):
        return None if is_code(level) or is_too_long(level) else number_label(number.preferring(decimal))
    date = parse_date(level)
    return None if date is None else date_label(date.preferring(day_first))


@lru_cache(maxsize=256)
def _numerals_by_label(
    numerals: tuple[str, ...], decimal: DecimalMark, day_first: bool
) -> dict[str | None, list[str]]:
    found: dict[str | None, list[str]] = {}
    for level in numerals:
        found.setdefault(canonical_label(level, decimal, day_first), []).append(level)
    return found


@lru_cache(maxsize=256)
def marker_numbers(markers: tuple[str, ...], decimal: DecimalMark) -> frozenset[float]:
    """Return the numbers among some missing-value markers, so that "-200" also covers -200.0."""
    numbers = (number.preferring(decimal) for number in map(parse_number, markers) if number)
    return frozenset().union(*map(float32_forms, numbers))


@lru_cache(maxsize=256)
def _marker_keys(markers: tuple[str, ...], keep_case: bool) -> frozenset[str]:
    return frozenset(normalise(marker, keep_case=keep_case) for marker in markers)


def is_marker(column: Column, text: str) -> bool:
    """Say whether this text stands for a missing value in this column."""
    markers = column.missing_markers
    if markers and level_key(column, text) in _marker_keys(markers, column.case_sensitive):
        return True
    is_na = column.na_is_missing and is_na_level(text.strip(PADDING))
    return is_na and normalise(text) not in _marker_keys(column.not_missing, False)


def _as_string(column: Column, cell: object) -> str | None:
    if isinstance(cell, str):
        text = cell
    elif isinstance(cell, bool):
        text = "true" if cell else "false"
    elif isinstance(cell, int):
        text = str(cell)
    elif isinstance(cell, float) and math.isfinite(cell):
        text = number_label(cell)
    else:
        _require_missing(cell)
        return None
    return text if text.strip(PADDING) and not is_marker(column, text) else None


def _require_missing(cell: object) -> None:
    # An empty object has no cells in an upload, and is how R's jsonlite writes NULL.
    if cell is None or cell == {} or (isinstance(cell, float) and math.isnan(cell)):
        return
    if isinstance(cell, (float, int)):
        raise CellError("The number is too large. Send a finite number, or null if it is unknown.")
    raise CellError("A cell holds one value. Send text, a number, true, false or null, not a list or object.")


def _number_from_text(column: Column, text: str) -> float:
    if column.missing_markers and is_marker(column, text):
        return math.nan
    if (plain := parse_plain(text, column.decimal)) is not None:
        return plain
    key = normalise(text)
    # An infinity counts as missing only if the column's upload had one too, and so warned the user of it.
    if key in INFINITIES and INFINITIES.isdisjoint(map(normalise, column.blanks)):
        raise CellError(f"{quoted(text)} is not finite. Send a finite number, or null if it is unknown.")
    if key in NA_VALUES:
        return math.nan
    if column.takes_booleans and (flag := truth(key)) is not None:
        return float(flag)
    parsed = parse_number(text)
    if parsed is None and says_unknown(text) and any(map(says_unknown, column.missing_markers)):
        return math.nan  # Training had "unknown", so "TBD" is no surprise.
    if parsed is None:
        raise CellError(f"{quoted(text)} is not a number. Send a number, or null if it is unknown.")
    _check_unit(column, parsed, text)
    if parsed.ambiguous and column.decimal == "," and "." in text and not column.grouped:
        raise CellError(
            f"{quoted(text)} is ambiguous in a column with decimal commas. "
            "Write it with a decimal comma and no thousands point, or send a JSON number."
        )
    value = parsed.preferring(column.decimal)
    return value / 100 if column.fractions and parsed.unit == "%" else value


def _check_unit(column: Column, number: ParsedNumber, text: str) -> None:
    """Refuse a number whose unit is not its column's. A column with no unit allows % and currencies."""
    unit = number.unit
    if unit is None:
        return
    is_allowed = unit == column.unit if column.unit else PERCENT_OR_CURRENCY.fullmatch(unit)
    if not is_allowed:
        known = f"is in {quoted(column.unit)}" if column.unit else "has none"
        raise CellError(
            f"{quoted(text)} has the unit {quoted(unit)}, but the column {known}. Send a plain number."
        )
    if unit == "%" and column.proportions:
        raise CellError(
            f"{quoted(text)} is a percentage, but the column held plain numbers up to 1. "
            "Send a plain number on their scale."
        )


def leaves(
    row: Mapping[Any, Any], prefix: str = "", is_whole: Callable[[Any], bool] = lambda _: False
) -> Iterator[tuple[Any, Any]]:
    """Yield each cell of a nested JSON row under a name like `outer.inner`.

    An object is itself a cell only if `is_whole` says so of its name.
    """
    for key, cell in row.items():
        name = f"{prefix}{key}" if prefix else key
        if isinstance(cell, dict) and not is_whole(name):
            yield from leaves(cell, f"{name}.", is_whole)
        else:
            yield name, cell


def find_cell(row: Mapping[str, Any], name: str, default: object = None) -> Any:
    """Return a row's cell of this name. It may lie in a nested object, or have a key in another case."""
    if name in row:
        return row[name]
    flat = dict(leaves(row))
    key = find_name(name, flat)
    return default if key is None else flat[key]


def as_cell(value: Any) -> Any:
    """Return a list or an object as its JSON text, and any other value as it is."""
    return json.dumps(value, ensure_ascii=False) if isinstance(value, (list, dict)) else value


def count_words(text: str) -> int:
    """Count a text's words, in any script."""
    return len(_WORD.findall(text))
