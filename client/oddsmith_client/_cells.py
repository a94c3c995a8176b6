"""This module converts Python's, numpy's and pandas's values to the JSON that the service reads."""

import json
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Set, Sized
from datetime import date, time, timedelta
from decimal import Decimal
from fractions import Fraction
from typing import Any

from oddsmith_client._errors import ArgumentError

# These types are matched by name, since numpy and pandas need not be installed.
_MISSING_TYPES = ("NoneType", "NAType", "NaTType", "MaskedConstant")
# If this share of a column's lists has one length, the rest are mistakes, which the service refuses by row.
_SHARE_OF_ONE_LENGTH = 0.9


def encode(value: object) -> bytes:
    try:
        return json.dumps(plain(value), separators=(",", ":")).encode()
    except (RecursionError, ValueError) as error:
        raise ArgumentError(f"A value cannot be sent as JSON: {error}.") from error


def column_name(label: Any) -> str:
    """Return a column's name as text. A label of several levels, such as ("a", "b"), gives `a.b`."""
    if type(label) is str:
        return label
    if isinstance(label, tuple):
        return ".".join(filter(None, map(column_name, label)))
    return "" if is_missing(label) else str(plain(label) if isinstance(label, str) else label)


def is_missing(cell: Any) -> bool:
    return type(cell).__name__ in _MISSING_TYPES or (isinstance(cell, float) and math.isnan(cell))


def plain(value: Any) -> Any:
    """Return a value that JSON can hold. NaN, NA and NaT are null, and an infinity is text."""
    if value is None or type(value) in (str, int, bool):
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None if math.isnan(value) else str(float(value))
    if isinstance(value, Mapping):
        return {column_name(key): plain(each) for key, each in value.items()}
    if is_missing(value):
        return None
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, Decimal):
        return int(value) if value.is_finite() and value == value.to_integral_value() else plain(float(value))
    if isinstance(value, Fraction):
        return float(value)
    if hasattr(value, "as_py"):  # a scalar of Arrow
        return plain(value.as_py())
    if hasattr(value, "dtype"):
        return plain(_from_numpy(value))
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")  # an upload leaves out what is not text
    if isinstance(value, str | int):
        return json.loads(json.dumps(value))  # a subclass, such as an enum, becomes its base
    if isinstance(value, Set):  # its order differs from one process to the next
        return sorted(map(plain, value), key=str)
    return [*map(plain, value)] if isinstance(value, Iterable) else str(value)


def _from_numpy(value: Any) -> Any:
    kind = getattr(value.dtype, "kind", None)
    if getattr(value, "ndim", 1):
        return value.tolist() if kind in ("i", "u") or value.dtype == "float64" else list(value)
    if kind == "f":  # going through text keeps a float32 0.1 as 0.1, as an upload does
        return float(str(value))
    if kind == "c":
        return str(complex(value))
    return value.astype(f"{kind}8[us]").item() if kind in ("M", "m") else value.item()


def are_vectors(cells: Sequence[Any]) -> bool:
    """Say whether a column's filled cells are vectors, which are lists of numbers that have one length."""
    first = plain(cells[0]) if cells and not isinstance(cells[0], Set) else None
    if not (isinstance(first, list) and first and all(type(each) in (int, float) for each in first)):
        return False
    lengths = Counter(len(cell) for cell in cells if isinstance(cell, Sized))
    return max(lengths.values()) >= len(cells) * (_SHARE_OF_ONE_LENGTH if float in map(type, first) else 1)
