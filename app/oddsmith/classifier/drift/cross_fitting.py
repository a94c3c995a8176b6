"""A model's training rows, scored as new rows would be: each by a fit of its recipe that left it out."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from oddsmith.classifier.drift.observing import Observations, join_observations, observe_scores, text_columns
from oddsmith.classifier.features.sets import term_count
from oddsmith.classifier.model import Classifier
from oddsmith.classifier.recipe.resampling import KFold, make_folds
from oddsmith.classifier.table import Table
from oddsmith.classifier.task.duplicates import with_duplicates_together
from oddsmith.classifier.task.task import open_task
from oddsmith.classifier.validation.held_out import fit_splits
from oddsmith.engine.arrays import Ints
from oddsmith.engine.data import Inputs, take_rows
from oddsmith.engine.progress import Progress
from oddsmith.errors import InvalidInputError

_FOLDS = 5
_ENOUGH_ROWS = 20_000
# With more rows than this for each term, a model scores its own rows much as it does others.
_ROWS_A_TERM = 50


def cross_fitted_scores(classifier: Classifier, trained_on: Table, progress: Progress) -> Observations:
    """Empty if that would tell nothing new, or cannot be done. Only enough of the folds are fitted."""
    has_few_terms = term_count(classifier.features) * _ROWS_A_TERM <= classifier.row_count
    if has_few_terms and not text_columns(classifier):
        return {}
    recipe = classifier.recipe.changed(
        calibration="none", decision=classifier.recipe.decision if classifier.recipe.fit_to_loss else None
    )
    try:
        task = with_duplicates_together(open_task(trained_on, recipe, encoder=classifier.encoder))
        repeats = make_folds(KFold(folds=_FOLDS), task.labels, task.groups, ordered=False)
    except (
        InvalidInputError
    ):  # too few rows or groups, or a recipe that updates have moved on from these rows
        return {}
    if repeats is None or tuple(task.classes) != classifier.classes:
        return {}
    folds = repeats[0].select(repeats[0].splits[: math.ceil(_ENOUGH_ROWS * _FOLDS / len(task.labels))])
    parts: list[Observations] = []
    for some, examples, classifiers, _ in fit_splits(task, folds, progress):
        for found in examples.map(partial(_observe_test_rows, classifiers), some.testing_splits()):
            parts += found
    return join_observations(parts)


def _observe_test_rows(classifiers: Sequence[Classifier], inputs: Inputs, splits: Ints) -> list[Observations]:
    tested = ((each, np.flatnonzero(splits == split)) for split, each in enumerate(classifiers))
    return [observe_scores(each, take_rows(inputs, rows), len(rows)) for each, rows in tested if len(rows)]
