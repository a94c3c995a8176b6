"""This module checks whether a classifier predicts held-out rows better than the class frequencies do."""

import numpy as np
from scipy.special import xlogy

from oddsmith.classifier.model import Classifier
from oddsmith.classifier.selection.inner_validation import INNER_FOLDS, InnerValidation, inner_folds
from oddsmith.classifier.selection.out_of_fold import usual_calibration
from oddsmith.classifier.task.duplicates import with_duplicates_together
from oddsmith.classifier.task.frequency_tables import with_counts_divided
from oddsmith.classifier.task.task import Task
from oddsmith.classifier.terms.sets import total_width
from oddsmith.engine.folds import Folds
from oddsmith.engine.progress import no_progress
from oddsmith.engine.resampling import balanced_sample

# Fewer rows than this fail to show even a strong signal.
_FEWEST_ROWS = 30
# A sample of this many rows, and of some for each class, shows a strong signal at little cost.
_SAMPLED_ROWS, _SAMPLED_OF_A_CLASS = 1000, 20
# A sample must beat the classes' frequencies by this many standard errors, so that noise never does.
_BEYOND_DOUBT = 4


def lacks_signal(task: Task, classifier: Classifier) -> bool:
    """Say whether the recipe does no better than the classes' frequencies on rows held out of the task."""
    if classifier.row_count < _FEWEST_ROWS or _fits_beyond_chance(classifier):
        return False
    task = with_counts_divided(with_duplicates_together(task), INNER_FOLDS)
    sample = task.take(balanced_sample(task.labels, _SAMPLED_ROWS + _SAMPLED_OF_A_CLASS * len(task.classes)))
    if _has_signal(sample, classifier, inner_folds(sample, most_splits=1), _BEYOND_DOUBT):
        return False
    return _has_signal(task, classifier, inner_folds(task), 1) is False


def _has_signal(task: Task, classifier: Classifier, repeats: list[Folds], errors: float) -> bool | None:
    """Cross-validate the classifier's recipe. Return None if no row can be held out."""
    # A model that is too sure of itself still has a signal, which a calibration brings out.
    methods = None, usual_calibration(len(classifier.classes))
    for scores in InnerValidation(task, classifier.recipe, repeats, no_progress).scores():
        if len(scores.labels):
            return any(scores.has_signal(method, errors) for method in methods)
    return None


def _fits_beyond_chance(classifier: Classifier) -> bool:
    """Say whether the training log-likelihood is too high to come from fitting noise.

    On noise, k free weights gain about k / 2 of log-likelihood over the frequencies (Wilks, 1938).
    """
    gain = gain_over_frequencies(classifier)
    weights = total_width(classifier.features) * (len(classifier.classes) - 1)
    return gain is not None and gain * classifier.row_count > 4 * weights + 20


def gain_over_frequencies(classifier: Classifier) -> float | None:
    """Return the mean log-likelihood of a training row's class, less that under the classes' frequencies."""
    likelihood, counts = classifier.fit_report.conditional_log_likelihood, classifier.class_counts
    if likelihood is None:
        return None
    return float((likelihood - np.sum(xlogy(counts, counts / counts.sum()))) / counts.sum())
