"""The saved report in Firefox, which lays out tables and SVG, and hashes inline code, in its own way."""

import os
import shutil

import pytest

from tests.browser.firefox import firefox_tab
from tests.browser.reading import CORNER_IS_ON_TOP, assert_slider_agrees
from tests.evaluations.variety import evaluation_of

pytestmark = [pytest.mark.slow, pytest.mark.sqlite_only]


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    if program is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("No Firefox on PATH.")
    with firefox_tab(program, tmp_path_factory.mktemp("profile")) as tab:
        yield tab


@pytest.fixture
def open_saved(api, tab, tmp_path):
    def open_report(kind, width=1200):
        file = tmp_path / "report.html"
        file.write_bytes(api.http.get(f"/evaluations/{evaluation_of(api, kind)['id']}/report").content)
        tab.open(file.as_uri(), width)
        return tab

    tab.complaints.clear()
    yield open_report
    assert tab.complaints == []


@pytest.mark.parametrize("kind", ["kfold", "extreme_scores"])
def test_the_keyboard_moves_everything_at_once(api, open_saved, kind):
    tab = open_saved(kind)
    seen = set()
    for key in ("Home", "ArrowRight", "PageUp", "End"):
        tab.press("#slider input", key)
        seen.add(str(assert_slider_agrees(api, tab.texts, tab.evaluate)))
    assert len(seen) >= 3


@pytest.mark.parametrize("kind", ["review", "hostile", "three", "twenty"])
def test_it_is_styled_and_fits_a_phone(open_saved, kind):
    tab = open_saved(kind, width=360)
    assert "system-ui" in tab.evaluate("getComputedStyle(document.body).fontFamily")
    assert tab.evaluate("document.documentElement.scrollWidth") <= 360


def test_the_matrix_scrolls_under_its_headers(open_saved):
    assert open_saved("twenty", width=360).evaluate(CORNER_IS_ON_TOP)


def test_the_saved_file_runs_no_other_script(open_saved):
    tab = open_saved("hostile")
    script = 'Object.assign(document.createElement("script"), {textContent: "window.ran = true"})'
    tab.evaluate(f"document.body.append({script})")
    assert tab.evaluate("[window.ran, document.querySelectorAll('img, hr, h1 b').length]") == [None, 0]
    tab.complaints.clear()
