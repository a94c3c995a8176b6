"""Read LIBSVM files. A row is a label and then index:value pairs, and a pair that is left out means 0.

A narrow file gets a column for each index, and a wide one gets one sparse column. Whole blocks of lines are
parsed at once, and a block is read line by line only to say what is wrong with it.
"""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from oddsmith.errors import quoted
from oddsmith.tabular.column_types.sparse import FEATURES, MOST_DENSE_COLUMNS
from oddsmith.tabular.formats.base import RawTable, RowBlock, block_rows, count_lines, lines_at, malformed
from oddsmith.tabular.options import Limits, ReadOptions
from oddsmith.tabular.values.entries import Entries
from oddsmith.tabular.values.numbers import PLAIN_NUMBER

_LONGEST_INDEX = 12
_PAIR = rf"\d{{1,{_LONGEST_INDEX}}}:(?:{PLAIN_NUMBER.pattern}|(?i:nan))".encode()
_ROW = re.compile(rb"([^\s:,;|]++)(?:\s++qid:\d++)?((?:\s++%s)*+)" % _PAIR)
_BLANK = re.compile(rb"\s")
_COMMENT = re.compile(rb"#[^\r\n]*")
_CURL = "; with curl, use --data-binary"
_COLON, _FEED, _RETURN = b":\n\r"
_IS_SEPARATOR = np.isin(np.arange(256), list(b" \t\n\r\v\f:"))
# The arrays that are made from this many bytes stay in the processor's cache.
_STEP = 2**20


class _Lines(NamedTuple):
    """_Lines are whole lines of the file without their comments. The first has this `number`, from 1."""

    data: bytes
    number: int


class _ParsedLines(NamedTuple):
    labels: pa.StringArray
    queries: pa.StringArray
    indices: NDArray[np.int64]
    entries: Entries


def looks_like_libsvm(head: bytes) -> bool:
    lines = list(filter(None, map(bytes.strip, _COMMENT.sub(b"", head).splitlines())))
    first = _ROW.match(lines[0]) if lines else None
    if first is None or not PLAIN_NUMBER.fullmatch(first[1].decode(errors="replace")):
        return False
    # A row of zeros is a bare label. The last line of `head` may be cut short, so only its start is judged.
    filled = islice(filter(_BLANK.search, lines), 10)
    return any(re.match(rb"[^\s:,;|]+\s+(qid:\d+\s+)?%s(\s|$)" % _PAIR, line) for line in filled)


def read_libsvm(file: IO[bytes], options: ReadOptions, limits: Limits) -> RawTable:
    start, is_sparse = file.tell(), options.wants_sparse(FEATURES)
    lowest, highest, rows, pairs, has_queries = 1, 0, 0, 0, False
    for lines in _blocks_of_lines(file, start, limits):
        has_queries |= b"q" in lines.data and b"qid:" in lines.data
        pairs += int(np.count_nonzero(np.frombuffer(lines.data, np.uint8) == _COLON))
        limits.check_cells(pairs)
        if not is_sparse:
            labels, _, indices, _ = _parse(lines)
            lowest, highest = int(indices.min(initial=lowest)), int(indices.max(initial=highest))
            if is_sparse is None and highest > MOST_DENSE_COLUMNS:
                is_sparse = True
            else:
                limits.check_shape(rows := rows + len(labels), highest - lowest + 2)
    features = [FEATURES] if is_sparse else list(map(str, range(lowest, highest + 1)))
    names = ["label", *features, *(["qid"] if has_queries else [])]
    raw = RawTable(names, {"format": "libsvm"}, decimal_point_columns={0}, is_sparse=True)
    if is_sparse:
        raw.declared[1] = "sparse"
    blocks = (
        block
        for lines in _blocks_of_lines(file, start, limits)
        for block in _blocks(lines, None if is_sparse else features)
    )
    raw.blocks = (block[: len(names)] for block in blocks if len(block[0]))
    return raw


def _blocks_of_lines(file: IO[bytes], start: int, limits: Limits) -> Iterator[_Lines]:
    number, is_last = 1, False
    while not is_last:
        data, is_last = lines_at(file, start, _STEP, number, limits)
        yield _Lines(_COMMENT.sub(b" ", data) if b"#" in data else data, number)
        start, number = start + len(data), number + count_lines(data)


def _blocks(lines: _Lines, dense: list[str] | None) -> Iterator[RowBlock]:
    """Yield the lines' labels, their features and their queries. `dense` names a narrow file's indices."""
    labels, queries, _, entries = _parse(lines)
    cells = entries.to_array()
    if dense is None:
        yield [labels, cells, queries]
        return
    if not np.isfinite(entries.values).all():  # Only "nan" is allowed, and stands for a missing value.
        _check_each(lines)
    step = block_rows(len(dense))
    for own in (slice(at, at + step) for at in range(0, len(labels), step)):
        yield [labels[own], *Entries.of(cells[own]).to_columns(dense), queries[own]]


