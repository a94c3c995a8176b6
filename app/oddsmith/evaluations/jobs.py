"""The three jobs that make an evaluation."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import numpy as np

from oddsmith.classifier.leakage.overlap import TRAINED_ON_THIS_DATA, overlap_warnings
from oddsmith.classifier.model import Classifier
from oddsmith.classifier.recipe.resampling import Forward, LeaveOneOut
from oddsmith.classifier.recipe.rules import Decision
from oddsmith.classifier.table import Table
from oddsmith.classifier.validation.cross_validation import cross_validate
from oddsmith.classifier.validation.result import ValidationResult
from oddsmith.classifier.validation.test_set import apply_to_test_set
from oddsmith.compute.tables import open_table
from oddsmith.datasets.storage import open_dataset
from oddsmith.db.catalog import EVALUATIONS, MODELS, Entry
from oddsmith.engine.metrics.assessment import assess_labels, assess_scores
from oddsmith.engine.metrics.experiment import SplitDesign
from oddsmith.engine.outcomes import Outcomes
from oddsmith.engine.progress import stage
from oddsmith.errors import NotFoundError, Notice
from oddsmith.evaluations import results
from oddsmith.evaluations.data import EvaluationData, EvaluationMetadata
from oddsmith.evaluations.outside import read_predictions
from oddsmith.evaluations.pairing import have_same_rows
from oddsmith.evaluations.requests import CrossValidationRequest, OutsidePredictionsRequest, TestSetRequest
from oddsmith.evaluations.schemas import EvaluationSummary, Kind, LearningCurvePoint
from oddsmith.evaluations.storage import write_data
from oddsmith.jobs.attempt import Attempt, JobKind
from oddsmith.models.store import load_classifier
from oddsmith.models.succession import learned_rows

SHARE_SPENT_PREDICTING = 0.9


def _cross_validate(request: CrossValidationRequest, attempt: Attempt) -> None:
    dataset = open_dataset(attempt.database, request.dataset)
    progress = stage(attempt.progress, 0, SHARE_SPENT_PREDICTING)
    with open_table(dataset, attempt.settings) as table:
        result = cross_validate(table, request.changed(), request.resampling, request.train_sizes, progress)
    metadata = _metadata(result, request.decision, _design(result))
    curve = [
        _learning_curve_point(size, EvaluationData(metadata, outcomes))
        for size, outcomes in result.learning_curve
    ]
    _finish(
        attempt,
        "cross-validation",
        EvaluationData(metadata, _in_row_order(result.outcomes)),
        dataset=dataset.id,
        recipe=result.recipe,
        resampling=result.resampling,
        learning_curve=curve or None,
        warnings=result.warnings,
    )


def _test(request: TestSetRequest, attempt: Attempt) -> None:
    with attempt.database.read() as connection:
        model = MODELS.find(connection, request.model)
    classifier = load_classifier(attempt.database, model.id)
    dataset = open_dataset(attempt.database, request.dataset)
    with open_table(dataset, attempt.settings) as table:
        result = apply_to_test_set(classifier, table, stage(attempt.progress, 0, SHARE_SPENT_PREDICTING))
        warnings = [*_overlap(attempt, model, classifier, dataset.id, table), *result.warnings]
    data = EvaluationData(_metadata(result, request.decision or classifier.recipe.decision), result.outcomes)
    _finish(attempt, "test", data, dataset=dataset.id, model=model.id, warnings=warnings)


def _overlap(
    attempt: Attempt, model: Entry, classifier: Classifier, dataset_id: str, table: Table
) -> list[Notice]:
    own_id, updates = model.summary["dataset"], learned_rows(model)
    if own_id is not None:
        if have_same_rows(attempt.database, own_id, dataset_id):
            return [TRAINED_ON_THIS_DATA]
        with (
            suppress(NotFoundError),
            open_table(open_dataset(attempt.database, own_id), attempt.settings) as trained_on,
        ):
            return overlap_warnings(classifier, trained_on, updates, table)
    return overlap_warnings(classifier, None, updates, table)


def _evaluate_predictions(request: OutsidePredictionsRequest, attempt: Attempt) -> None:
    dataset = open_dataset(attempt.database, request.dataset)
    with open_table(dataset, attempt.settings) as table:
        data, warnings = read_predictions(table, request)
    attempt.progress(0.5)
    _finish(attempt, "predictions", data, dataset=dataset.id, warnings=warnings)


CROSS_VALIDATE = JobKind("cross-validation", CrossValidationRequest, _cross_validate)
TEST = JobKind("test", TestSetRequest, _test)
EVALUATE_PREDICTIONS = JobKind("predictions", OutsidePredictionsRequest, _evaluate_predictions)


def _metadata(
    result: ValidationResult, decision: Decision | None, design: SplitDesign = SplitDesign.EXCHANGEABLE
) -> EvaluationMetadata:
    positive = None if result.positive_class is None else result.classes.index(result.positive_class)
    return EvaluationMetadata(
        result.target, tuple(result.classes), positive, decision, tuple(result.unseen_labels), design
    )


def _design(result: ValidationResult) -> SplitDesign:
    if isinstance(result.resampling, LeaveOneOut):
        return SplitDesign.LEAVE_ONE_OUT
    if isinstance(result.resampling, Forward) or (result.recipe.ordered and result.outcomes.split_count > 1):
        return SplitDesign.FORWARD
    return SplitDesign.EXCHANGEABLE


def _learning_curve_point(size: int, data: EvaluationData) -> LearningCurvePoint:
    estimates = assess_labels(data.experiment, data.rule).metrics | assess_scores(data.experiment).metrics
    return LearningCurvePoint(train_rows=size, metrics=results.metrics(estimates))


def _in_row_order(outcomes: Outcomes) -> Outcomes:
    """By repeat and then by row, so that any two evaluations of the same splits line up."""
    keys = outcomes.rows
    if outcomes.split is not None and outcomes.repeat.any():
        keys = outcomes.repeat[outcomes.split] * np.int64(keys.max() + 1) + keys
    if (keys[1:] > keys[:-1]).all():
        return outcomes
    return outcomes.take(np.argsort(keys, kind="stable"))


def _finish(attempt: Attempt, kind: Kind, data: EvaluationData, **described: Any) -> None:
    metadata, experiment, rule = data.metadata, data.experiment, data.rule
    content = attempt.draft(EVALUATIONS.new_id())
    with ThreadPoolExecutor(1) as beside:
        writing = beside.submit(write_data, content, data)
        labels, scores = assess_labels(experiment, rule), assess_scores(experiment)
        writing.result()
    estimates = labels.metrics | scores.metrics
    has_splits = kind == "cross-validation" and metadata.design is not SplitDesign.LEAVE_ONE_OUT
    summary = EvaluationSummary(
        kind=kind,
        decision=metadata.decision,
        target=metadata.target,
        classes=list(metadata.classes),
        positive_class=None if metadata.positive is None else metadata.classes[metadata.positive],
        row_count=len(data.outcomes),
        metrics=results.metrics(estimates),
        per_class=results.per_class(data, labels, scores),
        confusion_matrix=results.confusion_matrix(metadata, labels),
        splits=results.splits(data, estimates) if has_splits else None,
        **described,
    )
    with attempt.finishing(EVALUATIONS.path(content.owner)) as connection:
        EVALUATIONS.add(connection, content, summary.model_dump(mode="json"))
