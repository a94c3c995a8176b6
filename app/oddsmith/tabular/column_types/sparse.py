"""Define the sparse column type, whose cells map names to numbers. A name that is absent is 0.

A stored cell has no 0 and no name twice. An empty cell is a row of zeros, and only null is missing.
"""

import json
import re
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import orjson
import pyarrow as pa

from oddsmith.errors import quoted
from oddsmith.tabular.column_types.base import ColumnType
from oddsmith.tabular.column_types.number import json_number
from oddsmith.tabular.column_types.summary import ColumnSummary
from oddsmith.tabular.schema import PADDING, Column, Profile, normalise
from oddsmith.tabular.values.arrays import invalid_cell
from oddsmith.tabular.values.cells import CellError, is_marker
from oddsmith.tabular.values.entries import SPARSE, Entries
from oddsmith.tabular.values.missing import NA_VALUES

FEATURES = "features"
"""A LIBSVM file, a sparse ARFF file and a sparse matrix give their sparse column this name."""
MAX_NAMES = 10_000_000
MOST_DENSE_COLUMNS = 1000
"""A file in a sparse format gets a sparse column if it is wider than this."""

_LARGEST = sys.float_info.max
_NUMBERS = frozenset({int, float})
# pandas writes a dict into a CSV as Python prints it, with its names in single quotes or as bare numbers.
_PYTHON_NAME = re.compile(r""""(?:[^"\\]++|\\.)*+"|'([^'"\\]*+)'|(?<=[{ ])(\d++)(?=:)""")


class SparseSummary(ColumnSummary):
    """A SparseSummary also counts the entries, and the negative ones among them."""

    saved = (*ColumnSummary.saved, "entries", "negatives")
    entries = negatives = 0

    def _add_present(self, cells: pa.Array) -> None:
        entries = Entries.of(cells)
        self.entries += len(entries.values)
        self.negatives += int(np.count_nonzero(entries.values < 0))
        self.distinct.add_bits(entries.hashes(), len(cells))

    def profile(self) -> Profile:
        mean_entries = self.entries / max(self.count + self.missing, 1)
        return replace(super().profile(), mean_entries=mean_entries, negatives=self.negatives)


class SparseType(ColumnType):
    plural = "objects of names and numbers"
    arrow_type = SPARSE
    summary = SparseSummary
    example = '{"name": 1}'

    def read_cell(self, column: Column, cell: Any) -> dict[str, float] | None:
        return read_sparse(column, cell)

    def read_json(self, column: Column, cells: Sequence[Any]) -> pa.Array:
        return Entries.of_objects([read_sparse(column, cell) for cell in cells]).to_array()

    def read_array(self, column: Column, cells: pa.Array, first_row: int) -> pa.Array:
        if cells.type != SPARSE:
            return super().read_array(column, cells, first_row)
        entries = Entries.of(cells)
        if not (is_finite := np.isfinite(entries.values)).all():
            at = int(is_finite.argmin())
            error = _no_number(entries.names[at].as_py(), float(entries.values[at]))
        elif (repeat := entries.first_repeat()) is not None:
            at, error = repeat, _repeated(entries.names[repeat].as_py())
        else:
            return entries.only(entries.values != 0).to_array()
        raise invalid_cell(first_row + entries.row_of(at), column.name, error)

    def keys(self, column: Column, cells: pa.Array) -> pa.Array:
        entries = Entries.of(cells)
        return pa.array(entries.hashes(), mask=entries.is_missing)

    def to_strings(self, cells: pa.Array) -> pa.Array:
        texts = [None if cell is None else orjson.dumps(cell) for cell in self.to_json(cells)]
        return pa.array(texts, pa.string())

    def to_json(self, cells: pa.Array) -> list[Any]:
        entries = Entries.of(cells)
        pairs = list(zip(entries.names.to_pylist(), map(json_number, entries.values.tolist()), strict=True))
        rows = zip(pairwise(entries.bounds.tolist()), cells.is_valid().to_pylist(), strict=True)
        return [dict(pairs[start:end]) if is_present else None for (start, end), is_present in rows]


def read_sparse(column: Column, cell: Any) -> dict[str, float] | None:
    """Read an object of numbers, or the text of one, without its zeros. Return None if it is missing."""
    found = _parsed(column, cell.strip(PADDING)) if isinstance(cell, str) else cell
    if found is None:
        return None
    if not isinstance(found, dict):
        raise CellError(
            f'{quoted(cell)} is not an object of names and numbers. Send one like {{"tea": 2}}, '
            "or null if it is unknown."
        )
    for name, value in found.items():
        if type(value) not in _NUMBERS or not -_LARGEST <= value <= _LARGEST:
            raise _no_number(name, value)
    return {str(name): value for name, value in found.items() if value}


def _parsed(column: Column, text: str) -> Any:
    """Parse a cell's text as JSON. Return None if it means missing, and the text itself if it is no JSON."""
    if not text.startswith("{"):
        return None if not text or normalise(text) in NA_VALUES or is_marker(column, text) else text
    if not text.startswith('{"'):
        text = _PYTHON_NAME.sub(lambda name: f'"{name[name.lastindex]}"' if name.lastindex else name[0], text)
    try:
        pairs = json.loads(text, object_pairs_hook=list)
        "".join(found := dict(pairs)).encode()  # A \u escape may be only half of a character.
    except (ValueError, RecursionError):
        return text
    if len(found) < len(pairs):
        raise _repeated(Counter(name for name, _ in pairs).most_common(1)[0][0])
    return found


def _no_number(name: object, value: object) -> CellError:
    return CellError(
        f"The value of {quoted(name)} is {'null' if value is None else quoted(value)}, which is no finite "
        "number. Give it one, or leave the name out if it is 0."
    )


def _repeated(name: str) -> CellError:
    return CellError(f"The name {quoted(name)} is repeated. Give each name once in a cell.")
