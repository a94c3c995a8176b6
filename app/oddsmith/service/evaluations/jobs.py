"""Runs the three jobs that make an evaluation: cross-validation, a test set, and outside predictions."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from sqlalchemy import Connection

from oddsmith.classifier.recipe.resampling import Forward, LeaveOneOut
from oddsmith.classifier.table import Table
from oddsmith.classifier.validation.cross_validation import cross_validate
from oddsmith.classifier.validation.held_out import ValidationResult
from oddsmith.cores import usable_cores
from oddsmith.engine.metrics.assessment import Assessment, assess, assess_segments
from oddsmith.engine.metrics.bootstrap import with_bootstrap
from oddsmith.engine.metrics.experiment import Breakdown, Experiment, Outcomes, SplitDesign
from oddsmith.engine.progress import Progress, no_progress, stage, stages, weighted_stages
from oddsmith.errors import DataWarning, quoted
from oddsmith.service.compute.tables import open_table
from oddsmith.service.datasets.storage import open_dataset
from oddsmith.service.db.catalog import EVALUATIONS, MODELS
from oddsmith.service.db.contents import Draft
from oddsmith.service.evaluations import results
from oddsmith.service.evaluations.data import EvaluationData, metadata_of, write_data
from oddsmith.service.evaluations.gate import (
    check_gate,
    find_rival,
    gate_warnings,
    gather_evidence,
    promote_tested,
    require_named,
)
from oddsmith.service.evaluations.model_tests import apply_model
from oddsmith.service.evaluations.outside import read_predictions
from oddsmith.service.evaluations.requests import (
    CrossValidationPayload,
    OutsidePredictionsRequest,
    TestSetPayload,
)
from oddsmith.service.evaluations.schemas import EvaluationSummary, Kind, LearningCurvePoint, Segment
from oddsmith.service.evaluations.segments import segment_by, segment_columns
from oddsmith.service.jobs.attempt import Attempt, JobKind
from oddsmith.service.models.versions import Version
from oddsmith.service.web.schemas import WarningReply
from oddsmith.tabular.schema import Column

_SHARE_SPENT_PREDICTING = 0.9


def _cross_validate(request: CrossValidationPayload, attempt: Attempt) -> None:
    dataset = open_dataset(attempt.database, request.dataset)
    by, progress = segment_columns(dataset, request.by), stage(attempt.progress, 0, _SHARE_SPENT_PREDICTING)
    with open_table(dataset, attempt.settings, request.default_encoder) as table:
        result = cross_validate(
            table,
            request.changed(),
            request.resampling,
            request.train_sizes,
            progress,
            weighted=request.weighted,
        )
        metadata = metadata_of(result, request.decision, _design(result), weighted=request.weighted)
        data = EvaluationData(metadata, _in_row_order(result.outcomes))
        curve = [
            _learning_curve_point(size, EvaluationData(metadata, outcomes))
            for size, outcomes in result.learning_curve
        ]
        with_splits = metadata.design is not SplitDesign.LEAVE_ONE_OUT
        draft = _draft(attempt, "cross-validation", dataset.id, data, table, by, with_splits=with_splits)
    draft.summary.recipe, draft.summary.resampling = result.recipe, result.resampling
    draft.summary.learning_curve = curve or None
    with attempt.finishing(draft.path) as connection:
        draft.add(connection, result.warnings)


def _test(payload: TestSetPayload, attempt: Attempt) -> None:
    gate, promotes = payload.gate, payload.gate is not None and payload.gate.promote
    with attempt.database.read() as connection:
        entry = MODELS.find(connection, payload.model)
        model = Version.of(entry)
        rival = None if gate is None else find_rival(connection, gate, model)
    if promotes:
        require_named(entry)
    dataset = open_dataset(attempt.database, payload.dataset)
    by, models = segment_columns(dataset, payload.by), [model] if rival is None else [model, rival]
    predicting, resampling = weighted_stages(attempt.progress, [1, 5 if payload.bootstrap else 0.1])
    with open_table(dataset, attempt.settings) as table:
        # Only this model's weights are read, since a rival is measured by them too.
        own, *others = [
            apply_model(
                attempt, each, dataset.id, table, payload.decision, step, weighted=payload.weighted and not at
            )
            for at, (each, step) in enumerate(zip(models, stages(predicting, len(models)), strict=True))
        ]
        verdict, evidence, warnings = None, None, list(own.warnings)
        if gate is not None:
            verdict = check_gate(gate, own, *others)
            warnings += gate_warnings(gate, own, *others)
            if promotes:
                evidence = gather_evidence(attempt.database, gate, verdict, own, table, payload.live)
        draft = _draft(attempt, "test", dataset.id, own.data, table, by, payload.bootstrap, resampling)
    with attempt.finishing(draft.path) as connection:
        if verdict is not None and evidence is not None:
            verdict, differences = promote_tested(connection, verdict, model.id, evidence)
            warnings += differences
        draft.summary.model, draft.summary.gate = model.id, verdict
        draft.add(connection, warnings)


def _evaluate_predictions(request: OutsidePredictionsRequest, attempt: Attempt) -> None:
    dataset = open_dataset(attempt.database, request.dataset)
    by, progress = segment_columns(dataset, request.by), stage(attempt.progress, 0.1, 1)
    with open_table(dataset, attempt.settings) as table:
        data, warnings = read_predictions(table, request)
        draft = _draft(attempt, "predictions", dataset.id, data, table, by, request.bootstrap, progress)
    with attempt.finishing(draft.path) as connection:
        draft.add(connection, warnings)


CROSS_VALIDATE = JobKind("cross-validation", _cross_validate, dataset="dataset", target="target")
TEST = JobKind("test", _test, dataset="dataset", model="model")
EVALUATE_PREDICTIONS = JobKind("predictions", _evaluate_predictions, dataset="dataset", target="target")


def _design(result: ValidationResult) -> SplitDesign:
    if isinstance(result.resampling, LeaveOneOut):
        return SplitDesign.LEAVE_ONE_OUT
    if isinstance(result.resampling, Forward) or (result.recipe.ordered and result.outcomes.split_count > 1):
        return SplitDesign.FORWARD
    return SplitDesign.EXCHANGEABLE


def _learning_curve_point(size: int, data: EvaluationData) -> LearningCurvePoint:
    estimates = assess(data.experiment, data.rule).metrics
    return LearningCurvePoint(train_rows=size, metrics=results.metrics(estimates))


def _in_row_order(outcomes: Outcomes) -> Outcomes:
    """Sort predictions by repeat and then by row, so that two evaluations of the same splits line up."""
    keys = outcomes.rows
    if outcomes.split is not None and outcomes.repeat.any():
        keys = outcomes.repeat[outcomes.split] * np.int64(keys.max() + 1) + keys
    if (keys[1:] > keys[:-1]).all():
        return outcomes
    return outcomes.take(np.argsort(keys, kind="stable"))


@dataclass(frozen=True)
class _EvaluationDraft:
    """A draft holds stored predictions that are not yet visible, and a summary for the job to complete."""

    content: Draft
    summary: EvaluationSummary

    @property
    def path(self) -> str:
        return EVALUATIONS.path(self.content.owner)

    def add(self, connection: Connection, warnings: Sequence[DataWarning]) -> None:
        """Make the evaluation visible, with these warnings before its own."""
        self.summary.warnings[:0] = map(WarningReply.model_validate, warnings)
        EVALUATIONS.add(connection, self.content, self.summary.model_dump(mode="json"))


def _draft(
    attempt: Attempt,
    kind: Kind,
    dataset_id: str,
    data: EvaluationData,
    table: Table,
    by: Sequence[Column],
    resamples: int | None = None,
    progress: Progress = no_progress,
    *,
    with_splits: bool = False,
) -> _EvaluationDraft:
    """Store the predictions, and meanwhile work out their metrics: overall, and `by` columns of `table`."""
    size, warnings = _weighting(data)
    metadata, content = data.metadata, attempt.draft(EVALUATIONS.new_id())
    with ThreadPoolExecutor(1) as beside:
        writing = beside.submit(write_data, content, data)
        found, segments = _assess_with_segments(data, table, by, resamples, progress)
        writing.result()
    summary = EvaluationSummary(
        kind=kind,
        dataset=dataset_id,
        decision=metadata.decision,
        target=metadata.target,
        classes=metadata.classes,
        positive_class=None if metadata.positive is None else metadata.classes[metadata.positive],
        row_count=len(data.outcomes),
        weighted=size is not None,
        weight_column=metadata.weight_column,
        effective_rows=size,
        metrics=results.metrics(found.metrics),
        per_class=results.per_class(data, found),
        confusion_matrix=results.confusion_matrix(metadata, found),
        splits=results.splits(data, found.metrics) if with_splits else None,
        segments=segments or None,
        bootstrap=resamples,
        warnings=warnings,
    )
    return _EvaluationDraft(content, summary)


def _weighting(data: EvaluationData) -> tuple[float | None, list[DataWarning]]:
    """Return the effective number of rows, and a warning that says how they were weighted, if they were."""
    if (column := data.metadata.weight_column) is None:
        return None, []
    size = float(data.experiment.effective_size.over(Breakdown.whole(len(data.outcomes)).sums)[0])
    if data.outcomes.observations is None:
        reading = f"which makes the rows worth {size:,.0f} of equal weight"
    else:
        reading = f"which was read as the counts of {size:,.0f} observations"
    if data.outcomes.test_rows is not None:
        reading += " and shared among the splits"
    message = (
        f"The metrics and curves are weighted by {quoted(column)}, {reading}. The confusion matrix counts "
        'rows. To count each row once, send "weighted": false.'
    )
    return size, [DataWarning("weighted_metrics", message, column)]


def _assess_with_segments(
    data: EvaluationData, table: Table, by: Sequence[Column], resamples: int | None, progress: Progress
) -> tuple[Assessment, list[Segment]]:
    """Return the metrics of all the predictions, and of each segment of the columns `by`.

    With `resamples`, the bootstrap gives an interval to each metric that has none.
    """
    experiment, rule = data.experiment, data.rule
    with ThreadPoolExecutor(usable_cores()) as threads:
        segmentations = list(threads.map(partial(segment_by, table, rows=data.outcomes.rows), by))
    breakdowns = [each.parts for each in segmentations]
    found = assess_segments(experiment, rule, breakdowns)
    sizes = [len(data.outcomes), *(size for parts in breakdowns for size in parts.sizes.tolist())]
    if resamples is not None:
        steps = zip(
            found, _experiments(experiment, breakdowns), weighted_stages(progress, sizes), strict=True
        )
        found = [with_bootstrap(own, part, rule, resamples, step) for own, part, step in steps]
    labels = [label for each in segmentations for label in each.labels]
    return found[0], [*map(results.segment, labels, sizes[1:], found[1:])]


def _experiments(whole: Experiment, breakdowns: Sequence[Breakdown]) -> Iterator[Experiment]:
    """Yield the whole experiment, and then each segment as an experiment of its own."""
    yield whole
    for parts in breakdowns:
        for places in parts.split(np.arange(len(whole.outcomes))):
            yield replace(whole, outcomes=whole.outcomes.take(places))
