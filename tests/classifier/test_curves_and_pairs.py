"""Curves, pairs, learned penalties and monotone columns, on tables whose true log-odds are known."""

import re
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import optimize, special

from oddsmith.classifier.inspection.coefficients import coefficients
from oddsmith.classifier.inspection.effects import partial_effects
from oddsmith.classifier.learners import pilot
from tests.classifier.tables import (
    LR,
    NB,
    cross_validate,
    evaluated,
    held_out,
    mixed,
    posteriors,
    predict,
    records,
    table,
    train,
)

LEARNED = {"algorithm": LR, "penalty": "learned"}
SEARCHED = LEARNED | {"smooth": "auto", "interactions": "auto"}


def made(log_odds, rows=3000, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.uniform(-2, 2, (rows, 3)).round(3), columns=list("abc"))
    frame["kind"] = random.choice(list("pqr"), rows)
    return frame.assign(y=(random.logistic(size=rows) < log_odds(frame)).astype(int))


def log_odds(model, frame):
    logs = np.log(posteriors(model, frame))
    return logs[:, 1] - logs[:, 0]


def along(name, values, **others):
    return pd.DataFrame({"a": 0.0, "b": 0.0, "c": 0.0, "kind": "p"} | others | {name: values})


@pytest.mark.parametrize("penalty", [{"penalty": "learned"}, {"l2": 5}])
def test_a_curve_follows_the_truth_and_is_flat_beyond_its_rows(penalty):
    frame = made(lambda t: 2 * np.sin(2 * t.a))
    model, grid = train(frame, LR, smooth=["a"], **penalty), np.linspace(-1.8, 1.8, 19)
    assert log_odds(model, along("a", grid)) == approx(2 * np.sin(2 * grid), abs=0.6)
    assert len(set(log_odds(model, along("a", [frame.a.max(), 3, 1e300])))) == 1


def test_an_unpenalised_curve_on_few_values_gives_each_its_own_rate():
    frame = made(lambda t: t.a**2 - 1, rows=600).assign(a=lambda t: t.a.round())[["a", "y"]]
    rates = frame.groupby("a").y.mean()
    model = train(frame, LR, smooth=True, l2=0)
    assert posteriors(model, {"a": rates.index})[:, 1] == approx(rates.to_numpy(), abs=1e-7)


def test_a_spike_is_not_smoothed_into_its_neighbours():
    frame = made(lambda t: np.where(t.b > 0, 2, -t.a.abs() / 4)).assign(a=lambda t: t.a.abs() * (t.b <= 0))
    model = train(frame[["a", "y"]], **LEARNED, smooth=True)
    assert log_odds(model, {"a": [0, 0.05]}) == approx([2, 0], abs=0.3)


def test_a_learned_penalty_shrinks_noise_and_spares_the_signal():
    random = np.random.default_rng(0)
    frame = made(lambda t: 3 * t.a, rows=1000).assign(
        noise=[f"n{each}" for each in random.integers(400, size=1000)]
    )
    learned, fixed = (
        {each.features: each.strength for each in partial_effects(train(frame, **recipe))}
        for recipe in (LEARNED, {"algorithm": LR})
    )
    assert learned["noise",] < fixed["noise",] / 2
    assert learned["a",] == approx(3 * frame.a.std(), rel=0.15)


def test_the_search_finds_the_pairs_and_its_recipe_gives_the_same_model():
    frame = made(lambda t: t.a * t.b + t.c * (t.kind == "q")).assign(copy=lambda t: 2 * t.a)
    model = train(frame, **SEARCHED)
    assert [set(pair) - {"a", "copy"} for pair in model.recipe.interactions] == [{"b"}, {"c", "kind"}]
    again = train(frame, **model.recipe.model_dump())
    assert np.array_equal(posteriors(again, frame[:50]), posteriors(model, frame[:50]))


def test_the_search_finds_a_pair_among_three_classes():
    frame = made(lambda t: 0 * t.a).assign(y=lambda t: np.where(t.y == 1, 2, (t.a * t.b > 0) ^ (t.c > 1.5)))
    assert ["a", "b"] in train(frame, **SEARCHED).recipe.interactions


def test_no_test_row_reaches_the_knots_pairs_or_penalties():
    frame = made(lambda t: t.a * t.b + t.c**2 - 1, rows=900).assign(fold=np.arange(900) % 2)
    result = cross_validate(frame, resampling={"method": "column", "column": "fold"}, **SEARCHED)
    afresh = train(frame[::2], **SEARCHED, exclude=["fold"])
    assert held_out(result)[1::2] == approx(posteriors(afresh, frame[1::2]), abs=1e-5)


