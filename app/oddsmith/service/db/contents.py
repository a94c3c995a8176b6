"""This module stores binary content of any size, such as a model's arrays or a dataset's chunks.

Content has an owner, which is usually a resource's id, and named sections, each stored in parts of bounded
size. It is written as a draft, a short transaction at a time, and kept by the transaction that makes its
owner visible. It is removed in the opposite order: discarded at once, and then garbage-collected in batches.

Shared content is counted by reference. It lasts while any other content holds it, even a draft.
"""

import io
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, TypeVar

import sqlalchemy as sa
from sqlalchemy import Connection

from oddsmith.errors import ConflictError, NotFoundError
from oddsmith.service.db.database import Database, insert_if_absent, lock
from oddsmith.service.db.tables import Now, content_references, contents
from oddsmith.service.db.tables import content_parts as parts

Item = TypeVar("Item")

PART_BYTES = 2**20
TRANSACTION_BYTES = 8 * PART_BYTES
IDLE_DRAFT_SECONDS = 3600
DISCARDED = 0.0
"""Content that has this as its `expires_at` is discarded, and waits for the garbage collector."""


class Draft:
    """A Draft is new content, written from one thread at a time. It is deleted unless `keep` is called."""

    def __init__(
        self,
        owner: str,
        transaction: Callable[[], AbstractContextManager[Connection]],
        job_id: str | None = None,
    ) -> None:
        self.owner = owner
        self._transaction = transaction
        self._job_id = job_id
        self._sizes: dict[str, int] = {}
        self._pending: list[dict[str, Any]] = []
        self._pending_bytes = 0
        self._stored = False

    def append(self, section: str, data: bytes | memoryview) -> None:
        """Add bytes to the end of a section. `data` is not copied, so it must not change afterwards."""
        self._sizes.setdefault(section, 0)
        view = memoryview(data)
        for start in range(0, view.nbytes, PART_BYTES):
            part = view.cast("B")[start : start + PART_BYTES]
            self._pending.append({"section": section, "start": self._sizes[section], "data": part})
            self._sizes[section] += len(part)
            self._pending_bytes += len(part)
            if self._pending_bytes >= TRANSACTION_BYTES:
                self._flush()

    def begin(self) -> None:
        """Insert the draft's row now, so that other rows can refer to it, or else postpone its expiry."""
        self._flush()

    def keep(self, connection: Connection, *, for_job: str | None = None) -> None:
        """Write the buffered parts, and cancel the expiry. With `for_job`, keep it until that job ends."""
        empty = [section for section, size in self._sizes.items() if not size]
        self._pending += [{"section": section, "start": 0, "data": b""} for section in empty]
        self._store(connection, for_job, None)

    def abandon(self) -> None:
        """Discard the draft now, and do not wait for it to expire. Content that was kept is not touched."""
        if self._stored:
            with self._transaction() as connection:
                discard(connection, (contents.c.owner == self.owner) & contents.c.expires_at.is_not(None))

    def _flush(self) -> None:
        expiry = None if self._job_id else Now() + IDLE_DRAFT_SECONDS
        with self._transaction() as connection:
            self._store(connection, self._job_id, expiry)

    def _store(self, connection: Connection, job_id: str | None, expiry: Any) -> None:
        lifetime = {"job_id": job_id, "expires_at": expiry}
        if self._stored:
            renewal = contents.update().where(_not_discarded(self.owner)).values(lifetime)
            if not connection.execute(renewal).rowcount:
                raise ConflictError("expired", "The data stopped arriving for too long. Send it again.")
        else:
            connection.execute(contents.insert().values(owner=self.owner, **lifetime))
            self._stored = True
        if self._pending:
            connection.execute(parts.insert(), [{"owner": self.owner, **part} for part in self._pending])
        self._pending, self._pending_bytes = [], 0


def _not_discarded(owner: str | sa.BindParameter[str]) -> sa.ColumnElement[bool]:
    return (contents.c.owner == owner) & contents.c.expires_at.is_distinct_from(DISCARDED)


def _select_parts(*columns: Any) -> sa.Select[*tuple[Any, ...]]:
    """Build a query for undiscarded content's parts, with the parameters `owner` and `sections`."""
    wanted = parts.c.section.in_(sa.bindparam("sections", expanding=True))
    query = (
        sa.select(*columns).join_from(parts, contents).where(_not_discarded(sa.bindparam("owner")), wanted)
    )
    return query.execution_options(binary_results=True)


_WHOLE = _select_parts(parts.c.section, parts.c.start, parts.c.data)
_EXTENTS = _select_parts(parts.c.start, sa.func.length(parts.c.data))
_ONE = _select_parts(parts.c.data).where(parts.c.start == sa.bindparam("start"))


def _gone(owner: str) -> NotFoundError:
    return NotFoundError("not_found", f"{owner} has been deleted.")


def read_sections(database: Database, owner: str, sections: Sequence[str]) -> list[bytes]:
    """Read each of these sections whole, in the order given, with one query."""
    with database.read() as connection:
        rows = connection.execute(_WHOLE, {"owner": owner, "sections": list(sections)}).all()
    found: dict[str, list[bytes]] = {section: [] for section in sections}
    for section, _, data in sorted(rows, key=lambda row: row.start):
        found[section].append(data)
    if not all(found.values()):
        raise _gone(owner)
    return [b"".join(found[section]) for section in sections]


