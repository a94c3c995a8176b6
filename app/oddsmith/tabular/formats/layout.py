"""Find the header and the data of a CSV file or a sheet, among titles, units and blank rows."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from statistics import median, median_high

import pyarrow as pa
import pyarrow.compute as pc

from oddsmith.errors import InvalidInputError, listed, quoted
from oddsmith.tabular.formats.base import RawTable, ReadAs, RowBlock
from oddsmith.tabular.options import ReadOptions, invalid_option, with_fix
from oddsmith.tabular.schema import PADDING, normalise
from oddsmith.tabular.values.arrays import is_blank, trimmed
from oddsmith.tabular.values.dates import parse_date
from oddsmith.tabular.values.missing import NA_VALUES
from oddsmith.tabular.values.numbers import CURRENCY, MEASURE, has_attached_unit, parse_number

_Row = Sequence[str]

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

_MOST_ROWS_ABOVE = 100
_MOST_ROWS_BETWEEN = 2
_CODE_NAME = re.compile(r"[A-Za-z]{1,8}[_ ]?\d+|[A-Z]{1,2}")

_YEAR = re.compile(r"(19|20)\d\d")


def open_grid(
    rows: Sequence[_Row], lines: Sequence[int], options: ReadOptions, read_as: ReadAs
) -> tuple[RawTable, int]:
    """Return a table that has its names, and the index of the first of `rows` that is data.

    `lines` holds the rows' line numbers, for warnings.
    """
    if not any(map(filled_width, rows)):
        skipped = " below the rows that skip_rows leaves out" if options.skip_rows else ""
        raise InvalidInputError("no_rows", f"The table is empty: it has no rows of data{skipped}.")
    start = _find_table_start(rows, options)
    top = start.data if start.header is None else start.header
    read_as = read_as | {"header": start.header is not None, "skip_rows": lines[top] - 1}
    source = RawTable([], read_as, is_grid=True)
    if above := [row for row in rows[:top] if filled_width(row)]:
        message = (
            f"The table starts at line {lines[top]}; what is above it was left out, beginning with "
            f"{quoted(_shown(above[0]))}. To start elsewhere,"
        )
        source.warnings.append(with_fix("rows_skipped", message, skip_rows=""))
    if start.header is None:
        source.names = [""] * usual_width(rows[top:])
        if options.header is None and options.columns is None:
            message = (
                f"Line {lines[top]} looks like data, so the columns were named column_1, column_2 and so on. "
                'You can name them in "columns". If that line holds their names,'
            )
            source.warnings.append(with_fix("no_header", message, header="true"))
    else:
        source.names = _names(rows, top, start.data)
        for position in range(top + 1, start.data):
            if not filled_width(rows[position]):
                continue
            shown = quoted(_shown(rows[position]))
            message = (
                f"Line {lines[position]} ({shown}) looks like units or a second header, "
                "and was left out. If it is data,"
            )
            source.warnings.append(
                with_fix("rows_skipped", message, header="true", skip_rows=str(lines[top] - 1))
            )
    return source, start.data


def _names(rows: Sequence[_Row], header: int, data: int) -> list[str]:
    """Return the header's names. A blank one is filled from the header's other rows, if it has several."""
    names = list(rows[header])
    above = [row for row in rows[max(header - 1, 0) : header] if sum(map(bool, row)) > 1]
    for row in (*rows[header + 1 : data], *above):
        for position, cell in enumerate(row[: len(names)]):
            if not names[position].strip(PADDING) and is_word(cell.strip(PADDING)):
                names[position] = cell
    return names


def rename(source: RawTable, rows: Sequence[_Row], options: ReadOptions) -> None:
    """Give the columns the names in the option `columns`, if there are any."""
    if not (names := options.names):
        return
    widest_row = max(map(filled_width, rows), default=0)
    needed = max(filled_width(source.names), min(widest_row, len(source.names)))
    if not needed <= len(names) <= len(source.names):
        raise invalid_option("columns", f"has {len(names)} names, but the file has {needed} columns")
    if source.read_as["header"] and options.header is None:
        message = f"The header ({listed(source.names, 4)}) was replaced. If it is data,"
        source.warnings.append(with_fix("header_replaced", message, header="false"))
    source.names = names + [""] * (len(source.names) - len(names))


def usual_width(rows: Sequence[_Row]) -> int:
    widths = Counter(len(row) for row in rows if filled_width(row))
    return widths.most_common(1)[0][0] if widths else 0


def _shown(row: _Row) -> str:
    return ", ".join(filter(None, (cell.strip() for cell in row[:10])))


def data_rows(blocks: Iterator[RowBlock], header: _Row, source: RawTable) -> Iterator[RowBlock]:
    """Yield the blocks without blank rows, and without the copies of the header that joined files have."""
    for block in blocks:
        drop = _rows_equal_to(block, [None] * len(block))
        if drop is not None:
            count_blank_rows(source, drop.true_count)
            block = [cells.filter(pc.invert(drop)) for cells in block]
        if sum(map(bool, header)) > 1 and (drop := _rows_equal_to(block, header)) is not None:
            message = (
                "The header is repeated among the rows, as when files are joined. Its copies were left out."
            )
            source.warn_once("repeated_header", message)
            block = [cells.filter(pc.invert(drop)) for cells in block]
        if len(block[0]):
            yield block


def count_blank_rows(source: RawTable, more: int) -> None:
    source.read_as["blank_rows"] = int(source.read_as.get("blank_rows") or 0) + more


def _rows_equal_to(block: RowBlock, wanted: Sequence[str | None]) -> pa.Array | None:
    """Mask the rows whose cells equal `wanted`, where None wants a blank. Return None if no row does."""
    rows = None
    for cells, cell in zip(block, wanted, strict=False):
        # Cells are trimmed, because each of the joined files may begin with a byte order mark.
        matching = pc.equal(trimmed(cells), cell.strip(PADDING)).fill_null(False) if cell else is_blank(cells)
        rows = matching if rows is None else pc.and_(rows, matching)
        if not rows.true_count:
            return None
    return rows


def filled_width(row: _Row) -> int:
    """Count a row's cells up to its last filled one."""
    end = len(row)
    while end and not row[end - 1].strip(PADDING):
        end -= 1
    return end


