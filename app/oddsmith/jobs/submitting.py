"""The HTTP side of long work: submit a job, wait a while, and answer with its result or with the job."""

import asyncio
import hashlib
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

import orjson
from fastapi import Depends, Header, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel

from oddsmith.db.contents import TRANSACTION_BYTES, Draft
from oddsmith.db.database import Database
from oddsmith.jobs import queue
from oddsmith.jobs.attempt import FILE, JobKind, Payload
from oddsmith.jobs.queue import Idempotency
from oddsmith.jobs.schemas import UNFINISHED, Job, JobStatus
from oddsmith.web.bodies import in_blocks
from oddsmith.web.dependencies import Store
from oddsmith.web.errors import problem_response
from oddsmith.web.problems import Problem
from oddsmith.web.routing import problems

Describe = Callable[[Database, str], BaseModel]
"""Gives the reply for the resource with this id."""

LONGEST_WAIT_SECONDS = 3600
LOOK_AGAIN_SECONDS = 1
"""How long to trust that no word of a change means no change."""


def made_by_job(resource: type[BaseModel]) -> dict[str, Any]:
    """The decorator's options for a route that ends in `Submitter.run`."""
    located = {"headers": {"Location": {"schema": {"type": "string"}}}}
    responses = {
        201: {"description": "The job ended within the wait, and made this.", **located},
        202: {"description": "The job goes on. Follow it at its Location.", "model": Job, **located},
    }
    return {"status_code": 201, "response_model": resource, "responses": responses | problems(404, 409)}


@dataclass(frozen=True)
class Submitter:
    database: Database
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
        """201 with the resource, 202 with the job, or the job's own error.

        Jobs with one `queue_key` run one at a time, in order. The request's body is JSON unless it is
        given as `file`, which is stored before the job is queued.
        """
        order = queue.new_order(self.database)
        body = await (self.request.json() if file is None else self._receive(file, order))
        job_id = await run_in_threadpool(
            kind.submit,
            self.database,
            payload,
            order=order,
            queue_key=queue_key,
            idempotency=self._idempotency(body),
        )
        job = await self._follow(job_id)
        return await run_in_threadpool(self._answer, job, describe)

    async def _receive(self, file: AsyncIterator[bytes], order: Draft) -> str:
        """Stores the file, and gives its digest if a retry will need telling from another file."""
        digest = hashlib.sha256()

        def store(block: bytes) -> None:
            order.append(FILE, block)
            if self.idempotency_key is not None:
                digest.update(block)

        try:
            async for block in in_blocks(file, TRANSACTION_BYTES):
                await run_in_threadpool(store, block)
        except Exception:
            await run_in_threadpool(order.abandon)
            raise
        return digest.hexdigest()

    def _idempotency(self, body: object) -> Idempotency | None:
        """It goes by the request as sent, since what a name stands for may change before a retry."""
        if self.idempotency_key is None:
            return None
        options = {name: value for name, value in self.request.query_params.items() if name != "wait"}
        described = orjson.dumps([self.request.scope["path"], options, body], option=orjson.OPT_SORT_KEYS)
        return Idempotency(self.idempotency_key, hashlib.sha256(described).hexdigest())

    async def _follow(self, job_id: str) -> Job:
        loop = asyncio.get_running_loop()
        deadline = loop.time() + self.wait
        changed = asyncio.Event()
        with self.database.changes.calling(partial(loop.call_soon_threadsafe, changed.set)):
            while True:
                changed.clear()
                job = await run_in_threadpool(queue.find, self.database, job_id)
                if job.status not in UNFINISHED or loop.time() >= deadline:
                    return job
                with suppress(TimeoutError):
                    async with asyncio.timeout_at(min(deadline, loop.time() + LOOK_AGAIN_SECONDS)):
                        await changed.wait()

    def _answer(self, job: Job, describe: Describe) -> Response:
        job_path = f"/jobs/{job.id}"
        if job.status in UNFINISHED or not self.wait:
            return _located(job, 202, job_path)
        if job.status == JobStatus.SUCCEEDED and job.result:
            self.database.changes.announce()  # no cache may lag behind what this client is told
            return _located(describe(self.database, job.result.rpartition("/")[2]), 201, job.result)
        cancelled = Problem.of(409, "cancelled", f"The job {job.id} was cancelled before it ended.")
        return problem_response(job.error or cancelled, {"Location": job_path})


def _located(reply: BaseModel, status: int, path: str) -> Response:
    return Response(reply.model_dump_json(by_alias=True), status, {"Location": path}, "application/json")


async def _submitter(
    request: Request,
    database: Store,
    wait: Annotated[
        float,
        Query(ge=0, le=LONGEST_WAIT_SECONDS, description="Seconds to wait for the job before giving 202."),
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
    return Submitter(database, request, wait, idempotency_key)


Jobs = Annotated[Submitter, Depends(_submitter)]
