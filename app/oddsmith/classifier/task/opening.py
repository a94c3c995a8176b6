"""`open_task` makes a `Task` of a table and a recipe. Every fit and cross-validation starts with it."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from oddsmith.classifier.readers.numbers import read_numbers
from oddsmith.classifier.recipe.recipe import Recipe
from oddsmith.classifier.recipe.resampling import Resampling
from oddsmith.classifier.recipe.resolving import check_against_classes
from oddsmith.classifier.recipe.rules import find_label
from oddsmith.classifier.table import Table, find_column
from oddsmith.classifier.task.checks import (
    check_roles,
    class_warnings,
    feature_warnings,
    found_column_warnings,
    require_two_classes,
    require_weights,
)
from oddsmith.classifier.task.roles import assign_roles, invalid_recipe, with_names_matched
from oddsmith.classifier.task.subjects import read_groups
from oddsmith.classifier.task.targets import choose_positive, read_labels
from oddsmith.classifier.task.task import Task
from oddsmith.classifier.task.time_order import read_times
from oddsmith.classifier.task.unlabelled import with_pool
from oddsmith.embedding.source import EncoderId, EncoderSource
from oddsmith.engine.arrays import Floats, Ints
from oddsmith.errors import quoted
from oddsmith.tabular.schema import Column
from oddsmith.tabular.type_inference.column_warnings import training_placeholder_warnings
from oddsmith.tabular.values.booleans import affirmative


def open_task(
    table: Table,
    recipe: Recipe,
    resampling: Resampling | None = None,
    inherited_positive: str | None = None,
    encoder: EncoderId | None = None,
) -> Task:
    """Decide the columns' roles, check them, and read the labels, weights, groups and times.

    `resampling` is given by a cross-validation. `inherited_positive` is the positive class of the model's
    live version. A retraining gives its earlier `encoder`, since the recipe's name for it may by now mean
    another.
    """
    asked = with_names_matched(_with_encoder_named(recipe, table.encoders), table)
    encoder = encoder or _find_encoder(asked, table.encoders)
    labels = read_labels(table, asked.target)
    roles = assign_roles(table, asked, labels.codes, resampling)
    check_roles(asked, roles)
    recipe = roles.written_into(asked)

    weight, weights = _read_weights(table, recipe, labels.codes)
    groups = roles.subjects
    if recipe.group_column and groups is None:
        groups = read_groups(table, find_column(table, recipe.group_column, "group_column"))
    times = read_times(table, recipe, labels.codes)
    counts = np.bincount(labels.codes + 1, weights, len(labels.classes) + 1)[1:]
    require_two_classes(labels.column, list(compress(labels.classes, counts)))
    warnings = [
        *feature_warnings(asked, roles),
        *class_warnings(labels, counts),
        *found_column_warnings(asked, roles),
        *training_placeholder_warnings(find_column(table, recipe.target, "target"), roles.features),
    ]

    has_label = labels.codes >= 0
    labels, counts = labels.only(counts > 0), counts[counts > 0]
    wanted = _wanted_positive(asked, inherited_positive, labels.classes)
    positive = choose_positive(labels.classes, counts, wanted)
    # The rarer class counts as a guess even if it is inherited, since the earlier version guessed too.
    rarer = choose_positive(labels.classes, counts, None) if affirmative(labels.classes) is None else -1
    check_against_classes(recipe, labels.classes, positive)
    task = Task(
        table=table,
        recipe=recipe.changed(positive_class=None if positive is None else labels.classes[positive]),
        target=labels.column,
        weight=weight,
        classes=labels.classes,
        feature_columns=roles.features,
        id_like_texts=roles.id_like_texts,
        candidate_dates=roles.candidate_dates,
        texts=roles.texts,
        labels=labels.codes,
        weights=weights,
        groups=groups,
        times=times,
        warnings=warnings,
        encoder=encoder,
        is_positive_guessed=asked.positive_class is None and positive == rarer,
        subjects=groups,
    )
    return with_pool(task, has_label)


def _with_encoder_named(recipe: Recipe, source: EncoderSource) -> Recipe:
    """Fill in the default encoder if the recipe needs an encoder and names none."""
    if recipe.encoder or not (need := recipe.setting_for_encoder):
        return recipe
    if source.default is None:
        raise invalid_recipe(
            f'{need} needs an "encoder", and this service has none set. Name one, or remove it.'
        )
    return recipe.changed(encoder=source.default)


def _find_encoder(recipe: Recipe, source: EncoderSource) -> EncoderId | None:
    """Return the encoder that the recipe names, or else the default one if `auto` may try it."""
    if isinstance(recipe.encoder, str):
        return source.named(recipe.encoder)
    is_open = recipe.algorithm == "auto" and recipe.encoder is None
    return source.named(source.default) if is_open and source.default else None


def _read_weights(table: Table, recipe: Recipe, labels: Ints) -> tuple[Column | None, Floats | None]:
    """Return the recipe's weight column and each row's weight, which is 0 for a row with no label."""
    if not isinstance(recipe.weight_column, str):
        return None, None
    column = replace(find_column(table, recipe.weight_column, "weight_column"), profile=None)
    if column.type != "number":
        raise invalid_recipe(
            f'"weight_column" names {quoted(column.name)}, a {column.type} column. Name one of numbers.'
        )
    weights = np.where(labels < 0, 0, read_numbers(table, column))
    require_weights(weights, column)
    return column, weights


def _wanted_positive(asked: Recipe, inherited: str | None, classes: Sequence[str]) -> str | None:
    """Return the recipe's positive class, or else the inherited one if it occurs or a threshold needs it."""
    if asked.positive_class is not None or inherited is None or len(classes) != 2:
        return asked.positive_class
    is_needed = asked.decision is not None and asked.decision.rule == "threshold"
    return inherited if is_needed or find_label(inherited, classes) is not None else None
