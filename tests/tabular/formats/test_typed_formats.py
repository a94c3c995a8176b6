"""JSON, Parquet, xlsx, ARFF and LIBSVM."""

import io
from datetime import date, datetime, timedelta
from decimal import Decimal

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.datasets import dump_svmlight_file

from oddsmith.errors import TooLargeError
from oddsmith.tabular.conform import as_numbers
from oddsmith.tabular.values.cells import read_number
from tests.tabular.tables import read, read_column, refusal


@pytest.mark.usefixtures("tiny_blocks")
def test_json_keys_may_come_late_and_in_any_order():
    table = read("[" + '{"a": 1},' * 7 + '{"b": true, "a": NaN}, {"a": "2.5", "c": 12345678901234567890}]')
    assert table.types == ["number", "category", "category"]
    assert table.rows[-3:] == [
        {"a": 1, "b": None, "c": None},
        {"a": None, "b": "true", "c": None},
        {"a": 2.5, "b": None, "c": "12345678901234567890"},
    ]


def test_json_numbers_have_no_decimal_comma():
    assert read('[{"a": 1.234}, {"a": "1,5"}]').cells("a") == ["1.234", "1,5"]


def test_nested_json_is_flattened():
    table = read('{"a": {"b": 1}, "items": [{"c": 2}]}\n{"a": {"b": 3}}')
    assert (table.rows[0], table.codes) == ({"a.b": 1, "items": '[{"c": 2}]'}, ["nested_json"])


@pytest.mark.parametrize(
    ("file", "named"),
    [
        ('[{"a": 1},\n{"a": }]', "line 2"),
        ('[{"a": 1},\n{"a": 2}', "line 2"),
        ('{"a": 1}\n{"a": 2,}', "comma"),
        ('[{"a": 1, "a": 2}]', "twice"),
        ('{"a": 1}\n{"b": {"a": 1, "a": 2}}', "twice"),
        ('[{"a": "\\ud800"}]', "half of a character"),
        ('{"a": {"b": 1}, "c": [1, 2]}', "records"),
        ("[1, 2]", "not an object"),
        ('{"rows": []}', "empty"),
    ],
)
def test_unusable_json(file, named):
    assert named in refusal(file)


def test_parquet_types_hold():
    columns = {
        "zip": (["10001"], "category", "10001"),
        "id": ([2**60 + 1], "category", str(2**60 + 1)),
        "small": (pa.array([0.1], pa.float32()), "number", 0.1),
        "money": ([Decimal("1.234")], "number", 1.234),
        "nothing": ([float("nan")], "number", None),
        "flag": ([True], "category", "true"),
        "day": ([date(2024, 1, 31)], "date", "2024-01-31"),
        "moment": (
            pa.array([1_500_000_000], pa.timestamp("ns", "Asia/Tokyo")),
            "date",
            "1970-01-01T00:00:01.500000",
        ),
    }
    cells = {name: column[0] for name, column in columns.items()}
    file = io.BytesIO()
    pq.write_table(pa.table({"list": [[1]], **cells, "outer": [{"tags": ["a"], "inner": 1}]}), file)
    table = read(file.getvalue())
    assert table.rows == [{name: column[2] for name, column in columns.items()} | {"outer.inner": 1}]
    assert table.types[:-1] == [column[1] for column in columns.values()]
    assert '"list", "outer.tags"' in table.warning("columns_left_out")
    assert "Parquet" in refusal(file.getvalue()[:-20])


