"""What CSV files and sheets share: a header to name the columns, and rows that are not data."""

from collections import Counter
from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from oddsmith.errors import InvalidInputError, listed, quoted
from oddsmith.tabular.formats.layout.preview import Row, filled_width, is_word
from oddsmith.tabular.formats.layout.table_start import find_table_start
from oddsmith.tabular.formats.source import RawTable, ReadAs, RowBlock
from oddsmith.tabular.options import ReadOptions, invalid_option, with_fix
from oddsmith.tabular.schema import PADDING
from oddsmith.tabular.values.arrays import is_blank, trimmed


def open_grid(
    rows: Sequence[Row], lines: Sequence[int], options: ReadOptions, read_as: ReadAs
) -> tuple[RawTable, int]:
    """A source with its names, and the index of the first of `rows` that is data. `lines` number them."""
    if not any(map(filled_width, rows)):
        skipped = " below the rows that skip_rows leaves out" if options.skip_rows else ""
        raise InvalidInputError("no_rows", f"The table is empty: it has no rows of data{skipped}.")
    start = find_table_start(rows, options)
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


def _names(rows: Sequence[Row], header: int, data: int) -> list[str]:
    """A header of several rows may name a column in only one of them."""
    names = list(rows[header])
    above = [row for row in rows[max(header - 1, 0) : header] if sum(map(bool, row)) > 1]
    for row in (*rows[header + 1 : data], *above):
        for position, cell in enumerate(row[: len(names)]):
            if not names[position].strip(PADDING) and is_word(cell.strip(PADDING)):
                names[position] = cell
    return names


def rename(source: RawTable, rows: Sequence[Row], options: ReadOptions) -> None:
    """Gives the columns the user's names, if there are any."""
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


def usual_width(rows: Sequence[Row]) -> int:
    widths = Counter(len(row) for row in rows if filled_width(row))
    return widths.most_common(1)[0][0] if widths else 0


def _shown(row: Row) -> str:
    return ", ".join(filter(None, (cell.strip() for cell in row[:10])))


def data_rows(blocks: Iterator[RowBlock], header: Row, source: RawTable) -> Iterator[RowBlock]:
    """The blocks without blank rows, and without the header that files joined end to end repeat."""
    for block in blocks:
        drop = _all_columns(block, [None] * len(block))
        if drop is not None:
            count_blank_rows(source, drop.true_count)
            block = [cells.filter(pc.invert(drop)) for cells in block]
        if sum(map(bool, header)) > 1 and (drop := _all_columns(block, header)) is not None:
            message = (
                "The header is repeated among the rows, as when files are joined. Its copies were left out."
            )
            source.warn_once("repeated_header", message)
            block = [cells.filter(pc.invert(drop)) for cells in block]
        if len(block[0]):
            yield block


def count_blank_rows(source: RawTable, more: int) -> None:
    source.read_as["blank_rows"] = int(source.read_as.get("blank_rows") or 0) + more


def _all_columns(block: RowBlock, wanted: Sequence[str | None]) -> pa.Array | None:
    """The rows in which each cell is the wanted one, or blank where none is; None if there are none."""
    rows = None
    for cells, cell in zip(block, wanted, strict=False):
        # Trimmed, because each of the joined files may begin with a byte order mark.
        matching = pc.equal(trimmed(cells), cell.strip(PADDING)).fill_null(False) if cell else is_blank(cells)
        rows = matching if rows is None else pc.and_(rows, matching)
        if not rows.true_count:
            return None
    return rows
