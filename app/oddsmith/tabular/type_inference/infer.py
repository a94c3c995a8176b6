"""Infers each column's type and reading rules from its statistics."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from oddsmith.errors import Notice
from oddsmith.tabular.formats.source import DeclaredType, Source
from oddsmith.tabular.options import ReadOptions
from oddsmith.tabular.schema import Column, ColumnType, Place, normalise
from oddsmith.tabular.type_inference.column_stats import ColumnStats
from oddsmith.tabular.type_inference.column_warnings import (
    date_warnings,
    error_cell_warnings,
    mixed_type_warnings,
    number_warnings,
    rounding_warnings,
)
from oddsmith.tabular.type_inference.file_locale import DecimalChoice, FileLocale, infer_locale
from oddsmith.tabular.type_inference.levels import is_text, merge_levels, numerals
from oddsmith.tabular.type_inference.vectors import dimensions_of, undeclared_vectors
from oddsmith.tabular.values.numbers import INFINITIES

_MOST_NA_SPELLINGS = 20


@dataclass(frozen=True)
class InferredColumn:
    position: int
    """The column's position in the file, from 0."""
    column: Column
    stats: ColumnStats
    warnings: list[Notice]
    replacements: dict[str, str] = field(default_factory=dict)
    """The spellings of a level that give way to its most common one."""

    @property
    def must_be_read_again(self) -> bool:
        """Whether the fast path took the column for something that it is not."""
        if self.column.type == "number":
            return bool(self.stats.marks_assumed - {self.column.decimal})
        if self.column.type == "date":
            return self.stats.used_fast_path and self.stats.numbers.parsed > 0
        return self.stats.used_fast_path


def infer_columns(
    names: dict[int, str],
    all_stats: Sequence[ColumnStats],
    row_count: int,
    source: Source,
    options: ReadOptions,
) -> list[InferredColumn]:
    """`names` holds the columns to keep, by their position in the file."""
    locale = infer_locale(all_stats, source.read_as.get("delimiter"), options)
    asked = options.types_of(list(names.values()))
    is_headerless = not any(source.names)
    inferred = []
    for position, name in names.items():
        place = Place(source.margin + position + 1, source.margin + len(all_stats), len(names))
        like = options.precedent.column(name)
        keeps_case = options.case_sensitive or position in source.case_sensitive
        column = replace(
            options.column_template,
            name=name,
            case_sensitive=like.case_sensitive if like else keeps_case,
            takes_booleans=like is not None and like.takes_booleans,
            place=place if is_headerless else None,
            sparse=source.is_sparse,
            declared_strings=source.declared.get(position) in ("string", "category"),
        )
        declared = asked.get(name) or source.declared.get(position)
        inferred.append(_infer(position, column, declared, all_stats[position], row_count, source, locale))
    return inferred


def _infer(
    position: int,
    column: Column,
    declared: DeclaredType | None,
    stats: ColumnStats,
    row_count: int,
    source: Source,
    locale: FileLocale,
) -> InferredColumn:
    like = locale.options.precedent.column(column.name)
    is_ours = position in source.decimal_point_columns
    decimal = DecimalChoice(".") if is_ours else locale.decimal_of(stats, like)
    order = locale.order_of(stats, like)
    column = replace(column, decimal=decimal.mark, day_first=source.day_first.get(position, order.day_first))
    column = replace(column, type=_column_type(column, stats, declared))
    if column.type == "number":
        fractions = position in source.fractions
        column = replace(
            column,
            blanks=_na_spellings(stats, row_count),
            guessed=decimal.guessed,
            fractions=fractions,
            unit=None if fractions else next(iter(stats.units), None),
            grouped=bool(stats.separators - {column.decimal}),
        )
        rounded = rounding_warnings(column, stats) if like else []
        return InferredColumn(position, column, stats, number_warnings(column, stats, locale) + rounded)
    if column.type == "date":
        is_given = locale.options.date_order or position in source.day_first
        column = replace(
            column,
            blanks=_na_spellings(stats, row_count),
            guessed=order.guessed,
            order_unknown=not (is_given or stats.dates.convention_matters),
        )
        return InferredColumn(position, column, stats, date_warnings(column, stats))
    if column.type == "vector":
        return InferredColumn(
            position, replace(column, dimensions=dimensions_of(column, stats, like)), stats, []
        )
    warnings = [] if declared else mixed_type_warnings(column, stats) + error_cell_warnings(column, stats)
    warnings += undeclared_vectors(column, stats) if declared in (None, "string") else []
    if column.type == "text":
        return InferredColumn(position, column, stats, warnings)
    replacements, level_warnings = merge_levels(column, stats.value_counts)
    column = replace(
        column,
        merged=bool(replacements) and not column.case_sensitive,
        numerals=numerals(column, stats.value_counts, replacements),
    )
    return InferredColumn(position, column, stats, warnings + level_warnings, replacements)


def _column_type(column: Column, stats: ColumnStats, declared: DeclaredType | None) -> ColumnType:
    if declared and declared != "string":
        return declared
    if not declared and stats.values > 0:
        if stats.numbers.parsed_under[column.decimal] == stats.values:
            would_lose_something = stats.code or stats.long_id or len(stats.units) > 1
            if not would_lose_something:
                return "number"
        elif stats.dates.parsed_under[column.day_first] == stats.values:
            return "date"
    return "text" if is_text(stats.value_counts) else "category"


def _na_spellings(stats: ColumnStats, row_count: int) -> tuple[str, ...]:
    """For `Column.blanks`. Infinities come first, since a prediction may have one only if they are listed."""
    spellings = sorted(stats.na_counts, key=lambda text: (normalise(text) not in INFINITIES, text))
    empty = [""] if stats.filled < row_count else []
    return (*spellings[:_MOST_NA_SPELLINGS], *empty)
