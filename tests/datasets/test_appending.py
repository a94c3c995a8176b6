import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import sqlalchemy as sa
from pytest import approx

from oddsmith.service.datasets.storage import open_dataset
from oddsmith.service.db import tables
from oddsmith.service.db.database import connect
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


def test_bare_fractions_in_a_column_of_percentages_are_refused(api):
    parent = api.upload(b"p,y\n5%,a\n6%,b\n")
    assert "percent sign" in problem(send(api, parent["id"], b"p,y\n0.07,a\n"))["detail"]
    assert cells(api, append(api, parent, b"p,y\n7,a\n"), "p") == [5, 6, 7]
    assert cells(api, append(api, parent, b"p,y\n0.5%,a\n"), "p") == [5, 6, 0.5]


@pytest.mark.parametrize("is_stored", [False, True])
@pytest.mark.parametrize(
    ("name", "first", "more"),
    [
        ("invoice_no", ["700101", "700102"], ["C700103"]),
        ("ref", ["12", "345"], ["0067"]),
        ("ref", ["12", "345"], ["9007199254740993"]),
        ("score", ["NA", "NA"], ["0.5", "7"]),
        ("score", ["unknown", "None"], ["0.5", "7"]),
        ("income", ["10", "20"], ["unknown", "30"]),
        ("income", ["10", "20"], ["TBD"]),
        ("age", ["20", "30", "-999"], ["-999"]),
        ("age", ["20", "30"], ["-999"]),
        ("colour", ["red", "blue"], ["NULL"]),
        ("country", ["FR", "DE"], ["NA"]),
        ("day", ["01/03/2025", "05/03/2025"], ["06/03/2025", "14/03/2025"]),
        ("day", ["14/03/2025"], ["01/04/2025", "TBD"]),
        ("day", ["01/03/2025", "TBD", "05/03/2025"], ["14/03/2025"]),
        ("day", ["01/03/2025"], ["05/03/2025"]),
        ("at", ["2024-01-01T09:00+02:00"], ["2024-01-02T00:00+02:00"]),
        ("day", ["2024-01-01T00:00+02:00"], ["2024-01-02T00:00+02:00"]),
        ("flag", ["T", "F", "Y", "N", "X"], ["T", "Y", "Y", "N", "F"]),
        ("id", ["aKq7r", "aKq7s"], ["aKq7R"]),
    ],
)
@pytest.mark.slow
def test_an_append_gives_what_one_upload_of_both_files_would(api, name, first, more, is_stored):
    def file(cells):
        return f"{name},y\n".encode() + "".join(f"{cell},a\n" for cell in cells).encode()

    parent, whole = api.upload(file(first), header=True), api.upload(file(first + more), header=True)
    if is_stored and name in ("at", "flag"):  # read on their own, the new rows have lost something
        stored = api.upload(file(more), header=True)["id"]
        assert problem(send(api, parent["id"], dataset=stored))["code"] == "column_read_differently"
        return
    if is_stored:
        child = append(api, parent, dataset=api.upload(file(more), header=True)["id"])
    else:
        child = append(api, parent, file(more), header=True)
    assert (child["columns"][0]["type"], rows(api, child)) == (whole["columns"][0]["type"], rows(api, whole))


def test_a_sentinel_stays_missing_until_new_numbers_surround_it(api):
    parent = api.upload({"x": [1, 2, 3, 99, 99]})
    assert cells(api, append(api, parent, [{"x": 4}, {"x": 99}]), "x")[-2:] == [4, None]
    child = append(api, parent, [{"x": 98}, {"x": 99}, {"x": 105}])
    assert cells(api, child, "x")[-3:] == [98, 99, 105]
    assert cells(api, append(api, child, [{"x": 99}]), "x")[-1] == 99


def test_a_change_of_type_is_told_and_a_given_type_holds(api):
    first, more = b"ref,y\n1,a\n2,b\n", b"ref,y\nC3,a\n"
    assert "type_changed" in codes(append(api, api.upload(first), more))
    assert '"C3"' in problem(send(api, api.upload(first, types="ref:number")["id"], more))["detail"]


def test_dates_of_no_known_order_are_refused_until_a_file_shows_it(api):
    undecided = api.upload(b"day,y\n01/03/2025,a\n05/03/2025,b\n")
    assert "date_order" in api.refused(
        f"/datasets/{undecided['id']}/select", where={"day": {"ge": "2025-03-01"}}
    )
    in_iso = api.upload(b"day,y\n2025-03-01,a\n")
    assert "date_order" in problem(send(api, in_iso["id"], b"day,y\n02/03/2025,a\n"))["detail"]
    assert (
        cells(api, append(api, in_iso, b"day,y\n02/03/2025,a\n", date_order="dmy"), "day")[1] == "2025-03-02"
    )


def test_a_blank_of_one_column_stays_a_value_of_the_others_in_later_files(api):
    parent = api.upload(b"children,weight\n99,99\n2,70\n", missing_in="children:99")
    assert rows(api, append(api, parent, b"weight,children\n99,99\n"))[2] == {"children": None, "weight": 99}


def test_a_column_is_found_in_another_spelling_and_a_slip_is_refused(api):
    parent = api.upload(b"monthly_income,y\n10,a\n")
    assert cells(api, append(api, parent, b"monthlyIncome,y\n30,a\n"), "monthly_income") == [10, 30]
    assert '"monthly_income"' in problem(send(api, parent["id"], b"montly_income,y\n30,a\n"))["detail"]


