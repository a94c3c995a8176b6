"""What a resource writes to have work done: a kind of job, whose handler is given an attempt."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import IO, Any, Generic, TypeVar

from pydantic import BaseModel, ValidationError
from sqlalchemy import Connection

from oddsmith.errors import InvalidInputError
from oddsmith.service.db import redaction, uploads
from oddsmith.service.db.catalog import WriteConflictError
from oddsmith.service.db.contents import Draft, read_sections
from oddsmith.service.db.database import UNAVAILABLE, Database
from oddsmith.service.jobs import failures, leases, queue
from oddsmith.service.jobs.leases import Lease
from oddsmith.service.jobs.queue import QueueOptions, Subject
from oddsmith.service.jobs.schemas import Job, JobStatus
from oddsmith.service.logs import fields
from oddsmith.service.settings import Settings
from oddsmith.service.web.problems import INTERNAL_ERROR

log = logging.getLogger(__name__)

Payload = TypeVar("Payload", bound=BaseModel)

PAYLOAD = "payload"
"""A section of a job's own content, which is discarded when the job ends."""
_OUTDATED = "An earlier release queued this request, and this one refuses it. Send it anew."


class LeaseLostError(Exception):
    """The job was cancelled or given to another worker, so this attempt may write nothing more."""


@dataclass(frozen=True)
class Attempt:
    """A handler's view of its job. The job may be retried, so all its writes go through here."""

    database: Database
    settings: Settings
    lease: Lease
    progress: Callable[[float], None]
    """Takes the share of the work that is done. It is cheap, and any thread may call it."""

    def open_file(self) -> IO[bytes]:
        """The file that was submitted with the job."""
        return uploads.open_file(self.database, self.lease.job_id)

    def draft(self, owner: str) -> Draft:
        """Content for a new resource, which is garbage-collected unless `finishing` keeps it."""
        return Draft(owner, self._fenced, self.lease.job_id)

    @contextmanager
    def finishing(self, result: str) -> Iterator[Connection]:
        """The one transaction that makes the resource at this path and marks the job as done."""
        with self.database.write() as connection:
            self._check_lease(connection)
            yield connection
            queue.end(connection, self.lease.job_id, JobStatus.SUCCEEDED, progress=1, result=result)

    @contextmanager
    def _fenced(self) -> Iterator[Connection]:
        with self.database.write(quiet=True) as connection:
            self._check_lease(connection)
            yield connection

    def _check_lease(self, connection: Connection) -> None:
        if not leases.holds(connection, self.lease):
            raise LeaseLostError


@dataclass(frozen=True)
class JobKind(Generic[Payload]):
    """A handler ends in `attempt.finishing`, or raises: an OddsmithError becomes the job's error.

    A kind is pickled for the workers, so neither of its functions may be a lambda.
    """

    name: str
    payload: type[Payload]
    handler: Callable[[Payload, Attempt], None]
    subject: Callable[[Payload], Subject]
    is_self_contained: bool = False
    """It reads no dataset, so that a small request makes a short job."""
    reads_a_file: bool = False
    """Whether the job parses a user's file, in which case a library's crash is blamed on that file."""

    def submit(
        self, database: Database, payload: Payload, options: QueueOptions, job_input: Draft | None = None
    ) -> Job:
        """Queues a job. A `job_input`, from `queue.new_input`, may hold an upload."""
        job_input = job_input or queue.new_input(database)
        try:
            # Fields that were left out stay so, since a handler may tell them from an explicit null.
            job_input.append(PAYLOAD, payload.model_dump_json(exclude_unset=True, by_alias=True).encode())
            return queue.submit(database, self.name, self.subject(payload), job_input, options)
        except Exception:
            queue.abandon(job_input)
            raise


def run(kind: JobKind[Any], attempt: Attempt) -> None:
    """Takes a job to its end. Only a lost lease or an unavailable database leaves it unfinished."""
    log.info("Started a job.", extra=fields(kind=kind.name, attempt=attempt.lease.attempt))
    with redaction.tracking_reads() as found:
        try:
            _handle(kind, attempt)
            log.info("Finished a job.")
            return
        except LeaseLostError:
            log.info("%s is no longer this worker's.", attempt.lease.job_id)
            return
        except Exception as error:
            problem = failures.of_error(error)
            if problem is None:
                if isinstance(error, UNAVAILABLE):
                    raise
                log.exception("%s failed.", attempt.lease.job_id)
    # Out here the traceback has let go of the job's memory and temporary files.
    leases.fail(attempt.database, attempt.lease, problem or INTERNAL_ERROR, found)


def _handle(kind: JobKind[Any], attempt: Attempt) -> None:
    (encoded,) = read_sections(attempt.database, attempt.lease.job_id, [PAYLOAD])
    while True:
        try:
            payload = kind.payload.model_validate_json(encoded)
        except ValidationError as error:
            raise InvalidInputError("invalid_request", f"{_OUTDATED} {error.errors()[0]['msg']}.") from None
        with suppress(WriteConflictError):  # the handler is retried on what the other writer left
            return kind.handler(payload, attempt)
