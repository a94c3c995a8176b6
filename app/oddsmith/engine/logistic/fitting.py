"""Fitting the splits of a round, sharing one design matrix and one pass among them where that is exact."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from oddsmith.engine.arrays import Bools, Floats, log_or_minus_infinity
from oddsmith.engine.examples import Examples, Summary, membership, summarise
from oddsmith.engine.families.base import Family
from oddsmith.engine.logistic.design import build_design, term_order
from oddsmith.engine.logistic.diagnosis import Diagnosis, diagnose
from oddsmith.engine.logistic.directions import can_factor
from oddsmith.engine.logistic.objective import Objective
from oddsmith.engine.logistic.solver import TOLERANCE, Solution, minimise
from oddsmith.engine.logistic.starts import CLOSELY, head_start
from oddsmith.engine.model import Model
from oddsmith.engine.progress import Progress, stages, unheard
from oddsmith.engine.resampling import Round, Split
from oddsmith.engine.terms import Terms


@dataclass(frozen=True)
class Fit:
    """`weights` are (terms, classes): the intercept, then each family's terms in `term_order`."""

    model: Model
    weights: Floats
    loss: float
    diagnosis: Diagnosis


@dataclass(frozen=True)
class _Member:
    """One split's training rows: their statistics, columns, cells and (classes,) weights."""

    summary: Summary
    terms: tuple[Terms, ...]
    cells: Bools
    class_weights: Floats


class Regression:
    """The splits of one round, ready to be fitted under any penalty. Each fit starts from the last."""

    def __init__(
        self,
        examples: Examples,
        families: Sequence[Family[Any, Any]],
        plan: Round,
        costs: Floats | None = None,
    ) -> None:
        """`costs` weight each class by the cost of missing it. The posteriors are then corrected back."""
        # The rows are read for their statistics, and again for the design matrix.
        examples = replace(examples, inputs=examples.inputs.for_two_readings())
        self._examples, self._plan = examples, plan
        self._costs = np.ones(examples.class_count) if costs is None else costs
        may_share = len(plan.splits) > 1 and not any(family.adapts for family in families)
        # The shared columns come from all the rows, test rows too. Each split's basis takes them back out.
        everything = (Split(tuple(range(plan.cell_count)), None),) if may_share else ()
        members = _members(examples, families, replace(plan, splits=plan.splits + everything))
        self._whole = members.pop() if may_share else None
        self._members = members
        self._teams: dict[tuple[int, ...], _Team] = {}

    def fit(
        self, l2: float, *, tolerance: float = TOLERANCE, again: bool = False, progress: Progress = unheard
    ) -> list[Fit]:
        """A fit for each split. `again` keeps the design matrices, for a fit under another penalty."""
        fits: dict[int, Fit] = {}
        partnerships = list(self._partnerships(l2))
        for (base, splits), step in zip(partnerships, stages(progress, len(partnerships)), strict=True):
            team = self._teams.get(splits) or self._team(base, splits)
            fits.update(zip(splits, team.fit(l2, tolerance, step), strict=True))
            if again:
                self._teams[splits] = team
        return [fits[split] for split in range(len(self._members))]

    def _team(self, base: _Member, splits: tuple[int, ...]) -> "_Team":
        return _Team(
            self._examples, self._plan, self._costs, base, [self._members[split] for split in splits]
        )

    def _partnerships(self, l2: float) -> Iterator[tuple[_Member, tuple[int, ...]]]:
        whole = self._whole
        sharing: tuple[int, ...] = ()
        if whole is not None and can_factor(_width(whole) * _outputs(whole), l2):
            sharing = tuple(split for split, member in enumerate(self._members) if _can_share(whole, member))
            if sharing:
                yield whole, sharing
        yield from ((member, (split,)) for split, member in enumerate(self._members) if split not in sharing)


