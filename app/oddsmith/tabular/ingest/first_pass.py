"""Reads a file through once: surveys its columns, sets its blocks aside, and settles their types."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from oddsmith.errors import InvalidInputError, Notice, TooLargeError, quoted
from oddsmith.tabular.formats.source import Block, ReadAs, Source
from oddsmith.tabular.ingest.footer import Footer
from oddsmith.tabular.ingest.staging import Spill, ahead
from oddsmith.tabular.names import tidy_name, unique_names
from oddsmith.tabular.options import Limits, ReadOptions
from oddsmith.tabular.type_inference.column_stats import Survey
from oddsmith.tabular.type_inference.infer import Settled, settle


@dataclass(frozen=True)
class Findings:
    columns: list[Settled]
    row_count: int
    read_as: ReadAs
    warnings: list[Notice]
    indexes: set[str]


class FirstPass:
    """`as_written` holds the places of columns that an earlier pass wrongly took for numbers or dates."""

    def __init__(
        self, source: Source, spill: Spill, options: ReadOptions, limits: Limits, as_written: Collection[int]
    ) -> None:
        self._source = source
        self._spill = spill
        self._options = options
        self._limits = limits
        self._as_written = as_written
        self._surveys: list[Survey] = []
        self._rows = 0

    def run(self, after_block: Callable[[], None]) -> Findings:
        source, footer = self._source, Footer()
        with ahead(footer.above(source.blocks) if source.is_grid else source.blocks) as blocks:
            for block in blocks:
                self._add(block)
                after_block()
        below = footer.judge(self._surveys, self._add)
        return self._findings(source.warnings + below)

    def _add(self, block: Block) -> None:
        self._limits.check_shape(self._rows + len(block[0]), len(block))
        self._surveys.extend(
            self._new_survey(place, len(block)) for place in range(len(self._surveys), len(block))
        )
        for position, cells in enumerate(block):
            self._check_cell_sizes(cells, position)
        self._spill.add(
            [survey.add(cells, self._rows) for survey, cells in zip(self._surveys, block, strict=True)]
        )
        self._rows += len(block[0])

    def _new_survey(self, position: int, width: int) -> Survey:
        declared_words = self._source.declared.get(position) in ("string", "category", "text")
        capacity = min(max(2_000_000 // width, 1000), 100_000)
        return Survey(
            self._options.rules, as_written=declared_words or position in self._as_written, capacity=capacity
        )

    def _check_cell_sizes(self, cells: pa.Array, position: int) -> None:
        limit = self._limits.max_cell_bytes
        if cells.get_total_buffer_size() > limit and pa.types.is_string(cells.type):
            row = pc.index(pc.greater(pc.binary_length(cells), limit), True).as_py()
            if row >= 0:
                name = quoted(self._source.names[position] or f"column_{position + 1}")
                detail = (
                    f"Row {self._rows + row + 1}, column {name}: the cell is larger than the limit of "
                    f"{limit:,} bytes. Shorten it, or look there for a quote that is never closed."
                )
                raise TooLargeError("cell_too_large", detail)

    def _findings(self, warnings: list[Notice]) -> Findings:
        source = self._source
        keep = [
            place
            for place, survey in enumerate(self._surveys)
            if (survey.filled or tidy_name(source.names[place])) and place not in source.left_out
        ]
        if not keep:
            raise InvalidInputError(
                "no_rows", "The table is empty: it has no rows of data. Upload at least one."
            )
        names, renamed = unique_names(source.names, keep)
        columns = settle(names, self._surveys, self._rows, source, self._options)
        read_as = dict(source.read_as)
        if empty := len(self._surveys) - len(keep) - len(source.left_out):
            read_as["empty_columns"] = empty
        about_columns = [warning for column in columns for warning in column.warnings]
        return Findings(columns, self._rows, read_as, warnings + renamed + about_columns, source.indexes)
