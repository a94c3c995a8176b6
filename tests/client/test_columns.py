"""Every kind of column and of frame means the same in an upload, a prediction and outcomes."""

from datetime import date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import oddsmith
from oddsmith_client import OddsmithWarning, _columns, _frames

pytestmark = [pytest.mark.slow, pytest.mark.sqlite_only]

LABELS = ["a", "b"] * 10


def cells(first, second):
    return [first, second] * 9 + [None, second]


def in_pandas(first, second, dtype=object):
    # The labels of the index are also names of a Series's attributes.
    column = pd.Series(cells(first, second), dtype=dtype)
    return pd.DataFrame({"x": column, "y": LABELS}).set_axis(["cat", "sparse"] * 10)


def in_polars(first, second, dtype=None):
    return pl.DataFrame({"x": pl.Series(cells(first, second), dtype=dtype), "y": LABELS})


def in_arrow(first, second, kind=None):
    return pa.table({"x": pa.array(cells(first, second), kind), "y": LABELS})


# Each has a frame, and the first two cells that the dataset must hold.
COLUMNS = {
    "a number and a date": (in_pandas(1, date(2024, 1, 2)), ["1", "2024-01-02"]),
    "a bool and a number": (in_pandas(True, 2.5), ["true", "2.5"]),
    "a number and its text": (in_pandas(1.5, "2"), [1.5, 2]),
    "a date and a time": (
        in_pandas(date(2024, 1, 2), datetime(2024, 2, 1, 5)),
        ["2024-01-02", "2024-02-01T05:00:00"],
    ),
    "a decimal and a fraction": (in_pandas(Decimal("1.5"), Fraction(1, 4)), [1.5, 0.25]),
    "numpy's scalars": (in_pandas(np.float32(0.1), np.int8(3)), [0.1, 3]),
    "a huge number": (in_pandas(10**30, 3), [str(10**30), "3"]),
    "mixed levels": (in_pandas(1, "b", "category"), ["1", "b"]),
    "durations as levels": (in_pandas(timedelta(hours=1), timedelta(hours=2), "category"), ["3600", "7200"]),
    "sparse": (in_pandas(0, 1.5, pd.SparseDtype(float, 0)), [0, 1.5]),
    "sparse words": (in_pandas("u", "v", pd.SparseDtype(object)), ["u", "v"]),
    "nullable": (in_pandas(0.1, 0.3, "Float32"), [0.1, 0.3]),
    "Arrow in pandas": (in_pandas(["a"], ["b"], pd.ArrowDtype(pa.list_(pa.string()))), ['["a"]', '["b"]']),
    "lists of many lengths": (in_pandas([1.5, 2.0], [3.5]), ["[1.5, 2.0]", "[3.5]"]),
    "sets": (in_pandas({"b", "a"}, frozenset("c")), ['["a", "b"]', '["c"]']),
    "dicts": (in_pandas({"at": time(3)}, {"at": 7}), ["03:00:00", "7"]),
    "structs": (in_polars({"items": [1]}, {"items": [2, 3]}), ["[1]", "[2, 3]"]),
    "128 bits": (in_polars(1, 2, pl.Int128), [1, 2]),
    "string views": (in_arrow("u", "v", pa.string_view()), ["u", "v"]),
    "a record batch": (in_arrow(1, 2).to_batches()[0], [1, 2]),
}


def first_cells(client, dataset):
    return [next(iter(row.values())) for row in client.rows(dataset, limit=2)]


@pytest.mark.parametrize("kind", COLUMNS)
def test_a_column_predicts_as_its_upload_scores(client, kind):
    frame, expected = COLUMNS[kind]
    dataset = client.upload(frame)
    assert first_cells(client, dataset) == expected
    assert dataset.columns[0].missing == 1
    model = client.train(dataset, "y", algorithm="naive_bayes", features=[dataset.columns[0].name])
    predicted = client.predict(model, frame)
    assert type(predicted) is type(frame)
    scored = [row["p_a"] for row in client.rows(client.score(model, dataset))]
    assert np.array(predicted["p_a"]) == pytest.approx(scored) and scored[0] > 0.5 > scored[1]


@pytest.mark.parametrize(
    ("labels", "names"),
    [
        (pd.MultiIndex.from_tuples([("x", "mean"), ("x", "max"), ("y", "")]), ["x.mean", "x.max", "y"]),
        ([0, 1, 2], ["0", "1", "2"]),
        ([1, "1", "y"], ["1", "1_2", "y"]),
        (["", " two\nlines ", "y"], ["column_1", "two lines", "y"]),
    ],
)
def test_any_label_names_one_column_everywhere(client, loans, labels, names, tmp_path):
    frame = loans.set_axis(labels, axis=1)
    dataset = client.upload(frame)
    assert [each.name for each in dataset.columns] == names
    model = client.train(dataset, frame.columns[-1], algorithm="naive_bayes")
    expected = pytest.approx([row["p_bad"] for row in client.rows(client.score(model, dataset))])
    client.export_model(model, tmp_path / "model.json")
    assert list(client.predict(model, frame).p_bad) == expected
    assert list(oddsmith.load(tmp_path / "model.json").predict(frame).p_bad) == expected


