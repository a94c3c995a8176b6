"""Another system's probabilities are checked here, matched to their classes, and stacked as posteriors."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from oddsmith.classifier.readers.numbers import read_numbers
from oddsmith.classifier.recipe.rules import find_label
from oddsmith.classifier.table import Table, find_column
from oddsmith.engine.arrays import Floats, Ints
from oddsmith.errors import InvalidInputError, listed, quoted
from oddsmith.tabular.names import find_name
from oddsmith.tabular.schema import Column, normalise
from oddsmith.tabular.values.booleans import NEGATION
from oddsmith.tabular.values.numbers import number_label

# A row's probabilities may miss a sum of 1 by rounding to two decimals, but not by a lost column.
_ROUNDING_PER_CLASS, _MOST_ROUNDING = 0.005, 0.05
# Sums of float32 probabilities overshoot by about this.
_OVERSHOOT = 1e-6

_WORD = r"(?:p|pr|prob|probs|proba|probability|pred|posterior|score|confidence)"
_STARTS_A_WORD = r"(?<![^\W_])"
# In a column's name, a class may follow a match of the first pattern, or precede a match of the second.
_BEFORE_A_CLASS = re.compile(
    rf"{_STARTS_A_WORD}(?:{_WORD}(?:[ _]of)?(?:[ _.:-]|(?=\d)|\s?[(\[](?:[^=]*=+)?)|prob(?:a|ability)?)"
)
_AFTER_A_CLASS = re.compile(r"[ _.-](?:p|prob|probs|proba|probability)$")
_NEGATED = re.compile(rf"{_STARTS_A_WORD}{NEGATION}[ _-]$")
_LONGEST_NAME = 300


def read_probabilities(table: Table, column: Column) -> Floats:
    """Read a column of probabilities or percentages as numbers from 0 to 1, with NaN for a missing value."""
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
    """Map each class that the request's `probability` names to its column, spelling it as `known` does."""
    columns: dict[str, str] = {}
    for key, name in probability.items() if isinstance(probability, Mapping) else ():
        labels = [*known, *columns]
        label = key if (place := find_label(key, labels)) is None else labels[place]
        if label in columns:
            raise _invalid(f'"probability" names {quoted(label)} twice.')
        columns[label] = find_column(table, name, "probability").name
    strays, lacking = columns.keys() - known, [label for label in known if label not in columns]
    if strays and lacking:
        raise _invalid(
            f'"probability" names {listed(sorted(strays))}, which no row is, and has no column for '
            f"{listed(lacking)}. Spell the classes as the target does, or leave those rows out."
        )
    return columns


def class_named_by(name: str, classes: Sequence[str], table: Table) -> int | None:
    """Return the index of the class, of two, that a probability column is named after, or None.

    Such names are `repaid`, `p_repaid`, `P(repaid)` and `repaid_prob`. They may start with the prefix that
    batch scoring gave to the columns that it added.
    """
    labels = [each.name for each in table.columns if each.name.endswith("predicted_label")]
    prefixes = [each.removesuffix("predicted_label") for each in labels]
    name = name.removeprefix(max(filter(name.startswith, prefixes), key=len, default=""))
    # In names such as `0` and `score_0`, the number may as well count columns or models as name a class.
    if re.fullmatch(r"(score[ _]?)?\d+", name, re.IGNORECASE):
        return None
    if (label := find_name(name, classes)) is not None:
        return classes.index(label)
    key = normalise(re.sub(r"(?<=^p)(?=[A-Z])", "_", name))[-_LONGEST_NAME:]
    for found in _BEFORE_A_CLASS.finditer(key):
        rest = key[found.end() :]
        for spelling in (rest, rest.strip(" )]'\"")):
            if (place := find_label(spelling, classes)) is not None:
                return place
        if negation := re.match(f"{NEGATION}[ _-]", spelling):
            place = find_label(spelling[negation.end() :], classes)
            return None if place is None else 1 - place
    if found_after := _AFTER_A_CLASS.search(key):
        before = key[: found_after.start()]
        for start in (0, *(separator.end() for separator in re.finditer(r"[ _.]", before))):
            # In a name such as `model_1_prob`, the number may be a model's and no class.
            is_doubtful = start > 0 and before[start:].isdecimal()
            if not is_doubtful and (place := find_label(before[start:], classes)) is not None:
                return 1 - place if _NEGATED.search(before[:start]) else place
    return None


def as_posteriors(columns: Mapping[str, Floats], classes: Sequence[str], rows: Ints) -> Floats:
    """Stack each class's probabilities as (classes, rows), and check that each row's add up to 1.

    With two classes one column is enough. Otherwise a class with no column gets 0. `rows` has the row numbers
    for an error to cite.
    """
    posteriors = np.zeros((len(classes), len(rows)))
    for label, values in columns.items():
        posteriors[classes.index(label)] = values
    if len(columns) == 1 and len(classes) == 2:
        (label,) = columns
        posteriors[1 - classes.index(label)] = 1 - columns[label]
        return posteriors
    totals = posteriors.sum(axis=0)
    allowed = min(_ROUNDING_PER_CLASS * len(columns), _MOST_ROUNDING) + _OVERSHOOT
    if (astray := np.abs(totals - 1) > allowed).any():
        at = int(astray.argmax())
        raise _invalid(
            f"Row {rows[at] + 1}: the probabilities of {listed(columns)} add up to {totals[at]:.6g}, and not "
            "to 1. Give every class its column."
        )
    return posteriors


def _invalid(detail: str) -> InvalidInputError:
    return InvalidInputError("invalid_probability", detail)