def test_a_sample_chooses_the_penalty_and_all_the_rows_give_the_fit(monkeypatch):
    frame = made(lambda t: np.sin(2 * t.a) + t.b * t.c - 3, rows=6000)
    recipe = {"smooth": True, "interactions": [["b", "c"]], "l2": 3}
    expected = posteriors(train(frame, LR, **recipe), frame[:50])
    monkeypatch.setattr(pilot, "_SAMPLE_ROWS", (1500, 1500))
    assert posteriors(train(table(frame, rows_each=700, threads=3), LR, **recipe), frame[:50]) == approx(
        expected, abs=1e-6
    )
    learned = train(frame, **SEARCHED)
    assert posteriors(learned, frame)[:, 1].mean() == approx(frame.y.mean(), abs=1e-6)


def test_copies_within_a_group_are_no_evidence_for_a_pair():
    frame = made(lambda t: t.a, rows=200).assign(patient=range(200))
    copied = frame.loc[frame.index.repeat(10)]
    independent = {"group_column": False, "duplicates": "independent"}
    assert train(copied, **SEARCHED, exclude=["patient"], **independent).recipe.interactions
    assert not train(copied.drop(columns="patient"), **SEARCHED).recipe.interactions
    assert not train(copied, **SEARCHED, group_column="patient").recipe.interactions


def test_groups_that_differ_in_their_rates_do_not_hide_what_varies_within_them():
    site = np.arange(3000) % 10
    frame = made(lambda t: t.a * t.b + (site - 4.5) / 3).assign(site=site)
    assert train(frame, **SEARCHED, group_column="site").recipe.interactions == [["a", "b"]]


@pytest.mark.parametrize("weight", [1e-200, 1e-46, 1e15])
def test_weights_of_any_size_give_posteriors(weight):
    frame = made(lambda t: t.a * t.b, rows=200).assign(w=weight)
    assert posteriors(train(frame, **SEARCHED, weight_column="w"), frame).sum(axis=1) == approx(1)


def test_splits_with_next_to_nothing_to_search():
    frame = made(lambda t: t.a, rows=6).assign(y=list("pqpqpq"), fold=[0, 0, 0, 1, 1, 1])
    assert held_out(cross_validate(frame, "auto", ordered=True)).sum(axis=1) == approx(1)
    with pytest.raises(ValueError, match="only rows of weight 0"):
        cross_validate(
            frame.assign(w=frame.fold),
            resampling={"method": "column", "column": "fold"},
            weight_column="w",
            **SEARCHED,
        )


def test_of_very_many_levels_a_pair_lists_the_commonest_and_one_for_the_rest():
    levels = [*["(other)"] * 300, *(f"s{each % 250}x" for each in range(900))]
    frame = made(lambda t: t.a, rows=1200).assign(kind=levels)
    (pair,) = partial_effects(
        train(frame, LR, interactions=[["kind", "a"]], families={"kind": "categorical"}),
        columns=["kind", "a"],
    )
    listed = list(dict.fromkeys(point["at"][0] for point in pair.points()))
    assert (len(listed), listed[0], listed[-1]) == (25, "(other)", "((other))")


def test_beside_text_and_thousands_of_levels():
    random = np.random.default_rng(0)
    shop, is_urgent, rows = random.integers(1500, size=6000), random.random(6000) < 0.3, 6000
    truth = random.normal(size=1500)[shop] + 2 * is_urgent
    frame = made(lambda t: truth + t.a * t.b, rows).assign(
        shop=[f"s{each}x" for each in shop],
        text=[
            f"{'urgent' if each else 'hello'} w{random.integers(900)} w{random.integers(900)}"
            for each in is_urgent
        ],
    )
    model = train(frame[:5000], **SEARCHED, families={"shop": "categorical"})
    assert model.recipe.interactions == [["a", "b"]]
    assert np.corrcoef(log_odds(model, frame[5000:]), (truth + frame.a * frame.b)[5000:])[0, 1] > 0.85


@pytest.mark.parametrize("positive", [0, 1])
@pytest.mark.parametrize("penalty", [{"penalty": "learned"}, {"l2": 1}, {"l1": 1, "l2": 0}])
def test_a_monotone_column_never_turns_back_whatever_the_others_hold(positive, penalty):
    frame = made(
        lambda t: np.sin(3 * t.a) + t.a * t.b + t.a * t.c + 2 * t.a * (t.kind == "q") - t.b**2, rows=800
    )
    frame.loc[::9, "c"], frame.loc[::7, "a"] = np.nan, np.nan
    model = train(
        frame,
        LR,
        smooth=["a"],
        interactions=[["a", "b"], ["c", "a"], ["a", "kind"]],
        monotone={"a": "increasing", "b": "decreasing"},
        positive_class=positive,
        **penalty,
    )
    for row in [*records(frame[:12]), {"a": 0, "b": 9, "c": -9, "kind": "new"}]:
        for name, sign in (("a", 1), ("b", -1)):
            chances = posteriors(model, along(name, np.linspace(-3, 3, 61), **row))[:, positive]
            assert (sign * np.diff(chances)).min() >= -1e-12
    (own,) = (each for each in partial_effects(model) if each.features == ("a",))
    assert np.diff([point["log_odds"] for point in own.points()[:-1]]).min() >= -1e-9


