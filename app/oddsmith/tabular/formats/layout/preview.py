"""The first rows of a CSV file or a sheet, and what each of them looks like."""

import re
from collections.abc import Sequence
from functools import lru_cache
from statistics import median_high

from oddsmith.tabular.schema import PADDING, normalise
from oddsmith.tabular.values.dates import parse_date
from oddsmith.tabular.values.numbers import BLANKS, CURRENCY, MEASURE, parse_number

Row = Sequence[str]

SAMPLE_ROWS = 200
_JUDGED_COLUMNS = 60
_JUDGED_ROWS = 20
_NOTE = re.compile(
    r"```|[#*] |\(\d+ rows?\b|(sources?|notes?) ?:|(generated|exported) (on|at|by|from)\b|©", re.IGNORECASE
)
_RULE = re.compile(r"#|\+?[-=]{3,}[-=+]*")
_UNIT = re.compile(
    r"-+|[\[(].*[\])]|[%‰]|°[CF]?|\w{1,4}/\w{1,4}[²³]?|years?|yrs?|days?|hours?|units?"
    rf"|{CURRENCY}|{MEASURE}",
    re.IGNORECASE,
)


def extent(row: Row) -> int:
    """The number of cells up to the last filled one."""
    end = len(row)
    while end and not row[end - 1].strip(PADDING):
        end -= 1
    return end


def is_comment(row: Row) -> bool:
    """A comment, or a rule such as database shells draw."""
    first = row[0].lstrip()
    is_rule = len(row) == 1 and _RULE.fullmatch(first) is not None
    return is_rule or first.startswith(("```", "// ", "# ", "##"))


def is_note(cell: str) -> bool:
    return _NOTE.match(cell.lstrip()) is not None


@lru_cache(maxsize=1024)
def is_value(cell: str) -> bool:
    return parse_number(cell) is not None or parse_date(cell) is not None


def is_word(cell: str) -> bool:
    return not is_value(cell) and normalise(cell) not in BLANKS


class Sample:
    """Rows that are not blank. Of a wide table, only the first and last columns are looked at."""

    def __init__(self, rows: Sequence[Row]) -> None:
        width, half = max(map(len, rows)), _JUDGED_COLUMNS // 2
        judged = range(width) if width <= _JUDGED_COLUMNS else [*range(half), *range(width - half, width)]
        self.rows = [[row[at][:200].strip(PADDING) if at < len(row) else "" for at in judged] for row in rows]
        self.filled = [sum(map(bool, map(str.strip, row))) for row in rows]
        self.comments = [is_comment(row) for row in rows]
        body = self._body()
        self.usual = median_high(self.filled[at] for at in body)
        """How many cells a row of data fills."""
        self.typed = [
            place for place in range(len(judged)) if _holds_values([self.rows[at][place] for at in body])
        ]
        """The columns of numbers or dates."""

    def _body(self) -> list[int]:
        """Some rows that are far enough down to be data."""
        lower = [at for at in range(len(self.rows) // 2, len(self.rows)) if not self.comments[at]]
        # Lone cells among full rows are notes, and say nothing of the table.
        full = [at for at in lower if self.filled[at] > 1]
        return (full if 3 * len(full) >= len(lower) else lower)[:_JUDGED_ROWS] or [len(self.rows) - 1]

    def typed_cells(self, at: int) -> list[str]:
        return [cell for place in self.typed if (cell := self.rows[at][place])]

    def recurs(self, at: int) -> bool:
        """Whether some word of the row stands again further down its column, as data does."""
        words = [(place, cell) for place, cell in enumerate(self.rows[at]) if is_word(cell)]
        return any(below[place] == cell for below in self.rows[at + 1 :] for place, cell in words)

    def is_data(self, at: int) -> bool:
        cells = self.typed_cells(at)
        if any(map(is_value, cells)):
            # "Exported, 2024-01-31" above the header is no row of the table.
            return self.filled[at] >= self.usual or not self._names_follow(at)
        return not (any(map(is_word, cells)) or self.is_units(at) or self._names_follow(at))

    def is_names(self, at: int) -> bool:
        cells = self.typed_cells(at)
        words = bool(cells) and all(map(is_word, cells)) and not self.is_units(at)
        return words and self.filled[at] >= self.usual and not self.recurs(at)

    def is_units(self, at: int) -> bool:
        row = self.rows[at]
        others = [cell for place, cell in enumerate(row) if cell and place not in self.typed]
        cells = self.typed_cells(at)
        if not cells or any(map(is_value, cells)) or not all(map(_UNIT.fullmatch, others)):
            return False
        units = sum(_UNIT.fullmatch(cell) is not None for cell in cells)
        return 2 * units >= len(cells) and not self.recurs(at)

    def _names_follow(self, at: int) -> bool:
        later = range(at + 1, min(at + _JUDGED_ROWS, len(self.rows)))
        return any(self.filled[below] > self.filled[at] and self.is_names(below) for below in later)


def _holds_values(cells: list[str]) -> bool:
    values = sum(map(is_value, cells))
    return values > 0 and values >= 2 * sum(map(is_word, cells))
