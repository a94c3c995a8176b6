"""This module reads the weights of the rows that an evaluation tests."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from oddsmith.classifier.readers.numbers import read_numbers
from oddsmith.classifier.table import Table
from oddsmith.classifier.task.checks import require_weights
from oddsmith.classifier.task.frequency_tables import observation_weight
from oddsmith.engine.arrays import Floats
from oddsmith.engine.metrics.experiment import Outcomes
from oddsmith.errors import InvalidInputError, advising, quoted
from oddsmith.tabular.names import find_name
from oddsmith.tabular.schema import Column
from oddsmith.tabular.type_inference.levels import has_no_type_yet

_OTHERWISE = 'To count each row once, send "weighted": false.'


def filled_column(table: Table, name: str | None) -> Column | None:
    """Return the table's column of this name, or None if it is absent or empty."""
    columns = {column.name: column for column in table.columns}
    found = None if name is None else find_name(name, columns)
    return None if found is None or has_no_type_yet(columns[found]) else columns[found]


def read_weights(
    outcomes: Outcomes, table: Table, column: Column, target: str, features: Sequence[Column]
) -> Outcomes:
    """Weight one test set's outcomes by a column. The `features` are what its predictions were made from."""
    if column.type != "number":
        raise InvalidInputError(
            "invalid_weights",
            f"The weights in {quoted(column.name)} are {column.type} cells, and not numbers. {_OTHERWISE}",
        )
    labels = np.full(sum(table.partition_sizes), -1, np.int32)
    labels[outcomes.rows] = outcomes.actual
    weights = np.where(labels < 0, 0, read_numbers(table, column))
    with advising(_OTHERWISE, ["invalid_cell"]):
        require_weights(weights, column)
    unit = observation_weight(table, labels, weights, features, {target, column.name})
    return with_weights(outcomes, weights, column, unit)


def with_weights(outcomes: Outcomes, weights: Floats, column: Column, unit: float | None) -> Outcomes:
    """Give each prediction its row's weight. In a table of counts, `unit` is that of one observation."""
    own = weights[outcomes.rows]
    if not own.any():
        raise InvalidInputError(
            "no_rows", f"Every row tested has weight 0 in {quoted(column.name)}. {_OTHERWISE}"
        )
    return replace(outcomes, weights=own, observations=None if unit is None else own / unit)
