"""This module says how far later rows are from a reference, and whether chance explains that.

It compares histograms, means, shares and vectors, and gives the accuracy and AUC that posteriors imply.

Weights are (2, rows): each row's weight w, and the variance v that it adds to a weighted count. For a row
that was observed once v = w², and for a row that stands for w observations v = w.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse, special

from oddsmith.engine.arrays import Bools, Floats, Ints, divide_or_zero

_MIXTURES = np.linspace(0, 1, 5)
_ROUNDING = 1e-9
# Among fewer vectors than this, one pair of like rows would be far beyond what the χ² allows.
_FEWEST_VECTORS = 20
_POINTS_AT_A_TIME = 1024
_RESOLUTION = 1e-6
_RIDGE = 0.5


class PeriodDistance(NamedTuple):
    """A PeriodDistance holds the population stability index (PSI) and the p-value, each as (periods,)."""

    psi: Floats
    p_value: Floats


def count_in_bins(groups: Ints, codes: Ints, shape: tuple[int, int], weights: Floats | None) -> Floats:
    """Return the (2, groups, bins) sums of w and of v. A row whose group or code is -1 is left out."""
    size = shape[0] * shape[1]
    places = np.where((groups < 0) | (codes < 0), size, groups * shape[1] + codes)
    sums = [np.bincount(places, each, size + 1)[:size] for each in ([None] if weights is None else weights)]
    return np.array([sums[0], sums[-1]], np.float64).reshape(2, *shape)


def effective_counts(sums: Floats) -> Floats:
    """Turn the weighted sums of `count_in_bins` into the counts of unweighted rows that would be as precise.

    A bin's count varies Σv / Σw times as much as that of so many unweighted rows. The largest such ratio
    divides them all, which is a cautious form of the design effect of Rao and Scott (1981).
    """
    weights, variances = sums
    return divide_or_zero(weights, divide_or_zero(variances, weights).max(axis=-1, keepdims=True))


def compare_histograms(reference: Floats, counts: Floats) -> PeriodDistance:
    """Compare (periods, bins) `counts` with the nearest variant of the (variants, bins) `reference`.

    Rows that a model learned look different to it from new ones. Where the reference has a variant of each
    kind, any mixture of the two is no drift.
    """
    sizes = reference.sum(axis=1, keepdims=True)
    first, last = (reference / sizes * sizes.min())[[0, -1]]
    mixtures = [first + share * (last - first) for share in _MIXTURES[: 1 if len(reference) == 1 else None]]
    return PeriodDistance(
        np.min([population_stability_index(each, counts) for each in mixtures], axis=0),
        np.max([g_test(each, counts) for each in mixtures], axis=0),
    )


def population_stability_index(reference: Floats, counts: Floats) -> Floats:
    """Return Σ (q - p) ln(q / p) over the bins, whose shares are p in the reference and q in a period.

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
    """Return each period's p-value for the hypothesis that it and the reference come from one population.

    G = 2 Σ observed · ln(observed / expected) over their 2 x k table, which is χ² with k - 1 degrees of
    freedom. Only bins that hold a row count. reference: (bins,). counts: (periods, bins).
    """
    totals = reference + counts
    share = counts.sum(axis=1, keepdims=True) / totals.sum(axis=1, keepdims=True)
    terms = special.rel_entr(counts, totals * share) + special.rel_entr(reference, totals * (1 - share))
    freedom = np.maximum(np.count_nonzero(totals, axis=1) - 1, 1)
    p_values: Floats = special.chdtrc(freedom, np.maximum(2 * terms.sum(axis=1), 0))
    return p_values


def power_sums(values: Floats, groups: Ints, count: int, weights: Floats | None) -> Floats:
    """Return Σ w xᵏ and Σ v xᵏ for k = 0, 1, 2, which add up over partitions. Group -1 is left out.

    values: (quantities, rows). groups: (rows,). The result is (2, 3, quantities, groups).
    """
    rows, sums = len(groups), []
    powers = np.empty((rows, 2 * len(values) + 1))
    powers[:, 0], powers[:, 1 : len(values) + 1] = 1, values.T
    with np.errstate(all="ignore"):
        np.square(values.T, out=powers[:, len(values) + 1 :])
        for own in [np.ones(rows)] if weights is None else weights:
            members = sparse.csc_array((own, groups + 1, np.arange(rows + 1)), (count + 1, rows))
            total, first, second = np.split((members @ powers)[1:].T, [1, len(values) + 1])
            sums.append([np.broadcast_to(total, first.shape), first, second])
    return np.array([sums[0], sums[-1]])


