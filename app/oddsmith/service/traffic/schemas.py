"""Recordings, outcomes and traffic on the wire."""

from datetime import UTC, datetime
from typing import Annotated, Self

from pydantic import AfterValidator, Field, StrictBool, model_validator

from oddsmith.service.models.schemas import Row
from oddsmith.service.web.schemas import Name, Reply, RequestSchema, WarningReply, omitted_if_none

MAX_KEEP_DAYS = 36_500

Moment = Annotated[datetime, AfterValidator(lambda time: time if time.tzinfo else time.replace(tzinfo=UTC))]


class RecordingRequest(RequestSchema):
    id_column: str | None = Field(default=None, min_length=1, max_length=1000)
    """The cell by which outcomes will name a prediction. A row without it is given an id."""
    keep_days: float = Field(default=90, gt=0, le=MAX_KEEP_DAYS)
    """Older predictions and outcomes are erased."""


class Recording(Reply):
    """What is kept of a name's predictions."""

    name: str
    id_column: str | None
    keep_days: float
    row_count: int
    """The predictions that are stored."""
    outcome_count: int
    """The outcomes that are stored, counting those that later ones replace."""


class OutcomesRequest(RequestSchema):
    """What turned out true."""

    rows: list[Row]
    """Each has a prediction's `id`, and the true `label`."""


class OutcomesReceipt(Reply):
    received: int
    warnings: list[WarningReply] | None = omitted_if_none()


class TimeWindow(RequestSchema):
    start: Moment | None = Field(default=None, alias="from")
    """Only traffic from this date or time on. Without an offset it is in UTC."""
    before: Moment | None = None
    """Only traffic before this date or time."""

    @model_validator(mode="after")
    def _is_in_order(self) -> Self:
        if self.start and self.before and self.start >= self.before:
            raise ValueError('"from" must be earlier than "before"')
        return self


class TrafficRequest(TimeWindow):
    name: Name | None = None
    """For the new dataset."""
    labelled: StrictBool | None = None
    """Only the predictions that have an outcome, or with `false` only those that have none."""


class TrafficPayload(RequestSchema):
    model: str
    request: TrafficRequest
