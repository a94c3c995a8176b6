"""Whether a model passes a gate. A gate whose answer would mean nothing is refused."""

from collections.abc import Iterator
from dataclasses import replace

from sqlalchemy import Connection

from oddsmith.classifier.recipe.rules import find_label
from oddsmith.engine.metrics.catalogue import (
    BY_NAME,
    LOG_LOSS,
    LOG_LOSS_OF_KNOWN_LABELS,
    MEAN_LOSS,
    RANKING_METRICS,
)
from oddsmith.engine.metrics.comparison import ComparedSystem, compare
from oddsmith.engine.metrics.intervals import Estimate
from oddsmith.errors import InvalidInputError, listed, quoted
from oddsmith.service.db.catalog import MODELS, Entry
from oddsmith.service.evaluations.model_tests import Tested
from oddsmith.service.evaluations.pairing import require_paired
from oddsmith.service.evaluations.requests import Gate
from oddsmith.service.evaluations.schemas import GateCheck, GateResult
from oddsmith.service.models.versions import Version
from oddsmith.tabular.schema import name_key
from oddsmith.tabular.values.numbers import number_label

_SIGNIFICANCE = 0.05


def find_rival(connection: Connection, gate: Gate, model: Entry) -> Entry | None:
    if gate.against is None:
        return None
    rival = MODELS.find(connection, gate.against)
    if rival.id == model.id:
        raise InvalidInputError(
            "invalid_gate",
            f'"against" names {rival.reference}, which is the model under test, so the comparison cannot '
            "fail. Name an earlier version. To keep a new one from going live unchecked, train it with "
            '"promote": false.',
        )
    ours, theirs = (Version.of(each).target for each in (model, rival))
    if name_key(ours) != name_key(theirs):
        raise _not_comparable(
            f'"against" names {quoted(gate.against)}, whose target is {quoted(theirs)}, and this model\'s is '
            f"{quoted(ours)}. Compare models of one target."
        )
    return rival


def check(gate: Gate, own: Tested, rival: Tested | None = None) -> GateResult:
    ours = ComparedSystem(own.data.experiment, own.data.rule)
    checks = list(_bounds(gate, ours))
    if rival is not None:
        _require_fair(gate, own, rival)
        pair = _on_one_scale(ours, own, rival)
        checks.append(_lost_labels(gate, own, rival) or _comparison(gate, *pair, rival.model.reference))
    passed = all(each.passed for each in checks)
    return GateResult(passed=passed, promoted=False, checks=checks, against=rival and rival.model.id)


def _bounds(gate: Gate, system: ComparedSystem) -> Iterator[GateCheck]:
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


def _require_fair(gate: Gate, own: Tested, rival: Tested) -> None:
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


def _lost_labels(gate: Gate, own: Tested, rival: Tested) -> GateCheck | None:
    """Some metrics leave out the labels that a model never saw, and so would reward losing a hard class."""
    known = rival.data.metadata.classes
    lost = [label for label in own.data.metadata.unseen_labels if find_label(label, known) is not None]
    if not lost or BY_NAME[gate.metric] not in (*RANKING_METRICS, LOG_LOSS_OF_KNOWN_LABELS):
        return None
    detail = (
        f"{gate.metric} would leave out {listed(lost)}, which {rival.model.reference} knows and this model "
        'never saw. Train on rows of it, or compare by "accuracy".'
    )
    return GateCheck(metric=gate.metric, passed=False, detail=detail)


def _on_one_scale(ours: ComparedSystem, own: Tested, rival: Tested) -> tuple[ComparedSystem, ComparedSystem]:
    """Give both this model's groups, weights and positive class, or else average both over their classes."""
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


def _comparison(gate: Gate, ours: ComparedSystem, theirs: ComparedSystem, rival: str) -> GateCheck:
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
