"""Find the rows of a JSON table in any of pandas's `orient` layouts, such as records, columns or split."""

import re
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice, repeat
from typing import IO, Any, NamedTuple

from oddsmith.errors import InvalidInputError, TooLargeError, listed, quoted
from oddsmith.tabular.formats.base import RawTable
from oddsmith.tabular.formats.json_tables.scanner import JsonScanner
from oddsmith.tabular.formats.preview import PREVIEW_ROWS, TablePreview
from oddsmith.tabular.names import unique_names
from oddsmith.tabular.options import Limits, Orient, ReadOptions, invalid_option

_KeyPath = tuple[str, ...]

_ROW_KEYS = ("rows", "data", "records", "items", "results")

_SAMPLED = 20
_INTEGER = re.compile(r"-?[0-9]+")

JsonRow = dict[str | int, Any]
"""A row maps names to cells. A column with no name has its position for a key."""

SHAPES = 'Send a list of objects, {"rows": [...]} or one object a line; in pandas, to_json(orient="records")'

_TWO_LINES = re.compile(rb"\s*+(?:\{[^\r\n]*+(?<=\})\s++\{|\[[^\r\n]*+(?<=\])\s++\[)")
_INDEX_KEY = 0


class ShapeReader:
    """A ShapeReader detects a JSON file's shape and yields its rows. `scanner` is where it is in the file."""

    def __init__(self, file: IO[bytes], raw: RawTable, options: ReadOptions, limits: Limits) -> None:
        self._file, self._start = file, file.tell()
        self._raw, self._options, self._limits = raw, options, limits
        self.declared_strings: set[str] = set()
        self.scanner = JsonScanner(file, limits)

    def rows(self) -> Iterator[JsonRow]:
        one_a_line = self._options.format == "jsonl" or _TWO_LINES.match(self._file.read(2**20))
        opening = self._rewind().opening()
        if opening.startswith("[") and (opening == "[{" or not one_a_line):
            rows = self._as_rows(self.scanner.list_items())
        elif opening == "{" and not one_a_line and (outline := self._outline()).is_alone:
            rows = self._rows_of_object(outline)
        else:
            rows = self._lines()
        if self._options.orient and self._raw.read_as.get("orient") != self._options.orient:
            raise invalid_option("orient", "applies only to an object of objects. Leave it out")
        names_its_columns = self._raw.read_as.get("orient") != "values"
        for option in ("header", "columns"):
            if names_its_columns and getattr(self._options, option) is not None:
                raise invalid_option(option, "does not apply to JSON that names its columns. Leave it out")
        return rows

    def _rewind(self) -> JsonScanner:
        self._file.seek(self._start)
        self.scanner = JsonScanner(self._file, self._limits)
        return self.scanner

    def _outline(self) -> "_Outline":
        try:
            return _outline_of(self.scanner, self._limits)
        except TooLargeError as error:
            if error.code != "row_too_large":
                raise
            detail = f"The JSON at line {self.scanner.line()} has too large a value. {SHAPES}."
            raise TooLargeError(error.code, detail) from None

    def _rows_of_object(self, outline: "_Outline") -> Iterator[JsonRow]:
        self._rewind()
        self.declared_strings = outline.declared_strings or set()
        self._raw.indexes = set(map(str, outline.primary_key))
        lists = outline.lists
        tables = [
            key for key, each in lists.items() if each.holds is list and key not in ("columns", "index")
        ]
        # Beside a list of lists, "columns" and "fields" describe its columns and are no rows.
        paths = [path for path in outline.row_lists if not (tables and path in (("columns",), ("fields",)))]
        if outline.is_rectangular or (self._options.orient and outline.is_object_of_objects):
            if self._orient(outline) == "columns":
                return self._by_columns()
            return self._with_index((label, self.scanner.value()) for label in self.scanner.object_keys())
        if "columns" in lists and lists["columns"].holds is not dict and len(tables) == 1:
            return self._split(tables[0], lists[tables[0]].length)
        is_all_lists = len(lists) == len(outline.keys) and any(not each.holds for each in lists.values())
        if is_all_lists and len({each.length for each in lists.values()}) == 1:
            return self._by_lists()
        if empty := [key for key in _ROW_KEYS if key in lists and not lists[key].length]:
            return self._items_at((empty[0],))
        if len(paths) > 1:
            detail = (
                f"The JSON has several lists of objects: {listed(map('.'.join, paths))}. "
                "Upload one at a time, or with format=jsonl if the whole object is one row."
            )
            raise InvalidInputError("several_tables", detail)
        if paths or len(tables) == 1:
            read = ["schema"] if outline.declared_strings is not None else []
            return self._as_rows(self._items_at(paths[0] if paths else (tables[0],), read))
        if is_all_lists:
            lengths = ", ".join(
                f"{quoted(key)} has {each.length:,}" for key, each in islice(lists.items(), 10)
            )
            detail = (
                f"The JSON's lists differ in length, so they are no table's columns: {lengths}. {SHAPES}."
            )
            raise InvalidInputError("malformed_file", detail)
        if len(lists) + len(outline.objects) == len(outline.keys):
            raise InvalidInputError(
                "malformed_file", f"The JSON is one object, not a list of rows. {SHAPES}."
            )
        return self._lines()

    def _orient(self, outline: "_Outline") -> Orient:
        orient, is_guess = (self._options.orient, False) if self._options.orient else outline.orient()
        if is_guess:
            taken, other = ("columns", "index") if orient == "columns" else ("rows' labels", "columns")
            message = (
                f"The outer keys ({listed(outline.keys, 3)}) were taken for the {taken}. "
                "If the table is the other way round,"
            )
            self._raw.warn_once("ambiguous_orient", message, orient=other)
        self._raw.read_as["orient"] = orient
        return orient

    def _lines(self) -> Iterator[JsonRow]:
        def values(scanner: JsonScanner) -> Iterator[Any]:
            while scanner.peek():
                yield scanner.value()
                scanner.take(",")

        self._raw.read_as["format"] = "jsonl"
        return self._as_rows(values(self._rewind()))

    def _items_at(self, path: _KeyPath, read: Container[str] = ()) -> Iterator[Any]:
        """Yield the items of the list at `path`, and warn of any key beside it that is not in `read`."""
        for key in self.scanner.object_keys():
            if key == path[0] and self.scanner.peek() == ("{" if path[1:] else "["):
                yield from self._items_at(path[1:]) if path[1:] else self.scanner.list_items()
                continue
            self.scanner.skip()
            if key not in read:
                message = (
                    f"Only the list of rows was read, not the keys beside it, such as {quoted(key)}. "
                    "If the whole object is one row,"
                )
                self._raw.warn_once("keys_ignored", message, format="jsonl")

    def _as_rows(self, items: Iterator[Any]) -> Iterator[JsonRow]:
        """Turn a JSON list's items into rows. Objects pass as they are, and lists get column names."""
        first = list(islice(items, 1))
        if not (first and isinstance(first[0], list)):
            return chain(first, items)
        self._raw.read_as["orient"] = "values"
        head = [*first, *islice(items, PREVIEW_ROWS)]
        options, width = self._options, len(head[0])
        has_header = _starts_with_names(head) if options.header is None else options.header
        self._raw.read_as["header"] = has_header
        if options.names and len(options.names) != width:
            raise invalid_option(
                "columns", f"has {len(options.names)} names, but the file has {width} columns"
            )
        if not (has_header or options.names or options.header is False):
            message = (
                "The rows are lists, so the columns were named column_1, column_2 and so on. The option "
                "columns names them. If the first list holds their names,"
            )
            self._raw.warn_once("no_header", message, header="true")
        names = options.names or (head[0] if has_header else [""] * width)
        return self._with_names(names, chain(head[1:] if has_header else head, items))

    def _with_names(self, names: Sequence[Any], rows: Iterable[Any]) -> Iterator[JsonRow]:
        self._limits.check_shape(0, len(names))
        written = list(map(_name, names))
        unique, renamed = unique_names(written, [at for at, name in enumerate(written) if name])
        self._raw.warnings += renamed
        keys = [unique.get(at, at + 1) for at in range(len(names))]
        for number, cells in enumerate(rows, 1):
            if not isinstance(cells, (list, tuple)) or len(cells) != len(keys):
                self.scanner.fail(f"row {number} is not a list of {len(keys):,} cells, one for each column")
            yield dict(zip(keys, cells, strict=True))

    def _with_index(self, rows: Iterable[tuple[Any, Any]]) -> Iterator[JsonRow]:
        """Add a data frame's index to each row as an unnamed column, which is left out if it is 0, 1, 2..."""
        only_counts = True
        for number, (label, row) in enumerate(rows):
            only_counts = only_counts and str(label) == str(number)
            yield {_INDEX_KEY: label, **row} if isinstance(row, dict) else row
        if only_counts:
            self._raw.left_out.add(0)

    def _split(self, table: str, count: int) -> Iterator[JsonRow]:
        self._raw.read_as["orient"] = "split"
        beside: dict[str, Any] = {}
        for key in self.scanner.object_keys():
            if key in ("columns", "index"):
                beside[key] = self.scanner.value()
            else:
                self.scanner.skip()
        index = beside.get("index", range(count))
        if not isinstance(index, (list, range)) or len(index) != count:
            self.scanner.fail(f'"index" is not a list with a label for each of the {count:,} rows')
        self._rewind()
        rows = self._with_names(beside["columns"], self._items_at((table,), read=beside))
        return self._with_index(zip(index, rows, strict=True))

    def _by_lists(self) -> Iterator[JsonRow]:
        self._raw.read_as["orient"] = "list"
        names, columns = [], list[list[Any]]()
        for name in self.scanner.object_keys():
            names.append(name)
            columns.append(self.scanner.value())
            self._check_held(len(columns[0]), len(columns))
        return self._with_names(names, zip(*columns, strict=False))

    def _by_columns(self) -> Iterator[JsonRow]:
        names, columns, labels = [], list[list[Any]](), dict[str, None]()
        for name in self.scanner.object_keys():
            if not isinstance(cells := self.scanner.value(), dict):
                self.scanner.fail(f"the column {quoted(name)} is not an object, as the others are")
            labels.update(dict.fromkeys(cells))
            self._check_held(len(labels), len(columns) + 1)
            names.append(name)
            columns.append(list(map(cells.get, labels)))
        padded = (chain(column, repeat(None, len(labels) - len(column))) for column in columns)
        return self._with_index(zip(labels, self._with_names(names, zip(*padded, strict=True)), strict=True))

    def _check_held(self, rows: int, columns: int) -> None:
        limits = self._limits
        limits.check_shape(rows, columns)
        if rows * columns > limits.max_sheet_cells or self.scanner.characters_read > limits.max_held_bytes:
            detail = (
                f"JSON that is written by columns is held in memory, and may have {limits.max_sheet_cells:,} "
                f"cells and {limits.max_held_bytes:,} bytes. {SHAPES}."
            )
            raise TooLargeError("too_many_cells", detail)


