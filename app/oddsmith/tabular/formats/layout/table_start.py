"""Finds the header and the first row of data among the first rows of a CSV file or a sheet."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from oddsmith.tabular.formats.layout.header import is_header
from oddsmith.tabular.formats.layout.preview import Preview, Row, filled_width, is_number_or_date, is_word
from oddsmith.tabular.options import ReadOptions

_MOST_ROWS_ABOVE = 100
_MOST_ROWS_BETWEEN = 2
_CODE_NAME = re.compile(r"[A-Za-z]{1,8}[_ ]?\d+|[A-Z]{1,2}")


@dataclass(frozen=True)
class TableStart:
    """The header's row, if there is one, and the first row of data, as indexes of the given rows."""

    header: int | None
    data: int


def find_table_start(rows: Sequence[Row], options: ReadOptions) -> TableStart:
    """At least one of `rows` has a filled cell."""
    filled_rows = [index for index, row in enumerate(rows) if filled_width(row)]
    start = _find(Preview([rows[index] for index in filled_rows]), options)
    if start.header is None:
        return TableStart(None, filled_rows[start.data])
    return TableStart(filled_rows[start.header], filled_rows[start.data - 1] + 1)


def _find(preview: Preview, options: ReadOptions) -> TableStart:
    placed = options.skip_rows is not None
    last = min(len(preview.rows) - 1, _MOST_ROWS_ABOVE)
    top = 0 if placed else next((at for at in range(last) if not _is_title(preview, at)), last)
    if options.header is False:
        return TableStart(None, top)
    if options.header and placed:
        return TableStart(top, top + 1)
    if preview.typed_columns and not preview.is_data(top):
        data = next(filter(preview.is_data, range(top + 1, last + 1)), top + 1)
        header = top if placed else _best_header(preview, top, data)
        below = _below_header(preview, header, data)
        if below > top + 1 and _names_the_index(preview, header, below):
            below += 1
        return TableStart(header, below)
    if options.header or is_header(preview, top, likely=options.columns is None):
        return TableStart(top, top + 1)
    return TableStart(None, top)


def _is_title(preview: Preview, at: int) -> bool:
    row, filled = preview.rows[at], preview.filled[at]
    above_data = preview.is_data(at + 1) and not preview.comments[at + 1]
    if preview.comments[at]:
        # numpy writes the header as a comment, and "# of rooms" is a name.
        return not (filled >= preview.usual_filled > 1 and above_data)
    if filled == 1 < preview.usual_filled:
        # Neither a row of data with gaps, nor one name beside the unnamed index of pandas.
        return not (preview.typed_columns and above_data and (not row[0] or is_number_or_date(row[0])))
    return not preview.typed_columns and _groups_names(preview, at)


def _groups_names(preview: Preview, at: int) -> bool:
    """With only words to go by: a row with gaps, above a full one that is unlike the levels below it."""
    row, later = preview.rows[at], preview.rows[at + 2 :]
    if preview.filled[at] >= preview.filled[at + 1] or all(row[1:]) or len(later) < 4:
        return False
    has_levels = any(2 * len(set(cells)) <= len(cells) and any(cells) for cells in zip(*later, strict=True))
    return has_levels and not preview.recurs(at + 1)


def _best_header(preview: Preview, top: int, data: int) -> int:
    """The fullest of the rows above the data. Of equals the first, unless it has only groups or codes."""

    def merit(at: int) -> tuple[int, int, bool]:
        cells = list(filter(None, preview.rows[at]))
        codes = sum(_CODE_NAME.fullmatch(cell) is not None for cell in cells) > 0.8 * len(cells)
        # With one column of numbers, a second row of names could as well be data with one bad cell.
        makeshift = len(preview.typed_columns) > 1 and (codes or len(set(cells)) < len(cells))
        return len(preview.typed_cells(at)), preview.filled[at], not makeshift

    def is_names(at: int) -> bool:
        below_groups = _names_gaps(preview, top, at) and not (preview.is_units(at) or preview.recurs(at))
        return below_groups or preview.is_names(at)

    return max([top, *filter(is_names, range(top + 1, data))], key=merit)


def _below_header(preview: Preview, header: int, data: int) -> int:
    """The first row after any units or second names."""
    end = min(data, header + 1 + _MOST_ROWS_BETWEEN)
    for at in range(header + 1, end):
        words = sum(map(is_word, preview.typed_cells(at)))
        second_names = (words > 1 and not preview.recurs(at)) or (words and _names_gaps(preview, header, at))
        if not (preview.is_units(at) or second_names):
            return at
    return end


def _names_gaps(preview: Preview, header: int, at: int) -> bool:
    """A group's name, or a survey's question, stands over its first column only. The row below has all."""
    pairs = list(zip(preview.rows[header], preview.rows[at], strict=True))
    under_gaps = [cell for name, cell in pairs[1 : filled_width(preview.rows[at])] if not name]
    return bool(under_gaps) and all(map(is_word, under_gaps))


def _names_the_index(preview: Preview, header: int, at: int) -> bool:
    """Below several rows of names, pandas gives the name of the index a row of its own."""
    lone = at + 1 < len(preview.rows) and preview.filled[at] == 1 < preview.usual_filled
    return lone and not preview.rows[header][0] and is_word(preview.rows[at][0])
