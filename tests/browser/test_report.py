"""The report in Chromium: served, and as a saved file with no network at all."""

import pytest

from tests.browser.reading import assert_slider_agrees, slider_counts
from tests.evaluations.variety import HOSTILE, evaluation_of

pytestmark = [pytest.mark.slow, pytest.mark.sqlite_only]

PRINTABLE_A4_WIDTH = 688


@pytest.fixture
def open_saved(api, open_offline):
    def open_report(kind, **options):
        return open_offline(f"/evaluations/{evaluation_of(api, kind)['id']}/report", **options)

    return open_report


def texts_of(page):
    return lambda selector: page.locator(selector).all_inner_texts()


def cells(page):
    return slider_counts(texts_of(page))


def assert_agrees_with_the_service(api, page):
    return assert_slider_agrees(api, texts_of(page), page.evaluate)


@pytest.mark.parametrize("kind", ["kfold", "unseen", "certain", "extreme_scores"])
def test_the_keyboard_moves_everything_at_once(api, open_saved, kind):
    page = open_saved(kind)
    seen = [assert_agrees_with_the_service(api, page)]
    for key in ("Home", "ArrowRight", "PageUp", "End"):
        page.get_by_role("slider").press(key)
        seen.append(assert_agrees_with_the_service(api, page))
    assert len({str(decision) for decision in seen}) >= 3


def test_the_slider_parts_posteriors_that_round_to_one(api, open_saved):
    page = open_saved("saturated")
    page.get_by_role("slider").press("End")
    for called in (1, 2, 3):
        page.get_by_role("slider").press("ArrowLeft")
        assert assert_agrees_with_the_service(api, page)["log_odds"] > 40
        assert sum(cells(page)[::2]) == called


def test_the_served_page_follows_the_mouse_and_asks_for_nothing_else(api, page):
    url, asked = f"{api.http.base_url}/evaluations/{evaluation_of(api, 'thinned')['id']}/report", []
    page.on("request", lambda request: asked.append(request.url))
    page.goto(url)
    before = cells(page)
    page.get_by_role("slider").click(position={"x": 40, "y": 18})
    assert cells(page) != before
    assert_agrees_with_the_service(api, page)
    assert page.get_by_role("slider").get_attribute("aria-valuetext") == page.locator("#cut").inner_text()
    assert asked == [url]


def test_it_reads_without_scripts(api, open_saved):
    page = open_saved("kfold", java_script_enabled=False)
    counts = evaluation_of(api, "kfold")["confusion_matrix"]["counts"]
    assert cells(page) == [*counts[0], *counts[1]]
    assert page.get_by_role("slider").is_disabled()


def test_hostile_names_are_text(open_saved):
    page = open_saved("hostile")
    assert page.locator("h1").inner_text().startswith("Predicting “<b>kind</b>'")
    assert page.locator("#matrix tbody bdi").first.get_attribute("title") == HOSTILE[0]
    assert page.locator("img, hr, h1 b").count() == 0


def test_the_saved_file_runs_no_other_script(open_saved, complaints):
    page = open_saved("kfold")
    with page.expect_console_message():
        page.evaluate("""() => document.body.append(
            Object.assign(document.createElement("script"), {textContent: "window.ran = true"}))""")
    assert page.evaluate("window.ran") is None
    assert "Content Security Policy" in complaints.pop()


@pytest.mark.parametrize("kind", ["review", "hostile", "three", "twenty", "extreme_scores"])
def test_it_fits_a_phone(open_saved, kind):
    page = open_saved(kind, viewport={"width": 360, "height": 740})
    assert page.evaluate("document.documentElement.scrollWidth") == 360


@pytest.mark.parametrize("kind", ["review", "three", "twenty", "sixty"])
def test_it_prints_on_white_with_nothing_cut_off(open_saved, kind):
    page = open_saved(kind, viewport={"width": PRINTABLE_A4_WIDTH, "height": 1000}, color_scheme="dark")
    paper = "getComputedStyle(document.body).backgroundColor"
    assert page.evaluate(paper) != "rgb(255, 255, 255)"
    page.emulate_media(media="print")
    assert page.evaluate(paper) == "rgb(255, 255, 255)"
    assert page.evaluate("document.documentElement.scrollWidth") == PRINTABLE_A4_WIDTH
