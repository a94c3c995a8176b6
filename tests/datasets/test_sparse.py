"""The `sparse` type, from a file to a prediction and back to a dataset."""

import io
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from pytest import approx
from scipy import sparse
from sklearn.datasets import dump_svmlight_file
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.naive_bayes import MultinomialNB

from tests.classifier.tables import LR, NB
from tests.datasets.asking import append, cells, rows, select, send
from tests.service import codes, problem

WIDTH = 1200
TYPES = {"types": "features:sparse"}


def sample(seed, count=200, width=WIDTH):
    """Return counts and labels. An even index favours the class 0, and an odd one the class 1."""
    random, labels = np.random.default_rng(seed), np.arange(count) % 2
    indices = random.choice(np.r_[0:20:2, width - 20 : width : 2], (count, 5))
    indices += np.where(random.random((count, 5)) < 0.75, labels[:, None], 1 - labels[:, None])
    entries = np.ones(indices.size), (np.arange(count).repeat(5), indices.ravel())
    return sparse.csr_matrix(entries, (count, WIDTH)), labels


def libsvm(counts, labels):
    dump_svmlight_file(counts, labels, file := io.BytesIO(), zero_based=False)
    return file.getvalue()


def as_rows(counts, labels):
    found = (dict(zip(map(str, row.indices + 1), row.data.tolist(), strict=True)) for row in counts)
    return [{"label": int(label), "features": cell} for label, cell in zip(labels, found, strict=True)]


def posteriors(api, model, sent):
    found = api.post(f"/models/{model['id']}/predict", rows=[{"features": row["features"]} for row in sent])
    return np.array([each["posteriors"]["1"] for each in found["predictions"]])


def peer(algorithm, counts, labels):
    """Fit scikit-learn to the indices that occur, and return its function from counts to p(1)."""
    used = np.unique(counts.indices)
    model = MultinomialNB() if algorithm == NB else LogisticRegression(solver="newton-cholesky", tol=1e-12)
    model.fit(counts[:, used], labels)
    return lambda new: model.predict_proba(new[:, used])[:, 1]


TRAINING, WIDE, NARROW = sample(0), sample(1, 40), sample(2, 40, width=40)
ROWS = as_rows(*TRAINING)


@pytest.fixture(scope="module")
def dataset(api):
    return api.upload(libsvm(*TRAINING))


@pytest.fixture(scope="module")
def models(api, dataset):
    return {
        each: api.post("/models", dataset=dataset["id"], target="label", algorithm=each) for each in (NB, LR)
    }


def test_a_wide_file_has_a_label_and_a_profiled_sparse_column(api, dataset):
    counts, _ = TRAINING
    assert dataset["columns"][1] == {
        "name": "features",
        "type": "sparse",
        "missing": 0,
        "distinct": len(np.unique(counts.toarray(), axis=0)),
        "names": len(np.unique(counts.indices)),
        "mean_entries": counts.nnz / 200,
        "negatives": 0,
    }
    assert rows(api, dataset) == ROWS


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_an_export_reads_back_the_same(api, form):
    odd = [{'=a,"b"\n\\é': 1e-300, "": -0.1, "NA": 2**53}, {}, None, {"Tea": 1, "tea": 2}]
    sent = [{"features": cell, "n": at} for at, cell in enumerate(odd)]
    file = api.http.get(f"/datasets/{api.upload(sent, **TYPES)['id']}/rows", params={"format": form}).content
    assert rows(api, api.upload(file, **TYPES)) == sent


def test_a_dataset_takes_rows_of_any_width_or_format_and_is_selected_from(api):
    grown, expected = api.upload(libsvm(*WIDE)), as_rows(*WIDE) + 4 * as_rows(*NARROW)
    grown = append(api, append(api, grown, libsvm(*NARROW)), as_rows(*NARROW))
    for undeclared in (libsvm(*NARROW), as_rows(*NARROW)):
        grown = append(api, grown, dataset=api.upload(undeclared)["id"])
    assert rows(api, grown) == expected
    assert grown["columns"] == api.upload(expected, **TYPES)["columns"]
    assert rows(api, select(api, grown, where={"label": {"eq": 1}})) == expected[1::2]


