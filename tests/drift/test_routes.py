import numpy as np
import pandas as pd
import pytest
from pytest import approx

from oddsmith.service.drift.schemas import DriftHeadline
from tests.datasets.asking import append
from tests.drift.populations import customers, loans, messages, with_outcomes
from tests.service import codes, problem
from tests.telemetry.exposition import samples
from tests.traffic.asking import predict, tell

LR = "logistic_regression"


@pytest.fixture(scope="module")
def model(api):
    dataset = api.upload(customers(3000, 0).drop(columns="town"))["id"]
    return api.post("/models", name="watched", dataset=dataset, target="y", algorithm=LR)


@pytest.fixture(scope="module")
def later(api):
    """Three months. In the second a column moves, and in the third the labels stop following."""
    months = [customers(800, 1), customers(800, 2, shift=1), customers(800, 3).assign(y=customers(800, 4).y)]
    days = np.repeat(["2024-01-31", "2024-02-04", "2024-03-04"], 800)
    return api.upload(pd.concat(months).assign(day=days).iloc[::-1])["id"]


def test_each_period_says_what_moved_and_how_the_model_did(api, model, later):
    check = api.post("/drift-checks", model="watched", dataset=later, period="month")
    assert (check["model"], check["dataset"], check["reference"]) == (model["id"], later, model["dataset"])
    found = [(each["start"], each["drifted"], each["worse_than_expected"]) for each in check["periods"]]
    assert found == [("2024-01-01", False, False), ("2024-02-01", True, False), ("2024-03-01", False, True)]
    assert check["drifted"]
    assert (
        "2024-03-01"
        in next(each for each in check["warnings"] if each["code"] == "worse_than_expected")["message"]
    )
    january, february, _ = check["periods"]
    assert (february["features"][0]["name"], february["features"][0]["log_odds_shift"]) == (
        "strong",
        approx(1.5, abs=0.25),
    )
    own = api.post(f"/datasets/{later}/select", where={"day": {"lt": "2024-02-01"}})["id"]
    tested = api.post("/evaluations/test", model="watched", dataset=own)["metrics"]
    for name, metric in tested.items():
        assert january["metrics"][name]["value"] == approx(metric["value"])
    assert january["expected"] == approx(
        {name: tested[name]["value"] for name in ("accuracy", "auc")}, abs=0.04
    )


@pytest.mark.parametrize(
    ("asked", "starts"),
    [
        ({}, [None]),
        ({"time_column": "DAY"}, ["2024-01-31"]),
        ({"period": "week"}, ["2024-01-29", "2024-03-04"]),
        ({"period": "day"}, ["2024-01-31", "2024-02-04", "2024-03-04"]),
    ],
)
def test_periods_start_at_midnight_and_weeks_on_monday(api, model, later, asked, starts):
    check = api.post("/drift-checks", model="watched", dataset=later, **asked)
    assert [each["start"] for each in check["periods"]] == starts


def test_few_rows_rows_with_no_time_and_absent_columns_are_warned_of(api, model):
    dataset = api.upload({"strong": [1, 2, 3], "day": ["2024-01-01", None, "1969-12-31"]})["id"]
    check = api.post("/drift-checks", model="watched", dataset=dataset, period="day")
    assert {"few_rows", "missing_time", "missing_feature"} <= codes(check)
    assert [(each["start"], each["metrics"]) for each in check["periods"]] == [
        ("1969-12-31", None),
        ("2024-01-01", None),
    ]


