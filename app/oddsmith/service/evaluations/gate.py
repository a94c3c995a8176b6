"""This module checks a gate: bounds on a tested model's metrics, or a comparison with a rival model.

The rival is tested on the same rows. A comparison whose answer would mean nothing is refused.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from oddsmith.classifier.recipe.rules import find_label
from oddsmith.engine.metrics.catalogue import (
    BY_NAME,
    COVERAGE,
    LOG_LOSS,
    LOG_LOSS_OF_KNOWN_LABELS,
    MEAN_LOSS,
    POSITIVE_RATE_RATIO,
    RANKING_METRICS,
)
from oddsmith.engine.metrics.comparison import ComparedSystem, compare
from oddsmith.engine.metrics.intervals import Estimate
from oddsmith.errors import DataWarning, InvalidInputError, listed, quoted
from oddsmith.service.db.catalog import MODELS
from oddsmith.service.db.database import Database
from oddsmith.service.evaluations.comparison import require_paired
from oddsmith.service.evaluations.data import EvaluationData
from oddsmith.service.evaluations.model_tests import ModelTest
from oddsmith.service.evaluations.requests import Gate
from oddsmith.service.evaluations.schemas import Disparity
from oddsmith.service.events.store import PLAIN_NAME
from oddsmith.service.models.schemas import GateCheck, GateResult
from oddsmith.service.models.versions import Version
from oddsmith.tabular.names import name_key
from oddsmith.tabular.values.numbers import number_label

_SIGNIFICANCE = 0.05

_RIVAL_KNEW_THE_TEXTS = DataWarning(
    "tested_on_unlabelled",
    "The model that the gate compares with learned many of the test texts as unlabelled rows, so the "
    "comparison leans its way. For an even one, test both on texts that neither has seen.",
)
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


def find_rival(database: Database, gate: Gate, model: Version) -> Version | None:
    """Return the model that the gate names as `against`, if any, or refuse one that cannot be compared."""
    if gate.against is None:
        return None
    rival = Version(MODELS.get(database, gate.against))
    if rival.id == model.id:
        raise InvalidInputError(
            "invalid_gate",
            f'"against" names {rival.reference}, which is the model under test, so the comparison cannot '
            "fail. Name an earlier version. To keep a new one from going live unchecked, train it with "
            '"promote": false.',
        )
    require_same_target(model, rival)
    return rival


def require_same_target(model: Version, rival: Version) -> None:
    if name_key(model.target) != name_key(rival.target):
        raise _not_comparable(
            f'"against" is {rival.reference}, whose target is {quoted(rival.target)}, and this model\'s is '
            f"{quoted(model.target)}. Compare models of one target."
        )


def check_gate(
    gate: Gate, disparities: Sequence[Disparity], own: ModelTest, rival: ModelTest | None = None
) -> GateResult:
    checks = list(_check_bounds(gate, own.data, disparities))
    if rival is not None:
        _require_fair(gate, own, rival)
        checks.append(_check_lost_labels(gate, own, rival) or _check_against(gate, own, rival))
    passed = all(each.passed for each in checks)
    return GateResult(passed=passed, promoted=False, checks=checks, against=rival and rival.model.id)


def _check_bounds(gate: Gate, data: EvaluationData, disparities: Sequence[Disparity]) -> Iterator[GateCheck]:
    for field, metric, bound in gate.bounds:
        name, is_least = metric.name, field == "min"
        is_ratio = metric is POSITIVE_RATE_RATIO
        estimates = _ratios(data, disparities) if is_ratio else {name: _estimate(data.system, name)}
        for subject, found in estimates.items():
            if found.value is None:
                passed, detail = False, f"{subject} is undefined for this model. {found.undefined}"
            else:
                passed = bool(
                    replace(metric, higher_is_better=is_least).is_at_least_as_good(found.value, bound)
                )
                words = "at least" if is_least else "at most"
                detail = f"{subject} is {found.value:.6g}, and must be {words} {number_label(bound)}."
            yield GateCheck(metric=name, passed=passed, detail=detail)


def _ratios(data: EvaluationData, disparities: Sequence[Disparity]) -> dict[str, Estimate]:
    """Return each column's ratio of positive rates, under words that an event may repeat in a chat."""
    name = POSITIVE_RATE_RATIO.name
    data.require_positive(f'The gate\'s "{name}"', "Bound another metric.")
    ratios = {}
    for place, each in enumerate(disparities, 1):
        column = f'"{each.column}"' if PLAIN_NAME.fullmatch(each.column) else f'column {place} of "by"'
        ratios[f"{name} for {column}"] = Estimate(
            each.positive_rate_ratio, undefined=POSITIVE_RATE_RATIO.undefined
        )
    return ratios


def _require_fair(gate: Gate, own: ModelTest, rival: ModelTest) -> None:
    """Refuse an unfair comparison of two models.

    It is unfair if their test rows differ, if the dataset lacks a column that only the rival uses, or if the
    gate compares mean losses under different costs.
    """
    require_paired(own.data, rival.data)
    name = rival.model.reference
    if lacking := [column for column in rival.absent_features if column not in own.absent_features]:
        raise _not_comparable(
            f"The dataset lacks {listed(lacking)}, which {name} uses, so it would lose unfairly. Add those "
            "columns. If they are no longer sent, add them empty."
        )
    if gate.metric == MEAN_LOSS.name and not own.data.system.has_the_costs_of(rival.data.system):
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
    detail = (  # events repeat this, so it names no class
        f"{gate.metric} would leave out {len(lost):,} of the classes that {rival.model.reference} knows, "
        'since this model never saw those. Train on rows of every class, or compare by "accuracy".'
    )
    return GateCheck(metric=gate.metric, passed=False, detail=detail)


