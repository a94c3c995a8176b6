"""Encoders through the API: the store, the cache of vectors, serving, and carrying a model away."""

import json
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import sqlalchemy as sa
from pytest import approx

import oddsmith
from oddsmith.embedding.encoder import SentenceEncoder
from oddsmith.errors import ConflictError
from oddsmith.service.datasets.storage import open_dataset
from oddsmith.service.db import tables
from oddsmith.service.db.database import connect
from oddsmith.service.encoders.store import StoredEncoders, install
from tests.conftest import empty_store
from tests.embedding.encoders import DIMENSIONS, REAL, tickets, tiny_encoder
from tests.service import COMMAND, codes, environment, eventually, problem, serve

LR = {"target": "y", "algorithm": "logistic_regression"}
ROWS = [{"text": "red blue"}, {"text": "dog two"}, {"text": None}]


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return tiny_encoder(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="module")
def reading(backend, tiny, tmp_path_factory):
    with (
        empty_store(backend, tmp_path_factory.mktemp("store")) as url,
        serve(url, "--job-workers", "1", encoders=tiny) as api,
    ):
        yield api


def trained(api, encoder, table=None, **recipe):
    dataset = api.upload(table or tickets(), types="text:text")
    return api.post("/models", dataset=dataset["id"], encoder=encoder, **LR | recipe)


def posteriors(api, model, rows=ROWS):
    predictions = api.post(f"/models/{model['id']}/predict", rows=rows)["predictions"]
    return np.array([list(each["posteriors"].values()) for each in predictions])


def count(database, table):
    with database.read() as connection:
        return connection.scalar(sa.select(sa.func.count()).select_from(table))


def test_encoders_are_listed_and_an_unknown_name_gets_the_known_ones(reading, tiny):
    (listed,) = reading.get("/encoders")["items"]
    assert listed | {"sha256": ""} == {
        "name": tiny,
        "dimensions": DIMENSIONS,
        "sha256": "",
        "max_tokens": 8,
        "default": True,
    }
    dataset = reading.upload(tickets())["id"]
    for path in ("/models", "/evaluations/cross-validation"):
        assert tiny in reading.refused(path, dataset=dataset, target="y", encoder="not/installed")
        assert "not known here" in reading.refused(path, dataset=dataset, target="y", default_encoder=tiny)


def test_without_the_setting_there_is_none(api):
    assert api.get("/encoders") == {"items": [], "total": 0}
    assert "--encoder" in api.refused("/models", dataset="messages", target="label", encoder=REAL)
    assert "none set" in api.refused("/models", dataset="messages", target="label", keep_words=False)


@pytest.mark.slow
def test_auto_tries_the_encoder_of_the_server_that_is_asked_wherever_the_job_runs(reading):
    recipe = {"dataset": reading.upload(tickets(seed=9))["id"], "target": "y"}
    with serve(reading.database_url, "--job-workers", "0") as plain:
        for api in (reading, plain):
            tried = api.post("/models", **recipe)["candidates"]
            assert any("encoder" in each["features"] for each in tried) == (api is reading)


def test_every_way_of_asking_gives_the_same_posteriors(reading, tiny, tmp_path):
    model, texts = trained(reading, tiny), tickets(40, seed=1)["text"]
    rows = [{"text": text} for text in texts]
    expected = posteriors(reading, model, rows)
    with ThreadPoolExecutor(16) as pool:
        assert np.array_equal(
            np.vstack(list(pool.map(lambda row: posteriors(reading, model, [row]), rows))), expected
        )
    # So many go to a request worker, which takes the encoder from the store.
    assert np.array_equal(posteriors(reading, model, rows * 50)[-40:], expected)
    tensor = {"name": "text", "shape": [40], "datatype": "BYTES", "data": texts}
    assert (
        reading.post(f"/v2/models/{model['id']}/infer", inputs=[tensor])["outputs"][1]["data"]
        == expected.ravel().tolist()
    )
    scored = reading.post(f"/models/{model['id']}/score", dataset=reading.upload(rows)["id"])
    assert [row["p_animal"] for row in reading.get(f"/datasets/{scored['id']}/rows")["items"]] == approx(
        expected[:, 0]
    )
    (tmp_path / "model.json").write_bytes(reading.http.get(f"/models/{model['id']}/export").content)
    local = oddsmith.load(tmp_path / "model.json", encoder=shutil.copytree(tiny, tmp_path / "copy"))
    assert [each["posteriors"]["animal"] for each in local.predict(rows)] == expected[:, 0].tolist()


