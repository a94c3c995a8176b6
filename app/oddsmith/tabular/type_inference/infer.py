"""Infer each column's type and reading rules from its statistics."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

from oddsmith.errors import DataWarning
from oddsmith.tabular.column_types.date import unknown_date_order
from oddsmith.tabular.column_types.registry import type_of
from oddsmith.tabular.column_types.vector import undeclared_vectors
from oddsmith.tabular.formats.base import RawTable
from oddsmith.tabular.names import is_birth_name
from oddsmith.tabular.options import ReadOptions
from oddsmith.tabular.schema import Column, ColumnTypeName, Place, normalise
from oddsmith.tabular.type_inference import column_warnings as warn
from oddsmith.tabular.type_inference.column_stats import ColumnStats, ValueCounts
from oddsmith.tabular.type_inference.file_locale import (
    DateOrderChoice,
    DecimalChoice,
    FileLocale,
    infer_locale,
)
from oddsmith.tabular.type_inference.levels import (
    has_no_type_yet,
    is_text,
    levels_spelt_like_na,
    merge_levels,
    numerals,
    tells_ids_apart,
    without_point_zero,
)
from oddsmith.tabular.type_inference.value_types import (
    ChosenType,
    continued_type,
    is_named_as_codes,
    value_type,
)
from oddsmith.tabular.values.cells import is_marker
from oddsmith.tabular.values.missing import INFINITIES, is_na_level

_MOST_NA_SPELLINGS = 20
_MOST_MERGED_LEVELS = 200


@dataclass(frozen=True)
class InferredColumn:
    """An InferredColumn holds a column's rules, with the statistics and the warnings that go with them."""

    position: int
    """This is the column's position in the file, from 0."""
    column: Column
    stats: ColumnStats
    warnings: list[DataWarning]
    replacements: dict[str, str] = field(default_factory=dict)
    """This maps each rarer spelling of a level to its most common one."""
    placeholder: str | None = None
    """This cell may stand for a missing value, but was kept."""

    @property
    def must_be_read_again(self) -> bool:
        """Say whether the first pass's fast path took the column for something that it is not."""
        if self.column.type == "number":
            return bool(self.stats.marks_assumed - {self.column.decimal})
        if self.column.type == "date":
            return self.stats.used_fast_path and self.stats.numbers.parsed > 0
        return self.stats.used_fast_path


def infer_columns(
    names: dict[int, str],
    all_stats: Sequence[ColumnStats],
    row_count: int,
    source: RawTable,
    options: ReadOptions,
) -> list[InferredColumn]:
    """Infer the rules of the columns in `names`, which maps their positions in the file to their names."""
    locale = infer_locale(all_stats, source.read_as.get("delimiter"), options)
    asked: dict[str, ColumnTypeName] = {
        name: "category"
        for position, name in names.items()
        if position in source.categories and options.earlier.column(name) is None
    }
    asked |= options.types_of(list(names.values()))
    is_headerless = not any(source.names)
    inferred = []
    for position, name in names.items():
        place = Place(source.margin + position + 1, source.margin + len(all_stats), len(names))
        column = replace(
            all_stats[position].template,
            name=name,
            place=place if is_headerless else None,
            sparse=source.is_sparse,
            declared_strings=source.declared.get(position) in ("string", "category"),
            type_given=name in asked,
        )
        inference = _Inference(position, all_stats[position], row_count, source, locale, name)
        inferred.append(inference.run(column, asked.get(name)))
    return inferred


def holds_days(column: Column) -> bool:
    """Say whether a stored column of dates has no times of day.

    Earlier releases did not record that, so their columns are judged by the earliest and the latest date.
    """
    ends = (column.profile.earliest, column.profile.latest) if column.profile else ()
    return column.local_days or not any("T" in (end or "") for end in ends)


