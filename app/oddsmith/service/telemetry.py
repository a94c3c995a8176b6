"""This module serves /health and /metrics, and counts the requests and predictions that /metrics reports.

The number of Prometheus series stays bounded whatever clients send.
"""

import collections
import os
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from http import HTTPMethod
from operator import itemgetter
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import sqlalchemy as sa
from fastapi import Request
from fastapi.responses import PlainTextResponse
from prometheus_client import (
    CONTENT_TYPE_PLAIN_0_0_4,
    CollectorRegistry,
    Counter,
    Histogram,
    Metric,
    disable_created_metrics,
    generate_latest,
)
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector

from oddsmith.service.db.database import UNAVAILABLE, Database
from oddsmith.service.db.tables import drift_checks, jobs, monitors, names
from oddsmith.service.jobs.queue import JobStatus
from oddsmith.service.web.dependencies import Store
from oddsmith.service.web.routing import make_router
from oddsmith.service.web.schemas import Reply

BUCKETS = (0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 30.0)
MAX_MODEL_SERIES = 2000
MAX_LABEL_LENGTH = 100
OTHER = "(other)"
FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
SHARED_MEMORY = "/dev/shm"

router = make_router("", "service")


class Health(Reply):
    status: Literal["ok"]


@router.get("/health")
def check_health(database: Store) -> Health:
    """Check that the database answers."""
    with database.read() as connection:
        connection.execute(sa.select(1))
    return Health(status="ok")


@router.get("/metrics", response_class=PlainTextResponse)
def get_metrics(request: Request, database: Store) -> PlainTextResponse:
    """See requests, latency, predictions, the job queue, drift and monitors, as Prometheus text."""
    text = generate_latest(request.app.state.metrics) + generate_latest(StoreGauges(database))
    return PlainTextResponse(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)


class PredictionCounts(NamedTuple):
    """PredictionCounts says how many of a reply's rows got each label, and each warning code."""

    labels: Mapping[str, int]
    warnings: Mapping[str, int]

    @classmethod
    def of(cls, predictions: Sequence[Mapping[str, Any]], only: Collection[str] | None = None) -> Self:
        """Count a reply's rows. A label outside `only`, such as a made-up action, counts as "(other)"."""
        if len(predictions) == 1 and only is None and "warnings" not in predictions[0]:
            return cls({predictions[0]["label"]: 1}, {})  # building a Counter would take longer
        labels: Iterator[str] = map(itemgetter("label"), predictions)
        if only is not None:
            labels = (label if label in only else OTHER for label in labels)
        codes = (warning["code"] for row in predictions if "warnings" in row for warning in row["warnings"])
        return cls(collections.Counter(labels), collections.Counter(codes))


