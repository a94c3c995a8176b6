"""The ids by which outcomes find their predictions."""

import json
import math
import random

import pyarrow as pa
import pyarrow.compute as pc

from oddsmith.tabular.schema import PADDING
from oddsmith.tabular.values.numbers import number_label

MADE_ID = "^p_[0-9a-f]{24}$"

_WHOLE_WITH_POINT = r"^(0|-?[1-9][0-9]*)\.0+$"
_UUID = r"^(urn:uuid:|\{)?[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}\}?$"


def made_id(request: int, row: int) -> str:
    """Make an id for a row that has none. A request with a digest gets the same ones at every try."""
    number = (request >> 64) + row if request else random.getrandbits(96)
    return f"p_{number % 2**96:024x}"


def id_text(cell: object) -> str | None:
    """Return an id as text, so that 12, 12.0 and "12" are one. Return None if the cell is missing."""
    if isinstance(cell, str):
        return cell.strip(PADDING) or None
    if type(cell) is int:
        return str(cell)
    if isinstance(cell, float):
        return number_label(cell) if math.isfinite(cell) else None
    return None if cell is None or cell == {} else json.dumps(cell, ensure_ascii=False)


def without_points(ids: pa.Array) -> pa.Array:
    """Spell "17.0" as "17". This works on the text, so no digit of a long number is rounded."""
    if not pc.match_substring(ids, ".").true_count:
        return ids
    return pc.replace_substring_regex(ids, _WHOLE_WITH_POINT, r"\1")


def join_keys(ids: pa.Array) -> pa.Array:
    """Give equal keys to the ids that match: "17.0" and "17", and a UUID in either case."""
    ids = without_points(ids)
    if (lower := pc.ascii_lower(ids)).equals(ids):
        return ids
    return pc.if_else(pc.match_substring_regex(lower, _UUID), lower, ids)
