import json
import math
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter

from oddsmith.tabular.names import find_name
from oddsmith.tabular.schema import Column
from oddsmith.tabular.values.cells import (
    CellError,
    level_key,
    read_level,
    read_number,
    read_text,
    sorted_levels,
)
from oddsmith.tabular.values.numbers import number_label
from tests.tabular.tables import read, read_column

NUMBER, CATEGORY, DATE = Column("x", "number"), Column("x", "category"), Column("x", "date")
EUROPEAN = Column("x", "number", decimal=",", grouped=True)


@pytest.mark.parametrize(
    ("column", "cell", "value"),
    [
        (NUMBER, 3, 3),
        (NUMBER, " -2.5e3 ", -2500),
        (NUMBER, "1,234.5", 1234.5),
        (NUMBER, "12,34,567", 1234567),
        (NUMBER, "1'234", 1234),
        (NUMBER, "($1,200)", -1200),
        (NUMBER, "12.5-", -12.5),
        (NUMBER, "45%", 45),
        (NUMBER, "\u2212\uff11\uff12", -12),
        (EUROPEAN, "1.234,5 €", 1234.5),
        (EUROPEAN, "1\xa0234,5", 1234.5),
        (EUROPEAN, "1.234", 1234),
        (EUROPEAN, "2.5", 2.5),
        (EUROPEAN, 1.234, 1.234),
        (DATE, "1970-01-02", 86_400),
    ],
)
def test_numbers(column, cell, value):
    assert read_number(column, cell) == value


@pytest.mark.parametrize(
    "cell", [None, math.nan, "", " ", "NA", "n/a", "?", "#DIV/0!", -200, "-200.0", "Refused"]
)
def test_missing_numbers(cell):
    assert math.isnan(read_number(replace(NUMBER, missing_markers=("-200", "refused")), cell))


@pytest.mark.parametrize(
    "cell",
    [
        "twelve",
        "1_000",
        "10²",
        "1,2,3",
        "1e999",
        "0x10",
        "--1",
        "5 kg",
        True,
        math.inf,
        10**400,
        [1],
        {"a": 1},
    ],
)
def test_what_is_not_a_number(cell):
    with pytest.raises(CellError):
        read_number(NUMBER, cell)


def test_another_unit_or_an_ambiguous_point_is_refused():
    with pytest.raises(CellError, match="unit"):
        read_number(replace(NUMBER, unit="$"), "€5")
    with pytest.raises(CellError, match="ambiguous"):
        read_number(replace(EUROPEAN, grouped=False), "1.234")


@pytest.mark.parametrize(
    ("cell", "label"),
    [
        ("2024-01-31", "2024-01-31"),
        ("2024/1/31", "2024-01-31"),
        ("31.01.2024", "2024-01-31"),
        ("1/31/24", "2024-01-31"),
        ("31-Jan-24", "2024-01-31"),
        ("Wednesday, January 31st, 2024", "2024-01-31"),
        ("31. März 2024", "2024-03-31"),
        ("2024年1月31日", "2024-01-31"),
        ("20240131", "2024-01-31"),
        (45322, "2024-01-31"),
        ("1/31/2024 12:05 AM", "2024-01-31T00:05:00"),
        ("2024-01-31T10:00:00.25+05:30", "2024-01-31T04:30:00.250000"),
        ("Wed, 31 Jan 2024 10:00:00 GMT", "2024-01-31T10:00:00"),
        ("Wed Jan 31 10:00:00 +0100 2024", "2024-01-31T09:00:00"),
    ],
)
def test_dates(cell, label):
    assert read_level(DATE, cell) == label


@pytest.mark.parametrize("cell", ["2024-02-30", "1.2.10", "18.00.00", "soon", 7])
def test_what_is_not_a_date(cell):
    with pytest.raises(CellError, match="not a date"):
        read_level(DATE, cell)


