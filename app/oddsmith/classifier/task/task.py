"""A task is a table made ready to learn from. It is scikit-learn's `X`, `y`, `sample_weight` and `groups`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from itertools import compress
from typing import Any, Self, cast

import numpy as np

from oddsmith.classifier.additive import AdditiveModel
from oddsmith.classifier.learners.base import TrainingSet
from oddsmith.classifier.learners.semi_supervised import (
    Pool,
    SemiSupervisedSet,
    class_texts,
)
from oddsmith.classifier.model import Classifier
from oddsmith.classifier.readers.base import Reader
from oddsmith.classifier.readers.numbers import read_numbers
from oddsmith.classifier.readers.vectors import EmbeddingReader, encode_ahead
from oddsmith.classifier.recipe.recipe import Recipe
from oddsmith.classifier.recipe.resampling import Resampling
from oddsmith.classifier.recipe.resolving import ModelSpec, check_against_classes, resolve
from oddsmith.classifier.recipe.rules import find_label
from oddsmith.classifier.table import Table, find_column
from oddsmith.classifier.task.checks import (
    check_roles,
    class_warnings,
    feature_warnings,
    found_column_warnings,
    missing_target,
    require_two_classes,
    require_weights,
)
from oddsmith.classifier.task.roles import assign_roles, invalid_recipe, with_names_matched
from oddsmith.classifier.task.subjects import read_groups
from oddsmith.classifier.task.targets import choose_positive, read_labels
from oddsmith.classifier.task.text_columns import TextProfile, longest_text
from oddsmith.classifier.task.time_order import read_times
from oddsmith.classifier.task.unlabelled import (
    MOST_LABELLED_ROWS,
    TOO_MANY_LABELS,
    SomeRows,
    pool_rows,
    pool_warnings,
)
from oddsmith.classifier.terms.base import Features, Term
from oddsmith.classifier.terms.embedding import Embedding
from oddsmith.classifier.terms.sets import build_features, limit_parameters, readers_of, with_readers
from oddsmith.classifier.terms.words import TextTerm
from oddsmith.embedding.encoder import CHARACTERS_A_TOKEN
from oddsmith.embedding.source import EncoderId, EncoderSource
from oddsmith.engine.arrays import Bools, Floats, Ints
from oddsmith.engine.data import Inputs, take_rows
from oddsmith.engine.partitions import Examples, Partitions, by_partition
from oddsmith.engine.progress import Progress, stages
from oddsmith.errors import DataWarning, quoted
from oddsmith.tabular.schema import Column
from oddsmith.tabular.type_inference.column_warnings import training_placeholder_warnings
from oddsmith.tabular.values.booleans import affirmative

# A small encoder reads this many tokens in about ten minutes on two cores. `auto` will not risk more.
_MOST_TOKENS_TRIED = 4_000_000
_ADVICE_TO_LEARN = ' To learn from their texts, train with "unlabelled": "learn".'
_BY_ROW = "labels", "weights", "groups", "subjects", "duplicates", "times"


@dataclass(frozen=True)
class CountShares:
    """CountShares has each row's inner fold, once a table of counts has had its rows copied into folds."""

    folds: Ints
    unit: float
    """One observation has this weight."""


