"""DELETE leaves no copy: not in a table, not in a job's error, and not in SQLite's files."""

import random
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import sqlalchemy as sa

from oddsmith.service.db import tables
from oddsmith.service.db.catalog import DATASETS
from oddsmith.service.db.contents import TRANSACTION_BYTES, Draft, read_sections
from oddsmith.service.db.database import Sqlite, connect
from oddsmith.service.db.garbage_collection import BATCH_ROWS, erasing
from oddsmith.service.db.migrate import migrate
from tests.service import problem


def all_bytes(database):
    if database.engine.dialect.name == "sqlite":
        path = Path(database.engine.url.database)
        # In a process of its own: closing a file here would drop every lock that SQLite holds on it.
        return subprocess.run(["cat", *path.parent.glob(f"{path.name}*")], capture_output=True).stdout
    with database.read() as connection:
        rows = [
            row for table in tables.metadata.sorted_tables for row in connection.execute(sa.select(table))
        ]
    return b"".join(cell if isinstance(cell, bytes) else str(cell).encode() for row in rows for cell in row)


def add(database, name, data):
    content = Draft(DATASETS.new_id(), database.write)
    content.append("data", data)
    with database.write() as connection:
        DATASETS.add(connection, content, {"sample": data[:600].decode()}, name=name)


def test_content_of_any_size_goes_and_its_neighbours_stay(database):
    chance = random.Random()
    add(database, "doomed", b"<doomed>" * (TRANSACTION_BYTES // 7))
    for _ in range(2 * BATCH_ROWS + 100):
        name = chance.choice(["doomed", "spared"])
        add(database, name, f"<{name}>".encode() * chance.randrange(1, 400))
    with erasing(database) as connection:
        DATASETS.delete(connection, "doomed", all_versions=True)
    left = all_bytes(database)
    assert (left.count(b"<doomed>"), b"<spared>" in left) == (0, True)


@pytest.mark.slow
def test_no_copy_stays_where_sqlite_has_moved_rows_between_pages(tmp_path):
    """Each deletion rebuilds some pages, and so leaves copies of the rows that a later one deletes."""
    database = Sqlite(tmp_path / "store.db")
    migrate(database)
    names, chance = [f"name{n}" for n in range(8)], random.Random()
    for _ in range(1500):
        name = chance.choice(names)
        add(database, name, f"<{name}>".encode() * chance.randrange(1, 400))
    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(lambda: [add(database, "kept", b"<kept>" * (n + 1)) for n in range(300)])
        for name in names:
            with erasing(database) as connection:
                DATASETS.delete(connection, name, all_versions=True)
            assert f"<{name}>".encode() not in all_bytes(database)
        writing.result()
    with database.read() as connection:
        assert connection.exec_driver_sql("PRAGMA integrity_check").scalar() == "ok"
        ids = [DATASETS.resolve(connection, f"kept@{n + 1}") for n in range(300)]
    assert [read_sections(database, each, ["data"])[0] for each in ids] == [
        b"<kept>" * (n + 1) for n in range(300)
    ]


def test_deleting_over_http_leaves_no_trace_of_the_rows(api):
    database, secret = connect(api.database_url), "xyzzyplugh"
    dataset = api.upload({"x": [1, 2, 3, 4] * 10, "y": [secret, "other"] * 20})["id"]
    recipe = {"dataset": dataset, "target": "y", "algorithm": "naive_bayes"}
    api.post("/models", name="traceless", **recipe)
    api.post("/models/traceless/update", learn=[{"x": 1, "y": secret}])
    evaluation = api.post("/evaluations/cross-validation", **recipe)["id"]
    failed = api.http.post("/models", json=recipe | {"positive_class": "neither"})
    assert secret in problem(failed)["detail"]
    assert secret.encode() in all_bytes(database)
    for path in (f"/datasets/{dataset}", f"/evaluations/{evaluation}", "/models/traceless?all_versions=true"):
        assert api.http.delete(path).status_code == 204
    assert all_bytes(database).count(secret.encode()) == 0
    assert api.get(failed.headers["location"])["error"]["code"] == problem(failed)["code"]
    database.engine.dispose()
