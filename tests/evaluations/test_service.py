from typing import get_args

import numpy as np
import pytest
from pytest import approx
from scipy import stats
from sklearn import metrics
from sklearn.calibration import calibration_curve

from oddsmith.engine.metrics.catalogue import METRICS, THRESHOLD_GOALS
from oddsmith.service.evaluations.requests import Goal, OperatingGoal
from oddsmith.service.evaluations.schemas import ClassMetrics
from tests.evaluations.asking import (
    ask,
    cross_validate,
    decide,
    judge,
    posteriors,
    predictions,
    refusal,
    values,
)
from tests.service import codes

CELLS = ("tp", "fp", "tn", "fn")
COSTS = {"rule": "min_loss", "loss": {"malignant": {"benign": 4}}, "default_loss": 1}


@pytest.fixture(scope="module")
def held_out(api, folds, tumours):
    return (tumours.kind == "malignant").to_numpy(), posteriors(predictions(api, folds))


def test_the_wire_names_follow_the_catalogue():
    assert set(get_args(Goal)) == {"coverage", *THRESHOLD_GOALS}
    assert set(OperatingGoal.model_fields) == {
        "maximize",
        "max_positive_rate",
        *(f"min_{name}" for name in THRESHOLD_GOALS),
    }
    assert set(ClassMetrics.model_fields) == {"support", *(each.name for each in METRICS if each.per_class)}


def test_the_roc_curve_is_scikit_learns(api, folds, held_out):
    (curve,) = ask(api, folds, "roc")["curves"]
    fpr, tpr, thresholds = metrics.roc_curve(*held_out, drop_intermediate=False)
    assert [[point["fpr"], point["tpr"]] for point in curve["points"]] == np.column_stack([fpr, tpr]).tolist()
    assert [point["threshold"] for point in curve["points"]] == [None, *thresholds[1:]]
    assert (curve["class"], curve["auc"]) == ("malignant", folds["metrics"]["auc"])
    assert curve["pooled_auc"] == approx(metrics.auc(fpr, tpr))


def test_a_thinned_curves_points_give_their_own_matrices(api, folds):
    points = ask(api, folds, "roc", max_points=12)["curves"][0]["points"]
    assert 8 <= len(points) <= 12
    assert (points[-1]["fpr"], points[-1]["tpr"]) == (1, 1)
    for point in points[1:]:
        for scale in ("threshold", "log_odds"):
            matrix = ask(api, folds, "confusion-matrix", **{scale: point[scale]})
            assert [matrix[cell] for cell in CELLS] == [point[cell] for cell in CELLS]


def test_the_precision_recall_curve_is_scikit_learns(api, folds, held_out):
    (curve,) = ask(api, folds, "precision-recall")["curves"]
    precision, recall, _ = metrics.precision_recall_curve(*held_out)
    assert [point["precision"] for point in curve["points"]] == approx(precision[-2::-1])
    assert [point["recall"] for point in curve["points"]] == approx(recall[-2::-1])
    assert curve["average_precision"] == approx(metrics.average_precision_score(*held_out))


def test_the_reliability_curve_is_scikit_learns(api, folds, held_out):
    bins = ask(api, folds, "calibration")["curves"][0]["bins"]
    assert [each["observed"] for each in bins] == approx(calibration_curve(*held_out, n_bins=10)[0])
    assert sum(each["row_count"] for each in bins) == folds["row_count"]


def test_deciding_afterwards_equals_evaluating_under_the_rule(api, dataset, folds, held_out):
    decided, afresh = decide(api, folds, **COSTS), cross_validate(api, dataset, decision=COSTS)
    assert decided == {field: afresh[field] for field in ("confusion_matrix", "metrics")}
    truth, said = held_out[0], held_out[1] > 1 / 5
    assert values(decided)["mean_loss"] == approx(np.mean(4 * (truth & ~said) + (said & ~truth)))


def test_an_operating_points_decision_gives_its_matrix(api, folds, held_out):
    point = ask(api, folds, "operating-point", maximize="specificity", min_sensitivity=0.9)
    fpr, tpr, _ = metrics.roc_curve(*held_out, drop_intermediate=False)
    assert values(point)["specificity"] == approx(1 - fpr[tpr >= 0.9].min())
    assert decide(api, folds, **point["decision"])["confusion_matrix"] == point["confusion_matrix"]
    assert {metric["interval"] for metric in point["metrics"].values()} == {None}
    assert codes(point) == {"chosen_on_this_data"}


