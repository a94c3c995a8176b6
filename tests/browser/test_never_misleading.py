"""Where the console could give a wrong idea, or leave a person stuck."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser.gestures import drop, excuse, predict, press, row
from tests.browser.reading import CORNER_IS_ON_TOP
from tests.embedding.encoders import tickets, tiny_encoder
from tests.evaluations.variety import evaluation_of, patients, validated
from tests.service import serve

pytestmark = pytest.mark.slow

BAYES = {"target": "kind", "algorithm": "naive_bayes"}
PHONE = {"width": 360, "height": 740}


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    folder = tmp_path_factory.mktemp("console")
    with serve(
        f"sqlite:///{folder}/oddsmith.db", "--job-workers", "1", "--encoder", tiny_encoder(folder / "tiny")
    ) as service:
        service.upload(patients(), name="patients")
        yield service


@pytest.fixture
def page(new_page, api):
    return new_page(base_url=str(api.http.base_url))


def cross_validate(api, **recipe):
    return api.post("/evaluations/cross-validation", **{"dataset": "patients"} | BAYES | recipe)["id"]


def test_mean_losses_under_different_costs_have_no_winner(page, api):
    cheap, dear = (
        cross_validate(
            api, decision={"rule": "min_loss", "loss": {"ill": {"well": cost}}, "default_loss": cost}
        )
        for cost in (1, 10)
    )
    page.goto(f"/ui/evaluations/{dear}/compare?other={cheap}")
    expect(row(page, "Metrics", "Mean loss")).to_contain_text("No winner")
    expect(row(page, "Metrics", "Mean loss")).not_to_contain_text(re.compile(r"\b[AB]\b"))


def test_accuracies_of_different_rows_have_no_winner(page, api):
    unsure = {"rule": "min_confidence", "confidence": 0.95}
    page.goto(f"/ui/evaluations/{cross_validate(api)}/compare?other={cross_validate(api, decision=unsure)}")
    expect(row(page, "Metrics", "Accuracy")).to_contain_text("No winner")
    expect(page.locator("main")).to_contain_text("counts a row that was handed off as a mistake")


def test_tests_are_told_apart_and_promoting_names_the_rule_that_would_serve(page, api):
    for threshold in (0.15, 0.2):
        rule = {"rule": "threshold", "threshold": threshold}
        api.post("/models", name="ruled", dataset="patients", decision=rule, **BAYES)
    test = {"model": "ruled@1", "dataset": "patients"}
    own = api.post("/evaluations/test", gate={"min": {"auc": 0.9999}}, **test)["id"]
    costs = {"rule": "min_loss", "loss": {"ill": {"well": 7}}, "default_loss": 1}
    priced = api.post("/evaluations/test", decision=costs, **test)["id"]
    page.goto("/ui/models/ruled@1")
    expect(row(page, "Evaluations", "threshold 0.15")).to_contain_text("gate failed")
    page.goto(f"/ui/evaluations/{priced}")
    expect(page.locator("main")).to_contain_text("Giving “well” to a row of “ill” costs 7.")
    expect(page.locator(".headline")).to_contain_text("Mean loss")
    page.goto(f"/ui/evaluations/{own}/compare?other={priced}")
    expect(page.get_by_label("B", exact=True)).to_contain_text(re.compile("its own rule.*reaches 15%"))
    expect(page.get_by_label("A", exact=True)).not_to_contain_text("its own rule")


def test_a_hand_off_goes_live_only_if_asked(page, api):
    api.post("/models", name="careful", dataset="patients", **BAYES)
    page.goto("/ui/models/careful")
    page.get_by_text("Hand off the unsure rows").click()
    page.get_by_label("Least probability to answer").fill("0.9")
    press(page, "Make that version")
    expect(page.locator("h1")).to_have_text("careful@2")
    assert api.get("/models/careful")["version"] == 1


def test_coverage_stands_wherever_figures_leave_rows_out(page, api):
    evaluation = evaluation_of(api, "review")
    coverage, made = evaluation["metrics"]["coverage"]["value"], evaluation["id"]
    answered = f"on the {coverage:.1%} answered"
    page.goto(f"/ui/evaluations/{made}")
    expect(page.locator("main")).to_contain_text(f"{round(200 * (1 - coverage))} of 200 rows were set aside")
    expect(page.locator(".headline > div", has_text="sensitivity")).to_contain_text(answered)
    for path in ("/", f"/ui/evaluations/{made}/compare?other={made}", f"/evaluations/{made}/report"):
        page.goto(path)
        expect(page.locator("body")).to_contain_text(answered)


def test_a_prediction_names_its_rule_and_goes_stale_when_its_row_is_edited(page, api):
    model = api.post(
        "/models", dataset="patients", decision={"rule": "threshold", "threshold": 0.15}, **BAYES
    )
    page.goto(f"/ui/models/{model['id']}")
    cell = page.get_by_label("a", exact=True)
    cell.fill("0.5")
    predict(page)
    expect(page.locator("#rule")).to_have_text("“ill” is given wherever its probability reaches 15%.")
    expect(page.locator("#stale")).to_be_hidden()
    cell.fill("3")
    expect(page.locator("#stale")).to_be_visible()
    predict(page)
    expect(page.locator("#stale")).to_be_hidden()


def test_options_belong_to_one_file_and_are_shown_with_its_dataset(page, api):
    page.goto("/")
    drop(page, {"first.csv": "x\n0\n1\n"})
    page.get_by_text("If the file is read wrongly").click()
    page.get_by_label("Missing", exact=True).fill("0")
    drop(page, {"second.csv": "x\n0\n1\n"})
    expect(page.get_by_label("Missing", exact=True)).to_have_value("")
    page.get_by_label("Missing", exact=True).fill("1")
    press(page, "Upload")
    expect(page.locator("h1")).to_have_text("second@1")
    expect(page.locator(".facts > div", has_text="Missing")).to_have_text(re.compile(r"1\s+given"))
    assert api.get("/datasets/second/rows")["items"] == [{"x": 0}, {"x": None}]

    page.go_back()
    drop(page, {"third.csv": "x\n0\n1\n"})
    press(page, "Upload")
    expect(page.locator("h1")).to_have_text("third@1")
    assert "options" not in api.get("/datasets/third")


def test_two_dropped_files_are_refused(page):
    page.goto("/")
    drop(page, {"a.csv": "x\n1\n", "b.csv": "x\n2\n"})
    expect(page.get_by_role("alert")).to_contain_text("2 files were dropped")
    expect(page.get_by_role("button", name="Upload", exact=True)).to_be_hidden()


def test_a_warning_offers_its_fix_under_the_same_name_and_options(page, api):
    column, name = 'weight, "net"', "kept-name"
    file = '"weight, ""net""",n\n' + "".join(f"{row % 9} kg,{row}\n" for row in range(60))
    (warning,) = api.upload(file.encode(), name=name, missing="3")["warnings"]
    assert (warning["code"], warning["column"]) == ("unit_dropped", column)
    page.goto(f"/ui/datasets/{name}")
    expect(page.get_by_label("Warnings")).not_to_contain_text("types=")
    page.locator(".warnings").get_by_role("checkbox").check()
    press(page, "Read the file again")
    drop(page, {"export (7).csv": file})
    press(page, "Upload")
    expect(page.locator("h1")).to_have_text(f"{name}@2")
    assert [(each["type"], each["missing"]) for each in api.get(f"/datasets/{name}")["columns"]] == [
        ("category", 0),
        ("number", 1),
    ]


