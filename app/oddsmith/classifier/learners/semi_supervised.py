"""A regression with an encoder can learn from more than its labelled rows, which helps where those are few.

Each class's name becomes one more example of it. Unlabelled rows get pseudo-labels, which a first fit guesses
and their neighbours correct, and a second fit learns from those too. The result is an ordinary regression.

Both teach only the weights of one text's vector. Every other weight, and every statistic that a model shows
or stores, comes from the labelled rows alone.
"""

import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self, cast

import numpy as np
from scipy import sparse

from oddsmith.classifier.additive import NOT_REPORTED, AdditiveModel
from oddsmith.classifier.learners.base import ExtraRows, Fitter, Regularisation, TrainingSet
from oddsmith.classifier.terms.embedding import Embedding
from oddsmith.classifier.terms.sets import total_width
from oddsmith.engine.arrays import Bools, Floats, Ints, log_normalise
from oddsmith.engine.data import Inputs
from oddsmith.engine.effects import Coefficients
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
_FIRST_TOLERANCE, _GUESS_TOLERANCE = 1e-3, 0.1
# An inner fold spreads labels over the whole pool, and then fits a sample of it, which is far quicker.
_INNER_GUESSES = 2000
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


@dataclass
class Pool:
    """A pool is the unlabelled rows that training may learn from. Its row numbers are those of the table."""

    rows: Ints
    labelled: Ints
    """`labelled` has all the labelled rows, whether a split trains on them or tests on them."""
    subjects: Ints | None
    """`subjects` has each table row's group, or -1."""
    times: Floats | None
    """`times` has each table row's place in time, if the splits follow an order."""
    vectors: Floats = field(init=False)
    """`embed` sets `vectors` to the pool's (dimensions, rows) embeddings."""
    neighbours: Neighbours | None = None
    """`embed` finds the `neighbours` among the labelled rows and the pool's, numbered in that order."""
    inner_fits: dict[Hashable, AdditiveModel] = field(default_factory=dict)
    """The fits of inner folds are cached here, since a calibration repeats those of the search."""

    def embed(self, text: Embedding, table: Partitions[Inputs], sizes: Sequence[int]) -> None:
        """Take the rows' vectors from the inputs of the whole table, unless that has been done."""
        if self.neighbours is None:
            known, self.vectors = (
                np.nan_to_num(text.transform(gather_rows(table, sizes, each)))
                for each in (self.labelled, self.rows)
            )
            both = _of_length_one(np.concatenate([known.T, self.vectors.T], dtype=np.float32))
            self.neighbours = Neighbours.of(both, partial(_side_by_side, table, size=both.nbytes))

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


@dataclass(frozen=True, kw_only=True)
class SemiSupervisedSet(TrainingSet):
    """This training set adds class names or a pool to the labelled rows, and fits them all in memory."""

    text: int
    """`text` is the index of the feature that they teach, which is an embedding."""
    names: Floats | None
    """`names` has the (dimensions, classes) embeddings of the classes' names, with NaN for a mere code."""
    pool: Pool | None
    table_rows: Ints
    """`table_rows` has the table's number for each row of the examples."""
    is_inner: bool = False

    def for_inner_folds(self, start: AdditiveModel | None) -> Self:
        return replace(self, start=start, is_inner=True)

    def fitter(self, folds: Folds) -> Fitter:
        return _SemiSupervisedFitter(self, folds)


class _SemiSupervisedFitter:
    """This fitter adds rows to each split's own training rows, so nothing in them comes from a test row."""

    def __init__(self, training: SemiSupervisedSet, folds: Folds) -> None:
        training.class_counts(folds)  # This refuses a split that has no weight.
        weights = training.examples.weights
        rows = np.flatnonzero(folds.ids >= 0 if weights is None else (folds.ids >= 0) & (weights > 0))
        self._training, self._table_rows = training, training.table_rows[rows]
        self._examples = training.examples.gather(rows)
        self._splits = [np.flatnonzero(each[folds.ids[rows]]) for each in folds.training_mask()]

    def fit(
        self,
        regularisation: Regularisation | None = None,
        *,
        tolerance: float = TOLERANCE,
        warm_start: bool = False,
        progress: Progress = no_progress,
    ) -> list[AdditiveModel]:
        training = replace(self._training, learner=self._training.learner.regularised(regularisation))
        rows = len(self._table_rows) + (len(training.pool.rows) if training.pool else 0)
        width = total_width(training.features)
        size = _BYTES_A_CELL * (rows + width) * (training.examples.class_count + min(width, 1000))
        work = list(zip(self._splits, concurrent_stages(progress, len(self._splits)), strict=True))
        fit = partial(self._fit_split, training, tolerance)
        return list(_side_by_side(training.examples.inputs, fit, work, size))

    def _fit_split(
        self, training: SemiSupervisedSet, tolerance: float, work: tuple[Ints, Progress]
    ) -> AdditiveModel:
        places, progress = work
        split = replace(training, examples=self._examples.gather(places), table_rows=self._table_rows[places])
        names = _name_rows(split)
        if split.pool is None:
            model = _fit(split, names, tolerance, split.start, progress)
        else:
            model = _fit_with_pool(split, split.pool, names, progress)
        is_unused = split.names is not None and not names
        return replace(model, warnings=[*model.warnings, _NAMES_UNUSED]) if is_unused else model


