"""Lays out a confusion matrix as a shaded table that fits on a page."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np

from oddsmith.engine.arrays import Floats, Ints
from oddsmith.service.drawing.wording import counted, narrow_count, percent
from oddsmith.service.evaluations.schemas import Evaluation

_MAX_NAMED = 24
_FEWEST_NAMED_ACTIONS = 2
_MAX_ROOMY_COLUMNS = 6
_SHADES = 8


class LabelGroup(NamedTuple):
    """A LabelGroup is a row or a column of the table: one label, or with no `name`, the sum of the rest."""

    name: str | None
    indices: Sequence[int]


class MatrixCell(NamedTuple):
    """A MatrixCell has a short `text`, that number `in_full`, and a `shade` by its share of its row."""

    text: str
    in_full: str
    shade: int
    verdict: Literal["right", "wrong", "neither"]


@dataclass(frozen=True)
class MatrixLayout:
    """A MatrixLayout says which labels get a row or a column of their own, and which are summed.

    The first `classes` labels are the same on both sides. After those, `actual` has the labels that the model
    never saw, and `predicted` has extra actions such as "review".
    """

    classes: int
    actual: Sequence[LabelGroup]
    predicted: Sequence[LabelGroup]

    @classmethod
    def fitting(cls, classes: int, actual: Sequence[str], predicted: Sequence[str], counts: Ints) -> Self:
        """Choose the labels to name: classes before unseen labels, and those in the most mistakes first.

        An extra action is no mistake, and is never summed with classes.
        """
        mistakes = counts[:, :classes].copy()
        mistakes[range(classes), range(classes)] = 0
        by_row = mistakes.sum(axis=1)
        by_row[:classes] += mistakes.sum(axis=0) + counts.sum() + 1
        room = max(_MAX_NAMED - classes, _FEWEST_NAMED_ACTIONS)
        actions = _groups(predicted[classes:], counts[:, classes:].sum(axis=0), room, first=classes)
        return cls(
            classes, _groups(actual, by_row), [*_groups(predicted[:classes], by_row[:classes]), *actions]
        )

    @property
    def is_dense(self) -> bool:
        return len(self.predicted) > _MAX_ROOMY_COLUMNS

    @property
    def named_classes(self) -> list[int]:
        return [indices[0] for name, indices in self.actual if name is not None and indices[0] < self.classes]

    def cells(self, counts: Ints) -> list[list[MatrixCell]]:
        shown = narrow_count if self.is_dense else counted
        return self._cells(counts, lambda rows: (shown(int(rows)), counted(int(rows))))

    def shares(self, weights: Floats) -> list[list[MatrixCell]]:
        """Return the table's cells for a matrix of weights, each as a percentage of the total weight."""
        return self._cells(weights / weights.sum(), lambda share: (percent(share),) * 2)

    def _cells(
        self, amounts: Ints | Floats, write: Callable[[float], tuple[str, str]]
    ) -> list[list[MatrixCell]]:
        found = []
        for actual in self.actual:
            row = amounts[actual.indices].sum(axis=0)
            sums, total = [float(row[group.indices].sum()) for group in self.predicted], row.sum() or 1
            # The square root keeps a few mistakes visible beside many right answers.
            shades = [min(math.ceil(_SHADES * math.sqrt(each / total)), _SHADES) for each in sums]
            found.append(
                [
                    MatrixCell(*write(each), shade, self._verdict(actual, predicted))
                    for each, shade, predicted in zip(sums, shades, self.predicted, strict=True)
                ]
            )
        return found

    def _verdict(self, actual: LabelGroup, predicted: LabelGroup) -> Literal["right", "wrong", "neither"]:
        if predicted.indices[-1] >= self.classes:
            return "neither"
        if set(actual.indices).isdisjoint(predicted.indices):
            return "wrong"
        return "neither" if None in (actual.name, predicted.name) else "right"


def _groups(names: Sequence[str], weights: Ints, room: int = _MAX_NAMED, first: int = 0) -> list[LabelGroup]:
    """Name the labels of most weight, and put the rest in one group. Their indices start at `first`."""
    order = (first + np.argsort(-weights, kind="stable")).tolist()
    kept = len(names) if len(names) <= room + 1 else room
    named = [LabelGroup(names[place - first], [place]) for place in sorted(order[:kept])]
    return [*named, LabelGroup(None, sorted(order[kept:]))] if order[kept:] else named


@dataclass(frozen=True)
class MatrixTable:
    """A MatrixTable is an evaluation's confusion matrix, as its report shows it."""

    layout: MatrixLayout
    cells: list[list[MatrixCell]]
    shares: list[list[MatrixCell]] | None
    """If the metrics are weighted, these cells hold shares of the weight."""
    right: int
    """This many predictions gave the actual class."""


def matrix_of(evaluation: Evaluation) -> MatrixTable | None:
    if (stored := evaluation.confusion_matrix) is None:
        return None
    counts, classes = np.array(stored.counts), len(evaluation.classes)
    layout = MatrixLayout.fitting(classes, stored.actual, stored.predicted, counts)
    shares = None if stored.weights is None else layout.shares(np.array(stored.weights))
    return MatrixTable(layout, layout.cells(counts), shares, int(counts[:, :classes].trace()))


def shown_classes(evaluation: Evaluation, table: MatrixTable | None) -> list[int]:
    """Return the indices of the classes that a page has room to name."""
    return list(range(len(evaluation.classes))) if table is None else table.layout.named_classes
