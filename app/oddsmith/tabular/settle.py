"""Settles each column's type and reading rules from its survey, and says what was in doubt."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from oddsmith.errors import Notice, listed, quoted
from oddsmith.tabular.dates import serial_date
from oddsmith.tabular.formats.source import Source
from oddsmith.tabular.levels import is_text, merge_levels, numerals
from oddsmith.tabular.numbers import ERROR_CELLS
from oddsmith.tabular.options import ReadOptions
from oddsmith.tabular.schema import Column, ColumnType, DecimalMark, fold
from oddsmith.tabular.survey import Convention, Evidence, Example, Survey

_FEW = 0.2
_DATE_NAME = re.compile(
    r"(?i:(?<![a-z])(date|datum|fecha|dob|born|joined|created|updated)(?![a-z]))|[a-z]Date$|_(at|on)$"
)


@dataclass(frozen=True)
class Settled:
    position: int
    """The column's place in the file."""
    column: Column
    survey: Survey
    warnings: list[Notice]
    replacements: dict[str, str] = field(default_factory=dict)

    @property
    def must_be_read_again(self) -> bool:
        """Whether the survey took the column for something that it is not."""
        if self.column.type == "number":
            return bool(self.survey.marks_assumed - {self.column.decimal})
        if self.column.type == "date":
            return self.survey.took_shortcut and self.survey.numbers.readable > 0
        return self.survey.took_shortcut


@dataclass(frozen=True)
class Habits:
    """The file's way of writing numbers and dates, for the columns whose own cells leave it open."""

    decimal: DecimalMark
    decimal_known: bool
    day_first: bool
    order_known: bool


def find_habits(surveys: Sequence[Survey], source: Source, options: ReadOptions) -> Habits:
    marks = {_proven(survey.numbers, survey) for survey in surveys} - {None}
    orders = {_proven(survey.dates, survey) for survey in surveys} - {None}
    delimiter = source.read_as.get("delimiter")
    continental = delimiter == ";"
    commas = marks == {","} or (continental and marks != {"."})
    day_first = orders == {True} or (orders != {False} and (commas or continental))
    if options.date_order:
        day_first = options.date_order == "dmy"
    return Habits(
        decimal=options.decimal or ("," if commas else "."),
        decimal_known=marks == {"."} or (marks == {","} and delimiter != ",") or options.decimal is not None,
        day_first=day_first,
        order_known=len(orders) == 1 or options.date_order is not None,
    )


def _proven(evidence: Evidence[Convention], survey: Survey) -> Convention | None:
    return evidence.verdict if evidence.readable == survey.values else None


def settle(
    names: dict[int, str], surveys: Sequence[Survey], row_count: int, source: Source, options: ReadOptions
) -> list[Settled]:
    """`names` holds the columns to keep, by their place in the file."""
    habits = find_habits(surveys, source, options)
    asked = options.types_of(list(names.values()))
    settled = []
    for position, name in names.items():
        survey = surveys[position]
        column = Column(
            name, "category", missing_markers=options.missing_markers, case_sensitive=options.case_sensitive
        )
        column = _with_conventions(column, survey, habits, options, position in source.true_numbers)
        declared = asked.get(name) or source.declared.get(position)
        kind = _detect(column, survey) if declared is None else None if declared == "string" else declared
        column = replace(column, type=kind or ("text" if is_text(survey.tally) else "category"))
        if column.type in ("number", "date"):
            blanks = sorted(survey.blanks)[:20] + ([""] if survey.filled < row_count else [])
            finish = _number_column if column.type == "number" else _date_column
            column, warnings = finish(replace(column, blanks=tuple(blanks)), survey, habits)
            settled.append(Settled(position, column, survey, warnings + _error_cells(column, survey)))
        else:
            doubts = [] if declared else _why_not_values(column, survey)
            settled.append(_word_column(position, replace(column, guessed=False), survey, doubts))
    return settled


