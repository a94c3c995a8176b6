"""This module promotes a model that passed a gate with `promote`, if `models.promotion` allows it."""

from contextlib import suppress

import numpy as np
from sqlalchemy import Connection

from oddsmith.classifier.inference.shares import ShareChange, flagged, flagged_in_table
from oddsmith.classifier.table import Table
from oddsmith.engine.metrics.catalogue import (
    BY_NAME,
    COVERAGE,
    LABEL_METRICS,
)
from oddsmith.errors import DataWarning, NotFoundError
from oddsmith.service.db.catalog import MODELS
from oddsmith.service.db.database import Database
from oddsmith.service.evaluations.model_tests import ModelTest
from oddsmith.service.evaluations.requests import Gate, TestSetPayload, TestSetRequest
from oddsmith.service.jobs.attempt import extended
from oddsmith.service.models.history import Occasion, tell_verdict
from oddsmith.service.models.promotion import GateEvidence, PromotionEvidence, promote_stored
from oddsmith.service.models.schemas import GateResult
from oddsmith.service.models.store import load_classifier
from oddsmith.service.models.versions import Version, live_version


def with_live_version(database: Database, request: TestSetRequest) -> TestSetPayload:
    """Return the request as a job payload that also has the id of the version that is live now.

    The job does not promote if another version has gone live since, so it cannot undo a rollback.
    """
    live = None
    if request.gate is not None and request.gate.promote:
        # A missing model is left for the job to report, since an idempotent retry must get the first reply.
        with suppress(NotFoundError), database.read() as connection:
            name = MODELS.find(connection, request.model).name
            live = None if name is None else MODELS.resolve(connection, name)
    return extended(request, TestSetPayload, live=live)


def gather_evidence(
    database: Database, gate: Gate, result: GateResult, own: ModelTest, table: Table, live_id: str | None
) -> PromotionEvidence:
    """Collect the gate's result for `promotion.decide`, and what the live version does on the test rows."""
    version, outcomes = own.model, own.data.outcomes
    log_posteriors = outcomes.log_posteriors
    assert log_posteriors is not None

    def against_live(label: str | None) -> ShareChange | None:
        """Compare the shares of rows that the live and the tested version give `label` (None: hand off)."""
        if live_id is None:
            return None
        with suppress(NotFoundError):
            before = flagged_in_table(load_classifier(database, live_id), table, label)
            after = flagged(own.classifier, log_posteriors, label)
            return None if before is None else ShareChange.of(before[outcomes.rows], after, outcomes.weights)
        return None

    coverage, handed_off = None, flagged(own.classifier, log_posteriors, None)
    if result.passed and handed_off.any() and COVERAGE.name not in (gate.min or ()):
        # A live version that cannot read these rows is taken to answer them all.
        change = against_live(None) or ShareChange.of(np.zeros_like(handed_off), handed_off, outcomes.weights)
        coverage = ShareChange(max(1 - change.before, 0), max(1 - change.after, 0), change.error)
    inherits_rule = (
        result.passed and version.flagged_class is not None and version.warns("decision_inherited")
    )
    # A tie on labels proves little: where one class is rare, always giving the other is as accurate as most.
    proves_skill = gate.require == "better" or BY_NAME[gate.metric] not in LABEL_METRICS
    tested = GateEvidence(
        passed=result.passed,
        expected_live=live_id,
        beaten_model=result.against if proves_skill else None,
        learned_test_rows=own.was_trained_on_it or (False if own.training_rows_are_known else None),
        checks_labels=gate.checks_labels,
        is_under_its_own_rule=own.is_under_its_own_rule,
        coverage=coverage,
    )
    shares = against_live(version.flagged_class) if inherits_rule else None
    return PromotionEvidence(inherits_rule=inherits_rule, flagged=shares, gate=tested)


def act_on_gate(
    connection: Connection,
    model_id: str,
    result: GateResult,
    evidence: PromotionEvidence | None,
    occasion: Occasion,
) -> list[DataWarning]:
    """Promote the tested model if there is `evidence` and `promotion.decide` allows it.

    The outcome is written into `result`. Return the warnings of how the model differs from the live
    version, if it passed.
    """
    try:
        if evidence is None:
            if not result.passed:
                model = MODELS.find_for_update(connection, model_id)
                tell_verdict(
                    connection, Version(model), live_version(connection, model.name), False, [], occasion
                )
            return []
        _, verdict = promote_stored(connection, model_id, evidence, occasion)
    except NotFoundError:
        result.not_promoted = None if evidence is None else "It was deleted meanwhile."
        return []
    verdict.write_into(result)
    return verdict.warnings if result.passed else []
