"""This module is the HTTP side of jobs: submit one, wait a while, and answer with its result or the job."""

import asyncio
import hashlib
import logging
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

import orjson
from fastapi import Depends, Header, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel

from oddsmith.errors import NotFoundError
from oddsmith.service.db.background import repeating
from oddsmith.service.db.catalog import CATALOGS
from oddsmith.service.db.contents import TRANSACTION_BYTES, Draft
from oddsmith.service.db.database import UNAVAILABLE, Database
from oddsmith.service.db.uploads import UploadWriter
from oddsmith.service.jobs import queue
from oddsmith.service.jobs.attempt import JobKind, Payload
from oddsmith.service.jobs.queue import UNFINISHED, Idempotency, Job, JobStatus, QueueOptions
from oddsmith.service.logs import fields
from oddsmith.service.processes import on_signal_to_stop
from oddsmith.service.web.bodies import in_blocks, parse_json
from oddsmith.service.web.dependencies import AppSettings, Store
from oddsmith.service.web.offloading import JSON_SECONDS_PER_BYTE, offloader
from oddsmith.service.web.problems import Problem, problem_response
from oddsmith.service.web.routing import problems

log = logging.getLogger(__name__)

Describe = Callable[[Database, str], BaseModel]
"""A Describe function takes a resource's id, and returns the reply that shows the resource."""

MAX_WAIT_SECONDS = 3600
SMALL_BYTES = 8 * 2**20
POLL_SECONDS = 0.25
"""The waiter looks for ended jobs this often, even if it hears of no change."""
SHUTDOWN_GRACE_SECONDS = 1
"""Requests wait this much longer for their jobs once the server is told to stop."""


def made_by_job(resource: type[BaseModel]) -> dict[str, Any]:
    """Return the FastAPI route options (201, 202 and errors) for a route whose job makes `resource`."""
    located = {"headers": {"Location": {"schema": {"type": "string"}}}}
    responses = {
        201: {"description": "The job ended within the wait, and made this.", **located},
        202: {"description": "The job goes on. Follow it at its Location.", "model": Job, **located},
    }
    return {
        "status_code": 201,
        "response_model": resource,
        "responses": responses | problems(404, 409, 410, 429, 507),
    }


@dataclass(frozen=True)
class Submitter:
    """A Submitter submits one request's job. A route gets one by taking a parameter of the type `Jobs`."""

    database: Database
    waiter: "JobWaiter"
    max_queued: int
    request: Request
    wait: float
    idempotency_key: str | None

    async def run(
        self,
        kind: JobKind[Payload],
        payload: Payload,
        describe: Describe,
        *,
        queue_key: str | None = None,
        file: AsyncIterator[bytes] | None = None,
    ) -> Response:
        """Submit a job and wait for it. Answer 201 with the resource, 202 with the job, or the job's error.

        Jobs with one `queue_key` run one at a time, in order. The request's body is JSON unless it is given
        as `file`, which is stored before the job is queued.
        """
        if file is None:
            job = await self._submit_json(kind, payload, queue_key)
        else:
            job = await self._submit_file(kind, payload, queue_key, file)
        log.info("Submitted a job.", extra=fields(job_id=job.id, kind=kind.name))
        if not self.wait:
            return _accepted(job)
        ended = await self.waiter.ended(job.id, self.wait)
        try:
            latest = ended or await run_in_threadpool(queue.find, self.database, job.id)
            return await self._answer(latest, describe)
        except UNAVAILABLE:
            # The job is safely stored. A 503 would have the client send it a second time.
            return _accepted(ended or job)

    async def _submit_json(self, kind: JobKind[Payload], payload: Payload, queue_key: str | None) -> Job:
        body = await self.request.body()
        offload = offloader(self.request)
        seconds = JSON_SECONDS_PER_BYTE * len(body)
        fingerprint = None
        if self.idempotency_key is not None:
            fingerprint = await offload.run(seconds, _fingerprint, *self._path_and_query(), body)
        options = self._queue_options(kind, queue_key, fingerprint, len(body))
        return await offload.run_blocking(seconds, kind.submit, self.database, payload, options)

    async def _submit_file(
        self, kind: JobKind[Payload], payload: Payload, queue_key: str | None, file: AsyncIterator[bytes]
    ) -> Job:
        job_input = queue.new_input(self.database)
        try:
            digest, size = await self._receive(file, job_input)
        except Exception:
            await run_in_threadpool(queue.abandon, job_input)
            raise
        fingerprint = _fingerprint(*self._path_and_query(), orjson.dumps(digest))
        options = self._queue_options(kind, queue_key, fingerprint, size)
        return await run_in_threadpool(kind.submit, self.database, payload, options, job_input)

    async def _receive(self, file: AsyncIterator[bytes], job_input: Draft) -> tuple[str, int]:
        """Store the file. Return its SHA-256 (computed only under an idempotency key) and its size."""
        upload, digest, size = UploadWriter(self.database, job_input), hashlib.sha256(), 0

        def store(block: bytes, is_first: bool) -> None:
            if is_first and len(block) >= TRANSACTION_BYTES:  # spare the client sending the rest in vain
                queue.check_capacity(self.database, self.max_queued, self.idempotency_key)
            upload.append(block)
            if self.idempotency_key is not None:
                digest.update(block)

        # The next block arrives while this one is stored, and while the disk takes the earlier ones.
        storing = flushing = asyncio.ensure_future(asyncio.sleep(0))
        try:
            async for block in in_blocks(file, TRANSACTION_BYTES):
                await storing
                if flushing.done() and size:
                    await flushing  # This raises its error, if it had one.
                    flushing = asyncio.ensure_future(run_in_threadpool(upload.flush_so_far))
                storing = asyncio.ensure_future(run_in_threadpool(store, block, is_first=not size))
                size += len(block)
        finally:
            await asyncio.wait([storing, flushing])  # Both must end before the error of either is raised.
            await asyncio.gather(storing, flushing)
        if size >= TRANSACTION_BYTES:
            await run_in_threadpool(upload.finish)
        return digest.hexdigest(), size

    def _path_and_query(self) -> tuple[str, dict[str, str]]:
        query = {name: value for name, value in self.request.query_params.items() if name != "wait"}
        return self.request.scope["path"], query

    def _queue_options(
        self, kind: JobKind[Any], queue_key: str | None, fingerprint: str | None, size: int
    ) -> QueueOptions:
        key = self.idempotency_key
        idempotency = Idempotency(key, fingerprint) if key and fingerprint else None
        is_small = kind.is_self_contained and size <= SMALL_BYTES
        return QueueOptions(queue_key, idempotency, is_small, self.max_queued)

    async def _answer(self, job: Job, describe: Describe) -> Response:
        if job.status in UNFINISHED:
            return _accepted(job)
        if job.status == JobStatus.SUCCEEDED and job.result:
            self.database.changes.notify()  # refresh our caches before the client hears of the result
            size = await run_in_threadpool(_size, self.database, job.result)
            seconds = JSON_SECONDS_PER_BYTE * size
            return await offloader(self.request).run_blocking(seconds, _created, self.database, describe, job)
        cancelled = Problem.of(409, "cancelled", f"The job {job.id} was cancelled before it ended.")
        return problem_response(job.error or cancelled, {"Location": f"/jobs/{job.id}"})


