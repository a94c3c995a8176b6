"""How well a model should have done in a period by its own posteriors, and how well it did."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from oddsmith.classifier.drift.baseline import LabelledRows
from oddsmith.classifier.drift.comparing import PeriodComparison
from oddsmith.classifier.drift.labelling import weights_of
from oddsmith.classifier.drift.outcomes import PeriodOutcomes, Shortfall
from oddsmith.classifier.model import Classifier
from oddsmith.classifier.task.targets import Labels
from oddsmith.engine.arrays import Floats, Ints
from oddsmith.engine.drift import SampleMean
from oddsmith.engine.metrics.assessment import assess
from oddsmith.engine.metrics.catalogue import TITLES
from oddsmith.engine.metrics.experiment import Experiment, Outcomes, SplitDesign
from oddsmith.errors import quoted
from oddsmith.service.drift.schemas import ClassDrift, ExpectedMetrics
from oddsmith.service.evaluations import results
from oddsmith.service.evaluations.schemas import Metric


class Performance(NamedTuple):
    """`fault` says how the model was worse than expected, and `is_partial` that some outcomes lag."""

    expected: ExpectedMetrics
    classes: list[ClassDrift]
    labelled_rows: int
    metrics: dict[str, Metric] | None = None
    fault: str | None = None
    is_partial: bool = False


@dataclass(frozen=True)
class PerformanceMeter:
    """Measures a period's outcomes. Any (2, rows) `weights` apply to the expected and the actual alike."""

    classifier: Classifier
    movements: PeriodComparison
    labels: Labels
    weights: Floats | None

    def measure(self, period: int, rows: Ints) -> Performance:
        weights, shares = self._weights_of(rows), self.movements.classes
        expected = ExpectedMetrics.model_validate(self.movements.posteriors.expectations(rows, weights))
        classes = [
            ClassDrift(
                label=label,
                reference_share=shares.reference[at],
                share=shares.own.mean[at, period],
                expected=None,
                observed=None,
                drifted=shares.moved[at, period],
                worse_than_expected=False,
            )
            for at, label in enumerate(self.classifier.classes)
        ]
        labelled = rows[self.labels.codes[rows] >= 0]
        log_posteriors = self.movements.posteriors.labelled[:, self._labelled_rows.searchsorted(labelled)]
        own = LabelledRows.of(
            self.classifier,
            log_posteriors,
            self.labels.codes[labelled],
            weights_of(self.weights, labelled),
            self.movements.baseline.rows,
        )
        if not own.total:
            return Performance(expected, classes, len(labelled))
        outcomes = PeriodOutcomes(
            own,
            SampleMean(*(each[:, period] for each in shares.own)),
            len(rows) if weights is None else weights.sum(),
            self.movements.baseline,
            self.movements.levels,
        )
        alarms = outcomes.class_alarms(shares.moved[:, period])
        sums = self._class_sums(labelled, log_posteriors)
        for each, promised, found, worse, moved in zip(classes, *sums, *alarms, strict=True):
            each.expected, each.observed = float(promised), round(found) if weights is None else float(found)
            each.worse_than_expected, each.drifted = bool(worse), bool(each.drifted or moved)
        metrics = self._metrics(labelled, log_posteriors)
        faults = _count_fault(classes, outcomes), _metric_fault(outcomes.shortfall(), metrics)
        fault = "; and ".join(filter(None, faults)) or None
        is_uneven = outcomes.is_partial or (not fault and outcomes.lacks_a_class)
        is_waiting = is_uneven and len(labelled) < len(rows)
        return Performance(expected, classes, len(labelled), metrics, fault, is_waiting)

    def _weights_of(self, rows: Ints) -> Floats | None:
        return None if self.weights is None else self.weights[0, rows]

    def _class_sums(self, rows: Ints, log_posteriors: Floats) -> tuple[Floats, Floats]:
        """Return each class's sum of posteriors over these labelled rows, and its count among them."""
        weights, classes = (
            np.ones(len(rows)) if self.weights is None else self.weights[0, rows],
            len(log_posteriors),
        )
        counts = np.bincount(self.labels.codes[rows], weights, classes)[:classes].astype(np.float64)
        return np.array([np.exp(each) @ weights for each in log_posteriors]), counts

    def _metrics(self, rows: Ints, log_posteriors: Floats) -> dict[str, Metric]:
        classifier, label_count = self.classifier, len(self.labels.classes)
        outcomes = Outcomes(
            rows=rows,
            actual=self.labels.codes[rows],
            weights=self._weights_of(rows),
            log_posteriors=log_posteriors,
            log_priors=classifier.posterior.log_priors if classifier.is_generative else None,
        )
        experiment = Experiment(
            outcomes, len(classifier.classes), label_count, classifier.positive, SplitDesign.EXCHANGEABLE
        )
        return results.metrics(assess(experiment, classifier.rule(classifier.recipe.decision)).metrics)

    @cached_property
    def _labelled_rows(self) -> Ints:
        return np.flatnonzero(self.labels.codes >= 0)


def _count_fault(classes: list[ClassDrift], outcomes: PeriodOutcomes) -> str | None:
    """Describe the count that is off by the largest factor."""
    if not (worse := [each for each in classes if each.worse_than_expected]):
        return None
    worst = max(worse, key=lambda each: each.surprise)
    found = f"{worst.observed:,.0f} outcomes were {quoted(worst.label)}"
    if outcomes.is_partial:
        return f"{found}, where the posteriors of all the rows add up to {worst.share * outcomes.total:,.1f}"
    return f"{found}, where the posteriors add up to {worst.expected:,.1f}"


def _metric_fault(shortfall: Shortfall | None, metrics: dict[str, Metric]) -> str | None:
    if shortfall is None:
        return None
    name, actual, implied = shortfall
    coverage = metrics["coverage"].value or 0
    among = f" on the {coverage:.1%} of rows answered" if name == "accuracy" and coverage < 1 else ""
    return f"{TITLES[name]} was {actual:.3f}{among}, where the posteriors imply {implied:.3f}"
