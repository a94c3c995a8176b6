"""Fuzz the file readers: any input must be read or refused, never crash or hang.

    pip install atheris
    python fuzz/readers.py csv -max_total_time=180

Arguments after the target's name go to libFuzzer.
"""

import io
import sys
import tempfile
import zipfile
from contextlib import suppress
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any
from unittest import mock

import atheris
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import xlwt

with atheris.instrument_imports(include=["oddsmith"]):
    from oddsmith.errors import OddsmithError
    from oddsmith.tabular.export import csv_stream, to_rows
    from oddsmith.tabular.formats.base import count_lines
    from oddsmith.tabular.formats.delimited.arrow_parser import (
        parse_with_arrow,
        parse_with_types,
        well_quoted_end,
    )
    from oddsmith.tabular.formats.delimited.dialects import SPACES, Dialect, split_records
    from oddsmith.tabular.ingest.request_rows import read_rows
    from oddsmith.tabular.ingest.table import read_in_memory
    from oddsmith.tabular.options import Format, Limits, ReadOptions
    from oddsmith.tabular.schema import Column
    from oddsmith.tabular.values.cells import CellError, read_level, read_number
    from oddsmith.tabular.values.numbers import parse_number, parse_plain
    from oddsmith.tabular.values.plain_numbers import read_plain


LIMITS = Limits(max_bytes=10**6, max_cells=10**5, max_columns=200)
COLUMNS = [Column("x", "number"), Column("y", "category"), Column("z", "date")]
DIALECTS = [*map(Dialect, (",", ";", "\t", "|", SPACES)), Dialect(",", padded=True)]
PLAIN_START = b"x,n,y\n" + b"".join(b"%d.5,%d,a\n" % (row, row % 3) for row in range(16))
SHEET, CONTENT = "xl/worksheets/sheet1.xml", "content.xml"
ROWS = [["x", "y"], [1.5, "a"], ["=1", True], ["#N/A", "b"]]


def table(options: ReadOptions, data: bytes) -> None:
    with suppress(OddsmithError):
        summary, chunks = read_in_memory(data, options, LIMITS)
        assert sum(len(to_rows(chunk)) for chunk in chunks) == summary.row_count > 0
        b"".join(csv_stream(summary.columns, chunks)).decode()
        for warning in summary.warnings:
            warning.message.encode()


def both_shapes(form: Format | None, sparse: dict[str, Any], data: bytes) -> None:
    """Read a file as it comes, and with the options that give it a sparse column."""
    table(ReadOptions(format=form), data)
    table(ReadOptions(format=form, **sparse), data)


def typed(data: bytes) -> None:
    """Check that blocks parsed straight to numbers, and typed by a guess, give what their text gives.

    Some plain rows come first, so that the guess is made before the fuzzed ones are seen.
    """

    def outcome() -> object:
        try:
            summary, chunks = read_in_memory(PLAIN_START + data, ReadOptions(), LIMITS)
        except OddsmithError as error:
            return error.detail
        return summary, [to_rows(chunk) for chunk in chunks]

    with (
        mock.patch("oddsmith.tabular.formats.delimited.body.BLOCK_BYTES", 4),
        mock.patch("oddsmith.tabular.formats.delimited.reader.block_rows", return_value=1),
    ):
        with mock.patch("oddsmith.tabular.formats.delimited.body.parse_with_types", return_value=None):
            careful = outcome()
        with mock.patch("oddsmith.tabular.ingest.table._SAMPLE_BYTES", 1):
            quick = outcome()
    assert quick == careful, (quick, careful)


def request(data: bytes) -> None:
    with suppress(OddsmithError):
        assert 0 < len(read_rows(data, COLUMNS, 50, "Send fewer.")[0]) <= 50


def cell(data: bytes) -> None:
    """Check that the fast paths for numbers agree with the rules for one cell."""
    text = data.decode(errors="ignore")
    for column in COLUMNS:
        with suppress(CellError):
            read_level(column, text)
    if plain := read_plain(pa.array([text])):
        assert plain.values[0].as_py() == read_number(Column("x", "number", plain.mark or "."), text)
    for mark in ".,":
        if (value := parse_plain(text, mark)) is not None:
            assert value == parse_number(text).value(mark)


def tokenizers(data: bytes) -> None:
    """Check that Arrow splits the lines that we hand it just as our own tokenizer does."""
    text = data.decode("ascii", "ignore") + "\n"
    lines, dialect = text.encode(), Dialect(",")
    if well_quoted_end(lines, dialect) == len(lines) and (
        block := parse_with_arrow(lines, dialect, 2, count_lines(lines), {})
    ):
        theirs = [
            [cell or "" for cell in row] for row in zip(*(cells.to_pylist() for cells in block), strict=True)
        ]
        ours = [record.cells for record in split_records(text, dialect, 1, last=True)]
        assert list(filter(any, theirs)) == list(filter(any, ours))


