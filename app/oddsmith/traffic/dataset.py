"""The job that makes a dataset of recorded predictions and their outcomes."""

from collections.abc import Collection, Iterable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

import pyarrow as pa

from oddsmith.datasets.building import DatasetBuilder
from oddsmith.datasets.writing import DatasetDraft
from oddsmith.db.catalog import WriteConflictError
from oddsmith.engine.progress import Progress
from oddsmith.errors import InvalidInputError, Notice, TooLargeError
from oddsmith.jobs.attempt import Attempt, JobKind
from oddsmith.jobs.queue import Subject
from oddsmith.tabular.options import Limits
from oddsmith.tabular.schema import Column, row_width
from oddsmith.tabular.values.arrays import PLAIN_TYPES, map_distinct
from oddsmith.tabular.values.cells import read_value
from oddsmith.traffic.joining import OutcomeJoin
from oddsmith.traffic.layout import TrafficLayout
from oddsmith.traffic.recordings import require_setting
from oddsmith.traffic.roles import training_columns
from oddsmith.traffic.schemas import TimeWindow, TrafficOrder
from oddsmith.traffic.snapshot import Snapshot


def draft_traffic(
    attempt: Attempt,
    name: str,
    window: TimeWindow,
    progress: Progress,
    *,
    labelled: bool | None = None,
    to_score: Collection[Column] | None = None,
) -> DatasetDraft:
    """Oldest first. With features `to_score` anew, only the versions that kept them, and no posteriors."""
    whole = Snapshot.take(attempt.database, name, window)
    snapshot = whole if to_score is None else whole.having(to_score)
    if not snapshot.served:
        raise _no_traffic(
            name, "were made by a version that has this model's features" if whole.served else ""
        )
    versions = [snapshot.versions[number] for number in {each.version for each in snapshot.served}]
    layout = TrafficLayout(
        versions, training_columns(attempt.database, name), with_posteriors=to_score is None
    )
    with ExitStack() as files:
        join = OutcomeJoin(files, sum(each.row_count for each in snapshot.outcomes))
        target = _add_outcomes(join, snapshot.outcome_blocks(attempt.database), layout.target)
        columns, warnings = layout.columns(target)
        if labelled is None:
            _limit_cells(snapshot.row_count, row_width(columns))
        builder, done = DatasetBuilder(attempt, columns, snapshot.row_count), 0
        for cells, labels in join.labelled(snapshot.prediction_blocks(attempt.database, layout)):
            block = pa.record_batch([*cells, _as_target(labels, target)], [""] * len(columns))
            if labelled is not None:
                block = block.filter(labels.is_valid() if labelled else labels.is_null())
            _limit_cells(builder.row_count + len(block), row_width(columns))
            builder.add(block.columns)
            done += len(labels)
            progress(done / snapshot.row_count)
    with attempt.database.read() as connection:
        if require_setting(connection, name).id != snapshot.setting.id:  # its rows are being erased
            raise WriteConflictError
    if not builder.row_count:
        raise _no_traffic(name, "" if not done else "have an outcome" if labelled else "lack an outcome")
    if left_out := whole.row_count - snapshot.row_count:
        message = f"{left_out:,} predictions were left out, as their versions lack features of this model."
        warnings.append(Notice("other_features", message))
    return builder.draft({"format": "traffic", "model": name}, warnings)


def _traffic(order: TrafficOrder, attempt: Attempt) -> None:
    request = order.request
    draft = draft_traffic(attempt, order.model, request, attempt.progress, labelled=request.labelled)
    draft.finish(attempt, request.name)


def _subject(order: TrafficOrder) -> Subject:
    return Subject(model=order.model)


TRAFFIC = JobKind("traffic", TrafficOrder, _traffic, _subject)


def _no_traffic(name: str, lack: str) -> InvalidInputError:
    found = f"No recorded predictions of {name} {lack}" if lack else f"{name} has no recorded predictions"
    advice = (
        'in this span of time. One is stored within a second of its reply. Check "from" and "before" too.'
    )
    return InvalidInputError("no_rows", f"{found} {advice}")


def _limit_cells(rows: int, columns: int) -> None:
    if rows * columns > (most := Limits().max_cells):
        detail = (
            f'The traffic has more than the limit of {most:,} cells. Take a part, with "from" and "before".'
        )
        raise TooLargeError("too_many_cells", detail)


def _add_outcomes(join: OutcomeJoin, outcomes: Iterable[list[pa.Array]], target: Column) -> Column:
    """Gives the target, as a category if another version's labels are not of its type."""
    for ids, _, labels in outcomes:
        join.add_outcomes(ids, labels)
        try:
            _as_target(labels, target)
        except InvalidInputError:
            target = replace(target, type="category")
    return target


def _as_target(labels: pa.Array, target: Column) -> pa.Array:
    plain = Column(target.name, target.type)  # they were read on arrival, and are spelt our way
    return map_distinct(labels, partial(read_value, plain), PLAIN_TYPES[target.type], target.name, 0)
