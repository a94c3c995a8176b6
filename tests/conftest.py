"""Tests that use a store run on SQLite, and on Postgres too when TEST_POSTGRES_URL names a server."""

import gc
import os
import secrets
import shutil
from contextlib import contextmanager

import psycopg
import pytest
from hypothesis import settings
from sqlalchemy import make_url

from oddsmith.cli import ALLOCATOR_DEFAULTS, BLAS_THREAD_VARIABLES
from oddsmith.service.db.database import connect
from oddsmith.service.db.migrate import migrate

pytest.register_assert_rewrite("tests.service")

from tests.service import serve  # noqa: E402

POSTGRES_URL = os.environ.get("TEST_POSTGRES_URL")
BACKENDS = ["sqlite", pytest.param("postgres", marks=pytest.mark.postgres)] if POSTGRES_URL else ["sqlite"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_configure():
    # As the command does. xdist's workers inherit this before they load numpy.
    os.environ.update(dict.fromkeys(BLAS_THREAD_VARIABLES, "1") | ALLOCATOR_DEFAULTS)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Spare the garbage collector the objects that imports make, which all stay."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_itemcollected(item):
    """A file is one worker's, so that its fixtures are made once. A change of backend restarts `api`."""
    backend = "postgres" if item.get_closest_marker("postgres") else "sqlite"
    item.add_marker(pytest.mark.xdist_group(f"{item.path} on {backend}"))


def pytest_collection_modifyitems(items):
    items[:] = [each for each in items if not all(map(each.get_closest_marker, ("postgres", "sqlite_only")))]


@contextmanager
def empty_store(backend, folder):
    if backend == "sqlite":
        yield f"sqlite:///{folder / 'oddsmith.db'}"
        return
    name = f"oddsmith_test_{secrets.token_hex(6)}"
    with psycopg.connect(POSTGRES_URL, autocommit=True) as server:
        server.execute(f"CREATE DATABASE {name}")
        try:
            yield make_url(POSTGRES_URL).set(database=name).render_as_string(hide_password=False)
        finally:
            server.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture(scope="session", params=BACKENDS)
def backend(request):
    return request.param


@pytest.fixture(scope="session")
def api(backend, tmp_path_factory):
    """One running service with the demo, shared by all tests: give what you name a name of its own."""
    store = empty_store(backend, tmp_path_factory.mktemp("store"))
    # On Postgres it is cold, so that the routes and jobs are tried with only what their own processes import.
    with store as url, serve(url, "--demo", cold=backend == "postgres") as service:
        yield service


@pytest.fixture
def database_url(backend, tmp_path):
    """An empty store of this test's own, to `serve`."""
    with empty_store(backend, tmp_path) as url:
        yield url


@pytest.fixture(scope="session")
def migrated_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("migrated") / "oddsmith.db"
    database = connect(f"sqlite:///{path}")
    migrate(database)
    database.truncate_wal()
    database.engine.dispose()
    return path


@pytest.fixture
def database(database_url, migrated_file):
    """That store, migrated and open in this process. On SQLite it starts as a copy, which is quicker."""
    url = make_url(database_url)
    if url.drivername == "sqlite":
        shutil.copy(migrated_file, url.database)
    database = connect(database_url)
    migrate(database)
    yield database
    database.engine.dispose()


def pytest_make_parametrize_id(val, argname):
    """Archives hold the time at which they were made, and every worker must collect the same names."""
    return argname if isinstance(val, bytes) else None
