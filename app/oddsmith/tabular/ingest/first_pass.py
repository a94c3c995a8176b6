"""Make the first pass over a file: gather column statistics, save the parsed rows, and infer the types."""

from collections import deque
from collections.abc import Callable, Collection, Generator, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import IO, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from oddsmith.errors import InvalidInputError, TooLargeError, quoted
from oddsmith.tabular.formats.base import RowBlock
from oddsmith.tabular.ingest.footer import FooterFilter
from oddsmith.tabular.ingest.upload import Upload
from oddsmith.tabular.name_hints import is_code_name
from oddsmith.tabular.names import clean_name, unique_names
from oddsmith.tabular.schema import Column
from oddsmith.tabular.type_inference.column_stats import ColumnStats
from oddsmith.tabular.type_inference.infer import infer_columns

_Item = TypeVar("_Item")

_ITEMS_AHEAD = 2


def run_first_pass(upload: Upload, scratch: IO[bytes], progress: Callable[[float], None]) -> "FirstPass":
    """Run the first pass over a file, and repeat it if a column must be read differently.

    That happens if a column was mistaken for numbers or dates, or if an option applies to its final name.
    """
    options, furthest = upload.options, 0.0

    def report() -> None:
        nonlocal furthest
        furthest = max(furthest, upload.share_read())
        progress(furthest)

    as_strings: set[int] = set()
    templates: dict[int, Column] = {}
    while True:
        first = FirstPass(upload, Spill(scratch), as_strings, templates)
        first.run(report)
        names, is_first_try = {each.position: each.column.name for each in first.columns}, not templates
        own = options.missing_by_column(list(names.values()), are_all=True)
        templates = {at: options.template(name, own.get(name, ())) for at, name in names.items()}
        is_misnamed = any(each.stats.template != templates[each.position] for each in first.columns)
        misread = {each.position for each in first.columns if each.must_be_read_again}
        if not (misread or (is_first_try and is_misnamed)):
            return first
        as_strings |= misread


class FirstPass:
    """A FirstPass reads a file once. After `run`, it holds the inferred `columns`, and the rows in `spill`.

    If the file is read again, two arguments carry what the last pass found. `as_strings` holds the positions
    of the columns that were mistaken for numbers or dates. `templates` holds each column's options, looked up
    by its final name: a repeated "a", for example, ends up as "a_2".
    """

    def __init__(
        self, upload: Upload, spill: "Spill", as_strings: Collection[int], templates: Mapping[int, Column]
    ) -> None:
        self.raw, self.spill = upload.read(), spill
        self._options, self._limits = upload.options, upload.limits
        self._as_strings, self._templates = as_strings, templates
        self._all_stats: list[ColumnStats] = []
        self.row_count = 0

    def run(self, after_block: Callable[[], None]) -> None:
        raw, footer = self.raw, FooterFilter()
        with (
            prefetch(footer.above(raw.blocks) if raw.is_grid else raw.blocks) as parsed,
            prefetch(map(self._add, parsed)) as blocks,
        ):
            for block in blocks:
                self.spill.add(block)
                after_block()
        below = footer.resolve(self._all_stats, lambda block: self.spill.add(self._add(block)))
        keep = [
            position
            for position, stats in enumerate(self._all_stats)
            if (stats.filled or clean_name(raw.names[position])) and position not in raw.left_out
        ]
        if not keep:
            detail = "The table is empty: it has no rows of data. Upload at least one."
            raise InvalidInputError("no_rows", detail)
        if empty := len(self._all_stats) - len(keep) - len(raw.left_out):
            raw.read_as["empty_columns"] = empty
        names, renamed = unique_names(raw.names, keep)
        self.columns = infer_columns(names, self._all_stats, self.row_count, raw, self._options)
        self.warnings = raw.warnings + below + renamed

    def _add(self, block: RowBlock) -> RowBlock:
        """Add a block to the statistics, and return the form of it that the second pass needs."""
        self._limits.check_shape(self.row_count + len(block[0]), len(block))
        for position in range(len(self._all_stats), len(block)):
            self._all_stats.append(self._new_stats(position, len(block)))
        for position, cells in enumerate(block):
            self._check_cell_sizes(cells, position)
        kept = [stats.add(cells, self.row_count) for stats, cells in zip(self._all_stats, block, strict=True)]
        self.row_count += len(block[0])
        return kept

    def _new_stats(self, position: int, width: int) -> ColumnStats:
        declared_strings = self.raw.declared.get(position) in ("string", "category", "text")
        capacity = min(max(2_000_000 // width, 1000), 100_000)
        name = clean_name(self.raw.names[position]) or f"column_{position + 1}"
        as_strings = declared_strings or position in self._as_strings or is_code_name(name)
        own = self._options.missing_by_column([name], are_all=False).get(name, ())
        template = self._templates.get(position) or self._options.template(name, own)
        return ColumnStats(template, as_strings=as_strings, capacity=capacity)

    def _check_cell_sizes(self, cells: pa.Array, position: int) -> None:
        limit = self._limits.max_cell_bytes
        if cells.get_total_buffer_size() > limit and pa.types.is_string(cells.type):
            row = pc.index(pc.greater(pc.binary_length(cells), limit), True).as_py()
            if row >= 0:
                name = quoted(self.raw.names[position] or f"column_{position + 1}")
                detail = (
                    f"Row {self.row_count + row + 1}, column {name}: the cell is larger than the limit of "
                    f"{limit:,} bytes. Shorten it, or look there for a quote that is never closed."
                )
                raise TooLargeError("cell_too_large", detail)

    def absent(self) -> dict[str, NDArray[np.bool_]]:
        """Return a mask of the JSON rows that lack a column's key, for each column that some row lacks."""
        row_keys, written = self.raw.row_keys, self.raw.names
        numbers = {keys: number for number, keys in enumerate(dict.fromkeys(row_keys))}
        of_rows = np.array([numbers[keys] for keys in row_keys], np.intp)
        lacks = {
            each.column.name: [written[each.position] not in keys for keys in numbers]
            for each in self.columns
            if written[each.position]
        }
        return {name: np.array(flags)[of_rows] for name, flags in lacks.items() if any(flags)}


class Spill:
    """A Spill writes blocks of rows to a scratch file, and reads them back in order."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._count = 0
        file.seek(0)

    def add(self, block: RowBlock) -> None:
        batch = pa.RecordBatch.from_arrays(block, [""] * len(block))
        with pa.ipc.new_stream(self._file, batch.schema) as writer:
            writer.write_batch(batch)
        self._count += 1

    def __iter__(self) -> Iterator[RowBlock]:
        self._file.seek(0)
        for _ in range(self._count):
            (batch,) = pa.ipc.open_stream(self._file)
            yield batch.columns


def prefetch(items: Iterator[_Item]) -> "closing[Generator[_Item, None, None]]":
    """Yield the same items, while a second thread makes the next few."""

    def prefetched() -> Generator[_Item, None, None]:
        thread = ThreadPoolExecutor(1)
        try:
            coming = deque(thread.submit(next, items, None) for _ in range(_ITEMS_AHEAD))
            while (item := coming.popleft().result()) is not None:
                yield item
                coming.append(thread.submit(next, items, None))
        finally:
            thread.shutdown(cancel_futures=True)

    return closing(prefetched())
