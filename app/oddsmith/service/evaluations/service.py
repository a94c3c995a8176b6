"""What can be asked of an evaluation once it is made. Nothing here fits a model again."""

from oddsmith.classifier.recipe.rules import Decision, ThresholdRule
from oddsmith.engine.metrics import comparison
from oddsmith.engine.metrics.catalogue import MEAN_LOSS
from oddsmith.errors import ConflictError, NotFoundError
from oddsmith.service.datasets.storage import open_dataset
from oddsmith.service.db.catalog import EVALUATIONS, Condition
from oddsmith.service.db.database import Database
from oddsmith.service.db.garbage_collection import erasing
from oddsmith.service.db.naming import source
from oddsmith.service.evaluations import curves, listing, pairing, results
from oddsmith.service.evaluations.data import EvaluationData, no_labels
from oddsmith.service.evaluations.operating_points import best_decision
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
from oddsmith.service.evaluations.storage import read_data
from oddsmith.service.web.schemas import WarningReply

CHOSEN_ON_THIS_DATA = WarningReply(
    code="chosen_on_this_data",
    message="The rule was chosen on these very rows, so its metrics flatter it. Test it on others.",
)
DIFFERENT_COSTS = WarningReply(
    code="different_costs",
    message="The loss matrices differ, so the two mean losses are not on one scale and get no test.",
)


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
    found = listing.page(_load_data(database, evaluation_id), limit, offset, query)
    if query.columns is not None:
        dataset_id = describe_evaluation(database, evaluation_id).dataset
        try:
            listing.add_cells(found.items, open_dataset(database, dataset_id), query.columns)
        except NotFoundError:
            detail = f'The dataset {dataset_id} has been deleted, and its cells with it. Leave out "columns".'
            raise ConflictError("dataset_deleted", detail) from None
    return found


def operating_point(database: Database, evaluation_id: str, goal: OperatingGoal) -> OperatingPoint:
    evaluation, data = _load(database, evaluation_id)
    decision = best_decision(data, goal)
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
        warnings=[DIFFERENT_COSTS] if MEAN_LOSS.name in found and not ours.has_the_costs_of(theirs) else [],
    )


def _load(database: Database, evaluation_id: str) -> tuple[Evaluation, EvaluationData]:
    return describe_evaluation(database, evaluation_id), read_data(database, evaluation_id)


def _load_data(database: Database, evaluation_id: str) -> EvaluationData:
    with database.read() as connection:
        EVALUATIONS.resolve(connection, evaluation_id)
    return read_data(database, evaluation_id)
