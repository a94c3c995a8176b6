"""Gaussian Naive Bayes keeps the differences between classes, however far out a row lies."""

import numpy as np
import pytest
from pytest import approx
from scipy import special

from oddsmith.classifier.validation.test_set import apply_to_test_set
from tests.classifier.tables import NB, codes, cross_validate, held_out, posteriors, predict, table, train

LINE = {"x": [1, 3, 5, 7], "y": list("aabb")}
SIZES = [1e6, 1e17, 1e100, 1e160, 1e300]


def labels(model, *rows):
    return "".join(each["label"] for each in predict(model, *rows))


@pytest.mark.parametrize("size", [*SIZES, 1.7e308])
@pytest.mark.parametrize(
    ("x", "y", "expected"),
    [
        ([1, 3, 5, 7], "aabb", "ab"),
        ([0.1, 0.3, 0.5, 0.7], "aabb", "ab"),
        ([1e-20, 3e-20, 5e-20, 7e-20], "aabb", "ab"),
        ([5, 7, 1, 3, 9, 11, 6, 8, 2, 4], "aabbccddee", "bc"),
        ([1, 3, 5, 9], "aabb", "bb"),
        ([0, 1, 1, 3, 5, 7], "aabbcc", "bc"),
    ],
    ids=["equal", "equal but for rounding", "tiny units", "five classes", "one wider", "one narrower"],
)
def test_the_widest_class_wins_and_then_the_nearest(x, y, expected, size):
    model = train({"x": x, "y": list(y)}, NB)
    assert labels(model, {"x": -size}, {"x": size}) == expected
    assert codes(predict(model, {"x": size})[0]["warnings"]) == {"out_of_range"}


@pytest.mark.parametrize("size", [1e6, 1e17, 1e200])
def test_the_log_odds_are_the_line_that_equal_variances_give(size):
    # (mean₂ - mean₁)(x - their midpoint) / variance
    expected = 4 * (size - 4)
    model = train(LINE, NB)
    explanation = predict(model, {"x": size}, explain=1)[0]["explanation"]
    assert explanation["log_odds"] == approx(expected, rel=1e-12)
    assert explanation["contributions"][0]["log_odds"] == approx(expected, rel=1e-12)
    tested = apply_to_test_set(model, table({"x": [4, size], "y": list("ab")})).outcomes
    assert np.diff(tested.log_posteriors, axis=0)[0] == approx([0, expected], rel=1e-12)


@pytest.mark.parametrize("size", SIZES)
def test_other_columns_decide_when_the_extreme_one_is_alike_in_all_classes(size):
    frame = {"far": [0.1, 0.2, 0.7, 0.7, 0.2, 0.1], "x": [1, 2, 3, 3, 4, 5], "kind": list("ppqpqq")}
    model = train(frame | {"y": list("aaabbb")}, NB)
    # x gives 2 x (3.5 - 3) / (2 / 3), and the level (2 + 1) / (1 + 1).
    expected = special.expit(1.5 + np.log(1.5))
    assert posteriors(model, {"far": [size], "x": [3.5], "kind": ["q"]})[0, 1] == approx(expected)
    assert labels(model, {"far": size, "x": 1e17}, {"far": size, "x": -1e17}) == "ba"


@pytest.mark.parametrize("size", SIZES)
def test_of_two_extreme_columns_the_farther_decides(size):
    model = train({"u": [0, 4, 1, 3], "v": [1, 3, 0, 4], "y": list("aabb")}, NB)
    assert labels(model, {"u": size, "v": size / 2}, {"u": size / 2, "v": size}, {"v": size}) == "abb"


def test_a_class_that_is_ruled_out_does_not_hide_the_others():
    frame = {"x": [1, 3, 5, 7, -50, 50], "kind": list("ppppqq"), "other": list("rrrrss"), "y": list("aabbcc")}
    model = train(frame, NB, alpha=0)
    assert labels(model, {"x": 1e300, "kind": "p"}, {"x": -1e17, "kind": "p"}) == "ba"
    (impossible,) = predict(model, {"x": 1e17, "kind": "p", "other": "s"})
    assert "zero_likelihood" in codes(impossible["warnings"])


def test_an_extreme_row_left_out_of_training():
    trial = cross_validate({"x": [1, 3, 5, 7, 1e17], "y": list("aabbb")}, NB, {"method": "leave_one_out"})
    assert held_out(trial)[-1].tolist() == [0, 1]


def test_the_evidence_of_an_extreme_row_is_its_density():
    model = train({"x": [1, 3, 5, 7], "y": list("aabb")}, NB)
    (prediction,) = predict(model, {"x": 1e17}, explain=1)
    assert prediction["explanation"]["log_evidence"] == pytest.approx(-0.5 * 1e17**2)
