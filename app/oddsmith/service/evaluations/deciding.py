"""This module measures stored predictions under another decision rule, and searches for the best rule."""

from itertools import chain, count

from oddsmith.classifier.recipe.rules import Decision, MinConfidenceRule, ThresholdRule, find_label
from oddsmith.engine.metrics.assessment import assess_labels
from oddsmith.engine.metrics.catalogue import COVERAGE, POSITIVE_RATE, THRESHOLD_GOALS
from oddsmith.engine.metrics.curves import best_threshold, coverage_curve
from oddsmith.errors import InvalidInputError, listed
from oddsmith.service.evaluations import results
from oddsmith.service.evaluations.data import EvaluationData, EvaluationMetadata
from oddsmith.service.evaluations.requests import OperatingGoal
from oddsmith.service.evaluations.schemas import (
    Decided,
    Evaluation,
    OperatingPoint,
)
from oddsmith.service.web.schemas import WarningReply

_CONSTRAINED = {f"min_{name}": metric for name, metric in THRESHOLD_GOALS.items()} | {
    "max_positive_rate": POSITIVE_RATE
}
_CHOSEN_ON_THIS_DATA = WarningReply(
    code="chosen_on_this_data",
    message="The rule was chosen on these very rows, so its metrics flatter it. Test it on others.",
)


def results_under_rule(evaluation: Evaluation, data: EvaluationData, decision: Decision) -> Decided:
    """Work out the results under another rule. Metrics that need no rule, such as AUC, stay as stored."""
    data = data.with_decision(decision)
    labels = assess_labels(data.experiment, data.rule)
    return Decided(
        confusion_matrix=results.confusion_matrix(data.metadata, labels),
        metrics=evaluation.metrics | results.metrics(labels.metrics),
    )


def operating_point(evaluation: Evaluation, data: EvaluationData, goal: OperatingGoal) -> OperatingPoint:
    """Find the rule that does best on these predictions within the goal's constraints.

    Its metrics get no intervals, since the rule was chosen on the same rows.
    """
    by_coverage = goal.maximize == COVERAGE.name
    decision = _best_confidence(data, goal) if by_coverage else _best_threshold(data, goal)
    found = results_under_rule(evaluation, data, decision)
    bare = {"interval": None, "method": None}
    return OperatingPoint(
        decision=decision,
        confusion_matrix=found.confusion_matrix,
        metrics={name: metric.model_copy(update=bare) for name, metric in found.metrics.items()},
        warnings=[_CHOSEN_ON_THIS_DATA],
    )


def _best_threshold(data: EvaluationData, goal: OperatingGoal) -> ThresholdRule:
    data.require_scores("an operating point")
    advice = 'Ask for maximize=coverage with a min_accuracy, or send a "min_loss" rule to its decide route.'
    data.require_positive("A threshold", advice)
    constraints = goal.constraints()
    limits = {_CONSTRAINED[option]: limit for option, limit in constraints.items()}
    rule = best_threshold(data.experiment, THRESHOLD_GOALS[goal.maximize], limits)
    if rule is None:
        demands = f"a defined {goal.maximize}", *(f"{name}={limit}" for name, limit in constraints.items())
        raise InvalidInputError(
            "no_operating_point",
            f"No threshold gives {' and '.join(demands)}. Ask for less; the ROC curve shows what can be had.",
        )
    return ThresholdRule(log_odds=rule.cut) if rule.on_log_odds else ThresholdRule(threshold=rule.cut)


def _best_confidence(data: EvaluationData, goal: OperatingGoal) -> MinConfidenceRule:
    data.require_posteriors("Handing off unsure rows")
    if others := sorted(goal.constraints().keys() - {"min_accuracy"}):
        detail = f'maximize=coverage takes only "min_accuracy". Leave out {listed(others)}.'
        raise InvalidInputError("invalid_request", detail)
    curve = coverage_curve(data.experiment)
    point = curve.most_covering(goal.min_accuracy or 0)
    if point is None:
        raise InvalidInputError(
            "no_operating_point",
            f"No confidence gives min_accuracy={goal.min_accuracy}. The most that any gives is "
            f"{curve.accuracy.max():.6g}. Ask for less.",
        )
    return MinConfidenceRule(confidence=float(curve.confidences[point]), action=_hand_off_name(data.metadata))


def _hand_off_name(metadata: EvaluationMetadata) -> str:
    """Name the action for unsure rows: the rule's own, else "review", or "review_2" if that is a label."""
    if isinstance(metadata.decision, MinConfidenceRule):
        return metadata.decision.action
    names = chain(["review"], (f"review_{number}" for number in count(2)))
    return next(name for name in names if find_label(name, metadata.labels) is None)
