"""This module defines the requests and replies of recordings, outcomes and traffic."""

from datetime import UTC, datetime
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, StrictBool, model_validator

from oddsmith.errors import listed
from oddsmith.service.models.schemas import Row
from oddsmith.service.web.schemas import Name, Reply, RequestSchema, WarningReply, omitted_if_none

MAX_KEEP_DAYS = 36_500
MAX_FURTHER_COLUMNS = 1000

ColumnName = Annotated[str, Field(min_length=1, max_length=1000)]
Moment = Annotated[datetime, AfterValidator(lambda time: time if time.tzinfo else time.replace(tzinfo=UTC))]


class RecordingRequest(RequestSchema):
    id_column: ColumnName | None = None
    """Outcomes will name a prediction by its row's cell in this column. A row without one is given an id."""
    keep_days: float = Field(default=90, gt=0, le=MAX_KEEP_DAYS)
    """Predictions and outcomes that are older than this are erased."""
    columns: list[ColumnName] = Field(default_factory=list, max_length=MAX_FURTHER_COLUMNS)
    """These further cells are kept too, for segments or for a next version's features."""
    types: dict[str, Literal["number", "category", "text", "date"]] = Field(default_factory=dict)
    """Give the type of each of `columns` that the model's dataset lacks."""

    @model_validator(mode="after")
    def _types_its_columns(self) -> Self:
        if others := [name for name in self.types if name not in self.columns]:
            raise ValueError(f'"types" names {listed(others)}, which "columns" lacks. Add that there')
        return self


class Recording(Reply):
    """A recording keeps a name's predictions, and their outcomes."""

    name: str
    id_column: str | None
    keep_days: float
    columns: list[str]
    row_count: int
    """This counts the predictions that are stored."""
    outcome_count: int
    """This counts the outcomes that are stored, including those that later ones replace."""


class OutcomesRequest(RequestSchema):
    """Outcomes give the true labels of earlier predictions."""

    rows: list[Row]
    """Each row has a prediction's `id`, and the true `label`."""


class OutcomesReceipt(Reply):
    received: int
    warnings: list[WarningReply] | None = omitted_if_none()


class TimeWindow(RequestSchema):
    start: Moment | None = Field(default=None, alias="from")
    """Take only the traffic from this date or time on. Without an offset it is in UTC."""
    before: Moment | None = None
    """Take only the traffic before this date or time."""

    @model_validator(mode="after")
    def _is_in_order(self) -> Self:
        if self.start and self.before and self.start >= self.before:
            raise ValueError('"from" must be earlier than "before"')
        return self


class TrafficRequest(TimeWindow):
    name: Name | None = None
    """The new dataset gets this name."""
    labelled: StrictBool | None = None
    """Take only the predictions that have an outcome, or with `false` only those that have none."""


class TrafficPayload(RequestSchema):
    """A TrafficPayload is the payload of the job that makes a dataset of a model name's traffic."""

    model: str
    request: TrafficRequest
