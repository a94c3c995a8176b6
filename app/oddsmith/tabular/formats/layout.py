"""Finds the header and the first row of data among the first rows of a CSV file or a sheet."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from statistics import median, median_high

from oddsmith.tabular.dates import parse_date
from oddsmith.tabular.numbers import BLANKS, CURRENCY, MEASURE, parse_number
from oddsmith.tabular.options import ReadOptions
from oddsmith.tabular.schema import PADDING, fold

Row = Sequence[str]

SAMPLE_ROWS = 200
_JUDGED_COLUMNS = 60
_MOST_HEADING_ROWS = 50
_UNIT = re.compile(
    rf"-+|[\[(].*[\])]|[%‰]|°[CF]?|\w{{1,4}}/\w{{1,4}}[²³]?|years?|yrs?|days?|hours?|units?|{CURRENCY}|{MEASURE}",
    re.IGNORECASE,
)
_CODE_NAME = re.compile(r"[A-Za-z]{1,8}[_ ]?\d+|[A-Z]{1,2}")


@dataclass(frozen=True)
class Layout:
    """Places among the rows that were given."""

    header: int | None
    data: int


def is_comment(row: Row) -> bool:
    first = row[0].lstrip()
    return first.startswith(("```", "// ")) or (
        first.startswith(("# ", "##")) and not first.startswith("# of ")
    )


def find_layout(rows: Sequence[Row], options: ReadOptions) -> Layout:
    """At least one of `rows` has a filled cell."""
    places = [index for index, row in enumerate(rows) if any(cell.strip(PADDING) for cell in row)]
    if options.skip_rows is not None and options.header is not None:
        return Layout(places[0], places[0] + 1) if options.header else Layout(None, places[0])
    sample = _Sample([rows[index] for index in places])
    top = sample.below_titles() if options.skip_rows is None else 0
    if options.header is False:
        return Layout(None, places[top])
    data = sample.first_data_row(top)
    if data > top:
        header = top if options.skip_rows is not None else sample.best_header(top, data)
        return Layout(places[header], places[sample.below_header(header, data) - 1] + 1)
    if options.header or sample.is_header(top, likely=options.columns is None):
        return Layout(places[top], places[top] + 1)
    return Layout(None, places[top])


@lru_cache(maxsize=1024)
def _is_value(cell: str) -> bool:
    return parse_number(cell) is not None or parse_date(cell) is not None


def _is_word(cell: str) -> bool:
    return not _is_value(cell) and fold(cell) not in BLANKS


class _Sample:
    """The first rows that are not blank, and which of their columns hold numbers or dates."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self._lengths = [len(row) for row in rows]
        self._filled = [sum(map(bool, map(str.strip, row))) for row in rows]
        self._comments = [is_comment(row) for row in rows]
        width = max(self._lengths)
        half = _JUDGED_COLUMNS // 2
        judged = range(width) if width <= _JUDGED_COLUMNS else [*range(half), *range(width - half, width)]
        self._rows = [
            [row[at][:200].strip(PADDING) if at < len(row) else "" for at in judged] for row in rows
        ]
        body = [at for at in range(len(rows) // 2, len(rows)) if not self._comments[at]] or [len(rows) - 1]
        # Lone cells among full rows are titles or notes, and say nothing of the table.
        full = [at for at in body if self._filled[at] > 1]
        body = (full if 3 * len(full) >= len(body) else body)[:20]
        self._usual = median_high(self._filled[at] for at in body)
        self._typed = [
            at for at in range(len(judged)) if _holds_values([self._rows[row][at] for row in body])
        ]

    def below_titles(self) -> int:
        """The first row that is neither a comment nor a title."""
        last = min(len(self._rows) - 1, _MOST_HEADING_ROWS)
        return next((at for at in range(last) if not self._is_title(at)), last)

    def _is_title(self, at: int) -> bool:
        row, below = self._rows[at], self._rows[at + 1]
        if self._comments[at]:
            # numpy writes the header as a comment.
            return not (
                self._filled[at] >= self._usual > 1 and self._is_data(at + 1) and not self._comments[at + 1]
            )
        if self._filled[at] == 1 and self._usual > 1:
            beside_index = self._usual == 2 and not row[0] and bool(self._typed) and self._is_data(at + 1)
            ragged = (
                self._lengths[at] == self._lengths[at + 1] and self._is_data(at + 1) and bool(self._typed)
            )
            return not (
                beside_index or (ragged and (row[0] == "" or _is_value(row[0]))) or _is_value(max(row))
            )
        return not self._typed and self._filled[at] < self._filled[at + 1] and self._is_grouping(row, below)

    def _is_grouping(self, row: Row, below: Row) -> bool:
        """With only words to go by: names with gaps, above a full row whose cells never recur."""
        beside_index = not row[0] and all(row[1:])
        later = self._rows[self._rows.index(list(below)) + 1 :]
        recurs = any(cell and cell == other[at] for other in later for at, cell in enumerate(below))
        repeats = any(len({other[at] for other in later}) <= len(later) / 2 for at in range(len(below)))
        return repeats and not recurs and not beside_index

    def _is_data(self, at: int) -> bool:
        cells = [self._rows[at][column] for column in self._typed]
        if any(map(_is_value, cells)):
            # "Exported, 2024-01-31" above the header is no row of the table.
            return self._filled[at] >= self._usual or not self._names_follow(at)
        return not any(map(_is_word, cells)) and not self._is_units(at) and not self._names_follow(at)

    def _names_follow(self, at: int) -> bool:
        later = range(at + 1, min(at + 15, len(self._rows)))
        return any(self._filled[row] > self._filled[at] and self._is_names(row) for row in later)

    def _is_names(self, at: int) -> bool:
        cells = list(filter(None, (self._rows[at][column] for column in self._typed)))
        words = bool(cells) and all(map(_is_word, cells))
        return words and self._filled[at] >= self._usual and (len(cells) > 1 or self._is_unique(at))

    def _is_unique(self, at: int) -> bool:
        row = self._rows[at]
        return not any(
            cell and cell == other[place] for other in self._rows[at + 1 :] for place, cell in enumerate(row)
        )

    def _is_units(self, at: int) -> bool:
        row = self._rows[at]
        units = [_UNIT.fullmatch(cell) is not None for cell in row if cell]
        beside_values = any(row[column] for column in self._typed)
        return (
            beside_values
            and not any(map(_is_value, row))
            and sum(units) > 0.5 * len(units)
            and all(
                not cell or column in self._typed or _UNIT.fullmatch(cell) for column, cell in enumerate(row)
            )
        )

    def first_data_row(self, top: int) -> int:
        if not self._typed:
            return top
        rows = range(top, min(top + _MOST_HEADING_ROWS, len(self._rows)))
        return next((at for at in rows if self._is_data(at)), top + 1)

    def best_header(self, top: int, data: int) -> int:
        """The fullest of the rows above the data; the first of equals, unless it only groups or codes."""

        def merit(at: int) -> tuple[bool, int, bool, bool]:
            cells = list(filter(None, self._rows[at]))
            coded = len(self._typed) > 1 and sum(
                _CODE_NAME.fullmatch(cell) is not None for cell in cells
            ) > 0.8 * len(cells)
            plausible = at == top or (self._is_names(at) and not self._is_units(at))
            return (
                plausible,
                self._filled[at],
                len(set(cells)) == len(cells) or len(self._typed) < 2,
                not coded,
            )

        return max(range(top, data), key=merit)

    def below_header(self, header: int, data: int) -> int:
        """The first row after any units or second names. One word among numbers is only a bad cell."""
        for at in range(header + 1, min(data, header + 3)):
            words = sum(_is_word(self._rows[at][column]) for column in self._typed)
            if not (self._is_units(at) or (words > 1 and self._is_unique(at))):
                return at
        return min(data, header + 3)

    def is_header(self, at: int, *, likely: bool) -> bool:
        """For a row that is not plainly names above numbers. `likely` decides when nothing else does."""
        row, below = self._rows[at], self._rows[at + 1 :]
        if not below:
            return likely and not all(map(_is_value, filter(None, row)))
        if self._typed:
            return self._has_numbers_for_names(row, below)
        votes = [
            _vote(cell, [other[place] for other in below if other != row] or [cell])
            for place, cell in enumerate(row)
        ]
        return sum(votes) > 0 or (likely and sum(votes) == 0)

    def _has_numbers_for_names(self, row: Row, below: Sequence[Row]) -> bool:
        """Names such as 0, 1, 2 or 2019, 2020."""
        cells = [row[column] for column in self._typed]
        values = [cell for cell in cells if _is_value(cell)]
        if len(set(values)) < len(values):
            return False
        if any(map(_is_word, cells)):
            return (
                self._is_unique(self._rows.index(list(row)))
                or sum(map(_is_word, cells)) > 1
                or _counts_up(values)
            )
        others = ([other[column] for column in self._typed if other[column]] for other in below[:20])
        if sum(map(_counts_up, others)) > 0.2 * len(below[:20]):
            return False
        years = all(re.fullmatch(r"(19|20)\d\d", cell) for cell in values)
        fractions = any("." in below[0][column] for column in self._typed)
        new_words = all(
            cell not in (other[at] for other in below) for at, cell in enumerate(row) if _is_word(cell)
        )
        return (
            _counts_up(values)
            and new_words
            and (years or len(values) > 4 or (values[0] == "0" and fractions))
        )


def _holds_values(cells: list[str]) -> bool:
    values = sum(map(_is_value, cells))
    return values > 0 and values >= 2 * sum(map(_is_word, cells))


def _counts_up(cells: list[str]) -> bool:
    if len(cells) < 2 or not all(cell.isdecimal() for cell in cells):
        return False
    steps = Counter(after - before for before, after in pairwise(map(int, cells)))
    # The middle of a wide table is not looked at, which makes one jump.
    return min(steps) > 0 and steps[1] >= max(len(cells) - 2, 1)


def _vote(cell: str, below: list[str]) -> int:
    """Whether the top cell of a column of words looks like its name (1), its data (-1), or either (0)."""
    if not cell:
        return 0
    if cell in below:
        return -1
    shapes = Counter(re.sub(r"\d+", "0", other) for other in below)
    if re.search(r"\d", cell) and shapes[re.sub(r"\d+", "0", cell)] > len(below) / 2 and len(below) > 2:
        return -1
    if median(len(other.split()) for other in below) >= 4:
        return (
            1
            if len(cell.split()) == 1 and cell.replace("_", "").isalnum()
            else -1
            if len(cell.split()) >= 6 and not cell.endswith("?")
            else 0
        )
    return 1 if len(below) >= 4 and len(set(below)) <= len(below) / 2 else 0
