"""Making a model that passed its gate the live version."""

from contextlib import suppress

import numpy as np
from sqlalchemy import Connection

from oddsmith.classifier.inference.shares import ShareChange, flagged, flagged_in_table
from oddsmith.classifier.table import Table
from oddsmith.engine.metrics.catalogue import BY_NAME, COVERAGE, LABEL_METRICS
from oddsmith.errors import DataWarning, InvalidInputError, NotFoundError
from oddsmith.service.db.catalog import MODELS, Entry
from oddsmith.service.db.database import Database
from oddsmith.service.evaluations.model_tests import Tested
from oddsmith.service.evaluations.requests import Gate, TestSetPayload, TestSetRequest
from oddsmith.service.evaluations.schemas import GateResult
from oddsmith.service.models.promotion import Evidence, GateEvidence, promote_stored
from oddsmith.service.models.store import load_classifier
from oddsmith.service.models.versions import Version


def with_live_version(database: Database, request: TestSetRequest) -> TestSetPayload:
    """Note the live version on arrival, so that a gate which waits does not undo a later rollback."""
    live = None
    if request.gate is not None and request.gate.promote:
        # The job answers for a model that is gone, since a retry under its key must get the first reply.
        with suppress(NotFoundError), database.read() as connection:
            name = MODELS.find(connection, request.model).name
            live = None if name is None else MODELS.resolve(connection, name)
    return TestSetPayload(**dict(request), live=live)


def require_named(model: Entry) -> None:
    if model.name is None:
        detail = f'The model {model.id} has no name to be live under. Leave out "promote".'
        raise InvalidInputError("invalid_gate", detail)


def gather_evidence(
    database: Database, gate: Gate, result: GateResult, own: Tested, table: Table, live_id: str | None
) -> Evidence:
    """Sum up a gate's test, and compare what the model and the live version do with its rows."""
    version, outcomes = Version.of(own.model), own.data.outcomes
    log_posteriors = outcomes.log_posteriors
    assert log_posteriors is not None

    def against_live(label: str | None) -> ShareChange | None:
        """Compare the shares of rows that the two versions give `label`, or hand off if it is None."""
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
    # Labels tie easily: where one class is rare, always giving the other is as accurate as most models.
    is_telling = gate.require == "better" or BY_NAME[gate.metric] not in LABEL_METRICS
    tested = GateEvidence(
        passed=result.passed,
        expected_live=live_id,
        outdone=result.against if is_telling else None,
        learned_test_rows=own.was_trained_on_it or (False if own.training_rows_are_known else None),
        checks_labels=gate.checks_labels,
        is_under_its_own_rule=own.is_under_its_own_rule,
        coverage=coverage,
    )
    shares = against_live(version.flagged_class) if inherits_rule else None
    return Evidence(inherits_rule=inherits_rule, flagged=shares, gate=tested)


def promote(
    connection: Connection, result: GateResult, model: Entry, evidence: Evidence
) -> tuple[GateResult, list[DataWarning]]:
    """Promote a model if it may be, and return the warnings about how it differs from the live version.

    This runs in the transaction that stores the evaluation, so that there is both or neither.
    """
    try:
        _, verdict = promote_stored(connection, model.id, evidence)
    except NotFoundError:
        return result.model_copy(update={"not_promoted": "It was deleted meanwhile."}), []
    reasons = " ".join(each.message for each in verdict.obstacles)
    outcome = {
        "promoted": verdict.goes_live,
        "not_promoted": reasons or None,
        "held_back": verdict.held_back or None,
    }
    return result.model_copy(update=outcome), verdict.warnings if result.passed else []
