"""A zip of one table, and files that cannot be read."""

import gzip
import io
import zipfile

import pandas as pd
import pytest

from oddsmith.errors import InvalidInputError, TooLargeError
from oddsmith.tabular.ingest.request_rows import read_rows
from oddsmith.tabular.options import Limits
from oddsmith.tabular.schema import Column
from tests.tabular.tables import read, refusal

FRAME = pd.DataFrame({"x": [1, 2], "y": ["a", "b"]})
CSV, ROWS = FRAME.to_csv(index=False).encode(), FRAME.to_dict("records")


def zipped(members, method=zipfile.ZIP_DEFLATED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def saved(write, **options):
    file = io.BytesIO()
    write(file, **options)
    return file.getvalue()


@pytest.mark.parametrize(
    "members",
    [
        {"table": CSV},
        {"t/": b"", "t/a.csv": CSV, "t/.DS_Store": b"\0", "__MACOSX/t/._a.csv": b"\0"},
        {"a.csv.gz": gzip.compress(CSV, mtime=0)},
        {"a.xlsx": saved(FRAME.to_excel, index=False)},
        {"a.parquet": FRAME.to_parquet()},
    ],
    ids=lambda members: next(iter(members)),
)
def test_a_zip_of_one_table(members):
    table = read(zipped(members))
    assert (table.rows, table.codes, table.summary.read_as["compression"]) == (ROWS, [], "zip")


@pytest.mark.parametrize(
    ("name", "beside"), [("a.txt", "README.txt"), ("a.csv", "notes.txt"), ("a.data", "a.names")]
)
def test_what_describes_the_table_is_passed_over_aloud(name, beside):
    table = read(zipped({beside: b"About the data", name: CSV}), format="csv")
    assert table.rows == ROWS
    assert beside in table.warning("other_files")


def test_a_zip_that_cannot_be_read_says_why():
    locked = bytearray(zipped({"a.csv": CSV}))
    locked[locked.index(b"PK\x01\x02") + 8] |= 1
    assert "password" in refusal(bytes(locked))
    assert '"train.csv", "test.csv"' in refusal(zipped({"train.csv": CSV, "test.csv": CSV}))
    assert "no file" in refusal(zipped({}))
    assert "Deflate" in refusal(zipped({"a.csv": CSV}, zipfile.ZIP_BZIP2))
    assert "cut off" in refusal(zipped({"a.csv": CSV})[:-30])
    assert "damaged" in refusal(zipped({"a.csv": CSV}, zipfile.ZIP_STORED).replace(b"1,a", b"3,a"))
    assert "office document" in refusal(zipped({"[Content_Types].xml": b"", "word/document.xml": b""}))


def test_the_limit_holds_for_what_is_unpacked():
    with pytest.raises(TooLargeError, match="Unpacked"):
        read(zipped({"a.csv": CSV * 1000}), Limits(max_bytes=5000))


def test_rows_to_predict_are_not_unpacked():
    with pytest.raises(InvalidInputError, match="zipped"):
        read_rows(zipped({"a.csv": CSV}), [Column("x", "number")], 10, "Send fewer.")


@pytest.mark.parametrize("version", [114, 117, 118])
def test_stata_is_named(version):
    file = saved(FRAME.to_stata, version=version)
    assert "Stata" in refusal(file)
    assert "Stata" in refusal(zipped({"a.dta": file}))


def test_spss_is_named():
    assert "SPSS" in refusal(b"$FL2@(#) IBM SPSS STATISTICS".ljust(64) + b"\2\0\0\0")


def test_a_description_of_the_table_is_not_taken_for_it():
    assert read(zipped({"data.txt": CSV, "metadata.json": b'{"title": "x"}'})).rows == ROWS
