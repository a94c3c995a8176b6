"""`LineChart` draws labelled lines on two axes, for evaluations, drift checks and traffic."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from itertools import groupby
from typing import Literal, Self

from oddsmith.drawing.palette import LINE_STYLES
from oddsmith.drawing.rendering import Picture
from oddsmith.drawing.scales import Scale
from oddsmith.drawing.wording import distinctly, shortened, value_labels

Point = tuple[float, float]

_LEGEND_COLUMNS = 44


@dataclass(frozen=True)
class Series:
    """A Series is one line of a chart."""

    label: str
    points: Sequence[Point]
    note: str = ""
    """The legend shows `note` beside the label."""
    dotted: bool = False
    """If `dotted` is true, each point gets a dot."""
    error_bars: Sequence[tuple[float, float, float]] = ()
    """Each error bar is an x, with its low and its high y."""
    dot_weights: Sequence[float] = ()
    """If `dot_weights` are given, each dot's size shows its weight."""

    @property
    def description(self) -> str:
        return f"{shortened(self.label, 200)} {self.note}"

    def radius(self, dot: int) -> float:
        weights = self.dot_weights
        return round(1 + 4.5 * math.sqrt(weights[dot] / max(weights)), 1) if weights else 2.5


@dataclass(frozen=True)
class ChartAxis:
    """A "share" axis runs from 0 to 1. A "number" axis spans the chart's points and those of `includes`."""

    title: str
    kind: Literal["share", "number", "date"] = "share"
    includes: Sequence[float] = ()

    @classmethod
    def of_days(cls, title: str, days: Sequence[date]) -> Self:
        """Return a date axis for two or more ascending days, which `includes` holds as seconds since 1970."""
        return cls(title, "date", [(day - date(1970, 1, 1)).total_seconds() for day in days])

    def scale(self, values: Sequence[float], start: int, end: int) -> Scale:
        if self.kind == "share":
            return Scale.covering([0, 1], start, end, steps=5)
        if self.kind == "date":
            # A few of the days themselves are ticked, since a point stands for the period that starts there.
            *days, last = self.includes
            ticked = [*days[:: math.ceil(len(days) / 3)], last]
            return Scale([days[0], last], [start, end], value_labels(ticked, is_date=True))
        return Scale.covering([*self.includes, *values], start, end)


@dataclass(frozen=True)
class LineChart(Picture):
    """A LineChart gives its first six series a line style and an entry in the legend. The rest are grey."""

    template = "drawing/line_chart.svg"
    left, right, top, bottom = 54, 346, 12, 272

    title: str
    x_axis: ChartAxis
    y_axis: ChartAxis
    series: Sequence[Series]
    diagonal: bool = False
    rest: str = "others"
    """The legend's entry for the grey series is their number and then this text, as in "3 others"."""
    marker: bool = False
    """If `marker` is true, the plot has a hidden `.marker` element, which the slider's script moves."""
    style_order: Sequence[str] | None = None
    """If given, this lists the labels of the series that get the line styles, in the styles' order."""

    @cached_property
    def x(self) -> Scale:
        return self.x_axis.scale([x for each in self.series for x, _ in each.points], self.left, self.right)

    @cached_property
    def y(self) -> Scale:
        heights = [y for each in self.series for _, *ys in (*each.points, *each.error_bars) for y in ys]
        return self.y_axis.scale(heights, self.bottom, self.top)

    @cached_property
    def styled(self) -> list[tuple[Series, tuple[str, str]]]:
        """Return the series that the legend names, each with its colour and dash pattern."""
        if self.style_order is None:
            return list(zip(self.series, LINE_STYLES, strict=False))
        by_label = {series.label: series for series in self.series}
        styles = zip(self.style_order, LINE_STYLES, strict=False)
        return [(by_label[label], style) for label, style in styles if label in by_label]

    @cached_property
    def grey(self) -> list[Series]:
        return [each for each in self.series if all(each is not series for series, _ in self.styled)]

    @cached_property
    def legend_labels(self) -> dict[str, str]:
        """Map each label to a form short enough to fit beside the notes, since SVG does not wrap text."""
        room = _LEGEND_COLUMNS - max((len(series.note) for series, _ in self.styled), default=0)
        return distinctly((series.label for series, _ in self.styled), room)

    @property
    def description(self) -> str:
        return "; ".join([self.title, *(series.description for series, _ in self.styled)])

    @property
    def height(self) -> int:
        return self.bottom + 48 + 19 * (len(self.styled) + bool(self.grey))

    def places(self, series: Series) -> list[Point]:
        xs, ys = self.x.places(x for x, _ in series.points), self.y.places(y for _, y in series.points)
        return list(zip(xs, ys, strict=True))

    def polyline(self, series: Series) -> str:
        """Return the `points` attribute of a series' <polyline>, without consecutive duplicates."""
        return " ".join(f"{x:g},{y:g}" for (x, y), _ in groupby(self.places(series)))


def in_the_same_colours(charts: Sequence[LineChart]) -> list[LineChart]:
    """Give each label the same line style in all these charts, in the order of the first."""
    order = list(dict.fromkeys(series.label for chart in charts for series in chart.series))
    return [
        replace(chart, style_order=order, rest="others" if place else chart.rest)
        for place, chart in enumerate(charts)
    ]
