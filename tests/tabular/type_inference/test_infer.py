"""Types and reading rules, inferred from whole columns."""

import pandas as pd
import pytest

from oddsmith.tabular.type_inference.widening import widened_rules
from tests.tabular.tables import read, read_column, refusal

SENTENCES = ["the cat sat down", "a dog ran off", "birds sing at dawn"]


@pytest.mark.parametrize(
    ("cells", "kind", "values", "codes"),
    [
        (["1", "NA", "2.5", ""], "number", [1, None, 2.5, None], []),
        (["NA", "FR", "None"], "category", ["NA", "FR", "None"], ["possible_missing"]),
        (["NA", "NA"], "category", [None, None], ["read_as_missing"]),
        (["02134", "10001"], "category", ["02134", "10001"], []),
        (["+4917012345678", "+4917012345679"], "category", ["+4917012345678", "+4917012345679"], []),
        (["9007199254740993", "1"], "category", ["9007199254740993", "1"], ["long_numbers"]),
        (["TRUE", "FALSE"], "category", ["TRUE", "FALSE"], []),
        (["1", "#DIV/0!", "inf"], "number", [1, None, None], ["error_cells"]),
        (["1", "#WERT!", "######"], "number", [1, None, None], ["error_cells"]),
        (["a", "#N/A", "a"], "category", ["a", None, "a"], ["read_as_missing"]),
        ([" $  1,200.50 ", " $ -   ", " $ (3.00)"], "number", [1200.5, 0, -3], ["unit_dropped"]),
        (["2024-01-31", "0000-00-00"], "date", ["2024-01-31", None], []),
        (["$1,200.50", "$3"], "number", [1200.5, 3], ["unit_dropped"]),
        (["12 kg", "7.5 kg"], "number", [12, 7.5], ["unit_dropped"]),
        (["$1", "€2"], "category", ["$1", "€2"], ["mostly_numbers"]),
        (["1.5", "2,5"], "category", ["1.5", "2,5"], ["mostly_numbers"]),
        (["1,200", "3,400"], "number", [1200, 3400], ["ambiguous_numbers"]),
        (["1,200", "3,400,000"], "number", [1200, 3400000], []),
        (["1.200", "3.400"], "number", [1.2, 3.4], []),
        (["1,2", "3,4"], "number", [1.2, 3.4], ["ambiguous_numbers"]),
        (["13/01/2024", "01/02/2024", "NA"], "date", ["2024-01-13", "2024-02-01", None], []),
        (["01/02/2024"], "category", ["01/02/2024"], ["ambiguous_dates"]),
        (["01.02.2024"], "date", ["2024-02-01"], []),
        (["2024-01-01T01:00+01:00"], "date", ["2024-01-01"], ["converted_to_utc"]),
        (["13/01/2024", "01/13/2024"], "category", ["13/01/2024", "01/13/2024"], ["mostly_dates"]),
        (["Spam ", "spam", "spam"], "category", ["spam"] * 3, ["levels_merged"]),
        ([">50K", ">50K", ">50K."], "category", [">50K"] * 3, ["levels_merged"]),
        (["not_spam", "not_spam", "not spam"], "category", ["not_spam"] * 3, ["levels_merged"]),
        (["yes", "yes", "Y", "no", "no", "0"], "category", ["yes"] * 3 + ["no"] * 3, ["levels_merged"]),
        (["F", "N", "F"], "category", ["F", "N", "F"], []),
        (["coop", "co-op", "coop"], "category", ["coop", "co-op", "coop"], ["similar_levels"]),
        (["001aKq7r", "001aKq7R"], "category", ["001aKq7r", "001aKq7R"], ["similar_levels"]),
        (["1.37kg", "2kg", "3 kg"], "number", [1.37, 2, 3], ["unit_dropped"]),
        (["120ms", "95ms"], "number", [120, 95], ["unit_dropped"]),
        (["1.37kg", "300g"], "category", ["1.37kg", "300g"], ["mostly_numbers"]),
        (["4411", "4411L", "5120"], "category", ["4411", "4411L", "5120"], []),
        (["1.5", "2.5", "3.5", "4.5", "5,5"], "number", [1.5, 2.5, 3.5, 4.5, 5.5], ["ambiguous_numbers"]),
        (["A", "A-", "A+", "C#", "C"], "category", ["A", "A-", "A+", "C#", "C"], []),
        (SENTENCES, "text", SENTENCES, []),
        (SENTENCES * 3, "category", SENTENCES * 3, []),
        (["今天天气很好啊", "我们一起去公园"], "text", ["今天天气很好啊", "我们一起去公园"], []),
    ],
)
def test_columns(cells, kind, values, codes):
    table = read_column(cells)
    assert (table.column("x").type, table.cells("x"), table.codes) == (kind, values, codes)


def test_other_columns_decide_an_ambiguous_one():
    table = read("a;b;c;d\n1.200;1,5;13/01/2024;01/02/2024\n2.300;2;14/01/2024;01/03/2024\n")
    assert table.rows[0] == {"a": 1200, "b": 1.5, "c": "2024-01-13", "d": "2024-02-01"}
    assert table.codes == []


def test_a_list_of_answers_does_not_turn_points_into_thousands():
    assert read('a,b\n1.200,"1,2"\n2.300,"2,3"\n').cells("a") == [1.2, 2.3]


def test_a_point_between_semicolons_that_may_group_thousands_must_be_named():
    file = "a;y\n987;x\n1.200;y\n"
    assert "decimal=" in refusal(file)
    assert read(file, decimal=",").cells("a") == [987, 1200]