@pytest.mark.parametrize(
    ("route", "query", "words"),
    [
        ("operating-point", {"min_sensitivity": 0.99, "min_specificity": 0.99}, "min_specificity=0.99"),
        ("operating-point", {"min_recall": 0.5}, "min_recall"),
        ("operating-point", {"maximize": "auc"}, "maximize"),
        ("confusion-matrix", {"threshold": 2}, "from 0 to 1"),
        ("confusion-matrix", {"threshold": "nan"}, "threshold"),
        ("confusion-matrix", {"threshold": 0.5, "log_odds": 0}, "not both"),
        ("roc", {"max_points": 1}, "max_points"),
    ],
)
def test_a_bad_question_is_named(api, folds, route, query, words):
    assert words in refusal(api, folds, route, **query)["detail"]


def test_the_most_confident_mistakes_come_first(api, folds):
    mistakes = [item for item in predictions(api, folds) if item["label"] != item["actual"]]
    assert predictions(api, folds, wrong=True) == mistakes
    mistakes.sort(key=lambda item: -item["posteriors"][item["label"]])
    page = ask(api, folds, "predictions", wrong=True, order="worst", offset=2, limit=5)
    assert page == {"items": mistakes[2:7], "total": len(mistakes)}


def test_an_outside_scores_worst_mistakes_lie_farthest_past_the_threshold(api):
    table, rule = {"y": [0, 0, 1, 1], "s": [6, 9, 3, 7]}, {"rule": "threshold", "threshold": 5}
    worst = predictions(api, judge(api, table, score="s", decision=rule), order="worst")
    assert [item["row"] for item in worst] == [1, 2, 0, 3]


def test_two_recipes_on_the_same_splits(api, dataset, folds):
    other = cross_validate(api, dataset, algorithm="logistic_regression", decision=COSTS)
    gaps = np.subtract(*([split["metrics"]["auc"] for split in each["splits"]] for each in (folds, other)))
    statistic = gaps.mean() / np.sqrt((1 / 10 + 1 / 9) * gaps.var(ddof=1))
    found = ask(api, folds, f"compare/{other['id']}")
    assert found["differences"]["auc"]["p_value"] == approx(2 * stats.t.sf(abs(statistic), 9))
    assert [each["method"] for each in found["differences"].values()] == ["corrected_t"] * 3 + [None]
    assert "costs" in found["differences"]["mean_loss"]["untested"]
    assert codes(found) == {"different_costs"}


def test_a_model_against_another_systems_output_beside_the_same_rows(api, tumours):
    table = tumours.rename(columns={"kind": "y"})
    model = api.post("/models", dataset=api.upload(table[:300])["id"], target="y", algorithm="naive_bayes")
    ours = api.post("/evaluations/test", model=model["id"], dataset=api.upload(table[300:])["id"])
    theirs = judge(api, table[300:].assign(p="Benign"), score="mean texture", predicted="p")
    found = ask(api, ours, f"compare/{theirs['id']}")["differences"]
    methods = {name: each["method"] for name, each in found.items()}
    assert methods == {"auc": "delong", "accuracy": "mcnemar", "mean_loss": "paired_t"}
    assert found["auc"]["value"] == approx(values(ours)["auc"] - values(theirs)["auc"])


def test_other_rows_splits_or_targets_cannot_be_compared(api, dataset, folds):
    table = {"y": [0, 0, 1, 1], "z": [0, 1, 0, 1], "s": [1, 2, 3, 4]}
    scored = judge(api, table, score="s")
    pairs = [
        (folds, cross_validate(api, dataset, resampling={"method": "kfold", "seed": 1})),
        (scored, judge(api, table | {"s": [1, 2, 3, 5]}, score="s")),
        (scored, api.post("/evaluations/predictions", dataset=scored["dataset"], target="z", score="s")),
    ]
    assert {refusal(api, one, f"compare/{other['id']}")["code"] for one, other in pairs} == {"not_comparable"}
