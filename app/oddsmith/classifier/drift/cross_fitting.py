"""This module scores the reference's training rows out of fold, since a model is overconfident on them."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from oddsmith.classifier.drift.observing import (
    ScoredRows,
    column_log_odds,
    observe_scores,
    scored_columns,
    text_columns,
)
from oddsmith.classifier.inference.alignment import aligned
from oddsmith.classifier.inference.matching import match_columns
from oddsmith.classifier.model import Classifier
from oddsmith.classifier.recipe.resampling import KFold, make_folds
from oddsmith.classifier.table import Table
from oddsmith.classifier.task.duplicates import with_duplicates_together
from oddsmith.classifier.task.frequency_tables import is_table_of_counts
from oddsmith.classifier.task.hashing import hash_table
from oddsmith.classifier.task.opening import open_task
from oddsmith.classifier.task.task import Task
from oddsmith.classifier.terms.sets import total_width
from oddsmith.classifier.validation.held_out import fit_splits
from oddsmith.engine.arrays import Bools, Ints
from oddsmith.engine.calibration import Posterior
from oddsmith.engine.data import Inputs, take_rows
from oddsmith.engine.folds import Folds
from oddsmith.engine.progress import Progress
from oddsmith.errors import InvalidInputError

_FOLDS = 5
_ENOUGH_ROWS = 20_000
# With more rows than this for each coefficient, a model scores its own rows much as it does others.
_ROWS_A_COEFFICIENT, _CASES_A_COEFFICIENT = 50, 10
_RARE = 0.01
_LEAST_OVERLAP = 0.01


class CrossFitted(NamedTuple):
    """CrossFitted holds the out-of-fold scores of some of a sample's rows.

    The sampled row `places[i]` has its score at `sources[i]` in `scored`. `kept` marks the sampled rows that
    together show how new rows would score.
    """

    places: Ints
    sources: Ints
    scored: ScoredRows
    kept: Bools

    def is_less_right_than(self, sample: ScoredRows, labels: Ints) -> bool:
        """Say whether the out-of-fold scores have a higher log loss than the model's own scores."""
        own = labels[self.places]
        theirs, ours = sample.log_posteriors[own, self.places], self.scored.log_posteriors[own, self.sources]
        return bool(ours.sum() < theirs.sum())


def cross_fit_sample(
    classifier: Classifier, trained_on: Table, reference: Table, sample: Ints, progress: Progress
) -> CrossFitted | None:
    """Give out-of-fold scores to the sampled rows of the reference that are also in the training table.

    Folds are fitted only until enough rows have scores. Return None if the model is unlikely to be
    overfitted, if the tables hardly overlap, or if no folds can be made.
    """
    if not _may_flatter_its_rows(classifier):
        return None
    matches = _matching_training_rows(classifier, trained_on, reference, sample)
    if np.mean(matches >= 0) < _LEAST_OVERLAP or (opened := _folded(classifier, trained_on)) is None:
        return None
    task, folds = opened
    is_learned = (matches >= 0) & (task.labels[matches] >= 0)
    if not is_learned.any():
        return None
    folds = folds.select(folds.splits[: math.ceil(_ENOUGH_ROWS * _FOLDS / is_learned.sum())])
    places = np.flatnonzero(is_learned & (folds.testing_splits()[matches] >= 0))
    if not len(places):
        return None
    wanted, sizes = np.unique(matches[places]), trained_on.partition_sizes
    found, rows = list[ScoredRows](), list[Ints]()
    for some, examples, classifiers, _ in fit_splits(task, folds, progress):
        splits = np.full(len(task.labels), -1, np.int16)
        splits[wanted] = some.testing_splits()[wanted]
        step = partial(
            _score,
            [task.classifier(each, task.recipe) for each in classifiers],
            classifier.posterior,
            list(classifier.used_columns),
            scored_columns(classifier),
        )
        for start, own in zip(np.cumsum(sizes) - sizes, examples.map(step, splits), strict=True):
            rows += (start + tested for tested, _ in own)
            found += (scored for _, scored in own)
    order = np.argsort(np.concatenate(rows))
    # Only some learned rows were scored, so the unlearned rows are subsampled at the same rate.
    kept = ~is_learned & (np.random.default_rng(0).random(len(sample)) < len(places) / is_learned.sum())
    kept[places] = True
    return CrossFitted(places, order[wanted.searchsorted(matches[places])], ScoredRows.joined(found), kept)


def _may_flatter_its_rows(classifier: Classifier) -> bool:
    """Say whether the model may be overfitted: it has text, or few rows or rare cases per coefficient."""
    counts, rows = classifier.class_counts, min(classifier.row_count, classifier.recipe.half_life or math.inf)
    # Weights may hide how rare a class was.
    cases = rows * min(counts.min() / counts.sum(), _RARE if classifier.weight else 1)
    most_coefficients = min(rows / _ROWS_A_COEFFICIENT, cases / _CASES_A_COEFFICIENT)
    return total_width(classifier.features) > most_coefficients or bool(text_columns(classifier))


def _matching_training_rows(
    classifier: Classifier, trained_on: Table, reference: Table, sample: Ints
) -> Ints:
    """Return for each sampled row a training row that has the same features, or -1."""
    if reference is trained_on:
        return sample

    def hashes(table: Table) -> Ints:
        table = aligned(table, classifier, needs_target=False)
        return hash_table(
            table, list(classifier.columns.values()), match_columns(table, classifier.columns)[0]
        )

    known, firsts = np.unique(hashes(trained_on), return_index=True)
    own = hashes(reference)[sample]
    at = np.minimum(known.searchsorted(own), len(known) - 1)
    return np.where(known[at] == own, firsts[at], -1)


def _folded(classifier: Classifier, trained_on: Table) -> tuple[Task, Folds] | None:
    recipe = classifier.recipe.changed(
        calibration="none", decision=classifier.recipe.decision if classifier.recipe.fit_to_loss else None
    )
    try:
        task = with_duplicates_together(open_task(trained_on, recipe, encoder=classifier.encoder))
        repeats = make_folds(KFold(folds=_FOLDS), task.labels, task.groups, ordered=False)
    except InvalidInputError:  # too few rows or groups, or a table that does not suit the recipe
        return None
    is_unfit = tuple(task.classes) != classifier.classes or is_table_of_counts(task)
    return None if repeats is None or is_unfit else (task, repeats[0])


def _score(
    fits: Sequence[Classifier],
    posterior: Posterior,
    used: Sequence[str],
    scored: Sequence[str],
    inputs: Inputs,
    splits: Ints,
) -> list[tuple[Ints, ScoredRows]]:
    """Score each row of a partition with the fit that `splits` names for it.

    `posterior` applies the whole model's calibration and priors. Return each fit's rows and their scores.
    """
    found = []
    for split, fit in enumerate(fits):
        if count := len(rows := np.flatnonzero(splits == split)):
            own = take_rows(inputs, rows)
            log_posteriors, _ = posterior.of(fit.decision_function(own, count))
            parts = np.concatenate([each[:, 0] for _, each in column_log_odds(fit, used, own, count)], axis=1)
            found.append((rows, ScoredRows(observe_scores(fit, scored, own, count), log_posteriors, parts)))
    return found
