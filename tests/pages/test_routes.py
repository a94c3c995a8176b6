"""The console over HTTP: what its pages say, and where they lead."""

import ast
import random
import re
from pathlib import Path
from urllib.parse import urldefrag, urljoin

import pytest

import oddsmith
from tests.pages import hostile
from tests.pages.reading import Page, visit
from tests.service import serve

LOANS = {"risk": ["bad", "good", "good"] * 10, "debt": [row % 7 + 4 * (row % 3 == 0) for row in range(30)]}
RECIPE = {"target": "risk", "algorithm": "naive_bayes"}


def test_every_link_leads_somewhere_and_an_empty_store_says_how_to_begin(database_url):
    with serve(database_url, "--job-workers", "1") as api:
        assert "No datasets yet. Upload a table to begin." in visit(api, "/").text
        for kind in ("datasets", "models", "evaluations", "jobs"):
            assert f"No {kind}" in visit(api, f"/ui/{kind}").text

        dataset = api.upload(LOANS, name="loans")
        made = [
            dataset,
            api.post("/models", name="risk", dataset="loans", **RECIPE),
            api.post("/models", dataset="loans", **RECIPE),
            api.post("/evaluations/cross-validation", dataset="loans", **RECIPE),
            api.post("/evaluations/test", dataset="loans", model="risk"),
        ]
        seen, waiting = set(), {"/"}
        while waiting:
            seen.add(path := waiting.pop())
            reply = api.http.get(path)
            assert reply.is_success, path
            if path == "/" or path.startswith("/ui/"):
                links = (urldefrag(urljoin(path, link)).url for link in Page(reply).links)
                waiting |= {link for link in links if "row=" not in link} - seen
        assert all(path.startswith("/") and not path.startswith("//") for path in seen)
        assert {each["id"] for each in made + api.get("/jobs")["items"]} <= {
            p.rpartition("/")[2] for p in seen
        }


def test_a_models_page_says_what_its_splits_obeyed(api):
    visits = LOANS | {"customer_id": [f"C{row // 3}" for row in range(30)]}
    dataset = api.upload(visits)["id"]
    for recipe, is_grouped in (({}, True), ({"group_column": False}, False)):
        model = api.post("/models", dataset=dataset, duplicates="together", **RECIPE, **recipe)
        text = visit(api, f"/ui/models/{model['id']}").text
        assert ("Grouped by" in text) == is_grouped
        assert "kept in one fold" in text


def test_the_first_page_lists_only_the_jobs_that_go_on(database_url):
    with serve(database_url, "--job-workers", "0") as api:
        waiting, cancelled = (api.http.post("/datasets?wait=0", content="a\n1\n").json()["id"] for _ in "12")
        api.post(f"/jobs/{cancelled}/cancel")
        assert [link for link in visit(api, "/").links if "job_" in link] == [f"/ui/jobs/{waiting}"]
        assert visit(api, "/ui/jobs").column("Jobs", 1) == ["Cancelled", "Queued"]
        assert "It was cancelled" in visit(api, f"/ui/jobs/{cancelled}").text


def test_a_failed_job_says_why(api):
    refused = api.http.post("/models", json={"dataset": "messages", "target": "nothing"})
    assert refused.json()["detail"] in visit(api, f"/ui{refused.headers['location']}").text


def test_a_dataset_shows_how_it_was_read(api):
    dataset = api.upload(b"price;colour\n1,5;Red\n2,5;red\n;blue\n4,0;red\n")
    page = visit(api, f"/ui/datasets/{dataset['id']}")
    assert "Delimitersemicolon" in page.text
    assert "Decimalcomma" in page.text
    assert page.column("Columns", 1) == ["number", "category"]
    assert page.column("First rows") == ["1.5", "2.5", "missing", "4"]
    assert (
        "To keep them apart, read the file again with “Case sensitive” set to true, in every column."
        in page.text
    )


