"""Rules are guessed from a file's start, and plain blocks skip their text. Neither may change a result."""

import io
from unittest import mock

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oddsmith.errors import OddsmithError
from oddsmith.tabular.formats.delimited import arrow_parser
from oddsmith.tabular.formats.delimited.dialects import Dialect
from oddsmith.tabular.ingest.table import read_table
from oddsmith.tabular.options import Limits, ReadOptions
from oddsmith.tabular.schema import Column
from oddsmith.tabular.type_inference.column_stats import ColumnStats
from oddsmith.tabular.values.spread import Spread
from tests.tabular.tables import read, refusal

ODD_CELLS = ["007", "0x1F", "-07", "+5", "1e3", "inf", "nan", "NA", "", " 2", '"08"', "-999", "1.500", "5%"]
ODD_CELLS += ["9007199254740993", "+4915112345678", "1e999", "word", "2024-01-31", '"1,5"', "1_0", ".5", "x"]


def with_late(*cells, start="{}"):
    """A table whose column x has 60 plain cells, then these, and 60 more."""
    plain = [start.format(row % 7 + 1) for row in range(60)]
    return "x,y\n" + "".join(f"{cell},a\n" for cell in [*plain, *cells, *plain])


def outcome(file):
    try:
        table = read(file)
    except OddsmithError as error:
        return error.detail
    return table.summary, table.rows


class Store(dict):
    readings = 1

    def clear(self):
        self.readings += 1
        super().clear()


def stored(file, threads=2):
    store = Store()
    return read_table(
        io.BytesIO(file.encode()), ReadOptions(), Limits(), store, lambda _: None, threads
    ), store


@pytest.mark.parametrize(
    ("late", "kind", "cell"),
    [
        ("007", "category", "007"),
        ('"007"', "category", "007"),
        ("9007199254740993", "category", "9007199254740993"),
        ("2.25", "number", 2.25),
        ("1e3", "number", 1000),
        ("NA", "number", None),
        ("-999", "number", None),
    ],
)
def test_one_late_cell_counts_as_if_it_came_first(tiny_blocks, late, kind, cell):
    table = read(with_late(late))
    assert (table.types[0], table.cells("x")[60]) == (kind, cell)
    assert table.cells("x")[0] == (1 if kind == "number" else "1")


def test_the_quick_way_agrees_with_the_careful_one(tiny_blocks):
    @settings(max_examples=40)
    @given(st.lists(st.sampled_from(ODD_CELLS), min_size=1, max_size=3), st.sampled_from(["{}", "{}.25"]))
    def check(cells, start):
        file = with_late(*cells, start=start)
        with (
            mock.patch("oddsmith.tabular.formats.delimited.body.parse_with_types", return_value=None),
            mock.patch("oddsmith.tabular.ingest.table._SAMPLE_BYTES", 2**30),
        ):
            careful = outcome(file)
        assert outcome(file) == careful

    check()


@pytest.mark.parametrize("cell", ["007", '"007"', " 07", "0x1F", "inf", "nan", "1e999", "12345678901", "NA"])
def test_a_block_is_plain_only_if_its_bytes_prove_it(cell):
    def parsed(cell):
        lines = f"0.5,07,2024-01-31 09:00\n{cell},a,b\n".encode()
        return arrow_parser.parse_with_types(lines, Dialect(","), 3, 2, {0: "float64"}, ["x", "y", "z"])

    assert parsed("-10")[0].to_pylist() == [0.5, -10]
    assert parsed(cell) is None


@pytest.mark.parametrize("header", [["", ""], ["", "y"], ["3", "y"]])
def test_numbers_need_no_name_to_be_plain(header):
    block = arrow_parser.parse_with_types(b"1,a\n2,y\n", Dialect(","), 2, 2, {0: "int64"}, header)
    assert block[0].to_pylist() == [1, 2]


def test_cells_that_were_parsed_to_floats_still_count_for_the_decimal_point():
    stats = ColumnStats(Column("x", "number"), as_strings=False, capacity=10)
    for cells in (["1.25"], [1.25] * 9, ["1,25"] * 3):
        stats.merge(stats.scan(pa.array(cells)), 0)
    assert stats.numbers.parsed_under == {".": 10, ",": 3}


def test_a_possible_sentinel_among_the_numbers_is_one_of_them():
    cells = [1 + row % 10 for row in range(1000)] + [99] * 300 + [120] + [999] * 5
    assert read("x\n" + "\n".join(map(str, cells))).cells("x") == [*cells[:-5], *[None] * 5]


def test_a_header_of_numbers_is_found_where_it_is_repeated(tiny_blocks):
    rows = "".join(f"{row}.5,{row + 3}.5,7\n" for row in range(60))
    table = read(f"0,1,2\n{rows}0,1,2\n{rows}", header=True)
    assert table.cells("0") == [row + 0.5 for row in range(60)] * 2


@pytest.mark.parametrize(("late", "readings"), [("8", 1), ("NA", 1), ("2.5", 1), ("007", 2), ("-999", 2)])
def test_a_file_is_read_again_only_if_its_rules_change(tiny_blocks, late, readings):
    summary, store = stored(with_late(late))
    assert (store.readings, sum(map(len, store.values()))) == (readings, summary.row_count)


def test_a_late_cell_that_breaks_a_given_type_is_refused_with_its_row(tiny_blocks):
    assert refusal(with_late("word"), types="x:number").startswith("Row 61, ")


def test_the_threads_change_nothing(tiny_blocks, monkeypatch):
    monkeypatch.setattr("oddsmith.tabular.ingest.chunks._USUAL_ROWS", 50)
    numbers = np.random.default_rng(0).normal(size=400).round(3)
    file = "x,y\n" + "".join(f"{number},{'abc'[row % 3]}\n" for row, number in enumerate(numbers))
    summary, store = stored(file, threads=1)
    assert stored(file, threads=5) == (summary, store)
    profile = summary.columns[0].profile
    assert (len(store), profile.distinct) == (8, len(set(numbers)))
    assert (profile.mean, profile.std) == pytest.approx((numbers.mean(), numbers.std(ddof=1)))


@given(st.lists(st.lists(st.sampled_from([-9999.0, -999.0, -1500.0, 0.0, 3.0, 9999.0, 1e5])), min_size=1))
def test_spreads_merge_to_the_spread_of_all(blocks):
    merged = Spread()
    for block in blocks:
        merged = merged.merged(Spread.of(np.array(block)))
    numbers = np.concatenate(blocks)
    assert merged == Spread.of(numbers)
    assert (merged.total, merged.largest) == (numbers.sum(), np.abs(numbers).max(initial=0))
