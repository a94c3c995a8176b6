"""A model's card in Chromium, as a saved file with no network at all."""

import pytest

from tests.evaluations.variety import REVIEW, patients

pytestmark = [pytest.mark.slow, pytest.mark.sqlite_only]

PRINTABLE_A4_WIDTH = 688
OVERFLOWING = """selector => [...document.querySelectorAll(selector)]
    .filter(each => each.scrollWidth > each.clientWidth + 1).map(each => each.ariaLabel ?? each.tagName)"""
BRIGHTNESS = """() => ["color", "backgroundColor"]
    .map(name => Number(getComputedStyle(document.body)[name].match(/\\d+/)[0]))"""


@pytest.fixture(scope="module")
def model(api):
    def rows(seed):
        table = patients(400, seed=seed).assign(ward=["north", "north", "south", "south"] * 100)
        return api.upload(table.rename(columns={"b": "B" * 200}))["id"]

    later = rows(1)
    api.post("/models", name="carded", dataset=rows(0), target="kind", decision=REVIEW)
    gate = {"min": {"positive_rate_ratio": 0.8}}
    api.post("/evaluations/test", model="carded", dataset=later, by=["ward", "a"], gate=gate)
    api.post("/drift-checks", model="carded", dataset=later)
    return "carded"


@pytest.fixture
def open_saved(model, open_offline):
    return lambda **options: open_offline(f"/models/{model}/card", **options)


def test_the_console_leads_to_it(api, model, page):
    page.goto(f"{api.http.base_url}/ui/models/{model}")
    page.get_by_role("link", name="Open the model card").click()
    page.wait_for_url("**/card")
    assert page.get_by_role("heading", level=2).all_inner_texts() == [
        *("Data", "Recipe", "Decision rule", "Effects", "Evaluations"),
        *("Latest drift check", "Warnings", "History"),
    ]


def test_it_fits_a_phone(open_saved):
    page = open_saved(viewport={"width": 375, "height": 700})
    assert page.evaluate(OVERFLOWING, "html, .scroll[role=region]") == []


def test_it_is_dark_on_a_dark_screen_and_prints_whole_on_white(open_saved):
    page = open_saved(color_scheme="dark", viewport={"width": PRINTABLE_A4_WIDTH, "height": 900})
    ink, paper = page.evaluate(BRIGHTNESS)
    assert paper < 50 < 200 < ink
    page.emulate_media(media="print")
    ink, paper = page.evaluate(BRIGHTNESS)
    assert ink < 50 < 200 < paper
    assert page.evaluate(OVERFLOWING, "html, .scroll") == []
