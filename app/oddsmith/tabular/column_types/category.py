"""Define the category column type, which stores its cells as a dictionary-encoded array of levels."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from oddsmith.errors import listed
from oddsmith.tabular.column_types.base import ScalarType, reads_alike, refuse_reading
from oddsmith.tabular.column_types.summary import ColumnSummary
from oddsmith.tabular.options import option_text
from oddsmith.tabular.schema import Column, Profile, TopLevel
from oddsmith.tabular.values.arrays import (
    LEVELS,
    byte_lengths,
    compacted,
    decoded,
    expanded,
    level_counts,
    map_distinct,
    map_levels,
    null_where,
    to_strings,
)
from oddsmith.tabular.values.cells import is_marker, level_key, read_level, read_text, respell

_TOP_LEVELS = 10
_COUNTED_LEVELS = 1000
_SHORT_LEVEL = 64


class _CategorySummary(ColumnSummary):
    """A _CategorySummary also counts the commonest levels."""

    saved = *ColumnSummary.saved, "common"
    common: Mapping[str, int] = {}
    """`common` maps each of the commonest levels to its count, the largest first."""

    def _describe_present(self, cells: pa.Array) -> None:
        counts = level_counts(cells)
        used = np.flatnonzero(counts)
        self.distinct.add_strings(cells.dictionary.take(used), len(cells))
        top = used[np.argsort(-counts[used], kind="stable")[:_COUNTED_LEVELS]]
        levels = cells.dictionary.take(top).to_pylist()
        self.common = dict(zip(levels, counts[top].tolist(), strict=True))

    def _merge_present(self, later: Self) -> None:
        together = Counter(self.common)
        together.update(later.common)
        self.common = dict(together.most_common(_COUNTED_LEVELS))

    def profile(self) -> Profile:
        base = super().profile()
        top = [TopLevel(level[:200], count) for level, count in islice(self.common.items(), _TOP_LEVELS)]
        all_distinct = self.count > 1 and base.distinct >= 0.98 * self.count
        return replace(base, top_levels=tuple(top), identifier=all_distinct)


class CategoryType(ScalarType):
    plural = "levels"
    arrow_type = LEVELS
    plain_type = pa.string()
    summary = _CategorySummary
    # The example is not ASCII and has several words, so reading it builds every look-up table.
    example = "éé " * 8
    is_string = True

    def read_cell(self, column: Column, cell: Any) -> str | None:
        return read_text(column, cell)

    def read_array(self, column: Column, cells: pa.Array, first_row: int) -> pa.Array:
        return map_levels(cells, partial(read_text, column), column.name, first_row)

    def conform(
        self, cells: pa.Array, stored: Column, wanted: Column, first_row: int, known: Sequence[str] = ()
    ) -> pa.Array:
        if stored.merged_levels and known:
            _refuse_merged_levels(stored, wanted, known)
        if stored.type == "category" and reads_alike(stored, wanted):
            return cells
        if stored.unit and wanted.type == "category":  # An earlier release kept "5kg" as a level.
            with_unit = (level for level in known if level.endswith(stored.unit))
            wanted = replace(wanted, numerals=tuple(dict.fromkeys([*wanted.numerals, *with_unit])))
        return conformed_strings(read_level, LEVELS, cells, stored, wanted, first_row, known)

    def to_chunk(self, cells: pa.Array) -> pa.Array:
        return compacted(cells) if pa.types.is_dictionary(cells.type) else cells.dictionary_encode()

    def load(self, cells: pa.Array) -> NDArray[np.integer] | None:
        """Count only long levels, which would take much memory once their dictionary is expanded.

        They count a quarter of what a text does, since they are expanded only briefly.
        """
        levels = cells.dictionary if pa.types.is_dictionary(cells.type) else cells
        if byte_lengths(levels).max(initial=0) <= _SHORT_LEVEL:
            return None
        return np.maximum(byte_lengths(cells) - _SHORT_LEVEL, 0) // 4

    def keys(self, column: Column, cells: pa.Array) -> pa.Array:
        if pa.types.is_dictionary(cells.type):
            return expanded(self.keys(column, cells.dictionary), cells.indices)
        # In ASCII, `level_key` changes only the letter case, which Arrow does faster.
        others = null_where(pc.string_is_ascii(cells), cells)
        keys = map_distinct(others, partial(level_key, column), pa.string(), column.name, 0)
        return pc.coalesce(keys, cells if column.case_sensitive else pc.ascii_lower(cells))


def conformed_strings(
    read: Callable[[Column, object], str | None],
    kind: pa.DataType,
    cells: pa.Array,
    stored: Column,
    wanted: Column,
    first_row: int,
    known: Sequence[str] = (),
) -> pa.Array:
    """Read stored cells as levels or texts, and restore the spellings that their upload lost."""
    if stored.merged and wanted.case_sensitive and wanted.type == "category":
        cause = "had like spellings merged, but they should be told apart"
        refuse_reading(stored, cause, "case_sensitive=true")

    def read_stored(cell: Any) -> str | None:
        return read(wanted, respell(wanted, cell) if stored.type == "date" else cell)

    spelt = to_strings(cells) if stored.type == "date" else cells
    strings = map_distinct(spelt, read_stored, kind, stored.name, first_row)
    if cells.null_count and (level := _level_read_as_missing(stored, wanted, known)):
        return pc.if_else(cells.is_null(), level, decoded(strings).cast(pa.string())).cast(kind)
    return strings


def _refuse_merged_levels(stored: Column, wanted: Column, known: Sequence[str]) -> None:
    """Refuse a column whose upload merged two spellings that are different levels of the wanted column."""
    keys = {level_key(wanted, level) for level in known}
    into: dict[str, set[str]] = {}
    for level, kept in stored.merged_levels:
        into.setdefault(kept, {level_key(wanted, kept)}).add(level_key(wanted, level))
    for group in into.values():
        if len(apart := sorted(group & keys)) > 1:
            cause = f"had {listed(apart)} made one level, but they are apart in the earlier data"
            refuse_reading(stored, cause, "case_sensitive=true")


def _level_read_as_missing(stored: Column, wanted: Column, known: Sequence[str]) -> str | None:
    """Return the level, such as "NA", that `stored` read as missing but `wanted` keeps, or else None.

    Refuse the column if the cells of a known level can no longer be told from other missing cells.
    """
    if wanted.type in ("number", "date"):
        return None
    lost = [blank for blank in stored.blanks if blank and not is_marker(wanted, blank)]
    if len(stored.blanks) == 1 or not lost:
        return next(iter(lost), None)
    # A level that the wanted column never had counts as missing anyway, so losing it does no harm.
    keys = {level_key(wanted, level) for level in known}
    if levels := [blank for blank in lost if level_key(wanted, blank) in keys]:
        remedy = f"not_missing={option_text(levels)}"
        if stored.type in ("number", "date"):
            remedy = f"types={option_text([f'{stored.name}:{wanted.type}'])} and {remedy}"
        refuse_reading(stored, f"had {listed(levels)} read as missing, which should be a level", remedy)
    return None
