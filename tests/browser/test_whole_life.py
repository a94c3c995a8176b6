"""A model's whole life in the console, with no id to paste and no JSON to write."""

import csv
import json
import re
import sqlite3

import numpy as np
import onnx
import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.browser.gestures import choose, drop, excuse, follow, predict, press, row
from tests.evaluations.variety import patients
from tests.service import serve
from tests.traffic.backdating import backdate

pytestmark = pytest.mark.slow

BAYES = {"target": "kind", "algorithm": "naive_bayes"}


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    url = f"sqlite:///{tmp_path_factory.mktemp('console')}/oddsmith.db"
    with serve(url, "--job-workers", "1") as service:
        service.upload(patients(), name="patients")
        yield service


@pytest.fixture
def page(new_page, api):
    return new_page(base_url=str(api.http.base_url))


def recorded(api, name):
    api.upload(patients(), name=name)
    api.post("/models", name=name, dataset=name, **BAYES)
    api.finish(api.http.put(f"/models/{name}/recording", json={"id_column": "id"}))


def serve_rows(api, name, table, first=0):
    """Predict a table's rows, and return their outcomes."""
    table = table.assign(id=range(first, first + len(table)))
    api.post(f"/models/{name}/predict", rows=table.drop(columns="kind").to_dict("records"))
    return table[["id", "kind"]].rename(columns={"kind": "label"})


def changed_world(rows, seed):
    """The ill now have low values, where the model learned that they have high ones."""
    return patients(rows, apart=-1.5, seed=seed)


def test_a_gate_promotes_a_model_that_was_retrained_on_the_traffic(page, api):
    recorded(api, "fresh")
    outcomes = serve_rows(api, "fresh", changed_world(900, seed=1))
    page.goto("/ui/models/fresh")
    follow(page, "Keep it fresh")
    page.get_by_text("Send outcomes", exact=True).click()
    choose(page, "File of outcomes", "outcomes.csv", outcomes.to_csv(index=False))
    press(page, "Send")
    expect(page.locator("#notice")).to_contain_text("The file had 900 outcomes.")
    page.get_by_label("Serve the new version").select_option(label="If a gate finds it clearly better")
    press(page, "Retrain")
    expect(page.locator("h1")).to_have_text("fresh@2 live")
    expect(page.locator("main")).to_contain_text("It passed its gate on 180 held-out rows")
    assert api.get("/models/fresh")["gate"]["promoted"]

    follow(page, "Versions and history")
    expect(row(page, "History", "fresh@2 is live, in place of fresh@1")).to_contain_text("Promoted")
    expect(row(page, "Models", "passed its gate")).to_contain_text("trained on the dataset fresh@2")
    follow(page, "The gate\N{RIGHT SINGLE QUOTATION MARK}s test")
    expect(page.locator("#gate")).to_contain_text("The model was made the live version.")


def test_a_monitor_is_set_run_and_ended_and_keeps_what_its_form_does_not_show(page, api):
    recorded(api, "watched")
    outcomes = serve_rows(api, "watched", changed_world(900, seed=2))
    api.post("/models/watched/outcomes", rows=outcomes.to_dict("records"))
    page.goto("/ui/models/watched/upkeep")
    page.get_by_label("Hours between runs").fill("6")
    page.get_by_label("When to retrain").select_option(label="After an alarm")
    press(page, "Start the monitor")
    press(page, "Run it now")
    expect(row(page, "History", "did worse than expected")).to_contain_text("Alarm")
    expect(row(page, "History", "Its monitor retrained it")).to_contain_text("watched@2 is live")
    assert api.get("/models/watched/monitor")["every_seconds"] == 6 * 3600

    settings = {"every_seconds": 100_001, "gate": {"min": {"auc": 0.7}}}
    before = api.finish(api.http.put("/models/watched/monitor", json=settings))
    follow(page, "Keep it fresh")
    page.get_by_text("Change the monitor").click()
    page.get_by_label("Days of traffic to check").fill("7")
    press(page, "Save the monitor")
    expect(page.locator("#notice")).to_be_visible()
    assert api.get("/models/watched/monitor") == before | {"window_days": 7}
    page.get_by_text("End the monitor").click()
    press(page, "End it")
    expect(page.get_by_role("button", name="Start the monitor")).to_be_visible()


