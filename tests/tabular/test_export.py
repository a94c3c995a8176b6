import csv
import io
import json
from datetime import datetime

import pyarrow.parquet as pq

from oddsmith.tabular.export import csv_stream, parquet_stream
from oddsmith.tabular.ingest.request_rows import read_rows
from tests.tabular.tables import read

FILE = (
    'n,level,note,day\n12345678901,a,"say ""hi"",\nthen go",2024-01-31\n-0.1,,; and so on,2024-02-01 10:00\n'
)


def exported(stream, table, copies=1):
    return b"".join(stream(table.summary.columns, table.chunks * copies))


def test_both_formats_read_back_the_same():
    table = read(FILE)
    for stream in (csv_stream, parquet_stream):
        assert read(exported(stream, table, copies=2)).rows == table.rows * 2


def test_parquet_keeps_the_types():
    first = pq.read_table(io.BytesIO(exported(parquet_stream, read(FILE)))).to_pylist()[0]
    assert (first["n"], first["day"]) == (12345678901.0, datetime(2024, 1, 31))


def test_no_text_runs_as_a_formula():
    table = read('[{"=x": "=1+1", "n": -1}, {"=x": "@home"}, {"=x": "-2+3"}, {"=x": "-2"}]')
    rows = list(csv.reader(io.StringIO(exported(csv_stream, table).decode())))
    assert rows == [["'=x", "n"], ["'=1+1", "-1"], ["'@home", ""], ["'-2+3", ""], ["-2", ""]]


def test_escaped_text_reads_back_as_it_was_stored():
    texts = ["+ve", "-ve", "=1+1", "'=1+1", "''@home", " =x", "'tis", "'-5", "-5"]
    table = read(json.dumps([{"=x": text, "y": "a"} for text in texts]), types="=x:text")
    file = exported(csv_stream, table)
    assert read(file, types="=x:text").rows == table.rows
    assert read(file, literal=True, header=True).cells("'=x")[0] == "'+ve"
    assert read_rows(file, table.summary.columns, 100, "").rows == table.rows