@pytest.mark.parametrize("algorithm", [NB, LR])
def test_predictions_scores_and_tests_agree_with_scikit_learn_at_any_width(api, models, algorithm):
    model, expected = models[algorithm], peer(algorithm, *TRAINING)
    for counts, labels in (WIDE, NARROW):
        tested = api.upload(libsvm(counts, labels))["id"]
        assert posteriors(api, model, as_rows(counts, labels)) == approx(expected(counts), abs=1e-6)
        scored = api.post(f"/models/{model['id']}/score", dataset=tested)
        assert cells(api, scored, "p_1") == approx(expected(counts), abs=1e-6)
        test = api.post("/evaluations/test", model=model["id"], dataset=tested)
        assert test["metrics"]["log_loss"]["value"] == approx(log_loss(labels, expected(counts)), abs=1e-6)


def test_a_dense_model_and_its_dataset_read_a_wide_file_as_they_would_a_dense_one(api):
    dense, wide = api.upload(libsvm(*WIDE), sparse=False), api.upload(libsvm(*TRAINING))
    recipe = {"target": "label", "algorithm": NB, "families": {"1": "multinomial", "1199": "multinomial"}}
    model = api.post("/models", dataset=dense["id"], features=["1", "1199"], **recipe)
    expected = MultinomialNB().fit(WIDE[0][:, [0, 1198]], WIDE[1]).predict_proba(TRAINING[0][:, [0, 1198]])
    scored = api.post(f"/models/{model['id']}/score", dataset=wide["id"])
    assert cells(api, scored, "p_1") == approx(expected[:, 1])
    grown = append(api, append(api, dense, b"1 1199:nan\n"), dataset=wide["id"])
    assert cells(api, grown, "1199")[40:] == [None, *TRAINING[0][:, 1198].toarray().ravel()]
    retraining = {"dataset": wide["id"], "add": [{"1": 1, "label": 0}]}
    assert "sparse=false" in api.refused(f"/models/{model['id']}/retrain", **retraining)


def test_a_column_that_a_table_lacks_is_not_taken_from_a_sparse_one(api):
    ages = api.upload({"age": [20, 30, 40, 50], "label": [0, 1, 0, 1]})
    model = api.post("/models", dataset=ages["id"], target="label", algorithm=NB)
    for other in (api.upload(libsvm(*WIDE)), api.upload(as_rows(*WIDE), **TYPES)):
        assert '"age"' in api.refused(f"/models/{model['id']}/score", dataset=other["id"])


def test_an_arff_file_fills_a_models_columns_only_if_it_has_one_of_their_names(api):
    attributes = "".join(f"@attribute w{at} numeric\n" for at in range(1001))
    wide = api.upload(f"@relation r\n{attributes}@attribute class {{a,b}}\n@data\n{{7 50}}\n{{8 1}}".encode())
    ages, words = (api.upload({name: [0, 1, 50, 51], "class": list("aabb")}) for name in ("age", "w7"))
    unrelated, related = (
        f"/models/{api.post('/models', dataset=each['id'], target='class', algorithm=NB)['id']}/score"
        for each in (ages, words)
    )
    assert cells(api, api.post(related, dataset=wide["id"]), "predicted_label") == ["b", "a"]
    assert '"age"' in api.refused(unrelated, dataset=wide["id"])
    assert cells(api, append(api, ages, dataset=wide["id"]), "age")[4:] == [None, None]


def test_a_dense_arff_dataset_is_not_appended_without_its_numbers(api):
    file = b"@relation r\n@attribute w real\n@attribute v real\n@attribute class {a,b}\n@data\n1,0,a\n0,2,b"
    parent = api.upload(file, sparse="true")
    refusal = api.http.post(f"/datasets/{parent['id']}/append", params={"dataset": api.upload(file)["id"]})
    assert "sparse=true" in problem(refusal)["detail"]
    assert cells(api, append(api, parent, file), "features") == [{"w": 1}, {"v": 2}] * 2


