"""How long a recorded id, label or cell may be, and what stands in for a longer one."""

import hashlib
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

# The limits count characters, not bytes.
LONGEST_ID = 1000
LONGEST_CELL = {"category": 10_000, "text": 1_000_000}

_DIGEST = "#[0-9a-f]{64}$"
_DIGEST_LENGTH = 65


def longest_label(classes: Iterable[str]) -> int:
    """Return the limit of an outcome's label, which every class must fit."""
    return max([LONGEST_ID, *map(len, classes)])


def shortened(text: str, limit: int) -> str:
    """Cut a text to the limit. It then ends with "#" and its SHA-256, so different texts stay different."""
    if len(text) <= limit:
        return text
    return f"{text[: limit - _DIGEST_LENGTH]}#{hashlib.sha256(text.encode()).hexdigest()}"


def shortened_cells(cells: pa.Array, limit: int) -> pa.Array:
    """Apply `shortened` to some strings. Return the very same array if none is too long."""
    if cells.nbytes <= limit or not (is_long := pc.greater(pc.utf8_length(cells), limit)).true_count:
        return cells
    short = [shortened(cell.as_py(), limit) for cell in cells.filter(is_long)]
    return pc.replace_with_mask(cells, is_long.fill_null(False), pa.array(short, pa.string()))


def count_shortened(cells: pa.Array) -> int:
    """Count the cells that `shortened` has cut, under any of the limits."""
    if not pa.types.is_string(cells.type):
        return 0
    long = cells.filter(pc.greater_equal(pc.binary_length(cells), LONGEST_ID))
    return int(pc.match_substring_regex(long, _DIGEST).true_count)
