"""This module defines the routes under /jobs."""

from oddsmith.service.jobs import queue
from oddsmith.service.jobs.queue import Job, JobList
from oddsmith.service.web.dependencies import Paging, Store
from oddsmith.service.web.routing import make_router

router = make_router("/jobs", "jobs")


@router.get("")
def list_jobs(database: Store, paging: Paging) -> JobList:
    """List jobs, newest first."""
    with database.read() as connection:
        return queue.page(connection, paging.limit, paging.offset)


@router.get("/{job_id}")
def get_job(job_id: str, database: Store) -> Job:
    """See how far a job has come, and what it made."""
    job = queue.find(database, job_id)
    if job.result:
        database.changes.notify()  # refresh our caches before the client hears of the result
    return job


@router.post("/{job_id}/cancel")
def cancel_job(job_id: str, database: Store) -> Job:
    """Stop a job.

    It leaves nothing behind. A job that has already ended stays as it is.
    """
    return queue.cancel(database, job_id)
