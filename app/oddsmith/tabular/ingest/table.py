"""Read a file into typed chunks, in two passes and in bounded memory.

The first pass parses the file, gathers each column's statistics and spills the parsed blocks. The second
gives those blocks the types that were inferred from whole columns, and cuts them into chunks, which every
later fit takes as its partitions. The cuts depend on the table alone, so the same rows give the same results
from any format.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from oddsmith.errors import DataWarning
from oddsmith.tabular.column_types.registry import type_of
from oddsmith.tabular.formats.base import ReadAs
from oddsmith.tabular.ingest.first_pass import FirstPass, FirstPassResult, Spill, prefetch
from oddsmith.tabular.ingest.upload import Upload, open_upload, scratch_file
from oddsmith.tabular.names import is_id_name, may_be_id_name
from oddsmith.tabular.options import Limits, ReadOptions
from oddsmith.tabular.profiler import Profiler
from oddsmith.tabular.schema import Column, find_name, row_width
from oddsmith.tabular.type_inference.infer import InferredColumn
from oddsmith.tabular.type_inference.sentinels import SentinelScan
from oddsmith.tabular.values.arrays import (
    map_levels,
)

_FIRST_PASS_SHARE = 0.6
_MOST_WARNINGS_OF_A_KIND = 50

_CHUNK_BYTES = 8_000_000
TEXT_IN_CHUNK = _CHUNK_BYTES // 2
"""A chunk holds about this many characters of text, which counts double for the work of tokenising it."""
_USUAL_ROWS = 20_000
_MOST_ROWS = 250_000
_FEWEST_WIDE_ROWS = 500
_USUAL_CHUNKS = 50
_MOST_STRING_BYTES = 32_000_000


@dataclass(frozen=True)
class TableSummary:
    """A TableSummary holds all that is known of a table but its cells."""

    columns: list[Column]
    row_count: int
    read_as: ReadAs
    warnings: list[DataWarning]
    profiler: Profiler | None = field(default=None, compare=False, repr=False)
    """This profiler has taken all the table's chunks, and can go on to more."""
    absent: dict[str, NDArray[np.bool_]] = field(default_factory=dict, compare=False, repr=False)
    """This maps a column's name to a mask of the rows that lack its key, in a keyed append of JSON."""


def read_table(
    file: IO[bytes],
    options: ReadOptions,
    limits: Limits,
    store: Callable[[pa.RecordBatch], None],
    progress: Callable[[float], None],
) -> TableSummary:
    """Read a file, and pass its chunks to `store` in order. Both callbacks run in the caller's thread."""
    with open_upload(file, options, limits) as upload, scratch_file() as scratch:
        first_pass, spill = _run_first_pass(upload, scratch, options, limits, progress)
        first_pass = _with_sentinels(first_pass, spill, options)
        inferred_columns = [inferred.column for inferred in first_pass.columns]
        limits.check_cells(first_pass.row_count * row_width(inferred_columns))
        profiler = Profiler(inferred_columns)
        stored = 0
        with prefetch(_chunks(spill, first_pass)) as typed, prefetch(_profiled(typed, profiler)) as chunks:
            for chunk in chunks:
                store(chunk)
                stored += len(chunk)
                progress(_FIRST_PASS_SHARE + (1 - _FIRST_PASS_SHARE) * stored / first_pass.row_count)
    columns = [
        _with_file_hints(*pair, first_pass)
        for pair in zip(profiler.columns(), first_pass.columns, strict=True)
    ]
    warnings = first_pass.warnings + [warning for each in first_pass.columns for warning in each.warnings]
    read_as = first_pass.read_as | _conventions(first_pass.columns)
    return TableSummary(
        columns, first_pass.row_count, read_as, capped_warnings(warnings), profiler, first_pass.absent
    )


