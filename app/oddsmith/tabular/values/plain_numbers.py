"""Reads a block of plainly written numbers without looking at each of them in Python."""

import math
import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from oddsmith.tabular.schema import DecimalMark
from oddsmith.tabular.values.arrays import null_where, trimmed

_COMMON_BLANKS = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "null", "NULL", "None", "?", ".", "\\N", "")
_BARE = re.compile(r"[0-9.eE+-]+")
_NEARLY_BARE = re.compile(r"\s*[0-9.,eE+-]+\s*")
_MAYBE_GROUPED = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"
_LONG_CODE = r"^\+\d{10,}$|^[+-]?\d{16,}$"
_PROBED_CELLS = 4


class PlainNumbers(NamedTuple):
    values: pa.Array
    total: float
    largest: float
    """In size, whatever its sign."""
    cells: pa.Array
    mark: DecimalMark | None
    """None if no cell has one."""
    blanks: dict[str, int]

    def first_with_mark(self) -> tuple[int, bool]:
        """The first cell whose mark cannot be a thousands separator, and True; else the first with a mark."""
        assert self.mark is not None
        for row, cell in enumerate(self.cells.slice(0, _PROBED_CELLS).to_pylist()):
            if cell and self.mark in cell and not re.match(_MAYBE_GROUPED, cell):
                return row, True
        marked = pc.match_substring(self.cells, self.mark)
        proving = pc.and_not(marked, pc.match_substring_regex(self.cells, _MAYBE_GROUPED))
        proven = proving.true_count > 0
        return pc.index(proving if proven else marked, True).as_py(), proven


def plain_floats(values: pa.Array) -> PlainNumbers | None:
    present = (values.drop_null() if values.null_count else values).to_numpy()
    with np.errstate(over="ignore", invalid="ignore"):
        total, largest = float(present.sum()), float(np.abs(present).max(initial=0))
    return PlainNumbers(values, total, largest, values, None, {}) if math.isfinite(total) else None


def read_plain(cells: pa.Array) -> PlainNumbers | None:
    """None unless every cell is a common blank or a finite number with no grouping, unit or leading zero."""
    # A cast that fails is slow, so a few cells are tried first.
    probe = [cell for cell in cells.slice(0, _PROBED_CELLS).to_pylist() if cell]
    if all(map(_BARE.fullmatch, probe)) and (plain := _cast(cells)):
        has_point = any("." in cell for cell in probe) or _any_holds(cells, ".")
        return plain._replace(mark=".") if has_point else plain
    if all(cell.strip() in _COMMON_BLANKS or _NEARLY_BARE.fullmatch(cell) for cell in probe):
        return _read_tidied(trimmed(cells))
    return None


def _read_tidied(cells: pa.Array) -> PlainNumbers | None:
    blank = pc.is_in(cells, pa.array(_COMMON_BLANKS, pa.string()))
    counted = pc.value_counts(cells.filter(blank)).to_pylist()
    cells = null_where(blank, cells)
    has_point, has_comma = _any_holds(cells, "."), _any_holds(cells, ",")
    if cells.null_count == len(cells) or (has_point and has_comma):
        return None
    plain = _cast(pc.replace_substring(cells, ",", ".") if has_comma else cells)
    blanks = {item["values"]: item["counts"] for item in counted if item["values"]}
    mark: DecimalMark | None = "," if has_comma else "." if has_point else None
    return plain and plain._replace(cells=cells, mark=mark, blanks=blanks)


def _cast(cells: pa.Array) -> PlainNumbers | None:
    try:
        values = cells.cast(pa.float64())
    except pa.ArrowInvalid:
        return None
    plain = plain_floats(values)
    if plain is None or _has_leading_zero(cells):
        return None
    if plain.largest >= 1e9 and pc.match_substring_regex(cells, _LONG_CODE).true_count:
        return None
    return plain._replace(cells=cells)


def _bytes(cells: pa.Array) -> tuple[NDArray[np.int32], NDArray[np.uint8]]:
    """Where each string starts, and the bytes of all. On these numpy is several times faster than Arrow."""
    _, offsets, data = (cells.drop_null() if cells.null_count else cells).buffers()
    first = 0 if cells.null_count else cells.offset
    starts = np.frombuffer(offsets, np.int32, len(cells) - cells.null_count + 1, 4 * first)
    return starts, np.frombuffer(data or b"", np.uint8)


def _any_holds(cells: pa.Array, mark: str) -> bool:
    starts, data = _bytes(cells)
    return bool((data[starts[0] : starts[-1]] == ord(mark)).any())


def _has_leading_zero(cells: pa.Array) -> bool:
    """Of strings that are numbers, and so not empty."""
    starts, data = _bytes(cells)
    zeros = np.flatnonzero(data.take(starts[:-1]) == ord("0"))
    first = starts[zeros]
    second = data.take(first[starts[zeros + 1] - first > 1] + 1)
    return bool(((second >= ord("0")) & (second <= ord("9"))).any())
