"""Choose a sheet from a workbook of any kind, and read it as a table."""

import datetime as dt
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import IO

from oddsmith.errors import DataWarning, InvalidInputError, listed, quoted
from oddsmith.tabular.formats.base import RawTable, in_blocks
from oddsmith.tabular.formats.layout import data_rows, open_grid, rename
from oddsmith.tabular.formats.preview import PREVIEW_ROWS
from oddsmith.tabular.formats.workbooks.ods import open_ods
from oddsmith.tabular.formats.workbooks.sheets import PERCENT, SheetCells, SheetStats
from oddsmith.tabular.formats.workbooks.xls import open_xls
from oddsmith.tabular.formats.workbooks.xlsx import open_xlsx
from oddsmith.tabular.names import find_name
from oddsmith.tabular.options import Limits, ReadOptions, invalid_option, with_fix
from oddsmith.tabular.values.dates import date_label
from oddsmith.tabular.values.numbers import number_label

WORKBOOKS = {"xlsx": open_xlsx, "xls": open_xls, "ods": open_ods}


def read_workbook(kind: str, file: IO[bytes], options: ReadOptions, limits: Limits) -> RawTable:
    with WORKBOOKS[kind](file, limits) as book:
        sheets = book.sheets
        name = (
            _named_sheet(options.sheet, list(sheets)) if options.sheet else _data_sheet(sheets, book.hidden)
        )
        sheets[name].check(name, limits)
        sheet = book.load(name)
    decimal_point_columns: set[int] = set()
    skipped = options.skip_rows or 0
    patterns = {column - sheet.first_column: pattern for column, pattern in sheets[name].patterns.items()}
    codes = {position: pattern for position, pattern in patterns.items() if pattern != PERCENT}
    rows = islice(_rows(sheet, codes, decimal_point_columns), skipped, None)
    head = list(islice(rows, PREVIEW_ROWS + max(sheet.first_row - skipped, 0)))
    lines = range(skipped + 1, skipped + len(head) + 1)
    raw, first = open_grid(head, lines, options, {"format": kind, "sheet": name})
    raw.decimal_point_columns, raw.fractions = decimal_point_columns, patterns.keys() - codes.keys()
    raw.margin = sheet.first_column
    raw.warnings += _warnings(name, sheets, chosen=options.sheet is not None)
    header = list(raw.names)
    rename(raw, head[first:], options)
    body: Iterator[list[str]] = chain(head[first:], rows)
    if sheets[name].merged and not options.literal:
        body = _unmerged(enumerate(body, skipped + first), sheets[name].merged, raw, limits)
    data = ([cell or None for cell in row] for row in body)
    raw.blocks = data_rows(in_blocks(data, len(header)), header, raw)
    return raw


def _unmerged(
    rows: Iterable[tuple[int, list[str]]],
    merged: Iterable[tuple[range, range]],
    raw: RawTable,
    limits: Limits,
) -> Iterator[list[str]]:
    """Give a merged cell's value to all the cells that it covers. Only the first holds it in the file.

    A row that has no other filled cell stays as it is: it is a note, or the lower half of a tall row.
    """
    by_corner = {(down.start, across.start - raw.margin): (down, across) for down, across in merged}
    tops = {row for row, _ in by_corner}
    # `covered` maps a column to the row at which its merged cell ends, and to that cell's value.
    covered: dict[int, tuple[int, str]] = {}
    copied = 0
    for number, row in rows:
        starts = (
            [at for at, cell in enumerate(row) if cell and (number, at) in by_corner]
            if number in tops
            else []
        )
        for start in starts:
            down, across = by_corner[number, start]
            # A remark is merged across columns only to make room, so it is not copied sideways.
            across = across[:1] if " " in row[start] else across
            columns = range(start, min(start + len(across), len(row)))
            covered |= dict.fromkeys(columns, (down.stop, row[start]))
        covered = {at: each for at, each in covered.items() if each[0] > number}
        blanks = {at: value for at, (_, value) in covered.items() if not row[at]}
        filled = sum(map(bool, row)) if blanks else 0
        if filled > 1 or (filled and not starts):
            row = [blanks.get(at, cell) for at, cell in enumerate(row)]
            copied += sum(map(len, blanks.values()))
            limits.check_bytes(copied, "With its merged cells filled, the sheet")
            message = "A merged cell's value was given to every cell that it covers. To leave those empty,"
            raw.warn_once("merged_cells", message, literal="true")
        yield row


