"""Labelled curves as SVG. A chart needs no stylesheet, and in a page it takes the colour of the text."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby

from markupsafe import Markup

from oddsmith.drawing.axes import Axis, tick_label
from oddsmith.drawing.wording import shortened
from oddsmith.evaluations.reports.markup import TEMPLATES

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
    """The first series get a line style each and a place in the legend. The rest are drawn in grey."""

    title: str
    x: Axis
    y: Axis
    series: Sequence[Series]
    diagonal: bool = False
    rest: str = "others"
    """What the legend calls the series in grey."""
    marker: bool = False
    """Whether to leave a `.marker` for a script to move, by its `cx` and `cy` as percentages of the plot."""

    def across(self, x: float) -> float:
        return self.x.place(x, LEFT, RIGHT)

    def up(self, y: float) -> float:
        return self.y.place(y, BOTTOM, TOP)

    def path(self, points: Iterable[Point]) -> str:
        places = groupby((self.across(x), self.up(y)) for x, y in points)
        return " ".join(f"{x:g},{y:g}" for (x, y), _ in places)


def draw(chart: Chart, *, standalone: bool = False) -> Markup:
    """A standalone chart brings its own paper and heading, as a file must."""
    drawn = TEMPLATES.get_template("chart.svg").render(
        chart=chart,
        standalone=standalone,
        named=list(zip(chart.series, LINE_STYLES, strict=False)),
        grey=chart.series[len(LINE_STYLES) :],
        width=WIDTH,
        left=LEFT,
        right=RIGHT,
        top=TOP,
        bottom=BOTTOM,
        tick=tick_label,
        legend_label=_legend_label,
    )
    return Markup(drawn)


def _legend_label(series: Series) -> str:
    """SVG does not wrap text, so a label is cut to the room that its note leaves."""
    return shortened(series.label, LEGEND_COLUMNS - len(series.note))
