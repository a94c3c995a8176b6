"""A monitor's run is one job of two steps: it checks the traffic, and then it may retrain behind the gate.

Each step stores all that it made, with its event, in one transaction. An attempt after a crash finds the
first step's event and goes on from there. The second step ends the job, so a run promotes at most once.
"""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Self

import sqlalchemy as sa
from sqlalchemy import Connection

from oddsmith.engine.progress import stage
from oddsmith.errors import ConflictError, OddsmithError
from oddsmith.service.db.catalog import DATASETS, MODELS, WriteConflictError
from oddsmith.service.db.recordings import SECONDS_A_DAY
from oddsmith.service.db.tables import Now
from oddsmith.service.drift.jobs import DriftCheckDraft, draft_check
from oddsmith.service.drift.schemas import DriftRequest
from oddsmith.service.events.store import EventType, add_event
from oddsmith.service.jobs.attempt import Attempt, JobKind
from oddsmith.service.models.store import load_classifier
from oddsmith.service.models.versions import Version
from oddsmith.service.monitor import leftovers, store, wording
from oddsmith.service.monitor.schemas import MonitorSettings
from oddsmith.service.monitor.store import StoredMonitor
from oddsmith.service.retraining.jobs import RetrainingDraft, draft_retraining
from oddsmith.service.retraining.schemas import RetrainRequest
from oddsmith.service.traffic.labelled import labelled_traffic
from oddsmith.service.traffic.schemas import TimeWindow
from oddsmith.service.web.schemas import RequestSchema

_SHARE_SPENT_CHECKING = 0.2
# A retraining is refused with these codes if it has too little to learn from.
_NOTHING_TO_LEARN = "no_rows", "too_few_outcomes", "partial_outcomes"


class RunPayload(RequestSchema):
    name: str

    @property
    def queue_key(self) -> str:
        """Return the queue in which the name's runs take turns."""
        return f"monitor {self.name}"


def _run(payload: RunPayload, attempt: Attempt) -> None:
    run, told = _Run.begin(attempt, payload.name)
    finding = told[0] if told else run.check()
    retraining = failure = None
    if run.settings.retrain == "always" or (run.settings.retrain, finding) == ("on_alarm", "alarm"):
        try:
            retraining = run.retrain()
        except OddsmithError as error:
            # The check's event has already said that rows, outcomes or the dataset are lacking.
            is_told = finding in ("no_traffic", "failed") and error.code in (*_NOTHING_TO_LEARN, "no_dataset")
            failure = None if is_told else wording.failed_retraining(run.live, error)
    run.finish(retraining, failure)


MONITOR = JobKind("monitor", _run, model="name")


