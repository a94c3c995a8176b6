"""This module fits several splits of a logistic regression on one design matrix, in shared passes.

A stateless feature's columns are built once, and each split reaches its own standardisation of them through a
linear map, its basis. Only a stateful feature's columns are built again for each split.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from scipy import sparse

from oddsmith.classifier.additive import Weights
from oddsmith.classifier.learners.base import ExtraRows
from oddsmith.classifier.terms.base import Features
from oddsmith.engine.arrays import Bools, Floats, Ints
from oddsmith.engine.data import Inputs, take_rows
from oddsmith.engine.effects import AdditiveEffect
from oddsmith.engine.logistic.blocks import Block
from oddsmith.engine.logistic.design import BlockSlices, Design
from oddsmith.engine.logistic.diagnosis import Diagnosis, diagnose, wald_errors
from oddsmith.engine.logistic.directions import Hessians
from oddsmith.engine.logistic.objective import Objective
from oddsmith.engine.logistic.penalty import Penalty
from oddsmith.engine.logistic.pilot import Pilot
from oddsmith.engine.logistic.solver import START_TOLERANCE, Solution, minimise, starting_point
from oddsmith.engine.partitions import Examples, InMemory, split_by_partition
from oddsmith.engine.progress import Progress


@dataclass(frozen=True)
class TrainingSplit:
    """A split has its fitted features, a flag for each fold that it trains on, and its class weights."""

    features: Features
    has_fold: Bools
    class_counts: Floats

    @cached_property
    def blocks(self) -> list[Block]:
        return [feature.block() for feature in self.features]

    @property
    def stateful(self) -> list[int]:
        """`stateful` holds the indices of the features that no other split can share."""
        return [place for place, feature in enumerate(self.features) if feature.is_stateful]

    @property
    def entries_per_row(self) -> int:
        return sum(block.entries_per_row for block in self.blocks)

    @property
    def outputs(self) -> int:
        """Return the number of scores to fit: one for each class, or just one with two classes."""
        classes = int(np.count_nonzero(self.class_counts))
        return classes if classes > 2 else 1

    def can_share(self, whole: Self) -> bool:
        has_all_classes = np.array_equal(whole.class_counts > 0, self.class_counts > 0)
        return has_all_classes and all(
            feature.is_stateful or shared.basis(own, drop_first=False) is not None
            for feature, shared, own in zip(self.features, whole.blocks, self.blocks, strict=True)
        )


class SharedDesign:
    """A shared design is the design matrix of the rows of `base`, on which several splits are fitted.

    Each of the `splits` trains on some of those rows, or is `base` itself. `costs` are (classes,) weights on
    the rows of each class.
    """

    def __init__(
        self,
        examples: Examples,
        fold_ids: Ints,
        costs: Floats,
        base: TrainingSplit,
        splits: list[TrainingSplit],
        extra: Sequence[ExtraRows] = (),
    ) -> None:
        self.base, self._splits, self._costs = base, splits, costs
        self._present = np.flatnonzero(base.class_counts > 0)
        self._unshared = _unshared_places(base, splits)
        self._slices = block_slices(base, splits)
        step = partial(_build_partition, base, splits, self._slices)
        self._design = examples.map(step, fold_ids, examples.labels, examples.weights).keep(resident=True)
        # A partition of a sample may be empty.
        parts = split_by_partition(base.has_fold[fold_ids], examples.sizes)
        self._sizes = np.array([np.count_nonzero(each) for each in parts])
        if extra:
            self._design = InMemory([*self._design, *map(self._extra_partition, extra)])
            self._sizes = np.array([len(each.labels) for each in self._design])
        self._last: Solution | None = None

    def _extra_partition(self, extra: ExtraRows) -> Design:
        soft, blocks = extra.soft_labels[self._present], self.base.blocks
        labels, rows = soft.argmax(axis=0), soft.shape[1]
        # The first row stands for the intercept, which a design leaves out.
        dense = np.zeros((1 + sum(each.width for each in blocks if each.is_dense), rows))
        dense[self._slices.slices[extra.place]] = blocks[extra.place].expand(extra.encoded)
        softening = (np.eye(len(soft))[:, labels] - soft)[-self.base.outputs :]
        none, weights = self._slices.sparse_matrix({}, rows), np.full(rows, extra.weight)
        return Design(dense[1:], none, labels, np.zeros(rows, np.int8), weights, softening=softening)

    def fit(
        self, penalty: Penalty, tolerance: float, progress: Progress, start: Weights | None = None
    ) -> tuple[Floats, Floats, list[Diagnosis]]:
        """Return each split's (width, classes) weights on this design, its log loss and its diagnosis.

        A single split may be given a `start` that is thought to be near its optimum.
        """
        fits = len(self._splits)
        if len(self._present) < 2:
            weights = np.zeros((fits, self._slices.width, len(self._costs)))
            return weights, np.zeros(fits), [Diagnosis(True)] * fits
        objective = self._objective(self._splits, np.arange(fits), penalty)
        solution = self._last = minimise(objective, *self._start(objective, start), tolerance, progress)
        weights = self._by_class(objective.on_design(solution.weights))
        return weights, solution.losses, diagnose(objective, solution)

    def fit_from(
        self, pilot: Pilot, penalty: Penalty, tolerance: float, progress: Progress
    ) -> tuple[Floats, Floats, list[Diagnosis]]:
        """Fit `base` alone, starting from a pilot. The penalty is on the pilot's own weights."""
        objective = replace(
            self._objective([self.base], np.arange(1), Penalty(1)),
            bases=(self._basis_of(pilot),),
            penalty=penalty,
        )
        solution = minimise(objective, pilot.weights, None, tolerance, progress, gram=pilot.gram())
        weights = self._by_class(objective.on_design(solution.weights))
        return weights, solution.losses, diagnose(objective, solution)

    def _basis_of(self, pilot: Pilot) -> sparse.csr_array:
        """Return the (design's width, pilot's width) matrix that maps the pilot's weights onto the design."""
        groups = [each.group for each in pilot.groups]
        bases = [
            sparse.eye_array(each.size) if each.basis is None else sparse.csr_array(each.basis)
            for each in groups
        ]
        regressors = [self._slices.slices[each.owner].start + each.group.regressors for each in pilot.groups]
        stacked = sparse.block_diag([sparse.eye_array(1), *bases], format="coo")
        rows = np.concatenate([[0], *regressors])[stacked.row]
        return sparse.csr_array((stacked.data, (rows, stacked.col)), (self._slices.width, stacked.shape[1]))

    def effects(self, split: TrainingSplit, weights: Floats) -> list[AdditiveEffect[Any]]:
        """Make the effect of each of a split's features from its (width, classes) weights on this design."""
        by_feature = zip(self._columns(split), split.blocks, self._slices.split(weights)[1:], strict=True)
        return [columns.effect(own, part[: columns.width]) for columns, own, part in by_feature]

    def standard_errors(self, covariance: Floats) -> Weights:
        """Return the Wald standard errors of the weights of `base`."""
        origin = self._slices.join([np.ones(1), *(block.origin() for block in self.base.blocks)])
        return self._slices.split(self._by_class(wald_errors(covariance, origin)))

    def _columns(self, split: TrainingSplit) -> list[Block]:
        """List each feature's design columns for a split: `base`'s if shared, and else the split's own."""
        owners = (split if place in self._unshared else self.base for place in range(len(split.blocks)))
        return [owner.blocks[place] for place, owner in enumerate(owners)]

    def _by_class(self, by_output: Floats) -> Floats:
        """Expand the last axis from outputs to all classes. Absent classes and the first of two get 0."""
        by_class = np.zeros((*by_output.shape[:-1], len(self._costs)))
        by_class[..., self._present[-self.base.outputs :]] = by_output
        return by_class

    def _objective(self, splits: Sequence[TrainingSplit], fits: Ints, penalty: Penalty) -> Objective:
        # Costs are scaled to a mean weight of 1, so that the penalty keeps its meaning.
        shares = [
            np.outer(split.has_fold[:-1], self._costs[self._present])
            / np.average(self._costs, weights=split.class_counts)
            for split in splits
        ]
        bases = tuple(self._basis(split, drop_first=penalty.is_zero) for split in splits)
        return Objective(self._design, self._sizes, np.array(shares), bases, fits, penalty)

    def _basis(self, split: TrainingSplit, *, drop_first: bool) -> sparse.csr_array | None:
        """Return the map from a split's own weights to the design's, or None if they are the same."""
        if split is self.base and not drop_first:
            return None
        columns, parts = self._columns(split), [sparse.eye_array(1)]
        for place in self._slices.order:
            parts.append(columns[place].basis(split.blocks[place], drop_first=drop_first))
            if spare := self._slices.widths[place] - columns[place].width:
                parts.append(sparse.csr_array((spare, spare)))
        return sparse.block_diag(parts, format="csr")

    def _start(self, objective: Objective, given: Weights | None) -> tuple[Floats, Hessians | None]:
        """Choose the solver's first weights and Hessians.

        Under a weak penalty or none, splits start from 0, since a start that has seen their test rows could
        leak them into the fit.
        """
        penalty = objective.penalty
        if self._last is not None and not penalty.is_zero:
            return self._last.weights, self._last.hessians
        if penalty.is_zero or (penalty.is_faint and len(self._splits) > 1):
            return np.zeros((len(self._splits), self._slices.width, self.base.outputs)), None
        if len(self._splits) > 1:
            return self._start_from_base(objective)
        earlier = None if given is None or penalty.is_faint else self._by_output(given)
        return starting_point(objective, self._intercept_only(), earlier)

    def _by_output(self, weights: Weights) -> Floats:
        """Turn weights by class into one fit's weights by output. Centring them changes no posterior."""
        by_class = self._slices.join(weights)[None, :, self._present]
        if self.base.outputs == 1:
            return np.diff(by_class)
        centred: Floats = by_class - by_class.mean(axis=-1, keepdims=True)
        return centred

    def _start_from_base(self, objective: Objective) -> tuple[Floats, Hessians]:
        """Return each split's starting weights and Hessian, taken from a fit to all the rows.

        The Hessian is scaled by the split's share of the rows' weight. Columns that a split lacks get 0.
        """
        whole = self._objective([self.base], np.array([len(self._splits)]), objective.penalty)
        optimum = minimise(whole, *starting_point(whole, self._intercept_only()), START_TOLERANCE).weights
        (hessian,) = whole.loss_hessian(optimum)
        used = objective.used(self._slices.width)
        weights, hessians = optimum * used[:, :, None], list[Floats | None]()
        for split, own, is_used in zip(self._splits, weights, used.repeat(self.base.outputs, 1), strict=True):
            # With other bins or words, a block's columns no longer line up with those of all the rows.
            misaligned = [at for at in self._unshared if split.blocks[at].width != self.base.blocks[at].width]
            for place in misaligned:
                own[self._slices.slices[place]] = 0
            share = split.class_counts.sum() / self.base.class_counts.sum()
            hessians.append(None if misaligned else hessian * share * np.outer(is_used, is_used))
        return weights, hessians

    def _intercept_only(self) -> Floats:
        """Return one fit's weights that give every row the classes' frequencies."""
        logs = np.log((self.base.class_counts * self._costs)[self._present])
        start = np.zeros((1, self._slices.width, self.base.outputs))
        start[0, 0] = logs[1] - logs[0] if self.base.outputs == 1 else logs - logs.mean()
        return start


