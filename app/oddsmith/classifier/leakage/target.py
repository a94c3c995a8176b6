"""This module finds the columns that give the target away."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
import pyarrow as pa
from scipy import sparse

from oddsmith.classifier.readers.sparse import ValuedTokens
from oddsmith.classifier.readers.tokens import tokenise
from oddsmith.classifier.table import cells_in_rows
from oddsmith.classifier.task.hashing import cell_keys
from oddsmith.classifier.task.task import Task
from oddsmith.engine.arrays import Floats, Ints, order_with_ties_shuffled
from oddsmith.engine.cycles import CYCLES, HOUR, WEEKDAY
from oddsmith.errors import DataWarning, quoted
from oddsmith.tabular.column_types.registry import type_of
from oddsmith.tabular.conform import as_text
from oddsmith.tabular.schema import Column
from oddsmith.tabular.values.entries import Entries

_FEWEST_ROWS = 20
_SAMPLE_ROWS = 2000
_SAMPLE_TEXTS = 500
_MOST_LEAKS_NAMED = 10
# A column leaks if it leaves at most this share of the errors that guessing the commonest class makes.
_LEAKING_ERRORS = 0.03
# It also leaks if only one class fills it in, in at least this many rows and this share of that class.
_FEWEST_VALUES = 10
_FILLED_SHARE = 0.25


def leaking_columns(task: Task) -> list[DataWarning]:
    """Warn of each feature that alone nearly determines the target or one class, judging by a sample."""
    rows = _sample(task)
    if len(rows) < max(_FEWEST_ROWS, 5 * len(task.classes)):
        return []
    labels, columns = task.labels[rows], (*task.feature_columns, *task.candidate_dates)
    sample = cells_in_rows(task.table, [column.name for column in columns], rows)
    leaks = (_leak(task, column, sample[column.name], labels) for column in columns)
    return list(islice(filter(None, leaks), _MOST_LEAKS_NAMED))


def _leak(task: Task, column: Column, cells: pa.Array, labels: Ints) -> DataWarning | None:
    values = cell_keys(cells, column, column)
    keys = np.nan_to_num(values, nan=-np.inf)
    allowed = _LEAKING_ERRORS * (len(labels) - np.bincount(labels).max())
    family, is_only_tried = (task.recipe.families or {}).get(column.name), column in task.candidate_dates
    # In a table that is sorted by class the month gives it away too, but `auto` would not keep that month.
    cycles = (
        (WEEKDAY, HOUR) if is_only_tried else [CYCLES[each] for each in (family.cycles if family else ())]
    )
    telling = (
        each
        for each in cycles
        if allowed and _errors_alone(np.nan_to_num(each.places(values), nan=-1), labels, False) <= allowed
    )
    if cycle := next(telling, None):
        fault = f"all but determines {quoted(task.target.name)} by its {cycle.name} alone"
    elif is_only_tried:
        return None
    elif (
        column.type != "text"
        and allowed
        and _errors_alone(keys, labels, type_of(column).is_numeric) <= allowed
    ):
        fault = f"alone all but determines {quoted(task.target.name)}"
    elif (label := _only_class_filled_in(keys, labels)) is not None:
        fault = (
            f"{_describe_difference(keys, cells, column)} only for the class {quoted(task.classes[label])}"
        )
    elif (column.name in task.texts or column.type == "sparse") and (
        marker := _marking_word(cells, column, labels)
    ):
        fault = f"has {quoted(marker[0])} in the rows of the class {quoted(task.classes[marker[1]])} alone"
    else:
        return None
    advice = 'If it is not known at the time of predicting, put it in "exclude".'
    return DataWarning("possible_leak", f"Column {quoted(column.name)} {fault}. {advice}", column.name)


def _only_class_filled_in(keys: Floats, labels: Ints) -> int | None:
    """Return the only class for which the column is filled in, if there is such a class.

    The other classes' cells must then nearly all be one blank: missing, or a stand-in such as "none" or 0.
    """
    values, counts = np.unique(keys, return_counts=True)
    blank = values[counts.argmax()]
    # An ordinary category also has one common level among a few, so it needs twice the share.
    least_share = _FILLED_SHARE * (2 if len(values) <= _FEWEST_VALUES and blank > -np.inf else 1)
    sizes, filled = np.bincount(labels), np.bincount(labels[keys != blank], minlength=labels.max() + 1)
    label = int(filled.argmax())
    share, rest = filled[label] / sizes[label], len(labels) - sizes[label]
    is_common = filled[label] >= _FEWEST_VALUES and share >= least_share and share * rest >= _FEWEST_VALUES
    strays = filled.sum() - filled[label]
    return label if is_common and strays <= _LEAKING_ERRORS * min(filled[label], share * rest) else None


def _describe_difference(keys: Floats, cells: pa.Array, column: Column) -> str:
    """Say how some cells differ from the commonest one. A missing cell's key is minus infinity."""
    values, first_rows, counts = np.unique(keys, return_index=True, return_counts=True)
    usual = counts.argmax()
    if values[usual] == -np.inf:
        return "is filled in"
    if len(values) == 2 and values[0] == -np.inf:
        return "is missing"
    if not type_of(column).is_scalar:
        return "varies"
    (cell,) = as_text(cells.slice(first_rows[usual], 1), column, column, 0).to_pylist()
    return f"differs from {quoted(cell)}"


