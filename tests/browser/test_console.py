"""The console as a person uses it."""

import json
import os
import random
import re
import subprocess

import pytest
from playwright.sync_api import expect

from oddsmith.service.shipped import shipped
from tests.browser.gestures import drop, excuse, follow, predict, press
from tests.pages import hostile
from tests.service import eventually, serve

pytestmark = pytest.mark.slow

KEY = "a-full-key"
MESSAGES = shipped("examples") / "messages.csv"


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    url = f"sqlite:///{tmp_path_factory.mktemp('console')}/oddsmith.db"
    with serve(url, "--demo", "--job-workers", "1") as service:
        yield service


@pytest.fixture
def page(new_page, api):
    return new_page(base_url=str(api.http.base_url))


def run_curl(page, action, folder, **variables):
    """What a shell answers when it is given the command that an action shows."""
    command = page.locator(f"[data-action={action}] > .curl pre").inner_text()
    variables |= {"PATH": os.environ["PATH"]}
    ran = subprocess.run(["sh"], input=command.encode(), cwd=folder, env=variables, capture_output=True)
    assert ran.returncode == 0, ran.stderr
    reply = json.loads(ran.stdout)
    if "progress" in reply:  # a job that outlasted the wait
        made = eventually(lambda: page.request.get(f"/jobs/{reply['id']}").json()["result"])
        return page.request.get(made).json()
    return reply


def test_from_a_file_to_a_report(page, api):
    page.goto("/")
    drop(page, {"Text messages.csv": MESSAGES.read_text()})
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("Text-messages@1")
    expect(page.locator(".facts")).to_contain_text("comma")
    dataset_page = page.url

    for version, algorithm in enumerate(("Naive Bayes", "Logistic regression"), start=1):
        page.goto(dataset_page)
        page.get_by_label("Column to predict").select_option(label="label (2 values)")
        page.get_by_label("Algorithm").select_option(label=algorithm)
        page.get_by_label("Folds").fill("3")
        page.get_by_label("Folds").press("Enter")
        expect(page.locator("h1")).to_have_text(f"{algorithm}, cross-validated")
        page.goto(dataset_page)
        page.get_by_label("Algorithm").select_option(label=algorithm)
        press(page, "Train")
        expect(page.locator("h1")).to_have_text(f"Text-messages@{version} live")

    page.get_by_role("textbox", name="text").fill("You have won a prize")
    (prediction,) = predict(page).json()["predictions"]
    expect(page.locator(".verdict")).to_have_text("spam")
    strongest = prediction["explanation"]["contributions"][0]
    expect(page.locator("#reasons tr").first).to_have_text(
        f"text: {strongest['value']}{strongest['log_odds']:+.2f}"
    )

    follow(page, "Versions and history")
    page.get_by_role("rowheader").get_by_role("link", name="Text-messages@1").click()
    press(page, "Make it live")
    expect(page.locator("h1")).to_have_text("Text-messages@1 live")
    assert api.get("/models/Text-messages")["algorithm"] == "naive_bayes"

    page.get_by_label("Test dataset").fill("messages")
    press(page, "Test")
    expect(page.locator("h1")).to_have_text("Test of Text-messages@1")

    page.goto(dataset_page)
    page.get_by_role("link", name="Logistic regression, cross-validated").click()
    press(page, "Compare")
    expect(page.locator("figure").first).to_contain_text("A: Logistic regression")
    expect(page.locator("figure").first).to_contain_text("B: Naive Bayes")
    expect(page.get_by_role("region", name="Metrics")).to_contain_text("Corrected t")

    page.get_by_role("link", name="Naive Bayes, cross-validated").click()
    page.get_by_role("link", name="Open the report").click()
    expect(page).to_have_url(re.compile(r"/evaluations/ev_\w+/report"))
    expect(page.get_by_role("slider")).to_be_visible()


def test_the_bar_moves_and_cancel_stops_the_job(page, api):
    draw = random.Random(0)
    columns = {f"x{place}": [draw.random() for _ in range(2000)] for place in range(5)}
    api.upload(columns | {"label": draw.choices("abc", k=2000)}, name="slow")
    page.goto("/ui/datasets/slow")
    page.get_by_text("other options").click()
    page.get_by_label("More of the recipe").fill('{"resampling": {"method": "kfold", "repeats": 100}}')
    press(page, "Cross-validate")
    expect(page.get_by_role("progressbar")).to_have_attribute("value", re.compile(r"0\.\d+"))
    job = api.get("/jobs")["items"][0]["id"]
    expect(page.locator(".job:visible .curl")).to_contain_text(f"/jobs/{job}/cancel")

    elsewhere = page.context.new_page()
    elsewhere.goto("/")
    expect(elsewhere.get_by_role("progressbar")).to_have_attribute("value", re.compile(r"0\.\d+"))
    press(page, "Cancel")
    expect(page.get_by_role("alert")).to_have_text("Cancelled. Nothing was kept.")
    expect(page.get_by_role("button", name="Cross-validate")).to_be_focused()
    expect(elsewhere.get_by_role("region", name="Running jobs")).to_contain_text("Cancelled")
    assert api.get(f"/jobs/{job}")["status"] == "cancelled"


