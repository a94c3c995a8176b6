"""Go through a file's blocks, gather each column's statistics from them, and infer the columns' rules."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from oddsmith.errors import DataWarning, InvalidInputError, TooLargeError, quoted
from oddsmith.tabular.formats.base import Mapper, RowBlock
from oddsmith.tabular.ingest.footer import FooterFilter
from oddsmith.tabular.ingest.upload import Upload
from oddsmith.tabular.name_hints import is_code_name
from oddsmith.tabular.names import clean_name, unique_names
from oddsmith.tabular.schema import Column
from oddsmith.tabular.type_inference.column_stats import ColumnStats, ScannedCells
from oddsmith.tabular.type_inference.infer import InferredColumn, infer_columns

NumberedBlock: TypeAlias = tuple[int, RowBlock]
"""A numbered block is the offset of a block's first row in its table, from 0, and the block."""


@dataclass(frozen=True)
class Findings:
    """Findings are what one survey hands to the next, if the file is read again."""

    columns: list[InferredColumn] = field(default_factory=list)
    as_strings: frozenset[int] = frozenset()
    """`as_strings` holds the positions of the columns that any survey mistook for numbers or dates."""
    templates: Mapping[int, Column] = field(default_factory=dict)
    """`templates` holds each column's options, looked up by its final name. A repeated "a" becomes "a_2"."""
    is_misread: bool = False
    """The survey mistook a column's type, or gave it the options of another name, and must be repeated."""


class Survey:
    """A Survey reads a file once. When `blocks` is exhausted, `columns` holds the rules that it inferred."""

    def __init__(self, upload: Upload, mapper: Mapper, earlier: Findings) -> None:
        self.raw = upload.read()
        self.raw.map = self._map = mapper
        self._options, self._limits, self._earlier = upload.options, upload.limits, earlier
        self._all_stats: list[ColumnStats] = []
        self.row_count = 0
        self.columns: list[InferredColumn] = []
        self.warnings: list[DataWarning] = []

    def blocks(self) -> Iterator[NumberedBlock]:
        """Yield each block once it is in the statistics, with its numbers as floats where they are plain."""
        raw, footer = self.raw, FooterFilter()
        yield from self._counted(footer.above(raw.blocks) if raw.is_grid else raw.blocks)
        kept: list[NumberedBlock] = []
        below = footer.resolve(self._all_stats, lambda block: kept.extend(self._counted([block])))
        self.columns, renamed = self.infer()
        if empty := len(self._all_stats) - len(self.columns) - len(raw.left_out):
            raw.read_as["empty_columns"] = empty
        self.warnings = raw.warnings + below + renamed
        yield from kept

    @property
    def has_ended(self) -> bool:
        return bool(self.columns)

    def infer(self) -> tuple[list[InferredColumn], list[DataWarning]]:
        """Infer the columns' rules from the blocks so far. Return them, with warnings of changed names."""
        raw = self.raw
        keep = [
            position
            for position, stats in enumerate(self._all_stats)
            if (stats.filled or clean_name(raw.names[position])) and position not in raw.left_out
        ]
        if not keep:
            detail = "The table is empty: it has no rows of data. Upload at least one."
            raise InvalidInputError("no_rows", detail)
        names, renamed = unique_names(raw.names, keep)
        return infer_columns(names, self._all_stats, self.row_count, raw, self._options), renamed

    def findings(self) -> Findings:
        """Return what the next survey needs, once this one has ended."""
        options, names = self._options, {each.position: each.column.name for each in self.columns}
        markers = options.missing_by_column(list(names.values()), are_all=True)
        templates = {at: options.template(name, markers.get(name, ())) for at, name in names.items()}
        is_misnamed = not self._earlier.templates and any(
            each.stats.template != templates[each.position] for each in self.columns
        )
        misread = {each.position for each in self.columns if each.stats.has_misread(each.column)}
        return Findings(
            self.columns, self._earlier.as_strings | misread, templates, bool(misread) or is_misnamed
        )

    def contradicts(self, columns: Iterable[InferredColumn]) -> bool:
        """Say whether the fast path has so far taken any column for something else than these rules say."""
        seen = (each for each in columns if each.position < len(self._all_stats))
        return any(self._all_stats[each.position].has_misread(each.column) for each in seen)

    def _counted(self, blocks: Iterable[RowBlock]) -> Iterator[NumberedBlock]:
        """Scan the blocks on many threads, and merge each scan into the statistics in the file's order."""
        for scans in self._map(self._scan, self._checked(blocks)):
            first_row = self.row_count
            for stats, scanned in zip(self._all_stats, scans, strict=False):
                stats.merge(scanned, first_row)
            self.row_count += len(scans[0].cells)
            plain = ((at, stats.number_type) for at, stats in enumerate(self._all_stats))
            self.raw.number_types = {position: kind for position, kind in plain if kind}
            yield first_row, [scanned.cells for scanned in scans]

    def _scan(self, block: RowBlock) -> list[ScannedCells]:
        return [self._all_stats[position].scan(cells) for position, cells in enumerate(block)]

    def _checked(self, blocks: Iterable[RowBlock]) -> Iterator[RowBlock]:
        """Hold each block to the limits, and start the statistics of any column that is new in it."""
        first_row = self.row_count
        for block in blocks:
            self._limits.check_shape(first_row + len(block[0]), len(block))
            for position in range(len(self._all_stats), len(block)):
                self._all_stats.append(self._new_stats(position, len(block)))
            for position, cells in enumerate(block):
                self._check_cell_sizes(cells, position, first_row)
            first_row += len(block[0])
            yield block

    def _new_stats(self, position: int, width: int) -> ColumnStats:
        declared_strings = self.raw.declared.get(position) in ("string", "category", "text")
        capacity = min(max(2_000_000 // width, 1000), 100_000)
        name = clean_name(self.raw.names[position]) or f"column_{position + 1}"
        as_strings = declared_strings or position in self._earlier.as_strings or is_code_name(name)
        own = self._options.missing_by_column([name], are_all=False).get(name, ())
        template = self._earlier.templates.get(position) or self._options.template(name, own)
        return ColumnStats(template, as_strings=as_strings, capacity=capacity)

    def _check_cell_sizes(self, cells: pa.Array, position: int, first_row: int) -> None:
        limit = self._limits.max_cell_bytes
        if cells.get_total_buffer_size() > limit and pa.types.is_string(cells.type):
            row = pc.index(pc.greater(pc.binary_length(cells), limit), True).as_py()
            if row >= 0:
                name = quoted(self.raw.names[position] or f"column_{position + 1}")
                detail = (
                    f"Row {first_row + row + 1}, column {name}: the cell is larger than the limit of "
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
