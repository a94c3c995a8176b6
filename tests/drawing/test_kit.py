"""Scales place values as their formulas say, and pictures of every kind can share one document."""

from datetime import date, timedelta
from xml.etree import ElementTree

import numpy as np
import pytest

from oddsmith.classifier.inspection.effects import PartialEffect
from oddsmith.classifier.terms.shapes import LevelShape
from oddsmith.drawing.effects import BarPicture
from oddsmith.drawing.line_chart import ChartAxis, LineChart, Series
from oddsmith.drawing.rendering import TEMPLATES
from oddsmith.drawing.scales import Scale
from oddsmith.drawing.wording import value_labels
from oddsmith.service.web.documents import document_reply

SVG = "{http://www.w3.org/2000/svg}"
MARKUP = "</text><b>"


def test_a_linear_scale_has_round_ends_and_keeps_infinity_at_them():
    scale = Scale.covering([-3, 17], 0, 250)
    assert [tick.label for tick in scale.ticks()] == ["\N{MINUS SIGN}5", "0", "5", "10", "15", "20"]
    assert scale.places([-np.inf, np.nan, 12.5, np.inf]) == [0, 50, 175, 250]


def test_large_log_odds_are_placed_by_asinh():
    scale = Scale.of_log_odds([-700, 8], 0, 1000, linear_to=30)
    low, high, values = np.arcsinh(-1000), np.arcsinh(10), np.array([-700, -1, 0, 8])
    assert scale.places(values) == pytest.approx(1000 * (np.arcsinh(values) - low) / (high - low), abs=0.05)


def test_a_skewed_column_is_spaced_by_rank():
    assert Scale.of_column([1, 2, 3, 1000], 0, 80, is_date=False, may_rank=True).pixels == [10, 30, 50, 70]


@pytest.mark.parametrize(("weeks", "ticked"), [(2, [0, 1]), (13, [0, 4, 8, 12])])
def test_an_axis_of_days_ticks_the_starts_of_periods(weeks, ticked):
    days = [date(2024, 1, 1) + timedelta(weeks=week) for week in range(weeks)]
    chart = LineChart("Rows", ChartAxis.of_days("Week from", days), ChartAxis("Share"), [])
    assert [tick.label for tick in chart.x.spaced_ticks(chart.width)] == [str(days[at]) for at in ticked]


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        ([4400, 22_000, 29_800], ["4,400", "22,000", "29,800"]),
        ([0, 5000, 10_000], ["0", "5k", "10k"]),
        ([4400, 29_800, 1_200_000], ["4.4k", "29.8k", "1.2M"]),
        ([1998, 2010], ["1998", "2010"]),
    ],
)
def test_one_axis_writes_its_numbers_in_one_style(values, labels):
    assert list(value_labels(values, is_date=False).values()) == labels


def test_one_document_holds_pictures_of_several_kinds_with_users_text_escaped():
    shape = LevelShape("x", np.array([[1.0], [-1.0]]), np.zeros(1), 0, [MARKUP, "b"], np.ones(2))
    bars = BarPicture(PartialEffect(("x",), "yes", 1.0, shape, 0, 0.0), shape)
    lines = LineChart("ROC", ChartAxis("x"), ChartAxis("y"), [Series(MARKUP, [(0, 0), (1, 1)])])
    template = TEMPLATES.from_string(
        '{% extends "drawing/document.html" %}{% block content %}{{ bars }}{{ lines }}{% endblock %}'
    )
    page = document_reply(template, "both", bars=bars, lines=lines).body.decode()
    main = ElementTree.fromstring(page[page.index("<main>") : page.index("</body>")])
    assert [picture.tag for picture in main] == [f"{SVG}svg"] * 2
    assert all(MARKUP in [text.text for text in picture.iter(f"{SVG}text")] for picture in main)
    assert not main.findall(".//*[@id]") + main.findall(f".//{SVG}style")
