"""A dataset made ready to learn from: labels, weights, groups and times, and features read at most once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import compress
from typing import Any, Self

import numpy as np

from oddsmith.classifier.features.base import Features
from oddsmith.classifier.features.sets import build_features, limit_parameters, readers_of, with_readers
from oddsmith.classifier.learners.base import TrainingSet
from oddsmith.classifier.learners.registry import LEARNERS, allowed_learners, usage_of
from oddsmith.classifier.readers.base import Reader, cell_error
from oddsmith.classifier.readers.encoding_ahead import encode_ahead
from oddsmith.classifier.readers.numbers import LARGEST_NUMBER, read_numbers
from oddsmith.classifier.readers.vectors import EmbeddingReader
from oddsmith.classifier.recipe.recipe import Recipe
from oddsmith.classifier.recipe.resampling import Resampling
from oddsmith.classifier.recipe.rules import bind, find_label
from oddsmith.classifier.table import Table
from oddsmith.classifier.task.encoder import find_encoder, is_worth_trying, with_encoder_named
from oddsmith.classifier.task.roles import assign_roles
from oddsmith.classifier.task.subjects import find_group_column, group_found_warning, read_groups
from oddsmith.classifier.task.targets import Labels, choose_positive, find_column, read_labels
from oddsmith.classifier.task.text_columns import TextProfile
from oddsmith.classifier.task.time_order import find_time_column, read_times, time_found_warning
from oddsmith.embedding.source import EncoderId
from oddsmith.engine.arrays import Bools, Floats, Ints
from oddsmith.engine.data import Inputs, take_rows
from oddsmith.engine.partitions import Examples, Partitions, by_partition
from oddsmith.engine.progress import Progress, stages
from oddsmith.errors import DataWarning, InvalidInputError, listed, quoted
from oddsmith.tabular.names import is_measurement
from oddsmith.tabular.schema import Column, find_name, match_names
from oddsmith.tabular.type_inference.column_warnings import training_placeholder_warnings
from oddsmith.tabular.values.booleans import affirmative

MAX_WEIGHT = 1e15

_MANY_CLASSES = 20
_BY_ROW = "weights", "groups", "subjects", "duplicates", "times"


@dataclass(frozen=True)
class CountShares:
    """Of rows that stand for many observations: each copy's inner fold."""

    folds: Ints
    unit: float
    """The weight of one observation."""


