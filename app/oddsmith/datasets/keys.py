"""Which rows stay when new ones take the place of those with their key."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oddsmith.classifier.readers.base import cell_error
from oddsmith.classifier.task.targets import find_column
from oddsmith.datasets.matching import AppendedRows
from oddsmith.datasets.storage import StoredDataset
from oddsmith.engine.arrays import Bools
from oddsmith.errors import InvalidInputError, quoted
from oddsmith.tabular.conform import require_single_values
from oddsmith.tabular.schema import Column
from oddsmith.tabular.values.arrays import comparable_keys
from oddsmith.tabular.values.numbers import LARGEST_EXACT

ByChunk = Sequence[Bools | None]
"""For each chunk, the rows that stay. None is all of them."""


def rows_to_keep(parent: StoredDataset, new: AppendedRows, key: str | None) -> tuple[ByChunk, ByChunk]:
    """Of the parent, and of the new rows, among which the last with each key stays."""
    if key is None:
        return [None] * len(parent.chunks), [None] * new.chunk_count
    column = find_column(parent, key, "key")
    require_single_values(column)
    if column.has_no_type_yet:
        detail = f"Column {quoted(column.name)} of the dataset is empty, so it has no keys. Name another."
        raise InvalidInputError("invalid_request", detail)
    if column.name not in new.sources:
        detail = f"The new rows have no column {quoted(column.name)}, which is the key. Give every row one."
        raise InvalidInputError("unknown_column", detail)
    parts = [comparable_keys(new.load(chunk, [column])[0], column) for chunk in range(new.chunk_count)]
    keys = pa.chunked_array(parts)
    if keys.null_count:
        row = pc.index(keys.is_null(), True).as_py()
        raise cell_error(row, column, "The key is missing. Give every new row one.")
    if (
        column.type == "number"
        and (row := pc.index(pc.greater_equal(pc.abs(keys), float(LARGEST_EXACT)), True).as_py()) >= 0
    ):
        reason = (
            "The key has more digits than a number keeps. Upload the dataset with its keys as a category."
        )
        raise cell_error(row, column, reason)
    distinct = keys.unique()
    last_rows = np.zeros(len(distinct), np.int64)
    np.maximum.at(last_rows, pc.index_in(keys, distinct).to_numpy(), np.arange(len(keys)))
    is_last = np.zeros(len(keys), bool)
    is_last[last_rows] = True
    return list(_without(parent, column, distinct)), _cut_like(is_last, parts)


def _without(dataset: StoredDataset, column: Column, keys: pa.Array) -> Iterator[Bools]:
    """Arrow hashes `keys` anew at each call, so each call is given at least as many to look up."""
    parts: list[pa.Array] = []
    for chunk in range(len(dataset.chunks)):
        parts.append(comparable_keys(dataset.load(chunk, [column.name]).column(0), column))
        if sum(map(len, parts)) >= len(keys) or chunk == len(dataset.chunks) - 1:
            yield from _cut_like(~pc.is_in(pa.chunked_array(parts), keys).to_numpy(), parts)
            parts = []


def _cut_like(flags: Bools, parts: Sequence[pa.Array]) -> list[Bools]:
    return np.split(flags, np.cumsum([len(part) for part in parts])[:-1])