def test_a_file_is_scored_and_downloaded_under_its_name(page, api):
    api.post("/models", name="scorer", dataset="patients", **BAYES)
    rows = patients(30, seed=3).drop(columns="kind")
    page.goto("/ui/models/scorer")
    follow(page, "Score and export")
    choose(page, "File to score", "New patients.csv", rows.to_csv(index=False))
    press(page, "Score")
    expect(page.locator("h1")).to_have_text("New-patients-scored@1")
    with page.expect_download() as saved:
        follow(page, "Download as CSV")
    assert saved.value.suggested_filename == "New-patients-scored.csv"
    expected = api.post("/models/scorer/predict", rows=rows.to_dict("records"))["predictions"]
    scored = list(csv.DictReader(saved.value.path().read_text(encoding="utf-8-sig").splitlines()))
    assert [each["predicted_label"] for each in scored] == [each["label"] for each in expected]


def test_a_model_is_exported_in_each_format_and_imported(page, api):
    api.post("/models", name="leaving", dataset="patients", **BAYES)
    page.goto("/ui/models/leaving/use")
    files = {}
    for kind in ("sql", "onnx", "json"):
        page.get_by_label("Export as").select_option(kind)
        if kind == "sql":
            page.get_by_label("Table to score").fill("people")
            page.get_by_label("Dialect").select_option("sqlite")
        with page.expect_download() as saved:
            press(page, "Download")
        assert saved.value.suggested_filename == f"leaving@1.{kind}"
        files[kind] = saved.value.path().read_bytes()
    onnx.checker.check_model(files["onnx"])
    database = sqlite3.connect(":memory:")
    pd.DataFrame({"a": [4.0], "b": [4.0]}).to_sql("people", database, index=False)
    assert "ill" in database.execute(files["sql"].decode()).fetchone()
    database.close()

    page.goto("/ui/models")
    page.get_by_text("Import a model").click()
    choose(page, "exported as JSON", "arrived@1.json", files["json"].decode())
    press(page, "Import")
    expect(page.locator("h1")).to_have_text("arrived@1 live")


def test_retraining_needs_something_new_which_an_append_gives(page, api):
    api.upload(patients(), name="growing")
    api.post("/models", name="growing", dataset="growing", **BAYES)
    page.goto("/ui/models/growing/upkeep")
    expect(page.locator("main")).to_contain_text("There is nothing new to learn yet")
    press(page, "Retrain")
    expect(page.get_by_role("alert")).to_contain_text("There is nothing new to learn")
    assert api.get("/models", name="growing")["total"] == 1

    follow(page, "Append rows to that")
    choose(page, "File of new rows", "more.csv", patients(100, seed=4).to_csv(index=False))
    press(page, "Append")
    expect(page.locator("h1")).to_have_text("growing@2")
    page.goto("/ui/models/growing/upkeep")
    page.get_by_label("Serve the new version").select_option(label="Without a test")
    press(page, "Retrain")
    expect(page.locator("h1")).to_have_text("growing@2 live")
    assert api.get("/models/growing")["row_count"] == 300


def test_a_held_back_version_says_why_and_can_be_made_live(page, api):
    api.upload(patients(15), name="few")
    api.post("/models", name="held", dataset="patients", **BAYES)
    page.goto("/ui/datasets/few")
    page.get_by_label("Column to predict").select_option(label="kind (2 values)")
    page.get_by_label("Model name").fill("held")
    press(page, "Train")
    standing = page.get_by_role("region", name="This version was held back")
    expect(standing).to_contain_text("This version learned 15 rows, and held@1 learned 200")
    press(standing, "Make it live all the same")
    expect(page.locator("h1")).to_have_text("held@2 live")


