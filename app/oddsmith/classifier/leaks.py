"""Signs that an evaluation is too good to be true."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from oddsmith.classifier.targets import MAX_CLASSES
from oddsmith.classifier.task import Task
from oddsmith.engine.arrays import Floats, Ints
from oddsmith.engine.examples import membership, tested_cells
from oddsmith.engine.resampling import Round
from oddsmith.errors import Notice, quoted

_FEWEST_ROWS = 20
_SAMPLE_ROWS = 2000
_MOST_LEAKS_NAMED = 10
_LABEL_BITS = MAX_CLASSES.bit_length()
# A column leaks if it leaves at most this share of the errors that guessing the commonest class makes.
_LEAKING_ERRORS = 0.03


def leaking_columns(task: Task) -> list[Notice]:
    """The features that alone all but determine the target, judged on a sample."""
    columns = [column.name for column in task.features if column.type != "text"]
    rows = _sample(task)
    if len(rows) < max(_FEWEST_ROWS, 5 * len(task.classes)) or not columns:
        return []
    starts = np.cumsum([0, *task.table.partition_sizes])
    owners = np.searchsorted(starts, rows, side="right") - 1
    used = np.unique(owners).tolist()
    own_rows = [rows[owners == partition] - starts[partition] for partition in used]
    sample = pa.Table.from_batches(task.table.read(columns).select(used).map(pa.RecordBatch.take, own_rows))
    labels = task.labels[rows]
    allowed = _LEAKING_ERRORS * (len(labels) - np.bincount(labels).max())
    leaks = (name for name in columns if allowed and _errors_alone(sample[name], labels) <= allowed)
    return [
        Notice(
            "possible_leak",
            f"Column {quoted(name)} alone all but determines {quoted(task.target.name)}. If it is not known "
            'at the time of predicting, put it in "exclude".',
            name,
        )
        for name, _ in zip(leaks, range(_MOST_LEAKS_NAMED), strict=False)
    ]


def _sample(task: Task) -> Ints:
    """About as many rows of each class: its first ones, and its last, so that few partitions are read."""
    each = max(_SAMPLE_ROWS // len(task.classes) // 2, 5)

    def ends() -> Iterator[Ints]:
        for label in range(len(task.classes)):
            rows = np.flatnonzero(task.labels == label)
            yield np.union1d(rows[:each], rows[-each:])

    return np.sort(np.concatenate(list(ends())))


def _errors_alone(column: pa.ChunkedArray, labels: Ints) -> float:
    """How often the label changes from one row to the next in the column's order, beyond what classes must.

    Rows with equal values are shuffled, so a level that mixes classes changes often, and a column
    of distinct values gains nothing by them: its neighbours must agree too.
    """
    is_category = pa.types.is_dictionary(column.type)
    if is_category:
        values: Floats = (
            column.cast(pa.string()).combine_chunks().dictionary_encode().indices.fill_null(-1).to_numpy()
        )
    else:
        values = np.nan_to_num(column.to_numpy().astype(np.float64), nan=-np.inf)
    shuffled = np.random.default_rng(0).permutation(len(labels))
    order = shuffled[np.argsort(values[shuffled], kind="stable")]
    values, labels = values[order], labels[order]
    changes, steps = labels[1:] != labels[:-1], values[1:] != values[:-1]
    if is_category:
        # A level met once says nothing, and codes have no order to lean on.
        alone = np.r_[True, steps] & np.r_[steps, True]
        return float((changes & ~steps).sum() + alone.sum()) / 2
    # Among many values, a change of label puts a whole value's rows in doubt, however often they were copied.
    distinct = 1 + steps.sum()
    rows_each = len(labels) / distinct if distinct > _FEWEST_ROWS else 1
    extra_changes = max((changes & steps).sum() - len(np.unique(labels)) + 1, 0)
    return float((changes & ~steps).sum() + extra_changes * rows_each) / 2


def duplicates_across_splits(fingerprints: Ints, plan: Round | None, labels: Ints) -> list[Notice]:
    """With no plan, each row is tested against all the others."""
    cells = labels if plan is None else plan.cells
    used = cells >= 0
    # The label goes in the lowest bits, so that one sort brings equal features together, label by label.
    prints, cells = (fingerprints << _LABEL_BITS | labels)[used], cells[used]
    ordered = np.sort(prints)
    changes = ordered[1:] ^ ordered[:-1]
    repeats = ordered[1:][changes == 0]
    repeated = np.unique(repeats)
    # Rows that are alike by chance often differ in label, or are of only a few kinds. Copies are neither.
    conflicts = np.count_nonzero(changes >> _LABEL_BITS == 0) - len(repeats)
    if 10 * conflicts >= len(repeated) or len(prints) - len(repeats) < _FEWEST_ROWS:
        return []
    crossing, tested = len(repeats) + len(repeated), len(prints)
    if plan is not None:
        suspects = np.isin(prints, repeated)
        kinds, cells = repeated.searchsorted(prints[suspects]), cells[suspects]
        crossing, tested = 0, int(plan.cell_sizes()[tested_cells(plan)].sum())
        for split, trains in zip(plan.splits, membership(plan), strict=True):
            is_trained_on = np.bincount(kinds[trains[cells]], minlength=len(repeated)) > 0
            crossing += int(np.count_nonzero(is_trained_on[kinds[cells == split.test]]))
    if crossing < max(0.02 * tested, 1):
        return []
    message = (
        f"{crossing:,} of {tested:,} test rows have a duplicate, with the same features and "
        "label, among their "
        'training rows. If these are copies, the results are too good: remove them, or set "group_column".'
    )
    return [Notice("duplicate_rows", message)]
