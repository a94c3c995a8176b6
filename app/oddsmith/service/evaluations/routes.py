"""The routes under /evaluations make an evaluation, and answer questions from its stored predictions."""

from typing import Annotated, Literal

from fastapi import Depends, Path, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import HTMLResponse

from oddsmith.classifier.recipe.rules import ThresholdRule
from oddsmith.service.db.catalog import EVALUATIONS, made_from
from oddsmith.service.db.database import Database
from oddsmith.service.db.garbage_collection import erasing
from oddsmith.service.evaluations import charts, comparison, curves, deciding, listing
from oddsmith.service.evaluations.data import no_labels_error
from oddsmith.service.evaluations.jobs import CROSS_VALIDATE, EVALUATE_PREDICTIONS, TEST
from oddsmith.service.evaluations.promoting import with_live_version
from oddsmith.service.evaluations.report import report_reply
from oddsmith.service.evaluations.requests import (
    CrossValidationPayload,
    CrossValidationRequest,
    DecideRequest,
    OperatingGoal,
    OutsidePredictionsRequest,
    PredictionQuery,
    TestSetRequest,
    ThresholdQuery,
)
from oddsmith.service.evaluations.schemas import (
    CalibrationCurves,
    Comparison,
    ConfusionList,
    Decided,
    EvaluatedRowList,
    Evaluation,
    EvaluationList,
    Gains,
    MatrixWithMetrics,
    OperatingPoint,
    PrecisionRecallCurves,
    RocCurves,
)
from oddsmith.service.evaluations.store import describe_evaluation, read_data
from oddsmith.service.jobs.attempt import extended
from oddsmith.service.jobs.submitting import Jobs, made_by_job
from oddsmith.service.traffic.recorder import OwnRecorder
from oddsmith.service.web.dependencies import AppSettings, Pagination, Paging, Store
from oddsmith.service.web.documents import OR_SVG, IsBrowsing, picture_reply
from oddsmith.service.web.offloading import heavy_read, sized_read
from oddsmith.service.web.routing import example, make_router, problems

router = make_router("/evaluations", "evaluations")

Id = Annotated[str, Path(description="An evaluation's id, as `GET /evaluations` lists them.")]
MaxPoints = Annotated[int, Query(ge=2, description="A curve with more points than this is thinned.")]
PictureFormat = Annotated[Literal["svg"] | None, Query(description="Draw the curves as a picture.")]
MadeFrom = Annotated[
    str | None, Query(description="List only those made from this. A bare name means all its versions.")
]
DEFAULT_POINTS = 1000
MAX_BINS = 1000


async def _base_url(request: Request) -> str:
    return str(request.base_url)


@router.post("/cross-validation", **made_by_job(Evaluation))
async def cross_validate(
    request: Annotated[
        CrossValidationRequest, example(dataset="messages", target="label", algorithm="naive_bayes")
    ],
    jobs: Jobs,
    settings: AppSettings,
) -> Response:
    """Cross-validate a recipe.

    Each split's result equals training the recipe afresh on that split's training rows. No model is kept.
    """
    payload = extended(request, CrossValidationPayload, default_encoder=settings.default_encoder)
    return await jobs.run(CROSS_VALIDATE, payload, describe_evaluation)


@router.post("/test", **made_by_job(Evaluation))
async def evaluate_model(
    request: Annotated[TestSetRequest, example(model="spam-demo", dataset="messages")],
    jobs: Jobs,
    recorder: OwnRecorder,
) -> Response:
    """Evaluate a model on a test set, or on its name's recorded traffic.

    With a `gate`, the reply says whether it passed, and a model that did may be promoted.
    """
    if request.traffic is not None:
        await run_in_threadpool(recorder.flush)
    payload = await run_in_threadpool(with_live_version, jobs.database, request)
    return await jobs.run(TEST, payload, describe_evaluation)


@router.post("/predictions", **made_by_job(Evaluation))
async def evaluate_predictions(
    request: Annotated[
        OutsidePredictionsRequest, example(dataset="messages", target="label", predicted="label")
    ],
    jobs: Jobs,
) -> Response:
    """Evaluate another system's labels, scores or probabilities.

    What they cannot give is null: a score alone has no confusion matrix until it has a threshold.
    """
    return await jobs.run(EVALUATE_PREDICTIONS, request, describe_evaluation)


def _page_size(database: Database, paging: Pagination, **sources: str | None) -> int:
    return EVALUATIONS.page_size(database, paging.limit, paging.offset, made_from(EVALUATIONS, **sources))


@router.get("")
@sized_read(_page_size)
def list_evaluations(
    database: Store, paging: Paging, model: MadeFrom = None, dataset: MadeFrom = None
) -> EvaluationList:
    """List evaluations, newest first."""
    wanted = made_from(EVALUATIONS, model, dataset)
    return EvaluationList.model_validate(EVALUATIONS.get_page(database, paging.limit, paging.offset, wanted))


@router.get("/{id}")
@sized_read(lambda id, database: EVALUATIONS.size(database, id))
def get_evaluation(id: Id, database: Store) -> Evaluation:
    """See an evaluation's metrics, overall, by class and by split."""
    return describe_evaluation(database, id)


