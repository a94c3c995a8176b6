"""Another system's probabilities."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn import metrics

from tests.evaluations.asking import ask, decide, judge, predictions, values
from tests.service import codes

ROUNDED = np.arange(1, 100) / 100
TWO = pd.DataFrame({"p": ROUNDED, "y": (np.random.default_rng(0).random(99) < ROUNDED).astype(int)})
THREE = pd.DataFrame(np.random.default_rng(0).dirichlet([1, 1, 1], 60), columns=["p_c", "p_a", "p_b"])
THREE["y"] = np.resize(list("abc"), 60)
COLUMNS = {"c": "p_c", "A": "p_a", "b": "p_b"}


def refused(api, table, **options):
    return api.refused("/evaluations/predictions", dataset=api.upload(table)["id"], target="y", **options)


@pytest.fixture(scope="module")
def two(api):
    return judge(api, TWO, probability="p")


def test_they_give_the_losses_and_the_calibration(api, two):
    assert values(two)["log_loss"] == approx(metrics.log_loss(TWO.y, TWO.p))
    assert values(two)["brier"] == approx(metrics.brier_score_loss(TWO.y, TWO.p))
    assert [each["row_count"] for each in ask(api, two, "calibration")["curves"][0]["bins"]] == [10] * 9 + [9]


def test_rules_and_replies_have_the_very_numbers_that_were_sent(api, two):
    assert [item["posteriors"]["1"] for item in predictions(api, two)] == ROUNDED.tolist()
    assert [each["threshold"] for each in ask(api, two, "roc")["curves"][0]["points"][1:]] == ROUNDED[
        ::-1
    ].tolist()
    for cut in ROUNDED[np.exp(np.log(ROUNDED)) < ROUNDED][:3]:
        matrix = decide(api, two, rule="threshold", threshold=cut)["confusion_matrix"]
        assert matrix["tp"] + matrix["fp"] == (cut <= ROUNDED).sum()


def test_each_class_may_have_its_column(api):
    evaluation = judge(api, THREE, probability=COLUMNS)
    ordered = THREE[["p_a", "p_b", "p_c"]]
    assert values(evaluation)["log_loss"] == approx(metrics.log_loss(THREE.y, ordered))
    assert values(evaluation)["auc"] == approx(metrics.roc_auc_score(THREE.y, ordered, multi_class="ovr"))
    unsure = decide(api, evaluation, rule="min_confidence", confidence=0.6)
    assert values(unsure)["coverage"] == approx((ordered.max(axis=1) >= 0.6).mean())


def test_columns_that_were_rounded_apart_keep_their_ties(api):
    table = TWO.assign(
        p=TWO.p.round(1), q=(1 - TWO.p.round(1) + np.resize([0, 0.005, -0.005], 99)).clip(0, 1)
    )
    evaluation = judge(api, table, probability={"1": "p", "0": "q"})
    assert values(evaluation)["auc"] == approx(metrics.roc_auc_score(table.y, table.p))
    assert codes(judge(api, table, probability={"1": "q", "0": "p"})) == {"reversed_score"}


def test_a_class_may_lack_rows_and_a_label_may_lack_a_column(api):
    assert judge(api, THREE[THREE.y != "c"], probability=COLUMNS)["classes"] == ["a", "b", "c"]
    table = THREE.assign(y=THREE.y.mask(THREE.index == 0, "d"), said="b")
    evaluation = judge(api, table, probability=COLUMNS, predicted="said")
    assert evaluation["confusion_matrix"]["counts"] == [[0, 19, 0], [0, 20, 0], [0, 20, 0], [0, 1, 0]]
    expected = metrics.log_loss(THREE.y[1:], THREE[["p_a", "p_b", "p_c"]][1:])
    assert (values(evaluation)["log_loss_of_known_labels"], codes(evaluation)) == (
        approx(expected),
        {"unseen_label"},
    )


def test_its_own_labels_stand_until_a_rule_is_given(api):
    evaluation = judge(api, TWO.assign(said=TWO.y), probability="p", predicted="said")
    assert values(evaluation)["accuracy"] == 1
    ruled = judge(
        api, TWO.assign(said=TWO.y), probability="p", predicted="said", decision={"rule": "max_posterior"}
    )
    assert (values(ruled)["accuracy"] < 1, codes(ruled)) == (True, {"unused_column"})
    assert values(decide(api, evaluation, rule="max_posterior"))["accuracy"] == approx(
        ((TWO.p > 0.5) == TWO.y).mean()
    )


def test_percentages_gaps_and_the_wrong_class(api, two):
    percent = TWO.assign(p=[f"{number}%" for number in range(1, 100)])
    assert values(judge(api, percent, probability="p")) == approx(values(two))
    assert codes(judge(api, TWO.assign(p=TWO.p.mask(TWO.index == 3)), probability="p")) == {
        "missing_prediction"
    }
    assert codes(judge(api, TWO, probability="p", positive_class=0)) == {"reversed_score"}


@pytest.mark.parametrize(
    ("table", "options", "named"),
    [
        (TWO.assign(p=TWO.p.mask(TWO.index == 4, 1.2)), {"probability": "p"}, 'Row 5, column "p": 1.2'),
        (TWO.assign(p=-TWO.p), {"probability": "p"}, "-0.01"),
        (TWO.assign(p="high"), {"probability": "p"}, '"p" holds category'),
        (TWO, {"probability": "q"}, '"q"'),
        (TWO, {"probability": "p", "score": "p"}, "not both"),
        (TWO, {"probability": {}}, "empty"),
        (TWO, {"score": "p", "decision": {"rule": "min_confidence", "confidence": 0.5}}, '"probability"'),
        (THREE, {"probability": "p_a"}, "there are 3"),
        (THREE, {"probability": {"a": "p_a", "b": "p_b"}}, "add up to"),
        (THREE, {"probability": {"a": "p_a", "b": "p_b", "see": "p_c"}}, '"see"'),
        (THREE, {"probability": COLUMNS | {"a": "p_a"}}, "twice"),
    ],
)
def test_what_is_no_probability_is_named(api, table, options, named):
    assert named in refused(api, table, **options)


CHANCES = np.linspace(0.99, 0.01, 50)


def loans(column, classes=("repaid", "default")):
    """The column is the probability of the first class, which is the commoner."""
    return pd.DataFrame({"y": np.repeat(classes, [30, 20]), column: CHANCES})


@pytest.mark.parametrize(
    "column",
    [
        *("p_repaid", "prob_repaid", "P(repaid)", "Pr(y = 'repaid')", "Probability of Repaid", "probRepaid"),
        *("v2_p_repaid", ".pred_repaid", "repaid_prob", "model_repaid_probability", "p_not_default"),
        *("repaid", "pRepaid", "score_repaid", "confidence(repaid)"),
    ],
)
def test_a_column_named_for_a_class_makes_it_positive(api, column):
    evaluation = judge(api, loans(column), probability=column)
    assert (evaluation["positive_class"], values(evaluation)["auc"]) == ("repaid", 1)
    assert codes(evaluation) == {"class_from_name"}


@pytest.mark.parametrize(
    ("column", "classes"),
    [("p0", (0, 1)), ("p_false", ("N", "Y")), ("p_no_churn", ("no churn", "churn")), ("p_-1", (-1, 1))],
)
def test_a_column_may_be_named_for_the_class_that_says_no(api, column, classes):
    assert values(judge(api, loans(column, classes), probability=column))["auc"] == 1


@pytest.mark.parametrize("column", ["p", "probability", "group_repaid", "p_repaid_late", "prepaid"])
def test_a_name_that_says_no_class_leaves_the_choice_as_it_was_whatever_the_auc(api, column):
    evaluation = judge(api, loans(column), probability=column)
    assert (evaluation["positive_class"], values(evaluation)["auc"]) == ("default", 0)
    assert codes(evaluation) == {"reversed_score"}


def test_a_given_positive_class_gets_the_rest_of_the_named_ones_probability(api):
    table = loans("p_repaid")
    evaluation = judge(api, table, probability="p_repaid", positive_class="default")
    assert (evaluation["positive_class"], values(evaluation)["auc"]) == ("default", 1)
    assert values(evaluation)["log_loss"] == approx(metrics.log_loss(table.y == "repaid", CHANCES))
    assert values(judge(api, table, probability={"default": "p_repaid"}))["auc"] == 0


def test_a_score_named_for_a_class_cannot_be_for_the_other(api):
    assert values(judge(api, loans("p_repaid"), score="p_repaid"))["auc"] == 1
    request = {"dataset": api.upload(loans("p_repaid"))["id"], "target": "y", "score": "p_repaid"}
    assert '"probability"' in api.refused("/evaluations/predictions", **request, positive_class="default")


@pytest.mark.parametrize("prefix", ["", "old"])
def test_each_column_of_a_scored_dataset_gives_the_models_own_metrics(api, prefix):
    dataset = api.upload(loans("x").assign(x=np.sin(np.arange(50)) + CHANCES))["id"]
    model = api.post("/models", dataset=dataset, target="y", algorithm="naive_bayes")["id"]
    scored = api.post(f"/models/{model}/score", dataset=dataset, prefix=prefix)["id"]
    expected = values(api.post("/evaluations/test", model=model, dataset=dataset))
    for label in ("repaid", "default"):
        found = values(
            api.post("/evaluations/predictions", dataset=scored, target="y", probability=f"{prefix}p_{label}")
        )
        assert (found["auc"], found["log_loss"]) == approx((expected["auc"], expected["log_loss"]))
