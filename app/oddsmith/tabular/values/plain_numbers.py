"""Parse a block of plain numbers, which have no unit or thousands separator, in one Arrow cast."""

import math
import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from oddsmith.tabular.schema import DecimalMark
from oddsmith.tabular.values.arrays import null_where, trimmed
from oddsmith.tabular.values.numbers import PLAIN_NUMBER, PLAIN_NUMBERS
from oddsmith.tabular.values.spread import Spread

_COMMON_NA_VALUES = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "null", "NULL", "None", "?", ".", "\\N", "")
_MAYBE_GROUPED = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"
_LONG_CODE = r"^\+\d{10,}$|^[+-]?\d{16,}$"
_PROBED_CELLS = 4

MAY_BE_CODE = 1e9
"""A number this large may be a phone number or a long id, which only its text can tell."""


class PlainBlock(NamedTuple):
    """A PlainBlock holds some plain numbers as floats, with what type inference needs to know of them."""

    values: pa.Array
    spread: Spread
    cells: pa.Array
    mark: DecimalMark | None
    """`mark` is the decimal mark that the cells use, or None if no cell has one."""
    na_counts: dict[str, int]

    def first_with_mark(self) -> tuple[int, bool]:
        """Return the row of a cell that has `mark`, and whether the mark is surely a decimal one there.

        It is in "1.5", but "1.500" may mean 1500. The first cell that leaves no doubt is preferred.
        """
        assert self.mark is not None
        for row, cell in enumerate(self.cells.slice(0, _PROBED_CELLS).to_pylist()):
            if cell and self.mark in cell and not re.match(_MAYBE_GROUPED, cell):
                return row, True
        marked = pc.match_substring(self.cells, self.mark)
        proving = pc.and_not(marked, pc.match_substring_regex(self.cells, _MAYBE_GROUPED))
        proven = proving.true_count > 0
        return pc.index(proving if proven else marked, True).as_py(), proven


def plain_floats(values: pa.Array) -> PlainBlock | None:
    """Summarise an array of floats. Return None if their sum is not finite."""
    spread = Spread.of((values.drop_null() if values.null_count else values).to_numpy())
    return PlainBlock(values, spread, values, None, {}) if math.isfinite(spread.total) else None


def read_plain(cells: pa.Array) -> PlainBlock | None:
    """Read strings that are all common NA values or finite plain numbers with no leading zero.

    Return None if any is something else.
    """
    # A cast that fails is slow, so a few cells are tried first.
    probe = [cell for cell in cells.slice(0, _PROBED_CELLS).to_pylist() if cell]
    if all(map(PLAIN_NUMBER.fullmatch, probe)) and (plain := _cast(cells)):
        has_point = any("." in cell for cell in probe) or _any_holds(cells, ".")
        return plain._replace(mark=".") if has_point else plain
    if all(_is_plain_or_na(cell.strip()) for cell in probe):
        return _read_trimmed(trimmed(cells))
    return None


def _is_plain_or_na(text: str) -> bool:
    return text in _COMMON_NA_VALUES or any(pattern.fullmatch(text) for pattern in PLAIN_NUMBERS.values())


def _read_trimmed(cells: pa.Array) -> PlainBlock | None:
    """Read trimmed cells that may have NA values among them, or decimal commas."""
    is_na = pc.is_in(cells, pa.array(_COMMON_NA_VALUES, pa.string()))
    counted = pc.value_counts(cells.filter(is_na)).to_pylist()
    cells = null_where(is_na, cells)
    has_point, has_comma = _any_holds(cells, "."), _any_holds(cells, ",")
    if cells.null_count == len(cells) or (has_point and has_comma):
        return None
    plain = _cast(pc.replace_substring(cells, ",", ".") if has_comma else cells)
    if plain is None:
        return None
    na_counts = {item["values"]: item["counts"] for item in counted if item["values"]}
    mark: DecimalMark | None = "," if has_comma else "." if has_point else None
    return plain._replace(cells=cells, na_counts=na_counts, mark=mark)


def _cast(cells: pa.Array) -> PlainBlock | None:
    # The strings that Arrow casts to a finite float are those of `PLAIN_NUMBER`, so that need not be run.
    try:
        values = cells.cast(pa.float64())
    except pa.ArrowInvalid:
        return None
    plain = plain_floats(values)
    if plain is None or count_leading_zeros(cells):
        return None
    if plain.spread.largest >= MAY_BE_CODE and pc.match_substring_regex(cells, _LONG_CODE).true_count:
        return None
    return plain._replace(cells=cells)


def _bytes(cells: pa.Array) -> tuple[NDArray[np.int32], NDArray[np.uint8]]:
    """Return the strings' offsets and their bytes, on which numpy is several times faster than Arrow."""
    _, offsets, data = (cells.drop_null() if cells.null_count else cells).buffers()
    first = 0 if cells.null_count else cells.offset
    starts = np.frombuffer(offsets, np.int32, len(cells) - cells.null_count + 1, 4 * first)
    return starts, np.frombuffer(data or b"", np.uint8)


def _any_holds(cells: pa.Array, mark: str) -> bool:
    starts, data = _bytes(cells)
    return bool((data[starts[0] : starts[-1]] == ord(mark)).any())


def count_leading_zeros(cells: pa.Array) -> int:
    """Count the strings that start like "07"."""
    starts, data = _bytes(cells)
    if starts[0] == starts[-1]:
        return 0
    with_zero_first = np.flatnonzero(data.take(starts[:-1], mode="clip") == ord("0"))
    begins, ends = starts[with_zero_first], starts[with_zero_first + 1]
    second_bytes = data.take(begins[ends - begins > 1] + 1)
    return int(np.count_nonzero((second_bytes >= ord("0")) & (second_bytes <= ord("9"))))