def block_slices(base: TrainingSplit, splits: Sequence[TrainingSplit]) -> BlockSlices:
    """Lay out the design's columns. An unshared feature is sparse, and as wide as its widest split."""
    widths, is_dense = [block.width for block in base.blocks], [block.is_dense for block in base.blocks]
    for place in _unshared_places(base, splits):
        widths[place] = max(split.blocks[place].width for split in (base, *splits))
        is_dense[place] = False
    return BlockSlices.of(widths, is_dense)


def _unshared_places(base: TrainingSplit, splits: Sequence[TrainingSplit]) -> list[int]:
    return [] if splits[0] is base else base.stateful


def _build_partition(
    base: TrainingSplit,
    splits: Sequence[TrainingSplit],
    slices: BlockSlices,
    inputs: Inputs,
    fold_ids: Ints,
    labels: Ints,
    weights: Floats | None,
) -> Design:
    """Build one partition's design matrix, with the unshared columns of each split and then of `base`."""
    is_used = base.has_fold[fold_ids] if weights is None else base.has_fold[fold_ids] & (weights > 0)
    rows = np.flatnonzero(is_used)
    if len(rows) < len(is_used):
        inputs = take_rows(inputs, rows)

    def expand(split: TrainingSplit, place: int) -> Any:
        return split.blocks[place].expand(split.features[place].transform(inputs))

    def own_columns(split: TrainingSplit) -> sparse.csr_array:
        parts = {place: expand(split, place) for place in unshared}
        dense = {
            place: sparse.csr_array(parts[place].T) for place in unshared if split.blocks[place].is_dense
        }
        return slices.sparse_matrix(parts | dense, len(rows))

    unshared = _unshared_places(base, splits)
    shared = {place: expand(base, place) for place in slices.order if place not in unshared}
    dense = [shared.pop(place) for place in list(shared) if base.blocks[place].is_dense]
    present_classes_before = np.cumsum(base.class_counts > 0) - 1
    return Design(
        dense[0] if len(dense) == 1 else np.concatenate([np.empty((0, len(rows))), *dense]),
        slices.sparse_matrix(shared, len(rows)),
        np.maximum(present_classes_before[labels[rows]], 0),
        fold_ids[rows],
        None if weights is None else weights[rows],
        tuple(map(own_columns, (*splits, base))) if unshared else (),
    )
