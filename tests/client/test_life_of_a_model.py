"""Every method, against a real server."""

import asyncio
import html
import inspect
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields
from datetime import date
from typing import get_type_hints

import pytest
from sklearn.metrics import roc_auc_score

import oddsmith
import oddsmith_client
from oddsmith_client import AsyncClient, Client, OddsmithError, OddsmithWarning
from tests.classifier.engines import run_sql

NB = "naive_bayes"


def test_datasets(client, loans, name, tmp_path):
    loans.to_csv(tmp_path / "loans.csv", index=False)
    first = client.upload(tmp_path / "loans.csv", name)
    assert [(each.name, each.type) for each in first.columns] == [
        ("debt", "number"),
        ("plan", "category"),
        ("outcome", "category"),
    ]
    assert client.rows(first) == loans.to_dict("records")
    chosen = client.select(name, where={"debt": {"gt": 0}})
    assert chosen.row_count == (loans.debt > 0).sum()
    assert client.append(name, loans[:7]).row_count == 307
    assert client.append(name, chosen).row_count == 307 + chosen.row_count
    assert [each.version for each in client.datasets(name)] == [3, 2, 1]
    assert client.dataset(f"{name}@1") == first
    assert client.request("GET", f"/datasets?name={name}", limit=1)["total"] == 3
    client.delete_dataset(name, all_versions=True)
    assert client.datasets(name) == []


def test_models(client, loans, model, name, tmp_path):
    assert [each["features"] for each in client.effects(name)] == [["debt"], ["plan"]]
    assert client.coefficients(name) == client.request("GET", f"/models/{name}/coefficients")["items"]
    predicted = client.predict(name, loans)
    assert [row["p_bad"] for row in client.rows(client.score(name, name))] == list(predicted.p_bad)

    assert client.update(name, decision={"rule": "threshold", "threshold": 1}).live
    assert set(client.predict(name, loans).predicted_label) == {"good"}
    assert client.promote(model).live
    retrained = client.retrain(name, add=loans[:5], promote=False)
    assert (retrained.version, retrained.row_count, retrained.live) == (3, 305, False)
    assert client.promote(name, 3) == client.model(name)

    client.export_model(model, tmp_path / "model.json")
    assert oddsmith.load(tmp_path / "model.json").predict(loans).equals(predicted)
    assert client.predict(client.import_model(tmp_path / "model.json"), loans).equals(predicted)
    client.export_model(model, tmp_path / "model.sql", table="loans", dialect="sqlite")
    scored = run_sql((tmp_path / "model.sql").read_text(), "sqlite", loans, "loans")
    assert scored.predicted_label.tolist() == predicted.predicted_label.tolist()
    client.delete_model(name, all_versions=True)
    assert client.models(name) == []


def test_a_version_that_is_held_back_is_pointed_out(client, loans, model, name):
    few = client.upload(loans[:20])
    with pytest.warns(OddsmithWarning) as raised:
        held = client.train(few, "outcome", name, algorithm=NB)
    assert held.held_back and not held.live and client.model(name).id == model.id
    assert (raised[-1].message.code, raised[-1].filename) == ("held_back", __file__)
    with pytest.warns(OddsmithWarning, match="held_back"):  # it learned the rows that it is tested on
        gate = client.test(held, few, gate={"min": {"auc": 0.55}, "promote": True}).gate
    assert gate.passed and gate.held_back and not gate.promoted
    assert client.train(few, "outcome", name, algorithm=NB, promote=True).live


