"""What a client sends to make or question an evaluation."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from oddsmith.classifier.recipe.recipe import Label, Recipe
from oddsmith.classifier.recipe.resampling import Resampling
from oddsmith.classifier.recipe.rules import Decision
from oddsmith.web.schemas import RequestSchema

MAX_TRAIN_SIZES = 50

Minimum = Annotated[float | None, Field(ge=-1, le=1)]
Goal = Literal[
    "accuracy", "balanced_accuracy", "sensitivity", "specificity", "ppv", "npv", "f1", "mcc", "kappa"
]
PredictionOrder = Literal["row", "worst"]


class CrossValidationRequest(Recipe):
    """A dataset, a recipe, and how to split the rows."""

    dataset: str
    resampling: Resampling | None = Field(None, description="By default 10 folds, or `forward` if `ordered`.")
    train_sizes: list[Annotated[int, Field(ge=2)]] | None = Field(
        None, max_length=MAX_TRAIN_SIZES, description="Numbers of training rows, for a learning curve."
    )


class TestSetRequest(RequestSchema):
    """A model, and labelled rows that it was not trained on."""

    model: str
    dataset: str
    decision: Decision | None = None
    """By default the model's own rule."""


class OutsidePredictionsRequest(RequestSchema):
    """A dataset that holds the actual classes beside another system's output."""

    dataset: str
    target: str
    predicted: str | None = None
    """The column of its labels."""
    score: str | None = None
    """The column of its scores, on any scale. Higher means positive."""
    positive_class: Label | None = None
    decision: Decision | None = None
    """A threshold on the score's own scale, or a loss matrix to price the labels."""

    @model_validator(mode="after")
    def _has_output(self) -> Self:
        if self.predicted is None and self.score is None:
            raise ValueError(
                'name the column of labels as "predicted", the column of scores as "score", or both'
            )
        return self


class DecideRequest(RequestSchema):
    decision: Decision


class ThresholdQuery(RequestSchema):
    """A query that may name a threshold."""

    threshold: float | None = None
    """Give the positive class where its posterior, or another system's score, is at least this."""
    log_odds: float | None = None
    """The same cut on the log-odds, which stay apart where posteriors round to 1."""

    @model_validator(mode="after")
    def _has_one_at_most(self) -> Self:
        if self.threshold is not None and self.log_odds is not None:
            raise ValueError('give "threshold" or "log_odds", and not both')
        return self


class OperatingGoal(RequestSchema):
    """A query that names a metric to maximise, and the least that others may be."""

    maximize: Goal = "balanced_accuracy"
    min_accuracy: Minimum = None
    min_balanced_accuracy: Minimum = None
    min_sensitivity: Minimum = None
    min_specificity: Minimum = None
    min_ppv: Minimum = None
    min_npv: Minimum = None
    min_f1: Minimum = None
    min_mcc: Minimum = None
    min_kappa: Minimum = None

    def minimums(self) -> dict[str, float]:
        given = self.model_dump(exclude={"maximize"}, exclude_none=True)
        return {name.removeprefix("min_"): minimum for name, minimum in given.items()}
