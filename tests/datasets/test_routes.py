import gzip
import io
from dataclasses import fields

import pandas as pd
import pytest

from oddsmith.service.datasets.schemas import UploadOptions
from oddsmith.tabular.options import ReadOptions
from tests.service import problem

FILE = "city,size\nZürich,1.5\nOslo,\nOslo,3\n".encode()
ROWS = [{"city": "Zürich", "size": 1.5}, {"city": "Oslo", "size": None}, {"city": "Oslo", "size": 3}]


def rows(api, dataset, **query):
    return api.get(f"/datasets/{dataset['id']}/rows", **query)


def test_an_upload_is_described(api):
    dataset = api.upload(FILE, name="described")
    assert list(dataset) == [
        "id",
        "created_at",
        "name",
        "version",
        "row_count",
        "columns",
        "read_as",
        "warnings",
    ]
    assert (dataset["name"], dataset["version"], dataset["row_count"]) == ("described", 1, 3)
    assert dataset["created_at"].endswith("Z")
    city, size = dataset["columns"]
    assert (city["type"], city["top_levels"][0], "mean" in city) == (
        "category",
        {"level": "Oslo", "count": 2},
        False,
    )
    assert (size["type"], size["missing"], size["mean"]) == ("number", 1, 2.25)
    assert api.get("/datasets", name="described") == {"items": [dataset], "total": 1}


def test_the_same_table_however_it_is_sent(api):
    multipart = api.finish(api.http.post("/datasets", files={"file": ("../cities.csv", FILE)}))
    unsized = api.finish(api.http.post("/datasets", content=iter([FILE[:5], FILE[5:]])))
    for dataset in (multipart, unsized, api.upload(gzip.compress(FILE)), api.upload(ROWS)):
        assert rows(api, dataset) == {"items": ROWS, "total": 3}


def test_every_reading_option_is_offered(api):
    assert UploadOptions.model_fields.keys() ^ {field.name for field in fields(ReadOptions)} == {
        "name",
        "earlier",
    }
    dataset = api.upload(b"1;-200\n2;5\n", header="false", columns="a,b", types="a:category", missing="-200")
    assert rows(api, dataset)["items"] == [{"a": "1", "b": None}, {"a": "2", "b": 5}]


def test_a_file_of_many_parts_is_paged_through(api):
    count = 300_000
    dataset = api.upload(
        b"n,note\n" + b"".join(b"%d,the same words on every line\n" % n for n in range(count))
    )
    for offset, limit in [(0, 0), (0, 10_000), (count - 2, 100), (count, 100)]:
        page = rows(api, dataset, offset=offset, limit=limit)
        assert ([row["n"] for row in page["items"]], page["total"]) == (
            list(range(count))[offset:][:limit],
            count,
        )


@pytest.mark.parametrize(("format", "read"), [("csv", pd.read_csv), ("parquet", pd.read_parquet)])
def test_a_download_has_every_row(api, format, read):
    path = f"/datasets/{api.upload(FILE)['id']}/rows?format={format}"
    table = read(io.BytesIO(api.http.get(path).content))
    assert table.astype(object).where(table.notna(), None).to_dict("records") == ROWS
    assert "limit" in problem(api.http.get(f"{path}&limit=1"))["detail"]


def test_deleting(api):
    first, _, _ = (api.upload(FILE, name="doomed") for _ in range(3))
    problem(api.http.delete("/datasets/doomed"))
    for ref in (first["id"], "doomed@3", "doomed?all_versions=true"):
        assert api.http.delete(f"/datasets/{ref}").status_code == 204
        problem(api.http.delete(f"/datasets/{ref}"), 404)
    problem(api.http.get("/datasets/doomed@2/rows"), 404)


@pytest.mark.parametrize(
    "query",
    ["name=import", "name=a%00", "name=", "name=mod_x", "nmae=x", "wait=nan", "format=doc", "encoding=%00"],
)
def test_a_faulty_option_is_named_and_leaves_nothing(api, query):
    before = api.get("/datasets", limit=0)["total"]
    assert query.partition("=")[0] in problem(api.http.post(f"/datasets?{query}", content=FILE))["detail"]
    assert api.get("/datasets", limit=0)["total"] == before


def test_odd_characters_are_harmless(api):
    dataset = api.upload([{"a\0b'\"%s": "c\0d"}])
    assert rows(api, dataset)["items"] == [{dataset["columns"][0]["name"]: "c\0d"}]
    for odd in ("%00", "%ff", "a%0a", "%27;--", "x" * 5000):
        problem(api.http.get(f"/datasets/{odd}"), 404)
        assert api.finish(api.http.get(f"/datasets?name={odd}"))["total"] == 0