def test_evaluations(client, loans, model, name):
    scored = loans.assign(risk=client.predict(name, loans).p_bad)
    other = client.train(name, "outcome", algorithm=NB)
    tested = client.test(model, name, gate={"min": {"auc": 0.99}, "against": other}, by=["plan"])
    outside = client.evaluate_predictions(client.upload(scored), "outcome", probability="risk")
    expected = pytest.approx(roc_auc_score(scored.outcome == "bad", scored.risk))
    assert tested.metrics["auc"].value == outside.metrics["auc"].value == expected
    assert (tested.gate.passed, len(tested.segments)) == (False, 2)
    assert client.compare(tested, outside)["differences"]["auc"]["value"] == pytest.approx(0)

    validated = client.cross_validate(
        name, "outcome", algorithm=NB, resampling={"method": "kfold", "folds": 3}
    )
    assert (
        client.operating_point(validated, "specificity", min_sensitivity=0.9)["metrics"]["sensitivity"][
            "value"
        ]
        >= 0.9
    )
    (worst,) = client.mistakes(validated, ["debt"], limit=1)
    assert worst["cells"] == {"debt": loans.debt[worst["row"]]}
    assert client.evaluations(dataset=name) == [client.evaluation(validated.id), tested]
    client.delete_evaluation(tested)
    assert client.evaluations(model=model) == []


def test_production(client, loans, model, name):
    client.start_recording(model)
    served = client.predict(name, loans.assign(debt=loans.debt + 2))
    assert client.add_outcomes(name, served[["id"]].assign(label=loans.outcome)) == 300
    assert (client.recording(name).row_count, client.traffic(name, labelled=True).row_count) == (300, 300)
    check = client.check_drift(name)
    assert check.drifted
    assert "The rows have drifted" in client.report(check)
    assert [each.id for each in client.drift_checks(name)] == [check.id]
    client.delete_drift_check(check)
    client.stop_recording(name)
    assert client.drift_checks(name) == []
    assert "id" not in client.predict(name, loans[:1])


def test_a_check_shows_a_model_that_is_worse_though_nothing_drifted(client, loans, model):
    check = client.check_drift(model, client.upload(loans.assign(outcome=loans.outcome[::-1].to_numpy())))
    assert "drifted=False, worse_than_expected=True" in repr(check)
    observed = {each["class"]: each["observed"] for each in check.periods[0].classes}
    assert observed == loans.outcome.value_counts().to_dict()


def test_a_models_card_has_the_disparities_of_its_test(client, model, name):
    (disparity,) = client.test(model, name, by=["plan"]).disparities
    assert f"{disparity['positive_rate_ratio']:.3f}" in client.card(model)


def test_a_notebook_shows_the_report_even_once_the_client_is_closed(client, model, name):
    evaluation = client.cross_validate(name, "outcome", algorithm=NB)
    report = client.report(evaluation)
    client.close()
    assert f'srcdoc="{html.escape(report)}"' in evaluation._repr_html_()
    assert pickle.loads(pickle.dumps(evaluation)) == evaluation


def test_a_refusal_and_a_failed_job_are_one_exception(client, model, name):
    with pytest.raises(OddsmithError, match="nothing-here") as refused:
        client.model("nothing-here")
    assert (refused.value.status, refused.value.code) == (404, "not_found")
    with pytest.raises(OddsmithError, match="outcom") as failed:
        client.train(name, "outcom")
    assert failed.value.status == 422
    assert pickle.loads(pickle.dumps(failed.value)).code == failed.value.code


def test_warnings_point_at_the_callers_line_and_come_once_for_many_rows(client, model):
    with warnings.catch_warnings(record=True) as raised:
        warnings.simplefilter("always", OddsmithWarning)
        client.upload(b"day,x\n01/02/2024,1\n03/04/2024,2\n")
        client.predict(model, [{"debt": 0, "plan": plan} for plan in ("plus", "gold", "gold", "gold")])
    ours = [each for each in raised if each.category is OddsmithWarning]
    assert [(each.message.code, each.message.column) for each in ours] == [
        ("ambiguous_dates", "day"),
        ("unseen_level", "plan"),
    ]
    assert str(ours[1].message).startswith("Row 2 and 2 more")
    assert {each.filename for each in ours} == {__file__}


