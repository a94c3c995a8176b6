"""Gather the statistics of a column's raw cells, from which its type is inferred."""

import re
from collections import Counter
from collections.abc import Callable, Collection
from copy import copy
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any, Generic, NamedTuple, Self, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from oddsmith.tabular.schema import PADDING, Column, DecimalMark, normalise
from oddsmith.tabular.values.arrays import ISO_DATE, iso_dates, level_counts, to_strings, without_spellings
from oddsmith.tabular.values.cells import is_marker, marker_numbers
from oddsmith.tabular.values.dates import ParsedDate, is_future, is_midnight, parse_date
from oddsmith.tabular.values.missing import NA_VALUES
from oddsmith.tabular.values.numbers import (
    ParsedNumber,
    has_attached_unit,
    is_code,
    is_too_long,
    parse_number,
)
from oddsmith.tabular.values.plain_numbers import MAY_BE_CODE, PlainBlock, plain_floats, read_plain
from oddsmith.tabular.values.spread import Spread

Convention = TypeVar("Convention")

_LONGEST_NA_VALUE = max(map(len, NA_VALUES))
_ENOUGH_WORDS = 1000
_MOST_FAILURES = 1000
_DAY_MICROSECONDS = 86_400_000_000
_EXAMPLES_KEPT = 20
_MOST_COUNTED_CHARACTERS = 4 * 2**20


class ExampleCell(NamedTuple):
    """An ExampleCell is a cell that a warning quotes, with its row, counted from 1."""

    row: int
    text: str


class ScannedCells(NamedTuple):
    """ScannedCells holds what one block shows of a column, which `ColumnStats.merge` adds to the rest.

    `cells` are the block's cells in the form that is kept: floats if they were `plain` numbers, and
    dictionary-encoded if their spellings have `counts`, so that nothing is parsed or hashed twice.
    """

    cells: pa.Array
    plain: PlainBlock | None = None
    counts: NDArray[np.intp] | None = None
    has_times: bool | None = None
    """If the cells are all ISO dates, `has_times` says whether any is not midnight."""


class ValueCounts:
    """ValueCounts counts spellings in order of first appearance, and takes no new ones once it is full."""

    def __init__(self, capacity: int) -> None:
        self.counts: dict[str, int] = {}
        self.full = False
        self._capacity = capacity
        self._characters = 0

    def add(self, spelling: str, count: int) -> None:
        if spelling in self.counts:
            self.counts[spelling] += count
        elif len(self.counts) < self._capacity and self._characters < _MOST_COUNTED_CHARACTERS:
            self.counts[spelling] = count
            self._characters += len(spelling)
        else:
            self.full = True

    def without(self, spellings: Collection[str]) -> Self:
        """Return these counts without some spellings, which are compared after trimming."""
        if not spellings:
            return self
        others = copy(self)
        others.counts = {text: n for text, n in self.counts.items() if text.strip(PADDING) not in spellings}
        return others


@dataclass
class ParseCounts(Generic[Convention]):
    """ParseCounts counts the cells that parse under each of two conventions.

    The conventions are a decimal point and a decimal comma, or the month first and the day first.
    """

    conventions: tuple[Convention, Convention]
    parsed: int = 0
    """`parsed` counts the cells that parse under at least one of the conventions."""
    parsed_under: Counter[Convention] = field(default_factory=Counter)
    first_failure: dict[Convention, ExampleCell] = field(default_factory=dict)
    ambiguous: str | None = None
    """`ambiguous` is the first cell that parses under both conventions, with different meanings."""
    failures: ValueCounts = field(default_factory=lambda: ValueCounts(_MOST_FAILURES))
    """`failures` counts the trimmed cells that parse under neither convention."""

    def add(self, text: str, valid: list[Convention], count: int, example: Callable[[], ExampleCell]) -> None:
        """Add `count` cells of one `text`, which parses under the `valid` conventions.

        `example` finds such a cell's row. It is called only when needed, since it must search.
        """
        if valid:
            self.parsed += count
        else:
            self.failures.add(text, count)
        for convention in self.conventions:
            if convention in valid:
                self.parsed_under[convention] += count
            elif convention not in self.first_failure:
                self.first_failure[convention] = example()

    def add_to_both(self, count: int) -> None:
        self.parsed += count
        for convention in self.conventions:
            self.parsed_under[convention] += count

    @property
    def majority(self) -> Convention | None:
        """Return the convention under which more cells parse, or None for a tie."""
        first, second = self.conventions
        if self.parsed_under[first] == self.parsed_under[second]:
            return None
        return first if self.parsed_under[first] > self.parsed_under[second] else second

    @property
    def convention_matters(self) -> bool:
        """Say whether some cell parses under one convention only, or differently under the two."""
        return self.ambiguous is not None or self.majority is not None


