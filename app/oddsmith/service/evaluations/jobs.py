"""The three jobs that make an evaluation."""

import numpy as np

from oddsmith.classifier.recipe.resampling import Forward, LeaveOneOut
from oddsmith.classifier.validation.cross_validation import cross_validate
from oddsmith.classifier.validation.held_out import ValidationResult
from oddsmith.engine.metrics.assessment import assess
from oddsmith.engine.metrics.experiment import Outcomes, SplitDesign
from oddsmith.engine.progress import stage, stages, weighted_stages
from oddsmith.service.compute.tables import open_table
from oddsmith.service.datasets.storage import open_dataset
from oddsmith.service.db.catalog import MODELS
from oddsmith.service.evaluations import results
from oddsmith.service.evaluations.data import EvaluationData, metadata_of
from oddsmith.service.evaluations.drafting import draft_evaluation
from oddsmith.service.evaluations.gating.caveats import caveats
from oddsmith.service.evaluations.gating.checks import check, find_rival
from oddsmith.service.evaluations.gating.promotion import gather_evidence, promote, require_named
from oddsmith.service.evaluations.model_tests import apply_model
from oddsmith.service.evaluations.outside import read_predictions
from oddsmith.service.evaluations.requests import (
    CrossValidationPayload,
    OutsidePredictionsRequest,
    TestSetPayload,
)
from oddsmith.service.evaluations.schemas import LearningCurvePoint
from oddsmith.service.evaluations.segments import segment_columns
from oddsmith.service.jobs.attempt import Attempt, JobKind

SHARE_SPENT_PREDICTING = 0.9


def _cross_validate(request: CrossValidationPayload, attempt: Attempt) -> None:
    dataset = open_dataset(attempt.database, request.dataset)
    by, progress = segment_columns(dataset, request.by), stage(attempt.progress, 0, SHARE_SPENT_PREDICTING)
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
        draft = draft_evaluation(attempt, data, table, by, with_splits=with_splits)
    described = {"recipe": result.recipe, "resampling": result.resampling, "learning_curve": curve or None}
    with attempt.finishing(draft.path) as connection:
        draft.add(connection, "cross-validation", dataset.id, result.warnings, **described)


def _test(payload: TestSetPayload, attempt: Attempt) -> None:
    gate, promotes = payload.gate, payload.gate is not None and payload.gate.promote
    with attempt.database.read() as connection:
        model = MODELS.find(connection, payload.model)
        rival = None if gate is None else find_rival(connection, gate, model)
    if promotes:
        require_named(model)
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
            verdict = check(gate, own, *others)
            warnings += caveats(gate, own, *others)
            if promotes:
                evidence = gather_evidence(attempt.database, gate, verdict, own, table, payload.live)
        draft = draft_evaluation(attempt, own.data, table, by, payload.bootstrap, resampling)
    with attempt.finishing(draft.path) as connection:
        if verdict is not None and evidence is not None:
            verdict, differences = promote(connection, verdict, model, evidence)
            warnings += differences
        draft.add(connection, "test", dataset.id, warnings, model=model.id, gate=verdict)


def _evaluate_predictions(request: OutsidePredictionsRequest, attempt: Attempt) -> None:
    dataset = open_dataset(attempt.database, request.dataset)
    by, progress = segment_columns(dataset, request.by), stage(attempt.progress, 0.1, 1)
    with open_table(dataset, attempt.settings) as table:
        data, warnings = read_predictions(table, request)
        draft = draft_evaluation(attempt, data, table, by, request.bootstrap, progress)
    with attempt.finishing(draft.path) as connection:
        draft.add(connection, "predictions", dataset.id, warnings)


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
    """By repeat and then by row, so that any two evaluations of the same splits line up."""
    keys = outcomes.rows
    if outcomes.split is not None and outcomes.repeat.any():
        keys = outcomes.repeat[outcomes.split] * np.int64(keys.max() + 1) + keys
    if (keys[1:] > keys[:-1]).all():
        return outcomes
    return outcomes.take(np.argsort(keys, kind="stable"))
