"""Calls that outlast a busy or restarting service, and jobs followed to their end."""

import asyncio
import random
import uuid
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from time import monotonic

import httpx

from oddsmith_client._cells import encode
from oddsmith_client._errors import OddsmithError, error_of, warn
from oddsmith_client._options import Json, as_query
from oddsmith_client._progress import ProgressBar
from oddsmith_client._transports import Body, Transport

_LOST_BY_A_PROXY = (502, 504)
_RETRIED_STATUSES = (429, 503, *_LOST_BY_A_PROXY)
_LOST = httpx.NetworkError, httpx.TimeoutException, httpx.RemoteProtocolError
_FIRST_PAUSE, _LONGEST_PAUSE = 0.2, 5
_FIRST_POLL, _LONGEST_POLL = 0.02, 1
# A service that has never answered is likelier at another address than restarting.
_FIRST_CONTACT_SECONDS = 3
_CANCEL_SECONDS = 5
_PAGE = 1000


@dataclass
class Session:
    transport: Transport
    retry_for: float
    progress: bool | None
    _has_answered: bool = False

    async def send(
        self, method: str, path: str, body: Body = None, query: Json | None = None
    ) -> httpx.Response:
        """A successful reply. Every try has the same idempotency key, so work is never done twice."""
        headers = {"Idempotency-Key": uuid.uuid4().hex} if method == "POST" else {}
        if isinstance(body, Path) and body.is_file():  # so that a file past the limit is refused at once
            headers["Content-Length"] = str(body.stat().st_size)
        failing_since, may_have_run = None, False
        url = httpx.URL(path).copy_merge_params(as_query(query or {}))
        for tries in count():
            patience, pause = self.retry_for, min(_FIRST_PAUSE * 2**tries, _LONGEST_PAUSE)
            try:
                reply = await self.transport.send(method, str(url), body, headers=headers)
            except httpx.HTTPError as cause:
                error = _unanswered(cause)
                if not isinstance(cause, _LOST):
                    raise error from cause
                if not isinstance(cause, httpx.ConnectError):
                    may_have_run = True
                elif not self._has_answered:
                    patience = min(patience, _FIRST_CONTACT_SECONDS)
            else:
                self._has_answered = True
                # An earlier try whose reply was lost may have done the deleting.
                if reply.is_success or (may_have_run and method == "DELETE" and reply.status_code == 404):
                    return reply
                error = refusal(reply)
                if reply.status_code not in _RETRIED_STATUSES:
                    raise error
                may_have_run |= reply.status_code in _LOST_BY_A_PROXY
                with suppress(KeyError, ValueError):
                    pause = max(pause, float(reply.headers["Retry-After"]))
            failing_since = failing_since or monotonic()
            if monotonic() + pause > failing_since + patience:
                break
            await self.transport.sleep(
                pause * random.uniform(1, 1.25)
            )  # or many clients would return at once
        raise error

    async def call(self, method: str, path: str, body: Json | Body = None, query: Json | None = None) -> Json:
        return _json(await self.send(method, path, encode(body) if isinstance(body, dict) else body, query))

    async def listed(self, path: str, query: Json, limit: int | None) -> list[Json]:
        """Page after page, up to `limit` items."""
        items: list[Json] = []
        while (size := _PAGE if limit is None else min(limit - len(items), _PAGE)) > 0:
            page = await self.call("GET", path, query=query | {"limit": size, "offset": len(items)})
            items += page["items"]
            if len(page["items"]) < size:
                break
        return items

    async def make(self, path: str, body: Json | Body, query: Json | None = None) -> Json:
        """What a job makes. The service is not asked to wait, since only a job's id can cancel it."""
        job = await self._followed(await self.call("POST", path, body, (query or {}) | {"wait": 0}))
        if job["error"]:
            raise error_of(job["error"])
        if job["result"] is None:
            raise OddsmithError("cancelled", f"The job {job['id']} was cancelled before it ended.", 409)
        made = await self.call("GET", job["result"])
        warn(made["warnings"])
        return made

    def fetch_page(self, path: str) -> str:
        try:
            reply = self.transport.get_at_once(path)
        except httpx.HTTPError as cause:
            raise _unanswered(cause) from cause
        if not reply.is_success:
            raise refusal(reply)
        return reply.text

    async def _followed(self, job: Json) -> Json:
        path, bar, pause = f"/jobs/{job['id']}", ProgressBar(self.progress), _FIRST_POLL
        try:
            while job["ended_at"] is None:
                bar.show(job)
                await self.transport.sleep(pause)
                job, pause = await self.call("GET", path), min(1.25 * pause, _LONGEST_POLL)
        except (KeyboardInterrupt, asyncio.CancelledError):
            with suppress(httpx.HTTPError):
                await self.transport.send("POST", f"{path}/cancel", None, timeout=_CANCEL_SECONDS)
            raise
        except OddsmithError as error:
            raise OddsmithError(
                error.code, f"{error.detail} The job {job['id']} may go on.", error.status
            ) from None
        finally:
            bar.clear()
        return job


def refusal(reply: httpx.Response) -> OddsmithError:
    with suppress(ValueError, KeyError, TypeError):
        return error_of(reply.json())
    return _unexpected(reply)


def _json(reply: httpx.Response) -> Json:
    with suppress(ValueError, TypeError):
        return dict(reply.json())
    raise _unexpected(reply)


def _unexpected(reply: httpx.Response) -> OddsmithError:
    answered = f"{_address(reply.request)} answered {reply.status_code}"
    detail = f"{answered}, and not as Oddsmith does. Check the URL and any proxy."
    return OddsmithError("unexpected_reply", detail, reply.status_code)


def _unanswered(cause: httpx.HTTPError) -> OddsmithError:
    reason = str(cause).rstrip(".") or type(cause).__name__
    return OddsmithError("no_answer", f"{_address(cause.request)} gave no answer: {reason}.")


def _address(request: httpx.Request) -> str:
    """Without any password or query."""
    return str(request.url.copy_with(userinfo=b"", query=None))
