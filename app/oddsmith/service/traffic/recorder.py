"""This module buffers a serving process's predictions, and writes them to the store."""

import asyncio
import logging
import math
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from time import monotonic
from typing import Annotated

import numpy as np
import pyarrow as pa
import sqlalchemy as sa
from sqlalchemy import Connection

from oddsmith.engine.arrays import Bools, Ints
from oddsmith.service.db.background import repeating
from oddsmith.service.db.contents import in_one_transaction
from oddsmith.service.db.database import UNAVAILABLE, Database, lock
from oddsmith.service.db.tables import recordings
from oddsmith.service.models.served import Served
from oddsmith.service.telemetry import ServiceMetrics
from oddsmith.service.traffic.answers import AnswersToRecord, further_columns, parse_lines, to_batch
from oddsmith.service.traffic.batches import (
    RecordedVersion,
    StoredBatch,
    add_batches,
    add_version,
)
from oddsmith.service.traffic.compaction import compact
from oddsmith.service.traffic.receipts import Digests, RecentRequests, add_receipt
from oddsmith.service.traffic.recordings import RecordingSetting, all_settings
from oddsmith.service.web.dependencies import app_state

log = logging.getLogger(__name__)

REFRESH_SECONDS = 0.25
# While the store reports no change, the settings are still read this often, since a report can be lost.
_IDLE_REFRESH_SECONDS = 0.7
FLUSH_SECONDS = 0.9
COMPACT_SECONDS = 10
ENCODING_SECONDS = 0.2
"""If a flush encodes its buffers for longer than this, new recorded requests wait until it is done."""

_POLL_SECONDS = 0.1
# A buffer is parsed in one call, which holds up the requests, so it is kept small. But one of wide rows may
# be larger, since converting each column has an overhead as large as hundreds of cells.
_BUFFER_BYTES, _BUFFER_REQUESTS, _WIDE_BUFFER_BYTES = 2**19, 200, 2**22


@dataclass
class _Buffer:
    """A _Buffer holds one version's answers to some requests, with each request's digest and row count."""

    setting: RecordingSetting
    version: RecordedVersion
    rows: bytearray | pa.RecordBatch
    requests: list[int] = field(default_factory=list)
    sizes: list[int] = field(default_factory=list)

    @property
    def is_full(self) -> bool:
        return len(self.rows) > (_BUFFER_BYTES if len(self.sizes) > _BUFFER_REQUESTS else _WIDE_BUFFER_BYTES)


@dataclass
class _UnwrittenBatch:
    """An _UnwrittenBatch is a buffer that has been encoded, and waits to be stored.

    `stored_rows` keeps its count across tries, in case a commit succeeds but its acknowledgement is lost.
    """

    setting: RecordingSetting
    version: RecordedVersion
    batch: StoredBatch
    requests: Digests
    sizes: Ints
    stored_rows: int = 0

    @classmethod
    def of(cls, buffer: _Buffer) -> "_UnwrittenBatch":
        rows, version = buffer.rows, buffer.version
        if isinstance(rows, bytearray):
            rows = to_batch(version, parse_lines(rows))
        batch = StoredBatch.of(buffer.setting.id, version.key, rows)
        requests, sizes = np.array(buffer.requests, np.uint64), np.array(buffer.sizes)
        return cls(buffer.setting, version, batch, requests, sizes)

    def write(self, connection: Connection, is_first_try: Bools) -> None:
        """Store the rows of the requests that `is_first_try` marks, unless this batch is stored already."""
        batch = self.batch
        if not add_receipt(connection, batch.recording_id, batch.id, self.requests[is_first_try]):
            return
        self.stored_rows = int(self.sizes[is_first_try].sum())
        if 0 < self.stored_rows < batch.row_count:
            rows = batch.rows().filter(np.repeat(is_first_try, self.sizes))
            batch = StoredBatch.of(batch.recording_id, batch.version, rows)
        if self.stored_rows:
            add_batches(connection, [batch])


