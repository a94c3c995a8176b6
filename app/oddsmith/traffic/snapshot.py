"""Reading a recording while it is written to, merged and erased."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Self

import pyarrow as pa
import sqlalchemy as sa

from oddsmith.db.database import Database
from oddsmith.db.recordings import SECONDS_A_DAY
from oddsmith.db.tables import recorded_batches as batches
from oddsmith.db.types import Now
from oddsmith.tabular.schema import Column
from oddsmith.traffic.batches import (
    OUTCOMES,
    RecordedVersion,
    StoredBatch,
    list_batches,
    read_batches,
    read_versions,
    timestamps_of,
)
from oddsmith.traffic.layout import TrafficLayout
from oddsmith.traffic.ordering import merged_by_time
from oddsmith.traffic.recordings import RecordingSetting, require_setting
from oddsmith.traffic.schemas import TimeWindow


@dataclass(frozen=True)
class Snapshot:
    """The batches that a recording had at one moment. Only rows from `start` up to `stop` are wanted."""

    setting: RecordingSetting
    versions: dict[int, RecordedVersion]
    served: list[StoredBatch]
    outcomes: list[StoredBatch]
    oldest_kept: float
    start: float
    stop: float

    @classmethod
    def take(cls, database: Database, name: str, window: TimeWindow) -> Self:
        with database.read() as connection:
            setting = require_setting(connection, name)
            oldest = connection.execute(sa.select(Now())).scalar_one() - setting.keep_days * SECONDS_A_DAY
        start = max(oldest, window.start.timestamp()) if window.start else oldest
        stop = window.before.timestamp() if window.before else math.inf
        kept = list_batches(database, (batches.c.recording_id == setting.id) & (batches.c.last_at >= oldest))
        outcomes = [each for each in kept if each.version == OUTCOMES]
        served = [
            each
            for each in kept
            if each.version != OUTCOMES and each.last_at >= start and each.first_at < stop
        ]
        return cls(setting, read_versions(database, setting.id), served, outcomes, oldest, start, stop)

    @property
    def row_count(self) -> int:
        """It may count a few beyond the ends."""
        return sum(each.row_count for each in self.served)

    def having(self, features: Collection[Column]) -> Self:
        """Only the versions that kept these."""
        able = {number for number, version in self.versions.items() if version.has(features)}
        return replace(self, served=[each for each in self.served if each.version in able])

    def prediction_blocks(self, database: Database, layout: TrafficLayout) -> Iterator[list[pa.Array]]:
        return merged_by_time(
            (batch.first_at, layout.cells(batch.version, _between(rows, self.start, self.stop)))
            for batch, rows in read_batches(database, self.served)
        )

    def outcome_blocks(self, database: Database) -> Iterator[list[pa.Array]]:
        """Blocks of the outcomes' ids, times and labels."""
        kept = (
            (batch, _between(rows, self.oldest_kept, math.inf))
            for batch, rows in read_batches(database, self.outcomes)
        )
        return merged_by_time(
            (batch.first_at, [rows["id"], timestamps_of(rows), rows["label"]]) for batch, rows in kept
        )


def _between(rows: pa.RecordBatch, start: float, stop: float) -> pa.RecordBatch:
    times = rows["at"].to_numpy()
    is_within = (start <= times) & (times < stop)
    return rows if is_within.all() else rows.filter(is_within)
