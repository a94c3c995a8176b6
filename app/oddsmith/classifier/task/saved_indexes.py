"""This module finds the columns that are a data frame's saved index, which would leak the rows' order."""

import math
import re
from collections.abc import Container

from oddsmith.classifier.table import Table
from oddsmith.tabular.name_hints import is_measurement
from oddsmith.tabular.schema import Column

# In fewer rows, any column may be all distinct by chance.
FEWEST_ROWS_FOR_IDENTIFIERS = 50
_FEWEST_VALUES = 10
# Joining frames, or sampling with replacement, repeats an index a few times.
_MOST_REPEATS = 5
_NEARLY_ALL = 0.9
# Where chance would give k pairs of equal values, it gives none with probability e⁻ᵏ.
_MISSING_TIES = 4.5
_MANY_MISSING_TIES = 20

# pandas, R, polars and Dask give an index these names, and nobody gives them to anything else.
_INDEX_NAME = re.compile(
    r"unnamed\W+\d+([._]\d+)?|(df_?|orig(inal)?_|old_)(index|idx)|x?\.\.\.\d+"
    r"|__(index_level_\d+|null_dask_index)__|row[._ ]?names?",
    re.IGNORECASE,
)
_RESET_INDEX = ("index", "level_0")
# These are also the names of a price index, a water level or a row of seats.
LIKELY_INDEX_NAME = re.compile(r"index|idx|level_\d+|row[._ ]?(index|idx|nr|no|num|number|id)", re.IGNORECASE)
_BLANK_NAME = re.compile(r"column_\d+")
# Libraries give these names to a column that has none. If the next name is there too, it is no index.
_PLACEHOLDERS = {"column_1": "column_2", "column0": "column1", "Column1": "Column2", "_c0": "_c1"}
# R does the same with these names, which people also give to measurements.
_R_PLACEHOLDERS = {"V1": "V2", "X": "Y", "X.1": "Y.1", "X1": "X2"}


def saved_indexes(table: Table) -> set[str]:
    """Name the columns that are a saved index, even of a frame that was shuffled, filtered or joined."""
    columns, rows = table.columns, sum(table.partition_sizes)
    names = {column.name for column in columns}
    # Among named columns, the few that have no name are the levels of a MultiIndex.
    blank = set(filter(_BLANK_NAME.fullmatch, names))
    levels = blank if 2 * len(blank) <= len(names) and not any(column.place for column in columns) else set()
    return {
        column.name
        for place, column in enumerate(columns)
        if _is_index(column, rows, names, levels, is_outermost=place in (0, len(columns) - 1))
    }


def _is_index(
    column: Column, rows: int, names: Container[str], levels: Container[str], *, is_outermost: bool
) -> bool:
    """Say whether a column is a saved index. A less telling name needs more evidence from the values."""
    name, profile = column.name, column.profile
    if not (column.whole and profile) or profile.missing or (profile.minimum or 0) < 0:
        return False
    is_unnamed = _PLACEHOLDERS.get(name, name) not in names
    if is_unnamed or _INDEX_NAME.fullmatch(name) or (is_outermost and name in _RESET_INDEX):
        return profile.distinct >= max(rows / _MOST_REPEATS, _FEWEST_VALUES)
    if is_measurement(column):
        return False
    if profile.declared_index or name in levels or LIKELY_INDEX_NAME.fullmatch(name):
        return profile.distinct >= max(_NEARLY_ALL * rows, FEWEST_ROWS_FOR_IDENTIFIERS)
    if not profile.distinct == rows >= FEWEST_ROWS_FOR_IDENTIFIERS:
        return False
    low, high = profile.minimum or 0, profile.maximum or 0
    # Any n measurements over a span s have n² / 2s pairs that tie.
    starts_low, ties = low <= high / 20, rows**2 / (2 * (high - low))
    if _R_PLACEHOLDERS.get(name, name) not in names:
        return starts_low or ties >= _MISSING_TIES
    # Equal steps are an experiment's design, such as of doses.
    std_of_equal_steps = (high - low) / (rows - 1) * math.sqrt(rows * (rows + 1) / 12)
    lacks_ties = ties >= (_MISSING_TIES if starts_low else _MANY_MISSING_TIES)
    return is_outermost and lacks_ties and not math.isclose(profile.std or 0, std_of_equal_steps)
