"""The family `calendar`, beyond the laws of every family, and how `auto` judges dates."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.special import expit, logit

from oddsmith.classifier.drift.comparing import compare_periods
from oddsmith.classifier.drift.reference import describe_reference
from oddsmith.classifier.inspection.coefficients import coefficients
from oddsmith.classifier.inspection.effects import partial_effects
from oddsmith.classifier.learners.logistic import LogisticRegression
from oddsmith.classifier.recipe.recipe import Recipe
from oddsmith.classifier.selection.dates import with_helpful_dates
from oddsmith.classifier.task.opening import open_task
from oddsmith.engine.cycles import CYCLES
from oddsmith.engine.progress import no_progress
from oddsmith.errors import InvalidInputError
from tests.classifier.engines import ENGINES, assert_same_answers
from tests.classifier.tables import LR, NB, codes, posteriors, predict, table, train

CALENDAR = {"families": {"placed": "calendar"}}


def orders(log_odds, rows=2000, start="2022-01-01", days=120):
    """`log_odds` takes the dates' `dt`, their places in the span from 0 to 1, and the amounts."""
    random = np.random.default_rng(0)
    along, amount = np.sort(random.random(rows)), random.normal(size=rows).round(2)
    placed = pd.Series(pd.Timestamp(start) + pd.to_timedelta((along * days * 86_400).astype(int), "s"))
    y = random.random(rows) < expit(amount + log_odds(placed.dt, along, amount))
    return pd.DataFrame({"placed": placed, "amount": amount, "y": y.astype(int)})


def nights_and_weekends(dt, *_):
    return 3 * (dt.hour < 6) + 2 * (dt.day_of_week > 4) - 2


@cache
def trained(algorithm):
    return train(orders(nights_and_weekends), algorithm, **CALENDAR)


def log_odds(model, *dates, amount=0):
    return logit(posteriors(model, {"placed": dates, "amount": amount})[:, 1])


def test_the_cycles_are_those_of_the_gregorian_calendar():
    days = pd.Series(pd.date_range("1599-01-01", "2401-01-01", unit="s"))
    for dates in (days, days - pd.Timedelta(seconds=1)):
        seconds = dates.to_numpy("datetime64[s]").astype(float)
        expected = {"weekday": dates.dt.day_of_week, "hour": dates.dt.hour, "month": dates.dt.month - 1}
        assert all(np.array_equal(CYCLES[name].codes(seconds), own) for name, own in expected.items())


@pytest.mark.parametrize("algorithm", [NB, LR])
def test_effects_coefficients_and_explanations_name_the_weekday_hour_and_month(algorithm):
    model = trained(algorithm)
    (effect,) = partial_effects(model, columns=["placed"])
    points = {point["at"][0]: point["log_odds"] for point in effect.points()}
    assert [*points][5:9] == ["Saturday", "Sunday", "00:00", "01:00"] and [*points][-2:] == ["March", "April"]
    assert points["03:00"] - points["15:00"] > 1.5 and points["Saturday"] - points["Tuesday"] > 1
    (prediction,) = predict(model, {"placed": "2022-03-05T03:20", "amount": 1}, explain=4)
    values = {each["value"] for each in prediction["explanation"]["contributions"]}
    assert values == {"Saturday", "03:00", "March", 1}
    assert algorithm == NB or {each.level for each in coefficients(model).names} == {None, *points}


@pytest.mark.parametrize("algorithm", [NB, LR])
def test_a_missing_date_and_a_new_month_give_no_evidence(algorithm):
    rows = [{"placed": placed, "amount": 1} for placed in (None, "2022-09-03T03:20")]
    missing, autumn = predict(trained(algorithm), *rows, explain=4)
    assert [each["value"] for each in missing["explanation"]["contributions"]] == [1]
    assert {each["value"] for each in autumn["explanation"]["contributions"]} == {"Saturday", "03:00", 1}
    assert not autumn.get("warnings")


@pytest.mark.parametrize(
    "recipe", [{"algorithm": NB}, {"algorithm": LR, "interactions": [["placed", "amount"]]}]
)
def test_a_date_that_only_one_class_has_does_not_give_it_away(recipe):
    frame = orders(lambda *_: 0, rows=600)
    model = train(frame.assign(placed=frame.placed.where(frame.y == 1)), **recipe, **CALENDAR)
    dates = frame.placed[frame.y == 1].map(str)
    assert log_odds(model, *dates).mean() == approx(log_odds(model, None)[0], abs=0.02)


def test_an_offset_counts_as_utc_and_a_date_alone_as_its_midnight():
    found = log_odds(trained(LR), "2022-03-05T00:00", "2022-03-04T19:00-05:00", "2022-03-05")
    assert found[0] == found[1] == found[2]


def test_an_hour_with_few_rows_borrows_from_its_neighbours_across_midnight():
    frame = orders(lambda dt, *_: 3 * dt.hour.isin([22, 23, 0, 1, 2]) - 2, rows=3000)
    few = frame[(frame.placed.dt.hour % 12 > 0) | (frame.index % 60 == 0)]
    midnight, noon = log_odds(train(few, LR, penalty="learned", **CALENDAR), "2022-03-05", "2022-03-05T12:00")
    assert midnight - noon > 2


