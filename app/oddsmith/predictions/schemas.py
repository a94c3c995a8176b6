"""Predictions on the wire."""

from pydantic import Field
from typing_extensions import TypeAliasType

from oddsmith.classifier.recipe.rules import Decision
from oddsmith.models.schemas import Cell, Row
from oddsmith.web.schemas import Name, Notice, Posteriors, Reply, RequestSchema, omitted_if_none

MAX_REASONS = 100

ExpectedLoss = TypeAliasType("ExpectedLoss", dict[str, float])


class PredictRequest(RequestSchema):
    rows: list[Row]
    """Each is column to cell. `null` is a missing cell."""
    decision: Decision | None = None
    """By default the model's own rule."""
    explain: int | None = Field(default=None, ge=0, le=10_000)
    """Explain each prediction by this many terms."""
    reasons: int | None = Field(default=None, ge=0, le=MAX_REASONS)
    """Give up to this many columns that speak for each label."""


class ScoreRequest(RequestSchema):
    dataset: str
    name: Name | None = None
    """For the new dataset."""
    decision: Decision | None = None
    """By default the model's own rule."""
    reasons: int | None = Field(default=None, ge=0, le=MAX_REASONS)
    """Add the columns `reason_1` and so on, which name the columns that speak most for each label."""


class ScoreOrder(RequestSchema):
    ref: str
    request: ScoreRequest


class Contribution(Reply):
    feature: str
    value: Cell
    """The cell, or one word of it."""
    partner: str | None = Field(default=None, alias="with", exclude_if=lambda name: name is None)
    """The second column of a pair."""
    with_value: Cell = omitted_if_none()
    log_odds: float | None


class Reason(Reply):
    """What a column adds to the label's log-odds against its best rival, before calibration."""

    feature: str
    value: Cell
    log_odds: float | None
    """Above 0. Null if it is infinite."""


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
    reasons: list[Reason] | None = omitted_if_none()
    warnings: list[Notice] | None = omitted_if_none()


class Predictions(Reply):
    model: str
    """The id of the one model that made them all."""
    predictions: list[Prediction]
    warnings: list[Notice]
