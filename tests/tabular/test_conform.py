"""A test file is typed on its own, and must still be read as the training file was."""

import subprocess
import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from oddsmith.errors import InvalidInputError
from oddsmith.tabular.conform import as_levels, as_numbers, as_text
from tests.tabular.tables import read_column


def conformed(convert, trained, tested, first_row=0, **training_options):
    table = read_column(tested)
    wanted = read_column(trained, **training_options).column("x")
    return convert(table.chunks[0]["x"], table.column("x"), wanted, first_row)


def test_numbers_are_not_copied():
    table = read_column(["1", "2"])
    array, column = table.chunks[0]["x"], table.column("x")
    assert np.shares_memory(as_numbers(array, column, column, 0), array.to_numpy())


@pytest.mark.parametrize(
    ("tested", "values"),
    [
        (["", ""], [np.nan] * 2),
        (["NA", "?"], [np.nan] * 2),
        (["007", "8"], [7, 8]),
        (["-200", "1"], [np.nan, 1]),
    ],
)
def test_as_numbers(tested, values):
    np.testing.assert_array_equal(conformed(as_numbers, ["1"], tested, missing="-200"), values)


@pytest.mark.parametrize(
    ("trained", "tested", "levels"),
    [
        (["1", "2"], ["1.0", "2"], ["1", "2"]),
        (["1", "2"], ["01", "NA"], ["1", None]),
        (["1.0", "$2", "many"], ["1.0", "1.0"], ["1.0", "1.0"]),
        (["1", "-", "many"], ["1", "-"], ["1", "-"]),
        (["1", "?", "many"], ["1", "?"], ["1", None]),
        (["FR", "DE", "NA"], ["NA", "NA"], ["NA", "NA"]),
        (["red", "NA"], ["FR", "NA"], ["FR", None]),
        (["1", "2", "other"] * 3, [*"12121212", "unknown"], [*"12121212", "unknown"]),
        (["13/01/2024"], ["01/02/2024"], ["2024-02-01"]),
        (["31 Jan 2024", "never", "soon"], ["31 Jan 2024"], ["31 Jan 2024"]),
        (["2024-01-31"], ["31 Jan 2024"], ["2024-01-31"]),
        (["very good"] * 3, [" very good", "not at all"], ["very good", "not at all"]),
    ],
)
def test_as_levels(trained, tested, levels):
    assert conformed(as_levels, trained, tested).to_pylist() == levels


def test_as_text():
    assert conformed(as_text, ["some free text"], ["ok", "12", ""]).to_pylist() == ["ok", "12", None]


@pytest.mark.parametrize(
    ("convert", "trained", "tested", "options", "named"),
    [
        (as_numbers, ["1"], ["1", "twelve"], {}, 'Row 102, column "x"'),
        (as_numbers, ["$1"], ["€1"], {}, "€"),
        (as_numbers, ["1,5"], ["1,500"], {}, "decimal="),
        (as_numbers, ["2024-01-13"], ["01/02/2024"], {}, "day or the month"),
        (partial(as_levels, known=["-"]), ["1", "-", "many"], ["1", "-", ""], {}, "x:category"),
        (partial(as_levels, known=["NA"]), ["red"], ["red", "NA", ""], {"not_missing": "NA"}, "not_missing"),
        (as_numbers, [0, 50, 120], [1, 2, 3, 99, 99, ""], {}, 'not_missing="99"'),
        (partial(as_levels, known=["T", "Y"]), ["T", "Y", "X"], ["T", "Y", "N", "F"], {}, "case_sensitive"),
        (partial(as_levels, known=["no", "no."]), ["no"], ["no", "no", "no."], {}, "case_sensitive"),
        (as_numbers, ["2024-01-01T09:00"], ["2024-01-10T00:00+09:00"], {}, "literal=true"),
        (as_numbers, ["5%", "45%"], ["0.05", "0.45"], {}, "percent"),
        (as_levels, ["a", "A"], ["a", "A"], {"case_sensitive": True}, "case_sensitive"),
    ],
)
def test_what_cannot_be_restored_is_refused(convert, trained, tested, options, named):
    with pytest.raises(InvalidInputError, match=named):
        conformed(convert, trained, tested, 100, **options)


@pytest.mark.parametrize(
    ("trained", "tested", "values"),
    [
        ([0, 50, 120], [1, 2, 3, 99, 99], [1, 2, 3, 99, 99]),
        ([0, 5], [1, 2, 3, 99, 99], [1, 2, 3, np.nan, np.nan]),
        ([1, 2, 3, 99, 99], [99, 4], [np.nan, 4]),
        ([18, 90], [-999], [np.nan]),
        ([-2000, 90], [-999], [-999]),
    ],
)
def test_the_training_column_decides_what_a_sentinel_is(trained, tested, values):
    np.testing.assert_array_equal(conformed(as_numbers, trained, tested), values)


def as_released(column, **changes):
    """A column as an earlier release stored it, with none of the later rules."""
    return replace(column, span=None, na_is_missing=False, missing_markers=(), not_missing=(), **changes)


def test_an_earlier_releases_model_gets_the_cells_that_it_was_trained_on():
    table = read_column([18, 90, -999])
    ages = as_numbers(table.chunks[0]["x"], table.column("x"), as_released(table.column("x")), 0)
    assert ages.tolist() == [18, 90, -999]
    for cells in (["red", "NA"], ["1.50kg", "2kg"]):
        table = read_column(cells)
        wanted = as_released(table.column("x"), type="category", unit=None)
        assert as_levels(table.chunks[0]["x"], table.column("x"), wanted, 0, cells).to_pylist() == cells


def test_one_long_level_takes_no_room_in_the_other_rows():
    """Arrow's own decoding reserves a gigabyte for these cells. A pool's peak needs a process of its own."""
    code = """
import pyarrow as pa
from oddsmith.tabular.values.arrays import decoded, map_distinct, to_strings
cells = pa.array(["a", None, "b"] * 3333 + ["x" * 300_000])
for plain in (decoded, to_strings, lambda levels: map_distinct(levels, str, pa.string(), "", 0)):
    assert plain(cells.dictionary_encode()).equals(cells)
print(pa.default_memory_pool().max_memory())
"""
    assert int(subprocess.check_output([sys.executable, "-c", code])) < 10 * 2**20
