"""A dataset of some of another's rows and columns."""

from collections.abc import Sequence

import numpy as np

from oddsmith.classifier.task.targets import find_column
from oddsmith.engine.arrays import Bools
from oddsmith.errors import InvalidInputError
from oddsmith.service.datasets.building import DatasetBuilder, derived
from oddsmith.service.datasets.conditions import CellTest, tests_of
from oddsmith.service.datasets.schemas import SelectRequest
from oddsmith.service.datasets.storage import StoredDataset
from oddsmith.service.db.catalog import DATASETS
from oddsmith.service.jobs.attempt import Attempt, JobKind, RefPayload


def _select(payload: RefPayload[SelectRequest], attempt: Attempt) -> None:
    with attempt.database.read() as connection:
        entry = DATASETS.find(connection, payload.ref)
    source, request = StoredDataset.of(attempt.database, entry), payload.request
    named = (find_column(source, name, "columns") for name in request.columns or ())
    columns = list(dict.fromkeys(named)) or source.columns
    chosen = _chosen_rows(source, request)
    if not chosen.any():
        raise InvalidInputError(
            "no_rows",
            f"None of the {source.row_count:,} rows is selected, and a dataset needs at least one. "
            'Check "where", "fraction" and "invert".',
        )
    builder = DatasetBuilder(attempt, columns, int(chosen.sum()), source)
    for chunk, rows in enumerate(np.split(chosen, np.cumsum(source.chunk_sizes)[:-1])):
        builder.take(chunk, rows)
        attempt.progress((chunk + 1) / len(source.chunks))
    builder.draft(derived(entry.summary["read_as"], selected_from=source.id), []).finish(
        attempt, request.name
    )


SELECT = JobKind("select", _select, dataset="ref")


def _chosen_rows(source: StoredDataset, request: SelectRequest) -> Bools:
    tests: list[tuple[str, CellTest]] = []
    for name, condition in request.where.items():
        column = find_column(source, name, "where")
        tests += [(column.name, test) for test in tests_of(column, condition)]
    chosen = np.concatenate([_passing(source, chunk, tests) for chunk in range(len(source.chunks))])
    if request.fraction is not None:
        matching = int(chosen.sum())
        is_drawn = np.arange(matching) < round(request.fraction * matching)
        np.random.default_rng(request.seed).shuffle(is_drawn)
        chosen[chosen.copy()] = is_drawn
    return ~chosen if request.invert else chosen


def _passing(source: StoredDataset, chunk: int, tests: Sequence[tuple[str, CellTest]]) -> Bools:
    batch = source.load(chunk, [name for name, _ in tests])
    passing = np.ones(len(batch), bool)
    for (_, test), cells in zip(tests, batch.columns, strict=True):
        passing &= test(cells).fill_null(False).to_numpy(zero_copy_only=False)
    return passing
