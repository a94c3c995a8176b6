"""The job that makes a dataset of recorded predictions and their outcomes."""

import math
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

import pyarrow as pa
import sqlalchemy as sa

from oddsmith.datasets.building import DatasetBuilder
from oddsmith.datasets.writing import DatasetDraft
from oddsmith.db.recordings import SECONDS_A_DAY
from oddsmith.db.tables import recorded_batches as batches
from oddsmith.db.types import Now
from oddsmith.engine.progress import Progress
from oddsmith.errors import InvalidInputError, Notice
from oddsmith.jobs.attempt import Attempt, JobKind
from oddsmith.tabular.schema import Column
from oddsmith.tabular.values.arrays import PLAIN_TYPES, map_distinct
from oddsmith.tabular.values.cells import read_value
from oddsmith.traffic.batches import (
    OUTCOMES,
    RecordedVersion,
    StoredBatch,
    list_batches,
    read_batches,
    read_versions,
    timestamps_of,
)
from oddsmith.traffic.joining import OutcomeJoin
from oddsmith.traffic.layout import TrafficLayout
from oddsmith.traffic.ordering import merged_by_time
from oddsmith.traffic.recordings import find_setting, not_recording, require_setting
from oddsmith.traffic.schemas import TimeWindow, TrafficOrder


def draft_traffic(
    attempt: Attempt,
    name: str,
    window: TimeWindow,
    progress: Progress,
    *,
    labelled: bool | None = None,
    is_wanted: Callable[[RecordedVersion], bool] = lambda _: True,
) -> DatasetDraft:
    """Oldest first, and only of the versions that are wanted."""
    database = attempt.database
    with database.read() as connection:
        setting = require_setting(connection, name)
        oldest = connection.execute(sa.select(Now())).scalar_one() - setting.keep_days * SECONDS_A_DAY
    start = max(oldest, window.start.timestamp()) if window.start else oldest
    stop = window.before.timestamp() if window.before else math.inf
    kept = list_batches(database, (batches.c.recording_id == setting.id) & (batches.c.last_at >= oldest))
    versions = read_versions(database, setting.id)
    outcomes = [each for each in kept if each.version == OUTCOMES]
    in_window = [
        each for each in kept if each.version != OUTCOMES and each.last_at >= start and each.first_at < stop
    ]
    served = [each for each in in_window if is_wanted(versions[each.version])]
    if not served:
        raise _no_traffic(name, "were made by a version that has this model's features" if in_window else "")
    layout, total = (
        TrafficLayout({versions[each.version] for each in served}),
        sum(each.row_count for each in served),
    )
    with ExitStack() as files:
        join = OutcomeJoin(files, sum(each.row_count for each in outcomes))
        target = _add_outcomes(join, read_batches(database, outcomes), oldest, layout.target)
        columns, warnings = layout.columns(target)
        builder, done = DatasetBuilder(attempt, columns, total), 0
        parts = (
            (each.first_at, layout.cells(each.version, _between(rows, start, stop)))
            for each, rows in read_batches(database, served)
        )
        for cells, labels in join.labelled(merged_by_time(parts)):
            block = pa.table([*cells, _as_target(labels, target)], [""] * len(columns))
            if labelled is not None:
                block = block.filter(labels.is_valid() if labelled else labels.is_null())
            for batch in block.to_batches():
                builder.add(batch.columns)
            done += len(labels)
            progress(done / total)
    with database.read() as connection:
        if find_setting(connection, name) is None:  # and so some of its rows may have been erased
            raise not_recording(name)
    if not builder.row_count:
        raise _no_traffic(name, "" if not done else "have an outcome" if labelled else "lack an outcome")
    if left_out := sum(each.row_count for each in in_window) - total:
        message = f"{left_out:,} predictions were left out, as their versions lack features of this model."
        warnings.append(Notice("other_features", message))
    return builder.draft({"format": "traffic", "model": name}, warnings)


def _traffic(order: TrafficOrder, attempt: Attempt) -> None:
    request = order.request
    draft = draft_traffic(attempt, order.model, request, attempt.progress, labelled=request.labelled)
    draft.finish(attempt, request.name)


TRAFFIC = JobKind("traffic", TrafficOrder, _traffic)


def _no_traffic(name: str, lack: str) -> InvalidInputError:
    found = f"No recorded predictions of {name} {lack}" if lack else f"{name} has no recorded predictions"
    advice = (
        'in this span of time. One is stored within a second of its reply. Check "from" and "before" too.'
    )
    return InvalidInputError("no_rows", f"{found} {advice}")


def _between(rows: pa.RecordBatch, start: float, stop: float) -> pa.RecordBatch:
    times = rows["at"].to_numpy()
    is_within = (start <= times) & (times < stop)
    return rows if is_within.all() else rows.filter(is_within)


def _add_outcomes(
    join: OutcomeJoin, outcomes: Iterable[tuple[StoredBatch, pa.RecordBatch]], oldest: float, target: Column
) -> Column:
    """Gives the target, as a category if another version's labels are not of its type."""
    kept = ((batch.first_at, _between(rows, oldest, math.inf)) for batch, rows in outcomes)
    blocks = ((first_at, [rows["id"], timestamps_of(rows), rows["label"]]) for first_at, rows in kept)
    for ids, _, labels in merged_by_time(blocks):
        join.add_outcomes(ids, labels)
        try:
            _as_target(labels, target)
        except InvalidInputError:
            target = replace(target, type="category")
    return target


def _as_target(labels: pa.Array, target: Column) -> pa.Array:
    plain = Column(target.name, target.type)  # they were read on arrival, and are spelt our way
    return map_distinct(labels, partial(read_value, plain), PLAIN_TYPES[target.type], target.name, 0)
