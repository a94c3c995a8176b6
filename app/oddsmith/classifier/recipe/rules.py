"""A decision rule turns posteriors into labels. `bind` fits a request's rule to a model's classes."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from typing import Annotated, Literal, Self, TypeAlias

import numpy as np
from pydantic import Field, StringConstraints, model_validator
from typing_extensions import TypeAliasType

from oddsmith.classifier.options import Options, optional
from oddsmith.engine import decisions
from oddsmith.engine.decisions import Rule
from oddsmith.errors import InvalidInputError, listed, quoted
from oddsmith.tabular.names import find_name
from oddsmith.tabular.values.cells import canonical_label
from oddsmith.tabular.values.level_index import LevelIndex

# This is far above any real cost, and low enough that sums of squared costs stay finite.
MAX_COST = 1e100
MAX_EXTRA_ACTIONS = 100

Number: TypeAlias = Annotated[float, Field(strict=True)]
Cost: TypeAlias = Annotated[float, Field(strict=True, ge=-MAX_COST, le=MAX_COST)]
Costs = TypeAliasType("Costs", dict[str, Cost])
LossMatrix = TypeAliasType("LossMatrix", dict[str, Costs])
Action: TypeAlias = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=100, pattern=r"^[^\x00]*$")
]


class MaxPosteriorRule(Options):
    """This rule picks the most probable class. A tie goes to the first."""

    rule: Literal["max_posterior"] = "max_posterior"


class MaxLikelihoodRule(Options):
    """This rule picks the class under which Naive Bayes finds the row likeliest, whatever the priors."""

    rule: Literal["max_likelihood"] = "max_likelihood"


class ThresholdRule(Options):
    """This rule picks the positive one of two classes when its posterior or log-odds reaches a threshold."""

    rule: Literal["threshold"] = "threshold"
    threshold: Number | None = optional("This is a posterior, or a value of another system's score.")
    log_odds: Number | None = optional("Give this in place of `threshold` where posteriors round to 1.")

    @model_validator(mode="after")
    def _has_one_cut(self) -> Self:
        if (self.threshold is None) == (self.log_odds is None):
            raise ValueError('a threshold rule takes exactly one of "threshold" and "log_odds"')
        return self


class MinLossRule(Options):
    """This rule picks the action that has the least expected loss."""

    rule: Literal["min_loss"] = "min_loss"
    loss: LossMatrix = Field(description="This maps each actual class to the cost of each action.")
    default_loss: Cost | None = optional("Each wrong action that `loss` leaves out costs this much.")
    actions: list[Action] = Field(
        default=[],
        max_length=MAX_EXTRA_ACTIONS,
        exclude_if=lambda actions: not actions,
        description="These actions exist beside the classes, such as sending the case to review.",
    )


class MinConfidenceRule(Options):
    """This rule picks the likeliest class if its posterior reaches `confidence`, and else hands off."""

    rule: Literal["min_confidence"] = "min_confidence"
    confidence: Annotated[float, Field(strict=True, ge=0, le=1)]
    action: Action = Field(default="review", description="A row that is handed off gets this label.")


Decision: TypeAlias = Annotated[
    MaxPosteriorRule | MaxLikelihoodRule | ThresholdRule | MinLossRule | MinConfidenceRule,
    Field(discriminator="rule"),
]


def action_names(decision: Decision | None, classes: Sequence[str]) -> list[str]:
    if isinstance(decision, MinConfidenceRule):
        return [*classes, decision.action]
    return [*classes, *decision.actions] if isinstance(decision, MinLossRule) else list(classes)


def bind(
    decision: Decision | None, classes: Sequence[str], positive: int | None, has_likelihood: bool
) -> Rule:
    """Return the engine's rule for a model with these classes, or refuse one that does not suit them."""
    match decision:
        case None | MaxPosteriorRule():
            return decisions.MaxPosterior(len(classes))
        case MaxLikelihoodRule():
            if not has_likelihood:
                raise invalid_decision(
                    'The rule "max_likelihood" needs the likelihoods of a Naive Bayes model. '
                    'Use another rule, or train with the algorithm "naive_bayes".'
                )
            return decisions.MaxLikelihood(len(classes))
        case ThresholdRule():
            rule = bind_threshold(decision, classes, positive)
            if not rule.on_log_odds and not 0 <= rule.cut <= 1:
                raise invalid_decision(
                    f'"threshold" is {rule.cut}, but it is a posterior and must lie from 0 to 1. '
                    'For a cut on the log-odds, send "log_odds".'
                )
            return rule
        case MinLossRule():
            return _bind_loss(decision, classes)
        case MinConfidenceRule(confidence=confidence, action=action):
            if find_label(action, classes) is not None:
                raise invalid_decision(
                    f'The "action" for unsure rows is {quoted(action)}, which is also a class. Name another.'
                )
            return decisions.MinConfidence(len(classes) + 1, confidence)