@dataclass
class _CalendarStats:
    """_CalendarStats records what a column's dates show of their order, their zones and their century."""

    days: dict[bool, set[int]] = field(default_factory=lambda: {False: set(), True: set()})
    """`days` maps `day_first` to the days of the month that the dates have in that order."""
    years: set[int] = field(default_factory=set)
    has_future_years: bool = False
    """A date with a year of two digits lies in the future."""
    zoned: bool = False
    has_offsets: bool = False
    has_times: bool = False
    """A cell's time is not midnight in its own zone."""

    def add(self, date: ParsedDate) -> None:
        for day_first, days in self.days.items():
            days.add(date.preferring(day_first).day)
        timestamp = date.preferring(day_first=True)
        self.years.add(timestamp.year)
        self.has_future_years |= date.has_short_year and is_future(timestamp)
        self.zoned |= date.zoned
        self.has_offsets |= bool(date.offset)
        self.has_times |= not is_midnight(timestamp + date.offset)

    @property
    def holds_local_days(self) -> bool:
        return self.has_offsets and not self.has_times

    @property
    def order_of_month_starts(self) -> bool | None:
        """Return `day_first` for the order that makes every date the first of a month, or else None.

        The other order makes them days of January. Within one year, it takes all twelve months to rule that
        out.
        """
        for day_first, days in self.days.items():
            months = len(self.days[not day_first])
            if days == {1} and (months == 12 or (months > 1 and len(self.years) > 1)):
                return day_first
        return None


