"""Read LIBSVM files. A row is a label and then index:value pairs, and a pair that is left out means 0."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from oddsmith.errors import quoted
from oddsmith.tabular.formats.base import RawTable, RowBlock, block_rows, each_line, malformed
from oddsmith.tabular.options import Limits, ReadOptions
from oddsmith.tabular.values.numbers import PLAIN_NUMBER

_PAIR = rf"\d{{1,12}}:(?:{PLAIN_NUMBER.pattern}|(?i:nan))".encode()
_ROW = re.compile(rb"([^\s:,;|]++)(?:\s++qid:(\d++))?((?:\s++%s)*+)" % _PAIR)
_CURL = "; with curl, use --data-binary"
_INDEX = re.compile(rb"\s(\d{1,12}):")


class _SparseRow(NamedTuple):
    label: str
    query: str | None
    indices: NDArray[np.intp]
    values: NDArray[np.float64]


def looks_like_libsvm(head: bytes) -> bool:
    lines = list(islice(filter(None, map(_content, head.splitlines())), 10))
    first = _ROW.match(lines[0]) if lines else None
    if first is None or not PLAIN_NUMBER.fullmatch(first[1].decode(errors="replace")):
        return False
    # The last line of `head` may be cut short, so only its start is judged.
    return any(re.match(rb"[^\s:,;|]+\s+(qid:\d+\s+)?%s(\s|$)" % _PAIR, line) for line in lines)


def read_libsvm(file: IO[bytes], options: ReadOptions, limits: Limits) -> RawTable:
    start = file.tell()
    lowest, highest, has_queries = 1, 0, False
    for rows, (_, line) in enumerate(_lines(file, limits), 1):
        indices = list(map(int, _INDEX.findall(line)))
        lowest, highest = min([lowest, *indices]), max([highest, *indices])
        has_queries |= b"qid:" in line
        limits.check_shape(rows, highest - lowest + 2)
    file.seek(start)
    features = range(lowest, highest + 1)
    names = ["label", *map(str, features), *(["qid"] if has_queries else [])]
    raw = RawTable(names, {"format": "libsvm"}, decimal_point_columns={0}, is_sparse=True)
    parsed = (_row(line, number) for number, line in _lines(file, limits))
    batches = iter(lambda: list(islice(parsed, block_rows(len(features)))), [])
    raw.blocks = (_block(batch, features, has_queries) for batch in batches)
    return raw


def _content(line: bytes) -> bytes:
    return line.partition(b"#")[0].strip()


def _lines(file: IO[bytes], limits: Limits) -> Iterator[tuple[int, bytes]]:
    return ((number, content) for number, line in each_line(file, limits) if (content := _content(line)))


def _row(line: bytes, number: int) -> _SparseRow:
    match = _ROW.match(line)
    if match is None or match.end() < len(line):
        rest = line[match.end() if match else 0 :].decode(errors="replace").strip()
        complaint = f"{quoted(rest)} is out of place. Write a label, then pairs like 3:0.5{_CURL}"
        raise malformed("LIBSVM file", number, complaint)
    numbers = np.array(match[3].replace(b":", b" ").split(), np.float64)
    indices = numbers[0::2].astype(np.intp)
    if len(set(indices.tolist())) < len(indices):
        raise malformed("LIBSVM file", number, f"an index is repeated. Give each once in a line{_CURL}")
    return _SparseRow(match[1].decode(), match[2].decode() if match[2] else None, indices, numbers[1::2])


def _block(rows: list[_SparseRow], features: range, has_queries: bool) -> RowBlock:
    dense = np.zeros((len(features), len(rows)))
    for position, row in enumerate(rows):
        dense[row.indices - features.start, position] = row.values
    labels = pa.array([row.label for row in rows], pa.string())
    queries = [pa.array([row.query for row in rows], pa.string())] if has_queries else []
    return [labels, *(pa.array(values, from_pandas=True) for values in dense), *queries]
