"""A new version is held back if it would break what the live one does, and says how the two differ."""

from itertools import count

import numpy as np
import pandas as pd
import pytest

from oddsmith.service.db.catalog import Entry
from oddsmith.service.models.versions import NO_CORRECTIONS, Corrections
from tests.service import codes

ROWS = [{"x": x, "y": "ab"[x > 9]} for x in range(20)]
THRESHOLD = {"rule": "threshold", "threshold": 0.2}
NUMBERS = count()


@pytest.fixture
def name():
    return f"promoted-{next(NUMBERS)}"


def loans(rows, seed=0):
    """Six copies of one signal make Naive Bayes far surer than a regression."""
    random = np.random.default_rng(seed)
    x = random.normal(size=rows)
    table = pd.DataFrame({f"x{n}": x + random.normal(0, 0.2, rows) for n in range(6)})
    return table.assign(y=np.where(random.logistic(size=rows) < 1.5 * x - 2, "bad", "good"))


def train(api, name, rows=ROWS, **recipe):
    recipe = {"target": "y", "algorithm": "naive_bayes"} | recipe
    return api.post("/models", name=name, dataset=api.upload(rows)["id"], **recipe)


def held_back(api, model):
    """Return the codes that held a new version back, having checked that its name agrees."""
    is_served = api.get(f"/models/{model['name']}")["id"] == model["id"]
    assert model["live"] == is_served == (not model["held_back"])
    assert set(model["held_back"]) <= codes(model)
    return model["held_back"]


def warnings(model):
    return codes(model) - {"possible_leak"}


def test_only_a_threshold_that_was_taken_over_is_pointed_out(api):
    assert not warnings(train(api, "successor", decision=THRESHOLD))
    assert warnings(train(api, "successor", ROWS[2:])) == {"decision_inherited"}
    assert not warnings(api.post("/models/successor/update", decision=THRESHOLD))
    assert not warnings(api.post("/models/successor/update", learn=ROWS[:1]))
    assert warnings(api.post("/models/successor/update", learn=ROWS)) == {"decision_inherited"}
    train(api, "costed", decision={"rule": "min_loss", "loss": {}, "default_loss": 1})
    assert not warnings(train(api, "costed"))


def test_a_retraining_says_which_classes_and_updates_it_lacks(api):
    taught = [{"x": 50, "y": "c"}, {"x": 52, "y": "c"}]
    train(api, "pupil")
    for row in taught:
        api.post("/models/pupil/update", learn=[row])
    api.post("/models/pupil/update", decision=None)
    assert warnings(train(api, "pupil", promote=False)) == {"classes_dropped", "updates_dropped"}
    assert warnings(train(api, "pupil", ROWS + taught[1:], promote=False)) == {"updates_dropped"}
    assert not warnings(train(api, "pupil", taught + ROWS))
    assert held_back(api, train(api, "pupil")) == ["classes_dropped"]
    assert "learned_rows" not in api.get("/models/pupil@2")


def test_updates_of_an_older_version_and_imports_say_so_too(api):
    train(api, "branch")
    row = {"x": 2.5, "y": "a"}
    api.post("/models/branch/update", learn=[row])
    assert warnings(api.post("/models/branch@1/update", learn=ROWS[:1])) == {"updates_dropped"}
    for version in (1, 2):
        export = api.http.get(f"/models/branch@{version}/export").content
        reply = api.http.post("/models/import?name=branch&promote=false", content=export)
        assert warnings(api.finish(reply)) == {"updates_dropped"}
    api.post("/models/branch/update", forget=[row])
    assert not warnings(train(api, "branch"))


def test_a_test_set_that_was_learned_earlier_in_a_chain_of_updates(api):
    rows = [
        {"x": x, "y": "ab"[at % 2]} for at, x in enumerate(np.random.default_rng(0).normal(size=80).tolist())
    ]
    first = train(api, "chain", rows[:20])
    api.post("/models/chain/update", learn=rows[20:40])
    api.post("/models/chain/update", learn=rows[40:60])
    for path in ("/models/chain@2", f"/datasets/{first['dataset']}"):
        assert api.http.delete(path).status_code == 204
        for tested, expected in ((rows[30:40] + rows[60:], True), (rows[60:], False)):
            evaluation = api.post("/evaluations/test", model="chain", dataset=api.upload(tested)["id"])
            assert ("trained_on_this_data" in codes(evaluation)) == expected


