import pytest
from prometheus_client import generate_latest

from oddsmith.service.telemetry import MAX_LABEL_LENGTH, MAX_MODEL_SERIES, PredictionCounts, ServiceMetrics
from tests.telemetry.exposition import samples


def read(metrics, name):
    return samples(generate_latest(metrics).decode(), name)


def test_a_time_falls_in_the_first_bucket_that_holds_it():
    metrics = ServiceMetrics()
    for status, seconds in [(200, 0.001), (200, 0.0011), (404, 99)]:
        metrics.count_request("GET", "/jobs", status, seconds)
    buckets = {le: n for (le, _, _), n in read(metrics, "oddsmith_request_duration_seconds_bucket").items()}
    assert [buckets[le] for le in ("0.0005", "0.001", "0.0025", "30.0", "+Inf")] == [0, 1, 2, 2, 3]
    assert read(metrics, "oddsmith_request_duration_seconds_sum") == {
        ("GET", "/jobs"): pytest.approx(99.0021)
    }
    assert read(metrics, "oddsmith_requests_total") == {
        ("GET", "/jobs", "200"): 2,
        ("GET", "/jobs", "404"): 1,
    }


def test_two_apps_in_one_process_count_apart():
    one, other = ServiceMetrics(), ServiceMetrics()
    one.count_predictions("m", PredictionCounts.of([{"label": "a"}, {"label": "b"}]))
    other.count_predictions("m", PredictionCounts.of([{"label": "b"}]))
    assert read(one, "oddsmith_predictions_total") == {("a", "m"): 1, ("b", "m"): 1}
    assert read(other, "oddsmith_predictions_total") == {("b", "m"): 1}


@pytest.mark.parametrize("label", ['"} 1\nfake_total{a="', "back\\slash", "", "\u732b", "nul\0"])
def test_a_label_stays_text(label):
    metrics = ServiceMetrics()
    metrics.count_predictions("m", PredictionCounts.of([{"label": label}]))
    assert read(metrics, "oddsmith_predictions_total") == {(label, "m"): 1}


def test_series_and_their_labels_are_bounded():
    metrics, many = ServiceMetrics(), MAX_MODEL_SERIES + 50
    for at in range(many):
        metrics.count_predictions(f"{at:0128}", PredictionCounts.of([{"label": "\1" * 2 * MAX_LABEL_LENGTH}]))
    totals = {
        (each.labels["model"], each.labels["label"]): each.value for each in [*metrics.collect()][2].samples
    }
    assert (len(totals), sum(totals.values())) == (MAX_MODEL_SERIES + 1, many)
    assert totals["(other)", "(other)"] == 50
    assert max(len(label) for _, label in totals) == MAX_LABEL_LENGTH


def test_made_up_methods_are_one_series():
    metrics = ServiceMetrics()
    for method in ("PURGE", "BREW"):
        metrics.count_request(method, "/jobs", 405, 0)
    assert read(metrics, "oddsmith_requests_total") == {("(other)", "/jobs", "405"): 2}
