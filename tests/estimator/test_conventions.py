"""The estimator keeps scikit-learn's conventions, and gives the textbook's answers."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pytest import approx
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.naive_bayes import CategoricalNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils.estimator_checks import check_estimator
from threadpoolctl import threadpool_info, threadpool_limits

import oddsmith
from oddsmith import sklearn as estimator
from oddsmith.classifier.recipe.recipe import Recipe
from oddsmith.embedding import encoder
from oddsmith.sklearn import OddsmithClassifier, OddsmithWarning
from tests.classifier.tables import LR, NB, mixed, records
from tests.embedding.encoders import tickets, tiny_encoder

pytestmark = pytest.mark.filterwarnings("ignore::oddsmith.sklearn.OddsmithWarning")

X = mixed(rows=90, classes=2)
Y = X.pop("y")
LINE = pd.DataFrame({"x": [0.5, 9.5, 1.5, 8.5] * 3})


@pytest.fixture(scope="module")
def fitted():
    return OddsmithClassifier(LR).fit(X, Y)


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", [NB, LR])
def test_scikit_learns_checks_pass(algorithm):
    check_estimator(OddsmithClassifier(algorithm), on_skip=None)


@pytest.mark.slow
def test_auto_fails_only_the_check_that_a_weight_is_a_repeat():
    """Its inner folds are drawn from the rows, so repeating and shuffling those may change its choice."""
    results = check_estimator(OddsmithClassifier(), on_skip=None, on_fail=None)
    failed = {each["check_name"] for each in results if each["status"] == "failed"}
    assert failed <= {f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")}


def test_the_parameters_are_the_recipes_fields():
    assert OddsmithClassifier().get_params().keys() == Recipe.model_fields.keys()


def test_weighted_categories_give_scikit_learns_naive_bayes():
    random = np.random.default_rng(0)
    cells, labels, weights = random.integers(3, size=(80, 4)), random.integers(3, size=80), random.random(80)
    ours = OddsmithClassifier(NB, number_family="categorical", alpha=np.int64(2))
    theirs = CategoricalNB(alpha=2).fit(cells, labels, weights)
    assert ours.fit(cells, labels, weights).predict_proba(cells) == approx(theirs.predict_proba(cells))
    assert ours.predict_log_proba(cells) == approx(theirs.predict_log_proba(cells))
    again = OddsmithClassifier(**ours.recipe_).fit(cells, labels, weights)
    assert again.predict_proba(cells) == approx(theirs.predict_proba(cells))


@pytest.mark.slow
def test_it_works_in_a_pipeline_a_search_and_other_processes():
    one_hot = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["kind"]), sparse_threshold=1)
    pipeline = make_pipeline(one_hot, OddsmithClassifier(LR))
    grid = {"oddsmithclassifier__l2": np.array([1, 10**6])}
    search = GridSearchCV(pipeline, grid, cv=3, scoring="neg_log_loss", error_score="raise").fit(X, Y)
    assert search.best_estimator_[-1].recipe_["l2"] == 1
    alone, together = (cross_val_score(OddsmithClassifier(LR), X, Y, n_jobs=jobs) for jobs in (1, 2))
    assert list(alone) == list(together) and alone.mean() > 0.6


def test_a_pickle_and_a_refit_of_the_chosen_recipe_predict_the_same(fitted):
    expected = fitted.predict_proba(X)
    assert (pickle.loads(pickle.dumps(fitted)).predict_proba(X) == expected).all()
    assert OddsmithClassifier(**fitted.recipe_).fit(X, Y).predict_proba(X) == approx(expected)
    assert pickle.loads(pickle.dumps(clone(fitted))).get_params() == fitted.get_params()


@pytest.mark.parametrize(
    "labels",
    [
        np.array([10, 2], np.int8),
        np.array([True, False]),
        np.array([3.0, -1.0]),
        np.array([2**62 + 1, 2**62]),
        np.array(["2", "10"]),
        np.array(["yes", "Yes"]),
        np.array(["NA", "?"]),
        np.array([" >50K", " <=50K"]),
        np.array([99, -999]),
        pd.array([1, 0], "Int64"),
        pd.array([True, False], "boolean"),
        pd.Categorical([7, 3], [7, 3]),
    ],
    ids=lambda labels: str(list(labels)),
)
def test_each_label_is_a_class_of_its_own_type(labels, tmp_path):
    y = labels[[0, 1] * 6]
    model = OddsmithClassifier(LR).fit(LINE, y)
    assert model.classes_.dtype == model.predict(LINE).dtype == np.asarray(y).dtype
    assert list(model.classes_) == sorted(labels)
    assert (
        list(model.predict(LINE)) == list(model.classes_[model.predict_proba(LINE).argmax(axis=1)]) == list(y)
    )
    model.export(tmp_path / "model.json")
    loaded = oddsmith.load(tmp_path / "model.json").predict(LINE).predicted_label
    assert list(map(str, loaded)) == [str(each).strip().removesuffix(".0") for each in y]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["a", None], "NaN or None"),
        (pd.array(["a", None], "string"), "NaN or None"),
        (["a", " a"], "read as one"),
        (["a", ""], "blank"),
        ([0.5, 1.5], "Unknown label type"),
    ],
)
def test_labels_that_are_no_classes_are_refused(labels, message):
    with pytest.raises(ValueError, match=message):
        OddsmithClassifier(LR).fit(LINE, pd.Series(labels).iloc[[0, 1] * 6])


def test_a_class_with_no_weight_keeps_its_column():
    labels = np.arange(12) % 3
    posteriors = OddsmithClassifier(LR).fit(LINE, labels, labels != 1).predict_proba(LINE)
    assert not posteriors[:, 1].any() and posteriors.sum(axis=1) == approx(1)


def test_predict_follows_the_rule_and_a_hand_off_scores_as_wrong():
    labels, rows = [0, 1] * 6, pd.DataFrame({"x": [0, 5, 10]})
    eager = OddsmithClassifier(LR, positive_class=0, decision={"rule": "threshold", "threshold": 0.001})
    assert list(eager.fit(LINE, labels).predict(rows)) == [0, 0, 0]
    costs = OddsmithClassifier(LR, decision={"rule": "min_loss", "loss": {0: {1: 1}, 1: {0: 2}}})
    assert list(costs.fit(LINE, labels).predict(rows)) == [0, 1, 1]
    careful = OddsmithClassifier(LR, decision={"rule": "min_confidence", "confidence": 0.6}).fit(LINE, labels)
    assert list(careful.predict(rows)) == [0, "review", 1]
    assert careful.score(rows, [0, 0, 1], [1, 2, 1]) == 1 / 2


def test_a_frames_columns_are_found_by_name_and_an_arrays_by_place(fitted):
    expected = fitted.predict_proba(X)
    others = X[X.columns[::-1]].assign(y=Y, extra=1j).rename(columns={"size": "Size"})
    assert (fitted.predict_proba(others) == expected).all()
    assert (fitted.predict_proba(pl.from_pandas(X).lazy()) == expected).all()
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        assert (fitted.predict_proba(X.to_numpy()) == expected).all()
    with pytest.raises(ValueError, match='lacks "size"'):
        fitted.predict(X.drop(columns="size"))
    with pytest.raises(ValueError, match='both "Size" and "SIZE"'):
        fitted.predict(others.assign(SIZE=0))


def test_arrays_lists_and_numbered_columns_are_read_as_the_frame_is():
    frame = X.fillna({"kind": "k1"})[["size", "kind", "visits"]]
    expected = approx(OddsmithClassifier(LR, exclude=["visits"]).fit(frame, Y).predict_proba(frame))
    for table in (frame.to_numpy(), frame.to_numpy().tolist()):
        assert OddsmithClassifier(LR, exclude=("x2",)).fit(table, Y).predict_proba(table) == expected
    numbered = frame.set_axis([5, 6, 7], axis=1)
    model = OddsmithClassifier(LR, features=numbered.columns[:2]).fit(numbered, Y)
    assert model.predict_proba(numbered[[6, 5]]) == expected


def test_the_index_is_no_feature():
    assert "y" not in OddsmithClassifier(LR).fit(X.set_index(Y), Y).recipe_["features"]


def test_features_keep_names_that_the_target_and_the_weights_would_have(fitted):
    frame = X.rename(columns={"size": "Y", "visits": "sample_weight"})
    model = OddsmithClassifier(LR).fit(frame, Y, np.ones(len(Y)))
    assert (model.recipe_["target"], model.recipe_["weight_column"]) == ("y_2", None)
    assert model.predict_proba(frame) == approx(fitted.predict_proba(X))
    named = OddsmithClassifier(LR, target="y").fit(X.assign(y=Y), Y)
    assert named.recipe_ == fitted.recipe_


def test_columns_of_weights_groups_and_times_are_not_needed_to_predict():
    weights = np.arange(len(Y)) % 4
    frame = X.assign(w=weights, shop=np.arange(len(Y)) // 3, day=pd.date_range("2024", periods=len(Y)))
    model = OddsmithClassifier(LR, weight_column="w", group_column="shop", time_column="day").fit(frame, Y)
    assert model.predict_proba(X) == approx(OddsmithClassifier(LR).fit(X, Y, weights).predict_proba(X))
    with pytest.raises(ValueError, match="Both sample_weight"):
        model.fit(frame, Y, weights)


def test_warnings_are_pythons_and_an_upload_option_answers_one():
    frame = X.assign(age=np.resize([-999, *range(20, 28)], len(Y)))
    with pytest.warns(OddsmithWarning, match='not_missing="-999"') as raised:
        model = OddsmithClassifier(LR).fit(frame, Y)
    with pytest.warns(OddsmithWarning, match="In 90 of 90 rows") as later:
        model.predict(frame.assign(kind="new"))
    assert {each.filename for each in (*raised, *later)} == {__file__}
    assert ("unseen_level", "kind") in [(each.message.code, each.message.column) for each in later]
    blanked = model.predict_proba(frame)
    assert blanked == approx(model.predict_proba(frame.replace(-999, np.nan)))
    assert model.fit(frame, Y, upload={"not_missing": "-999"}).predict_proba(frame) != approx(blanked)
    with pytest.raises(ValueError, match='upload has "sheet"'):
        model.fit(frame, Y, upload={"sheet": "a"})


@pytest.mark.parametrize("cell", [np.inf, "large", {"a": 1}, [1]])
def test_a_bad_cell_far_down_is_named_by_its_row(cell):
    many = X[["size"]].sample(45_000, replace=True, random_state=0).reset_index(drop=True)
    model = OddsmithClassifier(LR).fit(X[["size"]], Y)
    assert (model.predict_proba(many)[-3:] == model.predict_proba(many[-3:])).all()
    many = pd.DataFrame({"size": [*many["size"][:44_000], cell]})
    with pytest.raises(ValueError, match='Row 44001, column "size"'):
        model.predict(many)


@pytest.mark.parametrize(
    ("algorithm", "peer"), [(NB, MultinomialNB()), (LR, LogisticRegression(solver="newton-cg", tol=1e-12))]
)
@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.coo_array])
def test_a_sparse_matrix_of_a_billion_columns_gives_scikit_learns_answers(algorithm, peer, form):
    random = np.random.default_rng(0)
    used, labels = random.poisson(0.7, (90, 8)) / 2, random.integers(3, size=90)
    rows, columns = used.nonzero()
    matrix = form((used[rows, columns], (rows, columns * 10**8)), (90, 10**9))
    found = OddsmithClassifier(algorithm).fit(matrix, labels).predict_proba(matrix)
    assert found == approx(clone(peer).fit(used, labels).predict_proba(used), abs=1e-6)


def test_a_model_takes_sparse_and_dense_rows_whichever_it_was_fitted_to():
    dense, labels = np.random.default_rng(0).poisson(1, (40, 200)), np.arange(40) % 2
    for cells in (sparse.csr_array(dense), dense):
        model = OddsmithClassifier(LR).fit(cells, labels)
        assert model.predict_proba(sparse.csc_array(dense)) == approx(model.predict_proba(dense))
    with pytest.raises(ValueError, match="limit is 100,000,000 cells"):
        model.predict(sparse.csr_array((10**6, 200)))


def test_a_frames_dicts_are_a_sparse_column_if_types_says_so():
    frame, labels = pd.DataFrame({"basket": [{"tea": 2}, {"oil": 1, "tea": 1}] * 5}), [0, 1] * 5
    model = OddsmithClassifier(NB).fit(frame, labels, upload={"types": "basket:sparse"})
    expected = MultinomialNB().fit([[0, 2], [1, 1]] * 5, labels).predict_proba([[3, 0], [0, 0]])
    assert model.predict_proba(pd.DataFrame({"basket": [{"oil": 3, "new": 1}, {}]})) == approx(expected)


def test_a_model_of_no_column_gives_the_priors():
    model = OddsmithClassifier(NB).fit(np.full((4, 1), 7), [0, 0, 0, 1])
    assert model.predict_proba([[1], [5]]) == approx(np.array([[0.75, 0.25]] * 2))
    assert model.effects() == [] and "No feature tells" in model._repr_html_()


def test_a_notebook_shows_the_effects_and_escapes_the_names():
    iris = load_iris(as_frame=True)
    model = OddsmithClassifier(NB)
    assert "<svg xmlns" not in model._repr_html_()
    model.fit(iris.data.add_prefix("<script>"), iris.target)
    assert {each["class"] for each in model.effects()} == {0, 1, 2}
    for shown in (model._repr_html_(), model._repr_mimebundle_()["text/html"]):
        assert shown.count('class="chart"') == 12 and "<script>petal" not in shown


def test_an_encoder_reads_each_text_once_and_is_found_again_after_a_pickle(tmp_path, monkeypatch):
    folder, texts = (
        tiny_encoder(tmp_path / "tiny"),
        pd.DataFrame({"text": ["cat dog bird cat", "one two three one"] * 6}),
    )
    encoded, encode = [], encoder.SentenceEncoder.encode
    monkeypatch.setattr(
        encoder.SentenceEncoder, "encode", lambda *sent: encoded.append(sent[1]) or encode(*sent)
    )
    model = OddsmithClassifier(LR, encoder=folder, keep_words=False)
    model.fit(texts, [0, 1] * 6, upload={"types": "text:text"})
    assert encoded.count(["cat dog bird cat", "one two three one"]) == 1
    monkeypatch.setattr(encoder, "_LOADED", {})
    found = pickle.loads(pickle.dumps(model)).predict_proba(texts)[:, 1]
    model.export(tmp_path / "model.json")
    loaded = oddsmith.load(tmp_path / "model.json", encoder=folder).predict(records(texts))
    assert found == approx([each["posteriors"]["1"] for each in loaded]) and found[0] < 0.5 < found[1]


def test_threads_obey_a_limit_and_leave_blas_as_it_was():
    with threadpool_limits(1), estimator._threads() as threads:
        assert threads == 1
    with threadpool_limits(2), ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: OddsmithClassifier(LR).fit(LINE, [0, 1] * 6), range(8)))
        assert {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"} == {2}


WITH_NO_SERVER = """
import sys
from oddsmith.sklearn import OddsmithClassifier

