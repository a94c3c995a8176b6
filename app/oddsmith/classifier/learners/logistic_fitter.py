"""Fitting a logistic regression to every split of some folds."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, compress
from typing import Any, TypeAlias, cast

import numpy as np

from oddsmith.classifier.features.base import Features
from oddsmith.classifier.features.fitting import fit_features
from oddsmith.classifier.features.sets import term_count
from oddsmith.classifier.learners.base import TrainingSet
from oddsmith.classifier.learners.diagnostics import solver_warnings
from oddsmith.classifier.learners.piloting import (
    Sample,
    sample_size,
    with_fixed_penalty,
    with_learned_penalty,
)
from oddsmith.classifier.learners.shared_design import SharedDesign, TrainingSplit, term_slices
from oddsmith.classifier.model import Classifier, Weights
from oddsmith.classifier.recipe.recipe import Recipe
from oddsmith.classifier.recipe.rules import bind
from oddsmith.classifier.reports import FitReport
from oddsmith.engine.arrays import Floats
from oddsmith.engine.effects import AdditiveEffect, Coefficients
from oddsmith.engine.folds import Folds, Split
from oddsmith.engine.logistic.diagnosis import Diagnosis
from oddsmith.engine.logistic.directions import MOST_FACTORED_WEIGHTS, can_factor
from oddsmith.engine.logistic.penalty import Penalty
from oddsmith.engine.logistic.solver import TOLERANCE
from oddsmith.engine.progress import Progress, concurrent_stages, no_progress, stage, stages
from oddsmith.errors import InvalidInputError, quoted

# Every split of a shared design holds its own copy of the stateful features' columns.
_MOST_UNSHARED_ENTRIES = 2**25
_SOLVER_BYTES_A_WEIGHT = 128

# The rows that a design is built from, and the splits to fit on it.
_Batch: TypeAlias = tuple[TrainingSplit, tuple[int, ...]]


class LogisticFitter:
    """Fits together the splits that can share a design matrix, and the others one by one."""

    def __init__(self, training: TrainingSet, folds: Folds) -> None:
        self._training, self._folds = training, folds
        self._costs = class_costs(training.recipe, training.classes)
        # The rows are read for their statistics, and again for the design matrix.
        self._examples = replace(training.examples, inputs=training.examples.inputs.for_two_readings())
        self._designs: dict[tuple[int, ...], SharedDesign] = {}

        # The shared columns come from all the rows, test rows too. Each split's basis takes them back out.
        may_share = len(folds.splits) > 1 and _may_share(training)
        if may_share:
            folds = replace(folds, splits=(*folds.splits, Split(tuple(range(folds.count)), None)))
        class_counts = training.class_counts(folds)
        features = fit_features(training.features, self._examples, folds, by_class=False)
        self._splits = list(map(TrainingSplit, features, folds.training_mask(), class_counts))
        self._whole = self._splits.pop() if may_share else None

    def fit(
        self,
        recipe: Recipe,
        *,
        tolerance: float = TOLERANCE,
        warm_start: bool = False,
        progress: Progress = no_progress,
    ) -> list[Classifier]:
        """`warm_start` keeps the design matrices, and the next fit starts from this one."""
        if needs_pilot(recipe):
            steps = stages(progress, len(self._splits))
            return [self._fit_with_pilot(recipe, split, tolerance, next(steps)) for split in self._splits]
        batches = list(self._batches(_penalty(recipe)))
        fit = partial(self._fit_batch, recipe, tolerance, warm_start)
        work = list(zip(batches, concurrent_stages(progress, len(batches)), strict=True))
        size = _SOLVER_BYTES_A_WEIGHT * term_count(self._training.features) * self._splits[0].outputs
        fitted = dict(chain.from_iterable(self._examples.inputs.map_items(fit, work, size)))
        return [fitted[index] for index in range(len(self._splits))]

    def _fit_batch(
        self, recipe: Recipe, tolerance: float, warm_start: bool, work: tuple[_Batch, Progress]
    ) -> list[tuple[int, Classifier]]:
        (base, indices), progress = work
        splits = [self._splits[index] for index in indices]
        design = self._designs.get(indices)
        design = design or SharedDesign(self._examples, self._folds.ids, self._costs, base, splits)
        if warm_start:
            self._designs[indices] = design
        results = design.fit(_penalty(recipe), tolerance, progress, self._start(base))
        classifiers = map(partial(self._classifier, recipe, design), splits, *results)
        return list(zip(indices, classifiers, strict=True))

    def _start(self, split: TrainingSplit) -> Weights | None:
        """The earlier fit as weights on this split's columns, with 0 for the terms that are new."""
        earlier = self._training.start
        if earlier is None or earlier.classes != self._training.classes:
            return None
        if [(each.kind, each.names) for each in earlier.features] != [
            (each.kind, each.names) for each in split.features
        ]:
            return None
        offsets = (cast(Coefficients, each.effect.coefficients()).offset for each in earlier.features)
        intercept = sum(offsets, earlier.intercept + np.log(self._costs))
        weights = [
            own.block_weights(before) for own, before in zip(split.features, earlier.features, strict=True)
        ]
        intercept -= sum(block.origin() @ own for block, own in zip(split.blocks, weights, strict=True))
        return [intercept[None], *weights]

    def _fit_with_pilot(
        self, recipe: Recipe, split: TrainingSplit, tolerance: float, progress: Progress
    ) -> Classifier:
        design = SharedDesign(self._examples, self._folds.ids, self._costs, split, [split])
        if np.count_nonzero(split.class_counts) < 2:
            (weights,), (loss,), (diagnosis,) = design.fit(Penalty(1), tolerance, progress)
            return self._classifier(recipe, design, split, weights, loss, diagnosis)
        widths = [block.width for block in split.blocks]
        of_numbers = compress(widths, (not each.reader.has_vocabularies for each in split.features))
        size, drop_first = sample_size(sum(widths), sum(of_numbers)), is_unpenalised(recipe)
        sample = Sample.of(self._training.examples, split.has_fold[self._folds.ids], size)
        pilot = sample.pilot(split.features, self._costs, self._training.positive, drop_first=drop_first)
        if recipe.penalty == "learned":
            pilot, penalty = with_learned_penalty(sample, pilot, tolerance, stage(progress, 0, 0.5))
        else:
            pilot, penalty = with_fixed_penalty(sample, pilot, _penalty(recipe), stage(progress, 0, 0.5))
        (weights,), (loss,), (diagnosis,) = design.fit_from(
            pilot, penalty, tolerance, stage(progress, 0.5, 1)
        )
        return self._classifier(recipe, design, split, weights, loss, diagnosis)

    def _batches(self, penalty: Penalty) -> Iterator[_Batch]:
        sharing = self._sharing(penalty)
        if self._whole is not None and sharing:
            yield self._whole, sharing
        for index, split in enumerate(self._splits):
            if index not in sharing:
                yield split, (index,)

    def _sharing(self, penalty: Penalty) -> tuple[int, ...]:
        whole = self._whole
        # Bins often separate the classes, and where an unpenalised fit then stops depends on its columns.
        if whole is None or (penalty.is_zero and whole.stateful):
            return ()
        width = term_slices(whole, self._splits).width
        unshared = sum(whole.blocks[place].entries_per_row for place in whole.stateful) * len(self._splits)
        most = max(_MOST_UNSHARED_ENTRIES / self._folds.sizes().sum(), whole.entries_per_row)
        if not can_factor(width * whole.outputs, penalty) or unshared > most:
            return ()
        return tuple(index for index, split in enumerate(self._splits) if split.can_share(whole))

    def _classifier(
        self,
        recipe: Recipe,
        design: SharedDesign,
        split: TrainingSplit,
        weights: Floats,
        loss: float,
        diagnosis: Diagnosis,
    ) -> Classifier:
        features = with_effects(split.features, design.effects(split, weights))
        # Weighting the classes by their costs added log(cost) to each intercept (Elkan, 2001).
        intercept = intercept_of(weights[0] - np.log(self._costs), split.class_counts)
        # Wald's theory needs independent rows and the plain likelihood, which groups and costs rule out.
        covariance = None if recipe.fit_to_loss or recipe.group_column else diagnosis.covariance
        has_errors = covariance is not None and split is design.base
        return replace(
            self._training.classifier(recipe, features, intercept, split.class_counts),
            standard_errors=design.standard_errors(cast(Floats, covariance)) if has_errors else None,
            fit_report=FitReport(None if recipe.fit_to_loss else -float(loss), None),
            warnings=solver_warnings(diagnosis),
        )


