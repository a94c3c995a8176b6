"""An xls or ods workbook reads as the same table in xlsx does, within the same limits."""

import io
import zipfile
from datetime import datetime, time

import pandas as pd
import pytest
import xlwt

from oddsmith.errors import TooLargeError
from oddsmith.tabular.options import Limits
from tests.tabular.tables import read, refusal

FRAME = pd.DataFrame(
    {
        "n": [1.25, None, 3],
        "zip": ["02134", "10001", "00501"],
        "ok": [True, False, True],
        "at": [datetime(2024, 1, 31, 10), datetime(2024, 2, 1), datetime(1999, 12, 31)],
    }
)


def xls(edit=None, **sheets):
    book, dates = xlwt.Workbook(), xlwt.easyxf(num_format_str="yyyy-mm-dd hh:mm")
    for name, rows in sheets.items():
        sheet = book.add_sheet(name, cell_overwrite_ok=True)
        for row, cells in enumerate(rows):
            for column, cell in enumerate(cells):
                sheet.write(row, column, cell, *[dates] * isinstance(cell, datetime))
    if edit:
        edit(sheet)
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()


def by_pandas(engine):
    file = io.BytesIO()
    FRAME.to_excel(file, engine=engine, index=False, startrow=2, startcol=1)
    return file.getvalue()


def ods(*sheets, manifest=""):
    """Of sheets given as the XML of their rows."""
    tables = "".join(
        f'<table:table table:name="s{at}">{rows}</table:table>' for at, rows in enumerate(sheets)
    )
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", f"<manifest:manifest>{manifest}</manifest:manifest>")
        archive.writestr("content.xml", f"<office:spreadsheet>{tables}</office:spreadsheet>")
    return file.getvalue()


def ods_row(*cells, times=1):
    return f'<table:table-row table:number-rows-repeated="{times}">{"".join(cells)}</table:table-row>'


def ods_cell(shown=None, value=None, kind="float", times=1, more=""):
    more += f' table:number-columns-repeated="{times}"'
    if shown is None:
        return f"<table:table-cell {more}/>"
    typed = (
        'office:value-type="string"'
        if value is None
        else f'office:value-type="{kind}" office:value="{value}"'
    )
    return f"<table:table-cell {typed} {more}><text:p>{shown}</text:p></table:table-cell>"


def test_three_kinds_of_workbook_give_one_table():
    rows = [list(FRAME), *FRAME.astype(object).where(FRAME.notna(), None).to_numpy().tolist()]
    files = {"xls": xls(data=[[], [], *([None, *row] for row in rows)]), "ods": by_pandas("odf")}
    expected = read(by_pandas("openpyxl"))
    for kind, file in files.items():
        for table in (read(file), read(file, format="xlsx")):
            assert (table.rows, table.summary.columns) == (expected.rows, expected.summary.columns)
            assert (table.summary.read_as["format"], table.summary.read_as["skip_rows"]) == (kind, 2)


def test_formats_errors_and_merged_cells_of_an_xls():
    def fill(sheet):
        formats = ("00000", "0%", "[h]:mm:ss", "hh:mm")
        for row in (1, 2):
            for column, (value, code) in enumerate(zip((501, 0.45, 1.25, time(9, 30)), formats, strict=True)):
                sheet.write(row, column, value, xlwt.easyxf(num_format_str=code))
        sheet.row(1).set_cell_error(4, "#DIV/0!")
        sheet.write_merge(1, 2, 5, 5, "g")

    table = read(xls(fill, cover=[["Title"]], data=[["zip", "share", "took", "at", "n", "group"]]))
    assert list(table.rows[0].values()) == ["00501", 0.45, "30:00:00", "09:30:00", None, "g"]
    assert table.column("share").fractions
    assert table.codes == ["other_sheets", "error_cells", "merged_cells"]


def test_formats_and_repeats_of_an_ods():
    cells = ods_cell("00501", 501), ods_cell("45%", 0.45, "percentage"), ods_cell("7", 7, times=2)
    header = ods_row(*map(ods_cell, ("zip", "share", "a", "b")), ods_cell(times=1020))
    table = read(ods(header + ods_row(*cells, times=3) + ods_row(ods_cell(times=1024), times=1_048_572)))
    assert table.rows == [{"zip": "00501", "share": 0.45, "a": 7, "b": 7}] * 3
    assert table.column("share").fractions


@pytest.mark.parametrize("engine", ["openpyxl", "odf"])
def test_a_merged_cell_holds_for_all_its_rows(engine):
    frame = pd.DataFrame({"region": [*"nnnss"], "shop": [*"abcde"], "sold": range(5)})
    file = io.BytesIO()
    frame.set_index(["region", "shop"]).to_excel(file, engine=engine, startrow=1, startcol=1)
    assert read(file.getvalue()).rows == frame.to_dict("records")
    assert read(file.getvalue(), literal=True).cells("region") == ["n", None, None, "s", None]


def test_merging_adds_no_row_and_leaves_a_note_a_note():
    def merge(sheet):
        sheet.write_merge(1, 2, 0, 0, 1)
        sheet.write_merge(1, 2, 1, 1, 2)
        sheet.write_merge(1, 2, 2, 2, 3)
        sheet.write_merge(3, 3, 1, 2, 7)
        sheet.write_merge(4, 4, 1, 2, "left the study")
        sheet.write_merge(5, 5, 0, 2, "Source: the ledger")

    table = read(xls(merge, data=[["a", "b", "c"], [], [], [4], [8]]))
    assert [list(row.values()) for row in table.rows] == [
        [1, "2", 3],
        [4, "7", 7],
        [8, "left the study", None],
    ]


HEADER = ods_row(ods_cell("x"), ods_cell("y"))


@pytest.mark.parametrize(
    "file",
    [
        xls(lambda sheet: sheet.write(999, 99, "far"), data=[["x"], [1]]),
        xls(data=[["x"], *[["long" * 1000]] * 300]),
        ods(HEADER + ods_row(ods_cell("1", 1, times=16_000), times=1_000_000)),
        ods(HEADER + ods_row(ods_cell(), times=999) + ods_row(ods_cell(times=99), ods_cell("far"))),
        ods(HEADER + ods_row(ods_cell("long" * 1000), times=300)),
        ods(HEADER + ods_row(ods_cell('a<text:s text:c="2000000"/>'))),
        ods(*[HEADER + ods_row(ods_cell("1", 1, times=2), times=300)] * 2),
    ],
    ids=["xls far", "xls shared", "ods repeated", "ods far", "ods long", "ods spaces", "ods sheets"],
)
def test_a_small_file_of_a_large_sheet_is_refused(file):
    with pytest.raises(TooLargeError):
        read(file, Limits(max_sheet_cells=1000, max_held_bytes=10**6))


def test_a_workbook_that_cannot_be_read_says_why():
    assert "xls workbook is cut off" in refusal(xls(data=[["x"], [1]])[:1000])
    assert "ods workbook is cut off" in refusal(ods("<table:table-row>"))
    assert "password" in refusal(ods(HEADER, manifest="<manifest:encryption-data/>"))
