"""Make a dataset's next version from its rows and new ones, which may replace old rows by a key."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import IO, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sqlalchemy import Connection

from oddsmith.engine.arrays import Bools, Ints, last_positions
from oddsmith.engine.partitions import split_by_partition
from oddsmith.engine.progress import Progress, no_progress, stage
from oddsmith.errors import ConflictError, DataWarning, InvalidInputError, quoted
from oddsmith.service.datasets.matching import AppendedRows
from oddsmith.service.datasets.schemas import AppendPayload
from oddsmith.service.datasets.storage import StoredDataset
from oddsmith.service.datasets.writing import DatasetBuilder, DatasetDraft, derived_read_as, read_file
from oddsmith.service.db.catalog import DATASETS, Entry, WriteConflictError
from oddsmith.service.db.database import Database
from oddsmith.service.jobs.attempt import Attempt, JobKind
from oddsmith.tabular.column_types.date import require_date_order
from oddsmith.tabular.column_types.registry import require_single_values, type_of
from oddsmith.tabular.conform import as_cells
from oddsmith.tabular.options import EarlierTable, ReadOptions, option_text, without_fix
from oddsmith.tabular.schema import Column
from oddsmith.tabular.values.arrays import invalid_cell
from oddsmith.tabular.values.numbers import LARGEST_EXACT


@dataclass(frozen=True)
class ParentDataset:
    """A ParentDataset is the dataset that is appended to. If it has a name, it is the newest version."""

    entry: Entry
    dataset: StoredDataset

    @classmethod
    def find(cls, database: Database, ref: str) -> Self:
        with database.read() as connection:
            entry = DATASETS.find(connection, ref)
            newest = entry if entry.name in (None, ref) else DATASETS.find(connection, entry.name)
        if newest.id != entry.id:
            raise ConflictError(
                "not_newest",
                f"{entry.reference} is not the newest version, and the rows that {newest.reference} added "
                f"would be lost. Append to {entry.name}.",
            )
        return cls(entry, StoredDataset.of(database, entry))

    def add_child(self, connection: Connection, child: DatasetDraft) -> None:
        """Add `child` as the next version. Raise if the parent was deleted or superseded meanwhile."""
        name = self.entry.name
        if DATASETS.find_for_update(connection, name or self.entry.id).id != self.entry.id:
            raise WriteConflictError
        child.add(connection, name)


def read_new_rows(
    attempt: Attempt,
    parent: ParentDataset,
    file: IO[bytes],
    options: ReadOptions,
    key: str | None,
    progress: Progress = no_progress,
) -> DatasetDraft:
    """Read the file to append into a temporary dataset, by the parent's rules wherever it is ambiguous."""
    read_as, columns = parent.entry.summary["read_as"], parent.dataset.columns
    earlier = EarlierTable(columns, read_as.get("encoding"), key)
    options = replace(options, earlier=earlier)
    may_choose, had_header = options.header is None and not options.columns, read_as.get("header", True)
    try:
        new = read_file(attempt, file, options, progress)
    except InvalidInputError as error:
        # A headerless file's only row may have been taken for its names, so it is read again below.
        if had_header or not may_choose or error.code != "no_rows":
            raise
        read: Sequence[Column] = ()
    else:
        read = new.table.columns
        is_named = any(earlier.column(each.name) and not each.place for each in read)
        if is_named or not may_choose or "header" not in new.table.read_as:
            return new
    own = [column for column in columns if not column.is_added]
    names = None if had_header else option_text(_names_by_place(own, read))
    return read_file(attempt, file, replace(options, header=had_header, columns=names), progress)


def _names_by_place(columns: Sequence[Column], read: Sequence[Column]) -> list[str]:
    """Name the columns of a file with no header, as they stood in the first file.

    If the new file is as wide as the first was, it is taken to have that file's empty columns too.
    """
    placed = {column.place.number: column.name for column in columns if column.place}
    widths = {column.place.width for column in (*columns, *read) if column.place}
    if len(placed) < len(columns) or len(widths) != 1:
        return [column.name for column in columns]
    return [placed.get(number, f"empty {number}") for number in range(1, widths.pop() + 1)]


def appended(
    attempt: Attempt,
    parent: ParentDataset,
    new: StoredDataset | DatasetDraft,
    key: str | None,
    progress: Progress = no_progress,
    absent: Mapping[str, Bools] | None = None,
) -> DatasetDraft:
    """Append to the parent either a file that `read_new_rows` has read, or a stored dataset.

    `absent` marks the cells of a stored dataset that must not overwrite those of a replaced row.
    """
    warnings = []
    if isinstance(new, DatasetDraft):
        warnings, absent = new.table.warnings, new.table.absent
        new = new.dataset
    old, matched = parent.dataset, AppendedRows(parent.dataset, new, key, absent or {})
    replacement = _KeyedReplacement(old, matched) if matched.key else None
    builder = DatasetBuilder(attempt, matched.columns, old)
    for chunk in range(len(old.chunks)):
        builder.take(chunk, replacement.keeps_old[chunk] if replacement else None)
    kept = builder.row_count
    for chunk in range(matched.chunk_count):
        cells = matched.load(chunk)
        builder.add(replacement.completed(chunk, cells) if replacement else cells)
        progress((chunk + 1) / matched.chunk_count)
    added, replaced = builder.row_count - kept, old.row_count - kept
    read_as = derived_read_as(
        parent.entry.summary["read_as"], appended_to=parent.entry.id, rows_added=added, rows_replaced=replaced
    )
    relevant = [
        without_fix(each, "types", "case_sensitive")  # Only a first upload takes these options.
        for each in warnings
        # "serial_dates" advises another type, but the first file has settled the type.
        if each.code != "serial_dates" and each.column not in matched.left_out
    ]
    if added < replaced:
        message = (
            f"The key {quoted(key)} repeats, so {replaced:,} rows were replaced by only {added:,}. If it is "
            "not each row's id, delete this version, and append with another key or none."
        )
        relevant.insert(0, DataWarning("key_repeats", message, key))
    return builder.draft(read_as, [*matched.warnings(), *relevant])


