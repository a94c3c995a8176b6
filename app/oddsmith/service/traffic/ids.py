"""This module chooses and normalises the ids by which outcomes are matched to their predictions."""

import json
import math
import random
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from oddsmith.errors import DataWarning
from oddsmith.service.traffic.batches import LONGEST_ID, cut_with_digest
from oddsmith.tabular.schema import PADDING
from oddsmith.tabular.values.cells import find_cell
from oddsmith.tabular.values.numbers import number_label

GENERATED_ID = "^p_[0-9a-f]{24}$"

_WHOLE_WITH_POINT = r"^(0|-?[1-9][0-9]*)\.0+$"
_UUID = r"^(urn:uuid:|\{)?[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}\}?$"


def recorded_ids(
    rows: Sequence[Any], id_column: str | None, request: int, asked: Sequence[Any] | None = None
) -> tuple[list[Any], list[DataWarning]]:
    """Choose each row's id: its cell in the recording's `id_column`, else its `asked` id, else a new one.

    `request` is the request's digest. An id that is too long is shortened, with a warning.
    """
    ids = []
    warnings: list[DataWarning] = []
    for at, row in enumerate(rows):
        cell = None if id_column is None or not isinstance(row, dict) else find_cell(row, id_column)
        if (text := id_text(cell)) is None and asked:
            text = id_text(cell := asked[at])
        if text is None:
            cell = _generated_id(request, at)
        elif len(text) > LONGEST_ID:
            cell, warnings = cut_with_digest(text, LONGEST_ID), warnings or [_id_cut(at)]
        ids.append(cell)
    return ids, warnings


def _id_cut(row: int) -> DataWarning:
    message = (
        f"Ids of more than {LONGEST_ID:,} characters, as in row {row + 1}, are recorded as their start and "
        "their digest. Send their outcomes by that shorter id, or use shorter ids."
    )
    return DataWarning("id_cut", message)


def _generated_id(request: int, row: int) -> str:
    """Generate an id for a row that has none. A request with a digest gets the same ids at every retry."""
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


def without_decimal_zeros(ids: pa.Array) -> pa.Array:
    """Spell "17.0" as "17". This works on the text, so no digit of a long number is rounded."""
    if not pc.match_substring(ids, ".").true_count:
        return ids
    return pc.replace_substring_regex(ids, _WHOLE_WITH_POINT, r"\1")


def join_keys(ids: pa.Array) -> pa.Array:
    """Normalise ids for matching: "17.0" becomes "17", and a UUID becomes lower case."""
    ids = without_decimal_zeros(ids)
    if (lower := pc.ascii_lower(ids)).equals(ids):
        return ids
    return pc.if_else(pc.match_substring_regex(lower, _UUID), lower, ids)
