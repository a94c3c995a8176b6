"""`by`, over HTTP."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn import metrics
from statsmodels.stats.proportion import proportion_confint

from tests.evaluations.asking import cross_validate, judge, predictions, values


@pytest.fixture(scope="module")
def loans():
    random = np.random.default_rng(0)
    p = random.random(600)
    return pd.DataFrame(
        {
            "p": p,
            "y": (random.random(600) < p).astype(int),
            "region": random.choice(["north", "south", None], 600),
            "shop": [f"shop {number}" for number in random.geometric(0.04, 600)],
            "day": pd.Timestamp("1969-11-01") + pd.to_timedelta(random.integers(24 * 120, size=600), "h"),
            "children": random.choice([0, 1, 2.5, np.nan], 600),
            "income": random.lognormal(10, size=600).round(),
            "debt": random.integers(1, 500, 600) * (random.random(600) < 0.4),
            "nothing": np.nan,
        }
    )


@pytest.fixture(scope="module")
def segments(api, loans):
    found = judge(api, loans, probability="p", by=["REGION", *loans.columns[2:]])["segments"]
    return {name: [each for each in found if each["column"] == name] for name in loans.columns[2:]}


def sizes(segments):
    return {each["value"]: each["row_count"] for each in segments}


def test_each_level_has_its_own_metrics_and_intervals(loans, segments):
    assert [each["value"] for each in segments["region"]] == ["north", "south", None]
    for segment, (_, own) in zip(segments["region"], loans.groupby("region", dropna=False), strict=True):
        said = own.p > 0.5
        assert (segment["row_count"], segment["positive_rate"]) == approx((len(own), said.mean()))
        assert values(segment)["auc"] == approx(metrics.roc_auc_score(own.y, own.p))
        assert values(segment)["log_loss"] == approx(metrics.log_loss(own.y, own.p))
        expected = proportion_confint((said == own.y).sum(), len(own), method="wilson")
        assert segment["metrics"]["accuracy"]["interval"] == approx(expected)
        assert segment["positive_rate_interval"] == approx(
            proportion_confint(said.sum(), len(own), method="wilson")
        )


def test_past_fifty_levels_the_rarest_are_pooled(loans, segments):
    *named, rest = segments["shop"]
    counts = loans.shop.value_counts()
    assert sorted(sizes(named).values(), reverse=True) == counts[:50].tolist()
    assert (rest["value"], rest["pooled_values"], rest["row_count"]) == (
        "(other)",
        len(counts) - 50,
        counts[50:].sum(),
    )


def test_the_pooled_rest_never_has_a_levels_name(api):
    table = {
        "y": [0, 1] * 30,
        "s": range(60),
        "kind": ["(other)"] * 5 + [f"k{number}" for number in range(55)],
    }
    found = sizes(judge(api, table, score="s", by=["kind"])["segments"])
    assert (found["(other)"], found["((other))"]) == (5, 6)


def test_dates_go_by_month(loans, segments):
    assert list(sizes(segments["day"]).items()) == list(
        loans.groupby(loans.day.dt.strftime("%Y-%m")).size().items()
    )


def test_a_few_numbers_stand_alone(loans, segments):
    assert sizes(segments["children"]) == loans.children.value_counts().to_dict() | {
        None: loans.children.isna().sum()
    }
    assert sizes(segments["nothing"]) == {None: 600}


@pytest.mark.parametrize("name", ["income", "debt"])
def test_many_numbers_go_by_quartile_and_ties_stay_together(loans, segments, name):
    edges = np.unique([-1, *loans[name].quantile([0.25, 0.5, 0.75, 1])])
    expected = loans[name].groupby(pd.cut(loans[name], edges), observed=True).agg(["min", "max", "size"])
    assert [
        [each["lower"], each["upper"], each["row_count"]] for each in segments[name]
    ] == expected.to_numpy().tolist()


def test_a_cross_validation_is_divided_by_a_column_that_is_no_feature(api, loans):
    labelled = loans.assign(y=loans.y.mask(loans.index % 7 == 0))
    resampling = {"method": "subsampling", "repeats": 3}
    evaluation = cross_validate(
        api, api.upload(labelled)["id"], "y", features=["p"], by=["region"], resampling=resampling
    )
    items = pd.DataFrame(predictions(api, evaluation))
    right = (items.actual == items.label).groupby(loans.region[items.row].to_numpy(), dropna=False).mean()
    assert [values(each)["accuracy"] for each in evaluation["segments"]] == approx(right.tolist())


def test_the_bootstrap_reaches_the_segments_and_a_score_alone_has_no_positive_rate(api, loans):
    segment = judge(api, loans, score="p", by=["region"], bootstrap=40)["segments"][0]
    assert segment["metrics"]["ks"]["method"] == "bootstrap"
    assert "positive_rate" not in segment


def test_an_unknown_column_is_named(api, loans):
    request = {"dataset": api.upload(loans)["id"], "target": "y", "by": ["regoin"]}
    assert "regoin" in api.refused("/evaluations/cross-validation", **request)
    assert "regoin" in api.refused("/evaluations/predictions", score="p", **request)
