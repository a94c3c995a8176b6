"""Nested objects and lists as the cells of a flat row, alike in an upload and in a request."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from oddsmith.tabular.schema import find_name


def leaves(row: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[Any, Any]]:
    """Each cell that is no object, under a name like `outer.inner`."""
    for key, cell in row.items():
        name = f"{prefix}{key}" if prefix else key
        if isinstance(cell, dict):
            yield from leaves(cell, f"{name}.")
        else:
            yield name, cell


def find_cell(row: Mapping[str, Any], name: str, default: object = None) -> Any:
    """It is found as a feature's is: in a nested object too, and whatever the case of its key."""
    if name in row:
        return row[name]
    flat = dict(leaves(row))
    key = find_name(name, flat)
    return default if key is None else flat[key]


def as_cell(value: Any) -> Any:
    """A list or object as its JSON text, and anything else as it is."""
    return json.dumps(value, ensure_ascii=False) if isinstance(value, (list, dict)) else value


def canonical_json(text: str) -> str | None:
    """One spelling for a list or object, whatever its spacing, escapes and order of keys, and 1 for 1.0."""
    if not text.startswith(("[", "{")):
        return None
    try:
        return json.dumps(json.loads(text, parse_float=_whole_if_possible), sort_keys=True)
    except (ValueError, RecursionError):
        return None


def _whole_if_possible(digits: str) -> float:
    number = float(digits)
    return int(number) if number.is_integer() else number
