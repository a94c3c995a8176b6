"""This module gives connections and transactions that behave alike on SQLite and on Postgres."""

import logging
import os
import sqlite3
import threading
import time
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.engine import ExceptionContext

from oddsmith.errors import InvalidInputError
from oddsmith.service.db.sqlite_pages import PageFile

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 60
"""A statement waits this long for a lock or for a connection."""

_PAGE_BYTES = 2**14  # content reads at half the speed from smaller pages, and larger ones slow each commit
_WAL_BYTES = 256 * 2**20  # past this a writer stops to checkpoint, which is otherwise done in the background
_BINARY_FORMAT = 1
_POOL_SIZE = 15
_TRIES = 10
_MIN_SQLITE_VERSION = (3, 35)  # the first with RETURNING
_READ_ONLY = "25006"
# Unless told otherwise, a connection to a machine that has vanished hangs for many minutes.
_NETWORK_TIMEOUTS = {
    "connect_timeout": 10,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "tcp_user_timeout": 30_000,
}

# A server, a database or a role may each have other defaults.
_SESSION_SETTINGS = {
    # After waiting for a lock, a transaction must see what the lock's holder wrote.
    "default_transaction_isolation": "read committed",
    "DateStyle": "ISO",  # psycopg can parse times with a zone only in this style
    "TimeZone": "UTC",
    "extra_float_digits": "1",  # so that a float comes back exactly
    # A replica that froze or vanished in mid-transaction would keep its locks from all the others.
    "idle_in_transaction_session_timeout": f"{TIMEOUT_SECONDS}s",
}

UNAVAILABLE = (sa.exc.OperationalError, sa.exc.InterfaceError, sa.exc.TimeoutError)
"""A database that is down, full, busy or read-only raises one of these. Any other exception is our bug."""


@cache
def connect(url: str) -> "Database":
    """Return this process's one Database for a `sqlite:///` or `postgresql://` URL."""
    with suppress(sa.exc.ArgumentError, ValueError):
        parsed = sa.make_url(url)
        if parsed.get_backend_name() in ("postgresql", "postgres"):
            return Postgres(parsed)
        if parsed.get_backend_name() == "sqlite" and parsed.database not in (None, "", ":memory:"):
            return Sqlite(Path(parsed.database).absolute())
    raise InvalidInputError(
        "invalid_database_url",
        "ODDSMITH_DATABASE_URL must look like sqlite:///FILE or postgresql://USER:PASSWORD@HOST/DATABASE.",
    )


class Database(ABC):
    """A Database holds a pool of connections. It pickles as its URL, so another process opens its own."""

    upload_folder: Path | None = None
    """Large uploads wait in this folder. It is None on Postgres, whose clients may share no disk."""

    def __init__(self, url: str, engine: sa.Engine) -> None:
        self.url = url
        self.engine = engine
        self.changes = ChangeNotifier()

    def __reduce__(self) -> tuple[Callable[[str], "Database"], tuple[str]]:
        return connect, (self.url,)

    @abstractmethod
    def require_supported(self) -> None:
        """Refuse a database whose version or encoding would cause an obscure failure later."""

    @abstractmethod
    def make_private(self) -> None:
        """Set the database files' permissions so that only their owner can read them."""

    @abstractmethod
    def read(self) -> AbstractContextManager[Connection]:
        """Open a connection for reading, on which each statement sees all that has been committed by then."""

    @contextmanager
    def write(self, *, quiet: bool = False) -> Iterator[Connection]:
        """Open a transaction. Keep it short, since on SQLite every other writer waits for it.

        A `quiet` one is a step that no client hears of, such as a heartbeat or a part of a draft. It notifies
        no listener of `changes`, and need not reach the disk before the next ordinary write does.
        """
        with self._transaction(quiet) as connection:
            yield connection
        if not quiet:
            self.changes.notify()

    @abstractmethod
    def watch(self, stop: threading.Event) -> None:
        """Notify `changes` of other processes' writes, until `stop` is set."""

    @abstractmethod
    def checkpoint(self) -> None:
        """Move what has been committed out of the write-ahead log (WAL), while readers and writers go on."""

    @abstractmethod
    def wipe_deleted(self) -> bool:
        """Overwrite deleted content in the database's files. Return False if a long read prevents that."""

    @abstractmethod
    def _transaction(self, quiet: bool) -> AbstractContextManager[Connection]: ...


