"""The accuracy and the AUC that posteriors imply, and how far chance moves each."""

import numpy as np
from scipy import special

from oddsmith.engine.arrays import Floats, Ints


def chances_of_being_right(posteriors: Floats, actions: Ints) -> Floats:
    """Return each row's posterior of the class that it was given, or NaN where its action is no class."""
    is_class = actions < len(posteriors)
    given = np.take_along_axis(posteriors, np.where(is_class, actions, 0)[None], axis=0)[0]
    return np.where(is_class, given, np.nan)


def expected_accuracy(chances: Floats, weights: Floats | None = None) -> float | None:
    """Return the weighted mean of `chances_of_being_right`, among the rows that have one."""
    is_answered = ~np.isnan(chances)
    own = np.ones(np.count_nonzero(is_answered)) if weights is None else weights[is_answered]
    return min(float(own @ chances[is_answered] / own.sum()), 1) if own.any() else None


def expected_auc(
    log_odds: Floats, weights: Floats | None = None, chances: Floats | None = None
) -> float | None:
    """Return Σ wᵢ wⱼ pᵢ (1 - pⱼ) [sᵢ > sⱼ] / Σ wᵢ wⱼ pᵢ (1 - pⱼ) over pairs of rows i ≠ j. A tie counts half.

    The rows are ranked by their log-odds s, which also give their `chances` p of being positive by default.
    With the labels as the chances, this is the actual AUC.
    """
    p, q = (special.expit(log_odds), special.expit(-log_odds)) if chances is None else (chances, 1 - chances)
    if weights is not None:
        p, q = p * weights, q * weights
    places = np.unique(log_odds, return_inverse=True)[1]
    positives, negatives, with_itself = np.bincount(places, p), np.bincount(places, q), float(p @ q)
    pairs = float(positives.sum() * negatives.sum())
    if len(log_odds) < 2 or pairs <= with_itself:
        return None
    wins = float(positives @ (np.cumsum(negatives) - negatives / 2)) - with_itself / 2
    return min(max(wins / (pairs - with_itself), 0), 1)


def auc_variance(auc: float, one_class: float, other_class: float) -> float:
    """Return the variance of an AUC between classes of these sizes, by Hanley and McNeil (1982).

    Their formula is not symmetric in the classes. The rarer one gets its larger term, whichever is positive.
    """
    rarer, commoner = sorted((one_class, other_class))
    spread = (
        auc * (1 - auc)
        + max(commoner - 1, 0) * (2 * auc**2 / (1 + auc) - auc**2)
        + max(rarer - 1, 0) * (auc / (2 - auc) - auc**2)
    )
    return max(spread, 0) / (rarer * commoner)