@dataclass(frozen=True)
class Task:
    """`recipe` has its column roles and positive class resolved. `labels` is -1 for rows that are left out.

    `optional` and `texts` are as in `Roles`. With `rows`, it has only those ascending rows of the table.
    With `copies`, some of them repeat, and their weights count observations. `encoder` is the one that the
    recipe names, or that `auto` may try. Random splits keep `groups` whole. Those join `subjects`, the codes
    of the group column, with `duplicates`, the sets of exact copies. In all three, -1 is a row on its own.
    """

    table: Table
    recipe: Recipe
    target: Column
    weight: Column | None
    classes: list[str]
    feature_columns: tuple[Column, ...]
    optional: frozenset[str]
    texts: dict[str, TextProfile]
    labels: Ints
    weights: Floats | None
    groups: Ints | None
    times: Floats | None
    warnings: list[DataWarning]
    encoder: EncoderId | None
    is_positive_guessed: bool = False
    subjects: Ints | None = None
    duplicates: Ints | None = None
    compared_columns: frozenset[str] | None = None
    """The columns in which copies were sought, if `groups` keeps whole all that were found."""
    rows: Ints | None = None
    count_shares: CountShares | None = None
    readings: dict[str, tuple[Reader, Partitions[Any]]] = field(default_factory=dict)

    @cached_property
    def observations(self) -> Floats:
        """How many independent observations each row stands for."""
        if self.weights is None:
            return (self.labels >= 0).astype(np.float64)
        counts = self.weights / self.count_shares.unit if self.count_shares else np.sign(self.weights)
        return np.where(self.labels >= 0, counts, 0)

    @cached_property
    def class_observations(self) -> Floats:
        """Each class's observations."""
        return np.bincount(self.labels + 1, self.observations, len(self.classes) + 1)[1:].astype(np.float64)

    def only(self, rows: Bools) -> Self:
        """The same task, as if no other row had a label."""
        return replace(self, labels=np.where(rows, self.labels, -1).astype(self.labels.dtype))

    def compacted(self) -> Self:
        """Without the rows that have no label, so that no pass pays for them."""
        kept = np.flatnonzero(self.labels >= 0)
        return replace(
            self,
            rows=kept if self.rows is None else self.rows[kept],
            labels=self.labels[kept],
            **{name: own[kept] for name in _BY_ROW if (own := getattr(self, name)) is not None},
            count_shares=self.count_shares
            and replace(self.count_shares, folds=self.count_shares.folds[kept]),
        )

    @cached_property
    def text_columns(self) -> list[Column]:
        """The features that the recipe reads as text, or that `auto` will at first."""
        families, is_auto = self.recipe.families or {}, self.recipe.algorithm == "auto"

        def is_text(column: Column) -> bool:
            if column.name in families:
                return families[column.name].token_unit is not None
            return (
                column.name in self.texts
                and (is_auto or column.type == "text")
                and column.name not in self.optional
            )

        return list(filter(is_text, self.feature_columns))

    @cached_property
    def may_encode(self) -> bool:
        """Whether it has an encoder, and unless that was asked for, few enough texts to try it on."""
        rows = sum(self.table.partition_sizes)
        return self.encoder is not None and bool(
            self.recipe.encoder or is_worth_trying(self.encoder, self.texts.values(), rows)
        )

    def encode_texts(self, progress: Progress) -> Progress:
        """Ahead of any fit, if it has an encoder and texts. It gives the progress of the rest of the work."""
        if not (self.encoder and self.may_encode and self.text_columns):
            return progress
        encoding, rest = stages(progress, 2)
        encode_ahead(
            self.table, {EmbeddingReader((each,), self.encoder): each for each in self.text_columns}, encoding
        )
        return rest

    def training_set(self, recipe: Recipe) -> TrainingSet:
        """`recipe` has every choice made."""
        usage = usage_of(recipe, self.encoder)
        features = build_features(recipe.families or {}, self.feature_columns, usage)
        features, examples = self.read(features)
        limit_parameters(features, len(self.classes))
        return TrainingSet(recipe, self.target, self.weight, tuple(self.classes), usage, features, examples)

    def read(self, features: Features) -> tuple[Features, Examples]:
        """The features with their vocabularies, and what they read."""
        readers = readers_of(features)
        for key, reader in readers.items():
            if key not in self.readings:
                # Of only some rows, it is those that are kept, below.
                is_read_often = self.rows is None and (self.recipe.is_tuned or self.recipe.is_calibrated)
                self.readings[key] = reader.fit(self.table, resident=is_read_often)
        first, *others = [self.readings[key][1] for key in readers] or [self.table.read([self.target.name])]
        inputs, sizes = first.map(partial(_by_key, list(readers)), *others), self.table.partition_sizes
        if self.rows is not None:
            own_rows = by_partition(self.rows, sizes)
            inputs, sizes = inputs.map(take_rows, own_rows).keep(resident=True), list(map(len, own_rows))
        features = with_readers(features, {key: self.readings[key][0] for key in readers})
        return features, Examples(inputs, sizes, self.labels, self.weights, len(self.classes), self.groups)


