"""Predicting and scoring, over HTTP."""

import numpy as np
import pytest
from pytest import approx
from scipy import special, stats

from tests.classifier.tables import NB, mixed, records
from tests.service import codes, problem

TABLE = {
    "x": [1, 3, 5, 7],
    "kind": list("pqpq"),
    "note": ["aa bb cc", "dd ee ff", "ff ee dd", "cc bb aa"],
    "y": list("aabb"),
}
ROW = {"x": 3, "kind": "p", "note": "aa"}


@pytest.fixture(scope="module")
def model(api):
    """Only x tells the classes apart, and the log-odds of b are 4x - 16."""
    dataset = api.upload(TABLE, types="note:text")["id"]
    return f"/models/{api.post('/models', dataset=dataset, target='y', algorithm=NB)['id']}"


def test_a_plain_row_gets_a_label_and_named_posteriors(api, model):
    assert api.post(f"{model}/predict", rows=[ROW]) == {
        "label_type": "text",
        "model": model.rpartition("/")[2],
        "name": None,
        "version": None,
        "predictions": [
            {"label": "a", "posteriors": approx({"a": special.expit(4), "b": special.expit(-4)})}
        ],
        "warnings": [],
    }
    assert api.post(f"{model}/predict", rows=[])["predictions"] == []


def test_a_row_means_the_same_as_csv_and_under_other_spellings(api, model):
    expected = api.post(f"{model}/predict", rows=[ROW])
    assert api.post(f"{model}/predict", rows=[{"X": "3.0", " kind": "P ", "note": "AA"}]) == expected
    as_csv = api.http.post(
        f"{model}/predict", content=b"note;x;kind\naa;3;p\n", headers={"content-type": "text/csv"}
    )
    assert api.finish(as_csv) == expected


@pytest.mark.parametrize(
    ("row", "code", "column"),
    [
        ({"x": 3, "note": None}, "missing_feature", "kind"),
        (ROW | {"kind": "z"}, "unseen_level", "kind"),
        (ROW | {"note": "zz"}, "no_known_words", "note"),
        (ROW | {"x": 99}, "out_of_range", "x"),
    ],
)
def test_a_doubtful_row_alone_is_warned_about(api, model, row, code, column):
    plain, doubtful = api.post(f"{model}/predict", rows=[ROW, row])["predictions"]
    assert "warnings" not in plain
    assert [(warning["code"], warning["column"]) for warning in doubtful["warnings"]] == [(code, column)]


def test_an_unused_key_is_mentioned_once(api, model):
    (warning,) = api.post(f"{model}/predict", rows=[ROW | {"id": 1}, ROW | {"id": 2}])["warnings"]
    assert (warning["code"], warning["column"]) == ("unused_column", "id")


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ({"rows": [ROW, ROW | {"x": "twelve"}]}, 'Row 2, column "x": "twelve" is not a number'),
        ({"rows": [ROW | {"kind": ["p"]}]}, 'Row 1, column "kind"'),
        ({"rows": [ROW, {"z": 1}]}, "Row 2 has none"),
        ({"rows": [3]}, "Row 1 is not an object"),
        ({"rows": ROW}, '"rows"'),
        ({"row": [ROW]}, '"row"'),
        ({"rows": [ROW], "explain": -1}, '"explain"'),
        ({"rows": [ROW], "decision": {"rule": "min_loss", "loss": {"z": {"a": 1}}}}, '"z"'),
    ],
)
def test_a_bad_request_is_named(api, model, body, named):
    assert named in api.refused(f"{model}/predict", **body)


def test_too_many_rows(api, model):
    assert (
        "/score"
        in problem(api.http.post(f"{model}/predict", json={"rows": [{"x": 1}] * 10_001}), 413)["detail"]
    )


def test_a_rule_and_an_explanation(api, model):
    rule = {"rule": "min_loss", "loss": {"b": {"a": 100}}, "default_loss": 1}
    (found,) = api.post(f"{model}/predict", rows=[ROW], decision=rule, explain=1)["predictions"]
    assert found["label"] == "b"
    assert found["expected_loss"] == approx({"a": 100 * special.expit(-4), "b": special.expit(4)})
    evidence = np.log(stats.norm.pdf(3, [2, 6]).mean() / 2 / 6)
    assert found["explanation"] == {
        "for": "b",
        "against": "a",
        "log_odds": approx(-4),
        "baseline": approx(0),
        "contributions": [{"feature": "x", "value": 3, "log_odds": approx(-4)}],
        "rest": approx(0),
        "log_evidence": approx(evidence),
    }


def test_scoring_adds_what_predict_would_say(api):
    frame = mixed()
    dataset = api.upload(frame, types="text:text")["id"]
    path = f"/models/{api.post('/models', dataset=dataset, target='y', algorithm=NB)['id']}"
    scored = api.post(f"{path}/score", dataset=api.upload(frame.drop(columns="kind"))["id"], name="scored")
    expected = api.post(f"{path}/predict", rows=records(frame.drop(columns="kind")))["predictions"]
    rows = api.get("/datasets/scored/rows")["items"]
    assert codes(scored) == {"missing_feature", "no_known_words"}  # some of its texts are empty
    assert [(row["predicted_label"], row["p_c1"]) for row in rows] == [
        (each["label"], each["posteriors"]["c1"]) for each in expected
    ]
    assert [row["size"] for row in rows] == [row["size"] for row in records(frame)]
    assert '"predicted_label"' in api.refused(f"{path}/score", dataset="scored")
