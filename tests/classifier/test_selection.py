"""`auto` finds what was planted, keeps to what it is given, and never sees a test row."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from oddsmith.classifier import training
from oddsmith.classifier.recipe.recipe import Recipe
from oddsmith.classifier.selection import budget
from oddsmith.classifier.selection.inner_validation import inner_folds
from oddsmith.classifier.task.opening import open_task
from tests.classifier.tables import LR, NB, codes, cross_validate, held_out, mixed, posteriors, table, train

FRAME = mixed(rows=120, classes=2)[["size", "visits", "kind", "y"]]


def test_it_gives_a_curve_to_a_number_whose_effect_is_not_a_line():
    x = np.random.default_rng(0).uniform(0, 4, 1200)
    model = train({"x": x, "noise": x[::-1], "y": x.astype(int) % 2}, "auto")
    assert ("x" in model.recipe.smooth, model.recipe.penalty, model.skipped) == (True, "learned", [])
    assert model.recipe.model_dump()["l2"] is None
    assert posteriors(model, {"x": [0.5, 1.5, 2.5, 3.5]})[:, 1] == approx([0, 1, 0, 1], abs=0.05)


def test_it_reads_characters_when_no_word_recurs():
    rows = [
        {"text": f"{stem}{number}x{number}", "y": stem} for number in range(60) for stem in ("buy", "mum")
    ]
    assert train(rows, "auto").recipe.families["text"].tokens == "characters"


def test_it_claims_little_on_noise():
    random = np.random.default_rng(1)
    noise = pd.DataFrame(random.normal(size=(400, 10))).add_prefix("x").assign(y=np.arange(400) % 2)
    assert np.abs(posteriors(train(noise[:200], "auto"), noise[200:]) - 0.5).mean() < 0.08


def test_the_chosen_candidate_has_the_least_loss_and_what_is_given_binds():
    model = train(FRAME, "auto", l2=7, families={"size": "gaussian"}, calibration="none")
    best, *others = model.candidates
    assert best.chosen
    assert best.log_loss + best.standard_error == min(
        each.log_loss + each.standard_error for each in model.candidates
    )
    assert {each.l2 for each in model.candidates} == {7, None}
    assert len({each.alpha for each in others}) > 2
    assert model.used_columns["size"] == "gaussian"


def test_a_named_algorithm_tunes_only_its_regularisation():
    model = train(FRAME, LR, l2="auto")
    assert {(each.algorithm, each.features, each.calibration) for each in model.candidates} == {
        (LR, "as given", "none")
    }
    assert model.recipe.l2 == model.candidates[0].l2


def test_two_rows_are_too_few_to_tune_but_enough_to_train():
    assert "not_tuned" in codes(train({"x": [1, 2], "y": list("ab")}, "auto").warnings)


@pytest.mark.parametrize("recipe", [{"algorithm": "auto"}, {"algorithm": NB, "calibration": "isotonic"}])
def test_cross_validation_is_nested(recipe):
    frame = FRAME.assign(fold=np.arange(120) % 2)
    trial = cross_validate(frame, resampling={"method": "column", "column": "fold"}, **recipe)
    afresh = train(frame[::2], exclude=["fold"], **recipe)
    assert held_out(trial)[1::2] == approx(posteriors(afresh, frame[1::2]), abs=1e-6)


def test_inner_folds_obey_groups_and_order():
    people = np.arange(120) // 4
    (grouped,) = inner_folds(open_task(table(FRAME.assign(g=people)), Recipe(target="y", group_column="g")))
    assert pd.Series(grouped.ids).groupby(people).nunique().max() == 1
    (ordered,) = inner_folds(open_task(table(FRAME), Recipe(target="y", ordered=True)))
    assert (np.diff(ordered.ids) >= 0).all()
    assert all(max(split.train) < split.test for split in ordered.splits)


@pytest.mark.parametrize(
    "given",
    [
        {"interactions": []},
        {"smooth": ["visits"]},
        {"penalty": "fixed"},
        {"l1": 2.0},
        {"monotone": {"size": "decreasing"}},
    ],
)
def test_a_given_field_binds_the_search(given):
    frame = FRAME.assign(y=(FRAME["size"] > 5) ^ (FRAME.visits > 1))
    assert train(frame, "auto", **given).recipe.model_dump().items() >= given.items()


def test_what_the_budget_has_no_room_for_is_named_and_not_tried(monkeypatch):
    monkeypatch.setattr(budget, "_LEAST_BUDGET", 0)
    monkeypatch.setattr(budget, "_LEAST_FOR_FLEXIBLE", 0)
    heard = []
    model = training.train(table(FRAME), Recipe(target="y"), heard.append)
    skipped = {(each.algorithm, each.features) for each in model.skipped if "name it" in each.reason}
    assert (LR, "curves and pairs") in skipped
    assert skipped.isdisjoint((each.algorithm, each.features) for each in model.candidates)
    assert {each.algorithm for each in model.candidates} == {NB, LR}
    assert len(set(heard)) > 2 * len(model.candidates)


@pytest.mark.parametrize(
    ("labels", "warns"),
    [
        (lambda random: random.normal(50, 8, 2000).round(), True),
        (lambda random: random.integers(24, size=2000) / 2, True),
        (lambda random: random.integers(40, size=2000), False),
    ],
)
def test_a_target_that_looks_like_a_measurement(labels, warns):
    model = train({"x": np.arange(2000) % 7, "y": labels(np.random.default_rng(0))}, NB)
    assert ("many_classes" in codes(model.warnings)) == warns


def test_auto_keeps_to_the_algorithm_that_priors_or_costs_need():
    frame = mixed(classes=2)[["size", "y"]]
    costs = {"rule": "min_loss", "loss": {"c0": {"c1": 1}, "c1": {"c0": 5}}}
    with_priors = train(frame, "auto", priors="uniform")
    assert {each.algorithm for each in with_priors.candidates} == {NB}
    with_costs = train(frame, "auto", fit_to_loss=True, decision=costs)
    assert {each.algorithm for each in with_costs.candidates} == {LR}
    with pytest.raises(ValueError, match='"priors" needs Naive Bayes'):
        train(frame, "auto", priors="uniform", smooth=True)