@router.delete("/{id}", status_code=204)
def delete_evaluation(id: Id, database: Store) -> None:
    """Delete an evaluation and its stored predictions."""
    with erasing(database) as connection:
        EVALUATIONS.delete(connection, id)


@router.get("/{id}/confusion-matrix")
@heavy_read
def get_confusion_matrix(
    id: Id, query: Annotated[ThresholdQuery, Query()], database: Store
) -> MatrixWithMetrics:
    """Get the confusion matrix and the metrics, under the evaluation's rule or at a threshold."""
    found: Evaluation | Decided
    if query.threshold is None and query.log_odds is None:
        found = describe_evaluation(database, id)
    else:
        rule = ThresholdRule(threshold=query.threshold, log_odds=query.log_odds)
        found = deciding.results_under_rule(describe_evaluation(database, id), read_data(database, id), rule)
    if found.confusion_matrix is None:
        raise no_labels_error("a confusion matrix")
    return MatrixWithMetrics(**dict(found.confusion_matrix), metrics=found.metrics)


@router.get("/{id}/report", response_class=HTMLResponse)
@heavy_read
def get_report(
    id: Id, base_url: Annotated[str, Depends(_base_url)], is_browsing: IsBrowsing, database: Store
) -> Response:
    """Get the whole evaluation as one page of HTML, to read, print or forward.

    It needs no network. With two classes, it has a slider for the threshold.
    """
    return report_reply(database, id, base_url, is_browsing)


@router.get("/{id}/roc", response_model=RocCurves, responses=OR_SVG)
@heavy_read
def get_roc(
    id: Id, database: Store, max_points: MaxPoints = DEFAULT_POINTS, format: PictureFormat = None
) -> RocCurves | Response:
    """Get the ROC curve of the positive class, or of each class against the rest."""
    found = curves.roc(describe_evaluation(database, id), read_data(database, id), max_points)
    return picture_reply(charts.roc(charts.by_class(found.curves))) if format else found


@router.get("/{id}/precision-recall", response_model=PrecisionRecallCurves, responses=OR_SVG)
@heavy_read
def get_precision_recall(
    id: Id, database: Store, max_points: MaxPoints = DEFAULT_POINTS, format: PictureFormat = None
) -> PrecisionRecallCurves | Response:
    """Get the precision-recall curve of the positive class, or of each class against the rest."""
    found = curves.precision_recall(read_data(database, id), max_points)
    return picture_reply(charts.precision_recall(charts.by_class(found.curves))) if format else found


@router.get("/{id}/calibration", response_model=CalibrationCurves, responses=OR_SVG)
@heavy_read
def get_calibration(id: Id, database: Store, format: PictureFormat = None) -> CalibrationCurves | Response:
    """See whether the posteriors come true as often as they say, in ten bins."""
    found = curves.calibration(read_data(database, id))
    return picture_reply(charts.calibration(charts.by_class(found.curves))) if format else found


@router.get("/{id}/operating-point")
@heavy_read
def get_operating_point(id: Id, goal: Annotated[OperatingGoal, Query()], database: Store) -> OperatingPoint:
    """Find the best rule that meets every constraint.

    That is a threshold for two classes, or with `maximize=coverage` a `min_confidence` rule for any number.
    Its `decision` is ready to send with a prediction or a training request.
    """
    return deciding.operating_point(describe_evaluation(database, id), read_data(database, id), goal)


@router.get("/{id}/gains")
@heavy_read
def get_gains(
    id: Id,
    database: Store,
    bins: Annotated[
        int, Query(ge=1, le=MAX_BINS, description="Tied scores share a bin, so there may be fewer.")
    ] = 10,
) -> Gains:
    """See how many of the positives the highest scores hold: gains and lift, for two classes."""
    return curves.gains(read_data(database, id), bins)


@router.get("/{id}/confusions")
@sized_read(lambda id, database, paging: EVALUATIONS.size(database, id))
def list_confusions(id: Id, database: Store, paging: Paging) -> ConfusionList:
    """List which class was taken for which, the commonest mistakes first."""
    return listing.confusions(describe_evaluation(database, id), paging.limit, paging.offset)


@router.get("/{id}/predictions", responses=problems(409))
@heavy_read
def list_evaluated_rows(
    id: Id, database: Store, paging: Paging, query: Annotated[PredictionQuery, Depends()]
) -> EvaluatedRowList:
    """List the predictions that were evaluated."""
    found = listing.predictions(read_data(database, id), paging.limit, paging.offset, query)
    if query.columns is not None:
        listing.add_cells(database, describe_evaluation(database, id).dataset, found.items, query.columns)
    return found


@router.get("/{id}/compare/{other}")
@heavy_read
def compare_evaluations(id: Id, other: Id, database: Store) -> Comparison:
    """Test whether two evaluations of the same rows and splits really differ."""
    return comparison.compare_evaluations(database, id, other)


@router.post("/{id}/decide")
@heavy_read
def decide(
    id: Id,
    request: Annotated[DecideRequest, example(decision={"rule": "threshold", "threshold": 0.9})],
    database: Store,
) -> Decided:
    """Work out the metrics of the stored predictions under another decision rule, with no refit."""
    return deciding.results_under_rule(
        describe_evaluation(database, id), read_data(database, id), request.decision
    )