def test_levels():
    assert [read_level(CATEGORY, cell) for cell in (" a ", "NA", True, 1, 1.0, "", None)] == [
        *("a", "NA", "true", "1", "1"),
        *(None, None),
    ]
    assert {read_level(NUMBER, cell) for cell in (1, 1.0, "1", "1.0")} == {"1"}
    assert read_text(Column("x", "text"), " as it is ") == " as it is "


def test_a_json_number_finds_the_level_that_spells_it():
    column = read_column(["1.0", "2.0", "other", "2.00"]).column("x")
    assert read_level(column, 1) == "1.0"
    with pytest.raises(CellError, match="could be any"):
        read_level(column, 2)


def test_level_keys():
    assert level_key(CATEGORY, "Cafe\u0301 ") == level_key(CATEGORY, "CAFÉ")
    exact = replace(CATEGORY, case_sensitive=True)
    assert level_key(exact, "cafe\u0301") == level_key(exact, "café") != level_key(exact, "Café")


def test_labels_and_their_order():
    assert [number_label(value) for value in (-0.0, 2.5, 1e15, 1e22)] == [
        "0",
        "2.5",
        "1000000000000000",
        "1e+22",
    ]
    assert sorted_levels(["10", "9", "-1"]) == ["-1", "9", "10"]
    assert sorted_levels(["10", "9", "a"]) == ["10", "9", "a"]


def test_names_match_exactly_before_loosely():
    assert find_name("a", ["A", "a"]) == "a"
    assert find_name(" AGE", ["age", "sex"]) == "age"
    assert find_name("ab", ["Ab", "aB"]) is None


def test_columns_survive_json():
    columns = read("a;b;c\n1,5;x;1.2.2024\nNA;X;2.2.2024\n", missing="?").summary.columns
    adapter = TypeAdapter(list[Column])
    assert adapter.validate_python(json.loads(adapter.dump_json(columns))) == columns


@settings(max_examples=100)
@given(
    st.lists(
        st.text("0123456789.,-+e $", max_size=7)
        | st.sampled_from(["1.5", "2,5", "NA", "na", "a", "1/2/2024"]),
        min_size=1,
        max_size=4,
    ),
    st.sampled_from(",;"),
    st.sampled_from([None, "0", "a,1.5"]),
)
def test_a_cell_means_the_same_alone_as_in_its_file(cells, delimiter, missing):
    table = read_column(cells, delimiter, missing=missing)
    column = table.column("x")

    def meaning(cell):
        level = read_level(column, cell)
        return level and level_key(column, level)

    assert list(map(meaning, cells)) == list(map(meaning, table.cells("x")))


def test_booleans_stand_for_numbers_only_where_all_were_0_or_1():
    flag, count = read_column([0, 1, 1]).column("x"), read_column([0, 1, 2]).column("x")
    assert [read_number(flag, cell) for cell in (True, False, "TRUE", " false")] == [1, 0, 1, 0]
    assert read_level(flag, True) == "1"
    with pytest.raises(CellError, match="not a number"):
        read_number(count, True)


def test_an_infinity_is_missing_only_where_the_upload_warned_so():
    assert math.isnan(read_number(read_column([1, 2, "-Inf"]).column("x"), "inf"))
    with pytest.raises(CellError, match="not finite"):
        read_number(NUMBER, "inf")


@pytest.mark.parametrize(
    ("written", "timestamp"),
    [
        ("2024/01/31 5:30:12 PM GMT+1", "2024-01-31T16:30:12"),
        ("Wed Jan 31 2024 10:00:00 GMT+0530 (India Standard Time)", "2024-01-31T04:30:00"),
        ("31JAN2024:10:00:00", "2024-01-31T10:00:00"),
        ("1/31/2024 5 pm MST", "2024-02-01"),
    ],
)
def test_times_as_forms_browsers_and_sas_write_them(written, timestamp):
    assert read_level(DATE, written) == timestamp
