"""How a record lies in the store: a JSON index, and a section of raw bytes for each array."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter

from oddsmith.db.contents import Draft, read_sections
from oddsmith.db.database import Database
from oddsmith.engine.arrays import Ints
from oddsmith.engine.outcomes import Outcomes
from oddsmith.evaluations.record import Record, Terms

INDEX = "index"


@dataclass(frozen=True)
class _Layout:
    """An array that `counts_up` from 0, as row numbers often do, has no section."""

    dtype: str
    shape: tuple[int, ...]
    counts_up: bool


@dataclass(frozen=True)
class _Index:
    terms: Terms
    arrays: dict[str, _Layout]


_INDEX = TypeAdapter(_Index)


def write_record(content: Draft, record: Record) -> None:
    arrays = {name: array for name, array in vars(record.outcomes).items() if array is not None}
    layouts = {name: _layout(array) for name, array in arrays.items()}
    content.append(INDEX, _INDEX.dump_json(_Index(record.terms, layouts)))
    for name, layout in layouts.items():
        if not layout.counts_up:
            content.append(name, np.ascontiguousarray(arrays[name], layout.dtype).data)


def read_record(database: Database, evaluation_id: str) -> Record:
    (encoded,) = read_sections(database, evaluation_id, [INDEX])
    index = _INDEX.validate_json(encoded)
    arrays: dict[str, Any] = {}
    for name, layout in index.arrays.items():
        if layout.counts_up:
            arrays[name] = np.arange(layout.shape[0], dtype=layout.dtype)
        else:
            (data,) = read_sections(database, evaluation_id, [name])
            arrays[name] = np.frombuffer(data, layout.dtype).reshape(layout.shape)
    return Record(index.terms, Outcomes(**arrays))


def _layout(array: NDArray[Any]) -> _Layout:
    if array.dtype.kind == "f":
        return _Layout("<f8", array.shape, counts_up=False)
    narrowest = np.min_scalar_type(min(int(array.min()), -int(array.max()) - 1))
    return _Layout(narrowest.newbyteorder("<").str, array.shape, _counts_up(array))


def _counts_up(values: Ints) -> bool:
    return bool(values[0] == 0 and values[-1] == len(values) - 1 and (values[1:] > values[:-1]).all())