class SampleMean(NamedTuple):
    """A SampleMean holds a weighted mean and variance.

    `size` is the number of unweighted rows that would give a mean as precise.
    """

    size: Floats
    mean: Floats
    variance: Floats

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, sums: Floats) -> Self:
        """Compute the mean from `power_sums`.

        The mean's own variance is Σ v (x - mean)² / (Σ w)², or variance / size.
        """
        (total, first, second), (squares, by_first, by_second) = sums
        mean = first / total
        variance = np.maximum(second / total - mean**2, 0)
        error = (by_second - 2 * mean * by_first + mean**2 * squares) / total**2
        # Where nothing varies beyond rounding, Kish's size stands in.
        varies = (variance > _ROUNDING * mean**2) & (error > 0)
        return cls(np.where(varies, variance / error, total**2 / squares), mean, variance)


class LogOddsChange(NamedTuple):
    """A LogOddsChange holds a signed change in log-odds, and its two-sided p-value."""

    amount: Floats
    p_value: Floats

    def exceeds(self, amount: float, level: float) -> Bools:
        return (np.abs(self.amount) >= amount) & (self.p_value < level)


@np.errstate(all="ignore")
def compare_means(reference: SampleMean, own: SampleMean) -> LogOddsChange:
    """Test each `own` mean against the nearest value between the reference's variants, its first axis.

    z = shift / √(s² (1 / n + 1 / m)). Either sample may have missed a long tail, so s² is the larger of their
    mean squares about the reference's mean. Then z < √n, and a few wild rows prove nothing.
    """
    shift = own.mean - _nearest(reference.mean, own.mean)
    spread = np.maximum(reference.variance.max(axis=0), own.variance + shift**2)
    z = shift / np.sqrt(spread * (1 / own.size + 1 / reference.size.min(axis=0)))
    return LogOddsChange(shift, 2 * special.ndtr(-np.abs(z)))


@np.errstate(all="ignore")
def compare_mean_vectors(reference: SampleMean, own: SampleMean, dimensions: float) -> PeriodDistance:
    """Compare the mean of whitened vectors: (axes, 1) in the reference, and (axes, periods) since.

    The squared distance between two means, less what chance adds to it (Chen and Qin, 2010), is D² in units
    of the variance of one of the k effective `dimensions`. For normal vectors that is their PSI. If nothing
    has changed, k + D² / (1 / n + 1 / m) is about χ² with k degrees of freedom.
    """
    sizes = [np.median(each.size, axis=0) for each in (reference, own)]
    spreads = [each.variance.sum(axis=0) for each in (reference, own)]
    by_chance = sum(spread / (size - 1) for spread, size in zip(spreads, sizes, strict=True))
    distance = np.square(own.mean - reference.mean).sum(axis=0) - by_chance
    psi = distance * dimensions / np.maximum(*spreads)
    psi = np.where((psi > 0) & (np.minimum(*sizes) >= _FEWEST_VECTORS), psi, 0)
    return PeriodDistance(psi, special.chdtrc(dimensions, dimensions + psi / (1 / sizes[0] + 1 / sizes[1])))


@np.errstate(all="ignore")
def compare_mean_posteriors(reference: SampleMean, own: SampleMean) -> LogOddsChange:
    """Test means of probabilities as `compare_means` does, but in odds, which suits a rare class.

    Probabilities of mean p vary less than outcomes do, by the dispersion variance / (p (1 - p)).
    """
    before = _nearest(reference.mean, own.mean)
    dispersion = np.fmax(
        np.fmax.reduce(reference.variance / (reference.mean * (1 - reference.mean))),
        (own.variance + (own.mean - before) ** 2) / (own.mean * (1 - own.mean)),
    )
    return compare_shares(reference.mean, reference.size.min(axis=0), own.mean, own.size, dispersion)


