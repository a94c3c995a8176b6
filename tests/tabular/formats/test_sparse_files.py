"""Files that give a sparse column: wide LIBSVM and ARFF, and the objects of JSON, CSV and Parquet."""

import gzip
import io
import math

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import sparse
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from oddsmith.errors import TooLargeError
from oddsmith.tabular.column_types import sparse as sparse_type
from oddsmith.tabular.ingest.table import read_in_memory
from oddsmith.tabular.options import Limits, ReadOptions
from oddsmith.tabular.profiler import Profiler
from oddsmith.tabular.values.entries import dictionary_encoded
from tests.tabular.tables import read, refusal

LIBSVM = b"1 2:0.5 1001:3\n-1\n1 7:-2\n"
CELLS = [{"2": 0.5, "1001": 3}, {}, {"7": -2}]


def cells(table):
    return [row["features"] for row in table.rows]


def parquet(array):
    pq.write_table(pa.table({"features": array, "y": range(len(array))}), file := io.BytesIO())
    return file.getvalue()


def arff(rows, kind="numeric"):
    attributes = "".join(f"@attribute w{at} {kind}\n" for at in range(1001))
    return f"@relation r\n{attributes}@attribute class {{ham,'sp am'}}\n@data\n{rows}"


def distinct_names(count):
    return b"".join(b"1 %d:1 %d:1\n" % (at, at + 1) for at in range(1, count, 2))


def test_only_an_index_past_a_thousand_or_the_option_makes_a_libsvm_file_sparse():
    assert len(read(b"1 1000:1\n").names) == 1001
    assert len(read(LIBSVM, sparse=False).names) == 1002
    for table in (
        read(b"1 1001:1\n"),
        read(b"1 2:1\n", sparse=True),
        read(b"1 2:1\n", types="features:sparse"),
    ):
        assert table.names == ["label", "features"]


@pytest.mark.parametrize(
    "file",
    [
        b"# made by hand\n\n1 2:0.5 1001:3 # id:7\n-1 #\n\n1 7:-2",
        b"\xef\xbb\xbf" + LIBSVM.replace(b"\n", b" \r\n"),
        LIBSVM.replace(b"\n", b"\r").replace(b" ", b"\t "),
        b"+1 1001:3e0 002:.5 9:0\n-1 0:0\n+1 7:-2.\n",
        b"1 qid:1 2:0.5 1001:3\n-1 qid:1\n1 qid:2 7:-2\n",
        gzip.compress(LIBSVM),
    ],
)
def test_libsvm_as_people_save_it(file):
    table = read(file)
    assert (cells(table), [row["label"] for row in table.rows]) == (CELLS, [1, -1, 1])


def test_libsvm_may_start_with_many_rows_of_zeros():
    assert cells(read(b"0\n" * 20 + LIBSVM)) == [{}] * 20 + CELLS


def test_a_libsvm_file_of_many_blocks_reads_as_scikit_learn_reads_it():
    random = np.random.default_rng(0)
    matrix = sparse.random_array((3000, 10**5), density=3e-4, format="csr", rng=random)
    dump_svmlight_file(matrix, np.arange(3000), file := io.BytesIO(), query_id=np.arange(3000) // 7)
    expected, _, queries = load_svmlight_file(io.BytesIO(file.getvalue()), query_id=True)
    table = read(file.getvalue())
    assert cells(table) == [dict(zip(map(str, row.indices), row.data, strict=True)) for row in expected]
    assert [row["qid"] for row in table.rows] == queries.tolist()
    assert table.summary.columns[1].profile.names == len(np.unique(expected.indices))
    assert "line 3001" in refusal(file.getvalue() + b"1 2:x\n")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("1 3:1 9:1 03:2", "line 4: the index 3 is repeated"),
        ("1,2 3:1", 'line 4: "1,2" is several labels'),
        ("3:1 4:1", "not with a label"),
        ("1 3:1,5", 'line 4: "3:1,5" is out of place'),
        ("1 3:1 18446744073709551615:1", "line 4: an index has over 12 digits"),
        ("1 3:1 qid:2", 'line 4: "qid:2" is out of place'),
        ("1 3:nan", "sparse=false"),
        ("1 3:1e999", 'Row 4, column "features": The value of "3" is "inf"'),
    ],
)
def test_a_bad_libsvm_line_is_refused_with_its_cause(line, cause):
    assert cause in refusal(LIBSVM + line.encode())


@pytest.mark.parametrize("kind", ["numeric", "{0,1}"])
@pytest.mark.parametrize("one", ["1", "'1'"])
def test_a_wide_sparse_arff_file_keeps_its_class_and_weights_beside_one_sparse_column(kind, one):
    file = arff(f"{{0 1, 1000 {one}, 1001 'sp am'}}, {{2}}\n{{}}\n{{5 0, 7 1}} % a remark\n", kind)
    assert read(file).rows == [
        {"class": "sp am", "features": {"w0": 1, "w1000": 1}, "row_weight": 2},
        {"class": "ham", "features": {}, "row_weight": 1},
        {"class": "ham", "features": {"w7": 1}, "row_weight": 1},
    ]
    assert len(read(file, sparse=False).names) == 1003


