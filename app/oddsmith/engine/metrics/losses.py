"""Metrics that are a mean over the rows: each prediction's own term."""

import numpy as np

from oddsmith.engine.arrays import Floats, Ints


def log_losses(log_posteriors: Floats, actual: Ints) -> Floats:
    """Infinite for a label that the model never saw."""
    classes, rows = log_posteriors.shape
    losses: Floats = 0 - log_posteriors[np.minimum(actual, classes - 1, dtype=np.intp), np.arange(rows)]
    losses[actual >= classes] = np.inf
    return losses


def squared_errors(log_posteriors: Floats, actual: Ints, positive: int | None) -> Floats:
    """Of the positive class's posterior; without one, summed over the labels."""
    if positive is not None:
        return _squared_error(log_posteriors, actual, positive)
    errors = (actual >= len(log_posteriors)).astype(float)
    for of in range(len(log_posteriors)):
        errors += _squared_error(log_posteriors, actual, of)
    return errors


def _squared_error(log_posteriors: Floats, actual: Ints, of: int) -> Floats:
    errors: Floats = np.exp(log_posteriors[of])
    errors -= actual == of
    errors *= errors
    return errors
