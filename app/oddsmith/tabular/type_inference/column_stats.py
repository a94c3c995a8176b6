"""The first pass over a column: gathers what its cells could be, so that all of them settle its type."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Generic, NamedTuple, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from oddsmith.tabular.schema import PADDING, Column, DecimalMark, normalise
from oddsmith.tabular.values.arrays import ISO_DATE, iso_dates, null_where, spelled, trimmed
from oddsmith.tabular.values.cells import is_marker
from oddsmith.tabular.values.dates import parse_date
from oddsmith.tabular.values.numbers import BLANKS, WrittenNumber, is_code, is_too_long, parse_number
from oddsmith.tabular.values.plain_numbers import PlainNumbers, plain_floats, read_plain

Convention = TypeVar("Convention")

_LONGEST_BLANK = max(map(len, BLANKS))
_ENOUGH_WORDS = 1000
_TALLY_CHARACTERS = 4 * 2**20


class Example(NamedTuple):
    row: int
    """Counted from 1."""
    text: str


@dataclass
class Evidence(Generic[Convention]):
    """How a column's cells read under two rival conventions, such as a decimal point and a decimal comma."""

    rivals: tuple[Convention, Convention]
    readable: int = 0
    fits: Counter[Convention] = field(default_factory=Counter)
    first_misfit: dict[Convention, Example] = field(default_factory=dict)
    ambiguous: str | None = None
    """The first cell that fits both, with different meanings."""

    def note(self, fitting: list[Convention], count: int, example: Callable[[], Example]) -> None:
        self.readable += count if fitting else 0
        for rival in self.rivals:
            if rival in fitting:
                self.fits[rival] += count
            elif rival not in self.first_misfit:
                self.first_misfit[rival] = example()

    def note_either(self, count: int) -> None:
        self.readable += count
        for rival in self.rivals:
            self.fits[rival] += count

    @property
    def verdict(self) -> Convention | None:
        first, second = self.rivals
        if self.fits[first] == self.fits[second]:
            return None
        return first if self.fits[first] > self.fits[second] else second


class Spellings:
    """Counts spellings in order of first appearance, and takes no new ones once it is full."""

    def __init__(self, capacity: int) -> None:
        self.counts: dict[str, int] = {}
        self.full = False
        self._capacity = capacity
        self._characters = 0

    def add(self, spelling: str, count: int) -> None:
        if spelling in self.counts:
            self.counts[spelling] += count
        elif len(self.counts) < self._capacity and self._characters < _TALLY_CHARACTERS:
            self.counts[spelling] = count
            self._characters += len(spelling)
        else:
            self.full = True


