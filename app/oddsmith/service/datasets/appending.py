"""A dataset's next version: its rows, and then more, which are read by its own rules."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import IO, Self

import numpy as np
from sqlalchemy import Connection

from oddsmith.engine.arrays import Bools
from oddsmith.engine.progress import Progress, no_progress, stage
from oddsmith.errors import ConflictError, InvalidInputError
from oddsmith.service.datasets.building import DatasetBuilder, derived
from oddsmith.service.datasets.keys import Replacement
from oddsmith.service.datasets.matching import AppendedRows
from oddsmith.service.datasets.schemas import AppendPayload
from oddsmith.service.datasets.storage import StoredDataset
from oddsmith.service.datasets.writing import DatasetDraft, read_file
from oddsmith.service.db.catalog import DATASETS, Entry, WriteConflictError
from oddsmith.service.db.database import Database
from oddsmith.service.jobs.attempt import Attempt, JobKind
from oddsmith.tabular.options import EarlierTable, ReadOptions, option_text, without_fix
from oddsmith.tabular.schema import Column

# Its advice is to choose another type, which the first file has settled.
_SETTLED = "serial_dates"


@dataclass(frozen=True)
class Parent:
    """The newest version of its name, or a dataset that has none."""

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
        """Unless an upload or a deletion has come between."""
        name = self.entry.name
        if DATASETS.find_for_update(connection, name or self.entry.id).id != self.entry.id:
            raise WriteConflictError
        child.add(connection, name)


def read_for(
    attempt: Attempt,
    parent: Parent,
    file: IO[bytes],
    options: ReadOptions,
    key: str | None,
    progress: Progress = no_progress,
) -> DatasetDraft:
    """The file as a dataset that is never shown. What it leaves in doubt goes as in the parent's."""
    read_as, columns = parent.entry.summary["read_as"], parent.dataset.columns
    earlier = EarlierTable(columns, read_as.get("encoding"), key)
    options = replace(options, earlier=earlier)
    may_choose, had_header = options.header is None and not options.columns, read_as.get("header", True)
    try:
        new = read_file(attempt, file, options, progress)
    except InvalidInputError as error:
        if had_header or not may_choose or error.code != "no_rows":  # its one row may have passed for names
            raise
        read: Sequence[Column] = ()
    else:
        read = new.table.columns
        is_named = any(earlier.column(each.name) and not each.place for each in read)
        if is_named or not may_choose or "header" not in new.table.read_as:
            return new
    names = None if had_header else option_text(_names_by_place(columns, read))
    return read_file(attempt, file, replace(options, header=had_header, columns=names), progress)


def _names_by_place(columns: Sequence[Column], read: Sequence[Column]) -> list[str]:
    """For a file with no header. It has the first file's empty columns too, if it is as wide as that was."""
    placed = {column.place.number: column.name for column in columns if column.place}
    widths = {column.place.width for column in (*columns, *read) if column.place}
    if len(placed) < len(columns) or len(widths) != 1:
        return [column.name for column in columns]
    return [placed.get(number, f"empty {number}") for number in range(1, widths.pop() + 1)]


def appended(
    attempt: Attempt,
    parent: Parent,
    new: StoredDataset | DatasetDraft,
    key: str | None,
    progress: Progress = no_progress,
    absent: Mapping[str, Bools] | None = None,
) -> DatasetDraft:
    """Append a file that `read_for` has read, or a stored dataset with the cells that count as `absent`."""
    warnings, absent = (
        ([], absent or {}) if isinstance(new, StoredDataset) else (new.table.warnings, new.table.absent)
    )
    new = new if isinstance(new, StoredDataset) else new.dataset
    old, matched = parent.dataset, AppendedRows(parent.dataset, new, key, absent)
    replacement = Replacement(old, matched) if matched.key else None
    builder = DatasetBuilder(attempt, matched.columns, old.row_count + new.row_count, old)
    for chunk in range(len(old.chunks)):
        builder.take(chunk, replacement.keeps_old[chunk] if replacement else None)
    kept = builder.row_count
    for chunk in range(len(new.chunks)):
        cells = matched.load(chunk)
        builder.add(replacement.completed(chunk, cells) if replacement else cells)
        progress((chunk + 1) / len(new.chunks))
    added, replaced = builder.row_count - kept, old.row_count - kept
    read_as = derived(
        parent.entry.summary["read_as"], appended_to=old.id, rows_added=added, rows_replaced=replaced
    )
    relevant = [
        without_fix(each, "types", "case_sensitive")  # those belong to the first upload
        for each in warnings
        if each.code != _SETTLED and each.column not in matched.left_out
    ]
    return builder.draft(read_as, [*matched.warnings(), *relevant])


def _append(payload: AppendPayload, attempt: Attempt) -> None:
    parent, options = Parent.find(attempt.database, payload.ref), payload.options
    new: StoredDataset | DatasetDraft
    absent = None
    if options.dataset is None:
        reading = ReadOptions(**options.model_dump(exclude={"key", "dataset"}))
        with attempt.open_file() as file:
            new = read_for(attempt, parent, file, reading, options.key, stage(attempt.progress, 0, 0.7))
    else:
        with attempt.database.read() as connection:
            entry = DATASETS.find(connection, options.dataset)
        new = StoredDataset.of(attempt.database, entry)
        if options.key is not None and entry.summary["read_as"].get("format") == "traffic":
            absent = _unknown_outcomes(new)
    child = appended(attempt, parent, new, options.key, stage(attempt.progress, 0.7, 1), absent)
    with attempt.finishing(DATASETS.path(child.dataset.id)) as connection:
        parent.add_child(connection, child)


def _unknown_outcomes(traffic: StoredDataset) -> dict[str, Bools]:
    """Mark the predictions that have no outcome yet, so that they clear no label. It is the last column."""
    name = traffic.names[-1]
    chunks = (traffic.load(chunk, [name]).column(0) for chunk in range(len(traffic.chunks)))
    return {name: np.concatenate([cells.is_null().to_numpy(zero_copy_only=False) for cells in chunks])}


APPEND = JobKind("append", _append, dataset="ref", reads_a_file=True)
