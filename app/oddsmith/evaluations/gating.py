"""A gate: checks on a model's test results, and the promotion of one that passes them."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from sqlalchemy import Connection

from oddsmith.classifier.recipe.rules import find_label
from oddsmith.db.catalog import MODELS, Entry
from oddsmith.db.database import Database
from oddsmith.engine.metrics.catalogue import BY_NAME, LOG_LOSS, MEAN_LOSS, ROUNDING
from oddsmith.engine.metrics.comparison import ComparedSystem, compare
from oddsmith.engine.metrics.intervals import Estimate
from oddsmith.errors import InvalidInputError, NotFoundError, Notice, quoted
from oddsmith.evaluations.model_tests import Tested
from oddsmith.evaluations.pairing import require_paired
from oddsmith.evaluations.requests import Gate, TestSetOrder, TestSetRequest
from oddsmith.evaluations.schemas import GateCheck, GateResult
from oddsmith.models.succession import losses_by_promoting
from oddsmith.tabular.schema import normalise
from oddsmith.tabular.values.numbers import number_label

_SIGNIFICANCE = 0.05

_AGAINST_ITSELF = Notice(
    "gate_against_itself",
    'The model was compared with itself, since "against" means it. To keep a new version from going live '
    'unchecked, train it with "promote": false.',
)
_RIVAL_KNEW_THE_ROWS = Notice(
    "against_trained_on_this_data",
    "The model that it was compared with learned some of these rows, which flatters it. Test on others.",
)


@dataclass(frozen=True)
class Verdict:
    result: GateResult
    warnings: list[Notice]


def order(database: Database, request: TestSetRequest) -> TestSetOrder:
    """The live version is noted now, so that a gate which waits its turn does not undo a later rollback."""
    live = None
    if request.gate is not None and request.gate.promote:
        with database.read() as connection:
            if (name := MODELS.find(connection, request.model).name) is None:
                raise InvalidInputError(
                    "invalid_gate",
                    f'The model {quoted(request.model)} has no name to be live under. Leave out "promote".',
                )
            live = MODELS.resolve(connection, name)
    return TestSetOrder(**dict(request), live=live)


def find_rival(connection: Connection, gate: Gate, model: Entry) -> Entry | None:
    if gate.against is None:
        return None
    rival = MODELS.find(connection, gate.against)
    ours, theirs = model.summary["target"], rival.summary["target"]
    if normalise(ours) != normalise(theirs):
        raise InvalidInputError(
            "not_comparable",
            f'"against" names {quoted(gate.against)}, whose target is {quoted(theirs)}, and this model\'s is '
            f"{quoted(ours)}. Compare models of one target.",
        )
    return rival


def judge(gate: Gate, own: Tested, rival: Tested | None = None) -> Verdict:
    ours = ComparedSystem(own.data.experiment, own.data.rule)
    checks, warnings = list(_bounds(gate, ours)), []
    if rival is not None:
        checks.append(_comparison(gate, *_on_one_scale(ours, own, rival, gate), rival.model.reference))
        if rival.model.id == own.model.id:
            warnings.append(_AGAINST_ITSELF)
        elif rival.was_trained_on_it:
            warnings.append(_RIVAL_KNEW_THE_ROWS)
    passed, against = all(check.passed for check in checks), rival and rival.model.id
    return Verdict(GateResult(passed=passed, promoted=False, checks=checks, against=against), warnings)


def promote(connection: Connection, verdict: Verdict, own: Tested, expected_live: str) -> Verdict:
    """Within the transaction that stores the evaluation, so that there is both or neither."""
    reason = "It was deleted meanwhile."
    if not verdict.result.passed:
        reason = "It failed a check."
    elif own.was_trained_on_it:
        reason = "It learned some of the test rows, so its results are too good. Test it on others."
    else:
        with suppress(NotFoundError):
            model = MODELS.find_for_update(connection, own.model.id)
            assert model.name is not None
            assert model.version is not None
            live = MODELS.find(connection, model.name)
            if live.id in (expected_live, model.id):
                MODELS.promote(connection, model.name, model.version)
                warnings = [*verdict.warnings, *losses_by_promoting(live, model)]
                return Verdict(verdict.result.model_copy(update={"promoted": True}), warnings)
            reason = f"The live version changed meanwhile, to {live.reference}. Run the gate again."
    return replace(verdict, result=verdict.result.model_copy(update={"not_promoted": reason}))


def _bounds(gate: Gate, system: ComparedSystem) -> Iterator[GateCheck]:
    for bounds, sign, words in ((gate.min, 1, "at least"), (gate.max, -1, "at most")):
        for name, bound in (bounds or {}).items():
            found = _estimate(system, name)
            if found.value is None:
                yield _undefined(name, "this model", found)
                continue
            detail = f"{name} is {found.value:.6g}, and must be {words} {number_label(bound)}."
            yield GateCheck(metric=name, passed=sign * (found.value - bound) >= -ROUNDING, detail=detail)


def _on_one_scale(
    ours: ComparedSystem, own: Tested, rival: Tested, gate: Gate
) -> tuple[ComparedSystem, ComparedSystem]:
    """Both with this model's positive class, or else both averaged over their classes."""
    require_paired(own.data, rival.data)
    first, second = own.data.metadata, rival.data.metadata
    positive = None
    if first.positive is not None and second.positive is not None:
        positive = find_label(first.classes[first.positive], second.classes)
    if positive is None and first.positive is not None:
        ours = ComparedSystem(replace(ours.experiment, positive=None), ours.rule)
    theirs = ComparedSystem(replace(rival.data.experiment, positive=positive), rival.data.rule)
    if gate.metric == MEAN_LOSS.name and not ours.has_the_costs_of(theirs):
        raise InvalidInputError(
            "not_comparable",
            'The two models have different loss matrices, so their "mean_loss" is not on one scale. '
            'Give a "decision" for both.',
        )
    return ours, theirs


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
    if (p_value := compare(ours, theirs)[name].p_value) is None:
        detail += (
            ". No paired test is sound: the rows come in groups, the rules set different ones aside, or the "
            'difference never varies. Use "not_worse".'
        )
        return GateCheck(metric=name, passed=False, detail=detail)
    detail += f", with p = {p_value:.2g}. It must be better, with p below {_SIGNIFICANCE}."
    return GateCheck(metric=name, passed=passed and p_value < _SIGNIFICANCE, detail=detail)


def _estimate(system: ComparedSystem, name: str) -> Estimate:
    metric = BY_NAME[name]
    if metric.otherwise is not None and not metric.applies(system.experiment):
        metric = metric.otherwise
    reason = f"It does not apply to {system.experiment.classes} classes."
    return system.estimates.get(metric.name) or Estimate(None, undefined=reason)


def _undefined(name: str, whose: str, found: Estimate) -> GateCheck:
    return GateCheck(metric=name, passed=False, detail=f"{name} is undefined for {whose}. {found.undefined}")
