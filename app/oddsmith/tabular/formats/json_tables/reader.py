"""Read JSON and JSON Lines into blocks, one row at a time however long the file is."""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import IO, Any

import pyarrow as pa

from oddsmith.errors import InvalidInputError, quoted
from oddsmith.tabular.column_types.registry import COLUMN_TYPES
from oddsmith.tabular.formats.base import BLOCK_BYTES, RawTable, RowBlock, block_rows
from oddsmith.tabular.formats.json_tables.shapes import SHAPES, JsonRow, ShapeReader
from oddsmith.tabular.options import Limits, ReadOptions
from oddsmith.tabular.schema import Column
from oddsmith.tabular.values.arrays import nan_as_null
from oddsmith.tabular.values.cells import as_cell, leaves
from oddsmith.tabular.values.numbers import LARGEST_EXACT, number_label

_ROWS_TO_SHARE_KEYS = 1000
_SCALARS = frozenset({str, int, float, bool, type(None)})


def read_json(file: IO[bytes], options: ReadOptions, limits: Limits) -> RawTable:
    raw = RawTable([], {"format": "json"})
    shapes = ShapeReader(file, raw, options, limits)
    rows = shapes.rows()
    raw.blocks = _BlockBuilder(shapes, raw, options, limits).blocks(rows)
    return raw


class _BlockBuilder:
    """A _BlockBuilder gathers rows into blocks, with a column for each key in order of first appearance."""

    def __init__(self, shapes: ShapeReader, raw: RawTable, options: ReadOptions, limits: Limits) -> None:
        self._scanner, self._strings = shapes.scanner, shapes.declared_strings
        self._raw, self._limits = raw, limits
        self._asked_type = lru_cache(options.asked_type)
        self._is_keyed_append = options.earlier.key is not None
        self._keys: dict[str | int, None] = {}
        self._key_sets: dict[frozenset[str | int], frozenset[str | int]] = {}
        self._cells = 0

    def blocks(self, items: Iterator[Any]) -> Iterator[RowBlock]:
        rows: list[JsonRow] = []
        block_start = 0
        for number, item in enumerate(items, 1):
            if not isinstance(item, dict):
                self._scanner.fail(f"row {number} is not an object. {SHAPES}")
            row = item if _SCALARS.issuperset(map(type, item.values())) else self._flattened(item)
            self._add_keys(row, number)
            rows.append(row)
            read = self._scanner.characters_read
            width = len(self._keys)
            is_full = len(rows) >= block_rows(width) or read - block_start > BLOCK_BYTES + 1000 * width
            if is_full and width:
                yield self._block(rows)
                rows, block_start = [], read
        if self._scanner.peek():
            self._scanner.fail("more follows the list of rows. Send one list, or upload with format=jsonl")
        if rows and self._keys:
            yield self._block(rows)

    def _add_keys(self, row: JsonRow, number: int) -> None:
        self._cells += len(row)
        if self._is_keyed_append:
            keys = frozenset(row)
            # Equal sets share one object.
            self._raw.row_keys.append(self._key_sets.setdefault(keys, keys))
        if not row.keys() <= self._keys.keys():
            self._keys.update(dict.fromkeys(row))
            self._limits.check_shape(number, len(self._keys))
        if number == _ROWS_TO_SHARE_KEYS and self._cells == len(self._keys):
            self._scanner.fail(f"no two of the first {number:,} rows share a key. {SHAPES}")

    def _flattened(self, item: JsonRow) -> JsonRow:
        self._check_depth(item)
        row: JsonRow = {}
        for key, cell in leaves(item, is_whole=self._is_sparse):
            if key in row:
                self._scanner.fail(f"two cells of a row would both be named {quoted(key)}. Rename one")
            row[key] = cell if isinstance(cell, dict) else as_cell(cell)
        message = (
            'Nested objects became columns named like "outer.inner", and lists were kept as JSON text. '
            "To keep objects of counts whole, upload with types=COLUMN:sparse."
        )
        asked = (self._asked_type(str(key)) for key, cell in item.items() if type(cell) not in _SCALARS)
        if any(name is None or COLUMN_TYPES[name].is_scalar for name in asked):
            self._raw.warn_once("nested_json", message)
        return row

    def _is_sparse(self, key: str | int) -> bool:
        return self._asked_type(str(key)) == "sparse"

    def _check_depth(self, item: JsonRow) -> None:
        level: list[Any] = [item]
        for _ in range(self._limits.max_json_depth):
            inside = (part.values() if isinstance(part, dict) else part for part in level)
            level = [cell for cells in inside for cell in cells if isinstance(cell, (dict, list))]
            if not level:
                return
        raise self._scanner.too_deep()

    def _block(self, rows: list[JsonRow]) -> RowBlock:
        self._raw.names = [key if isinstance(key, str) else "" for key in self._keys]
        try:
            "".join(self._raw.names).encode()
            return [self._array([row.get(key) for row in rows], at) for at, key in enumerate(self._keys)]
        except UnicodeEncodeError:
            self._scanner.fail(
                "here or above, a \\u escape is only half of a character. Complete or remove it"
            )

    def _array(self, cells: list[Any], position: int) -> pa.Array:
        kinds = set(map(type, cells)) - {type(None)}
        if dict in kinds:
            with suppress(InvalidInputError):
                return COLUMN_TYPES["sparse"].read_json(Column("", "sparse"), cells)
            cells = list(map(as_cell, cells))  # As text, the bad cell is later refused with its row.
        if kinds <= {str}:
            if kinds and self._raw.names[position] in self._strings:
                self._raw.declared[position] = "string"
            return pa.array(cells, pa.string())
        fit_floats = (type(cell) is not int or abs(cell) <= LARGEST_EXACT for cell in cells)
        if kinds <= {int, float} and all(fit_floats):
            return nan_as_null(pa.array(cells, pa.float64()))
        if float in kinds:
            self._raw.decimal_point_columns.add(position)
        return pa.array(map(_to_string, cells), pa.string())


def _to_string(cell: str | float | bool | None) -> str | None:
    if isinstance(cell, float):
        return None if math.isnan(cell) else number_label(cell)
    return str(cell).lower() if isinstance(cell, int) else cell