def _with_conventions(
    column: Column, survey: Survey, habits: Habits, options: ReadOptions, true_numbers: bool
) -> Column:
    decimal = "." if true_numbers else options.decimal or survey.numbers.verdict or habits.decimal
    if options.decimal is None and survey.numbers.verdict is None and not habits.decimal_known:
        # With nothing to go by, 1.234 is what it most often is, even between semicolons.
        decimal = decimal if "," in (survey.numbers.ambiguous or "") else "."
    dotted = re.match(r"\d\d?\.", survey.dates.ambiguous or "") is not None
    day_first = survey.dates.verdict
    if options.date_order or day_first is None:
        day_first = habits.day_first or (dotted and not options.date_order)
    if survey.dates.readable:
        guessed = bool(survey.dates.ambiguous) and survey.dates.verdict is None
        guessed &= not (habits.order_known or dotted)
    else:
        guessed = bool(survey.numbers.ambiguous) and survey.numbers.verdict is None
        guessed &= not (habits.decimal_known or true_numbers)
    return replace(column, decimal=decimal, day_first=day_first, guessed=guessed)


def _detect(column: Column, survey: Survey) -> ColumnType | None:
    if not survey.values:
        return None
    if survey.numbers.fits[column.decimal] == survey.values:
        return None if survey.code or _long_id(survey) or len(survey.units) > 1 else "number"
    return "date" if survey.dates.fits[column.day_first] == survey.values else None


def _has_fractions(survey: Survey) -> bool:
    return bool(survey.separators or survey.marks_assumed)


def _long_id(survey: Survey) -> Example | None:
    return None if _has_fractions(survey) else survey.too_long


def _number_column(column: Column, survey: Survey, habits: Habits) -> tuple[Column, list[Notice]]:
    unit = next(iter(survey.units), None)
    column = replace(column, unit=unit, grouped=bool(survey.separators - {column.decimal}))
    warnings = []
    example = survey.numbers.ambiguous or ""
    if column.guessed and not ("." in example and habits.decimal == "."):
        other = "," if column.decimal == "." else "."
        role = "the decimal mark" if column.decimal in example else "a thousands separator"
        complaint = (
            f"the mark in {quoted(example)} was taken for {role}. If it is not, upload with decimal={other}"
        )
        warnings.append(_notice("ambiguous_numbers", column, complaint))
    elif (
        column.decimal == ","
        and _has_fractions(survey)
        and not (habits.decimal_known and habits.decimal == ",")
    ):
        complaint = "a comma was read as a decimal mark, and a point as a thousands separator. "
        warnings.append(_notice("ambiguous_numbers", column, complaint + _retype(column, "category")))
    if _DATE_NAME.search(column.name) and serial_date(survey.sums[column.decimal] / max(survey.values, 1)):
        complaint = "the numbers look like a spreadsheet's dates. " + _retype(column, "date")
        warnings.append(_notice("serial_dates", column, complaint))
    if unit:
        complaint = (
            f"cells such as {quoted(survey.units[unit])} were read as the number without {quoted(unit)}. "
        )
        warnings.append(_notice("unit_dropped", column, complaint + _retype(column, "category")))
    return column, warnings


def _date_column(column: Column, survey: Survey, habits: Habits) -> tuple[Column, list[Notice]]:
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
    return column, warnings


def _word_column(position: int, column: Column, survey: Survey, doubts: list[Notice]) -> Settled:
    if column.type == "text":
        return Settled(position, column, survey, doubts)
    replacements, warnings = merge_levels(column, survey.tally)
    column = replace(
        column,
        merged=bool(replacements) and not column.case_sensitive,
        numerals=numerals(column, survey.tally, replacements),
    )
    return Settled(position, column, survey, doubts + warnings, replacements)


def _error_cells(column: Column, survey: Survey) -> list[Notice]:
    errors = {text: count for text, count in survey.blanks.items() if fold(text) in ERROR_CELLS}
    if not errors:
        return []
    complaint = (
        f"errors or infinities ({listed(errors)}) were read as missing, {sum(errors.values()):,} in all"
    )
    return [_notice("error_cells", column, complaint)]


def _why_not_values(column: Column, survey: Survey) -> list[Notice]:
    """Why a column that is nearly numbers or dates is neither."""
    kept = f"so the column was read as {column.type}."
    if _nearly_all(survey.dates, survey) and (stray := survey.dates.first_misfit.get(column.day_first)):
        complaint = f"{_cell(stray)} is not a date like the others, {kept} {_mend(stray)}"
        return [_notice("mostly_dates", column, complaint)]
    if not _nearly_all(survey.numbers, survey) or (survey.code and not _has_fractions(survey)):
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
    if long_id := _long_id(survey):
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