@dataclass(frozen=True)
class Task:
    """A task holds a table's labels, weights, groups and features, and caches the columns that it reads."""

    table: Table
    recipe: Recipe
    """`recipe` is the user's recipe, with its columns' roles and its positive class filled in."""
    target: Column
    weight: Column | None
    classes: list[str]
    feature_columns: tuple[Column, ...]
    optional: frozenset[str]
    """`auto` keeps these features only if their words help."""
    dates: tuple[Column, ...]
    """`auto` adds these to the features only if their weekday, hour or month helps."""
    texts: dict[str, TextProfile]
    labels: Ints
    """`labels` has each row's class, or -1 for a row that is left out."""
    weights: Floats | None
    groups: Ints | None
    """A random split keeps each group whole. Groups join `subjects` and `duplicates`, and -1 is no group."""
    times: Floats | None
    warnings: list[DataWarning]
    encoder: EncoderId | None
    """`encoder` is the encoder that the recipe names, or that `auto` may try."""
    is_positive_guessed: bool = False
    subjects: Ints | None = None
    """`subjects` holds the codes of the group column."""
    duplicates: Ints | None = None
    """The exact copies of a row share a code here."""
    compared_columns: frozenset[str] | None = None
    """The search for duplicate rows compared these columns. It is None if it did not run or gave up."""
    pool: Pool | None = None
    """`pool` has the unlabelled rows that the recipe may learn from, if there are any."""
    has_label: Bools | None = None
    """`has_label` marks the table's labelled rows, unless all are. Splits leave it as it is."""
    rows: Ints | None = None
    """If `rows` is set, the task has only these ascending rows of the table, which may repeat."""
    count_shares: CountShares | None = None
    readings: dict[str, tuple[Reader, Partitions[Any]]] = field(default_factory=dict)
    """`readings` caches each fitted reader and its data, by the reader's key."""

    @property
    def labelled_count(self) -> int:
        return int(np.count_nonzero(self.labels >= 0))

    @property
    def labels_with_weight(self) -> Ints:
        """These are the labels, with -1 for a row of weight 0 too."""
        return self.labels if self.weights is None else np.where(self.weights > 0, self.labels, -1)

    @property
    def table_rows(self) -> Ints:
        """`table_rows` has the table's number for each of the task's rows."""
        return np.arange(len(self.labels)) if self.rows is None else self.rows

    @cached_property
    def observations(self) -> Floats:
        """`observations` counts the independent observations that each row stands for."""
        if self.weights is None:
            return (self.labels >= 0).astype(np.float64)
        counts = self.weights / self.count_shares.unit if self.count_shares else np.sign(self.weights)
        return np.where(self.labels >= 0, counts, 0)

    @cached_property
    def class_observations(self) -> Floats:
        """`class_observations` counts each class's observations."""
        return np.bincount(self.labels + 1, self.observations, len(self.classes) + 1)[1:].astype(np.float64)

    def only(self, rows: Bools) -> Self:
        """Return a copy of the task in which only the marked rows keep their labels."""
        return replace(self, labels=np.where(rows, self.labels, -1).astype(self.labels.dtype))

    def take(self, rows: Ints) -> Self:
        """Return a task of these ascending rows, which may repeat. No pass over it pays for the others."""
        shares = self.count_shares
        return replace(
            self,
            rows=rows if self.rows is None else self.rows[rows],
            count_shares=shares and replace(shares, folds=shares.folds[rows]),
            **{name: own[rows] for name in _BY_ROW if (own := getattr(self, name)) is not None},
        )

    @cached_property
    def text_columns(self) -> list[Column]:
        """`text_columns` lists the features that the recipe, or `auto` at first, reads as text."""
        families, is_auto = self.recipe.families or {}, self.recipe.algorithm == "auto"

        def is_text(column: Column) -> bool:
            if column.name in families:
                return families[column.name].token_unit is not None
            holds_text = column.name in self.texts and column.name not in self.optional
            return holds_text and (is_auto or column.type == "text")

        return list(filter(is_text, self.feature_columns))

    @cached_property
    def main_text(self) -> Column | None:
        """`main_text` is the longest text feature. Class names and unlabelled rows teach only that one."""
        texts = self.text_columns or [each for each in self.feature_columns if each.name in self.optional]
        return longest_text(texts, self.texts)

    @property
    def tokens_a_row(self) -> float:
        """`tokens_a_row` estimates how many tokens the encoder reads of one row."""
        most = self.encoder.max_tokens if self.encoder else 0
        return sum(min(text.mean_length / CHARACTERS_A_TOKEN, most) for text in self.texts.values())

    @cached_property
    def may_encode(self) -> bool:
        """A task may use its encoder if the recipe asked for it, or if there is not much text to encode."""
        rows = sum(self.table.partition_sizes) if self.has_label is None else self.has_label.sum()
        has_little = rows * self.tokens_a_row <= _MOST_TOKENS_TRIED
        return self.encoder is not None and bool(self.recipe.encoder or has_little)

    def _table_for(self, reader: Reader) -> Table:
        """Return the table for a reader of text, which is blank in the rows that it need not read."""
        if self.has_label is None:
            return self.table
        needed = self.has_label.copy()
        if self.pool and isinstance(reader, EmbeddingReader) and reader.columns == (self.main_text,):
            needed[self.pool.rows] = True
        return SomeRows(self.table, needed)

    def encode_texts(self, progress: Progress) -> Progress:
        """Encode the texts ahead of any fit, if there is an encoder. Return the progress that remains."""
        if not (self.encoder and self.may_encode and self.text_columns):
            return progress
        encoding, rest = stages(progress, 2)
        for column, step in zip(self.text_columns, stages(encoding, len(self.text_columns)), strict=True):
            reader = EmbeddingReader((column,), self.encoder)
            encode_ahead(self._table_for(reader), {reader: column}, step)
        return rest

    def warnings_under(self, recipe: Recipe) -> list[DataWarning]:
        """Return the task's warnings, with what a model of this recipe does with the unlabelled rows."""
        tries_pool = recipe.unlabelled is None and recipe.algorithm == "auto" and self.pool is not None
        if recipe.unlabelled != "learn" and not tries_pool:
            advice = _ADVICE_TO_LEARN if recipe.encoder and self.pool is None else ""
            return [
                *(
                    []
                    if self.has_label is None
                    else missing_target(self.target, np.where(self.has_label, 0, -1), advice)
                ),
                *self.warnings,
            ]
        unlabelled = 0 if self.has_label is None else int((~self.has_label).sum())
        return [
            *pool_warnings(self.target, unlabelled, len(self.pool.rows) if self.pool else 0),
            *self.warnings,
        ]

    def resolve(self, recipe: Recipe) -> ModelSpec:
        return resolve(recipe, self.classes, self.encoder)

    def training_set(self, recipe: Recipe) -> TrainingSet:
        """Resolve a completed recipe, and read what its terms need."""
        spec, label = self.resolve(recipe), recipe.positive_class
        features, examples = self.read(spec.terms)
        limit_parameters(features, len(self.classes))
        positive = None if label is None else self.classes.index(label)
        is_plain_sample = not (recipe.group_column or recipe.half_life)
        training = TrainingSet(spec.learner, features, examples, positive, is_plain_sample)
        pool = self.pool if recipe.unlabelled == "learn" else None
        embeddings = {
            each.term.columns[0]: at for at, each in enumerate(features) if isinstance(each, Embedding)
        }
        if (
            not (pool or recipe.class_names)
            or (main := self.main_text) is None
            or main.name not in embeddings
        ):
            return training
        place, names, sizes = embeddings[main.name], None, self.table.partition_sizes
        text = cast(Embedding, features[place])
        if recipe.class_names:
            rows = [{main.name: each} for each in class_texts(self.classes)]
            names = text.encode(text.reader.using(self.table.encoders).from_rows(rows))
        if pool:
            pool.embed(text, self._read_table([text.term])[1], sizes)
        return SemiSupervisedSet(
            **vars(training), text=place, names=names, pool=pool, table_rows=self.table_rows
        )

    def classifier(self, model: AdditiveModel, recipe: Recipe) -> Classifier:
        """Give a fitted model its recipe, its target and the names of its classes."""
        fitted = {each.name: getattr(model, each.name) for each in fields(AdditiveModel)}
        classes = tuple(self.classes)
        return Classifier(**fitted, recipe=recipe, target=self.target, weight=self.weight, classes=classes)

    def read(self, terms: Iterable[Term]) -> tuple[Features, Examples]:
        """Build these terms' features with their vocabularies. Also return the data that they read."""
        (features, inputs), sizes = self._read_table(terms), self.table.partition_sizes
        if self.rows is not None:
            own_rows = by_partition(self.rows, sizes)
            inputs, sizes = inputs.map(take_rows, own_rows).keep(resident=True), list(map(len, own_rows))
        return features, Examples(inputs, sizes, self.labels, self.weights, len(self.classes), self.groups)

    def _read_table(self, terms: Iterable[Term]) -> tuple[Features, Partitions[Inputs]]:
        features = build_features(terms, {each.name: each for each in (*self.feature_columns, *self.dates)})
        readers = readers_of(features)
        of_text = {each.reader.key for each in features if isinstance(each.term, TextTerm)}
        for key, reader in readers.items():
            if key not in self.readings:
                # A task of only some rows keeps just those in memory, in `read`.
                is_read_often = self.rows is None and (self.recipe.is_tuned or self.recipe.is_calibrated)
                table = self._table_for(reader) if key in of_text else self.table
                self.readings[key] = reader.fit(table, resident=is_read_often)
        first, *others = [self.readings[key][1] for key in readers] or [self.table.read([self.target.name])]
        features = with_readers(features, {key: self.readings[key][0] for key in readers})
        return features, first.map(partial(_by_key, list(readers)), *others)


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
        optional=roles.optional,
        dates=roles.dates,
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
    return _with_pool(task, has_label)