def test_monotone_weights_are_the_constrained_optimum():
    frame = made(lambda t: t.a - t.b + t.c, rows=300).drop(columns="kind")
    design = np.column_stack(
        [np.ones(300), (frame[list("abc")] - frame[list("abc")].mean()) / frame[list("abc")].std(ddof=0)]
    )

    def objective(weights):
        scores = design @ weights
        return (np.logaddexp(0, scores) - frame.y * scores).sum() + weights[1:] @ weights[1:] / 2

    free, rising = (None, None), (0, None)
    best = optimize.minimize(objective, np.zeros(4), bounds=[free, rising, rising, free], tol=1e-14).x
    model = train(frame, LR, monotone={"a": "increasing", "b": "increasing"})
    assert posteriors(model, frame)[:, 1] == approx(special.expit(design @ best), abs=1e-5)
    assert coefficients(model).weights[2] == 0


def test_strength_is_the_deviation_over_the_rows_and_a_pair_keeps_no_margin():
    frame = made(lambda t: t.a * (t.b + 1) + t.c * (t.kind == "q")).assign(b=lambda t: np.exp(2 * t.b))
    frame.loc[::10, "a"] = np.nan
    model = train(frame, **LEARNED, smooth=["b"], interactions=[["a", "b"], ["kind", "c"]])
    for effect in partial_effects(model):
        values = evaluated(effect, frame)
        assert (effect.strength, 0) == approx((values.std(), values.mean()), abs=0.01), effect.features
        if effect.features == ("kind", "c"):
            assert pd.Series(values).groupby(frame.kind).mean().to_numpy() == approx(0, abs=1e-9)


@pytest.mark.parametrize(
    "recipe", [LEARNED | {"smooth": True, "interactions": [["size", "kind"]]}, {"algorithm": NB}]
)
@pytest.mark.parametrize("classes", [2, 3])
def test_reasons_are_the_explanation_by_column_with_pairs_shared_equally(recipe, classes):
    frame = mixed(rows=120, classes=classes)
    for prediction in predict(train(frame, **recipe), *records(frame[:20]), explain=99, reasons=3):
        why, sums = prediction["explanation"], Counter()
        for term in why["contributions"]:
            names = [term["feature"], *([term["with"]] if "with" in term else [])]
            for name in names:
                sums[name] += term["log_odds"] / len(names) * (1 if why["for"] == prediction["label"] else -1)
        found = {reason["feature"]: reason["log_odds"] for reason in prediction["reasons"]}
        expected = dict((+sums).most_common(3))
        assert (list(found), found) == (list(expected), approx(expected))


@pytest.mark.parametrize(
    ("recipe", "named"),
    [
        ({"smooth": ["nowhere"]}, '"smooth" names "nowhere"'),
        ({"smooth": ["kind"]}, '"smooth" names "kind", a category'),
        ({"smooth": ["size"], "families": {"size": "binned"}}, '"size", whose family is "binned"'),
        ({"smooth": ["size"], "exclude": ["size"]}, '"smooth" names "size", which is not a feature'),
        ({"interactions": [["size", "SIZE"]]}, 'pairs "size" with itself'),
        ({"interactions": [["size", "text"]]}, '"interactions" names "text"'),
        ({"interactions": [["size", "y"]]}, '"y" is the "target"'),
        ({"monotone": {"kind": "increasing"}}, '"monotone" names "kind"'),
        (
            {"monotone": {"size": "increasing"}, "smooth": ["size"], "number_family": "binned"},
            "needs two classes",
        ),
        ({"monotone": {"size": "increasing"}, "number_family": "binned"}, 'family is "binned"'),
        (
            {"monotone": {"size": "increasing"}, "interactions": [["size", "kind"]]},
            '"size" needs two classes',
        ),
        ({"penalty": "learned", "l2": 1}, '"l2" is not used'),
        ({"algorithm": NB, "smooth": True}, '"smooth" is for "logistic_regression"'),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(recipe, named):
    with pytest.raises(ValueError, match=re.escape(named)):
        train(mixed(), **{"algorithm": "auto"} | recipe)
