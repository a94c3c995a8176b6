"""Finds the header and the first row of data among the first rows of a CSV file or a sheet."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from oddsmith.tabular.formats.layout.header import is_header
from oddsmith.tabular.formats.layout.preview import Row, Sample, extent, is_value, is_word
from oddsmith.tabular.options import ReadOptions

_MOST_ROWS_ABOVE = 100
_MOST_ROWS_BETWEEN = 2
_CODE_NAME = re.compile(r"[A-Za-z]{1,8}[_ ]?\d+|[A-Z]{1,2}")


@dataclass(frozen=True)
class Layout:
    """Places among the rows that were given."""

    header: int | None
    data: int


def find_layout(rows: Sequence[Row], options: ReadOptions) -> Layout:
    """At least one of `rows` has a filled cell."""
    places = [index for index, row in enumerate(rows) if extent(row)]
    layout = _find(Sample([rows[index] for index in places]), options)
    if layout.header is None:
        return Layout(None, places[layout.data])
    return Layout(places[layout.header], places[layout.data - 1] + 1)


def _find(sample: Sample, options: ReadOptions) -> Layout:
    placed = options.skip_rows is not None
    last = min(len(sample.rows) - 1, _MOST_ROWS_ABOVE)
    top = 0 if placed else next((at for at in range(last) if not _is_title(sample, at)), last)
    if options.header is False:
        return Layout(None, top)
    if options.header and placed:
        return Layout(top, top + 1)
    if sample.typed and not sample.is_data(top):
        data = next(filter(sample.is_data, range(top + 1, last + 1)), top + 1)
        header = top if placed else _best_header(sample, top, data)
        below = _below_header(sample, header, data)
        return Layout(header, below + (below > top + 1 and _names_the_index(sample, header, below)))
    if options.header or is_header(sample, top, likely=options.columns is None):
        return Layout(top, top + 1)
    return Layout(None, top)


def _is_title(sample: Sample, at: int) -> bool:
    row, filled = sample.rows[at], sample.filled[at]
    above_data = sample.is_data(at + 1) and not sample.comments[at + 1]
    if sample.comments[at]:
        # numpy writes the header as a comment, and "# of rooms" is a name.
        return not (filled >= sample.usual > 1 and above_data)
    if filled == 1 < sample.usual:
        # Neither a row of data with gaps, nor one name beside the unnamed index of pandas.
        return not (sample.typed and above_data and (not row[0] or is_value(row[0])))
    return not sample.typed and _groups_names(sample, at)


def _groups_names(sample: Sample, at: int) -> bool:
    """With only words to go by: a row with gaps, above a full one that is unlike the levels below it."""
    row, later = sample.rows[at], sample.rows[at + 2 :]
    if sample.filled[at] >= sample.filled[at + 1] or all(row[1:]) or len(later) < 4:
        return False
    has_levels = any(2 * len(set(cells)) <= len(cells) and any(cells) for cells in zip(*later, strict=True))
    return has_levels and not sample.recurs(at + 1)


def _best_header(sample: Sample, top: int, data: int) -> int:
    """The fullest of the rows above the data. Of equals the first, unless it has only groups or codes."""

    def merit(at: int) -> tuple[int, int, bool]:
        cells = list(filter(None, sample.rows[at]))
        codes = sum(_CODE_NAME.fullmatch(cell) is not None for cell in cells) > 0.8 * len(cells)
        # With one column of numbers, a second row of names could as well be data with one bad cell.
        makeshift = len(sample.typed) > 1 and (codes or len(set(cells)) < len(cells))
        return len(sample.typed_cells(at)), sample.filled[at], not makeshift

    def is_names(at: int) -> bool:
        below_groups = _names_gaps(sample, top, at) and not (sample.is_units(at) or sample.recurs(at))
        return below_groups or sample.is_names(at)

    return max([top, *filter(is_names, range(top + 1, data))], key=merit)


def _below_header(sample: Sample, header: int, data: int) -> int:
    """The first row after any units or second names."""
    end = min(data, header + 1 + _MOST_ROWS_BETWEEN)
    for at in range(header + 1, end):
        words = sum(map(is_word, sample.typed_cells(at)))
        second_names = (words > 1 and not sample.recurs(at)) or (words and _names_gaps(sample, header, at))
        if not (sample.is_units(at) or second_names):
            return at
    return end


def _names_gaps(sample: Sample, header: int, at: int) -> bool:
    """A group's name, or a survey's question, stands over its first column only. The row below has all."""
    pairs = list(zip(sample.rows[header], sample.rows[at], strict=True))
    under_gaps = [cell for name, cell in pairs[1 : extent(sample.rows[at])] if not name]
    return bool(under_gaps) and all(map(is_word, under_gaps))


def _names_the_index(sample: Sample, header: int, at: int) -> bool:
    """Below several rows of names, pandas gives the name of the index a row of its own."""
    lone = at + 1 < len(sample.rows) and sample.filled[at] == 1 < sample.usual
    return lone and not sample.rows[header][0] and is_word(sample.rows[at][0])
