"""Read a file into typed chunks, in one pass, on many threads and in bounded memory.

A column's rules, such as its type, are inferred from all its cells, and so are known only at the file's end.
The chunks are therefore typed by the rules that the file's start suggests. If the whole file calls for other
rules, it is read again, by those.
"""

import io
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import takewhile
from statistics import mode
from typing import IO, Protocol

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from oddsmith.cores import parallel_map, usable_cores
from oddsmith.errors import DataWarning, OddsmithError
from oddsmith.tabular.column_types.registry import type_of
from oddsmith.tabular.formats.base import Mapper, RawTable, ReadAs
from oddsmith.tabular.ingest.chunks import Chunker, as_chunk
from oddsmith.tabular.ingest.survey import Findings, NumberedBlock, Survey
from oddsmith.tabular.ingest.upload import Upload, open_upload
from oddsmith.tabular.name_hints import is_id_name, may_be_id_name
from oddsmith.tabular.options import Limits, ReadOptions
from oddsmith.tabular.profiler import Profiler
from oddsmith.tabular.schema import Column, row_width
from oddsmith.tabular.type_inference.infer import InferredColumn
from oddsmith.tabular.values.arrays import map_levels

# Blocks are held until they reach this size, so a smaller table is typed by its final rules at once.
_SAMPLE_BYTES = 32 * 2**20
# Each thread holds a few blocks, and the steps that run in the file's order could not feed more.
_MOST_THREADS = 8
# Each pass over the file takes this share of the progress that is left.
_SHARE_OF_A_PASS = 0.9
_MOST_PASSES = 10
_MOST_WARNINGS_OF_A_KIND = 50


