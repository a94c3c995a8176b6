"""Naive Bayes: log p(row, class) = log p(class) + Σ log p(a feature's columns | class), over the features."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from oddsmith.classifier.features.base import Features, Usage
from oddsmith.classifier.features.fitting import fit_features
from oddsmith.classifier.features.generative import as_generative
from oddsmith.classifier.learners.base import Fitter, Learner, LeftOut, Size, TrainingSet
from oddsmith.classifier.learners.diagnostics import no_features
from oddsmith.classifier.model import Classifier, Weights
from oddsmith.classifier.recipe.priors import given_priors
from oddsmith.classifier.recipe.recipe import CalibrationName, Recipe
from oddsmith.engine.arrays import Floats, Ints, log_frequencies
from oddsmith.engine.calibration import Posterior
from oddsmith.engine.data import Inputs, take_rows
from oddsmith.engine.folds import Folds
from oddsmith.engine.logistic.solver import TOLERANCE
from oddsmith.engine.progress import Progress, no_progress
from oddsmith.engine.statistics.base import subtract_counts


class NaiveBayes(Learner):
    name = "naive_bayes"
    is_generative = True

    hyperparameters = ("alpha",)
    is_linear = False
    # It keeps the rare ones, since an update may make them common.
    ngram_min_count = 1
    tries_word_presence = True
    reads_text_richly = False

    def calibrations(self, classes: int, *, reads_text: bool) -> list[CalibrationName]:
        """It counts correlated evidence twice, so it always needs one."""
        return ["sigmoid" if classes == 2 else "temperature"]

    def work(self, recipe: Recipe, size: Size) -> float:
        return size.rows * (size.entries * (20 + size.classes) + 100 * size.classes)

    def usage(self, recipe: Recipe) -> Usage:
        return Usage(is_generative=True, missing_is_evidence=recipe.missing == "level")

    def check(self, recipe: Recipe, classes: Sequence[str]) -> None:
        given_priors(recipe, classes)

    def can_honour(self, recipe: Recipe) -> bool:
        return not (
            recipe.term_columns
            or recipe.smooth
            or recipe.interactions
            or recipe.l1
            or recipe.encoder
            or recipe.fit_to_loss
            or recipe.penalty == "learned"
        )

    def fitter(self, training: TrainingSet, folds: Folds) -> Fitter:
        return _NaiveBayesFitter(training, folds)

    def leave_one_out(self, training: TrainingSet) -> LeftOut:
        """In linear time, by taking each row out of its class's statistics."""
        examples, recipe = training.examples, training.recipe
        folds, labelled = Folds.all_training(examples.labels), examples.labels >= 0
        (features,) = fit_features(training.features, examples, folds, by_class=True)
        weights = np.ones(len(labelled)) if examples.weights is None else examples.weights
        own_weights = (np.arange(examples.class_count)[:, None] == examples.labels[labelled]) * weights[
            labelled
        ]
        if any(feature.is_stateful for feature in features):
            likelihoods = np.full(own_weights.shape, np.nan)
        else:
            step = partial(_leave_out_partition, features, _alpha(recipe), examples.class_count)
            likelihoods = np.concatenate(list(examples.map(step, examples.labels, weights)), axis=1)
        class_counts = subtract_counts(examples.class_counts(folds).T, own_weights)
        posterior = Posterior(class_counts, given_priors(recipe, training.classes))
        log_posteriors, _ = posterior.of(likelihoods + posterior.log_frequencies)
        log_posteriors[:, np.isnan(likelihoods).any(axis=0)] = np.nan
        return LeftOut(log_posteriors, posterior.log_priors, no_features(features, training.usage))

    def weights(self, classifier: Classifier) -> Weights:
        """None, since the statistics say it all."""
        return []

    def weight_counts(self, features: Features) -> list[int]:
        return []

    def assemble(self, classifier: Classifier, weights: Weights) -> Classifier:
        features = _estimated(classifier.features, classifier.recipe)
        return replace(classifier, features=features, intercept=log_frequencies(classifier.class_counts))


class _NaiveBayesFitter:
    def __init__(self, training: TrainingSet, folds: Folds) -> None:
        self._training = training
        self._class_weights = training.class_counts(folds)
        self._features = fit_features(training.features, training.examples, folds, by_class=True)

    def fit(
        self,
        recipe: Recipe,
        *,
        tolerance: float = TOLERANCE,
        warm_start: bool = False,
        progress: Progress = no_progress,
    ) -> list[Classifier]:
        return [
            self._training.classifier(recipe, _estimated(features, recipe), log_frequencies(weights), weights)
            for features, weights in zip(self._features, self._class_weights, strict=True)
        ]


def _alpha(recipe: Recipe) -> float:
    if recipe.alpha is None or recipe.alpha == "auto":
        raise ValueError('its recipe has no "alpha"')
    return recipe.alpha


def _estimated(features: Features, recipe: Recipe) -> Features:
    return tuple(replace(each, effect=each.estimate(_alpha(recipe))) for each in as_generative(features))


def _leave_out_partition(
    features: Features, alpha: float, classes: int, inputs: Inputs, labels: Ints, weights: Floats
) -> Floats:
    rows = np.flatnonzero(labels >= 0)
    labelled, scores = take_rows(inputs, rows), np.zeros((classes, len(rows)))
    for feature in as_generative(features):
        scores += feature.leave_one_out(alpha, feature.transform(labelled), labels[rows], weights[rows])
    return scores
