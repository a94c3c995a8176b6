"""The warnings about a column: what was in doubt or changed, and the option that settles it."""

import re
from collections.abc import Iterator, Sequence

from oddsmith.errors import Notice, listed, quoted
from oddsmith.tabular.options import ReadOptions
from oddsmith.tabular.schema import Column, ColumnType, normalise
from oddsmith.tabular.type_inference.column_stats import Convention, Evidence, Example, Survey
from oddsmith.tabular.type_inference.file_locale import Habits, Mark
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


def about_numbers(column: Column, survey: Survey, habits: Habits) -> list[Notice]:
    warnings = []
    example = survey.numbers.ambiguous or ""
    if column.guessed and not ("." in example and habits.decimal.sign == "."):
        other = "," if column.decimal == "." else "."
        role = "the decimal mark" if column.decimal in example else "a thousands separator"
        complaint = f"the mark in {quoted(example)} was read as {role}. If not, upload with decimal={other}"
        warnings.append(_notice("ambiguous_numbers", column, complaint))
    elif column.decimal == "," and survey.has_marks and habits.decimal != Mark(",") and not column.unit:
        complaint = "a comma was read as a decimal mark, and a point as a thousands separator. "
        warnings.append(_notice("ambiguous_numbers", column, complaint + _retype(column, "category")))
    if _DATE_NAME.search(column.name) and serial_date(survey.sums[column.decimal] / max(survey.values, 1)):
        complaint = "the numbers look like a spreadsheet's dates. " + _retype(column, "date")
        warnings.append(_notice("serial_dates", column, complaint))
    if column.unit:
        complaint = (
            f"cells such as {quoted(survey.units[column.unit])} were read without {quoted(column.unit)}. "
        )
        warnings.append(_notice("unit_dropped", column, complaint + _retype(column, "category")))
    return warnings + _error_cells(column, survey)


def about_codes(columns: Sequence[Column], options: ReadOptions) -> Iterator[Notice]:
    """Whole numbers under a name such as "zip" or "area_code". Two values are the same either way."""
    asked = options.types_of([column.name for column in columns])
    for column in columns:
        is_plain = column.whole and not (column.unit or column.grouped) and column.name not in asked
        if is_plain and column.profile and column.profile.distinct > 2 and _is_code_name(column.name):
            complaint = "the numbers look like codes, whose size means nothing. " + _retype(
                column, "category"
            )
            yield _notice("possible_code", column, complaint)


def _is_code_name(name: str) -> bool:
    return _CODE_NAME.fullmatch(_WORD_BREAK.sub(" ", name).strip().lower()) is not None


def about_dates(column: Column, survey: Survey) -> list[Notice]:
    warnings = []
    if column.guessed:
        first, other = ("day", "mdy") if column.day_first else ("month", "dmy")
        complaint = (
            f"dates such as {quoted(survey.dates.ambiguous)} were read with the {first} first. "
            f"If that is wrong, upload with date_order={other}"
        )
        warnings.append(_notice("ambiguous_dates", column, complaint))
    if survey.zoned:
        complaint = "times with a time zone were converted to UTC. " + _retype(column, "category")
        warnings.append(_notice("converted_to_utc", column, complaint))
    return warnings + _error_cells(column, survey)


def _error_cells(column: Column, survey: Survey) -> list[Notice]:
    errors = {text: count for text, count in survey.blanks.items() if normalise(text) in _ERRORS}
    if not errors:
        return []
    complaint = (
        f"errors or infinities ({listed(errors)}) were read as missing, {sum(errors.values()):,} in all"
    )
    return [_notice("error_cells", column, complaint)]


def errors_among_words(column: Column, survey: Survey) -> list[Notice]:
    errors = [text for text in survey.blanks if normalise(text) in ERROR_CELLS or normalise(text) == "#n/a"]
    if not errors:
        return []
    complaint = (
        f"a spreadsheet's errors ({listed(errors)}) were kept as written. "
        f"If they mean unknown, upload with missing={quoted(errors[0])}"
    )
    return [_notice("error_cells", column, complaint)]


def why_not_values(column: Column, survey: Survey) -> list[Notice]:
    """Why a column that is nearly numbers or dates is neither."""
    kept = f"so the column was read as {column.type}."
    if _nearly_all(survey.dates, survey) and (stray := survey.dates.first_misfit.get(column.day_first)):
        complaint = f"{_cell(stray)} is not a date like the others, {kept} {_mend(stray)}"
        return [_notice("mostly_dates", column, complaint)]
    if not _nearly_all(survey.numbers, survey) or (survey.code and not survey.has_marks):
        return []
    if stray := survey.numbers.first_misfit.get(column.decimal):
        complaint = f"{_cell(stray)} is not a number like the others, {kept} {_mend(stray)}"
        return [_notice("mostly_numbers", column, complaint)]
    if len(survey.units) > 1:
        complaint = f"the units differ ({listed(survey.units.values(), 3)}), {kept} Convert them to one"
        return [_notice("mostly_numbers", column, complaint)]
    if survey.code:
        complaint = f"{_cell(survey.code)} is written like a code, {kept} {_retype(column, 'number')}"
        return [_notice("mostly_numbers", column, complaint)]
    if long_id := survey.long_id:
        complaint = (
            f"{_cell(long_id)} has more digits than a number keeps, {kept} {_retype(column, 'number')}"
        )
        return [_notice("long_numbers", column, complaint)]
    return []


def _nearly_all(evidence: Evidence[Convention], survey: Survey) -> bool:
    return evidence.readable >= 2 and survey.values - evidence.readable <= max(1, _FEW * survey.values)


def _cell(example: Example) -> str:
    return f"{quoted(example.text)} in row {example.row}"


def _mend(stray: Example) -> str:
    return f"Correct the cell, or upload with missing={quoted(stray.text)} if it means unknown"


def _retype(column: Column, kind: ColumnType) -> str:
    return f"To read it as {kind} instead, upload with types={quoted(f'{column.name}:{kind}')}"


def _notice(code: str, column: Column, complaint: str) -> Notice:
    end = "" if complaint.endswith((".", ",")) else "."
    return Notice(code, f"In column {quoted(column.name)}, {complaint}{end}", column.name)