def _penalty(recipe: Recipe) -> Penalty:
    return Penalty(cast(float, recipe.l2), cast(float, recipe.l1 or 0))


def is_unpenalised(recipe: Recipe) -> bool:
    return recipe.l2 == 0 and not recipe.l1


def needs_pilot(recipe: Recipe) -> bool:
    return bool(
        recipe.smooth or recipe.interactions or recipe.monotone or recipe.l1 or recipe.penalty == "learned"
    )


def _may_share(training: TrainingSet) -> bool:
    """Stateful features cost another pass to fit to all the rows, which a wide design would never repay."""
    features = training.features
    is_cheap = term_count(features) <= MOST_FACTORED_WEIGHTS or not any(each.is_stateful for each in features)
    return is_cheap and not needs_pilot(training.recipe)


def with_effects(features: Features, effects: Sequence[AdditiveEffect[Any]]) -> Features:
    return tuple(replace(each, effect=effect) for each, effect in zip(features, effects, strict=True))


def intercept_of(weights: Floats, class_counts: Floats) -> Floats:
    return np.where(class_counts > 0, weights, -np.inf)


def class_costs(recipe: Recipe, classes: Sequence[str]) -> Floats:
    """(classes,): under `fit_to_loss`, how much more each costs when it is missed than when it is found."""
    if not recipe.fit_to_loss:
        return np.ones(len(classes))
    decision = recipe.decision
    if len(classes) != 2 or decision is None or decision.rule != "min_loss" or decision.actions:
        raise InvalidInputError(
            "invalid_recipe",
            '"fit_to_loss" needs two classes, and a "min_loss" rule as "decision", with no extra "actions".',
        )
    loss = bind(decision, classes, 1, has_likelihood=False).loss
    assert loss is not None
    costs: Floats = loss[[0, 1], [1, 0]] - np.diag(loss)
    if not (costs > 0).all():
        raise InvalidInputError(
            "invalid_recipe",
            f'"fit_to_loss" needs a "loss" in which missing the class {quoted(classes[int(costs.argmin())])} '
            "costs more than finding it.",
        )
    return costs / float(costs.max())
