"""Logistic regression: p(class | row) is the softmax of weighted sums of the features' terms."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from oddsmith.classifier.features.base import Features, Usage
from oddsmith.classifier.learners.base import Fitter, Learner, Size, TrainingSet
from oddsmith.classifier.learners.logistic_fitter import (
    LogisticFitter,
    class_costs,
    intercept_of,
    is_unpenalised,
    needs_pilot,
    with_effects,
)
from oddsmith.classifier.learners.piloting import sample_size
from oddsmith.classifier.learners.term_search import search_terms
from oddsmith.classifier.model import Classifier, Weights
from oddsmith.classifier.recipe.recipe import CalibrationName, Recipe
from oddsmith.engine.folds import Folds
from oddsmith.engine.logistic.pilot import MOST_EXACT_WEIGHTS
from oddsmith.engine.progress import Progress
from oddsmith.errors import InvalidInputError, listed


class LogisticRegression(Learner):
    name = "logistic_regression"
    is_generative = False

    hyperparameters = "l2", "l1"
    is_linear = True
    # Rare ones only slow it.
    ngram_min_count = 2
    tries_word_presence = False
    reads_text_richly = True

    def calibrations(self, classes: int, *, reads_text: bool) -> list[CalibrationName]:
        """Its penalty calibrates it. On text that must be faint, and leaves it too sure."""
        return ["none", "temperature"] if reads_text else ["none"]

    def work(self, recipe: Recipe, size: Size) -> float:
        """Products with the design; and for a pilot, its Hessians and their inverses."""
        outputs = size.classes if size.classes > 2 else 1
        products = 40 * size.rows * (size.entries + 10) * outputs
        if not needs_pilot(recipe):
            return products
        weights = sum(min(distinct, 10) for distinct in size.distinct) + 300 * bool(recipe.searches_terms)
        rows, exact = min(size.rows, sample_size(weights, weights)), min(weights, MOST_EXACT_WEIGHTS)
        a_step = 0.01 * rows * exact**2 + 0.1 * exact**3 + rows * weights * (2 + 0.5 * outputs)
        return 3 * products + (a_step + 5e5 * len(size.distinct)) * (20 if recipe.searches_terms else 6)

    def usage(self, recipe: Recipe) -> Usage:
        return Usage(
            is_generative=False,
            missing_is_evidence=True,
            smooth=cast(list[str], recipe.smooth or ()),
            pairs=recipe.interactions or (),
            signs={name: 1 if way == "increasing" else -1 for name, way in (recipe.monotone or {}).items()},
        )

    def check(self, recipe: Recipe, classes: Sequence[str]) -> None:
        class_costs(recipe, classes)
        if recipe.monotone and len(classes) != 2:
            raise InvalidInputError(
                "invalid_recipe",
                f'"monotone" for {listed(recipe.monotone)} needs two classes, and there are '
                f"{len(classes)}: {listed(classes)}. Remove it.",
            )

    def can_honour(self, recipe: Recipe) -> bool:
        return not recipe.priors and (recipe.decision is None or recipe.decision.rule != "max_likelihood")

    def flexible(self, recipe: Recipe, asked: Recipe) -> Recipe:
        """Curves, pairs and learned penalties, in each field that was left open."""
        is_learned = asked.penalty != "fixed" and asked.l2 is None and not asked.l1
        return recipe.changed(
            smooth="auto" if asked.smooth is None else recipe.smooth,
            interactions="auto" if asked.interactions is None else recipe.interactions,
            **{"penalty": "learned", "l2": None} if is_learned else {},
        )

    def search_terms(self, training: TrainingSet, progress: Progress) -> Recipe:
        return search_terms(training, class_costs(training.recipe, training.classes), progress)

    def fitter(self, training: TrainingSet, folds: Folds) -> Fitter:
        return LogisticFitter(training, folds)

    def drops_first_level(self, recipe: Recipe) -> bool:
        return is_unpenalised(recipe)

    def weights(self, classifier: Classifier) -> Weights:
        intercept = np.where(classifier.class_counts > 0, classifier.intercept, 0)
        return [intercept[None], *(each.block().weights(each.effect) for each in classifier.features)]

    def weight_counts(self, features: Features) -> list[int]:
        return [1, *(feature.block().width for feature in features)]

    def assemble(self, classifier: Classifier, weights: Weights) -> Classifier:
        blocks = [feature.block() for feature in classifier.features]
        effects = [block.effect(block, own) for block, own in zip(blocks, weights[1:], strict=True)]
        intercept = intercept_of(weights[0][0], classifier.class_counts)
        return replace(classifier, features=with_effects(classifier.features, effects), intercept=intercept)
