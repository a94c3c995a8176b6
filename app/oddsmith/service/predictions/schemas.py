"""This module defines the requests and replies of /predict and /score."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field
from typing_extensions import TypeAliasType

from oddsmith.classifier.recipe.rules import Decision
from oddsmith.classifier.task.targets import LabelType
from oddsmith.service.models.schemas import Cell, Row
from oddsmith.service.web.schemas import Name, Posteriors, Reply, RequestSchema, WarningReply, omitted_if_none

MAX_REASONS = 100

ExpectedLoss = TypeAliasType("ExpectedLoss", dict[str, float])


def _checked_prefix(prefix: str) -> str:
    if not prefix.isprintable() or prefix.startswith(" "):
        raise ValueError("use printable characters, and start with no space")
    return prefix


class PredictOptions(RequestSchema):
    """A prediction's options may be given in the query or in a JSON body."""

    explain: int | None = Field(default=None, ge=0, le=10_000)
    """Explain each prediction by this many contributions."""
    reasons: int | None = Field(default=None, ge=0, le=MAX_REASONS)
    """Give up to this many columns that speak for each label."""
    top: int | None = Field(default=None, ge=1)
    """Give only this many posteriors, the likeliest first."""
    id_column: str | None = None
    """Give each prediction this cell of its row, as `id`."""
    on_error: Literal["request", "row"] = "request"
    """Choose `row` to give a row that cannot be read an `error` in its place, and have the rest answered."""
    record: bool = True
    """If `record` is false, these predictions are not recorded. Only a full key may ask for that."""


class PredictRequest(PredictOptions):
    """A request to predict holds the rows, and any options."""

    rows: list[Row]
    """Each row maps its columns to their cells. `null` is a missing value."""
    decision: Decision | None = None
    """This rule chooses the labels. By default it is the model's own."""


class ScoreRequest(RequestSchema):
    dataset: str
    name: Name | None = None
    """The new dataset gets this name."""
    decision: Decision | None = None
    """This rule chooses the labels. By default it is the model's own."""
    reasons: int | None = Field(default=None, ge=0, le=MAX_REASONS)
    """Add the columns `reason_1` and so on, which name the columns that speak most for each label."""
    top: int | None = Field(default=None, ge=1)
    """Add `class_1`, `probability_1` and so on for this many classes, in place of every `p_CLASS`."""
    prefix: Annotated[str, Field(max_length=100), AfterValidator(_checked_prefix)] = ""
    """Put this before the name of each column that is added, so that a scored dataset can be scored again."""


class Contribution(Reply):
    feature: str
    value: Cell
    """This is the cell, one word of it, or a date's weekday, hour or month."""
    partner: str | None = Field(default=None, alias="with", exclude_if=lambda name: name is None)
    """This is the second column, if the contribution is an interaction's."""
    with_value: Cell = omitted_if_none()
    vector: bool = Field(default=False, exclude_if=lambda vector: not vector)
    """This is true if the contribution is that of the cell's whole vector. `value` is then null."""
    log_odds: float | None


class Reason(Reply):
    """A reason says what a column adds to the label's log-odds against its best rival, before calibration."""

    feature: str
    value: Cell
    log_odds: float | None
    """The amount is above 0, or null if it is infinite."""


class Explanation(Reply):
    """An explanation splits the log-odds before calibration into `baseline`, `contributions` and `rest`."""

    favoured: str = Field(alias="for")
    against: str
    log_odds: float | None
    baseline: float | None
    contributions: list[Contribution]
    rest: float | None
    calibrated_log_odds: float | None = omitted_if_none()
    """A calibrated model also gives the log-odds that its posteriors show, or null if that is infinite."""
    log_evidence: float | None = omitted_if_none()
    """Naive Bayes also gives log p(row)."""


class Prediction(Reply):
    label: str
    posteriors: Posteriors
    expected_loss: ExpectedLoss | None = omitted_if_none()
    explanation: Explanation | None = omitted_if_none()
    reasons: list[Reason] | None = omitted_if_none()
    warnings: list[WarningReply] | None = omitted_if_none()
    id: Any = omitted_if_none()
    """This is the row's cell in `id_column`, as it was sent, or else its id in the name's recording."""


class RowError(Reply):
    code: str
    detail: str


class UnreadableRow(Reply):
    """An unreadable row stands in a prediction's place, only under `"on_error": "row"`."""

    error: RowError
    id: Any = omitted_if_none()


class Predictions(Reply):
    model: str
    """This is the id of the one model that made all the predictions."""
    predictions: list[Prediction | UnreadableRow]
    warnings: list[WarningReply]
    name: str | None = None
    version: int | None = None
    label_type: LabelType | None = None
    """This is the type that the target's cells had. A label is always sent as text."""
