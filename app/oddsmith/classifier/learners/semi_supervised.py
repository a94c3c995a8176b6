"""A regression with an encoder can learn from more than its labelled rows, which helps where those are few.

Each class's name becomes one more example of it. Unlabelled rows get labels that a first fit guesses and
their neighbours correct, and a second fit learns from those too. The result is an ordinary regression.
"""

import re
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np
from scipy import sparse

from oddsmith.classifier.additive import NOT_REPORTED, AdditiveModel
from oddsmith.classifier.learners.base import Fitter, Regularisation, TrainingSet
from oddsmith.classifier.readers.vectors import EmbeddingReader
from oddsmith.classifier.terms.sets import total_width
from oddsmith.classifier.terms.words import WordTerm
from oddsmith.engine.arrays import Bools, Floats, Ints
from oddsmith.engine.data import Bag, Inputs, take_rows
from oddsmith.engine.folds import Folds
from oddsmith.engine.label_spreading import Neighbours, sharpened, spread
from oddsmith.engine.logistic.solver import TOLERANCE
from oddsmith.engine.partitions import Examples, Item, Partitions, Result, gather_rows
from oddsmith.engine.progress import Progress, concurrent_stages, no_progress
from oddsmith.errors import DataWarning

# A true label seeds the spreading with this many times the mass of a guess.
_TRUE_SEED = 3
# An unlabelled row weighs this share of a mean labelled one.
_GUESS_WEIGHT = 0.3
# Guessed labels are too noisy to repay an exact fit.
_FIRST_TOLERANCE, _GUESS_TOLERANCE = 1e-3, 0.05
# An inner fold spreads labels over the whole pool, and then fits a sample of it, which is far quicker.
_INNER_GUESSES = 3000
# On two classes, 95% of names that mean nothing have less than this likeness to their texts. On more classes
# they have less still, and good names have from 0.2 to 0.7.
_LEAST_LIKENESS = 0.12
_BYTES_A_CELL = 32

_NAMES_UNUSED = DataWarning(
    "class_names_unused",
    "The classes' names do not describe their texts, so the model did not learn from them. A name helps if "
    'it says what the class is about, as "lost_card" does.',
)
_BETWEEN_WORDS = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])")
_WORD = re.compile(r"[^\W\d_]{3}|[^\W\x00-\u024f]")


def class_texts(classes: Sequence[str]) -> list[str | None]:
    """Spell each class's name as words, as "lost card" for `lost_card`. A name such as `P3` gets None."""
    return [_BETWEEN_WORDS.sub(" ", name).strip() if _WORD.search(name) else None for name in classes]


def embedded_names(classes: Sequence[str], readers: Sequence[EmbeddingReader]) -> dict[str, Floats]:
    """Read each class's name as the text of a row, and return each reader's array by its key."""
    rows = [{each.columns[0].name: text for each in readers} for text in class_texts(classes)]
    return {each.key: each.from_rows(rows) for each in readers}


def _directions(inputs: Inputs, keys: Sequence[str]) -> Floats:
    """Join each row's embeddings, as (rows, dimensions) of length 1. A row with no text has length 0."""
    # An embedding's reader puts two rows of flags after its dimensions.
    vectors = np.nan_to_num(np.concatenate([inputs[key][:-2] for key in keys]).T)
    return _of_length_one(vectors)


def _side_by_side(
    table: Partitions[Inputs], work: Callable[[Item], Result], items: Sequence[Item], size: int
) -> Iterator[Result]:
    """Map over items on the table's threads. They read no partition, so a table of one serves for any."""
    return table.select([0]).map_items(work, items, size)


def _of_length_one(vectors: Floats) -> Floats:
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.ascontiguousarray(vectors / np.where(lengths > 0, lengths, 1))


