from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from prometheus_client import generate_latest

from oddsmith.service.db.database import connect
from oddsmith.service.telemetry import StoreGauges
from tests.service import serve
from tests.telemetry.exposition import samples

TEXTS = ["You have won a free prize, call now", "See you at lunch", "qqqq zzzz"]


def scrape(api, name):
    return samples(api.http.get("/metrics").text, name)


@pytest.mark.slow
def test_every_scrape_counts_every_process_and_both_protocols(tmp_path):
    with serve(f"sqlite:///{tmp_path}/oddsmith.db", "--demo", "--workers", "2", "--job-workers", "1") as api:
        api.http.headers["connection"] = "close"  # so that any process may take the next request

        def predict(text):
            return api.post("/models/spam-demo/predict", rows=[{"text": text}])["predictions"][0]

        with ThreadPoolExecutor(4) as threads:
            predictions = list(threads.map(predict, TEXTS * 20))
        tensor = {"name": "text", "shape": [60], "datatype": "BYTES", "data": TEXTS * 20}
        api.post("/v2/models/spam-demo/versions/1/infer", inputs=[tensor])
        api.http.get("/models/no-such-model")
        api.http.get("/no/such/route")

        labels = Counter((row["label"], "spam-demo") for row in predictions * 2)
        warned = Counter((w["code"], "spam-demo") for row in predictions * 2 for w in row.get("warnings", []))
        assert len(labels) == 2
        assert warned
        for _ in range(5):
            assert scrape(api, "oddsmith_predictions_total") == labels
        assert scrape(api, "oddsmith_row_warnings_total") == warned
        requests = scrape(api, "oddsmith_requests_total")
        assert requests["POST", "/models/{ref}/predict", "200"] == 60
        assert requests["GET", "/models/{ref}", "404"] == requests["GET", "(none)", "404"] == 1
        assert scrape(api, "oddsmith_request_duration_seconds_count")["POST", "/models/{ref}/predict"] == 60


def test_a_request_cannot_make_up_labels(api):
    model = api.post("/models", dataset="messages", target="label", algorithm="naive_bayes")
    loss = {actual: {"made-up": 0, actual: 1} for actual in model["classes"]}
    decision = {"rule": "min_loss", "actions": ["made-up"], "loss": loss, "default_loss": 1}
    reply = api.post(f"/models/{model['id']}/predict", rows=[{"text": "hi"}], decision=decision)
    assert reply["predictions"][0]["label"] == "made-up"
    assert scrape(api, "oddsmith_predictions_total")["(other)", model["id"]] == 1


def test_the_queue_is_read_from_the_store(database_url):
    with serve(database_url, "--job-workers", "0") as api:
        jobs = [api.http.post("/datasets?wait=0", content=b"x\n1\n").json() for _ in range(3)]
        api.post(f"/jobs/{jobs[0]['id']}/cancel")
        assert scrape(api, "oddsmith_queue_depth") == {(): 2}
        assert 0 < scrape(api, "oddsmith_queue_age_seconds")[()] < 600
        stored = scrape(api, "oddsmith_jobs")
        assert (stored["queued",], stored["cancelled",], stored["failed",]) == (2, 1, 0)
        assert scrape(api, "oddsmith_database_up") == {(): 1}


def test_a_lost_database_is_a_metric_and_not_an_error(tmp_path):
    text = generate_latest(StoreGauges(connect(f"sqlite:///{tmp_path}/no/such.db"))).decode()
    assert samples(text, "oddsmith_database_up") == {(): 0}
    assert samples(text, "oddsmith_queue_depth") == {}
