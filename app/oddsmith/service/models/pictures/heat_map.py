"""A pair's effect: a cell for each value of one column with each value of the other."""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self, cast

from oddsmith.classifier.features.shapes import Surface, Value
from oddsmith.service.drawing.wording import shortened, text_width
from oddsmith.service.models.pictures.marks import MISSING, Mark
from oddsmith.service.models.pictures.scales import LETTER, value_labels

MOST_LEVELS = 25
_LABEL_LETTERS = 19
# Sharing rows among the corners of their cells leaves rounding errors where there are none.
_NO_ROWS = 1e-12
_FAINTEST_SCALE = 0.01


@dataclass(frozen=True)
class Side:
    """One column's values in the order that they are drawn. `index` is its place in a mark's `at`."""

    index: int
    column: str
    labels: dict[Value, str]
    is_number: bool
    left_out: int

    @classmethod
    def of(cls, index: int, column: str, marks: Sequence[Mark], *, is_date: bool) -> Self:
        rows: dict[Value, float] = defaultdict(float)
        for mark in marks:
            rows[mark.at[index]] += mark.rows or 0
        values = [value for value in rows if value is not None]
        is_number = not any(isinstance(value, str) for value in values)
        if is_number:
            kept, labels = values, value_labels(cast(list[float], values), is_date=is_date)
        else:
            commonest = set(sorted(values, key=lambda value: -rows[value])[:MOST_LEVELS])
            kept = [value for value in values if value in commonest]
            labels = [shortened(str(value), _LABEL_LETTERS) for value in kept]
        gap: dict[Value, str] = {None: MISSING} if None in rows else {}
        return cls(
            index, column, dict(zip(kept, labels, strict=True)) | gap, is_number, len(values) - len(kept)
        )

    @property
    def room(self) -> int:
        """For its longest label."""
        return round(LETTER * max(map(text_width, self.labels.values()), default=0))


class Cell(NamedTuple):
    column: int
    row: int
    label: str
    mark: Mark
    has_rows: bool


@dataclass(frozen=True)
class HeatMap:
    """Colour is at its fullest at `limit`, on either side of 0."""

    template: ClassVar[str] = "heat_map.svg"
    top: ClassVar[int] = 22
    right: ClassVar[int] = 352

    across: Side
    down: Side
    rows: list[Value]
    cells: list[Cell]
    limit: float
    notes: list[str]

    @classmethod
    def of(cls, surface: Surface, marks: Sequence[Mark], dates: Collection[str]) -> Self:
        sides = [Side.of(i, a.column, marks, is_date=a.column in dates) for i, a in enumerate(surface.axes)]
        # Levels read best down the side, where there is room for their names.
        across, down = sorted(sides, key=lambda side: 0 if side.is_number else len(side.labels))
        rows = list(down.labels)
        if down.is_number:
            rows.sort(key=lambda value: math.inf if value is None else -cast(float, value))
        columns, lines = ({value: at for at, value in enumerate(each)} for each in (across.labels, rows))
        least = _NO_ROWS * sum(mark.rows or 0 for mark in marks)
        cells = [
            Cell(
                columns[x], lines[y], f"{across.labels[x]}, {down.labels[y]}", mark, (mark.rows or 0) > least
            )
            for mark in marks
            if (x := mark.at[across.index]) in columns and (y := mark.at[down.index]) in lines
        ]
        sizes = [abs(cell.mark.log_odds) for cell in cells if cell.has_rows]
        notes = ["What the two add together, beyond their own effects."]
        if across.is_number:
            notes.append("Numbers are not to scale, and blend between cells.")
        notes += [
            f"{side.left_out:,} rarer levels of {shortened(side.column, 24)} left out."
            for side in sides
            if side.left_out
        ]
        return cls(across, down, rows, cells, max([_FAINTEST_SCALE, *filter(math.isfinite, sizes)]), notes)

    @property
    def left(self) -> int:
        return max(self.down.room + 10, 40)

    @property
    def cell_width(self) -> float:
        return (self.right - self.left) / len(self.across.labels)

    @property
    def cell_height(self) -> float:
        return min(max(170 / len(self.rows), 12), 44)

    @property
    def is_turned(self) -> bool:
        """Whether the labels along the bottom must stand on end."""
        return self.across.room + 3 > self.cell_width

    @property
    def bottom(self) -> float:
        return self.top + self.cell_height * len(self.rows)

    @property
    def height(self) -> float:
        return round(self.bottom + (self.across.room if self.is_turned else 12) + 84)

    def depth(self, log_odds: float) -> float:
        """A cell's opacity. Over the paper, that makes a diverging scale in light and in dark."""
        return 0 if math.isnan(log_odds) else round(min(abs(log_odds) / self.limit, 1), 3)