def _with_pool(task: Task, has_label: Bools) -> Task:
    """Choose the unlabelled rows that the task may learn from."""
    recipe, labelled = task.recipe, np.flatnonzero(task.labels >= 0)
    if task.encoder and len(labelled) > MOST_LABELLED_ROWS:
        warnings = [TOO_MANY_LABELS] if recipe.class_names or recipe.unlabelled == "learn" else []
        recipe = recipe.changed(class_names=False, unlabelled="ignore")
        task = replace(task, recipe=recipe, warnings=[*task.warnings, *warnings])
    if has_label.all():
        return task
    task = replace(task, has_label=has_label)
    may_learn = recipe.unlabelled == "learn" or (recipe.unlabelled is None and recipe.algorithm == "auto")
    if not (task.encoder and may_learn and task.main_text):
        return task
    is_wanted = (
        ~has_label if task.weight is None else ~has_label & (read_numbers(task.table, task.weight) != 0)
    )
    rows = pool_rows(task.table, task.main_text, has_label, is_wanted, task.tokens_a_row)
    order = np.arange(len(has_label), dtype=np.float64) if task.times is None else task.times
    pool = Pool(rows, labelled, task.subjects, order if recipe.ordered else None)
    return replace(task, pool=pool if len(rows) else None)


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


def _by_key(keys: Sequence[str], *data: Any) -> Inputs:
    return dict(zip(keys, data, strict=False))
