"""Python's, numpy's and pandas's values as the JSON that the service reads."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence, Sized
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any


def encode(value: object) -> bytes:
    return json.dumps(plain(value), separators=(",", ":")).encode()


def plain(value: Any) -> Any:
    """NaN, NA and NaT are null. An infinity is text, which the service refuses by its row and column."""
    if value is None or type(value) in (str, int, bool):
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None if math.isnan(value) else str(float(value))
    if isinstance(value, Mapping):
        return {str(plain(key)): plain(each) for key, each in value.items()}
    if type(value).__name__ in ("NAType", "NaTType"):  # by name, since pandas need not be installed
        return None
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, Decimal):
        return int(value) if value.is_finite() and value == value.to_integral_value() else plain(float(value))
    if hasattr(value, "dtype"):
        return plain(_from_numpy(value))
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")  # an upload leaves out what is not text
    if isinstance(value, str | int):
        return value
    return [*map(plain, value)] if isinstance(value, Iterable) else str(value)


def _from_numpy(value: Any) -> Any:
    kind = getattr(value.dtype, "kind", None)
    if getattr(value, "ndim", 1):
        return value.tolist() if kind in ("i", "u") or value.dtype == "float64" else list(value)
    if kind == "f":  # by its shortest spelling, a float32 0.1 stays 0.1, as it does in an upload
        return float(str(value))
    return value.astype(f"{kind}8[us]").item() if kind in ("M", "m") else value.item()


def are_vectors(cells: Sequence[Any]) -> bool:
    """Say whether a column's filled cells are vectors. Whole numbers in lists of many lengths are items."""
    first = plain(cells[0]) if cells else None
    if not (isinstance(first, list) and first and all(type(each) in (int, float) for each in first)):
        return False
    return float in map(type, first) or all(
        isinstance(cell, Sized) and len(cell) == len(first) for cell in cells
    )