def test_a_refusal_is_shown_beside_its_button_and_can_be_put_right(page, api, complaints):
    page.goto("/")
    drop(page, {"bad.csv": 'a,b\n1,2\n3,"4\n'})
    press(page, "Upload")
    expect(page.get_by_role("alert")).to_contain_text("line 3")

    page.goto("/ui/datasets/messages")
    page.get_by_text("other options").click()
    page.get_by_label("More of the recipe").fill("{alpha")
    press(page, "Train")
    expect(page.get_by_role("alert")).to_contain_text("is not JSON")
    page.get_by_label("More of the recipe").fill('{"alfa": 2}')
    press(page, "Train")
    expect(page.get_by_role("alert")).to_contain_text('"alfa"')
    excuse(complaints, "422")
    page.get_by_label("More of the recipe").fill('{"alpha": 2, "algorithm": "naive_bayes"}')
    press(page, "Train")
    expect(page.locator("h1")).to_have_text("messages@1 live")
    assert api.get("/models/messages")["recipe"]["alpha"] == 2


def test_hostile_text_stays_text_on_the_page_and_in_the_shell(page, api, tmp_path):
    file = tmp_path / "-<img src=x> '$(touch ran)';`touch ran`.json"
    file.write_text(json.dumps(hostile.ROWS))
    page.goto("/")
    page.get_by_label("Drop a file").set_input_files(file)
    expect(page.locator(".drop strong")).to_have_text(file.name)
    expect(page.get_by_label("Name", exact=True)).not_to_be_empty()
    assert [column["name"] for column in run_curl(page, "upload", tmp_path)["columns"]] == list(
        hostile.ROWS[0]
    )
    press(page, "Upload")

    page.get_by_label("Column to predict").select_option(label=f"{hostile.TARGET} (2 values)")
    page.get_by_label("Algorithm").select_option(label="Naive Bayes")
    page.get_by_text("other options").click()
    page.get_by_label(hostile.SHELL, exact=True).check()
    trained = run_curl(page, "train", tmp_path)
    assert [feature["name"] for feature in trained["features"]] == [
        hostile.MARKUP,
        hostile.REVERSING,
        "__proto__",
    ]
    evaluated = run_curl(page, "crossValidate", tmp_path)
    press(page, "Train")

    answered = predict(page)
    assert answered.request.post_data_json["rows"] == [
        {feature["name"]: hostile.ROWS[0][feature["name"]] for feature in trained["features"]}
    ]
    assert run_curl(page, "predict", tmp_path) == answered.json()
    expect(page.locator(".verdict")).to_have_text(hostile.CLASSES[0])
    assert page.locator("img, [onload]").count() == 0
    page.goto(f"/ui/models/{trained['id']}")
    assert run_curl(page, "promote", tmp_path)["id"] == trained["id"]

    page.goto(f"/ui/evaluations/{evaluated['id']}")
    expect(page.locator("figure").first).to_contain_text(evaluated["positive_class"])
    assert list(tmp_path.iterdir()) == [file]


def test_a_row_too_long_for_an_argument_still_runs_in_a_shell(page, api, tmp_path):
    columns = {f"{'$(long) ' * 30}{place}": [place, 1, 2, 4] for place in range(600)}
    dataset = api.upload(columns | {"label": list("abab")})["id"]
    model = api.post("/models", dataset=dataset, target="label", algorithm="naive_bayes")["id"]
    page.goto(f"/ui/models/{model}")
    answered = predict(page)
    assert len(answered.request.post_data) > 128 * 1024
    assert run_curl(page, "predict", tmp_path) == answered.json()


def test_the_policy_stops_a_script_that_is_not_ours(page, complaints):
    def tamper(route):
        reply = route.fetch()
        route.fulfill(response=reply, body=reply.text() + "<script>document.title = 'ran'</script>")

    page.route("**/ui/jobs", tamper)
    page.goto("/ui/jobs")
    assert page.title() == "Jobs · Oddsmith"
    excuse(complaints, "Content Security Policy")


