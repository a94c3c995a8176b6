"""The length of a column's vectors, and the columns that hold vectors without saying so."""

from collections import Counter
from itertools import islice

from oddsmith.errors import DataWarning, InvalidInputError, TooLargeError, quoted
from oddsmith.tabular.schema import Column
from oddsmith.tabular.type_inference.column_stats import ColumnStats
from oddsmith.tabular.values.vectors import MAX_DIMENSIONS, usual_length, vector_warning

_CELLS_TRIED = 20


def dimensions_of(column: Column, stats: ColumnStats, like: Column | None) -> int:
    """`like` is the column that it continues."""
    if like is not None and like.dimensions:
        return like.dimensions
    name, texts = quoted(column.name), list(islice(stats.value_counts.counts, _CELLS_TRIED))
    cells = stats.first_lists or texts
    length = usual_length(column, cells)
    if length is None:
        found = f"its first cell is {quoted(cells[0])}" if cells else "it holds none"
        detail = f"Column {name} should hold vectors, but {found}. Give it lists of numbers, or another type."
        raise InvalidInputError("invalid_cell", detail)
    if length > MAX_DIMENSIONS:
        detail = (
            f"The vectors of column {name} have {length:,} numbers, and the limit is {MAX_DIMENSIONS:,}. "
            "Send shorter ones."
        )
        raise TooLargeError("too_many_dimensions", detail)
    return length


def undeclared_vectors(column: Column, stats: ColumnStats) -> list[DataWarning]:
    """For a column of strings, if most are lists of numbers of one length."""
    cells = list(islice(stats.value_counts.counts, _CELLS_TRIED))
    lengths = Counter(usual_length(column, [cell]) for cell in cells if cell.lstrip().startswith("["))
    length, count = lengths.most_common(1)[0] if lengths else (None, 0)
    if length is None or length < 2 or count < 0.8 * len(cells):
        return []
    return [
        vector_warning(column.name, f"holds lists of {length:,} numbers, and was read as a {column.type}")
    ]
