"""What Parquet and ARFF declare holds, in whatever way their writers chose to store it."""

import io
from datetime import datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from oddsmith.errors import TooLargeError
from oddsmith.tabular.options import Limits
from tests.tabular.tables import read, refusal


def parquet(columns, **options):
    file = io.BytesIO()
    pq.write_table(pa.table(columns), file, **options)
    return file.getvalue()


@pytest.mark.parametrize("encoding", ["DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"])
def test_strings_in_a_delta_encoding(encoding):
    columns = {"a": [f"k{n}" if n % 7 else None for n in range(300)], "b": list("xyz") * 100}
    file = parquet(columns, use_dictionary=["b"], column_encoding={"a": encoding}, row_group_size=200)
    assert read(file, Limits(max_held_bytes=1)).rows == pa.table(columns).to_pylist()


def test_a_long_prefix_counts_as_often_as_it_is_repeated():
    options = {"use_dictionary": False, "column_encoding": {"a": "DELTA_BYTE_ARRAY"}}
    with pytest.raises(TooLargeError, match="Unpacked"):
        read(parquet({"a": ["x" * 1000] * 1000}, **options), Limits(max_bytes=200_000))


@pytest.mark.parametrize("store_schema", [False, True])
def test_int96_times_far_from_today(store_schema):
    times = [datetime(1, 1, 1), datetime(2024, 1, 31, 1, 2, 3, 4), datetime(9999, 12, 31, 23, 59, 59)]
    file = parquet({"at": times}, use_deprecated_int96_timestamps=True, store_schema=store_schema)
    assert read(file).cells("at") == ["0001-01-01", "2024-01-31T01:02:03.000004", "9999-12-31T23:59:59"]


def test_a_page_that_fails_its_checksum():
    file = parquet({"a": ["first", "second"]}, compression="none", write_page_checksum=True)
    assert read(file).cells("a") == ["first", "second"]
    assert "checksum" in refusal(file.replace(b"first", b"furst", 1))


@pytest.mark.usefixtures("tiny_blocks")
def test_binary_is_left_out_unless_it_is_text():
    columns = {
        "picture": [b"so", b"far", b"only", b"text", b"\x89PNG"],
        "hash": pa.array([b"\x01\x02"] * 5, pa.binary(2)),
        "name": ["é".encode()] * 5,
    }
    table = read(parquet(columns))
    assert table.rows == [{"name": "é"}] * 5
    assert '"picture", "hash"' in table.warning("columns_left_out")
    assert "only binary" in refusal(parquet({"picture": columns["picture"]}))


def arff(declaration, *cells):
    return f"@relation r\n@attribute x {declaration}\n@data\n" + "".join(f'"{cell}"\n' for cell in cells)


def test_declared_levels_that_differ_in_case_are_kept_apart():
    table = read(arff("{a, A, b}", "a", "A", "A", "b"))
    assert (table.cells("x"), table.codes) == (["a", "A", "A", "b"], [])
    assert not read(arff("{a, b}", "a", "b")).column("x").case_sensitive


@pytest.mark.parametrize(
    ("pattern", "written", "timestamp"),
    [
        ("d/M/yyyy", "1/2/2024", "2024-02-01"),
        ("M.d.yy", "01.02.24", "2024-01-02"),
        ("yy/MM/dd", "03/02/01", "2003-02-01"),
        ("yyyy-dd-MM", "2024-01-02", "2024-02-01"),
        ("ddMMyyyyHHmm", "010220241030", "2024-02-01T10:30:00"),
        ("dd/MM/yyyy h:mm a", "01/02/2024 12:08 AM", "2024-02-01T00:08:00"),
        ("dd/MM/yyyy HH:mm:ss.SSS", "01/02/2024 10:00:00.050", "2024-02-01T10:00:00.050000"),
        (
            "EEE, d MMMM yyyy 'at' HH 'o''clock' z",
            "Wed, 4 July 2001 at 12 o'clock PDT",
            "2001-07-04T19:00:00",
        ),
        ("dd-MM-yyyy'T'HH:mmXXX", "01-02-2024T10:00+05:30", "2024-02-01T04:30:00"),
        ("yyyy-MM", "2024-02", "2024-02-01"),
        ("yyyyDDD", "2024060", "2024-02-29"),
        ("dd/MM/yyyy", "2024-02-01", "2024-02-01"),
    ],
)
def test_a_declared_date_pattern(pattern, written, timestamp):
    table = read(arff(f'date "{pattern}" % as exported', written))
    assert table.cells("x") == [timestamp]
    assert table.codes == ["converted_to_utc"] * pattern.endswith(("z", "X"))


@pytest.mark.parametrize(("pattern", "written"), [("MM/dd/yyyy", "13/01/2024"), ("yyyy ww", "2024 05")])
def test_a_date_against_its_pattern_is_not_guessed(pattern, written):
    assert "line 4" in refusal(arff(f'date "{pattern}"', written))


def test_text_stored_as_binary_may_have_a_stray_control_character():
    assert read(parquet({"note": [b"hello", b"a\x03b"]})).cells("note") == ["hello", "a\x03b"]