def _fingerprint(path: str, query: dict[str, str], body: bytes) -> str:
    """Hash a request's path, query and JSON body, so that a retry can be told from another request."""
    described = orjson.dumps([path, query, parse_json(body)], option=orjson.OPT_SORT_KEYS)
    return hashlib.sha256(described).hexdigest()


def _size(database: Database, path: str) -> int:
    """Return the size of the stored summary of the resource at this path."""
    made = path.rpartition("/")[2]
    return sum(catalog.size(database, made) for catalog in CATALOGS if catalog.path(made) == path)


def _created(database: Database, describe: Describe, job: Job) -> Response:
    assert job.result is not None
    try:
        return _located(describe(database, job.result.rpartition("/")[2]), 201, job.result)
    except NotFoundError:  # a 404 would have the client do the work a second time
        detail = (
            f"This request has succeeded. It made {job.result}, which has been deleted since. Sending it "
            "under a new Idempotency-Key would do the work a second time."
        )
        return problem_response(Problem.of(410, "result_deleted", detail), {"Location": f"/jobs/{job.id}"})


def _accepted(job: Job) -> Response:
    return _located(job, 202, f"/jobs/{job.id}")


def _located(reply: BaseModel, status: int, path: str) -> Response:
    return Response(reply.model_dump_json(by_alias=True), status, {"Location": path}, "application/json")


async def _submitter(
    request: Request,
    database: Store,
    settings: AppSettings,
    wait: Annotated[
        float,
        Query(ge=0, le=MAX_WAIT_SECONDS, description="Seconds to wait for the job before giving 202."),
    ] = 25,
    idempotency_key: Annotated[
        str | None,
        Header(
            alias="Idempotency-Key",
            pattern=r"^[ -~]{1,255}$",
            description="A request repeated under the same key gets the first one's result.",
        ),
    ] = None,
) -> Submitter:
    waiter = request.app.state.job_waiter
    return Submitter(database, waiter, settings.max_queued_jobs, request, wait, idempotency_key)


Jobs = Annotated[Submitter, Depends(_submitter)]


class JobWaiter:
    """A JobWaiter lets requests wait for their jobs to end. One query polls for all of those jobs."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._waiting: dict[asyncio.Future[Job | None], str] = {}
        self._wake = threading.Event()
        self._is_closed = False

    @contextmanager
    def running(self) -> Iterator[None]:
        """Poll for ended jobs while the block runs. Enter it on the event loop."""
        on_signal_to_stop(partial(asyncio.get_running_loop().call_soon_threadsafe, self._close))
        with repeating(self._poll):
            yield

    async def ended(self, job_id: str, timeout: float) -> Job | None:
        """Wait for a job to end, and return it. Return None if time runs out or the server stops first."""
        if self._is_closed:
            return None
        future: asyncio.Future[Job | None] = asyncio.get_running_loop().create_future()
        self._waiting[future] = job_id
        self._wake.set()
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(timeout):
                    return await future
            return None
        finally:
            del self._waiting[future]

    def _close(self) -> None:
        """End every request's wait for its job soon, so that it is answered before the server shuts down."""
        self._is_closed = True
        for future in self._waiting:
            future.get_loop().call_later(SHUTDOWN_GRACE_SECONDS, _resolve, future, None)

    def _poll(self, stop: threading.Event) -> None:
        with self._database.changes.subscribed(self._wake.set):
            while not stop.is_set():
                self._wake.wait(POLL_SECONDS)
                self._wake.clear()
                self._resolve_ended()

    def _resolve_ended(self) -> None:
        waiting = self._waiting.copy()
        if not waiting:
            return
        ended = {job.id: job for job in queue.ended_among(self._database, waiting.values())}
        for future, job_id in waiting.items():
            if job_id in ended:
                future.get_loop().call_soon_threadsafe(_resolve, future, ended[job_id])


def _resolve(future: asyncio.Future[Job | None], job: Job | None) -> None:
    if not future.done():
        future.set_result(job)
