from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest

from oddsmith.errors import BusyError, NotFoundError
from oddsmith.service.db.catalog import EVALUATIONS
from oddsmith.service.db.contents import TRANSACTION_BYTES, read_sections
from oddsmith.service.db.redaction import REDACTED
from oddsmith.service.db.tables import jobs
from oddsmith.service.jobs import leases, queue
from oddsmith.service.jobs.attempt import PAYLOAD, Attempt, LeaseLostError, run
from oddsmith.service.jobs.leases import JobFilter
from oddsmith.service.jobs.queue import Idempotency
from oddsmith.service.settings import Settings
from oddsmith.service.web.problems import Problem
from tests.jobs.errands import ERRAND, submit


def claim(database, seconds=60, *, small_only=False):
    lease = leases.claim(database, JobFilter([ERRAND.name], small_only), seconds)
    return lease and Attempt(database, Settings(), lease, progress=print)


def results(database):
    with database.read() as connection:
        return [entry.summary for entry in EVALUATIONS.page(connection, 10, 0)[0]]


def test_each_job_goes_to_one_worker(database):
    submitted = [submit(database) for _ in range(16)]
    with ThreadPoolExecutor(8) as pool:
        attempts = list(pool.map(lambda _: claim(database), range(24)))
    assert sorted(attempt.lease.job_id for attempt in attempts if attempt) == sorted(submitted)


def test_a_job_of_an_unknown_kind_is_left_for_a_newer_release(database):
    submit(database)
    assert leases.claim(database, JobFilter(["other"]), 60) is None


def test_jobs_with_one_key_run_one_at_a_time_in_order(database):
    first, second, other = (submit(database, queue_key=key) for key in "\0\0b")
    running = claim(database)
    assert [running.lease.job_id, claim(database).lease.job_id, claim(database)] == [first, other, None]
    run(ERRAND, running)
    assert claim(database).lease.job_id == second


def test_a_silent_worker_loses_its_job_and_can_write_nothing(database):
    job_id = submit(database)
    stale = claim(database, seconds=-1)
    leases.recover_expired(database)
    fresh = claim(database)
    leases.recover_expired(database)
    with pytest.raises(LeaseLostError):
        stale.draft("late").append("data", bytes(TRANSACTION_BYTES))
    assert not leases.renew(database, stale.lease, 60, 0.5)
    for attempt in (stale, fresh, stale):
        run(ERRAND, attempt)
    assert (queue.find(database, job_id).status, results(database)) == ("succeeded", [{"attempt": 2}])


def test_three_crashes_fail_a_job_and_shutdowns_do_not_count(database):
    job_id = submit(database)
    statuses = []
    for _ in range(3):
        leases.release(database, claim(database).lease)
        leases.record_crash(database, claim(database).lease, leases.problem_of_death(1))
        statuses.append(queue.find(database, job_id).status)
    assert statuses == ["queued", "queued", "failed"]
    assert queue.find(database, job_id).error.code == "worker_crashed"


def test_a_cancelled_job_leaves_nothing(database):
    job_id = submit(database)
    attempt = claim(database)
    attempt.draft("half").append("data", bytes(TRANSACTION_BYTES))
    assert queue.cancel(database, job_id).status == "cancelled"
    run(ERRAND, attempt)
    assert (queue.find(database, job_id).status, results(database)) == ("cancelled", [])
    with pytest.raises(NotFoundError):
        read_sections(database, "half", ["data"])


@pytest.mark.parametrize(
    ("do", "error"),
    [
        ("finish", None),
        ("refuse", (422, "no_good")),
        ("exhaust", (413, "out_of_memory")),
        ("fill", (507, "disk_full")),
        ("bug", (500, "internal_error")),
    ],
)
def test_a_job_ends_once_and_its_payload_goes(database, do, error):
    job_id = submit(database, do)
    run(ERRAND, claim(database))
    job = queue.cancel(database, job_id)
    assert job.status == ("failed" if error else "succeeded")
    assert (job.error and (job.error.status, job.error.code)) == error
    with pytest.raises(NotFoundError):
        read_sections(database, job_id, [PAYLOAD])


def test_an_error_does_not_quote_what_was_deleted_before_or_after_the_failure(database):
    source, *failing = (submit(database) for _ in range(3))
    run(ERRAND, claim(database))
    source_id = queue.find(database, source).result.rpartition("/")[2]
    quoting = Problem.of(422, "no_good", "Row 1 holds a secret.")
    leases.fail(database, claim(database).lease, quoting, [source_id])
    assert queue.find(database, failing[0]).error == quoting
    with database.write() as connection:
        EVALUATIONS.delete(connection, source_id)
    leases.fail(database, claim(database).lease, quoting, [source_id])
    assert [queue.find(database, job).error.detail for job in failing] == [REDACTED, REDACTED]


def test_retries_that_race_make_one_job(database):
    with ThreadPoolExecutor(8) as pool:
        ids = set(pool.map(lambda _: submit(database, idempotency=Idempotency("key", "same")), range(8)))
    with database.read() as connection:
        assert len(ids) == queue.page(connection, 10, 0).total == 1


def test_the_queue_is_bounded_exactly_and_a_retry_needs_no_room(database):
    retried = Idempotency("key", "same")
    first = submit(database, idempotency=retried)

    def try_to_join(_):
        with suppress(BusyError):
            return submit(database, max_queued=3)

    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(try_to_join, range(8))) - {None}) == 2
    with pytest.raises(BusyError):
        queue.check_capacity(database, 3, "new")
    queue.check_capacity(database, 3, retried.key)
    assert submit(database, idempotency=retried, max_queued=3) == first
    claim(database)
    assert try_to_join(None)


def test_a_small_job_passes_large_ones_but_not_its_own_line(database):
    submit(database, queue_key="line")
    submit(database, queue_key="line", is_small=True)
    free = submit(database, is_small=True)
    assert claim(database, small_only=True).lease.job_id == free
    assert claim(database, small_only=True) is None


def test_a_job_starts_again_without_its_half_made_content(database):
    job_id = submit(database)
    attempt = claim(database)
    attempt.draft("half").append("data", bytes(TRANSACTION_BYTES))
    leases.release(database, attempt.lease)
    with pytest.raises(NotFoundError):
        read_sections(database, "half", ["data"])
    assert read_sections(database, job_id, [PAYLOAD])


def test_a_job_is_deleted_a_week_after_its_end_and_its_key_with_it(database):
    old = submit(database, idempotency=Idempotency("key", "first"))
    recent, unfinished = submit(database), submit(database)
    for job_id, days in [(old, 7.1), (recent, 6.9)]:
        queue.cancel(database, job_id)
        with database.write() as connection:
            ended_at = datetime.now(UTC) - timedelta(days)
            connection.execute(jobs.update().where(jobs.c.id == job_id).values(ended_at=ended_at))
    queue.delete_old(database)
    with database.read() as connection:
        assert [job.id for job in queue.page(connection, 10, 0).items] == [unfinished, recent]
    assert submit(database, idempotency=Idempotency("key", "second")) != old
