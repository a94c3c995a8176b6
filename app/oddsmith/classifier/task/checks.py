"""This module checks a table's roles and labels before training, and raises errors or returns warnings."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from oddsmith.classifier.readers.numbers import LARGEST_NUMBER
from oddsmith.classifier.recipe.recipe import Recipe
from oddsmith.classifier.task.roles import (
    Roles,
    WhyLeftOut,
    invalid_recipe,
    may_also_be_feature,
    reads_any_text,
)
from oddsmith.classifier.task.targets import Labels
from oddsmith.classifier.task.text_columns import TextProfile
from oddsmith.classifier.terms.family import Family
from oddsmith.classifier.terms.registry import family_for
from oddsmith.engine.arrays import Bools, Floats, Ints
from oddsmith.errors import MOST_WARNINGS, DataWarning, InvalidInputError, listed, quoted
from oddsmith.tabular.column_types.date import require_date_order
from oddsmith.tabular.column_types.registry import type_of
from oddsmith.tabular.name_hints import is_measurement
from oddsmith.tabular.schema import Column
from oddsmith.tabular.values.arrays import invalid_cell

MAX_WEIGHT = 1e15

_MANY_CLASSES = 20
_AS_CALENDAR = (
    'To use it, give it the family "calendar" in "families". With a year of rows or less, leave "month" out '
    'of its "parts", since a trend would pass for a season.'
)
_BY_NAME = 'To use it, name it in "features" or "families".'
_LEFT_OUT = {
    "date": ("date_column", "holds dates", _AS_CALENDAR),
    "idle date": (
        "date_column",
        "holds dates whose weekday, hour and month could not be shown to help on later rows",
        _AS_CALENDAR,
    ),
    "outcome date": (
        "date_column",
        "holds dates that some classes mostly lack, as an outcome would",
        'If it is known at the time of predicting, give it the family "calendar" in "families".',
    ),
    "row id": ("identifier_column", "looks like a row id", _BY_NAME),
    "saved index": ("identifier_column", "looks like a data frame's saved index", _BY_NAME),
}


def check_roles(asked: Recipe, roles: Roles) -> None:
    """Refuse roles that contradict each other, and a column that does not suit its role."""
    _require_one_role_each(asked, roles)
    if not (roles.offered or roles.candidate_dates):
        raise invalid_recipe('There is no column to learn from. Put one in "features", and not in "exclude".')
    # A category that holds phrases counts, since it is read as text unless the recipe gives it a family.
    has_phrases = roles.texts.keys() - (asked.families or ())
    if asked.encoder and not (has_phrases or reads_any_text(roles.features, asked)):
        raise invalid_recipe(
            '"encoder" reads text, and no feature is a text. Remove it, or make a column "multinomial".'
        )
    require_date_order(*roles.features)
    columns = {column.name: column for column in roles.features}
    for name, field in asked.term_columns:
        _require_suitable(columns[name], roles.families[name], field)
    for column in roles.features:
        _require_moderate(column)


def _require_one_role_each(asked: Recipe, roles: Roles) -> None:
    for field, name in roles.special.items():
        if field != "target" and name == asked.target:
            raise invalid_recipe(f'"{field}" names the target, {quoted(name)}. Name another column.')
    special = reversed(roles.special.items())
    taken = {name: field for field, name in special if not may_also_be_feature(asked, field, name)}
    offered, named = dict.fromkeys(column.name for column in roles.offered), asked.named_features
    for name in (*offered, *named):
        if name in taken:
            otherwise = ', or give a date the family "calendar"' if taken[name] == "time_column" else ""
            raise invalid_recipe(
                f'Column {quoted(name)} is the "{taken[name]}", and so cannot be a feature. '
                f'Remove it from "features" and "{named.get(name, "families")}"{otherwise}.'
            )
        if name not in offered:
            raise invalid_recipe(
                f'"{named[name]}" names {quoted(name)}, which is not a feature. Make it one, or remove it.'
            )


def _require_suitable(column: Column, family: Family, field: str) -> None:
    """Refuse a column that cannot have the spline, direction or interaction that `field` gives it."""
    lead = f'"{field}" names {quoted(column.name)}'
    if not type_of(column).is_scalar:
        raise invalid_recipe(f"{lead}, which holds {type_of(column).plural}. Remove it.")
    if field != "interactions" and not type_of(column).is_numeric:
        raise invalid_recipe(
            f"{lead}, a {column.type} column, and needs numbers. Remove it, or "
            f"upload the dataset with types={quoted(column.name + ':number')}."
        )
    family = family_for(column, family)
    allowed = {
        "smooth": family.allows_spline,
        "monotone": family.allows_monotone,
        "interactions": family.allows_interaction,
    }
    if not allowed[field]:
        wanted = "gaussian" if type_of(column).is_numeric else "categorical"
        raise invalid_recipe(
            f'{lead}, whose family is {quoted(family.family)}. Remove it, or give it the family "{wanted}".'
        )


def _require_moderate(column: Column) -> None:
    profile = column.profile
    if profile and max(abs(profile.minimum or 0), abs(profile.maximum or 0)) > LARGEST_NUMBER:
        raise InvalidInputError(
            "number_too_large",
            f"Column {quoted(column.name)} has numbers beyond {LARGEST_NUMBER:g}. Rescale it, "
            "or leave it out.",
        )


def require_weights(weights: Floats, column: Column) -> None:
    unusable = ~((weights >= 0) & (weights <= MAX_WEIGHT))
    if unusable.any():
        row = int(unusable.argmax())
        found = "is missing" if np.isnan(weights[row]) else f"is {weights[row]:g}"
        if np.isnan(weights[row]) and (lost := [each for each in column.blanks if each.isdecimal()]):
            found += f", perhaps because the upload read {lost[0]} so, which not_missing={lost[0]} prevents"
        raise invalid_cell(
            row, column.name, f"The weight {found}. Give every row a weight from 0 to {MAX_WEIGHT:g}."
        )


def require_two_classes(target: Column, present: Sequence[str]) -> None:
    if len(present) < 2:
        found = f"only the class {listed(present)}" if present else "no class"
        raise InvalidInputError(
            "too_few_classes",
            f"The target {quoted(target.name)} has {found} left to train on. "
            "A classifier needs rows of at least two classes.",
        )


def missing_target(target: Column, has_label: Bools, advice: str = "") -> list[DataWarning]:
    absent = ~has_label
    if not absent.any():
        return []
    message = (
        f"Rows with no value in {quoted(target.name)} were left out: {absent.sum():,} of {len(absent):,}, "
        f"the first being row {absent.argmax() + 1}.{advice}"
    )
    return [DataWarning("missing_target", message, target.name)]


def feature_warnings(asked: Recipe, roles: Roles) -> list[DataWarning]:
    """Warn of the columns that were left out, and of features that are empty or are read unusually."""
    given, named = asked.families or {}, asked.named_features
    about_features = [_cells_warning(column, given.get(column.name)) for column in roles.features]
    about_features += (
        _text_warning(column, given.get(name), roles.families[name], roles.texts[name])
        for column in roles.features
        if (name := column.name) in roles.texts
        and name in roles.families
        and (name in given or name not in named)
    )
    tried = {column.name for column in roles.candidate_dates}  # The search warns of those that it leaves out.
    left_out = [
        left_out_warning(name, why)
        for name, why in roles.left_out.items()
        if why != "group" and name not in tried
    ]
    return [*left_out, *islice(filter(None, about_features), MOST_WARNINGS)]


def left_out_warning(name: str, why: WhyLeftOut) -> DataWarning:
    code, fault, advice = _LEFT_OUT[why]
    return DataWarning(code, f"Column {quoted(name)} {fault}, and was left out. {advice}", name)


def _cells_warning(column: Column, family: Family | None) -> DataWarning | None:
    name = quoted(column.name)
    if column.profile and not column.profile.distinct:
        message = f"Column {name} is empty, so there is nothing to learn from it."
        return DataWarning("constant_column", message, column.name)
    if column.profile and column.profile.mostly_numbers and family is None:
        message = (
            f"Column {name} is mostly numbers, but a few other cells made it a {column.type}. "
            f"Upload it again with missing_in={quoted(f'{column.name}:VALUE')} for each such value."
        )
        return DataWarning("mostly_numbers", message, column.name)
    return None


def _text_warning(
    column: Column, given: Family | None, family: Family, text: TextProfile
) -> DataWarning | None:
    name, unit = quoted(column.name), family_for(column, family).token_unit
    if text.is_unspaced and unit == "words":
        message = (
            f"Column {name} has no spaces between its words, so each phrase is taken for one. Give it "
            '"tokens": "characters" in "families".'
        )
        return DataWarning("unspaced_text", message, column.name)
    if given is None and column.type == "category":
        message = (
            f"Column {name} holds sentences, paths or addresses, so it is read by its {unit}. To take each "
            'cell whole, give it the family "categorical" in "families".'
        )
        return DataWarning("looks_like_text", message, column.name)
    if unit == "characters" and (given is None or given.token_unit is None):
        message = (
            f"Column {name} has no words with spaces between them, so it is read by its characters. To read "
            'words, give it "tokens": "words" in "families".'
        )
        return DataWarning("unspaced_text", message, column.name)
    return None


def class_warnings(labels: Labels, counts: Floats | Ints) -> Iterator[DataWarning]:
    name, classes = labels.column.name, len(labels.classes)
    if weightless := [label for label, count in zip(labels.classes, counts, strict=True) if not count]:
        message = f"Every row of {listed(weightless)} has weight 0, so they were left out."
        yield DataWarning("weightless_class", message, name)
    if classes > _MANY_CLASSES and 2 * classes > np.count_nonzero(labels.codes >= 0):
        message = (
            f"Column {quoted(name)} has {classes} classes, most of one row. Is it a measurement or an id?"
        )
        yield DataWarning("many_classes", message, name)
    elif _is_measurement(labels):
        message = (
            f"Column {quoted(name)} looks like a measurement. Its {classes} values are taken as classes that "
            "have no order, so a near miss is as wrong as any. Cut it into a few ranges, and upload it again."
        )
        yield DataWarning("many_classes", message, name)


def _is_measurement(labels: Labels) -> bool:
    """Say whether a numeric target is a quantity, and not codes for classes.

    A quantity has fractions, a unit or a name like "age", or its counts vary smoothly from value to value.
    """
    column, classes = labels.column, len(labels.classes)
    if column.type != "number" or classes <= _MANY_CLASSES // 2:
        return False
    if not column.whole or is_measurement(column):
        return True
    counts = np.bincount(labels.codes + 1)[1:]
    # This is von Neumann's ratio, which is about 2 for counts that have no order.
    return classes > _MANY_CLASSES and bool(np.square(np.diff(counts)).mean() < 0.7 * counts.var())


def found_column_warnings(asked: Recipe, roles: Roles) -> Iterator[DataWarning]:
    """Warn of each group, weight or time column that was detected, and not named in the recipe."""
    found = {field: name for field, name in roles.special.items() if not getattr(asked, field, True)}
    if name := found.get("group_column"):
        is_feature = any(column.name == name for column in roles.features)
        message = (
            f"Column {quoted(name)} is named like a subject's id and its values repeat, so random splits "
            f"keep the rows of each value together{'' if is_feature else ', and it is no feature'}. If the "
            'model is only for the subjects that it has seen, set "group_column" to false.'
        )
        yield DataWarning("group_found", message, name)
    if name := found.get("weight_column"):
        message = (
            f"Column {quoted(name)} holds the weights that the file gave its rows, so it is "
            'the "weight_column". To count each row once, set that to false.'
        )
        yield DataWarning("row_weights", message, name)
    if name := found.get("time_column"):
        message = (
            f"The dates in column {quoted(name)} fall from row to row, so the rows were ordered by them. "
            'To keep the order of the file, set "time_column" to false.'
        )
        yield DataWarning("not_in_time_order", message, name)
