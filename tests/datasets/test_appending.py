import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import sqlalchemy as sa
from pytest import approx

from oddsmith.datasets.storage import open_dataset
from oddsmith.db import tables
from oddsmith.db.database import connect
from tests.datasets.asking import append, cells, rows, select, send
from tests.service import codes, problem, serve


@pytest.mark.parametrize(
    ("first", "options", "more", "expected"),
    [
        (b"x;y\n1,5;a\n", {}, b'x,y\n"2,125",b\n', 2.125),
        (b"x;y\n1,5;a\n", {}, b"x,y\n2.5,b\n", 2.5),
        (b"x;y\n1.000,5;a\n", {}, b"x;y\n2.125;b\n", 2125),
        (b"x,y\n31/01/2024,a\n", {}, b"x,y\n02/03/2024,b\n", "2024-03-02"),
        (b"x,y\n01/31/2024,a\n", {}, b"x;y\n02/03/2024;b\n", "2024-02-03"),
        (b"x,y\n01234,a\n99999,a\n", {}, b"x,y\n55555,b\n", "55555"),
        (b"x,y\n01234,a\n99999,a\n", {}, [{"x": 1234, "y": "b"}], "01234"),
        (b"x,y\n1234,a\nA7,a\n", {}, b"x,y\n01234,b\n", "01234"),
        (b"x,y\nRed,a\nBlue,a\n", {}, b"x,y\n RED ,b\n", "Red"),
        (b"x,y\nRed,a\nBlue,a\n", {"case_sensitive": True}, b"x,y\nRED,b\n", "RED"),
        (b"x,y\nNA,a\nEU,a\n", {}, b"x,y\nNA,b\n", "NA"),
        (b"x,y\n1.10,a\nv2,a\n", {}, b"x,y\n1.20,b\n", "1.20"),
        (b"x,y\n1,a\n-200,a\n", {"missing": "-200"}, b"x,y\n-200.0,b\n", None),
        (b"x,y\n0,a\n1,a\n", {}, [{"x": True, "y": "b"}], 1),
        (b"x,y\n5 kg,a\n", {}, b"Y, X\nb,7\n", 7),
        (b"1,a\n2,a\n", {"header": False, "columns": "x,y"}, b"3,b\n", 3),
        (b"1,a\n2,a\n", {"header": False, "columns": "x,y"}, b"y,x\nb,3\n", 3),
        (
            "x,y\nŁódź,a\n".encode("cp1250"),
            {"encoding": "cp1250"},
            "x,y\nPłock,b\n".encode("cp1250"),
            "Płock",
        ),
    ],
)
def test_new_cells_are_read_by_the_first_files_rules(api, first, options, more, expected):
    parent = api.upload(first, **options)
    child = append(api, parent, more)
    assert rows(api, child) == [*rows(api, parent), {"x": expected, "y": "b"}]
    assert [each["type"] for each in child["columns"]] == [each["type"] for each in parent["columns"]]
    assert child["name"] is None


@pytest.mark.parametrize(
    ("first", "more"), [(b'x,y\n"1,234.5",a\n', b"x;y\n1,234;b\n"), (b"x;y\n1.234,5;a\n", b"x,y\n1.125,b\n")]
)
def test_a_mark_that_the_new_file_and_the_dataset_would_read_otherwise_must_be_named(api, first, more):
    parent = api.upload(first)
    assert "decimal=" in problem(send(api, parent["id"], more))["detail"]
    assert cells(api, append(api, parent, more, decimal="," if b";" in more else "."), "x")[1] < 2


def test_a_column_that_was_empty_takes_the_type_of_its_first_cells(api):
    child = append(api, api.upload(b"n,score,day\n1,,\n2,,\n"), b"n,score,day\n3,0.5,2024-01-31\n")
    assert [each["type"] for each in child["columns"]] == ["number", "number", "date"]
    assert (cells(api, child, "score"), child["columns"][1]["missing"]) == ([None, None, 0.5], 2)