def test_a_name_is_one_line_and_its_versions_come_by_pages(api):
    api.upload(LOANS, name="paged_loans")
    api.upload(LOANS, name="paged_loans")
    api.post("/models", name="paged", dataset="paged_loans", **RECIPE)
    for _ in range(9):
        api.post("/models/paged/update", decision=None, promote=False)
    assert visit(api, "/ui/datasets", find="PAGED_").column("Datasets") == ["paged_loans@2"]
    assert visit(api, "/ui/models", find="paged").column("Models") == ["paged@1 live"]
    assert "No name holds" in visit(api, "/ui/models", find="%\0").text

    newest, oldest = (visit(api, "/ui/models/paged@5/history", versions=number) for number in (1, 2))
    assert newest.column("Models") == [f"paged@{version}" for version in range(10, 2, -1)]
    assert "?versions=2#versions" in newest.links
    assert oldest.column("Models") == ["paged@2", "paged@1 live"]


def test_what_was_made_from_the_deleted_keeps_its_page(api):
    dataset = api.upload(LOANS)["id"]
    parent = api.post("/models", dataset=dataset, **RECIPE)["id"]
    kept = api.post("/models", dataset=dataset, target="risk", algorithm="logistic_regression")["id"]
    child = api.post(f"/models/{parent}/update", decision=None)["id"]
    first, second = (api.post("/evaluations/test", dataset=dataset, model=m)["id"] for m in (parent, kept))
    for path in (f"/datasets/{dataset}", f"/models/{parent}"):
        assert api.http.delete(path).is_success
        assert "may have been deleted" in visit(api, f"/ui{path}", 404).text

    assert "a change to a deleted model" in visit(api, f"/ui/models/{child}").text
    assert "debt Strength" in visit(api, f"/ui/models/{kept}").text
    (line,) = visit(api, f"/ui/models/{kept}").column("Evaluations")
    assert line == f"Test of {kept} risk in a deleted dataset"
    for path in ("/", f"/ui/evaluations/{first}", f"/ui/evaluations/{first}/compare?other={second}"):
        page = visit(api, path)
        assert "Test of a deleted model" in page.text
        assert "a deleted dataset" in page.text
        assert not [link for link in page.links if dataset in link or parent in link]


def test_an_imported_model_has_a_page(api):
    imported = api.finish(api.http.post("/models/import", json=api.get("/models/spam-demo/export")))
    assert "Made froman import" in visit(api, f"/ui/models/{imported['id']}").text


@pytest.mark.slow
@pytest.mark.sqlite_only
def test_ten_thousand_columns_and_twenty_classes_come_a_few_at_a_time(api):
    draw = random.Random(0)
    columns = {f"gene_{place}": draw.choices(range(9), k=40) for place in range(10_000)}
    dataset = api.upload(columns | {"kind": [f"kind {row % 20}" for row in range(40)]})["id"]
    model = api.post("/models", dataset=dataset, target="kind", algorithm="naive_bayes")["id"]
    page = visit(api, f"/ui/datasets/{dataset}", find="Gene_999", columns=1)
    assert page.column("Columns") == ["gene_999", *(f"gene_{place}" for place in range(9990, 10_000))]
    page = visit(api, f"/ui/models/{model}")
    assert "Page 1 of 1,667" in page.text
    assert len(page.elements) < 1000
    for path in (f"/datasets/{dataset}", f"/models/{model}"):
        api.http.delete(path)


def test_evaluations_and_versions_say_how_they_differ(api):
    dataset = api.upload(LOANS | {"age": range(30), "rent": [row % 4 for row in range(30)]})["id"]
    for own in ({}, {"alpha": 3}, {"exclude": ["age"]}):
        api.post("/models", name="variants", dataset=dataset, **RECIPE, **own)
    assert visit(api, "/ui/models/variants/history").column("Models") == [
        "variants@3 live without age, alpha 1",
        "variants@2 alpha 3",
        "variants@1 alpha 1",
    ]
    for own in ({}, {"resampling": {"method": "kfold", "folds": 3, "seed": 1}}, {"by": ["rent"]}):
        api.post("/evaluations/cross-validation", dataset=dataset, **RECIPE, **own)
    lines = visit(api, f"/ui/datasets/{dataset}").column("Evaluations")
    assert [line.partition(f"{dataset} ")[2] for line in lines] == [
        "10 folds, segments by rent",
        "3 folds (seed 1)",
        "10 folds",
    ]


