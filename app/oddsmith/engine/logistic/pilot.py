"""A pilot is a fit to a sample of the rows, held in memory, in a basis where each penalty is a plain ridge.

It learns the penalties, and gives the fit on all the rows its start and its preconditioner. For any number
of classes it uses one Hessian, whose row weights are the mean curvature Σ p(1 - p) / (classes - 1).
"""

from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import filterfalse, pairwise
from operator import attrgetter
from typing import Any, Self

import numpy as np
from scipy import sparse, special

from oddsmith.engine.arrays import Floats, Ints
from oddsmith.engine.dependence import design_effect
from oddsmith.engine.logistic.blocks import Block, WeightGroup
from oddsmith.engine.logistic.design import Design
from oddsmith.engine.logistic.evidence import Laplace, freedom_of_many, update_variances
from oddsmith.engine.logistic.loss import curvature
from oddsmith.engine.logistic.objective import Objective
from oddsmith.engine.logistic.penalty import Penalty
from oddsmith.engine.logistic.solver import minimise
from oddsmith.engine.partitions import InMemory
from oddsmith.engine.progress import Progress, stages

# Groups are judged from the whole Hessian while they are this small, and fit within this many weights.
_LARGEST_EXACT_GROUP = 200
MOST_EXACT_WEIGHTS = 1500
_UPDATES_A_STEP = 2
_STEPS_WITH_OWN_HESSIAN = 2
# These are the first τ and the greatest. A text or vector has far more weights than its rows can use.
_VARIANCES = 0.05, 30
_WORD_VARIANCES = 3, 1000
# Scaled to a variance of 1, an indicator that only a few rows have would be left all but unpenalised.
_LEAST_SPREAD = 0.001
_TOLERANCE = 1e-4


@dataclass(frozen=True, eq=False)
class PilotGroup:
    """A PilotGroup holds a group of weights, its (weights, rows) columns in the sample, and what was fitted.

    `owner` says which feature it is of. `spread` is its columns' total variance, and `variance` is τ.
    """

    owner: int
    group: WeightGroup
    columns: Any
    spread: float
    variance: float
    weights: Floats
    design_effect: float


