"""Decide whether a column holds numbers or dates, and which of its other cells then count as missing."""

import re
from typing import Any, NamedTuple

from oddsmith.tabular.name_hints import is_code_name, is_id_name, is_measurement, may_hold_codes
from oddsmith.tabular.schema import PADDING, Column, ColumnTypeName, normalise
from oddsmith.tabular.type_inference.column_stats import ColumnStats, Convention, ParseCounts
from oddsmith.tabular.values.dates import parse_date
from oddsmith.tabular.values.missing import says_unknown

FEW = 0.2
_FEW_BAD_DATES = 0.05
# A column of this few distinct numbers loses little as a category, so a word in it is taken for a level.
_MOST_LEVELS = 12
# Among a few more numbers, a word is a level if it is about as common as they are, like the chromosome "X".
_MOST_LEVELS_IF_COMMON, _FEWEST_OF_A_LEVEL = 50, 5
_MANY_VALUES = 20
_LONGEST_STRAY = 100
_CODE = re.compile(r"(?=.*\d)(?=.*(?:[^\W\d_]|\d[-/]\d))[\w/#.+-]+")
_DIGIT = re.compile(r"\d")


class ChosenType(NamedTuple):
    """A ChosenType holds a column's type and counts its `strays`, the cells that do not fit that type.

    Strays are read as missing.
    """

    type: ColumnTypeName
    strays: dict[str, int]


def value_type(column: Column, stats: ColumnStats) -> ChosenType | None:
    """Choose between numbers and dates for a column. Return None if it holds levels or texts."""
    if stats.dates.parsed > stats.numbers.parsed:
        strays = _strays(column, stats.dates, stats)
        has_one_order = stats.dates.parsed_under[column.day_first] == stats.dates.parsed
        if strays is None or not has_one_order or not _are_few_among_dates(strays, stats):
            return None
        return ChosenType("date", strays)
    strays = _strays(column, stats.numbers, stats)
    if not stats.numbers.parsed or strays is None or len(stats.units) > 1:
        return None
    if stats.code or stats.long_id or _has_suffixes(column, stats) or is_named_as_codes(column, stats):
        return None
    with_other_mark = stats.numbers.parsed - stats.numbers.parsed_under[column.decimal]
    if with_other_mark > FEW * stats.numbers.parsed or not _are_few_among_numbers(column, strays, stats):
        return None
    # A file that declares strings means its digits as text, unless words or units forced it to use strings.
    if column.declared_strings and not (stats.units or (strays and not _may_be_levels(column, {}, stats))):
        return None
    return ChosenType("number", strays)


def continued_type(column: Column, stats: ColumnStats, earlier: Column) -> ChosenType:
    """Choose the type of cells that are appended to `earlier`, a stored column of numbers or dates.

    Codes such as "4411B" turn whole numbers into a category. Other cells that do not parse either become
    strays, which are read as missing, or are refused later, when they are read.
    """
    counts: ParseCounts[Any] = stats.numbers if earlier.type == "number" else stats.dates
    if earlier.type_given:
        return ChosenType(earlier.type, {})
    failures, distinct = counts.failures.counts, earlier.profile.distinct if earlier.profile else 0
    may_be_levels = earlier.type == "number" and distinct <= _MOST_LEVELS
    is_quantity = earlier.grouped or earlier.fractions or is_measurement(earlier)
    if earlier.type == "number" and earlier.whole and not is_quantity:
        is_named = is_id_name(earlier.name) or is_code_name(earlier.name)
        largest = earlier.profile.maximum or 0 if earlier.profile else 0
        has_codes = any(
            is_named or _is_code(text, earlier.name, largest) or (may_be_levels and _DIGIT.match(text))
            for text in _words(failures)
        )
        # A month of "07" is a number like the others, but the postcode "01234" is not.
        has_zeros = stats.code is not None and len(stats.code.text) > 2
        if (has_codes or has_zeros or stats.long_id or _has_suffixes(earlier, stats)) and not stats.has_marks:
            return ChosenType("category", {})
    strays = _strays(column, counts, stats) or {}
    words = _words(strays)
    if may_be_levels or sum(words.values()) > FEW * stats.values:
        strays = {text: count for text, count in strays.items() if text not in words}
    return ChosenType(earlier.type, strays)


