"""Define the sparse column type, whose cells map names to numbers. A name that is absent is 0.

A stored cell has no 0 and no name twice. An empty cell is a row of zeros, and only null is missing.
"""

import ast
import json
import re
import sys
from base64 import b64decode, b64encode
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import Any, Self

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from oddsmith.errors import DataWarning, TooLargeError, quoted
from oddsmith.tabular.column_types.base import ColumnType
from oddsmith.tabular.column_types.summary import ColumnSummary, DistinctSketch
from oddsmith.tabular.options import option_text, with_fix
from oddsmith.tabular.schema import PADDING, Column, Profile, normalise
from oddsmith.tabular.values.arrays import invalid_cell
from oddsmith.tabular.values.cells import CellError, is_marker
from oddsmith.tabular.values.entries import SPARSE, Entries, hash_names
from oddsmith.tabular.values.missing import NA_VALUES

FEATURES = "features"
"""A LIBSVM file, a sparse ARFF file and a sparse matrix give their sparse column this name."""
MAX_NAMES = 10_000_000
MOST_DENSE_COLUMNS = 1000
"""A file in a sparse format gets a sparse column if it is wider than this."""

# The count of names is exact up to this, and past it has a standard error of 1 / √k, or 0.4%.
_SKETCHED_NAMES = 2**16
_FIVE_STANDARD_ERRORS = 1.02
_BYTES_AN_ENTRY = 12
_LARGEST = sys.float_info.max
_NEEDS_ESCAPING = r'[\x00-\x1f"\\]'
_NUMBERS = frozenset({int, float})
# pandas writes a dict into a CSV as Python prints it: with Python's strings, with bare numbers as names, and
# with numpy's values like np.int64(2).
_ESCAPE = r"""\\(?:[\\'"nrt]|x[0-9a-f]{2}|u[0-9a-f]{4}|U[0-9a-f]{8})"""
_PYTHON_TOKEN = re.compile(
    rf"""(?P<string>"(?:[^"\\]++|{_ESCAPE})*+"|'(?:[^'\\]++|{_ESCAPE})*+')|(?<=[{{ ])(?P<index>\d++)(?=:)"""
    r"|np\.(?:float|u?int)\d\d?\((?P<number>[^()]{1,30})\)"
)


class SparseSummary(ColumnSummary):
    """A SparseSummary also counts the entries, the negative ones among them, and the distinct names."""

    saved = (*ColumnSummary.saved, "entries", "negatives")

    def __init__(self, column: Column, keys: Callable[[Column, pa.Array], pa.Array], capacity: int) -> None:
        super().__init__(column, keys, capacity)
        self.entries = self.negatives = 0
        self._names = DistinctSketch(_SKETCHED_NAMES)

    @property
    def values(self) -> int:
        return max(self.entries, super().values)

    def _describe_present(self, cells: pa.Array) -> None:
        entries = Entries.of(cells)
        self.entries, self.negatives = len(entries.values), int(np.count_nonzero(entries.values < 0))
        names = hash_names(entries.names)
        self._names.add_bits(names, len(names))
        self._names.hashes()  # This sorts them, while the work is still spread over the threads.
        self.distinct.add_bits(entries.hashes(names), len(cells))

    def _merge_present(self, later: Self) -> None:
        self.entries, self.negatives = self.entries + later.entries, self.negatives + later.negatives
        self._names.merge(later._names)
        # Training counts the names exactly, and refuses a column that is only just over the limit.
        if self._names.estimate(self.entries) > _FIVE_STANDARD_ERRORS * MAX_NAMES:
            raise too_many_names(self.column)

    def totals(self) -> dict[str, Any]:
        hashes = b64encode(self._names.hashes().astype("<u8").tobytes()).decode()
        return super().totals() | {"names": hashes, "names_repeat": self._names.repeats}

    def restore(self, totals: dict[str, Any], hashes: NDArray[np.uint64]) -> None:
        super().restore(totals, hashes)
        self._names.smallest = np.frombuffer(b64decode(totals["names"]), "<u8")
        self._names.repeats = totals["names_repeat"]

    def profile(self) -> Profile:
        return replace(
            super().profile(),
            names=self._names.estimate(self.entries),
            mean_entries=self.entries / max(self.count + self.missing, 1),
            negatives=self.negatives,
        )