def entry(**summary):
    return Entry("mod_1", None, {"parent": "mod_0", "dataset": "ds_0"} | summary)


@pytest.mark.parametrize(("likelihood", "is_update"), [(None, True), (-3.0, False)])
def test_an_update_stored_without_hashes_is_known_by_its_lack_of_a_fit(likelihood, is_update):
    stored = entry(fit={"conditional_log_likelihood": likelihood, "log_likelihood": likelihood})
    assert bool(Corrections.of(stored)) == is_update


def test_the_hashes_kept_are_bounded_and_count_copies():
    nothing = NO_CORRECTIONS.learned
    parent = Corrections.of(entry(**Corrections(np.array([1, 1, 2]), nothing).as_stored()))
    child = parent.followed_by(np.array([0]), np.array([1, 7]))
    assert (child.learned.tolist(), child.forgotten.tolist()) == ([0, 1, 2], [7])
    assert not len(child.followed_by(np.array([7]), nothing).forgotten)
    child = parent.followed_by(np.arange(-5000, 0), nothing)
    assert (len(child.learned), child.include(parent)) == (1000, True)


def test_nested_rows_are_recognised_in_a_later_dataset(api):
    rows = [{"tags": ["t", n % 3], "place": {"x": n}, "y": "ab"[n % 2]} for n in range(12)]
    train(api, "nesting", rows[:10])
    api.post("/models/nesting/update", learn=rows[10:])
    assert "updates_dropped" not in codes(train(api, "nesting", rows))


def test_one_outlier_that_moves_the_flagged_share_is_pointed_out(api):
    train(api, "outlying", decision={"rule": "threshold", "threshold": 0.5})
    assert warnings(api.post("/models/outlying/update", learn=[{"x": 500, "y": "a"}])) == {
        "decision_inherited"
    }


def test_a_promotion_says_what_the_live_version_has_learned_since(api):
    def promoted(version):
        return warnings(api.finish(api.http.put("/models/waiting/live", json={"version": version})))

    train(api, "waiting")
    train(api, "waiting", promote=False)
    api.post("/models/waiting/update", learn=[{"x": 50, "y": "c"}])
    assert promoted(2) == {"classes_dropped", "updates_dropped"}
    assert promoted(1) == warnings(api.get("/models/waiting@2")) == set()
    assert promoted(3) == promoted(3) == {"new_class"}


def test_a_held_back_version_goes_live_when_it_is_asked_to(api, name):
    train(api, name)
    assert held_back(api, train(api, name, ROWS, target="x")) == ["target_changed"]
    promoted = api.finish(api.http.put(f"/models/{name}/live", json={"version": 2}))
    assert (held_back(api, promoted), "target_changed" in codes(promoted)) == ([], True)
    forced = train(api, name, promote=True)
    assert (held_back(api, forced), "target_changed" in codes(forced)) == ([], True)
    assert api.get(f"/models/{name}@2")["held_back"] == []


def test_an_import_is_held_back_like_a_training(api, name):
    train(api, name, [*ROWS, {"x": 50, "y": "c"}])
    export = api.http.get(f"/models/{train(api, None)['id']}/export").content
    for query, expected in (("", ["classes_dropped"]), ("&promote=true", [])):
        model = api.finish(api.http.post(f"/models/import?name={name}{query}", content=export))
        assert held_back(api, model) == expected


@pytest.mark.parametrize("change", ["learn", "forget"])
def test_a_bare_retraining_undoes_no_correction(api, name, change):
    """The dataset has this row already, and a correction made it count twice or not at all."""
    train(api, name)
    api.post(f"/models/{name}/update", **{change: ROWS[3:4]})
    assert held_back(api, api.post(f"/models/{name}/retrain")) == ["updates_dropped"]


def test_a_retraining_goes_live_once_its_dataset_has_the_corrections(api, name):
    wrong, right = ROWS[3], ROWS[3] | {"y": "b"}
    api.upload(ROWS, name=name)
    api.post("/models", name=name, dataset=name, target="y", algorithm="naive_bayes")
    api.post(f"/models/{name}/update", forget=[wrong], learn=[right])
    assert held_back(api, api.post(f"/models/{name}/retrain", add=[right])) == ["updates_dropped"]
    assert held_back(api, api.post(f"/models/{name}/retrain", add=[right], key="x")) == []