def _named_sheet(wanted: str, names: list[str]) -> str:
    if name := find_name(wanted, names):
        return name
    if wanted in map(str, range(1, len(names) + 1)):
        return names[int(wanted) - 1]
    raise invalid_option(
        "sheet", f"is {quoted(wanted)}. Give a number from 1, or one of the names {listed(names)}"
    )


def _data_sheet(sheets: dict[str, SheetStats], hidden: set[str]) -> str:
    """Choose the first visible sheet that holds a table and has over half the cells of the largest."""
    filled = [name for name, stats in sheets.items() if stats.cells]
    if not filled:
        raise InvalidInputError("no_rows", "The workbook is empty: no sheet has any cells.")
    shown = [name for name in filled if name not in hidden] or filled
    tables = [name for name in shown if sheets[name].rows > 1 and sheets[name].columns > 1] or shown
    largest = max(sheets[name].cells for name in tables)
    return next(name for name in tables if 2 * sheets[name].cells > largest)


def _warnings(name: str, sheets: dict[str, SheetStats], *, chosen: bool) -> list[DataWarning]:
    warnings = []
    others = [other for other, stats in sheets.items() if stats.cells and other != name]
    if others and not chosen:
        lead = f"The sheet {quoted(name)} was read, not {listed(others)}. To read another,"
        warnings.append(with_fix("other_sheets", lead, sheet=others[0]))
    if errors := sheets[name].errors:
        message = f"Cells with an error such as #DIV/0! or #N/A were read as missing, {errors:,} in all."
        warnings.append(DataWarning("error_cells", message))
    if formulas := sheets[name].uncalculated:
        message = (
            f"Formulas with no stored result were read as missing, {formulas:,} in all. "
            "Open the workbook in a spreadsheet and save it again."
        )
        warnings.append(DataWarning("uncalculated_formulas", message))
    return warnings


def _rows(sheet: SheetCells, codes: dict[int, str], decimal_point_columns: set[int]) -> Iterator[list[str]]:
    """Yield each row's cells as strings, and add each column with decimals to `decimal_point_columns`."""
    for row in sheet.rows:
        cells = []
        for position, cell in enumerate(row):
            if not isinstance(cell, float):
                cells.append(cell if isinstance(cell, str) else _to_string(cell))
            elif position in codes and cell.is_integer() and cell >= 0:
                cells.append(_padded(int(cell), codes[position]))
            else:
                cells.append(number_label(cell))
                if not cell.is_integer():
                    decimal_point_columns.add(position)
        yield cells


def _to_string(cell: int | dt.date | dt.time | dt.timedelta) -> str:
    if isinstance(cell, dt.datetime):
        return date_label(cell)
    if isinstance(cell, dt.timedelta):
        hours, rest = divmod(abs(cell), dt.timedelta(hours=1))
        sign = "-" if cell.days < 0 else ""
        return f"{sign}{hours}{str(rest).removeprefix('0')}"
    return str(cell).lower() if isinstance(cell, bool) else str(cell)


def _padded(number: int, pattern: str) -> str:
    """Zero-pad a number to a pattern: 501 in the pattern 00000 gives "00501"."""
    places = pattern.count("0")
    digits = str(number).zfill(places)
    return digits[:-places] + pattern.replace("0", "{}").format(*digits[-places:])
