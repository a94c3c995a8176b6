from oddsmith.jobs import queue
from oddsmith.jobs.supervisor import Supervisor
from oddsmith.settings import Settings
from tests.jobs.errands import ERRAND, Errand
from tests.service import eventually


def one_worker(database):
    return Supervisor(database, Settings(job_lease_seconds=600), [ERRAND]).running(1)


def hanging(database):
    job_id = ERRAND.submit(database, Errand(do="hang"))
    eventually(lambda: queue.find(database, job_id).progress == 0.5)
    return job_id


def test_a_crash_costs_only_time(database):
    with one_worker(database):
        job_id = ERRAND.submit(database, Errand(do="crash_once"))
        assert eventually(lambda: queue.find(database, job_id).result).startswith("/evaluations/")


def test_cancelling_frees_the_worker_and_a_shutdown_hands_its_job_back(database):
    with one_worker(database):
        cancelled = queue.cancel(database, hanging(database)).id
        interrupted = hanging(database)
    assert [queue.find(database, job).status for job in (cancelled, interrupted)] == ["cancelled", "queued"]