def test_a_check_that_cannot_be_made_says_why(api, model, later):
    def refused(status=422, **body):
        return api.refused("/drift-checks", status=status, **{"model": "watched", "dataset": later} | body)

    assert "recording" in refused(409, dataset=None)
    assert "a number column" in refused(time_column="strong")
    assert "needs a" in refused(dataset=model["dataset"], period="day")
    assert 'In "reference"' in refused(reference="messages")
    assert "select it first" in refused(before="2024-01-01")
    assert 'column "strong"' in refused(dataset=api.upload({"strong": ["high"]})["id"])
    many = api.upload(pd.DataFrame({"strong": 0, "day": pd.date_range("2020-01-01", periods=1001)}))["id"]
    assert "1,001 days" in refused(413, dataset=many, period="day")
    orphan = api.post("/models", dataset=api.upload(customers(50, 0))["id"], target="y", algorithm=LR)
    assert api.http.delete(f"/datasets/{orphan['dataset']}").is_success
    assert "deleted" in refused(409, model=orphan["id"])
    assert not api.post("/drift-checks", model=orphan["id"], dataset=later, reference=later)["drifted"]


def test_many_classes_and_infinite_scores_have_no_shift(api):
    texts = api.upload(messages(300, 0, topics=3))["id"]
    levels = api.upload({"kind": list("ppqq") * 10, "y": list("aaab") * 10})["id"]
    for dataset, recipe in ((texts, {}), (levels, {"alpha": 0})):
        model = api.post("/models", dataset=dataset, target="y", algorithm="naive_bayes", **recipe)["id"]
        check = api.post("/drift-checks", model=model, dataset=dataset)
        (period,) = check["periods"]
        assert (period["log_odds_shift"], period["score_psi"], period["drifted"]) == (None, approx(0), False)
        assert ("auc" in period["expected"]) == (dataset == levels)
        assert "No drift" in api.http.get(f"/drift-checks/{check['id']}/report").text


def test_the_training_rows_uploaded_again_have_not_shifted(api):
    first, again = (api.upload(messages(300, 0))["id"] for _ in range(2))
    model = api.post("/models", dataset=first, target="y", algorithm="naive_bayes")["id"]
    (period,) = api.post("/drift-checks", model=model, dataset=again)["periods"]
    assert period["log_odds_shift"] == approx(0)


@pytest.mark.parametrize("is_deleted", [False, True], ids=["kept", "deleted"])
@pytest.mark.slow
def test_any_reference_that_overlaps_the_training_rows_is_fair(api, is_deleted):
    past, name = messages(1500, 0, topics=12), f"tickets-{is_deleted}"
    own = api.upload(past, name=name)["id"]
    model = api.post("/models", dataset=name, target="y", algorithm=LR)["id"]
    append(api, name, messages(400, 2, topics=12).to_dict("records"))
    references = [name, api.post(f"/datasets/{own}/select", fraction=0.7)["id"], api.upload(past[::-1])["id"]]
    if is_deleted:
        assert api.http.delete(f"/datasets/{own}").is_success
    else:
        references.append(api.upload(past[["text"]][::2])["id"])
    later = api.upload(messages(2000, 1, topics=12))["id"]
    for reference in references:
        check = api.post("/drift-checks", model=model, dataset=later, reference=reference)
        assert (check["drifted"], check["worse_than_expected"]) == (False, False)


def test_a_model_of_rebalanced_rows_is_judged_by_a_natural_reference(api):
    natural = loans(20_000, 0)
    balanced = api.upload(natural.groupby("y").head(200))["id"]
    model = api.post("/models", dataset=balanced, target="y", algorithm=LR)["id"]
    request = {"model": model, "reference": api.upload(natural)["id"]}
    check = api.post("/drift-checks", **request, dataset=api.upload(loans(10_000, 1))["id"])
    assert (check["drifted"], check["worse_than_expected"], "miscalibrated" in codes(check)) == (
        False,
        False,
        True,
    )


