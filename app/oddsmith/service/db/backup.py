"""This module makes a consistent copy of an SQLite store while that is in use."""

import tempfile
from pathlib import Path
from typing import IO

import sqlalchemy as sa

from oddsmith.errors import ConflictError, InvalidInputError, NotFoundError, quoted
from oddsmith.service.db import uploads
from oddsmith.service.db.database import Database, Sqlite


def back_up(database: Database, target: Path) -> None:
    """Copy the store to a new file. The copy takes its name only once it is whole and on the disk."""
    _check_source(database)
    try:
        if target.exists():
            raise ConflictError("backup_exists", f"{_shown(target)} exists already. Name a new file.")
        with tempfile.TemporaryDirectory(prefix=".oddsmith-backup-", dir=target.parent) as folder:
            copy = Path(folder).absolute() / "copy.db"
            _copy(database, copy)
            copy.rename(target)
        uploads.flush(target.parent)
    except (OSError, sa.exc.OperationalError) as error:
        reason = error.strerror if isinstance(error, OSError) else error.orig
        raise InvalidInputError("backup_failed", f"Cannot back up to {_shown(target)}: {reason}.") from None


def _check_source(database: Database) -> None:
    if not isinstance(database, Sqlite):
        raise InvalidInputError("not_sqlite", "This command copies SQLite stores. For Postgres, use pg_dump.")
    # Connecting would make an empty store, and a backup of that is worse than none.
    if not (source := Path(str(database.engine.url.database))).is_file():
        raise NotFoundError(
            "no_store", f"There is no store at {_shown(source)}. Set ODDSMITH_DATABASE_URL as for serve."
        )


def _copy(database: Database, copy: Path) -> None:
    copy.touch(mode=0o600)
    # Open the uploads both before and after the snapshot. During the snapshot a job may end and lose its
    # file, and another job's file may arrive just before the snapshot starts.
    with uploads.held_open(database) as before:
        with database.read() as connection:
            # This copies one snapshot, holds up no writer, and leaves out the free pages.
            connection.exec_driver_sql("VACUUM INTO ?", (str(copy),))
        with uploads.held_open(database) as after:
            _add_files(Sqlite(copy), before | after)
    uploads.flush(copy)


def _add_files(copied: Sqlite, files: dict[str, IO[bytes]]) -> None:
    """Put the files of unfinished uploads into the copy's tables, so that the backup is a single file."""
    try:
        for owner, file in files.items():
            uploads.copy_into(copied, owner, file)
            copied.truncate_wal()
    finally:
        copied.engine.dispose()


def _shown(path: Path) -> str:
    return quoted(path, longest=500)
