"""The effect of a category or a text: a bar for each level or word."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

from oddsmith.classifier.features.shapes import Shape, WordShape
from oddsmith.service.drawing.wording import shortened, text_width
from oddsmith.service.models.pictures.marks import MISSING, Mark
from oddsmith.service.models.pictures.scales import LETTER, LogOddsScale, Tick, spaced

MOST_BARS = 20
_LABEL_LETTERS = 21


@dataclass(frozen=True)
class Bars:
    template: ClassVar[str] = "bars.svg"
    top: ClassVar[int] = 42

    marks: list[Mark]
    labels: list[str]
    left: int
    x: LogOddsScale
    has_rows: bool
    notes: list[str]

    @classmethod
    def of(cls, shape: Shape, marks: Sequence[Mark]) -> Self:
        """From the level most for the class to the one most against it, and then a missing cell."""
        levels = [mark for mark in marks if mark.at[0] is not None]
        kept = sorted(levels, key=_part_of_variance, reverse=True)[:MOST_BARS]
        shown = sorted(kept, key=lambda mark: -mark.log_odds) + [m for m in marks if m.at[0] is None]
        labels = [MISSING if m.at[0] is None else shortened(str(m.at[0]), _LABEL_LETTERS) for m in shown]
        left = max(60, 12 + round(LETTER * max(map(text_width, labels), default=0)))
        are_words = isinstance(shape, WordShape)
        notes = []
        if left_out := len(levels) - len(kept):
            notes.append(f"The {len(kept)} most telling levels; {left_out:,} more left out.")
        if isinstance(shape, WordShape) and len(shape.scores) and not shape.pictured:
            notes.append("Not exact: a vector has no picture. Its strength is that of all its dimensions.")
        elif are_words:
            notes.append(
                f"Not exact: only the {len(kept)} most telling words, once each."
                if kept
                else "Not exact: no word moves the log-odds."
            )
            if isinstance(shape, WordShape) and len(shape.scores) > shape.pictured:
                notes.append("Its strength also counts what has no picture, such as the text's vector.")
        scale = LogOddsScale.of((mark.log_odds for mark in shown), left, 306 if are_words else 266)
        return cls(shown, labels, left, scale, not are_words, notes)

    @property
    def pitch(self) -> int:
        return 24 if len(self.marks) <= 8 else 16

    @property
    def bottom(self) -> int:
        return self.top + self.pitch * max(len(self.marks), 1)

    @property
    def height(self) -> int:
        return self.bottom + 40

    @property
    def x_ticks(self) -> list[Tick]:
        """Every one if they all have room, and else every second or third, counted from 0."""
        ticks, zero = self.x.ticks(), list(self.x.axis.ticks).index(0)
        choices = (ticks[zero % step :: step] for step in range(1, len(ticks) + 1))
        return next(each for each in choices if spaced(each) == each)


def _part_of_variance(mark: Mark) -> float:
    """As its square root. By size alone, the rarest levels would crowd out those that rows really have."""
    part = abs(mark.log_odds) * math.sqrt(1 if mark.rows is None else mark.rows)
    return 0 if math.isnan(part) else part
