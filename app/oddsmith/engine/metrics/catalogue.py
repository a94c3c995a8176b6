"""Each metric is declared here once: its meaning, which way is better, its range and when it is undefined."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Self, TypeVar

import numpy as np

from oddsmith.engine.arrays import Bools, Floats, Ints
from oddsmith.engine.metrics.confusion import (
    Marginals,
    Ratio,
    balanced_accuracy,
    cohen_kappa,
    matthews_corrcoef,
)
from oddsmith.engine.metrics.experiment import Experiment
from oddsmith.engine.metrics.losses import brier_scores, log_losses, log_losses_of_known_labels, top_k_hits
from oddsmith.engine.metrics.ranking import RankingSteps
from oddsmith.engine.metrics.weights import ROUNDING


@dataclass(frozen=True, kw_only=True)
class MetricDefinition:
    name: str
    title: str
    meaning: str
    undefined: str
    higher_is_better: bool = True
    bounds: tuple[float, float] = (0, 1)
    per_class: bool = False
    is_proportion: bool = False
    applies: Callable[[Experiment], bool] = lambda experiment: True
    """An evaluation leaves the metric out where this returns False."""
    otherwise: Self | None = None
    """This names the metric that stands in for this one where it does not apply, since they are equal."""

    def is_at_least_as_good(self, values: Floats | float, bound: float) -> Bools:
        """Say whether the values are at least as good as a bound, allowing for rounding."""
        margins = np.subtract(values, bound) if self.higher_is_better else np.subtract(bound, values)
        is_good: Bools = margins >= -ROUNDING
        return is_good


@dataclass(frozen=True, kw_only=True)
class LabelMetric(MetricDefinition):
    """A LabelMetric is a ratio read off the confusion matrix.

    One that is `per_class` has a ratio for each label.
    """

    ratio: Callable[[Marginals], Ratio]
    zero_in_average: bool = False
    """If true, a class with no value counts as 0 in the average, like scikit-learn's `zero_division=0`."""

    def value(self, marginals: Marginals, class_index: int | None) -> Floats:
        """Return the value for one class against the rest, or with no class the macro average.

        That average is over the labels that have rows.

        The result has the shape of the marginals' last axis: a scalar, (splits,) or (thresholds,).
        """
        values = self.ratio(marginals).value()
        if not self.per_class:
            return values
        if class_index is not None:
            own: Floats = values[class_index]
            return own
        present = marginals.support > 0
        if self.zero_in_average:
            values = np.nan_to_num(values)
        terms = np.where(present, values, 0)
        return Ratio(terms.sum(axis=0), present.sum(axis=0)).value()


@dataclass(frozen=True, kw_only=True)
class RankingMetric(MetricDefinition):
    """A RankingMetric says how well scores rank one class above the rest.

    With more than two classes, it is the mean over the classes.
    """

    statistic: Callable[[RankingSteps], Floats]
    is_pooled: bool = False
    """If true, the value comes from all the splits' rows together, and is not a mean over the splits."""


@dataclass(frozen=True, kw_only=True)
class PosteriorMetric(MetricDefinition):
    """A PosteriorMetric is the mean of one value for each row. A NaN leaves its row out."""

    terms: Callable[[Floats, Ints, int | None], Floats]
    """This gives the rows' values, from (classes, rows) log-posteriors, labels and the positive class."""


AnyMetric = TypeVar("AnyMetric", bound=MetricDefinition)

NO_CLASS_GIVEN = "No row was given a class."
ONE_CLASS_ONLY = "It needs rows both of the class and not of it."

