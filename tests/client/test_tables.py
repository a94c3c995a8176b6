"""Frames and rows, with the cells that Python users have."""

import io
from datetime import date, time
from decimal import Decimal
from functools import partial
from uuid import UUID

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import oddsmith
from oddsmith_client import Client, OddsmithError, _batches, _options

LIBRARIES = {
    "pandas": lambda frame: frame,
    "nullable pandas": lambda frame: frame.convert_dtypes(),
    "polars": pl.from_pandas,
    "arrow": pa.Table.from_pandas,
    "rows": lambda frame: frame.to_dict("records"),
}


@pytest.fixture
def awkward(loans):
    rows = np.arange(len(loans))
    return loans.assign(
        debt=loans.debt.mask(rows % 7 == 0),
        rate=(rows % 9 / 10).astype(np.float32).astype(str).astype(float),
        day=(pd.Timestamp("2024-01-01") + pd.to_timedelta(rows % 40, "D")).where(rows % 11 > 0),
        plan=loans.plan.mask(rows % 5 == 0).astype("category"),
        member=rows % 3 == 0,
        taste=[np.array([row % 4 / 4, debt]) for row, debt in enumerate(loans.debt)],
    )


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_table_predicts_as_its_upload_scores(client, awkward, library, tmp_path):
    table = LIBRARIES[library](awkward)
    dataset = client.upload(table)
    assert {each.name: (each.type, each.missing) for each in dataset.columns} == {
        "debt": ("number", 43),
        "plan": ("category", 60),
        "outcome": ("category", 0),
        "rate": ("number", 0),
        "day": ("date", 28),
        "member": ("category", 0),
        "taste": ("vector", 0),
    }
    model = client.train(
        dataset,
        "outcome",
        algorithm="logistic_regression",
        features=["debt", "plan", "rate", "day", "member", "taste"],
    )
    expected = pytest.approx([row["p_bad"] for row in client.rows(client.score(model, dataset))])
    client.export_model(model, tmp_path / "model.json")
    for predicted in (client.predict(model, table), oddsmith.load(tmp_path / "model.json").predict(table)):
        assert type(predicted) is type(table)
        if library == "rows":
            assert [each["posteriors"]["bad"] for each in predicted] == expected
        else:
            assert nw.from_native(predicted).columns == [
                "predicted_label",
                *(f"p_{each}" for each in model.classes),
            ]
            assert nw.from_native(predicted)["p_bad"].to_list() == expected


def test_a_float32_level_is_the_same_in_training_and_prediction(client, loans, tmp_path):
    frame = loans.assign(plan=loans.plan.map({"basic": 0.1, "plus": 0.3}).astype(np.float32))
    model = client.train(
        client.upload(frame), "outcome", algorithm="naive_bayes", families={"plan": "categorical"}
    )
    expected = [row["p_bad"] for row in client.rows(client.score(model, model.dataset))]
    client.export_model(model, tmp_path / "model.json")
    assert list(client.predict(model, frame).p_bad) == pytest.approx(expected)
    assert list(oddsmith.load(tmp_path / "model.json").predict(frame).p_bad) == pytest.approx(expected)


TWO_CELLS = {
    "times": [time(9), time(10, 30)],
    "dates as levels": pd.Categorical(pd.to_datetime(["2024-01-01", "2024-02-01"])),
    "periods": pd.period_range("2024-01", periods=2, freq="M"),
    "intervals": pd.cut([1, 9], 2),
    "uuids": [UUID(int=1), UUID(int=2)],
    "bytes": [b"a", b"b"],
    "durations": pd.to_timedelta([1, 2], "h"),
}


@pytest.mark.parametrize("kind", [*TWO_CELLS, "times in polars"])
def test_rarer_cells_predict_as_they_were_learned(client, kind, tmp_path):
    frame = pd.DataFrame({"x": TWO_CELLS.get(kind, TWO_CELLS["times"]), "y": ["a", "b"]})
    frame = frame.iloc[[0, 1] * 10].assign(binary=b"\xff\x01")
    frame.iloc[0, 0] = None
    frame = frame if kind in TWO_CELLS else pl.from_pandas(frame)
    model = client.train(client.upload(frame), "y", algorithm="naive_bayes", families={"x": "categorical"})
    client.export_model(model, tmp_path / "model.json")
    for predicted in (client.predict(model, frame), oddsmith.load(tmp_path / "model.json").predict(frame)):
        # By Laplace's rule, the levels' chances are 1/11 against 11/12, and 10/11 against 1/12.
        assert list(predicted["p_a"])[:3] == pytest.approx([1 / 2, 12 / 133, 120 / 131])


def test_a_lazy_frame_gives_one_and_its_warnings_are_raised(client, loans, model, tmp_path):
    client.export_model(model, tmp_path / "model.json")
    frame = pl.from_pandas(loans[["debt"]].assign(plan="gold")).lazy()
    for predict in (lambda rows: client.predict(model, rows), oddsmith.load(tmp_path / "model.json").predict):
        with pytest.warns(UserWarning, match="Row 1 and 299 more: .*unseen_level") as raised:
            assert predict(frame).collect().height == 300
        assert [each.filename for each in raised] == [__file__]