def _with_sentinels(first_pass: FirstPassResult, spill: Spill, options: ReadOptions) -> FirstPassResult:
    """Find the numbers, such as -999, that stand for missing values, and add them to their columns' rules.

    A column is scanned only if its least or greatest number is such a one, and only until others come near.
    """
    scans = [
        SentinelScan(each, options.earlier.column(each.column.name))
        for each in first_pass.columns
        if each.column.type == "number" and each.stats.sentinels and not each.column.sparse
        if options.earlier.key is None or not find_name(options.earlier.key, [each.column.name])
    ]
    for block in _typed_blocks(spill, [scan.inferred for scan in scans]) if scans else ():
        for scan, cells in zip(scans, block.columns, strict=True):
            if scan.has_suspects:
                scan.add(cells)
        if not any(scan.has_suspects for scan in scans):
            break
    found = {scan.inferred.position: scan.result() for scan in scans if scan.has_suspects}
    return replace(first_pass, columns=[found.get(each.position, each) for each in first_pass.columns])


def _with_file_hints(column: Column, inferred: InferredColumn, first_pass: FirstPassResult) -> Column:
    """Add to a column's profile what only its file showed."""
    assert column.profile is not None
    name = column.name
    nearly_numbers = column.type != "number" and any(
        each.code == "mostly_numbers" for each in inferred.warnings
    )
    # Measurements seldom repeat either, but they are not codes.
    is_measured = nearly_numbers and not (is_id_name(name) or may_be_id_name(name))
    profile = replace(
        column.profile,
        identifier=column.profile.identifier and not is_measured,
        mostly_numbers=nearly_numbers,
        placeholder=inferred.placeholder,
        declared_index=name in first_pass.indexes,
        row_weights=name == first_pass.weights,
    )
    return replace(column, profile=profile)


def _run_first_pass(
    upload: Upload,
    scratch: IO[bytes],
    options: ReadOptions,
    limits: Limits,
    progress: Callable[[float], None],
) -> tuple[FirstPassResult, Spill]:
    """Run the first pass, and repeat it if a column was misread or its final name changes its options."""
    furthest = 0.0

    def report() -> None:
        nonlocal furthest
        furthest = max(furthest, upload.share_read())
        progress(_FIRST_PASS_SHARE * furthest)

    as_strings: set[int] = set()
    templates: dict[int, Column] = {}
    while True:
        spill = Spill(scratch)
        first_pass = FirstPass(upload.read(), spill, options, limits, as_strings, templates).run(report)
        misread = {inferred.position for inferred in first_pass.columns if inferred.must_be_read_again}
        columns, is_first = first_pass.columns, not templates
        own = options.missing_by_column([each.column.name for each in columns], are_all=True)
        templates = {
            each.position: options.template(each.column.name, own.get(each.column.name, ()))
            for each in columns
        }
        is_misnamed = is_first and any(each.stats.template != templates[each.position] for each in columns)
        if not (misread or is_misnamed):
            return first_pass, spill
        as_strings |= misread


def _chunks(spill: Spill, first_pass: FirstPassResult) -> Iterator[pa.RecordBatch]:
    columns = [inferred.column for inferred in first_pass.columns]
    schema = pa.schema([(column.name, type_of(column).arrow_type) for column in columns])
    text = sum(inferred.stats.characters for inferred in first_pass.columns if inferred.column.type == "text")
    count = chunk_count(first_pass.row_count, row_width(columns), text)
    for batch in rechunk(_typed_blocks(spill, first_pass.columns), first_pass.row_count, count):
        arrays = [
            type_of(column).to_chunk(cells) for column, cells in zip(columns, batch.columns, strict=True)
        ]
        yield pa.RecordBatch.from_arrays(arrays, schema=schema)


def _profiled(chunks: Iterator[pa.RecordBatch], profiler: Profiler) -> Iterator[pa.RecordBatch]:
    for chunk in chunks:
        profiler.add(chunk)
        yield chunk


