"""This module counts a recording's predictions by day, those that have an outcome, and those that expire."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from datetime import UTC, date, datetime
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from oddsmith.service.db.database import Database
from oddsmith.service.db.recordings import SECONDS_A_DAY
from oddsmith.service.traffic.batches import LONGEST_ID, StoredBatch, cut_cells, read_batches
from oddsmith.service.traffic.joining import Arrays, OutcomeJoin
from oddsmith.service.traffic.recordings import RecordingSetting
from oddsmith.service.traffic.schemas import TimeWindow
from oddsmith.service.traffic.snapshot import RecordingSnapshot, rows_between

# Matching reads every row, and a page should not wait for more than these.
_MOST_ROWS_MATCHED = 2_000_000


class TrafficCounts(NamedTuple):
    """TrafficCounts has a recording's predictions by their day in UTC, and how its outcomes match them."""

    setting: RecordingSetting
    predictions: Counter[date]
    outcomes: int
    """`outcomes` counts all that were sent, including those that match nothing or were sent again."""
    labelled: Counter[date] | None = None
    """`labelled` counts the predictions that have an outcome. It is None if they are too many to match."""
    unmatched: int = 0
    unmatched_example: str = ""


def count_traffic(database: Database, name: str) -> TrafficCounts:
    snapshot, predictions = RecordingSnapshot.take(database, name, TimeWindow()), Counter[date]()
    outcomes = sum(each.row_count for each in snapshot.outcomes)
    if snapshot.row_count + outcomes > _MOST_ROWS_MATCHED:
        for each in snapshot.served:
            predictions[_day(each.first_at)] += each.row_count
        return TrafficCounts(snapshot.setting, predictions, outcomes)

    def blocks() -> Iterator[Arrays]:
        for _, rows in read_batches(database, snapshot.served):
            kept = rows_between(rows, snapshot.start, math.inf)
            yield [cut_cells(kept["id"], LONGEST_ID), kept["at"]]

    labelled = Counter[date]()
    with ExitStack() as files:
        join = OutcomeJoin(files, snapshot.outcome_blocks(database))
        for (_, times), labels in join.labelled(blocks()):
            predictions += _by_day(times)
            labelled += _by_day(times.filter(labels.is_valid()))
    return TrafficCounts(
        snapshot.setting, predictions, outcomes, labelled, join.unmatched, join.unmatched_example
    )


def count_expiring(database: Database, name: str, keep_days: float) -> tuple[int, int]:
    """Count the predictions and the outcomes that a recording would lose if it kept only so many days."""
    snapshot = RecordingSnapshot.take(database, name, TimeWindow())
    start = snapshot.oldest_kept
    stop = start + (snapshot.setting.keep_days - keep_days) * SECONDS_A_DAY

    def count(batches: Iterable[StoredBatch]) -> int:
        touched = [each for each in batches if each.first_at < stop and start < stop]
        cut = [each for each in touched if each.first_at < start or each.last_at >= stop]
        whole = sum(each.row_count for each in touched) - sum(each.row_count for each in cut)
        return whole + sum(len(rows_between(rows, start, stop)) for _, rows in read_batches(database, cut))

    return count(snapshot.predictions), count(snapshot.outcomes)


def _by_day(times: pa.Array) -> Counter[date]:
    days, counts = np.unique(times.to_numpy() // SECONDS_A_DAY, return_counts=True)
    return Counter({_day(day * SECONDS_A_DAY): int(count) for day, count in zip(days, counts, strict=True)})


def _day(seconds: float) -> date:
    return datetime.fromtimestamp(seconds, UTC).date()
