"""Logistic regression takes p(class | row) to be the softmax of weighted sums of the features' blocks."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, compress
from typing import Any, TypeAlias, cast

import numpy as np

from oddsmith.classifier.additive import AdditiveModel, FitReport, Weights
from oddsmith.classifier.learners.base import Fitter, Learner, ModelType, Regularisation, TrainingSet
from oddsmith.classifier.learners.diagnostics import solver_warnings
from oddsmith.classifier.learners.pilot import PilotSample, sample_size
from oddsmith.classifier.learners.shared_design import SharedDesign, TrainingSplit, block_slices
from oddsmith.classifier.terms.base import Features, Term
from oddsmith.classifier.terms.fitting import fit_features
from oddsmith.classifier.terms.sets import total_width
from oddsmith.engine.arrays import Floats
from oddsmith.engine.effects import AdditiveEffect, Coefficients
from oddsmith.engine.folds import Folds, Split
from oddsmith.engine.logistic.diagnosis import Diagnosis
from oddsmith.engine.logistic.directions import MOST_FACTORED_WEIGHTS, can_factor
from oddsmith.engine.logistic.penalty import Penalty
from oddsmith.engine.logistic.solver import TOLERANCE
from oddsmith.engine.progress import Progress, concurrent_stages, no_progress, stages

# Every split of a shared design holds its own copy of the stateful features' columns.
_MOST_UNSHARED_ENTRIES = 2**25
_SOLVER_BYTES_A_WEIGHT = 128

# A batch has the rows that a design matrix is built from, and the indices of the splits to fit on it.
_Batch: TypeAlias = tuple[TrainingSplit, tuple[int, ...]]


@dataclass(frozen=True)
class LogisticRegression(Learner):
    l2: float
    l1: float
    learns_penalty: bool = False
    """If this is set, each group of weights gets a penalty learned from the data, and `l2` is unused."""
    class_costs: tuple[float, ...] = ()
    """If these are given, each class's rows are weighted by the cost of misclassifying that class."""

    name = "logistic_regression"
    is_generative = False
    hyperparameters = "l2", "l1"

    @property
    def regularisation(self) -> Regularisation:
        return {"l1": self.l1} if self.learns_penalty else super().regularisation

    @property
    def penalty(self) -> Penalty:
        return Penalty(self.l2, self.l1)

    @property
    def is_lasso(self) -> bool:
        return self.l1 > 0

    @property
    def drops_first_level(self) -> bool:
        return self.l2 == 0 and not self.l1

    def needs_pilot(self, terms: Iterable[Term]) -> bool:
        return self.is_lasso or self.learns_penalty or any(term.needs_pilot for term in terms)

    def costs(self, classes: int) -> Floats:
        return np.array(self.class_costs) if self.class_costs else np.ones(classes)

    def fitter(self, training: TrainingSet, folds: Folds) -> Fitter:
        return LogisticFitter(self, training, folds)

    def weights(self, model: AdditiveModel) -> Weights:
        intercept = np.where(model.class_counts > 0, model.intercept, 0)
        return [intercept[None], *(each.block().weights(each.effect) for each in model.features)]

    def weight_counts(self, features: Features) -> list[int]:
        return [1, *(feature.block().width for feature in features)]

    def assemble(self, model: ModelType, weights: Weights) -> ModelType:
        blocks = [feature.block() for feature in model.features]
        effects = [block.effect(block, own) for block, own in zip(blocks, weights[1:], strict=True)]
        intercept = _intercept(weights[0][0], model.class_counts)
        return replace(model, features=_with_effects(model.features, effects), intercept=intercept)


