"""Present a table's sparse data in the shape that a model, or the dataset that it is appended to, has.

Each file is read on its own, so the same names may be columns in one table, and the entries of a sparse
column in another. A narrow LIBSVM file has the columns `1`, `2` and so on, where a wide one has `features`.
JSON that is uploaded without its types has `basket.tea` for the entry `tea` of `basket`.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oddsmith.tabular.column_types.registry import type_of
from oddsmith.tabular.column_types.sparse import FEATURES
from oddsmith.tabular.conform import as_numbers
from oddsmith.tabular.schema import Column
from oddsmith.tabular.values.entries import Entries

_MOST_DENSE_CELLS = 2**24


@dataclass(frozen=True)
class Reshaping:
    """A Reshaping makes the columns that a table lacks from those that it has."""

    stored: dict[str, Column]
    gathered: dict[str, dict[str, str]]
    """`gathered` says which stored columns become which entries of each sparse column that is made.

    For example, {"basket": {"basket.tea": "tea"}} makes the column `basket.tea` the entry `tea` of `basket`.
    """
    spread: dict[str, None]
    """`spread` names the number columns to make from the entries of `features`."""

    @classmethod
    def between(
        cls, columns: Iterable[Column], wanted: Iterable[Column], features: Iterable[pa.Array]
    ) -> Self | None:
        """Plan how a table with these columns gets the `wanted` ones. Return None if nothing needs doing.

        `features` lazily yields the chunks of the table's column of that name, which are seldom needed.
        """
        stored, needed = {each.name: each for each in columns}, {each.name: each for each in wanted}
        others = [name for name in stored if name not in needed]
        is_libsvm = any(each.sparse and each.type != "sparse" for each in stored.values())
        gathered: dict[str, dict[str, str]] = {}
        for name in (each.name for each in needed.values() if each.type == "sparse"):
            prefix, own = f"{name}.", stored.get(name)
            inner = {
                each: (stored[each].written or each).partition(prefix)[2]
                for each in others
                if each.startswith(prefix)
            }
            # JSON whose object is sometimes null also has an empty column of the object's own name.
            if inner and (own is None or (own.profile and not own.profile.distinct)):
                gathered[name] = inner
            elif name == FEATURES and own is None and (is_libsvm or "1" in others):
                gathered[name] = {each: each for each in others if each.isdecimal()}
        spread: dict[str, None] = {}
        if FEATURES in others and stored[FEATURES].type == "sparse" and stored[FEATURES].sparse:
            lacking = (each for name, each in needed.items() if name not in stored)
            spread = {each.name: None for each in lacking if _may_be_entry(each, is_libsvm=is_libsvm)}
            # Without this, an ARFF file about something else would give every column as zeros.
            if spread and not is_libsvm and not _has_any(features, list(spread)):
                spread = {}
        return cls(stored, gathered, spread) if gathered or spread else None

    @cached_property
    def columns(self) -> list[Column]:
        """List the table's columns, with those that are made in place of those that they are made from."""
        used = {*self.gathered, *self.sources([*self.gathered, *self.spread])}
        kept = [replace(each, sparse=False) for name, each in self.stored.items() if name not in used]
        made = [Column(name, "sparse") for name in self.gathered]
        return [*kept, *made, *(Column(name, "number") for name in self.spread)]

    def sources(self, names: Iterable[str]) -> list[str]:
        """List the stored columns from which these are made."""
        found = (self.gathered.get(name, [FEATURES if name in self.spread else name]) for name in names)
        return list(dict.fromkeys(name for own in found for name in own))

    def pieces(self, rows: int) -> list[slice]:
        """Cut a chunk of so many rows into pieces that are small enough to be made dense."""
        step = max(_MOST_DENSE_CELLS // max(len(self.spread), 1), 1)
        return [slice(start, min(start + step, rows)) for start in range(0, rows, step)]

    def apply(self, names: Sequence[str], batch: pa.RecordBatch, first_row: int) -> pa.RecordBatch:
        """Make these columns from a batch of their `sources`, whose first row has this offset."""
        if not names:
            return batch
        arrays = dict(zip(self.sources(names), batch.columns, strict=True))
        if dense := [name for name in dict.fromkeys(names) if name in self.spread]:
            arrays |= zip(dense, Entries.of(arrays[FEATURES]).to_columns(dense), strict=True)
        for name in self.gathered.keys() & names:
            arrays[name] = self._gather(name, arrays, len(batch), first_row)
        return pa.RecordBatch.from_arrays([arrays[name] for name in names], list(names))

    def _gather(self, name: str, arrays: dict[str, pa.Array], rows: int, first_row: int) -> pa.Array:
        column, inner = Column(name, "sparse"), self.gathered[name]
        numbers, is_empty = [], np.ones(rows, bool)
        for source in map(self.stored.__getitem__, inner):
            own = as_numbers(arrays[source.name], source, replace(source, type="number"), first_row)
            is_empty &= np.isnan(own)
            # A key that a JSON row lacks is 0, but LIBSVM's missing value was written as "nan".
            numbers.append(own if source.sparse else np.where(np.isnan(own), 0, own))
        entries = Entries.of_columns(list(inner.values()), numbers, rows)
        cells = entries._replace(is_missing=is_empty if name in self.stored else None).to_array()
        return type_of(column).read_array(column, cells, first_row)


def _has_any(chunks: Iterable[pa.Array], names: list[str]) -> bool:
    wanted = pa.array(names, pa.string())
    return any(pc.is_in(Entries.of(cells).names, wanted).true_count for cells in chunks)


def _may_be_entry(column: Column, *, is_libsvm: bool) -> bool:
    """Say whether a wide file may hold this column in `features`: an index, or a number or flag of ARFF."""
    if is_libsvm:
        return column.type == "number" and column.name.isdecimal()
    return column.type in ("number", "category")
