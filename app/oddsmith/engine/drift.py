"""How far two histograms differ, whether chance explains that, and what accuracy posteriors imply."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from oddsmith.engine.arrays import Floats, Ints

_MIXTURES = np.linspace(0, 1, 5)


class HistogramDistance(NamedTuple):
    """Each is (periods,)."""

    psi: Floats
    p_value: Floats


def compare_histograms(reference: Floats, counts: Floats) -> HistogramDistance:
    """Each period's (periods, bins) `counts` against the nearest variant of the (variants, bins) `reference`.

    Rows that a model learned look different to it from new ones. Where the reference has a variant of each
    kind, any mixture of the two is no drift.
    """
    sizes = reference.sum(axis=1, keepdims=True)
    first, last = (reference / sizes * sizes.min())[[0, -1]]
    mixtures = [first + share * (last - first) for share in _MIXTURES[: 1 if len(reference) == 1 else None]]
    return HistogramDistance(
        np.min([population_stability_index(each, counts) for each in mixtures], axis=0),
        np.max([g_test(each, counts) for each in mixtures], axis=0),
    )


def population_stability_index(reference: Floats, counts: Floats) -> Floats:
    """Σ (q - p) ln(q / p) over the bins, whose shares are p in the reference and q in a period.

    An empty bin is taken to hold half a row, but never more than its share on the other side.
    reference: (bins,). counts: (periods, bins).
    """
    sizes = counts.sum(axis=1, keepdims=True)
    before, after = reference / reference.sum(), counts / sizes
    p = np.where(before > 0, before, np.minimum(0.5 / reference.sum(), after))
    q = np.where(after > 0, after, np.minimum(0.5 / sizes, before))
    index: Floats = (special.rel_entr(q, p) + special.rel_entr(p, q)).sum(axis=1)
    return index


def g_test(reference: Floats, counts: Floats) -> Floats:
    """The p-value that each period and the reference are samples of one population.

    G = 2 Σ observed · ln(observed / expected) over their 2 x k table, which is χ² with k - 1 degrees of
    freedom. Only bins that hold a row count. reference: (bins,). counts: (periods, bins).
    """
    totals = reference + counts
    share = counts.sum(axis=1, keepdims=True) / totals.sum(axis=1, keepdims=True)
    terms = special.rel_entr(counts, totals * share) + special.rel_entr(reference, totals * (1 - share))
    freedom = np.maximum(np.count_nonzero(totals, axis=1) - 1, 1)
    p_values: Floats = special.chdtrc(freedom, np.maximum(2 * terms.sum(axis=1), 0))
    return p_values


class Expectation(NamedTuple):
    """A metric's mean if each label were drawn from its row's posteriors, and its standard deviation."""

    value: float
    deviation: float


def chances_of_being_right(log_posteriors: Floats, actions: Ints) -> Floats:
    """Each row's posterior of the class that it was given. NaN where its action is no class."""
    is_class = actions < len(log_posteriors)
    given = np.take_along_axis(log_posteriors, np.where(is_class, actions, 0)[None], axis=0)[0]
    return np.where(is_class, np.exp(given), np.nan)


def expected_accuracy(chances: Floats, weights: Floats | None = None) -> Expectation | None:
    """The weighted mean of `chances_of_being_right`, among the rows that have one."""
    is_answered = ~np.isnan(chances)
    right = chances[is_answered]
    own = np.ones(len(right)) if weights is None else weights[is_answered]
    if not own.any():
        return None
    shares = own / own.sum()
    return Expectation(min(float(shares @ right), 1), math.sqrt(shares**2 @ (right * (1 - right))))


def expected_auc(log_odds: Floats, weights: Floats | None = None) -> Expectation | None:
    """Σ wᵢ wⱼ pᵢ (1 - pⱼ) [sᵢ > sⱼ] / Σ wᵢ wⱼ pᵢ (1 - pⱼ) over pairs of rows i ≠ j. A tie counts half.

    The deviation is Hanley and McNeil's (1982), for the effective size that each side is expected to have.
    """
    if weights is None:
        scores, counts = np.unique(log_odds, return_counts=True)
        totals = squares = counts.astype(float)
    else:
        scores, places = np.unique(log_odds, return_inverse=True)
        totals, squares = (np.bincount(places, each).astype(float) for each in (weights, weights**2))
    p, q = special.expit(scores), special.expit(-scores)
    positives, negatives, with_itself = totals * p, totals * q, float(squares @ (p * q))
    pairs = float(positives.sum() * negatives.sum())
    if len(log_odds) < 2 or pairs <= with_itself:
        return None
    wins = float(positives @ (np.cumsum(negatives) - negatives / 2)) - with_itself / 2
    auc = min(max(wins / (pairs - with_itself), 0), 1)
    m, n = (float(totals @ each / (squares @ each) * (totals @ each)) for each in (p, q))
    spread = (
        auc * (1 - auc)
        + max(m - 1, 0) * (auc / (2 - auc) - auc**2)
        + max(n - 1, 0) * (2 * auc**2 / (1 + auc) - auc**2)
    )
    return Expectation(auc, math.sqrt(max(spread, 0) / (m * n)))
