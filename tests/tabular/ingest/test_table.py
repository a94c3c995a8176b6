"""Chunks, progress and limits."""

import gzip
import io
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from oddsmith.errors import TooLargeError
from oddsmith.tabular.ingest.chunks import Chunker
from oddsmith.tabular.ingest.table import read_table
from oddsmith.tabular.options import Limits, ReadOptions
from oddsmith.tabular.schema import Column
from tests.tabular.tables import read

LARGE = "x,y\n" + "".join(f"{row},{'ab'[row // 25_000]}\n" for row in range(45_000))


def parquet(**columns):
    file = io.BytesIO()
    pq.write_table(pa.table(columns), file)
    return file.getvalue()


def test_chunks_are_the_same_from_any_format():
    table = read(LARGE)
    assert [chunk["y"].dictionary.to_pylist() for chunk in table.chunks] == [["a"], ["a", "b"], ["b"]]
    assert [len(chunk) for chunk in table.chunks] == [20_000, 12_500, 12_500]
    assert read(json.dumps(table.rows)).chunks == table.chunks
    assert read(parquet(x=table.cells("x"), y=table.cells("y"))).chunks == table.chunks


def chunk_sizes(batches, kind):
    chunker, sizes = Chunker([Column(str(at), kind) for at in range(batches[0].num_columns)]), []
    for batch in batches:
        chunker.add(batch)
        sizes += [sum(map(len, pieces)) for pieces in chunker.cut(is_end=batch is batches[-1])]
    return sizes


@pytest.mark.parametrize(
    ("rows", "columns", "sizes"),
    [(150, 5, [150]), (30_001, 2, [15_001, 15_000]), (10**5, 50, [20_000] * 5), (2000, 4000, [500] * 4)],
)
def test_chunk_sizes(rows, columns, sizes):
    assert chunk_sizes([pa.record_batch([np.zeros(rows)] * columns, [""] * columns)], "number") == sizes


def test_a_long_table_has_few_chunks():
    sizes = chunk_sizes([pa.record_batch({"x": np.zeros(10**6)}) for _ in range(5)], "number")
    assert (sum(sizes), sizes[0], max(sizes)) == (5 * 10**6, 20_000, 250_000)
    assert len(sizes) < 65


@pytest.mark.parametrize(("kind", "length"), [("text", 5), ("category", 104)])
def test_long_strings_that_crowd_together_cut_a_chunk(monkeypatch, kind, length):
    monkeypatch.setattr("oddsmith.tabular.ingest.chunks._CHUNK_BYTES", 20)
    batch = pa.record_batch({"x": ["x" * length] * 8 + [None] * 8})
    for batches in ([batch], [batch[:1], batch[1:7], batch[7:]]):
        assert chunk_sizes(batches, kind) == [2, 2, 2, 10]


def test_progress_rises_to_one_and_can_cancel():
    shares = []
    read_table(io.BytesIO(LARGE.encode()), ReadOptions(), Limits(), {}, shares.append)
    assert shares == sorted(shares)
    assert shares[-1] == 1

    def cancel(share):
        raise InterruptedError

    with pytest.raises(InterruptedError):
        read_table(io.BytesIO(LARGE.encode()), ReadOptions(), Limits(), {}, cancel)


@pytest.mark.slow
def test_a_wide_table():
    rows = [[f"c{column}" for column in range(10_000)], ["1.5"] * 10_000, ["2"] * 10_000]
    assert read("".join(",".join(row) + "\n" for row in rows)).types == ["number"] * 10_000


@pytest.mark.parametrize(
    ("file", "limits", "code"),
    [
        (LARGE, Limits(max_bytes=1000), "file_too_large"),
        (gzip.compress(b"x\n" * 10**6), Limits(max_bytes=10**4), "file_too_large"),
        (parquet(x=["long" * 1000] * 1000), Limits(max_bytes=10**5), "file_too_large"),
        (LARGE, Limits(max_cells=1000), "too_many_cells"),
        (parquet(x=[0] * 2000), Limits(max_cells=1000), "too_many_cells"),
        ("a,b,c\n1,2,3\n", Limits(max_columns=2), "too_many_columns"),
        ('[{"a": 1}, {"b": 1}, {"c": 1}]', Limits(max_columns=2), "too_many_columns"),
        ("1 999:1\n", Limits(max_columns=999), "too_many_columns"),
        ("1 1:1 2:1 9999:1\n", Limits(max_cells=2), "too_many_cells"),
        ("x,y\n1," + "a" * 2000 + "\n", Limits(max_cell_bytes=1000), "cell_too_large"),
        ('x,y\n1,"' + ("a" * 999 + "\n") * 10_000, Limits(max_row_bytes=10**5), "row_too_large"),
        ('[{"x": "' + "a" * 2**21, Limits(max_row_bytes=10**5), "row_too_large"),
        ('{"a":' * 40 + "1" + "}" * 39 + ',"b":1}', Limits(), "json_too_deep"),
        ("[" * 10**5, Limits(), "json_too_deep"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 17 else "",
)
def test_limits(file, limits, code):
    with pytest.raises(TooLargeError) as caught:
        read(file, limits)
    assert caught.value.code == code


@pytest.mark.parametrize("header", ["x,y", "x,yy", "x,yyy", "x,yyyy", "x,yyyyy"])
def test_a_crlf_may_straddle_two_of_arrows_pieces(header):
    rows = 2**20 // 5
    table = read(f"{header}\r\n{'1' * len(header)},2\r\n" + "1,2\r\n" * rows)
    assert table.summary.row_count == rows + 1
    assert "blank_rows" not in table.summary.read_as


def test_chunks_of_zeros_count_in_a_profile():
    cells = np.zeros(70_000)
    cells[[5, 69_000]] = 2.5, 7
    profile = read("x\n" + "\n".join(map(str, cells))).column("x").profile
    assert (profile.distinct, profile.minimum, profile.maximum) == (3, 0, 7)
    assert (profile.mean, profile.std) == pytest.approx((cells.mean(), cells.std(ddof=1)))