class SparseType(ColumnType):
    plural = "objects of names and numbers"
    arrow_type = SPARSE
    summary = SparseSummary
    example = '{"name": 1}'

    def read_cell(self, column: Column, cell: Any) -> dict[str, float] | None:
        if (found := _as_object(column, cell)) is None:
            return None
        for name, value in found.items():
            if type(value) not in _NUMBERS or not -_LARGEST <= value <= _LARGEST:
                raise _no_number(name, value)
        return {str(name): value for name, value in found.items() if value}

    def read_json(self, column: Column, cells: Sequence[Any]) -> pa.Array:
        return read_entries(column, cells, 0).to_array()

    def read_array(self, column: Column, cells: pa.Array, first_row: int) -> pa.Array:
        if cells.type != SPARSE:
            return read_entries(column, cells.to_pylist(), first_row).to_array()
        entries = Entries.of(cells)
        if not (is_finite := np.isfinite(entries.values)).all():
            at = int(is_finite.argmin())
            error = _no_number(entries.names[at].as_py(), float(entries.values[at]))
            if column.sparse and np.isnan(entries.values[at]):
                error = CellError(f"{error} To read it as missing, upload with sparse=false.")
        elif (repeat := entries.first_repeat()) is not None:
            at, error = repeat, _repeated(entries.names[repeat].as_py())
        else:
            return entries.without_zeros().to_array()
        raise invalid_cell(first_row + entries.row_of(at), column.name, error)

    def load(self, cells: pa.Array) -> NDArray[np.integer]:
        entries = Entries.of(cells)
        ends = np.append(0, np.cumsum(pc.binary_length(entries.names).to_numpy()))
        loads: NDArray[np.integer] = np.diff(ends[entries.bounds]) + _BYTES_AN_ENTRY * np.diff(entries.bounds)
        return loads

    def keys(self, column: Column, cells: pa.Array) -> pa.Array:
        entries = Entries.of(cells)
        return pa.array(entries.hashes(hash_names(entries.names)), mask=entries.is_missing)

    def to_strings(self, cells: pa.Array) -> pa.Array:
        names, values, bounds, _ = Entries.of(cells)
        if (is_odd := pc.match_substring_regex(names, _NEEDS_ESCAPING)).true_count:
            escaped = [orjson.dumps(name)[1:-1] for name in names.filter(is_odd).to_pylist()]
            names = pc.replace_with_mask(names, is_odd, pa.array(escaped, pa.string()))
        pairs = pc.binary_join_element_wise('"', names, '":', pa.array(values).cast(pa.string()), "")
        rows = pa.ListArray.from_arrays(pa.array(bounds, pa.int32()), pairs, mask=cells.is_null())
        return pc.binary_join_element_wise("{", pc.binary_join(rows, ","), "}", "")

    def to_json(self, cells: pa.Array) -> list[Any]:
        return [text and orjson.loads(text) for text in self.to_strings(cells).to_pylist()]


def read_entries(column: Column, cells: Sequence[Any], first_row: int) -> Entries:
    """Read objects of numbers, or their texts, as `read_cell` does but with no loop over their entries."""
    with suppress(CellError, OverflowError, pa.ArrowTypeError):
        objects = [_as_object(column, cell) for cell in cells]
        if set(map(type, chain.from_iterable(map(dict.values, filter(None, objects))))) <= _NUMBERS:
            entries = Entries.of_objects(objects)
            if np.isfinite(entries.values).all():
                return entries.without_zeros()
    read: list[dict[str, float] | None] = []
    try:
        read.extend(SparseType().read_cell(column, cell) for cell in cells)
    except CellError as error:
        raise invalid_cell(first_row + len(read), column.name, error) from None
    return Entries.of_objects(read)


def undeclared_entries(column: Column, examples: Sequence[str]) -> list[DataWarning]:
    """Warn about a column of strings if most of its first cells are objects of numbers."""
    found = 0
    for cell in (cell for cell in examples if cell.lstrip().startswith("{")):
        with suppress(CellError):
            found += SparseType().read_cell(column, cell) is not None
    if not found or found < 0.8 * len(examples):
        return []
    lead = (
        f"Column {quoted(column.name)} holds objects of names and numbers, and was read as a {column.type}. "
        "To make each name a feature,"
    )
    return [with_fix("looks_sparse", lead, column.name, types=option_text([f"{column.name}:sparse"]))]


def too_many_names(column: Column) -> TooLargeError:
    return TooLargeError(
        "too_many_names",
        f"Column {quoted(column.name)} has more than the limit of {MAX_NAMES:,} names. Leave out the rarest, "
        "or hash them into fewer.",
    )


def _as_object(column: Column, cell: Any) -> dict[Any, Any] | None:
    """Return a cell as an object, whose values are not yet checked, or None if it is missing."""
    found = _parsed(column, cell.strip(PADDING)) if isinstance(cell, str) else cell
    if found is None or isinstance(found, dict):
        return found
    if isinstance(found, list) and all(map(_is_pair, found)):  # pandas holds an Arrow map as its pairs.
        return _without_repeats(found)
    raise CellError(
        f'{quoted(cell)} is not an object of names and numbers. Send one like {{"tea": 2}}, '
        "or null if it is unknown."
    )


def _parsed(column: Column, text: str) -> Any:
    """Parse a cell's text as JSON. Return None if it means missing, and the text itself if it is no JSON."""
    if not text.startswith(("{", "[")):
        return None if not text or normalise(text) in NA_VALUES or is_marker(column, text) else text
    try:
        try:
            return json.loads(text, object_pairs_hook=_without_repeats)
        except json.JSONDecodeError:
            return json.loads(_PYTHON_TOKEN.sub(_as_json, text), object_pairs_hook=_without_repeats)
    except CellError:
        raise
    except (ValueError, SyntaxError, RecursionError):
        return text


def _is_pair(item: Any) -> bool:
    return isinstance(item, (list, tuple)) and len(item) == 2 and isinstance(item[0], str)


def _without_repeats(pairs: list[Any]) -> dict[str, Any]:
    try:
        "".join(found := dict(pairs)).encode()
    except UnicodeEncodeError:
        raise CellError(
            "A \\u escape in a name is only half of a character. Complete or remove it."
        ) from None
    if len(found) < len(pairs):
        raise _repeated(Counter(name for name, _ in pairs).most_common(1)[0][0])
    return found


def _as_json(token: re.Match[str]) -> str:
    if string := token["string"]:
        return json.dumps(ast.literal_eval(string) if "\\" in string else string[1:-1])
    return token["number"] or f'"{token["index"]}"'


def _no_number(name: object, value: object) -> CellError:
    return CellError(
        f"The value of {quoted(name)} is {'null' if value is None else quoted(value)}, which is no finite "
        "number. Give it one, or leave the name out if it is 0."
    )


def _repeated(name: str) -> CellError:
    return CellError(f"The name {quoted(name)} is repeated. Give each name once in a cell.")
