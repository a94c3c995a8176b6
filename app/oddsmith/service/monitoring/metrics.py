"""Counts requests and predictions, in a bounded number of series whatever clients send."""

import collections
from collections.abc import Collection, Iterator, Mapping, Sequence
from http import HTTPMethod
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple, Self

from prometheus_client import CollectorRegistry, Counter, Histogram, Metric, disable_created_metrics
from prometheus_client.multiprocess import MultiProcessCollector

BUCKETS = (0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 30.0)
MAX_MODEL_SERIES = 2000
MAX_LABEL_LENGTH = 100
OTHER = "(other)"


class PredictionCounts(NamedTuple):
    """How many of a reply's rows got each label, and each warning."""

    labels: Mapping[str, int]
    warnings: Mapping[str, int]

    @classmethod
    def of(cls, predictions: Sequence[Mapping[str, Any]], only: Collection[str] | None = None) -> Self:
        """Labels beyond `only`, such as a request may make up, count as one."""
        if len(predictions) == 1 and only is None and "warnings" not in predictions[0]:
            return cls({predictions[0]["label"]: 1}, {})  # a Counter would cost more than the rest
        labels: Iterator[str] = map(itemgetter("label"), predictions)
        if only is not None:
            labels = (label if label in only else OTHER for label in labels)
        codes = (warning["code"] for row in predictions if "warnings" in row for warning in row["warnings"])
        return cls(collections.Counter(labels), collections.Counter(codes))


class ServiceMetrics:
    """One app's counters, as a Prometheus collector.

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
        # Looking a series up with `labels` takes longer than adding to it.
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
        # The folder knows nothing of a metric that no process has counted yet.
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