def _parse(lines: _Lines) -> _ParsedLines:
    try:
        return _parse_at_once(b"\n" + lines.data)
    except ValueError:
        _check_each(lines)
        raise


def _parse_at_once(data: bytes) -> _ParsedLines:
    """Parse lines that start and end with a line end, or raise a ValueError.

    Token i lies between the separators at `marks[i]` and `marks[i + 1]`. One before a colon is an index, one
    after a colon is a value, and any other is a label.
    """
    codes = np.frombuffer(data, np.uint8)
    marks = np.flatnonzero((codes <= ord(" ")) | (codes == _COLON))
    if not (is_separator := _IS_SEPARATOR.take(kinds := codes.take(marks))).all():
        marks, kinds = marks[is_separator], kinds[is_separator]  # A label may hold a control character.
    offsets = np.empty(2 * len(marks), np.int32)
    offsets[::2], offsets[1::2] = marks, marks + 1
    pieces = pa.StringArray.from_buffers(len(offsets) - 2, pa.py_buffer(offsets[1:]), pa.py_buffer(data))

    def tokens(places: NDArray[Any]) -> pa.StringArray:
        return pieces.take(2 * places)

    is_colon, ends = kinds == _COLON, np.flatnonzero((kinds == _FEED) | (kinds == _RETURN))
    colons, others = np.flatnonzero(is_colon), np.flatnonzero(~(is_colon[:-1] | is_colon[1:]))
    firsts = others[marks[others + 1] > marks[others] + 1]
    line = ends.searchsorted(firsts, side="right")
    bounds = np.append(colons.searchsorted(firsts), len(colons))
    # Each line that is not blank has one label, and all its pairs follow that label.
    _require(np.diff(line).all() and np.array_equal(np.append(0, colons.searchsorted(ends[line])), bounds))
    labels, names = tokens(firsts), tokens(colons - 1)
    _require(not (is_colon[:-1] & is_colon[1:]).any())
    _require(not pc.match_substring_regex(labels, "[,;|]").true_count)
    queries = pa.nulls(len(labels), pa.string())
    if b"q" in data and (is_query := pc.equal(names, "qid").to_numpy(zero_copy_only=False)).any():
        places = np.flatnonzero(is_query)
        rows, written = bounds.searchsorted(places, side="right") - 1, tokens(colons[places])
        _require(np.array_equal(bounds[rows], places) and not pc.ascii_is_decimal(written).false_count)
        queries = written.take(pc.index_in(np.arange(len(labels)), pa.array(rows)))
        names, colons = names.filter(~is_query), colons[~is_query]
        bounds = bounds - places.searchsorted(bounds)
    lengths = pc.binary_length(names).to_numpy()
    _require(lengths.max(initial=0) <= _LONGEST_INDEX and not pc.ascii_is_decimal(names).false_count)
    indices = names.cast(pa.int64())
    if ((codes.take(marks.take(colons - 1) + 1) == ord("0")) & (lengths > 1)).any():
        names = indices.cast(pa.string())  # The index 007 is the index 7.
    entries = Entries(names, tokens(colons).cast(pa.float64()).to_numpy(), bounds)
    # Indices nearly always ascend within a row, and then none is repeated.
    falls = 1 + np.flatnonzero(np.diff(indices.to_numpy()) <= 0)
    _require(np.isin(falls, bounds).all() or entries.first_repeat() is None)
    return _ParsedLines(labels, queries, indices.to_numpy(), entries)


def _require(is_sound: object) -> None:
    if not is_sound:
        raise ValueError("A line of the LIBSVM file is malformed.")


def _check_each(lines: _Lines) -> None:
    """Refuse the first of these lines that is not a label and pairs, or that repeats an index."""
    for number, line in enumerate(map(bytes.strip, lines.data.splitlines()), lines.number):
        if line and (complaint := _fault(line)):
            raise malformed("LIBSVM file", number, complaint)


def _fault(line: bytes) -> str | None:
    label = line.split(maxsplit=1)[0].decode(errors="replace")
    if ":" in label:
        return f"it starts with {quoted(label)}, and not with a label. Give every row one, such as 0"
    if "," in label:
        return f"{quoted(label)} is several labels, and a row can have only one"
    end = match.end() if (match := _ROW.match(line)) else 0
    if match is None or end < len(line):
        # The match may have stopped within a token, as it does in 3:1,5.
        start = max((blank.end() for blank in _BLANK.finditer(line, 0, end + 1)), default=0)
        if re.match(rb"\s*\d{%d,}:" % (_LONGEST_INDEX + 1), line[start:]):
            return f"an index has over {_LONGEST_INDEX} digits. Hash the features into a smaller range"
        rest = quoted(line[start:].strip().decode(errors="replace"))
        return f"{rest} is out of place. Write a label, then pairs like 3:0.5{_CURL}"
    indices = Counter(int(pair.partition(b":")[0]) for pair in match[2].split())
    repeated = (index for index, times in indices.items() if times > 1)
    return next(
        (f"the index {index} is repeated. Give each once in a line{_CURL}" for index in repeated), None
    )
