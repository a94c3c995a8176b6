"""The rule that does best on an evaluation's predictions, under constraints."""

from itertools import chain, count

from oddsmith.classifier.recipe.rules import MinConfidenceRule, ThresholdRule, find_label
from oddsmith.engine.metrics.catalogue import COVERAGE, POSITIVE_RATE, THRESHOLD_GOALS
from oddsmith.engine.metrics.curves import best_threshold, coverage_curve
from oddsmith.errors import InvalidInputError, listed
from oddsmith.service.evaluations.data import EvaluationData, EvaluationMetadata
from oddsmith.service.evaluations.requests import OperatingGoal

_CONSTRAINED = {f"min_{name}": metric for name, metric in THRESHOLD_GOALS.items()} | {
    "max_positive_rate": POSITIVE_RATE
}


def best_decision(data: EvaluationData, goal: OperatingGoal) -> ThresholdRule | MinConfidenceRule:
    return _best_confidence(data, goal) if goal.maximize == COVERAGE.name else _best_threshold(data, goal)


def _best_threshold(data: EvaluationData, goal: OperatingGoal) -> ThresholdRule:
    data.require_scores("an operating point")
    advice = 'Ask for maximize=coverage with a min_accuracy, or send a "min_loss" rule to its decide route.'
    data.require_positive("A threshold", advice)
    limits = {_CONSTRAINED[option]: limit for option, limit in goal.constraints().items()}
    rule = best_threshold(data.experiment, THRESHOLD_GOALS[goal.maximize], limits)
    if rule is None:
        demands = [
            f"a defined {goal.maximize}",
            *(f"{name}={limit}" for name, limit in goal.constraints().items()),
        ]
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
    return MinConfidenceRule(confidence=float(curve.confidences[point]), action=_hand_off(data.metadata))


def _hand_off(metadata: EvaluationMetadata) -> str:
    """The evaluation's own action, or else the usual one, numbered if a class is called that."""
    if isinstance(metadata.decision, MinConfidenceRule):
        return metadata.decision.action
    names = chain(["review"], (f"review_{number}" for number in count(2)))
    return next(name for name in names if find_label(name, metadata.labels) is None)
