"""Splits that follow a column of times, wherever the rows stand."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from oddsmith.classifier.updating import update
from oddsmith.errors import InvalidInputError
from tests.classifier.tables import LR, NB, codes, cross_validate, held_out, posteriors, records, table, train

RANDOM = np.random.default_rng(0)
SORTED = pd.DataFrame(
    {"when": pd.date_range("2024-01-01", periods=120, freq="7h"), "x": RANDOM.normal(size=120).round(3)}
)
SORTED["y"] = np.where(SORTED.x + RANDOM.normal(size=120) > 0, "a", "b")
SHUFFLED = SORTED.sample(frac=1, random_state=0)
DAYS = SHUFFLED.assign(
    when=SHUFFLED.when.dt.floor("5D"), month=SHUFFLED.when.dt.floor("5D").dt.strftime("%b")
)


@pytest.mark.parametrize("resampling", [None, {"method": "holdout"}])
def test_shuffled_rows_give_what_sorted_ones_do(resampling):
    found = cross_validate(table(SHUFFLED, rows_each=50), NB, resampling, [15], time_column="WHEN")
    expected = cross_validate(SORTED, NB, resampling, [15], ordered=True)
    places = SHUFFLED.index[np.sort(found.outcomes.rows)]
    assert held_out(found)[np.argsort(places)] == approx(held_out(expected))
    curves = [np.sort(each.learning_curve[0][1].log_posteriors[0]) for each in (found, expected)]
    assert curves[0] == approx(curves[1])
    assert (found.recipe.ordered, found.recipe.features, codes(found.warnings)) == (True, ["x"], set())


@pytest.mark.parametrize("recipe", [{"l2": "auto"}, {"calibration": "sigmoid"}])
def test_tuning_and_calibration_follow_it_too(recipe):
    found, expected = (
        train(SHUFFLED, LR, time_column="when", **recipe),
        train(SORTED, LR, ordered=True, **recipe),
    )
    assert posteriors(found, SORTED[["x"]]) == approx(posteriors(expected, SORTED[["x"]]))


@pytest.mark.parametrize("groups", [None, "who"])
@pytest.mark.parametrize("resampling", [{"method": "forward", "folds": 3}, {"method": "holdout"}])
def test_rows_of_one_time_are_never_parted(resampling, groups):
    rows = DAYS.assign(who=DAYS.index // 4).reset_index(drop=True)
    outcomes = cross_validate(
        rows, NB, resampling, time_column="when", group_column=groups, features=["x"]
    ).outcomes
    splits = np.zeros(len(outcomes), int) if outcomes.split is None else outcomes.split
    spans = rows.when[outcomes.rows].groupby(splits).agg(["min", "max"])
    assert (spans["max"].to_numpy()[:-1] < spans["min"].to_numpy()[1:]).all()
    earlier = [(rows.when < start).sum() for start in spans["min"]]
    assert (outcomes.train_rows <= earlier).all() if groups else outcomes.train_rows.tolist() == earlier


def test_a_fold_column_is_taken_in_the_order_of_time():
    found = cross_validate(DAYS, NB, {"method": "column", "column": "month"}, time_column="when")
    months = DAYS.month.iloc[found.outcomes.rows]
    assert set(zip(found.outcomes.split, months, strict=True)) == {(0, "Jan"), (1, "Feb")}


DATES = pd.date_range("2024-01-01", periods=120)
ORDERED = [({"method": "holdout"}, {"ordered": True}), ({"method": "forward"}, {}), (None, {"ordered": True})]


@pytest.mark.parametrize("dates", [DATES, DATES.strftime("%Y%m%d")])
@pytest.mark.parametrize(("resampling", "recipe"), ORDERED)
def test_rows_that_run_newest_first_are_ordered_by_their_date(dates, resampling, recipe):
    frame = SORTED[["x", "y"]].assign(day=dates)
    found = cross_validate(table(frame[::-1], rows_each=50), NB, resampling, **recipe)
    expected = cross_validate(frame[["x", "y"]], NB, resampling, **recipe)
    assert held_out(found)[::-1] == approx(held_out(expected))
    assert (found.recipe.time_column, codes(found.warnings)) == ("day", {"not_in_time_order"})
    as_filed = cross_validate(frame[::-1], NB, resampling, time_column=False, **recipe)
    assert as_filed.outcomes.rows.max() == 119


@pytest.mark.parametrize(
    "dates",
    [
        {"day": [*DATES[::2], *DATES[1::2]]},
        {"day": [*DATES[20:], *DATES[:20]], "exported": DATES[0]},
        {"day": DATES[::-1], "paid": DATES[::-1]},
        {"day": [None, *DATES[:0:-1]]},
    ],
    ids=["two runs", "rotated", "two that fall", "one missing"],
)
@pytest.mark.parametrize(("resampling", "recipe"), ORDERED)
def test_dates_and_a_file_that_disagree_must_be_settled(dates, resampling, recipe):
    frame = SORTED[["x", "y"]].assign(**dates)
    with pytest.raises(InvalidInputError, match=r'"day" do not rise.*"time_column"'):
        cross_validate(frame, NB, resampling, **recipe)
    with pytest.raises(InvalidInputError, match="time_column"):
        train(frame, NB, ordered=True, alpha="auto")
    assert cross_validate(frame, NB, resampling, time_column=False, **recipe).outcomes.rows.max() == 119
    assert train(frame, NB, ordered=True).recipe.time_column is None


@pytest.mark.parametrize(
    "dates",
    [
        {"day": range(120, 0, -1)},
        {"day": DATES},
        {"day": DATES[:4].repeat(30)},
        {"day": [DATES[1], DATES[0], None, pd.Timestamp("2200-01-01"), *DATES[4:]]},
        {"joined": DATES[::-1], "day": DATES},
        {"DateOfBirth": DATES[::-1]},
    ],
)
def test_the_order_of_a_file_stands_unless_its_dates_say_otherwise(dates):
    found = cross_validate(SORTED[["x", "y"]].assign(**dates), NB, ordered=True)
    assert (found.recipe.time_column, found.outcomes.rows.max()) == (None, 119)


def test_an_update_expects_the_column():
    assert not update(
        train(SHUFFLED, NB, time_column="when"), records(SHUFFLED[:1].astype({"when": str})), []
    ).warnings


@pytest.mark.parametrize(
    ("rows", "resampling", "recipe", "named"),
    [
        (DAYS, None, {"time_column": "month"}, "a category column"),
        (DAYS, None, {"time_column": "day"}, '"time_column" names "day"'),
        (DAYS, None, {"features": ["when", "x"]}, "cannot be a feature"),
        (DAYS, {"method": "kfold"}, {}, '"time_column" forbids'),
        (DAYS, {"method": "forward", "folds": 30}, {}, "31 different times"),
        (DAYS.assign(k=DAYS.index % 2), {"method": "column", "column": "k"}, {}, "of one time"),
        (SORTED.assign(k=SORTED.index % 2), {"method": "column", "column": "k"}, {}, "one span of time"),
        (SORTED.assign(when=SORTED.when.mask(SORTED.index == 6)), None, {}, 'Row 7, column "when"'),
    ],
)
def test_what_cannot_be_ordered_is_named(rows, resampling, recipe, named):
    with pytest.raises(InvalidInputError, match=named):
        cross_validate(rows, NB, resampling, **{"time_column": "when"} | recipe)


def test_a_time_column_contradicts_unordered_rows():
    with pytest.raises(ValueError, match='"ordered" cannot be false'):
        train(SORTED, NB, time_column="when", ordered=False)


def test_a_year_that_falls_orders_the_rows():
    frame = SORTED.drop(columns="when").assign(year=2024 - np.arange(120) // 10)
    assert cross_validate(frame, NB, ordered=True).recipe.time_column == "year"
