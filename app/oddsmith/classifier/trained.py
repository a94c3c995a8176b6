"""A trained classifier: its recipe, what it learned, and the parts that serve it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from oddsmith.classifier.blocks import Layout
from oddsmith.classifier.findings import constant_columns
from oddsmith.classifier.fitting import Estimator, given_priors
from oddsmith.classifier.recipe import Algorithm, Recipe
from oddsmith.classifier.reports import Candidate, Feature, FitReport
from oddsmith.classifier.rules import Decision, bind
from oddsmith.engine import naive_bayes
from oddsmith.engine.arrays import Floats
from oddsmith.engine.calibration import Calibration
from oddsmith.engine.decisions import Rule
from oddsmith.engine.examples import Summary
from oddsmith.engine.logistic.fitting import assemble, terms_of
from oddsmith.engine.posterior import Posterior
from oddsmith.errors import Notice
from oddsmith.tabular.schema import Column


@dataclass(frozen=True)
class Learned:
    """All that came from the data. Naive Bayes has no weights, since its statistics say it all."""

    layout: Layout
    summary: Summary
    class_weights: Floats
    calibration: Calibration | None = None
    weights: Floats | None = None
    standard_errors: Floats | None = None


@dataclass(frozen=True)
class Classifier:
    """`recipe` has every choice made."""

    recipe: Recipe
    target: Column
    classes: tuple[str, ...]
    learned: Learned
    row_count: int
    fit: FitReport
    candidates: Sequence[Candidate] | None
    warnings: Sequence[Notice]
    weight: Column | None

    @property
    def algorithm(self) -> Algorithm:
        assert self.recipe.algorithm != "auto"
        return self.recipe.algorithm

    @property
    def is_naive_bayes(self) -> bool:
        return self.algorithm == "naive_bayes"

    @property
    def positive_class(self) -> str | None:
        return self.recipe.positive_class

    @property
    def positive(self) -> int | None:
        return None if self.positive_class is None else self.classes.index(self.positive_class)

    @cached_property
    def columns(self) -> dict[str, Column]:
        """Every column that a row may carry, in the recipe's order."""
        found = {column.name: column for reader in self.learned.layout.readers for column in reader.columns}
        return {name: found[name] for name in self.recipe.features or ()}

    @cached_property
    def features(self) -> list[Feature]:
        """The columns that count. A constant one still does if its gaps are evidence."""
        constants = constant_columns(self.learned.layout, self.learned.summary)
        idle = {name for name, has_gaps in constants if not has_gaps or self.recipe.gaps == "skip"}
        families = self.recipe.families or {}
        return [Feature(name, families[name].family) for name in self.columns if name not in idle]

    @cached_property
    def estimator(self) -> Estimator:
        learned = self.learned
        if learned.weights is None:
            model = naive_bayes.estimate(learned.summary, learned.class_weights, self.recipe.strength)
        else:
            model = assemble(
                learned.summary, terms_of(learned.summary), learned.weights, learned.class_weights
            )
        priors = given_priors(self.recipe, self.classes)
        return Estimator(model, Posterior(learned.class_weights[:, None], priors, learned.calibration))

    def rule(self, decision: Decision | None) -> Rule:
        return bind(decision, self.classes, self.positive, has_likelihood=self.is_naive_bayes)
