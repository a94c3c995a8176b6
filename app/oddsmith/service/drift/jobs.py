"""This module holds the job that checks a dataset, or a model's recorded traffic, for drift."""

from contextlib import AbstractContextManager, nullcontext, suppress

from sqlalchemy import Connection

from oddsmith.classifier.drift.reference import describe_reference
from oddsmith.classifier.model import Classifier
from oddsmith.classifier.table import Table
from oddsmith.engine.progress import Progress, weighted_stages
from oddsmith.errors import ConflictError, NotFoundError, within
from oddsmith.service.compute.tables import open_table
from oddsmith.service.datasets.storage import StoredDataset, open_dataset
from oddsmith.service.datasets.writing import DatasetDraft
from oddsmith.service.db.catalog import DATASETS, DRIFT_CHECKS, MODELS, Entry
from oddsmith.service.drift.checking import CheckedRows, check_periods
from oddsmith.service.drift.periods import find_periods, time_column_of
from oddsmith.service.drift.schemas import DriftHeadline, DriftRequest, DriftSummary
from oddsmith.service.evaluations.comparison import have_same_rows
from oddsmith.service.jobs.attempt import Attempt, JobKind
from oddsmith.service.models.evidence import training_table
from oddsmith.service.models.store import load_classifier
from oddsmith.service.models.versions import Corrections, TrainedOn
from oddsmith.service.traffic.dataset import ABOUT_TRAFFIC, draft_traffic
from oddsmith.service.traffic.layout import SERVED_AT_PLACE
from oddsmith.service.traffic.recordings import find_setting
from oddsmith.service.traffic.schemas import TimeWindow


def _check_drift(request: DriftRequest, attempt: Attempt) -> None:
    database, settings = attempt.database, attempt.settings
    with database.read() as connection:
        model = MODELS.find(connection, request.model)
        entry = _reference_of(connection, model, request.reference)
    reference_set = StoredDataset.of(database, entry)
    classifier = load_classifier(database, model.id)
    gathering, describing, comparing = weighted_stages(attempt.progress, [request.dataset is None, 1, 1])
    unmatched: int | None
    if request.dataset is None:
        traffic, unmatched = _traffic_of(attempt, model, classifier, request, gathering)
        dataset = traffic.dataset
        warnings = [each for each in traffic.table.warnings if each.code in ABOUT_TRAFFIC]
        usual_time: str | None = dataset.names[SERVED_AT_PLACE]
    else:
        dataset = open_dataset(database, request.dataset)
        warnings, unmatched, usual_time = [], None, classifier.recipe.time_column or None
    cross_fit = not have_same_rows(database, dataset.id, reference_set.id)

    with open_table(dataset, settings) as table:
        time_column = time_column_of(table, request.time_column, request.period, usual_time)
        width = max(len(classifier.used_columns), len(classifier.classes))
        periods = find_periods(table, time_column, request.period, width)
        rows = CheckedRows.of(classifier, table, weighted=request.weighted)
        with (
            open_table(reference_set, settings) as reference_table,
            _learned_rows(attempt, model, reference_set.id, reference_table) as trained_on,
            within("reference"),
        ):
            reference = describe_reference(
                classifier,
                reference_table,
                describing,
                cross_fit=cross_fit,
                trained_on=trained_on,
                weighted=rows.weighted_sides,
            )
        checked, found = check_periods(classifier, reference, rows, periods, comparing)
    summary = DriftSummary(
        model=model.id,
        dataset=None if request.dataset is None else dataset.id,
        reference=reference_set.id,
        reference_rows=reference.row_count,
        positive_class=classifier.positive_class,
        time_column=time_column and time_column.name,
        period=request.period,
        weight_column=rows.weight_column,
        drifted=any(each.drifted for each in checked),
        periods=checked,
        warnings=[*found, *warnings],
    )
    headline = DriftHeadline.of(summary, unmatched).model_dump()
    stored = summary.model_dump(mode="json", by_alias=True) | {"headline": headline}
    content = attempt.draft(DRIFT_CHECKS.new_id())
    with attempt.finishing(DRIFT_CHECKS.path(content.owner)) as connection:
        DRIFT_CHECKS.add(connection, content, stored)


CHECK_DRIFT = JobKind("drift_check", _check_drift, dataset="dataset", model="model")


def _reference_of(connection: Connection, model: Entry, ref: str | None) -> Entry:
    """Find the dataset to compare with: the one that `ref` names, or else the model's training dataset."""
    if ref is not None:
        return DATASETS.find(connection, ref)
    own = TrainedOn.of(model)
    if own.id is not None:
        with suppress(NotFoundError):
            return DATASETS.find(connection, own.id)
    detail = f'{model.reference} {own.why_absent}. Name a "reference": rows like those it was made for.'
    raise ConflictError("no_reference", detail)


def _learned_rows(
    attempt: Attempt, model: Entry, reference_id: str, reference: Table
) -> AbstractContextManager[Table | None]:
    """Open the model's training table, or give None if it is gone or updates have taught further rows.

    If the reference is the training dataset, that table is given even after an update.
    """
    own = TrainedOn.of(model)
    if own.id == reference_id:
        return nullcontext(reference)
    return nullcontext() if len(Corrections.of(model).learned) else training_table(attempt, own)


def _traffic_of(
    attempt: Attempt, model: Entry, classifier: Classifier, window: TimeWindow, progress: Progress
) -> tuple[DatasetDraft, int]:
    """Build a temporary dataset of the traffic that was recorded under the model's name.

    Only versions that recorded this model's columns count. Also return the number of unmatched outcomes.
    """
    with attempt.database.read() as connection:
        if model.name is None or find_setting(connection, model.name) is None:
            advice = f", or start with PUT /models/{model.name}/recording" if model.name else ""
            raise ConflictError(
                "not_recording", f'{model.reference} has no recorded traffic. Name a "dataset"{advice}.'
            )
    needed = [classifier.columns[name] for name in classifier.used_columns]
    return draft_traffic(attempt, model.name, window, progress, to_score=needed)
