"""Answers questions about a stored evaluation from its predictions. Nothing here fits a model again."""

from itertools import chain, count

from oddsmith.classifier.recipe.rules import Decision, MinConfidenceRule, ThresholdRule, find_label
from oddsmith.engine.metrics import comparison
from oddsmith.engine.metrics.catalogue import COVERAGE, MEAN_LOSS, POSITIVE_RATE, THRESHOLD_GOALS
from oddsmith.engine.metrics.curves import best_threshold, coverage_curve
from oddsmith.errors import ConflictError, InvalidInputError, NotFoundError, listed
from oddsmith.service.datasets.storage import open_dataset
from oddsmith.service.db.catalog import EVALUATIONS, Condition
from oddsmith.service.db.database import Database
from oddsmith.service.db.garbage_collection import erasing
from oddsmith.service.db.naming import source
from oddsmith.service.evaluations import curves, listing, pairing, results
from oddsmith.service.evaluations.data import EvaluationData, EvaluationMetadata, no_labels, read_data
from oddsmith.service.evaluations.requests import OperatingGoal, PredictionQuery, ThresholdQuery
from oddsmith.service.evaluations.schemas import (
    CalibrationCurves,
    Comparison,
    ConfusionList,
    Decided,
    Difference,
    EvaluatedRowList,
    Evaluation,
    EvaluationList,
    Gains,
    MatrixWithMetrics,
    OperatingPoint,
    PrecisionRecallCurves,
    RocCurves,
)
from oddsmith.service.web.schemas import WarningReply

_CHOSEN_ON_THIS_DATA = WarningReply(
    code="chosen_on_this_data",
    message="The rule was chosen on these very rows, so its metrics flatter it. Test it on others.",
)
_DIFFERENT_COSTS = WarningReply(
    code="different_costs",
    message="The loss matrices differ, so the two mean losses are not on one scale and get no test.",
)


_CONSTRAINED = {f"min_{name}": metric for name, metric in THRESHOLD_GOALS.items()} | {
    "max_positive_rate": POSITIVE_RATE
}


def describe_evaluation(database: Database, evaluation_id: str) -> Evaluation:
    with database.read() as connection:
        return Evaluation.model_validate(EVALUATIONS.find(connection, evaluation_id).fields())


def list_evaluations(database: Database, limit: int, offset: int, wanted: Condition) -> EvaluationList:
    with database.read() as connection:
        entries, total = EVALUATIONS.page(connection, limit, offset, wanted)
    return EvaluationList(items=[Evaluation.model_validate(entry.fields()) for entry in entries], total=total)


def delete_evaluation(database: Database, evaluation_id: str) -> None:
    with erasing(database) as connection:
        EVALUATIONS.delete(connection, evaluation_id)


def decide(database: Database, evaluation_id: str, decision: Decision) -> Decided:
    evaluation, data = _load(database, evaluation_id)
    return results.decided(data.with_decision(decision), evaluation.metrics)


def confusion_matrix(database: Database, evaluation_id: str, query: ThresholdQuery) -> MatrixWithMetrics:
    found: Evaluation | Decided
    if query.threshold is None and query.log_odds is None:
        found = describe_evaluation(database, evaluation_id)
    else:
        found = decide(
            database, evaluation_id, ThresholdRule(threshold=query.threshold, log_odds=query.log_odds)
        )
    if found.confusion_matrix is None:
        raise no_labels("a confusion matrix")
    return MatrixWithMetrics(**dict(found.confusion_matrix), metrics=found.metrics)


def roc(database: Database, evaluation_id: str, max_points: int) -> RocCurves:
    return curves.roc(*_load(database, evaluation_id), max_points)


def precision_recall(database: Database, evaluation_id: str, max_points: int) -> PrecisionRecallCurves:
    return curves.precision_recall(_load_data(database, evaluation_id), max_points)


def calibration(database: Database, evaluation_id: str) -> CalibrationCurves:
    return curves.calibration(_load_data(database, evaluation_id))


def gains(database: Database, evaluation_id: str, bins: int) -> Gains:
    return curves.gains(_load_data(database, evaluation_id), bins)


def list_confusions(database: Database, evaluation_id: str, limit: int, offset: int) -> ConfusionList:
    return listing.confusions(describe_evaluation(database, evaluation_id), limit, offset)


def list_predictions(
    database: Database, evaluation_id: str, limit: int, offset: int, query: PredictionQuery
) -> EvaluatedRowList:
    found = listing.predictions(_load_data(database, evaluation_id), limit, offset, query)
    if query.columns is not None:
        dataset_id = describe_evaluation(database, evaluation_id).dataset
        try:
            listing.add_cells(found.items, open_dataset(database, dataset_id), query.columns)
        except NotFoundError:
            detail = f'The dataset {dataset_id} has been deleted, and its cells with it. Leave out "columns".'
            raise ConflictError("dataset_deleted", detail) from None
    return found


def operating_point(database: Database, evaluation_id: str, goal: OperatingGoal) -> OperatingPoint:
    """Find the rule that does best on these predictions within the goal's constraints.

    Its metrics get no intervals, since the rule was chosen on the same rows.
    """
    evaluation, data = _load(database, evaluation_id)
    by_coverage = goal.maximize == COVERAGE.name
    decision = _best_confidence(data, goal) if by_coverage else _best_threshold(data, goal)
    found = results.decided(data.with_decision(decision), evaluation.metrics)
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
    return MinConfidenceRule(
        confidence=float(curve.confidences[point]), action=_hand_off_action(data.metadata)
    )


def _hand_off_action(metadata: EvaluationMetadata) -> str:
    """Return the evaluation's own name for a hand-off, or else "review", numbered if that is a label."""
    if isinstance(metadata.decision, MinConfidenceRule):
        return metadata.decision.action
    names = chain(["review"], (f"review_{number}" for number in count(2)))
    return next(name for name in names if find_label(name, metadata.labels) is None)


def compare(database: Database, evaluation_id: str, other_id: str) -> Comparison:
    (own, first), (other, second) = _load(database, evaluation_id), _load(database, other_id)
    if not pairing.have_same_rows(database, own.dataset, other.dataset):
        datasets = " and ".join(str(source(database, each.dataset)) for each in (own, other))
        raise pairing.not_comparable(
            f"are of two datasets, {datasets}, which are not known to hold the same rows. Use one dataset"
        )
    pairing.require_same_weights(first, second)
    pairing.require_paired(first, second)
    ours, theirs = (comparison.ComparedSystem(each.experiment, each.rule) for each in (first, second))
    found = comparison.compare(ours, theirs)
    return Comparison(
        differences={name: Difference.model_validate(difference) for name, difference in found.items()},
        warnings=[_DIFFERENT_COSTS] if MEAN_LOSS.name in found and not ours.has_the_costs_of(theirs) else [],
    )


def _load(database: Database, evaluation_id: str) -> tuple[Evaluation, EvaluationData]:
    return describe_evaluation(database, evaluation_id), read_data(database, evaluation_id)


def _load_data(database: Database, evaluation_id: str) -> EvaluationData:
    with database.read() as connection:
        EVALUATIONS.resolve(connection, evaluation_id)
    return read_data(database, evaluation_id)