@pytest.mark.parametrize("algorithm", ["naive_bayes", "logistic_regression"])
def test_a_model_of_characters_shows_whole_words(api, algorithm):
    texts = ["My order, please!", "the order is late", "A refund, please", "is the refund late?"] * 5
    dataset = api.upload({"text": texts, "y": ["ship", "ship", "pay", "pay"] * 5}, types="text:text")["id"]
    families = {"text": {"family": "multinomial", "tokens": "characters", "ngrams": [3, 3]}}
    model = api.post("/models", dataset=dataset, target="y", algorithm=algorithm, families=families)["id"]
    page = visit(api, f"/ui/models/{model}")
    assert "pay refund" in page.text
    assert "ship order" in page.text
    assert "rde" not in page.text.split()
    api.http.delete(f"/datasets/{dataset}")
    text = visit(api, f"/ui/models/{model}").text
    assert "pay refund" not in text
    assert "could only be found in its dataset, which is gone" in text


@pytest.mark.parametrize(
    ("file", "name"),
    [
        ("Text messages.csv.gz", "Text-messages"),
        ("Müller's Größen.xlsx", "Mullers-Grossen"),
        ("import.csv", "data-import"),
        ("ds_1.csv", "data-ds_1"),
        ("???.csv", "data"),
    ],
)
def test_every_file_gets_a_name(api, file, name):
    assert api.get("/ui/name", file=file) == {"name": name}


def series_of(page):
    return sum(attributes.get("class") == "series" for _, attributes in page.elements)


def test_a_comparison_gives_the_tests_of_the_api_and_overlays_the_curves(api):
    plain, smoothed = (
        api.post("/evaluations/cross-validation", dataset="messages", target="label", **recipe)["id"]
        for recipe in ({"algorithm": "naive_bayes"}, {"algorithm": "naive_bayes", "alpha": 500})
    )
    difference = api.get(f"/evaluations/{plain}/compare/{smoothed}")["differences"]["log_loss"]
    assert difference["value"] < 0
    assert difference["p_value"] < 0.05
    for first, second, sign, better in ((plain, smoothed, 1, "A"), (smoothed, plain, -1, "B")):
        page = visit(api, f"/ui/evaluations/{first}/compare", other=second)
        assert float(page.column("Metrics", 3)[2]) == pytest.approx(sign * difference["value"], abs=1e-3)
        assert page.column("Metrics", 7)[2].split()[0] == better
        assert page.column("Differences") == ["alpha"]
        assert "alpha 500" in page.text
        assert "500" in page.column("Differences", 1) + page.column("Differences", 2)
        assert series_of(page) == 3 * 2


def test_what_cannot_be_tested_is_still_shown_side_by_side(api):
    dataset = api.upload(LOANS | {"said": LOANS["risk"][::-1]})["id"]
    folds = api.post("/evaluations/cross-validation", dataset=dataset, **RECIPE)["id"]
    scores, labels = (
        api.post("/evaluations/predictions", dataset=dataset, target="risk", **output)["id"]
        for output in ({"score": "debt"}, {"predicted": "said"})
    )
    page = visit(api, f"/ui/evaluations/{folds}/compare", other=scores)
    assert api.http.get(f"/evaluations/{folds}/compare/{scores}").json()["detail"] in page.text
    assert series_of(page) == 2 + 2 + 1  # a score has no reliability
    assert series_of(visit(api, f"/ui/evaluations/{labels}")) == 0
    assert "no curves to draw" in visit(api, f"/ui/evaluations/{labels}/compare", other=labels).text