@pytest.mark.parametrize(("true", "false"), [("t", "f"), ("Y", "N"), ("1", "0"), ("Yes", "No")])
def test_booleans_take_the_datasets_spelling(api, true, false):
    parent = api.upload({"flag": [True, False], "bit": [1, 0]})
    child = append(api, parent, f"flag,bit\n{false},{false}\n{true},{true}\n".encode(), header=True)
    assert rows(api, child)[2:] == [{"flag": "false", "bit": 0}, {"flag": "true", "bit": 1}]


def test_a_replaced_row_keeps_the_cells_that_the_new_one_lacks(api):
    parent = api.upload(b"ref,income,town,y\nA,10,Ely,no\nB,20,Rye,no\nC,30,Ayr,no\n")
    assert rows(api, append(api, parent, b"ref,y\nD,yes\nB,yes\n", key="ref"))[2:] == [
        {"ref": "D", "income": None, "town": None, "y": "yes"},
        {"ref": "B", "income": 20, "town": "Rye", "y": "yes"},
    ]
    by_row = [{"ref": "C", "income": 31}, {"ref": "A", "town": None, "y": "yes"}]
    assert rows(api, append(api, parent, by_row, key="ref"))[1:] == [
        {"ref": "C", "income": 31, "town": "Ayr", "y": "no"},
        {"ref": "A", "income": 10, "town": None, "y": "yes"},
    ]


def test_a_key_is_not_matched_by_its_value_nor_to_keys_that_were_merged(api):
    zeros = api.upload(b"sku,n\n01234,1\n05678,2\n")
    assert cells(api, append(api, zeros, b"sku,n\n1234,3\n", key="sku"), "n") == [1, 2, 3]
    merged = api.upload(b"tag,n\nab,1\nAB,2\ncd,3\n")
    assert "case_sensitive" in problem(send(api, merged["id"], b"tag,n\nAB,4\n", key="tag"))["detail"]
    assert cells(api, append(api, merged, b"tag,n\ncd,4\n", key="tag"), "n") == [1, 2, 4]


def test_firsts_of_months_are_not_mixed_with_days_of_january(api):
    parent = api.upload({"day": [f"01/{n:02}/2024" for n in range(1, 13)], "n": [1] * 12})
    assert "date_order" in problem(send(api, parent["id"], b"day,n\n01/13/2024,1\n"))["detail"]
    assert cells(api, append(api, parent, b"day,n\n01/02/2025,1\n"), "day")[-1] == "2025-02-01"


def test_a_padded_month_is_a_number_and_an_unweighted_arff_row_weighs_one(api):
    head = b"@relation r\n@attribute month numeric\n@attribute n numeric\n@data\n"
    child = append(api, api.upload(head + b"11,1,{3}\n"), b"month,n\n07,1\n")
    assert rows(api, child)[1] == {"month": 7, "n": 1, "row_weight": 1}


def test_a_key_that_repeats_and_shrinks_the_dataset_is_warned_of(api):
    dataset = api.upload(b"id,kind\n1,a\n2,a\n3,b\n")
    assert "key_repeats" in codes(append(api, dataset, b"id,kind\n4,a\n", key="kind"))
    assert "key_repeats" not in codes(append(api, dataset, b"id,kind\n3,a\n", key="id"))


def test_rows_that_spell_a_key_in_two_ways_are_refused(api):
    more = [{"monthly_income": 1}, {"monthlyIncome": 2}]
    assert "Spell it alike" in problem(send(api, api.upload({"monthly_income": [5]})["id"], more))["detail"]


def test_a_key_that_widens_its_column_still_finds_the_rows_that_were_numbers(api):
    child = append(api, api.upload(b"ref,n\n11,1\n12,2\n"), b"ref,n\nC13,3\n12,4\n", key="ref")
    assert rows(api, child) == [{"ref": "11", "n": 1}, {"ref": "C13", "n": 3}, {"ref": "12", "n": 4}]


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
        (b"id,x\n1e17,1\n", {"key": "id"}, "more digits"),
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


def test_a_new_row_takes_the_place_of_all_with_exactly_its_key_and_the_last_wins(api):
    parent = api.upload({"id": ["a", "b", "b", None, "É"], "n": [1, 2, 3, 4, 5]})
    child = append(api, parent, "id,n\nb,6\nA,7\nb,8\nÉ,9\n".encode(), key="ID")
    assert list(zip(cells(api, child, "id"), cells(api, child, "n"), strict=True)) == [
        ("a", 1),
        (None, 4),
        ("A", 7),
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


@pytest.mark.slow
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


def test_traffic_without_an_outcome_clears_no_label(api):
    name = "relabelled"
    api.upload([{"ref": f"R{x}", "x": x, "y": "ab"[x > 9]} for x in range(20)], name=name)
    api.post("/models", name=name, dataset=name, target="y", algorithm="naive_bayes", features=["x"])
    api.finish(api.http.put(f"/models/{name}/recording", json={"id_column": "ref"}))
    api.post(f"/models/{name}/predict", rows=[{"ref": ref, "x": 5.5} for ref in ("R0", "R1", "R99")])
    api.post(f"/models/{name}/outcomes", rows=[{"id": "R1", "label": "b"}])
    traffic = api.post(f"/models/{name}/traffic")["id"]
    api.finish(api.http.post(f"/datasets/{name}/append", params={"dataset": traffic, "key": "ref"}))
    rows = api.get(f"/datasets/{name}/rows")["items"][-3:]
    assert [(row["ref"], row["x"], row["y"]) for row in rows] == [
        ("R0", 5.5, "a"),
        ("R1", 5.5, "b"),
        ("R99", 5.5, None),
    ]