def _on_one_scale(own: EvaluationData, rival: EvaluationData) -> tuple[ComparedSystem, ComparedSystem]:
    """Return both models' predictions with the tested model's groups, weights and positive class.

    If either model has no positive class, or the rival lacks the tested model's, then both models' metrics
    are averaged over their classes.
    """
    first, second, rows = own.metadata, rival.metadata, own.outcomes
    ours, positive = own.system, None
    if first.positive is not None and second.positive is not None:
        positive = find_label(first.classes[first.positive], second.classes)
    if positive is None and first.positive is not None:
        ours = ComparedSystem(replace(own.experiment, positive=None), own.rule)
    alike = replace(rival.outcomes, groups=rows.groups, weights=rows.weights, observations=rows.observations)
    return ours, ComparedSystem(replace(rival.experiment, outcomes=alike, positive=positive), rival.rule)


def _with_finite_losses(system: ComparedSystem, learned_rows: int) -> ComparedSystem:
    """Give a posterior of 1 / (n + 2) to each actual label that a model of n training rows ruled out.

    By Laplace's rule of succession, that is the chance of a label that n rows never had. Without it, one
    stray label would make any model that knows the label better than this one.
    """
    experiment, outcomes = system.experiment, system.experiment.outcomes
    assert outcomes.log_posteriors is not None
    rows = np.flatnonzero(np.isinf(system.row_terms(LOG_LOSS)))
    # A label that the model lacks has no row of posteriors, so it borrows the last class's.
    actual = np.minimum(outcomes.actual, experiment.classes - 1)
    log_posteriors = outcomes.log_posteriors.copy()
    log_posteriors[actual[rows], rows] = -np.log(learned_rows + 2)
    capped = replace(outcomes, actual=actual, log_posteriors=log_posteriors)
    return ComparedSystem(replace(experiment, outcomes=capped), system.rule)


def _check_against(gate: Gate, tested: ModelTest, against: ModelTest) -> GateCheck:
    name, metric, rival = gate.metric, BY_NAME[gate.metric], against.model.reference
    ours, theirs = _on_one_scale(tested.data, against.data)
    own, other = _estimate(ours, name), _estimate(theirs, name)
    if own.value is None:
        return _undefined(name, "this model", own)
    if other.value is None and metric is LOG_LOSS:
        theirs = _with_finite_losses(theirs, against.model.row_count)
        other, rival = _estimate(theirs, name), f"{rival} once its infinite losses are capped"
    if other.value is None:
        return _undefined(name, rival, other)
    passed = bool(metric.is_at_least_as_good(own.value, other.value))
    detail = f"{name} is {own.value:.6g}, against {other.value:.6g} for {rival}"
    if gate.require == "not_worse":
        return GateCheck(metric=name, passed=passed, detail=f"{detail}, and must be at least as good.")
    test = compare(ours, theirs)[name]
    if test.p_value is None:
        detail += f". No paired test is sound. {test.untested}"
        return GateCheck(metric=name, passed=False, detail=detail)
    passed &= test.p_value < _SIGNIFICANCE
    demand = "" if passed else f" It must be better, with p below {_SIGNIFICANCE}."
    return GateCheck(metric=name, passed=passed, detail=f"{detail}, with p = {test.p_value:.2g}.{demand}")


def _estimate(system: ComparedSystem, name: str) -> Estimate:
    metric = BY_NAME[name]
    if metric.otherwise is not None and not metric.applies(system.experiment):
        metric = metric.otherwise
    return system.estimates.get(metric.name, Estimate(None, undefined="It is for another number of classes."))


def _undefined(name: str, whose: str, found: Estimate) -> GateCheck:
    return GateCheck(metric=name, passed=False, detail=f"{name} is undefined for {whose}. {found.undefined}")


def _not_comparable(detail: str) -> InvalidInputError:
    return InvalidInputError("not_comparable", detail)


def gate_warnings(gate: Gate, own: ModelTest, rival: ModelTest | None = None) -> Iterator[DataWarning]:
    """Yield warnings that passing this gate may mean less than it seems."""
    for field, metric, bound in gate.bounds:  # a bound such as a `max` of accuracy stops only good models
        if field != (usual := "min" if metric.higher_is_better else "max"):
            fault = f'The gate has a "{field}" of {bound:g} for {metric.name}'
            yield DataWarning("doubtful_bound", f'{fault}, but a good model is held to a "{usual}".')
    if not own.training_rows_are_known:
        yield _TRAINING_ROWS_UNKNOWN
    if rival is not None and rival.was_trained_on_it:
        yield _RIVAL_KNEW_THE_ROWS
    elif rival is not None and any(each.code == _RIVAL_KNEW_THE_TEXTS.code for each in rival.warnings):
        yield _RIVAL_KNEW_THE_TEXTS
    if not gate.checks_labels:
        return
    if gate.promote and not own.is_under_its_own_rule:
        yield _ANOTHER_RULE
    ignores_coverage = gate.checked_metrics.isdisjoint((COVERAGE.name, MEAN_LOSS.name))
    if ignores_coverage and (coverage := _coverage(own.data)) < 1:
        message = (
            f"The model gave a class to {coverage:.1%} of the rows, and its labels were checked on those "
            'alone. Put "coverage" in "min" too.'
        )
        yield DataWarning("gate_ignores_coverage", message)


def _coverage(data: EvaluationData) -> float:
    """Return the share of the rows that were given a class, and not an extra action."""
    chosen = data.experiment.actions(data.rule)
    assert chosen is not None
    return float(np.average(chosen < len(data.metadata.classes), weights=data.experiment.weights))