@dataclass(frozen=True)
class _Run:
    """A _Run is one attempt at a monitor's run. `live` is the version that was live when the run began."""

    attempt: Attempt
    name: str
    settings: MonitorSettings
    live: Version
    now: float

    @classmethod
    def begin(cls, attempt: Attempt, name: str) -> tuple[Self, list[EventType]]:
        """Begin the run, or resume it. Also return the types of the events that it has written already."""
        job_id = attempt.lease.job_id
        with attempt.step(quiet=True) as connection:
            live = MODELS.find_for_update(connection, name)
            monitor = store.require_monitor(connection, name)
            if monitor.job_id != job_id:
                store.end_lost_run(connection, monitor)
                store.change_monitor(connection, name, job_id=job_id, live_id=live.id)
            elif monitor.live_id != live.id:
                live = MODELS.find(connection, monitor.live_id or "")
            settings, now = (
                MonitorSettings(**monitor.settings),
                connection.execute(sa.select(Now())).scalar_one(),
            )
            return cls(attempt, name, settings, Version(live), now), store.result_of_run(connection, job_id)

    def check(self) -> EventType:
        """Check the window's traffic, and store the check with its event. Return the event's type."""
        # Rows that the live version learned say nothing of it, and older ones may be of a world that is gone.
        window_start = self.now - self.settings.window_days * SECONDS_A_DAY
        start = max(window_start, self.live.trained_on.traffic_before or 0)
        span = wording.span(self.settings.window_days, since_learning=start > window_start)
        check = None
        try:
            window = TimeWindow.model_validate({"from": datetime.fromtimestamp(start, UTC)})
            check = self._drift_check(window)
            if (settled := self._settled_part(window, check)) is not None:
                rows, check = check.summary.periods[0].row_count, self._drift_check(settled)
                if check.summary.periods[0].row_count < rows:
                    span = f"whose outcomes have settled (of {rows:,} {span})"
            finding, text = wording.finding(self.live, check, span)
        except OddsmithError as error:
            finding, text = wording.failed_check(self.live, error, span)
        with self.attempt.step() as connection:
            monitor = self._monitor(connection)
            if check is not None:
                check.add(self.attempt, connection)
                is_news = finding == "alarm" and "alarm" not in monitor.last_result
                leftovers.replace_check(connection, monitor, None if is_news else check.id)
            self._tell(connection, finding, text, check and check.id)
        return finding

    def _drift_check(self, window: TimeWindow) -> DriftCheckDraft:
        request = DriftRequest(model=self.live.id, **window.model_dump(by_alias=True))
        return draft_check(self.attempt, request, stage(self.attempt.progress, 0, _SHARE_SPENT_CHECKING))

    def _settled_part(self, window: TimeWindow, check: DriftCheckDraft) -> TimeWindow | None:
        """Return the span of a window's settled rows, if partial outcomes leave its check in doubt."""
        (period,) = check.summary.periods
        if not period.partial_outcomes or period.drifted or period.worse_than_expected:
            return None
        classifier = load_classifier(self.attempt.database, self.live.id)
        return labelled_traffic(self.attempt, self.name, window, [classifier]).settled_span

    def retrain(self) -> RetrainingDraft:
        with self.attempt.database.read() as connection:
            monitor = store.require_monitor(connection, self.name)
            dataset = leftovers.unnamed_dataset(connection, monitor, self.live)
        request = RetrainRequest(dataset=dataset, traffic=TimeWindow(), gate=self.settings.gate)
        progress = stage(self.attempt.progress, _SHARE_SPENT_CHECKING, 1)
        return draft_retraining(self.attempt, self.live.id, request, progress, self.live.id)

    def finish(self, retraining: RetrainingDraft | None, failure: str | None) -> None:
        """Store the retraining, or the event that says why there is none, and end the run and its job."""
        job_id = self.attempt.lease.job_id
        with self.attempt.finishing(f"/models/{self.name}/monitor/runs/{job_id}") as connection:
            DATASETS.lock(connection)  # before the models' lock, as every retraining takes them
            monitor = self._monitor(connection)
            if retraining is not None:
                goes_live = retraining.add(connection)
                leftovers.replace_retraining(connection, monitor, None if goes_live else retraining.ids)
            elif failure is not None:
                self._tell(connection, "failed", failure)
            store.end_run(connection, self.name, job_id)

    def _monitor(self, connection: Connection) -> StoredMonitor:
        """Lock the monitor. Give up if it has been ended, and start again if its settings have changed."""
        MODELS.lock(connection)
        monitor = store.find_monitor(connection, self.name)
        if monitor is None or monitor.job_id != self.attempt.lease.job_id:
            raise ConflictError("not_monitored", f"The monitor of {self.name} was ended during this run.")
        if MonitorSettings(**monitor.settings) != self.settings:
            raise WriteConflictError
        return monitor

    def _tell(
        self, connection: Connection, event_type: EventType, text: str, check_id: str | None = None
    ) -> None:
        add_event(
            connection,
            self.name,
            event_type,
            text,
            version=self.live.number,
            drift_check=check_id,
            job_id=self.attempt.lease.job_id,
            is_routine=event_type == "healthy",
        )
