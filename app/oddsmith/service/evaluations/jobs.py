"""Three jobs make an evaluation: cross-validation, a model's test, and another system's predictions."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np

from oddsmith.classifier.recipe.resampling import Forward, LeaveOneOut
from oddsmith.classifier.validation.cross_validation import cross_validate
from oddsmith.classifier.validation.held_out import ValidationResult
from oddsmith.engine.metrics.experiment import Outcomes, SplitDesign
from oddsmith.engine.progress import stage, stages, weighted_stages
from oddsmith.errors import DataWarning, InvalidInputError
from oddsmith.service.compute.tables import open_table
from oddsmith.service.datasets.storage import open_dataset
from oddsmith.service.db.catalog import EVALUATIONS, MODELS
from oddsmith.service.db.contents import Draft
from oddsmith.service.evaluations.data import EvaluationData, metadata_of
from oddsmith.service.evaluations.gate import check_gate, find_rival, gate_warnings
from oddsmith.service.evaluations.model_tests import apply_model
from oddsmith.service.evaluations.outside import read_predictions
from oddsmith.service.evaluations.promoting import gather_evidence, promote_tested
from oddsmith.service.evaluations.requests import (
    CrossValidationPayload,
    OutsidePredictionsRequest,
    TestSetPayload,
)
from oddsmith.service.evaluations.results import metrics, summarise
from oddsmith.service.evaluations.schemas import EvaluationSummary, LearningCurvePoint
from oddsmith.service.evaluations.segments import segment_columns
from oddsmith.service.evaluations.store import write_data
from oddsmith.service.jobs.attempt import Attempt, JobKind
from oddsmith.service.models.promotion import PromotionEvidence
from oddsmith.service.models.versions import Version
from oddsmith.service.web.schemas import WarningReply

_SHARE_SPENT_PREDICTING = 0.9


def _cross_validate(request: CrossValidationPayload, attempt: Attempt) -> None:
    dataset = open_dataset(attempt.database, request.dataset)
    by, progress = segment_columns(dataset, request.by), stage(attempt.progress, 0, _SHARE_SPENT_PREDICTING)
    recipe, weighted = request.changed(), request.weighted
    with open_table(dataset, attempt.settings, request.default_encoder) as table:
        result = cross_validate(
            table, recipe, request.resampling, request.train_sizes, progress, weighted=weighted
        )
        metadata = metadata_of(result, request.decision, _design(result), weighted=weighted)
        data = EvaluationData(metadata, _in_row_order(result.outcomes))
        with _storing(attempt, data) as content:
            summary = summarise("cross-validation", dataset.id, data, table, by)
    by_size = ((size, EvaluationData(metadata, outcomes).system) for size, outcomes in result.learning_curve)
    curve = [LearningCurvePoint(train_rows=n, metrics=metrics(each.estimates)) for n, each in by_size]
    summary.recipe, summary.resampling = result.recipe, result.resampling
    summary.learning_curve = curve or None
    _finish(attempt, content, summary, result.warnings)


def _test(payload: TestSetPayload, attempt: Attempt) -> None:
    database, gate = attempt.database, payload.gate
    model = Version(MODELS.get(database, payload.model))
    rival = None if gate is None else find_rival(database, gate, model)
    if gate is not None and gate.promote and model.name is None:
        detail = f'The model {model.id} has no name to be live under. Leave out "promote".'
        raise InvalidInputError("invalid_gate", detail)
    dataset = open_dataset(database, payload.dataset)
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
            if gate.promote:
                evidence = gather_evidence(database, gate, verdict, own, table, payload.live)
        with _storing(attempt, own.data) as content:
            summary = summarise("test", dataset.id, own.data, table, by, payload.bootstrap, resampling)
    summary.model, summary.gate = model.id, verdict
    _finish(attempt, content, summary, warnings, evidence)


def _evaluate_predictions(request: OutsidePredictionsRequest, attempt: Attempt) -> None:
    dataset = open_dataset(attempt.database, request.dataset)
    by, progress = segment_columns(dataset, request.by), stage(attempt.progress, 0.1, 1)
    with open_table(dataset, attempt.settings) as table:
        data, warnings = read_predictions(table, request)
        with _storing(attempt, data) as content:
            summary = summarise("predictions", dataset.id, data, table, by, request.bootstrap, progress)
    _finish(attempt, content, summary, warnings)


CROSS_VALIDATE = JobKind("cross-validation", _cross_validate, dataset="dataset", target="target")
TEST = JobKind("test", _test, dataset="dataset", model="model")
EVALUATE_PREDICTIONS = JobKind("predictions", _evaluate_predictions, dataset="dataset", target="target")


def _design(result: ValidationResult) -> SplitDesign:
    if isinstance(result.resampling, LeaveOneOut):
        return SplitDesign.LEAVE_ONE_OUT
    if isinstance(result.resampling, Forward) or (result.recipe.ordered and result.outcomes.split_count > 1):
        return SplitDesign.FORWARD
    return SplitDesign.EXCHANGEABLE


def _in_row_order(outcomes: Outcomes) -> Outcomes:
    """Sort predictions by repeat and then by row, so that two evaluations of the same splits line up."""
    keys = outcomes.rows
    if outcomes.split is not None and outcomes.repeat.any():
        keys = outcomes.repeat[outcomes.split] * np.int64(keys.max() + 1) + keys
    if (keys[1:] > keys[:-1]).all():
        return outcomes
    return outcomes.take(np.argsort(keys, kind="stable"))


@contextmanager
def _storing(attempt: Attempt, data: EvaluationData) -> Iterator[Draft]:
    """Store the predictions on another thread while the block runs. They are not visible until `_finish`."""
    content = attempt.draft(EVALUATIONS.new_id())
    with ThreadPoolExecutor(1) as beside:
        writing = beside.submit(write_data, content, data)
        yield content
        writing.result()


def _finish(
    attempt: Attempt,
    content: Draft,
    summary: EvaluationSummary,
    warnings: Sequence[DataWarning],
    evidence: PromotionEvidence | None = None,
) -> None:
    """Make the evaluation visible. With `evidence`, its gate may promote the model in that transaction."""
    with attempt.finishing(EVALUATIONS.path(content.owner)) as connection:
        differences = [] if evidence is None else promote_tested(connection, summary, evidence)
        summary.warnings[:0] = map(WarningReply.model_validate, [*warnings, *differences])
        EVALUATIONS.add(connection, content, summary.model_dump(mode="json"))
