"""This module retries calls while the service is busy or restarting, and follows jobs to their end."""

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
from oddsmith_client._errors import ArgumentError, OddsmithError, error_of, warn
from oddsmith_client._options import Json, as_query
from oddsmith_client._progress import ProgressBar
from oddsmith_client._transports import Body, Transport

_LOST_BY_A_PROXY = (502, 504)
_RETRIED_STATUSES = (429, 503, *_LOST_BY_A_PROXY)
_LOST = httpx.NetworkError, httpx.TimeoutException, httpx.RemoteProtocolError
_NEVER_SENT = httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout
_SHORTEST_WAIT = 0.1
_FIRST_PAUSE, _LONGEST_PAUSE = 0.2, 5
_FIRST_POLL, _LONGEST_POLL = 0.02, 1
# Give up sooner on a service that has never answered, since the URL is then probably wrong.
_FIRST_CONTACT_SECONDS = 3
_CANCEL_SECONDS = 5
_PAGE = 1000


@dataclass
class Session:
    transport: Transport
    timeout: httpx.Timeout
    retry_for: float
    progress: bool | None
    _has_answered: bool = False

    async def send(
        self, method: str, path: str, body: Body = None, query: Json | None = None
    ) -> httpx.Response:
        """Send a request until it succeeds. All tries share an idempotency key, so no work is done twice."""
        headers = {"Idempotency-Key": uuid.uuid4().hex} if method == "POST" else {}
        if isinstance(body, Path) and body.is_file():  # so that a file past the limit is refused at once
            headers["Content-Length"] = str(body.stat().st_size)
        url, failing_since, may_have_run = _url(path, query or {}), None, False
        for tries in count():
            patience, pause = self.retry_for, min(_FIRST_PAUSE * 2 ** min(tries, 10), _LONGEST_PAUSE)
            began = monotonic()
            timeout = self._timeout_after(0 if failing_since is None else began - failing_since)
            try:
                reply = await self.transport.send(method, url, body, headers=headers, timeout=timeout)
            except httpx.HTTPError as cause:
                error = _unanswered(cause)
                if not isinstance(cause, _LOST):
                    raise error from cause
                may_have_run |= not isinstance(cause, _NEVER_SENT)
                if not self._has_answered and isinstance(cause, httpx.ConnectError | httpx.TimeoutException):
                    patience = min(patience, _FIRST_CONTACT_SECONDS)
                if failing_since is None and isinstance(cause, httpx.TimeoutException):
                    failing_since = began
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
            failing_since = monotonic() if failing_since is None else failing_since
            pause *= random.uniform(1, 1.25)  # or many clients would return at once
            if monotonic() + pause > failing_since + patience:
                break
            await self.transport.sleep(pause)
        raise error

    def _timeout_after(self, failing_for: float) -> httpx.Timeout:
        """Shorten a retry's waits, so that a request fails within the longer of its wait and `retry_for`."""
        return httpx.Timeout(
            **{
                phase: wait and min(wait, max(max(wait, self.retry_for) - failing_for, _SHORTEST_WAIT))
                for phase, wait in self.timeout.as_dict().items()
            }
        )

    async def call(self, method: str, path: str, body: Json | Body = None, query: Json | None = None) -> Json:
        return _json(await self.send(method, path, encode(body) if isinstance(body, dict) else body, query))

    async def listed(self, path: str, query: Json, limit: int | None) -> list[Json]:
        """Fetch a list page after page, up to `limit` items."""
        items: list[Json] = []
        while (size := _PAGE if limit is None else min(limit - len(items), _PAGE)) > 0:
            page = await self.call("GET", path, query=query | {"limit": size, "offset": len(items)})
            items += page["items"]
            if len(page["items"]) < size:
                break
        return items

    async def make(self, path: str, body: Json | Body, query: Json | None = None) -> Json:
        """Start a job, follow it, and return what it made. Asking for the job at once lets us cancel it."""
        job = await self._wait_for_job(await self.call("POST", path, body, (query or {}) | {"wait": 0}))
        if job["error"]:
            raise error_of(job["error"])
        if job["result"] is None:
            raise OddsmithError("cancelled", f"The job {job['id']} was cancelled before it ended.", 409)
        try:
            made = await self.call("GET", job["result"])
        except OddsmithError as error:
            if error.status != 404:
                raise
            detail = f"The job {job['id']} succeeded, and {job['result']} was deleted since."
            raise OddsmithError("result_deleted", detail, 410) from None
        warn(made.get("warnings", ()))
        return made

    def fetch_page(self, path: str) -> str:
        try:
            reply = self.transport.get_at_once(path)
        except httpx.HTTPError as cause:
            raise _unanswered(cause) from cause
        if not reply.is_success:
            raise refusal(reply)
        return reply.text

    async def _wait_for_job(self, job: Json) -> Json:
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


def _url(path: str, query: Json) -> str:
    try:
        return str(httpx.URL(path).copy_merge_params(as_query(query)))
    except (httpx.InvalidURL, UnicodeError) as error:
        raise ArgumentError(
            f"The options do not fit in a URL: {error}. Give fewer or shorter ones."
        ) from error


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
    """Return a request's URL without any password or query, for use in an error."""
    return str(request.url.copy_with(userinfo=b"", query=None))
