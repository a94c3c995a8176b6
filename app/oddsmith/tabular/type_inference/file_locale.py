"""Choose a column's decimal mark and date order, by the options, its own cells or the other columns."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from oddsmith.tabular.options import ReadOptions
from oddsmith.tabular.schema import Column, DecimalMark
from oddsmith.tabular.type_inference.column_stats import ColumnStats, Convention, ParseCounts

_DOTTED_DATE = re.compile(r"\d\d?\.")


class DecimalChoice(NamedTuple):
    mark: DecimalMark
    guessed: bool = False


class DateOrderChoice(NamedTuple):
    day_first: bool
    guessed: bool = False
    """The order is a guess, and some date would be read differently if it were wrong."""
    by_months: bool = False
    """The order was chosen because it makes every date the first of a month."""


@dataclass(frozen=True)
class FileLocale:
    """A FileLocale holds a file's decimal mark and date order, for columns whose cells do not show them."""

    options: ReadOptions
    decimal: DecimalChoice
    order: DateOrderChoice
    has_semicolons: bool

    def decimal_of(self, stats: ColumnStats, earlier: Column | None) -> DecimalChoice:
        """Choose a column's decimal mark. `earlier` is the column that it is appended to, if any."""
        if mark := self.options.decimal or stats.numbers.majority:
            return DecimalChoice(mark)
        if not self.decimal.guessed:
            return self.decimal
        example = stats.numbers.ambiguous or ""
        if earlier and earlier.type == "number":
            has_its_decimals = earlier.decimal in example and not earlier.whole
            if has_its_decimals or (earlier.grouped and earlier.decimal == self.decimal.mark):
                return DecimalChoice(earlier.decimal)
        # With nothing to go by, 1.234 is read with a decimal point, as it most often is.
        return DecimalChoice(self.decimal.mark if "," in example else ".", guessed=bool(example))

    def order_of(self, stats: ColumnStats, earlier: Column | None) -> DateOrderChoice:
        """Choose a column's order of day and month. `earlier` is the column that it is appended to."""
        if self.options.date_order:
            return self.order
        if stats.dates.majority is not None:
            return DateOrderChoice(stats.dates.majority)
        example = stats.dates.ambiguous or ""
        if _DOTTED_DATE.match(example):
            return DateOrderChoice(day_first=True)
        if self.order.guessed and earlier and earlier.type == "date" and not earlier.order_unknown:
            return DateOrderChoice(earlier.day_first)
        if self.order.guessed and (day_first := stats.calendar.order_of_month_starts) is not None:
            return DateOrderChoice(day_first, by_months=True)
        return DateOrderChoice(self.order.day_first, guessed=self.order.guessed and bool(example))


def infer_locale(all_stats: Sequence[ColumnStats], delimiter: object, options: ReadOptions) -> FileLocale:
    marks = {_proven(stats.numbers, stats) for stats in all_stats} - {None}
    orders = {_proven(stats.dates, stats) for stats in all_stats} - {None}
    if options.decimal:
        decimal = DecimalChoice(options.decimal)
    elif marks == {"."}:
        decimal = DecimalChoice(".")
    elif marks == {","}:
        # Between commas, "1,2" may as well be a list of answers.
        decimal = DecimalChoice(",", guessed=delimiter == ",")
    else:
        decimal = DecimalChoice("," if delimiter == ";" else ".", guessed=True)
    if options.date_order:
        order = DateOrderChoice(options.date_order == "dmy")
    elif len(orders) == 1:
        order = DateOrderChoice(orders == {True})
    else:
        order = DateOrderChoice(decimal.mark == "," or delimiter == ";", guessed=True)
    return FileLocale(options, decimal, order, delimiter == ";")


def _proven(counts: ParseCounts[Convention], stats: ColumnStats) -> Convention | None:
    """Return the convention that most of a column's cells follow, but only if every cell parses."""
    return counts.majority if counts.parsed == stats.values else None
