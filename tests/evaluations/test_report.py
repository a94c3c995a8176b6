"""The report and the pictures of curves, as they come over HTTP."""

import json
import shlex
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from oddsmith.drawing.wording import narrow_count, number, percent, shortened
from oddsmith.engine.metrics.catalogue import METRICS, TITLES
from oddsmith.service.evaluations.matrix import MatrixLayout
from tests.evaluations.asking import ask, cross_validate, decide, judge, predictions, refusal
from tests.evaluations.variety import (
    HOSTILE,
    KINDS,
    NO_SLIDER,
    TWO_CLASSES,
    evaluation_of,
    on_test_set,
    patients,
    validated,
)
from tests.service import problem

pytestmark = pytest.mark.sqlite_only

SVG = "{http://www.w3.org/2000/svg}"
CURVES = ("roc", "precision-recall", "calibration")


class Tree(HTMLParser):
    def __init__(self):
        super().__init__()
        self.builder = ElementTree.TreeBuilder()

    def handle_starttag(self, tag, attributes):
        self.builder.start(tag, dict(attributes))
        if tag in ("meta", "link", "input"):
            self.builder.end(tag)

    def handle_endtag(self, tag):
        assert self.builder.end(tag).tag == tag

    def handle_data(self, data):
        self.builder.data(data)


def fetch(api, evaluation):
    reply = api.http.get(f"/evaluations/{evaluation['id']}/report")
    assert (reply.status_code, reply.headers["content-type"]) == (200, "text/html; charset=utf-8")
    return reply


def report(api, evaluation):
    tree = Tree()
    tree.feed(fetch(api, evaluation).text)
    return tree.builder.close()


def part(page, name):
    return page.find(f".//*[@id='{name}']")


def text(element):
    return " ".join("".join(element.itertext()).split())


def table(element):
    return [[text(cell) for cell in row] for row in element.find(".//tbody")]


def counts(element):
    return [[int(cell.replace(",", "")) for cell in row[1:]] for row in table(element)]


def stops(page):
    return json.loads(part(page, "stops").text)


@pytest.mark.parametrize("kind", KINDS)
def test_it_shows_the_stored_results(api, kind):
    evaluation = evaluation_of(api, kind)
    page = report(api, evaluation)
    shown = {row[0]: row[1:3] for row in table(part(page, "metrics"))}
    for name, metric in evaluation["metrics"].items():
        if name == "coverage" and "actions" not in evaluation.get("decision", {}):
            continue
        if metric["value"] is None:
            assert metric["undefined"] in text(part(page, "metrics"))
            continue
        value, interval = shown[TITLES[name]]
        numbers = [float(each.replace(",", "")) for each in [value, *interval.split(" to ")] if each != "—"]
        assert numbers == pytest.approx([metric["value"], *(metric["interval"] or ())], abs=5.1e-4, rel=1e-3)
    if evaluation["confusion_matrix"] and len(evaluation["classes"]) <= 20:
        assert counts(part(page, "matrix")) == evaluation["confusion_matrix"]["counts"]
    assert len(part(page, "summary").findall(".//li")) == len(evaluation["warnings"])
    assert (part(page, "slider") is None) == (kind in NO_SLIDER)
    assert not {"None", "nan", "inf"} & set(text(page.find(".//main")).split())


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.slow
def test_its_recipe_makes_the_same_evaluation(api, kind):
    evaluation = evaluation_of(api, kind)
    program, url, flag, body = shlex.split(part(report(api, evaluation), "recipe").find("pre").text)
    assert (program, flag) == ("curl", "-d")
    assert url.startswith(str(api.http.base_url))
    again = api.finish(api.http.post(url, content=body))
    assert (
        again | {key: evaluation[key] for key in ("id", "created_at", "gate") if key in evaluation}
        == evaluation
    )


@pytest.mark.parametrize("kind", TWO_CLASSES)
@pytest.mark.slow
def test_the_sliders_decisions_give_its_matrices(api, kind):
    evaluation = evaluation_of(api, kind)
    every = stops(report(api, evaluation))
    for place in set(np.linspace(0, len(every) - 1, 12, dtype=int)):
        stop = every[place]
        decided = decide(api, evaluation, **json.loads(stop["decision"]))
        expected = np.ravel(decided["confusion_matrix"]["counts"])
        assert [cell for cell, _ in stop["cells"]] == [f"{rows:,}" for rows in expected]
        names = ["sensitivity", "specificity", "ppv", "npv"]
        names += ["mean_loss"] * ("loss" not in evaluation.get("decision", {}))
        assert stop["readings"][: len(names)] == [number(decided["metrics"][name]["value"]) for name in names]


