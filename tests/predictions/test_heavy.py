"""Requests that are too much work for the event loop."""

import json

import numpy as np
import orjson
import pytest
from pydantic import create_model
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB

from oddsmith.classifier.inference.predicting import Predictor
from oddsmith.classifier.inspection.generative import distributions
from oddsmith.service.inference_protocol import inference
from oddsmith.service.models.cache import LONGEST_HEADER_IN_A_THREAD
from oddsmith.service.models.served import Served
from oddsmith.service.predictions import service
from oddsmith.service.predictions.routes import NO_OPTIONS
from oddsmith.service.predictions.schemas import PredictOptions, PredictRequest
from oddsmith.service.web.offloading import LOOP_SECONDS, THREAD_SECONDS
from tests.classifier.tables import NB, train
from tests.telemetry.exposition import samples


def texts(classes, rows):
    words = np.random.default_rng(0).integers(500, size=(rows, 8))
    labels = [f"k{row % classes:03}" for row in range(rows)]
    return {"text": [" ".join(map("w{}".format, own)) for own in words], "y": labels}


def served(classes):
    return Served("mod_1", None, None, b"", Predictor(train(texts(classes, 1000), NB)))


def test_a_request_is_weighed_by_its_work_and_not_by_its_size():
    few, many = served(2), served(300)
    one, short = b'{"rows": [{"text": "w1"}]}', b'{"rows": [%b{}]' % (b'{"text": "w1"},' * 500)
    assert service.estimate(many, one, False, NO_OPTIONS) <= LOOP_SECONDS
    assert service.estimate(few, short + b"}", False, NO_OPTIONS) <= THREAD_SECONDS
    assert service.estimate(many, short + b"}", False, NO_OPTIONS) > THREAD_SECONDS
    for option in (b',"explain": 1}', b',"\\u0065xplain": 1}'):
        assert service.estimate(few, short + option, False, NO_OPTIONS) > THREAD_SECONDS
    assert service.estimate(many, b"text\r" + b"w\r" * 500, True, NO_OPTIONS) > THREAD_SECONDS
    assert service.estimate(few, b"text\r" + b"w\r" * 500, True, PredictOptions(explain=1)) > THREAD_SECONDS
    assert inference.estimate(many, b'{"inputs": [{"shape": [1], "data": ["w1"]}]}') <= LOOP_SECONDS
    assert inference.estimate(many, b'{"inputs": [{"shape": [500, 1]}]}' + bytes(500)) > THREAD_SECONDS


def spellings(name):
    """The name as it is, and with each of its characters escaped in turn."""
    return [name, *(f"{name[:at]}\\u{ord(name[at]):04x}{name[at + 1 :]}" for at in range(len(name)))]


@pytest.mark.parametrize("option", ["explain", "reasons", "decision", "samples_2"])
def test_a_costly_option_is_found_however_it_is_spelt_and_so_is_a_new_one(option):
    pattern = service.costly_option_pattern(
        create_model("Later", __base__=PredictRequest, samples_2=(int, 0))
    )
    for spelling in spellings(option):
        body = f'{{"rows": [], "{spelling}": 1}}'.encode()
        assert option in json.loads(body) and pattern.search(body)
    assert not pattern.search(b'{"rows": [{"text": "caf\\u00e9"}], "top": 1, "id_column": "text"}')


@pytest.mark.parametrize("option", PredictOptions.model_fields)
def test_an_option_weighs_the_same_in_the_query_as_in_the_body(option):
    model, value = served(2), {"id_column": "text", "on_error": "row"}.get(option, 1)
    body = json.dumps({"rows": [{"text": "w1"}] * 100, option: value}).encode()
    in_query = service.estimate(
        model, body.replace(option.encode(), b"_" * len(option)), False, PredictOptions(**{option: value})
    )
    assert in_query == service.estimate(model, body, False, NO_OPTIONS)


def test_a_worker_gives_the_answers_and_refusals_of_the_server_and_they_are_counted(api):
    table = texts(5, 100)
    api.post("/models", name="heavy", dataset=api.upload(table)["id"], target="y", algorithm=NB)
    rows = [{"text": text} for text in table["text"]]
    alone = [api.post("/models/heavy/predict", rows=[row], explain=2)["predictions"][0] for row in rows[:3]]
    assert api.post("/models/heavy/predict", rows=rows * 50, explain=2)["predictions"][:3] == alone
    assert "Row 5001" in api.refused("/models/heavy/predict", rows=[*rows * 50, 7])
    counted = samples(api.http.get("/metrics").text, "oddsmith_predictions_total")
    assert sum(count for (_, model), count in counted.items() if model == "heavy") == 5003


def test_a_large_update_of_a_large_model_is_checked_stored_once_and_served(api):
    word = "w" * 1000
    rows = [{"text": f"{word}{at} and more", "y": "ab"[at % 2]} for at in range(2500)]
    assert len(orjson.dumps(rows)) > LONGEST_HEADER_IN_A_THREAD
    api.post("/models", name="bulky", dataset=api.upload(rows[:4])["id"], target="y", algorithm=NB)
    assert 'Did you mean "forget"?' in api.refused("/models/bulky/update", learn=rows, forgett=[])
    once = {"json": {"learn": rows}, "headers": {"Idempotency-Key": "bulky"}}
    first, again = (api.finish(api.http.post("/models/bulky/update", **once)) for _ in range(2))
    assert (first["row_count"], again["id"]) == (2504, first["id"])
    answers = [api.post("/models/bulky/predict", rows=[{"text": row["text"]}]) for row in rows[-2:]]
    assert [answer["predictions"][0]["label"] for answer in answers] == ["a", "b"]


def test_telling_words_weigh_each_class_against_the_mixture_of_the_others():
    table = texts(7, 300)
    counter = CountVectorizer()
    peer = MultinomialNB().fit(counter.fit_transform(table["text"]), table["y"])
    chances, words = np.exp(peer.feature_log_prob_), counter.get_feature_names_out()
    (feature,) = distributions(train(table, NB), 10)["features"]
    for at, label in enumerate(peer.classes_):
        others = np.average(np.delete(chances, at, 0), 0, np.delete(peer.class_count_, at))
        ratios = dict(zip(words, np.log(chances[at] / others), strict=True))
        shown = {each["word"]: each["log_ratio"] for each in feature["classes"][label]["words"]}
        assert shown == pytest.approx({word: ratios[word] for word in shown})
        assert list(shown.values()) == pytest.approx(sorted(ratios.values(), reverse=True)[:10])
