"""This module holds the job that checks a dataset, or a model's recorded traffic, for drift."""

from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

from sqlalchemy import Connection

from oddsmith.classifier.drift.reference import describe_reference
from oddsmith.classifier.table import Table
from oddsmith.engine.progress import Progress, no_progress, weighted_stages
from oddsmith.errors import ConflictError, within
from oddsmith.service.compute.tables import open_table
from oddsmith.service.datasets.storage import StoredDataset, open_dataset
from oddsmith.service.db.catalog import DRIFT_CHECKS, MODELS
from oddsmith.service.db.database import Database
from oddsmith.service.drift.checking import CheckedRows, check_periods
from oddsmith.service.drift.periods import find_periods, time_column_of
from oddsmith.service.drift.schemas import DriftHeadline, DriftRequest, DriftSummary
from oddsmith.service.jobs.attempt import Attempt, JobKind
from oddsmith.service.models.evidence import training_table
from oddsmith.service.models.store import load_classifier
from oddsmith.service.models.versions import Version
from oddsmith.service.traffic.dataset import ABOUT_TRAFFIC, draft_traffic
from oddsmith.service.traffic.labelled import recorded_name
from oddsmith.service.traffic.layout import SERVED_AT_PLACE


class DriftCheckDraft(NamedTuple):
    """A DriftCheckDraft is a drift check that has been worked out, and that `add` stores."""

    id: str
    summary: DriftSummary
    unmatched_outcomes: int | None

    def add(self, attempt: Attempt, connection: Connection) -> None:
        headline = DriftHeadline.of(self.summary, self.unmatched_outcomes).model_dump()
        stored = self.summary.model_dump(mode="json", by_alias=True) | {"headline": headline}
        DRIFT_CHECKS.add(connection, attempt.draft(self.id), stored)


def _check_drift(request: DriftRequest, attempt: Attempt) -> None:
    check = draft_check(attempt, request, attempt.progress)
    with attempt.finishing(DRIFT_CHECKS.path(check.id)) as connection:
        check.add(attempt, connection)


CHECK_DRIFT = JobKind("drift_check", _check_drift, dataset="dataset", model="model", has_recipe=True)


def draft_check(attempt: Attempt, request: DriftRequest, progress: Progress = no_progress) -> DriftCheckDraft:
    database, settings = attempt.database, attempt.settings
    model = Version(MODELS.get(database, request.model))
    reference_set = _reference_of(database, model, request.reference)
    classifier = load_classifier(database, model.id)
    gathering, describing, comparing = weighted_stages(progress, [request.dataset is None, 1, 1])
    unmatched: int | None
    if request.dataset is None:
        name = recorded_name(database, model, 'Name a "dataset"')
        features = [classifier.columns[column] for column in classifier.used_columns]
        traffic, unmatched, _ = draft_traffic(attempt, name, request, gathering, to_score=features)
        dataset = traffic.dataset
        warnings = [each for each in traffic.table.warnings if each.code in ABOUT_TRAFFIC]
        usual_time: str | None = dataset.names[SERVED_AT_PLACE]
    else:
        dataset = open_dataset(database, request.dataset)
        warnings, unmatched, usual_time = [], None, classifier.recipe.time_column or None
    cross_fit = not dataset.has_rows_of(reference_set)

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
    return DriftCheckDraft(DRIFT_CHECKS.new_id(), summary, unmatched)


def _reference_of(database: Database, model: Version, ref: str | None) -> StoredDataset:
    """Open the rows to compare with: the dataset that `ref` names, or else the model's training rows."""
    named = None if ref is None else open_dataset(database, ref)
    if named is not None and named.id != model.trained_on.id:
        return named
    if (own := model.trained_on.open(database)) is None:
        advice = 'Name a "reference": rows like those it was made for.'
        raise ConflictError("no_reference", f"{model.reference} {model.trained_on.why_absent}. {advice}")
    return own


def _learned_rows(
    attempt: Attempt, model: Version, reference_id: str, reference: Table
) -> AbstractContextManager[Table | None]:
    """Open the model's training table, or give None if it is gone or updates have taught further rows.

    If the reference is the training dataset, that table is given even after an update.
    """
    if model.trained_on.id == reference_id:
        return nullcontext(reference)
    return nullcontext() if len(model.corrections.learned) else training_table(attempt, model.trained_on)
