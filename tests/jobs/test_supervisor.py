import pytest

from oddsmith.service.jobs import leases, queue, supervisor
from oddsmith.service.jobs.supervisor import Supervisor
from oddsmith.service.settings import Settings
from tests.jobs.errands import ERRAND, Errand, submit
from tests.service import eventually

pytestmark = pytest.mark.slow


def one_worker(database):
    return Supervisor(database, Settings(job_lease_seconds=600), [ERRAND]).running(1)


def hanging(database):
    job_id = submit(database, "hang")
    eventually(lambda: queue.find(database, job_id).progress == 0.5)
    return job_id


def ended(database, job_id):
    eventually(lambda: queue.find(database, job_id).ended_at)
    return queue.find(database, job_id)


def test_a_crash_or_a_lost_database_costs_only_time_and_not_the_lease(database):
    with one_worker(database):
        for mishap in ("crash", "lose_database"):
            assert ended(database, submit(database, mishap, attempts=1)).result.startswith("/evaluations/")
        assert "lost the database" in ended(database, submit(database, "lose_database")).error.detail


def test_a_job_that_the_system_keeps_killing_is_told_why(database, monkeypatch):
    monkeypatch.setattr("oddsmith.service.jobs.leases.MAX_CRASHES", 1)
    with one_worker(database):
        assert ended(database, submit(database, "be_killed")).error.code == "out_of_memory"


def test_a_queued_request_that_this_release_refuses_fails_with_the_reason(database):
    job = ERRAND.submit(database, Errand.model_construct(attempts=None), queue.QueueOptions())
    with one_worker(database):
        error = ended(database, job.id).error
    assert (error.status, "valid integer" in error.detail) == (422, True)


def test_another_death_is_named():
    assert "signal 11" in leases.problem_of_death(-11).detail
    assert "exit code 3" in leases.problem_of_death(3).detail


def test_cancelling_frees_the_worker_and_a_shutdown_hands_its_job_back(database):
    with one_worker(database):
        cancelled = queue.cancel(database, hanging(database)).id
        interrupted = hanging(database)
    assert [queue.find(database, job).status for job in (cancelled, interrupted)] == ["cancelled", "queued"]


def test_a_small_job_does_not_wait_for_a_long_one(database, monkeypatch):
    monkeypatch.setattr(supervisor, "LONG_SECONDS", 0)
    with one_worker(database):
        long, large = hanging(database), submit(database)
        assert ended(database, submit(database, is_small=True)).status == "succeeded"
        assert [queue.find(database, job).status for job in (long, large)] == ["running", "queued"]
