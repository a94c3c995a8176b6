"""The export's formats over HTTP. `tests/classifier/test_portable.py` checks what each of them computes."""

import pytest
from pytest import approx

from oddsmith.errors import ConflictError
from oddsmith.service.models import exporting
from tests.classifier.engines import run_onnx, run_sql
from tests.classifier.tables import LR, records, train
from tests.evaluations.variety import patients
from tests.service import problem


def test_a_query_and_a_graph_answer_as_the_service_does(api):
    rows = patients()
    model = api.post("/models", dataset=api.upload(rows)["id"], target="kind", algorithm=LR)
    path, rows = f"/models/{model['id']}", rows.drop(columns="kind")[:20]
    expected = api.post(f"{path}/predict", rows=records(rows))["predictions"]
    chances = [each["posteriors"]["ill"] for each in expected]

    query = api.http.get(f"{path}/export", params={"format": "sql", "dialect": "sqlite", "table": "new rows"})
    assert query.headers["content-type"] == "text/plain; charset=utf-8"
    assert run_sql(query.text, "sqlite", rows, "new rows").p_ill.tolist() == approx(chances, abs=1e-9)
    labels, posteriors = run_onnx(api.http.get(f"{path}/export?format=onnx").content, rows)
    assert posteriors[:, model["classes"].index("ill")] == approx(chances, abs=1e-9)
    assert list(labels) == [each["label"] for each in expected]


@pytest.mark.parametrize(
    ("query", "advice"),
    [
        ("format=pmml", "onnx"),
        ("format=sql", '"table"'),
        ("format=sql&table=t&dialect=oracle", "duckdb"),
        ("table=t", "format=sql"),
        ("format=onnx&dialect=sqlite", "format=sql"),
        ("format=sql&table=t", '"text" as text'),
        ("format=onnx", '"exclude"'),
    ],
)
def test_an_export_that_cannot_be_made_says_what_to_do(api, query, advice):
    assert advice in problem(api.http.get(f"/models/spam-demo/export?{query}"))["detail"]


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(exporting, "find_spec", lambda _: None)
    model = train({"x": [1, 3, 5, 7], "y": list("aabb")}, LR)
    with pytest.raises(ConflictError, match=r"\[export\]"):
        exporting.export_reply(model, exporting.ExportOptions(format="onnx"))
