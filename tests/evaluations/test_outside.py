import pytest
from pytest import approx

from tests.evaluations.asking import ask, decide, judge, predictions, refusal, values
from tests.service import codes

SCORED = {"y": [0, 0, 1, 1], "s": [-3, 250, 40, 9e9], "p": [0, 0, 0, 1]}
REVIEW = {"rule": "min_loss", "loss": {"a": {"review": 0.5}, "b": {"review": 0.5}}, "default_loss": 2}


def test_a_score_alone_has_no_labels_until_a_threshold(api):
    evaluation = judge(api, SCORED, score="s")
    assert evaluation["confusion_matrix"] is None
    assert (values(evaluation)["auc"], values(evaluation)["accuracy"]) == (0.75, None)
    assert ask(api, evaluation, "confusion-matrix", threshold=40)["counts"] == [[1, 1], [0, 2]]
    assert decide(api, evaluation, rule="min_loss", loss={}, default_loss=1)["confusion_matrix"] is None
    assert refusal(api, evaluation, "confusion-matrix")["code"] == "no_labels"
    assert refusal(api, evaluation, "predictions", wrong=True)["code"] == "no_labels"
    assert refusal(api, evaluation, "confusion-matrix", log_odds=0)["code"] == "invalid_decision"
    assert refusal(api, evaluation, "calibration")["code"] == "no_posteriors"


def test_labels_alone_have_no_curves(api):
    evaluation = judge(api, SCORED, predicted="p")
    assert (values(evaluation)["auc"], values(evaluation)["accuracy"]) == (None, 0.75)
    assert {refusal(api, evaluation, route)["code"] for route in ("roc", "operating-point")} == {"no_scores"}


def test_given_labels_stand_until_a_threshold_cuts_the_score(api):
    evaluation = judge(api, SCORED, score="s", predicted="p")
    assert evaluation["confusion_matrix"]["counts"] == [[2, 0], [1, 1]]
    assert decide(api, evaluation, rule="threshold", threshold=0)["confusion_matrix"]["counts"] == [
        [1, 1],
        [0, 2],
    ]


def test_higher_means_the_positive_class(api):
    assert values(judge(api, SCORED, score="s", positive_class="0"))["auc"] == 0.25


def test_incomplete_rows_are_left_out_with_a_warning(api):
    evaluation = judge(api, {"y": [0, None, 1, 1, 0], "s": [1, 2, None, 4, 3]}, score="s")
    assert [(item["row"], item["score"]) for item in predictions(api, evaluation)] == [(0, 1), (3, 4), (4, 3)]
    assert codes(evaluation) == {"missing_target", "missing_prediction"}


def test_predicted_labels_are_matched_by_meaning_and_unknown_ones_are_errors(api):
    evaluation = judge(api, {"y": ["Yes", "no", "no"], "p": ["yes", "NO", "maybe"]}, predicted="p")
    assert (set(evaluation["classes"]), values(evaluation)["accuracy"]) == (
        {"Yes", "maybe", "no"},
        approx(2 / 3),
    )
    assert codes(evaluation) == {"unknown_prediction"}


def test_a_number_is_its_class_however_it_is_written(api):
    evaluation = judge(api, {"y": [0, 1, 1], "p": ["0.0", "1.0", "unsure"]}, predicted="p")
    assert evaluation["confusion_matrix"]["counts"] == [[1, 0, 0], [0, 1, 1], [0, 0, 0]]


def test_another_systems_abstentions_are_priced(api):
    table = {"y": list("aabb"), "p": ["review", "a", "a", "Review"]}
    evaluation = judge(api, table, predicted="p", decision=REVIEW | {"actions": ["review"]})
    assert evaluation["confusion_matrix"]["counts"] == [[1, 0, 1], [1, 0, 1]]
    assert (values(evaluation)["coverage"], values(evaluation)["mean_loss"]) == (0.5, 0.75)
    again = decide(api, evaluation, **REVIEW, actions=["call", "review"])
    assert again["confusion_matrix"]["counts"] == [[1, 0, 0, 1], [1, 0, 0, 1]]
    assert "review" in api.refused(
        f"/evaluations/{evaluation['id']}/decide", decision={"rule": "max_posterior"}
    )