@pytest.mark.parametrize("kind", ["kfold", "subsampling", "thinned", "unseen", "saturated", "cut_scores"])
def test_the_slider_starts_at_the_evaluations_own_rule(api, kind):
    evaluation = evaluation_of(api, kind)
    slider = part(report(api, evaluation), "slider")
    assert counts(slider) == evaluation["confusion_matrix"]["counts"]
    own = evaluation.get("decision", {"rule": "threshold", "threshold": 0.5})
    assert json.loads(text(part(slider, "decision"))) == own


def test_the_sliders_loss_is_by_the_evaluations_costs(api):
    for stop in stops(report(api, evaluation_of(api, "review"))):
        _, missed, false_alarms, _ = (int(cell) for cell, _ in stop["cells"])
        assert float(stop["readings"][-1]) == pytest.approx((5 * missed + false_alarms) / 200)
    assert {stop["readings"][-1] for stop in stops(report(api, evaluation_of(api, "unseen_unpriced")))} == {
        "—"
    }


def test_the_summary_and_the_warnings_come_first(api):
    page = report(api, evaluation_of(api, "kfold"))
    sections = [section.get("id") for section in page.find(".//main")]
    assert sections == [
        "summary",
        "metrics",
        "matrix",
        "curves",
        "gains",
        "hand-off",
        "spread",
        "learning",
        "mistakes",
        "recipe",
    ]

    scores = {"y": ["no"] * 5 + ["yes"] * 3 + [None], "s": [1, 2, 3, 4, 7, 5, 8, 9, 0]}
    evaluation = judge(api, scores, score="s", decision={"rule": "threshold", "threshold": 6})
    summary = text(part(report(api, evaluation), "summary"))
    assert (
        "got 6 of 8 right (75.0%). It found 2 of 3 that were “yes”. It raised a false alarm on 1 of 5"
        in summary
    )
    assert evaluation["warnings"][0]["message"] in summary


def test_segments_gains_and_the_hand_off_show_what_their_routes_give(api):
    evaluation = evaluation_of(api, "reviewed")
    page = report(api, evaluation)
    rates = [percent(each["positive_rate"]) for each in evaluation["segments"] if each["column"] == "ward"]
    assert [row[2].partition("%")[0] + "%" for row in table(part(page, "segments"))] == rates
    assert [row[0] for row in table(part(page, "segments"))][-1] == "missing"
    lifts = [f"{each['lift']:.2f}" for each in ask(api, evaluation, "gains")["bins"]]
    assert [row[3] for row in table(part(page, "gains"))] == lifts
    point = ask(api, evaluation, "operating-point", maximize="coverage", min_accuracy=0.95)
    expected = ["95.0%", percent(point["metrics"]["coverage"]["value"])]
    assert expected in [row[:2] for row in table(part(page, "hand-off"))]


def test_a_hand_offs_probability_as_shown_gives_the_coverage_beside_it(api):
    """Ten copies of a column make Naive Bayes so sure that three decimals would not do."""
    rows = patients(400)
    evaluation = validated(api, rows.assign(**{f"copy {at}": rows.a for at in range(10)}))
    options = table(part(report(api, evaluation), "hand-off"))
    assert any(len(least) > 6 for _, _, least in options)
    for _, answered, least in options:
        rule = {"rule": "min_confidence", "confidence": float(least)}
        decided = api.post(f"/evaluations/{evaluation['id']}/decide", decision=rule)
        assert percent(decided["metrics"]["coverage"]["value"]) == answered


def test_a_weighted_summary_and_the_console_give_shares_of_the_weight(api):
    evaluation = evaluation_of(api, "weighted")
    coverage, accuracy = (percent(evaluation["metrics"][name]["value"]) for name in ("coverage", "accuracy"))
    said = (
        f"It gave a class to {coverage}, and set the rest aside. Of those, it got {accuracy} right. It found"
    )
    assert said in text(part(report(api, evaluation), "summary"))
    assert f"on the {coverage} answered" in api.http.get(f"/ui/evaluations/{evaluation['id']}").text


