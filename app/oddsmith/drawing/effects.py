"""This module draws what one column, or an interaction of two, adds to a model's log-odds.

`NumberPicture` draws a number's effect, `InteractionPicture` an interaction's, and `BarPicture` that of a
category, a calendar or a text. Each class works out the layout, and its template writes the SVG.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple, cast

import numpy as np

from oddsmith.classifier.inspection.effects import PartialEffect
from oddsmith.classifier.inspection.top_words import read_by_characters
from oddsmith.classifier.model import Classifier
from oddsmith.classifier.terms.shapes import CycleShape, NumberShape, Shape, Surface, Value, WordShape
from oddsmith.drawing.rendering import Picture
from oddsmith.drawing.scales import Scale, Tick, are_apart, widest
from oddsmith.drawing.wording import percent, row_weight, shortened, signed, value_labels
from oddsmith.engine.cycles import CYCLES

_MISSING = "missing"
_CYCLE_OF: dict[Value, str] = {label: name for name, cycle in CYCLES.items() for label in cycle.labels}
_MOST_BARS, _MOST_LEVELS = 20, 25
# A parabola reaches thousands in a column's tail, and a linear scale would flatten it where the rows are.
_PARABOLA_LINEAR_TO = 30
_NARROWEST_BAR = 3
# A histogram's bar is cut short if it is this many times as tall as any other, as that of 0 often is.
_SPIKE = 4
# A cell counts as empty below this share of the rows, since sharing rows among knots leaves rounding errors.
_NO_ROWS = 1e-12
# A heat map's colours span at least these log-odds, so that rounding errors stay pale.
_LEAST_COLOUR_RANGE = 0.01


def effect_picture(effect: PartialEffect, classifier: Classifier) -> Picture:
    """Return the kind of picture that suits the effect's shape."""
    shape = effect.shape
    dates = {name for name in effect.features if classifier.columns[name].type == "date"}
    picture: _EffectPicture
    if isinstance(shape, Surface):
        picture = InteractionPicture(effect, dates)
    elif isinstance(shape, NumberShape) and len(shape.at):
        picture = NumberPicture(effect, shape, is_date=bool(dates))
    else:
        has_characters = isinstance(shape, WordShape) and shape.column in read_by_characters(classifier)
        picture = BarPicture(effect, shape, has_characters=has_characters)
    if classifier.positive is None:
        picture.notes = [*picture.notes, "Log-odds are against the mean of all the classes."]
    return picture


class _DrawnPoint(NamedTuple):
    """A point has a value of each column, where None means missing, and the training rows' weight there.

    Its `log_odds` may be infinite, with a sign, where the API's JSON has only null.
    """

    at: tuple[Value, ...]
    log_odds: float
    rows: float | None

    @property
    def tooltip(self) -> str:
        rows = "" if self.rows is None else f", rows: {row_weight(self.rows)}"
        return f"{signed(self.log_odds)} log-odds{rows}"