def is_named_as_codes(column: Column, stats: ColumnStats) -> bool:
    """Say whether a column with a name such as "zip" holds plain whole numbers, not all 0 or 1."""
    is_plain = not (stats.has_fractions or stats.units or stats.separators - {column.decimal})
    return is_code_name(column.name) and is_plain and stats.largest > 1


def _has_suffixes(column: Column, stats: ColumnStats) -> bool:
    """Say whether a minority of whole numbers end in a letter, so that "4411L" is a code and not litres."""
    is_rare = 0 < 2 * stats.with_attached_unit <= stats.numbers.parsed - stats.with_spaced_unit
    return is_rare and not (stats.has_marks or is_measurement(column))


def _strays(column: Column, counts: ParseCounts[Convention], stats: ColumnStats) -> dict[str, int] | None:
    """Count the cells that did not parse. Return None if they are too many, or must not become missing."""
    failures, kept = counts.failures.counts, set(map(normalise, column.not_missing))
    if sum(failures.values()) < stats.values - counts.parsed:
        return None
    may_go = all(len(text) <= _LONGEST_STRAY and normalise(text) not in kept for text in failures)
    return dict(failures) if may_go else None


def _words(strays: dict[str, int]) -> dict[str, int]:
    """Keep the unparsed cells that may carry a meaning, such as "ongoing", and drop those like "unknown"."""
    return {text: count for text, count in strays.items() if not says_unknown(text)}


def _are_few_among_dates(strays: dict[str, int], stats: ColumnStats) -> bool:
    words = _words(strays)
    with_digits = sum(count for text, count in words.items() if _DIGIT.search(text))
    return _are_few(words, stats.dates.parsed, stats) and with_digits <= max(1, _FEW_BAD_DATES * stats.values)


def _are_few_among_numbers(column: Column, strays: dict[str, int], stats: ColumnStats) -> bool:
    if not (words := _words(strays)):
        return True
    if _may_be_levels(column, words, stats) or is_id_name(column.name):
        return False
    if not (stats.units or is_measurement(column)):
        # Among decimals, "V58.67" is a code as 250.01 is, but "1.5x" is a slip.
        codes = [text for text in words if _is_code(text, column.name, stats.largest)]
        if any(text[0].isalpha() or not stats.has_marks for text in codes):
            return False
    return _are_few(words, stats.numbers.parsed, stats)


def _are_few(words: dict[str, int], values: int, stats: ColumnStats) -> bool:
    """Say whether the words in a column of numbers or dates are few enough to be read as missing.

    If all are the same word, such as "ongoing", any share is allowed, since a missing cell then implies it.
    """
    return sum(words.values()) <= FEW * stats.values or (len(words) == 1 and values >= _MANY_VALUES)


def _is_code(text: str, name: str, largest: float) -> bool:
    """Say whether a cell among numbers is a code, such as "C700103".

    One that starts with digits needs as many as `largest` has, or a column `name` that suggests codes. So
    among four-digit numbers, "4411B" is a code and "10k" is not.
    """
    if not _CODE.fullmatch(text) or parse_date(text):
        return False
    digits = len(text) - len(text.lstrip("0123456789"))
    return digits in (0, len(f"{largest:.0f}")) or may_hold_codes(name)


def _may_be_levels(column: Column, words: dict[str, int], stats: ColumnStats) -> bool:
    """Say whether a column has so few distinct numbers that it may be a category, with `words` as levels.

    If the fast path left the counts incomplete, lean to True, which makes the column be read again.
    """
    others = stats.numbers.failures.counts.keys() | stats.na_counts.keys()
    counts = [count for text, count in stats.value_counts.counts.items() if text.strip(PADDING) not in others]
    if len(counts) <= _MOST_LEVELS:
        return stats.used_fast_path or 2 * len(counts) <= sum(counts)
    commonest = max(words.values(), default=0)
    if len(counts) > _MOST_LEVELS_IF_COMMON or commonest < _FEWEST_OF_A_LEVEL or is_measurement(column):
        return False
    return stats.used_fast_path or 2 * len(counts) <= sum(counts) <= 2 * commonest * len(counts)
