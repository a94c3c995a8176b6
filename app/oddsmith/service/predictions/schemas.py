"""Predictions on the wire."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field
from typing_extensions import TypeAliasType

from oddsmith.classifier.recipe.rules import Decision
from oddsmith.classifier.task.label_types import LabelType
from oddsmith.service.models.schemas import Cell, Row
from oddsmith.service.web.schemas import Name, Posteriors, Reply, RequestSchema, WarningReply, omitted_if_none

MAX_REASONS = 100

ExpectedLoss = TypeAliasType("ExpectedLoss", dict[str, float])


def _checked_prefix(prefix: str) -> str:
    if not prefix.isprintable() or prefix.startswith(" "):
        raise ValueError("use printable characters, and start with no space")
    return prefix


class PredictOptions(RequestSchema):
    """What a query can say as well as a body."""

    explain: int | None = Field(default=None, ge=0, le=10_000)
    """Explain each prediction by this many terms."""
    reasons: int | None = Field(default=None, ge=0, le=MAX_REASONS)
    """Give up to this many columns that speak for each label."""
    top: int | None = Field(default=None, ge=1)
    """Give only this many posteriors, the likeliest first."""
    id_column: str | None = None
    """Give each prediction this cell of its row, as `id`."""
    on_error: Literal["request", "row"] = "request"
    """With `row`, a row that cannot be read gets an `error` in its place, and the rest are answered."""


class PredictRequest(PredictOptions):
    """A request to predict holds the rows, and any options."""

    rows: list[Row]
    """Each is column to cell. `null` is a missing cell."""
    decision: Decision | None = None
    """By default the model's own rule."""


class ScoreRequest(RequestSchema):
    dataset: str
    name: Name | None = None
    """For the new dataset."""
    decision: Decision | None = None
    """By default the model's own rule."""
    reasons: int | None = Field(default=None, ge=0, le=MAX_REASONS)
    """Add the columns `reason_1` and so on, which name the columns that speak most for each label."""
    top: int | None = Field(default=None, ge=1)
    """In place of every `p_CLASS`, add `class_1`, `probability_1` and so on, for this many classes."""
    prefix: Annotated[str, Field(max_length=100), AfterValidator(_checked_prefix)] = ""
    """Goes before the name of each column that is added, so that a scored dataset can be scored again."""


class Contribution(Reply):
    feature: str
    value: Cell
    """The cell, or one word of it."""
    partner: str | None = Field(default=None, alias="with", exclude_if=lambda name: name is None)
    """The second column of a pair."""
    with_value: Cell = omitted_if_none()
    vector: bool = Field(default=False, exclude_if=lambda vector: not vector)
    """It is that of the cell's whole vector, and `value` is null."""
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
    calibrated_log_odds: float | None = omitted_if_none()
    """Of a calibrated model: the log-odds that the posteriors show. Null if it is infinite."""
    log_evidence: float | None = omitted_if_none()
    """Naive Bayes: log p(row)."""


class Prediction(Reply):
    label: str
    posteriors: Posteriors
    expected_loss: ExpectedLoss | None = omitted_if_none()
    explanation: Explanation | None = omitted_if_none()
    reasons: list[Reason] | None = omitted_if_none()
    warnings: list[WarningReply] | None = omitted_if_none()
    id: Any = omitted_if_none()
    """The row's cell in `id_column`, as it was sent. Else, while the name is recorded, its id there."""


class RowError(Reply):
    code: str
    detail: str


class UnreadableRow(Reply):
    """It stands in a prediction's place, only under `"on_error": "row"`."""

    error: RowError
    id: Any = omitted_if_none()


class Predictions(Reply):
    model: str
    """The id of the one model that made them all."""
    predictions: list[Prediction | UnreadableRow]
    warnings: list[WarningReply]
    name: str | None = None
    version: int | None = None
    label_type: LabelType | None = None
    """The type that the target's cells had. A label is always sent as text."""