class _Inference:
    """An _Inference settles the type and the rules of one column."""

    def __init__(
        self,
        position: int,
        stats: ColumnStats,
        row_count: int,
        source: RawTable,
        locale: FileLocale,
        name: str,
    ) -> None:
        self._position, self._stats, self._source, self._locale = position, stats, source, locale
        self._options = locale.options
        self._empty = ("",) if stats.filled < row_count else ()
        earlier = self._options.earlier.column(name)
        self._earlier = None if earlier is None or has_no_type_yet(earlier) else earlier
        has_our_point = position in source.decimal_point_columns
        self._decimal = DecimalChoice(".") if has_our_point else locale.decimal_of(stats, earlier)
        stated = source.day_first.get(position)
        self._order = locale.order_of(stats, earlier) if stated is None else DateOrderChoice(stated)

    def run(self, column: Column, asked: ColumnTypeName | None) -> InferredColumn:
        column = replace(column, decimal=self._decimal.mark, day_first=self._order.day_first)
        chosen = ChosenType(asked, {}) if asked else self._choose(column)
        if chosen is None:
            column = replace(column, type="text" if is_text(self._stats.value_counts) else "category")
            warnings = warn.nearly_typed_warnings(column, self._stats) + undeclared_vectors(
                column, self._stats.examples
            )
            return self._strings(column, warnings)
        column = replace(column, type=chosen.type, missing_markers=(*column.missing_markers, *chosen.strays))
        stray_warnings = warn.strays_warning(column, chosen.strays)
        if column.type == "date" and self._order.guessed:
            if asked or (self._earlier and self._earlier.type == "date"):
                raise unknown_date_order(column.name, self._stats.dates.ambiguous)
            column = replace(column, type="category", undecided_dates=True)
            return self._strings(column, [warn.undecided_dates_warning(column, self._stats), *stray_warnings])
        if column.type in ("category", "text"):
            return self._strings(column, [])
        if column.type not in ("number", "date"):
            return self._result(type_of(column).with_rules(column, self._stats.examples, self._earlier), [])
        column = replace(column, blanks=(*self._na_spellings(), *chosen.strays, *self._empty))
        inferred = self._numbers(column) if column.type == "number" else self._dates(column)
        return replace(inferred, warnings=stray_warnings + inferred.warnings)

    def _choose(self, column: Column) -> ChosenType | None:
        """Choose a type that the user did not give. Return None if it is either a category or a text."""
        earlier, stats, declared = self._earlier, self._stats, self._source.declared.get(self._position)
        if earlier and earlier.undecided_dates:
            found = value_type(column, stats)
            shows_order = stats.dates.convention_matters or self._options.date_order
            return found if found and found.type == "date" and shows_order else ChosenType("category", {})
        if earlier:
            is_values = earlier.type in ("number", "date")
            return continued_type(column, stats, earlier) if is_values else ChosenType(earlier.type, {})
        if declared in (None, "string") or (declared == "number" and is_named_as_codes(column, stats)):
            return value_type(column, stats)
        return ChosenType(declared, {})

    def _numbers(self, column: Column) -> InferredColumn:
        stats, fractions = self._stats, self._position in self._source.fractions
        unit = None if fractions else next(iter(stats.units), None)
        column = replace(
            column,
            guessed=self._decimal.guessed,
            fractions=fractions,
            unit=unit,
            grouped=bool(stats.separators - {column.decimal}),
            takes_booleans=self._earlier is not None and self._earlier.takes_booleans,
            small_percents=stats.small_percents / stats.numbers.parsed if unit == "%" else None,
        )
        rounded = warn.rounding_warnings(column, stats) if self._earlier else []
        return self._result(column, warn.number_warnings(column, stats, self._locale) + rounded)

    def _dates(self, column: Column) -> InferredColumn:
        stats, earlier, literal = self._stats, self._earlier, self._options.literal
        is_given = self._options.date_order or self._position in self._source.day_first
        if earlier and earlier.type == "date":
            local_days, in_past = holds_days(earlier), earlier.in_past
        else:
            local_days, in_past = not stats.calendar.has_times, is_birth_name(column.name)
        column = replace(
            column,
            guessed=self._order.by_months,
            order_unknown=not (is_given or stats.dates.convention_matters),
            local_days=local_days and not literal,
            in_past=in_past and not literal,
        )
        has_local_days = column.local_days and stats.calendar.holds_local_days
        column = replace(
            column, moved_dates=has_local_days or (column.in_past and stats.calendar.has_future_years)
        )
        return self._result(column, warn.date_warnings(column, stats, self._order))

    def _strings(self, column: Column, warnings: list[DataWarning]) -> InferredColumn:
        """Settle what is missing in a column of levels or texts."""
        stats, earlier, levels = self._stats, self._earlier, self._stats.value_counts
        if earlier and earlier.type in ("category", "text"):
            is_na_missing, kept_as_levels = earlier.na_is_missing, []
        else:
            is_na_missing, kept_as_levels = not self._source.keeps_na, levels_spelt_like_na(levels)
        in_doubt = [
            text for text in kept_as_levels if text in stats.na_counts and text not in column.not_missing
        ]
        placeholder = in_doubt[0] if in_doubt and is_na_missing else None
        column = replace(
            column, na_is_missing=is_na_missing, not_missing=(*column.not_missing, *kept_as_levels)
        )
        suspects = {text: count for text, count in levels.counts.items() if is_na_level(text)}
        blanks = {text: n for text, n in (suspects | stats.na_counts).items() if is_marker(column, text)}
        column = replace(column, blanks=(*blanks, *self._empty))
        warnings = warnings + warn.blanks_warning(column, blanks)
        warnings += [warn.placeholder_warning(column, placeholder)] if placeholder else []
        inferred = replace(self._result(column, warnings), placeholder=placeholder)
        return (
            inferred if column.type == "text" else self._with_levels_merged(inferred, levels.without(blanks))
        )

    def _with_levels_merged(self, inferred: InferredColumn, levels: ValueCounts) -> InferredColumn:
        column = inferred.column
        if self._position in self._source.case_sensitive:
            column = replace(column, case_sensitive=True)
        replacements, warnings = merge_levels(column, levels, self._earlier)
        is_unasked = self._options.case_sensitive is None and not column.case_sensitive
        if replacements and is_unasked and tells_ids_apart(column, levels, self._earlier):
            warnings, column = (
                [warn.ids_apart_warning(column, replacements)],
                replace(column, case_sensitive=True),
            )
            replacements, _ = merge_levels(column, levels, self._earlier)
        respelt = (pair for pair in replacements.items() if normalise(pair[0]) != normalise(pair[1]))
        column = replace(
            column,
            merged=bool(replacements) and not column.case_sensitive,
            merged_levels=tuple(islice(respelt, _MOST_MERGED_LEVELS)),
        )
        if is_named_as_codes(column, self._stats) and not (column.type_given or column.declared_strings):
            replacements |= without_point_zero(levels)
        column = replace(column, numerals=numerals(column, levels, replacements))
        return replace(
            inferred, column=column, warnings=inferred.warnings + warnings, replacements=replacements
        )

    def _na_spellings(self) -> list[str]:
        """List the column's NA values, with the infinities first so that they survive the cut.

        A row to predict may hold an infinity only if `Column.blanks` lists one.
        """
        spellings = sorted(self._stats.na_counts, key=lambda text: (normalise(text) not in INFINITIES, text))
        return spellings[:_MOST_NA_SPELLINGS]

    def _result(self, column: Column, warnings: list[DataWarning]) -> InferredColumn:
        return InferredColumn(self._position, column, self._stats, warnings)
