"""This module stores predictions and outcomes, as compressed Arrow batches that each cover a span of time.

A batch of predictions has the columns `at`, `id`, `label` and `posteriors`, then its version's features, the
recording's further columns, and last, as text, its role columns (the recipe's time, weight and group
columns). A batch of outcomes has only the first three. `at` is in seconds since 1970.
"""

import hashlib
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa
import zstandard
from pydantic import TypeAdapter
from sqlalchemy import Connection

from oddsmith.service.db.database import Database, insert_if_absent
from oddsmith.service.db.references import new_id
from oddsmith.service.db.tables import recorded_batches, recorded_versions
from oddsmith.service.models.served import Served
from oddsmith.tabular.ipc import from_ipc, to_ipc
from oddsmith.tabular.names import name_key
from oddsmith.tabular.schema import Column
from oddsmith.tabular.values.arrays import TIMESTAMPS

OUTCOMES = 0
"""A batch of outcomes has this as its version."""
OWN_COLUMNS = ("at", "id", "label", "posteriors")
# A longer id or cell is recorded as `cut_with_digest` gives it. The limits count characters, not bytes.
LONGEST_ID = 1000
LONGEST_CELL = {"category": 10_000, "text": 1_000_000}
_DIGEST = "#[0-9a-f]{64}$"
_DIGEST_LENGTH = 65

# A batch of this size is not worth merging with others.
_SEALED_BYTES = 2**17


@dataclass(frozen=True)
class RecordedVersion:
    """A RecordedVersion describes the columns of one model version's batches. Its field names are stored."""

    version: int
    features: tuple[Column, ...]
    """The recording's further columns are among these, after the model's own."""
    target: Column
    classes: tuple[str, ...]
    roles: dict[str, str]
    """This maps each role column to the recipe's field that names it, such as "time_column"."""
    variant: int = 0
    """`variant` is a negative checksum of the version and the further columns, or 0 if there are none."""

    @classmethod
    def of(cls, model: Served, further: Sequence[Column] = ()) -> Self:
        classifier, version = model.classifier, model.version or 0
        features = *classifier.columns.values(), *further
        variant = -1 - zlib.crc32(repr([version, *further]).encode()) // 2 if further else 0
        return cls(version, features, classifier.target, classifier.classes, classifier.role_columns, variant)

    @property
    def key(self) -> int:
        """Return the number that these batches are stored under. Other further columns give another."""
        return self.variant or self.version

    def has(self, features: Iterable[Column]) -> bool:
        """Return whether this version recorded all these features, with the same types."""
        own = {(name_key(column.name), column.type, column.dimensions) for column in self.features}
        return all((name_key(column.name), column.type, column.dimensions) in own for column in features)

    def within_limits(self, rows: pa.RecordBatch) -> tuple[pa.RecordBatch, list[str]]:
        """Shorten a batch's long ids and cells. Also return the names of the columns with such cells."""
        arrays, cut = rows.columns, []
        arrays[OWN_COLUMNS.index("id")] = cut_cells(rows["id"], LONGEST_ID)
        types = {column.name: column.type for column in self.features} | dict.fromkeys(self.roles, "category")
        for at, (name, kind) in enumerate(types.items(), len(OWN_COLUMNS)):
            if kind in LONGEST_CELL and (own := cut_cells(arrays[at], LONGEST_CELL[kind])) is not arrays[at]:
                arrays[at] = own
                cut.append(name)
        return pa.RecordBatch.from_arrays(arrays, schema=rows.schema), cut


_VERSION = TypeAdapter(RecordedVersion)


class StoredBatch(NamedTuple):
    """A StoredBatch is a row of `recorded_batches`. Its `id` stays the same if its write is retried."""

    id: str
    recording_id: str
    version: int
    first_at: float
    last_at: float
    row_count: int
    sealed: bool
    data: bytes

    @classmethod
    def of(cls, recording_id: str, version: int, rows: pa.RecordBatch) -> Self:
        plain, span = to_ipc(rows), pc.min_max(rows["at"]).as_py()
        is_large = plain.nbytes >= _SEALED_BYTES
        data = zstandard.compress(plain, level=1)
        return cls(
            new_id("batch_"), recording_id, version, span["min"], span["max"], len(rows), is_large, data
        )

    def rows(self) -> pa.RecordBatch:
        return from_ipc(zstandard.decompress(self.data))