def test_making_a_version_live_shows_the_warnings_before_and_after(page, api):
    api.post("/models", name="back", dataset="patients", **BAYES)
    api.upload(patients(names=("well", "ill", "frail")), name="three")
    page.goto("/ui/models/back@1")
    api.post("/models", name="back", dataset="three", **BAYES)
    page.reload()
    warning = 'back@2 predicts "frail", and this version cannot.'
    expect(page.get_by_role("region", name="This version is not live")).to_contain_text(warning)
    press(page, "Make it live")
    expect(page.locator("h1")).to_have_text("back@1 live")
    expect(page.locator("#notice")).to_contain_text(warning)


def test_a_hand_off_keeps_the_costs_and_a_trial_says_why_it_was_handed_off(page, api):
    costs = {"rule": "min_loss", "loss": {"ILL": {"well": 8}}, "default_loss": 1}
    api.post("/models", name="priced", dataset="patients", decision=costs, **BAYES)
    page.goto("/ui/models/priced")
    page.get_by_text("Hand off the unsure rows").click()
    page.get_by_label("Cost of handing a row off").fill("0.3")
    press(page, "Make that version")
    expect(page.locator("h1")).to_have_text("priced@2")
    assert api.get("/models/priced@2")["recipe"]["decision"] == costs | {
        "loss": {"ill": {"well": 8, "review": 0.3}, "well": {"review": 0.3}},
        "actions": ["review"],
    }
    for column in "ab":
        page.get_by_label(column, exact=True).fill("0.8")
    predict(page)
    expect(page.locator("#prediction")).to_contain_text("Handing it off has an expected cost of 0.300")
    expect(page.get_by_text("Predicted kind")).to_be_hidden()


def test_a_form_says_which_rule_it_would_replace(page, api):
    api.post("/models", name="cut", dataset="patients", **BAYES)
    page.goto("/ui/models/cut")
    page.get_by_text("Set the costs of mistakes").click()
    page.get_by_label("Cost of missing “ill”").fill("5")
    press(page, "Make that version")
    expect(page.locator("main")).to_contain_text("Giving “well” to a row of “ill” costs 5;")
    page.get_by_text("Set a threshold").click()
    expect(page.locator("details[open] .warning")).to_contain_text(re.compile("not have this one.s costs"))
    page.get_by_label("Least probability of the positive class").fill("0.2")
    press(page, "Make that version")
    expect(page.locator("h1")).to_have_text("cut@3")
    api.finish(api.http.put("/models/cut/live", json={"version": 2}))
    page.reload()
    expect(page.get_by_label("Warnings")).to_contain_text("from “with costs 5 and 1” to “threshold 0.2”")
    page.get_by_text("Hand off the unsure rows").click()
    expect(page.locator("details[open] .warning")).to_contain_text(re.compile("this one.s threshold"))
    page.get_by_label("Least probability to answer").fill("0.999999999")
    press(page, "Make that version")
    expect(page.locator("h1")).to_have_text("cut@4")
    predict(page)
    expect(page.locator("#prediction")).to_contain_text("the rule answers only from 99.9999999%")