class ServiceMetrics:
    """ServiceMetrics holds one app's counters, and is a Prometheus collector.

    Given the folder of `multiprocess_mode`, it reports the sums over all the processes that count there.
    """

    def __init__(self, multiprocess_folder: Path | None = None) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]  # multiprocess mode has none
        self._multiprocess_folder = multiprocess_folder
        self._registry = CollectorRegistry()
        self._requests = self._counter("oddsmith_requests", "Requests answered.", "method", "route", "status")
        self._durations = Histogram(
            "oddsmith_request_duration_seconds",
            "Time until a reply begins.",
            ["method", "route"],
            buckets=BUCKETS,
            registry=self._registry,
        )
        self._predictions = self._counter("oddsmith_predictions", "Rows predicted.", "model", "label")
        self._warnings = self._counter("oddsmith_row_warnings", "Warnings on rows.", "model", "code")
        self._recorded = self._counter("oddsmith_recorded_rows", "Predictions that were stored.", "model")
        self._dropped = self._counter(
            "oddsmith_dropped_rows", "Predictions that a full buffer did not record.", "model"
        )
        # The series are cached, since looking one up with `labels` takes longer than adding to it.
        self._request_series: dict[tuple[str, str, int], tuple[Counter, Histogram]] = {}
        self._model_series: dict[tuple[Counter, str, str], Counter] = {}

    def count_request(self, method: str, route: str, status: int, seconds: float) -> None:
        series = self._request_series.get((method, route, status))
        count, duration = series or self._add_request_series(method, route, status)
        count.inc()
        duration.observe(seconds)

    def count_predictions(self, model: str, counts: PredictionCounts) -> None:
        for label, count in counts.labels.items():
            self._series_of_model(self._predictions, model, label).inc(count)
        for code, count in counts.warnings.items():
            self._series_of_model(self._warnings, model, code).inc(count)

    def count_recorded(self, model: str, rows: int) -> None:
        self._recorded.labels(model).inc(rows)
        self._dropped.labels(model)  # so that it starts at 0, and a first loss shows as a rise

    def count_dropped(self, model: str, rows: int) -> None:
        self._dropped.labels(model).inc(rows)

    def collect(self) -> Iterator[Metric]:
        totals: dict[str, Metric] = {}
        if self._multiprocess_folder is not None:
            collector: Any = MultiProcessCollector(None, self._multiprocess_folder)  # type: ignore[no-untyped-call]
            totals = {family.name: family for family in collector.collect()}
        # The folder lacks a metric that no process has counted yet, so that comes from our own registry.
        for family in self._registry.collect():
            yield totals.get(family.name, family)

    def _counter(self, name: str, documentation: str, *labels: str) -> Counter:
        return Counter(name, documentation, labels, registry=self._registry)

    def _add_request_series(self, method: str, route: str, status: int) -> tuple[Counter, Histogram]:
        if method not in HTTPMethod.__members__:
            method = OTHER
        series = self._requests.labels(method, route, status), self._durations.labels(method, route)
        self._request_series[method, route, status] = series
        return series

    def _series_of_model(self, counter: Counter, model: str, label: str) -> Counter:
        label = label[:MAX_LABEL_LENGTH]
        series = self._model_series.get((counter, model, label))
        if series is not None:
            return series
        if len(self._model_series) >= MAX_MODEL_SERIES:
            return counter.labels(OTHER, OTHER)
        series = self._model_series[counter, model, label] = counter.labels(model, label)
        return series


@contextmanager
def multiprocess_mode() -> Iterator[Path]:
    """Turn on prometheus-client's multiprocess mode for the processes that are started within the block.

    They count in the yielded folder, where the counts of a dead process remain.
    """
    # The library memory-maps sparse files, so adding a series on a full disk would kill the process.
    parent = SHARED_MEMORY if os.access(SHARED_MEMORY, os.W_OK) else None
    with tempfile.TemporaryDirectory(prefix="oddsmith-metrics-", dir=parent) as folder:
        os.environ[FOLDER_VARIABLE] = folder
        try:
            yield Path(folder)
        finally:
            del os.environ[FOLDER_VARIABLE]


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
_LAST_RUNS = (
    sa.select(monitors.c.name, monitors.c.last_run_at, monitors.c.last_result)
    .where(monitors.c.last_run_at.is_not(None))
    .order_by(monitors.c.last_run_at.desc())
    .limit(MAX_MODEL_SERIES)
)
# This maps each field of a drift check's `headline` to the name and help text of its gauge. The gauges report
# the newest check of each name's live version.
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
    """StoreGauges is a Prometheus collector of the gauges that are read from the database."""

    database: Database

    def collect(self) -> Iterator[Metric]:
        try:
            gauges = [*self._job_gauges(), *self._drift_gauges(), *self._monitor_gauges()]
        except UNAVAILABLE:
            gauges = []  # the other metrics must still be served during an outage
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

    def _monitor_gauges(self) -> list[Metric]:
        times = GaugeMetricFamily(
            "oddsmith_monitor_last_run_timestamp_seconds",
            "When a monitor's last run ended.",
            labels=["model"],
        )
        results = GaugeMetricFamily(
            "oddsmith_monitor_last_result",
            "1 for each type of event in that run.",
            labels=["model", "result"],
        )
        with self.database.read() as connection:
            for name, ended_at, types in connection.execute(_LAST_RUNS):
                times.add_metric([name], ended_at)
                for each in types:
                    results.add_metric([name, each], 1)
        return [times, results]
