"""Read a file into typed chunks, in two passes and in bounded memory.

The first pass parses the file, gathers each column's statistics and spills the parsed blocks. The second
gives those blocks the types that were inferred from whole columns, and cuts them into chunks.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from statistics import mode
from typing import IO

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from oddsmith.errors import DataWarning
from oddsmith.tabular.column_types.registry import type_of
from oddsmith.tabular.formats.base import RawTable, ReadAs
from oddsmith.tabular.ingest.chunks import as_chunk, chunk_count, rechunk
from oddsmith.tabular.ingest.first_pass import FirstPass, Spill, prefetch, run_first_pass
from oddsmith.tabular.ingest.upload import open_upload, scratch_file
from oddsmith.tabular.name_hints import is_id_name, may_be_id_name
from oddsmith.tabular.names import find_name
from oddsmith.tabular.options import EarlierTable, Limits, ReadOptions
from oddsmith.tabular.profiler import Profiler
from oddsmith.tabular.schema import Column, row_width
from oddsmith.tabular.type_inference.infer import InferredColumn
from oddsmith.tabular.type_inference.sentinels import SentinelScan
from oddsmith.tabular.values.arrays import map_levels

_FIRST_PASS_SHARE = 0.6
_MOST_WARNINGS_OF_A_KIND = 50


@dataclass(frozen=True)
class TableSummary:
    """A TableSummary holds all that is known of a table but its cells."""

    columns: list[Column]
    row_count: int
    read_as: ReadAs
    warnings: list[DataWarning]
    profiler: Profiler | None = field(default=None, compare=False, repr=False)
    """The profiler has seen all the table's chunks, and an append can add more to it."""
    absent: dict[str, NDArray[np.bool_]] = field(default_factory=dict, compare=False, repr=False)
    """`absent` masks, for each column, the JSON rows that lack it. Only an append with `key` fills it."""


def read_table(
    file: IO[bytes],
    options: ReadOptions,
    limits: Limits,
    store: Callable[[pa.RecordBatch], None],
    progress: Callable[[float], None],
) -> TableSummary:
    """Read a file, and pass its chunks to `store` in order. Both callbacks run in the caller's thread."""
    with open_upload(file, options, limits) as upload, scratch_file() as scratch:
        first = run_first_pass(upload, scratch, lambda share: progress(_FIRST_PASS_SHARE * share))
        _find_sentinels(first, options.earlier)
        columns = [inferred.column for inferred in first.columns]
        limits.check_cells(first.row_count * row_width(columns))
        profiler, stored = Profiler(columns), 0
        with prefetch(_chunks(first)) as typed, prefetch(_profiled(typed, profiler)) as chunks:
            for chunk in chunks:
                store(chunk)
                stored += len(chunk)
                progress(_FIRST_PASS_SHARE + (1 - _FIRST_PASS_SHARE) * stored / first.row_count)

    profiled = zip(profiler.columns(), first.columns, strict=True)
    columns = [_with_file_hints(column, inferred, first.raw) for column, inferred in profiled]
    warnings = first.warnings + [warning for each in first.columns for warning in each.warnings]
    read_as = first.raw.read_as | _conventions(first.columns)
    return TableSummary(
        columns, first.row_count, read_as, capped_warnings(warnings), profiler, first.absent()
    )


def _find_sentinels(first: FirstPass, earlier: EarlierTable) -> None:
    """Find the numbers, such as -999, that stand for missing values, and add them to their columns' rules.

    A column is scanned only if its minimum or maximum is such a number, and only until others come near it.
    """
    scans = [
        SentinelScan(each, earlier.column(each.column.name))
        for each in first.columns
        if each.column.type == "number" and each.stats.sentinels and not each.column.sparse
        if earlier.key is None or not find_name(earlier.key, [each.column.name])
    ]
    for block in _typed_blocks(first.spill, [scan.inferred for scan in scans]) if scans else ():
        for scan, cells in zip(scans, block.columns, strict=True):
            if scan.has_suspects:
                scan.add(cells)
        if not any(scan.has_suspects for scan in scans):
            break
    for scan in scans:
        if scan.has_suspects:
            scan.apply()


def _with_file_hints(column: Column, inferred: InferredColumn, raw: RawTable) -> Column:
    """Add to a column's profile the hints, such as `declared_index`, that its typed cells do not show."""
    assert column.profile is not None
    name = column.name
    has_warning = any(each.code == "mostly_numbers" for each in inferred.warnings)
    nearly_numbers = has_warning and column.type != "number"
    # A column of mostly numbers may be all distinct, but it is no id unless its name suggests so.
    is_measured = nearly_numbers and not (is_id_name(name) or may_be_id_name(name))
    profile = replace(
        column.profile,
        identifier=column.profile.identifier and not is_measured,
        mostly_numbers=nearly_numbers,
        placeholder=inferred.placeholder,
        declared_index=name in raw.indexes,
        row_weights=inferred.position == raw.weights,
    )
    return replace(column, profile=profile)


def _chunks(first: FirstPass) -> Iterator[pa.RecordBatch]:
    columns = [inferred.column for inferred in first.columns]
    text = sum(inferred.stats.characters for inferred in first.columns if inferred.column.type == "text")
    count = chunk_count(first.row_count, row_width(columns), text)
    for batch in rechunk(_typed_blocks(first.spill, first.columns), first.row_count, count):
        yield as_chunk(columns, batch)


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
    if respelt:
        return map_levels(cells, lambda level: respelt.get(level, level), column.name, first_row)
    return cells


def _conventions(columns: list[InferredColumn]) -> ReadAs:
    """Report the decimal mark that most columns were read with, and the date order if it mattered."""
    marks = [each.column.decimal for each in columns if each.column.type == "number"]
    orders = [
        "dmy" if each.column.day_first else "mdy"
        for each in columns
        if each.column.type == "date" and each.stats.dates.convention_matters
    ]
    counted: dict[str, Sequence[str]] = {"decimal": marks, "date_order": orders}
    return {option: mode(values) for option, values in counted.items() if values}


def capped_warnings(warnings: list[DataWarning]) -> list[DataWarning]:
    """Keep the first few warnings of each code, since a wide table can have one fault in every column."""
    seen: Counter[str] = Counter()
    kept = []
    for warning in warnings:
        seen[warning.code] += 1
        if seen[warning.code] <= _MOST_WARNINGS_OF_A_KIND:
            kept.append(warning)
    for code, count in seen.items():
        if (more := count - _MOST_WARNINGS_OF_A_KIND) > 0:
            kept.append(DataWarning(code, f"The same holds for {more:,} more columns."))
    return kept
