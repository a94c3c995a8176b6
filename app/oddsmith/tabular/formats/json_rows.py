"""JSON and JSON Lines, read one row at a time however long the file is."""

import json
import math
import re
from collections.abc import Iterator
from typing import IO, Any

import pyarrow as pa

from oddsmith.errors import InvalidInputError, quoted
from oddsmith.tabular.arrays import nan_as_null
from oddsmith.tabular.formats.json_scanner import Scanner
from oddsmith.tabular.formats.source import BLOCK_BYTES, Block, Source, block_rows
from oddsmith.tabular.numbers import LARGEST_EXACT, number_label
from oddsmith.tabular.options import Limits, ReadOptions

_ROW_KEYS = ("rows", "data", "records", "items", "results")
_SHAPES = 'Send a list of objects, {"rows": [...]} or one object a line; in pandas, to_json(orient="records")'
_TWO_LINES = re.compile(rb"\s*+\{[^\r\n]*+(?<=\})\s++\{")
_ROWS_TO_SHARE_KEYS = 1000
_SCALARS = frozenset({str, int, float, bool, type(None)})


def read_json(file: IO[bytes], options: ReadOptions, limits: Limits) -> Source:
    start = file.tell()
    one_a_line = options.format == "jsonl" or _TWO_LINES.match(file.read(2**20))
    file.seek(start)
    scanner = Scanner(file, limits)
    source = Source([], {"format": "json"})
    if scanner.take("["):
        rows = _list_items(scanner)
    elif not one_a_line and _enter_rows(scanner, source):
        rows = _wrapped_items(scanner, source)
    else:
        file.seek(start)
        scanner = Scanner(file, limits)
        source = Source([], {"format": "jsonl"})
        rows = _line_items(scanner)
    source.blocks = _Table(scanner, source, limits).blocks(rows)
    return source


def _list_items(scanner: Scanner) -> Iterator[Any]:
    while not scanner.take("]"):
        yield scanner.value()
        if not scanner.take(",") and scanner.peek() != "]":
            scanner.fail('a comma or "]" is missing. Check that the file is whole')


def _enter_rows(scanner: Scanner, source: Source) -> bool:
    """Moves into the list of an object such as {"rows": [...]}, if that is what the file starts with."""
    more = scanner.take("{")
    while more and scanner.peek() == '"':
        key = scanner.value()
        if not scanner.take(":"):
            return False
        if key in _ROW_KEYS and scanner.take("["):
            return scanner.peek() in ("{", "]")
        scanner.value()
        _ignore(key, source)
        more = scanner.take(",")
    return False


def _wrapped_items(scanner: Scanner, source: Source) -> Iterator[Any]:
    yield from _list_items(scanner)
    while scanner.take(",") and scanner.peek() == '"':
        _ignore(scanner.value(), source)
        if not scanner.take(":"):
            scanner.fail("a colon is missing")
        scanner.value()
    if not scanner.take("}"):
        scanner.fail('a "}" is missing. Check that the file is whole')


def _ignore(key: str, source: Source) -> None:
    source.warn_once(
        "keys_ignored", f"Only the list of rows was read, not the keys beside it, such as {quoted(key)}."
    )


def _line_items(scanner: Scanner) -> Iterator[Any]:
    first = scanner.value()
    is_whole_table = isinstance(first, dict) and all(
        isinstance(cell, (list, dict)) for cell in first.values()
    )
    if is_whole_table and not scanner.peek():
        raise InvalidInputError("malformed_file", f"The JSON is one object, not a list of rows. {_SHAPES}.")
    yield first
    scanner.take(",")
    while scanner.peek():
        yield scanner.value()
        scanner.take(",")


class _Table:
    """Gathers rows into blocks, with a column for each key in order of first appearance."""

    def __init__(self, scanner: Scanner, source: Source, limits: Limits) -> None:
        self._scanner = scanner
        self._source = source
        self._limits = limits
        self._keys: dict[str, None] = {}
        self._cells = 0

    def blocks(self, items: Iterator[Any]) -> Iterator[Block]:
        rows: list[dict[str, Any]] = []
        block_start = 0
        for number, item in enumerate(items, 1):
            if not isinstance(item, dict):
                self._scanner.fail(f"row {number} is not an object. {_SHAPES}")
            row = item if _SCALARS.issuperset(map(type, item.values())) else self._flattened(item)
            self._note_keys(row, number)
            rows.append(row)
            read = self._scanner.characters_read
            full = len(rows) >= block_rows(len(self._keys)) or read - block_start > BLOCK_BYTES + 1000 * len(
                self._keys
            )
            if full and self._keys:
                yield self._block(rows)
                rows, block_start = [], read
        if self._scanner.peek():
            self._scanner.fail("more follows the list of rows. Send one list, or upload with format=jsonl")
        if rows and self._keys:
            yield self._block(rows)

    def _note_keys(self, row: dict[str, Any], number: int) -> None:
        self._cells += len(row)
        if not row.keys() <= self._keys.keys():
            self._keys.update(dict.fromkeys(row))
            self._limits.check_shape(number, len(self._keys))
        if number == _ROWS_TO_SHARE_KEYS and self._cells == len(self._keys):
            self._scanner.fail(f"no two of the first {number:,} rows share a key. {_SHAPES}")

    def _flattened(self, item: dict[str, Any]) -> dict[str, Any]:
        self._check_depth(item)
        row: dict[str, Any] = {}
        for key, cell in _leaves(item, ""):
            if key in row:
                self._scanner.fail(f"two cells of a row would both be named {quoted(key)}. Rename one")
            row[key] = cell
        message = 'Nested objects became columns named like "outer.inner", and lists were kept as JSON text.'
        self._source.warn_once("nested_json", message)
        return row

    def _check_depth(self, item: dict[str, Any]) -> None:
        level: list[Any] = [item]
        for _ in range(self._limits.max_json_depth):
            inside = (part.values() if isinstance(part, dict) else part for part in level)
            level = [cell for cells in inside for cell in cells if isinstance(cell, (dict, list))]
            if not level:
                return
        raise self._scanner.too_deep()

    def _block(self, rows: list[dict[str, Any]]) -> Block:
        self._source.names = list(self._keys)
        try:
            "".join(self._keys).encode()
            return [self._array([row.get(key) for row in rows], at) for at, key in enumerate(self._keys)]
        except UnicodeEncodeError:
            self._scanner.fail(
                "here or above, a \\u escape is only half of a character. Complete or remove it"
            )

    def _array(self, cells: list[Any], position: int) -> pa.Array:
        kinds = set(map(type, cells)) - {type(None)}
        if kinds <= {str}:
            return pa.array(cells, pa.string())
        if kinds <= {int, float} and all(
            type(cell) is not int or abs(cell) <= LARGEST_EXACT for cell in cells
        ):
            return nan_as_null(pa.array(cells, pa.float64()))
        if float in kinds:
            self._source.true_numbers.add(position)
        return pa.array(map(_spelled, cells), pa.string())


def _leaves(item: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, cell in item.items():
        if isinstance(cell, dict):
            yield from _leaves(cell, f"{prefix}{key}.")
        else:
            yield prefix + key, json.dumps(cell, ensure_ascii=False) if isinstance(cell, list) else cell


def _spelled(cell: str | float | bool | None) -> str | None:
    if isinstance(cell, float):
        return None if math.isnan(cell) else number_label(cell)
    return str(cell).lower() if isinstance(cell, int) else cell
