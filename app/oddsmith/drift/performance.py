"""How well a model should have done in a period by its own posteriors, and how well it did."""

from typing import NamedTuple

import numpy as np
from scipy import special

from oddsmith.classifier.model import Classifier
from oddsmith.drift.schemas import ExpectedMetrics
from oddsmith.engine.arrays import Floats, Ints
from oddsmith.engine.decisions import Rule, log_odds
from oddsmith.engine.drift import Expectation, expected_accuracy, expected_auc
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


def measure_performance(
    classifier: Classifier, log_posteriors: Floats, labels: Ints, label_count: int, level: float
) -> Performance:
    """`labels` are -1 where unknown. `level` is the chance that a calibrated model may seem to fall short."""
    rule, rows = classifier.rule(classifier.recipe.decision), np.flatnonzero(labels >= 0)
    of_all = _expectations(classifier, rule, log_posteriors)
    expected = ExpectedMetrics.model_validate({name: each and each.value for name, each in of_all.items()})
    if not len(rows):
        return Performance(expected)
    outcomes = Outcomes(
        rows=rows,
        actual=labels[rows],
        log_posteriors=log_posteriors[:, rows],
        log_priors=classifier.posterior.log_priors if classifier.is_generative else None,
    )
    experiment = Experiment(
        outcomes, len(classifier.classes), label_count, classifier.positive, SplitDesign.EXCHANGEABLE
    )
    metrics, shortfall = results.metrics(assess(experiment, rule).metrics), None
    # The labelled rows may be unlike the rest, so they are set against their own posteriors.
    for name, own in _expectations(classifier, rule, log_posteriors[:, rows]).items():
        if own is not None and (actual := metrics[name].value) is not None:
            by_chance = -special.ndtri(level) * own.deviation + 1 / len(rows)  # one error is never proof
            if own.value - actual > max(GAP_WORTH_ACTING_ON, by_chance):
                shortfall = f"{TITLES[name]} was {actual:.3f}, where the posteriors imply {own.value:.3f}"
    return Performance(expected, len(rows), metrics, shortfall)


def _expectations(
    classifier: Classifier, rule: Rule, log_posteriors: Floats
) -> dict[str, Expectation | None]:
    actions = rule.choose(log_posteriors, classifier.posterior.log_priors)
    found = {"accuracy": expected_accuracy(log_posteriors, actions)}
    if classifier.positive is not None:
        found["auc"] = expected_auc(log_odds(log_posteriors, classifier.positive))
    return found
