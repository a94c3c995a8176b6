"""Judge whether a table's cells and first rows look like names, units, notes or data."""

import re
from collections.abc import Sequence
from functools import lru_cache
from statistics import median_high

from oddsmith.tabular.schema import PADDING, normalise
from oddsmith.tabular.values.dates import parse_date
from oddsmith.tabular.values.missing import NA_VALUES
from oddsmith.tabular.values.numbers import CURRENCY, MEASURE, has_attached_unit, parse_number

PREVIEW_ROWS = 200
_MOST_COLUMNS = 60
_MOST_ROWS = 20
_NOTE = re.compile(
    r"```|[#*] |\(\d+ rows?\b|(sources?|notes?) ?:|(generated|exported) (on|at|by|from)\b|©", re.IGNORECASE
)
_RULE = re.compile(r"#|\+?[-=]{3,}[-=+]*")
_UNIT = re.compile(
    r"-+|[\[(].*[\])]|[%‰]|°[CF]?|\w{1,4}/\w{1,4}[²³]?|years?|yrs?|days?|hours?|units?"
    rf"|{CURRENCY}|{MEASURE}",
    re.IGNORECASE,
)


class TablePreview:
    """A TablePreview judges whether each of a table's first rows looks like names, units or data.

    The rows must not be blank. In a wide table, only the first and the last columns are looked at.
    """

    def __init__(self, rows: Sequence[Sequence[str]]) -> None:
        width, half = max(map(len, rows)), _MOST_COLUMNS // 2
        positions = range(width) if width <= _MOST_COLUMNS else [*range(half), *range(width - half, width)]
        self.rows = [
            [row[at][:200].strip(PADDING) if at < len(row) else "" for at in positions] for row in rows
        ]
        self.filled = [sum(map(bool, map(str.strip, row))) for row in rows]
        self.comments = [is_comment(row) for row in rows]
        body = self._body()
        self.usual_filled = median_high(self.filled[at] for at in body)
        """`usual_filled` is the number of filled cells in a typical row of data."""
        self.typed_columns = [
            position
            for position in range(len(positions))
            if _holds_values([self.rows[at][position] for at in body])
        ]
        """The typed columns are those that hold numbers or dates."""

    def _body(self) -> list[int]:
        """Return the indices of some rows in the preview's lower half, which are taken for typical data."""
        lower = [at for at in range(len(self.rows) // 2, len(self.rows)) if not self.comments[at]]
        # Lone cells among full rows are notes, and say nothing of the table.
        full = [at for at in lower if self.filled[at] > 1]
        body = full if 3 * len(full) >= len(lower) else lower
        return body[:_MOST_ROWS] or [len(self.rows) - 1]

    def typed_cells(self, at: int) -> list[str]:
        return [cell for position in self.typed_columns if (cell := self.rows[at][position])]

    def recurs(self, at: int) -> bool:
        """Say whether a word of this row appears again further down its column, as data does."""
        words = [(position, cell) for position, cell in enumerate(self.rows[at]) if is_word(cell)]
        return any(below[position] == cell for below in self.rows[at + 1 :] for position, cell in words)

    def is_data(self, at: int) -> bool:
        cells = self.typed_cells(at)
        if any(map(is_number_or_date, cells)):
            # "Exported, 2024-01-31" above the header is no row of the table.
            return self.filled[at] >= self.usual_filled or not self._names_follow(at)
        return not (any(map(is_word, cells)) or self.is_units(at) or self._names_follow(at))

    def is_names(self, at: int) -> bool:
        cells = self.typed_cells(at)
        words = bool(cells) and all(map(is_word, cells)) and not self.is_units(at)
        return words and self.filled[at] >= self.usual_filled and not self.recurs(at)

    def is_units(self, at: int) -> bool:
        row = self.rows[at]
        others = [cell for position, cell in enumerate(row) if cell and position not in self.typed_columns]
        cells = self.typed_cells(at)
        if not cells or any(map(is_number_or_date, cells)) or not all(map(_UNIT.fullmatch, others)):
            return False
        units = sum(_UNIT.fullmatch(cell) is not None for cell in cells)
        return 2 * units >= len(cells) and not self.recurs(at)

    def _names_follow(self, at: int) -> bool:
        later = range(at + 1, min(at + _MOST_ROWS, len(self.rows)))
        return any(self.filled[below] > self.filled[at] and self.is_names(below) for below in later)


def _holds_values(cells: list[str]) -> bool:
    values = sum(map(is_number_or_date, cells))
    return values > 0 and values >= 2 * sum(map(is_word, cells))


def filled_width(row: Sequence[str]) -> int:
    """Count a row's cells up to its last filled one."""
    end = len(row)
    while end and not row[end - 1].strip(PADDING):
        end -= 1
    return end


def is_comment(row: Sequence[str]) -> bool:
    """Say whether a row is a comment, or a line of dashes such as database shells draw."""
    first = row[0].lstrip()
    is_rule = len(row) == 1 and _RULE.fullmatch(first) is not None
    return is_rule or first.startswith(("```", "// ", "# ", "##"))


def is_note(cell: str) -> bool:
    return _NOTE.match(cell.lstrip()) is not None


@lru_cache(maxsize=1024)
def is_number_or_date(cell: str) -> bool:
    if number := parse_number(cell):
        return not has_attached_unit(cell, number)  # "100m" may as well be a column's name.
    return parse_date(cell) is not None


def is_word(cell: str) -> bool:
    """Say whether a cell is neither a number, a date nor an NA value."""
    return not is_number_or_date(cell) and normalise(cell) not in NA_VALUES
