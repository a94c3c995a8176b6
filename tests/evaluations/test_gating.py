"""Gates, and promotion by them."""

from functools import partial
from itertools import count

import numpy as np
import pandas as pd
import pytest

from tests.evaluations.asking import values
from tests.evaluations.variety import REVIEW, patients
from tests.service import codes, problem, serve

NUMBERS = count()
TRAINING = patients(300).assign(ward=np.arange(300) % 30)


@pytest.fixture(scope="module")
def sets(api):
    """The ids of rows to train on, of the same with random labels, and of rows to test on."""
    tables = (
        TRAINING,
        TRAINING.assign(kind=patients(300, seed=2).kind),
        patients(300, seed=1).assign(ward=TRAINING.ward),
    )
    return dict(zip(("good", "random", "test"), (api.upload(table)["id"] for table in tables), strict=True))


@pytest.fixture
def name():
    return f"gated-{next(NUMBERS)}"


def train(api, name, dataset, **recipe):
    recipe = {"target": "kind", "algorithm": "naive_bayes", "features": ["a", "b"], "promote": False} | recipe
    return api.post("/models", name=name, dataset=dataset, **recipe)["id"]


def gated(api, model, dataset, **gate):
    return api.post("/evaluations/test", model=model, dataset=dataset, gate=gate)


def live(api, name):
    return api.get(f"/models/{name}")["version"]


def test_random_labels_do_not_replace_the_champion(api, sets, name):
    train(api, name, sets["good"])
    gate = gated(api, train(api, name, sets["random"]), sets["test"], against=name, promote=True)["gate"]
    assert (gate["passed"], gate["promoted"], live(api, name)) == (False, False, 1)
    assert f"{name}@1" in gate["checks"][0]["detail"]


@pytest.mark.parametrize("metric", ["log_loss", "auc", "accuracy", "mean_loss"])
def test_a_better_model_is_promoted_and_served_at_once(api, sets, name, metric):
    train(api, name, sets["random"])
    assert api.post(f"/models/{name}/predict", rows=[])["version"] == 1
    gate = {"against": name, "metric": metric, "require": "better", "promote": True}
    assert gated(api, train(api, name, sets["good"]), sets["test"], **gate)["gate"]["promoted"]
    assert api.post(f"/models/{name}/predict", rows=[])["version"] == 2


def test_a_slight_gain_is_not_worse_and_not_better(api, sets, name):
    rival, model = (
        train(api, name, sets["good"], algorithm="logistic_regression", l2=l2) for l2 in (1.0, 1.01)
    )
    tests = [api.post("/evaluations/test", model=each, dataset=sets["test"]) for each in (model, rival)]
    difference = api.get(f"/evaluations/{tests[0]['id']}/compare/{tests[1]['id']}")["differences"]["log_loss"]
    assert difference["p_value"] > 0.05
    ahead, behind = (model, rival) if difference["value"] < 0 else (rival, model)
    assert gated(api, ahead, sets["test"], against=behind)["gate"]["passed"]
    assert not gated(api, ahead, sets["test"], against=behind, require="better")["gate"]["passed"]
    assert not gated(api, behind, sets["test"], against=ahead)["gate"]["passed"]


def test_bounds_are_inclusive_and_what_is_undefined_fails(api, sets, name):
    model = train(api, name, sets["good"])
    found = values(api.post("/evaluations/test", model=model, dataset=sets["test"]))
    least = {"auc": found["auc"], "f1": found["f1"] + 1e-6, "top_3_accuracy": 0}
    most = {"log_loss_of_known_labels": found["log_loss"], "brier": 0}
    checks = gated(api, model, sets["test"], min=least, max=most)["gate"]["checks"]
    assert [check["passed"] for check in checks] == [True, False, False, True, False]
    unseen = api.upload(patients(names=("well", "ill", "new"), seed=1))["id"]
    (check,) = gated(api, model, unseen, max={"log_loss": 100})["gate"]["checks"]
    assert (check["passed"], "infinite" in check["detail"]) == (False, True)