def _name(written: Any) -> str:
    """Spell a column's name. The parts of a MultiIndex's name are joined by dots, as nested keys are."""
    if isinstance(written, list):
        return ".".join(map(str, written))
    return "" if written is None else str(written)


def _starts_with_names(rows: list[Any]) -> bool:
    """Say whether the first row has only words, above columns of numbers or dates."""
    if not (rows[0] and all(isinstance(cell, str) for cell in rows[0])):
        return False
    preview = TablePreview([list(map(_name, row)) for row in rows if isinstance(row, list) and row])
    return bool(preview.typed_columns) and not preview.is_data(0)


class _ListOutline(NamedTuple):
    length: int
    holds: type | None
    """`holds` is `dict` or `list` if the first item is one, and else None."""


class _ObjectOutline(NamedTuple):
    length: int
    types: dict[str, type | None]
    """`types` maps the first few keys to their values' types. Every number counts as a float."""


@dataclass
class _Outline:
    """An _Outline says what the keys of a file's one outer object hold, and so where its rows are."""

    keys: dict[str, None] = field(default_factory=dict)
    lists: dict[str, _ListOutline] = field(default_factory=dict)
    objects: dict[str, _ObjectOutline] = field(default_factory=dict)
    row_lists: list[_KeyPath] = field(default_factory=list)
    """`row_lists` holds the path to each list of objects, or only to one under a key such as "rows"."""
    declared_strings: set[str] | None = None
    """`declared_strings` names the string columns in pandas's Table Schema, if the file has one."""
    primary_key: list[Any] = field(default_factory=list)
    """`primary_key` names the columns that the Table Schema declares to be the frame's index."""
    is_alone: bool = True
    """The outer object is the file's only JSON value, so the file is not JSON Lines."""

    @property
    def is_object_of_objects(self) -> bool:
        return len(self.objects) == len(self.keys) > 0

    @property
    def is_rectangular(self) -> bool:
        """Say whether the inner objects share keys, as the columns or the rows of one table do."""
        if not self.is_object_of_objects or self._wraps_rows:
            return False
        first, *others = (each.types for each in self.objects.values())
        has_cells = any(set(types.values()) - {list, dict} for types in (first, *others))
        return has_cells and 2 * sum(first.keys().isdisjoint(types) for types in others) <= len(others)

    @property
    def _wraps_rows(self) -> bool:
        """Say whether the rows are a list within one inner object, as in {"result": {"items": [...]}}."""
        members = [each.types for each in self.objects.values()]
        if len(members) > 1 and len(self.row_lists) > 1:
            return False
        return any(sum(path[1] in types for types in members) <= 1 for path in self.row_lists)

    def orient(self) -> tuple[Orient, bool]:
        """Return whether the outer keys are the "columns" or the "index", and whether that is a guess."""
        members = [each.types for each in self.objects.values()]
        inner = dict.fromkeys(key for types in members[:_SAMPLED] for key in types)
        if _are_integers(inner) and not _are_integers(self.objects):
            return "columns", False
        # A column has one type, and a row may have several.
        mixed_members = any(_are_mixed(types.values()) for types in members)
        mixed_keys = any(_are_mixed(types.get(key) for types in members) for key in inner)
        if mixed_members != mixed_keys:
            return "index" if mixed_members else "columns", False
        if _are_integers(self.objects) and not _are_integers(inner) and next(iter(self.keys)) in ("0", "1"):
            return "index", False
        longest = max(each.length for each in self.objects.values())
        return "index" if len(members) > longest else "columns", True


