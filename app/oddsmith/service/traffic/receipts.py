"""This module keeps receipts of stored batches, so that a retried request or write is recorded only once.

Each batch is stored in one transaction with its receipt, which stays when the batch is merged away. A receipt
also lists the digests of the requests in its batch. A row in an index for each request would cost more than a
small prediction does, so each process reads those lists as they come, and looks digests up in memory.
"""

import hashlib
import math
from collections.abc import Iterator
from time import monotonic
from typing import Any

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray
from sqlalchemy import Connection
from starlette.requests import Request

from oddsmith.engine.arrays import Bools
from oddsmith.service.db.database import insert_if_absent
from oddsmith.service.db.recordings import RECEIPT_SECONDS
from oddsmith.service.db.tables import Now
from oddsmith.service.db.tables import recorded_receipts as receipts

REQUESTS_REMEMBERED = 1_000_000
KEY_PARAMETER: dict[str, Any] = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "A request that is repeated under the same key is recorded once.",
    "schema": {"type": "string"},
}

Digests = NDArray[np.uint64]
"""Each entry is the low 64 bits of a request's digest, or 0 for a request that had no key."""
_STORED = np.dtype("<u8")
_RECEIPTS_A_READ = 500


def request_key(request: Request) -> bytes:
    """Return the Idempotency-Key with the request's path and query, or nothing if there is no key."""
    scope = request.scope
    for name, key in scope["headers"]:
        if name == b"idempotency-key" and key:
            return b"%b\n%b\n%b\n" % (key, scope["path"].encode(), scope["query_string"])
    return b""


def request_digest(key: bytes, body: bytes) -> int:
    """Hash a request to 160 bits, which only its retries share. Return 0 if there is no `request_key`.

    The body is hashed too, so other rows that are sent under the same key are still recorded.
    """
    return int.from_bytes(hashlib.blake2b(key + body, digest_size=20).digest()) if key else 0


def add_receipt(
    connection: Connection, recording_id: str, receipt_id: str, requests: Digests | None = None
) -> bool:
    """Store a receipt. Return False if the recording has it already."""
    listed = None if requests is None else requests[requests != 0].astype(_STORED).tobytes() or None
    insert = insert_if_absent(connection, receipts).values(
        id=receipt_id, recording_id=recording_id, at=Now(), requests=listed
    )
    return connection.scalar(insert.returning(receipts.c.serial)) is not None


class RecentRequests:
    """RecentRequests holds one process's copy of the request digests in a recording's newest receipts.

    Whoever lists requests in a receipt holds the recording's lock, so such receipts commit in serial order.
    """

    def __init__(self, recording_id: str) -> None:
        self._recording_id = recording_id
        self._sorted: Digests = np.empty(0, np.uint64)
        self._serial, self._stale_at = 0, -math.inf

    def catch_up(self, connection: Connection) -> None:
        """Read the receipts that have come since the last call. Start afresh if this copy is large or old."""
        if len(self._sorted) > 2 * REQUESTS_REMEMBERED or monotonic() > self._stale_at:
            self._sorted, self._serial = np.empty(0, np.uint64), 0
            self._stale_at = monotonic() + RECEIPT_SECONDS
        if found := dict(self._unread(connection)):
            new = np.sort(np.frombuffer(b"".join(found.values()), _STORED))
            self._sorted = np.insert(self._sorted, np.searchsorted(self._sorted, new), new)
            self._serial = max(found)

    def first_tries(self, requests: Digests) -> Bools:
        """Mark the requests to record: those with no key (0), and those whose digest is seen first here."""
        is_first = np.zeros(len(requests), bool)
        distinct, places = np.unique(requests, return_index=True)
        start, stop = (np.searchsorted(self._sorted, distinct, side) for side in ("left", "right"))
        is_first[places] = start == stop
        is_first[requests == 0] = True
        return is_first

    def _unread(self, connection: Connection) -> Iterator[tuple[int, bytes]]:
        """Yield each unread receipt's serial and digests, newest first, up to REQUESTS_REMEMBERED digests."""
        is_own = (receipts.c.recording_id == self._recording_id) & receipts.c.requests.is_not(None)
        query = sa.select(receipts.c.serial, receipts.c.requests).where(
            is_own, receipts.c.serial > self._serial
        )
        query = query.order_by(receipts.c.serial.desc()).limit(_RECEIPTS_A_READ)
        page, room = query, REQUESTS_REMEMBERED * _STORED.itemsize
        while True:
            rows = connection.execute(page).all()
            for serial, requests in rows:
                yield serial, requests
                if (room := room - len(requests)) <= 0:
                    return
            if len(rows) < _RECEIPTS_A_READ:
                return
            page = query.where(receipts.c.serial < rows[-1].serial)
