"""The ids by which outcomes find their predictions."""

import json
import math
import random

from oddsmith.tabular.schema import PADDING
from oddsmith.tabular.values.numbers import number_label


def new_prediction_id() -> str:
    return "p_" + random.randbytes(12).hex()


def id_text(cell: object) -> str | None:
    """Ids are matched as text, so 12, 12.0 and "12" are one. None if the cell is missing."""
    if isinstance(cell, str):
        return cell.strip(PADDING) or None
    if isinstance(cell, float):
        return number_label(cell) if math.isfinite(cell) else None
    return None if cell is None or cell == {} else json.dumps(cell, ensure_ascii=False)