def test_the_async_client_has_the_same_methods_and_answers(client, url, loans, model, tmp_path):
    public = [name for name in dir(Client) if not name.startswith("_")]
    assert public == [name for name in dir(AsyncClient) if not name.startswith("_")]
    for method in public:
        assert inspect.signature(getattr(Client, method)) == inspect.signature(getattr(AsyncClient, method))
        assert inspect.iscoroutinefunction(getattr(AsyncClient, method))
    loans.to_csv(tmp_path / "loans.csv", index=False)

    async def work():
        async with AsyncClient(url, trust_env=False) as api:
            made = await api.train(
                await api.upload(tmp_path / "loans.csv"), "outcome", algorithm="logistic_regression"
            )
            # The blocking client works inside a running loop too, as in a notebook.
            return client.predict(model, loans), await asyncio.gather(
                *(api.predict(made, loans) for _ in range(4))
            )

    expected, frames = asyncio.run(work())
    assert all(frame.equals(expected) for frame in frames)


def test_threads_share_a_client(client, loans, model, name):
    with ThreadPoolExecutor(6) as pool:
        made = list(pool.map(lambda row: client.append(name, loans[row : row + 1]), range(6)))
    assert sorted(each.row_count for each in made) == list(range(301, 307))


@pytest.mark.parametrize(
    ("ours", "theirs"),
    {
        "Dataset": "Dataset",
        "Column": "DatasetColumn",
        "Model": "Model",
        "Evaluation": "Evaluation",
        "Job": "Job",
        "Notice": "WarningReply",
        "DriftCheck": "DriftCheck",
        "Recording": "Recording",
    }.items(),
)
def test_a_replys_attributes_are_fields_of_the_api(api, ours, theirs):
    attributes = {each.name for each in fields(getattr(oddsmith_client, ours))} - {"json", "_fetch_report"}
    assert attributes <= api.get("/openapi.json")["components"]["schemas"][theirs]["properties"].keys()


def test_every_recipe_field_and_upload_option_is_typed(api):
    document = api.get("/openapi.json")
    request = document["components"]["schemas"]["TrainRequest"]["properties"]
    assert get_type_hints(oddsmith_client.Recipe).keys() == request.keys() - {
        "dataset",
        "target",
        "name",
        "promote",
    }
    options = {
        each["name"] for each in document["paths"]["/datasets"]["post"]["parameters"] if each["in"] == "query"
    }
    assert get_type_hints(oddsmith_client.UploadOptions).keys() == options - {"name", "wait"}


def test_a_model_that_looks_after_itself(client, model, loans, name):
    assert client.start_recording(
        name, id_column="loan", columns=["shop"], types={"shop": "category"}
    ).columns == ["shop"]
    monitor = client.start_monitor(model, retrain="on_alarm", gate={"min": {"auc": 0.6}})
    assert (monitor.gate["require"], monitor.last_run_at) == ("better", None)
    later = loans.assign(debt=-loans.debt - 0.0001, loan=range(300), shop="north")
    client.predict(name, later[:5].drop(columns="outcome"), record=False)
    client.predict(name, later.drop(columns="outcome"))
    client.add_outcomes(name, later[["loan", "outcome"]])
    assert client.recording(name).row_count == 300
    tested = client.test(name, traffic={"from": date(2020, 1, 1)}, by=["shop"])
    assert (tested.dataset, tested.row_count) == (None, 300)
    waiting = client.retrain(name, traffic=True, half_life=100, gate={}, promote=False)
    assert (waiting.gate.passed, waiting.live, waiting.recipe["half_life"]) == (True, False, 100)
    assert client.evaluation(waiting.gate.evaluation).row_count == 60
    events = client.run_monitor(name)
    assert [(each.type, each.version) for each in events] == [("promoted", 3), ("alarm", 1)]
    assert client.events(name, limit=2) == events
    assert client.monitor(name).last_result == ["alarm", "promoted"]
    client.stop_monitor(name)
    with pytest.raises(OddsmithError, match="has no monitor"):
        client.monitor(name)
