"""Three jobs make an evaluation: cross-validation, a model's test, and another system's predictions."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from oddsmith.classifier.recipe.resampling import Forward, LeaveOneOut
from oddsmith.classifier.validation.cross_validation import cross_validate
from oddsmith.classifier.validation.held_out import ValidationResult
from oddsmith.engine.arrays import Bools
from oddsmith.engine.metrics.experiment import Outcomes, SplitDesign
from oddsmith.engine.progress import Progress, stage, stages, weighted_stages
from oddsmith.errors import InvalidInputError
from oddsmith.service.compute.tables import open_table
from oddsmith.service.datasets.storage import StoredDataset, open_dataset
from oddsmith.service.db.catalog import EVALUATIONS, MODELS
from oddsmith.service.evaluations.data import EvaluationData, metadata_of
from oddsmith.service.evaluations.gate import check_gate, find_rival, gate_warnings
from oddsmith.service.evaluations.model_tests import ModelUnderTest, apply_model
from oddsmith.service.evaluations.outside import read_predictions
from oddsmith.service.evaluations.promoting import act_on_gate, gather_evidence
from oddsmith.service.evaluations.requests import (
    CrossValidationPayload,
    OutsidePredictionsRequest,
    TestOptions,
    TestSetPayload,
)
from oddsmith.service.evaluations.results import metrics, summarise
from oddsmith.service.evaluations.schemas import LearningCurvePoint, TestedTraffic
from oddsmith.service.evaluations.segments import segment_columns
from oddsmith.service.evaluations.store import EvaluationDraft, storing
from oddsmith.service.jobs.attempt import Attempt, JobKind
from oddsmith.service.models.history import Occasion
from oddsmith.service.models.promotion import PromotionEvidence
from oddsmith.service.models.versions import Version
from oddsmith.service.traffic.labelled import labelled_traffic, partial_outcomes_error, recorded_name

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
        with storing(attempt, data) as content:
            summary = summarise("cross-validation", dataset.id, data, table, by)
    by_size = ((size, EvaluationData(metadata, outcomes).system) for size, outcomes in result.learning_curve)
    curve = [LearningCurvePoint(train_rows=n, metrics=metrics(each.estimates)) for n, each in by_size]
    summary.recipe, summary.resampling = result.recipe, result.resampling
    summary.learning_curve = curve or None
    EvaluationDraft(content, summary, list(result.warnings)).finish(attempt)


def _test(payload: TestSetPayload, attempt: Attempt) -> None:
    database, gate = attempt.database, payload.gate
    model = Version(MODELS.get(database, payload.model))
    rival = None if gate is None else find_rival(database, gate, model)
    if gate is not None and gate.promote and model.name is None:
        detail = f'The model {model.id} has no name to be live under. Leave out "promote".'
        raise InvalidInputError("invalid_gate", detail)
    models = [ModelUnderTest.load(database, each) for each in (model, rival) if each is not None]
    if payload.dataset is None:
        draft, evidence = _test_on_traffic(attempt, models, payload)
    else:
        dataset = open_dataset(database, payload.dataset)
        draft, evidence = draft_test(attempt, models, dataset, payload, payload.live, attempt.progress)
    with attempt.finishing(EVALUATIONS.path(draft.id)) as connection:
        if (result := draft.summary.gate) is not None:
            occasion = Occasion(attempt.lease, draft.gate_outcome)
            draft.warnings.extend(act_on_gate(connection, model.id, result, evidence, occasion))
        draft.add(connection)


def _test_on_traffic(
    attempt: Attempt, models: Sequence[ModelUnderTest], payload: TestSetPayload
) -> tuple[EvaluationDraft, PromotionEvidence | None]:
    """Test on the traffic of the first model's name. No copy of those rows outlives the job."""
    assert payload.traffic is not None
    name = recorded_name(attempt.database, models[0].version, 'Name a "dataset"')
    gathering, testing = stages(attempt.progress, 2)
    traffic = labelled_traffic(
        attempt, name, payload.traffic, [each.classifier for each in models], gathering
    )
    if traffic.is_one_sided and payload.gate is not None:
        raise partial_outcomes_error()
    draft, evidence = draft_test(attempt, models, traffic.dataset, payload, payload.live, testing)
    draft.summary.dataset = None
    draft.summary.traffic = TestedTraffic(name=name, **traffic.span.model_dump(by_alias=True))
    draft.warnings.extend(traffic.warnings)
    return draft, evidence


def draft_test(
    attempt: Attempt,
    models: Sequence[ModelUnderTest],
    dataset: StoredDataset,
    options: TestOptions,
    live_id: str | None,
    progress: Progress,
    held_out: Bools | None = None,
) -> tuple[EvaluationDraft, PromotionEvidence | None]:
    """Test the first model on a dataset, or on its `held_out` rows. A second model is the gate's rival.

    If the gate promotes, also return its evidence. `live_id` is the version that it may replace.
    """
    gate, by = options.gate, segment_columns(dataset, options.by)
    rows = dataset if held_out is None else dataset.only(held_out)
    predicting, resampling = weighted_stages(progress, [1, 5 if options.bootstrap else 0.1])
    with open_table(rows, attempt.settings) as table:
        # Only this model's weights are read, since a rival is measured by them too.
        own, *others = [
            apply_model(
                attempt, each, rows, table, options.decision, step, weighted=options.weighted and not at
            )
            for at, (each, step) in enumerate(zip(models, stages(predicting, len(models)), strict=True))
        ]
        outcomes = own.data.outcomes
        if held_out is not None:  # the stored predictions have their rows' numbers in the whole dataset
            outcomes = replace(outcomes, rows=np.flatnonzero(held_out)[outcomes.rows])
        with storing(attempt, replace(own.data, outcomes=outcomes)) as content:
            summary = summarise("test", dataset.id, own.data, table, by, options.bootstrap, resampling)
        result, evidence, warnings = None, None, list(own.warnings)
        if gate is not None:
            result = check_gate(gate, summary.disparities or (), own, *others)
            warnings += gate_warnings(gate, own, *others)
            if gate.promote:
                evidence = gather_evidence(attempt.database, gate, result, own, table, live_id)
    summary.model, summary.gate, summary.held_out = own.model.id, result, held_out is not None
    return EvaluationDraft(content, summary, warnings), evidence


def _evaluate_predictions(request: OutsidePredictionsRequest, attempt: Attempt) -> None:
    dataset = open_dataset(attempt.database, request.dataset)
    by, progress = segment_columns(dataset, request.by), stage(attempt.progress, 0.1, 1)
    with open_table(dataset, attempt.settings) as table:
        data, warnings = read_predictions(table, request)
        with storing(attempt, data) as content:
            summary = summarise("predictions", dataset.id, data, table, by, request.bootstrap, progress)
    EvaluationDraft(content, summary, list(warnings)).finish(attempt)


CROSS_VALIDATE = JobKind(
    "cross-validation", _cross_validate, dataset="dataset", target="target", has_recipe=True
)
TEST = JobKind("test", _test, dataset="dataset", model="model", has_recipe=True)
EVALUATE_PREDICTIONS = JobKind(
    "predictions", _evaluate_predictions, dataset="dataset", target="target", has_recipe=True
)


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
