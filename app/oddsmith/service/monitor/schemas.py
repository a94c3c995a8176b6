"""The routes under /models/{name}/monitor take this request and give this reply."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from oddsmith.service.db.recordings import SECONDS_A_DAY
from oddsmith.service.events.store import EventType
from oddsmith.service.retraining.schemas import RetrainingGate
from oddsmith.service.traffic.schemas import MAX_KEEP_DAYS
from oddsmith.service.web.schemas import RequestSchema


class MonitorGate(RetrainingGate):
    """A monitor's gate compares a retrained version with the live one."""

    require: Literal["not_worse", "better"] = "better"
    """`better` needs the paired test to favour the new version at 95%."""


class MonitorSettings(RequestSchema):
    """A monitor checks a name's recorded traffic once a period, and may retrain it behind a gate."""

    every_seconds: float = Field(default=SECONDS_A_DAY, ge=1, le=MAX_KEEP_DAYS * SECONDS_A_DAY)
    window_days: float = Field(default=30, gt=0, le=MAX_KEEP_DAYS)
    """A run checks this many days of traffic. Make it well longer than outcomes take to come."""
    retrain: Literal["never", "on_alarm", "always"] = "never"
    """A retraining learns all the labelled traffic, whatever the window."""
    gate: MonitorGate = MonitorGate()
    """A retrained version goes live only if it passes this gate."""


class Monitor(MonitorSettings):
    """A monitor is shown as its settings, with the times of its last and next runs."""

    name: str
    next_run_at: datetime
    last_run_at: datetime | None
    """The last run ended at this time."""
    last_result: list[EventType]
    """`last_result` has the types of the last run's events, in the order that they happened."""
