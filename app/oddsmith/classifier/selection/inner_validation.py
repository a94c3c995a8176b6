"""Inner validation cross-validates a recipe within the training rows, for tuning and for calibration."""

import math
from collections.abc import Iterator, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from oddsmith.classifier.additive import AdditiveModel
from oddsmith.classifier.learners.base import Fitter, Regularisation, TrainingSet
from oddsmith.classifier.learners.term_selection import select_terms
from oddsmith.classifier.recipe.recipe import Recipe
from oddsmith.classifier.recipe.resolving import with_selected
from oddsmith.classifier.selection.out_of_fold import OutOfFold, rare_classes
from oddsmith.classifier.task.frequency_tables import with_counts_divided
from oddsmith.classifier.task.task import Task
from oddsmith.engine import resampling
from oddsmith.engine.calibration import Calibration, Method
from oddsmith.engine.folds import Folds
from oddsmith.engine.logistic.solver import TOLERANCE
from oddsmith.engine.progress import Progress, no_progress, stages
from oddsmith.errors import DataWarning, InvalidInputError, listed

INNER_FOLDS = 5
# This many out-of-fold scores (rows times classes) are enough to rank candidates and to fit a calibration.
_ENOUGH_SCORES = 40_000
# Candidates need only be told apart. The one that is chosen is then fitted to the full tolerance.
_SEARCH_TOLERANCE = 1e-4


def inner_folds(task: Task, repeats: int = 1, most_splits: int = INNER_FOLDS) -> list[Folds]:
    """Return each repeat's splits, which obey the task's groups and order. Too few rows give no repeats."""
    scores = task.labelled_count * len(task.classes)
    needed = min(math.ceil(INNER_FOLDS * _ENOUGH_SCORES / scores), most_splits)
    return [folds.select(folds.splits[-needed:]) for folds in _all_folds(task, repeats)]


def _all_folds(task: Task, repeats: int) -> list[Folds]:
    if task.divided_counts is not None:
        _, ids = np.unique(task.divided_counts.folds[task.labels >= 0], return_inverse=True)
        return resampling.predefined(task.labels, ids) if ids.any() else []
    labels = task.labels_with_weight
    units = resampling.count_units(labels, task.groups, task.times)
    if units < 2:
        return []
    # Under a half-life, a forward split would train on rows that have hardly any weight.
    if not task.recipe.ordered or task.recipe.half_life:
        return resampling.k_fold(labels, task.groups, min(INNER_FOLDS, units), repeats=repeats)
    forward = resampling.forward(labels, task.groups, min(INNER_FOLDS, units - 1), task.times)
    return [folds for folds in forward if folds.sizes().all()]


def with_terms_chosen(task: Task, recipe: Recipe, progress: Progress) -> Recipe:
    """Choose the splines and interactions that a completed recipe leaves to "auto", on the task's rows."""
    if not recipe.searches_terms:
        return recipe
    training, kinds = task.training_set(recipe), task.resolve(recipe).selectable
    return with_selected(recipe, select_terms(training, kinds, progress))


class _SplitsAlike(NamedTuple):
    """_SplitsAlike holds the splits that have the same terms, with their shared training set and fitter."""

    folds: Folds
    training: TrainingSet
    fitter: Fitter


class InnerValidation:
    """An inner validation fits a completed recipe to the inner folds, under any number of regularisations.

    Where the recipe leaves its splines or interactions to "auto", each split chooses them from its own rows.
    `start` is a fit to all the rows. Give it only for final fits, since a fit that stops early would keep
    something of what `start` learned from the test rows.
    """

    def __init__(
        self,
        task: Task,
        recipe: Recipe,
        repeats: Sequence[Folds],
        progress: Progress,
        start: AdditiveModel | None = None,
    ) -> None:
        self._task, self._recipe, self._start = task, recipe.changed(priors=None), start
        self._repeats = [
            list(self._grouped(folds, step))
            for folds, step in zip(repeats, stages(progress, len(repeats)), strict=True)
        ]

    def scores(
        self,
        regularisation: Regularisation | None = None,
        progress: Progress = no_progress,
        *,
        is_final: bool = False,
    ) -> list[OutOfFold]:
        """Return each repeat's scores, before calibration and priors.

        Unless `is_final` is set, the fits are rough, and the next call starts from them.
        """
        steps = stages(progress, sum(map(len, self._repeats)))
        tolerance = TOLERANCE if is_final else _SEARCH_TOLERANCE

        def score(some: _SplitsAlike) -> OutOfFold:
            models = some.fitter.fit(
                regularisation, tolerance=tolerance, warm_start=not is_final, progress=next(steps)
            )
            return OutOfFold.of(self._task, some.training.examples, some.folds, models)

        return [OutOfFold.joined(list(map(score, repeat))) for repeat in self._repeats]

    def _grouped(self, folds: Folds, progress: Progress) -> Iterator[_SplitsAlike]:
        task, recipe = self._task, self._recipe
        batches = [folds.select([split]) for split in folds.splits] if recipe.searches_terms else [folds]
        for some, step in zip(batches, stages(progress, len(batches)), strict=True):
            own = recipe
            if recipe.searches_terms:
                own = with_terms_chosen(task.only(some.training_mask()[0][some.ids]), recipe, step)
            training = task.training_set(own).for_inner_folds(self._start)
            yield _SplitsAlike(some, training, training.fitter(some))


def fit_calibration(
    task: Task, recipe: Recipe, whole: AdditiveModel, progress: Progress
) -> tuple[Calibration | None, list[DataWarning]]:
    """Fit the recipe's calibration to out-of-fold scores, like `CalibratedClassifierCV(ensemble=False)`.

    `recipe` has every choice made. The folds start from `whole`, its fit to all the rows.
    """
    method = recipe.calibration_method
    if method is None:
        return None, []
    task = with_counts_divided(task, INNER_FOLDS)
    for folds in inner_folds(task):
        validation = InnerValidation(task, recipe, [folds], no_progress, whole)
        (scores,) = validation.scores(None, progress, is_final=True)
        if len(scores.labels):
            # A search has already said whether there is a signal.
            no_signal = [] if task.recipe.compares_candidates else scores.no_signal(method)
            return scores.calibration(method), [*_not_calibrated(task, method), *no_signal]
    if recipe.unlabelled == "learn":  # The calibration may be only the default, so it is no reason to fail.
        message = "There are too few labelled rows to fit a calibration on. The posteriors may be too sure."
        return None, [DataWarning("not_calibrated", message)]
    raise InvalidInputError(
        "too_few_rows",
        '"calibration" is fitted on rows held out of training, and there are too few rows or groups to hold '
        'any out. Set it to "none", or use more data.',
    )


def _not_calibrated(task: Task, method: Method) -> list[DataWarning]:
    rare = list(compress(task.classes, rare_classes(task.class_observations, method)))
    message = (
        f"There are too few rows of {listed(rare)} to fit a calibration on, so they took no part "
        "in it. Their posteriors may be too sure."
    )
    return [DataWarning("not_calibrated", message)] if rare else []
