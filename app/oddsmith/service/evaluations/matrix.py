"""`matrix_of` lays out a confusion matrix as a shaded table that fits on a page."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np

from oddsmith.drawing.wording import counted, narrow_count, percent
from oddsmith.engine.arrays import Floats, Ints
from oddsmith.service.evaluations.schemas import Evaluation

_MAX_NAMED = 24
_FEWEST_NAMED_ACTIONS = 2
_MAX_ROOMY_COLUMNS = 6
_SHADES = 8
_PAIRS_SHOWN = 10


class LabelGroup(NamedTuple):
    """A LabelGroup is a row or a column of the table: one label, or with no `name`, the sum of the rest."""

    name: str | None
    indices: Sequence[int]


class MatrixCell(NamedTuple):
    """A MatrixCell holds a number as text, short and in full, and a `shade` for its share of the row."""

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

    def cells(self, amounts: Ints | Floats, *, as_percentages: bool = False) -> list[list[MatrixCell]]:
        """Return the table's cells, for a matrix of counts or of shares of the whole."""
        found = []
        for actual in self.actual:
            row, cells = amounts[actual.indices].sum(axis=0), []
            for predicted in self.predicted:
                amount = float(row[predicted.indices].sum())
                in_full = percent(amount) if as_percentages else counted(int(amount))
                text = narrow_count(int(amount)) if self.is_dense and not as_percentages else in_full
                # The square root keeps a few mistakes visible beside many right answers.
                shade = min(math.ceil(_SHADES * math.sqrt(amount / (row.sum() or 1))), _SHADES)
                cells.append(MatrixCell(text, in_full, shade, self._verdict(actual, predicted)))
            found.append(cells)
        return found

    def _verdict(self, actual: LabelGroup, predicted: LabelGroup) -> Literal["right", "wrong", "neither"]:
        if predicted.indices[-1] >= self.classes:
            return "neither"
        if set(actual.indices).isdisjoint(predicted.indices):
            return "wrong"
        return "neither" if None in (actual.name, predicted.name) else "right"


class MatrixTable(NamedTuple):
    """A MatrixTable is an evaluation's confusion matrix, as its report shows it."""

    layout: MatrixLayout
    cells: list[list[MatrixCell]]
    shares: list[list[MatrixCell]] | None
    """If the metrics are weighted, `shares` is a second table, of each cell's share of the weight."""
    right: int
    """`right` counts the correct predictions."""


def matrix_of(evaluation: Evaluation) -> MatrixTable | None:
    if (stored := evaluation.confusion_matrix) is None:
        return None
    counts, classes = np.array(stored.counts), len(evaluation.classes)
    layout = MatrixLayout.fitting(classes, stored.actual, stored.predicted, counts)
    weights = None if stored.weights is None else np.array(stored.weights)
    shares = None if weights is None else layout.cells(weights / weights.sum(), as_percentages=True)
    return MatrixTable(layout, layout.cells(counts), shares, int(counts[:, :classes].trace()))


class ConfusedPair(NamedTuple):
    """A ConfusedPair counts the rows of `first` that were taken for `second`, and the reverse."""

    first: str
    second: str
    forward: int
    backward: int


def confused_pairs(evaluation: Evaluation) -> tuple[list[ConfusedPair], int]:
    """Return the pairs of labels with the most mistakes both ways together, and how many pairs have any."""
    stored, classes = evaluation.confusion_matrix, len(evaluation.classes)
    assert stored is not None
    # (labels, labels), where a label that the model never saw is never predicted.
    counts = np.zeros((len(stored.actual), len(stored.actual)), np.int64)
    counts[:, :classes] = np.array(stored.counts)[:, :classes]
    both = np.triu(counts + counts.T, 1)
    pairs = np.argwhere(both)[np.argsort(-both[both > 0], kind="stable")]
    found = []
    for one, other in pairs[:_PAIRS_SHOWN].tolist():
        a, b = (one, other) if counts[one, other] >= counts[other, one] else (other, one)
        found.append(ConfusedPair(stored.actual[a], stored.actual[b], int(counts[a, b]), int(counts[b, a])))
    return found, len(pairs)


def shown_classes(evaluation: Evaluation, table: MatrixTable | None) -> list[int]:
    """Return the indices of the classes that a page has room to name."""
    return list(range(len(evaluation.classes))) if table is None else table.layout.named_classes


def _groups(names: Sequence[str], weights: Ints, room: int = _MAX_NAMED, first: int = 0) -> list[LabelGroup]:
    """Give the `room` labels of most weight a group each, and pool the rest. Indices start at `first`."""
    order = (first + np.argsort(-weights, kind="stable")).tolist()
    kept = len(names) if len(names) <= room + 1 else room
    named = [LabelGroup(names[place - first], [place]) for place in sorted(order[:kept])]
    return [*named, LabelGroup(None, sorted(order[kept:]))] if order[kept:] else named
