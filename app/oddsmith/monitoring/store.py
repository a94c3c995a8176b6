"""What the store says of jobs: the same at every replica, and true of workers that serve no requests."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

import sqlalchemy as sa
from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily

from oddsmith.db.database import UNAVAILABLE, Database
from oddsmith.db.tables import jobs
from oddsmith.jobs.schemas import JobStatus

_BY_STATUS = sa.select(jobs.c.status, sa.func.count()).group_by(jobs.c.status)
_OLDEST_QUEUED = sa.select(sa.func.min(jobs.c.created_at)).where(jobs.c.status == JobStatus.QUEUED)


@dataclass(frozen=True)
class StoreGauges:
    database: Database

    def collect(self) -> Iterator[Metric]:
        try:
            gauges = self._job_gauges()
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
