"""Fitting a recipe's calibration, on scores out of fold."""

from itertools import compress

from oddsmith.classifier.model import Classifier
from oddsmith.classifier.recipe.recipe import Recipe
from oddsmith.classifier.selection.inner_folds import INNER_FOLDS, inner_folds, rare_classes
from oddsmith.classifier.selection.inner_validation import InnerValidation
from oddsmith.classifier.task.frequency_tables import with_counts_divided
from oddsmith.classifier.task.task import Task
from oddsmith.engine.calibration import Calibration, Method
from oddsmith.engine.progress import Progress, no_progress
from oddsmith.errors import DataWarning, InvalidInputError, listed


def fit_calibration(
    task: Task, recipe: Recipe, whole: Classifier, progress: Progress
) -> tuple[Calibration | None, list[DataWarning]]:
    """`recipe` has every choice made. The folds start from `whole`, its fit to all the rows."""
    method = recipe.calibration_method
    if method is None:
        return None, []
    task = with_counts_divided(task, INNER_FOLDS)
    for folds in inner_folds(task):
        (scores,) = InnerValidation(task, recipe, [folds], no_progress, whole).scores(
            recipe, progress, is_final=True
        )
        if len(scores.labels):
            # A search has already said whether there is a signal.
            no_signal = [] if task.recipe.compares_candidates else scores.no_signal(method)
            return scores.calibration(method), [*_not_calibrated(task, method), *no_signal]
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