def test_keeping_fewer_days_gives_the_count_and_asks_first(page, api, complaints):
    recorded(api, "brief")
    outcomes = serve_rows(api, "brief", patients(1600))
    api.post("/models/brief/outcomes", rows=outcomes[:40].to_dict("records"))
    backdate(api, "brief", days=10)
    serve_rows(api, "brief", patients(7), first=2000)
    page.goto("/ui/models/brief/upkeep")
    page.get_by_text("Change the recording").click()
    page.get_by_label("Column that holds each row").fill("Kind")
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text('id” is the target, "kind"')
    excuse(complaints, "422")
    page.get_by_label("Column that holds each row").fill("id")
    page.get_by_label("Days to keep").fill("0")
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("must be more than 0")
    for answer, kept in (("Keep them", 1607), ("Erase them", 7)):
        page.get_by_label("Days to keep").fill("5")
        press(page, "Save")
        expect(page.get_by_role("alertdialog")).to_contain_text("erases 1,600 predictions and 40 outcomes")
        press(page, answer)
        expect(page.locator("#notice")).to_be_visible(visible=kept == 7)
        assert api.get("/models/brief/recording")["row_count"] == kept


def test_traffic_counts_only_matched_outcomes_and_shows_an_outage(page, api):
    recorded(api, "quiet")
    outcomes = serve_rows(api, "quiet", patients(50))[:12].to_dict("records")
    strays = [{"id": f"other-{number}", "label": "ill"} for number in range(200)]
    api.post("/models/quiet/outcomes", rows=[*outcomes, *outcomes[:3], *strays])
    backdate(api, "quiet", days=10)
    page.goto("/ui/models/quiet")
    predict(page)
    follow(page, "Keep it fresh")
    expect(page.locator(".facts dd")).to_have_text(["50", "12"])
    expect(page.locator("main")).to_contain_text("200 outcomes match no prediction")
    today = pd.Timestamp.now("UTC").normalize()
    expect(page.locator("main")).to_contain_text(f"no prediction since {today - pd.Timedelta(days=10):%F}")
    expect(page.locator("svg.chart")).to_contain_text(f"{today:%F}")


def test_deleting_says_first_what_goes(page, api):
    recorded(api, "doomed")
    serve_rows(api, "doomed", patients(25))
    api.post("/models/doomed/update", decision=None)
    job = api.get("/jobs")["items"][0]["id"]
    api.post("/evaluations/test", model="doomed", dataset="doomed")
    goes, stays = (page.get_by_role("list", name=f"What {what}") for what in ("goes", "stays"))

    page.goto("/ui/datasets/doomed")
    follow(page, "delete it")
    expect(goes).to_have_text("Its 200 rows.")
    expect(stays).to_contain_text(re.compile(r"2 models that learned from it.*1 evaluation", re.DOTALL))
    press(page, "Delete doomed@1")
    expect(page.locator("#notice")).to_have_text("Deleted doomed@1.")

    page.goto("/ui/models/doomed")
    follow(page, "Test of doomed@2")
    follow(page, "Delete this evaluation…")
    expect(goes).to_contain_text("its 200 predictions")
    press(page, "Delete this evaluation")
    expect(page.locator("#notice")).to_be_visible()

    page.goto("/ui/models/doomed/history")
    follow(page, "Delete doomed@2…")
    expect(page.locator("main")).to_contain_text("Make one of those live first")
    page.goto("/ui/models/doomed@1/history")
    follow(page, "Delete doomed@1…")
    expect(goes).to_have_text("This version.")
    press(page, "Delete doomed@1")
    expect(page.locator("h1")).to_have_text("doomed@2 live")
    follow(page, "Versions and history")
    follow(page, "Delete doomed@2…")
    expect(goes).to_contain_text("Its recording, with 25 predictions")
    press(page, "Delete doomed@2")
    expect(page.locator("#notice")).to_be_visible()
    assert [api.get(f"/{kind}", name="doomed")["total"] for kind in ("datasets", "models")] == [0, 0]
    assert api.get("/evaluations", model="doomed")["total"] == 0

    page.goto(f"/ui/jobs/{job}")
    expect(page.locator("main")).to_contain_text("The model doomed@2 has since been deleted.")
    expect(page.locator("main").get_by_role("link")).to_have_count(0)