def _fit(
    split: TrainingSet,
    extra: list[ExtraRows],
    tolerance: float,
    start: AdditiveModel | None,
    progress: Progress,
) -> AdditiveModel:
    """Fit all of a split's examples and the extra rows.

    The extra rows are not observations, so the model gets no standard errors and no likelihood of its own.
    """
    rows = split.examples
    own = TrainingSet(split.learner, split.features, rows, split.positive, False, start, extra)
    (model,) = own.fitter(Folds.all_training(rows.labels)).fit(tolerance=tolerance, progress=progress)
    return replace(model, fit_report=NOT_REPORTED)


def _name_rows(split: SemiSupervisedSet) -> list[ExtraRows]:
    """Make a row of each trained class's name. Make none if the names do not describe the classes' texts.

    Their likeness is the mean cosine of a name and its class's centre. Both are centred first, since short
    names resemble each other more than they do any text.
    """
    rows, names = split.examples, split.names
    if names is None or len(classes := np.intersect1d(rows.labels, np.flatnonzero(~np.isnan(names[0])))) < 2:
        return []
    texts = np.nan_to_num(split.features[split.text].transform(rows.in_memory))
    centres = _of_length_one(sparse.csr_array(rows.labels == classes[:, None]) @ texts.T)
    own, centres = (_of_length_one(each - each.mean(axis=0)) for each in (names.T[classes], centres))
    if np.vecdot(own, centres).mean() < _LEAST_LIKENESS:
        return []
    return [
        ExtraRows(split.text, names[:, classes], np.eye(rows.class_count)[:, classes], _mean_weight(rows))
    ]


def _fit_with_pool(
    split: SemiSupervisedSet, pool: Pool, names: list[ExtraRows], progress: Progress
) -> AdditiveModel:
    """Fit once to guess the pool's labels, and again to learn them."""
    weights, cache = split.examples.weights, pool.inner_fits if split.is_inner else {}
    terms = (each.term.model_dump_json() for each in split.features)
    rows = (each.tobytes() for each in (split.table_rows, weights) if each is not None)
    if (key := (split.learner, bool(names), *terms, *rows)) not in cache:
        # These fits are rough, and so would keep something of a start that had seen the test rows.
        first = _fit(split, names, _FIRST_TOLERANCE, None, no_progress)
        guessed = _guessed_rows(split, pool, first)
        cache[key] = _fit(split, [*names, *guessed], _GUESS_TOLERANCE, first, progress)
    return cache[key]


def _guessed_rows(split: SemiSupervisedSet, pool: Pool, first: AdditiveModel) -> list[ExtraRows]:
    """Give pseudo-labels to the pool's usable rows, by spreading the true labels and those of a first fit."""
    rows, is_usable, unit = split.examples, pool.usable(split.table_rows), _mean_weight(split.examples)
    if pool.neighbours is None or not (count := int(is_usable.sum())):
        return []
    # A table of counts repeats its rows, and the graph has each of them once.
    nodes, node_of_row = np.unique(split.table_rows, return_inverse=True)
    seeds = np.zeros((len(nodes), rows.class_count))
    shares = 1 if rows.weights is None else rows.weights / unit
    np.add.at(seeds, (node_of_row, rows.labels), _TRUE_SEED * shares)
    line = cast(Coefficients, first.features[split.text].effect.coefficients())
    scores = (line.weights.T @ pool.vectors)[:, is_usable] + (first.intercept + line.offset)[:, None]
    graph = pool.neighbours.graph(np.concatenate([np.isin(pool.labelled, nodes), is_usable]))
    seeds = np.concatenate([seeds, np.exp(log_normalise(scores).T)], dtype=np.float32)
    mass, most = spread(graph, seeds)[len(nodes) :], _INNER_GUESSES if split.is_inner else count
    fitted = np.sort(np.random.default_rng(0).permutation(count)[:most])
    guesses = sharpened(mass[fitted], first.class_counts).T
    vectors = pool.vectors.take(np.flatnonzero(is_usable)[fitted], axis=1)
    return [ExtraRows(split.text, vectors, guesses, _GUESS_WEIGHT * unit * count / len(fitted))]


def _mean_weight(examples: Examples) -> float:
    return 1.0 if examples.weights is None else float(examples.weights.mean())


def _of_length_one(vectors: Floats) -> Floats:
    """Scale each of the (rows, dimensions) vectors to length 1. One of length 0 stays so."""
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.ascontiguousarray(vectors / np.where(lengths > 0, lengths, 1))


def _side_by_side(
    table: Partitions[Inputs], work: Callable[[Item], Result], items: Sequence[Item], size: int
) -> Iterator[Result]:
    """Work on several items at once, on the threads of the table's job.

    `map_items` does so only for a single partition. These items read none, so the first one is selected.
    """
    return table.select([0]).map_items(work, items, size)
