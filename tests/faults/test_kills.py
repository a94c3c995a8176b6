"""`kill -9` at random moments. TEST_KILL_ROUNDS asks for a longer run."""

import os
import random
import signal
import time
from collections import Counter
from contextlib import ExitStack, suppress

import pytest
import sqlalchemy as sa

from oddsmith.service.db.tables import jobs
from tests.faults.clients import Ledger, clients, lasting_content
from tests.faults.machine import has_ended, needs_linux, workers
from tests.monitor.life import Life
from tests.service import eventually, serve

pytestmark = pytest.mark.slow

ROUNDS = int(os.environ.get("TEST_KILL_ROUNDS", "2"))


def kill_workers(server):
    for worker in workers(server):
        with suppress(ProcessLookupError):  # a spare worker leaves by itself
            os.kill(worker, signal.SIGKILL)


def kill_server(server):
    its_workers = workers(server)
    server.kill()
    server.wait()
    eventually(lambda: all(map(has_ended, its_workers)))


def interrupted(database):
    with database.read() as connection:
        return Counter(connection.scalars(sa.select(jobs.c.kind).where(jobs.c.crashes > 0)))


@needs_linux
def test_what_was_acknowledged_is_there_once_and_nothing_is_half_made(backend, database):
    chance = random.Random(backend)

    def order(http, chance):
        reply = ledger.order(chance, large_share=0.3).send(http)
        assert reply.is_success, reply.text
        time.sleep(0.05)

    with ExitStack() as running:

        def start():
            running.close()
            return running.enter_context(
                serve(database.url, "--job-workers", "1", cold=True, job_lease_seconds=3)
            )

        api = start()
        ledger, unanswered = Ledger(api), 0
        for number in range(ROUNDS):
            with clients([api], 3, order, seed=chance.random()):
                time.sleep(chance.uniform(0.02, 0.6))
                (kill_server if number % 2 else kill_workers)(api.process)
            if api.process.poll() is not None:
                assert number % 2, "the server did not outlive its worker"
                api = start()
            unanswered += sum(each.reply is None for each in ledger.orders)
            ledger.settle(api)
            ledger.order(chance)  # which shows that a worker is ready for the next round
            ledger.settle(api)
        assert ledger.audit(api) == lasting_content(database.url)
    print(f"{ROUNDS} kills in {len(ledger.orders)} jobs: {unanswered} unanswered, {interrupted(database)}")


@needs_linux
def test_a_monitors_run_resumes_and_promotes_once(backend, database):
    chance = random.Random(backend)

    def is_running():
        return life.api.get("/jobs", limit=1)["items"][0]["status"] != "queued"

    with ExitStack() as running:

        def start():
            running.close()
            return running.enter_context(
                serve(database.url, "--job-workers", "1", cold=True, job_lease_seconds=3)
            )

        api = start()
        for number in range(ROUNDS):
            life = Life(api)
            life.deploy(life.applicants(2000), {"calibration": "sigmoid"})
            life.put("monitor", retrain="on_alarm")
            life.live_through(life.applicants(3000, slope=-2))
            job = api.http.post(f"{life.path}/monitor/run?wait=0").json()
            # The first kill comes during the check or soon after, and the second while it retrains.
            for has_begun in (is_running, lambda life=life: "alarm" in life.types()):
                eventually(has_begun)
                time.sleep(chance.uniform(0, 0.2))
                (kill_server if number % 2 else kill_workers)(api.process)
                if number % 2:
                    api = life.api = start()
                eventually(is_running)
            assert api.ended(job["id"])["status"] == "succeeded"
            assert life.types() == ["promoted", "alarm", "promoted"]
            assert (life.versions("models"), life.versions("datasets"), len(life.rows())) == (
                [1, 2],
                [1, 2],
                5000,
            )
        kinds = "datasets", "models", "evaluations", "drift-checks"
        stored = {each["id"] for kind in kinds for each in api.get(f"/{kind}", limit=10_000)["items"]}
        assert len(stored) == 6 * ROUNDS
        assert stored == lasting_content(database.url)
    assert interrupted(database)["monitor"]