def test_a_deletion_is_refused_if_more_would_go_than_its_page_said(page, api):
    for _ in range(2):
        api.post("/models", name="raced", dataset="patients", **BAYES)
    page.goto("/ui/models/raced@1/delete")
    api.finish(api.http.put("/models/raced/live", json={"version": 1}))
    assert api.http.delete("/models/raced@2").is_success
    press(page, "Delete raced@1")
    expect(page.get_by_role("alert")).to_contain_text("Nothing was deleted")
    assert api.get("/models/raced")["version"] == 1


def test_a_missing_value_with_a_decimal_comma_is_one_value(page, api):
    page.goto("/")
    drop(page, {"commas.csv": "x;y\n1,5;a\n0;b\n-7,0;a\n-7;b\n2,5;a\n8;b\n"})
    page.get_by_text("If the file is read wrongly").click()
    page.get_by_label("Missing", exact=True).fill("-7,0\n8")
    press(page, "Upload")
    expect(page.locator("h1")).to_have_text("commas@1")
    cells = [each["x"] for each in api.get("/datasets/commas/rows")["items"]]
    assert cells == [1.5, 0, None, None, 2.5, None]


def test_all_fixes_are_made_at_once_and_only_to_the_same_file(page, api):
    file = "w,h,n\n" + "".join(f"{at % 9} kg,{at % 7} cm,{at}\n" for at in range(60))
    api.upload(file.encode(), name="measured", missing="3")
    page.goto("/ui/datasets/measured")
    for box in page.get_by_role("checkbox", name="read the file again").all():
        box.check()
    press(page, "Read the file again")
    drop(page, {"export (7).csv": file})
    expect(page.get_by_text("this will be its next version")).to_be_visible()
    press(page, "Upload")
    expect(page.locator("h1")).to_have_text("measured@2")
    columns = api.get("/datasets/measured")["columns"]
    assert [(each["type"], each["missing"]) for each in columns] == [*[("category", 0)] * 2, ("number", 1)]

    page.go_back()
    drop(page, {"other.csv": file.replace("1 kg", "2 kg")})
    expect(page.locator("#another")).to_contain_text("This is not the file that measured@1 was read from")
    press(page, "Upload")
    expect(page.locator("h1")).to_have_text("other@1")
    assert "options" not in api.get("/datasets/other")

    page.go_back()
    drop(page, {"corrected.csv": file.replace("1 kg", "2 kg")})
    press(page, "Use the name and options of measured@1")
    press(page, "Upload")
    expect(page.locator("h1")).to_have_text("measured@3")
    assert api.get("/datasets/measured")["options"] == api.get("/datasets/measured@2")["options"]


def test_a_file_named_in_cyrillic_gets_a_name(page):
    page.goto("/")
    drop(page, {"Продажи 2024.csv": "x\n1\n2\n"})
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("Prodazhi-2024@1")


def test_errors_name_the_forms_fields_and_leave_the_users_words_alone(page, api, complaints):
    alert = page.get_by_role("alert")
    page.goto("/")
    drop(page, {"empty.csv": ""})
    press(page, "Upload")
    expect(alert).to_have_text("The file is empty.")
    drop(page, {"points.csv": "x;y\n1.200;a\n2.300;b\n"})
    press(page, "Upload")
    expect(alert).to_contain_text("Upload with “Decimal mark” set to “.” or “Decimal mark” set to “,”")

    api.upload(patients().rename(columns={"kind": "name"}), name="worded")
    page.goto("/ui/datasets/worded")
    page.get_by_label("Column to predict").select_option(label="name (2 values)")
    page.get_by_label("Folds").fill("99999999")
    press(page, "Cross-validate")
    expect(alert).to_contain_text("“Folds” must be at most")
    page.get_by_label("Folds").fill("")
    page.get_by_text("other options").click()
    page.get_by_label("Positive class").fill("exclude")
    press(page, "Cross-validate")
    expect(alert).to_contain_text(re.compile('“Positive class” is "exclude"'))
    api.upload(patients(names=("dataset", "name", "exclude")), name="classed")
    page.goto("/ui/datasets/classed")
    page.get_by_label("Column to predict").select_option(label="kind (3 values)")
    page.get_by_text("other options").click()
    page.get_by_label("Positive class").fill("name")
    press(page, "Train")
    expect(alert).to_contain_text('"dataset", "exclude", "name"')
    choose(page, "File of new rows", "other.csv", "1,2,3\n4,5,6\n")
    press(page, "Append")
    expect(page.locator("[data-action=append] > [role=alert]")).to_contain_text("with “Columns”.")
    excuse(complaints, "422")