def test_a_forgotten_row_may_stay_only_in_the_copies_that_were_not_forgotten(api, name):
    train(api, name, [ROWS[0], *ROWS])
    api.post(f"/models/{name}/update", forget=ROWS[:2])
    assert held_back(api, train(api, name, ROWS[:-2])) == ["updates_dropped"]
    assert held_back(api, train(api, name, [ROWS[0], ROWS[0], *ROWS[2:]])) == ["updates_dropped"]
    assert held_back(api, train(api, name, [ROWS[0], *ROWS[2:], {"x": 30, "y": "b"}])) == []


def test_a_gate_knows_whether_a_waiting_version_has_the_corrections(api, name):
    def gate(model):
        test = api.upload([row | {"x": row["x"] + 0.25} for row in ROWS])["id"]
        asked = {"min": {"auc": 0.6}, "promote": True}
        return api.post("/evaluations/test", model=model["id"], dataset=test, gate=asked)["gate"]

    row = {"x": 2.5, "y": "a"}
    train(api, name)
    api.post(f"/models/{name}/update", learn=[row], promote=False)
    unaware = train(api, name, promote=False)
    api.finish(api.http.put(f"/models/{name}/live", json={"version": 2}))
    assert gate(unaware)["held_back"] == ["updates_dropped"]
    assert gate(train(api, name, [*ROWS, row], promote=False))["promoted"]


@pytest.mark.parametrize(
    ("classes", "label", "is_slip"),
    [
        (("card_arrival", "refund"), "card_arival", True),
        (("card_arrival", "refund"), "card_arivel", True),
        (("card_arrival", "refund"), "refunds", True),
        (("spam", "ham"), "sapm", True),
        (("spam", "ham"), "span", True),
        (("card_arrival", "refund"), "card_delivery", False),
        (("subscribe", "refund"), "unsubscribe", False),
        (("tier_a", "tier_b"), "tier_c", False),
        (("level 1", "other"), "level 2", False),
        (("a", "b"), "c", False),
    ],
)
def test_only_a_new_class_that_is_spelt_nearly_like_an_old_one_is_held_back(
    api, name, classes, label, is_slip
):
    train(api, name, [{"x": x, "y": classes[x > 9]} for x in range(20)])
    model = api.post(f"/models/{name}/update", learn=[{"x": 50, "y": label}])
    assert (held_back(api, model), "new_class" in codes(model)) == (["new_class"] * is_slip, True)


def test_labels_in_another_case_would_break_the_callers(api, name):
    train(api, name)
    model = train(api, name, [row | {"y": row["y"].upper()} for row in ROWS])
    assert held_back(api, model) == ["classes_dropped", "new_class"]


def test_a_tenth_of_the_rows_is_the_least(api, name):
    table = loans(1800)
    train(api, name, table)
    assert held_back(api, train(api, name, table[:179])) == ["rows_dropped"]
    assert held_back(api, train(api, name, table[:180])) == []


@pytest.mark.parametrize("algorithm", ["auto", "naive_bayes", "logistic_regression"])
def test_shuffled_labels_are_held_back_under_every_algorithm(api, name, algorithm):
    table = loans(600)
    train(api, name, table, algorithm=algorithm)
    assert held_back(api, train(api, name, loans(600, seed=1), algorithm=algorithm)) == []
    shuffled = api.upload(table.assign(y=loans(600, seed=2).y))["id"]
    assert held_back(api, api.post(f"/models/{name}/retrain", dataset=shuffled)) == ["no_signal"]


def test_a_model_without_features_is_held_back_unless_the_live_one_knows_nothing_either(api, name):
    constant, noise = [row | {"x": 1} for row in ROWS], loans(200).assign(y=loans(200, seed=1).y)
    train(api, name)
    assert held_back(api, train(api, name, constant)) == ["no_features"]
    train(api, name, noise, promote=True)
    assert held_back(api, train(api, name, noise[:150])) == []