def test_running_jobs_are_told_apart(page, api):
    endless = {"dataset": "patients", "resampling": {"method": "kfold", "repeats": 100}}
    jobs = [
        api.http.post("/evaluations/cross-validation?wait=0", json=endless | {"target": target}).json()["id"]
        for target in ("kind", "a")
    ]
    page.goto("/")
    second = page.locator(".job", has_text="on patients, to predict a")
    second.get_by_role("button", name="Cancel").click()
    expect(second).to_contain_text("Cancelled")
    assert api.get(f"/jobs/{jobs[1]}")["status"] == "cancelled"
    assert api.get(f"/jobs/{jobs[0]}")["ended_at"] is None
    api.post(f"/jobs/{jobs[0]}/cancel")


def test_a_comparison_tells_the_recipes_apart_and_promotes(page, api):
    for alpha in (1, 7):
        api.post("/models", name="rival", dataset="patients", alpha=alpha, promote=False, **BAYES)
    first, second = (
        api.post("/evaluations/test", model=f"rival@{version}", dataset="patients")["id"]
        for version in (1, 2)
    )
    page.goto(f"/ui/evaluations/{first}/compare?other={second}")
    expect(row(page, "Differences", "alpha").get_by_role("cell")).to_have_text(["1", "7"])
    expect(page.get_by_role("link", name="rival@1", exact=True)).to_be_visible()
    press(page, "Make rival@2 live")
    expect(page.locator("h1")).to_have_text("rival@2 live")

    page.goto(f"/ui/evaluations/{cross_validate(api)}/compare?other={cross_validate(api, alpha=3)}")
    side = page.get_by_role("region", name="B", exact=True)
    side.get_by_text("Serve this recipe").click()
    side.get_by_label("Model name").fill("rival")
    press(side, "Train and make it live")
    expect(page.locator("h1")).to_have_text("rival@3 live")
    assert api.get("/models/rival")["recipe"]["alpha"] == 3