def _append(payload: AppendPayload, attempt: Attempt) -> None:
    parent, options = ParentDataset.find(attempt.database, payload.ref), payload.options
    new: StoredDataset | DatasetDraft
    absent = None
    if options.dataset is None:
        reading = ReadOptions(**options.model_dump(exclude={"key", "dataset"}))
        with attempt.open_file() as file:
            new = read_new_rows(attempt, parent, file, reading, options.key, stage(attempt.progress, 0, 0.7))
    else:
        entry = DATASETS.get(attempt.database, options.dataset)
        new = StoredDataset.of(attempt.database, entry)
        if options.key is not None and entry.summary["read_as"].get("format") == "traffic":
            absent = _unknown_outcomes(new)
    child = appended(attempt, parent, new, options.key, stage(attempt.progress, 0.7, 1), absent)
    with attempt.finishing(DATASETS.path(child.dataset.id)) as connection:
        parent.add_child(connection, child)


def _unknown_outcomes(traffic: StoredDataset) -> dict[str, Bools]:
    """Mark the recorded predictions that have no outcome yet, so that appending them erases no label.

    The outcome is a traffic dataset's last column.
    """
    name = traffic.names[-1]
    return {name: traffic.cells(name).is_null().to_numpy()}


APPEND = JobKind("append", _append, dataset="ref", reads_a_file=True)


class _KeyedReplacement:
    """A _KeyedReplacement works out which old rows the new rows replace, by their exact keys.

    A new row takes the cells that it lacks from the row that it replaces. Where several rows have one key,
    the last of them counts.
    """

    def __init__(self, parent: StoredDataset, new: AppendedRows) -> None:
        assert new.key is not None
        self._parent, self._new, self._key = parent, new, new.key
        self._stored = {column.name: column for column in parent.columns}
        self._require_usable_key()
        parts = [_exact_keys(new.load(chunk, [self._key])[0]) for chunk in range(new.chunk_count)]
        keys, sizes = pa.chunked_array(parts), [*map(len, parts)]
        _require_exact(keys, self._key)
        distinct = keys.unique()
        if self._stored[self._key.name].merged:
            self._refuse_merged_keys(distinct)
        codes = pc.index_in(keys, distinct).to_numpy()
        is_last = np.isin(np.arange(len(keys)), last_positions(codes, len(distinct)))
        self._keeps_new = split_by_partition(is_last, sizes)
        self._codes = split_by_partition(codes, sizes)
        old_codes = list(self._codes_of_old_rows(distinct))
        self.keeps_old: list[Bools] = [codes < 0 for codes in old_codes]
        """`keeps_old` has a mask for each old chunk, true for the rows that no new row replaces."""
        replaced = np.concatenate([codes[codes >= 0] for codes in old_codes])
        self._replaced_row = last_positions(replaced, len(distinct))
        self._replaced_cells = self._cells_of_replaced_rows() if len(replaced) else {}

    def completed(self, chunk: int, cells: Sequence[pa.Array]) -> list[pa.Array]:
        """Fill a new chunk's absent cells from the rows that they replace, and keep each key's last row."""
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
        if stored.profile and not (stored.profile.distinct or stored.is_added):
            detail = f"Column {name} of the dataset is empty, so it has no keys. Name another."
            raise InvalidInputError("invalid_request", detail)
        if stored.name not in self._new.sources:
            detail = f"The new rows have no column {name}, which is the key. Give every row one."
            raise InvalidInputError("unknown_column", detail)

    def _refuse_merged_keys(self, keys: pa.Array) -> None:
        """Refuse a new row's key if several stored rows have it.

        The stored rows' upload merged similar spellings of the key, so they may be different records.
        """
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
        """Load one chunk of a parent's column, converted to the type that it has after the append."""
        stored = self._stored[column.name]
        rules = stored if stored.type == column.type else column
        return as_cells(self._parent.load(chunk, [column.name]).column(0), stored, rules, 0)

    def _codes_of_old_rows(self, keys: pa.Array) -> Iterator[Ints]:
        """Yield, for each old chunk, the position in `keys` of each row's key, or -1 if it is not there.

        Arrow hashes `keys` anew at each call, so chunks are joined until they are as long as `keys`.
        """
        parts: list[pa.Array] = []
        for chunk in range(len(self._parent.chunks)):
            parts.append(_exact_keys(self._old_cells(chunk, self._key)))
            if sum(map(len, parts)) >= len(keys) or chunk == len(self._parent.chunks) - 1:
                codes = pc.index_in(pa.chunked_array(parts), keys).fill_null(-1)
                yield from split_by_partition(codes.to_numpy(), [*map(len, parts)])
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


def _exact_keys(cells: pa.Array) -> pa.Array:
    return pc.add(cells, 0.0) if pa.types.is_floating(cells.type) else cells  # Arrow tells -0.0 from 0.0.


def _require_exact(keys: pa.ChunkedArray, column: Column) -> None:
    if keys.null_count:
        row = pc.index(keys.is_null(), True).as_py()
        raise invalid_cell(row, column.name, "The key is missing. Give every new row one.")
    if column.type != "number":
        return
    if (row := pc.index(pc.greater_equal(pc.abs(keys), float(LARGEST_EXACT)), True).as_py()) >= 0:
        reason = (
            "The key has more digits than a number keeps. Upload the dataset with its keys as a category."
        )
        raise invalid_cell(row, column.name, reason)
