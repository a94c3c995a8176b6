"""A job as clients see it."""

from datetime import datetime
from enum import StrEnum

from pydantic import Field

from oddsmith.service.web.problems import Problem
from oddsmith.service.web.schemas import Page, Resource, omitted_if_none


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
    dataset: str | None = omitted_if_none()
    """The one that it reads or uploads, as the request named it."""
    model: str | None = omitted_if_none()
    """The one that it uses or makes, as the request named it."""
    target: str | None = omitted_if_none()
    """If the request named one. It goes when that dataset is deleted."""


class JobList(Page[Job]):
    """Jobs, newest first."""