def test_the_worst_mistakes_show_their_rows(page, api):
    table = patients().assign(private="a secret")
    made = validated(api, table, exclude=["private"])["id"]
    (worst,) = api.get(f"/evaluations/{made}/predictions", order="worst", limit=1)["items"]
    page.goto(f"/evaluations/{made}/report")
    expect(page.locator("#mistakes .cells").first).to_contain_text(f"a {table.a[worst['row']]}")
    assert "a secret" not in page.content()


def test_twenty_classes_can_be_read_on_a_phone_and_keep_their_colours(new_page, api):
    names = [f"Customer support / billing / topic {k} / waiting for the customer" for k in range(20)]
    made = validated(api, patients(630, names, apart=2))["id"]
    page = new_page(viewport=PHONE)
    page.goto(f"{api.http.base_url}/evaluations/{made}/report")
    for headers in ("tbody th", "thead th span"):
        assert len(set(page.locator(f"#matrix {headers}").all_inner_texts())) == 20
    assert page.evaluate(CORNER_IS_ON_TOP)
    legends = page.locator("figure svg.chart").evaluate_all("""charts => charts.map(chart =>
        [...chart.querySelectorAll("g:has(> path[stroke-dasharray] + text)")].map(entry =>
            [entry.firstElementChild.getAttribute("stroke"), entry.textContent.match(/\\d+/)[0]]))""")
    assert len(legends[0]) == 6
    assert legends[0] == legends[1] == legends[2]


def test_what_was_deleted_keeps_its_name(page, api):
    api.upload(patients(), name="gone-rows")
    api.post("/models", name="gone-model", dataset="gone-rows", **BAYES)
    made = api.post("/evaluations/test", model="gone-model", dataset="gone-rows")
    for path in ("/datasets/gone-rows@1", "/models/gone-model@1"):
        assert api.http.delete(path).is_success
    for path in (f"/ui/evaluations/{made['id']}", f"/evaluations/{made['id']}/report"):
        page.goto(path)
        for name in ("gone-rows@1 (deleted)", "gone-model@1 (deleted)"):
            expect(page.locator("body")).to_contain_text(name)


def test_errors_are_pages(new_page, tmp_path, complaints):
    with serve(
        f"sqlite:///{tmp_path}/oddsmith.db", "--job-workers", "0", api_keys="full", predict_keys="small"
    ) as api:
        for key, path, heading in (
            ("full", "/evaluations/ev_0/report", "Nothing is here"),
            ("full", "/no/such/route", "Nothing is here"),
            ("small", "/", "This is not allowed"),
        ):
            page = new_page(
                base_url=str(api.http.base_url), http_credentials={"username": "", "password": key}
            )
            page.goto(path)
            expect(page.locator("h1")).to_have_text(heading)
    excuse(complaints, "status of 40")


def test_the_most_confused_pair_is_counted_in_both_directions(page, api):
    mistakes = [("a", "b")] * 10 + [("c", "d")] * 7 + [("d", "c")] * 8 + [("b", "b")]
    dataset = api.upload([{"actual": actual, "said": said} for actual, said in mistakes])["id"]
    made = api.post("/evaluations/predictions", dataset=dataset, target="actual", predicted="said")["id"]
    page.goto(f"/evaluations/{made}/report")
    expect(page.locator("#confusions tbody td:last-child")).to_have_text(["15", "10"])


