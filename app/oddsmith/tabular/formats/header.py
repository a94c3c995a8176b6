"""Find the header and the first row of data in a CSV file or a sheet, below any titles and notes."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from statistics import median

from oddsmith.tabular.formats.preview import TablePreview, filled_width, is_number_or_date, is_word
from oddsmith.tabular.options import ReadOptions

_MOST_ROWS_ABOVE = 100
_MOST_ROWS_BETWEEN = 2
_CODE_NAME = re.compile(r"[A-Za-z]{1,8}[_ ]?\d+|[A-Z]{1,2}")
_YEAR = re.compile(r"(19|20)\d\d")


def find_header(rows: Sequence[Sequence[str]], options: ReadOptions) -> tuple[int | None, int]:
    """Return the index of the header, or None, and that of the first row of data. Some row must be filled."""
    filled = [index for index, row in enumerate(rows) if filled_width(row)]
    header, data = _start_in_preview(TablePreview([rows[index] for index in filled]), options)
    return (None, filled[data]) if header is None else (filled[header], filled[data - 1] + 1)


def _start_in_preview(preview: TablePreview, options: ReadOptions) -> tuple[int | None, int]:
    is_top_given = options.skip_rows is not None
    last = min(len(preview.rows) - 1, _MOST_ROWS_ABOVE)
    top = 0 if is_top_given else next((at for at in range(last) if not _is_title(preview, at)), last)
    if options.header is False:
        return None, top
    if options.header and is_top_given:
        return top, top + 1
    if preview.typed_columns and not preview.is_data(top):
        data = next(filter(preview.is_data, range(top + 1, last + 1)), top + 1)
        header = top if is_top_given else _best_header(preview, top, data)
        below = _below_header(preview, header, data)
        if below > top + 1 and _names_the_index(preview, header, below):
            below += 1
        return header, below
    if options.header or _is_header(preview, top, likely=options.columns is None):
        return top, top + 1
    return None, top


def _is_title(preview: TablePreview, at: int) -> bool:
    row, filled = preview.rows[at], preview.filled[at]
    above_data = preview.is_data(at + 1) and not preview.comments[at + 1]
    if preview.comments[at]:
        # numpy writes the header as a comment, and "# of rooms" is a name.
        return not (filled >= preview.usual_filled > 1 and above_data)
    if filled == 1 < preview.usual_filled:
        # A lone cell is a title, unless its row is data with missing values or a name beside pandas's index.
        return not (preview.typed_columns and above_data and (not row[0] or is_number_or_date(row[0])))
    return not preview.typed_columns and _names_groups(preview, at)


def _names_groups(preview: TablePreview, at: int) -> bool:
    """Say whether a row names groups of columns, in a table that has no numbers or dates.

    Such a row has blanks. The next row is fuller, and its words do not recur further down.
    """
    row, later = preview.rows[at], preview.rows[at + 2 :]
    if preview.filled[at] >= preview.filled[at + 1] or all(row[1:]) or len(later) < 4:
        return False
    has_levels = any(2 * len(set(cells)) <= len(cells) and any(cells) for cells in zip(*later, strict=True))
    return has_levels and not preview.recurs(at + 1)


def _best_header(preview: TablePreview, top: int, data: int) -> int:
    """Choose the header: the fullest row above the data. A tie goes to the first with ordinary names."""

    def merit(at: int) -> tuple[int, int, bool]:
        cells = list(filter(None, preview.rows[at]))
        codes = sum(_CODE_NAME.fullmatch(cell) is not None for cell in cells) > 0.8 * len(cells)
        # With one column of numbers, a second row of names could as well be data with one bad cell.
        makeshift = len(preview.typed_columns) > 1 and (codes or len(set(cells)) < len(cells))
        return len(preview.typed_cells(at)), preview.filled[at], not makeshift

    def is_names(at: int) -> bool:
        is_below_groups = _fills_blank_names(preview, top, at)
        return (is_below_groups and not (preview.is_units(at) or preview.recurs(at))) or preview.is_names(at)

    return max([top, *filter(is_names, range(top + 1, data))], key=merit)


def _below_header(preview: TablePreview, header: int, data: int) -> int:
    """Return the index of the first row below the header and any rows of units or further names."""
    end = min(data, header + 1 + _MOST_ROWS_BETWEEN)
    for at in range(header + 1, end):
        words = sum(map(is_word, preview.typed_cells(at)))
        is_names = words > 1 and not preview.recurs(at)
        if not (preview.is_units(at) or is_names or (words and _fills_blank_names(preview, header, at))):
            return at
    return end


def _fills_blank_names(preview: TablePreview, header: int, at: int) -> bool:
    """Say whether the row `at` has a word below each blank of the header.

    That marks a header of two rows: the upper names groups of columns, and the lower names each column.
    """
    pairs = list(zip(preview.rows[header], preview.rows[at], strict=True))
    under_blanks = [cell for name, cell in pairs[1 : filled_width(preview.rows[at])] if not name]
    return bool(under_blanks) and all(map(is_word, under_blanks))


def _names_the_index(preview: TablePreview, header: int, at: int) -> bool:
    """Say whether a row holds only the index's name, as pandas writes below a MultiIndex header."""
    lone = at + 1 < len(preview.rows) and preview.filled[at] == 1 < preview.usual_filled
    return lone and not preview.rows[header][0] and is_word(preview.rows[at][0])


def _is_header(preview: TablePreview, at: int, *, likely: bool) -> bool:
    """Say whether a row is a header, where the column types do not settle it. `likely` breaks a tie."""
    row, below = preview.rows[at], preview.rows[at + 1 :]
    if not below:
        return likely and not all(map(is_number_or_date, filter(None, row)))
    # Copies of this row are ignored, since concatenated files repeat their header.
    others = [other for other in below if other != row] or below
    columns = enumerate(zip(*others, strict=True))
    votes = sum(
        _vote(row[position], cells) for position, cells in columns if position not in preview.typed_columns
    )
    if preview.typed_columns:
        return _has_odd_names(preview, at, words_agree=votes > 0)
    return votes > 0 or (likely and votes == 0)


def _has_odd_names(preview: TablePreview, at: int, *, words_agree: bool) -> bool:
    """Say whether a row that could pass for data is a header, such as 0, 1, 2 or 2019, 2020.

    `words_agree` says that its cells above the columns of words look like names.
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
    """Return 1 if a text column's top cell looks like a name, -1 if it looks like data, and else 0."""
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