def workbook(edit=None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    if edit:
        edit(sheet)
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()


def test_cells_of_a_sheet():
    rows = [
        ["n", "zip", "ok", "at"],
        [1.234, "02134", True, datetime(2024, 1, 31, 10)],
        ["#DIV/0!"],
        ["=1+1", "1"],
    ]
    table = read(workbook(data=rows))
    assert table.rows[0] == {"n": 1.234, "zip": "02134", "ok": "true", "at": "2024-01-31T10:00:00"}
    assert table.codes == ["error_cells", "uncalculated_formulas"]


def test_sheets_are_chosen_by_size_name_or_number():
    file = workbook(
        cover=[["Made", "today"], ["By", "me"]], data=[["x", "y"]] + [[1, 2]] * 5, more=[["z"], [3]]
    )
    assert read(file).summary.read_as["sheet"] == "data"
    assert '"cover", "more"' in read(file).warning("other_sheets")
    assert read(file, sheet="MORE").rows == read(file, sheet="3").rows == [{"z": 3}]
    assert '"data"' in refusal(file, sheet="nope")


def test_lines_of_a_sheet_count_from_its_top():
    file = workbook(data=[[], [], [None, "x", "y"], [None, 1, "a"], [None, 2, "b"]])
    assert read(file).summary.read_as["skip_rows"] == 2
    assert read(file, skip_rows=3, columns="p,q").cells("p") == [1, 2]


def test_merged_rows_are_pointed_out():
    file = workbook(lambda sheet: sheet.merge_cells("A2:A3"), data=[["g", "x"], ["a", 1], [None, 2]])
    assert read(file).codes == ["merged_cells"]


def test_a_far_cell_is_refused_before_the_sheet_is_held():
    with pytest.raises(TooLargeError):
        read(workbook(lambda sheet: sheet.cell(1_000_000, 400, "far"), data=[["x"], [1]]))


def test_a_workbook_that_is_cut_off():
    assert "xlsx" in refusal(workbook(data=[["x"], [1]])[:-40])


ARFF = """% A comment
@RELATION r
@attribute n numeric
@attribute level {1, 'b c'}
@attribute 'a note' string
@attribute day date "dd/MM/yyyy"
@data
"""


def test_arff_dense_and_sparse():
    table = read(
        ARFF + "1.234, 'b c', 'it\\'s\\nme', 01/02/2024 % why\n?,?,'?',?\n{1 'b c', 2 x}\n{0 2}, {3}\n"
    )
    assert [list(row.values()) for row in table.rows] == [
        [1.234, "b c", "it's\nme", "2024-02-01", 1],
        [None, None, "?", None, 1],
        [0, "b c", "x", None, 1],
        [2, "1", None, None, 3],
    ]
    assert (table.types[1], table.codes) == ("category", ["row_weights"])
    assert table.column("row_weight").profile.row_weights


@pytest.mark.parametrize("row", ["1,1,x", "1,1,x,?,5", "one,1,x,?", "1,2,x,?", "1,1,'x,?", "{4 1}", "{0 1"])
def test_a_bad_arff_row_names_its_line(row):
    assert "line 8" in refusal(ARFF + row)


@pytest.mark.parametrize("zero_based", [False, True])
def test_libsvm_as_scikit_learn_writes_it(zero_based):
    matrix = np.array([[0, 0, 0], [1.5, 0, -2], [0, 1e-9, 0]])
    file = io.BytesIO()
    dump_svmlight_file(matrix, [1, -1, 1], file, zero_based=zero_based, comment="made in a test")
    table = read(file.getvalue())
    assert table.names == ["label", *("012" if zero_based else "123")]
    assert [list(row.values()) for row in table.rows] == np.column_stack([[1, -1, 1], matrix]).tolist()


@pytest.mark.parametrize("row", ["1 1:x", "1 2:1 2:3", "1,2 1:1"])
def test_a_bad_libsvm_row_names_its_line(row):
    assert "line 2" in refusal(f"1 1:1\n{row}\n")


def test_numbers_shown_with_leading_zeros_are_codes():
    def pad(sheet):
        for row in (2, 3):
            sheet.cell(row, 2).number_format = "00000"
            sheet.cell(row, 3).number_format = r"000\-00\-0000"
            sheet.cell(row, 4).number_format = "0.00"

    rows = [[None, "zip", "ssn", "n"], [None, 501, 12345678, 5], [None, 10001, 1234567890, 6]]
    assert read(workbook(pad, data=rows)).rows == [
        {"zip": "00501", "ssn": "012-34-5678", "n": 5},
        {"zip": "10001", "ssn": "1234-56-7890", "n": 6},
    ]


def test_a_percentage_means_the_same_in_a_sheet_and_in_the_csv_saved_from_it():
    def as_percent(sheet):
        sheet["A2"].number_format = sheet["A3"].number_format = "0%"

    tables = (
        read(workbook(as_percent, data=[["x", "y"], [0.07, "a"], [0.45, "b"]])),
        read_column(["7%", "45%"]),
    )
    for model, values in zip(tables, ([0.07, 0.45], [7, 45]), strict=True):
        wanted = model.column("x")
        assert [read_number(wanted, cell) for cell in ("7%", "45%")] == values
        for test in tables:
            assert as_numbers(test.chunks[0]["x"], test.column("x"), wanted, 0).tolist() == values


def test_a_duration_counts_hours_as_its_sheet_does():
    rows = [["n", "took"], [1, timedelta(hours=30, seconds=5)], [2, timedelta(minutes=3)]]
    assert read(workbook(data=rows)).cells("took") == ["30:00:05", "0:03:00"]