class LogisticFitter:
    """This fitter solves together the splits that can share a design matrix, and the others one by one."""

    def __init__(self, learner: LogisticRegression, training: TrainingSet, folds: Folds) -> None:
        self._learner, self._training, self._folds = learner, training, folds
        self._costs = learner.costs(training.examples.class_count)
        self._terms = [feature.term for feature in training.features]
        # The rows are read for their statistics, and again for the design matrix.
        self._examples = training.examples.for_two_readings()
        self._designs: dict[tuple[int, ...], SharedDesign] = {}

        # The shared columns come from all the rows, test rows too. Each split then maps them to its own.
        may_share = (
            len(folds.splits) > 1
            and not learner.needs_pilot(self._terms)
            and _is_worth_sharing(training.features)
        )
        if may_share:
            folds = replace(folds, splits=(*folds.splits, Split(tuple(range(folds.count)), None)))
        class_counts = training.class_counts(folds)
        features = fit_features(training.features, self._examples, folds, by_class=False)
        self._splits = list(map(TrainingSplit, features, folds.training_mask(), class_counts))
        self._whole = self._splits.pop() if may_share else None

    def fit(
        self,
        regularisation: Regularisation | None = None,
        *,
        tolerance: float = TOLERANCE,
        warm_start: bool = False,
        progress: Progress = no_progress,
    ) -> list[AdditiveModel]:
        """Fit every split. With `warm_start`, the next call reuses this one's designs and weights."""
        learner = self._learner.regularised(regularisation)
        if learner.needs_pilot(self._terms):
            steps = stages(progress, len(self._splits))
            return [self._fit_with_pilot(learner, split, tolerance, next(steps)) for split in self._splits]
        batches = list(self._batches(learner.penalty))
        fit = partial(self._fit_batch, learner, tolerance, warm_start)
        work = list(zip(batches, concurrent_stages(progress, len(batches)), strict=True))
        size = _SOLVER_BYTES_A_WEIGHT * total_width(self._training.features) * self._splits[0].outputs
        fitted = dict(chain.from_iterable(self._examples.inputs.map_items(fit, work, size)))
        return [fitted[index] for index in range(len(self._splits))]

    def _fit_batch(
        self, learner: LogisticRegression, tolerance: float, warm_start: bool, work: tuple[_Batch, Progress]
    ) -> list[tuple[int, AdditiveModel]]:
        (base, indices), progress = work
        splits = [self._splits[index] for index in indices]
        design = self._designs.get(indices)
        design = design or self._design(base, splits)
        if warm_start:
            self._designs[indices] = design
        results = design.fit(learner.penalty, tolerance, progress, self._start(base))
        models = map(partial(self._model, design), splits, *results)
        return list(zip(indices, models, strict=True))

    def _design(self, base: TrainingSplit, splits: list[TrainingSplit]) -> SharedDesign:
        return SharedDesign(self._examples, self._folds.ids, self._costs, base, splits, self._training.extra)

    def _start(self, split: TrainingSplit) -> Weights | None:
        """Express the earlier fit as weights on this split's design. A new level or word starts at 0."""
        earlier = self._training.start
        if earlier is None or _layout(earlier.features) != _layout(split.features):
            return None
        offsets = (cast(Coefficients, each.effect.coefficients()).offset for each in earlier.features)
        intercept = sum(offsets, earlier.intercept + np.log(self._costs))
        weights = [
            own.starting_weights(before) for own, before in zip(split.features, earlier.features, strict=True)
        ]
        intercept -= sum(block.origin() @ own for block, own in zip(split.blocks, weights, strict=True))
        return [intercept[None], *weights]

    def _fit_with_pilot(
        self, learner: LogisticRegression, split: TrainingSplit, tolerance: float, progress: Progress
    ) -> AdditiveModel:
        design = self._design(split, [split])
        if np.count_nonzero(split.class_counts) < 2:
            (weights,), (loss,), (diagnosis,) = design.fit(Penalty(1), tolerance, progress)
            return self._model(design, split, weights, loss, diagnosis)
        widths = [block.width for block in split.blocks]
        of_numbers = compress(widths, (not each.reader.has_vocabularies for each in split.features))
        size, drop_first = sample_size(sum(widths), sum(of_numbers)), learner.drops_first_level
        sample = PilotSample.of(self._training.examples, split.has_fold[self._folds.ids], size)
        pilot = sample.pilot(split.features, self._costs, self._training.positive, drop_first=drop_first)
        piloting, fitting = stages(progress, 2)
        given = None if learner.learns_penalty else learner.penalty
        pilot, penalty = sample.fitted(pilot, given, tolerance, piloting)
        (weights,), (loss,), (diagnosis,) = design.fit_from(pilot, penalty, tolerance, fitting)
        return self._model(design, split, weights, loss, diagnosis)

    def _batches(self, penalty: Penalty) -> Iterator[_Batch]:
        sharing = self._sharing(penalty)
        if self._whole is not None and sharing:
            yield self._whole, sharing
        for index, split in enumerate(self._splits):
            if index not in sharing:
                yield split, (index,)

    def _sharing(self, penalty: Penalty) -> tuple[int, ...]:
        """Return the indices of the splits that can be fitted on the design matrix of all the rows."""
        whole = self._whole
        # Bins often separate the classes, and where an unpenalised fit then stops depends on its columns.
        if whole is None or (penalty.is_zero and whole.stateful):
            return ()
        width = block_slices(whole, self._splits).width
        unshared = sum(whole.blocks[place].entries_per_row for place in whole.stateful) * len(self._splits)
        most = max(_MOST_UNSHARED_ENTRIES / self._folds.sizes().sum(), whole.entries_per_row)
        if not can_factor(width * whole.outputs, penalty) or unshared > most:
            return ()
        return tuple(index for index, split in enumerate(self._splits) if split.can_share(whole))

    def _model(
        self, design: SharedDesign, split: TrainingSplit, weights: Floats, loss: float, diagnosis: Diagnosis
    ) -> AdditiveModel:
        features = _with_effects(split.features, design.effects(split, weights))
        # Weighting the classes by their costs added log(cost) to each intercept (Elkan, 2001).
        intercept = _intercept(weights[0] - np.log(self._costs), split.class_counts)
        # Wald's theory needs independent rows and the plain likelihood, which costs rule out.
        is_plain = self._training.is_plain_sample and not self._learner.class_costs
        covariance = diagnosis.covariance if is_plain and split is design.base else None
        return AdditiveModel(
            features=features,
            intercept=intercept,
            class_counts=split.class_counts,
            standard_errors=None if covariance is None else design.standard_errors(covariance),
            fit_report=FitReport(None if self._learner.class_costs else -float(loss), None),
            warnings=solver_warnings(diagnosis),
        )


def _is_worth_sharing(features: Features) -> bool:
    """Say whether the splits may gain by sharing one design matrix.

    Sharing costs an extra pass to fit stateful features to all the rows. A wide design would not repay it.
    """
    return total_width(features) <= MOST_FACTORED_WEIGHTS or not any(each.is_stateful for each in features)


def _layout(features: Features) -> list[tuple[str, tuple[str, ...]]]:
    return [(each.term.kind, each.term.columns) for each in features]


def _with_effects(features: Features, effects: Sequence[AdditiveEffect[Any]]) -> Features:
    return tuple(replace(each, effect=effect) for each, effect in zip(features, effects, strict=True))


def _intercept(weights: Floats, class_counts: Floats) -> Floats:
    return np.where(class_counts > 0, weights, -np.inf)