def bind_threshold(
    decision: ThresholdRule, classes: Sequence[str], positive: int | None
) -> decisions.Threshold:
    """Bind a threshold without checking its range, since another system's scores may have any scale."""
    if positive is None:
        raise invalid_decision(
            f'The rule "threshold" needs two classes, and there are {len(classes)}: {listed(classes)}. '
            'Use "max_posterior", "min_confidence" or "min_loss".'
        )
    cut = decision.log_odds if decision.threshold is None else decision.threshold
    assert cut is not None
    return decisions.Threshold(len(classes), positive, cut, on_log_odds=decision.threshold is None)


def invalid_decision(detail: str) -> InvalidInputError:
    return InvalidInputError("invalid_decision", detail)


def _bind_loss(decision: MinLossRule, classes: Sequence[str]) -> Rule:
    actions = action_names(decision, classes)
    for index, action in enumerate(decision.actions, len(classes)):
        if find_label(action, actions[:index]) is not None:
            raise invalid_decision(
                f'"actions" has {quoted(action)}, which is already a class or an action. List only new ones.'
            )
    loss = np.full(
        (len(classes), len(actions)), np.nan if decision.default_loss is None else decision.default_loss
    )
    np.fill_diagonal(loss, 0)
    rows = _positions(decision.loss, classes, partial(find_label, labels=classes), '"loss"', "classes")
    find_action = cache(partial(find_label, labels=actions))  # Every row names them anew.
    for row, (actual, costs) in zip(rows, decision.loss.items(), strict=True):
        where = f'"loss" for the class {quoted(actual)}'
        columns = _positions(costs, actions, find_action, where, 'classes and "actions"')
        loss[row, columns] = list(costs.values())
    if np.isnan(loss).any():
        row, column = np.argwhere(np.isnan(loss))[0]
        raise invalid_decision(
            f'"loss" gives no cost for the action {quoted(actions[column])} when the class is '
            f'{quoted(classes[row])}. Add it, or set "default_loss".'
        )
    return decisions.MinLoss(len(actions), loss=loss, default_loss=decision.default_loss)


def _positions(
    keys: Iterable[str], names: Sequence[str], find: Callable[[str], int | None], where: str, what: str
) -> list[int]:
    found: dict[int, str] = {}
    for key in keys:
        position = find(key)
        if position is None:
            raise invalid_decision(f"{where} names {quoted(key)}. Use only the {what}: {listed(names)}.")
        if position in found:
            raise invalid_decision(
                f"{where} has one label twice: {listed([found[position], key])}. Drop either."
            )
        found[position] = key
    return list(found)


def find_label(wanted: str, labels: Sequence[str]) -> int | None:
    """Return the index of `wanted` among the labels, or None.

    Case and outer spaces do not matter. 1.0 finds 1, and 1 finds true or 01.
    """
    found = find_name(wanted, labels)
    if found is None and (numeral := canonical_label(wanted, ".", day_first=False)):
        found = find_name(numeral, labels)
    return LevelIndex(labels, case_sensitive=True).find(wanted) if found is None else labels.index(found)


def require_label(wanted: str, labels: Sequence[str], option: str) -> int:
    """Return the index of the label that a request's `option` names, or refuse an unknown one."""
    if (place := find_label(wanted, labels)) is None:
        detail = f'"{option}" is {quoted(wanted)}. Use one of {listed(labels)}.'
        raise InvalidInputError("unknown_class", detail)
    return place
