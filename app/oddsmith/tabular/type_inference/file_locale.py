"""Which decimal mark and date order a column has: by the options, its own cells, or the file's habits."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from oddsmith.tabular.options import ReadOptions
from oddsmith.tabular.schema import DecimalMark
from oddsmith.tabular.type_inference.column_stats import Convention, Evidence, Survey

_DOTTED_DATE = re.compile(r"\d\d?\.")


class Mark(NamedTuple):
    sign: DecimalMark
    guessed: bool = False


class Order(NamedTuple):
    day_first: bool
    guessed: bool = False


@dataclass(frozen=True)
class Habits:
    """The file's way of writing numbers and dates, for the columns whose own cells leave it open."""

    options: ReadOptions
    decimal: Mark
    order: Order

    def decimal_of(self, survey: Survey) -> Mark:
        if mark := self.options.decimal or survey.numbers.verdict:
            return Mark(mark)
        if not self.decimal.guessed:
            return self.decimal
        # With nothing to go by, 1.234 is what it most often is, even between semicolons.
        example = survey.numbers.ambiguous or ""
        return Mark(self.decimal.sign if "," in example else ".", guessed=bool(example))

    def order_of(self, survey: Survey) -> Order:
        if self.options.date_order:
            return self.order
        if survey.dates.verdict is not None:
            return Order(survey.dates.verdict)
        example = survey.dates.ambiguous or ""
        if _DOTTED_DATE.match(example):
            return Order(day_first=True)
        return Order(self.order.day_first, guessed=self.order.guessed and bool(example))


def find_habits(surveys: Sequence[Survey], delimiter: object, options: ReadOptions) -> Habits:
    marks = {_proven(survey.numbers, survey) for survey in surveys} - {None}
    orders = {_proven(survey.dates, survey) for survey in surveys} - {None}
    if options.decimal:
        decimal = Mark(options.decimal)
    elif marks == {"."}:
        decimal = Mark(".")
    elif marks == {","}:
        # Between commas, "1,2" may as well be a list of answers.
        decimal = Mark(",", guessed=delimiter == ",")
    else:
        decimal = Mark("," if delimiter == ";" else ".", guessed=True)
    if options.date_order:
        order = Order(options.date_order == "dmy")
    elif len(orders) == 1:
        order = Order(orders == {True})
    else:
        order = Order(decimal.sign == "," or delimiter == ";", guessed=True)
    return Habits(options, decimal, order)


def _proven(evidence: Evidence[Convention], survey: Survey) -> Convention | None:
    return evidence.verdict if evidence.readable == survey.values else None
