"""A first look at JSON that is one object: what its keys hold, and so where its rows are."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, NamedTuple

from oddsmith.errors import quoted
from oddsmith.tabular.formats.json_tables.scanner import JsonScanner
from oddsmith.tabular.options import Limits, Orient

KeyPath = tuple[str, ...]

ROW_KEYS = ("rows", "data", "records", "items", "results")

_SAMPLED = 20
_INTEGER = re.compile(r"-?[0-9]+")


class ListOutline(NamedTuple):
    length: int
    holds: type | None
    """`dict` or `list`, if its first item is one."""


class ObjectOutline(NamedTuple):
    length: int
    types: dict[str, type | None]
    """Of its first few values. Every number is a float."""


@dataclass
class Outline:
    keys: list[str] = field(default_factory=list)
    lists: dict[str, ListOutline] = field(default_factory=dict)
    objects: dict[str, ObjectOutline] = field(default_factory=dict)
    row_lists: list[KeyPath] = field(default_factory=list)
    """The lists of objects, at any depth. A list under one of `ROW_KEYS` is the only one."""
    declared_strings: set[str] | None = None
    """The columns that a Table Schema, as pandas writes it, declares to hold strings; None without one."""
    primary_key: list[Any] = field(default_factory=list)
    """Of that schema: the frame's index."""
    is_alone: bool = True
    """No other value follows in the file."""

    @property
    def is_object_of_objects(self) -> bool:
        return len(self.objects) == len(self.keys) > 0

    @property
    def is_rectangular(self) -> bool:
        """Whether its objects have keys in common, as the columns of one table do, or its rows."""
        if not self.is_object_of_objects or self._wraps_rows:
            return False
        first, *others = (each.types for each in self.objects.values())
        has_cells = any(set(types.values()) - {list, dict} for types in (first, *others))
        return has_cells and 2 * sum(first.keys().isdisjoint(types) for types in others) <= len(others)

    @property
    def _wraps_rows(self) -> bool:
        """Whether a list of objects stands under a key that no other member has, and so is no cell."""
        members = [each.types for each in self.objects.values()]
        if len(members) > 1 and len(self.row_lists) > 1:
            return False
        return any(sum(path[1] in types for types in members) <= 1 for path in self.row_lists)

    def orient(self) -> tuple[Orient, bool]:
        """Of an object of objects, and whether that is a guess."""
        members = [each.types for each in self.objects.values()]
        inner = dict.fromkeys(key for types in members[:_SAMPLED] for key in types)
        if _are_integers(inner) and not _are_integers(self.objects):
            return "columns", False
        # A column has one type, and a row may have several.
        mixed_members = any(_are_mixed(types.values()) for types in members)
        mixed_keys = any(_are_mixed(types.get(key) for types in members) for key in inner)
        if mixed_members != mixed_keys:
            return "index" if mixed_members else "columns", False
        if _are_integers(self.objects) and not _are_integers(inner) and self.keys[0] in ("0", "1"):
            return "index", False
        longest = max(each.length for each in self.objects.values())
        return "index" if len(members) > longest else "columns", True


def outline_of(scanner: JsonScanner, limits: Limits) -> Outline:
    """Reads no further than it must, so that {"rows": [...]} is parsed only once."""
    outline, seen = Outline(), set[str]()
    for key in scanner.object_keys():
        if key in seen:
            scanner.fail(f"an object has the key {quoted(key)} twice. Keep one of them")
        seen.add(key)
        outline.keys.append(key)
        opening = scanner.opening()
        if opening == "[{" and key in ROW_KEYS:
            return replace(outline, keys=[key], lists={}, objects={}, row_lists=[(key,)])
        if opening in ("[{", "[["):
            length = sum(1 for _ in scanner.list_items())
            outline.lists[key] = ListOutline(length, dict if opening == "[{" else list)
            if opening == "[{":
                outline.row_lists.append((key,))
        elif isinstance(value := scanner.value(), list):
            outline.lists[key] = ListOutline(len(value), None)
        elif isinstance(value, dict):
            types = {name: _type(cell) for name, cell in islice(value.items(), _SAMPLED)}
            outline.objects[key] = ObjectOutline(len(value), types)
            outline.row_lists += islice(_row_lists(value, (key,), limits.max_json_depth), _SAMPLED)
            if key == "schema" and isinstance(value.get("fields"), list):
                outline.declared_strings = _declared_strings(value["fields"])
                primary_key = value.get("primaryKey")
                outline.primary_key = primary_key if isinstance(primary_key, list) else []
        if len(outline.keys) > limits.max_columns:
            return outline
    outline.is_alone = not scanner.peek()
    return outline


def _row_lists(value: dict[str, Any], path: KeyPath, depth: int) -> Iterator[KeyPath]:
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