@pytest.mark.parametrize("keep_words", [True, False])
def test_a_model_with_an_encoder_can_be_looked_into(reading, tiny, keep_words):
    model = trained(reading, tiny, keep_words=keep_words)["id"]
    terms = reading.get(f"/models/{model}/coefficients")["items"]
    assert [term["dimension"] for term in terms if "dimension" in term] == list(range(DIMENSIONS))
    (effect,) = reading.get(f"/models/{model}/effects")["items"]
    assert (effect["exact"], bool(effect["points"])) == (False, keep_words)
    assert reading.http.get(f"/models/{model}/effects?format=svg").is_success
    assert reading.http.get(f"/ui/models/{model}").is_success


def test_an_export_needs_the_very_same_encoder(reading, api, tiny, tmp_path):
    model = trained(reading, tiny)
    document = reading.http.get(f"/models/{model['id']}/export").content
    digest = reading.get("/encoders")["items"][0]["sha256"]
    assert json.loads(document)["model"]["terms"][-1]["encoder"]["sha256"] == digest
    imported = reading.finish(reading.http.post("/models/import", content=document))
    assert np.array_equal(posteriors(reading, imported), posteriors(reading, model))
    refusal = problem(api.http.post("/models/import", content=document))
    assert (
        refusal["code"] == "unknown_encoder"
        and digest in refusal["detail"]
        and "--encoder" in refusal["detail"]
    )
    (path := tmp_path / "model.json").write_bytes(document)
    with pytest.raises(ValueError, match="encoder="):
        oddsmith.load(path)
    with pytest.raises(ValueError, match=f"has the digest .* of the digest {digest}"):
        oddsmith.load(path, encoder=tiny_encoder(tmp_path / "other", seed=1))


@pytest.mark.slow
def test_a_model_keeps_its_encoder_when_the_folder_changes_or_goes(database_url, tmp_path):
    folder = tiny_encoder(tmp_path / "encoder")
    with serve(database_url, "--encoder", folder, "--job-workers", "1") as api:
        model = trained(api, folder, keep_words=False)
        expected = posteriors(api, model)
    install(connect(database_url), [tiny_encoder(tmp_path / "encoder", seed=1)])
    shutil.rmtree(folder)
    with serve(database_url, "--job-workers", "1") as api:
        assert len({each["sha256"] for each in api.get("/encoders")["items"]}) == 2
        assert np.array_equal(posteriors(api, model), expected)
        assert posteriors(api, api.post(f"/models/{model['id']}/retrain")) == approx(expected, abs=1e-6)
        assert posteriors(api, trained(api, folder, keep_words=False)) != approx(expected, abs=1e-6)
        chosen = api.post("/models", dataset=model["dataset"], target="y")
        assert not any("encoder" in each["features"] for each in chosen["candidates"])


def test_files_are_kept_once_whoever_brings_them_under_whatever_name(database, tmp_path):
    names = [tiny_encoder(tmp_path / name, seed=2) for name in "ab"]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: install(database, [name]), names * 2))
    assert sorted(each.name for each in StoredEncoders(database=database).known()) == names
    assert count(database, tables.content_parts) == 3