def timestamps_of(rows: pa.RecordBatch) -> pa.Array:
    return pa.array(np.round(rows["at"].to_numpy() * 1e6).astype(np.int64), TIMESTAMPS)


def add_batches(connection: Connection, batches: Sequence[StoredBatch]) -> None:
    connection.execute(recorded_batches.insert(), [each._asdict() for each in batches])


def add_version(connection: Connection, recording_id: str, version: RecordedVersion) -> None:
    row = {"recording_id": recording_id, "version": version.key, "summary": _VERSION.dump_python(version)}
    connection.execute(insert_if_absent(connection, recorded_versions), row)


def read_versions(database: Database, recording_id: str) -> dict[int, RecordedVersion]:
    query = sa.select(recorded_versions.c.summary).where(recorded_versions.c.recording_id == recording_id)
    with database.read() as connection:
        versions = [_VERSION.validate_python(summary) for summary in connection.scalars(query)]
    return {each.key: each for each in versions}


def list_batches(database: Database, which: sa.ColumnElement[bool]) -> list[StoredBatch]:
    """List the batches that match a condition, oldest first.

    An unsealed batch comes with its data, since compaction may delete it at any time. A sealed one comes
    without, and `read_batches` fetches that.
    """
    table = recorded_batches
    data = sa.case((table.c.sealed, b""), else_=table.c.data).cast(sa.LargeBinary)
    query = sa.select(*(table.c[field] for field in StoredBatch._fields[:-1]), data).where(which)
    with database.read() as connection:
        return [
            StoredBatch._make(row) for row in connection.execute(query.order_by(table.c.first_at, table.c.id))
        ]


def read_batches(
    database: Database, batches: Sequence[StoredBatch]
) -> Iterator[tuple[StoredBatch, pa.RecordBatch]]:
    """Yield each batch with its rows. Skip any that has been erased since it was listed."""
    query = sa.select(recorded_batches.c.data).where(recorded_batches.c.id == sa.bindparam("id"))
    for batch in batches:
        data = batch.data
        if not data:
            with database.read() as connection:
                data = (
                    connection.scalar(query.execution_options(binary_results=True), {"id": batch.id}) or b""
                )
        if data:
            yield batch, batch._replace(data=data).rows()


def longest_label(classes: Iterable[str]) -> int:
    """Return the most characters that an outcome's label may have: LONGEST_ID, or the longest class's."""
    return max([LONGEST_ID, *map(len, classes)])


def cut_with_digest(text: str, limit: int) -> str:
    """Cut a text to the limit. It then ends with "#" and its SHA-256, so different texts stay different."""
    if len(text) <= limit:
        return text
    return f"{text[: limit - _DIGEST_LENGTH]}#{hashlib.sha256(text.encode()).hexdigest()}"


def cut_cells(cells: pa.Array, limit: int) -> pa.Array:
    """Apply `cut_with_digest` to some strings. Return the very same array if none is too long."""
    if cells.nbytes <= limit or not (is_long := pc.greater(pc.utf8_length(cells), limit)).true_count:
        return cells
    short = [cut_with_digest(cell.as_py(), limit) for cell in cells.filter(is_long)]
    return pc.replace_with_mask(cells, is_long.fill_null(False), pa.array(short, pa.string()))


def count_cut(cells: pa.Array) -> int:
    """Count the cells that `cut_with_digest` has cut, under any of the limits."""
    if not pa.types.is_string(cells.type):
        return 0
    long = cells.filter(pc.greater_equal(pc.binary_length(cells), LONGEST_ID))
    return int(pc.match_substring_regex(long, _DIGEST).true_count)
