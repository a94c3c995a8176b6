"""When a recipe names no group column, this module looks for one of subjects, such as `patient_id`.

Only a column's name can show that. Rows that share a postcode or a product also depend on each other, but a
model is seldom meant for new postcodes alone, and it is usually meant for new patients.
"""

import re
from collections.abc import Container
from dataclasses import dataclass

import numpy as np

from oddsmith.classifier.readers.numbers import read_numbers
from oddsmith.classifier.table import Table
from oddsmith.classifier.task.targets import read_labels
from oddsmith.engine.arrays import Ints
from oddsmith.engine.dependence import LEAST_DEPENDENT_SHARE, lies_within
from oddsmith.tabular.column_types.registry import type_of
from oddsmith.tabular.name_hints import is_id_name, is_measurement, is_subject_name
from oddsmith.tabular.schema import Column

# A split must leave two groups to train on, since tuning and calibration split those again.
_FEWEST_GROUPS = 3
_MANY_GROUPS = 10
_LARGEST_SHARE = 0.2
# Columns of these names hold people even if their cells are words, unlike "student" or "owner".
_PERSON = re.compile(r"(user|customer|patient|participant|respondent|employee)[ _.-]?(name)?", re.IGNORECASE)
# Columns of these names often hold kinds, such as a phone's model, a ledger's account or a course.
_KIND = re.compile(r"(device|account)([ _.-]?(code|name))?|subject[ _.-]?(code|name)", re.IGNORECASE)
_SUBJECT_CODE = re.compile(r"(s|sub|subj|subject|p|id)?[_-]?[0-9]+", re.IGNORECASE)


@dataclass(frozen=True)
class _SubjectColumn:
    """A subject column is named like a subject's id. `sizes` counts each value among the labelled `rows`."""

    column: Column
    codes: Ints
    sizes: Ints
    rows: int

    @property
    def is_group(self) -> bool:
        sizes, rows = self.sizes, self.rows
        if len(sizes) < _FEWEST_GROUPS or sizes[sizes > 1].sum() < LEAST_DEPENDENT_SHARE * rows:
            return False
        # "household" may be a household's size, which has few values, and some of them common.
        is_spread = len(sizes) >= _MANY_GROUPS and sizes.max() <= _LARGEST_SHARE * rows
        return is_subject_id(self.column.name) or bool(is_spread)


def is_subject_id(name: str) -> bool:
    """Say whether the name can only be that of a subject's id, like "patient_id" and unlike "student"."""
    return is_subject_name(name) and is_id_name(name)


def find_group_column(table: Table, labels: Ints, taken: Container[str]) -> tuple[str, Ints] | None:
    """Return the name and codes of a column of repeated ids, such as of patients. Skip `taken`.

    Of several, prefer one with many groups. If its groups nest in another's, as patients do in households,
    take the coarser column.
    """
    named = (column for column in table.columns if column.name not in taken and _may_hold_subjects(column))
    found = [each for column in named if (each := _read(table, column, labels)).is_group]
    if not found:
        return None
    first = min(found, key=lambda each: (len(each.sizes) < _MANY_GROUPS, not is_subject_id(each.column.name)))
    coarser = (
        each
        for each in found
        if each is not first and len(each.sizes) >= _MANY_GROUPS and lies_within(first.codes, each.codes)
    )
    best = min([first, *coarser], key=lambda each: len(each.sizes))
    return best.column.name, best.codes


def _may_hold_subjects(column: Column) -> bool:
    profile = column.profile
    if profile is None or profile.added or profile.identifier or not is_subject_name(column.name):
        return False
    if _KIND.fullmatch(column.name):
        return False
    if column.type == "number":
        return (column.whole and not is_measurement(column)) or is_subject_id(column.name)
    if not type_of(column).is_string:
        return False
    levels = column.top_levels
    if column.name.lower() == "subject":
        return bool(levels) and all(map(_SUBJECT_CODE.fullmatch, levels))
    are_codes = bool(levels) and all(" " not in level and any(map(str.isdigit, level)) for level in levels)
    return are_codes or is_subject_id(column.name) or _PERSON.fullmatch(column.name) is not None


def _read(table: Table, column: Column, labels: Ints) -> _SubjectColumn:
    codes = read_groups(table, column)
    sizes = np.bincount(codes[(codes >= 0) & (labels >= 0)])
    return _SubjectColumn(column, codes, sizes[sizes > 0], int(np.count_nonzero(labels >= 0)))


def read_groups(table: Table, column: Column) -> Ints:
    """Give each row a code that rises with its value, or -1 if its cell is missing."""
    if column.type != "number":
        return read_labels(table, column.name, most=None).codes
    # Spelling a million ids as labels would take longer than a fit.
    numbers = read_numbers(table, column)
    is_missing, low = np.isnan(numbers), np.fmin.reduce(numbers)
    is_compact = column.whole and np.fmax.reduce(numbers) - low < len(numbers)
    ranks = numbers - low if is_compact else np.unique(numbers, return_inverse=True)[1]
    return np.where(is_missing, -1, ranks).astype(np.int32)