@dataclass(frozen=True)
class Pool:
    """A pool is the unlabelled rows that training may learn from. Its row numbers are those of the table."""

    rows: Ints
    labelled: Ints
    """`labelled` has all the labelled rows, whether a split trains on them or tests on them."""
    subjects: Ints | None
    """`subjects` has each table row's group, or -1."""
    times: Floats | None
    """`times` has each table row's place in time, if the splits follow an order."""
    neighbours: dict[tuple[str, ...], Neighbours] = field(default_factory=dict)
    """This caches the neighbours among the labelled rows and then the pool's, by the embeddings' keys."""
    inner_fits: dict[Hashable, AdditiveModel] = field(default_factory=dict)
    """This caches the fits of inner folds, since a calibration asks for those that the search has made."""

    def usable(self, trained: Ints) -> Bools:
        """Mark the pool's rows that a split may use, given the labelled rows that it trains on.

        It may use no row of a held-out row's group. If it is tested on later rows, it may use no later row.
        """
        held_out, is_usable = np.setdiff1d(self.labelled, trained), np.ones(len(self.rows), bool)
        if self.subjects is not None:
            groups = self.subjects[held_out]
            is_usable &= ~np.isin(self.subjects[self.rows], groups[groups >= 0])
        if self.times is not None and (self.times[held_out] > (newest := self.times[trained].max())).any():
            is_usable &= self.times[self.rows] <= newest
        return is_usable

    def read(
        self, table: Partitions[Inputs], sizes: Sequence[int], keys: tuple[str, ...], own_rows: Ints | None
    ) -> "Unlabelled":
        """Gather the pool from the inputs of a whole table, and find neighbours by the embeddings `keys`.

        `own_rows` has the table's rows that the training set holds, unless it holds them all.
        """
        inputs = gather_rows(table, sizes, self.rows)
        if keys not in self.neighbours:
            both = gather_rows(table, sizes, self.labelled), inputs
            vectors = np.concatenate([_directions(each, keys) for each in both])
            self.neighbours[keys] = Neighbours.of(vectors, partial(_side_by_side, table, size=vectors.nbytes))
        table_rows = np.arange(sum(sizes)) if own_rows is None else own_rows
        return Unlabelled(self, inputs, self.neighbours[keys], table_rows)


@dataclass(frozen=True)
class Unlabelled:
    """Unlabelled holds a pool as a model reads it."""

    pool: Pool
    inputs: Inputs
    neighbours: Neighbours
    table_rows: Ints
    """`table_rows` has the table's number for each row of the training set's examples."""


@dataclass(frozen=True, kw_only=True)
class SemiSupervisedSet(TrainingSet):
    """This training set adds class names or unlabelled rows to the labelled ones. It fits in memory."""

    names: Mapping[str, Floats]
    """`names` has the embeddings of the classes' names under each embedding reader's key, or is empty."""
    unlabelled: Unlabelled | None
    is_inner: bool = False

    def for_inner_folds(self, start: AdditiveModel | None) -> Self:
        return replace(self, start=start, is_inner=True)

    def fitter(self, folds: Folds) -> Fitter:
        return _Fitter(self, folds)


class _Fitter:
    """This fitter adds rows to each split's own training rows, so nothing in them comes from a test row."""

    def __init__(self, training: SemiSupervisedSet, folds: Folds) -> None:
        self._training, self._class_counts = training, training.class_counts(folds)
        examples = training.examples
        is_used = folds.ids >= 0 if examples.weights is None else (folds.ids >= 0) & (examples.weights > 0)
        self._rows = np.flatnonzero(is_used)
        self._examples = examples.gather(self._rows)
        self._splits = [np.flatnonzero(each[folds.ids[self._rows]]) for each in folds.training_mask()]

    def fit(
        self,
        regularisation: Regularisation | None = None,
        *,
        tolerance: float = TOLERANCE,
        warm_start: bool = False,
        progress: Progress = no_progress,
    ) -> list[AdditiveModel]:
        training, more = self._training, self._training.unlabelled
        work = list(zip(self._splits, concurrent_stages(progress, len(self._splits)), strict=True))
        rows, width = len(self._rows) + (len(more.pool.rows) if more else 0), total_width(training.features)
        size = _BYTES_A_CELL * (rows + width) * (training.examples.class_count + min(width, 1000))
        fit = partial(self._fit_split, regularisation, tolerance)
        models = _side_by_side(training.examples.inputs, fit, work, size)
        # The counts and the likelihood that users see are those of the labelled rows.
        return [
            replace(model, class_counts=counts, fit_report=NOT_REPORTED)
            for model, counts in zip(models, self._class_counts, strict=True)
        ]

    def _fit_split(
        self, regularisation: Regularisation | None, tolerance: float, work: tuple[Ints, Progress]
    ) -> AdditiveModel:
        (places, progress), training, more = work, self._training, self._training.unlabelled
        training = replace(training, learner=training.learner.regularised(regularisation))
        labelled = self._examples.gather(places)
        names = _name_rows(training, labelled) if training.names else None
        known = labelled.followed_by(names)
        if more is None:
            model = _fit(training, known, tolerance, training.start, progress)
        else:
            trained = more.table_rows[self._rows[places]]
            terms = [each.term.model_dump_json() for each in training.features]
            key = (
                training.learner,
                *terms,
                trained.tobytes(),
                known.weights is None or known.weights.tobytes(),
            )
            cache = more.pool.inner_fits if training.is_inner else {}
            if key not in cache:
                # A rough fit keeps something of its start, so this one takes none from `training`.
                first = _fit(training, known, _FIRST_TOLERANCE, None, no_progress)
                guessed = _guessed_rows(more, first, labelled, trained, is_inner=training.is_inner)
                cache[key] = _fit(training, known.followed_by(guessed), _GUESS_TOLERANCE, first, progress)
            model = cache[key]
        return (
            replace(model, warnings=[*model.warnings, _NAMES_UNUSED])
            if training.names and not names
            else model
        )