@pytest.mark.parametrize("collection", [set, np.array, pd.Index, iter])
def test_an_option_may_be_any_collection(client, collection):
    assert client.upload(b"x\n-1\n-9\n3\n", missing=collection([-1, -9])).columns[0].missing == 2


def test_a_categorical_of_numbers_is_a_category_unless_told_otherwise(client):
    frame = pd.DataFrame({"zip, home": pd.Categorical([10, 20]), "size": pd.Categorical([1, 2])})
    assert [each.type for each in client.upload(frame, types={"size": "number"}).columns] == [
        "category",
        "number",
    ]


def test_an_index_is_kept_by_predict_and_is_a_column_only_if_named(client, loans, model, tmp_path):
    shuffled = loans.sample(frac=1, random_state=0)
    assert client.predict(model, shuffled).sort_index().equals(client.predict(model, loans))
    assert len(client.upload(shuffled).columns) == 3
    assert client.upload(shuffled.rename_axis("loan")).columns[0].name == "loan"
    client.export_model(model, tmp_path / "model.json")
    for predict in (
        lambda frame: client.predict(model, frame),
        oddsmith.load(tmp_path / "model.json").predict,
    ):
        assert list(predict(loans.set_index("debt")).p_bad) == list(predict(loans).p_bad)


def test_no_rows_give_a_frame_with_its_columns(client, loans, model):
    assert list(client.predict(model, loans[:0]).columns) == list(client.predict(model, loans[:1]).columns)
    assert client.predict(model, []) == []


def test_more_rows_than_a_request_takes_are_split_and_counted_whole(client, model):
    many = pd.DataFrame({"debt": np.linspace(-2, 2, 20_001), "plan": "plus"})
    assert (np.diff(client.predict(model, many).p_bad) > 0).all()
    many.loc[15_000, "debt"] = np.inf
    with pytest.raises(OddsmithError, match=r"Row 15001\b.*debt"):
        client.predict(model, many)
    tolerant = client.predict(model, many, on_error="row")
    assert tolerant.error.dropna().str[:9].to_dict() == {15_000: "Row 15001"}


def test_long_rows_are_split_by_their_bytes(monkeypatch):
    monkeypatch.setattr(_batches, "_MOST_BYTES", 250)
    assert [
        len(each.rows) for each in _batches.batches([{"text": "a" * size} for size in (100, 100, 400, 100)])
    ] == [2, 1, 1]


def test_top_classes_and_reasons_have_the_columns_of_a_scored_dataset(client, loans, model):
    scored = pd.DataFrame(client.rows(client.score(model, model.dataset, top=1, reasons=1)))
    predicted = client.predict(model, loans, top=1, reasons=1)
    pd.testing.assert_frame_equal(predicted, scored.drop(columns=loans.columns))


def test_the_cells_of_python_and_numpy(client):
    cells = {
        "a": Decimal("1.5"),
        "b": np.int8(3),
        "c": date(2024, 5, 6),
        "d": np.datetime64("2024-05-07"),
        "e": np.float32(0.1),
    }
    blanks = dict(
        zip(cells, (Decimal("NaN"), pd.NA, pd.NaT, np.datetime64("NaT", "D"), np.float32("nan")), strict=True)
    )
    assert client.rows(client.upload([cells, blanks, cells]))[:2] == [
        {"a": 1.5, "b": 3, "c": "2024-05-06", "d": "2024-05-07", "e": 0.1},
        dict.fromkeys(cells),
    ]


def test_an_open_file_and_options_that_hold_commas(client):
    dataset = client.upload(
        io.StringIO('1;"n,a"\n2;5\n'), columns=['a, "b"', "c"], missing=["n,a"], header=False
    )
    assert client.rows(dataset) == [{'a, "b"': 1, "c": None}, {'a, "b"': 2, "c": 5}]


def test_what_is_no_table_is_refused_by_its_cause(client, model):
    with pytest.raises(TypeError, match=r"give \[row\]"):
        client.predict(model, {"debt": 1})
    for table in (None, np.ones((2, 2)), {"debt": [1]}, pd.Series([1]), pl.Series([1])):
        for call in (client.upload, partial(client.predict, model)):
            with pytest.raises(OddsmithError, match="Give a data frame"):
                call(table)
    with pytest.raises(OddsmithError, match="Column 'broken'"):
        client.upload(pd.DataFrame({"broken": pd.Series(["\ud800"], dtype=object)}))
    with pytest.raises(OddsmithError, match="do not fit in a URL"):
        client.upload(b"x\n1\n", missing=range(20_000))
    with pytest.raises(OddsmithError, match="URL is malformed"):
        Client("http://localhost:port")
    with pytest.raises(OddsmithError, match="no columns"):
        client.predict(model, pd.DataFrame(index=[0, 1]))
    with pytest.raises(TypeError, match="Upload a table first"):
        client.test(model, pd.DataFrame({"debt": [1]}))
    with pytest.raises(FileNotFoundError):
        client.upload("no-such-file.csv")