def test_reports_the_card_and_the_docs_lead_back(page, api):
    api.post("/models", name="linked", dataset="patients", **BAYES)
    test = api.post("/evaluations/test", model="linked", dataset="patients")["id"]
    check = api.post("/drift-checks", model="linked", dataset="patients")["id"]
    for path, heading in (
        (f"/evaluations/{test}/report", "Test of linked@1"),
        (f"/drift-checks/{check}/report", "linked@1 live"),
        ("/models/linked/card", "linked@1 live"),
        ("/docs", "From a file to a classifier"),
    ):
        page.goto(path)
        page.get_by_role("link", name="Back to the console").click()
        expect(page.locator("h1")).to_have_text(heading)


def test_the_docs_download_a_csv_on_their_own_defaults(page):
    page.goto("/docs")
    operation = page.locator("#operations-datasets-get_dataset_rows")
    operation.get_by_role("button").first.click()
    operation.locator("[data-param-name=ref] input").fill("patients")
    operation.locator("[data-param-name=format] select").select_option("csv")
    with page.expect_response("**/rows?*") as answered:
        operation.get_by_role("button", name="Execute").click()
    assert len(answered.value.text().splitlines()) == 201


def test_a_phone_shows_a_comparisons_test_and_a_drift_tables_auc(new_page, api):
    first, second = (
        api.post("/evaluations/cross-validation", dataset="patients", **BAYES, **recipe)["id"]
        for recipe in ({}, {"exclude": ["a"]})
    )
    api.post("/models", name="pocket", dataset="patients", **BAYES)
    days = np.repeat(["2026-01-05", "2026-01-06"], 300)
    dated = api.upload(changed_world(600, seed=5).assign(day=days))["id"]
    check = api.post("/drift-checks", model="pocket", dataset=dated, time_column="day", period="day")["id"]
    page = new_page(base_url=str(api.http.base_url), viewport={"width": 360, "height": 740})
    page.goto(f"/ui/evaluations/{first}/compare?other={second}")
    low, high = api.get(f"/evaluations/{first}/compare/{second}")["differences"]["auc"]["interval"]
    shown = row(page, "Metrics", "AUC").inner_text()
    assert re.search(r"p [=<] 0\.\d+", shown)
    assert f"{low:.3f} to {high:.3f}" in shown
    assert page.get_by_role("region", name="Metrics").evaluate("box => box.scrollWidth <= box.clientWidth")
    page.goto(f"/drift-checks/{check}/report")
    assert page.locator("#periods .scroll").evaluate("box => box.scrollWidth <= box.clientWidth")


def test_running_cross_validations_are_told_apart_by_their_recipes(page, api):
    endless = {"dataset": "patients", "target": "kind", "resampling": {"method": "kfold", "repeats": 100}}
    jobs = [
        api.http.post("/evaluations/cross-validation?wait=0", content=json.dumps(endless | own)).json()["id"]
        for own in ({}, {"algorithm": "naive_bayes", "exclude": ["a"]})
    ]
    page.goto("/")
    expect(page.locator(".job .note")).to_have_text(
        ["Naive Bayes, without a, 10 folds (repeats 100)", "10 folds (repeats 100)"]
    )
    for job in reversed(jobs):
        api.post(f"/jobs/{job}/cancel")
