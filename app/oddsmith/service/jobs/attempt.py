"""This module defines JobKind, which declares a job, and Attempt, which the job's handler is given."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import KW_ONLY, dataclass
from functools import partial
from operator import attrgetter
from typing import IO, Any, Generic, TypeVar, get_type_hints

from pydantic import BaseModel, ValidationError
from sqlalchemy import Connection

from oddsmith.classifier.options import Options
from oddsmith.errors import InvalidInputError
from oddsmith.service.db import redaction, uploads
from oddsmith.service.db.catalog import WriteConflictError
from oddsmith.service.db.contents import Draft, read_sections
from oddsmith.service.db.database import UNAVAILABLE, Database
from oddsmith.service.jobs import leases, queue
from oddsmith.service.jobs.leases import Lease
from oddsmith.service.jobs.queue import Job, JobStatus, QueueOptions
from oddsmith.service.logs import fields
from oddsmith.service.settings import Settings
from oddsmith.service.web.problems import INTERNAL_ERROR

log = logging.getLogger(__name__)

Payload = TypeVar("Payload", bound=BaseModel)
Body = TypeVar("Body")

PAYLOAD = "payload"
"""A job's payload is stored in this section of the job's content, which is discarded when the job ends."""
# These fields of a payload are references, users' rows, or the server's own additions.
_BESIDE_THE_RECIPE = {"dataset", "model", "name", "add", "learn", "forget", "default_encoder", "live"}
_OUTDATED = "An earlier release queued this request, and this one refuses it. Send it anew."


class LeaseLostError(Exception):
    """The job was cancelled or given to another worker, so this attempt may write nothing more."""


@dataclass(frozen=True)
class Attempt:
    """An Attempt is one try at a job, as its handler sees it.

    A job may be cancelled, or tried again elsewhere. So a handler writes only through `draft`,
    `step` and `finishing`, which check that this attempt still holds the lease.
    """

    database: Database
    settings: Settings
    lease: Lease
    progress: Callable[[float], None]
    """Call this with the share of the work that is done. It is cheap, and any thread may call it."""

    def open_file(self) -> IO[bytes]:
        """Open the file that was submitted with the job."""
        return uploads.open_file(self.database, self.lease.job_id)

    def draft(self, owner: str) -> Draft:
        """Start writing a new resource's content. It is deleted unless it is kept in a `step`."""
        return Draft(owner, partial(self.step, quiet=True), self.lease.job_id)

    @contextmanager
    def step(self, *, quiet: bool = False) -> Iterator[Connection]:
        """Open a transaction that stands even if the job then fails. A later attempt must not repeat it."""
        with self.database.write(quiet=quiet) as connection:
            if not leases.holds(connection, self.lease):
                raise LeaseLostError
            yield connection

    @contextmanager
    def finishing(self, result: str) -> Iterator[Connection]:
        """Open the one transaction that stores the resource at the path `result` and ends the job."""
        with self.step() as connection:
            yield connection
            queue.end(connection, self.lease.job_id, JobStatus.SUCCEEDED, progress=1, result=result)


class RefPayload(Options, Generic[Body]):
    """A RefPayload is the job payload of a route such as `/models/{ref}/update`: its `ref` and its body."""

    ref: str
    request: Body


def extended(request: BaseModel, payload_type: type[Payload], **more: Any) -> Payload:
    """Copy a validated request into its subclass `payload_type`, adding the server's own fields `more`."""
    return payload_type.model_construct(request.model_fields_set | more.keys(), **dict(request), **more)


@dataclass(frozen=True)
class JobKind(Generic[Payload]):
    """A JobKind names a kind of job and the function that runs it. List each one in `worker.JOB_KINDS`.

    The annotation of the handler's first parameter is the pydantic model that the job's payload is
    stored as. A job queued by one release may be run by the next, so that model's fields
    keep their names. The handler ends in `attempt.finishing`, or raises an OddsmithError, which becomes
    the job's error. It is pickled for the worker processes, so it cannot be a lambda.
    """

    name: str
    handler: Callable[[Payload, Attempt], None]
    _: KW_ONLY
    dataset: str | None = None
    """`dataset`, `model` and `target` are attribute paths into the payload, for the job's fields so named."""
    model: str | None = None
    target: str | None = None
    has_recipe: bool = False
    """If this is true, the job shows its request's other fields as its `recipe`."""
    is_self_contained: bool = False
    """A self-contained job reads no dataset, so a small request is sure to make a short job."""
    reads_a_file: bool = False
    """If the job parses a user's file, a crash of its worker is blamed on that file."""

    @property
    def payload_type(self) -> type[Payload]:
        payload_type: type[Payload] = next(iter(get_type_hints(self.handler).values()))
        return payload_type

    def subject(self, payload: Payload) -> dict[str, Any]:
        """Return the dataset, model, target and recipe of a job with this payload."""
        paths = {"dataset": self.dataset, "model": self.model, "target": self.target}
        subject = {column: attrgetter(path)(payload) for column, path in paths.items() if path}
        if self.has_recipe:
            request = payload.request if isinstance(payload, RefPayload) else payload
            subject["recipe"] = request.model_dump(
                mode="json", by_alias=True, exclude_unset=True, exclude=_BESIDE_THE_RECIPE
            )
        return subject

    def submit(
        self,
        database: Database,
        payload: Payload,
        options: QueueOptions | None = None,
        job_input: Draft | None = None,
    ) -> Job:
        """Queue a job. To send a file with it, write that to a `job_input` from `queue.new_input`."""
        job_input = job_input or queue.new_input(database)
        try:
            # Fields that were left out stay so, since a handler may tell them from an explicit null.
            job_input.append(PAYLOAD, payload.model_dump_json(exclude_unset=True, by_alias=True).encode())
            return queue.submit(
                database, self.name, self.subject(payload), job_input, options or QueueOptions()
            )
        except Exception:
            queue.abandon(job_input)
            raise


def run(kind: JobKind[Any], attempt: Attempt) -> None:
    """Run a job, and record any failure. Only a lost lease or a database outage leaves it unfinished."""
    log.info("Started a job.", extra=fields(kind=kind.name, attempt=attempt.lease.attempt))
    with redaction.tracking_reads() as read_ids:
        try:
            _handle(kind, attempt)
            log.info("Finished a job.")
            return
        except LeaseLostError:
            log.info("%s is no longer this worker's.", attempt.lease.job_id)
            return
        except Exception as error:
            problem = leases.problem_of_error(error)
            if problem is None:
                if isinstance(error, UNAVAILABLE):
                    raise
                log.exception("%s failed.", attempt.lease.job_id)
    # Outside the `except`, the traceback no longer holds on to the job's memory and temporary files.
    leases.fail(attempt.database, attempt.lease, problem or INTERNAL_ERROR, read_ids)


def _handle(kind: JobKind[Any], attempt: Attempt) -> None:
    (encoded,) = read_sections(attempt.database, attempt.lease.job_id, [PAYLOAD])
    while True:
        try:
            payload = kind.payload_type.model_validate_json(encoded)
        except ValidationError as error:
            raise InvalidInputError("invalid_request", f"{_OUTDATED} {error.errors()[0]['msg']}.") from None
        with suppress(WriteConflictError):  # run the handler again, on what the other writer left
            return kind.handler(payload, attempt)