def test_objects_that_were_uploaded_as_columns_keep_their_names_exactly(api):
    sent = [{"features": {"tea": 1, "tea ": 2, "a\nb": 3}, "label": 0}, {"features": {"a b": 4}, "label": 1}]
    grown = append(api, api.upload(sent, **TYPES), dataset=api.upload(sent)["id"])
    assert rows(api, grown) == 2 * sent


def test_the_export_of_a_narrow_file_is_scored_by_a_sparse_model(api, models):
    file = api.http.get(f"/datasets/{api.upload(libsvm(*NARROW))['id']}/rows", params={"format": "csv"})
    scored = api.post(f"/models/{models[NB]['id']}/score", dataset=api.upload(file.content)["id"])
    assert cells(api, scored, "p_1") == approx(peer(NB, *TRAINING)(NARROW[0]))


def test_new_names_are_drift_although_they_leave_the_scores_alone(api, models):
    usual = as_rows(*sample(4, 300))
    novel = [row | {"features": row["features"] | {"new": 1}} for row in usual]
    for sent, has_drifted in ((usual, False), (novel, True)):
        check = api.post("/drift-checks", model=models[NB]["id"], dataset=api.upload(sent, **TYPES)["id"])
        assert [each["drifted"] for each in check["periods"][0]["features"]] == [has_drifted]


def test_a_cell_may_be_the_pairs_that_pandas_makes_of_a_map(api, models):
    sent = [row | {"features": list(row["features"].items())} for row in ROWS[:5]]
    assert rows(api, api.upload(sent, **TYPES)) == ROWS[:5]
    assert posteriors(api, models[NB], sent).tolist() == posteriors(api, models[NB], ROWS[:5]).tolist()
    twice = [{"features": [["1", 1], ["1", 2]]}]
    assert "repeated" in api.refused(f"/models/{models[NB]['id']}/predict", rows=twice)


def test_auto_learns_from_tiny_numbers_as_well_as_scikit_learn_does_from_whole_ones(api):
    tiny = api.upload(libsvm(TRAINING[0] / 1000, TRAINING[1]))
    model, (counts, labels) = api.post("/models", dataset=tiny["id"], target="label"), sample(5, 400)
    loss = log_loss(labels, posteriors(api, model, as_rows(counts / 1000, labels)))
    assert loss < 1.1 * log_loss(labels, peer(LR, *TRAINING)(counts))


def test_auto_takes_negative_numbers_and_naive_bayes_names_their_row(api, models):
    counts = TRAINING[0] / 4
    counts.data[counts.indptr[6]] = -0.5
    signed = api.upload(libsvm(counts, TRAINING[1]))["id"]
    assert api.post("/models", dataset=signed, target="label")["algorithm"] == LR
    model = api.post("/models", dataset=signed, target="label", algorithm=LR)
    sent, path = as_rows(counts, TRAINING[1]), f"/models/{models[NB]['id']}"
    assert posteriors(api, model, sent) == approx(peer(LR, counts, TRAINING[1])(counts), abs=1e-6)
    for detail in (
        api.refused("/models", dataset=signed, target="label", algorithm=NB),
        api.refused(f"{path}/score", dataset=signed),
        api.refused(f"{path}/update", learn=sent),
        api.refused(f"{path}/predict", rows=sent),
    ):
        assert 'Row 7, column "features": The value -0.5' in detail and "negative" in detail


@pytest.mark.parametrize("cell", [{"a": None}, {"a": "1"}, {"a": True}, '{"a": NaN}', '{"a": 1e999}', [1], 7])
def test_a_cell_that_is_not_of_finite_numbers_is_refused_with_its_row(api, dataset, models, cell):
    sent, path = [ROWS[0], {"label": 1, "features": cell}], f"/models/{models[NB]['id']}"
    for reply in (
        api.http.post("/datasets", params=TYPES, json=sent),
        send(api, dataset["id"], sent),
        api.http.post(f"{path}/update", json={"learn": sent}),
        api.http.post(f"{path}/predict", json={"rows": sent}),
    ):
        assert 'Row 2, column "features"' in problem(reply)["detail"]


