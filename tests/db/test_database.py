"""Databases that are not set up as ours are."""

import sqlite3
from datetime import UTC, datetime

import psycopg
import pytest
import sqlalchemy as sa

from oddsmith.errors import InvalidInputError
from oddsmith.service.db import tables
from oddsmith.service.db.database import UNAVAILABLE, connect
from oddsmith.service.db.migrate import migrate
from tests.conftest import POSTGRES_URL


@pytest.fixture
def alter(backend, database_url):
    """Changes a default of the Postgres database, for sessions yet to begin."""
    if backend != "postgres":
        pytest.skip("SQLite has no such settings")
    with psycopg.connect(POSTGRES_URL, autocommit=True) as server:
        yield lambda change: server.execute(f"ALTER DATABASE {sa.make_url(database_url).database} {change}")


def test_postgres_is_told_what_we_assume_of_it(alter, database_url):
    alter("SET default_transaction_isolation = 'serializable'")
    alter("SET DateStyle = 'German, DMY'")
    alter("SET TimeZone = 'Asia/Kathmandu'")
    alter("SET extra_float_digits = -15")
    database, moment = connect(database_url), datetime(2024, 2, 1, 3, tzinfo=UTC)
    migrate(database)
    job = {
        "id": "j",
        "kind": "k",
        "status": "queued",
        "is_small": True,
        "created_at": moment,
        "progress": 1 / 3,
    }
    with database.write() as connection:
        assert connection.exec_driver_sql("SHOW transaction_isolation").scalar() == "read committed"
        connection.execute(tables.jobs.insert(), job)
    with database.read() as connection:
        assert connection.exec_driver_sql("SHOW transaction_isolation").scalar() == "read committed"
        stored = connection.execute(tables.jobs.select()).one()
    assert (stored.created_at, stored.progress) == (moment, 1 / 3)
    database.engine.dispose()


def test_a_read_only_postgres_is_unavailable_for_writes_until_it_takes_them_again(alter, database):
    def write():
        with database.write() as connection:
            connection.execute(tables.contents.insert(), {"owner": "one"})

    alter("SET default_transaction_read_only = on")
    database.engine.dispose()
    migrate(database)
    with pytest.raises(UNAVAILABLE):
        write()
    alter("RESET default_transaction_read_only")
    write()
    with database.read() as connection:
        assert connection.scalars(sa.select(tables.contents.c.owner)).all() == ["one"]


@pytest.mark.parametrize("encoding", ["LATIN1", "SQL_ASCII"])
def test_a_postgres_database_that_is_not_utf_8_is_refused(alter, database_url, encoding):
    name = sa.make_url(database_url).database
    with psycopg.connect(POSTGRES_URL, autocommit=True) as server:
        server.execute(f"DROP DATABASE {name}")
        server.execute(f"CREATE DATABASE {name} ENCODING {encoding} LOCALE 'C' TEMPLATE template0")
    with pytest.raises(InvalidInputError, match=f"encoding is {encoding}"):
        migrate(connect(database_url))


def test_an_sqlite_without_returning_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(InvalidInputError, match=r"3\.35"):
        migrate(connect(f"sqlite:///{tmp_path}/oddsmith.db"))