model = OddsmithClassifier().fit([[0.5, "a"], [9.5, "b"]] * 9, [0, 1] * 9)
model.predict([[1, "a"]]), model.effects(), model._repr_html_(), model.export(sys.argv[1])
unwanted = "fastapi starlette uvicorn httpx sqlalchemy sqlite3 psycopg alembic oddsmith.service"
print([name for name in unwanted.split() if name in sys.modules])
"""


@pytest.mark.slow
def test_it_loads_no_web_or_database_library(tmp_path):
    command = [sys.executable, "-c", WITH_NO_SERVER, tmp_path / "model.json"]
    assert subprocess.check_output(command, text=True) == "[]\n"


@pytest.mark.slow
def test_without_scikit_learn_the_import_names_the_extra():
    script = "import sys; sys.modules['sklearn'] = None; import oddsmith.sklearn"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert 'pip install ".[sklearn]"' in done.stderr


def test_a_row_with_no_label_is_learned_only_if_that_is_asked_for(tmp_path):
    frame, folder = pd.DataFrame(tickets(40)), tiny_encoder(tmp_path / "tiny")
    few = frame.y.map({"animal": 0, "colour": 1}).where(frame.index < 10)
    model = OddsmithClassifier(LR, encoder=folder, keep_words=False)
    with pytest.raises(ValueError, match='unlabelled="learn"'):
        model.fit(frame[["text"]], few)
    model.set_params(unlabelled="learn").fit(frame[["text"]], few, upload={"types": "text:text"})
    assert model.classes_.tolist() == [0, 1]
    assert model.score(frame[["text"]], frame.y == "colour") > 0.9
    listed = frame.y.where(frame.index < 10).tolist()
    model.fit(frame[["text"]], listed, upload={"types": "text:text"})
    assert model.classes_.tolist() == ["animal", "colour"]
    assert model.score(frame[["text"]], listed) == model.score(frame[["text"]][:10], listed[:10])
