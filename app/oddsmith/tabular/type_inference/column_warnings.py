"""The warnings about a column: what was ambiguous or changed, and the option that decides it."""

import re
from collections.abc import Iterator, Sequence

from oddsmith.errors import Notice, listed, quoted
from oddsmith.tabular.options import ReadOptions, option_text, with_fix
from oddsmith.tabular.schema import Column, ColumnType, normalise
from oddsmith.tabular.type_inference.column_stats import ColumnStats, Convention, Example, ParseCounts
from oddsmith.tabular.type_inference.file_locale import DecimalChoice, FileLocale
from oddsmith.tabular.values.dates import serial_date
from oddsmith.tabular.values.numbers import ERROR_CELLS, INFINITIES

_FEW = 0.2
_CORRECTION = "Correct the cell, or if it means unknown,"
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
        complaint = f"the mark in {quoted(example)} was read as {role}. If not,"
        warnings.append(_notice("ambiguous_numbers", column, complaint, decimal=other))
    elif (
        column.decimal == "," and stats.has_marks and locale.decimal != DecimalChoice(",") and not column.unit
    ):
        complaint = "a comma was read as a decimal mark, and a point as a thousands separator."
        warnings.append(_retyping("ambiguous_numbers", column, complaint, "category"))
    mean = stats.sums[column.decimal] / max(stats.values, 1)
    if _DATE_NAME.search(column.name) and serial_date(mean):
        complaint = "the numbers look like a spreadsheet's dates."
        warnings.append(_retyping("serial_dates", column, complaint, "date"))
    if column.unit:
        complaint = (
            f"cells such as {quoted(stats.units[column.unit])} were read without {quoted(column.unit)}."
        )
        warnings.append(_retyping("unit_dropped", column, complaint, "category"))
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
            complaint = "the numbers look like codes, whose size means nothing."
            yield _retyping("possible_code", column, complaint, "category")


def _is_code_name(name: str) -> bool:
    return _CODE_NAME.fullmatch(_WORD_BREAK.sub(" ", name).strip().lower()) is not None


def date_warnings(column: Column, stats: ColumnStats) -> list[Notice]:
    warnings = []
    if column.guessed:
        first, other = ("day", "mdy") if column.day_first else ("month", "dmy")
        complaint = (
            f"dates such as {quoted(stats.dates.ambiguous)} were read with the {first} first. "
            "If that is wrong,"
        )
        warnings.append(_notice("ambiguous_dates", column, complaint, date_order=other))
    if stats.zoned:
        complaint = "times with a time zone were converted to UTC."
        warnings.append(_retyping("converted_to_utc", column, complaint, "category"))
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
    complaint = f"a spreadsheet's errors ({listed(errors)}) were kept as written. If they mean unknown,"
    return [_notice("error_cells", column, complaint, missing=option_text(errors))]


def mixed_type_warnings(column: Column, stats: ColumnStats) -> list[Notice]:
    """Why a column that is nearly numbers or dates is neither."""
    kept = f"so the column was read as {column.type}."
    if _nearly_all(stats.dates, stats) and (failure := stats.dates.first_failure.get(column.day_first)):
        complaint = f"{_cell(failure)} is not a date like the others, {kept} {_CORRECTION}"
        return [_notice("mostly_dates", column, complaint, missing=option_text([failure.text]))]
    if not _nearly_all(stats.numbers, stats) or (stats.code and not stats.has_marks):
        return []
    if failure := stats.numbers.first_failure.get(column.decimal):
        complaint = f"{_cell(failure)} is not a number like the others, {kept} {_CORRECTION}"
        return [_notice("mostly_numbers", column, complaint, missing=option_text([failure.text]))]
    if len(stats.units) > 1:
        complaint = f"the units differ ({listed(stats.units.values(), 3)}), {kept} Convert them to one"
        return [_notice("mostly_numbers", column, complaint)]
    if stats.code:
        complaint = f"{_cell(stats.code)} is written like a code, {kept}"
        return [_retyping("mostly_numbers", column, complaint, "number")]
    if long_id := stats.long_id:
        complaint = f"{_cell(long_id)} has more digits than a number keeps, {kept}"
        return [_retyping("long_numbers", column, complaint, "number")]
    return []


def _nearly_all(counts: ParseCounts[Convention], stats: ColumnStats) -> bool:
    failures = stats.values - counts.parsed
    return counts.parsed >= 2 and failures <= max(1, _FEW * stats.values)


def _cell(example: Example) -> str:
    return f"{quoted(example.text)} in row {example.row}"


def _retyping(code: str, column: Column, complaint: str, kind: ColumnType) -> Notice:
    types = option_text([f"{column.name}:{kind}"])
    return _notice(code, column, f"{complaint} To read it as {kind} instead,", types=types)


def _notice(code: str, column: Column, complaint: str, **fix: str) -> Notice:
    message = f"In column {quoted(column.name)}, {complaint}"
    return with_fix(code, message, column.name, **fix) if fix else Notice(code, f"{message}.", column.name)