def test_updates_at_once_add_up_to_one_training(api, dataset):
    api.post("/models", name="sparse-updates", dataset=dataset["id"], target="label", algorithm=NB)
    counts, labels = NARROW[0] / 2, NARROW[1]
    sent = as_rows(counts, labels)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda at: api.post("/models/sparse-updates/update", learn=sent[at::4]), range(4)))
    expected = peer(NB, sparse.vstack([TRAINING[0], counts], "csr"), np.r_[TRAINING[1], labels])
    assert posteriors(api, api.get("/models/sparse-updates"), sent) == approx(expected(counts))
    forgotten = api.post("/models/sparse-updates/update", forget=sent)
    assert posteriors(api, forgotten, sent) == approx(peer(NB, *TRAINING)(counts))


def test_an_explanation_credits_each_name_with_its_value_times_its_weight(api, models):
    path, cell = f"/models/{models[LR]['id']}", {"1": 2, "1200": -0.5, "new": 9}
    weights = {each["level"]: each["weight"] for each in api.get(f"{path}/coefficients")["items"]}
    (found,) = api.post(f"{path}/predict", rows=[{"features": cell}], explain=5)["predictions"]
    credited = {each["value"]: each["log_odds"] for each in found["explanation"]["contributions"]}
    assert credited == approx({"1": 2 * weights["1"], "1200": -0.5 * weights["1200"]})


def test_a_model_is_exported_as_json_and_not_as_sql_or_onnx(api, models):
    path = f"/models/{models[LR]['id']}/export"
    imported = api.finish(api.http.post("/models/import", content=api.http.get(path).content))
    assert posteriors(api, imported, ROWS).tolist() == posteriors(api, models[LR], ROWS).tolist()
    for query in ({"format": "onnx"}, {"format": "sql", "table": "rows"}):
        assert "sparse column" in problem(api.http.get(path, params=query))["detail"]


def test_pages_keep_names_as_text_and_a_card_withholds_a_rare_one(api):
    sent = [{"features": {"<b>tea" if at % 2 else "oil": 1}, "label": at % 2} for at in range(200)]
    sent[0]["features"]["private"] = 5000
    dataset = api.upload(sent, **TYPES)["id"]
    model = api.post("/models", dataset=dataset, target="label", algorithm=NB)["id"]
    paths = f"/ui/datasets/{dataset}", f"/ui/models/{model}", f"/models/{model}/card"
    *_, card = pages = [api.http.get(path).text for path in paths]
    assert all("tea" in page and "<b>tea" not in page for page in pages)
    assert "private" not in card


def test_traffic_is_recorded_checked_for_drift_and_learned(api):
    api.upload(libsvm(*TRAINING), name="sparse-life")
    api.post("/models", name="sparse-life", dataset="sparse-life", target="label", algorithm=LR)
    path = "/models/sparse-life"
    api.finish(api.http.put(f"{path}/recording", json={"id_column": "ref"}))
    api.finish(api.http.put(f"{path}/monitor", json={"retrain": "on_alarm"}))
    counts, labels = sample(3, 400, width=40)
    sent = as_rows(counts, labels)
    asked = [{"ref": at, "features": row["features"]} for at, row in enumerate(sent)]
    api.post(f"{path}/predict", rows=asked[:-1])
    api.post(f"{path}/predict", rows=[asked[-1] | {"features": json.dumps(asked[-1]["features"])}])
    api.post(f"{path}/outcomes", rows=[{"id": at, "label": row["label"]} for at, row in enumerate(sent)])
    assert cells(api, api.post(f"{path}/traffic"), "features") == [row["features"] for row in sent]
    check = api.post("/drift-checks", model="sparse-life")
    assert [each["drifted"] for each in check["periods"][0]["features"]] == [True]
    assert "no_known_words" in codes(check)
    assert {each["type"] for each in api.post(f"{path}/monitor/run")["items"]} == {"alarm", "promoted"}
    model = api.post(f"{path}/retrain", traffic={}, half_life=None)
    expected = peer(LR, sparse.vstack([TRAINING[0], counts], "csr"), np.r_[TRAINING[1], labels])
    assert posteriors(api, model, sent) == approx(expected(counts), abs=1e-6)
