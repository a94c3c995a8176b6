"""Reads a block of plainly written numbers without looking at any one of them in Python."""

import re
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from oddsmith.tabular.arrays import null_where, trimmed
from oddsmith.tabular.schema import DecimalMark

_COMMON_BLANKS = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "null", "NULL", "None", "?", ".", "\\N", "")
_BARE = re.compile(r"[0-9.eE+-]+")
_NEARLY_BARE = re.compile(r"\s*[0-9.,eE+-]+\s*")
_LONG_CODE = r"^\+\d{10,}$|^[+-]?\d{16,}$"
_PROBED_CELLS = 4


class PlainNumbers(NamedTuple):
    values: pa.Array
    cells: pa.Array
    mark: DecimalMark | None
    """None if no cell has one."""
    blanks: dict[str, int]

    def proving_mark(self) -> pa.Array:
        """The cells whose mark cannot be a thousands separator."""
        grouped = pc.match_substring_regex(self.cells, rf"^[+-]?[1-9]\d{{0,2}}[{self.mark}]\d{{3}}$")
        return pc.and_not(pc.match_substring(self.cells, self.mark), grouped)


def read_plain(cells: pa.Array) -> PlainNumbers | None:
    """None unless every cell is a common blank or a finite number with no grouping, unit or leading zero."""
    # A cast that fails is slow, so a few cells are tried first.
    probe = [cell for cell in cells.slice(0, _PROBED_CELLS).to_pylist() if cell]
    if all(map(_BARE.fullmatch, probe)) and (values := _cast(cells)) is not None:
        has_point = any("." in cell for cell in probe) or _any_holds(cells, ".")
        return PlainNumbers(values, cells, "." if has_point else None, {})
    if all(cell.strip() in _COMMON_BLANKS or _NEARLY_BARE.fullmatch(cell) for cell in probe):
        return _read_tidied(trimmed(cells))
    return None


def _read_tidied(cells: pa.Array) -> PlainNumbers | None:
    blank = pc.is_in(cells, pa.array(_COMMON_BLANKS))
    counted = pc.value_counts(cells.filter(blank)).to_pylist()
    cells = null_where(blank, cells)
    has_point, has_comma = _any_holds(cells, "."), _any_holds(cells, ",")
    if cells.null_count == len(cells) or (has_point and has_comma):
        return None
    values = _cast(pc.replace_substring(cells, ",", ".") if has_comma else cells)
    if values is None:
        return None
    blanks = {item["values"]: item["counts"] for item in counted if item["values"]}
    return PlainNumbers(values, cells, "," if has_comma else "." if has_point else None, blanks)


def _any_holds(cells: pa.Array, mark: str) -> bool:
    return bool(pc.match_substring(cells, mark).true_count)


def _cast(cells: pa.Array) -> pa.Array | None:
    try:
        values = cells.cast(pa.float64())
    except pa.ArrowInvalid:
        return None
    if pc.is_finite(values).false_count or _has_leading_zero(cells):
        return None
    may_be_long = (pc.max(pc.abs(values)).as_py() or 0) >= 1e9
    return None if may_be_long and pc.match_substring_regex(cells, _LONG_CODE).true_count else values


def _has_leading_zero(cells: pa.Array) -> bool:
    # In byte order, what starts with a zero and then a digit lies from "00" up to "0:".
    return bool(pc.and_(pc.greater_equal(cells, "00"), pc.less(cells, "0:")).true_count)
