"""Turn a CSV file's or a sheet's rows into a table: name its columns, and leave out what is not data."""

from collections import Counter
from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from oddsmith.errors import InvalidInputError, listed, quoted
from oddsmith.tabular.formats.base import RawTable, ReadAs, RowBlock
from oddsmith.tabular.formats.header import find_header
from oddsmith.tabular.formats.preview import filled_width, is_word
from oddsmith.tabular.options import ReadOptions, invalid_option, with_fix
from oddsmith.tabular.schema import PADDING
from oddsmith.tabular.values.arrays import is_blank, trimmed


def open_grid(
    rows: Sequence[Sequence[str]], lines: Sequence[int], options: ReadOptions, read_as: ReadAs
) -> tuple[RawTable, int]:
    """Find the header in the first `rows` of a CSV file or a sheet, and start a RawTable with its names.

    Return that table and the index of the first row of data. `lines` holds the rows' line numbers.
    """
    if not any(map(filled_width, rows)):
        skipped = " below the rows that skip_rows leaves out" if options.skip_rows else ""
        raise InvalidInputError("no_rows", f"The table is empty: it has no rows of data{skipped}.")
    header, data = find_header(rows, options)
    top = data if header is None else header
    read_as = read_as | {"header": header is not None, "skip_rows": lines[top] - 1}
    raw = RawTable([], read_as, is_grid=True)
    if above := [row for row in rows[:top] if filled_width(row)]:
        message = (
            f"The table starts at line {lines[top]}; what is above it was left out, beginning with "
            f"{quoted(_shown(above[0]))}. To start elsewhere,"
        )
        raw.warnings.append(with_fix("rows_skipped", message, skip_rows=""))
    if header is None:
        raw.names = [""] * usual_width(rows[top:])
        if options.header is None and options.columns is None:
            message = (
                f"Line {lines[top]} looks like data, so the columns were named column_1, column_2 and so on. "
                'You can name them in "columns". If that line holds their names,'
            )
            raw.warn_once("no_header", message, header="true")
    else:
        raw.names = _names(rows, top, data)
        for position in range(top + 1, data):
            if not filled_width(rows[position]):
                continue
            shown = quoted(_shown(rows[position]))
            message = (
                f"Line {lines[position]} ({shown}) looks like units or a second header, "
                "and was left out. If it is data,"
            )
            fix = {"header": "true", "skip_rows": str(lines[top] - 1)}
            raw.warnings.append(with_fix("rows_skipped", message, **fix))
    return raw, data


def _names(rows: Sequence[Sequence[str]], header: int, data: int) -> list[str]:
    """Return the header's names. A blank one is filled from the header's other rows, if it has several."""
    names = list(rows[header])
    above = [row for row in rows[max(header - 1, 0) : header] if sum(map(bool, row)) > 1]
    for row in (*rows[header + 1 : data], *above):
        for position, cell in enumerate(row[: len(names)]):
            if not names[position].strip(PADDING) and is_word(cell.strip(PADDING)):
                names[position] = cell
    return names


def rename(raw: RawTable, rows: Sequence[Sequence[str]], options: ReadOptions) -> None:
    """Give the columns the names in the option `columns`, if there are any."""
    if not (names := options.names):
        return
    widest_row = max(map(filled_width, rows), default=0)
    needed = max(filled_width(raw.names), min(widest_row, len(raw.names)))
    if not needed <= len(names) <= len(raw.names):
        raise invalid_option("columns", f"has {len(names)} names, but the file has {needed} columns")
    if raw.read_as["header"] and options.header is None:
        message = f"The header ({listed(raw.names, 4)}) was replaced. If it is data,"
        raw.warn_once("header_replaced", message, header="false")
    raw.names = names + [""] * (len(raw.names) - len(names))


def usual_width(rows: Sequence[Sequence[str]]) -> int:
    widths = Counter(len(row) for row in rows if filled_width(row))
    return widths.most_common(1)[0][0] if widths else 0


def _shown(row: Sequence[str]) -> str:
    return ", ".join(filter(None, (cell.strip() for cell in row[:10])))


def data_rows(blocks: Iterator[RowBlock], header: Sequence[str], raw: RawTable) -> Iterator[RowBlock]:
    """Yield the blocks without blank rows, and without repeats of the header, as in concatenated files."""
    for block in blocks:
        drop = _rows_equal_to(block, [None] * len(block))
        if drop is not None:
            count_blank_rows(raw, drop.true_count)
            block = [cells.filter(pc.invert(drop)) for cells in block]
        if sum(map(bool, header)) > 1 and (drop := _rows_equal_to(block, header)) is not None:
            message = (
                "The header is repeated among the rows, as when files are joined. Its copies were left out."
            )
            raw.warn_once("repeated_header", message)
            block = [cells.filter(pc.invert(drop)) for cells in block]
        if len(block[0]):
            yield block


def count_blank_rows(raw: RawTable, more: int) -> None:
    raw.read_as["blank_rows"] = int(raw.read_as.get("blank_rows") or 0) + more


def _rows_equal_to(block: RowBlock, wanted: Sequence[str | None]) -> pa.Array | None:
    """Mask the rows whose cells equal `wanted`, where None matches a blank. Return None if no row does."""
    rows = None
    for cells, cell in zip(block, wanted, strict=False):
        if pa.types.is_floating(cells.type):
            if cell:  # A block that may repeat the header is never read as floats.
                return None
            matching = cells.is_null()
        elif cell:
            # Cells are trimmed, because each of the joined files may begin with a byte order mark.
            matching = pc.equal(trimmed(cells), cell.strip(PADDING)).fill_null(False)
        else:
            matching = is_blank(cells)
        rows = matching if rows is None else pc.and_(rows, matching)
        if not rows.true_count:
            return None
    return rows
