"""This module gives each row's own value, for the metrics that are a mean over the rows."""

import numpy as np

from oddsmith.engine.arrays import Floats, Ints


def log_losses(log_posteriors: Floats, actual: Ints) -> Floats:
    """Return each row's -ln p(actual class), which is infinite for a label that the model never saw.

    log_posteriors: (classes, rows). actual: (rows,), where such a label is at least `classes`.
    """
    classes, rows = log_posteriors.shape
    known = np.minimum(actual, classes - 1, dtype=np.intp)
    losses: Floats = 0 - log_posteriors[known, np.arange(rows)]  # a plain minus would give -0.0
    losses[actual >= classes] = np.inf
    return losses


def log_losses_of_known_labels(log_posteriors: Floats, actual: Ints) -> Floats:
    """Return each row's log loss, but NaN for a label that the model never saw, which leaves the row out."""
    return np.where(actual < len(log_posteriors), log_losses(log_posteriors, actual), np.nan)


def top_k_hits(log_posteriors: Floats, actual: Ints, k: int) -> Floats:
    """Return 1 where the actual class is among the `k` likeliest, and else 0. Ties go to the first class."""
    own, ahead = -log_losses(log_posteriors, actual), np.zeros(len(actual), np.int16)
    for class_index, rival in enumerate(log_posteriors):
        ahead += (rival > own) | ((rival == own) & (class_index < actual))
    hits: Floats = (ahead < k).astype(float)
    return hits


def brier_scores(log_posteriors: Floats, actual: Ints, positive: int | None) -> Floats:
    """Return each row's Σₖ (pₖ - yₖ)², where y is 1 for the actual class and 0 for the rest (Brier, 1950).

    Given a `positive` class, only its term counts, as is usual for two classes. A label that the model never
    saw has p = 0, and so adds 1. The shapes are those of `log_losses`.
    """
    if positive is not None:
        return _squared_error(log_posteriors, actual, positive)
    errors = (actual >= len(log_posteriors)).astype(float)
    for class_index in range(len(log_posteriors)):
        errors += _squared_error(log_posteriors, actual, class_index)
    return errors


def _squared_error(log_posteriors: Floats, actual: Ints, class_index: int) -> Floats:
    errors: Floats = np.exp(log_posteriors[class_index])
    errors -= actual == class_index
    errors *= errors
    return errors