def test_a_key_is_asked_for_once_and_never_shown(new_page, tmp_path):
    with serve(f"sqlite:///{tmp_path}/oddsmith.db", "--job-workers", "1", api_keys=KEY) as api:
        page = new_page(base_url=str(api.http.base_url), http_credentials={"username": "", "password": KEY})
        page.goto("/")
        page.get_by_label("Drop a file").set_input_files(MESSAGES)
        expect(page.get_by_label("Name", exact=True)).to_have_value("messages")
        assert KEY not in page.content()
        assert run_curl(page, "upload", MESSAGES.parent)["status"] == 401
        assert run_curl(page, "upload", MESSAGES.parent, ODDSMITH_KEY=KEY)["version"] == 1
        press(page, "Upload")
        expect(page.locator("h1")).to_have_text("messages@2")
        page.get_by_label("Algorithm").select_option(label="Naive Bayes")
        press(page, "Train")
        assert predict(page).ok


def test_every_page_fits_a_phone_and_labels_its_controls(new_page, api):
    name, labels = "n" * 128, ["W" * 300, "M" * 300]
    rows = {"T" * 300: labels * 10, "F" * 300: ["L" * 300, "K" * 300] * 10}
    recipe = {"dataset": api.upload(rows, name=name)["id"], "target": "T" * 300, "algorithm": "naive_bayes"}
    api.post("/models", name=name, **recipe)
    for part in ("recording", "monitor"):
        api.finish(api.http.put(f"/models/{name}/{part}", json={}))
    made = api.post("/evaluations/cross-validation", **recipe)["id"]
    page = new_page(
        base_url=str(api.http.base_url), viewport={"width": 360, "height": 640}, color_scheme="dark"
    )
    for path in (
        "/",
        *(f"/ui/{kind}" for kind in ("datasets", "models", "evaluations", "jobs")),
        f"/ui/jobs/{api.get('/jobs')['items'][0]['id']}",
        f"/ui/datasets/{name}",
        f"/ui/evaluations/{made}",
        f"/ui/evaluations/{made}/compare?other={made}",
        f"/ui/datasets/{name}/delete",
        *(f"/ui/models/{name}{tab}" for tab in ("/use", "/upkeep", "/history", "/delete", "")),
    ):
        page.goto(path)
        if path == f"/ui/models/{name}":
            predict(page)
            expect(page.locator(".verdict")).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path
        controls = page.locator("input:not([type=hidden]), select, textarea")
        assert controls.evaluate_all("all => all.every(each => each.labels.length || each.ariaLabel)"), path


def test_try_it_out_works_in_the_docs(page):
    page.goto("/docs")
    operation = page.locator("#operations-predictions-predict")
    operation.get_by_role("button").first.click()
    operation.get_by_role("button", name="Execute").click()
    expect(operation.locator(".live-responses-table")).to_contain_text('"label": "spam"')


def test_a_pair_in_an_explanation_names_both_columns(api, page):
    rows = [
        {"y": "ab"[row % 2 ^ row // 2 % 2], "p": "uv"[row % 2], "q": "st"[row // 2 % 2]} for row in range(80)
    ]
    recipe = {"target": "y", "algorithm": "logistic_regression", "interactions": [["p", "q"]]}
    model = api.post("/models", dataset=api.upload(rows)["id"], **recipe)["id"]
    page.goto(f"/ui/models/{model}")
    predict(page)
    expect(page.locator("#reasons tr").first).to_contain_text("p: u \N{MULTIPLICATION SIGN} q: s")


def test_a_models_page_records_and_checks_for_drift(page, api):
    api.post("/models", name="deployed", dataset="messages", target="label", algorithm="naive_bayes")
    page.goto("/ui/models/deployed/upkeep")
    page.get_by_label("Column that holds each row").fill("ref")
    press(page, "Start recording")
    expect(page.get_by_text("Change the recording")).to_be_visible()
    api.post("/models/deployed/predict", rows=[{"ref": n, "text": "wholly novel words"} for n in range(200)])
    api.post("/models/deployed/outcomes", rows=[{"id": 1, "label": "spam"}])
    assert api.get("/models/deployed/recording")["row_count"] == 200
    page.reload()
    expect(page.locator("svg.chart", has_text="with an outcome")).to_be_visible()
    press(page, "Check for drift")
    expect(page.locator(".lead")).to_contain_text("The rows have drifted")
    page.goto("/ui/models/deployed/upkeep")
    expect(page.get_by_role("region", name="Drift checks")).to_contain_text(
        re.compile(r"200 rows from [\d-]+, by day, against the dataset messages@1.*Drifted", re.DOTALL)
    )
    page.get_by_text("Make a dataset of the traffic").click()
    press(page, "Make the dataset")
    expect(page.locator("h1")).to_have_text("deployed-traffic@1")
    page.go_back()
    page.get_by_text("Stop recording").click()
    api.post("/models/deployed/predict", rows=[{"text": "one more"}])
    press(page, "Stop and erase")
    expect(page.get_by_role("alertdialog")).to_contain_text("201 predictions and 1 outcome at once")
    press(page, "Erase them")
    expect(page.get_by_role("button", name="Start recording")).to_be_visible()
