"""Reads a file in a test, with no server."""

from dataclasses import dataclass

import pytest

from oddsmith.errors import InvalidInputError
from oddsmith.tabular.export import to_rows
from oddsmith.tabular.ingest.table import TableSummary, read_in_memory
from oddsmith.tabular.options import Limits, ReadOptions

USUAL_LIMITS = Limits()


@dataclass
class Table:
    summary: TableSummary
    chunks: list

    @property
    def rows(self):
        return [row for chunk in self.chunks for row in to_rows(chunk)]

    @property
    def names(self):
        return [column.name for column in self.summary.columns]

    @property
    def types(self):
        return [column.type for column in self.summary.columns]

    @property
    def codes(self):
        return [warning.code for warning in self.summary.warnings]

    def column(self, name):
        return self.summary.columns[self.names.index(name)]

    def cells(self, name):
        return [row[name] for row in self.rows]

    def warning(self, code):
        (message,) = [warning.message for warning in self.summary.warnings if warning.code == code]
        return message


def read(file, limits=USUAL_LIMITS, **options):
    data = file.encode() if isinstance(file, str) else file
    return Table(*read_in_memory(data, ReadOptions(**options), limits))


def read_column(cells, delimiter=",", **options):
    """A table with these cells in its column x."""
    lines = "".join(f'"{cell}"{delimiter}y\n' for cell in cells)
    return read(f"x{delimiter}other\n{lines}", header=True, skip_rows=0, **options)


def refusal(file, **options):
    with pytest.raises(InvalidInputError) as caught:
        read(file, **options)
    return caught.value.detail