def test_confused_classes_have_their_full_names(api):
    evaluation = evaluation_of(api, "twenty")
    shown = table(part(report(api, evaluation), "confusions"))
    assert {name for each in shown for name in each[:2]} <= set(evaluation["classes"])
    assert len(shown) == 10


def test_confused_classes_are_ranked_by_their_mistakes_in_both_directions(api):
    mistakes = [("a", "b")] * 10 + [("c", "d")] * 7 + [("d", "c")] * 8 + [("b", "b")]
    dataset = api.upload([{"actual": actual, "said": said} for actual, said in mistakes])["id"]
    evaluation = api.post("/evaluations/predictions", dataset=dataset, target="actual", predicted="said")
    assert table(part(report(api, evaluation), "confusions")) == [
        ["d", "c", "8", "7", "15"],
        ["a", "b", "10", "0", "10"],
    ]


def test_hand_offs_keep_their_own_column_and_are_no_mistakes():
    counts = np.zeros((30, 31), int)
    counts[:26, 30], counts[28, 29] = 100, 1
    names = [f"c{number}" for number in range(30)]
    grid = MatrixLayout.fitting(30, names, [*names, "review"], counts)
    assert {28, 29} <= set(grid.named_classes)
    assert [(line.name, len(line.indices)) for line in grid.predicted[-2:]] == [(None, 6), ("review", 1)]


def test_a_gates_checks_are_in_the_report(api):
    evaluation = evaluation_of(api, "gated")
    shown = text(part(report(api, evaluation), "gate"))
    assert shown.startswith("Gate: failed")
    assert all(check["detail"] in shown for check in evaluation["gate"]["checks"])


def test_the_spread_has_a_dot_for_each_split(api):
    evaluation = evaluation_of(api, "kfold")
    spread = part(report(api, evaluation), "spread")
    accuracies = [split["metrics"]["accuracy"] for split in evaluation["splits"]]
    assert table(spread)[0][:4] == ["Accuracy", f"{min(accuracies):.3f}", "", f"{max(accuracies):.3f}"]
    dots = [float(dot.get("cx").rstrip("%")) for dot in spread.find(".//svg")]
    assert dots == pytest.approx(100 * (np.array(accuracies) - min(accuracies)) / np.ptp(accuracies), abs=0.1)


@pytest.mark.parametrize("kind", ["kfold", "repeated"])
def test_mistakes_are_the_most_confident_and_each_row_is_listed_once(api, kind):
    evaluation = evaluation_of(api, kind)
    wrong = sorted(predictions(api, evaluation, wrong=True), key=lambda row: row["posteriors"][row["actual"]])
    expected = list(dict.fromkeys(str(row["row"] + 1) for row in wrong))[:10]
    assert [
        text(each) for each in part(report(api, evaluation), "mistakes").iterfind(".//tbody/tr/th")
    ] == expected


def test_past_a_page_of_classes_the_rest_are_summed(api):
    evaluation = evaluation_of(api, "sixty")
    stored = np.array(evaluation["confusion_matrix"]["counts"])
    matrix = part(report(api, evaluation), "matrix")
    *named, rest = (row[0] for row in table(matrix))
    places = [evaluation["classes"].index(name) for name in named]
    assert rest == "36 others"
    assert np.sum(counts(matrix)) == stored.sum()
    assert np.array(counts(matrix))[:-1, :-1].tolist() == stored[np.ix_(places, places)].tolist()
    mistakes = stored.sum(axis=0) + stored.sum(axis=1) - 2 * stored.diagonal()
    assert mistakes[places].min() >= np.delete(mistakes, places).max()


def test_a_crowd_of_unseen_labels_does_not_hide_the_classes(api):
    strangers = pd.concat([patients(3), patients(900, [f"new {k}" for k in range(40)])])
    rows = table(part(report(api, on_test_set(api, patients(), strangers)), "slider"))
    assert [row[0] for row in (rows[0], rows[1], rows[-1])] == ["ill", "well", "18 others"]


def test_its_size_does_not_grow_with_the_rows(api):
    many_rows = on_test_set(api, patients(), patients(100_000))
    assert (
        len(fetch(api, many_rows).content)
        < 1.1 * len(fetch(api, evaluation_of(api, "thinned")).content)
        < 150e3
    )


