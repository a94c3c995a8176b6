"""Infer each column's type and reading rules from its statistics."""

from dataclasses import dataclass, field, replace
from itertools import islice

from oddsmith.errors import DataWarning
from oddsmith.tabular.column_types.date import unknown_date_order
from oddsmith.tabular.column_types.registry import type_of
from oddsmith.tabular.column_types.sparse import undeclared_entries
from oddsmith.tabular.column_types.vector import undeclared_vectors
from oddsmith.tabular.formats.base import RawTable
from oddsmith.tabular.name_hints import is_birth_name
from oddsmith.tabular.names import find_name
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
from oddsmith.tabular.type_inference.sentinels import Sentinels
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


@dataclass
class InferredColumn:
    """An InferredColumn holds a column's rules, with the statistics and the warnings that go with them."""

    position: int
    """`position` is the column's index in the file, from 0."""
    column: Column
    stats: ColumnStats
    warnings: list[DataWarning] = field(default_factory=list)
    replacements: dict[str, str] = field(default_factory=dict)
    """`replacements` maps each rarer spelling of a level to its most common one."""
    placeholder: str | None = None
    """A placeholder is a cell that may stand for a missing value, but was kept."""


def infer_columns(
    names: dict[int, str], all_stats: list[ColumnStats], row_count: int, raw: RawTable, options: ReadOptions
) -> list[InferredColumn]:
    """Infer the rules of the columns in `names`, which maps their positions in the file to their names."""
    locale = infer_locale(all_stats, raw.read_as.get("delimiter"), options)
    asked: dict[str, ColumnTypeName] = {
        name: "category"
        for position, name in names.items()
        if position in raw.categories and options.earlier.column(name) is None
    }
    asked |= options.types_of(list(names.values()))
    is_headerless = not any(raw.names)
    may_nest = raw.read_as.get("format") in ("json", "jsonl", "parquet")
    inferred = []
    for position, name in names.items():
        written = raw.names[position]
        place = Place(raw.margin + position + 1, raw.margin + len(all_stats), len(names))
        column = replace(
            all_stats[position].template,
            name=name,
            place=place if is_headerless else None,
            sparse=raw.is_sparse or position == raw.gathered,
            declared_strings=raw.declared.get(position) in ("string", "category"),
            type_given=name in asked,
            written=written if may_nest and "." in written and written != name else None,
        )
        result = InferredColumn(position, column, all_stats[position])
        result.column = _Inference(result, row_count, raw, locale).run(column, asked.get(name))
        inferred.append(result)
    return inferred


def holds_days(column: Column) -> bool:
    """Say whether a stored column of dates has no times of day.

    Earlier releases did not record that, so their columns are judged by the earliest and the latest date.
    """
    ends = (column.profile.earliest, column.profile.latest) if column.profile else ()
    return column.local_days or not any("T" in (end or "") for end in ends)


