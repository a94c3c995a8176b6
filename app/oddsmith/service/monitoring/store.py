"""What the store says of jobs and of drift, which is the same at every replica."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

import sqlalchemy as sa
from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily

from oddsmith.service.db.database import UNAVAILABLE, Database
from oddsmith.service.db.tables import drift_checks, jobs, names
from oddsmith.service.jobs.schemas import JobStatus
from oddsmith.service.monitoring.metrics import MAX_MODEL_SERIES

_BY_STATUS = sa.select(jobs.c.status, sa.func.count()).group_by(jobs.c.status)
_OLDEST_QUEUED = sa.select(sa.func.min(jobs.c.created_at)).where(jobs.c.status == JobStatus.QUEUED)

_earlier = drift_checks.alias()
_NEWEST_CHECK = sa.select(sa.func.max(_earlier.c.serial)).where(_earlier.c.model_id == names.c.live_id)
_CHECKS_OF_LIVE_MODELS = (
    sa.select(names.c.name, drift_checks.c.created_at, drift_checks.c.headline)
    .join_from(names, drift_checks, drift_checks.c.serial == _NEWEST_CHECK.correlate(names).scalar_subquery())
    .order_by(drift_checks.c.serial.desc())
    .limit(MAX_MODEL_SERIES)
)
# By the field of a check's headline: its gauge, and what that says of the live version's newest check.
_DRIFT_GAUGES = {
    "drifted": ("oddsmith_drifted", "1 if any period of the newest drift check drifted."),
    "latest_period_drifted": ("oddsmith_drifted_latest_period", "1 if its latest period did."),
    "worse_than_expected": ("oddsmith_drift_worse_than_expected", "1 if any period did worse than expected."),
    "score_psi": ("oddsmith_drift_score_psi", "The PSI of the scores in its latest period."),
    "expected_accuracy": ("oddsmith_drift_expected_accuracy", "What the posteriors imply in that period."),
    "accuracy": ("oddsmith_drift_accuracy", "The accuracy in its latest period that has labels."),
    "auc": ("oddsmith_drift_auc", "The AUC in its latest period that has labels."),
    "labelled_rows": ("oddsmith_drift_labelled_rows", "Its rows that have an outcome."),
    "unmatched_outcomes": ("oddsmith_drift_unmatched_outcomes", "Outcomes that matched no prediction."),
    "made_at": ("oddsmith_drift_check_timestamp_seconds", "When the check was made."),
}


@dataclass(frozen=True)
class StoreGauges:
    database: Database

    def collect(self) -> Iterator[Metric]:
        try:
            gauges = [*self._job_gauges(), *self._drift_gauges()]
        except UNAVAILABLE:
            gauges = []  # the other metrics are never wanted more than now
        yield GaugeMetricFamily("oddsmith_database_up", "1 if the database answers.", float(bool(gauges)))
        yield from gauges

    def _job_gauges(self) -> list[Metric]:
        with self.database.read() as connection:
            counts = dict(connection.execute(_BY_STATUS).all())
            oldest = connection.scalar(_OLDEST_QUEUED)
        stored = GaugeMetricFamily("oddsmith_jobs", "Jobs in the store.", labels=["status"])
        for status in JobStatus:
            stored.add_metric([status], counts.get(status, 0))
        age = 0 if oldest is None else max(0, (datetime.now(UTC) - oldest).total_seconds())
        return [
            GaugeMetricFamily("oddsmith_queue_depth", "Jobs that wait.", counts.get(JobStatus.QUEUED, 0)),
            GaugeMetricFamily("oddsmith_queue_age_seconds", "Age of the oldest job that waits.", age),
            stored,
        ]

    def _drift_gauges(self) -> list[Metric]:
        gauges = {
            field: GaugeMetricFamily(*named, labels=["model"]) for field, named in _DRIFT_GAUGES.items()
        }
        with self.database.read() as connection:
            for name, created_at, headline in connection.execute(_CHECKS_OF_LIVE_MODELS):
                for field, value in (headline | {"made_at": created_at.timestamp()}).items():
                    if value is not None and field in gauges:
                        gauges[field].add_metric([name], float(value))
        return list(gauges.values())
