"""A serving process's buffer of answers, and the threads that write it to the store."""

import logging
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Annotated, NamedTuple

import pyarrow as pa
import sqlalchemy as sa
from fastapi import Depends, Request

from oddsmith.db.background import repeating
from oddsmith.db.contents import in_one_transaction
from oddsmith.db.database import UNAVAILABLE, Database
from oddsmith.db.tables import recordings
from oddsmith.models.served import Served
from oddsmith.monitoring.metrics import ServiceMetrics
from oddsmith.traffic.answers import Answers, lines_of, row_count, to_batch
from oddsmith.traffic.batches import RecordedVersion, StoredBatch, add_batches, add_version
from oddsmith.traffic.compaction import compact
from oddsmith.traffic.recordings import RecordingSetting, all_settings

log = logging.getLogger(__name__)

REFRESH_SECONDS = 0.25
FLUSH_SECONDS = 0.9
COMPACT_SECONDS = 10

# Parsing more at a time would keep the requests waiting.
_PAGE_BYTES = 2**19


@dataclass
class _Pending:
    """One version's answers since the last flush."""

    setting: RecordingSetting
    version: RecordedVersion
    batches: list[pa.RecordBatch] = field(default_factory=list)
    pages: list[bytearray] = field(default_factory=list)

    def add(self, answers: Answers) -> int:
        """Gives the bytes that they take. JSON is copied, since orjson leaves kilobytes spare behind each."""
        if not isinstance(answers, bytes):
            self.batches.append(answers)
            return int(answers.nbytes)
        if not self.pages or len(self.pages[-1]) > _PAGE_BYTES:
            self.pages.append(bytearray())
        self.pages[-1] += answers
        return len(answers)

    def stored(self, answers: bytearray | pa.RecordBatch) -> StoredBatch:
        rows = to_batch(self.version, lines_of(answers)) if isinstance(answers, bytearray) else answers
        return StoredBatch.of(self.setting.id, self.version.version, rows)


class _Unwritten(NamedTuple):
    setting: RecordingSetting
    version: RecordedVersion
    batch: StoredBatch


class Recorder:
    """A request never waits for the database here. Once `budget` bytes are waiting, more are dropped."""

    def __init__(self, database: Database, budget: int, metrics: ServiceMetrics) -> None:
        self._settings: dict[str, RecordingSetting] = {}
        self._database, self._budget, self._metrics = database, budget, metrics
        self._pending: dict[tuple[str, str], _Pending] = {}
        self._unwritten: deque[_Unwritten] = deque()
        self._pending_bytes = self._unwritten_bytes = 0
        self._was_up = False
        self._described: set[tuple[str, int]] = set()
        self._adding, self._flushing, self._refreshing = threading.Lock(), threading.Lock(), threading.Lock()

    @contextmanager
    def running(self) -> Iterator[None]:
        with suppress(*UNAVAILABLE):
            self.refresh()
        with (
            repeating(lambda _: self.refresh(), REFRESH_SECONDS),
            repeating(lambda _: self.flush(), FLUSH_SECONDS),
            repeating(self._compact, COMPACT_SECONDS),
        ):
            try:
                yield
            finally:
                with suppress(*UNAVAILABLE):
                    self.flush()

    def refresh(self) -> None:
        """One at a time, lest an answer from before a change overtake one from after it."""
        with self._refreshing, self._database.read() as connection:
            self._settings = all_settings(connection)

    def setting_of(self, model: Served) -> RecordingSetting | None:
        return self._settings.get(model.name or "")

    def add(self, setting: RecordingSetting, model: Served, answers: Answers) -> None:
        if self._pending_bytes + self._unwritten_bytes >= self._budget:
            self._metrics.count_dropped(setting.name, row_count(answers))
            return
        with self._adding:
            if (pending := self._pending.get((setting.id, model.id))) is None:
                pending = self._pending[setting.id, model.id] = _Pending(setting, RecordedVersion.of(model))
            self._pending_bytes += pending.add(answers)

    def flush(self) -> None:
        """Writes all that has been added. What cannot be written now is kept for the next call."""
        with self._flushing:
            with self._adding:
                taken, self._pending, self._pending_bytes = self._pending, {}, 0
            for pending in taken.values():
                for answers in (*pending.batches, *pending.pages):
                    self._queue(pending, answers)
            while self._unwritten:
                self._write_some()

    def _compact(self, stop: threading.Event) -> None:
        """After an outage it waits a round, since a write that is retried must find its batches unmerged."""
        was_up, self._was_up = self._was_up, False
        if was_up:
            compact(self._database, stop.is_set)
        self.refresh()
        self._was_up = True

    def _queue(self, pending: _Pending, answers: bytearray | pa.RecordBatch) -> None:
        try:
            batch = pending.stored(answers)
        except Exception:  # one page must not take the other models' rows with it
            log.exception("Some predictions could not be recorded.")
            self._metrics.count_dropped(pending.setting.name, row_count(answers))
            return
        self._unwritten.append(_Unwritten(pending.setting, pending.version, batch))
        self._unwritten_bytes += len(batch.data)

    def _write_some(self) -> None:
        some = in_one_transaction((each, len(each.batch.data)) for each in self._unwritten)
        with self._database.write(quiet=True) as connection:
            # The lock keeps a recording from being stopped and erased between this look and the write.
            on = sa.select(recordings.c.id).where(recordings.c.name.is_not(None)).order_by(recordings.c.id)
            on = on.where(recordings.c.id.in_({each.setting.id for each in some}))
            still_on = set(connection.scalars(on.with_for_update(read=True, key_share=True)))
            wanted = [each for each in some if each.setting.id in still_on]
            versions = {(each.setting.id, each.version.version): each.version for each in wanted}
            for key in sorted(versions.keys() - self._described):
                add_version(connection, key[0], versions[key])
            if wanted:
                add_batches(connection, [each.batch for each in wanted])
        self._described.update(versions)
        for each in wanted:
            self._metrics.count_recorded(each.setting.name, each.batch.row_count)
        for _ in some:
            self._unwritten_bytes -= len(self._unwritten.popleft().batch.data)


async def _recorder(request: Request) -> Recorder:
    recorder: Recorder = request.app.state.recorder
    return recorder


OwnRecorder = Annotated[Recorder, Depends(_recorder)]
