"""A confusion matrix laid out to be read: shaded, and no larger than a page."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np

from oddsmith.engine.arrays import Floats, Ints
from oddsmith.service.drawing.wording import count, narrow_count, percent

MAX_NAMED = 24
FEWEST_NAMED_ACTIONS = 2
MAX_ROOMY_COLUMNS = 6
SHADES = 8


class Line(NamedTuple):
    """A row or a column. The one with no name sums all that are not named."""

    name: str | None
    places: Sequence[int]


class Cell(NamedTuple):
    text: str
    in_full: str
    shade: int
    verdict: Literal["right", "wrong", "neither"]


@dataclass(frozen=True)
class MatrixLayout:
    """The first `classes` of the actual labels and of the predicted actions are the same."""

    classes: int
    actual: Sequence[Line]
    predicted: Sequence[Line]

    @classmethod
    def fitting(cls, classes: int, actual: Sequence[str], predicted: Sequence[str], counts: Ints) -> Self:
        """Where not all can be named, classes come first, and then whatever is in the most mistakes.

        Extra actions are no mistakes, and are never summed with classes.
        """
        mistakes = counts[:, :classes].copy()
        mistakes[range(classes), range(classes)] = 0
        by_row = mistakes.sum(axis=1)
        by_row[:classes] += mistakes.sum(axis=0) + counts.sum() + 1
        room = max(MAX_NAMED - classes, FEWEST_NAMED_ACTIONS)
        actions = _lines(predicted[classes:], counts[:, classes:].sum(axis=0), room, first=classes)
        return cls(
            classes, _lines(actual, by_row), [*_lines(predicted[:classes], by_row[:classes]), *actions]
        )

    @property
    def is_dense(self) -> bool:
        return len(self.predicted) > MAX_ROOMY_COLUMNS

    @property
    def named_classes(self) -> list[int]:
        return [places[0] for name, places in self.actual if name is not None and places[0] < self.classes]

    def cells(self, counts: Ints) -> list[list[Cell]]:
        shown = narrow_count if self.is_dense else count
        return self._cells(counts, lambda rows: (shown(int(rows)), count(int(rows))))

    def shares(self, weights: Floats) -> list[list[Cell]]:
        """Lay out each cell's share of all the weight."""
        return self._cells(weights / weights.sum(), lambda share: (percent(share),) * 2)

    def _cells(self, amounts: Ints | Floats, spell: Callable[[float], tuple[str, str]]) -> list[list[Cell]]:
        found = []
        for actual in self.actual:
            row = amounts[actual.places].sum(axis=0)
            sums, total = [float(row[line.places].sum()) for line in self.predicted], row.sum() or 1
            # The root keeps a few mistakes visible beside many right answers.
            shades = [min(math.ceil(SHADES * math.sqrt(each / total)), SHADES) for each in sums]
            found.append(
                [
                    Cell(*spell(each), shade, self._verdict(actual, predicted))
                    for each, shade, predicted in zip(sums, shades, self.predicted, strict=True)
                ]
            )
        return found

    def _verdict(self, actual: Line, predicted: Line) -> Literal["right", "wrong", "neither"]:
        if predicted.places[-1] >= self.classes:
            return "neither"
        if set(actual.places).isdisjoint(predicted.places):
            return "wrong"
        return "neither" if None in (actual.name, predicted.name) else "right"


def _lines(names: Sequence[str], weights: Ints, room: int = MAX_NAMED, first: int = 0) -> list[Line]:
    """Those of most weight are named. `first` is the place of the first of them all."""
    order = (first + np.argsort(-weights, kind="stable")).tolist()
    kept = len(names) if len(names) <= room + 1 else room
    named = [Line(names[place - first], [place]) for place in sorted(order[:kept])]
    return [*named, Line(None, sorted(order[kept:]))] if order[kept:] else named
