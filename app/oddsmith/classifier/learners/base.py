"""A learner is an algorithm with its hyperparameters, like a scikit-learn estimator before `fit`."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, NamedTuple, Protocol, Self, TypeAlias, TypeVar

import numpy as np

from oddsmith.classifier.additive import AdditiveModel, Weights
from oddsmith.classifier.terms.base import Features
from oddsmith.engine.arrays import Floats
from oddsmith.engine.folds import Folds
from oddsmith.engine.logistic.solver import TOLERANCE
from oddsmith.engine.partitions import Examples
from oddsmith.engine.progress import Progress, no_progress
from oddsmith.errors import DataWarning, InvalidInputError

Algorithm: TypeAlias = Literal["naive_bayes", "logistic_regression"]
# This maps hyperparameters such as "l2" to their values.
Regularisation: TypeAlias = Mapping[str, float]
ModelType = TypeVar("ModelType", bound=AdditiveModel)


class ExtraRows(NamedTuple):
    """ExtraRows teach one dense feature of a regression. They are 0 in every other column of its design."""

    place: int
    """`place` is that feature's index, and `encoded` is what it encodes the rows as."""
    encoded: Floats
    soft_labels: Floats
    """`soft_labels` has the (classes, rows) probabilities to fit."""
    weight: float


@dataclass(frozen=True)
class TrainingSet:
    """A training set is a learner, unfitted features that have their vocabularies, and the data they read."""

    learner: "Learner"
    features: Features
    examples: Examples
    positive: int | None
    is_plain_sample: bool
    """This is false if the rows come in groups, or are weighted by their age."""
    start: AdditiveModel | None = None
    """A solver may start from this earlier fit, which has the same classes."""
    extra: Sequence[ExtraRows] = ()
    """A regression also fits these rows. They need examples that are in memory, and a single split."""

    def fitter(self, folds: Folds) -> "Fitter":
        return self.learner.fitter(self, folds)

    def for_inner_folds(self, start: AdditiveModel | None) -> Self:
        """Return the training set for the folds that tune or calibrate a model."""
        return replace(self, start=start)

    def class_counts(self, folds: Folds) -> Floats:
        """Return the (splits, classes) weight of the training rows. Refuse a split that has none."""
        weights = self.examples.class_counts(folds)
        if not weights.any(axis=1).all():
            raise InvalidInputError(
                "invalid_resampling",
                "A split has only rows of weight 0 to train on. Use fewer folds, or more rows.",
            )
        return weights


class Fitter(Protocol):
    """A fitter fits some splits under any regularisation, reusing the work that does not depend on it."""

    def fit(
        self,
        regularisation: Regularisation | None = None,
        *,
        tolerance: float = TOLERANCE,
        warm_start: bool = False,
        progress: Progress = no_progress,
    ) -> list[AdditiveModel]:
        """Fit an uncalibrated model to each split. A model's warnings are those of its solver.

        `regularisation` replaces the learner's own. `warm_start` says that another fit will follow.
        """


class LeftOut(NamedTuple):
    """Leave-one-out gives these (classes, labelled rows) arrays. NaN marks a row that needs a refit."""

    log_posteriors: Floats
    log_priors: Floats
    warnings: list[DataWarning]


@dataclass(frozen=True)
class Learner(ABC):
    """A learner is an algorithm with its hyperparameters. It fits models, and rebuilds stored ones."""

    missing_is_evidence: bool

    name: ClassVar[Algorithm]
    is_generative: ClassVar[bool]
    hyperparameters: ClassVar[tuple[str, ...]]
    """`hyperparameters` names the fields of the regularisation. `auto` tunes the first by default."""

    @property
    def regularisation(self) -> Regularisation:
        return {name: getattr(self, name) for name in self.hyperparameters}

    def regularised(self, regularisation: Regularisation | None) -> Self:
        changes: dict[str, Any] = dict(regularisation or {})
        return replace(self, **changes)

    @property
    def is_lasso(self) -> bool:
        return False

    @property
    def drops_first_level(self) -> bool:
        """Say whether each column's first level gets no coefficient, as in an unpenalised regression."""
        return False

    @abstractmethod
    def fitter(self, training: TrainingSet, folds: Folds) -> Fitter: ...

    def leave_one_out(self, training: TrainingSet) -> LeftOut:
        """Return each row's leave-one-out scores in closed form. The default is all NaN, meaning refit."""
        shape = training.examples.class_count, np.count_nonzero(training.examples.labels >= 0)
        return LeftOut(np.full(shape, np.nan), np.full(shape, np.nan), [])

    def weights(self, model: AdditiveModel) -> Weights:
        """Return the weights that a stored model needs beside its statistics. Naive Bayes needs none."""
        return []

    def weight_counts(self, features: Features) -> list[int]:
        """Return the number of rows in each array that `weights` returns."""
        return []

    @abstractmethod
    def assemble(self, model: ModelType, weights: Weights) -> ModelType:
        """Give a model the intercept and effects that follow from its statistics and these weights."""