def test_it_wins_where_only_the_others_log_loss_is_infinite(api, sets, name):
    wider, test = (api.upload(patients(names=("well", "ill", "new"), seed=seed))["id"] for seed in (3, 4))
    rival, model = train(api, name, sets["good"]), train(api, name, wider)
    assert gated(api, model, test, against=rival, require="better")["gate"]["passed"]
    assert not gated(api, rival, test, against=model)["gate"]["passed"]


def test_a_stray_label_does_not_make_a_useless_model_the_better_one(api, sets, name):
    def with_a_stray(dataset):
        rows = pd.DataFrame(api.get(f"/datasets/{dataset}/rows", limit=10_000)["items"])
        return rows.assign(kind=["pending", *rows.kind[1:]])

    test = with_a_stray(sets["test"])
    rival, model = (
        train(api, name, sets["good"]),
        train(api, name, api.upload(with_a_stray(sets["random"]))["id"]),
    )
    (check,) = gated(api, model, api.upload(test)["id"], against=rival)["gate"]["checks"]
    known = values(api.post("/evaluations/test", model=rival, dataset=api.upload(test[1:])["id"]))["log_loss"]
    capped = (known * (len(test) - 1) + np.log(api.get(f"/models/{rival}")["row_count"] + 2)) / len(test)
    assert (check["passed"], f"against {capped:.6g}" in check["detail"]) == (False, True)


def test_both_are_measured_on_this_models_positive_class(api, sets, name):
    rival, model = (train(api, name, sets["good"], positive_class=label) for label in ("well", "ill"))
    evaluation = gated(api, model, sets["test"], against=rival, metric="sensitivity")
    assert evaluation["gate"]["checks"][0]["detail"].count(f"{values(evaluation)['sensitivity']:.6g}") == 2


def test_rows_in_groups_must_be_better_group_by_group(api, sets, name):
    rival = train(api, name, sets["random"])
    alone, grouped = (
        gated(
            api,
            train(api, name, sets["good"], group_column=each),
            sets["test"],
            against=rival,
            require="better",
        )
        for each in (None, "ward")
    )
    assert (alone["gate"]["passed"], grouped["gate"]["passed"]) == (True, True)
    p_values = [
        float(each["gate"]["checks"][0]["detail"].split("p = ")[1].split()[0].rstrip("."))
        for each in (alone, grouped)
    ]
    assert p_values[0] < p_values[1]


@pytest.mark.parametrize("metric", ["auc", "log_loss_of_known_labels"])
def test_losing_a_hard_class_is_no_gain(api, name, metric):
    training, test = (patients(300, ("well", "ill", "worse"), seed=seed) for seed in (0, 1))
    rival, model = (
        train(api, name, api.upload(rows)["id"]) for rows in (training, training[training.kind != "ill"])
    )
    tested = gated(api, model, api.upload(test)["id"], against=rival, metric=metric)
    (check,) = tested["gate"]["checks"]
    assert (check["passed"], "would leave out 1 of the classes" in check["detail"]) == (False, True)
    assert any('"ill"' in each["message"] for each in tested["warnings"])


def test_a_test_set_that_would_decide_it_unfairly_is_refused(api, sets, name):
    rival, model = train(api, name, sets["good"]), train(api, name, sets["good"], features=["a"])
    rows, gate = patients(seed=1), {"against": rival, "metric": "accuracy"}
    for table, named in (
        (rows.drop(columns="b"), 'lacks "b"'),
        (rows.assign(kind=rows.kind.str[0]), "none of"),
    ):
        assert named in api.refused(
            "/evaluations/test", model=model, dataset=api.upload(table)["id"], gate=gate
        )


