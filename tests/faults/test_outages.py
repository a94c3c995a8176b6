"""A database that restarts, and a disk that fills."""

import gzip
import random
import time
from collections import Counter
from contextlib import ExitStack

import psycopg
import pytest

from tests.faults.clients import LARGE_ROWS, ROW, Ledger, clients, lasting_content, table
from tests.faults.machine import filled, needs_linux, own_postgres, postgres_folder, small_disk
from tests.service import eventually, problem, serve

pytestmark = [pytest.mark.slow, needs_linux]


def assert_unavailable(reply):
    assert problem(reply, 503)["code"] == "database_unavailable"
    assert int(reply.headers["retry-after"]) > 0


def test_a_restart_of_postgres_costs_only_time(backend):
    if backend != "postgres":
        pytest.skip("SQLite has no server to restart")
    statuses = Counter()

    def act(http, chance):
        assert http.post("/models/steady/predict", json=ROW).status_code == 200
        reply = ledger.order(chance).send(http)
        statuses[reply.status_code] += 1
        if not reply.is_success:
            assert_unavailable(reply)
        time.sleep(0.1)

    def another(status):
        before = statuses[status]
        eventually(lambda: statuses[status] > before)

    with own_postgres() as cluster, serve(cluster.url(), "--job-workers", "1", job_lease_seconds=5) as api:
        ledger = Ledger(api)
        steady = api.post("/models", name="steady", dataset="base", target="y", algorithm="naive_bayes")
        ledger.first.add(steady["id"])
        api.post("/models/steady/predict", **ROW)
        with clients([api], 6, act, seed=0):
            for mode in ("immediate", "fast"):
                another(201)
                cluster.stop(mode)
                assert_unavailable(api.http.get("/health"))
                assert_unavailable(api.http.post("/datasets", content=table()))
                time.sleep(0.7)
                api.post("/models/steady/predict", **ROW)
                api.post("/models/steady/predict", rows=ROW["rows"] * 10_000)
                cluster.start()
            another(201)
        ledger.settle(api)
        assert ledger.audit(api) == lasting_content(cluster.url())
    print(f"replies: {dict(statuses)}")


@pytest.fixture
def cramped(backend, tmp_path):
    """The URL of a store on a small disk of its own, and that disk."""
    with ExitStack() as stack:
        disk = tmp_path if backend == "sqlite" else stack.enter_context(postgres_folder())
        stack.enter_context(small_disk(disk, megabytes=256))
        if backend == "sqlite":
            yield f"sqlite:///{disk}/oddsmith.db", disk
            return
        cluster = stack.enter_context(own_postgres())
        with psycopg.connect(cluster.url(), autocommit=True) as server:
            server.execute(f"CREATE TABLESPACE small LOCATION '{disk}'")
            server.execute("CREATE DATABASE cramped TABLESPACE small")
        yield cluster.url("cramped"), disk


def test_a_full_disk_refuses_new_content_and_harms_none(cramped):
    url, disk = cramped
    with serve(url, "--job-workers", "1") as api:
        ledger = Ledger(api)
        with filled(disk, but_for=2**20):
            outgrown = api.http.post("/datasets", content=gzip.compress(table(LARGE_ROWS), 1))
            assert problem(outgrown, 507)["code"] == "disk_full"
        with filled(disk):
            assert_unavailable(api.http.post("/datasets", content=table(2 * LARGE_ROWS)))
            ledger.audit(api)
            api.post("/models/tally/predict", **ROW)
        chance = random.Random(0)
        for _ in range(6):
            ledger.order(chance, large_share=1)
        ledger.settle(api)
        assert ledger.audit(api) == lasting_content(url)
