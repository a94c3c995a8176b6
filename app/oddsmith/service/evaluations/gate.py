"""Checks a tested model against a gate, and promotes it if it passes and the request asks for that.

A gate bounds some metrics, or compares the model with a rival that is tested on the same rows. A gate whose
answer would mean nothing is refused.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
from sqlalchemy import Connection

from oddsmith.classifier.inference.shares import ShareChange, flagged, flagged_in_table
from oddsmith.classifier.recipe.rules import find_label
from oddsmith.classifier.table import Table
from oddsmith.engine.metrics.catalogue import (
    BY_NAME,
    COVERAGE,
    LABEL_METRICS,
    LOG_LOSS,
    LOG_LOSS_OF_KNOWN_LABELS,
    MEAN_LOSS,
    RANKING_METRICS,
)
from oddsmith.engine.metrics.comparison import ComparedSystem, compare
from oddsmith.engine.metrics.intervals import Estimate
from oddsmith.errors import DataWarning, InvalidInputError, NotFoundError, listed, quoted
from oddsmith.service.db.catalog import MODELS, Entry
from oddsmith.service.db.database import Database
from oddsmith.service.evaluations.data import EvaluationData
from oddsmith.service.evaluations.model_tests import ModelTest
from oddsmith.service.evaluations.pairing import require_paired
from oddsmith.service.evaluations.requests import Gate, TestSetPayload, TestSetRequest
from oddsmith.service.evaluations.schemas import GateCheck, GateResult
from oddsmith.service.models.promotion import GateEvidence, PromotionEvidence, promote_stored
from oddsmith.service.models.store import load_classifier
from oddsmith.service.models.versions import Version
from oddsmith.tabular.names import name_key
from oddsmith.tabular.values.numbers import number_label

_SIGNIFICANCE = 0.05

_RIVAL_KNEW_THE_ROWS = DataWarning(
    "against_trained_on_this_data",
    "The model that it was compared with learned some of these rows, which flatters it. Test on others.",
)
_TRAINING_ROWS_UNKNOWN = DataWarning(
    "training_rows_unknown",
    "The model was imported, or its dataset deleted, so nothing shows whether it learned the test rows.",
)
_ANOTHER_RULE = DataWarning(
    "gate_under_another_rule",
    'The labels were checked under the "decision" of this test, and the model serves under a rule of its '
    "own. Leave that out to check what it will do.",
)


def with_live_version(database: Database, request: TestSetRequest) -> TestSetPayload:
    """Add the id of the live version to a request, so that a queued gate cannot undo a later rollback."""
    live = None
    if request.gate is not None and request.gate.promote:
        # A missing model is left for the job to report, since an idempotent retry must get the first reply.
        with suppress(NotFoundError), database.read() as connection:
            name = MODELS.find(connection, request.model).name
            live = None if name is None else MODELS.resolve(connection, name)
    return TestSetPayload(**dict(request), live=live)


def require_named(model: Entry) -> None:
    if model.name is None:
        detail = f'The model {model.id} has no name to be live under. Leave out "promote".'
        raise InvalidInputError("invalid_gate", detail)


def find_rival(connection: Connection, gate: Gate, model: Version) -> Version | None:
    """Return the model that the gate names as `against`, if any, or refuse one that cannot be compared."""
    if gate.against is None:
        return None
    rival = Version.of(MODELS.find(connection, gate.against))
    if rival.id == model.id:
        raise InvalidInputError(
            "invalid_gate",
            f'"against" names {rival.reference}, which is the model under test, so the comparison cannot '
            "fail. Name an earlier version. To keep a new one from going live unchecked, train it with "
            '"promote": false.',
        )
    ours, theirs = model.target, rival.target
    if name_key(ours) != name_key(theirs):
        raise _not_comparable(
            f'"against" names {quoted(gate.against)}, whose target is {quoted(theirs)}, and this model\'s is '
            f"{quoted(ours)}. Compare models of one target."
        )
    return rival


def check_gate(gate: Gate, own: ModelTest, rival: ModelTest | None = None) -> GateResult:
    ours = ComparedSystem(own.data.experiment, own.data.rule)
    checks = list(_check_bounds(gate, ours))
    if rival is not None:
        _require_fair(gate, own, rival)
        both = _on_one_scale(ours, own, rival)
        checks.append(
            _check_lost_labels(gate, own, rival) or _check_against(gate, *both, rival.model.reference)
        )
    passed = all(each.passed for each in checks)
    return GateResult(passed=passed, promoted=False, checks=checks, against=rival and rival.model.id)


def _check_bounds(gate: Gate, system: ComparedSystem) -> Iterator[GateCheck]:
    for field, metric, bound in gate.bounds:
        name, is_least = metric.name, field == "min"
        found = _estimate(system, name)
        if found.value is None:
            yield _undefined(name, "this model", found)
            continue
        passed = replace(metric, higher_is_better=is_least).is_at_least_as_good(found.value, bound)
        words = "at least" if is_least else "at most"
        detail = f"{name} is {found.value:.6g}, and must be {words} {number_label(bound)}."
        yield GateCheck(metric=name, passed=bool(passed), detail=detail)


def _require_fair(gate: Gate, own: ModelTest, rival: ModelTest) -> None:
    """Refuse a comparison on other rows, without columns that the rival needs, or under other costs."""
    require_paired(own.data, rival.data)
    name = rival.model.reference
    if lacking := [column for column in rival.absent_features if column not in own.absent_features]:
        raise _not_comparable(
            f"The dataset lacks {listed(lacking)}, which {name} uses, so it would lose unfairly. Add those "
            "columns. If they are no longer sent, add them empty."
        )
    ours, theirs = (ComparedSystem(each.data.experiment, each.data.rule) for each in (own, rival))
    if gate.metric == MEAN_LOSS.name and not ours.has_the_costs_of(theirs):
        raise _not_comparable(
            'The two models have different loss matrices, so their "mean_loss" is not on one scale. '
            'Give a "decision" for both.'
        )


def _check_lost_labels(gate: Gate, own: ModelTest, rival: ModelTest) -> GateCheck | None:
    """Return a failed check if the metric would skip a class that the rival knows and this model never saw.

    Such a metric would reward a model for losing a hard class.
    """
    known = rival.data.metadata.classes
    lost = [label for label in own.data.metadata.unseen_labels if find_label(label, known) is not None]
    if not lost or BY_NAME[gate.metric] not in (*RANKING_METRICS, LOG_LOSS_OF_KNOWN_LABELS):
        return None
    detail = (
        f"{gate.metric} would leave out {listed(lost)}, which {rival.model.reference} knows and this model "
        'never saw. Train on rows of it, or compare by "accuracy".'
    )
    return GateCheck(metric=gate.metric, passed=False, detail=detail)


def _on_one_scale(
    ours: ComparedSystem, own: ModelTest, rival: ModelTest
) -> tuple[ComparedSystem, ComparedSystem]:
    """Return both systems with this model's groups, weights and positive class.

    If they share no positive class, both are averaged over their classes.
    """
    first, second = own.data.metadata, rival.data.metadata
    positive = None
    if first.positive is not None and second.positive is not None:
        positive = find_label(first.classes[first.positive], second.classes)
    if positive is None and first.positive is not None:
        ours = ComparedSystem(replace(ours.experiment, positive=None), ours.rule)
    rows = own.data.outcomes
    outcomes = replace(
        rival.data.outcomes, groups=rows.groups, weights=rows.weights, observations=rows.observations
    )
    return ours, ComparedSystem(
        replace(rival.data.experiment, outcomes=outcomes, positive=positive), rival.data.rule
    )


def _check_against(gate: Gate, ours: ComparedSystem, theirs: ComparedSystem, rival: str) -> GateCheck:
    name, metric = gate.metric, BY_NAME[gate.metric]
    own, other = _estimate(ours, name), _estimate(theirs, name)
    if own.value is None:
        return _undefined(name, "this model", own)
    if other.value is None and metric is LOG_LOSS:
        detail = f"{name} is {own.value:.6g}, and that of {rival} is infinite."
        return GateCheck(metric=name, passed=True, detail=detail)
    if other.value is None:
        return _undefined(name, rival, other)
    passed = bool(metric.is_at_least_as_good(own.value, other.value))
    detail = f"{name} is {own.value:.6g}, against {other.value:.6g} for {rival}"
    if gate.require == "not_worse":
        return GateCheck(metric=name, passed=passed, detail=f"{detail}, and must be at least as good.")
    test = compare(ours, theirs)[name]
    if (p_value := test.p_value) is None:
        return GateCheck(
            metric=name, passed=False, detail=f"{detail}. No paired test is sound. {test.untested}"
        )
    detail += f", with p = {p_value:.2g}. It must be better, with p below {_SIGNIFICANCE}."
    return GateCheck(metric=name, passed=passed and p_value < _SIGNIFICANCE, detail=detail)


def _estimate(system: ComparedSystem, name: str) -> Estimate:
    metric = BY_NAME[name]
    if metric.otherwise is not None and not metric.applies(system.experiment):
        metric = metric.otherwise
    return system.estimates.get(metric.name) or Estimate(
        None, undefined="It is for another number of classes."
    )


def _undefined(name: str, whose: str, found: Estimate) -> GateCheck:
    return GateCheck(metric=name, passed=False, detail=f"{name} is undefined for {whose}. {found.undefined}")


def _not_comparable(detail: str) -> InvalidInputError:
    return InvalidInputError("not_comparable", detail)


def gate_warnings(gate: Gate, own: ModelTest, rival: ModelTest | None = None) -> Iterator[DataWarning]:
    """Yield warnings that passing this gate may mean less than it seems."""
    yield from _doubtful_bounds(gate)
    if not own.training_rows_are_known:
        yield _TRAINING_ROWS_UNKNOWN
    if rival is not None and rival.was_trained_on_it:
        yield _RIVAL_KNEW_THE_ROWS
    if not gate.checks_labels:
        return
    if gate.promote and not own.is_under_its_own_rule:
        yield _ANOTHER_RULE
    if (
        gate.checked_metrics.isdisjoint((COVERAGE.name, MEAN_LOSS.name))
        and (coverage := _coverage(own.data)) < 1
    ):
        message = (
            f"The model gave a class to {coverage:.1%} of the rows, and its labels were checked on those "
            'alone. Put "coverage" in "min" too.'
        )
        yield DataWarning("gate_ignores_coverage", message)


def _doubtful_bounds(gate: Gate) -> Iterator[DataWarning]:
    """Warn of each bound that only a good model could fail, such as a `max` of accuracy."""
    for field, metric, bound in gate.bounds:
        if field != (usual := "min" if metric.higher_is_better else "max"):
            fault = f'a good model is held to a "{usual}"'
            yield DataWarning(
                "doubtful_bound", f'The gate has a "{field}" of {bound:g} for {metric.name}, but {fault}.'
            )


def _coverage(data: EvaluationData) -> float:
    """Return the share of the rows that were given a class, and not an extra action."""
    chosen = data.experiment.actions(data.rule)
    assert chosen is not None
    return float(np.average(chosen < len(data.metadata.classes), weights=data.experiment.weights))


def gather_evidence(
    database: Database, gate: Gate, result: GateResult, own: ModelTest, table: Table, live_id: str | None
) -> PromotionEvidence:
    """Collect what `promotion.decide` needs: the gate's result, and how the live version treats its rows."""
    version, outcomes = own.model, own.data.outcomes
    log_posteriors = outcomes.log_posteriors
    assert log_posteriors is not None

    def against_live(label: str | None) -> ShareChange | None:
        """Compare the two versions' shares of rows given `label`, or if that is None, handed off."""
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


def promote_tested(
    connection: Connection, result: GateResult, model_id: str, evidence: PromotionEvidence
) -> tuple[GateResult, list[DataWarning]]:
    """Promote a model if `promotion.decide` allows. Return the updated result, and that function's warnings.

    This runs in the transaction that stores the evaluation, so that both happen or neither does.
    """
    try:
        _, verdict = promote_stored(connection, model_id, evidence)
    except NotFoundError:
        return result.model_copy(update={"not_promoted": "It was deleted meanwhile."}), []
    reasons = " ".join(each.message for each in verdict.obstacles)
    outcome = {
        "promoted": verdict.goes_live,
        "not_promoted": reasons or None,
        "held_back": verdict.held_back or None,
    }
    return result.model_copy(update=outcome), verdict.warnings if result.passed else []
