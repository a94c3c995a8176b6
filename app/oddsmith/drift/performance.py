"""How well a model should have done in a period by its own posteriors, and how well it did."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from oddsmith.classifier.drift.posteriors import KeptPosteriors
from oddsmith.classifier.model import Classifier
from oddsmith.classifier.task.targets import Labels
from oddsmith.drift.schemas import ExpectedMetrics
from oddsmith.engine.arrays import Floats, Ints
from oddsmith.engine.metrics.assessment import assess
from oddsmith.engine.metrics.catalogue import TITLES
from oddsmith.engine.metrics.experiment import Experiment, SplitDesign
from oddsmith.engine.outcomes import Outcomes
from oddsmith.evaluations import results
from oddsmith.evaluations.schemas import Metric

GAP_WORTH_ACTING_ON = 0.05


class Performance(NamedTuple):
    """`shortfall` names the metric that is far below its expectation, if any is."""

    expected: ExpectedMetrics
    labelled_rows: int = 0
    metrics: dict[str, Metric] | None = None
    shortfall: str | None = None


@dataclass(frozen=True)
class PerformanceMeter:
    """`level` is the chance that a calibrated model may seem to fall short in one metric of one period.

    Any `weights`, one for each row, count alike in what is expected and in what was found.
    """

    classifier: Classifier
    posteriors: KeptPosteriors
    labels: Labels
    level: float
    weights: Floats | None

    def measure(self, rows: Ints) -> Performance:
        of_all = self.posteriors.expectations(rows, self._weights_of(rows))
        expected = ExpectedMetrics.model_validate(
            {name: each and each.value for name, each in of_all.items()}
        )
        labelled = rows[self.labels.codes[rows] >= 0]
        weights = self._weights_of(labelled)
        if not len(labelled) or (weights is not None and not weights.any()):
            return Performance(expected, len(labelled))
        metrics, shortfall = self._metrics(labelled), None
        # The labelled rows may be unlike the rest, so they are set against their own posteriors.
        for name, own in self.posteriors.expectations(labelled, weights).items():
            if own is not None and (actual := metrics[name].value) is not None:
                # One error is never proof.
                one_error = 1 / len(labelled) if weights is None else weights.max() / weights.sum()
                if own.value - actual > max(
                    GAP_WORTH_ACTING_ON, one_error - special.ndtri(self.level) * own.deviation
                ):
                    found = f"{TITLES[name]} was {actual:.3f}{_of_the_answered(name, metrics)}"
                    shortfall = f"{found}, where the posteriors imply {own.value:.3f}"
        return Performance(expected, len(labelled), metrics, shortfall)

    def _weights_of(self, rows: Ints) -> Floats | None:
        return None if self.weights is None else self.weights[rows]

    def _metrics(self, rows: Ints) -> dict[str, Metric]:
        classifier, label_count = self.classifier, len(self.labels.classes)
        outcomes = Outcomes(
            rows=rows,
            actual=self.labels.codes[rows],
            weights=self._weights_of(rows),
            log_posteriors=self.posteriors.labelled[:, self._labelled_rows.searchsorted(rows)],
            log_priors=classifier.posterior.log_priors if classifier.is_generative else None,
        )
        experiment = Experiment(
            outcomes, len(classifier.classes), label_count, classifier.positive, SplitDesign.EXCHANGEABLE
        )
        return results.metrics(assess(experiment, classifier.rule(classifier.recipe.decision)).metrics)

    @cached_property
    def _labelled_rows(self) -> Ints:
        return np.flatnonzero(self.labels.codes >= 0)


def _of_the_answered(name: str, metrics: dict[str, Metric]) -> str:
    coverage = metrics["coverage"].value or 0
    return f" on the {coverage:.1%} of rows answered" if name == "accuracy" and coverage < 1 else ""