def open_task(
    table: Table,
    recipe: Recipe,
    resampling: Resampling | None = None,
    inherited_positive: str | None = None,
    encoder: EncoderId | None = None,
) -> Task:
    """Resolve a recipe against a table.

    `resampling` is that of a cross-validation. `encoder` is that of an earlier fit of the recipe, whatever
    its name has come to mean.
    """
    recipe = with_encoder_named(recipe, table.encoders)
    encoder = encoder or find_encoder(recipe, table.encoders)
    labels, asked = read_labels(table, recipe.target), recipe
    fold_column = resampling.column if resampling and resampling.method == "column" else None
    recipe, groups = _with_split_columns(table, _with_row_weights(table, recipe), labels, resampling)
    roles = assign_roles(table, recipe, fold_column)
    recipe = roles.recipe
    _require_moderate(roles.feature_columns)
    weight = _weight_column(table, recipe)
    weights = None if weight is None else _read_weights(table, weight, labels.codes)
    if recipe.group_column and groups is None:
        groups = read_groups(table, find_column(table, recipe.group_column, "group_column"))
    times = read_times(table, recipe.time_column, labels.codes) if recipe.time_column else None
    counts = np.bincount(labels.codes + 1, weights, len(labels.classes) + 1)[1:]
    require_two_classes(labels.column, list(compress(labels.classes, counts)))

    warnings = [
        *missing_target(labels.column, labels.codes),
        *roles.warnings,
        *_class_warnings(labels, counts),
    ]
    if recipe.group_column and not asked.group_column:
        is_feature = any(column.name == recipe.group_column for column in roles.feature_columns)
        warnings.append(group_found_warning(recipe.group_column, is_feature=is_feature))
    if recipe.weight_column and not asked.weight_column:
        message = (
            f"Column {quoted(recipe.weight_column)} holds the weights that the file gave its rows, so it is "
            'the "weight_column". To count each row once, set that to false.'
        )
        warnings.append(DataWarning("row_weights", message, recipe.weight_column))
    if recipe.time_column and not asked.time_column:
        warnings.append(time_found_warning(recipe.time_column))
    warnings += training_placeholder_warnings(
        find_column(table, recipe.target, "target"), roles.feature_columns
    )
    labels, counts = labels.only(counts > 0), counts[counts > 0]
    wanted = recipe.positive_class
    if wanted is None and inherited_positive is not None and len(labels.classes) == 2:
        is_needed = recipe.decision is not None and recipe.decision.rule == "threshold"
        if is_needed or find_label(inherited_positive, labels.classes) is not None:
            wanted = inherited_positive
    positive = choose_positive(labels.classes, counts, wanted)
    # A name's earlier version may have handed down a guess of its own.
    rarer = choose_positive(labels.classes, counts, None) if affirmative(labels.classes) is None else -1
    has_likelihood = any(learner.is_generative for learner in allowed_learners(recipe))
    bind(recipe.decision, labels.classes, positive, has_likelihood)
    for learner in LEARNERS.values():
        learner.check(recipe, labels.classes)
    recipe = recipe.changed(positive_class=None if positive is None else labels.classes[positive])
    return Task(
        table,
        recipe,
        labels.column,
        weight,
        labels.classes,
        roles.feature_columns,
        roles.optional,
        roles.texts,
        labels.codes,
        weights,
        groups,
        times,
        warnings,
        encoder,
        is_positive_guessed=asked.positive_class is None and positive == rarer,
        subjects=groups,
    )


def _with_row_weights(table: Table, recipe: Recipe) -> Recipe:
    """Weight the rows as their file did, unless the recipe has other weights or another use for these."""
    named = [recipe.target, *(recipe.features or ()), *(recipe.families or ())]
    for column in table.columns:
        is_declared = column.profile is not None and column.profile.row_weights
        if is_declared and recipe.weight_column is None and find_name(column.name, named) is None:
            return recipe.changed(weight_column=column.name)
    return recipe


def _with_split_columns(
    table: Table, recipe: Recipe, labels: Labels, resampling: Resampling | None
) -> tuple[Recipe, Ints | None]:
    """Fill in the time column and the group column that the table shows, where the recipe is silent.

    It also returns the codes of a group column that it found.
    """

    def spelt(*names: object) -> set[str]:
        return set(match_names((name for name in names if isinstance(name, str)), columns).values())

    columns = {column.name for column in table.columns}
    taken = spelt(recipe.target, recipe.weight_column, getattr(resampling, "column", None))
    if recipe.time_column is None and (recipe.ordered or (resampling and resampling.method == "forward")):
        features = spelt(*recipe.features or (), *recipe.families or (), *dict(recipe.term_columns))
        is_split = resampling is not None or recipe.compares_candidates or recipe.is_calibrated
        if name := find_time_column(table, labels.codes, taken | features, is_split=is_split):
            recipe = recipe.changed(time_column=name, ordered=True)
    # A model for later rows is usually for the same subjects, so only random splits get groups unasked.
    is_open = recipe.group_column is None and not recipe.ordered
    found = find_group_column(table, labels.codes, taken) if is_open else None
    return (recipe, None) if found is None else (recipe.changed(group_column=found[0]), found[1])