def test_it_warns_where_passing_means_less_than_it_seems(api, sets, name):
    training = api.upload(TRAINING)["id"]
    model = train(api, name, training, decision={"rule": "min_confidence", "confidence": 0.99})

    def warned(decision=None, **gate):
        return codes(
            api.post("/evaluations/test", model=model, dataset=sets["test"], gate=gate, decision=decision)
        )

    assert warned(min={"accuracy": 0.5}) == {"gate_ignores_coverage"}
    assert warned(min={"accuracy": 0.5, "coverage": 0.1}) == set()
    assert warned({"rule": "max_posterior"}, min={"f1": 0.5}, promote=True) == {"gate_under_another_rule"}
    assert warned(min={"auc": 0.5}, max={"auc": 0.999}) == {"doubtful_bound"}
    api.http.delete(f"/datasets/{training}")
    assert warned(min={"auc": 0.5}) == {"training_rows_unknown"}


def test_a_retry_gets_the_first_reply_though_the_model_is_gone(api, sets, name):
    _, model = (train(api, name, sets["good"]) for _ in range(2))
    request = {"model": model, "dataset": sets["test"], "gate": {"min": {"auc": 1}, "promote": True}}
    send = partial(api.http.post, "/evaluations/test", json=request, headers={"Idempotency-Key": name})
    first = api.finish(send())
    assert api.http.delete(f"/models/{model}").is_success
    assert api.finish(send()) == first


def test_a_model_that_learned_the_test_rows_is_not_promoted(api, sets, name):
    train(api, name, sets["random"])
    gate = gated(api, train(api, name, sets["good"]), sets["good"], against=name, promote=True)["gate"]
    assert (gate["passed"], gate["promoted"], live(api, name)) == (True, False, 1)
    assert "learned" in gate["not_promoted"]


@pytest.mark.parametrize("gone", ["deleted", "imported"])
def test_a_model_whose_training_rows_are_unknown_is_not_promoted(api, sets, name, gone):
    train(api, name, sets["random"])
    training = api.upload(TRAINING)["id"]
    model = train(api, name, training)
    if gone == "imported":
        export = api.http.get(f"/models/{model}/export").content
        model = api.finish(api.http.post(f"/models/import?name={name}&promote=false", content=export))["id"]
    else:
        api.http.delete(f"/datasets/{training}").raise_for_status()
    gate = gated(api, model, sets["good"], min={"auc": 0.6}, promote=True)["gate"]
    assert (gate["passed"], gate["held_back"], live(api, name)) == (True, ["training_rows_unknown"], 1)
    assert gone in gate["not_promoted"]


def test_a_model_that_learned_near_copies_of_the_test_rows_is_not_promoted(api, name):
    random = np.random.default_rng(0)
    words, labels = random.integers(3000, size=(400, 10)), random.choice(["a", "b"], 400).tolist()
    changed = np.where(np.arange(10) == 4, 5000, words)
    first, copies, test = (
        api.upload(
            [{"text": " ".join(f"w{n}" for n in row), "kind": y} for row, y in zip(*each, strict=True)]
        )["id"]
        for each in ((words[:200], labels[:200]), (words, labels), (changed[200:], labels[200:]))
    )
    *_, model = (train(api, name, each, features=["text"]) for each in (first, copies))
    gate = gated(api, model, test, against=name, promote=True)["gate"]
    assert (gate["passed"], gate["held_back"], live(api, name)) == (True, ["trained_on_this_data"], 1)


@pytest.mark.parametrize("change", ["dropped", "emptied", "respelt"])
def test_a_column_that_has_changed_hides_no_learned_rows(api, name, change):
    table = TRAINING.assign(channel=["web", "app", "shop"] * 100)
    *_, model = (train(api, name, api.upload(table)["id"], features=["a", "b", "channel"]) for _ in range(2))
    test = {
        "dropped": table.drop(columns="channel"),
        "emptied": table.assign(channel=None),
        "respelt": table.assign(channel="by " + table.channel),
    }[change]
    gate = gated(api, model, api.upload(test[:150])["id"], min={"auc": 0.5}, promote=True)["gate"]
    assert gate["held_back"] == ["trained_on_this_data"]