def numbers(data: bytes) -> None:
    """Check that the cells which Arrow parses straight to numbers are plain ones, with those values."""
    lines = data.decode(errors="ignore").encode() + b"\n"
    for dialect, kind in product(DIALECTS, (pa.int64(), pa.float64())):
        given = lines.replace(b";", dialect.delimiter.encode()), dialect, 2, count_lines(lines)
        is_well_quoted = well_quoted_end(given[0], dialect) == len(given[0])
        if is_well_quoted and (block := parse_with_types(*given, {0: kind}, ["x", "y"])):
            texts, others = parse_with_arrow(*given, {})
            assert block[1] == others
            if texts.null_count < len(texts):
                plain = read_plain(texts)
                assert (plain.values, plain.na_counts) == (block[0], {})
                assert plain.mark is None or (plain.mark, kind) == (".", pa.float64())


def workbook_parts(engine: str) -> dict[str, bytes]:
    file = io.BytesIO()
    pd.DataFrame(ROWS).to_excel(file, engine=engine, header=False, index=False)
    with zipfile.ZipFile(file) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def sheet(parts: dict[str, bytes], changed: str, data: bytes) -> None:
    """Read a workbook whose sheet's XML is `data`. A changed archive would seldom pass its checksums."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in (parts | {changed: data}).items():
            archive.writestr(name, content)
    table(ReadOptions(), file.getvalue())


def xls_seed() -> bytes:
    book, file = xlwt.Workbook(), io.BytesIO()
    cells = book.add_sheet("data")
    for row, values in enumerate(ROWS):
        for column, value in enumerate(values):
            cells.write(row, column, value)
    book.save(file)
    return file.getvalue()


def zip_seed() -> bytes:
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("README", "About it")
        archive.writestr("table.csv", "x,y\n1,a\n")
    return file.getvalue()


def parquet_seed(nested: pa.Array) -> bytes:
    file = io.BytesIO()
    columns = {
        "x": [1.5, None],
        "y": ["a", "b"],
        "z": pa.array([1, 2], pa.timestamp("ms")),
        "s": nested,
    }
    pq.write_table(pa.table(columns), file, compression="none", store_schema=False)
    return file.getvalue()


CSV = [
    b'Title\n\nx,y,z\n,kg,\n1.5,"a ""b""\r\nc",31/01/2024\nNA,A,1 Feb 2024\nTotal,2,\n',
    b"sep=;\nx;y\n1.200,5;\xe9\n(3) \x80;007\n",
    b'# x y\n1  "a b"\n2\tc\n',
]
JSON = [b'{"n": 1, "rows": [{"x": 1, "y": {"a": [true]}}, {"x": "2"}]}', b'{"x": NaN}\n{"x": 1e3, "y": null}']
JSON += [b'[{"s": {"a": 1, "\\u00e9": -0.5}}, {"s": "{\'b\': 2, 3: 0}"}, {"s": null}, {"s": {}}]']
JSON += [
    pd.DataFrame(ROWS[1:], columns=ROWS[0]).to_json(orient=orient).encode()
    for orient in ("columns", "index", "split", "table", "values")
]
ARFF = [
    b"@relation\n@attribute x real\n@attribute y {a,'b c'}\n@attribute z date yy\n@data\n1,a,24\n{1 a},{2}",
    b"@relation\n@attribute x real\n@attribute w real\n@attribute y {a,b}\n@data\n{0 2,2 b}\n{1 '3'}\n1,0,a",
]
LIBSVM = [b"+1 qid:2 1:0.5 3:-1e3 # note\n-1 0:1\n", b"1 2:1 1500:2\n0\n0 007:1e-3 3:0\n"]
PARQUET = [
    parquet_seed(pa.array([{"i": 1}] * 2)),
    parquet_seed(pa.array([{"i": 1, "j": 2}, None], pa.map_(pa.string(), pa.int32()))),
]
XLSX, ODS = workbook_parts("openpyxl"), workbook_parts("odf")
TARGETS = {
    "csv": (partial(table, ReadOptions()), CSV),
    "json": (partial(both_shapes, "json", {"types": "s:sparse"}), JSON),
    "arff": (partial(both_shapes, "arff", {"sparse": True}), ARFF),
    "libsvm": (partial(both_shapes, "libsvm", {"sparse": True}), LIBSVM),
    "xlsx": (partial(sheet, XLSX, SHEET), [XLSX[SHEET]]),
    "ods": (partial(sheet, ODS, CONTENT), [ODS[CONTENT]]),
    "xls": (partial(table, ReadOptions()), [xls_seed()]),
    "zip": (partial(table, ReadOptions()), [zip_seed()]),
    "parquet": (partial(both_shapes, None, {"types": "s:sparse"}), PARQUET),
    "typed": (typed, [b'1.5,7,b\n"2",07,\n-1e3,0x1,07\ninf,NA,a\n,,\n 1,-999,a\n1,2,a\nTotal,3,\n']),
    "numbers": (numbers, [b'0;07\n"-10";a 07\n', b"0.5;0x1\r\n 1e3;\n;"]),
    "request": (request, CSV),
    "cell": (cell, [b"($1,200.5)", b"-1.5e3", b"Wed, 31 Jan 2024 10:00:00.5 pm +01:00", b"1.2.2024"]),
    "tokenizers": (tokenizers, [b'a,"b ""c""\r\n"\r\n\n"",d']),
}

if __name__ == "__main__":
    target, seeds = TARGETS[sys.argv[1]]
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(seeds):
            Path(corpus, str(number)).write_bytes(seed)
        atheris.Setup([sys.argv[0], "-timeout=10", *sys.argv[2:], corpus], lambda data: target(data))
        atheris.Fuzz()