def _typed_blocks(spill: Spill, columns: list[InferredColumn]) -> Iterator[pa.RecordBatch]:
    first_row = 0
    for block in spill:
        # A JSON key that first appears late is absent from the early blocks.
        absent = columns[-1].position + 1 - len(block)
        block += [pa.nulls(len(block[0]), pa.string())] * absent
        arrays = [_typed(block[inferred.position], inferred, first_row) for inferred in columns]
        yield pa.RecordBatch.from_arrays(arrays, [""] * len(arrays))
        first_row += len(block[0])


def _typed(cells: pa.Array, inferred: InferredColumn, first_row: int) -> pa.Array:
    column, respelt = inferred.column, inferred.replacements
    cells = type_of(column).read_array(column, cells, first_row)
    return (
        map_levels(cells, lambda level: respelt.get(level, level), column.name, first_row)
        if respelt
        else cells
    )


def _conventions(columns: list[InferredColumn]) -> ReadAs:
    """Report the decimal mark that most columns were read with, and the date order if it mattered."""
    marks = Counter(each.column.decimal for each in columns if each.column.type == "number")
    orders = Counter(
        "dmy" if each.column.day_first else "mdy"
        for each in columns
        if each.column.type == "date" and each.stats.dates.convention_matters
    )
    found: ReadAs = {"decimal": marks.most_common(1)[0][0]} if marks else {}
    if orders:
        found["date_order"] = orders.most_common(1)[0][0]
    return found


def capped_warnings(warnings: list[DataWarning]) -> list[DataWarning]:
    """Keep the first few warnings of each code, since a wide table can have one fault in every column."""
    seen: Counter[str] = Counter()
    kept = []
    for warning in warnings:
        seen[warning.code] += 1
        if seen[warning.code] <= _MOST_WARNINGS_OF_A_KIND:
            kept.append(warning)
    more = {code: count - _MOST_WARNINGS_OF_A_KIND for code, count in seen.items()}
    return kept + [
        DataWarning(code, f"The same holds for {count:,} more columns.")
        for code, count in more.items()
        if count > 0
    ]


def rows_in_chunk(rows: int, columns: int) -> int:
    """Return how many rows a chunk should have in a table of this size, if it has little text."""
    usual = min(max(rows // _USUAL_CHUNKS, _USUAL_ROWS), _MOST_ROWS)
    return min(usual, max(_CHUNK_BYTES // (8 * columns), _FEWEST_WIDE_ROWS))


def chunk_count(rows: int, columns: int, text_characters: int) -> int:
    for_rows = math.ceil(rows / rows_in_chunk(rows, columns))
    for_text = math.ceil(text_characters / TEXT_IN_CHUNK)
    return min(max(for_rows, for_text), rows)


def rechunk(batches: Iterable[pa.RecordBatch], rows: int, count: int) -> Iterator[pa.RecordBatch]:
    """Yield the same rows in `count` equal chunks, cut further only where long strings crowd together."""
    ends = (rows * number // count for number in range(1, count + 1))
    end, done, room = next(ends), 0, _MOST_STRING_BYTES
    pieces = []
    for batch in batches:
        sizes = _string_bytes(batch)
        start = 0
        while start < len(batch):
            running = np.cumsum(sizes[start : start + end - done])
            taken = min(int(np.searchsorted(running, room)) + 1, len(running))
            pieces.append(batch.slice(start, taken))
            start += taken
            done += taken
            room -= int(running[taken - 1])
            if done == end or room <= 0:
                yield pa.concat_batches(pieces)
                pieces, room = [], _MOST_STRING_BYTES
            if done == end:
                end = next(ends, rows)


def _string_bytes(batch: pa.RecordBatch) -> np.typing.NDArray[np.int64]:
    sizes = np.zeros(len(batch), np.int64)
    for position, kind in enumerate(batch.schema.types):
        if pa.types.is_string(kind):
            sizes += pc.binary_length(batch.column(position)).fill_null(0).to_numpy()
        elif pa.types.is_dictionary(kind):
            cells = batch.column(position)
            sizes += pc.binary_length(cells.dictionary).take(cells.indices).fill_null(0).to_numpy()
    return sizes