@np.errstate(all="ignore")
def compare_shares(
    variants: Floats, reference_size: Floats, share: Floats, size: Floats, dispersion: Floats | float = 1
) -> LogOddsChange:
    """Test a share of `size` rows against the nearest that lies between some variants of another sample's.

    This is the G-test of their 2 x 2 table. G is divided by any dispersion below 1, as a quasi-likelihood has
    it (Wedderburn, 1974). The variants lie along the first axis, and the rest is broadcast.
    """
    share = np.clip(share, 0, 1)
    before = np.clip(_nearest(variants, share), 0, 1)
    pooled = (before * reference_size + share * size) / (reference_size + size)
    g = 2 * sum(
        rows * (special.rel_entr(own, pooled) + special.rel_entr(1 - own, 1 - pooled))
        for own, rows in ((before, reference_size), (share, size))
    )
    amount = np.where(share == before, 0, special.logit(share) - special.logit(before))
    return LogOddsChange(amount, special.chdtrc(1, np.maximum(g, 0) / np.fmin(dispersion, 1)))


def _nearest(variants: Floats, values: Floats) -> Floats:
    nearest: Floats = np.clip(values, variants.min(axis=0), variants.max(axis=0))
    return nearest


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


class Whitening(NamedTuple):
    """A Whitening shrinks each principal axis of some points, of variance λ, by √(r / (λ + r)).

    A direction in which they hardly vary then counts as much as one in which they do. The ridge r is half
    the mean variance. `axes` is (axes, dimensions), and `cuts` is the share that each axis loses.
    """

    origin: Floats
    axes: Floats
    cuts: Floats

    @classmethod
    def fit(cls, points: Floats) -> Self:
        origin = points.mean(axis=0)
        _, lengths, axes = np.linalg.svd(points - origin, full_matrices=False)
        ridge = _RIDGE * np.square(lengths).sum() / points.shape[1]
        return cls(origin, axes, 1 - np.sqrt(divide_or_zero(ridge, lengths**2 + ridge)) if ridge else lengths)

    def directions(self, points: Floats) -> Floats:
        """Whiten (rows, dimensions) points and scale them to length 1. A point of NaNs becomes 0."""
        centred = np.nan_to_num(points - self.origin)
        white = centred - (centred @ self.axes.T * self.cuts) @ self.axes
        return divide_or_zero(white, np.linalg.norm(white, axis=1, keepdims=True))


def effective_dimensions(points: Floats) -> float:
    """Return (tr Σ)² / tr Σ² for the points' covariance Σ: how many equal axes would vary alike.

    tr Σ² is the mean of (xᵢ·xⱼ)² over pairs of different centred points.
    """
    centred, rows = points - points.mean(axis=0), len(points)
    products = centred @ centred.T
    own = products.diagonal()
    pairs = (np.square(products).sum() - own @ own) / max(rows * (rows - 1), 1)
    return max(float(own.mean() ** 2 / pairs), 1) if pairs > 0 else 1


def squares_to_nearest(centres: Floats, points: Floats, *, leave_own_out: bool = False) -> Floats:
    """Return ‖x - c‖² = ‖x‖² - 2 x·c + ‖c‖² for each point's nearest centre, or NaN for a point of NaNs.

    With `leave_own_out` the points are the centres themselves, and each is set against the others.
    """
    origin = centres.mean(axis=0)
    centres = centres - origin
    lengths = np.vecdot(centres, centres)
    squares = np.empty(len(points))
    for start in range(0, len(points), _POINTS_AT_A_TIME):
        run = slice(start, start + _POINTS_AT_A_TIME)
        some = points[run] - origin
        found = lengths - 2 * some @ centres.T
        if leave_own_out:
            np.fill_diagonal(found[:, start:], np.inf)
        squares[run] = found.min(axis=1) + np.vecdot(some, some)
    # Equal distances must tie, and those of copies be 0, whatever the products' rounding.
    unit = _RESOLUTION * lengths.mean() or 1
    rounded: Floats = np.round(squares / unit) * unit
    return rounded
