"""Whether a classifier that no search or calibration has cross-validated has learned anything."""

import numpy as np
from scipy.special import xlogy

from oddsmith.classifier.features.sets import term_count
from oddsmith.classifier.model import Classifier
from oddsmith.classifier.selection.inner_folds import INNER_FOLDS, inner_folds
from oddsmith.classifier.selection.inner_validation import InnerValidation
from oddsmith.classifier.task.duplicates import with_duplicates_together
from oddsmith.classifier.task.frequency_tables import with_counts_divided
from oddsmith.classifier.task.task import Task
from oddsmith.engine.calibration import Method
from oddsmith.engine.progress import no_progress

# Fewer rows than this fail to show even a strong signal.
_FEWEST_ROWS = 30
# A number of splits, and the standard errors by which they must beat the classes' frequencies.
_STAGES = (1, 4), (INNER_FOLDS, 1)


def lacks_signal(task: Task, classifier: Classifier) -> bool:
    """Say whether the recipe does no better than the classes' frequencies on rows held out of the task."""
    if classifier.row_count < _FEWEST_ROWS or _fits_beyond_chance(classifier):
        return False
    task, recipe = with_counts_divided(with_duplicates_together(task), INNER_FOLDS), classifier.recipe
    # A model that is too sure of itself still has a signal, which a calibration brings out.
    methods: list[Method | None] = [None, "sigmoid" if len(classifier.classes) == 2 else "temperature"]
    is_tested = False
    for splits, errors in _STAGES:
        validation = InnerValidation(
            task, recipe, inner_folds(task, most_splits=splits), no_progress, classifier
        )
        for scores in validation.scores(recipe, no_progress, is_final=True):
            is_tested = len(scores.labels) > 0
            if is_tested and any(scores.has_signal(method, errors) for method in methods):
                return False
    return is_tested


def _fits_beyond_chance(classifier: Classifier) -> bool:
    """Say whether the fit to the training rows leaves no doubt, which saves the cross-validation.

    On noise, k free weights gain about k / 2 of log-likelihood over the frequencies (Wilks, 1938).
    """
    likelihood, counts = classifier.fit_report.conditional_log_likelihood, classifier.class_counts
    if likelihood is None:
        return False
    gain = (likelihood - np.sum(xlogy(counts, counts / counts.sum()))) * classifier.row_count / counts.sum()
    return bool(gain > 4 * term_count(classifier.features) * (len(counts) - 1) + 20)