class Recorder:
    """A Recorder buffers one process's recorded predictions, and a thread stores them about once a second.

    A request never waits for the database here. Once `budget` bytes are waiting, further rows are dropped.
    """

    def __init__(self, database: Database, budget: int, metrics: ServiceMetrics) -> None:
        self._settings: dict[str, RecordingSetting] = {}
        self._database, self._budget, self._metrics = database, budget, metrics
        self._buffers: list[_Buffer] = []
        self._open: dict[tuple[str, str], _Buffer] = {}
        self._unwritten: deque[_UnwrittenBatch] = deque()
        self._pending_bytes = self._unwritten_bytes = self._dropped_rows = 0
        self._due_at, self._behind_at = 0.0, math.inf
        self._changes_seen, self._refresh_at = 0, 0.0
        self._recent: dict[str, RecentRequests] = {}
        self._stored_versions: set[tuple[str, int]] = set()
        self._buffer_lock = threading.Lock()
        self._flush_lock = threading.Lock()
        self._refresh_lock = threading.Lock()

    @contextmanager
    def running(self) -> Iterator[None]:
        """Run the background threads while the block runs, and flush once more at its end."""
        with suppress(*UNAVAILABLE):
            self.refresh()
        with (
            repeating(lambda _: self._refresh_if_due(), REFRESH_SECONDS),
            repeating(lambda _: self._flush_if_due(), _POLL_SECONDS),
            repeating(lambda stop: compact(self._database, stop.is_set), COMPACT_SECONDS),
        ):
            try:
                yield
            finally:
                with suppress(*UNAVAILABLE):
                    self.flush()
                if lost := sum(each.batch.row_count for each in self._unwritten):
                    log.error("The database is unavailable, so %d predictions were not recorded.", lost)

    def refresh(self) -> None:
        """Reload which names are recorded. Calls take turns, so an old answer cannot replace a newer one."""
        with self._refresh_lock, self._database.read() as connection:
            self._settings = all_settings(connection)

    def setting_of(self, model: Served) -> RecordingSetting | None:
        return self._settings.get(model.name or "")

    async def add(self, setting: RecordingSetting, model: Served, answers: AnswersToRecord) -> None:
        """Buffer a request's answers. Call this before replying.

        Requests can make rows faster than the flushing thread, which shares the GIL, can encode them. So a
        request waits while that thread is behind, or answered rows would age in the buffer and overflow it.
        """
        while monotonic() > self._behind_at:
            await asyncio.sleep(0.01)
        rows, size, request = answers
        with self._buffer_lock:
            if self._pending_bytes + self._unwritten_bytes >= self._budget:
                self._metrics.count_dropped(setting.name, size)
                self._dropped_rows += size
                return
            if isinstance(rows, bytes):
                buffer = self._open.get((setting.id, model.id))
                if buffer is None or buffer.is_full or buffer.setting != setting:
                    buffer = self._open[setting.id, model.id] = self._new_buffer(setting, model, bytearray())
                buffer.rows += rows  # copied, since each orjson result holds kilobytes of spare room
                self._pending_bytes += len(rows)
            else:
                buffer = self._new_buffer(setting, model, rows)
                self._pending_bytes += rows.nbytes
            buffer.requests.append(request)
            buffer.sizes.append(size)

    def flush(self) -> None:
        """Write all that has been added. What cannot be written now is kept for the next call."""
        with self._flush_lock:
            with self._buffer_lock:
                buffers, self._buffers, self._open, self._pending_bytes = self._buffers, [], {}, 0
                dropped, self._dropped_rows = self._dropped_rows, 0
            if dropped:
                log.warning("The recording buffer is full, so %d predictions were not recorded.", dropped)
            self._due_at, self._behind_at = monotonic() + FLUSH_SECONDS, monotonic() + ENCODING_SECONDS
            try:
                for buffer in buffers:
                    self._encode(buffer)
            finally:
                self._behind_at = math.inf
            while self._unwritten:
                self._write_some()

    def _refresh_if_due(self) -> None:
        changes, now = self._database.changes.count, monotonic()
        if changes != self._changes_seen or now >= self._refresh_at:
            self.refresh()
            self._changes_seen, self._refresh_at = changes, now + _IDLE_REFRESH_SECONDS

    def _flush_if_due(self) -> None:
        if monotonic() >= self._due_at or self._pending_bytes > self._budget // 16:
            self.flush()

    def _new_buffer(
        self, setting: RecordingSetting, model: Served, rows: bytearray | pa.RecordBatch
    ) -> _Buffer:
        version = RecordedVersion.of(model, further_columns(model, setting))
        self._buffers.append(buffer := _Buffer(setting, version, rows))
        return buffer

    def _encode(self, buffer: _Buffer) -> None:
        try:
            unwritten = _UnwrittenBatch.of(buffer)
        except Exception:  # one buffer must not take the other models' rows with it
            log.exception("Some predictions could not be recorded.")
            self._metrics.count_dropped(buffer.setting.name, sum(buffer.sizes))
            return
        self._unwritten.append(unwritten)
        self._unwritten_bytes += len(unwritten.batch.data)

    def _write_some(self) -> None:
        some = in_one_transaction((each, len(each.batch.data)) for each in self._unwritten)
        self._read_receipts({each.setting.id for each in some if each.requests.any()})
        with self._database.write(quiet=True) as connection:
            # The lock keeps a recording from being stopped and erased between this query and the write.
            active = (
                sa.select(recordings.c.id).where(recordings.c.name.is_not(None)).order_by(recordings.c.id)
            )
            active = active.where(recordings.c.id.in_({each.setting.id for each in some}))
            for recording_id in connection.scalars(active.with_for_update(read=True, key_share=True)).all():
                self._write(connection, recording_id, [one for one in some if one.setting.id == recording_id])
        for each in some:
            self._stored_versions.add((each.setting.id, each.version.key))
            self._metrics.count_recorded(each.setting.name, each.stored_rows)
            self._unwritten_bytes -= len(self._unwritten.popleft().batch.data)

    def _read_receipts(self, with_keys: set[str]) -> None:
        """Read these recordings' receipts, which may be many, before the transaction takes any lock."""
        wanted = with_keys | {setting.id for setting in self._settings.values()}
        self._recent = {each: self._recent.get(each) or RecentRequests(each) for each in wanted}
        for recording_id in with_keys:
            with self._database.read() as connection:
                self._recent[recording_id].catch_up(connection)

    def _write(self, connection: Connection, recording_id: str, own: Sequence[_UnwrittenBatch]) -> None:
        requests = np.concatenate([each.requests for each in own])
        is_first_try = requests == 0
        if requests.any():
            lock(connection, f"receipts of {recording_id}")
            self._recent[recording_id].catch_up(connection)
            is_first_try = self._recent[recording_id].first_tries(requests)
        for number, version in sorted({each.version.key: each.version for each in own}.items()):
            if (recording_id, number) not in self._stored_versions:
                add_version(connection, recording_id, version)
        ends = np.cumsum([len(each.requests) for each in own])
        for each, marks in zip(own, np.split(is_first_try, ends[:-1]), strict=True):
            each.write(connection, marks)


OwnRecorder = Annotated[Recorder, app_state("recorder")]
