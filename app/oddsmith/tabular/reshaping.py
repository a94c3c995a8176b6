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
    """`spread` names the number columns to make from the entries of `features`. It is an ordered set."""

    @classmethod
    def between(
        cls, columns: Iterable[Column], wanted: Iterable[Column], features: Iterable[pa.Array]
    ) -> Self | None:
        """Plan how a table with these columns gets the `wanted` ones. Return None if nothing needs doing.

        `features` lazily yields the chunks of the table's column of that name, which are seldom needed.
        """
        stored, needed = {each.name: each for each in columns}, {each.name: each for each in wanted}
        gathered, spread = _to_gather(stored, needed), _to_spread(stored, needed, features)
        return cls(stored, gathered, dict.fromkeys(spread)) if gathered or spread else None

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


def _to_gather(stored: dict[str, Column], wanted: dict[str, Column]) -> dict[str, dict[str, str]]:
    """Find the stored columns that hold the entries of each wanted sparse column, as `gathered` has them."""
    unwanted, gathered = [name for name in stored if name not in wanted], {}
    for name in (each.name for each in wanted.values() if each.type == "sparse"):
        prefix, own = f"{name}.", stored.get(name)
        inner = [each for each in unwanted if each.startswith(prefix)]
        # JSON whose object is sometimes null also has an empty column of the object's own name.
        if inner and (own is None or (own.profile and not own.profile.distinct)):
            gathered[name] = {each: (stored[each].written or each).partition(prefix)[2] for each in inner}
        elif name == FEATURES and own is None and (_is_libsvm(stored) or "1" in unwanted):
            gathered[name] = {each: each for each in unwanted if each.isdecimal()}
    return gathered


def _to_spread(
    stored: dict[str, Column], wanted: dict[str, Column], features: Iterable[pa.Array]
) -> list[str]:
    """Name the wanted columns that a wide LIBSVM or ARFF file holds as entries of `features`."""
    wide = stored.get(FEATURES)
    if wide is None or FEATURES in wanted or wide.type != "sparse" or not wide.sparse:
        return []
    lacking = [each for name, each in wanted.items() if name not in stored]
    if _is_libsvm(stored):
        return [each.name for each in lacking if each.type == "number" and each.name.isdecimal()]
    names = [each.name for each in lacking if each.type in ("number", "category")]
    # Without this test, an ARFF file about something else would give every column as zeros.
    found = (pc.is_in(Entries.of(cells).names, pa.array(names)).true_count for cells in features)
    return names if names and any(found) else []


def _is_libsvm(stored: dict[str, Column]) -> bool:
    """Say whether the table came from LIBSVM, the only format that marks its plain columns `sparse`."""
    return any(each.sparse and each.type != "sparse" for each in stored.values())