def _outline_of(scanner: JsonScanner, limits: Limits) -> _Outline:
    """Outline the outer object. Stop as early as possible, so that {"rows": [...]} is parsed only once."""
    outline = _Outline()
    for key in scanner.object_keys():
        if key in outline.keys:
            scanner.fail(f"an object has the key {quoted(key)} twice. Keep one of them")
        outline.keys[key] = None
        opening = scanner.opening()
        if opening == "[{" and key in _ROW_KEYS:
            return replace(outline, keys={key: None}, lists={}, objects={}, row_lists=[(key,)])
        if opening in ("[{", "[["):
            length = sum(1 for _ in scanner.list_items())
            outline.lists[key] = _ListOutline(length, dict if opening == "[{" else list)
            if opening == "[{":
                outline.row_lists.append((key,))
        elif isinstance(value := scanner.value(), list):
            outline.lists[key] = _ListOutline(len(value), None)
        elif isinstance(value, dict):
            types = {name: _type(cell) for name, cell in islice(value.items(), _SAMPLED)}
            outline.objects[key] = _ObjectOutline(len(value), types)
            outline.row_lists += islice(_row_lists(value, (key,), limits.max_json_depth), _SAMPLED)
            if key == "schema" and isinstance(value.get("fields"), list):
                outline.declared_strings = _declared_strings(value["fields"])
                primary_key = value.get("primaryKey")
                outline.primary_key = primary_key if isinstance(primary_key, list) else []
        if len(outline.keys) > limits.max_columns:
            return outline
    outline.is_alone = not scanner.peek()
    return outline


def _row_lists(value: dict[str, Any], path: _KeyPath, depth: int) -> Iterator[_KeyPath]:
    for key, inner in value.items():
        if isinstance(inner, dict) and depth > 1:
            yield from _row_lists(inner, (*path, key), depth - 1)
        elif isinstance(inner, list) and inner and isinstance(inner[0], dict):
            yield (*path, key)


def _declared_strings(fields: list[Any]) -> set[str]:
    described = (each for each in fields if isinstance(each, dict))
    return {str(each.get("name")) for each in described if each.get("type") in ("string", "any")}


def _type(cell: object) -> type | None:
    if cell is None:
        return None
    return float if type(cell) is int else type(cell)


def _are_integers(keys: Iterable[str]) -> bool:
    return all(map(_INTEGER.fullmatch, keys))


def _are_mixed(types: Iterable[type | None]) -> bool:
    return len(set(types) - {None}) > 1