def _fit(
    training: TrainingSet, rows: Examples, tolerance: float, start: AdditiveModel | None, progress: Progress
) -> AdditiveModel:
    """Fit the training set's learner and features to these rows, which are no sample for Wald's errors."""
    own = TrainingSet(training.learner, training.features, rows, training.positive, False, start)
    return own.fitter(Folds.all_training(rows.labels)).fit(tolerance=tolerance, progress=progress)[0]


def _name_rows(training: SemiSupervisedSet, labelled: Examples) -> Examples | None:
    """Make a row for the name of each class that has training rows, or None if the names mean nothing.

    The row has the name's vector and no word. Its other cells are those of the class's first row, since
    missing ones would be taken for evidence.
    """
    classes, firsts = np.unique(labelled.labels, return_index=True)
    keys, names = list(training.names), take_rows(training.names, classes)
    vectors = _directions(names, keys)
    is_named = vectors.any(axis=1)
    sums = sparse.csr_array(labelled.labels == classes[is_named, None]) @ _directions(
        labelled.in_memory, keys
    )
    if not _suit_their_classes(vectors[is_named], _of_length_one(sums)):
        return None
    inputs = dict(take_rows(labelled.in_memory, firsts)) | dict(names)
    for key in {each.reader.key for each in training.features if isinstance(each.term, WordTerm)}:
        inputs[key] = Bag(sparse.csr_array(inputs[key].counts.shape), inputs[key].lengths)
    rows = Examples.of(inputs, classes, np.full(len(classes), _mean_weight(labelled)), labelled.class_count)
    return rows.gather(np.flatnonzero(is_named))


def _suit_their_classes(names: Floats, centres: Floats) -> bool:
    """Say whether the (classes, dimensions) names differ from each other as their classes' centres do.

    The likeness is the mean cosine of a name and its centre. Both are centred first, since short names
    resemble each other more than they do any text.
    """
    if len(names) < 2:
        return False
    names, centres = (_of_length_one(each - each.mean(axis=0)) for each in (names, centres))
    return bool(np.vecdot(names, centres).mean() >= _LEAST_LIKENESS)


def _guessed_rows(
    more: Unlabelled, first: AdditiveModel, labelled: Examples, trained: Ints, *, is_inner: bool
) -> Examples | None:
    """Give soft labels to the pool's usable rows, or return None if it has none.

    `first` is the fit to the `labelled` rows, whose numbers in the table are `trained`.
    """
    is_usable, classes, unit = more.pool.usable(trained), labelled.class_count, _mean_weight(labelled)
    if not (count := int(is_usable.sum())):
        return None
    inputs = take_rows(more.inputs, np.flatnonzero(is_usable))
    # A table of counts repeats its rows, and the graph has each of them once.
    nodes, node_of_row = np.unique(trained, return_inverse=True)
    seeds = np.zeros((len(nodes), classes))
    shares = 1 if labelled.weights is None else labelled.weights / unit
    np.add.at(seeds, (node_of_row, labelled.labels), _TRUE_SEED * shares)
    graph = more.neighbours.graph(np.concatenate([np.isin(more.pool.labelled, nodes), is_usable]))
    mass = spread(graph, np.concatenate([seeds, np.exp(first.log_posteriors(inputs, count)[0].T)]))
    fitted = np.sort(np.random.default_rng(0).permutation(count)[: _INNER_GUESSES if is_inner else None])
    guesses = sharpened(mass[len(nodes) + fitted], first.class_counts)
    weights = np.full(len(fitted), _GUESS_WEIGHT * unit * count / len(fitted))
    rows = Examples.of(take_rows(inputs, fitted), guesses.argmax(axis=1), weights, classes)
    return replace(rows, soft_labels=guesses)


def _mean_weight(examples: Examples) -> float:
    return 1.0 if examples.weights is None else float(examples.weights.mean())