@dataclass(frozen=True)
class Pilot:
    """A Pilot holds the sample's labels and columns, and the weights and penalties fitted so far.

    `labels` count only the classes being fitted, and `intercept` is (1, outputs). The exact groups come
    first: those that are small enough to be judged from the whole Hessian.

    `orientation` is -1 if the groups' signs are meant for the first of two classes, and else 1. Rows
    that share one of the `row_groups` are not independent, and count only as far as they differ.
    """

    labels: Ints
    row_weights: Floats
    intercept: Floats
    orientation: int
    row_groups: Ints | None
    groups: tuple[PilotGroup, ...] = ()

    def including(self, owner: int, block: Block, data: Any, *, drop_first: bool = False) -> Self:
        """Return the pilot with the groups of one more feature's block. `data` has the sample's rows."""
        expanded = block.expand(data)
        by_regressor = expanded if block.is_dense else expanded.T.tocsr()
        residuals = None if self.row_groups is None else self.residuals_and_curvatures()[0]
        dense_weights = sum(each.group.size for each in self.groups if not sparse.issparse(each.columns))
        added, room = [], MOST_EXACT_WEIGHTS - dense_weights
        for group in sorted(block.groups(drop_first=drop_first), key=attrgetter("size")):
            room -= group.size
            added.append(self._sampled(owner, group, by_regressor, residuals, has_room=room >= 0))
        groups = sorted(
            [*self.groups, *added], key=lambda each: (sparse.issparse(each.columns), each.group.size)
        )
        return replace(self, groups=tuple(groups))

    def without(self, unwanted: Container[PilotGroup]) -> Self:
        return replace(self, groups=tuple(each for each in self.groups if each not in unwanted))

    def reweighted(self, factors: Floats) -> Self:
        """Return the pilot with each class's rows weighted by its factor, which moves only the intercept."""
        logs = np.log(factors)
        shift = logs[1] - logs[0] if self.outputs == 1 else logs - logs.mean()
        return replace(
            self, row_weights=self.row_weights * factors[self.labels], intercept=self.intercept + shift
        )

    @property
    def outputs(self) -> int:
        return len(self.intercept[0])

    @property
    def weights(self) -> Floats:
        """Return the intercept and all the groups' weights, as (1, regressors, outputs)."""
        return np.concatenate([self.intercept, *(each.weights for each in self.groups)])[None]

    def signs(self) -> Floats | None:
        signs = self._by_regressor([each.group.sign * self.orientation for each in self.groups])
        return signs if signs.any() else None

    def learned_penalty(self) -> Penalty:
        return self._penalty(np.array([each.variance for each in self.groups]))

    def gram(self) -> Floats:
        """Return the Hessian for one output, over the intercept and the exact groups."""
        return self._gram(self._curvatures(self.weights))

    def residuals_and_curvatures(self) -> tuple[Floats, Floats]:
        """Return the weighted residuals y - p as (outputs, rows), and each row's mean curvature."""
        scores = self._design.times(self.weights)[0]
        posteriors = special.expit(scores) if self.outputs == 1 else special.softmax(scores, axis=0)
        outcomes = self.labels == (1 if self.outputs == 1 else np.arange(self.outputs)[:, None])
        return (outcomes - posteriors) * self.row_weights, self._curvatures(self.weights)

    def fitted(self, penalty: Penalty, steps: int, progress: Progress) -> Self:
        """Return the pilot after some Newton steps towards the optimum under a given penalty."""
        weights, path = self.weights, [*penalty.continuation(), penalty, penalty]
        for each, step in zip(path, stages(progress, len(path)), strict=True):
            gram = self._gram(self._curvatures(weights))
            objective = self._objective(each)
            weights = minimise(
                objective, weights, None, _TOLERANCE, step, gram=gram, most_steps=steps
            ).weights
        return self._with(weights, [each.variance for each in self.groups])

    def learned(self, steps: int, progress: Progress) -> Self:
        """Return the pilot after this many Newton steps, between which every group's τ is updated."""
        weights, variances = self.weights, np.array([each.variance for each in self.groups])
        for step in range(steps):
            # The Hessian is most of the work, and after the first steps it changes little.
            if step < _STEPS_WITH_OWN_HESSIAN or step % 2 == 0:
                curvatures = self._curvatures(weights)
                gram = self._gram(curvatures)
            # Weights of 0 say nothing about τ, and the last step must suit the penalty that is kept.
            if weights[:, 1:].any() and step < steps - 1:
                variances = self._updated(variances, weights, gram, curvatures)
            objective = self._objective(self._penalty(variances))
            weights = minimise(objective, weights, None, _TOLERANCE, gram=gram, most_steps=1).weights
            progress((step + 1) / steps)
        return self._with(weights, variances.tolist())

    def log_bayes_factors(self, is_wanted: Callable[[PilotGroup], bool]) -> dict[PilotGroup, float]:
        """Return the log Bayes factor for having each wanted group, which must be dense.

        A group that is not exact is judged with the other weights fixed.
        """
        weights, penalty = self.weights, self.learned_penalty()
        curvatures, precisions = self._curvatures(weights), penalty.curvature(weights.shape[1])
        gram = self._gram(curvatures)
        free, _ = self._free_and_target(penalty, weights, gram)
        joint = Laplace.at(gram[np.ix_(free, free)], weights[0, free], precisions[free])
        factors = {}
        for each, (start, stop) in zip(self.groups, pairwise(self._starts), strict=True):
            if not is_wanted(each):
                continue
            posterior, own = joint, np.flatnonzero((free >= start) & (free < stop))
            if start >= len(gram):
                hessian = (each.columns * curvatures) @ each.columns.T
                posterior = Laplace.at(hessian, each.weights, precisions[start:stop])
                own = np.arange(stop - start)
            factors[each] = posterior.log_bayes_factor(own, self._contrasts, each.design_effect)
        return factors

    def _free_and_target(self, penalty: Penalty, weights: Floats, gram: Floats) -> tuple[Ints, Floats]:
        """Return the exact weights that no sign holds at 0, and H·w - g in those, for the gradient g."""
        _, gradient = self._objective(penalty).evaluate(weights)
        is_free, _ = penalty.orthant(weights, gradient)
        free, own = np.flatnonzero(is_free[0, : len(gram), 0]), weights[0, : len(gram)]
        ridge = penalty.curvature(weights.shape[1])[: len(gram), None]
        target = gram @ own + ridge * own - gradient[0, : len(gram)]
        return free, target[free]

    def _updated(self, variances: Floats, weights: Floats, gram: Floats, curvatures: Floats) -> Floats:
        """Return each group's next τ.

        Inside, `squares` and `freedom` are by weight, with a wide group's whole freedom at its first weight.
        """
        penalty, starts = self._penalty(variances), self._starts[:-1]
        free, target = self._free_and_target(penalty, weights, gram)
        hessian = gram[np.ix_(free, free)] if len(free) < len(gram) else gram
        squares, freedom = np.square(weights[0]).sum(axis=1), np.zeros(weights.shape[1])
        precisions = penalty.curvature(len(squares))
        for start, each in zip(starts, self.groups, strict=True):
            if start >= len(gram):
                freedom[start] = freedom_of_many(each.columns**2, curvatures, precisions[start])
        _, kinds = np.unique([each.group.kind for each in self.groups], return_inverse=True)
        most = np.array([_variance_range(each.group)[1] for each in self.groups])
        # Dependent rows multiply the variance of chance findings by the design effect.
        chance = self._contrasts * np.array([each.design_effect for each in self.groups])
        for _ in range(_UPDATES_A_STEP):
            posterior = Laplace.of(hessian, target, self._penalty(variances).curvature(len(squares))[free])
            squares[free], freedom[free] = np.square(posterior.mean).sum(axis=1), posterior.freedom()
            group_squares = np.add.reduceat(squares, starts) * self._precision_scales
            variances = update_variances(
                variances, kinds, group_squares, np.add.reduceat(freedom, starts) * chance, most
            )
        return variances

    def _sampled(
        self, owner: int, group: WeightGroup, by_regressor: Any, residuals: Floats | None, *, has_room: bool
    ) -> PilotGroup:
        columns, spread = by_regressor[group.regressors], 1.0
        if group.basis is not None:
            columns = (columns.T @ group.basis).T
        else:
            shares = self.row_weights / self.row_weights.sum()
            spread = max(float((columns**2 @ shares - (columns @ shares) ** 2).sum()), _LEAST_SPREAD)
        if sparse.issparse(columns) and has_room and group.size <= _LARGEST_EXACT_GROUP:
            columns = columns.toarray()
        # Single precision halves the work, and the fit on all the rows has the last word.
        columns = columns if sparse.issparse(columns) else np.ascontiguousarray(columns, np.float32)
        weights = np.zeros((group.size, self.outputs))
        effect = 1.0
        if residuals is not None and self.row_groups is not None:
            effect = design_effect(columns, residuals, self.row_groups)
        return PilotGroup(owner, group, columns, spread, _variance_range(group)[0], weights, effect)

    def _with(self, weights: Floats, variances: Sequence[float]) -> Self:
        intercept, *parts = np.split(weights[0], self._starts[:-1])
        found = zip(self.groups, parts, variances, strict=True)
        groups = tuple(replace(each, weights=own, variance=variance) for each, own, variance in found)
        return replace(self, intercept=intercept, groups=groups)

    def _by_regressor(self, by_group: Iterable[float]) -> Floats:
        return np.repeat(np.array([0, *by_group], np.float64), np.diff(self._starts, prepend=0))

    def _penalty(self, variances: Floats) -> Penalty:
        return Penalty(self._by_regressor(self._precision_scales / variances), signs=self.signs())

    def _objective(self, penalty: Penalty) -> Objective:
        rows = np.array([len(self.labels)])
        return Objective(InMemory([self._design]), rows, self._shares, (None,), np.zeros(1, np.intp), penalty)

    def _gram(self, curvatures: Floats) -> Floats:
        """Return the exact groups' Xᵀ·diag(curvatures)·X, scaled meanwhile to fit single precision."""
        unit = curvatures.max() or 1
        gram: Floats = unit * self._exact_design.gram(curvatures / unit)
        return gram

    def _curvatures(self, weights: Floats) -> Floats:
        by_output = curvature(weights, self._shares, self._design).variances()[0]
        means: Floats = by_output.sum(axis=0) / self._contrasts
        return means

    @property
    def _contrasts(self) -> int:
        return max(self.outputs - 1, 1)

    @property
    def _shares(self) -> Floats:
        return np.ones((1, 1, max(self.outputs, 2)))

    @cached_property
    def _precision_scales(self) -> Floats:
        """Return each group's λ·τ.

        Under softmax, log-odds are differences of two weights, so each gets τ / 2.
        """
        return np.array([each.spread * (1 if self.outputs == 1 else 2) for each in self.groups])

    @cached_property
    def _starts(self) -> Ints:
        """Return each group's first regressor, and then the number of regressors."""
        return np.cumsum([1, *(each.group.size for each in self.groups)])

    @cached_property
    def _design(self) -> Design:
        rows, parts = len(self.labels), [each.columns for each in self.groups]
        dense = np.concatenate([np.empty((0, rows), np.float32), *filterfalse(sparse.issparse, parts)])
        wide = [
            sparse.csr_array((rows, 1 + len(dense))),
            *(each.T for each in filter(sparse.issparse, parts)),
        ]
        fold_ids = np.zeros(rows, np.int8)
        return Design(dense, sparse.hstack(wide, format="csr"), self.labels, fold_ids, self.row_weights)

    @cached_property
    def _exact_design(self) -> Design:
        limit = min(MOST_EXACT_WEIGHTS, 1 + len(self._design.dense))
        regressors = int(self._starts[self._starts <= limit][-1])
        nothing = sparse.csr_array((len(self.labels), regressors))
        return replace(self._design, dense=self._design.dense[: regressors - 1], sparse=nothing)


def _variance_range(group: WeightGroup) -> tuple[float, float]:
    return _WORD_VARIANCES if group.kind in ("words", "vector") else _VARIANCES