def test_names_that_repeat_are_numbered_as_in_a_csv(client):
    frame = pd.DataFrame([[1, 2, 3, 4]] * 2, columns=["a", "a", "a_2", "a"])
    with pytest.warns(OddsmithWarning, match="columns_renamed"):
        dataset = client.upload(frame)
    assert client.rows(dataset) == client.rows(client.upload(frame.to_csv(index=False).encode()))


def test_a_reader_and_a_structured_array_are_tables(client, loans, model):
    expected = list(client.predict(model, loans).p_bad)
    assert client.predict(model, pa.table(loans).to_reader(100))["p_bad"].to_pylist() == expected
    records = loans.to_records(index=False)
    assert [each.posteriors["bad"] for each in client.predict(model, records)] == expected
    for table in (pa.table(loans).to_reader(100), records):
        assert client.rows(client.upload(table)) == loans.to_dict("records")


@pytest.mark.slow
def test_thousands_of_categorical_columns(client):
    frame = pd.DataFrame({f"the_answer_to_question_{at}": pd.Categorical([1, 2, at]) for at in range(2000)})
    assert [each.type for each in client.upload(frame).columns] == ["category"] * 2000


def test_sparse_columns_are_made_dense_a_slice_at_a_time(client, loans, monkeypatch):
    monkeypatch.setattr(_frames, "_CELLS_A_ROW_GROUP", 100)
    sparse, dense = (pd.get_dummies(loans, columns=["plan"], sparse=each) for each in (True, False))
    assert client.rows(client.upload(sparse)) == client.rows(client.upload(dense))


@pytest.mark.parametrize("fewest", [1, 1000])
def test_vectors_are_the_same_as_text_and_in_arrow(client, monkeypatch, fewest):
    monkeypatch.setattr(_columns, "_FEWEST_NUMBERS_IN_ARROW", fewest)
    vectors = np.array([[0.1, 0.2], [0.3, 0.1]], np.float32)
    for frame in (in_pandas(*vectors), in_polars(*vectors.tolist(), pl.Array(pl.Float32, 2))):
        assert first_cells(client, client.upload(frame)) == [[0.1, 0.2], [0.3, 0.1]]


BASKETS = {"tea": 2, "oil": 0.1}, {"jam": 1}


SPARSE_TABLES = {
    "dicts": in_pandas(*BASKETS),
    "maps": in_arrow(*BASKETS, pa.map_(pa.string(), pa.float32())),
    "rows": in_pandas(*BASKETS).to_dict("records"),
    "structs": pl.from_arrow(in_arrow(*BASKETS)),
}


@pytest.mark.parametrize("kind", SPARSE_TABLES)
def test_a_sparse_column_is_the_same_in_an_upload_and_an_append(client, name, kind):
    client.upload(SPARSE_TABLES[kind], name, types={"x": "sparse"})
    assert [row["x"] for row in client.rows(client.append(name, SPARSE_TABLES[kind]))] == cells(*BASKETS) * 2


@pytest.mark.parametrize("kind", ["dicts", "maps"])
def test_a_sparse_column_predicts_as_its_upload_scores(client, kind):
    dataset = client.upload(SPARSE_TABLES[kind], types={"x": "sparse"})
    model = client.train(dataset, "y", algorithm="naive_bayes")
    scored = [row["p_a"] for row in client.rows(client.score(model, dataset))]
    assert np.array(client.predict(model, SPARSE_TABLES[kind])["p_a"]) == pytest.approx(scored)


def test_a_few_lists_of_one_length_can_be_appended_to_lists_of_many(client, name):
    frame = in_pandas([1.5, 2.0], [3.5])
    client.upload(frame, name)
    assert client.rows(client.append(name, frame[:1]))[-1] == {"x": "[1.5, 2.0]", "y": "a"}


def test_a_frame_of_any_columns_serves_as_outcomes(client, name):
    rows = pd.DataFrame(
        {"ref": pd.Series([1, "B2", 3.0, "4"], dtype=object), "x": [0, 9, 1, 8], "y": [0, 1] * 2}
    )
    client.train(client.upload(rows), "y", name, algorithm="naive_bayes", features=["x"])
    client.start_recording(name, id_column="ref")
    client.predict(name, rows)
    outcomes = pd.DataFrame(
        {
            ("ref", ""): rows.ref,
            ("y", ""): pd.arrays.SparseArray([1, 1, 0, 0]),
            ("notes", "all"): [["a"], []] * 2,
        }
    )
    assert client.add_outcomes(name, outcomes) == 4
    assert [int(row["y"]) for row in client.rows(client.traffic(name))] == [1, 1, 0, 0]
