"""Write the warnings about a column: what was ambiguous or was changed, and which option decides it."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice

from oddsmith.errors import MOST_WARNINGS, DataWarning, InvalidInputError, listed, quoted
from oddsmith.tabular.options import invalid_option, option_text, with_fix
from oddsmith.tabular.schema import Column, ColumnTypeName, normalise
from oddsmith.tabular.type_inference.column_stats import ColumnStats, Convention, ExampleCell, ParseCounts
from oddsmith.tabular.type_inference.file_locale import DateOrderChoice, DecimalChoice, FileLocale
from oddsmith.tabular.type_inference.value_types import FEW, is_named_as_codes
from oddsmith.tabular.values.dates import serial_date
from oddsmith.tabular.values.missing import ERROR_CELLS, INFINITIES, SENTINELS, is_na_level

_Warnings = Iterator[DataWarning]

_CORRECTION = "Correct the cell, or if it means unknown,"
_ERRORS = ERROR_CELLS | INFINITIES
_NUMBER_WITH_A_COMMA = re.compile(r"(?:^|,) *(?=(-?[0-9]+,[0-9]+) *(?:,|$))")
_DATE_NAME = re.compile(
    r"(?i:(?<![a-z])(date|datum|fecha|dob|born|joined|created|updated)(?![a-z]))|[a-z]Date$|_(at|on)$"
)


def number_warnings(column: Column, stats: ColumnStats, locale: FileLocale, is_append: bool) -> _Warnings:
    """Warn of the guesses made in reading numbers. Refuse them if the decimal mark is too doubtful."""
    example = stats.numbers.ambiguous or ""
    is_usual_point = "." in example and locale.decimal.mark == "."
    if column.guessed and "." in example and locale.has_semicolons and not locale.options.earlier.columns:
        detail = (
            f"In column {quoted(column.name)}, the point in {quoted(example)} may be a decimal mark or a "
            "thousands separator, as it often is between semicolons. Upload with decimal=. or decimal=,"
        )
        raise InvalidInputError("ambiguous_numbers", detail)
    has_commas = column.decimal == "," and stats.has_marks
    if has_commas:
        _require_plain_commas(locale.options.missing or "")
    if column.guessed and not is_usual_point:
        other = "," if column.decimal == "." else "."
        role = "the decimal mark" if column.decimal in example else "a thousands separator"
        complaint = f"the mark in {quoted(example)} was read as {role}. If not,"
        yield _warning("ambiguous_numbers", column, complaint, decimal=other)
    elif has_commas and locale.decimal != DecimalChoice(",") and not column.unit:
        complaint = "a comma was read as a decimal mark, and a point as a thousands separator."
        yield _type_warning("ambiguous_numbers", column, complaint, "category")
    has_both_marks = stats.numbers.parsed_under[column.decimal] < stats.numbers.parsed
    if has_both_marks and not column.type_given:
        complaint = "most cells have one decimal mark and a few have the other. Each was read by its own."
        yield _type_warning("ambiguous_numbers", column, complaint, "category")
    mean = stats.spreads[column.decimal].total / max(stats.values, 1)
    if _DATE_NAME.search(column.name) and serial_date(mean):
        complaint = "the numbers look like a spreadsheet's dates."
        yield _type_warning("serial_dates", column, complaint, "date")
    if column.unit:
        complaint = (
            f"cells such as {quoted(stats.units[column.unit])} were read without {quoted(column.unit)}."
        )
        yield _type_warning("unit_dropped", column, complaint, "category")
    yield from _error_cells(column, stats)
    if is_append and stats.long_id:  # A first upload would have read such a column as a category.
        complaint = f"{_cell(stats.long_id)} has more digits than a number keeps, and was rounded"
        yield _warning("long_numbers", column, complaint)


def _require_plain_commas(missing: str) -> None:
    """Refuse `missing=-999,0` for a file with decimal commas, where it may be one value or two."""
    for number in _NUMBER_WITH_A_COMMA.findall(missing):
        if (value := float(number.replace(",", "."))).is_integer() or value in SENTINELS:
            raise invalid_option(
                "missing",
                f'has {number}, and the file has decimal commas. Write "{number}" in double quotes for one '
                "value, or put a space after the comma for two",
            )


def date_warnings(column: Column, stats: ColumnStats, order: DateOrderChoice) -> _Warnings:
    if order.by_months:
        complaint = (
            f"dates such as {quoted(stats.dates.ambiguous)} were read as the firsts of months. "
            "If they are days of January,"
        )
        other = "mdy" if column.day_first else "dmy"
        yield _warning("ambiguous_dates", column, complaint, date_order=other)
    if column.local_days and stats.calendar.holds_local_days:
        complaint = "every time is a midnight in its own zone, and was read as that day. To convert to UTC,"
        yield _warning("local_days", column, complaint, literal="true")
    elif stats.calendar.zoned:
        complaint = "times with a time zone were converted to UTC."
        yield _type_warning("converted_to_utc", column, complaint, "category")
    if column.in_past and stats.calendar.has_future_years:
        complaint = "two-digit years that are yet to come were put in the 1900s. If they are in the future,"
        yield _warning("years_in_past", column, complaint, literal="true")
    yield from _error_cells(column, stats)


def undecided_dates_warning(column: Column, stats: ColumnStats) -> DataWarning:
    complaint = (
        f"nothing shows whether {quoted(stats.dates.ambiguous)} has the day or the month first, so the dates "
        "were kept as written. To use them, say dmy or mdy:"
    )
    return _warning("ambiguous_dates", column, complaint, date_order="")


def strays_warning(column: Column, strays: Mapping[str, int]) -> DataWarning:
    complaint = f"cells that are not {column.type}s were read as missing: {_counted(strays)}."
    return _type_warning(f"mostly_{column.type}s", column, complaint, "category")


def missing_value_warnings(column: Column, blanks: Mapping[str, int], doubtful: str | None) -> _Warnings:
    """Warn that the `blanks` were read as missing, and that `doubtful` was kept but may mean missing."""
    if blanks:
        complaint = f"these were read as missing: {_counted(blanks)}. If they are values,"
        yield _warning("read_as_missing", column, complaint, not_missing=option_text(blanks))
    if doubtful:
        yield _placeholder_warning(column, doubtful)


def _placeholder_warning(column: Column, text: str, outcome: str | None = None) -> DataWarning:
    outcome = outcome or f"was read as {'a number' if column.type == 'number' else 'it is written'}"
    complaint = f"{quoted(text)} may stand for a missing value, but {outcome}. If it means unknown,"
    return _warning("possible_missing", column, complaint, missing_in=_only_in(column, text))


def ids_apart_warning(column: Column, alike: Mapping[str, str]) -> DataWarning:
    complaint = (
        f"ids such as {listed(next(iter(alike.items())))} differ only a little, and were kept apart. "
        "If they are one,"
    )
    return _warning("similar_levels", column, complaint, case_sensitive="false")


def _counted(spellings: Mapping[str, int]) -> str:
    count = sum(spellings.values())
    return f"{listed(spellings)}, in {count:,} {'row' if count == 1 else 'rows'}"


def _only_in(column: Column, text: str) -> str:
    return option_text([f"{column.name}:{text}"])


def _error_cells(column: Column, stats: ColumnStats) -> _Warnings:
    if errors := {text: count for text, count in stats.na_counts.items() if normalise(text) in _ERRORS}:
        count = sum(errors.values())
        complaint = f"errors or infinities ({listed(errors)}) were read as missing, {count:,} in all"
        yield _warning("error_cells", column, complaint)


def nearly_typed_warnings(column: Column, stats: ColumnStats) -> list[DataWarning]:
    """Return a warning of why a column that is nearly all numbers or dates was read as neither."""
    kept = f"so the column was read as {column.type}."
    if _nearly_all(stats.dates, stats) and (failure := stats.dates.first_failure.get(column.day_first)):
        complaint = f"{_cell(failure)} is not a date like the others, {kept} {_CORRECTION}"
        return [_warning("mostly_dates", column, complaint, missing_in=_only_in(column, failure.text))]
    if not _nearly_all(stats.numbers, stats) or (stats.code and not stats.has_marks):
        return []
    if column.declared_strings and stats.numbers.parsed == stats.values and len(stats.units) < 2:
        return []
    if is_named_as_codes(column, stats) and not stats.long_id:
        complaint = f"the name says that the numbers are codes, whose size means nothing, {kept}"
        return [_type_warning("possible_code", column, complaint, "number")]
    if failure := stats.numbers.first_failure.get(column.decimal):
        complaint = f"{_cell(failure)} is not a number like the others, {kept} {_CORRECTION}"
        return [_warning("mostly_numbers", column, complaint, missing_in=_only_in(column, failure.text))]
    if len(stats.units) > 1:
        complaint = f"the units differ ({listed(stats.units.values(), 3)}), {kept} Convert them to one"
        return [_warning("mostly_numbers", column, complaint)]
    if stats.code:
        complaint = f"{_cell(stats.code)} is written like a code, {kept}"
        return [_type_warning("mostly_numbers", column, complaint, "number")]
    if long_id := stats.long_id:
        complaint = f"{_cell(long_id)} has more digits than a number keeps, {kept}"
        return [_type_warning("long_numbers", column, complaint, "number")]
    return []


def _nearly_all(counts: ParseCounts[Convention], stats: ColumnStats) -> bool:
    failures = stats.values - counts.parsed
    return counts.parsed >= 2 and failures <= max(1, FEW * stats.values)


def _cell(example: ExampleCell) -> str:
    return f"{quoted(example.text)} in row {example.row}"


def _type_warning(code: str, column: Column, complaint: str, kind: ColumnTypeName) -> DataWarning:
    """Make a warning whose fix is to upload the column as the type `kind`."""
    types = option_text([f"{column.name}:{kind}"])
    return _warning(code, column, f"{complaint} To read it as {kind} instead,", types=types)


def _warning(code: str, column: Column, complaint: str, **fix: str) -> DataWarning:
    message = f"In column {quoted(column.name)}, {complaint}"
    if fix:
        return with_fix(code, message, column.name, **fix)
    return DataWarning(code, f"{message}.", column.name)


def training_placeholder_warnings(target: Column, features: Iterable[Column]) -> _Warnings:
    """Warn of cells, such as "NA", that training takes for a class or a value but that may be missing."""
    found = ((column, text) for column in (target, *features) if (text := _placeholder(column)))
    for column, text in islice(found, MOST_WARNINGS):
        warning = _placeholder_warning(column, text, "is one of the classes" if column is target else None)
        # The fix is dropped, since only a dataset's page can apply one.
        yield DataWarning(warning.code, warning.message, warning.column)


def _placeholder(column: Column) -> str | None:
    # An older stored dataset has no `placeholder`, but it lists its commonest levels.
    levels = () if column.na_is_missing else column.top_levels
    return (column.profile and column.profile.placeholder) or next(filter(is_na_level, levels), None)
