"""Replaces a dataset's rows by the appended rows that have the same key."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from oddsmith.classifier.readers.base import cell_error
from oddsmith.engine.arrays import Bools, Ints
from oddsmith.errors import InvalidInputError, quoted
from oddsmith.service.datasets.matching import AppendedRows
from oddsmith.service.datasets.storage import StoredDataset
from oddsmith.tabular.column_types.date import require_date_order
from oddsmith.tabular.column_types.registry import require_single_values, type_of
from oddsmith.tabular.conform import as_cells
from oddsmith.tabular.schema import Column
from oddsmith.tabular.values.numbers import LARGEST_EXACT


class Replacement:
    """Says which old rows stay, and gives a new row the cells that it lacks from the row that it replaces.

    Keys match exactly. Where several rows have one key, the last of them counts.
    """

    def __init__(self, parent: StoredDataset, new: AppendedRows) -> None:
        assert new.key is not None
        self._parent, self._new, self._key = parent, new, new.key
        self._stored = {column.name: column for column in parent.columns}
        self._require_usable_key()
        parts = [_comparable(new.load(chunk, [self._key])[0]) for chunk in range(new.chunk_count)]
        keys = pa.chunked_array(parts)
        _require_exact(keys, self._key)
        distinct = keys.unique()
        if self._stored[self._key.name].merged:
            self._refuse_merged_keys(distinct)
        codes = pc.index_in(keys, distinct).to_numpy()
        self._keeps_new = _cut_like(np.isin(np.arange(len(keys)), _last_places(codes, len(distinct))), parts)
        self._codes = _cut_like(codes, parts)
        old_codes = list(self._codes_of_old_rows(distinct))
        self.keeps_old: list[Bools] = [codes < 0 for codes in old_codes]
        """This has a mask for each chunk of the old dataset, true for the rows that no new row replaces."""
        replaced = np.concatenate([codes[codes >= 0] for codes in old_codes])
        self._replaced_row = _last_places(replaced, len(distinct))
        self._replaced_cells = self._cells_of_replaced_rows() if len(replaced) else {}

    def completed(self, chunk: int, cells: Sequence[pa.Array]) -> list[pa.Array]:
        """Return the rows of a new chunk that stay, with the old cells in place of their absent ones."""
        rows = self._replaced_row[self._codes[chunk]]
        completed = []
        for column, own in zip(self._new.columns, cells, strict=True):
            if column.name in self._replaced_cells:
                old = self._replaced_cells[column.name].take(pa.array(rows, mask=rows < 0))
                takes_old = self._new.lacking(column.name, chunk) & (rows >= 0)
                own = pc.if_else(takes_old, old, own)
            completed.append(own.filter(self._keeps_new[chunk]))
        return completed

    def _require_usable_key(self) -> None:
        stored, name = self._stored[self._key.name], quoted(self._key.name)
        require_single_values(stored)
        require_date_order(self._key)
        if stored.profile and not stored.profile.distinct:
            detail = f"Column {name} of the dataset is empty, so it has no keys. Name another."
            raise InvalidInputError("invalid_request", detail)
        if stored.name not in self._new.sources:
            detail = f"The new rows have no column {name}, which is the key. Give every row one."
            raise InvalidInputError("unknown_column", detail)

    def _refuse_merged_keys(self, keys: pa.Array) -> None:
        """Refuse a key that several old rows share, since the upload may have merged two keys into it."""
        stored = self._stored[self._key.name]
        chunks = range(len(self._parent.chunks))
        as_keys = partial(type_of(stored).keys, stored)
        old = pa.chunked_array([as_keys(self._old_cells(chunk, stored)) for chunk in chunks])
        for found in pc.value_counts(old.filter(pc.is_in(old, as_keys(keys)))).to_pylist():
            if found["counts"] > 1:
                detail = (
                    f"Several rows have the key {quoted(found['values'])}, and their upload merged like "
                    f"spellings in column {quoted(stored.name)}, so they may be different records. Upload "
                    "them again with case_sensitive=true, and append to those."
                )
                raise InvalidInputError("column_read_differently", detail)

    def _old_cells(self, chunk: int, column: Column) -> pa.Array:
        """Read a column of the parent as the type that it is to have."""
        stored = self._stored[column.name]
        rules = stored if stored.type == column.type else column
        return as_cells(self._parent.load(chunk, [column.name]).column(0), stored, rules, 0)

    def _codes_of_old_rows(self, keys: pa.Array) -> Iterator[Ints]:
        """Yield for each chunk its rows' places among `keys`, or -1.

        Arrow hashes `keys` anew at each call, so each call is given at least as many to look up.
        """
        parts: list[pa.Array] = []
        for chunk in range(len(self._parent.chunks)):
            parts.append(_comparable(self._old_cells(chunk, self._key)))
            if sum(map(len, parts)) >= len(keys) or chunk == len(self._parent.chunks) - 1:
                yield from _cut_like(
                    pc.index_in(pa.chunked_array(parts), keys).fill_null(-1).to_numpy(), parts
                )
                parts = []

    def _cells_of_replaced_rows(self) -> dict[str, pa.Array]:
        """Read the replaced rows' old cells, in each column that some new row lacks."""
        chunks = [(chunk, ~keeps) for chunk, keeps in enumerate(self.keeps_old) if not keeps.all()]
        return {
            column.name: pa.concat_arrays(
                [self._old_cells(chunk, column).filter(rows) for chunk, rows in chunks]
            )
            for column in self._new.columns
            if self._new.is_incomplete(column)
        }


def _comparable(cells: pa.Array) -> pa.Array:
    return pc.add(cells, 0.0) if pa.types.is_floating(cells.type) else cells  # Arrow tells -0.0 from 0.0


def _require_exact(keys: pa.ChunkedArray, column: Column) -> None:
    if keys.null_count:
        row = pc.index(keys.is_null(), True).as_py()
        raise cell_error(row, column, "The key is missing. Give every new row one.")
    if column.type != "number":
        return
    if (row := pc.index(pc.greater_equal(pc.abs(keys), float(LARGEST_EXACT)), True).as_py()) >= 0:
        reason = (
            "The key has more digits than a number keeps. Upload the dataset with its keys as a category."
        )
        raise cell_error(row, column, reason)


def _last_places(codes: Ints, count: int) -> Ints:
    """Return where each of the codes 0 to `count` - 1 stands last, or -1."""
    places = np.full(count, -1, np.int64)
    np.maximum.at(places, codes, np.arange(len(codes)))
    return places


def _cut_like(values: NDArray[Any], parts: Sequence[pa.Array]) -> list[NDArray[Any]]:
    return np.split(values, np.cumsum([len(part) for part in parts])[:-1])