class Sqlite(Database):
    def __init__(self, path: Path) -> None:
        url = sa.URL.create("sqlite", database=str(path))
        engine = sa.create_engine(
            url, creator=self._open, pool_size=_POOL_SIZE, max_overflow=-1, hide_parameters=True
        )
        super().__init__(url.render_as_string(), engine)
        self._path = path
        self.upload_folder = Path(f"{path.resolve()}-uploads")
        # SQLite's own wait for the write lock is a series of sleeps; threads can queue instead.
        self._writing = threading.Lock()

    def require_supported(self) -> None:
        if sqlite3.sqlite_version_info < _MIN_SQLITE_VERSION:
            raise InvalidInputError(
                "unsupported_database",
                f"This Python has SQLite {sqlite3.sqlite_version}, and Oddsmith needs 3.35 or newer. "
                "Install a newer one, or set ODDSMITH_DATABASE_URL to Postgres.",
            )

    def make_private(self) -> None:
        # SQLite gives its log the mode of the main file. A file that is there must not be opened and closed,
        # since that would drop this process's locks on it. SQLite reports a file that cannot be made.
        path = self._path.resolve()
        with suppress(OSError):
            path.touch(0o600, exist_ok=False)
        folder = Path(f"{path}-uploads")
        for each in (path, Path(f"{path}-wal"), Path(f"{path}-shm"), folder, *folder.glob("*")):
            try:
                if (mode := each.stat().st_mode) & 0o077:
                    each.chmod(mode & 0o700)
            except PermissionError:
                log.warning("Other users may read %s, and only its owner can change that.", each)
            except OSError:  # it is not there
                continue

    def read(self) -> AbstractContextManager[Connection]:
        return self.engine.connect()

    def watch(self, stop: threading.Event) -> None:
        with closing(self._open()) as connection:
            seen = None
            while not stop.wait(0.01):
                version = connection.execute("PRAGMA data_version").fetchone()
                if version != seen:
                    seen = version
                    self.changes.notify()

    def checkpoint(self) -> None:
        with self.read() as connection:
            connection.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)").all()

    def wipe_deleted(self) -> bool:
        if not self.truncate_wal():
            return False
        with self.read() as connection:
            roots = connection.exec_driver_sql("SELECT rootpage FROM sqlite_master").scalars().all()
        stale = list(self._page_file.stale_leaves(roots))
        return not stale or (self._wipe(stale) and self.truncate_wal())

    @cached_property
    def _page_file(self) -> PageFile:
        """Open the database file for raw access. It is never closed, as that would drop SQLite's locks."""
        with self.read() as connection:
            page_bytes = connection.exec_driver_sql("PRAGMA page_size").scalar_one()
        return PageFile(os.open(self._path, os.O_RDWR), page_bytes)

    def _wipe(self, leaves: list[int]) -> bool:
        """Zero the unused bytes of these pages in the main file. Return False if a reader prevents that.

        The whole write-ahead log must be moved into the file first. The write lock then keeps the file
        current.
        """
        with self._transaction(quiet=True) as writer, self.read() as other:
            for _ in range(_TRIES):
                is_busy, frames, moved = other.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)").one()
                if is_up_to_date := not is_busy and frames == moved:
                    self._page_file.wipe(leaves)
                    break
                time.sleep(0.02)
            # No connection may write a page back from its cache. This one is closed, and any write makes
            # the others drop theirs.
            writer.exec_driver_sql("PRAGMA user_version = 0")
            writer.detach()
        return bool(is_up_to_date)

    def truncate_wal(self) -> bool:
        """Empty the write-ahead log. Return False if a reader prevents that."""
        with self.read() as connection:
            connection.detach()  # its setting must not return to the pool
            # Writers stand still while this waits for readers, so it waits briefly and retries.
            connection.exec_driver_sql("PRAGMA busy_timeout = 100")
            for _ in range(_TRIES):
                self.checkpoint()
                with self._writing:
                    is_blocked = connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()
                if not is_blocked:
                    return True
                time.sleep(0.1)
        return False

    @contextmanager
    def _transaction(self, quiet: bool) -> Iterator[Connection]:
        with self._writing, self.engine.begin() as connection:
            connection.exec_driver_sql(f"PRAGMA synchronous = {'NORMAL' if quiet else 'FULL'}")
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    def _open(self) -> sqlite3.Connection:
        connection = sqlite3.connect(
            self._path, timeout=TIMEOUT_SECONDS, isolation_level=None, check_same_thread=False
        )
        connection.execute(f"PRAGMA page_size = {_PAGE_BYTES}")
        _use_write_ahead_log(connection)
        connection.execute("PRAGMA foreign_keys = ON")
        connection.execute("PRAGMA secure_delete = ON")
        connection.execute(f"PRAGMA journal_size_limit = {2 * _WAL_BYTES}")
        connection.execute(f"PRAGMA wal_autocheckpoint = {_WAL_BYTES // _PAGE_BYTES}")
        return connection


def _use_write_ahead_log(connection: sqlite3.Connection) -> None:
    # If processes race to switch a new file to WAL, the losers fail at once, whatever the busy timeout.
    for _ in range(100):
        with suppress(sqlite3.OperationalError):
            connection.execute("PRAGMA journal_mode = WAL")
            return
        time.sleep(0.02)
    connection.execute("PRAGMA journal_mode = WAL")


