"""Cells that stand for a missing value are read as one, and an option keeps them."""

import pytest

from tests.tabular.tables import read, read_column, refusal

AGES = list(range(18, 90))
INCOMES = list(range(30_000, 60_000, 500))
DAYS = [f"2024-03-{day:02}" for day in range(1, 31)]

pytestmark = pytest.mark.usefixtures("tiny_blocks")


def lost(cells, **options):
    """The different cells that were read as missing."""
    values = read_column(cells, **options).cells("x")
    return {str(cell).strip() for cell, value in zip(cells, values, strict=True) if value is None}


@pytest.mark.parametrize(
    ("cells", "blanks"),
    [
        (["red", "NA", "blue"], {"NA"}),
        (["red", " ?", "blue", "N/A", "\\N"], {"?", "N/A", "\\N"}),
        (["YES", "NO", "NA"], {"NA"}),
        (["M", "F", "NA"], {"NA"}),
        (["red", "-999", "blue"], {"-999"}),
        (["some words here", "NULL", "and more there"], {"NULL"}),
        ([*AGES, -999], {"-999"}),
        ([*AGES, 999, 998, 999, 998], {"998", "999"}),
        ([*AGES, -9, -9, -99, -99, *[-9] * 4, *[-99] * 4], {"-9", "-99"}),
        ([-20.5, 31, -9999, -9999], {"-9999"}),
        ([1, 2, 3, 4, 5, 99, 99], {"99"}),
        ([-400, 20, 800, 1400, *[-999] * 5], {"-999"}),
    ],
)
def test_a_blank_in_disguise_is_missing_unless_it_is_kept(cells, blanks):
    assert lost(cells) == blanks
    (warning,) = [each for each in read_column(cells).summary.warnings if each.code == "read_as_missing"]
    assert lost(cells, **warning.fix) == set()


@pytest.mark.parametrize(
    "cells",
    [
        ["NA", "FR", "DE"],
        ["EMEA", "NA", "APAC"],
        [",", "?", "the"],
        [*AGES, -9, -9],
        [-20.5, 31, -9999],
        [*range(100, 800, 20), *[999] * 5],
        [*[0] * 300, 3000, 15_000, 27_000, 99_999, 99_999],
        ["$5", "$10", "$20", "$99", "$99"],
    ],
)
def test_a_doubtful_one_is_kept_and_its_fix_is_for_its_column_alone(cells):
    assert lost(cells) == set()
    (warning,) = [each for each in read_column(cells).summary.warnings if each.code == "possible_missing"]
    assert list(warning.fix) == ["missing_in"]
    assert len(lost(cells, **warning.fix)) == 1


@pytest.mark.parametrize(
    "cells",
    [
        ["None", "Mild", "-", "unknown"],
        ["Na", "K", "Cl"],
        [*AGES, 99, 99],
        [*range(1000), 999],
        [-999, -999, -400, 20, 800],
        [-9, -9, -3, 0, 4],
        [1, 2, 3, 99],
        [9, 19, 29, 99, 99],
        [-1, -1, 1, 1],
    ],
)
def test_ordinary_cells_stay_and_draw_no_warning(cells):
    assert (lost(cells), read_column(cells).codes) == (set(), [])


@pytest.mark.parametrize("name", ["patient_id", "quantity", "n"])
def test_99_may_be_an_id_or_a_count(name):
    assert read(f"{name},y\n" + "".join(f"{n},a\n" for n in [1, 2, 3, 99, 99])).cells(name)[-1] == 99


def test_a_missing_value_with_a_decimal_comma_is_never_taken_for_two():
    file = b"x;y\n1,5;a\n0;b\n-7,0;a\n2,5;b\n"
    assert "in double quotes" in refusal(file, missing="n.a,-7,0")
    assert read(file, missing='"-7,0"').cells("x") == [1.5, 0, None, 2.5]
    assert read(file, missing="-7, 0").cells("x") == [1.5, None, None, 2.5]
    assert read(b"x;y\n1.5;a\n0;b\n-7;a\n", missing="-7,0").cells("x") == [1.5, None, None]


def test_missing_in_prefers_the_exact_name():
    assert read("co_2,CO2\n2,2\n3,3\n", missing_in="co_2:2").rows[0] == {"co_2": None, "CO2": 2}


def test_a_sentinel_is_missing_in_its_own_column_alone():
    file = "age,balance\n" + "".join(f"{age},{40 * age - 2000}\n" for age in AGES) + "-999,-999\n" * 3
    assert read(file).rows[-1] == {"age": None, "balance": -999}


@pytest.mark.parametrize(
    ("values", "words"),
    [
        (INCOMES, ["unknown", "TBD", "unknown"]),
        (INCOMES, ["twelve", "<5", "about 30"]),
        (INCOMES, ["refused"] * 100),
        (INCOMES, ["ongoing"] * 100),
        (INCOMES, ["<4000"] * 30),
        (INCOMES, ["10k"]),
        ([n + 0.5 for n in AGES], ["1..5", "2.5x"]),
        ([1, 2, 3, 4, 5] * 10, ["don't know"]),
        (DAYS, ["TBD", "2024-02-31"]),
        (DAYS, ["0"]),
    ],
)
@pytest.mark.parametrize("words_first", [False, True])
def test_a_few_words_leave_numbers_and_dates_what_they_are(values, words, words_first):
    cells = [*words, *values] if words_first else [*values, *words]
    table = read_column(cells)
    assert [cell for cell in table.cells("x") if cell is not None] == values
    assert set(table.column("x").blanks) == set(words)
    assert f'"{words[0]}"' in table.warning(f"mostly_{table.column('x').type}s")
    assert read_column(cells, types="x:category").cells("x") == list(map(str, cells))
    assert lost(cells, not_missing=words[0]) == set()


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("invoice", [*range(700_000, 700_100), "C700103"]),
        ("stock", [*range(4400, 4500), "4411B"]),
        ("order_no", [*range(100, 200), "VOID"]),
        ("diagnosis", [*(f"{n}.01" for n in range(200, 300)), "V58.67"]),
        ("dependants", [0, 1, 2] * 30 + ["3+"]),
        ("y", [1, 2, 3] * 30 + ["other"]),
        ("chromosome", [*range(1, 23), "X", "Y"] * 10),
        ("source", ["organic", "direct", "email"] * 100 + [*range(100, 125)]),
        ("size", [*range(28, 88), *["S", "M", "L"] * 20]),
    ],
)
def test_codes_and_levels_keep_their_spelling(name, cells):
    table = read(f"{name},z\n" + "".join(f"{cell},a\n" for cell in cells), header=True)
    assert table.cells(name) == list(map(str, cells))


def test_missing_in_names_a_column_in_any_spelling_and_either_may_hold_a_colon():
    file = "Start Time,q:1,n\n00:00,7,7\n09:30,8,8\n"
    assert read(file, missing_in="start_time:00:00,q:1:7").rows[0] == {
        "Start Time": None,
        "q:1": None,
        "n": 7,
    }
    assert read("5,,5\n6,,7\n", header=False, missing_in="column_2:5").rows[0] == {
        "column_1": 5,
        "column_2": None,
    }


@pytest.mark.parametrize("item", ["z:1", "x", "x:"])
def test_missing_in_must_name_a_column_and_a_value(item):
    assert "`missing_in`" in refusal("x,y\n1,a\n2,b\n", missing_in=item)
