"""A recipe's `half_life`, against scikit-learn with the same weights, and how a retraining chooses one."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.naive_bayes import CategoricalNB

from oddsmith.classifier.retraining import choose_half_life, retrain
from oddsmith.errors import InvalidInputError
from tests.classifier.tables import LR, NB, cross_validate, held_out, posteriors, table, train


def world(rows, slope, seed=0, intercept=0):
    random = np.random.default_rng([seed, rows])
    x = random.normal(size=rows).round(3)
    return pd.DataFrame(
        {"x": x, "y": np.where(random.random(rows) < expit(intercept + slope * x), "yes", "no")}
    )


def changed(before=600, since=300):
    return pd.concat([world(before, 2), world(since, -2)], ignore_index=True)


def halving(rows, half_life):
    return 0.5 ** (np.arange(rows)[::-1] / half_life)


def peer(frame, weights):
    return LogisticRegression(C=np.inf, tol=1e-10).fit(frame[["x"]], frame.y, sample_weight=weights)


def test_a_rows_weight_halves_for_every_so_many_labelled_rows_after_it():
    frame = changed().assign(w=np.tile([1, 3], 450))
    expected = peer(frame, frame.w * halving(900, 200)).predict_proba(frame[["x"]])
    with_unlabelled = pd.concat([frame[:800], frame[:50].assign(y=None), frame[800:]])
    model = train(with_unlabelled, LR, l2=0, half_life=200, weight_column="w")
    assert posteriors(model, frame) == approx(expected, abs=1e-5)
    assert model.row_count == 900
    assert model.standard_errors is None


def test_naive_bayes_counts_the_same_weights():
    frame = changed().assign(x=lambda rows: np.where(rows.x > 0, "up", "down"))
    codes = (frame[["x"]] == "up").astype(int)
    expected = CategoricalNB().fit(codes, frame.y, sample_weight=halving(900, 100)).predict_proba(codes)
    assert posteriors(train(frame, NB, half_life=100), frame) == approx(expected)


def test_a_time_column_gives_the_rows_their_ages():
    frame = changed().assign(at=np.arange(900))
    model = train(frame.sample(frac=1, random_state=0), LR, l2=0, half_life=200, time_column="at")
    assert posteriors(model, frame) == approx(
        peer(frame, halving(900, 200)).predict_proba(frame[["x"]]), abs=1e-5
    )


def test_a_split_counts_back_from_its_own_newest_training_row():
    frame = changed()
    result = cross_validate(frame, LR, {"method": "forward", "folds": 2}, l2=0, half_life=50)
    expected = [
        peer(frame[:end], halving(end, 50)).predict_proba(frame[end : end + 300][["x"]]) for end in (300, 600)
    ]
    assert held_out(result) == approx(np.concatenate(expected), abs=1e-4)
    with pytest.raises(InvalidInputError, match="half_life"):
        cross_validate(frame, LR, {"method": "leave_one_out"}, half_life=50)


@pytest.mark.parametrize("algorithm", [LR, NB])
def test_a_class_that_only_the_oldest_rows_have_is_kept(algorithm):
    frame = pd.concat([world(5, 0).assign(y="other"), world(1500, 2)])
    model = train(frame, algorithm, half_life=50)
    assert set(model.classes) == {"no", "other", "yes"}
    assert np.isfinite(posteriors(model, frame[:20])).all()


@pytest.mark.parametrize(
    "recipe",
    [
        {"algorithm": LR},
        {"algorithm": LR, "smooth": True, "penalty": "learned"},
        {"algorithm": NB, "calibration": "sigmoid", "ordered": True},
    ],
)
def test_the_chosen_half_life_follows_a_change(recipe):
    """Under a slope of ±2 the best log loss is 0.46, and equal weights give about 0.75."""
    frame, later = changed(4000, 2400), world(5000, -2, seed=1)
    parent = train(frame[:4000], **recipe)
    child = retrain(parent, table(frame), None, choose_half_life(parent, table(frame), 2400))
    assert log_loss(later.y, posteriors(child, later)) < 0.49


@pytest.mark.parametrize("seed", range(4))
def test_the_chosen_half_life_follows_a_change_of_a_rare_class(seed):
    """About one row in a hundred is a yes. A model that ignores the change does no better than that share."""
    old, new, later = (
        world(*each, seed, intercept=-5.5) for each in ((6000, 1.5), (4000, -1.5), (50_000, -1.5))
    )
    parent, frame = train(old, LR), table(pd.concat([old, new], ignore_index=True))
    child = retrain(parent, frame, None, choose_half_life(parent, frame, 4000))
    best = log_loss(later.y, expit(-5.5 - 1.5 * later.x))
    assert log_loss(later.y, posteriors(child, later)) < 1.08 * best


def test_where_nothing_changes_the_rows_mostly_count_alike():
    parent = train(world(1000, 2), LR)
    chosen = [choose_half_life(parent, table(world(2000, 2, seed)), 1000) for seed in range(10)]
    assert chosen.count(None) >= 8


def test_too_few_rows_count_alike():
    frame = changed(70, 70)
    assert choose_half_life(train(frame[:70], LR), table(frame), 70) is None
