"""Which number columns a linear model gets wrong: a test of its residuals, bin by bin."""

import numpy as np
from scipy import special

from oddsmith.engine.arrays import Bools, Floats, Ints, divide_or_zero
from oddsmith.engine.one_hot import OneHot

FALSE_ALARMS = 0.1


def residual_terms(posteriors: Floats, labels: Ints, counts: Floats) -> Floats:
    """(rows, 2 · classes): each row's residuals y - p, and then their variances p(1 - p), times its count.

    posteriors: (classes, rows), out of fold. A row stands for `counts` observations.
    """
    residuals = (np.arange(len(posteriors))[:, None] == labels) - posteriors
    return (np.concatenate([residuals, posteriors * (1 - posteriors)]) * counts).T


def is_nonlinear(sums: Floats, bins: OneHot) -> Bools:
    """For each column, whether the labels stray from the posteriors in some of its bins.

    As in Hosmer and Lemeshow's test (1980), but binned by the column: with K classes, (K - 1) / K times
    Σ (Σ residuals)² / Σ variances, over bins and classes, is about χ² on (bins - 2)(K - 1) degrees of
    freedom. By Bonferroni's bound, a linear column is picked in a `FALSE_ALARMS` share of datasets.

    sums: (indicators, 2K), of `residual_terms` over the rows of each bin.
    """
    residuals, variances = np.split(sums, 2, axis=1)
    classes = residuals.shape[1]
    # Half a row is added to each variance, or one surprise in a bin of near certainties would decide.
    squares = divide_or_zero(residuals**2, variances + 0.5).sum(axis=1)
    statistics = np.add.reduceat(squares, bins.starts) * (classes - 1) / classes
    freedom = (np.array(bins.level_counts) - 2) * (classes - 1)
    p_values = special.chdtrc(np.maximum(freedom, 1), statistics)
    found: Bools = (freedom > 0) & (p_values < FALSE_ALARMS / len(freedom))
    return found
