"""This module turns a model's scores into its final posteriors: it calibrates them, and then applies priors.

A calibration is fitted on out-of-fold scores. Where those hold no rows of a class, or none of any other, that
class's odds are left as they are.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self, TypeAlias

import numpy as np
import scipy  # the slow `scipy.optimize` then loads only when a calibration is fitted
from scipy import special

from oddsmith.engine.arrays import Bools, Floats, Ints, log_frequencies, log_normalise
from oddsmith.engine.decisions import log_odds
from oddsmith.engine.statistics.base import ArrayReader, Arrays

Method: TypeAlias = Literal["sigmoid", "isotonic", "temperature"]

# An isotonic curve may reach 0 or 1, so probabilities stay this far from both and log loss stays finite.
ISOTONIC_MARGIN = 1e-6
# Unsmoothed models give infinite log-odds, which no curve can be fitted through.
MAX_LOG_ODDS = 1e5
# These knots trace the logistic function, and so leave a class's odds unchanged up to the margin.
_UNCHANGED_KNOTS = np.array([np.linspace(-14, 14, 281), special.expit(np.linspace(-14, 14, 281))])


@dataclass(frozen=True)
class Temperature:
    """Temperature scaling (Guo et al., 2017) gives softmax(factor · log-posteriors), which changes no label.

    `factor` is 1 / temperature.
    """

    factor: float

    @classmethod
    def fit(cls, log_posteriors: Floats, labels: Ints, weights: Floats) -> Self:
        """Find the factor that minimises the log loss.

        The loss is convex in it, so its slope has at most one root.

        With scores s, posteriors q = softmax(factor · s) and targets t, the slope is Σ weight · (q·s - t·s).

        log_posteriors: (classes, rows). labels, weights: (rows,).
        """
        if len(np.unique(labels)) < 2:
            return cls(1.0)
        scores = np.maximum(log_posteriors, -MAX_LOG_ODDS)
        # Label smoothing, towards each row's best rival: faultless folds would give an infinite factor.
        own = np.arange(len(scores))[:, None] == labels
        smoothing = 1 / (weights.sum() + 2)
        target = (1 - smoothing) * scores[labels, np.arange(len(labels))]
        target += smoothing * np.where(own, -np.inf, scores).max(axis=0)

        def slope(log_factor: float) -> float:
            posteriors = np.exp(log_normalise(scores * np.exp(log_factor)))
            return float(weights @ ((posteriors * scores).sum(axis=0) - target))

        low, high = np.log(1e-6), np.log(1e2)
        if slope(low) >= 0:
            return cls(float(np.exp(low)))
        if slope(high) <= 0:
            return cls(float(np.exp(high)))
        return cls(float(np.exp(scipy.optimize.brentq(slope, low, high, xtol=1e-10))))

    def apply(self, log_posteriors: Floats) -> Floats:
        """Return the scaled (classes, rows) scores, which are not yet normalised."""
        return np.maximum(log_posteriors, -MAX_LOG_ODDS) * self.factor

    def save(self) -> Arrays:
        return {"factor": np.array([self.factor])}

    @classmethod
    def load(cls, read: ArrayReader, classes: int) -> Self:
        return cls(float(read("factor", (1,), "count")[0]))


@dataclass(frozen=True)
class Sigmoid:
    """Platt scaling (Platt, 1999) gives p = expit(slope · log-odds + shift), for each class against the rest.

    Both fields are (curves, 1).
    """

    slope: Floats
    shift: Floats

    @classmethod
    def fit(cls, log_posteriors: Floats, labels: Ints, weights: Floats) -> Self:
        """Fit the curves to (classes, rows) log-posteriors, with (rows,) labels and weights."""
        curves = _one_vs_rest(log_posteriors, labels, weights)
        lines = np.array([_fit_sigmoid(*each, weights) if each else (1.0, 0.0) for each in curves])
        return cls(lines[:, :1], lines[:, 1:])

    def apply(self, log_posteriors: Floats) -> Floats:
        """Return log p as (classes, rows). With more than two classes the result is not yet normalised."""
        odds = _curve_inputs(log_posteriors) * self.slope + self.shift
        if len(odds) == 1:
            odds = np.concatenate([-odds, odds])
        logs: Floats = -np.logaddexp(0, -odds)
        return logs

    def save(self) -> Arrays:
        return {"slope": self.slope, "shift": self.shift}

    @classmethod
    def load(cls, read: ArrayReader, classes: int) -> Self:
        shape = len(_curves(classes)), 1
        return cls(read("slope", shape, "weight"), read("shift", shape, "weight"))


@dataclass(frozen=True)
class Isotonic:
    """Isotonic calibration (Zadrozny and Elkan, 2002) fits a rising curve for each class against the rest.

    Each of `knots` is (2, knots): log-odds, and the probabilities to interpolate between.
    """

    knots: tuple[Floats, ...]

    @classmethod
    def fit(cls, log_posteriors: Floats, labels: Ints, weights: Floats) -> Self:
        """Fit the curves to (classes, rows) log-posteriors, with (rows,) labels and weights."""
        curves = _one_vs_rest(log_posteriors, labels, weights)
        return cls(tuple(_fit_isotonic(*each, weights) if each else _UNCHANGED_KNOTS for each in curves))

    def apply(self, log_posteriors: Floats) -> Floats:
        """Return (classes, rows) log-posteriors, normalised and kept a margin away from 0 and 1."""
        pairs = zip(_curve_inputs(log_posteriors), self.knots, strict=True)
        probabilities = np.array([np.interp(odds, *knots) for odds, knots in pairs])
        if len(probabilities) == 1:
            probabilities = np.concatenate([1 - probabilities, probabilities])
        shares = np.exp(log_normalise(np.log(np.maximum(probabilities, ISOTONIC_MARGIN**2))))
        return np.log(ISOTONIC_MARGIN + shares * (1 - len(shares) * ISOTONIC_MARGIN))

    def save(self) -> Arrays:
        return {f"knots_{curve}": knots for curve, knots in enumerate(self.knots)}

    @classmethod
    def load(cls, read: ArrayReader, classes: int) -> Self:
        count = len(_curves(classes))
        return cls(tuple(read(f"knots_{curve}", (2, None), "weight") for curve in range(count)))


Calibration: TypeAlias = Sigmoid | Isotonic | Temperature
METHODS: dict[Method, type[Calibration]] = {
    "sigmoid": Sigmoid,
    "isotonic": Isotonic,
    "temperature": Temperature,
}


def _curves(classes: int) -> range:
    """Return the classes that get a calibration curve. With two classes, only the second needs one."""
    return range(1, 2) if classes == 2 else range(classes)


def _curve_inputs(log_posteriors: Floats) -> Floats:
    odds = np.array([log_odds(log_posteriors, label) for label in _curves(len(log_posteriors))])
    bounded: Floats = np.clip(odds, -MAX_LOG_ODDS, MAX_LOG_ODDS)
    return bounded


def _one_vs_rest(log_posteriors: Floats, labels: Ints, weights: Floats) -> list[tuple[Floats, Floats] | None]:
    """Return each curve's inputs and targets, both (rows,), or None if either side has no rows.

    The targets are Platt's (1999): (n₊ + 1) / (n₊ + 2) for the n₊ rows of the class and 1 / (n₋ + 2) for the
    rest, since so few rows cannot vouch for more.
    """
    pairs = []
    for label, odds in zip(_curves(len(log_posteriors)), _curve_inputs(log_posteriors), strict=True):
        is_own = labels == label
        own, rest = weights[is_own].sum(), weights[~is_own].sum()
        targets = np.where(is_own, (own + 1) / (own + 2), 1 / (rest + 2))
        pairs.append((odds, targets) if own and rest else None)
    return pairs


def _fit_sigmoid(odds: Floats, targets: Floats, weights: Floats) -> Floats:
    """Find the slope and shift of least log loss, by Newton's method with step halving from a flat line.

    With z = slope · odds + shift, the loss is Σ weight · (ln(1 + eᶻ) - target · z). The odds are centred and
    scaled meanwhile, to keep the Hessian well conditioned. All three arguments are (rows,).
    """
    centre, scale = np.median(odds), max(odds.std(), 1e-6)
    design = np.array([(odds - centre) / scale, np.ones(len(odds))])

    def loss(line: Floats) -> float:
        logits = line @ design
        return float(weights @ (np.logaddexp(0, logits) - targets * logits))

    line = flat = np.array([0, special.logit(np.average(targets, weights=weights))])
    current = loss(line)
    for _ in range(100):
        probabilities = special.expit(line @ design)
        gradient = design @ (weights * (probabilities - targets))
        hessian = design * (weights * probabilities * (1 - probabilities)) @ design.T
        step = -np.linalg.pinv(hessian) @ gradient
        if -gradient @ step < 1e-14 * current:
            break
        while (trial := loss(line + step)) > current:
            step /= 2
        line, current = line + step, trial
    # Scores that run backwards out of fold are noise, and must not be turned into confidence.
    slope, shift = line if line[0] > 0 else flat
    return np.array([slope / scale, shift - slope * centre / scale])


def _fit_isotonic(odds: Floats, targets: Floats, weights: Floats) -> Floats:
    """Fit the rising f of least Σ weight · (target - f(odds))², by pooling adjacent violators.

    All three arguments are (rows,). The result is (2, knots), and holds the two ends of each flat step.
    """
    distinct, position = np.unique(odds, return_inverse=True)
    mass = np.bincount(position, weights)
    means = np.bincount(position, weights * targets) / mass
    fitted = scipy.optimize.isotonic_regression(means, weights=mass)
    ends = np.union1d(fitted.blocks[:-1], fitted.blocks[1:] - 1)
    return np.array([distinct[ends], fitted.x[ends]])


@dataclass(frozen=True)
class Posterior:
    """A Posterior turns a model's scores into log-posteriors, by its calibration and then its priors.

    `class_counts` and `priors` are (classes, 1). Under leave-one-out, each row has its own class counts.
    """

    class_counts: Floats
    priors: Floats | None = None
    calibration: Calibration | None = None

    @cached_property
    def log_frequencies(self) -> Floats:
        return log_frequencies(self.class_counts)

    @cached_property
    def log_priors(self) -> Floats:
        """Return the log-priors.

        A class with no training rows has no likelihood, and so gets a prior of 0.
        """
        if self.priors is None:
            return self.log_frequencies
        possible = self.priors * (self.class_counts > 0)
        return log_frequencies(np.where(possible.any(axis=0), possible, self.class_counts))

    @cached_property
    def prior_shift(self) -> Floats:
        """Return what to add to scores under the training frequencies, to get scores under the priors."""
        return self.log_priors - np.where(self.class_counts > 0, self.log_frequencies, 0)

    def of(self, scores: Floats) -> tuple[Floats, Bools]:
        """Return the log-posteriors of (classes, rows) scores, and the rows that no class can produce.

        Under priors π in place of the training frequencies f, p(k | x) ∝ p_f(k | x) · πₖ / fₖ (Saerens,
        Latinne and Decaestecker, 2002). A row that no class can produce gets the priors.
        """
        if self.calibration is not None:
            unusable = ~np.isfinite(np.maximum.reduce(scores))
            if has_unusable := np.count_nonzero(unusable):
                scores = np.where(unusable, self.log_frequencies, scores)
            scores = self.calibration.apply(log_normalise(scores)) + self.prior_shift
            if has_unusable:
                scores[:, unusable] = -np.inf
        elif self.priors is not None:
            scores = scores + self.prior_shift
        impossible = ~np.isfinite(np.maximum.reduce(scores))
        if np.count_nonzero(impossible):
            scores = np.where(impossible, self.log_priors, scores)
        return log_normalise(scores), impossible