class _EffectPicture(Picture):
    """An _EffectPicture holds the effect's points, and the headings that all three pictures have."""

    def __init__(self, effect: PartialEffect) -> None:
        at, scores, rows = effect.shape.points(effect.output)
        log_odds = [score - effect.mean for score in scores[:, effect.output].tolist()]
        self.effect, self.points = effect, list(map(_DrawnPoint, at, log_odds, rows))

        def columns(room: int) -> str:
            return " \N{MULTIPLICATION SIGN} ".join(shortened(name, room) for name in effect.features)

        self.title = columns(44 // len(effect.features))
        self.subtitle = f"Strength {signed(effect.strength).removeprefix('+')}. Before calibration."
        self.description = f"{columns(200)}: effect on the log-odds of {shortened(effect.label, 200)}"
        self.measure = f"Effect on the log-odds of “{shortened(effect.label, 24)}”"


class _Vertex(NamedTuple):
    x: float
    y: float
    label: str
    point: _DrawnPoint


class NumberPicture(_EffectPicture):
    """A NumberPicture draws a number's effect, be it a spline, a straight line, steps or a parabola.

    A strip below shows where the training rows lie: as a histogram if the model knows that, and else as their
    mean and standard deviation. The effect of a missing value is a dot to the right.
    """

    template = "drawing/spline.svg"
    left, top, bottom, height = 46, 28, 178, 254

    def __init__(self, effect: PartialEffect, shape: NumberShape, *, is_date: bool) -> None:
        super().__init__(effect)
        present = [each for each in self.points if each.at[0] is not None]
        missing = next((each for each in self.points if each.at[0] is None), None)
        values, has_rows = [cast(float, each.at[0]) for each in present], shape.rows is not None
        self.right = 296 if missing else 350
        self.x = Scale.of_column(values, self.left, self.right, is_date=is_date, may_rank=has_rows)
        self.y = Scale.of_log_odds(
            (each.log_odds for each in self.points),
            self.bottom,
            self.top,
            linear_to=math.inf if shape.is_exact else _PARABOLA_LINEAR_TO,
        )
        xs, ys = self.x.places(values), self.y.places(each.log_odds for each in present)
        labels = value_labels(values, is_date=is_date)
        self.vertices = list(map(_Vertex, xs, ys, map(labels.__getitem__, values), present))
        self.missing = missing and _Vertex(334, self.y.place(missing.log_odds), _MISSING, missing)
        self.histogram = _histogram(xs, [each.rows or 0 for each in present], self.left, self.right)
        self.spread = [] if has_rows else self.x.places(_mean_and_deviation(shape))

        all_rows = sum(each.rows or 0 for each in self.points) or 1
        in_spike = sum(bar.rows for bar in self.histogram if bar.is_cut) / all_rows
        notes = {
            "Grey: where the training rows lie.": has_rows,
            "Grey: the training mean ± one standard deviation.": not has_rows,
            f"The solid bar has {percent(in_spike)} of them, and is cut short.": in_spike > 0,
            "The values crowd together, so the axis is not to scale.": self.x.kind == "ranked",
            "The log-odds are on a logarithmic scale.": self.y.kind == "logarithmic",
            "A triangle marks infinite log-odds.": any(math.isinf(each.log_odds) for each in self.points),
            "Not exact: a smooth curve, drawn through samples.": not shape.is_exact,
        }
        self.notes = [note for note, applies in notes.items() if applies]

    @property
    def polylines(self) -> list[str]:
        """Return the `points` of each <polyline>. The line breaks at infinite values, which are off scale."""
        runs = groupby(self.vertices, lambda vertex: math.isfinite(vertex.point.log_odds))
        return [" ".join(f"{each.x:g},{each.y:g}" for each in run) for is_finite, run in runs if is_finite]


class _HistogramBar(NamedTuple):
    """A bar's `left` and `width` are in pixels, and its `height` is a share of the strip's."""

    left: float
    width: float
    height: float
    rows: float
    is_cut: bool


def _histogram(places: Sequence[float], rows: Sequence[float], start: int, end: int) -> list[_HistogramBar]:
    """Return a histogram of `rows`, the weights at the x pixels `places`. A very tall bar is cut short."""
    # A bin's rows are listed at its upper edge, so the first point has none. A knot's rows lie around it.
    are_bins = len(places) > 1 and not any(rows[:1])
    held = [(place, weight) for place, weight in zip(places, rows, strict=True) if weight > 0]
    tops = [place for place, _ in held]
    edges = [places[0], *tops] if are_bins else [start, *(sum(two) / 2 for two in pairwise(tops)), end]
    spans = [((left + right) / 2, max(right - left, _NARROWEST_BAR)) for left, right in pairwise(edges)]
    densities = [weight / width for (_, weight), (_, width) in zip(held, spans, strict=False)]
    second, first = sorted([0, 0, *densities])[-2:]
    full = 1.5 * second if first > _SPIKE * second > 0 else first or 1
    return [
        _HistogramBar(middle - width / 2, width, min(density / full, 1), weight, is_cut=density > full)
        for (middle, width), density, (_, weight) in zip(spans, densities, held, strict=False)
    ]


def _mean_and_deviation(shape: NumberShape) -> list[float]:
    """Return the column's [mean - std, mean, mean + std], or [] if it had no training rows."""
    if not shape.weights.sum() > 0:
        return []
    unit = float(np.abs(shape.nodes).max()) or 1  # so that no square overflows
    nodes, shares = shape.nodes / unit, shape.weights / shape.weights.sum()
    mean = float(shares @ nodes)
    deviation = math.sqrt(shares @ (nodes - mean) ** 2)
    return [(mean + side * deviation) * unit for side in (-1, 0, 1)]


class _HeatMapAxis:
    """A _HeatMapAxis holds the values that are drawn of one of an interaction's columns, with labels."""

    def __init__(self, index: int, column: str, points: Sequence[_DrawnPoint], *, is_date: bool) -> None:
        """Take the values at `index` in the points' `at`. A category keeps only its commonest levels."""
        rows: dict[Value, float] = defaultdict(float)
        for point in points:
            rows[point.at[index]] += point.rows or 0
        values = [value for value in rows if value is not None]
        self.index, self.column = index, column
        self.is_number = not any(isinstance(value, str) for value in values)
        self.labels: dict[Value, str] = {}
        if self.is_number:
            self.labels.update(value_labels(cast(list[float], values), is_date=is_date).items())
        else:
            commonest = set(
                sorted(values, key=lambda value: -rows[value])[: None if is_date else _MOST_LEVELS]
            )
            self.labels.update((value, shortened(value, 19)) for value in values if value in commonest)
        self.left_out = len(values) - len(self.labels)
        if None in rows:
            self.labels[None] = _MISSING
        self.label_width = widest(self.labels.values())


class _HeatMapCell(NamedTuple):
    column: int
    row: int
    label: str
    point: _DrawnPoint
    has_rows: bool


class InteractionPicture(_EffectPicture):
    """An InteractionPicture is a heat map, with a cell for each combination of two columns' values.

    Blue speaks for the class and orange against it. Both are at their fullest at `limit` log-odds.
    """

    template = "drawing/interaction.svg"
    top, right = 22, 352

    def __init__(self, effect: PartialEffect, dates: Collection[str]) -> None:
        super().__init__(effect)
        axes = [
            _HeatMapAxis(index, column, self.points, is_date=column in dates)
            for index, column in enumerate(effect.features)
        ]
        # Levels read best down the side, where there is room for their names.
        across, down = sorted(axes, key=lambda axis: 0 if axis.is_number else len(axis.labels))
        self.across, self.down, self.row_values = across, down, list(down.labels)
        if down.is_number:
            self.row_values.sort(key=lambda value: math.inf if value is None else -cast(float, value))
        columns, rows = ({v: at for at, v in enumerate(each)} for each in (across.labels, self.row_values))
        least = _NO_ROWS * sum(point.rows or 0 for point in self.points)
        self.cells = [
            _HeatMapCell(
                columns[x], rows[y], f"{across.labels[x]}, {down.labels[y]}", point, (point.rows or 0) > least
            )
            for point in self.points
            if (x := point.at[across.index]) in columns and (y := point.at[down.index]) in rows
        ]
        sizes = (abs(cell.point.log_odds) for cell in self.cells if cell.has_rows)
        self.limit = max([_LEAST_COLOUR_RANGE, *filter(math.isfinite, sizes)])

        self.left = max(down.label_width + 10, 40)
        self.cell_width = (self.right - self.left) / len(columns)
        self.cell_height = min(max(170 / len(rows), 12), 44)
        self.bottom = self.top + self.cell_height * len(rows)
        self.has_upright_labels = across.label_width + 3 > self.cell_width
        self.height = round(self.bottom + (across.label_width if self.has_upright_labels else 12) + 84)

        notes = ["What the two add together, beyond their own effects."]
        if across.is_number:
            notes.append("Numbers are not to scale, and blend between cells.")
        self.notes = notes + [
            f"{axis.left_out:,} rarer levels of {shortened(axis.column, 24)} left out."
            for axis in axes
            if axis.left_out
        ]

    def opacity(self, log_odds: float) -> float:
        """Return a cell's opacity, from 0 at log-odds of 0, up to 1 at plus or minus `limit`."""
        return 0 if math.isnan(log_odds) else round(min(abs(log_odds) / self.limit, 1), 3)


class BarPicture(_EffectPicture):
    """A BarPicture has a bar for each level of a category or word of a text, or for the top 20.

    The bars run from the highest log-odds to the lowest. A missing value comes last. A date has all its
    weekdays, hours and months, in their own order, and each cycle has a heading.
    """

    template = "drawing/bars.svg"
    top = 42

    def __init__(self, effect: PartialEffect, shape: Shape, *, has_characters: bool = False) -> None:
        super().__init__(effect)
        levels = [each for each in self.points if each.at[0] is not None]
        missing = [each for each in self.points if each.at[0] is None]
        kept, notes = levels, ["A date's weekday, hour and month add up."]
        if not (is_calendar := isinstance(shape, CycleShape)):
            kept = sorted(levels, key=_importance, reverse=True)[:_MOST_BARS]
            kept.sort(key=lambda each: -each.log_odds)
            left_out = len(levels) - len(kept)
            notes = [f"The {len(kept)} most telling levels; {left_out:,} more left out."] if left_out else []
        self.bars = kept + missing
        self.labels = [_MISSING if each.at[0] is None else shortened(each.at[0], 21) for each in self.bars]
        self.has_rows = not isinstance(shape, WordShape)
        self.left, self.right = max(60, 12 + widest(self.labels)), 266 if self.has_rows else 306
        self.x = Scale.of_log_odds((each.log_odds for each in self.bars), self.left, self.right)
        self.bar_spacing = 24 if len(self.bars) <= 8 else 16
        self.bar_ys, self.headings = list[float](), dict[str, float]()
        self.bottom = self.top
        for cycle, bars in groupby(self.bars, lambda bar: is_calendar and _CYCLE_OF.get(bar.at[0], "")):
            if cycle:
                self.headings[cycle] = self._add_line()
            elif is_calendar:  # a blank line parts the missing value from the last cycle
                self._add_line()
            self.bar_ys += [self._add_line() for _ in bars]
        self.bottom = max(self.bottom, self.top + self.bar_spacing)
        self.height = self.bottom + 40
        self.notes = notes + (
            _notes_on_words(shape, len(kept), has_characters) if isinstance(shape, WordShape) else []
        )

    def _add_line(self) -> float:
        """Make the plot one line taller, and return the y of that line's middle."""
        self.bottom += self.bar_spacing
        return self.bottom - self.bar_spacing / 2

    @property
    def labelled_ticks(self) -> list[Tick]:
        """Return every tick if all their labels fit, and else every second or third, counted from 0."""
        ticks, zero = self.x.ticks(), list(self.x.labels).index(0)
        choices = (ticks[zero % step :: step] for step in range(1, len(ticks) + 1))
        return next(each for each in choices if all(are_apart(*two) for two in pairwise(each)))


def _importance(point: _DrawnPoint) -> float:
    """Return |log-odds| * sqrt(rows), by which the levels to draw are chosen.

    By their log-odds alone, the rarest levels would crowd out the levels that most rows have.
    """
    part = abs(point.log_odds) * math.sqrt(1 if point.rows is None else point.rows)
    return 0 if math.isnan(part) else part


def _notes_on_words(shape: WordShape, words_drawn: int, has_characters: bool) -> list[str]:
    if len(shape.scores) and not shape.pictured:
        return ["Not exact: a vector has no picture. Its strength is that of all its dimensions."]
    units = "runs of characters" if has_characters else "words"
    drawn = f"only the {words_drawn} most telling {units}, once each"
    notes = [f"Not exact: {drawn if words_drawn else 'no word moves the log-odds'}."]
    if len(shape.scores) > shape.pictured:
        notes.append("Its strength also counts what has no picture, such as the text's vector.")
    return notes
