"""What can be asked of an evaluation once it is made. Nothing here fits a model again."""

import numpy as np

from oddsmith.classifier.recipe.rules import Decision, ThresholdRule
from oddsmith.db.catalog import EVALUATIONS
from oddsmith.db.database import Database
from oddsmith.db.garbage_collection import erasing
from oddsmith.engine.arrays import Floats
from oddsmith.engine.metrics import comparison
from oddsmith.engine.metrics.catalogue import MEAN_LOSS, THRESHOLD_GOALS
from oddsmith.engine.metrics.operating_point import best_threshold
from oddsmith.errors import InvalidInputError
from oddsmith.evaluations import curves, listing, pairing, results
from oddsmith.evaluations.data import EvaluationData, no_labels
from oddsmith.evaluations.requests import OperatingGoal, PredictionOrder, ThresholdQuery
from oddsmith.evaluations.schemas import (
    CalibrationCurves,
    Comparison,
    Decided,
    Difference,
    EvaluatedRowList,
    Evaluation,
    EvaluationList,
    MatrixWithMetrics,
    OperatingPoint,
    PrecisionRecallCurves,
    RocCurves,
)
from oddsmith.evaluations.storage import read_data
from oddsmith.web.schemas import Notice

CHOSEN_ON_THIS_DATA = Notice(
    code="chosen_on_this_data",
    message="The threshold was chosen on these very rows, so its metrics flatter it. Test it on others.",
)
DIFFERENT_COSTS = Notice(
    code="different_costs",
    message="The two evaluations have different loss matrices, so their mean losses are not on one scale.",
)


def describe_evaluation(database: Database, evaluation_id: str) -> Evaluation:
    with database.read() as connection:
        return Evaluation.model_validate(EVALUATIONS.find(connection, evaluation_id).fields())


def list_evaluations(database: Database, limit: int, offset: int) -> EvaluationList:
    with database.read() as connection:
        entries, total = EVALUATIONS.page(connection, limit, offset)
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


def list_predictions(
    database: Database,
    evaluation_id: str,
    limit: int,
    offset: int,
    wrong: bool | None,
    order: PredictionOrder,
) -> EvaluatedRowList:
    return listing.page(_load_data(database, evaluation_id), limit, offset, wrong, order)


def operating_point(database: Database, evaluation_id: str, goal: OperatingGoal) -> OperatingPoint:
    evaluation, data = _load(database, evaluation_id)
    decision = _best_decision(data, goal)
    found = results.decided(data.with_decision(decision), evaluation.metrics)
    bare = {"interval": None, "method": None}
    return OperatingPoint(
        decision=decision,
        confusion_matrix=found.confusion_matrix,
        metrics={name: metric.model_copy(update=bare) for name, metric in found.metrics.items()},
        warnings=[CHOSEN_ON_THIS_DATA],
    )


def compare(database: Database, evaluation_id: str, other_id: str) -> Comparison:
    (own, first), (other, second) = _load(database, evaluation_id), _load(database, other_id)
    if not pairing.have_same_rows(database, own.dataset, other.dataset):
        raise pairing.not_comparable(
            f"are of two datasets, {own.dataset} and {other.dataset}, whose rows differ or have been "
            "deleted. Use one dataset"
        )
    pairing.require_paired(first, second)
    found = comparison.compare(
        *(comparison.ComparedSystem(each.experiment, each.rule) for each in (first, second))
    )
    costs = [each.experiment.costs(each.rule) for each in (first, second)]
    return Comparison(
        differences={name: Difference.model_validate(difference) for name, difference in found.items()},
        warnings=[DIFFERENT_COSTS] if MEAN_LOSS.name in found and not _same_costs(*costs) else [],
    )


def _same_costs(first: Floats, second: Floats) -> bool:
    """An action or a label that only one of them has is no disagreement."""
    shared = tuple(slice(size) for size in np.minimum(first.shape, second.shape))
    return np.array_equal(first[shared], second[shared], equal_nan=True)


def _load(database: Database, evaluation_id: str) -> tuple[Evaluation, EvaluationData]:
    return describe_evaluation(database, evaluation_id), read_data(database, evaluation_id)


def _load_data(database: Database, evaluation_id: str) -> EvaluationData:
    with database.read() as connection:
        EVALUATIONS.resolve(connection, evaluation_id)
    return read_data(database, evaluation_id)


def _best_decision(data: EvaluationData, goal: OperatingGoal) -> ThresholdRule:
    data.require_scores("an operating point")
    if data.metadata.positive is None:
        raise InvalidInputError(
            "not_two_classes",
            f"An operating point needs two classes, and this evaluation has {len(data.metadata.classes)}. "
            'Send a "min_loss" rule to its decide route instead.',
        )
    minimums = {THRESHOLD_GOALS[name]: minimum for name, minimum in goal.minimums().items()}
    rule = best_threshold(data.experiment, THRESHOLD_GOALS[goal.maximize], minimums)
    if rule is None:
        demands = [
            f"a defined {goal.maximize}",
            *(f"min_{name}={minimum}" for name, minimum in goal.minimums().items()),
        ]
        raise InvalidInputError(
            "no_operating_point",
            f"No threshold gives {' and '.join(demands)}. Ask for less; the ROC curve shows what can be had.",
        )
    return ThresholdRule(log_odds=rule.cut) if rule.on_log_odds else ThresholdRule(threshold=rule.cut)