def test_names_that_end_in_a_unit_are_still_a_header():
    assert read("100m,400m,1500m\n11.04,49.81,291.7\n10.76,49.37,301.5\n").names == ["100m", "400m", "1500m"]


def test_a_plain_fraction_among_percentages_is_refused():
    assert 'Row 3, column "x": 0.3 may mean 0.3% or 30%' in refusal("x,y\n5%,a\n45%,b\n0.3,a\n")


def test_ids_are_merged_by_case_only_on_request():
    assert len(set(read("id,y\nab,a\nAB,b\nab,a\n", case_sensitive=False).cells("id"))) == 1
    assert read("id,y\nab,a\nAB,b\nab,a\n").cells("id") == ["ab", "AB", "ab"]


@pytest.mark.parametrize("name", ["zip", "ZIP Code", "billingPostcode", "area_code", "PLZ", "zip5"])
def test_whole_numbers_that_are_named_as_codes_are_a_category(name):
    file = f"{name},y\n10115,a\n60601,b\n94103,a\n"
    table = read(file)
    assert f'types="{name}:number"' in table.warning("possible_code")
    assert table.cells(name) == ["10115", "60601", "94103"]
    assert read(file, types=f"{name}:number").cells(name) == [10115, 60601, 94103]
    floats = pd.DataFrame({name: [10115, None, 94103], "y": "a"})
    for saved in (floats.to_parquet(), floats.to_csv(index=False)):
        assert read(saved).cells(name) == ["10115", None, "94103"]


@pytest.mark.parametrize(
    "name", ["income", "lines_of_code", "zip_population", "sales per zip", "unzip", "median_income_zip"]
)
def test_a_measurement_is_no_code(name):
    assert read(f"{name},y\n10115,a\n60601,b\n94103,a\n").codes == []


def test_declared_strings_get_a_csvs_dates_and_checks_but_digits_stay_text():
    numbers = [str(n) for n in range(100, 130)]
    days = [f"2024-01-{day:02}" for day in range(1, 31)]
    frame = pd.DataFrame({"a": numbers, "b": [*numbers[1:], "unknown"], "c": days, "d": ["x", "NULL"] * 15})
    table = read(frame.to_parquet())
    assert table.types == ["category", "number", "date", "category"]
    assert table.rows[-1] == {"a": "129", "b": None, "c": "2024-01-30", "d": None}


def test_options_override_a_guess():
    assert read_column(["1,200"], decimal=",").cells("x") == [1.2]
    assert read_column(["01/02/2024"], date_order="dmy").cells("x") == ["2024-02-01"]
    assert read_column(["1.50", "2"], types="X:category").cells("x") == ["1.50", "2"]
    assert read_column(["007"], types="x:number").cells("x") == [7]
    assert read_column(["-200.0", "?", "3"], missing="-200,?").cells("x") == [None, None, 3]
    assert read_column(["?", "a"], missing="?").cells("x") == [None, "a"]
    assert read_column(["a", "A"], case_sensitive=True).cells("x") == ["a", "A"]


def test_a_spreadsheets_day_counts_are_pointed_out():
    file = "order_date,y\n45322,a\n45323,b\n"
    assert "order_date:date" in read(file).warning("serial_dates")
    assert read(file, types="order_date:date").cells("order_date") == ["2024-01-31", "2024-02-01"]


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"types": "x"}, "name:type"),
        ({"types": "x:float"}, "name:type"),
        ({"types": "z:text"}, '"z"'),
        ({"types": "y:number"}, 'Row 1, column "y"'),
        ({"sheet": "1"}, "`sheet`"),
        ({"columns": "a,b,c"}, "`columns`"),
        ({"delimiter": "ab"}, "`delimiter`"),
        ({"encoding": "rot13"}, "`encoding`"),
        ({"decimal": ";"}, "`decimal`"),
        ({"skip_rows": 9}, "skip_rows"),
    ],
)
def test_bad_options_are_named(options, named):
    assert named in refusal("x,y\n1,a\n2,b\n", **options)


@pytest.mark.usefixtures("tiny_blocks")
class TestALateCell:
    def test_keeps_the_spelling_of_earlier_numbers(self):
        table = read_column(["1.50"] * 60 + ["twelve"])
        assert table.cells("x") == ["1.50"] * 60 + ["twelve"]
        assert '"twelve" in row 61' in table.warning("mostly_numbers")

    def test_decides_what_earlier_points_meant(self):
        assert read_column(["1.200"] * 60 + ["2,5"], ";").cells("x") == [1200] * 60 + [2.5]

    def test_decides_the_order_of_earlier_dates(self):
        assert read_column(["01/02/2024"] * 60 + ["13/02/2024"]).cells("x")[0] == "2024-02-01"

    def test_decides_the_commonest_spelling(self):
        assert set(read_column(["ham"] * 30 + ["Ham"] * 31).cells("x")) == {"Ham"}


def test_a_block_of_nothing_but_markers_is_missing_among_dates():
    # The last row may be a footer, so it is read as a block of its own.
    table = read("name,day\na,2024-01-31\nb,2024-02-01\nMean,soon\n", missing="soon")
    assert table.cells("day") == ["2024-01-31", "2024-02-01", None]


def test_numbers_that_become_codes_keep_what_the_new_rows_said_is_not_missing():
    earlier = read_column(["1001", "1002", "1003"]).column("x")
    new = read_column(["4411B", "NA", "4412B"], not_missing="NA")
    column = widened_rules(earlier, new.column("x"), [chunk["x"] for chunk in new.chunks])
    assert (column.type, column.not_missing) == ("category", ("NA",))