def test_checks_are_listed_and_deleted_and_the_live_versions_newest_is_in_the_metrics(api, model, later):
    def gauge(name="oddsmith_drifted"):
        return samples(api.http.get("/metrics").text, name).get(("drift_gauged",))

    api.post("/models", name="drift_gauged", dataset=model["dataset"], target="y", algorithm=LR)
    calm = api.post("/drift-checks", model="drift_gauged", dataset=model["dataset"])
    assert gauge() == 0
    moved = api.post("/drift-checks", model="drift_gauged", dataset=later, period="month")
    assert (
        gauge(),
        gauge("oddsmith_drifted_latest_period"),
        gauge("oddsmith_drift_worse_than_expected"),
    ) == (1, 0, 1)
    assert gauge("oddsmith_drift_auc") == moved["periods"][-1]["metrics"]["auc"]["value"]
    assert api.get("/drift-checks", model="drift_gauged") == {"items": [moved, calm], "total": 2}
    assert api.get("/drift-checks", model="drift_gauged", dataset=later)["items"] == [moved]
    assert api.http.delete(f"/drift-checks/{moved['id']}").status_code == 204
    assert "GET /drift-checks" in problem(api.http.get(f"/drift-checks/{moved['id']}"), 404)["detail"]
    assert gauge() == 0
    api.post("/models/drift_gauged/retrain")
    assert gauge() is None


def test_the_report_has_a_time_axis_and_keeps_users_text_as_text(api):
    name = "<img src=x onerror=alert(1)>"
    frame = pd.DataFrame(
        {
            name: np.arange(200) // 2 + 0.5,
            "day": np.repeat(["2024-01-01", "2024-03-01"], 100),
            "y": ["<b>", "a"] * 100,
        }
    )
    dataset = api.upload(frame)["id"]
    model = api.post("/models", dataset=dataset, target="y", algorithm=LR)["id"]
    check = api.post("/drift-checks", model=model, dataset=dataset, period="month")
    reply = api.http.get(f"/drift-checks/{check['id']}/report")
    assert ">2024-03-01</text>" in reply.text
    assert "&lt;img" in reply.text
    assert "<img" not in reply.text
    assert "default-src 'none'" in reply.headers["content-security-policy"]


def test_an_accuracy_that_leaves_rows_out_says_so(api, model, later):
    unsure = {"rule": "min_confidence", "confidence": 0.7}
    careful = api.post(
        "/models", dataset=model["dataset"], target="y", algorithm="naive_bayes", decision=unsure
    )
    check = api.post("/drift-checks", model=careful["id"], dataset=later, period="month")
    assert (
        "counts only the rows that were answered" in api.http.get(f"/drift-checks/{check['id']}/report").text
    )
    plain = api.post("/drift-checks", model=model["id"], dataset=later, period="month")
    assert "were answered" not in api.http.get(f"/drift-checks/{plain['id']}/report").text


def test_weights_count_alike_in_what_is_expected_and_what_is_found(api):
    """Unweighted, rows that hold a tenth of the negatives would make a calibrated model look wrong."""

    def downsampled(seed):
        random = np.random.default_rng(seed)
        x = random.normal(size=20_000)
        y = random.random(20_000) < 1 / (1 + np.exp(3 - 2 * x))
        rows = pd.DataFrame({"x": x, "y": y, "w": np.where(y, 1, 10)})
        return api.upload(rows[y | (random.random(20_000) < 0.1)])["id"]

    model = api.post("/models", dataset=downsampled(0), target="y", algorithm=LR, weight_column="w")["id"]
    request = {"model": model, "dataset": downsampled(1)}
    check, tested = api.post("/drift-checks", **request), api.post("/evaluations/test", **request)["metrics"]
    (period,) = check["periods"]
    assert (check["weight_column"], period["worse_than_expected"]) == ("w", False)
    for name in ("accuracy", "auc"):
        assert period["metrics"][name]["interval"] == approx(tested[name]["interval"])
        assert period["expected"][name] == approx(tested[name]["value"], abs=0.02)
    plain = api.post("/drift-checks", **request, weighted=False)
    assert plain["periods"][0]["classes"][1]["observed"] > 2 * plain["periods"][0]["classes"][1]["expected"]
    assert (plain["worse_than_expected"], "miscalibrated" in codes(plain)) == (False, True)