def test_bare_fractions_in_a_column_of_percentages_are_warned_of(api):
    parent = api.upload(b"p,y\n5%,a\n6%,b\n")
    assert codes(append(api, parent, b"p,y\n0.07,a\n")) == {"unit_absent"}
    assert codes(append(api, parent, b"p,y\n7,a\n")) == set()


def test_files_with_no_header_match_by_place(api):
    child = append(api, api.upload(b"1,,5\n2,,6\n3,,7\n"), b"4,9,8\n5,9,9\n")
    assert cells(api, child, "column_2") == [5, 6, 7, 8, 9]
    assert "unused_column" in codes(child)


def test_an_index_that_a_libsvm_file_lacks_is_zeros(api):
    child = append(api, api.upload(b"1 1:5 3:2\n0 2:1\n"), b"1 1:7\n0 1:8\n")
    assert (cells(api, child, "3"), codes(child)) == ([2, 0, 0, 0], set())


def test_absent_and_extra_columns_are_warned_of(api):
    child = append(api, api.upload({"x": [1], "when": ["2024-01-31"], "y": ["a"]}), b"x,z\n2,9\n")
    assert rows(api, child)[1] == {"x": 2, "when": None, "y": None}
    found = {(each["code"], each["column"]) for each in child["warnings"]}
    assert found == {("missing_column", "when"), ("missing_column", "y"), ("unused_column", "z")}


@pytest.mark.parametrize(
    ("more", "query", "words"),
    [
        (b"id,x\n3,1 kg\n4,heavy\n", {}, 'Row 2, column "x"'),
        (b"id,x\n3,1 lb\n", {}, '"lb"'),
        (b"p,q\n3,4\n", {}, "none of the dataset's columns"),
        (b"id,x\n3,1\n,2\n", {"key": "id"}, 'Row 2, column "id": The key is missing'),
        (b"id,x\n9007199254740993,1\n", {"key": "id"}, "more digits"),
        (b"x\n3\n", {"key": "id"}, "which is the key"),
        (b"id,x\n3,1\n", {"key": "nope"}, '"nope"'),
        (b"", {}, "empty"),
        (b"id,x\n3,1\n", {"dataset": "messages"}, "both a body and dataset"),
        (b"", {"dataset": "messages", "decimal": ","}, '"decimal"'),
        (b"id,x\n3,1\n", {"types": "x:text"}, '"types"'),
    ],
)
def test_what_does_not_fit_is_refused_and_changes_nothing(api, more, query, words):
    parent = api.upload(b"id,x\n1,5 kg\n2,6 kg\n", name="fussy")
    assert words in problem(send(api, "fussy", more, **query))["detail"]
    assert api.get("/datasets/fussy")["id"] == parent["id"]


def test_a_stored_dataset_is_appended_under_the_same_rules(api):
    parent, other = api.upload({"code": ["007", "x1"], "n": [1, 2]}), api.upload({"N": [3], "code": [7]})
    assert rows(api, append(api, parent, dataset=other["id"]))[2] == {"code": "007", "n": 3}


def test_a_new_row_takes_the_place_of_all_with_its_key_and_the_last_wins(api):
    parent = api.upload({"id": ["a", "b", "b", None, "É"], "n": [1, 2, 3, 4, 5]})
    child = append(api, parent, "id,n\nB,6\nc,7\nb,8\né,9\n".encode(), key="ID")
    assert list(zip(cells(api, child, "id"), cells(api, child, "n"), strict=True)) == [
        ("a", 1),
        (None, 4),
        ("c", 7),
        ("b", 8),
        ("É", 9),
    ]
    assert (child["read_as"]["rows_added"], child["read_as"]["rows_replaced"]) == (3, 3)


def test_appends_to_one_name_queue_and_an_old_version_takes_none(api):
    api.upload({"n": [0]}, name="queued")
    with ThreadPoolExecutor(8) as pool:
        made = list(pool.map(lambda n: append(api, "queued", [{"n": n}]), range(1, 17)))
    assert sorted(each["version"] for each in made) == list(range(2, 18))
    assert sorted(cells(api, api.get("/datasets/queued"), "n")) == list(range(17))
    assert problem(send(api, "queued@3", [{"n": 1}]), 409)["code"] == "not_newest"


