"""This module stores the file that comes with a job. It is part of the job's content, and lasts as long.

SQLite would write a file's bytes four times: to its log and to its tables, and then zeros to both. So a large
file lies in a folder beside the database, as the log does. Its row in `contents` is made before the file, and
discarded before it.
"""

import logging
import mmap
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

import sqlalchemy as sa

from oddsmith.errors import NotFoundError
from oddsmith.service.db import contents
from oddsmith.service.db.contents import TRANSACTION_BYTES, Draft
from oddsmith.service.db.database import Database

log = logging.getLogger(__name__)

_SECTION = "file"


class UploadWriter:
    """An UploadWriter stores a job's file. Every block but the last must have at least TRANSACTION_BYTES."""

    def __init__(self, database: Database, draft: Draft) -> None:
        self._database, self._draft = database, draft
        self._path: Path | None = None

    def append(self, block: bytes) -> None:
        if self._database.upload_folder is not None and len(block) >= TRANSACTION_BYTES:
            self._path = self._database.upload_folder / self._draft.owner
        if self._path is None:
            self._draft.append(_SECTION, block)
            return
        self._draft.begin()  # this also keeps the draft from expiring
        with _as_outage():
            self._path.parent.mkdir(0o700, exist_ok=True)
            self._path.touch(0o600)
            with self._path.open("ab") as file:
                file.write(block)

    def flush_so_far(self) -> None:
        """Flush the blocks that were appended, which leaves less for `finish`. `append` may run meanwhile."""
        if self._path is not None:
            with _as_outage():
                flush(self._path)

    def finish(self) -> None:
        """Flush the file to the disk. Call this before the job is queued."""
        if self._path is not None:
            with _as_outage():
                for path in (self._path, *self._path.parents[:2]):
                    flush(path)


@contextmanager
def _as_outage() -> Iterator[None]:
    """Re-raise an OSError as SQLAlchemy's OperationalError, so that it is answered as an outage is."""
    try:
        yield
    except OSError as error:
        raise sa.exc.OperationalError(None, None, error) from error


def open_file(database: Database, owner: str) -> IO[bytes]:
    if path := _files(database).get(owner):
        with suppress(FileNotFoundError):
            return path.open("rb")
    try:
        return contents.open_section(database, owner, _SECTION)
    except NotFoundError:
        detail = "The job's file is gone, as when a store is copied without its uploads. Send the file again."
        raise NotFoundError("not_found", detail) from None


def remove_unowned(database: Database) -> None:
    """Delete the files in the upload folder whose content has been discarded."""
    for owner, path in _files(database).items():
        with database.read() as connection:
            is_wanted = contents.exists(connection, owner)
        if not is_wanted:
            try:
                path.unlink(missing_ok=True)
            except OSError as error:  # the next collection tries again
                log.warning("The file of %s cannot be removed: %s", owner, error.strerror)


@contextmanager
def held_open(database: Database) -> Iterator[dict[str, IO[bytes]]]:
    """Open every file in the upload folder, and yield them by job id. They stay readable if deleted."""
    with ExitStack() as stack:
        files: dict[str, IO[bytes]] = {}
        for owner, path in _files(database).items():
            with suppress(FileNotFoundError):
                files[owner] = stack.enter_context(path.open("rb"))
        yield files


def copy_into(database: Database, owner: str, file: IO[bytes]) -> None:
    """Copy an upload's file into the tables of `database`, a backup, if that has the content `owner`."""
    with database.write() as connection:
        if contents.exists(connection, owner) and os.fstat(file.fileno()).st_size:
            mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            contents.add_sections(connection, owner, {_SECTION: memoryview(mapped)})


def flush(path: Path) -> None:
    """Flush a file or a folder to the disk."""
    descriptor = os.open(path, os.O_RDWR if path.is_file() else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _files(database: Database) -> dict[str, Path]:
    folder = database.upload_folder
    return {} if folder is None else {path.name: path for path in folder.glob("job_*")}
