"""How an evaluation's data is stored: a JSON index, and a section of raw bytes for each array."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter

from oddsmith.engine.arrays import Ints
from oddsmith.engine.metrics.experiment import Outcomes
from oddsmith.service.db.contents import Draft, read_sections
from oddsmith.service.db.database import Database
from oddsmith.service.evaluations.data import EvaluationData, EvaluationMetadata

INDEX = "index"


@dataclass(frozen=True)
class _ArrayHeader:
    """An array that `counts_up` from 0, as row numbers often do, has no section."""

    dtype: str
    shape: tuple[int, ...]
    counts_up: bool


@dataclass(frozen=True)
class _Index:
    """It is stored under these names."""

    terms: EvaluationMetadata
    arrays: dict[str, _ArrayHeader]


_INDEX = TypeAdapter(_Index)


def write_data(content: Draft, data: EvaluationData) -> None:
    arrays = {name: array for name, array in vars(data.outcomes).items() if array is not None}
    headers = {name: _header(array) for name, array in arrays.items()}
    content.append(INDEX, _INDEX.dump_json(_Index(data.metadata, headers)))
    for name, header in headers.items():
        if not header.counts_up:
            content.append(name, np.ascontiguousarray(arrays[name], header.dtype).data)


def read_data(database: Database, evaluation_id: str) -> EvaluationData:
    (encoded,) = read_sections(database, evaluation_id, [INDEX])
    index = _INDEX.validate_json(encoded)
    arrays: dict[str, Any] = {}
    for name, header in index.arrays.items():
        if header.counts_up:
            arrays[name] = np.arange(header.shape[0], dtype=header.dtype)
        else:
            (content,) = read_sections(database, evaluation_id, [name])
            arrays[name] = np.frombuffer(content, header.dtype).reshape(header.shape)
    return EvaluationData(index.terms, Outcomes(**arrays))


def _header(array: NDArray[Any]) -> _ArrayHeader:
    if array.dtype.kind == "f":
        return _ArrayHeader("<f8", array.shape, counts_up=False)
    # A signed type that holds -max - 1 also holds max.
    narrowest = np.min_scalar_type(min(int(array.min()), -int(array.max()) - 1))
    return _ArrayHeader(narrowest.newbyteorder("<").str, array.shape, _counts_up(array))


def _counts_up(values: Ints) -> bool:
    return bool(values[0] == 0 and values[-1] == len(values) - 1 and (values[1:] > values[:-1]).all())