def test_a_file_of_negatives_can_name_the_positive_class(api):
    evaluation = judge(api, {"y": [0, 0], "s": [1, 2]}, score="s", positive_class="1")
    assert evaluation["metrics"]["auc"]["undefined"]
    assert ask(api, evaluation, "roc")["curves"][0]["points"] == []
    assert values(ask(api, evaluation, "confusion-matrix", threshold=2))["specificity"] == 0.5


@pytest.mark.parametrize(
    ("table", "options", "words"),
    [
        (SCORED, {}, '"predicted"'),
        (SCORED, {"score": "nowhere"}, "nowhere"),
        (SCORED, {"score": "s", "positive_class": "2"}, '"2"'),
        (SCORED, {"predicted": "p", "decision": {"rule": "threshold", "threshold": 0.5}}, '"score"'),
        (SCORED, {"predicted": "p", "decision": {"rule": "max_likelihood"}}, "max_likelihood"),
        (SCORED | {"s": list("abcd")}, {"score": "s"}, "numbers"),
        (SCORED | {"y": [0, 1, 2, 2]}, {"score": "s"}, "two classes"),
        (SCORED | {"y": [1] * 4}, {"score": "s"}, "two classes"),
        ({"y": [0, 1, None], "s": [None, None, 1]}, {"score": "s"}, "No row"),
    ],
)
def test_what_cannot_be_evaluated_is_named(api, table, options, words):
    assert words in api.refused(
        "/evaluations/predictions", dataset=api.upload(table)["id"], target="y", **options
    )


@pytest.mark.parametrize(
    ("actual", "said"),
    [("0 1 1", "False True False"), ("false true true", "0 1 0"), ("1.0 2.0 x", "1 2 1")],
)
def test_labels_may_be_spelt_otherwise_than_the_target(api, actual, said):
    evaluation = judge(api, {"y": actual.split(), "p": said.split()}, predicted="p")
    assert evaluation["classes"] == sorted(set(actual.split()))
    assert values(evaluation)["accuracy"] == approx(2 / 3)


@pytest.mark.parametrize(
    ("scores", "is_reversed"),
    [(range(20, 0, -1), True), (range(20), False), ([*range(1, 11), *range(10)], False)],
    ids=["backwards", "forwards", "a little below chance"],
)
def test_a_score_clearly_worse_than_chance_is_pointed_out(api, scores, is_reversed):
    evaluation = judge(api, {"y": [0] * 10 + [1] * 10, "score": list(scores)}, score="score")
    assert ("reversed_score" in codes(evaluation)) == is_reversed


@pytest.mark.parametrize(
    "target", [(True, False), ("Y", "N"), (1, 0), ("yes", "no"), ("churn", "no churn")], ids=str
)
@pytest.mark.parametrize(
    "said", [("t", "f"), ("Y", "N"), (1, 0), (True, False), (1, -1), ("pos", "neg")], ids=str
)
def test_any_yes_and_no_meet_any_other(api, target, said):
    table = {"y": [target[at] for at in (0, 0, 0, 1, 1)], "p": [said[at] for at in (0, 0, 1, 1, 1)]}
    matrix = judge(api, table, predicted="p")["confusion_matrix"]
    assert [matrix[cell] for cell in ("tp", "fn", "fp", "tn")] == [2, 1, 0, 2]


def test_a_lone_letter_meets_a_boolean_target(api):
    evaluation = judge(api, {"y": [True, False, False], "p": ["f"] * 3}, predicted="p")
    assert (evaluation["classes"], values(evaluation)["accuracy"]) == (["false", "true"], approx(2 / 3))


def test_a_hand_off_is_not_taken_for_a_no(api):
    rule = {"rule": "min_loss", "loss": {}, "default_loss": 1, "actions": ["0"]}
    evaluation = judge(api, {"y": [1, 1, -1, -1], "p": [1, 1, 0, 0]}, predicted="p", decision=rule)
    assert values(evaluation)["coverage"] == 0.5


@pytest.mark.parametrize("said", [["spam", "ham", "ham"], [0.9, 0.2, 0.4]], ids=["words", "probabilities"])
def test_labels_of_which_none_is_a_class_are_refused(api, said):
    dataset = api.upload({"y": [1, 0, 0], "p": said})["id"]
    assert "none of the target's classes" in api.refused(
        "/evaluations/predictions", dataset=dataset, target="y", predicted="p"
    )