@pytest.mark.parametrize("engine", ENGINES)
def test_exports_agree_at_the_edges_of_hours_months_and_centuries(engine):
    pairs = [["placed", "amount"], ["placed", "placed"]]
    model = train(orders(nights_and_weekends, rows=300, days=400), LR, interactions=pairs, **CALENDAR)
    edges = pd.to_datetime(["1900-03-01", "1970-01-01", "2000-03-01", "2024-03-01", "2100-03-01", None])
    rows = pd.DataFrame({"placed": edges.append(edges - pd.Timedelta(milliseconds=1)), "amount": 1.0})
    assert_same_answers(model, rows, engine)


def test_interactions_are_found_with_a_number_and_between_weekday_and_hour():
    def truth(dt, _, amount):
        return -2 * amount * (dt.hour < 8) + np.where(dt.hour < 12, 1.5, -1.5) * np.where(
            dt.day_of_week > 4, 1, -0.4
        )

    model = train(orders(truth, rows=3000), LR, interactions="auto", penalty="learned", **CALENDAR)
    assert sorted(model.recipe.interactions) == [["placed", "amount"], ["placed", "placed"]]
    (effect,) = partial_effects(model, columns=["placed", "placed"])
    points = {tuple(point["at"]): point["log_odds"] for point in effect.points()}
    assert points["Saturday", "05:00"] - points["Saturday", "17:00"] == approx(3, abs=1)


def test_a_column_of_no_dates_is_refused_by_name():
    with pytest.raises(InvalidInputError, match=r'"amount" is of type number, .* needs dates'):
        train(orders(nights_and_weekends, rows=50), LR, families={"amount": "calendar"})


def chosen_parts(frame, **recipe):
    task = open_task(table(frame), Recipe(target="y", **recipe))
    task, warnings = with_helpful_dates(task, LogisticRegression)
    kept = {name: family.cycles for name, family in (task.recipe.families or {}).items()}
    assert {each.column for each in warnings} == {each.name for each in task.candidate_dates} - kept.keys()
    return kept


@pytest.mark.parametrize(
    ("truth", "days", "parts"),
    [
        (lambda *_: 0, 800, None),
        (lambda _, along, __: 6 * along - 3, 1100, None),
        (lambda _, along, __: 6 * along**2 - 3, 730, None),
        (lambda _, along, __: 6 * along - 3, 21, None),
        (lambda dt, along, _: 4 * along - 3 + 2 * (dt.hour < 6), 730, ("hour",)),
        (lambda dt, *_: 2 * (dt.month == 12), 730, ("month",)),
        (lambda dt, *_: 2 * (dt.month == 12), 360, None),
    ],
)
def test_auto_keeps_the_parts_that_come_round_again(truth, days, parts):
    assert chosen_parts(orders(truth, rows=4000, days=days)).get("placed") == parts


def test_auto_leaves_out_a_copy_an_outcome_and_what_is_excluded():
    frame = orders(nights_and_weekends)
    is_closed = (frame.y == 1) | (frame.index % 10 == 0)
    assert chosen_parts(frame.assign(placed=frame.placed.where(is_closed))) == {}
    assert len(chosen_parts(frame.assign(logged=frame.placed))) == 1
    assert chosen_parts(frame, exclude=["placed"]) == chosen_parts(frame, features=["amount"]) == {}


def test_auto_gives_a_time_column_its_calendar_and_the_recipe_gives_the_same_model():
    frame = orders(nights_and_weekends, rows=800)
    model = train(frame, "auto", time_column="placed", interactions=[], smooth=[])
    assert model.recipe.families["placed"].cycles == ("weekday", "hour")
    assert "date_column" not in codes(model.warnings)
    dates, again = frame.placed[:40].map(str), train(frame, **model.recipe.model_dump(exclude_none=True))
    assert log_odds(again, *dates) == approx(log_odds(model, *dates))


def test_passing_time_is_no_drift_but_a_move_in_the_hours_is():
    model, reference = trained(LR), table(orders(nights_and_weekends))
    windows = [("2022-09-01", 30), ("2022-09-03", 2), ("2022-09-03T00:50", 0.2), ("2022-09-05T12:00", 1.5)]
    periods = [orders(nights_and_weekends, 1000, *each) for each in windows]
    month = periods[0]
    periods.append(month.assign(placed=month.placed - pd.to_timedelta(month.placed.dt.hour // 2, "h")))
    periods.append(month.assign(placed=month.placed.where(month.index % 2 == 0)))
    periods.append(month.assign(placed=pd.Timestamp("1970-01-01")))
    summary = describe_reference(model, reference, no_progress, cross_fit=True)
    places = np.arange(len(periods)).repeat(1000)
    found = compare_periods(model, summary, table(pd.concat(periods), rows_each=700), places, places < 0)
    assert found.drifted.tolist() == found.columns["placed"].moved.tolist() == [False] * 4 + [True] * 3


@pytest.mark.parametrize(("algorithm", "recipe"), [("auto", {}), (NB, CALENDAR)])
def test_an_hour_that_gives_the_class_away_is_a_possible_leak(algorithm, recipe):
    """A nightly job closes the cases of one class."""
    frame = orders(lambda *_: 0, 400)
    frame["placed"] = frame.placed.dt.floor("D") + pd.to_timedelta(
        np.where(frame.y, 8 + frame.index % 9, 2), "h"
    )
    assert "possible_leak" in codes(train(frame, algorithm, **recipe).warnings)