class _Team:
    """Fits that share the design matrix of `base`."""

    def __init__(
        self, examples: Examples, plan: Round, costs: Floats, base: _Member, members: list[_Member]
    ) -> None:
        self.base, self.members, self.costs = base, members, costs
        self.present = np.flatnonzero(base.class_weights > 0)
        outcomes = np.cumsum(base.class_weights > 0) - 1
        step = partial(build_design, base.summary.families, base.terms, base.cells, outcomes)
        self.design = examples.map(step, plan.cells, examples.labels, examples.weights).keep(resident=True)
        starts = np.cumsum([0, *examples.sizes])[:-1]
        self.sizes = np.add.reduceat(base.cells[plan.cells], starts, dtype=np.intp)
        self.last: Solution | None = None

    def fit(self, l2: float, tolerance: float, progress: Progress) -> list[Fit]:
        if len(self.present) < 2:
            nothing = np.zeros((_width(self.base), len(self.present)))
            return [self._result(member, nothing, 0, Diagnosis(True)) for member in self.members]
        objective = self._objective(self.members, l2)
        solution = self.last = minimise(objective, *self._start(objective), tolerance, progress)
        results = objective.on_design(solution.weights), solution.losses, diagnose(objective, solution)
        return [self._result(*each) for each in zip(self.members, *results, strict=True)]

    def _objective(self, members: Sequence[_Member], l2: float) -> Objective:
        # Costs are scaled to a mean weight of 1, so that the penalty keeps its meaning.
        shares = [
            np.outer(member.cells[:-1], self.costs[self.present])
            / np.average(self.costs, weights=member.class_weights)
            for member in members
        ]
        bases = tuple(_basis(self.base, member, with_reference=l2 == 0) for member in members)
        return Objective(self.design, self.sizes, np.array(shares), bases, l2)

    def _start(self, objective: Objective) -> tuple[Floats, Floats | None]:
        """Without a penalty there may be no one optimum, and a warm start could carry test rows into it."""
        shape = len(self.members), _width(self.base), _outputs(self.base)
        if objective.l2 == 0:
            return np.zeros(shape), None
        if self.last is not None:
            return self.last.weights, self.last.hessians
        if len(self.members) == 1:
            return head_start(objective, self._frequencies(shape))
        whole = self._objective([self.base], objective.l2)
        weights = minimise(whole, *head_start(whole, self._frequencies(shape)), CLOSELY).weights
        shares = (
            np.array([member.class_weights.sum() for member in self.members]) / self.base.class_weights.sum()
        )
        used = objective.used(shape[1])
        flat = np.repeat(used, shape[2], axis=1)
        hessians = whole.loss_hessian(weights) * shares[:, None, None] * flat[:, None] * flat[:, :, None]
        return weights * used[:, :, None], hessians

    def _frequencies(self, shape: tuple[int, int, int]) -> Floats:
        """One fit's weights that give every row the classes' frequencies."""
        logs = np.log((self.base.class_weights * self.costs)[self.present])
        start = np.zeros((1, *shape[1:]))
        start[0, 0] = logs[1] - logs[0] if shape[2] == 1 else logs - logs.mean()
        return start

    def _result(self, member: _Member, fitted: Floats, loss: float, diagnosis: Diagnosis) -> Fit:
        weights = np.zeros((len(fitted), len(self.costs)))
        weights[:, self.present[-fitted.shape[1] :]] = fitted
        weights[0] -= np.log(self.costs)
        model = assemble(member.summary, self.base.terms, weights, member.class_weights)
        return Fit(model, weights, float(loss), diagnosis)


def assemble(summary: Summary, terms: Sequence[Terms], weights: Floats, class_weights: Floats) -> Model:
    """The model that has these (terms, classes) weights on these columns."""
    own_terms, order = terms_of(summary), term_order(terms)
    ends = np.cumsum([terms[family].width for family in order])[:-1]
    by_family = dict(zip(order, np.split(weights[1:], ends), strict=False))
    scorers = tuple(each.scorer(own_terms[family], by_family[family]) for family, each in enumerate(terms))
    intercept = weights[0] + log_or_minus_infinity((class_weights > 0).astype(np.float64))
    return Model(summary.families, summary.statistics, scorers, intercept, class_weights)


def terms_of(summary: Summary) -> tuple[Terms, ...]:
    return tuple(
        family.terms(each) for family, each in zip(summary.families, summary.statistics, strict=True)
    )


def _members(examples: Examples, families: Sequence[Family[Any, Any]], plan: Round) -> list[_Member]:
    summaries = summarise(examples, families, plan, by_class=False)
    found = zip(summaries, membership(plan), examples.class_weights(plan), strict=True)
    return [_Member(summary, terms_of(summary), cells, weights) for summary, cells, weights in found]


def _width(member: _Member) -> int:
    return 1 + sum(terms.width for terms in member.terms)


def _outputs(member: _Member) -> int:
    classes = int(np.count_nonzero(member.class_weights))
    return classes if classes > 2 else 1


def _can_share(whole: _Member, member: _Member) -> bool:
    pairs = zip(whole.terms, member.terms, strict=True)
    return np.array_equal(whole.class_weights > 0, member.class_weights > 0) and all(
        shared.basis(own, with_reference=False) is not None for shared, own in pairs
    )


def _basis(base: _Member, member: _Member, *, with_reference: bool) -> sparse.csr_array | None:
    """None where the member's columns are the base's own."""
    if member is base and not with_reference:
        return None
    blocks = [
        base.terms[family].basis(member.terms[family], with_reference=with_reference)
        for family in term_order(base.terms)
    ]
    return sparse.block_diag([sparse.eye_array(1), *blocks], format="csr")
