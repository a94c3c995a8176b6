"""Totals and notes below a table."""

import math
import re
from collections.abc import Iterator, Sequence

import pyarrow as pa

from oddsmith.errors import Notice, quoted
from oddsmith.tabular.formats.sample import is_note, is_word
from oddsmith.tabular.formats.source import Block
from oddsmith.tabular.levels import mean_words
from oddsmith.tabular.numbers import parse_number
from oddsmith.tabular.schema import PADDING, fold
from oddsmith.tabular.survey import Survey

_MOST_ROWS = 10
_TOTAL = re.compile(
    r"(grand |sub-?)?(totals?|sum|totale|totaal|totaux|summe|gesamt\w*|suma|итог\w*|合计|合計|总计)\b.{0,20}"
)


class Footer:
    """Holds back the last rows that look like a footer, until the rows above can tell if they are."""

    def __init__(self) -> None:
        self._held: Block = []

    def above(self, blocks: Iterator[Block]) -> Iterator[Block]:
        for block in blocks:
            if self._held and len(self._held[0]):
                block = [pa.concat_arrays(pair) for pair in zip(self._held, block, strict=True)]
            end = length = len(block[0])
            while end > max(length - _MOST_ROWS, 0) and _looks_apart(_row(block, end - 1)):
                end -= 1
            self._held = [cells.slice(end) for cells in block] if end < length else []
            if end:
                yield [cells.slice(0, end) for cells in block] if end < length else block

    def judge(self, surveys: Sequence[Survey]) -> tuple[Block | None, list[Notice]]:
        """The held rows that are data after all, and a warning for each that is not or may not be."""
        warnings = []
        kept = []
        for index in range(len(self._held[0]) if self._held else 0):
            row = _row(self._held, index)
            notice = _judge_row(row, surveys) if surveys else None
            if notice is None or notice.code == "possible_totals_row":
                kept.append(index)
            if notice:
                warnings.append(notice)
        return [cells.take(kept) for cells in self._held] if kept else None, warnings


def _row(block: Block, index: int) -> dict[int, str]:
    """The filled cells, by column."""
    cells = ((cells[index].as_py() or "").strip(PADDING) for cells in block)
    return {position: cell for position, cell in enumerate(cells) if cell}


def _looks_apart(row: dict[int, str]) -> bool:
    return len(row) == 1 or _totals_label(row) is not None


def _totals_label(row: dict[int, str]) -> int | None:
    labels = (position for position, cell in row.items() if len(cell) < 40 and _TOTAL.fullmatch(fold(cell)))
    return next(labels, None)


def _judge_row(row: dict[int, str], surveys: Sequence[Survey]) -> Notice | None:
    position = _totals_label(row)
    if position is not None and len(row) > 1:
        label = row[position]
        if label in surveys[position].tally.counts:
            return None
        if any(_is_sum(cell, surveys[place]) for place, cell in row.items()):
            return Notice("totals_row", f"The row {quoted(label)} sums the rows above it, and was left out.")
        message = (
            f"The row {quoted(label)} near the end looks like a totals row, but does not sum the rows above, "
            "so it was kept. If it is not data, remove it from the file."
        )
        return Notice("possible_totals_row", message)
    position, cell = next(iter(row.items()))
    if _is_footnote(cell, position, surveys):
        return Notice("footer_skipped", f"The note {quoted(cell)} below the table was left out.")
    return None


def _is_sum(cell: str, survey: Survey) -> bool:
    number = parse_number(cell)
    if number is None or survey.numbers.readable < 2:
        return False
    return any(
        total and math.isclose(number.preferring(mark), total, rel_tol=2e-3)
        for mark, total in survey.sums.items()
    )


def _is_footnote(cell: str, position: int, surveys: Sequence[Survey]) -> bool:
    used = [place for place, survey in enumerate(surveys) if survey.filled]
    if len(used) < 2 or position > used[0] or not is_word(cell):
        return False
    survey = surveys[position]
    if survey.numbers.readable + survey.dates.readable == survey.values:
        return True
    words = mean_words(survey.tally)
    return is_note(cell) or (words < 1.5 and len(cell.split(maxsplit=4)) > 3)