def frame(first, count):
    random = np.random.default_rng(first)
    return pd.DataFrame(
        {
            "id": np.arange(first, first + count) % 3000,
            "x": pd.Series(random.integers(50, size=count)).mask(random.random(count) < 0.1),
            "kind": random.choice(["p", "q", "r"], count, p=[0.6, 0.3, 0.1]),
            "day": np.datetime64("2024-01-01")
            + random.integers(first // 1000 + 9, size=count).astype("m8[D]"),
        }
    )


def as_parquet(table):
    return table.to_parquet(index=False)


def test_a_grown_dataset_is_described_as_if_it_had_been_uploaded_whole(api):
    parts = [frame(0, 90_000), *(frame(90_000 + 700 * day, 700) for day in range(6))]
    grown = api.upload(as_parquet(parts[0]))
    for part in parts[1:]:
        grown = append(api, grown, as_parquet(part))
    whole = pd.concat(parts, ignore_index=True)
    corrected = append(api, grown, as_parquet(frame(5, 2)), key="id")
    for dataset, table in (
        (grown, whole),
        (corrected, pd.concat([whole[~whole.id.isin([5, 6])], frame(5, 2)])),
    ):
        uploaded = api.upload(as_parquet(table))
        for own, expected in zip(dataset["columns"], uploaded["columns"], strict=True):
            assert own == {
                key: approx(value) if isinstance(value, float) else value for key, value in expected.items()
            }
        downloads = (
            api.http.get(f"/datasets/{each['id']}/rows?format=parquet") for each in (dataset, uploaded)
        )
        pd.testing.assert_frame_equal(
            *(pd.read_parquet(io.BytesIO(each.content)) for each in downloads), check_categorical=False
        )
    stored = open_dataset(connect(api.database_url), grown["id"])
    assert stored.saved_profiler.chunks == 5
    assert stored.chunk_sizes[5:] == (3500, 700)


def stored_bytes(url):
    with connect(url).read() as connection:
        return b"".join(connection.scalars(sa.select(tables.content_parts.c.data)))


def test_versions_share_rows_and_deleting_one_removes_what_only_it_held(database_url):
    table = pd.DataFrame(
        {"id": range(60_000), "note": ["secret" if n == 59_999 else "plain" for n in range(60_000)]}
    )
    with serve(database_url, "--job-workers", "1") as api:
        first = api.upload(table, name="people")
        second = append(api, "people", b"id,note\n59999,forgotten\n", key="id")
        part = select(api, second, where={"id": {"lt": 20_000}})
        assert api.http.delete(f"/datasets/{first['id']}").status_code == 204
        held = stored_bytes(database_url)
        assert b"secret" not in held
        assert len(held) < 1.1 * 60_000 * 12
        assert api.http.get("/datasets/people/rows?format=csv").text.count("plain") == 59_999
        assert api.http.delete("/datasets/people?all_versions=true").status_code == 204
        assert b"forgotten" not in stored_bytes(database_url)
        assert api.http.get(f"/datasets/{part['id']}/rows?format=csv").text.count("plain") == 20_000
        assert api.http.delete(f"/datasets/{part['id']}").status_code == 204
        assert stored_bytes(database_url) == b""
    connect(database_url).engine.dispose()


def test_a_warning_advises_no_option_that_an_append_lacks(api):
    first = api.upload(b"weight\n12 kg\n14 kg\n")
    assert first["warnings"][0]["fix"] == {"types": '"weight:category"'}
    (warning,) = api.finish(api.http.post(f"/datasets/{first['id']}/append", content=b"weight\n9 kg\n"))[
        "warnings"
    ]
    assert "fix" not in warning
    assert warning["message"].endswith('were read without "kg".')
