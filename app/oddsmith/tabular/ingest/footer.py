"""Detect the totals and notes that people put below a table, and leave them out."""

import math
import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence

import pyarrow as pa

from oddsmith.errors import DataWarning, quoted
from oddsmith.tabular.formats.base import RowBlock
from oddsmith.tabular.formats.preview import is_note, is_word
from oddsmith.tabular.schema import PADDING, normalise
from oddsmith.tabular.type_inference.column_stats import ColumnStats
from oddsmith.tabular.type_inference.levels import mean_words
from oddsmith.tabular.values.arrays import to_strings
from oddsmith.tabular.values.numbers import parse_number

_FilledCells = dict[int, str]
"""_FilledCells maps the position of each filled cell in a row to its text."""

_MOST_ROWS = 10
_FEWEST_SUMMED = 3
_LONGEST_LABEL = 40
_TOTAL = re.compile(
    r"(grand |sub-?)?(totals?|sum|totale|totaal|totaux|summe|gesamt\w*|suma|итог\w*|合计|合計|总计)\b.{0,20}"
)
_STATISTIC = re.compile(
    r"(average|avg|mean|median|count|min(imum)?|max(imum)?|std ?(dev)?|mittelwert|moyenne|promedio)[.:]?"
)
_SUBTOTAL = re.compile(r"(?:(?P<group>.+) |sub-?)?total:?", re.IGNORECASE)


class FooterFilter:
    """A FooterFilter holds back a table's last rows if they may be totals or notes.

    `resolve` judges them once the sums of the rows above are known.
    """

    def __init__(self) -> None:
        self._held: list[RowBlock] = []

    def above(self, blocks: Iterator[RowBlock]) -> Iterator[RowBlock]:
        """Yield the blocks without the rows that are held back."""
        last: deque[RowBlock] = deque()
        for block in blocks:
            last.append(block)
            while sum(len(each[0]) for each in last) - len(last[0][0]) > _MOST_ROWS:
                yield last.popleft()
        if not last:
            return
        block = last[0] if len(last) == 1 else list(map(_joined, zip(*last, strict=True)))
        end = _footer_start(block)
        self._held = [[cells.slice(at, 1) for cells in block] for at in range(end, len(block[0]))]
        if end:
            yield [cells.slice(0, end) for cells in block]

    def resolve(
        self, all_stats: Sequence[ColumnStats], keep: Callable[[RowBlock], None]
    ) -> list[DataWarning]:
        """Pass the held-back rows that may be data to `keep`. Return warnings about totals and notes."""
        warnings = _totals_among_rows(all_stats)
        for held in self._held:
            below_totals = any(warning.code == "totals_row" for warning in warnings)
            warning = _classify_row(_row(held, 0), all_stats, below_totals) if all_stats else None
            if warning is None or warning.code == "possible_totals_row":
                keep(held)
            if warning:
                warnings.append(warning)
        return warnings


def _joined(parts: Sequence[pa.Array]) -> pa.Array:
    """Join a column's last blocks as strings, though the first of them may have been read as floats."""
    return pa.concat_arrays(list(map(to_strings, parts)))


def _row(block: RowBlock, index: int) -> _FilledCells:
    cells = ((to_strings(cells.slice(index, 1))[0].as_py() or "").strip(PADDING) for cells in block)
    return {position: cell for position, cell in enumerate(cells) if cell}


def _footer_start(block: RowBlock) -> int:
    end = length = len(block[0])
    while end > max(length - _MOST_ROWS, 0) and _may_be_footer(_row(block, end - 1)):
        end -= 1
    if end > 1 and _may_be_sums(_row(block, end - 1), _row(block, end - 2)):
        return end - 1
    return end


def _may_be_footer(row: _FilledCells) -> bool:
    return (
        len(row) == 1
        or _label_position(row, _TOTAL) is not None
        or _label_position(row, _STATISTIC) is not None
    )


def _may_be_sums(row: _FilledCells, above: _FilledCells) -> bool:
    """Say whether a row may be unlabelled totals: all numbers, and sparser or larger than the row above."""
    if not all(map(parse_number, row.values())):
        return False
    lacks_a_cell = any(position not in row for position in above)
    return lacks_a_cell or all(
        _magnitude(cell) > _magnitude(above.get(position, "")) for position, cell in row.items()
    )


def _magnitude(cell: str) -> float:
    number = parse_number(cell)
    return abs(number.preferring(".")) if number else 0.0