class ColumnStats:
    """ColumnStats holds all that has been seen of one of a file's columns.

    Any thread may `scan` a block, which is most of the work. One thread must `merge` the scans, in order.

    Unless `as_strings` is set, a block of nothing but numbers or dates takes a fast path: its values are not
    counted, and plain numbers become floats at once. `used_fast_path` tells whether that happened, so that
    the column can be read again if it turns out to be something else.
    """

    def __init__(self, template: Column, *, as_strings: bool, capacity: int) -> None:
        self.template = template
        """The template holds the reading rules that the upload's options give the column."""
        self._as_strings = as_strings
        self.used_fast_path = False
        self.marks_assumed: set[DecimalMark] = set()
        """`marks_assumed` holds the decimal marks with which the fast path has read numbers."""
        self.filled = 0
        """`filled` counts the cells that are neither empty nor one of the user's missing-value markers."""
        self.na_counts: Counter[str] = Counter()
        self.numbers: ParseCounts[DecimalMark] = ParseCounts((".", ","))
        self.dates: ParseCounts[bool] = ParseCounts((False, True))
        """A date's convention is True if its day comes first."""
        self.spreads: dict[DecimalMark, Spread] = {".": Spread(), ",": Spread()}
        """`spreads` summarises the numbers under each decimal mark, but not the user's missing ones."""
        self.separators: set[str] = set()
        self.units: dict[str, str] = {}
        """`units` maps each unit to the first cell that has it."""
        self.with_attached_unit = self.with_spaced_unit = self.small_percents = 0
        self.has_fractions = False
        """The column has a number that is not whole. Cells read by the fast path are not checked."""
        self.code: ExampleCell | None = None
        self._too_long: ExampleCell | None = None
        self.calendar = _CalendarStats()
        self.value_counts = ValueCounts(capacity)
        self._nested_examples: list[Any] = []
        self._words = 0
        """`_words` counts the cells that are neither a number, a date nor an NA value."""

    @property
    def values(self) -> int:
        """Count the filled cells that are not NA values, which would have to parse as numbers or dates."""
        return self.filled - self.na_counts.total()

    @property
    def examples(self) -> list[Any]:
        """Return a few of the first cells: distinct strings, or lists if the format has lists of its own."""
        return self._nested_examples or list(islice(self.value_counts.counts, _EXAMPLES_KEPT))

    @property
    def has_marks(self) -> bool:
        """Say whether any of the column's numbers has a point or a comma."""
        return bool(self.separators or self.marks_assumed)

    @property
    def long_id(self) -> ExampleCell | None:
        """Return a cell that a float would round, if all the column's numbers are whole."""
        return None if self.has_marks else self._too_long

    @property
    def largest(self) -> float:
        """Return the greatest absolute value of the numbers."""
        return self.spreads["."].largest

    @property
    def number_type(self) -> pa.DataType | None:
        """Return the type of number that a reader may parse further cells to, or None if their text matters.

        Floats tell nothing of a decimal mark, so they are offered only once it is known to be a point.
        """
        is_plain = self.used_fast_path and self.numbers.parsed == self.filled and self.largest < MAY_BE_CODE
        if not is_plain or self.separators or self.units or self.template.missing_markers:
            return None
        if not self.marks_assumed:
            return pa.int64()
        return pa.float64() if self.marks_assumed == {"."} and self.numbers.majority == "." else None

    def has_misread(self, column: Column) -> bool:
        """Say whether the fast path assumed another type or decimal mark than this column has."""
        if column.type == "number":
            return bool(self.marks_assumed - {column.decimal})
        return self.used_fast_path and (column.type != "date" or self.numbers.parsed > 0)

    def scan(self, cells: pa.Array) -> ScannedCells:
        """Examine a block of strings, floats or lists. This changes nothing, and needs no other block."""
        if cells.null_count == len(cells):
            return ScannedCells(pa.nulls(len(cells), pa.string()))
        if pa.types.is_nested(cells.type):
            return ScannedCells(cells)
        if pa.types.is_floating(cells.type):
            if not self._as_strings and (plain := plain_floats(cells)):
                return self._scan_plain(plain)
            cells = to_strings(cells)
        cells = without_spellings(cells, self.template.missing_markers)
        if cells.null_count == len(cells):  # The fast path would type an all-null block as floats.
            return ScannedCells(cells)
        if not self._as_strings:
            if plain := read_plain(cells):
                return self._scan_plain(plain)
            may_be_dates = re.match(ISO_DATE, cells[0].as_py() or "1970-01-01")
            if may_be_dates and (dates := iso_dates(cells)) is not None:
                times = dates.drop_null().cast(pa.int64()).to_numpy() % _DAY_MICROSECONDS
                return ScannedCells(cells, has_times=bool(times.any()))
        encoded = cells.dictionary_encode()
        return ScannedCells(encoded, counts=level_counts(encoded))

    def _scan_plain(self, plain: PlainBlock) -> ScannedCells:
        if self.template.missing_markers:
            plain = plain._replace(
                spread=self._spread(plain.values.drop_null().to_numpy(), plain.mark or ".")
            )
        return ScannedCells(plain.values, plain)

    def _spread(self, numbers: NDArray[np.float64], mark: DecimalMark) -> Spread:
        markers = marker_numbers(self.template.missing_markers, mark)
        return Spread.of(numbers[~np.isin(numbers, list(markers))] if markers else numbers)

    def merge(self, scanned: ScannedCells, first_row: int) -> None:
        """Add the scan of the block that starts at `first_row`, counted from 0."""
        cells = scanned.cells
        count = len(cells) - cells.null_count
        if scanned.plain:
            self._add_plain(scanned.plain, count, first_row)
        elif scanned.counts is not None:
            self._add_distinct(cells, scanned.counts.tolist(), first_row)
        elif scanned.has_times is not None:
            self.calendar.has_times |= scanned.has_times
            self.used_fast_path = True
            self.filled += count
            self.dates.add_to_both(count)
        elif count:
            self.filled += count
            self._nested_examples = self._nested_examples or cells.drop_null()[:_EXAMPLES_KEPT].to_pylist()

    def _add_plain(self, plain: PlainBlock, count: int, first_row: int) -> None:
        # Cells that a reader parsed straight to floats no longer show the points that they had.
        had_points = pa.types.is_floating(plain.cells.type) and self.number_type == pa.float64()
        mark = "." if had_points else plain.mark
        self.used_fast_path = True
        self.filled += count + sum(plain.na_counts.values())
        if plain.na_counts:
            self.na_counts.update(plain.na_counts)
        self.spreads = {each: before.merged(plain.spread) for each, before in self.spreads.items()}
        if mark is None:
            self.numbers.add_to_both(count)
            return
        self.marks_assumed.add(mark)
        # Once the mark is known, looking for more cells that prove it would only cost time.
        row, proven = (0, True) if self.numbers.majority == mark else plain.first_with_mark()
        if proven:
            self.numbers.add("", [mark], count, partial(_example, plain.cells, row, first_row))
        else:
            self.numbers.add_to_both(count)
            self.numbers.ambiguous = self.numbers.ambiguous or plain.cells[row].as_py()

    def _add_distinct(self, cells: pa.DictionaryArray, counts: list[int], first_row: int) -> None:
        spellings = cells.dictionary.to_pylist()
        numbers: list[tuple[ParsedNumber, int]] = []

        def locate(spelling: str) -> ExampleCell:
            return _example(cells, pc.index(cells.indices, spellings.index(spelling)).as_py(), first_row)

        filled = [
            (spelling, count)
            for spelling, count in zip(spellings, counts, strict=True)
            if spelling.strip(PADDING) and not is_marker(self.template, spelling)
        ]
        for spelling, count in filled:
            self.filled += count
            text = spelling.strip(PADDING)
            if len(text) <= _LONGEST_NA_VALUE and normalise(text) in NA_VALUES:
                self.na_counts[text] += count
            elif self._is_surely_words:
                # By now the column can be neither numbers nor dates, so parsing would only cost time.
                self._words += count
            elif number := self._add_value(text, count, partial(locate, spelling)):
                numbers.append((number, count))
        for mark, before in self.spreads.items() if numbers else ():
            values = np.repeat([each.preferring(mark) for each, _ in numbers], [n for _, n in numbers])
            self.spreads[mark] = before.merged(self._spread(values, mark))
        only_values = not self._words and (self.numbers.parsed or self.dates.parsed)
        if only_values and not (self._as_strings or self.code or self._too_long):
            self.used_fast_path = True
            return
        for spelling, count in filled:
            self.value_counts.add(spelling, count)

    @property
    def _is_surely_words(self) -> bool:
        are_many = self._words > _ENOUGH_WORDS + self.numbers.parsed + self.dates.parsed
        return are_many and self.numbers.failures.full

    def _add_value(self, text: str, count: int, example: Callable[[], ExampleCell]) -> ParsedNumber | None:
        """Count the cells of one text as numbers, dates or words. Return its number, if it is one."""
        number = None if text in self.numbers.failures.counts else parse_number(text)
        date = None if number or text in self.dates.failures.counts else parse_date(text)
        marks = [mark for mark in self.numbers.conventions if number and number.value(mark) is not None]
        orders = [order for order in self.dates.conventions if date and date.value(order)]
        self.numbers.add(text, marks, count, example)
        self.dates.add(text, orders, count, example)
        if number:
            self._add_number(number, text, count, example)
        elif date:
            self.calendar.add(date)
            if date.ambiguous and not self.dates.ambiguous:
                self.dates.ambiguous = text
        else:
            self._words += count
        return number

    def _add_number(
        self, number: ParsedNumber, text: str, count: int, example: Callable[[], ExampleCell]
    ) -> None:
        self.separators.update(mark for mark in ".," if mark in number.digits)
        if number.ambiguous and not self.numbers.ambiguous:
            self.numbers.ambiguous = text
        value = number.preferring(".")
        self.has_fractions |= not value.is_integer()
        if number.unit:
            self.units.setdefault(number.unit, text)
            if has_attached_unit(text, number):
                self.with_attached_unit += count
            else:
                self.with_spaced_unit += count
            self.small_percents += count if number.unit == "%" and 0 < abs(value) < 1 else 0
        if not self.code and is_code(text):
            self.code = example()
        if not self._too_long and is_too_long(text):
            self._too_long = example()


def _example(cells: pa.Array, row: int, first_row: int) -> ExampleCell:
    return ExampleCell(first_row + row + 1, cells[row].as_py().strip(PADDING))