def test_labels_of_which_none_is_a_class_give_no_metrics(api, model):
    dataset = api.upload(customers(200, 1).assign(y=["kept", "lost"] * 100))["id"]
    check = api.post("/drift-checks", model="watched", dataset=dataset)
    assert (check["periods"][0]["metrics"], check["periods"][0]["worse_than_expected"]) == (None, False)
    assert "unseen_label" in codes(check)


def test_nothing_that_sums_a_check_up_says_no_drift_of_a_model_that_is_worse(api):
    api.post(
        "/models", name="worsening", dataset=api.upload(loans(10_000, 0))["id"], target="y", algorithm=LR
    )
    months = [loans(5000, 1), loans(5000, 2, odds=3), with_outcomes(loans(5000, 3, odds=3), bad=1)]
    dated = pd.concat(months).assign(day=np.repeat(["2025-01-09", "2025-02-09", "2025-03-09"], 5000))
    check = api.post("/drift-checks", model="worsening", dataset=api.upload(dated)["id"], period="month")
    assert (check["drifted"], check["worse_than_expected"]) == (False, True)
    assert {"worse_than_expected", "partial_outcomes"} <= codes(check)
    february = check["periods"][1]
    assert [(each["class"], each["observed"]) for each in february["classes"]] == sorted(
        months[1].y.value_counts().items()
    )
    report, page = (
        api.http.get(path).text
        for path in (f"/drift-checks/{check['id']}/report", "/ui/models/worsening/upkeep")
    )
    assert "since the month from 2025-02-01" in report
    assert "The classes" in report
    assert all("Worse than expected" in each and "No drift" not in each for each in (report, page))
    gauges = samples(api.http.get("/metrics").text, "oddsmith_drift_accuracy")
    assert gauges[("worsening",)] == february["metrics"]["accuracy"]["value"]


def summaries(api, check):
    paths = f"/drift-checks/{check['id']}/report", f"/ui/models/{check['model']}/upkeep"
    return [api.http.get(path).text for path in paths]


@pytest.mark.parametrize(
    ("labels", "why"),
    [
        (lambda rows: rows.y, None),
        (lambda rows: None, "there are no outcomes"),
        (lambda rows: "lost", "no label is one of the model"),
        (lambda rows: np.where(rows.strong > 1.3, "no", None), "the outcomes so far lean"),
        (lambda rows: "yes", None),
        (lambda rows: rows.y.where(rows.day < "2025-02"), "in 1 of 2 months, because there are no"),
    ],
    ids=["all", "absent", "unseen", "partial", "worse", "late"],
)
def test_no_summary_clears_a_model_whose_outcomes_are_not_in(api, model, labels, why):
    own = api.post("/models", dataset=model["dataset"], target="y", algorithm=LR)["id"]
    rows = customers(2000, 1).assign(day=["2025-01-09", "2025-02-09"] * 1000).assign(y=labels)
    check = api.post("/drift-checks", model=own, dataset=api.upload(rows)["id"], period="month")
    for page in summaries(api, check):
        assert ("cannot be judged yet" in page) == (why is not None)
        assert why is None or (why in page and "not worse than expected" not in page)


def served(api, name, rows, **recipe):
    dataset = api.upload(loans(5000, 0))["id"]
    api.post("/models", name=name, dataset=dataset, target="y", algorithm="naive_bayes", **recipe)
    assert api.http.put(f"/models/{name}/recording", json={"id_column": "ref"}).is_success
    predict(api, name, *rows.drop(columns="y").assign(ref=rows.index).to_dict("records"))


def test_any_number_of_stray_labels_count_as_errors(api):
    served(api, "strays", loans(3000, 1))
    tell(api, "strays", [(n, f"note {n}" if n < 1100 else "good") for n in range(3000)])
    check = api.post("/drift-checks", model="strays")
    assert check["periods"][0]["metrics"]["accuracy"]["value"] == approx(1900 / 3000, abs=0.001)
    assert any(each["message"].startswith("1,100 of 3,000 labels") for each in check["warnings"])


