"""An exported model in the user's own process."""

from collections.abc import Iterable, Mapping
from datetime import date
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from oddsmith.classifier.predicting import Predictor
from oddsmith.classifier.serialising import read_export


class Model:
    """What `oddsmith.load` gives. Any number of threads may use one."""

    __slots__ = ("_predictor",)

    def __init__(self, path: str | PathLike[str]) -> None:
        self._predictor = Predictor(read_export(Path(path).read_bytes()))

    def predict(self, rows: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
        """The service's `predictions` for these rows. A row that it would refuse is a ValueError."""
        if isinstance(rows, Mapping):
            raise ValueError("predict takes a list of rows. For one row, pass [row].")
        return self._predictor.predict([_plain(row) for row in rows])[0]


def _plain(row: Any) -> Any:
    return {name: _as_json(cell) for name, cell in row.items()} if isinstance(row, Mapping) else row


def _as_json(cell: Any) -> Any:
    """Values out of numpy and pandas, as JSON would have carried them."""
    if isinstance(cell, np.generic):
        cell = (cell.astype("datetime64[us]") if isinstance(cell, np.datetime64) else cell).item()
    if type(cell).__name__ in ("NAType", "NaTType"):  # by name, since pandas need not be installed
        return None
    return cell.isoformat() if isinstance(cell, date) else cell
