"""Warns a training of the cells that may stand for a missing value, and that its dataset kept."""

from collections.abc import Iterable, Iterator
from itertools import islice

from oddsmith.errors import DataWarning
from oddsmith.tabular.schema import Column
from oddsmith.tabular.type_inference.column_warnings import placeholder_warning
from oddsmith.tabular.values.missing import is_na_level

_MOST_WARNINGS = 20


def training_placeholder_warnings(target: Column, features: Iterable[Column]) -> Iterator[DataWarning]:
    """Warn of a model that takes such cells for a class, or for evidence."""
    found = ((column, text) for column in (target, *features) if (text := _placeholder(column)))
    for column, text in islice(found, _MOST_WARNINGS):
        warning = placeholder_warning(column, text, "is one of the classes" if column is target else None)
        yield DataWarning(warning.code, warning.message, warning.column)  # a fix is for a dataset's page


def _placeholder(column: Column) -> str | None:
    if not (profile := column.profile):
        return None
    # The first release's datasets have no `placeholder`, but they list their commonest levels.
    levels = () if column.na_is_missing else (each.level for each in profile.top_levels or ())
    return profile.placeholder or next(filter(is_na_level, levels), None)
