"""A task is a table made ready to learn from. It is scikit-learn's `X`, `y`, `sample_weight` and `groups`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from oddsmith.classifier.additive import AdditiveModel
from oddsmith.classifier.learners.base import TrainingSet
from oddsmith.classifier.learners.semi_supervised import Pool, SemiSupervisedSet, class_texts
from oddsmith.classifier.model import Classifier
from oddsmith.classifier.readers.base import Reader
from oddsmith.classifier.readers.vectors import EmbeddingReader, encode_ahead
from oddsmith.classifier.recipe.recipe import Recipe
from oddsmith.classifier.recipe.resolving import ModelSpec, resolve
from oddsmith.classifier.table import Table, blank_outside
from oddsmith.classifier.task.text_columns import TextProfile, longest_text
from oddsmith.classifier.terms.base import Features, Term
from oddsmith.classifier.terms.embedding import Embedding
from oddsmith.classifier.terms.sets import build_features, limit_parameters, readers_of, with_readers
from oddsmith.classifier.terms.words import TextTerm
from oddsmith.embedding.encoder import CHARACTERS_A_TOKEN
from oddsmith.embedding.source import EncoderId
from oddsmith.engine.arrays import Bools, Floats, Ints
from oddsmith.engine.data import Inputs, take_rows
from oddsmith.engine.partitions import Examples, Partitions, by_partition
from oddsmith.engine.progress import Progress, stages
from oddsmith.errors import DataWarning
from oddsmith.tabular.schema import Column

# A small encoder reads this many tokens in about ten minutes on two cores. `auto` will not risk more.
_MOST_TOKENS_TRIED = 4_000_000
_BY_ROW = "labels", "weights", "groups", "subjects", "duplicates", "times"


@dataclass(frozen=True)
class DividedCounts:
    """DividedCounts has each row's inner fold, once a table of counts has had its rows copied into folds."""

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
    id_like_texts: frozenset[str]
    """These features look like row ids but hold text. `auto` drops them unless their words help."""
    candidate_dates: tuple[Column, ...]
    """These dates are not among the features. `auto` adds one if its weekday, hour or month helps."""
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
    divided_counts: DividedCounts | None = None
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
        counts = self.weights / self.divided_counts.unit if self.divided_counts else np.sign(self.weights)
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
        divided = self.divided_counts
        return replace(
            self,
            rows=rows if self.rows is None else self.rows[rows],
            divided_counts=divided and replace(divided, folds=divided.folds[rows]),
            **{name: own[rows] for name in _BY_ROW if (own := getattr(self, name)) is not None},
        )

    @cached_property
    def text_columns(self) -> list[Column]:
        """`text_columns` lists the features that the recipe, or `auto` at first, reads as text."""
        families, is_auto = self.recipe.families or {}, self.recipe.algorithm == "auto"

        def is_text(column: Column) -> bool:
            if column.name in families:
                return families[column.name].token_unit is not None
            holds_text = column.name in self.texts and column.name not in self.id_like_texts
            return holds_text and (is_auto or column.type == "text")

        return list(filter(is_text, self.feature_columns))

    @cached_property
    def main_text(self) -> Column | None:
        """`main_text` is the longest text feature. Class names and unlabelled rows teach only that one."""
        texts = self.text_columns or [
            each for each in self.feature_columns if each.name in self.id_like_texts
        ]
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
        return blank_outside(self.table, needed)

    def encode_texts(self, progress: Progress) -> Progress:
        """Encode the texts ahead of any fit, if there is an encoder. Return the progress that remains."""
        if not (self.encoder and self.may_encode and self.text_columns):
            return progress
        encoding, rest = stages(progress, 2)
        for column, step in zip(self.text_columns, stages(encoding, len(self.text_columns)), strict=True):
            reader = EmbeddingReader((column,), self.encoder)
            encode_ahead(self._table_for(reader), {reader: column}, step)
        return rest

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
        return self._semi_supervised(training, pool, recipe) if pool or recipe.class_names else training

    def _semi_supervised(self, training: TrainingSet, pool: Pool | None, recipe: Recipe) -> TrainingSet:
        """Add the pool and any class names to a training set, if it has the main text's embedding."""
        for place, text in enumerate(training.features):
            if isinstance(text, Embedding) and text.reader.columns == (self.main_text,):
                names = self._embedded_class_names(text) if recipe.class_names else None
                if pool:
                    pool.embed(text, self._read_table([text.term])[1], self.table.partition_sizes)
                return SemiSupervisedSet(
                    **vars(training), text=place, names=names, pool=pool, table_rows=self.table_rows
                )
        return training

    def _embedded_class_names(self, text: Embedding) -> Floats:
        rows = [{text.term.columns[0]: each} for each in class_texts(self.classes)]
        return text.encode(text.reader.using(self.table.encoders).from_rows(rows))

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
        features = build_features(
            terms, {each.name: each for each in (*self.feature_columns, *self.candidate_dates)}
        )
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


def _by_key(keys: Sequence[str], *data: Any) -> Inputs:
    return dict(zip(keys, data, strict=False))