def test_unmatched_outcomes_show_in_the_metrics_and_the_summaries(api):
    served(api, "astray", loans(200, 1))
    tell(api, "astray", [(f"O-{n}", "good") for n in range(150)] + [(0, "good")])
    check = api.post("/drift-checks", model="astray")
    text = api.http.get("/metrics").text
    for gauge, count in (("unmatched_outcomes", 150), ("labelled_rows", 1)):
        assert samples(text, f"oddsmith_drift_{gauge}")[("astray",)] == count
    assert all("some outcomes match no prediction." in page for page in summaries(api, check))


@pytest.mark.parametrize(
    ("name", "known", "recipe", "warned"),
    [
        ("chargebacks", {"bad": 1, "good": 0.001}, {}, 1),
        ("sound", {"good": 1}, {}, 1),
        ("sampled", {"others": 0.5}, {}, 0),
        ("evened", {"others": 0.5}, {"priors": "uniform"}, 0),
    ],
)
def test_traffic_with_one_class_of_outcomes_is_warned_of_once(api, name, known, recipe, warned):
    rows = with_outcomes(loans(5000, 1), **known)
    served(api, name, rows, **recipe)
    tell(api, name, list(rows.y.dropna().items()))
    for reply in (api.post(f"/models/{name}/traffic", labelled=True), api.post("/drift-checks", model=name)):
        assert [each["code"] for each in reply["warnings"]].count("partial_outcomes") == warned


@pytest.mark.parametrize("labels", [["Jane Doe", "yes"], ["Jane Doe", "Jane Doe II"]], ids=["some", "all"])
def test_a_check_keeps_no_cell_and_no_label_but_the_models_classes(api, model, labels):
    rows = customers(200, 1).assign(y=labels * 100).astype({"strong": object})
    rows.loc[0, "strong"] = "TBD"
    check = api.post("/drift-checks", model="watched", dataset=api.upload(rows)["id"])
    assert {"unseen_label", "mostly_numbers"} <= codes(check)
    assert not any(word in str(check).lower() for word in ("jane", "tbd"))


def test_odd_rows_and_references_are_checked_all_the_same(api):
    rows = pd.DataFrame(
        {
            "x": [1, 2, 3, 4] * 5,
            "w": [0, 1, 0, 2] * 5,
            "day": ["2025-01-01", "2025-01-02"] * 10,
            "y": list("aabb") * 5,
        }
    ).assign(same=1, v=["[1, 2]", "[1, 2]", None, "[0, 1]"] * 5)
    dataset, one = (api.upload(each, types="v:vector")["id"] for each in (rows, rows[1:2]))
    for features in (["x", "v"], ["same"]):
        model = api.post(
            "/models", dataset=dataset, target="y", algorithm=LR, weight_column="w", features=features
        )
        for checked, reference in ((dataset, one), (one, dataset), (dataset, dataset)):
            check = api.post(
                "/drift-checks", model=model["id"], dataset=checked, reference=reference, period="day"
            )
            assert not check["worse_than_expected"]
            assert api.http.get(f"/drift-checks/{check['id']}/report").is_success


def test_the_reports_sentences_about_columns_and_classes_stand_apart(api, model, later):
    check = api.post("/drift-checks", model="watched", dataset=later, period="month")
    assert "log-odds). The share of" in " ".join(
        api.http.get(f"/drift-checks/{check['id']}/report").text.split()
    )


@pytest.mark.parametrize(("accuracy", "why"), [(None, "because there are no outcomes"), (0.9, None)])
def test_a_headline_that_an_earlier_release_stored_is_read(accuracy, why):
    flags = dict.fromkeys(("drifted", "latest_period_drifted", "worse_than_expected"), False)
    stored = flags | {"score_psi": 0.01, "expected_accuracy": 0.9, "accuracy": accuracy, "auc": None}
    assert DriftHeadline.model_validate(stored).why_unjudged == why