class Survey:
    """All that has been seen of one column.

    Unless `as_written`, a block of nothing but numbers or dates is taken at its word: it is not
    tallied, and plain numbers become floats at once. `took_shortcut` tells whether that happened,
    so that the column can be read again if it turns out to be something else.
    """

    def __init__(self, rules: Column, *, as_written: bool, capacity: int) -> None:
        self._rules = rules
        self._as_written = as_written
        self.took_shortcut = False
        self.marks_assumed: set[DecimalMark] = set()
        self.filled = 0
        """Cells that are neither empty nor one of the user's missing markers."""
        self.characters = 0
        self.blanks: Counter[str] = Counter()
        self.numbers: Evidence[DecimalMark] = Evidence((".", ","))
        self.dates: Evidence[bool] = Evidence((False, True))
        self.sums: dict[DecimalMark, float] = {".": 0.0, ",": 0.0}
        self.separators: set[str] = set()
        self.units: dict[str, str] = {}
        self.code: Example | None = None
        self._too_long: Example | None = None
        self.zoned = False
        self.tally = Spellings(capacity)
        self._words = 0

    @property
    def values(self) -> int:
        """The cells that would have to be numbers, or dates, for the column to be so."""
        return self.filled - self.blanks.total()

    @property
    def has_marks(self) -> bool:
        """Whether any of its numbers has a point or a comma."""
        return bool(self.separators or self.marks_assumed)

    @property
    def long_id(self) -> Example | None:
        """Among whole numbers, one that a float would round."""
        return None if self.has_marks else self._too_long

    def add(self, cells: pa.Array, first_row: int) -> pa.Array:
        """Takes in strings or floats, and returns what to keep of them for the second pass."""
        if cells.null_count == len(cells):
            return pa.nulls(len(cells), pa.string())
        if pa.types.is_floating(cells.type):
            if not self._as_written and (plain := plain_floats(cells)):
                return self._add_plain(plain, first_row)
            cells = spelled(cells)
        if self._rules.missing_markers:
            cells = null_where(pc.is_in(trimmed(cells), pa.array(self._rules.missing_markers)), cells)
        if not self._as_written:
            if plain := read_plain(cells):
                return self._add_plain(plain, first_row)
            if re.match(ISO_DATE, cells[0].as_py() or "1970-01-01") and iso_dates(cells) is not None:
                self._add_iso_dates(cells)
                return cells
        self._add_distinct(cells, first_row)
        return cells

    def _add_plain(self, plain: PlainNumbers, first_row: int) -> pa.Array:
        count = len(plain.values) - plain.values.null_count
        self.took_shortcut = True
        self.filled += count + sum(plain.blanks.values())
        self.blanks.update(plain.blanks)
        self.sums = {mark: before + plain.total for mark, before in self.sums.items()}
        if plain.mark is None:
            self.numbers.note_either(count)
            return plain.values
        self.marks_assumed.add(plain.mark)
        # Once the mark is known, looking for more cells that prove it would only cost time.
        row, proven = (0, True) if self.numbers.verdict == plain.mark else plain.first_with_mark()
        if proven:
            self.numbers.note([plain.mark], count, partial(_example, plain.cells, row, first_row))
        else:
            self.numbers.note_either(count)
            self.numbers.ambiguous = self.numbers.ambiguous or plain.cells[row].as_py()
        return plain.values

    def _add_iso_dates(self, cells: pa.Array) -> None:
        count = len(cells) - cells.null_count
        self.took_shortcut = True
        self.filled += count
        self.dates.note_either(count)

    def _add_distinct(self, cells: pa.Array, first_row: int) -> None:
        def locate(spelling: str) -> Example:
            return _example(cells, pc.index(cells, pa.scalar(spelling, pa.string())).as_py(), first_row)

        counted = pc.value_counts(cells.drop_null())
        filled = [
            (spelling, count)
            for spelling, count in zip(
                counted.field(0).to_pylist(), counted.field(1).to_pylist(), strict=True
            )
            if spelling.strip(PADDING) and not is_marker(self._rules, spelling)
        ]
        words_before = self._words
        for spelling, count in filled:
            self.filled += count
            self.characters += len(spelling) * count
            text = spelling.strip(PADDING)
            if len(text) <= _LONGEST_BLANK and normalise(text) in BLANKS:
                self.blanks[text] += count
            elif self._words > _ENOUGH_WORDS + self.numbers.readable + self.dates.readable:
                self._words += count
            else:
                self._add_value(text, count, partial(locate, spelling))
        only_values = self._words == words_before and (self.numbers.readable or self.dates.readable)
        if only_values and not (self._as_written or self._words or self.code or self._too_long):
            self.took_shortcut = True
            return
        for spelling, count in filled:
            self.tally.add(spelling, count)

    def _add_value(self, text: str, count: int, example: Callable[[], Example]) -> None:
        number = parse_number(text)
        date = None if number else parse_date(text)
        marks = [mark for mark in self.numbers.rivals if number and number.value(mark) is not None]
        self.numbers.note(marks, count, example)
        self.dates.note([order for order in self.dates.rivals if date and date.value(order)], count, example)
        if number:
            self._add_number(number, text, count, example)
        elif date:
            self.zoned |= date.zoned
            if date.ambiguous and not self.dates.ambiguous:
                self.dates.ambiguous = text
        else:
            self._words += count

    def _add_number(
        self, number: WrittenNumber, text: str, count: int, example: Callable[[], Example]
    ) -> None:
        for mark in self.sums:
            self.sums[mark] += number.preferring(mark) * count
        self.separators.update(mark for mark in ".," if mark in number.digits)
        if number.ambiguous and not self.numbers.ambiguous:
            self.numbers.ambiguous = text
        if number.unit:
            self.units.setdefault(number.unit, text)
        if not self.code and is_code(text):
            self.code = example()
        if not self._too_long and is_too_long(text):
            self._too_long = example()


def _example(cells: pa.Array, row: int, first_row: int) -> Example:
    return Example(first_row + row + 1, cells[row].as_py().strip(PADDING))
