"""DELETE leaves no copy: not in a table, not in a job's error, and not in SQLite's files."""

import random
import subprocess
from pathlib import Path

import sqlalchemy as sa

from oddsmith.db import tables
from oddsmith.db.catalog import DATASETS
from oddsmith.db.contents import TRANSACTION_BYTES, Draft
from oddsmith.db.database import connect
from oddsmith.db.garbage_collection import BATCH_ROWS, erasing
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


def add(database, name, data, chance):
    """The ids set the order of deletion, in a few of which SQLite leaves a fragment, as the manual says."""
    content = Draft(f"ds_{chance.randbytes(10).hex()}", database.write)
    content.append("data", data)
    with database.write() as connection:
        DATASETS.add(connection, content, {"sample": data[:600].decode()}, name=name)


def test_content_of_any_size_goes_and_its_neighbours_stay(database):
    chance = random.Random(0)
    add(database, "doomed", b"<doomed>" * (TRANSACTION_BYTES // 7), chance)
    for _ in range(2 * BATCH_ROWS + 100):
        name = chance.choice(["doomed", "spared"])
        add(database, name, f"<{name}>".encode() * chance.randrange(1, 400), chance)
    with erasing(database) as connection:
        DATASETS.delete(connection, "doomed", all_versions=True)
    left = all_bytes(database)
    assert (left.count(b"<doomed>"), b"<spared>" in left) == (0, True)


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