ACCURACY = LabelMetric(
    name="accuracy",
    title="Accuracy",
    meaning="The share of rows given the right class.",
    undefined=NO_CLASS_GIVEN,
    ratio=lambda marginals: Ratio(marginals.correct, marginals.decided),
    is_proportion=True,
)
ERROR = LabelMetric(
    name="error",
    title="Error",
    meaning="The share of rows given a wrong class.",
    undefined=NO_CLASS_GIVEN,
    higher_is_better=False,
    ratio=lambda marginals: Ratio(marginals.decided - marginals.correct, marginals.decided),
    is_proportion=True,
)
BALANCED_ACCURACY = LabelMetric(
    name="balanced_accuracy",
    title="Balanced accuracy",
    meaning="The mean of the classes' sensitivities.",
    undefined="It needs rows of at least two classes.",
    ratio=balanced_accuracy,
)
SENSITIVITY = LabelMetric(
    name="sensitivity",
    title="Sensitivity",
    meaning="Of the rows of the class, the share that were found: recall.",
    undefined="No row is of the class.",
    per_class=True,
    ratio=lambda marginals: Ratio(marginals.tp, marginals.support),
    is_proportion=True,
)
SPECIFICITY = LabelMetric(
    name="specificity",
    title="Specificity",
    meaning="Of the other rows, the share that were not given the class.",
    undefined="Every row is of the class.",
    per_class=True,
    ratio=lambda marginals: Ratio(marginals.tn, marginals.decided - marginals.support),
    is_proportion=True,
)
PPV = LabelMetric(
    name="ppv",
    title="PPV",
    meaning="Of the rows given the class, the share that are of it: precision.",
    undefined="No row was given the class.",
    per_class=True,
    ratio=lambda marginals: Ratio(marginals.tp, marginals.predicted),
    is_proportion=True,
    zero_in_average=True,
)
NPV = LabelMetric(
    name="npv",
    title="NPV",
    meaning="Of the rows not given the class, the share that are not of it.",
    undefined="Every row was given the class.",
    per_class=True,
    ratio=lambda marginals: Ratio(marginals.tn, marginals.decided - marginals.predicted),
    is_proportion=True,
    zero_in_average=True,
)
F1 = LabelMetric(
    name="f1",
    title="F1",
    meaning="The harmonic mean of precision and recall.",
    undefined="No row is of the class, and none was given it.",
    per_class=True,
    ratio=lambda marginals: Ratio(2 * marginals.tp, marginals.support + marginals.predicted),
)
MCC = LabelMetric(
    name="mcc",
    title="MCC",
    meaning="Matthews's correlation between the actual and the predicted class.",
    undefined="All the rows are of one class, or were given one class.",
    bounds=(-1, 1),
    ratio=matthews_corrcoef,
)
KAPPA = LabelMetric(
    name="kappa",
    title="Kappa",
    meaning="Cohen's kappa: agreement beyond what chance would give.",
    undefined="All the rows are of one class and were given it.",
    bounds=(-1, 1),
    ratio=cohen_kappa,
)
AUC = RankingMetric(
    name="auc",
    title="AUC",
    meaning="The chance that a row of the class scores above one that is not. Ties count half.",
    undefined=ONE_CLASS_ONLY,
    per_class=True,
    statistic=RankingSteps.auc,
)
AVERAGE_PRECISION = RankingMetric(
    name="average_precision",
    title="Average precision",
    meaning="The precision at each row of the class, averaged.",
    undefined=ONE_CLASS_ONLY,
    statistic=RankingSteps.average_precision,
)
KS = RankingMetric(
    name="ks",
    title="KS",
    meaning="Kolmogorov-Smirnov: the widest gap between the shares of each class that a threshold flags.",
    undefined=ONE_CLASS_ONLY,
    applies=lambda experiment: experiment.positive is not None,
    statistic=RankingSteps.ks,
    is_pooled=True,  # a maximum over the few rows of one split is too high
)
TOP_3_ACCURACY = PosteriorMetric(
    name="top_3_accuracy",
    title="Top-3 accuracy",
    meaning="The share of rows whose actual class is among their three likeliest.",
    undefined="It needs posteriors.",
    is_proportion=True,
    applies=lambda experiment: experiment.classes > 3,
    terms=lambda log_posteriors, actual, _: top_k_hits(log_posteriors, actual, 3),
)
LOG_LOSS = PosteriorMetric(
    name="log_loss",
    title="Log loss",
    meaning="Minus the mean natural logarithm of the actual class's posterior.",
    undefined="It is infinite: the actual class of some row was given no probability at all.",
    higher_is_better=False,
    bounds=(0, np.inf),
    terms=lambda log_posteriors, actual, _: log_losses(log_posteriors, actual),
)
LOG_LOSS_OF_KNOWN_LABELS = PosteriorMetric(
    name="log_loss_of_known_labels",
    title="Log loss of known labels",
    meaning="The log loss without the rows whose label the model never saw.",
    undefined="No row has a label that the model saw, or one of those was given no probability at all.",
    higher_is_better=False,
    bounds=(0, np.inf),
    applies=lambda experiment: experiment.labels > experiment.classes,
    otherwise=LOG_LOSS,
    terms=lambda log_posteriors, actual, _: log_losses_of_known_labels(log_posteriors, actual),
)
BRIER = PosteriorMetric(
    name="brier",
    title="Brier score",
    meaning="The mean squared error of the posteriors.",
    undefined="It needs posteriors.",
    higher_is_better=False,
    bounds=(0, 2),
    terms=brier_scores,
)
MEAN_LOSS = LabelMetric(
    name="mean_loss",
    title="Mean loss",
    meaning="The mean cost of a row, under the rule's loss matrix or else zero-one.",
    undefined='The loss matrix has no cost for a label that the model never saw. Set "default_loss".',
    higher_is_better=False,
    bounds=(-np.inf, np.inf),
    ratio=lambda marginals: Ratio(marginals.loss, marginals.rows),
)
COVERAGE = LabelMetric(
    name="coverage",
    title="Coverage",
    meaning="The share of rows given a class, and not an extra action.",
    undefined="There are no rows.",
    ratio=lambda marginals: Ratio(marginals.decided, marginals.rows),
    is_proportion=True,
)
# It says what a rule does and not how well, so it is no part of `metrics`.
POSITIVE_RATE = LabelMetric(
    name="positive_rate",
    title="Positive rate",
    meaning="The share of rows given the class.",
    undefined="There are no rows.",
    higher_is_better=False,
    per_class=True,
    ratio=lambda marginals: Ratio(marginals.predicted, np.broadcast_to(marginals.rows, marginals.tp.shape)),
    is_proportion=True,
)
# It compares the segments of a column, so it is no part of `metrics` either. A gate may bound it.
POSITIVE_RATE_RATIO = MetricDefinition(
    name="positive_rate_ratio",
    title="Ratio of positive rates",
    meaning="The lowest positive rate of a column's segments, over the highest.",
    undefined="It needs two segments of 30 rows or more, and some row in those that was given the class.",
)

METRICS: tuple[MetricDefinition, ...] = (
    *(ACCURACY, ERROR, BALANCED_ACCURACY, SENSITIVITY, SPECIFICITY, PPV, NPV, F1, MCC, KAPPA),
    *(AUC, AVERAGE_PRECISION, KS, TOP_3_ACCURACY, LOG_LOSS, LOG_LOSS_OF_KNOWN_LABELS, BRIER),
    *(MEAN_LOSS, COVERAGE),
)
BY_NAME = {metric.name: metric for metric in METRICS}
TITLES = {metric.name: metric.title for metric in METRICS}
LABEL_METRICS = tuple(metric for metric in METRICS if isinstance(metric, LabelMetric))
RANKING_METRICS = tuple(metric for metric in METRICS if isinstance(metric, RankingMetric))
POSTERIOR_METRICS = tuple(metric for metric in METRICS if isinstance(metric, PosteriorMetric))
THRESHOLD_GOALS = {
    metric.name: metric for metric in LABEL_METRICS if metric.higher_is_better and metric is not COVERAGE
}


def applicable(metrics: Iterable[AnyMetric], experiment: Experiment) -> list[AnyMetric]:
    return [metric for metric in metrics if metric.applies(experiment)]