def is_comment(row: _Row) -> bool:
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


class TablePreview:
    """A TablePreview judges whether each of a table's first rows looks like names, units or data.

    The rows must not be blank. In a wide table, only the first and the last columns are looked at.
    """

    def __init__(self, rows: Sequence[_Row]) -> None:
        width, half = max(map(len, rows)), _MOST_COLUMNS // 2
        positions = range(width) if width <= _MOST_COLUMNS else [*range(half), *range(width - half, width)]
        self.rows = [
            [row[at][:200].strip(PADDING) if at < len(row) else "" for at in positions] for row in rows
        ]
        self.filled = [sum(map(bool, map(str.strip, row))) for row in rows]
        self.comments = [is_comment(row) for row in rows]
        body = self._body()
        self.usual_filled = median_high(self.filled[at] for at in body)
        """A row of data usually fills this many cells."""
        self.typed_columns = [
            position
            for position in range(len(positions))
            if _holds_values([self.rows[at][position] for at in body])
        ]
        """These columns hold numbers or dates."""

    def _body(self) -> list[int]:
        """Return the indices of some rows that are far enough down to be data."""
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


@dataclass(frozen=True)
class _TableStart:
    """A _TableStart holds the index of the header's row, if there is one, and of the first row of data."""

    header: int | None
    data: int


def _find_table_start(rows: Sequence[_Row], options: ReadOptions) -> _TableStart:
    """Find the header and the first row of data. At least one of `rows` must have a filled cell."""
    filled_rows = [index for index, row in enumerate(rows) if filled_width(row)]
    start = _start_in_preview(TablePreview([rows[index] for index in filled_rows]), options)
    if start.header is None:
        return _TableStart(None, filled_rows[start.data])
    return _TableStart(filled_rows[start.header], filled_rows[start.data - 1] + 1)


