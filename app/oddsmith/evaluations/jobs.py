"""The three jobs that make an evaluation."""

import numpy as np

from oddsmith.classifier.recipe.resampling import Forward, LeaveOneOut
from oddsmith.classifier.validation.cross_validation import cross_validate
from oddsmith.classifier.validation.result import ValidationResult
from oddsmith.compute.tables import open_table
from oddsmith.datasets.storage import open_dataset
from oddsmith.db.catalog import MODELS
from oddsmith.engine.metrics.assessment import assess
from oddsmith.engine.metrics.experiment import SplitDesign
from oddsmith.engine.outcomes import Outcomes
from oddsmith.engine.progress import stage, stages, weighted_stages
from oddsmith.evaluations import gating, results
from oddsmith.evaluations.data import EvaluationData, metadata_of
from oddsmith.evaluations.drafting import EvaluationDraft
from oddsmith.evaluations.model_tests import apply_model
from oddsmith.evaluations.outside import read_predictions
from oddsmith.evaluations.requests import (
    CrossValidationRequest,
    OutsidePredictionsRequest,
    TestSetOrder,
)
from oddsmith.evaluations.schemas import LearningCurvePoint
from oddsmith.evaluations.segments import segment_columns
from oddsmith.jobs.attempt import Attempt, JobKind

SHARE_SPENT_PREDICTING = 0.9


def _cross_validate(request: CrossValidationRequest, attempt: Attempt) -> None:
    dataset = open_dataset(attempt.database, request.dataset)
    by, progress = segment_columns(dataset, request.by), stage(attempt.progress, 0, SHARE_SPENT_PREDICTING)
    with open_table(dataset, attempt.settings) as table:
        result = cross_validate(table, request.changed(), request.resampling, request.train_sizes, progress)
        metadata = metadata_of(result, request.decision, _design(result))
        data = EvaluationData(metadata, _in_row_order(result.outcomes))
        curve = [
            _learning_curve_point(size, EvaluationData(metadata, outcomes))
            for size, outcomes in result.learning_curve
        ]
        draft = EvaluationDraft(attempt, "cross-validation", dataset.id, data, table, by)
    with draft.finishing() as (_, add):
        add(result.warnings, recipe=result.recipe, resampling=result.resampling, learning_curve=curve or None)


def _test(order: TestSetOrder, attempt: Attempt) -> None:
    gate = order.gate
    with attempt.database.read() as connection:
        model = MODELS.find(connection, order.model)
        rival = None if gate is None else gating.find_rival(connection, gate, model)
    dataset = open_dataset(attempt.database, order.dataset)
    by, models = segment_columns(dataset, order.by), [model] if rival is None else [model, rival]
    predicting, resampling = weighted_stages(attempt.progress, [1, 5 if order.bootstrap else 0.1])
    with open_table(dataset, attempt.settings) as table:
        own, *others = [
            apply_model(attempt, each, dataset.id, table, order.decision, step)
            for each, step in zip(models, stages(predicting, len(models)), strict=True)
        ]
        verdict = None if gate is None else gating.judge(gate, own, *others)
        draft = EvaluationDraft(attempt, "test", dataset.id, own.data, table, by, order.bootstrap, resampling)
    with draft.finishing() as (connection, add):
        if verdict is None:
            add(own.warnings, model=model.id)
            return
        if order.live is not None:
            verdict = gating.promote(connection, verdict, own, order.live)
        add([*own.warnings, *verdict.warnings], model=model.id, gate=verdict.result)


def _evaluate_predictions(request: OutsidePredictionsRequest, attempt: Attempt) -> None:
    dataset = open_dataset(attempt.database, request.dataset)
    by, progress = segment_columns(dataset, request.by), stage(attempt.progress, 0.1, 1)
    with open_table(dataset, attempt.settings) as table:
        data, warnings = read_predictions(table, request)
        draft = EvaluationDraft(
            attempt, "predictions", dataset.id, data, table, by, request.bootstrap, progress
        )
    with draft.finishing() as (_, add):
        add(warnings)


CROSS_VALIDATE = JobKind("cross-validation", CrossValidationRequest, _cross_validate)
TEST = JobKind("test", TestSetOrder, _test)
EVALUATE_PREDICTIONS = JobKind("predictions", OutsidePredictionsRequest, _evaluate_predictions)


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
