"""Ids, the top classes, rows that cannot be read, and the same for a stored dataset."""

import numpy as np
import pytest
from pytest import approx

from tests.classifier.tables import NB, mixed, records
from tests.service import codes, problem

TABLE = mixed(rows=80, classes=4, gaps=0)
ROWS = records(TABLE.drop(columns="y"))
PREDICT = "/models/optioned/predict"


@pytest.fixture(scope="module", autouse=True)
def dataset(api):
    found = api.upload(TABLE, types="text:text")["id"]
    api.post(
        "/models", name="optioned", dataset=found, target="y", algorithm=NB, families={"visits": "poisson"}
    )
    return found


def as_csv(api, text, **query):
    return api.http.post(PREDICT, params=query, content=text, headers={"content-type": "text/csv"})


def test_the_reply_names_its_model(api):
    reply = api.post(PREDICT, rows=[])
    assert (reply["name"], reply["version"]) == ("optioned", 1)


def test_the_top_posteriors_come_first_and_are_not_scaled_up(api):
    whole, two, many = (api.post(PREDICT, rows=ROWS, top=top)["predictions"] for top in (None, 2, 99))
    for own, first, all_of_them in zip(whole, two, many, strict=True):
        ranked = sorted(own["posteriors"].items(), key=lambda item: -item[1])
        assert (list(first["posteriors"].items()), list(all_of_them["posteriors"].items())) == (
            ranked[:2],
            ranked,
        )


def test_an_id_comes_back_as_it_was_sent_and_draws_no_warning(api):
    ids = [7, " 007", 2**63 + 1, 1.5, True, None, "<b>"]
    reply = api.post(PREDICT, rows=[*(ROWS[0] | {"Ref": each} for each in ids), ROWS[0]], id_column="ref")
    assert ([each["id"] for each in reply["predictions"]], reply["warnings"]) == ([*ids, None], [])
    nested = api.post(PREDICT, rows=[ROWS[0] | {"meta": {"id": 3, "x": 0}}], id_column="meta.id")
    assert (nested["predictions"][0]["id"], nested["warnings"][0]["column"]) == (3, "meta.x")
    (feature,) = api.post(PREDICT, rows=ROWS[:1], id_column="kind")["predictions"]
    assert feature == {"id": ROWS[0]["kind"]} | api.post(PREDICT, rows=ROWS[:1])["predictions"][0]
    assert '"ticket"' in api.refused(PREDICT, rows=ROWS[:1], id_column="ticket")


def test_each_bad_row_gets_the_error_that_it_would_have_caused(api):
    bad = {3: {"size": "large"}, 4: {"visits": -1}, 40: 7, 41: {"colour": "red"}, 79: {"kind": ["a"]}}
    rows = [bad.get(at, row) for at, row in enumerate(ROWS)]
    found = api.post(PREDICT, rows=rows, on_error="row", explain=1)["predictions"]
    expected = api.post(PREDICT, rows=ROWS, explain=1)["predictions"]
    for at, row in bad.items():
        alone = problem(api.http.post(PREDICT, json={"rows": [*ROWS[:at], row]}))
        expected[at] = {"error": {"code": alone["code"], "detail": alone["detail"]}}
    assert found == expected
    assert api.post(PREDICT, rows=[7], on_error="row")["predictions"][0]["error"]["code"] == "invalid_row"


def test_a_fault_of_the_request_is_no_rows(api):
    decision = {"rule": "threshold", "threshold": 0.5}
    assert "two classes" in api.refused(PREDICT, rows=[ROWS[0], 7], on_error="row", decision=decision)


def test_csv_takes_the_options_in_its_query(api):
    text = "ref,size\n007,1\nb,large\nc,1,2\nd,2\n"
    reply = api.finish(as_csv(api, text, id_column="ref", top=1, reasons=1, explain=1, on_error="row"))
    assert [(each["id"], "error" in each) for each in reply["predictions"]] == [
        ("007", False),
        ("b", True),
        ("c", True),
        ("d", False),
    ]
    assert (
        reply["predictions"][3]
        == api.post(PREDICT, rows=[{"ref": "d", "size": "2"}], id_column="ref", top=1, reasons=1, explain=1)[
            "predictions"
        ][0]
    )
    assert "line 4" in problem(as_csv(api, text))["detail"]
    assert 'Query option "top"' in problem(as_csv(api, text, top=0))["detail"]
    assert problem(as_csv(api, text, tpo=1))["code"] == "unknown_option"


def test_a_query_and_a_body_may_not_disagree(api):
    (found,) = api.post(f"{PREDICT}?top=1&on_error=request", rows=ROWS[:1], reasons=1)["predictions"]
    assert (len(found["posteriors"]), "reasons" in found) == (1, True)
    assert '"top"' in api.refused(f"{PREDICT}?top=1", rows=ROWS[:1], top=2)
    assert '"on_error"' in api.refused(f"{PREDICT}?on_error=request", rows=ROWS[:1], on_error="row")
    assert '"on_error"' in api.refused(f"{PREDICT}?on_error=row", rows=ROWS[:1], on_error="request")
    assert len(api.post(f"{PREDICT}?top=1", rows=ROWS[:1], top=None)["predictions"][0]["posteriors"]) == 1


def test_a_model_keeps_its_hand_off_and_a_new_version_is_warned_of_it(api, dataset):
    recipe = {"name": "handing", "dataset": dataset, "target": "y", "algorithm": NB}
    api.post("/models", decision={"rule": "min_confidence", "confidence": 0.9, "action": "ask"}, **recipe)
    assert "decision_inherited" in codes(api.post("/models", **recipe))
    found = api.post("/models/handing/predict", rows=ROWS, top=1)["predictions"]
    expected = [
        label if sure >= 0.9 else "ask" for each in found for label, sure in each["posteriors"].items()
    ]
    assert [each["label"] for each in found] == expected
    assert 0 < expected.count("ask") < len(ROWS)


def test_a_scored_dataset_is_scored_again_under_a_prefix(api, dataset):
    first = api.post("/models/optioned/score", dataset=dataset)["id"]
    assert '"prefix"' in api.refused("/models/optioned/score", dataset=first)
    assert "printable" in api.refused("/models/optioned/score", dataset=first, prefix="b\n")
    second = api.post("/models/optioned/score", dataset=first, prefix="b ", top=2, reasons=1)
    added = [
        "b predicted_label",
        "b class_1",
        "b probability_1",
        "b class_2",
        "b probability_2",
        "b reason_1",
    ]
    assert [column["name"] for column in second["columns"][-6:]] == added
    for row in api.get(f"/datasets/{second['id']}/rows")["items"]:
        ranked = np.sort([row[f"p_c{label}"] for label in range(4)])
        assert (row["b probability_1"], row["b probability_2"]) == approx((ranked[3], ranked[2]))
        assert (row["b class_1"], row[f"p_{row['b class_2']}"]) == (row["predicted_label"], approx(ranked[2]))