def _label_position(row: _FilledCells, words: re.Pattern[str]) -> int | None:
    short = ((position, cell) for position, cell in row.items() if len(cell) < _LONGEST_LABEL)
    return next((position for position, cell in short if words.fullmatch(normalise(cell))), None)


def _classify_row(
    row: _FilledCells, all_stats: Sequence[ColumnStats], below_totals: bool
) -> DataWarning | None:
    """Return the warning for a row that is or may be a footer, or None if the row is data."""
    if not any(map(is_word, row.values())):
        return _classify_bare_numbers(row, all_stats)
    if len(row) == 1:
        ((position, cell),) = row.items()
        note = DataWarning("footer_skipped", f"The note {quoted(cell)} below the table was left out.")
        return note if _is_footnote(cell, position, all_stats) else None
    total = _label_position(row, _TOTAL)
    labelled = _label_position(row, _STATISTIC) if total is None else total
    if labelled is None or row[labelled] in all_stats[labelled].value_counts.counts:
        return None
    name = f"The row {quoted(row[labelled])}"
    if total is None:
        says_mean = normalise(row[labelled]).startswith(("av", "mean"))
        is_mean = says_mean and _summed_columns(row, all_stats, as_means=True)
        return _left_out(name) if below_totals or is_mean else None
    if _summed_columns(row, all_stats):
        return _left_out(name)
    return _kept(f"{name} near the end looks like a totals row, but does not sum the rows above")


def _classify_bare_numbers(row: _FilledCells, all_stats: Sequence[ColumnStats]) -> DataWarning | None:
    """Return a warning if an unlabelled row sums the rows above it, and else None.

    The row is left out only if it also lacks a cell that all the other rows have.
    """
    sums = [position for position in _summed_columns(row, all_stats) if _magnitude(row[position]) > 1]
    rows = max(stats.filled for stats in all_stats)
    if 2 * len(sums) <= len(row) or rows < _FEWEST_SUMMED:
        return None
    lacks_a_cell = any(
        stats.filled == rows and position not in row for position, stats in enumerate(all_stats)
    )
    name = f"The row with {quoted(row[sums[0]])} near the end"
    if lacks_a_cell and len(sums) > 1:
        return _left_out(name)
    return _kept(f"{name} sums the rows above, but is not labelled as their total") if rows > 4 else None


def _totals_among_rows(all_stats: Sequence[ColumnStats]) -> list[DataWarning]:
    """Warn of subtotals within the table, such as a pivot table's "North Total" below its "North"."""
    if not any(stats.values == stats.numbers.parsed > 0 for stats in all_stats):
        return []
    for stats in all_stats:
        counts = stats.value_counts.counts
        for level, count in counts.items():
            match = len(level) < _LONGEST_LABEL and _SUBTOTAL.fullmatch(level)
            if match and (match["group"] in counts if match["group"] else 2 * count < stats.filled):
                return [_kept(f"A row labelled {quoted(level)} stands among the others, and may sum some")]
    return []


def _left_out(name: str) -> DataWarning:
    return DataWarning("totals_row", f"{name} sums up the rows above it, and was left out.")


def _kept(suspicion: str) -> DataWarning:
    return DataWarning(
        "possible_totals_row", f"{suspicion}. It was kept. If it is not data, remove it from the file."
    )


def _summed_columns(
    row: _FilledCells, all_stats: Sequence[ColumnStats], *, as_means: bool = False
) -> list[int]:
    """List the columns in which the row holds the sum, or the mean, of the cells above."""

    def matches(cell: str, stats: ColumnStats) -> bool:
        number, count = parse_number(cell), stats.numbers.parsed
        if number is None or count < 2:
            return False
        factor = count if as_means else 1
        return any(
            spread.total and math.isclose(number.preferring(mark) * factor, spread.total, rel_tol=2e-3)
            for mark, spread in stats.spreads.items()
        )

    return [position for position, cell in row.items() if matches(cell, all_stats[position])]


def _is_footnote(cell: str, position: int, all_stats: Sequence[ColumnStats]) -> bool:
    used = [at for at, stats in enumerate(all_stats) if stats.filled]
    if len(used) < 2 or position > used[0]:
        return False
    stats = all_stats[position]
    if stats.numbers.parsed + stats.dates.parsed == stats.values:
        return True
    words = mean_words(stats.value_counts)
    return is_note(cell) or (words < 1.5 and len(cell.split(maxsplit=4)) > 3)