def missing_target(target: Column, labels: Ints) -> list[DataWarning]:
    absent = labels < 0
    if not absent.any():
        return []
    message = (
        f"Rows with no value in {quoted(target.name)} were left out: {absent.sum():,} of {len(labels):,}, "
        f"the first being row {absent.argmax() + 1}."
    )
    return [DataWarning("missing_target", message, target.name)]


def _class_warnings(labels: Labels, counts: Floats | Ints) -> Iterator[DataWarning]:
    name, classes = labels.column.name, len(labels.classes)
    if weightless := [label for label, count in zip(labels.classes, counts, strict=True) if not count]:
        yield DataWarning(
            "weightless_class",
            f"Every row of {listed(weightless)} has weight 0, so they were left out.",
            name,
        )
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
    """Codes for classes are whole numbers, and one being common says nothing of the next."""
    column, classes = labels.column, len(labels.classes)
    if column.type != "number" or classes <= _MANY_CLASSES // 2:
        return False
    if not column.whole or is_measurement(column):
        return True
    counts = np.bincount(labels.codes + 1)[1:]
    # Von Neumann's ratio, which is about 2 for counts that have no order.
    return classes > _MANY_CLASSES and bool(np.square(np.diff(counts)).mean() < 0.7 * counts.var())


def _by_key(keys: Sequence[str], *data: Any) -> Inputs:
    return dict(zip(keys, data, strict=False))


def _weight_column(table: Table, recipe: Recipe) -> Column | None:
    if not isinstance(recipe.weight_column, str):
        return None
    column = find_column(table, recipe.weight_column, "weight_column")
    if column.type != "number":
        detail = f'"weight_column" names {quoted(column.name)}, a {column.type} column. Name one of numbers.'
        raise InvalidInputError("invalid_recipe", detail)
    return replace(column, profile=None)


def _read_weights(table: Table, column: Column, labels: Ints) -> Floats:
    weights = np.where(labels < 0, 0, read_numbers(table, column))
    require_weights(weights, column)
    return weights


def require_weights(weights: Floats, column: Column) -> None:
    unusable = ~((weights >= 0) & (weights <= MAX_WEIGHT))
    if unusable.any():
        row = int(unusable.argmax())
        found = "is missing" if np.isnan(weights[row]) else f"is {weights[row]:g}"
        if np.isnan(weights[row]) and (lost := [each for each in column.blanks if each.isdecimal()]):
            found += f", perhaps because the upload read {lost[0]} so, which not_missing={lost[0]} prevents"
        raise cell_error(
            row, column, f"The weight {found}. Give every row a weight from 0 to {MAX_WEIGHT:g}."
        )


def require_two_classes(target: Column, present: Sequence[str]) -> None:
    if len(present) < 2:
        found = f"only the class {listed(present)}" if present else "no class"
        raise InvalidInputError(
            "too_few_classes",
            f"The target {quoted(target.name)} has {found} left to train on. "
            "A classifier needs rows of at least two classes.",
        )


def _require_moderate(columns: Sequence[Column]) -> None:
    for column in columns:
        profile = column.profile
        if profile and max(abs(profile.minimum or 0), abs(profile.maximum or 0)) > LARGEST_NUMBER:
            raise InvalidInputError(
                "number_too_large",
                f"Column {quoted(column.name)} has numbers beyond {LARGEST_NUMBER:g}. Rescale it, "
                "or leave it out.",
            )
