"""The fitted model, whether of a whole dataset or of one split."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from oddsmith.classifier.features.base import Features, Usage
from oddsmith.classifier.recipe.priors import given_priors
from oddsmith.classifier.recipe.recipe import Algorithm, Recipe
from oddsmith.classifier.recipe.rules import Decision, bind
from oddsmith.classifier.reports import Candidate, FitReport, Skipped
from oddsmith.embedding.source import EncoderId
from oddsmith.engine.arrays import Bools, Floats, Ints
from oddsmith.engine.calibration import Calibration, Posterior
from oddsmith.engine.data import Inputs, take_rows
from oddsmith.engine.decisions import Rule
from oddsmith.engine.effects import FAR, AdditiveEffect, margins_to_best, total_score
from oddsmith.errors import DataWarning
from oddsmith.tabular.schema import Column

# (terms, classes) arrays: the intercept's one row, and then the terms of each feature's block.
Weights: TypeAlias = Sequence[Floats]

NOT_REPORTED = FitReport(None, None)


@dataclass(frozen=True)
class Classifier:
    """A class's score is its intercept plus the effect of each feature. `recipe` has every choice made.

    `intercept` and the weighted `class_counts` are (classes,). A class with no training rows has a count
    of 0 and an intercept of minus infinity.
    """

    recipe: Recipe
    target: Column
    weight: Column | None
    classes: tuple[str, ...]
    usage: Usage
    features: Features
    intercept: Floats
    class_counts: Floats
    calibration: Calibration | None = None
    standard_errors: Weights | None = None
    row_count: int = 0
    fit_report: FitReport = NOT_REPORTED
    candidates: Sequence[Candidate] | None = None
    skipped: Sequence[Skipped] | None = None
    warnings: Sequence[DataWarning] = ()

    @property
    def algorithm(self) -> Algorithm:
        assert self.recipe.algorithm != "auto"
        return self.recipe.algorithm

    @property
    def is_generative(self) -> bool:
        """Whether it models the features too, and so has likelihoods, distributions, samples and updates."""
        return self.usage.is_generative

    @property
    def encoder(self) -> EncoderId | None:
        return self.usage.encoder

    @property
    def positive_class(self) -> str | None:
        return self.recipe.positive_class

    @property
    def positive(self) -> int | None:
        return None if self.positive_class is None else self.classes.index(self.positive_class)

    @cached_property
    def columns(self) -> dict[str, Column]:
        """Every column that a row may carry, in the recipe's order."""
        found = {column.name: column for feature in self.features for column in feature.reader.columns}
        return {name: found[name] for name in self.recipe.features or ()}

    @cached_property
    def used_columns(self) -> dict[str, str]:
        """Each column that counts, with its family's name. A constant one does if its gaps are evidence."""
        ignored = {
            name
            for feature in self.features
            for name, has_missing in feature.constant_columns().items()
            if not (has_missing and self.usage.missing_is_evidence)
        }
        families = self.recipe.families or {}
        return {name: families[name].family for name in self.columns if name not in ignored}

    @cached_property
    def role_columns(self) -> dict[str, str]:
        """The columns that training needs beside its features and target, and the field that names each."""
        fields = "time_column", "weight_column", "group_column"
        named = {getattr(self.recipe, field): field for field in fields}
        return {name: field for name, field in named.items() if name and name not in self.columns}

    @cached_property
    def posterior(self) -> Posterior:
        priors = given_priors(self.recipe, self.classes)
        return Posterior(self.class_counts[:, None], priors, self.calibration)

    def log_joint(self, inputs: Inputs, rows: int) -> Floats:
        """(classes, rows): the plain sum of the scores, which for a generative model is log p(row, class)."""
        encoded = (feature.transform(inputs) for feature in self._scored)
        return total_score(self.intercept, self._effects, encoded, rows)

    def decision_function(self, inputs: Inputs, rows: int) -> Floats:
        """(classes, rows): log-posteriors before calibration and priors, up to a constant for each row."""
        scores = self.log_joint(inputs, rows)
        if np.minimum.reduce(scores, axis=None, initial=0) >= -FAR:
            return scores
        far = np.flatnonzero(np.maximum.reduce(scores) < -FAR)
        if len(far):
            far_inputs = take_rows(inputs, far)
            encoded = [feature.transform(far_inputs) for feature in self._scored]
            scores[:, far] = margins_to_best(self.intercept, self._effects, encoded, len(far))
        return scores

    def log_posteriors(self, inputs: Inputs, rows: int) -> tuple[Floats, Bools]:
        """(classes, rows), and the rows that no class can produce."""
        return self.posterior.of(self.decision_function(inputs, rows))

    def rule(self, decision: Decision | None) -> Rule:
        return bind(decision, self.classes, self.positive, has_likelihood=self.is_generative)

    def actions(self, log_posteriors: Floats) -> Ints:
        """Return what the model's own rule does with each row, from (classes, rows) log-posteriors."""
        return self.rule(self.recipe.decision).choose(log_posteriors, self.posterior.log_priors)

    @cached_property
    def _scored(self) -> Features:
        """Without those that do nothing, such as the indicator of gaps in a column that had none."""
        return tuple(feature for feature in self.features if not feature.effect.is_zero)

    @cached_property
    def _effects(self) -> list[AdditiveEffect[Any]]:
        return [feature.effect for feature in self._scored]