def test_a_damaged_copy_in_the_store_is_not_used(database, tmp_path):
    install(database, [tiny_encoder(tmp_path, seed=3)])
    with database.write() as connection:
        connection.execute(tables.content_parts.update().filter_by(section="graph").values(data=b"rot"))
    source = StoredEncoders(database=database)
    with pytest.raises(ConflictError, match="damaged"):
        source.load(*source.known())


@pytest.mark.slow
def test_the_command_says_why_a_folder_is_no_encoder(tmp_path):
    env = environment(f"sqlite:///{tmp_path}/oddsmith.db", encoders=tmp_path)
    done = subprocess.run([COMMAND, "worker"], env=env, capture_output=True, text=True, timeout=120)
    assert done.returncode == 1 and "is not a usable sentence encoder" in done.stderr.splitlines()[-1]


def test_each_text_is_encoded_once_and_forgotten_with_its_last_dataset(reading, tiny, monkeypatch):
    database, encoded, encode = connect(reading.database_url), [], SentenceEncoder.encode
    monkeypatch.setattr(
        SentenceEncoder,
        "encode",
        lambda self, texts, *more: encoded.extend(texts) or encode(self, texts, *more),
    )
    (encoder,), before = StoredEncoders(database=database).known(), count(database, tables.embeddings)

    def newly_encoded(ref):
        dataset = open_dataset(database, ref)
        encoded.clear()
        for chunk, first_row in enumerate(np.cumsum([0, *dataset.chunk_sizes[:-1]])):
            dataset.encoders(None, 1).encode(
                encoder, dataset.load(chunk, ["text"])["text"].to_pylist(), first_row
            )
        return sorted(encoded)

    first, new = tickets(seed=5), tickets(3, seed=6)
    reading.upload(first | {"id": list(range(60))}, name="cached", types="text:text")
    reading.post("/evaluations/cross-validation", dataset="cached", encoder=tiny, **LR)
    assert newly_encoded("cached") == [] and count(database, tables.embeddings) == before + 60
    body = json.dumps([{"id": at, "text": text, "y": "colour"} for at, text in enumerate(new["text"])])
    reading.finish(reading.http.post("/datasets/cached/append?key=id", content=body))
    assert newly_encoded("cached") == sorted(new["text"])
    half = reading.post("/datasets/cached/select", fraction=0.5)
    assert newly_encoded(half["id"]) == []
    assert reading.http.delete("/datasets/cached?all_versions=true").is_success
    assert count(database, tables.embeddings) == before + half["row_count"]
    assert reading.http.delete(f"/datasets/{half['id']}").is_success
    assert count(database, tables.embeddings) == before


def test_long_texts_draw_a_warning(reading, tiny):
    table = tickets(seed=7)
    assert "text_cut" not in codes(trained(reading, tiny, table))
    table["text"][:30] = [text + " one two three" for text in table["text"][:30]]
    model = trained(reading, tiny, table)
    (warning,) = (each for each in model["warnings"] if each["code"] == "text_cut")
    assert "first 8 tokens" in warning["message"] and "50%" in warning["message"]
    assert "text_cut" in codes(
        reading.post("/evaluations/cross-validation", dataset=model["dataset"], encoder=tiny, **LR)
    )
    assert "text_cut" in codes(reading.post("/evaluations/test", model=model["id"], dataset=model["dataset"]))
    rows = [{"text": text} for text in ("red " * 9, "unheard of red", " ")]
    found = reading.post(f"/models/{model['id']}/predict", rows=rows)["predictions"]
    assert list(map(codes, found)) == [{"text_cut"}, set(), {"no_known_words"}]


def test_a_text_of_unknown_tokens_draws_a_warning_from_the_cache_too(reading, tiny):
    model, table = trained(reading, tiny), {"text": ["unheard of", "red"], "y": ["animal", "colour"]}
    found = reading.post(f"/models/{model['id']}/predict", rows=[{"text": each} for each in table["text"]])
    assert list(map(codes, found["predictions"])) == [{"no_known_words"}, set()]
    dataset = reading.upload(table)["id"]
    for _ in range(2):
        assert "no_known_words" in codes(reading.post(f"/models/{model['id']}/score", dataset=dataset))


