"""This module hashes rows by their cells, to match them across datasets and versions of a model.

Updated models keep some of these hashes, so they must stay the same from one release to the next.
"""

import math
import zlib
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oddsmith.classifier.readers.base import MatchedPartition, Rows, read_cells, read_matched
from oddsmith.classifier.table import Table
from oddsmith.engine.arrays import Floats, Ints
from oddsmith.engine.data import fingerprints
from oddsmith.tabular.column_types.registry import type_of
from oddsmith.tabular.conform import as_cells, as_levels, as_numbers, as_text
from oddsmith.tabular.schema import Column
from oddsmith.tabular.values.cells import as_cell, level_key, read_number, read_text
from oddsmith.tabular.values.level_index import canonical_key


def hash_table(table: Table, columns: Sequence[Column], sources: Mapping[str, Column]) -> Ints:
    """Hash each row's cells in `columns`. `sources` maps their names to the table's own columns."""
    return np.concatenate(list(read_matched(table, sources).map(partial(_hash_partition, columns))))


def hash_rows(rows: Rows, columns: Sequence[Column]) -> Ints:
    return hash_keys(np.reshape(read_cells(_cell_key, columns, rows), (len(columns), len(rows))))


def hash_labels(labels: Sequence[str | None], target: Column) -> Ints:
    return np.array([_checksum(target, label or "") for label in labels], np.int64)


def cell_keys(array: pa.Array, stored: Column, wanted: Column, first_row: int = 0) -> Floats:
    """Return a number for each cell, equal for equal cells: its value, a checksum, or NaN if missing."""
    if type_of(wanted).is_numeric:
        return as_numbers(array, stored, wanted, first_row)
    if not type_of(wanted).is_scalar:
        return _compound_keys(wanted, as_cells(array, stored, wanted, first_row))
    read = as_text if wanted.type == "text" else as_levels
    cells = read(array, stored, wanted, first_row).dictionary_encode()
    keys: Floats = np.array([*(_string_key(wanted, cell) for cell in cells.dictionary.to_pylist()), math.nan])
    codes: Ints = cells.indices.fill_null(len(keys) - 1).to_numpy()
    return keys[codes]


def _cell_key(column: Column, cell: object) -> float:
    if type_of(column).is_numeric:
        return read_number(column, cell)
    if not (kind := type_of(column)).is_scalar:
        return float(_compound_keys(column, kind.read_json(column, [cell]))[0])
    return _string_key(column, read_text(column, None if cell == {} else as_cell(cell)))


def _compound_keys(column: Column, cells: pa.Array) -> Floats:
    """Return a checksum of each cell that holds several values, such as a vector."""
    found = type_of(column).keys(column, cells)
    if found.type == pa.uint64():  # A float holds only 53 bits of a hash.
        hashes: Floats = (
            pc.shift_right(found, pa.scalar(11, found.type)).cast(pa.float64()).to_numpy(zero_copy_only=False)
        )
        return hashes
    keys = found.cast(pa.binary()).to_pylist()
    return np.array([math.nan if key is None else zlib.crc32(key) for key in keys], np.float64)


def _string_key(column: Column, cell: str | None) -> float:
    return _checksum(column, cell) if cell else math.nan


def _checksum(column: Column, cell: str) -> int:
    """Return a checksum that is equal for spellings that a model takes as one, such as 01234 and 1234."""
    return zlib.crc32(canonical_key(level_key(column, cell)).encode())


def _hash_partition(columns: Sequence[Column], partition: MatchedPartition) -> Ints:
    keys = np.full((len(columns), partition.row_count), math.nan)
    for own, column in zip(keys, columns, strict=True):
        if column.name in partition.sources:
            own[:] = cell_keys(*partition.cells(column.name), column, partition.first_row)
    return hash_keys(keys)


def hash_keys(keys: Floats) -> Ints:
    """Hash each row of these (columns, rows) keys."""
    # Zero has two patterns of bits, and NaN has many.
    return fingerprints({"keys": np.where(np.isnan(keys), math.inf, keys + 0.0)}, keys.shape[1])
