"""Another system's probabilities, checked and laid out (classes, rows) as a model's own are."""

from collections.abc import Mapping, Sequence

import numpy as np

from oddsmith.classifier.readers.numbers import read_numbers
from oddsmith.classifier.recipe.rules import find_label
from oddsmith.classifier.table import Table
from oddsmith.classifier.task.targets import find_column
from oddsmith.engine.arrays import Floats, Ints
from oddsmith.errors import InvalidInputError, listed, quoted
from oddsmith.tabular.schema import Column
from oddsmith.tabular.values.numbers import number_label

# Enough for probabilities that were rounded to two decimals, and too little for a column that was forgotten.
_ROUNDING_A_CLASS, _MOST_ROUNDING = 0.005, 0.05
# Sums of float32 probabilities overshoot by about this.
_OVERSHOOT = 1e-6


def read_probabilities(table: Table, column: Column) -> Floats:
    """NaN where a cell is missing."""
    if column.type != "number":
        raise _invalid(f"The column {quoted(column.name)} holds {column.type} cells, and not only numbers.")
    values = read_numbers(table, column) / (100 if column.unit == "%" else 1)
    if (outside := (values < 0) | (values > 1 + _OVERSHOOT)).any():
        row = int(outside.argmax())
        raise _invalid(
            f"Row {row + 1}, column {quoted(column.name)}: {number_label(float(values[row]))} is no "
            'probability, which lies from 0 to 1. Send numbers on another scale as "score".'
        )
    return np.minimum(values, 1)


def class_columns(
    table: Table, probability: str | Mapping[str, str] | None, known: list[str]
) -> dict[str, str]:
    """Each class that `probability` names, as the rows spell it if they have it, to its column."""
    columns: dict[str, str] = {}
    for key, name in probability.items() if isinstance(probability, Mapping) else ():
        labels = [*known, *columns]
        label = key if (place := find_label(key, labels)) is None else labels[place]
        if label in columns:
            raise InvalidInputError("invalid_probability", f'"probability" names {quoted(label)} twice.')
        columns[label] = find_column(table, name, "probability").name
    strays, lacking = columns.keys() - known, [label for label in known if label not in columns]
    if strays and lacking:
        raise InvalidInputError(
            "invalid_probability",
            f'"probability" names {listed(sorted(strays))}, which no row is, and has no column for '
            f"{listed(lacking)}. Spell the classes as the target does, or leave those rows out.",
        )
    return columns


def as_posteriors(columns: Mapping[str, Floats], classes: Sequence[str], rows: Ints) -> Floats:
    """Of two classes, one column is enough. Else a class that has none gets 0. `rows` is for errors."""
    posteriors = np.zeros((len(classes), len(rows)))
    for label, values in columns.items():
        posteriors[classes.index(label)] = values
    if len(columns) == 1 and len(classes) == 2:
        (label,) = columns
        posteriors[1 - classes.index(label)] = 1 - columns[label]
        return posteriors
    totals = posteriors.sum(axis=0)
    allowed = min(_ROUNDING_A_CLASS * len(columns), _MOST_ROUNDING) + _OVERSHOOT
    if (astray := np.abs(totals - 1) > allowed).any():
        at = int(astray.argmax())
        raise _invalid(
            f"Row {rows[at] + 1}: the probabilities of {listed(columns)} add up to {totals[at]:.6g}, and not "
            "to 1. Give every class its column."
        )
    return posteriors


def _invalid(detail: str) -> InvalidInputError:
    return InvalidInputError("invalid_probability", detail)
