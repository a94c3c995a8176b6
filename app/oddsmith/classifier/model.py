"""A classifier is a trained model as users know it, with its classes, its recipe and its reports."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from oddsmith.classifier.additive import AdditiveModel
from oddsmith.classifier.learners.base import Algorithm, Learner
from oddsmith.classifier.recipe.recipe import CalibrationName, Recipe
from oddsmith.classifier.recipe.resolving import ModelSpec, learner_of
from oddsmith.classifier.recipe.rules import Decision, bind
from oddsmith.embedding.source import EncoderId
from oddsmith.engine.arrays import Floats, Ints
from oddsmith.engine.decisions import Rule
from oddsmith.tabular.schema import Column


@dataclass(frozen=True)
class Candidate:
    """A candidate is one recipe that `auto` tried, with its cross-validated log loss.

    The least sum of `log_loss` and `standard_error` wins. The error is that of the difference from a
    reference candidate: the regression with splines and interactions if that was tried, and else the
    plainest.
    """

    algorithm: Algorithm
    features: str
    alpha: float | None
    l2: float | None
    calibration: CalibrationName
    log_loss: float | None
    standard_error: float
    chosen: bool = False
    l1: float | None = None


@dataclass(frozen=True)
class Skipped:
    """A skipped candidate is one that `auto` would have tried on a smaller table."""

    algorithm: Algorithm
    features: str
    reason: str


@dataclass(frozen=True, kw_only=True)
class Classifier(AdditiveModel):
    """A classifier is what the service stores, serves and exports."""

    recipe: Recipe
    """The recipe has every choice filled in. Replies show it, and a retraining starts from it."""
    target: Column
    weight: Column | None
    classes: tuple[str, ...]
    row_count: int = 0
    candidates: Sequence[Candidate] | None = None
    skipped: Sequence[Skipped] | None = None

    @cached_property
    def spec(self) -> ModelSpec:
        return ModelSpec(learner_of(self.recipe, self.classes), tuple(each.term for each in self.features))

    @property
    def learner(self) -> Learner:
        return self.spec.learner

    @property
    def algorithm(self) -> Algorithm:
        return self.learner.name

    @property
    def is_generative(self) -> bool:
        """A generative model has likelihoods, distributions and samples, and can be updated."""
        return self.learner.is_generative

    @property
    def encoder(self) -> EncoderId | None:
        return self.spec.encoder

    @property
    def positive_class(self) -> str | None:
        return self.recipe.positive_class

    @property
    def positive(self) -> int | None:
        return None if self.positive_class is None else self.classes.index(self.positive_class)

    @cached_property
    def columns(self) -> dict[str, Column]:
        """`columns` holds all the columns that the model reads, in the recipe's order."""
        found = {column.name: column for feature in self.features for column in feature.reader.columns}
        return {name: found[name] for name in self.recipe.features or ()}

    @cached_property
    def used_columns(self) -> dict[str, str]:
        """`used_columns` maps each column that can change a score to its family's name.

        A column that never varied is among them only if it had missing values, and those are evidence.
        """
        ignored = {
            name
            for feature in self.features
            for name, has_missing in feature.constant_columns().items()
            if not (has_missing and self.learner.missing_is_evidence)
        }
        families = self.recipe.families or {}
        return {name: families[name].family for name in self.columns if name not in ignored}

    @cached_property
    def role_columns(self) -> dict[str, str]:
        """Map each time, weight or group column that is not a feature to the recipe field naming it."""
        named = {
            getattr(self.recipe, each): each for each in ("time_column", "weight_column", "group_column")
        }
        return {name: field for name, field in named.items() if name and name not in self.columns}

    def rule(self, decision: Decision | None) -> Rule:
        return bind(decision, self.classes, self.positive, has_likelihood=self.is_generative)

    def actions(self, log_posteriors: Floats) -> Ints:
        """Return what the model's own rule does with each row, from (classes, rows) log-posteriors."""
        return self.rule(self.recipe.decision).choose(log_posteriors, self.posterior.log_priors)