def test_a_model_keeps_the_settings_that_it_was_trained_with(reading, tiny, database_url, tmp_path):
    """The same graph and tokenizer are now read with a prefix and a greater length."""
    model = trained(reading, tiny, keep_words=False)
    rows, document = [*ROWS, {"text": "red " * 8 + "dog"}], reading.http.get(f"/models/{model['id']}/export")
    expected = posteriors(reading, model, rows)
    name = (
        tiny_encoder(tmp_path / "new", **{"tokenizer_config.json": {"model_max_length": 30}}) + "?prefix=cat:"
    )
    with serve(database_url, "--encoder", name, "--job-workers", "1") as api:
        imported = api.finish(api.http.post("/models/import?name=old", content=document.content))
        assert np.array_equal(posteriors(api, imported, rows), expected)
        assert [(each["name"], each["max_tokens"]) for each in api.get("/encoders")["items"]] == [(name, 30)]
        assert posteriors(api, trained(api, name, keep_words=False), rows) != approx(expected, abs=1e-6)
        again = api.post(
            f"/models/{imported['id']}/retrain", dataset=api.upload(tickets(), types="text:text")["id"]
        )
        assert posteriors(api, again, rows) == approx(expected, abs=1e-6)
    (path := tmp_path / "model.json").write_bytes(document.content)
    local = oddsmith.load(path, encoder=name).predict(rows)
    assert [each["posteriors"]["animal"] for each in local] == expected[:, 0].tolist()


@pytest.mark.slow
def test_encoding_shows_its_progress_and_can_be_cancelled(database_url):
    with serve(database_url, "--encoder", REAL, "--job-workers", "1") as api:
        dataset = api.upload(tickets(15_000), types="text:text")["id"]
        job = api.http.post("/models?wait=0", json={"dataset": dataset, "encoder": REAL, **LR}).json()["id"]
        eventually(lambda: 0.06 < api.get(f"/jobs/{job}")["progress"] < 0.4)
        api.post(f"/jobs/{job}/cancel")
        assert api.ended(job)["status"] == "cancelled"
        assert trained(api, REAL)["recipe"]["encoder"] == REAL


def test_no_test_row_is_learned_from_the_pool_in_silence(reading, tiny):
    """People label texts from the pile, which stay in the dataset as unlabelled rows too."""
    pile = tickets(120, seed=11)
    table = pile | {"y": pile["y"][:10] + [None] * 110}
    reading.upload(table, name="pile", types="text:text")
    recipe = {"encoder": tiny, "unlabelled": "learn", "features": ["text"], **LR}
    first = reading.post("/models", name="piled", dataset="pile", **recipe)
    assert (first["row_count"], first["recipe"]["calibration"], codes(first)) == (10, "temperature", set())
    later = [{"text": text, "y": label} for text, label in zip(*pile.values(), strict=True)][70:]
    tested = reading.post("/evaluations/test", model="piled", dataset=reading.upload(later)["id"])
    assert "tested_on_unlabelled" in codes(tested)

    gated = reading.post("/models/piled/retrain", add=later, gate={"require": "not_worse"})
    (evaluation,) = reading.get("/evaluations", model=gated["id"])["items"]
    assert "tested_on_unlabelled" in codes(reading.get(f"/evaluations/{evaluation['id']}"))
    # The gate holds out the newest fifth of the 50 new rows, and the pile's copies of those go with them.
    rest = {"text": pile["text"][:110] + pile["text"][70:110], "y": table["y"][:110] + pile["y"][70:110]}
    same = reading.post("/models", dataset=reading.upload(rest, types="text:text")["id"], **recipe)
    assert posteriors(reading, gated) == approx(posteriors(reading, same), abs=1e-6)
