"""Naive Bayes takes log p(row, class) = log p(class) + Σ log p(a feature's columns | class)."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from oddsmith.classifier.additive import AdditiveModel, Weights
from oddsmith.classifier.learners.base import Fitter, Learner, LeftOut, ModelType, Regularisation, TrainingSet
from oddsmith.classifier.learners.diagnostics import no_features
from oddsmith.classifier.terms.base import Features
from oddsmith.classifier.terms.fitting import fit_features
from oddsmith.classifier.terms.generative import as_generative
from oddsmith.engine.arrays import Floats, Ints, log_frequencies
from oddsmith.engine.calibration import Posterior
from oddsmith.engine.data import Inputs, take_rows
from oddsmith.engine.folds import Folds
from oddsmith.engine.logistic.solver import TOLERANCE
from oddsmith.engine.progress import Progress, no_progress
from oddsmith.engine.statistics.base import subtract_counts


@dataclass(frozen=True)
class NaiveBayes(Learner):
    alpha: float
    given_priors: tuple[float, ...] = ()
    """If `given_priors` are given, one for each class, they replace the classes' frequencies."""

    name = "naive_bayes"
    is_generative = True
    hyperparameters = ("alpha",)

    @property
    def priors(self) -> Floats | None:
        return np.array(self.given_priors)[:, None] if self.given_priors else None

    def fitter(self, training: TrainingSet, folds: Folds) -> Fitter:
        return _NaiveBayesFitter(self, training, folds)

    def leave_one_out(self, training: TrainingSet) -> LeftOut:
        """Score each row with its own counts subtracted from its class's statistics, in one pass."""
        examples = training.examples
        folds, labelled = Folds.all_training(examples.labels), examples.labels >= 0
        (features,) = fit_features(training.features, examples, folds, by_class=True)
        weights = np.ones(len(labelled)) if examples.weights is None else examples.weights
        is_own_class = np.arange(examples.class_count)[:, None] == examples.labels[labelled]
        own_weights = is_own_class * weights[labelled]
        if any(feature.is_stateful for feature in features):
            likelihoods = np.full(own_weights.shape, np.nan)
        else:
            step = partial(_leave_out_partition, features, self.alpha, examples.class_count)
            likelihoods = np.concatenate(list(examples.map(step, examples.labels, weights)), axis=1)
        class_counts = subtract_counts(examples.class_counts(folds).T, own_weights)
        posterior = Posterior(class_counts, self.priors)
        log_posteriors, _ = posterior.of(likelihoods + posterior.log_frequencies)
        log_posteriors[:, np.isnan(likelihoods).any(axis=0)] = np.nan
        return LeftOut(log_posteriors, posterior.log_priors, no_features(features, self))

    def assemble(self, model: ModelType, weights: Weights) -> ModelType:
        features = tuple(
            replace(each, effect=each.estimate(self.alpha)) for each in as_generative(model.features)
        )
        return replace(
            model, features=features, intercept=log_frequencies(model.class_counts), priors=self.priors
        )


class _NaiveBayesFitter:
    def __init__(self, learner: NaiveBayes, training: TrainingSet, folds: Folds) -> None:
        class_counts = training.class_counts(folds)
        by_split = fit_features(training.features, training.examples, folds, by_class=True)
        self._learner = learner
        self._unassembled = [
            AdditiveModel(features=features, intercept=np.zeros_like(counts), class_counts=counts)
            for features, counts in zip(by_split, class_counts, strict=True)
        ]

    def fit(
        self,
        regularisation: Regularisation | None = None,
        *,
        tolerance: float = TOLERANCE,
        warm_start: bool = False,
        progress: Progress = no_progress,
    ) -> list[AdditiveModel]:
        learner = self._learner.regularised(regularisation)
        return [learner.assemble(model, []) for model in self._unassembled]


def _leave_out_partition(
    features: Features, alpha: float, classes: int, inputs: Inputs, labels: Ints, weights: Floats
) -> Floats:
    rows = np.flatnonzero(labels >= 0)
    labelled, scores = take_rows(inputs, rows), np.zeros((classes, len(rows)))
    for feature in as_generative(features):
        scores += feature.leave_one_out(alpha, feature.transform(labelled), labels[rows], weights[rows])
    return scores