@pytest.mark.parametrize(
    ("kind", "row", "cause"),
    [
        ("numeric", "{3 x}", 'line 1006: "x" is not a number'),
        ("numeric", "{3 ?}", 'Row 2, column "features": The value of "w3"'),
        ("numeric", "{3 1, 3 2}", "line 1006: the index 3 is repeated"),
        ("{0,1}", "{3 2}", 'line 1006: "2" is not among the levels'),
    ],
)
def test_a_bad_row_of_a_wide_arff_file_is_refused_with_its_place(kind, row, cause):
    assert cause in refusal(arff(f"{{1 1}}\n{row}\n", kind))


@pytest.mark.parametrize(
    "file",
    [
        '[{"features": {"2": 0.5, "1001": 3}}, {"features": {"9": 0}}, {"features": {"7": -2}}, {}]',
        '{"features": {"2": 0.5, "1001": 3}}\n{"features": {}}\n{"features": {"7": -2}}\n{}\n',
        'features,n\n"{""2"": 0.5, ""1001"": 3}",1\n{},2\n"{""7"": -2}",3\nNA,4\n',
        "features,n\n\"{'2': 0.5, '1001': 3}\",1\n{},2\n{7: -2},3\n,4\n",
        parquet(pa.array([*CELLS, None], pa.map_(pa.string(), pa.float32()))),
        parquet(pa.array([{2: 0.5, 1001: 3}, {9: 0}, {7: -2}, None], pa.map_(pa.int32(), pa.float64()))),
        parquet(pa.array([*CELLS, None])),
    ],
    ids=["json", "jsonl", "csv", "csv of pandas", "map", "map of integers", "struct"],
)
def test_every_form_gives_the_same_cells(file):
    assert cells(read(file, types="features:sparse")) == [*CELLS, None]


@pytest.mark.parametrize("entries", [[("a", 1), ("a", 2)], [("a", None)], [("a", np.inf)]])
def test_a_bad_map_in_parquet_is_refused_with_its_row(entries):
    file = parquet(pa.array([[("a", 1)], entries], pa.map_(pa.string(), pa.float64())))
    assert refusal(file, types="features:sparse").startswith('Row 2, column "features"')


def test_the_limit_on_cells_counts_the_entries():
    file, options = b'{"f": {"a": 1, "b": 1, "c": 1}}\n' * 10, ReadOptions(types="f:sparse")
    assert read_in_memory(file, options, Limits(max_cells=30))[0].row_count == 10
    with pytest.raises(TooLargeError, match="29 cells"):
        read_in_memory(file, options, Limits(max_cells=29))


def test_too_many_names_are_refused_in_the_upload(monkeypatch):
    monkeypatch.setattr(sparse_type, "MAX_NAMES", 2000)
    assert read(distinct_names(2000)).summary.columns[1].profile.names == 2000
    with pytest.raises(TooLargeError, match="2,000 names"):
        read(distinct_names(2100))


def test_chunks_go_by_the_entries_and_a_saved_profiler_goes_on_counting_names():
    lines = (
        b"1 " + b" ".join(b"%d:1" % at for at in range(row, row + 1000)) for row in range(0, 10**6, 1000)
    )
    summary, chunks = read_in_memory(b"\n".join(lines), ReadOptions(), Limits())
    assert len(chunks) == math.ceil(sum(chunk.nbytes for chunk in chunks) / 8e6) > 1
    assert summary.columns[1].profile.names == approx(10**6, rel=0.02)
    resumed = Profiler.restored(summary.columns, Profiler.of(summary.columns, chunks[0]).state())
    for chunk in chunks[1:]:
        resumed.add(chunk)
    assert resumed.columns()[1].profile == summary.columns[1].profile


@given(st.lists(st.integers(0, 3000).map(str) | st.sampled_from(["007", "", "٣", "9" * 10, "a"]), max_size=9))
def test_names_are_encoded_as_arrow_encodes_them(last):
    names = pa.array([*map(str, range(2000, 0, -2)), *last])
    assert dictionary_encoded(names).equals(names.dictionary_encode())


@given(st.lists(st.text(), min_size=1, max_size=3, unique=True))
def test_any_dict_that_pandas_prints_is_read_back(names):
    cell = dict.fromkeys([*names, "it's\xa0\\", "np.int64(1)"], np.float64(0.5)) | {"n": np.int64(2)}
    file = pd.DataFrame({"features": [cell], "y": [1]}).to_csv(index=False).encode()
    assert cells(read(file, types="features:sparse")) == [cell]


def test_objects_of_numbers_in_a_csv_draw_the_option_that_reads_them():
    file = b"".join([b"basket,y\n", *(b'"{""tea"": %d}",1\n' % at for at in range(5))])
    summary, _ = read_in_memory(file, ReadOptions(), Limits())
    assert [(each.code, each.fix) for each in summary.warnings] == [
        ("looks_sparse", {"types": '"basket:sparse"'})
    ]
    assert not read_in_memory(file.replace(b"}", b"?}"), ReadOptions(), Limits())[0].warnings
