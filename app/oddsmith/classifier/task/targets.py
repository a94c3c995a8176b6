"""This module reads a target column as class labels, which are always text whatever the cells' type."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import Literal

import numpy as np
import pyarrow as pa

from oddsmith.classifier.readers.base import read_partitions
from oddsmith.classifier.recipe.rules import find_label
from oddsmith.classifier.table import Table, find_column
from oddsmith.engine.arrays import Bools, Floats, Ints
from oddsmith.errors import InvalidInputError, listed, quoted
from oddsmith.tabular.conform import as_levels
from oddsmith.tabular.options import option_text
from oddsmith.tabular.schema import Column
from oddsmith.tabular.values.booleans import affirmative
from oddsmith.tabular.values.cells import level_key, sorted_levels
from oddsmith.tabular.values.level_index import LevelIndex
from oddsmith.tabular.values.missing import says_unknown

LabelType = Literal["text", "number", "boolean"]

MAX_CLASSES = 1000

# JSON, Python, numpy and Postgres write a list so. "[deleted]" is a label, and so is "[0, 10]".
_LIST = re.compile(r"""\[\s*(?:["'].*["']|[-\d][-\d.,\s]*)?\s*\]|\{[^{}:,]+,[^{}:]*\}""", re.DOTALL)
_INTERVAL = re.compile(r"\[-?[\d.]+, ?-?[\d.]+\]")
# A code such as 007, or one too long for an integer column, would not come back as it was spelt.
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,17})(?:\.[0-9]+)?(?:e[+-]?[0-9]{1,2})?")


@dataclass(frozen=True)
class Labels:
    """Labels are a column's classes. `codes` has each row's index into them, or -1 for a missing value."""

    column: Column
    classes: list[str]
    codes: Ints

    def only(self, classes: Bools) -> "Labels":
        """Keep the marked classes, and treat the cells of the others as missing."""
        if classes.all():
            return self
        renumbering = np.append(np.where(classes, classes.cumsum() - 1, -1), -1).astype(self.codes.dtype)
        return Labels(self.column, list(compress(self.classes, classes)), renumbering[self.codes])


def read_labels(
    table: Table,
    name: str,
    known: Sequence[str] = (),
    read_as: Column | None = None,
    most: int | None = MAX_CLASSES,
) -> Labels:
    """Read a column as class labels.

    The `known` classes come first, and the others follow in sorted order. `read_as` is a model's own target,
    by whose rules the cells are then read.
    """
    stored = find_column(table, name, "target")
    column = read_as or stored
    is_own_target = most is not None and not known
    if is_own_target:
        _refuse_lost_classes(stored)
    index, numbers = LevelIndex(known, case_sensitive=column.case_sensitive), dict[str, int]()
    classes, parts = list(known), []
    for levels, indices in read_partitions(
        table, [stored], partial(_levels_and_indices, stored, column, known)
    ):
        if is_own_target:
            _refuse_lists(stored, levels)
        own = []
        for level in levels:
            code = index.find(level) if known else None
            own.append(numbers.setdefault(level_key(column, level), len(classes)) if code is None else code)
            if own[-1] == len(classes):
                classes.append(level)
        if most is not None and len(classes) > most:
            raise InvalidInputError(
                "too_many_classes",
                f"Column {quoted(stored.name)} has more than {most:,} distinct values, too many "
                "to be classes. Name a column of class labels.",
            )
        parts.append(np.array([*own, -1], _narrowest(len(classes))).take(indices))
    ordered = [*known, *sorted_levels(classes[len(known) :])]
    places = {label: place for place, label in enumerate(ordered)}
    renumbering = np.array([*(places[label] for label in classes), -1], _narrowest(len(classes)))
    return Labels(
        replace(stored, profile=None), ordered, np.concatenate([renumbering.take(part) for part in parts])
    )


def _levels_and_indices(
    stored: Column, wanted: Column, known: Sequence[str], arrays: Sequence[pa.Array], first_row: int
) -> tuple[list[str], Ints]:
    levels = as_levels(arrays[0], stored, wanted, first_row, known)
    return levels.dictionary.to_pylist(), levels.indices.fill_null(len(levels.dictionary)).to_numpy()


def _refuse_lost_classes(column: Column) -> None:
    """Refuse a target of class numbers in which the upload read a cell such as 99 or "other" as missing."""
    found = (text for text in column.blanks if column.type == "number" and text in column.missing_markers)
    if lost := [text for text in found if not (says_unknown(text) or text.startswith("-"))]:
        in_column = option_text(f"{column.name}:{text}" for text in lost[:3])
        raise InvalidInputError(
            "column_read_differently",
            f"In the target {quoted(column.name)}, {listed(lost, 3)} was read as missing, but may be a "
            f"class. Upload again with not_missing={option_text(lost[:3])} if it is one, or with "
            f"missing_in={in_column} if not.",
        )


def _refuse_lists(column: Column, labels: Sequence[str]) -> None:
    for label in labels:
        if _LIST.fullmatch(label) and not _INTERVAL.fullmatch(label):
            raise InvalidInputError(
                "unsuitable_column",
                f"Column {quoted(column.name)} holds lists, such as {quoted(label)}, but a row has one "
                "label. Keep one in each row, or train a model on a yes/no column for each label.",
            )


def _narrowest(count: int) -> np.dtype[np.signedinteger]:
    return np.min_scalar_type(-count - 2)


def choose_positive(classes: Sequence[str], counts: Floats | Ints, wanted: str | None) -> int | None:
    """Return the positive one of two classes: the `wanted` one, or one that says yes, or the rarer."""
    if wanted is not None:
        found = find_label(wanted, classes)
        if len(classes) != 2:
            detail = f"is for two classes, and there are {len(classes)}: {listed(classes)}. Remove it."
        elif found is None:
            detail = f"is {quoted(wanted)}, which is not a class. Use one of {listed(classes)}."
        else:
            return found
        raise InvalidInputError("invalid_positive_class", f'"positive_class" {detail}')
    if len(classes) != 2:
        return None
    by_name = affirmative(classes)
    return int(counts[1] <= counts[0]) if by_name is None else by_name


def label_type(target: Column, classes: Sequence[str]) -> LabelType:
    """Return the type that the target's cells had, so that a caller can turn labels back into it."""
    if target.declared_strings:
        return "text"
    if sorted(map(str.lower, classes)) == ["false", "true"]:
        return "boolean"
    is_number = all(map(_NUMBER.fullmatch, classes)) and len({*map(float, classes)}) == len(classes)
    return "number" if is_number else "text"


def label_values(target: Column, classes: Sequence[str]) -> dict[str, str | float]:
    """Map each label to its value in the target's type, as "1" to 1. One float makes all floats."""
    if label_type(target, classes) == "text":
        return {label: label for label in classes}
    values = [json.loads(label.lower()) for label in classes]
    return dict(zip(classes, map(float, values) if float in map(type, values) else values, strict=True))
