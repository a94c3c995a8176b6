"""Which column plays which part in a recipe, settled once against the dataset."""

from collections.abc import Container, Iterable
from dataclasses import dataclass
from itertools import islice

from oddsmith.classifier.families import FamilyOptions, default_family
from oddsmith.classifier.partitions import Table
from oddsmith.classifier.recipe import OWN_FIELDS, Algorithm, Recipe
from oddsmith.classifier.targets import find_column
from oddsmith.errors import InvalidInputError, Notice, quoted
from oddsmith.tabular.schema import Column

# In fewer rows, any column may be all distinct by chance.
FEWEST_ROWS_FOR_IDENTIFIERS = 50
_MOST_DOUBTS = 20


@dataclass(frozen=True)
class Roles:
    """`recipe` spells every column as the dataset does, lists the features, and has no `number_family`."""

    recipe: Recipe
    features: tuple[Column, ...]
    warnings: list[Notice]


def assign_roles(table: Table, recipe: Recipe, fold_column: str | None = None) -> Roles:
    by_name = {column.name: column for column in table.columns}

    def find(name: str, field: str) -> Column:
        return by_name.get(name) or find_column(table, name, field)

    asked = {field: getattr(recipe, field) for field in ("target", "weight_column", "group_column")}
    special = {field: find(name, field).name for field, name in asked.items() if name is not None}
    if fold_column is not None:
        special["resampling.column"] = find(fold_column, "resampling.column").name
    for field, name in special.items():
        if field != "target" and name == special["target"]:
            raise _invalid(f'"{field}" names the target, {quoted(name)}. Name another column.')
    taken = {name: field for field, name in reversed(special.items())}

    families = {find(name, "families").name: family for name, family in (recipe.families or {}).items()}
    if len(families) < len(recipe.families or {}):
        raise _invalid('"families" names one column twice, in two spellings. Keep one.')
    excluded = {find(name, "exclude").name for name in recipe.exclude or ()}
    if recipe.features is None:
        offered = [column for column in table.columns if column.name not in taken]
    else:
        offered = list(
            {column.name: column for column in (find(name, "features") for name in recipe.features)}.values()
        )
    offered = [column for column in offered if column.name not in excluded]
    _require_usable(offered, families, taken)

    may_drop = [column for column in offered if recipe.features is None and column.name not in families]
    warnings = [
        notice for column in may_drop if (notice := _why_left_out(column, sum(table.partition_sizes)))
    ]
    dropped = {notice.column for notice in warnings}
    features = tuple(column for column in offered if column.name not in dropped)
    warnings += islice(filter(None, (_why_doubtful(column, families) for column in features)), _MOST_DOUBTS)
    if recipe.number_family is not None:
        families = {
            column.name: recipe.number_family for column in features if column.type == "number"
        } | families
    special.pop("resampling.column", None)
    settled = recipe.changed(
        **special,
        features=[column.name for column in features] or None,
        exclude=None if features else recipe.exclude,
        families={name: family.for_column(by_name[name]) for name, family in families.items()} or None,
        number_family=None,
    )
    return Roles(settled, features, warnings)


def completed(
    recipe: Recipe,
    features: Iterable[Column],
    algorithm: Algorithm,
    suggested: dict[str, FamilyOptions] | None = None,
) -> Recipe:
    """The recipe with every choice made: its own first, then the families `suggested`, then the defaults."""
    chosen = (suggested or {}) | (recipe.families or {})
    families = {
        column.name: (chosen.get(column.name) or default_family(column)).for_column(column)
        for column in features
    }
    defaults = {"alpha": 1.0, "priors": None, "missing": "skip", "l2": 1.0, "fit_to_loss": False}
    given = {name: getattr(recipe, name) for name in OWN_FIELDS[algorithm]}
    own = {name: defaults[name] if value is None else value for name, value in given.items()}
    return recipe.changed(
        algorithm=algorithm,
        families=families,
        calibration=recipe.calibration or "none",
        **dict.fromkeys(defaults) | own,
    )


def _require_usable(offered: list[Column], families: Iterable[str], taken: dict[str, str]) -> None:
    names = {column.name for column in offered}
    for name in (*names, *families):
        if name in taken:
            raise _invalid(
                f'Column {quoted(name)} is the "{taken[name]}", and so cannot be a feature. '
                'Remove it from "features" and "families".'
            )
        if name not in names:
            raise _invalid(
                f'"families" names {quoted(name)}, which is not a feature. Make it one, or remove it.'
            )
    if not offered:
        raise _invalid('There is no column to learn from. Put one in "features", and not in "exclude".')


def _why_left_out(column: Column, rows: int) -> Notice | None:
    advice = 'and was left out. To use it, name it in "features" or "families".'
    if column.type == "date":
        return Notice("date_column", f"Column {quoted(column.name)} holds dates, {advice}", column.name)
    if rows >= FEWEST_ROWS_FOR_IDENTIFIERS and column.profile and column.profile.identifier:
        return Notice(
            "identifier_column", f"Column {quoted(column.name)} looks like a row id, {advice}", column.name
        )
    return None


def _why_doubtful(column: Column, families: Container[str]) -> Notice | None:
    name = quoted(column.name)
    if column.profile and not column.profile.distinct:
        return Notice(
            "constant_column", f"Column {name} is empty, so there is nothing to learn from it.", column.name
        )
    if column.profile and column.profile.mostly_numbers and column.name not in families:
        message = (
            f"Column {name} is mostly numbers, but a few other cells made it a {column.type}. "
            'Upload it again with those cells named in "missing".'
        )
        return Notice("mostly_numbers", message, column.name)
    return None


def _invalid(detail: str) -> InvalidInputError:
    return InvalidInputError("invalid_recipe", detail)
