"""What a learner is."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol

import numpy as np

from oddsmith.classifier.features.base import Features, Usage
from oddsmith.classifier.model import Classifier, Weights
from oddsmith.classifier.recipe.recipe import Algorithm, CalibrationName, Recipe
from oddsmith.engine.arrays import Floats
from oddsmith.engine.folds import Folds
from oddsmith.engine.logistic.solver import TOLERANCE
from oddsmith.engine.partitions import Examples
from oddsmith.engine.progress import Progress, no_progress
from oddsmith.errors import DataWarning, InvalidInputError
from oddsmith.tabular.schema import Column


@dataclass(frozen=True)
class TrainingSet:
    """A dataset as one recipe sees it: unfitted features that have their vocabularies, and what they read."""

    recipe: Recipe
    target: Column
    weight: Column | None
    classes: tuple[str, ...]
    usage: Usage
    features: Features
    examples: Examples
    start: Classifier | None = None
    """An earlier fit of the recipe, from which a solver may begin."""

    @property
    def positive(self) -> int | None:
        label = self.recipe.positive_class
        return None if label is None else self.classes.index(label)

    def class_counts(self, folds: Folds) -> Floats:
        """(splits, classes)"""
        weights = self.examples.class_counts(folds)
        if not weights.any(axis=1).all():
            raise InvalidInputError(
                "invalid_resampling",
                "A split has only rows of weight 0 to train on. Use fewer folds, or more rows.",
            )
        return weights

    def classifier(
        self, recipe: Recipe, features: Features, intercept: Floats, class_counts: Floats
    ) -> Classifier:
        return Classifier(
            recipe, self.target, self.weight, self.classes, self.usage, features, intercept, class_counts
        )


class Fitter(Protocol):
    """A training set and its folds, with the work done that does not depend on the regularisation."""

    def fit(
        self,
        recipe: Recipe,
        *,
        tolerance: float = TOLERANCE,
        warm_start: bool = False,
        progress: Progress = no_progress,
    ) -> list[Classifier]:
        """An uncalibrated classifier for each split, with the warnings of the solver, if one ran.

        `recipe` has the training set's features. `warm_start` says that a fit of another recipe will follow.
        """


class Size(NamedTuple):
    """Of a fit. `entries` are a row's terms that are not 0, and `distinct` is by column, texts apart."""

    rows: int
    entries: float
    distinct: list[int]
    classes: int


class LeftOut(NamedTuple):
    """(classes, labelled rows) log-posteriors and log-priors. NaN marks a row that needs a refit."""

    log_posteriors: Floats
    log_priors: Floats
    warnings: list[DataWarning]


class Learner(ABC):
    """An algorithm: how it gives features their effects, and what `auto` should try with it."""

    name: ClassVar[Algorithm]
    is_generative: ClassVar[bool]

    hyperparameters: ClassVar[tuple[str, ...]]
    """The fields of a recipe that hold its regularisation. `auto` tunes the first unless it is given."""
    is_linear: ClassVar[bool]
    """Whether it gives a number a straight line: then scale matters, and curves do better than bins."""
    ngram_min_count: ClassVar[int]
    """The fewest rows that an n-gram should be in."""
    tries_word_presence: ClassVar[bool]
    reads_text_richly: ClassVar[bool]
    """Whether it gains by several readings of one text, which repeat each other's evidence."""

    @abstractmethod
    def calibrations(self, classes: int, *, reads_text: bool) -> list[CalibrationName]:
        """Those that `auto` should try."""

    @abstractmethod
    def work(self, recipe: Recipe, size: Size) -> float:
        """About the nanoseconds of a rough fit, and of scoring its test rows."""

    @abstractmethod
    def usage(self, recipe: Recipe) -> Usage: ...

    @abstractmethod
    def check(self, recipe: Recipe, classes: Sequence[str]) -> None:
        """Refuses a recipe whose fields for this learner do not suit the classes."""

    @abstractmethod
    def can_honour(self, recipe: Recipe) -> bool:
        """Whether `auto` may choose it, given all that the recipe asks for."""

    def flexible(self, recipe: Recipe, asked: Recipe) -> Recipe:
        """The most flexible form of a completed recipe that keeps to what was `asked`."""
        return recipe

    def search_terms(self, training: TrainingSet, progress: Progress) -> Recipe:
        """For a recipe that leaves its curves or pairs to a search: that recipe, with them chosen."""
        return training.recipe

    @abstractmethod
    def fitter(self, training: TrainingSet, folds: Folds) -> Fitter: ...

    def leave_one_out(self, training: TrainingSet) -> LeftOut:
        """As far as it has a closed form."""
        shape = len(training.classes), np.count_nonzero(training.examples.labels >= 0)
        return LeftOut(np.full(shape, np.nan), np.full(shape, np.nan), [])

    def drops_first_level(self, recipe: Recipe) -> bool:
        """Whether each column's first level is a reference, which has no coefficient."""
        return False

    @abstractmethod
    def weights(self, classifier: Classifier) -> Weights:
        """What a model must keep beside its features' statistics. Dropping unused levels changes none."""

    @abstractmethod
    def weight_counts(self, features: Features) -> list[int]:
        """The rows of each array of `weights`."""

    @abstractmethod
    def assemble(self, classifier: Classifier, weights: Weights) -> Classifier:
        """With the intercept and effects that follow from its features' statistics and these weights."""