TARGETS = {
    "ints": [0, 1],
    "negative ints": [-1, 10],
    "floats": [0.5, 2.0],
    "bools": [False, True],
    "digits": ["0", "1"],
    "codes": ["01", "02"],
    "words for bools": ["false", "true"],
    "categorical ints": pd.Categorical([3, 4]),
}


@pytest.mark.parametrize("library", ["pandas", "polars", "arrow"])
@pytest.mark.parametrize("kind", TARGETS)
def test_a_frames_labels_have_the_targets_type(client, kind, library, tmp_path):
    frame = pd.DataFrame({"x": [0, 9], "y": TARGETS[kind]}).iloc[[0, 1] * 5].reset_index(drop=True)
    table = LIBRARIES[library](frame)
    model = client.train(client.upload(table), "y", algorithm="logistic_regression")
    client.export_model(model, tmp_path / "model.json")
    expected = [(type(each), each) for each in frame.y.tolist()]
    top, loaded = client.predict(model, table, top=1), oddsmith.load(tmp_path / "model.json").predict(table)
    for found, name in (
        (client.predict(model, table), "predicted_label"),
        (top, "class_1"),
        (loaded, "predicted_label"),
    ):
        assert [(type(each), each) for each in nw.from_native(found)[name].to_list()] == expected


def test_the_labels_of_dicts_are_the_apis_text(client):
    rows = [{"x": 0, "y": 0}, {"x": 9, "y": 1}] * 5
    model = client.train(client.upload(rows), "y", algorithm="logistic_regression")
    assert [each.label for each in client.predict(model, rows[:2])] == ["0", "1"]


def test_a_hand_off_stands_beside_numbers_where_a_column_can_hold_both(client, tmp_path):
    dataset = client.upload(pd.DataFrame({"x": [0, 9] * 5, "y": [0, 1] * 5}))
    rule = {"rule": "min_confidence", "confidence": 0.6}
    model = client.train(dataset, "y", algorithm="logistic_regression", decision=rule)
    client.export_model(model, tmp_path / "model.json")
    for predict in (lambda rows: client.predict(model, rows), oddsmith.load(tmp_path / "model.json").predict):
        assert list(predict(pd.DataFrame({"x": [0, 4.5]}))["predicted_label"]) == [0, "review"]
        assert list(predict(pl.DataFrame({"x": [0.0, 4.5]}))["predicted_label"]) == ["0", "review"]


def test_a_column_that_mixes_numbers_and_words_is_read_as_in_a_csv(client):
    frame = pd.DataFrame(
        {
            "stock": pd.Series([4411, "4411B", 5120] * 100, dtype=object),
            "late": pd.Series(["a"] * 299 + [7], dtype=object),
            "digits": ["1", "2", "3"] * 100,
            "size": pd.Categorical([1, 2, 3] * 100),
            "day": pd.date_range("2024-01-01", periods=300),
        }
    )
    assert client.rows(client.upload(frame), limit=1) == [
        {"stock": "4411", "late": "a", "digits": "1", "size": "1", "day": "2024-01-01"}
    ]


@pytest.mark.parametrize("library", ["pandas", "polars", "rows"])
def test_lists_of_item_numbers_are_no_vectors(client, library):
    table = LIBRARIES[library](pd.DataFrame({"items": [[11, 12], [13], [11, 14, 15], []], "y": list("abab")}))
    assert "vector" not in [each.type for each in client.upload(table).columns]


def test_blanks_of_single_columns_may_be_a_mapping():
    query = _options.as_query({"missing_in": {"age": 99, "a, b": [-1, "x"]}, "not_missing": ["NA", -999]})
    assert query == {"missing_in": '"age:99","a, b:-1","a, b:x"', "not_missing": '"NA","-999"'}


def test_a_frame_is_read_as_its_csv_is_but_for_its_digits(client):
    rows = np.arange(300)
    frame = pd.DataFrame(
        {
            "day": pd.date_range("2024-01-01", periods=300).strftime("%d/%m/%Y"),
            "colour": np.resize(["red", "Red", "blue", "N/A"], 300),
            "age": np.where(rows % 10 == 0, -999, 20 + rows % 50),
            "children": np.resize([0, 1, 2, 99], 300),
        }
    )
    incomes = pd.Series(["unknown", *(1000 + 37 * rows[1:]).tolist()], dtype=object)
    for table in (frame, frame.assign(income=incomes)):
        found, expected = (
            client.upload(each, missing_in={"children": [99]})
            for each in (table, table.to_csv(index=False).encode())
        )
        assert client.rows(found) == client.rows(expected)
        assert {each.code for each in found.warnings} == {each.code for each in expected.warnings}
    assert [each.missing for each in found.columns] == [0, 75, 30, 75, 1]
    assert client.upload(frame, not_missing=["N/A", -999]).columns[2].missing == 0
    assert client.rows(client.upload(pd.DataFrame({"code": ["7", "8"]}))) == [{"code": "7"}, {"code": "8"}]
