"""Predictions on the wire."""

from pydantic import Field
from typing_extensions import TypeAliasType

from oddsmith.classifier.recipe.rules import Decision
from oddsmith.models.schemas import Cell, Row
from oddsmith.web.schemas import Name, Notice, Posteriors, Reply, RequestSchema, omitted_if_none

ExpectedLoss = TypeAliasType("ExpectedLoss", dict[str, float])


class PredictRequest(RequestSchema):
    rows: list[Row]
    """Each is column to cell. `null` is a missing cell."""
    decision: Decision | None = None
    """By default the model's own rule."""
    explain: int | None = Field(default=None, ge=0, le=10_000)
    """Explain each prediction by this many terms."""


class ScoreRequest(RequestSchema):
    dataset: str
    name: Name | None = None
    """For the new dataset."""
    decision: Decision | None = None
    """By default the model's own rule."""


class ScoreOrder(RequestSchema):
    ref: str
    request: ScoreRequest


class Contribution(Reply):
    feature: str
    value: Cell
    """The cell, or one word of it."""
    log_odds: float | None


class Explanation(Reply):
    """The log-odds before calibration. `baseline`, `contributions` and `rest` add up to it."""

    favoured: str = Field(alias="for")
    against: str
    log_odds: float | None
    baseline: float | None
    contributions: list[Contribution]
    rest: float | None
    log_evidence: float | None = omitted_if_none()
    """Naive Bayes: log p(row)."""


class Prediction(Reply):
    label: str
    posteriors: Posteriors
    expected_loss: ExpectedLoss | None = omitted_if_none()
    explanation: Explanation | None = omitted_if_none()
    warnings: list[Notice] | None = omitted_if_none()


class Predictions(Reply):
    model: str
    """The id of the one model that made them all."""
    predictions: list[Prediction]
    warnings: list[Notice]
