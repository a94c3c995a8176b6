"""A job as clients see it."""

from datetime import datetime
from enum import StrEnum

from pydantic import Field

from oddsmith.web.problems import Problem
from oddsmith.web.schemas import Page, Resource


class JobStatus(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"


UNFINISHED = (JobStatus.QUEUED, JobStatus.RUNNING)


class Job(Resource):
    """Long work, such as an upload, a training or an evaluation."""

    kind: str
    status: JobStatus
    progress: float = Field(ge=0, le=1)
    result: str | None
    """The path of what the job made, once it has succeeded."""
    error: Problem | None
    ended_at: datetime | None


class JobList(Page[Job]):
    """Jobs, newest first."""
