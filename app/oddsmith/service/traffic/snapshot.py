"""This module reads a recording in time order and bounded memory, while it is written, merged and erased."""

import math
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from time import sleep
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from oddsmith.service.db.database import Database
from oddsmith.service.db.recordings import SECONDS_A_DAY
from oddsmith.service.db.tables import Now
from oddsmith.service.db.tables import recorded_batches as batches
from oddsmith.service.traffic.batches import (
    LONGEST_ID,
    OUTCOMES,
    RecordedVersion,
    StoredBatch,
    cut_cells,
    list_batches,
    longest_label,
    read_batches,
    read_versions,
    timestamps_of,
)
from oddsmith.service.traffic.layout import TrafficLayout
from oddsmith.service.traffic.recordings import RecordingSetting, require_setting
from oddsmith.service.traffic.schemas import TimeWindow
from oddsmith.tabular.schema import Column

# A process may buffer its answers for this long before it stores them.
SETTLING_SECONDS = 2
BLOCK_ROWS = 100_000
_BLOCK_BYTES = 16 * 2**20


@dataclass(frozen=True)
class RecordingSnapshot:
    """A RecordingSnapshot lists the batches that a recording had at one moment.

    Only the rows from `start` up to `stop` are wanted. `served` lists the batches that have such rows, and
    `predictions` lists all the batches of predictions, whatever their time and version.
    """

    setting: RecordingSetting
    versions: dict[int, RecordedVersion]
    predictions: list[StoredBatch]
    served: list[StoredBatch]
    outcomes: list[StoredBatch]
    oldest_kept: float
    start: float
    stop: float

    @classmethod
    def take(cls, database: Database, name: str, window: TimeWindow) -> Self:
        """List a recording's batches. If the window ends about now, first wait for its buffered rows."""
        with database.read() as connection:
            setting = require_setting(connection, name)
            now = connection.execute(sa.select(Now())).scalar_one()
        oldest = now - setting.keep_days * SECONDS_A_DAY
        start = max(oldest, window.start.timestamp()) if window.start else oldest
        stop = window.before.timestamp() if window.before else math.inf
        if abs(now - stop) < SETTLING_SECONDS:
            sleep(stop + SETTLING_SECONDS - now)
        kept = list_batches(database, (batches.c.recording_id == setting.id) & (batches.c.last_at >= oldest))
        outcomes = [each for each in kept if each.version == OUTCOMES]
        predictions = [each for each in kept if each.version != OUTCOMES]
        served = [each for each in predictions if each.last_at >= start and each.first_at < stop]
        versions = read_versions(database, setting.id)
        return cls(setting, versions, predictions, served, outcomes, oldest, start, stop)

    @property
    def row_count(self) -> int:
        """Count the rows of the `served` batches, which may include a few from outside the window."""
        return sum(each.row_count for each in self.served)

    def having(self, features: Collection[Column]) -> Self:
        """Narrow `served` to the versions that kept these features."""
        able = {number for number, version in self.versions.items() if version.has(features)}
        return replace(self, served=[each for each in self.served if each.version in able])

    def prediction_blocks(self, database: Database, layout: TrafficLayout) -> Iterator[list[pa.Array]]:
        """Yield the window's predictions as blocks of columns in time order, with overlong cells cut."""

        def cells(version: RecordedVersion, rows: pa.RecordBatch) -> list[pa.Array]:
            rows, _ = version.within_limits(rows_between(rows, self.start, self.stop))
            return layout.cells(version, rows)

        return merged_by_time(
            (batch.first_at, cells(self.versions[batch.version], rows))
            for batch, rows in read_batches(database, self.served)
        )

    def other_ids(self, database: Database) -> Iterator[pa.Array]:
        """Yield the ids of the predictions that are left out, so that their outcomes are not unmatched."""
        if any(each.last_at >= self.start for each in self.outcomes):
            whole = {
                each.id for each in self.served if self.start <= each.first_at and each.last_at < self.stop
            }
            for _, rows in read_batches(
                database, [each for each in self.predictions if each.id not in whole]
            ):
                yield _detached(cut_cells(rows["id"], LONGEST_ID))

    def outcome_blocks(self, database: Database) -> Iterator[list[pa.Array]]:
        """Yield the outcomes' ids and labels, and whether each has come since the window's start."""
        limit = longest_label(label for each in self.versions.values() for label in each.classes)

        def cells(rows: pa.RecordBatch) -> list[pa.Array]:
            ids, labels = cut_cells(rows["id"], LONGEST_ID), cut_cells(rows["label"], limit)
            return [ids, timestamps_of(rows), labels, pc.greater_equal(rows["at"], self.start)]

        kept = (
            (batch.first_at, cells(rows_between(rows, self.oldest_kept, math.inf)))
            for batch, rows in read_batches(database, self.outcomes)
        )
        return ([ids, labels, is_recent] for ids, _, labels, is_recent in merged_by_time(kept))


def rows_between(rows: pa.RecordBatch, start: float, stop: float) -> pa.RecordBatch:
    times = rows["at"].to_numpy()
    is_within = (start <= times) & (times < stop)
    return rows if is_within.all() else rows.filter(is_within)


def _detached(cells: pa.Array) -> pa.Array:
    """Copy an array, so that holding it does not keep its whole batch in memory."""
    return pa.concat_arrays([cells])


def merged_by_time(parts: Iterable[tuple[float, list[pa.Array]]]) -> Iterator[list[pa.Array]]:
    """Merge blocks that overlap in time into blocks whose rows are in time order.

    Each part is a block's first time and its arrays, of which the second holds the times. Parts must come in
    the order of their first times, so every held row from before the next part's can be yielded.
    """
    held: list[pa.RecordBatch] = []
    rows = size = 0
    for first_at, cells in chain(parts, [(math.inf, [])]):
        if held and (rows >= BLOCK_ROWS or size >= _BLOCK_BYTES or not cells):
            merged = pa.concat_batches(held)
            times = merged.column(1).cast(pa.int64()).to_numpy()
            order = np.argsort(times, kind="stable")
            ready = int(np.count_nonzero(times < first_at * 1e6))
            if ready:
                yield merged.take(order[:ready]).columns
            held, rows, size = [merged.take(order[ready:])], 0, 0
        if cells:
            held.append(pa.RecordBatch.from_arrays([*map(_detached, cells)], [""] * len(cells)))
            rows, size = rows + len(held[-1]), size + held[-1].get_total_buffer_size()