def open_section(database: Database, owner: str, section: str) -> io.BufferedReader:
    """Open a section as a seekable file, which holds one part in memory at a time."""
    return io.BufferedReader(_SectionFile(database, owner, section))


class _SectionFile(io.RawIOBase):
    def __init__(self, database: Database, owner: str, section: str) -> None:
        self._database = database
        self._owner = owner
        self._section = section
        extents = sorted(self._fetch(_EXTENTS))
        self._starts = [start for start, _ in extents]
        self._size = sum(extents[-1])
        self._position = 0
        self._part_start = 0
        self._part = memoryview(b"")

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origin = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}[whence]
        if origin + offset < 0:
            raise OSError("Cannot seek before the start of the file.")
        self._position = origin + offset
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._size:
            return 0
        if not 0 <= self._position - self._part_start < len(self._part):
            self._part_start = self._starts[bisect_right(self._starts, self._position) - 1]
            self._part = memoryview(self._fetch(_ONE, start=self._part_start)[0].data)
        offset = self._position - self._part_start
        piece = self._part[offset : offset + len(buffer)]
        buffer[: len(piece)] = piece
        self._position += len(piece)
        return len(piece)

    def _fetch(self, query: sa.Executable, **values: int) -> Sequence[sa.Row[*tuple[Any, ...]]]:
        with self._database.read() as connection:
            rows = connection.execute(query, {"owner": self._owner, "sections": [self._section], **values})
            if found := rows.all():
                return found
        raise _gone(self._owner)


def exists(connection: Connection, owner: str) -> bool:
    return connection.scalar(sa.select(contents.c.owner).where(_not_discarded(owner))) is not None


def add_sections(connection: Connection, owner: str, sections: Mapping[str, bytes | memoryview]) -> None:
    """Add whole sections to content that has not been discarded. Adding the same twice does no harm."""
    if not exists(connection, owner):
        raise _gone(owner)
    views = {section: memoryview(content).cast("B") for section, content in sections.items()}
    rows = [
        {"owner": owner, "section": section, "start": start, "data": view[start : start + PART_BYTES]}
        for section, view in views.items()
        for start in range(0, len(view), PART_BYTES)
    ]
    connection.execute(insert_if_absent(connection, parts), rows)


def hold(connection: Connection, owner: str) -> bool:
    """Lock content against being discarded during this transaction. Return False if it is gone already."""
    lasting = sa.select(contents.c.owner).where(_not_discarded(owner)).with_for_update(read=True)
    return connection.scalar(lasting) is not None


def add_shared(
    connection: Connection, holder: str, owner: str, sections: Mapping[str, bytes | memoryview]
) -> None:
    """Store reference-counted content as `owner`, with one reference from `holder`. A repeat is harmless."""
    if not hold(connection, holder):
        raise _gone(holder)
    connection.execute(insert_if_absent(connection, contents), {"owner": owner})
    connection.execute(insert_if_absent(connection, content_references), {"holder": holder, "owner": owner})
    add_sections(connection, owner, sections)


def share(connection: Connection, holder: str, owners: Collection[str]) -> bool:
    """Add a reference from `holder` to each of `owners`. If any is discarded, add none and return False."""
    lock_against_collection(connection)
    # The ids are written into the SQL, since there may be more than a database takes as parameters.
    is_wanted = contents.c.owner.in_(sa.bindparam("owners", list(owners), literal_execute=True))
    kept = connection.scalars(sa.select(contents.c.owner).where(is_wanted, contents.c.expires_at.is_(None)))
    if set(kept) != set(owners):
        return False
    connection.execute(content_references.insert(), [{"holder": holder, "owner": each} for each in owners])
    return True


def release(connection: Connection, holders: Sequence[str]) -> int:
    """Delete and count these holders' references. Discard the content that is left with no reference."""
    own, other = content_references, content_references.alias()
    held = sa.select(own.c.owner).where(own.c.holder.in_(holders))
    has_other_holder = sa.exists().where(other.c.owner == contents.c.owner, other.c.holder.not_in(holders))
    discard(connection, contents.c.owner.in_(held) & ~has_other_holder)
    return connection.execute(own.delete().where(own.c.holder.in_(holders))).rowcount


def in_one_transaction(sized: Iterable[tuple[Item, int]]) -> list[Item]:
    """Return the leading items of (item, size) pairs, until their sizes reach TRANSACTION_BYTES."""
    taken, total = [], 0
    for item, size in sized:
        if total >= TRANSACTION_BYTES:
            break
        taken.append(item)
        total += size
    return taken


def lock_against_collection(connection: Connection) -> None:
    """Make the garbage collector wait until this transaction ends."""
    lock(connection, "sweeping")  # never rename this lock: older releases on the same store take it too


def rewrite(connection: Connection, owner: str, section: str, content: bytes) -> None:
    """Replace all of an owner's content by this one section, within the caller's transaction."""
    connection.execute(parts.delete().where(parts.c.owner == owner))
    add_sections(connection, owner, {section: content})


def discard(connection: Connection, which: sa.ColumnElement[bool]) -> None:
    """Hide the content that matches a condition from readers, and leave it to the garbage collector."""
    connection.execute(contents.update().where(which).values(job_id=None, expires_at=DISCARDED))