@pytest.mark.parametrize(
    ("decision", "first", "second"),
    [
        ({"rule": "threshold", "threshold": 0.99}, "naive_bayes", "logistic_regression"),
        ({"rule": "threshold", "log_odds": 2}, "logistic_regression", "naive_bayes"),
        ({"rule": "min_confidence", "confidence": 0.95}, "naive_bayes", "logistic_regression"),
    ],
)
def test_a_cut_that_does_something_else_under_the_new_fit_is_held_back(api, name, decision, first, second):
    train(api, name, loans(800), algorithm=first, decision=decision)
    assert held_back(api, train(api, name, loans(800, seed=1), algorithm=first)) == []
    assert held_back(api, train(api, name, loans(800, seed=1), algorithm=second)) == ["decision_inherited"]
    assert held_back(api, train(api, name, loans(800, seed=1), algorithm=second, decision=decision)) == []


def test_a_threshold_is_compared_even_if_the_columns_have_changed(api, name):
    train(api, name, loans(800), decision={"rule": "threshold", "threshold": 0.99})
    renamed = loans(800, seed=1).rename(columns={f"x{n}": f"score{n}" for n in range(6)})
    assert held_back(api, train(api, name, renamed, algorithm="logistic_regression")) == [
        "decision_inherited"
    ]
    assert held_back(api, train(api, name, renamed)) == []


def test_being_surer_of_its_own_training_rows_holds_no_model_back(api, name):
    def texts(seed):
        random = np.random.default_rng(seed)
        return [
            {
                "text": " ".join(f"w{n}" for n in random.integers(3000, size=10) + 600 * (at % 2)),
                "y": "ab"[at % 2],
            }
            for at in range(400)
        ]

    train(api, name, texts(0), decision={"rule": "threshold", "threshold": 0.97})
    assert held_back(api, train(api, name, texts(1))) == []


def test_an_update_that_silences_a_threshold_is_held_back(api, name):
    train(api, name, loans(800)[["x0", "y"]], decision={"rule": "threshold", "threshold": 0.4})
    assert held_back(api, api.post(f"/models/{name}/update", learn=[{"x0": 0.5, "y": "bad"}])) == []
    outlier = api.post(f"/models/{name}/update", learn=[{"x0": 1e4, "y": "bad"}])
    assert "decision_inherited" in held_back(api, outlier)


@pytest.mark.parametrize(
    ("algorithm", "route", "field"),
    [
        ("naive_bayes", "update", "learn"),
        ("naive_bayes", "retrain", "add"),
        ("logistic_regression", "retrain", "add"),
    ],
)
def test_one_mistyped_number_does_not_ruin_the_live_model(api, name, algorithm, route, field):
    table = loans(800)[["x0", "y"]].assign(other=loans(800, seed=1).x0)
    train(api, name, table, algorithm=algorithm)
    far, mistyped = (
        api.post(f"/models/{name}/{route}", **{field: [{"x0": x, "other": 0, "y": label}]})
        for x, label in ((20, "bad"), (9_999_999, "good"))
    )
    assert (far["live"], "fit_collapsed" in held_back(api, mistyped)) == (True, True)


def test_a_change_in_the_world_is_no_collapse(api, name):
    train(api, name, loans(800))
    assert held_back(api, train(api, name, loans(800, seed=1).replace({"bad": "good", "good": "bad"}))) == []


def test_an_import_without_a_rule_does_not_drop_the_live_one(api, name):
    train(api, name, decision=THRESHOLD)
    export = api.http.get(f"/models/{train(api, None)['id']}/export").content
    model = api.finish(api.http.post(f"/models/import?name={name}", content=export))
    assert held_back(api, model) == ["decision_dropped"]


def test_a_column_that_callers_must_now_send_is_pointed_out(api, name):
    train(api, name)
    model = train(api, name, [row | {"z": row["x"] % 3} for row in ROWS])
    assert (held_back(api, model), warnings(model)) == ([], {"new_feature"})


def test_added_rows_with_countless_keys_are_refused_at_once(api, name):
    train(api, name)
    rows = [{"x": n, "y": "a", f"key {n}": 1} for n in range(2000)]
    assert "keys that the dataset lacks" in api.refused(f"/models/{name}/retrain", status=413, add=rows)