class ChunkStore(Protocol):
    """A ChunkStore takes a table's chunks by number, in any order and from any thread, as a dict does."""

    def __setitem__(self, number: int, chunk: pa.RecordBatch, /) -> None: ...

    def clear(self) -> None:
        """Forget the chunks so far, since the file will be read again."""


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
    store: ChunkStore,
    progress: Callable[[float], None],
    threads: int | None = None,
) -> TableSummary:
    """Read a file, and put its chunks in `store`. `progress` is called in the caller's thread."""
    threads = min(threads or usable_cores(), _MOST_THREADS)
    with open_upload(file, options, limits) as upload, ThreadPoolExecutor(threads) as pool:
        # Four steps run at once and none is over half the work, so more blocks ahead would only take memory.
        mapper = partial(parallel_map, pool=pool, ahead=threads // 2 + 1)
        survey, profiler = _read(upload, mapper, store, progress)
    progress(1)
    profiled = zip(profiler.columns(), survey.columns, strict=True)
    columns = [_with_file_hints(column, inferred, survey.raw) for column, inferred in profiled]
    warnings = survey.warnings + [warning for each in survey.columns for warning in each.warnings]
    read_as = survey.raw.read_as | _conventions(survey.columns)
    return TableSummary(
        columns, survey.row_count, read_as, capped_warnings(warnings), profiler, survey.absent()
    )


def read_in_memory(
    content: bytes, options: ReadOptions, limits: Limits
) -> tuple[TableSummary, list[pa.RecordBatch]]:
    """Read a file's content, and return its summary and its chunks."""
    chunks: dict[int, pa.RecordBatch] = {}
    summary = read_table(io.BytesIO(content), options, limits, chunks, lambda _: None)
    return summary, [chunks[number] for number in sorted(chunks)]


def _read(
    upload: Upload, mapper: Mapper, store: ChunkStore, progress: Callable[[float], None]
) -> tuple[Survey, Profiler]:
    """Read a file until its chunks are stored by the rules that it calls for, which is nearly always once.

    It is also read again if a column was mistaken for numbers or dates, or if an option applies to a column's
    final name. Neither happens twice to a column, and without them a survey finds the rules of the last one,
    so the passes come to an end.
    """
    furthest = 0.0

    def reported(blocks: Iterable[NumberedBlock], before: float) -> Iterator[NumberedBlock]:
        nonlocal furthest
        for block in blocks:
            furthest = max(furthest, before + (1 - before) * _SHARE_OF_A_PASS * upload.share_read())
            progress(furthest)
            yield block

    findings = Findings()
    for _ in range(_MOST_PASSES):
        survey = Survey(upload, mapper, findings)
        writer = _ChunkWriter(survey, mapper, store, upload.limits)
        writer.run(reported(survey.blocks(), furthest), findings.columns)
        findings = survey.findings()
        if not findings.is_misread and (profiler := writer.confirmed()):
            return survey, profiler
        store.clear()
    raise AssertionError("Each pass over the file called for other rules than the last.")


class _ChunkWriter:
    """A _ChunkWriter types, profiles and stores the blocks of one survey, by rules that it has to guess."""

    def __init__(self, survey: Survey, mapper: Mapper, store: ChunkStore, limits: Limits) -> None:
        self._survey, self._map, self._store, self._limits = survey, mapper, store, limits
        self._guess: list[InferredColumn] = []
        self._profiler = Profiler([])
        self._refusal: OddsmithError | None = None

    def run(self, blocks: Iterator[NumberedBlock], known: list[InferredColumn]) -> None:
        """Take all the survey's blocks. `known` holds the rules that any earlier survey inferred."""
        sample, size = [], 0
        for block in blocks:
            sample.append(block)
            if (size := size + sum(cells.get_total_buffer_size() for cells in block[1])) >= _SAMPLE_BYTES:
                break
        if self._survey.has_ended:  # The sample is the whole table, so there is nothing to guess.
            self._guess = self._survey.columns
        else:
            with suppress(OddsmithError):  # The rest of the file may settle what its start leaves open.
                self._guess = known or self._survey.infer()[0]
        if self._guess:
            self._profiler = Profiler(self._columns)
            usable = takewhile(lambda _: not self._survey.contradicts(self._guess), _drained(sample, blocks))
            for profiler in self._map(self._store_chunk, enumerate(self._chunks(usable))):
                self._profiler.merge(profiler)
                self._limits.check_cells(self._profiler.values)  # This counts sparse entries too.
        for _ in blocks:  # If the guess failed, the statistics still need the rest of the file.
            pass

    def confirmed(self) -> Profiler | None:
        """Return the table's profiler if the guess read every cell as the final rules do, and else None."""
        final = self._survey.columns
        columns = [each.column for each in final]
        self._limits.check_cells(self._survey.row_count * row_width(columns))
        if self._refusal and self._columns == columns:
            raise self._refusal
        if self._refusal or not (self._guess is final or _cell_rules(self._guess) == _cell_rules(final)):
            return None
        profiler = Profiler(columns)
        profiler.merge(self._profiler)
        return profiler

    @property
    def _columns(self) -> list[Column]:
        return [each.column for each in self._guess]

    def _chunks(self, blocks: Iterator[NumberedBlock]) -> Iterator[list[pa.RecordBatch]]:
        """Yield the pieces of each chunk, until some cell does not fit the guessed rules."""
        chunker = Chunker(self._columns)
        for batch in self._map(self._typed, blocks):
            if isinstance(batch, OddsmithError):
                self._refusal = batch
                return
            chunker.add(batch)
            yield from chunker.cut(is_end=False)
        yield from chunker.cut(is_end=True)

    def _typed(self, numbered: NumberedBlock) -> pa.RecordBatch | OddsmithError:
        """Type a block. An error is returned, since it counts only if the guess proves right."""
        first_row, block = numbered
        # A JSON key that first appears late is absent from the early blocks.
        block = block + [pa.nulls(len(block[0]), pa.string())] * (self._guess[-1].position + 1 - len(block))
        try:
            self._limits.check_cells((first_row + len(block[0])) * row_width(self._columns))
            arrays = [_typed_cells(block[each.position], each, first_row) for each in self._guess]
        except OddsmithError as error:
            return error
        return pa.RecordBatch.from_arrays(arrays, [""] * len(arrays))

    def _store_chunk(self, numbered: tuple[int, list[pa.RecordBatch]]) -> Profiler:
        number, pieces = numbered
        self._store[number] = chunk = as_chunk(self._columns, *pieces)
        return Profiler.of(self._columns, chunk)


def _drained(held: list[NumberedBlock], rest: Iterator[NumberedBlock]) -> Iterator[NumberedBlock]:
    """Yield the held blocks, letting go of each, and then the rest, which stay open if this is closed."""
    while held:
        yield held.pop(0)
    while block := next(rest, None):
        yield block


def _cell_rules(columns: list[InferredColumn]) -> list[object]:
    """List what decides the values of each column's cells, without the fields that merely describe them.

    A number's `grouped` and `blanks` go too. They only let a cell be read that would be refused without them.
    """

    def rules(column: Column) -> Column:
        return replace(
            column,
            blanks=tuple(filter(None, column.blanks)) if column.type == "text" else (),
            small_percents=0 if column.small_percents == 0 else None,
            grouped=False,
            guessed=False,
            merged=False,
            merged_levels=(),
            moved_dates=False,
            numerals=(),
            place=None,
        )

    return [(each.position, rules(each.column), each.replacements) for each in columns]


def _typed_cells(cells: pa.Array, inferred: InferredColumn, first_row: int) -> pa.Array:
    column, respelt = inferred.column, inferred.replacements
    cells = type_of(column).read_array(column, cells, first_row)
    if respelt:
        return map_levels(cells, lambda level: respelt.get(level, level), column.name, first_row)
    return cells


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