def test_with_many_classes_one_is_compared_at_a_time(api):
    dataset = api.upload({"risk": [f"grade {row % 20:02}" for row in range(200)], "debt": range(200)})["id"]
    made = api.post("/evaluations/cross-validation", dataset=dataset, **RECIPE)["id"]
    page = visit(api, f"/ui/evaluations/{made}/compare", other=made, **{"class": 17})
    assert "Curves of the class grade 17" in page.text
    assert series_of(page) == 3 * 2


def test_users_text_adds_nothing_to_any_page(api):
    dataset = api.upload(hostile.ROWS)["id"]
    recipe = {"dataset": dataset, "target": hostile.TARGET, "algorithm": "naive_bayes"}
    model = api.post("/models", **recipe)["id"]
    made = api.post("/evaluations/cross-validation", **recipe)["id"]
    pages = [
        visit(api, "/"),
        visit(api, f"/ui/datasets/{dataset}"),
        visit(api, f"/ui/datasets/{dataset}", find=f'">{hostile.MARKUP}'),
        visit(api, f"/ui/models/{model}", anything=f'">{hostile.MARKUP}'),
        *(visit(api, f"/ui/models/{model}/{tab}") for tab in ("use", "upkeep", "history")),
        visit(api, f"/ui/datasets/{dataset}/delete"),
        visit(api, "/ui/jobs"),
        visit(api, f"/ui/evaluations/{made}"),
        visit(api, f"/ui/evaluations/{made}/compare", other=made),
        visit(api, f"/ui/{hostile.TARGET.replace(chr(34), '')}", 404),
    ]
    for page in pages:
        tags = [tag for tag, _ in page.elements]
        assert "<img src=x>" in page.text
        assert (tags.count("script"), tags.count("img")) == (1, 0)
        assert not [name for _, attributes in page.elements for name in attributes if name.startswith("on")]
        assert "\u202e" not in page.text


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("/ui/nothing/at/all", 404, "There is no page"),
        ("/ui/models/nothing", 404, 'There is no model "nothing"'),
        ("/ui/jobs/%00", 404, "There is no job"),
        ("/ui/datasets?page=0", 422, 'option "page"'),
        ("/ui/evaluations/any/compare", 422, 'option "other"'),
        ("/ui/models?page=999999999", 200, "Page 999,999,999 of"),
        ("/ui/datasets/messages?columns=9", 200, "No such column"),
        ("/ui/models/spam-demo?row=401", 200, "This is row 1 of"),
    ],
)
def test_a_wrong_address_gets_a_page_that_says_so(api, path, status, words):
    assert words in visit(api, path, status).text


@pytest.mark.parametrize("path", ["/", "/ui/nothing"])
def test_the_policy_allows_only_our_own_script_and_no_framing(api, path):
    directives = api.http.get(path).headers["content-security-policy"].split("; ")
    policy = dict(directive.split(" ", 1) for directive in directives)
    assert policy["default-src"] == policy["frame-ancestors"] == policy["base-uri"] == "'none'"
    assert policy["connect-src"] == policy["form-action"] == "'self'"
    for inline in ("script-src", "style-src"):
        assert all(source.startswith("'sha256-") for source in policy[inline].split())


def test_each_advice_that_the_console_rewords_is_still_given_by_the_server():
    source = Path(oddsmith.__file__).parent
    messages = ["The body: a fault"]  # which `validation.py` puts together
    for node in (node for path in source.glob("**/*.py") for node in ast.walk(ast.parse(path.read_text()))):
        parts = node.values if isinstance(node, ast.JoinedStr) else [node]
        messages.append("".join(str(each.value) if isinstance(each, ast.Constant) else "x" for each in parts))
    script = (source / "service/pages/templates/messages.js").read_text()
    patterns, said = re.findall(r"^  \[/(.*?)/, ", script, re.MULTILINE), set(messages)
    assert len(patterns) > 15
    assert [each for each in patterns if not any(re.search(each, message) for message in said)] == []


def test_pages_are_no_part_of_the_api(api):
    assert not [path for path in api.get("/openapi.json")["paths"] if path == "/" or path.startswith("/ui")]
    assert api.http.get("/ui/").headers["location"] == "/"
