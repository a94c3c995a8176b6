"""Which pairs of columns would improve a fit: a score test of every pair at once."""

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np

from oddsmith.engine.arrays import Floats
from oddsmith.engine.logistic.evidence import log_evidence

_PRIOR_VARIANCES = 0.01, 0.04, 0.16, 0.64
LEAST_SCORE = 4
# Columns whose first components correlate so well are copies, such as minutes and their charge.
_COPY = 0.95


def pair_scores(components: Sequence[Floats], residuals: Floats, curvatures: Floats) -> Floats:
    """(columns, columns): about the log Bayes factor for adding each pair's products of components.

    With the components stacked as F, each product has the gradient u = F·diag(r)·Fᵀ and the curvature
    h = F²·diag(c)·F²ᵀ. Their `log_evidence` is summed as if they were independent, and the score is the best
    over a few prior variances.

    components: (components, rows) for each column. residuals: (outputs, rows). curvatures: (rows,).
    """
    stacked = np.concatenate(components, dtype=np.float32)
    starts = np.cumsum([0, *map(len, components)])[:-1]
    gradients = ((stacked * own.astype(np.float32)) @ stacked.T for own in residuals)
    squares = reduce(np.add, (np.square(each, dtype=np.float64) for each in gradients))
    weighted = np.square(stacked) * np.sqrt(curvatures, dtype=np.float32)
    information, contrasts = weighted @ weighted.T, max(len(residuals) - 1, 1)

    def score(variance: float) -> Floats:
        gains = log_evidence(squares, information, variance, contrasts)
        by_pair: Floats = np.add.reduceat(np.add.reduceat(gains, starts, axis=0), starts, axis=1)
        return by_pair

    per_output = 1 if len(residuals) == 1 else 0.5
    best: Floats = np.max([score(variance * per_output) for variance in _PRIOR_VARIANCES], axis=0)
    return best


def best_pairs(
    components: Sequence[Floats], scores: Floats, tried: Sequence[tuple[int, int]], most: int
) -> list[tuple[int, int]]:
    """The best that score well enough, but for those that repeat a better one, or one already `tried`."""
    is_copy = np.abs(np.corrcoef([each[0] for each in components])) > _COPY
    # Among more pairs, more score well by chance.
    least = max(LEAST_SCORE, math.log(math.comb(len(scores), 2)) - 1)
    first, second = np.nonzero(np.triu(scores > least, 1) & ~is_copy)
    chosen = list(tried)
    for at in np.argsort(-scores[first, second], kind="stable"):
        a, b = int(first[at]), int(second[at])
        if not any((is_copy[a, x] and is_copy[b, y]) or (is_copy[a, y] and is_copy[b, x]) for x, y in chosen):
            chosen.append((a, b))
        if len(chosen) == len(tried) + most:
            break
    return chosen[len(tried) :]