def _start_in_preview(preview: TablePreview, options: ReadOptions) -> _TableStart:
    placed = options.skip_rows is not None
    last = min(len(preview.rows) - 1, _MOST_ROWS_ABOVE)
    top = 0 if placed else next((at for at in range(last) if not _is_title(preview, at)), last)
    if options.header is False:
        return _TableStart(None, top)
    if options.header and placed:
        return _TableStart(top, top + 1)
    if preview.typed_columns and not preview.is_data(top):
        data = next(filter(preview.is_data, range(top + 1, last + 1)), top + 1)
        header = top if placed else _best_header(preview, top, data)
        below = _below_header(preview, header, data)
        if below > top + 1 and _names_the_index(preview, header, below):
            below += 1
        return _TableStart(header, below)
    if options.header or _is_header(preview, top, likely=options.columns is None):
        return _TableStart(top, top + 1)
    return _TableStart(None, top)


def _is_title(preview: TablePreview, at: int) -> bool:
    row, filled = preview.rows[at], preview.filled[at]
    above_data = preview.is_data(at + 1) and not preview.comments[at + 1]
    if preview.comments[at]:
        # numpy writes the header as a comment, and "# of rooms" is a name.
        return not (filled >= preview.usual_filled > 1 and above_data)
    if filled == 1 < preview.usual_filled:
        # A lone cell is a title, unless its row is data with missing values or a name beside pandas's index.
        return not (preview.typed_columns and above_data and (not row[0] or is_number_or_date(row[0])))
    return not preview.typed_columns and _groups_names(preview, at)


def _groups_names(preview: TablePreview, at: int) -> bool:
    """Say whether a row names groups of columns, in a table with only words to go by.

    Such a row has blanks, and stands above a full row that is unlike the levels below it.
    """
    row, later = preview.rows[at], preview.rows[at + 2 :]
    if preview.filled[at] >= preview.filled[at + 1] or all(row[1:]) or len(later) < 4:
        return False
    has_levels = any(2 * len(set(cells)) <= len(cells) and any(cells) for cells in zip(*later, strict=True))
    return has_levels and not preview.recurs(at + 1)


def _best_header(preview: TablePreview, top: int, data: int) -> int:
    """Choose the fullest row above the data. A tie goes to the first, unless it has only groups or codes."""

    def merit(at: int) -> tuple[int, int, bool]:
        cells = list(filter(None, preview.rows[at]))
        codes = sum(_CODE_NAME.fullmatch(cell) is not None for cell in cells) > 0.8 * len(cells)
        # With one column of numbers, a second row of names could as well be data with one bad cell.
        makeshift = len(preview.typed_columns) > 1 and (codes or len(set(cells)) < len(cells))
        return len(preview.typed_cells(at)), preview.filled[at], not makeshift

    def is_names(at: int) -> bool:
        below_groups = _fills_blank_names(preview, top, at) and not (
            preview.is_units(at) or preview.recurs(at)
        )
        return below_groups or preview.is_names(at)

    return max([top, *filter(is_names, range(top + 1, data))], key=merit)


def _below_header(preview: TablePreview, header: int, data: int) -> int:
    """Return the index of the first row after the header and any units or second names."""
    end = min(data, header + 1 + _MOST_ROWS_BETWEEN)
    for at in range(header + 1, end):
        words = sum(map(is_word, preview.typed_cells(at)))
        second_names = (words > 1 and not preview.recurs(at)) or (
            words and _fills_blank_names(preview, header, at)
        )
        if not (preview.is_units(at) or second_names):
            return at
    return end


def _fills_blank_names(preview: TablePreview, header: int, at: int) -> bool:
    """Say whether the row `at` has a word below each blank of the header.

    A group's name, or a survey's question, stands over its first column only, and the next row names them
    all.
    """
    pairs = list(zip(preview.rows[header], preview.rows[at], strict=True))
    under_blanks = [cell for name, cell in pairs[1 : filled_width(preview.rows[at])] if not name]
    return bool(under_blanks) and all(map(is_word, under_blanks))