@pytest.mark.parametrize(("recurring", "is_promoted"), [(0.1, True), (0.45, False)])
def test_a_few_texts_may_recur_in_a_fair_test_set(api, name, recurring, is_promoted):
    random = np.random.default_rng(0)
    kinds = np.where(random.random(1500) < recurring, random.integers(30, size=1500), 100 + np.arange(1500))
    words = random.integers(500, size=(1600, 10))
    rows = [{"text": " ".join(f"w{n + 200 * (k % 2)}" for n in words[k]), "kind": "ab"[k % 2]} for k in kinds]
    *_, model = (train(api, name, api.upload(rows[:1000])["id"], features=["text"]) for _ in range(2))
    evaluation = gated(api, model, api.upload(rows[1000:])["id"], min={"auc": 0.6}, promote=True)
    assert ("duplicate_rows" in codes(evaluation), evaluation["gate"]["promoted"]) == (True, is_promoted)


def test_a_rule_that_was_set_while_a_version_waited_is_not_dropped(api, sets, name):
    *_, model = (train(api, name, sets["good"]) for _ in range(2))
    api.post(f"/models/{name}/update", decision={"rule": "threshold", "threshold": 0.05})
    assert gated(api, model, sets["test"], against=name, promote=True)["gate"]["held_back"] == [
        "decision_dropped"
    ]
    chosen = train(api, name, sets["good"], decision=None)
    assert gated(api, chosen, sets["test"], against=name, promote=True)["gate"]["promoted"]


@pytest.mark.parametrize("confidence", [0.9, 1])
def test_a_model_that_answers_fewer_rows_is_promoted_only_if_coverage_is_bounded(api, sets, name, confidence):
    train(api, name, sets["random"])
    model = train(api, name, sets["good"], decision={"rule": "min_confidence", "confidence": confidence})
    gate = gated(api, model, sets["test"], against=name, promote=True)["gate"]
    assert (gate["passed"], gate["held_back"], live(api, name)) == (True, ["coverage_dropped"], 1)
    assert gated(api, model, sets["test"], against=name, min={"coverage": 0}, promote=True)["gate"][
        "promoted"
    ]


def test_a_model_that_hands_off_as_many_rows_as_the_live_one_is_promoted(api, sets, name):
    *_, model = (train(api, name, sets["good"], decision=REVIEW) for _ in range(2))
    evaluation = gated(api, model, sets["test"], against=name, promote=True)
    assert (values(evaluation)["coverage"] < 0.9, evaluation["gate"]["promoted"]) == (True, True)


def test_labels_that_passed_under_another_rule_promote_nothing(api, sets, name):
    train(api, name, sets["random"])
    model = train(api, name, sets["good"], decision={"rule": "threshold", "threshold": 1})
    asked = {"decision": {"rule": "max_posterior"}, "gate": {"min": {"sensitivity": 0.3}, "promote": True}}
    gate = api.post("/evaluations/test", model=model, dataset=sets["test"], **asked)["gate"]
    assert (gate["passed"], gate["held_back"]) == (True, ["gate_under_another_rule"])


def test_a_gate_holds_back_what_training_would(api, sets, name):
    train(api, name, sets["good"], decision={"rule": "threshold", "threshold": 0.7})
    misspelt = TRAINING.assign(kind=TRAINING.kind.where(TRAINING.index > 1, "welll"))
    for model, code in (
        (train(api, name, sets["good"], algorithm="logistic_regression", l2=300), "decision_inherited"),
        (train(api, name, api.upload(misspelt)["id"], decision=None, positive_class=None), "new_class"),
    ):
        gate = gated(api, model, sets["test"], min={"accuracy": 0.3}, promote=True)["gate"]
        assert (gate["passed"], gate["held_back"], live(api, name)) == (True, [code], 1)


def test_few_rows_that_beat_the_live_version_are_enough(api, sets, name):
    train(api, name, sets["random"])
    model = train(api, name, api.upload(TRAINING[:28])["id"], algorithm="logistic_regression")
    assert gated(api, model, sets["test"], min={"auc": 0.6}, promote=True)["gate"]["held_back"] == [
        "rows_dropped"
    ]
    tie = gated(api, model, sets["test"], against=name, metric="accuracy", promote=True)["gate"]
    assert (tie["passed"], tie["promoted"]) == (True, False)
    assert gated(api, model, sets["test"], against=name, metric="auc", promote=True)["gate"]["promoted"]