class Postgres(Database):
    def __init__(self, url: sa.URL) -> None:
        engine = sa.create_engine(
            url.set(drivername="postgresql+psycopg"),
            connect_args={name: value for name, value in _NETWORK_TIMEOUTS.items() if name not in url.query},
            pool_size=_POOL_SIZE,
            max_overflow=0,
            client_encoding="utf8",
            pool_pre_ping=True,
            pool_timeout=TIMEOUT_SECONDS,
            hide_parameters=True,
        )
        super().__init__(url.render_as_string(hide_password=False), engine)
        self._reader = engine.execution_options(isolation_level="AUTOCOMMIT")
        sa.event.listen(engine, "connect", _set_up_session, insert=True)
        sa.event.listen(engine, "handle_error", _translate_outage)
        sa.event.listen(engine, "before_cursor_execute", _choose_format)

    def require_supported(self) -> None:
        with self.read() as connection:
            encoding = connection.exec_driver_sql("SHOW server_encoding").scalar()
        if encoding != "UTF8":
            raise InvalidInputError(
                "unsupported_database",
                f"The Postgres database's encoding is {encoding}, which is not made for every user's text. "
                "Make one with `createdb --encoding UTF8 --template template0`. "
                "To keep what is stored, dump the old one and restore it there.",
            )

    def make_private(self) -> None:
        """Do nothing, since Postgres controls access by its own roles."""

    def read(self) -> AbstractContextManager[Connection]:
        return self._reader.connect()

    def watch(self, stop: threading.Event) -> None:
        with self.read() as connection:
            connection.exec_driver_sql("LISTEN oddsmith")
            driver: Any = connection.connection.driver_connection
            self.changes.notify()  # something may have changed while no one was listening
            with suppress(self.engine.dialect.loaded_dbapi.OperationalError):
                while not stop.is_set():
                    for _ in driver.notifies(timeout=0.25):
                        self.changes.notify()
            connection.invalidate()

    def checkpoint(self) -> None:
        """Do nothing, since Postgres has a process of its own for checkpoints."""

    def wipe_deleted(self) -> bool:
        """Do nothing, since its administrator decides what Postgres keeps in its files and its log."""
        return True

    @contextmanager
    def _transaction(self, quiet: bool) -> Iterator[Connection]:
        with self.engine.begin() as connection:
            yield connection
            if not quiet:
                connection.exec_driver_sql("NOTIFY oddsmith")


def _set_up_session(driver: Any, _: object) -> None:
    driver.execute("; ".join(f"SET {name} = '{value}'" for name, value in _SESSION_SETTINGS.items()))
    driver.commit()


def _translate_outage(context: ExceptionContext) -> Exception | None:
    """Turn any lost connection, and a write to a read-only server, into one of the UNAVAILABLE exceptions."""
    error = context.original_exception
    if getattr(error, "sqlstate", None) == _READ_ONLY:
        # After a failover only a new connection reaches the new primary.
        context.is_disconnect, context.invalidate_pool_on_disconnect = True, False
    if context.is_disconnect and not context.is_pre_ping and isinstance(error, Exception):
        return sa.exc.OperationalError(None, None, error)
    return None


def _choose_format(_: Connection, cursor: Any, _sql: str, _values: Any, context: Any, _many: bool) -> None:
    # In Postgres's text format a blob travels as hexadecimal, several times slower.
    if context is not None and context.execution_options.get("binary_results"):
        cursor.format = _BINARY_FORMAT


def is_full(error: Exception) -> bool:
    """Return whether this exception says that the database's disk is full."""
    cause = getattr(error, "orig", None)
    is_sqlites = getattr(cause, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL
    return is_sqlites or getattr(cause, "sqlstate", None) == "53100"


def insert_if_absent(connection: Connection, table: sa.Table) -> sa.Insert:
    """Build an INSERT that skips any row whose key is in the table already."""
    insert = postgresql.insert(table) if connection.dialect.name == "postgresql" else sqlite.insert(table)
    return insert.on_conflict_do_nothing()


def lock(connection: Connection, name: str) -> None:
    """Take the lock of this name, so that other transactions that ask for it wait until this one ends."""
    if connection.dialect.name == "postgresql":  # SQLite has one writer at a time anyway
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(zlib.crc32(name.encode()))))


class ChangeNotifier:
    """A ChangeNotifier tells one process's threads that something in the store has changed, but not what."""

    def __init__(self) -> None:
        self.count = 0
        """This counts the changes. While it stays the same, a cache knows that it is still current."""
        self._listeners: set[Callable[[], object]] = set()
        self._lock = threading.Lock()

    def notify(self) -> None:
        with self._lock:
            self.count += 1
            for listener in self._listeners:
                listener()

    @contextmanager
    def subscribed(self, listener: Callable[[], object]) -> Iterator[None]:
        """Call `listener` at each change within the block. It runs on any thread, and must not block."""
        with self._lock:
            self._listeners.add(listener)
        try:
            yield
        finally:
            with self._lock:
                self._listeners.remove(listener)