def test_it_outlives_its_dataset(api):
    dataset = api.upload(patients(), name="report-patients")
    evaluation = cross_validate(api, dataset["id"])
    assert text(report(api, evaluation).find(".//h1")) == "Predicting “kind” in report-patients@1"
    assert api.http.delete(f"/datasets/{dataset['id']}").status_code == 204
    assert text(report(api, evaluation).find(".//h1")) == "Predicting “kind” in report-patients@1 (deleted)"


@pytest.mark.parametrize("kind", ["hostile", "three"])
def test_names_stay_text_under_a_policy_that_the_file_keeps(api, kind):
    evaluation = evaluation_of(api, kind)
    page = report(api, evaluation)
    assert not {"img", "hr", "a", "iframe"} & {element.tag for element in page.iter()}
    assert len(page.findall(".//script")) == (2 if kind == "hostile" else 0)
    assert HOSTILE[0] in [name.get("title") for name in page.iter("bdi")]
    assert not {"\u202e", "\x07"} & set(fetch(api, evaluation).text)
    policy = page.find(".//meta[@http-equiv='Content-Security-Policy']").get("content")
    assert policy.startswith("default-src 'none'")
    assert "unsafe" not in policy
    assert fetch(api, evaluation).headers["content-security-policy"].startswith(policy)


def picture(api, evaluation, route, **query):
    reply = api.http.get(f"/evaluations/{evaluation['id']}/{route}", params={"format": "svg", **query})
    assert (reply.status_code, reply.headers["content-type"]) == (200, "image/svg+xml")
    assert reply.headers["content-security-policy"].startswith("default-src 'none'")
    return ElementTree.fromstring(reply.content)


@pytest.mark.parametrize("route", CURVES)
@pytest.mark.parametrize(("kind", "curves"), [("hostile", 1), ("three", 3), ("twenty", 20), ("certain", 1)])
def test_a_picture_is_plain_svg_with_a_line_for_each_curve(api, kind, curves, route):
    drawn = picture(api, evaluation_of(api, kind), route)
    assert len(drawn.findall(f".//{SVG}polyline")) == curves
    tags = {element.tag.removeprefix(SVG) for element in drawn.iter()}
    assert tags <= {"svg", "title", "style", "rect", "text", "path", "g", "polyline", "circle"}


def test_a_picture_draws_the_points_of_the_json(api, folds):
    points = ask(api, folds, "roc", max_points=12)["curves"][0]["points"]
    line = picture(api, folds, "roc", max_points=12).find(f".//{SVG}polyline").get("points")
    drawn = np.array([place.split(",") for place in line.split()], float)
    expected = [[point["fpr"], point["tpr"]] for point in points]
    assert (drawn - drawn[0]) / (drawn[-1] - drawn[0]) == pytest.approx(np.array(expected), abs=1e-3)


def test_a_picture_of_no_curve_says_so(api):
    assert "No curve" in text(picture(api, evaluation_of(api, "one_sided"), "roc"))


def test_what_cannot_be_drawn_is_refused(api, folds):
    assert refusal(api, evaluation_of(api, "labels"), "roc", format="svg")["code"] == "no_scores"
    assert refusal(api, evaluation_of(api, "scores"), "calibration", format="svg")["code"] == "no_posteriors"
    assert "svg" in refusal(api, folds, "roc", format="png")["detail"]
    problem(api.http.get("/evaluations/ev_none/report"), 404)


def test_every_metric_has_a_title():
    assert list(TITLES) == [metric.name for metric in METRICS]


def test_nearly_all_is_never_shown_as_all():
    assert [number(each) for each in (0, 2e-6, 0.25, 0.99996, 1, 12345.6, None)] == [
        *("0.000", "2e-06", "0.250", "0.99996", "1.000", "12,346", "—")
    ]
    assert [percent(each) for each in (0, 1e-9, 0.9925, 0.9996, 1 - 1e-9, 1)] == [
        *("0%", "<0.01%", "99.3%", "99.96%", ">99.99%", "100%")
    ]


def test_what_is_cut_to_fit_keeps_what_tells_it_apart():
    assert shortened("billing question 17", 12) == "billi…on 17"
    assert shortened("billing", 12) == "billing"
    assert [narrow_count(rows) for rows in (9999, 48_213, 999_999)] == ["9999", "48k", "1.0M"]