def _names_the_index(preview: TablePreview, header: int, at: int) -> bool:
    """Say whether a row only names the index, as pandas writes it below several rows of names."""
    lone = at + 1 < len(preview.rows) and preview.filled[at] == 1 < preview.usual_filled
    return lone and not preview.rows[header][0] and is_word(preview.rows[at][0])


def _is_header(preview: TablePreview, at: int, *, likely: bool) -> bool:
    """Say whether a row holds names, when it is not plainly words above numbers. `likely` breaks a tie."""
    row, below = preview.rows[at], preview.rows[at + 1 :]
    if not below:
        return likely and not all(map(is_number_or_date, filter(None, row)))
    # A header that joined files repeat must not pass for a level.
    others = [other for other in below if other != row] or below
    columns = enumerate(zip(*others, strict=True))
    votes = sum(
        _vote(row[position], cells) for position, cells in columns if position not in preview.typed_columns
    )
    if preview.typed_columns:
        return _has_odd_names(preview, at, words_agree=votes > 0)
    return votes > 0 or (likely and votes == 0)


def _has_odd_names(preview: TablePreview, at: int, *, words_agree: bool) -> bool:
    """Say whether a row above numbers is a header such as 0, 1, 2 or 2019, 2020, or is pandas's with an
    index.
    """
    cells = preview.typed_cells(at)
    values, words = list(filter(is_number_or_date, cells)), list(filter(is_word, cells))
    if len(set(values)) < len(values):
        return False
    if len(words) > 1 or _is_above_an_index(preview, at):
        return True
    if preview.recurs(at):
        return False
    if words or (words_agree and (not values or _counts_up(values))):
        return True
    if not cells:
        return preview.typed_columns == [0] and preview.rows[at + 1][0] in ("0", "1")
    below = [preview.typed_cells(other) for other in range(at + 1, min(at + 20, len(preview.rows)))]
    return _counts_up(values) and _is_unlike(values, below)


def _is_above_an_index(preview: TablePreview, at: int) -> bool:
    first, *others = preview.rows[at]
    index = [row[0] for row in preview.rows[at + 1 :]]
    return not first and all(map(is_word, others)) and index[0] in ("0", "1") and _counts_up(index)


def _is_unlike(values: list[str], below: list[list[str]]) -> bool:
    if all(map(_YEAR.fullmatch, values)):
        return not all(map(_YEAR.fullmatch, below[0]))
    fractions = any("." in cell for cell in below[0])
    return not any(map(_counts_up, below)) and (len(values) > 4 or (values[0] == "0" and fractions))


def _counts_up(cells: list[str]) -> bool:
    if len(cells) < 2 or not all(map(str.isdecimal, cells)):
        return False
    steps = Counter(after - before for before, after in pairwise(map(int, cells)))
    # The middle of a wide table is not in the preview, which makes one jump.
    return min(steps) > 0 and steps[1] >= max(len(cells) - 2, 1)


def _vote(cell: str, below: tuple[str, ...]) -> int:
    """Return 1 if the top cell of a column of words looks like its name, -1 if like its data, and else 0."""
    if not cell:
        return 0
    if cell in below or _is_like_codes(cell, below):
        return -1
    if median(len(other.split()) for other in below) >= 4:
        sentence = len(cell.split()) >= 6 and not cell.endswith("?")
        return -1 if sentence else int(cell.isidentifier())
    holds_levels = len(below) >= 4 and 2 * len(set(below)) <= len(below)
    return int(holds_levels)


def _is_like_codes(cell: str, below: tuple[str, ...]) -> bool:
    shape, *shapes = (re.sub(r"\d+", "0", text) for text in (cell, *below))
    return "0" in shape and len(below) > 2 and 2 * shapes.count(shape) > len(below)