def test_a_model_of_characters_shows_words_and_an_axis_has_one_style(page, api):
    rows = {
        "text": ["my order please", "a refund please"] * 20,
        "income": [4400 + 650 * (at // 2) ** 2 + at % 2 for at in range(40)],
        "kind": ["ship", "pay"] * 20,
    }
    families = {"text": {"family": "multinomial", "tokens": "characters", "ngrams": [3, 3]}}
    recipe = {"target": "kind", "algorithm": "logistic_regression", "families": families, "smooth": True}
    model = api.post("/models", dataset=api.upload(rows, types="text:text")["id"], **recipe)["id"]
    page.goto(f"/ui/models/{model}")
    assert (
        {"order", "refund"}
        <= set(page.locator(".words bdi").all_inner_texts())
        <= {*" ".join(rows["text"]).split()}
    )
    labels = page.locator("figure", has_text="income").locator("svg text").all_text_contents()
    large = [each for each in labels if re.fullmatch(r"[\d.]+k|\d+,\d{3}|\d{4,}", each)]
    assert len(large) > 1
    assert len({("k" in each, "," in each) for each in large}) == 1


def test_finished_evaluations_and_versions_say_how_they_differ(page, api):
    api.upload(patients(), name="twins")
    for default_loss in (1, 2):
        rule = {"rule": "min_loss", "loss": {"ill": {"well": 5}}, "default_loss": default_loss}
        api.post("/models", name="twins", dataset="twins", decision=rule, **BAYES)
        cross_validate(api, dataset="twins", alpha=default_loss)
    page.goto("/ui/datasets/twins")
    expect(row(page, "Evaluations", "alpha")).to_contain_text(["alpha 2", "alpha 1"])
    page.goto("/ui/models/twins/history")
    expect(row(page, "Models", "costs")).to_contain_text(["with costs 5 and 2", "with costs 5 and 1"])


def test_a_year_has_no_comma(page, api):
    made = api.upload({"year": list(range(2005, 2016)) * 4, "kind": ["well", "ill"] * 22})["id"]
    model = api.post("/models", dataset=made, **BAYES)["id"]
    evaluation = api.post("/evaluations/test", model=model, dataset=made, by=["year"])["id"]
    for path in (f"/ui/datasets/{made}", f"/ui/models/{model}", f"/ui/evaluations/{evaluation}"):
        page.goto(path)
        expect(page.locator("main")).to_contain_text(re.compile(r"201\d"))
        expect(page.locator("main")).not_to_contain_text(re.compile(r"2,0\d\d"))


def test_an_encoder_segments_a_hand_off_and_a_gate_have_their_forms(page, api):
    api.upload(tickets(), name="tickets", types="text:text")
    (encoder,) = (each["name"] for each in api.get("/encoders")["items"])
    page.goto("/ui/datasets/tickets")
    page.get_by_label("Algorithm").select_option(label="Logistic regression")
    page.get_by_label("Sentence encoder").select_option(index=2)
    press(page, "Train")
    expect(page.locator("h1")).to_have_text("tickets@1 live")
    assert api.get("/models/tickets")["recipe"]["encoder"] == encoder

    expect(page.locator("main")).to_contain_text("vector adds its own part")

    page.get_by_text("Hand off the unsure rows").click()
    page.get_by_label("Least probability to answer").fill("0.9")
    page.get_by_role("checkbox", name="Serve that version at once").check()
    press(page, "Make that version")
    expect(page.locator("#deciding + p")).to_contain_text("if it reaches 90%")

    page.goto("/ui/models/tickets@1")
    page.get_by_label("Test dataset").fill("tickets")
    page.get_by_label("Segments by").fill("y")
    page.get_by_text("Add a gate").click()
    page.get_by_label("Least AUC").fill("0.6")
    page.get_by_label("Promote it if it passes").check()
    press(page, "Test")
    for section in ("#gate", "#segments", "#hand-off"):
        expect(page.locator(section)).to_be_visible()
    expect(page.locator("#gate")).to_contain_text("learned")  # its test rows, so it is not promoted
    assert api.get("/models/tickets")["version"] == 2