class _Inference:
    """An _Inference infers one column's type and reading rules, and adds its warnings to `result`."""

    def __init__(self, result: InferredColumn, row_count: int, raw: RawTable, locale: FileLocale) -> None:
        position, stats = result.position, result.stats
        self._result, self._raw, self._locale = result, raw, locale
        self._position, self._stats, self._warnings = position, stats, result.warnings
        self._options = locale.options
        self._empty = ("",) if stats.filled < row_count else ()
        earlier = self._options.earlier.column(result.column.name)
        self._earlier = None if earlier is None or has_no_type_yet(earlier) else earlier
        has_our_point = position in raw.decimal_point_columns
        self._decimal = DecimalChoice(".") if has_our_point else locale.decimal_of(stats, earlier)
        stated = raw.day_first.get(position)
        self._order = locale.order_of(stats, earlier) if stated is None else DateOrderChoice(stated)

    def run(self, column: Column, asked: ColumnTypeName | None) -> Column:
        stats, earlier = self._stats, self._earlier
        column = replace(column, decimal=self._decimal.mark, day_first=self._order.day_first)
        chosen = ChosenType(asked, {}) if asked else self._choose(column)
        if chosen is None:
            column = replace(column, type="text" if is_text(stats.value_counts) else "category")
            self._warnings += warn.nearly_typed_warnings(column, stats)
            self._warnings += undeclared_vectors(column, stats.examples)
            self._warnings += undeclared_entries(column, stats.examples)
            return self._strings(column)
        column = replace(column, type=chosen.type, missing_markers=(*column.missing_markers, *chosen.strays))
        if chosen.strays:
            self._warnings.append(warn.strays_warning(column, chosen.strays))
        if column.type == "date" and self._order.guessed:
            if asked or (earlier and earlier.type == "date"):
                raise unknown_date_order(column.name, stats.dates.ambiguous)
            column = replace(column, type="category", undecided_dates=True)
            self._warnings.insert(0, warn.undecided_dates_warning(column, stats))
        if column.type in ("category", "text"):
            return self._strings(column)
        if column.type not in ("number", "date"):
            return type_of(column).with_rules(column, stats.examples, earlier)
        # Infinities sort first so that `blanks` keeps them. Otherwise a prediction would refuse an infinity.
        na_values = sorted(stats.na_counts, key=lambda text: (normalise(text) not in INFINITIES, text))
        column = replace(column, blanks=(*na_values[:_MOST_NA_SPELLINGS], *chosen.strays, *self._empty))
        return self._numbers(column) if column.type == "number" else self._dates(column)

    def _choose(self, column: Column) -> ChosenType | None:
        """Infer the type when the user gave none. Return None if it is either a category or a text."""
        earlier, stats, declared = self._earlier, self._stats, self._raw.declared.get(self._position)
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

    def _numbers(self, column: Column) -> Column:
        stats, fractions = self._stats, self._position in self._raw.fractions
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
        self._warnings += warn.number_warnings(column, stats, self._locale, self._earlier is not None)
        return self._with_sentinels(column)

    def _with_sentinels(self, column: Column) -> Column:
        """Add the numbers, such as -999, that stand for missing values to a column's rules."""
        spread, earlier = self._stats.spreads[column.decimal], self._options.earlier
        if not spread.sentinels or column.sparse or (earlier.key and find_name(earlier.key, [column.name])):
            return column
        found = Sentinels(column, spread, earlier.column(column.name))
        self._result.placeholder = found.doubtful
        self._warnings += warn.missing_value_warnings(column, found.clear, found.doubtful)
        markers, blanks = (*column.missing_markers, *found.clear), (*found.clear, *column.blanks)
        return replace(column, missing_markers=markers, blanks=blanks)

    def _dates(self, column: Column) -> Column:
        stats, earlier, literal = self._stats, self._earlier, self._options.literal
        is_given = self._options.date_order or self._position in self._raw.day_first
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
        has_past_years = column.in_past and stats.calendar.has_future_years
        self._warnings += warn.date_warnings(column, stats, self._order)
        return replace(column, moved_dates=has_local_days or has_past_years)

    def _strings(self, column: Column) -> Column:
        """Decide which spellings are missing in a category or text, and merge a category's similar levels."""
        stats, earlier, levels = self._stats, self._earlier, self._stats.value_counts
        if earlier and earlier.type in ("category", "text"):
            is_na_missing, kept = earlier.na_is_missing, []
        else:
            is_na_missing, kept = not self._raw.keeps_na, levels_spelt_like_na(levels)
        if is_na_missing:
            in_doubt = (each for each in kept if each in stats.na_counts and each not in column.not_missing)
            self._result.placeholder = next(in_doubt, None)
        column = replace(column, na_is_missing=is_na_missing, not_missing=(*column.not_missing, *kept))
        suspects = {text: count for text, count in levels.counts.items() if is_na_level(text)}
        blanks = {text: n for text, n in (suspects | stats.na_counts).items() if is_marker(column, text)}
        column = replace(column, blanks=(*blanks, *self._empty))
        self._warnings += warn.missing_value_warnings(column, blanks, self._result.placeholder)
        return column if column.type == "text" else self._with_levels_merged(column, levels.without(blanks))

    def _with_levels_merged(self, column: Column, levels: ValueCounts) -> Column:
        if self._position in self._raw.case_sensitive:
            column = replace(column, case_sensitive=True)
        replacements, warnings = merge_levels(column, levels, self._earlier)
        is_unasked = self._options.case_sensitive is None and not column.case_sensitive
        if replacements and is_unasked and tells_ids_apart(column, levels, self._earlier):
            warnings = [warn.ids_apart_warning(column, replacements)]
            column = replace(column, case_sensitive=True)
            replacements, _ = merge_levels(column, levels, self._earlier)
        respelt = (pair for pair in replacements.items() if normalise(pair[0]) != normalise(pair[1]))
        is_merged = bool(replacements) and not column.case_sensitive
        column = replace(column, merged=is_merged, merged_levels=tuple(islice(respelt, _MOST_MERGED_LEVELS)))
        if is_named_as_codes(column, self._stats) and not (column.type_given or column.declared_strings):
            replacements |= without_point_zero(levels)
        self._warnings += warnings
        self._result.replacements = replacements
        return replace(column, numerals=numerals(column, levels, replacements))