def test_a_gate_that_cannot_fail_is_refused(api, sets, name):
    model = train(api, name, sets["good"])
    for gate, named in [
        ({"against": name}, "under test"),
        ({"against": model, "min": {"auc": 0.5}}, "under test"),
        ({"max": {"error": 5}}, "percentage"),
        ({"min": {"accuracy": 95, "auc": 0.5}}, "percentage"),
        ({"min": {"mcc": -2}}, "from -1 to 1"),
        ({"min": {"auc": 0}, "max": {"error": 1}}, "worst model"),
        ({"min": {"log_loss": 0.3}, "promote": True}, "worst model"),
        ({"min": {"coverage": 1}, "promote": True}, "worst model"),
    ]:
        assert named in api.refused("/evaluations/test", model=model, dataset=sets["test"], gate=gate)


def test_a_gate_that_waited_does_not_undo_a_promotion(database_url):
    with serve(database_url, "--job-workers", "1") as api:
        training, test = (api.upload(patients(seed=seed))["id"] for seed in (0, 1))
        models = [train(api, "risk", training) for _ in range(3)]
    with serve(database_url, "--job-workers", "0") as idle:
        request = {"model": models[2], "dataset": test, "gate": {"min": {"auc": 0.5}, "promote": True}}
        job = idle.http.post("/evaluations/test?wait=0", json=request)
        idle.finish(idle.http.put("/models/risk/live", json={"version": 2}))
    with serve(database_url, "--job-workers", "1") as api:
        gate = api.finish(job)["gate"]
        assert (gate["passed"], gate["promoted"], live(api, "risk")) == (True, False, 2)
        assert "risk@2" in gate["not_promoted"]


@pytest.mark.slow
def test_of_gates_that_arrive_together_only_one_promotes(database_url):
    with serve(database_url, "--job-workers", "1") as api:
        training, test = (api.upload(patients(seed=seed))["id"] for seed in (0, 1))
        _, *models = (train(api, "risk", training) for _ in range(5))
    with serve(database_url, "--job-workers", "0") as idle:
        request = {"dataset": test, "gate": {"against": "risk", "promote": True}}
        jobs = [
            idle.http.post("/evaluations/test?wait=0", json=request | {"model": model}) for model in models
        ]
    with serve(database_url, "--job-workers", "3") as api:
        promoted = [each["model"] for each in map(api.finish, jobs) if each["gate"]["promoted"]]
        assert promoted == [api.get("/models/risk")["id"]]


def test_a_gate_that_cannot_be_checked_is_refused_and_promotes_nothing(api, sets, name):
    train(api, name, sets["random"])
    model, unnamed = train(api, name, sets["good"]), train(api, None, sets["good"])
    other, costly = (
        train(api, None, sets["good"], target="ward"),
        train(api, None, sets["good"], decision=REVIEW),
    )
    for gate, named in [
        ({"min": {"aucc": 0.5}}, "aucc"),
        ({"against": name, "metric": "f1", "require": "better"}, '"f1" has none'),
        ({"min": {"auc": 0.5}, "require": "better"}, '"against"'),
        ({}, "a check"),
        ({"against": other}, '"ward"'),
        ({"against": costly, "metric": "mean_loss"}, "loss matrices"),
    ]:
        assert named in api.refused(
            "/evaluations/test", model=model, dataset=sets["test"], gate=gate | {"promote": True}
        )
    request = {"dataset": sets["test"], "gate": {"against": name, "promote": True}}
    assert "no name" in api.refused("/evaluations/test", model=unnamed, **request)
    request["gate"]["against"] = "never-made"
    problem(api.http.post("/evaluations/test", json=request | {"model": model}), 404)
    assert (live(api, name), api.get("/evaluations", model=name)["total"]) == (1, 0)
