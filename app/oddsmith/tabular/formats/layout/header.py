"""Whether a table's first row holds names, when it is not plainly words above numbers."""

import re
from collections import Counter
from itertools import pairwise
from statistics import median

from oddsmith.tabular.formats.layout.preview import Preview, is_number_or_date, is_word

_YEAR = re.compile(r"(19|20)\d\d")


def is_header(preview: Preview, at: int, *, likely: bool) -> bool:
    """`likely` decides when the rows do not."""
    row, below = preview.rows[at], preview.rows[at + 1 :]
    if not below:
        return likely and not all(map(is_number_or_date, filter(None, row)))
    # A header that joined files repeat must not pass for a level.
    others = [other for other in below if other != row] or below
    columns = enumerate(zip(*others, strict=True))
    votes = sum(
        _vote(row[position], cells) for position, cells in columns if position not in preview.typed_columns
    )
    if preview.typed_columns:
        return _has_odd_names(preview, at, words_agree=votes > 0)
    return votes > 0 or (likely and votes == 0)


def _has_odd_names(preview: Preview, at: int, *, words_agree: bool) -> bool:
    """Above numbers: names such as 0, 1, 2 or 2019, 2020, or none above the index of pandas."""
    cells = preview.typed_cells(at)
    values, words = list(filter(is_number_or_date, cells)), list(filter(is_word, cells))
    if len(set(values)) < len(values):
        return False
    if len(words) > 1 or _is_above_an_index(preview, at):
        return True
    if preview.recurs(at):
        return False
    if words or (words_agree and (not values or _counts_up(values))):
        return True
    if not cells:
        return preview.typed_columns == [0] and preview.rows[at + 1][0] in ("0", "1")
    below = [preview.typed_cells(other) for other in range(at + 1, min(at + 20, len(preview.rows)))]
    return _counts_up(values) and _is_unlike(values, below)


def _is_above_an_index(preview: Preview, at: int) -> bool:
    first, *others = preview.rows[at]
    index = [row[0] for row in preview.rows[at + 1 :]]
    return not first and all(map(is_word, others)) and index[0] in ("0", "1") and _counts_up(index)


def _is_unlike(values: list[str], below: list[list[str]]) -> bool:
    if all(map(_YEAR.fullmatch, values)):
        return not all(map(_YEAR.fullmatch, below[0]))
    fractions = any("." in cell for cell in below[0])
    return not any(map(_counts_up, below)) and (len(values) > 4 or (values[0] == "0" and fractions))


def _counts_up(cells: list[str]) -> bool:
    if len(cells) < 2 or not all(map(str.isdecimal, cells)):
        return False
    steps = Counter(after - before for before, after in pairwise(map(int, cells)))
    # The middle of a wide table is not in the preview, which makes one jump.
    return min(steps) > 0 and steps[1] >= max(len(cells) - 2, 1)


def _vote(cell: str, below: tuple[str, ...]) -> int:
    """Whether the top cell of a column of words looks like its name (1), its data (-1), or either (0)."""
    if not cell:
        return 0
    if cell in below or _is_like_codes(cell, below):
        return -1
    if median(len(other.split()) for other in below) >= 4:
        sentence = len(cell.split()) >= 6 and not cell.endswith("?")
        return -1 if sentence else int(cell.isidentifier())
    holds_levels = len(below) >= 4 and 2 * len(set(below)) <= len(below)
    return int(holds_levels)


def _is_like_codes(cell: str, below: tuple[str, ...]) -> bool:
    shape, *shapes = (re.sub(r"\d+", "0", text) for text in (cell, *below))
    return "0" in shape and len(below) > 2 and 2 * shapes.count(shape) > len(below)
