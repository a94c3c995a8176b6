"""Further recorded columns, `record: false`, and tests on recorded traffic."""

import numpy as np
import pytest
from pytest import approx
from sklearn.metrics import log_loss

from tests.classifier.tables import records
from tests.service import codes, problem


def with_regions(rows):
    return rows.assign(region=np.where(rows.y == "sour", ["n", "n", "s", "e"] * (len(rows) // 4), "s"))


def shadow(life, model, **body):
    return life.api.post("/evaluations/test", model=model, **{"traffic": {}} | body)


def test_a_shadow_is_exact_on_the_rows_that_were_recorded_with_its_columns(api, life):
    life.deploy(with_regions(life.applicants(200)))
    wider = life.train(features=["x", "other", "region"], promote=False)
    life.live_through(with_regions(life.applicants(100)))
    assert '"region"' in api.refused("/evaluations/test", model=wider["id"], traffic={})

    assert life.put("recording", id_column="ref", columns=["Region"])["columns"] == ["region"]
    rows = life.live_through(with_regions(life.applicants(200)))
    life.predict(rows[:30])  # an id counts once
    answers = api.post(f"/models/{wider['id']}/predict", rows=records(rows), record=False)["predictions"]
    tested = shadow(life, wider["id"], by=["region"])
    expected = log_loss(rows.y, [list(each["posteriors"].values()) for each in answers])
    assert tested["metrics"]["log_loss"]["value"] == approx(expected)
    assert (tested["row_count"], tested["dataset"], len(tested["segments"])) == (200, None, 3)
    assert "other_features" in codes(tested)
    assert api.get(f"{life.path}/recording")["row_count"] == 330
    assert life.versions("datasets") == [1]

    # The live version could score all 300, so it is compared on the shadow's span.
    everything = shadow(life, life.name)
    assert (
        problem(api.http.get(f"/evaluations/{tested['id']}/compare/{everything['id']}"))["code"]
        == "not_comparable"
    )
    gate = shadow(life, wider["id"], gate={"against": life.name, "require": "better", "promote": True})[
        "gate"
    ]
    assert (gate["promoted"], life.live) == (True, 2)


def test_two_shadows_of_one_span_are_compared_and_shown(api, life):
    life.deploy(life.applicants(200))
    narrow = life.train(features=["other"], promote=False)
    life.live_through(life.applicants(200))
    first = shadow(life, life.name)
    life.live_through(life.applicants(50))
    second = shadow(life, narrow["id"], traffic={key: first["traffic"][key] for key in ("from", "before")})
    path = f"/evaluations/{first['id']}"
    assert api.get(f"{path}/compare/{second['id']}")["differences"]["log_loss"]["p_value"] < 0.001
    for page in (
        f"{path}/report",
        f"/ui{path}",
        f"/ui{path}/compare?other={second['id']}",
        "/ui/evaluations",
    ):
        assert "recorded traffic" in api.http.get(page).text
    assert "keeps no cells" in problem(api.http.get(f"{path}/predictions?columns=x"), 409)["detail"]


def test_a_new_column_needs_a_type_and_an_unreadable_cell_refuses_no_row(api, life):
    life.deploy(life.applicants(60))
    for refused in ({"columns": ["visits"]}, {"columns": ["Y"]}, {"types": {"visits": "number"}}):
        problem(api.http.put(f"{life.path}/recording", json=refused))
    assert api.get(f"{life.path}/recording")["id_column"] == "ref"
    life.put("recording", columns=["visits", "x"], types={"visits": "number"})
    assert life.put("recording", columns=["visits"], keep_days=5)["columns"] == ["visits"]
    cells = [3, "4.5", None, "many", [1], {}]
    for copies in (1, 10):  # many rows take another path
        rows = [{"x": 1, "other": 0, "visits": cell} for cell in cells * copies]
        assert codes(api.post(f"{life.path}/predict", rows=rows)) == {"cell_not_recorded"}
    csv = {"content": "x,other,Visits\n1,0,7\n", "headers": {"content-type": "text/csv"}}
    assert not codes(api.finish(api.http.post(f"{life.path}/predict", **csv)))
    traffic = api.get(f"/datasets/{api.post(f'{life.path}/traffic')['id']}/rows")["items"]
    assert [row["visits"] for row in traffic] == [3, 4.5, None, None, None, None] * 11 + [7]


@pytest.mark.parametrize("body", [{}, {"dataset": "messages", "traffic": {}}, {"traffic": {"since": "2024"}}])
def test_a_test_has_one_source(api, body):
    api.refused("/evaluations/test", model="spam-demo", **body)


def test_a_shadow_needs_a_recording_outcomes_and_known_columns(api, life):
    life.deploy(life.applicants(60))
    rows = life.applicants(40)
    life.predict(rows)
    assert "have an outcome" in api.refused("/evaluations/test", model=life.name, traffic={})
    life.tell(rows.ref, rows.y)
    assert '"region"' in api.refused("/evaluations/test", model=life.name, traffic={}, by=["region"])
    api.http.delete(f"{life.path}/recording")
    assert "recording" in api.refused("/evaluations/test", status=409, model=life.name, traffic={})
