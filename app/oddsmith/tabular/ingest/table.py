"""Reads a file into typed chunks, in two passes and bounded memory.

The first pass parses the file, surveys every cell and sets the parsed blocks aside. The second gives
those blocks the types that were settled on whole columns.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO

import pyarrow as pa

from oddsmith.errors import Notice
from oddsmith.tabular.formats.source import ReadAs
from oddsmith.tabular.ingest.chunks import chunk_count, rechunk
from oddsmith.tabular.ingest.first_pass import Findings, FirstPass
from oddsmith.tabular.ingest.staging import Spill, ahead, scratch_file
from oddsmith.tabular.ingest.upload import Upload, open_upload
from oddsmith.tabular.options import Limits, ReadOptions
from oddsmith.tabular.profiling.placeholders import about_placeholders, with_placeholders
from oddsmith.tabular.profiling.profiler import Profiler
from oddsmith.tabular.schema import Column
from oddsmith.tabular.type_inference.column_warnings import about_codes
from oddsmith.tabular.type_inference.infer import Settled
from oddsmith.tabular.values.arrays import (
    ARROW_TYPES,
    is_blank,
    map_distinct,
    null_where,
    to_dates,
    to_numbers,
)
from oddsmith.tabular.values.cells import read_text

_FIRST_PASS_SHARE = 0.6
_MOST_WARNINGS_OF_A_KIND = 50


@dataclass(frozen=True)
class TableSummary:
    columns: list[Column]
    row_count: int
    read_as: ReadAs
    warnings: list[Notice]


def read_table(
    source: IO[bytes],
    options: ReadOptions,
    limits: Limits,
    store: Callable[[pa.RecordBatch], None],
    progress: Callable[[float], None],
) -> TableSummary:
    """Hands `store` the table's chunks in order. Both callbacks run in the caller's thread."""
    with open_upload(source, options, limits) as upload, scratch_file() as scratch:
        findings, spill = _survey(upload, scratch, options, limits, progress)
        profiler = Profiler([settled.column for settled in findings.columns])
        stored = 0
        with ahead(_chunks(spill, findings, profiler)) as chunks:
            for chunk in chunks:
                store(chunk)
                stored += len(chunk)
                progress(_FIRST_PASS_SHARE + (1 - _FIRST_PASS_SHARE) * stored / findings.row_count)
        mostly_numbers = {each.column for each in findings.warnings if each.code == "mostly_numbers"}
        columns = with_placeholders(
            profiler.columns(set(filter(None, mostly_numbers)), findings.indexes),
            [settled.survey for settled in findings.columns],
            lambda positions: _typed_blocks(spill, [findings.columns[position] for position in positions]),
        )
    warnings = [*findings.warnings, *about_placeholders(columns), *about_codes(columns, options)]
    read_as = findings.read_as | _conventions(findings.columns)
    return TableSummary(columns, findings.row_count, read_as, _abridged(warnings))


def _survey(
    upload: Upload,
    scratch: IO[bytes],
    options: ReadOptions,
    limits: Limits,
    progress: Callable[[float], None],
) -> tuple[Findings, Spill]:
    furthest = 0.0

    def report() -> None:
        nonlocal furthest
        furthest = max(furthest, upload.share_read())
        progress(_FIRST_PASS_SHARE * furthest)

    as_written: set[int] = set()
    while True:
        spill = Spill(scratch)
        findings = FirstPass(upload.read(), spill, options, limits, as_written).run(report)
        misread = {settled.position for settled in findings.columns if settled.must_be_read_again}
        if not misread:
            return findings, spill
        as_written |= misread


def _chunks(spill: Spill, findings: Findings, profiler: Profiler) -> Iterator[pa.RecordBatch]:
    columns = [settled.column for settled in findings.columns]
    schema = pa.schema([(column.name, ARROW_TYPES[column.type]) for column in columns])
    text = sum(settled.survey.characters for settled in findings.columns if settled.column.type == "text")
    count = chunk_count(findings.row_count, len(columns), text)
    for batch in rechunk(_typed_blocks(spill, findings.columns), findings.row_count, count):
        arrays = [
            array.dictionary_encode() if column.type == "category" else array
            for column, array in zip(columns, batch.columns, strict=True)
        ]
        chunk = pa.RecordBatch.from_arrays(arrays, schema=schema)
        profiler.add(chunk)
        yield chunk


def _typed_blocks(spill: Spill, columns: list[Settled]) -> Iterator[pa.RecordBatch]:
    first_row = 0
    for block in spill:
        # A JSON key that first appears late is absent from the early blocks.
        block += [pa.nulls(len(block[0]), pa.string())] * (columns[-1].position + 1 - len(block))
        arrays = [_typed(block[settled.position], settled, first_row) for settled in columns]
        yield pa.RecordBatch.from_arrays(arrays, [""] * len(arrays))
        first_row += len(block[0])


def _typed(cells: pa.Array, settled: Settled, first_row: int) -> pa.Array:
    column = settled.column
    if column.type == "number":
        return to_numbers(cells, column, first_row)
    if column.type == "date":
        return to_dates(cells, column, first_row)
    if column.type == "text" and not column.missing_markers:
        return null_where(is_blank(cells), cells)

    def read(cell: str) -> str | None:
        level = read_text(column, cell)
        return settled.replacements.get(level, level) if level else None

    return map_distinct(cells, read, pa.string(), column.name, first_row)


def _conventions(columns: list[Settled]) -> ReadAs:
    """The decimal mark that most columns were read with, and the date order if it mattered."""
    marks = Counter(each.column.decimal for each in columns if each.column.type == "number")
    orders = Counter(
        "dmy" if each.column.day_first else "mdy"
        for each in columns
        if each.column.type == "date"
        and (each.survey.dates.ambiguous or each.survey.dates.verdict is not None)
    )
    found: ReadAs = {"decimal": marks.most_common(1)[0][0]} if marks else {}
    if orders:
        found["date_order"] = orders.most_common(1)[0][0]
    return found


def _abridged(warnings: list[Notice]) -> list[Notice]:
    """A wide table can have the same fault in thousands of columns."""
    seen: Counter[str] = Counter()
    kept = []
    for warning in warnings:
        seen[warning.code] += 1
        if seen[warning.code] <= _MOST_WARNINGS_OF_A_KIND:
            kept.append(warning)
    more = {code: count - _MOST_WARNINGS_OF_A_KIND for code, count in seen.items()}
    return kept + [
        Notice(code, f"The same holds for {count:,} more columns.")
        for code, count in more.items()
        if count > 0
    ]
