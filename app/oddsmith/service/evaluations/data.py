"""`EvaluationData` holds an evaluation's predictions, with the class names and rule that explain them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from pydantic import with_config

from oddsmith.classifier.recipe import rules
from oddsmith.classifier.recipe.rules import Decision, MinConfidenceRule, ThresholdRule, invalid_decision
from oddsmith.classifier.validation.held_out import ValidationResult
from oddsmith.engine.decisions import Rule
from oddsmith.engine.metrics.comparison import ComparedSystem
from oddsmith.engine.metrics.experiment import Experiment, Outcomes, SplitDesign
from oddsmith.errors import InvalidInputError, quoted


@with_config(extra="forbid")
@dataclass(frozen=True)
class EvaluationMetadata:
    """EvaluationMetadata holds an evaluation's classes, rule and columns. Its field names are stored."""

    target: str
    classes: tuple[str, ...]
    positive: int | None
    decision: Decision | None
    unseen_labels: tuple[str, ...] = ()
    design: SplitDesign = SplitDesign.EXCHANGEABLE
    predicted_column: str | None = None
    score_column: str | None = None
    probability_columns: str | dict[str, str] | None = None
    group_column: str | None = None
    weight_column: str | None = None
    """`weight_column` is set only if that column weights the metrics."""
    allows_weights: bool | None = None
    """`allows_weights` is the request's `weighted`, or None if an earlier release made the evaluation."""
    can_rank: bool = True

    @property
    def labels(self) -> list[str]:
        """Return every actual label: the classes, and then the labels that the model never saw."""
        return [*self.classes, *self.unseen_labels]

    @property
    def actions(self) -> list[str]:
        """Return all that a row can be given: the classes, and then extra actions such as "review"."""
        return rules.action_names(self.decision, self.classes)


@dataclass(frozen=True)
class EvaluationData:
    """EvaluationData holds held-out predictions and their metadata, from which any metric is computed."""

    metadata: EvaluationMetadata
    outcomes: Outcomes

    @cached_property
    def experiment(self) -> Experiment:
        metadata = self.metadata
        classes, labels = len(metadata.classes), len(metadata.labels)
        return Experiment(
            self.outcomes, classes, labels, metadata.positive, metadata.design, metadata.can_rank
        )

    @cached_property
    def rule(self) -> Rule:
        """Return the decision rule in the engine's form, or refuse one that these predictions do not fit."""
        metadata = self.metadata
        decision, classes, positive = metadata.decision, metadata.classes, metadata.positive
        if isinstance(decision, MinConfidenceRule):
            self.require_posteriors('The rule "min_confidence"')
        if self.outcomes.log_posteriors is not None or not isinstance(decision, ThresholdRule):
            return rules.bind(decision, classes, positive, self.outcomes.log_priors is not None)
        if self.outcomes.score is None:
            raise invalid_decision('The rule "threshold" cuts a score. Evaluate with a "score" column.')
        if decision.threshold is None:
            raise invalid_decision(
                'Another system\'s score has no "log_odds". Give "threshold", on its scale.'
            )
        return rules.bind_threshold(decision, classes, positive)

    @cached_property
    def system(self) -> ComparedSystem:
        return ComparedSystem(self.experiment, self.rule)

    def with_decision(self, decision: Decision) -> Self:
        """Return the same predictions under another decision rule."""
        metadata = replace(self.metadata, decision=decision)
        predicted = self.outcomes.predicted
        if self.outcomes.log_posteriors is not None:
            return replace(self, metadata=metadata, outcomes=replace(self.outcomes, predicted=None))
        if predicted is None or isinstance(decision, ThresholdRule | MinConfidenceRule):
            return replace(self, metadata=metadata)
        # Another system's labels are kept, so the new rule must have every extra action that they use.
        places = np.zeros(len(self.metadata.actions), int)
        for taken in np.flatnonzero(np.bincount(predicted)).tolist():
            action = self.metadata.actions[taken]
            if (place := rules.find_label(action, metadata.actions)) is None:
                raise invalid_decision(
                    f'Some rows were given {quoted(action)}. Send a "min_loss" rule that has it in "actions".'
                )
            places[taken] = place
        outcomes = replace(self.outcomes, predicted=places[predicted])
        return replace(self, metadata=metadata, outcomes=outcomes)

    def require_scores(self, wanted: str) -> None:
        if not self.experiment.has_scores:
            raise InvalidInputError(
                "no_scores",
                f'This evaluation has only labels, and {wanted} needs scores. Evaluate a "score" column.',
            )

    def require_posteriors(self, wanted: str) -> None:
        if self.outcomes.log_posteriors is None:
            raise InvalidInputError(
                "no_posteriors",
                f"{wanted} needs posteriors, and another system's score may be on any scale. If it gives "
                'probabilities, evaluate them as "probability".',
            )

    def require_positive(self, wanted: str, advice: str) -> int:
        """Return the positive class's index. Without two classes, raise an error that names `wanted`."""
        if self.metadata.positive is None:
            count = len(self.metadata.classes)
            detail = f"{wanted} needs two classes, and this evaluation has {count}. {advice}"
            raise InvalidInputError("not_two_classes", detail)
        return self.metadata.positive


def metadata_of(
    result: ValidationResult,
    decision: Decision | None,
    design: SplitDesign = SplitDesign.EXCHANGEABLE,
    *,
    weighted: bool,
) -> EvaluationMetadata:
    positive = None if result.positive_class is None else result.classes.index(result.positive_class)
    return EvaluationMetadata(
        result.target,
        tuple(result.classes),
        positive,
        decision,
        tuple(result.unseen_labels),
        design,
        weight_column=result.weight_column,
        allows_weights=weighted,
        can_rank=result.can_rank,
    )


def no_labels_error(wanted: str) -> InvalidInputError:
    return InvalidInputError(
        "no_labels", f'A score alone gives no labels, which {wanted} needs. Give a "threshold" on its scale.'
    )
