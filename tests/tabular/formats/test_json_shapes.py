"""A table is the same whichever way round its JSON is written."""

import json

import pandas as pd
import pytest

from oddsmith.errors import TooLargeError
from oddsmith.tabular.options import Limits
from tests.tabular.tables import read, refusal

ROWS = [{"x": 1.5, "y": "a"}, {"x": None, "y": "b"}, {"x": 5, "y": "a"}, {"x": 7, "y": None}]
FRAME = pd.DataFrame(ROWS)

pytestmark = pytest.mark.usefixtures("tiny_blocks")


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("orient", ["columns", "index", "split", "records"])
def test_an_orient_of_pandas(orient, indent):
    table = read(FRAME.to_json(orient=orient, indent=indent))
    assert (table.rows, table.codes) == (ROWS, [])
    assert table.summary.read_as.get("orient", "records") == orient


@pytest.mark.parametrize("orient", ["columns", "index", "split"])
@pytest.mark.parametrize("index", [[7, 3, 9, 0], list("pqrs"), [f"2024-01-0{day}" for day in "1234"]])
def test_an_index_that_says_something_is_kept_as_in_the_frames_csv(orient, index):
    frame = FRAME.set_axis(index)
    table = read(frame.to_json(orient=orient))
    assert (table.rows, table.codes) == (read(frame.to_csv()).rows, [])


@pytest.mark.parametrize("orient", ["columns", "index", "split"])
@pytest.mark.parametrize(
    "frame", [FRAME[:1], FRAME[["y"]][:3], pd.DataFrame({"data": [1, 2], "index": [3, 4]})]
)
def test_narrow_short_and_awkwardly_named_frames(orient, frame):
    assert read(frame.to_json(orient=orient)).rows == frame.to_dict("records")


def test_the_strings_that_a_table_schema_declares_are_not_numbers():
    table = read(FRAME.assign(zip=["10115", "60601"] * 2).to_json(orient="table", index=False))
    assert (table.types, table.codes) == (["number", "category", "category"], [])


def test_numbered_rows_and_columns_are_a_guess_that_an_option_overrides():
    file = pd.DataFrame([[1, 2], [3, 4], [5, 6]]).to_json()
    assert read(file).cells("1") == [2, 4, 6]
    assert "orient=index" in read(file).warning("ambiguous_orient")
    turned = read(file, orient="index")
    assert (turned.cells("1"), turned.codes) == ([3, 4], [])


def test_columns_are_joined_by_their_labels():
    table = read('{"x": {"0": 1, "1": 2}, "y": {"1": "b", "2": "c", "0": "a"}}')
    assert table.rows == [{"x": 1, "y": "a"}, {"x": 2, "y": "b"}, {"x": None, "y": "c"}]


@pytest.mark.parametrize(
    "value",
    [
        {"x": [1.5, None, 5, 7], "y": ["a", "b", "a", None]},
        {"data": [list(row.values()) for row in ROWS], "columns": ["x", "y"]},
        [["x", "y"], *(list(row.values()) for row in ROWS)],
        {"range": "A1:B5", "values": [["x", "y"], *(list(row.values()) for row in ROWS)]},
        {"customers": ROWS},
        {"errors": [], "count": 4, "customers": ROWS, "tags": ["a"]},
        {"response": {"found": 4, "docs": ROWS}},
        {"links": [{"next": None}], "data": ROWS},
    ],
)
def test_other_shapes(value):
    assert read(json.dumps(value)).rows == ROWS


def test_lists_without_names_are_like_a_csv_without_a_header():
    file = FRAME.to_json(orient="values")
    assert read(file).rows == read(FRAME.to_csv(header=False, index=False)).rows
    assert read(file).codes == ["no_header"]
    assert read(file, columns="x,y").rows == ROWS
    assert read('["a", "b"]\n["c", "d"]\n', header=True).rows == [{"a": "c", "b": "d"}]


def test_cells_of_a_column_may_be_nested():
    table = read('{"n": [1, 2], "place": [{"town": "p"}, {"town": "q"}], "tags": [["r"], []]}')
    assert table.rows[1] == {"n": 2, "place.town": "q", "tags": "[]"}


def test_an_object_is_still_a_row_among_others_or_on_request():
    row = json.dumps({"n": 1, "parts": [{"a": 1}]}, indent=1)
    assert read(f"{row}\n{row}").cells("n") == [1, 1]
    assert read(row, format="jsonl").cells("n") == [1]


@pytest.mark.parametrize(
    ("value", "options", "named"),
    [
        ({"train": ROWS, "test": ROWS}, {}, '"train", "test"'),
        ({"x": [1, 2], "y": [1]}, {}, '"y" has 1'),
        ({"data": [], "links": [{"next": None}]}, {}, "empty"),
        ([[1, 2], [3]], {}, "row 2"),
        ({"columns": ["x"], "index": [0], "data": [[1], [2]]}, {}, '"index"'),
        (ROWS, {"orient": "index"}, "`orient`"),
        (ROWS, {"header": False}, "`header`"),
        ([[1, 2]], {"columns": "x"}, "2 columns"),
    ],
)
def test_what_is_no_table(value, options, named):
    assert named in refusal(json.dumps(value), **options)


def test_only_json_that_is_written_by_columns_is_held():
    limits = Limits(max_sheet_cells=7)
    assert len(read(FRAME.to_json(orient="index"), limits).rows) == 4
    for file in (FRAME.to_json(), json.dumps(FRAME.to_dict("list"))):
        with pytest.raises(TooLargeError, match="by columns"):
            read(file, limits)


def test_rows_beside_other_objects_or_a_description_of_their_columns():
    wrapped = {"meta": {"count": 4, "page": 1}, "response": {"count": 4, "docs": ROWS}}
    assert read(json.dumps(wrapped)).rows == ROWS
    described = {"columns": [{"name": "x"}, {"name": "y"}], "values": [[1, "a"], [2, "b"], [3, "a"]]}
    assert read(json.dumps(described)).cells("column_1") == [1, 2, 3]
