"""Labelled curves as SVG. A chart needs no stylesheet, and in a page it takes the colour of the text."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from markupsafe import Markup

from oddsmith.service.drawing.axes import Axis, tick_label
from oddsmith.service.drawing.wording import distinctly
from oddsmith.service.evaluations.reports.markup import TEMPLATES

Point = tuple[float, float]

WIDTH = 360
LEFT, RIGHT, TOP, BOTTOM = 54, 346, 12, 272
# Mid-tones that show on light and on dark. The dashes tell them apart in grey and to the colour-blind.
LINE_STYLES = (
    ("#2f7ed8", "none"),
    ("#d9730d", "7 3"),
    ("#1a9a74", "2 2.5"),
    ("#c2579a", "9 3 2 3"),
    ("#8a6fdf", "4 4"),
    ("#9a8a1e", "12 3"),
)
LEGEND_COLUMNS = 44


@dataclass(frozen=True)
class Series:
    label: str
    points: Sequence[Point]
    note: str = ""
    """Stands beside the label in the legend."""
    dotted: bool = False
    """Whether each point gets a dot."""
    spans: Sequence[tuple[float, float, float]] = ()
    """Error bars, each an x with its low and high y."""
    weights: Sequence[float] = ()
    """One for each dot, if they are to differ in size."""

    def radius(self, dot: int) -> float:
        return round(1 + 4.5 * math.sqrt(self.weights[dot] / max(self.weights)), 1) if self.weights else 2.5


@dataclass(frozen=True)
class Chart:
    """The first series, or those in `named`, get a line style and a place in the legend. Others are grey."""

    title: str
    x: Axis
    y: Axis
    series: Sequence[Series]
    diagonal: bool = False
    rest: str = "others"
    """What the legend calls the series in grey."""
    marker: bool = False
    """Whether to leave a `.marker` for a script to move, by its `cx` and `cy` as percentages of the plot."""

    named: Sequence[str] | None = None
    """The label that each line style stands for."""

    def styled(self) -> list[tuple[Series, tuple[str, str]]]:
        if self.named is None:
            return list(zip(self.series, LINE_STYLES, strict=False))
        by_label = {series.label: series for series in self.series}
        return [
            (by_label[label], style)
            for label, style in zip(self.named, LINE_STYLES, strict=False)
            if label in by_label
        ]

    def across(self, x: float) -> float:
        return self.x.place(x, LEFT, RIGHT)

    def up(self, y: float) -> float:
        return self.y.place(y, BOTTOM, TOP)

    def path(self, points: Iterable[Point]) -> str:
        places = groupby((self.across(x), self.up(y)) for x, y in points)
        return " ".join(f"{x:g},{y:g}" for (x, y), _ in places)


def in_the_same_colours(charts: Sequence[Chart]) -> list[Chart]:
    """For charts that stand together: each names the labels that the first does, in the same styles."""
    named = list(dict.fromkeys(series.label for chart in charts for series in chart.series))
    return [
        replace(chart, named=named, rest="others" if place else chart.rest)
        for place, chart in enumerate(charts)
    ]


def draw(chart: Chart, *, standalone: bool = False) -> Markup:
    """A standalone chart brings its own paper and heading, as a file must."""
    named = chart.styled()
    drawn = TEMPLATES.get_template("chart.svg").render(
        chart=chart,
        standalone=standalone,
        named=named,
        grey=[each for each in chart.series if all(each is not series for series, _ in named)],
        width=WIDTH,
        left=LEFT,
        right=RIGHT,
        top=TOP,
        bottom=BOTTOM,
        tick=tick_label,
        legend_labels=_legend_labels([series for series, _ in named]),
    )
    return Markup(drawn)


def _legend_labels(named: Sequence[Series]) -> dict[str, str]:
    """SVG does not wrap text, so labels are cut to the room that the notes leave."""
    room = LEGEND_COLUMNS - max((len(series.note) for series in named), default=0)
    return distinctly((series.label for series in named), room)
