"""Every metric, declared once: what it means, which way is better, its range and when it is undefined."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from oddsmith.engine.arrays import Floats
from oddsmith.engine.metrics.confusion import (
    Marginals,
    Ratio,
    balanced_accuracy,
    cohen_kappa,
    matthews_corrcoef,
)


@dataclass(frozen=True, kw_only=True)
class MetricDefinition:
    name: str
    meaning: str
    undefined: str
    higher_is_better: bool = True
    bounds: tuple[float, float] = (0, 1)
    per_class: bool = False


@dataclass(frozen=True, kw_only=True)
class LabelMetric(MetricDefinition):
    """A metric of the confusion matrix. One that is `per_class` has a ratio for each label."""

    ratio: Callable[[Marginals], Ratio]
    is_proportion: bool = False
    zero_in_average: bool = False
    """A class that has no value counts as 0 in the average, as under scikit-learn's `zero_division=0`."""

    def value(self, marginals: Marginals, class_index: int | None) -> Floats:
        """For one class against the rest; without one, the macro average over the labels that have rows.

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


NO_CLASS_GIVEN = "No row was given a class."
ONE_CLASS_ONLY = "It needs rows both of the class and not of it."

ACCURACY = LabelMetric(
    name="accuracy",
    meaning="The share of rows given the right class.",
    undefined=NO_CLASS_GIVEN,
    ratio=lambda marginals: Ratio(marginals.correct, marginals.decided),
    is_proportion=True,
)
ERROR = LabelMetric(
    name="error",
    meaning="The share of rows given a wrong class.",
    undefined=NO_CLASS_GIVEN,
    higher_is_better=False,
    ratio=lambda marginals: Ratio(marginals.decided - marginals.correct, marginals.decided),
    is_proportion=True,
)
BALANCED_ACCURACY = LabelMetric(
    name="balanced_accuracy",
    meaning="The mean of the classes' sensitivities.",
    undefined="It needs rows of at least two classes.",
    ratio=balanced_accuracy,
)
SENSITIVITY = LabelMetric(
    name="sensitivity",
    meaning="Of the rows of the class, the share that were found: recall.",
    undefined="No row is of the class.",
    per_class=True,
    ratio=lambda marginals: Ratio(marginals.tp, marginals.support),
    is_proportion=True,
)
SPECIFICITY = LabelMetric(
    name="specificity",
    meaning="Of the other rows, the share that were not given the class.",
    undefined="Every row is of the class.",
    per_class=True,
    ratio=lambda marginals: Ratio(marginals.tn, marginals.decided - marginals.support),
    is_proportion=True,
)
PPV = LabelMetric(
    name="ppv",
    meaning="Of the rows given the class, the share that are of it: precision.",
    undefined="No row was given the class.",
    per_class=True,
    ratio=lambda marginals: Ratio(marginals.tp, marginals.predicted),
    is_proportion=True,
    zero_in_average=True,
)
NPV = LabelMetric(
    name="npv",
    meaning="Of the rows not given the class, the share that are not of it.",
    undefined="Every row was given the class.",
    per_class=True,
    ratio=lambda marginals: Ratio(marginals.tn, marginals.decided - marginals.predicted),
    is_proportion=True,
    zero_in_average=True,
)
F1 = LabelMetric(
    name="f1",
    meaning="The harmonic mean of precision and recall.",
    undefined="No row is of the class, and none was given it.",
    per_class=True,
    ratio=lambda marginals: Ratio(2 * marginals.tp, marginals.support + marginals.predicted),
)
MCC = LabelMetric(
    name="mcc",
    meaning="Matthews's correlation between the actual and the predicted class.",
    undefined="All the rows are of one class, or were given one class.",
    bounds=(-1, 1),
    ratio=matthews_corrcoef,
)
KAPPA = LabelMetric(
    name="kappa",
    meaning="Cohen's kappa: agreement beyond what chance would give.",
    undefined="All the rows are of one class and were given it.",
    bounds=(-1, 1),
    ratio=cohen_kappa,
)
AUC = MetricDefinition(
    name="auc",
    meaning="The chance that a row of the class scores above one that is not. Ties count half.",
    undefined=ONE_CLASS_ONLY,
    per_class=True,
)
AVERAGE_PRECISION = MetricDefinition(
    name="average_precision",
    meaning="The precision at each row of the class, averaged.",
    undefined=ONE_CLASS_ONLY,
)
LOG_LOSS = MetricDefinition(
    name="log_loss",
    meaning="Minus the mean natural logarithm of the actual class's posterior.",
    undefined="It is infinite: the actual class of some row was given no probability at all.",
    higher_is_better=False,
    bounds=(0, np.inf),
)
BRIER = MetricDefinition(
    name="brier",
    meaning="The mean squared error of the posteriors.",
    undefined="It needs posteriors.",
    higher_is_better=False,
    bounds=(0, 2),
)
MEAN_LOSS = LabelMetric(
    name="mean_loss",
    meaning="The mean cost of a row, under the rule's loss matrix or else zero-one.",
    undefined='The loss matrix has no cost for a label that the model never saw. Set "default_loss".',
    higher_is_better=False,
    bounds=(-np.inf, np.inf),
    ratio=lambda marginals: Ratio(marginals.loss, marginals.rows),
)
COVERAGE = LabelMetric(
    name="coverage",
    meaning="The share of rows given a class, and not an extra action.",
    undefined="There are no rows.",
    ratio=lambda marginals: Ratio(marginals.decided, marginals.rows),
    is_proportion=True,
)

METRICS: tuple[MetricDefinition, ...] = (
    *(ACCURACY, ERROR, BALANCED_ACCURACY, SENSITIVITY, SPECIFICITY, PPV, NPV, F1, MCC, KAPPA),
    *(AUC, AVERAGE_PRECISION, LOG_LOSS, BRIER, MEAN_LOSS, COVERAGE),
)
LABEL_METRICS = tuple(metric for metric in METRICS if isinstance(metric, LabelMetric))
SCORE_METRICS = tuple(metric for metric in METRICS if not isinstance(metric, LabelMetric))
THRESHOLD_GOALS = {
    metric.name: metric for metric in LABEL_METRICS if metric.higher_is_better and metric is not COVERAGE
}
