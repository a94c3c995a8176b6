"""Blanks and codes in disguise are pointed out, and read as they always were."""

import pytest

from tests.tabular.tables import read, read_column

AGES = list(range(18, 90))


@pytest.mark.parametrize(
    ("cells", "named"),
    [
        (["red", "NA", "blue"], "NA"),
        (["red", " ?", "blue"], "?"),
        (["red", "-999", "blue"], "-999"),
        (["some words here", "NULL", "and more there"], "NULL"),
        ([*AGES, -999], "-999"),
        ([*AGES, 999, 998, 999], "999"),
        ([-20.5, 31, -9999, -999], "-9999"),
        ([1, 2, 3, 4, 5, 99, 99], "99"),
        ([-400, 20, 800, 1400, *[-999] * 5], "-999"),
        ([0, 5000, 70000, -9, -9], "-9"),
    ],
)
@pytest.mark.usefixtures("tiny_blocks")
def test_a_placeholder_is_named_with_the_option_that_removes_it(cells, named):
    table = read_column(cells)
    assert f'missing="{named}"' in table.warning("possible_missing")
    assert None not in table.cells("x")
    assert None in read_column(cells, missing=named).cells("x")


@pytest.mark.parametrize(
    "cells",
    [
        ["None", "Mild", "-"],
        ["Na", "K", "Cl"],
        [1, 2, "NA"],
        [*AGES, 99, 99],
        [*range(1000), 999],
        [-999, -999, -400, 20, 800],
        [-9, -9, -3, 0, 4],
        [1, 2, 3, 99],
        [9, 19, 29, 99, 99],
        [-1, -1, 1, 1],
    ],
)
def test_ordinary_cells_draw_no_warning(cells):
    assert read_column(cells).codes == []


@pytest.mark.parametrize("name", ["zip", "ZIP Code", "billingPostcode", "area_code", "PLZ", "zip5"])
def test_a_code_that_was_read_as_a_number(name):
    file = f"{name},y\n10115,a\n60601,b\n94103,a\n"
    table = read(file)
    assert f'types="{name}:category"' in table.warning("possible_code")
    assert table.cells(name) == [10115, 60601, 94103]
    assert read(file, types=f"{name}:category").codes == read(file, types=f"{name}:number").codes == []


@pytest.mark.parametrize("name", ["income", "lines_of_code", "zip_population", "sales per zip", "unzip"])
def test_a_measurement_is_no_code(name):
    assert read(f"{name},y\n10115,a\n60601,b\n94103,a\n").codes == []
