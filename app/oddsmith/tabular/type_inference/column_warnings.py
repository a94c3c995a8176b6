"""The warnings about a column: what was ambiguous or changed, and the option that decides it."""

import re
from collections.abc import Iterator, Sequence

from oddsmith.errors import Notice, listed, quoted
from oddsmith.tabular.options import ReadOptions
from oddsmith.tabular.schema import Column, ColumnType, normalise
from oddsmith.tabular.type_inference.column_stats import ColumnStats, Convention, Example, ParseCounts
from oddsmith.tabular.type_inference.file_locale import DecimalChoice, FileLocale
from oddsmith.tabular.values.dates import serial_date
from oddsmith.tabular.values.numbers import ERROR_CELLS, INFINITIES

_FEW = 0.2
_ERRORS = ERROR_CELLS | INFINITIES
_DATE_NAME = re.compile(
    r"(?i:(?<![a-z])(date|datum|fecha|dob|born|joined|created|updated)(?![a-z]))|[a-z]Date$|_(at|on)$"
)
_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|[\W_]+")
_CODE_NAME = re.compile(
    r"(.* )?((?<!\bof )(?<!\bby )(?<!\bper )(?<!\bin )"
    r"(zip|postal|(zip|post|postal|pin|area)?code|plz|postleitzahl|postnummer|cep|fips|naics|sic|mcc)"
    r") ?[0-9]?"
)


def number_warnings(column: Column, stats: ColumnStats, locale: FileLocale) -> list[Notice]:
    warnings = []
    example = stats.numbers.ambiguous or ""
    is_usual_point = "." in example and locale.decimal.mark == "."
    if column.guessed and not is_usual_point:
        other = "," if column.decimal == "." else "."
        role = "the decimal mark" if column.decimal in example else "a thousands separator"
        complaint = f"the mark in {quoted(example)} was read as {role}. If not, upload with decimal={other}"
        warnings.append(_notice("ambiguous_numbers", column, complaint))
    elif (
        column.decimal == "," and stats.has_marks and locale.decimal != DecimalChoice(",") and not column.unit
    ):
        complaint = "a comma was read as a decimal mark, and a point as a thousands separator. "
        warnings.append(_notice("ambiguous_numbers", column, complaint + _retype(column, "category")))
    mean = stats.sums[column.decimal] / max(stats.values, 1)
    if _DATE_NAME.search(column.name) and serial_date(mean):
        complaint = "the numbers look like a spreadsheet's dates. " + _retype(column, "date")
        warnings.append(_notice("serial_dates", column, complaint))
    if column.unit:
        complaint = (
            f"cells such as {quoted(stats.units[column.unit])} were read without {quoted(column.unit)}. "
        )
        warnings.append(_notice("unit_dropped", column, complaint + _retype(column, "category")))
    return warnings + _error_cells(column, stats)


def rounding_warnings(column: Column, stats: ColumnStats) -> list[Notice]:
    """For a column that had to be read as numbers."""
    if not stats.long_id:
        return []
    complaint = f"{_cell(stats.long_id)} has more digits than a number keeps, and was rounded"
    return [_notice("long_numbers", column, complaint)]


def code_warnings(columns: Sequence[Column], options: ReadOptions) -> Iterator[Notice]:
    """Whole numbers under a name such as "zip" or "area_code". Two values are the same either way."""
    asked = options.types_of([column.name for column in columns])
    for column in columns:
        is_plain = column.whole and not (column.unit or column.grouped) and column.name not in asked
        if is_plain and column.profile and column.profile.distinct > 2 and _is_code_name(column.name):
            complaint = "the numbers look like codes, whose size means nothing. "
            yield _notice("possible_code", column, complaint + _retype(column, "category"))


def _is_code_name(name: str) -> bool:
    return _CODE_NAME.fullmatch(_WORD_BREAK.sub(" ", name).strip().lower()) is not None


def date_warnings(column: Column, stats: ColumnStats) -> list[Notice]:
    warnings = []
    if column.guessed:
        first, other = ("day", "mdy") if column.day_first else ("month", "dmy")
        complaint = (
            f"dates such as {quoted(stats.dates.ambiguous)} were read with the {first} first. "
            f"If that is wrong, upload with date_order={other}"
        )
        warnings.append(_notice("ambiguous_dates", column, complaint))
    if stats.zoned:
        complaint = "times with a time zone were converted to UTC. " + _retype(column, "category")
        warnings.append(_notice("converted_to_utc", column, complaint))
    return warnings + _error_cells(column, stats)


def _error_cells(column: Column, stats: ColumnStats) -> list[Notice]:
    errors = {text: count for text, count in stats.na_counts.items() if normalise(text) in _ERRORS}
    if not errors:
        return []
    complaint = (
        f"errors or infinities ({listed(errors)}) were read as missing, {sum(errors.values()):,} in all"
    )
    return [_notice("error_cells", column, complaint)]


def error_cell_warnings(column: Column, stats: ColumnStats) -> list[Notice]:
    errors = [text for text in stats.na_counts if normalise(text) in ERROR_CELLS or normalise(text) == "#n/a"]
    if not errors:
        return []
    complaint = (
        f"a spreadsheet's errors ({listed(errors)}) were kept as written. "
        f"If they mean unknown, upload with missing={quoted(errors[0])}"
    )
    return [_notice("error_cells", column, complaint)]


def mixed_type_warnings(column: Column, stats: ColumnStats) -> list[Notice]:
    """Why a column that is nearly numbers or dates is neither."""
    kept = f"so the column was read as {column.type}."
    if _nearly_all(stats.dates, stats) and (failure := stats.dates.first_failure.get(column.day_first)):
        complaint = f"{_cell(failure)} is not a date like the others, {kept} {_correction(failure)}"
        return [_notice("mostly_dates", column, complaint)]
    if not _nearly_all(stats.numbers, stats) or (stats.code and not stats.has_marks):
        return []
    if failure := stats.numbers.first_failure.get(column.decimal):
        complaint = f"{_cell(failure)} is not a number like the others, {kept} {_correction(failure)}"
        return [_notice("mostly_numbers", column, complaint)]
    if len(stats.units) > 1:
        complaint = f"the units differ ({listed(stats.units.values(), 3)}), {kept} Convert them to one"
        return [_notice("mostly_numbers", column, complaint)]
    if stats.code:
        complaint = f"{_cell(stats.code)} is written like a code, {kept} {_retype(column, 'number')}"
        return [_notice("mostly_numbers", column, complaint)]
    if long_id := stats.long_id:
        complaint = (
            f"{_cell(long_id)} has more digits than a number keeps, {kept} {_retype(column, 'number')}"
        )
        return [_notice("long_numbers", column, complaint)]
    return []


def _nearly_all(counts: ParseCounts[Convention], stats: ColumnStats) -> bool:
    failures = stats.values - counts.parsed
    return counts.parsed >= 2 and failures <= max(1, _FEW * stats.values)


def _cell(example: Example) -> str:
    return f"{quoted(example.text)} in row {example.row}"


def _correction(failure: Example) -> str:
    return f"Correct the cell, or upload with missing={quoted(failure.text)} if it means unknown"


def _retype(column: Column, kind: ColumnType) -> str:
    return f"To read it as {kind} instead, upload with types={quoted(f'{column.name}:{kind}')}"


def _notice(code: str, column: Column, complaint: str) -> Notice:
    end = "" if complaint.endswith((".", ",")) else "."
    return Notice(code, f"In column {quoted(column.name)}, {complaint}{end}", column.name)
