"""An exported model in the user's own process."""

import math
from collections.abc import Iterable, Mapping
from datetime import date
from decimal import Decimal
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import numpy as np

from oddsmith.classifier.inference.predicting import Predictor
from oddsmith.classifier.persistence.serialising import read_export
from oddsmith.embedding.source import NO_ENCODERS, FetchedEncoder


class LoadedModel:
    """What `oddsmith.load` gives. Any number of threads may use one."""

    __slots__ = ("_predictor",)

    def __init__(self, path: str | PathLike[str], encoder: str | PathLike[str] | None = None) -> None:
        classifier, source = read_export(Path(path).read_bytes()), NO_ENCODERS
        if classifier.encoder is not None:
            if encoder is not None:
                source = FetchedEncoder.of(fspath(encoder), classifier.encoder)
            source.load(classifier.encoder)
        self._predictor = Predictor(classifier, source)

    def predict(self, rows: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
        """The service's `predictions` for these rows. A row that it would refuse is a ValueError."""
        if isinstance(rows, Mapping):
            raise ValueError("predict takes a list of rows. For one row, pass [row].")
        return self._predictor.predict([_as_json(row) for row in rows])[0]


def _as_json(cell: Any) -> Any:
    """Values out of numpy and pandas, as JSON would have carried them."""
    if type(cell) in (str, int):
        return cell
    if isinstance(cell, Mapping):
        return {name: _as_json(inner) for name, inner in cell.items()}
    if isinstance(cell, (list, tuple)) or (isinstance(cell, np.ndarray) and cell.ndim):
        return [_as_json(inner) for inner in cell]
    if isinstance(cell, Decimal):
        cell = int(cell) if cell.is_finite() and cell == cell.to_integral_value() else float(cell)
    if isinstance(cell, np.generic):
        cell = (cell.astype("datetime64[us]") if isinstance(cell, np.datetime64) else cell).item()
    if isinstance(cell, float):
        return None if math.isnan(cell) else cell
    if type(cell).__name__ in ("NAType", "NaTType"):  # by name, since pandas need not be installed
        return None
    return cell.isoformat() if isinstance(cell, date) else cell
