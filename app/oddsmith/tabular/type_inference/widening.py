"""Work out how appended rows change a column's type and reading rules."""

from collections.abc import Iterable
from dataclasses import replace

import pyarrow as pa

from oddsmith.errors import InvalidInputError, quoted
from oddsmith.tabular.schema import Column
from oddsmith.tabular.type_inference.column_stats import ColumnStats
from oddsmith.tabular.type_inference.infer import holds_days
from oddsmith.tabular.type_inference.levels import has_no_type_yet
from oddsmith.tabular.type_inference.value_types import continued_type
from oddsmith.tabular.values.arrays import decoded
from oddsmith.tabular.values.missing import SENTINELS

_NUMERIC = ("number", "date")
_STRINGS = ("category", "text")


def widened_rules(column: Column, new: Column, cells: Iterable[pa.Array]) -> Column:
    """Return the rules by which both the old and the new cells are read.

    `column` is the dataset's column, `new` is the appended one, and `cells` are the new one's chunks.
    """
    if has_no_type_yet(column):
        return _first_type(column, new)
    if column.undecided_dates and new.type == "date" and not new.order_unknown:
        return replace(_in_place_of(column, new), blanks=_union(column.blanks, new.blanks))
    _refuse_another_guess(column, new)
    column = _without_surrounded_sentinels(column, new)
    found = [marker for marker in new.missing_markers if marker in new.blanks and new.type == column.type]
    if column.type in _NUMERIC and new.type in _STRINGS and not has_no_type_yet(new):
        stats = ColumnStats(new, as_strings=True, capacity=1)
        for chunk in cells:
            stats.merge(stats.scan(decoded(chunk).cast(pa.string())), 0)
        kind, strays = continued_type(new, stats, column)
        found += strays
        if kind == "category":
            column = _as_codes(column)
    elif column.type in _NUMERIC and new.type in _STRINGS:
        found += new.top_levels
    if column.type == "date":
        column = replace(column, local_days=holds_days(column))
    largest = (column.profile and column.profile.maximum) or 0
    if column.unit == "%" and column.small_percents is None and largest > 1:
        # An earlier release did not count the small percentages.
        column = replace(column, small_percents=0.0)
    kept = _union(column.not_missing, new.not_missing if new.type == column.type else ())
    return replace(column, missing_markers=_union(column.missing_markers, found), not_missing=kept)


def rules_after_append(column: Column, new: Column | None) -> Column:
    """Return a column's rules once `new` is appended. `new` is None if the new rows lack the column."""
    if new is None:
        return replace(column, blanks=_union(column.blanks, [""]))
    if new.type != column.type:
        return replace(column, blanks=_union(column.blanks, [*new.blanks, ""]))
    if column.order_unknown and not new.order_unknown:
        column = replace(column, order_unknown=False, day_first=new.day_first, guessed=new.guessed)
    # A column of whole numbers takes its decimal mark from the first rows that have decimals.
    if column.whole and not (new.whole or column.grouped):
        column = replace(column, decimal=new.decimal)
    if column.small_percents == 0:
        column = replace(column, small_percents=new.small_percents or 0.0)
    return replace(
        column,
        merged=column.merged or new.merged,
        moved_dates=column.moved_dates or new.moved_dates,
        merged_levels=tuple(dict.fromkeys([*column.merged_levels, *new.merged_levels])),
        blanks=_union(column.blanks, new.blanks),
        numerals=tuple(sorted({*column.numerals, *new.numerals})) if column.numerals else (),
    )


def _first_type(column: Column, new: Column) -> Column:
    """Give a column that has held only missing values or words like "unknown" the type of the new rows."""
    words = column.top_levels
    if words and new.type in _STRINGS:
        return column
    taken = _in_place_of(column, new)
    markers = _union(taken.missing_markers, words)
    return replace(taken, missing_markers=markers, blanks=_union(column.blanks, [*words, *new.blanks]))


def _without_surrounded_sentinels(column: Column, new: Column) -> Column:
    """Stop reading a sentinel such as 99 as missing, if the new rows have numbers above and below it."""
    low, high = new.span or (0, 0)
    real = {
        each
        for each in column.sentinels
        if low < float(each) < high and (high if float(each) > 0 else low) not in SENTINELS
    }
    if not real:
        return column
    markers = tuple(each for each in column.missing_markers if each not in real)
    blanks = (each for each in column.blanks if each not in real)
    return replace(column, missing_markers=markers, blanks=_union(blanks, [""]))


def _in_place_of(column: Column, new: Column) -> Column:
    return replace(new, name=column.name, place=column.place)


def _as_codes(numbers: Column) -> Column:
    profile = numbers.profile and replace(numbers.profile, placeholder=None)
    return replace(numbers, type="category", profile=profile, unit=None, na_is_missing=True, whole=False)


def _refuse_another_guess(column: Column, new: Column) -> None:
    """Refuse new rows whose date order or decimal mark contradicts the one guessed for the earlier rows."""
    if not column.guessed or new.type != column.type or new.guessed:
        return
    if column.type == "date" and not new.order_unknown and new.day_first != column.day_first:
        what, option = "order of day and month", "date_order"
    elif column.type == "number" and (new.grouped or not new.whole) and new.decimal != column.decimal:
        what, option = "decimal mark", "decimal"
    else:
        return
    detail = (
        f"In column {quoted(column.name)}, the {what} of the earlier rows was a guess, and the new rows have "
        f"the other. Upload the earlier rows again with the option {option}, and append to those."
    )
    raise InvalidInputError("column_read_differently", detail)


def _union(first: Iterable[str], second: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys([*first, *second]))
