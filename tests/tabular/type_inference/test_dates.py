"""The order, the zone and the century of a column's dates."""

import pandas as pd
import pytest

from tests.tabular.tables import read, read_column, refusal

MONTHS = [(year, month) for year in (2023, 2024) for month in range(1, 13)]


@pytest.mark.parametrize("months", [MONTHS, MONTHS[:12], MONTHS[10:14]])
@pytest.mark.parametrize("pattern", ["01/{1:02}/{0}", "{1}/1/{0}"])
def test_the_firsts_of_months_show_their_order(months, pattern):
    table = read_column([pattern.format(*each) for each in months])
    assert table.cells("x") == [f"{year}-{month:02}-01" for year, month in months]
    assert "firsts of months" in table.warning("ambiguous_dates")


@pytest.mark.parametrize("cells", [["01/02/2024", "01/03/2024"], ["01/03/2025", "05/03/2025"]])
def test_dates_whose_order_nothing_shows_stay_as_written(cells):
    table = read_column(cells)
    assert (table.cells("x"), table.column("x").undecided_dates) == (cells, True)
    assert "date_order" in refusal("x,y\n" + "".join(f"{cell},a\n" for cell in cells), types="x:date")


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/New_York"])
@pytest.mark.parametrize("save", [pd.DataFrame.to_parquet, pd.DataFrame.to_csv])
def test_local_midnights_are_those_days(zone, save):
    days = pd.date_range("2025-03-01", "2025-04-05", tz=zone)  # the clocks change
    file = save(pd.DataFrame({"day": days, "y": "a"}), index=False)
    assert read(file).cells("day") == list(days.strftime("%Y-%m-%d"))
    assert read(file, literal=True).cells("day") == list(days.tz_convert("UTC").strftime("%Y-%m-%dT%H:%M:%S"))


@pytest.mark.usefixtures("tiny_blocks")
@pytest.mark.parametrize("save", [pd.DataFrame.to_parquet, pd.DataFrame.to_csv])
def test_one_other_time_makes_them_all_instants(save):
    days = pd.date_range("2025-01-01", periods=600, tz="Europe/Berlin")
    times = days.append(days[:1] + pd.Timedelta(hours=9))
    assert (
        read(save(pd.DataFrame({"at": times, "y": "a"}), index=False)).cells("at")[0] == "2024-12-31T23:00:00"
    )


def test_nobody_is_born_in_the_future():
    file = "date_of_birth,matures\n25/03/65,25/03/65\n25/03/05,25/03/05\n"
    table = read(file)
    assert table.cells("date_of_birth") == ["1965-03-25", "2005-03-25"]
    assert (table.cells("matures")[0], table.codes) == ("2065-03-25", ["years_in_past"])
    assert read(file, literal=True).cells("date_of_birth")[0] == "2065-03-25"
    assert read(file.replace("date_of_birth", "expected_birth")).cells("expected_birth")[0] == "2065-03-25"
