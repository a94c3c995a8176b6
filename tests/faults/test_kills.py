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
