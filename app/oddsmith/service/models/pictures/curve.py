"""A number's effect: a curve over a strip of the training rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import ClassVar, NamedTuple, Self, cast

from oddsmith.classifier.features.shapes import NumberShape
from oddsmith.service.drawing.wording import percent
from oddsmith.service.models.pictures.marks import MISSING, Mark
from oddsmith.service.models.pictures.scales import LogOddsScale, NumberScale, Tick, value_labels
from oddsmith.service.models.pictures.strip import HistogramBar, histogram, spread

LEFT, RIGHT, TOP, BOTTOM = 46, 350, 28, 178
_MISSING_ROOM = 54
_OVERHANG = 10
# A parabola reaches thousands in a column's tail, which would flatten it where the rows are.
_PARABOLA_LINEAR_TO = 30


class Vertex(NamedTuple):
    x: float
    y: float
    label: str
    mark: Mark


@dataclass(frozen=True)
class Curve:
    """It has a `histogram` if its points have rows, and else a `spread`."""

    template: ClassVar[str] = "curve.svg"
    left: ClassVar[int] = LEFT
    top: ClassVar[int] = TOP
    bottom: ClassVar[int] = BOTTOM
    height: ClassVar[int] = BOTTOM + 76

    right: int
    x_ticks: list[Tick]
    y: LogOddsScale
    vertices: list[Vertex]
    missing: Vertex | None
    histogram: list[HistogramBar]
    spread: tuple[float, ...]
    notes: list[str]

    @classmethod
    def of(cls, shape: NumberShape, marks: Sequence[Mark], *, is_date: bool) -> Self:
        present = [mark for mark in marks if mark.at[0] is not None]
        gap = next((mark for mark in marks if mark.at[0] is None), None)
        values = [cast(float, mark.at[0]) for mark in present]
        distinct, right = sorted(set(values)), RIGHT - (_MISSING_ROOM if gap else 0)
        x = NumberScale.of(distinct, LEFT, right, may_bend=shape.rows is not None)
        linear_to = math.inf if shape.is_exact else _PARABOLA_LINEAR_TO
        y = LogOddsScale.of((mark.log_odds for mark in marks), BOTTOM, TOP, linear_to=linear_to)
        labels = dict(zip(distinct, value_labels(distinct, is_date=is_date), strict=True))
        vertices = [
            Vertex(x.place(value), y.place(mark.log_odds), labels[value], mark)
            for value, mark in zip(values, present, strict=True)
        ]
        places, rows = [vertex.x for vertex in vertices], [mark.rows or 0 for mark in present]
        strip = histogram(places, rows, LEFT, right)
        spike = sum(bar.rows for bar in strip if bar.is_cut) / (sum(m.rows or 0 for m in marks) or 1)
        notes = {
            "Grey: where the training rows lie.": shape.rows is not None,
            "Grey: the training mean ± one standard deviation.": shape.rows is None,
            f"The solid bar has {percent(spike)} of them, and is cut short.": spike > 0,
            "The values crowd together, so the axis is not to scale.": x.uneven,
            "The log-odds are on a logarithmic scale.": y.logarithmic,
            "A triangle marks infinite log-odds.": any(math.isinf(mark.log_odds) for mark in marks),
            "Not exact: a smooth curve, drawn through samples.": not shape.is_exact,
        }
        return cls(
            right,
            x.ticks(right + _OVERHANG, is_date=is_date),
            y,
            vertices,
            Vertex(RIGHT - 16, y.place(gap.log_odds), MISSING, gap) if gap else None,
            strip,
            spread(shape, x) if shape.rows is None else (),
            [note for note, applies in notes.items() if applies],
        )

    @property
    def lines(self) -> list[str]:
        """The points of each unbroken line. None runs to an infinite value, which is off the scale."""
        runs = groupby(self.vertices, lambda vertex: math.isfinite(vertex.mark.log_odds))
        return [" ".join(f"{each.x:g},{each.y:g}" for each in run) for is_finite, run in runs if is_finite]