def _marking_word(cells: pa.Array, column: Column, labels: Ints) -> tuple[str, int] | None:
    """Find a word that is in nearly all of one class's rows and in no others. Return it and that class.

    Among many classes one may well have a word of its own, so such classes must hold a good share of rows.
    """
    some = np.random.default_rng(0).permutation(len(labels))[:_SAMPLE_TEXTS]
    cells, labels = cells.take(some), labels[some]
    tokens = (
        ValuedTokens.of(Entries.of(cells))
        if column.type == "sparse"
        else tokenise(as_text(cells, column, column, 0), "words", (1, 1))
    )
    sizes = np.bincount(labels)
    bag = tokens.counted(np.arange(len(tokens.strings)), len(tokens.strings))
    entries = np.ones(bag.counts.nnz), (labels[bag.entry_rows()], bag.counts.indices)
    rows_with = sparse.csr_array(entries, (len(sizes), len(tokens.strings))).tocoo()  # (classes, words)
    classes, words, own = rows_with.row, rows_with.col, rows_with.data
    errors = (sizes[classes] - own) + (rows_with.sum(axis=0)[words] - own)
    marks = np.flatnonzero((errors <= _LEAKING_ERRORS * own) & (own >= _FEWEST_VALUES))
    if sizes[np.unique(classes[marks])].sum() < _FILLED_SHARE * len(labels):
        return None
    return tokens.strings[words[marks[0]]].as_py(), int(classes[marks[0]])


def _sample(task: Task) -> Ints:
    """Take about equally many rows of each class. Take its first and last, to read few partitions."""
    each = max(_SAMPLE_ROWS // len(task.classes) // 2, 5)

    def ends() -> Iterator[Ints]:
        for label in range(len(task.classes)):
            rows = np.flatnonzero(task.labels == label)
            yield np.union1d(rows[:each], rows[-each:])

    return np.sort(np.concatenate(list(ends())))


def _errors_alone(values: Floats, labels: Ints, has_order: bool) -> float:
    """Estimate how many rows a classifier of this column alone would get wrong.

    Sort the rows by value, with ties shuffled, and count the changes of label. A column of distinct values
    does well only if neighbouring values share a label.
    """
    order = order_with_ties_shuffled(values)
    values, labels = values[order], labels[order]
    changes, steps = labels[1:] != labels[:-1], values[1:] != values[:-1]
    if not has_order:
        # A level met once says nothing, and codes have no order to lean on.
        alone = np.r_[True, steps] & np.r_[steps, True]
        return float((changes & ~steps).sum() + alone.sum()) / 2
    # Among many values, a change of label puts a whole value's rows in doubt, however often they were copied.
    distinct = 1 + steps.sum()
    rows_each = len(labels) / distinct if distinct > _FEWEST_ROWS else 1
    extra_changes = max((changes & steps).sum() - len(np.unique(labels)) + 1, 0)
    return float((changes & ~steps).sum() + extra_changes * rows_each) / 2
