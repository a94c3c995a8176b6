"""Settles each column's type and reading rules from its survey."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from oddsmith.errors import Notice
from oddsmith.tabular.formats.source import Source
from oddsmith.tabular.options import ReadOptions
from oddsmith.tabular.schema import Column, ColumnType, Place, normalise
from oddsmith.tabular.type_inference.column_stats import Survey
from oddsmith.tabular.type_inference.column_warnings import (
    about_dates,
    about_numbers,
    errors_among_words,
    why_not_values,
)
from oddsmith.tabular.type_inference.file_locale import Habits, Mark, find_habits
from oddsmith.tabular.type_inference.levels import is_text, merge_levels, numerals
from oddsmith.tabular.values.numbers import INFINITIES

_MOST_BLANKS = 20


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


def settle(
    names: dict[int, str], surveys: Sequence[Survey], row_count: int, source: Source, options: ReadOptions
) -> list[Settled]:
    """`names` holds the columns to keep, by their place in the file."""
    habits = find_habits(surveys, source.read_as.get("delimiter"), options)
    asked = options.types_of(list(names.values()))
    is_headerless = not any(source.names)
    settled = []
    for position, name in names.items():
        survey, declared = surveys[position], asked.get(name) or source.declared.get(position)
        decimal = Mark(".") if position in source.true_numbers else habits.decimal_of(survey)
        order = habits.order_of(survey)
        place = Place(source.margin + position + 1, source.margin + len(surveys), len(names))
        column = replace(
            options.rules,
            name=name,
            decimal=decimal.sign,
            day_first=source.day_first.get(position, order.day_first),
            case_sensitive=options.case_sensitive or position in source.case_sensitive,
            place=place if is_headerless else None,
            sparse=source.is_sparse,
        )
        kind = _word_type(survey) if declared == "string" else declared or _type(column, survey)
        column = replace(column, type=kind)
        if kind in ("number", "date"):
            blanks = sorted(survey.blanks, key=lambda blank: (normalise(blank) not in INFINITIES, blank))
            blanks = blanks[:_MOST_BLANKS] + ([""] if survey.filled < row_count else [])
            guessed = decimal.guessed if kind == "number" else order.guessed
            fractions = kind == "number" and position in source.fractions
            column = replace(column, blanks=tuple(blanks), guessed=guessed, fractions=fractions)
            settled.append(_value_column(position, column, survey, habits, source))
        else:
            doubts = [] if declared else why_not_values(column, survey) + errors_among_words(column, survey)
            settled.append(_word_column(position, column, survey, doubts))
    return settled


def _type(column: Column, survey: Survey) -> ColumnType:
    if survey.numbers.fits[column.decimal] == survey.values > 0:
        return _word_type(survey) if survey.code or survey.long_id or len(survey.units) > 1 else "number"
    return "date" if survey.dates.fits[column.day_first] == survey.values > 0 else _word_type(survey)


def _word_type(survey: Survey) -> ColumnType:
    return "text" if is_text(survey.tally) else "category"


def _value_column(position: int, column: Column, survey: Survey, habits: Habits, source: Source) -> Settled:
    if column.type == "date":
        is_given = habits.options.date_order or position in source.day_first
        is_known = is_given or survey.dates.ambiguous or survey.dates.verdict is not None
        column = replace(column, order_unknown=not is_known)
        return Settled(position, column, survey, about_dates(column, survey))
    grouped = bool(survey.separators - {column.decimal})
    unit = None if column.fractions else next(iter(survey.units), None)
    column = replace(column, unit=unit, grouped=grouped)
    return Settled(position, column, survey, about_numbers(column, survey, habits))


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
