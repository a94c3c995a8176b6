import math

import pytest
from pydantic import TypeAdapter, ValidationError

from oddsmith.classifier.recipe.rules import Decision, action_names, bind
from oddsmith.errors import InvalidInputError

read = TypeAdapter(Decision).validate_python
CLASSES = ["bad", "good"]


def min_loss(loss, **more):
    return {"rule": "min_loss", "loss": loss, **more}


def test_the_loss_matrix_is_filled_from_the_default():
    decision = read(min_loss({"bad": {"good": 5}, "good": {"good": -1}}, default_loss=2, actions=["review"]))
    assert action_names(decision, CLASSES) == ["bad", "good", "review"]
    assert bind(decision, CLASSES, 0, False).loss.tolist() == [[0, 5, 2], [2, -1, 2]]


def test_classes_may_be_spelt_as_in_another_file():
    assert bind(read(min_loss({" BAD": {"Good": 5}}, default_loss=1)), CLASSES, 0, False).loss[0, 1] == 5
    assert bind(read(min_loss({"1.0": {"0": 5}}, default_loss=1)), ["0", "1"], 1, False).loss[1, 0] == 5


@pytest.mark.parametrize(
    "decision",
    [{"rule": "threshold", "log_odds": 0.0}, min_loss({"bad": {"good": 5.0}}), {"rule": "max_posterior"}],
)
def test_a_rule_is_shown_as_it_was_sent(decision):
    assert read(decision).model_dump() == decision


@pytest.mark.parametrize(
    ("decision", "words"),
    [
        (min_loss({"ugly": {"good": 1}}, default_loss=1), '"ugly"'),
        (min_loss({"bad": {"review": 1}}, default_loss=1), '"review"'),
        (min_loss({"bad": {"good": 5}}), 'action "bad" when the class is "good"'),
        (min_loss({"bad": {}, "Bad": {}}, default_loss=1), "twice"),
        (min_loss({}, default_loss=1, actions=["Good"]), '"Good", which is already'),
        (min_loss({}, default_loss=1, actions=["ask", "ask"]), '"ask", which is already'),
        ({"rule": "max_likelihood"}, "Naive Bayes"),
        ({"rule": "threshold", "threshold": 1.5}, "from 0 to 1"),
    ],
)
def test_a_rule_that_does_not_fit_is_named(decision, words):
    with pytest.raises(InvalidInputError, match=words):
        bind(read(decision), CLASSES, 0, False)


def test_a_threshold_needs_two_classes():
    with pytest.raises(InvalidInputError, match="two classes, and there are 3"):
        bind(read({"rule": "threshold", "threshold": 0.5}), ["a", "b", "c"], None, True)


@pytest.mark.parametrize(
    "decision",
    [
        {"rule": "threshold"},
        {"rule": "threshold", "threshold": 0.5, "log_odds": 0},
        {"rule": "max_posterior", "threshold": 0.5},
        *(min_loss({"bad": {"good": cost}}) for cost in (math.inf, math.nan, None, True, 1e200)),
        min_loss({}, actions=[" "]),
    ],
)
def test_a_malformed_rule_is_refused(decision):
    with pytest.raises(ValidationError):
        read(decision)
