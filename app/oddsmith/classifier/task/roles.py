"""Which column plays which part in a recipe, resolved once against the dataset."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

from oddsmith.classifier.features.family import Family
from oddsmith.classifier.features.multinomial import MultinomialFamily
from oddsmith.classifier.features.registry import default_family, require_gaussian_vectors
from oddsmith.classifier.recipe.recipe import Recipe
from oddsmith.classifier.table import Table
from oddsmith.classifier.task.identifiers import FEWEST_ROWS_FOR_IDENTIFIERS, saved_indexes
from oddsmith.classifier.task.targets import find_column
from oddsmith.classifier.task.terms import families_of_terms, with_terms_spelt
from oddsmith.classifier.task.text_columns import TextProfile, text_profiles
from oddsmith.errors import InvalidInputError, Notice, quoted
from oddsmith.tabular.schema import Column

_SPECIAL_COLUMNS = ("target", "weight_column", "group_column", "time_column")
_MOST_WARNINGS = 20
_LEFT_OUT = 'and was left out. To use it, name it in "features" or "families".'
_CHARACTERS = '{"family": "multinomial", "tokens": "characters", "ngrams": [1, 2]}'


@dataclass(frozen=True)
class Roles:
    """`recipe` spells every column as the dataset does, lists the features, and has no `number_family`.

    The `optional` features look like row ids, but hold text: `auto` keeps them only if their words help.
    """

    recipe: Recipe
    feature_columns: tuple[Column, ...]
    optional: frozenset[str]
    texts: dict[str, TextProfile]
    warnings: list[Notice]


def assign_roles(table: Table, recipe: Recipe, fold_column: str | None = None) -> Roles:
    by_name = {column.name: column for column in table.columns}

    def find(name: str, field: str) -> Column:
        return by_name.get(name) or find_column(table, name, field)

    asked = {field: getattr(recipe, field) for field in _SPECIAL_COLUMNS}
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
    recipe = with_terms_spelt(recipe, find)
    named = dict.fromkeys(families, "families") | dict(recipe.term_columns)
    excluded = {find(name, "exclude").name for name in recipe.exclude or ()}
    if recipe.features is None:
        offered = [column for column in table.columns if column.name not in taken]
    else:
        listed_names = dict.fromkeys(find(name, "features").name for name in recipe.features)
        offered = [by_name[name] for name in listed_names]
    offered = [column for column in offered if column.name not in excluded]
    if recipe.features is None:
        offered = [column for column in offered if column.name in named or not _was_added(column)]
    _require_usable(offered, named, taken)

    is_auto, texts = recipe.algorithm == "auto", text_profiles(table, offered)
    require_gaussian_vectors(families, offered)
    for_encoder = _texts_for_encoder(offered, families, texts) if recipe.encoder else []
    families |= {} if is_auto else dict.fromkeys(for_encoder, MultinomialFamily())
    kept = named.keys() | for_encoder
    may_drop = [column for column in offered if recipe.features is None and column.name not in kept]
    reasons = {column.name: notice for column in may_drop if (notice := _why_left_out(column, table))}
    optional = frozenset(reasons.keys() & texts.keys() if is_auto else ())
    saved = saved_indexes(table)
    indexes = [column.name for column in may_drop if column.name in saved and column.name not in reasons]
    dropped = (reasons.keys() - optional) | set(indexes if is_auto else ())
    features = tuple(column for column in offered if column.name not in dropped)

    warnings = [notice for name, notice in reasons.items() if name in dropped]
    warnings += (_saved_index(name, is_left_out=is_auto) for name in indexes)
    about_cells = [_cells_warning(column, families.get(column.name)) for column in features]
    about_texts = [
        _text_warning(by_name[name], families.get(name), text)
        for name, text in texts.items()
        if name in families or not is_auto
    ]
    warnings += islice(filter(None, about_cells + about_texts), _MOST_WARNINGS)
    families |= families_of_terms(recipe, families, by_name)
    if recipe.number_family is not None:
        numbers = [column.name for column in features if column.type == "number"]
        families = dict.fromkeys(numbers, recipe.number_family) | families
    special.pop("resampling.column", None)
    # Naming an optional feature would bind `auto` to it.
    is_listed = bool(features) and not optional
    resolved = recipe.changed(
        **special,
        features=[column.name for column in features] if is_listed else None,
        exclude=None if is_listed else recipe.exclude,
        families={name: family.for_column(by_name[name]) for name, family in families.items()} or None,
        number_family=None,
    )
    return Roles(resolved, features, optional, texts, warnings)


def _texts_for_encoder(
    offered: Sequence[Column], families: Mapping[str, Family], texts: Container[str]
) -> list[str]:
    """Where no column would be read as text, those that hold some: few or short texts are typed as levels."""
    if any((families.get(each.name) or default_family(each)).for_column(each).token_unit for each in offered):
        return []
    if found := [each.name for each in offered if each.name in texts and each.name not in families]:
        return found
    raise _invalid(
        '"encoder" reads text, and no feature is a text. Remove it, or make a column "multinomial".'
    )


def _was_added(column: Column) -> bool:
    return column.profile is not None and column.profile.added


def _require_usable(offered: list[Column], named: dict[str, str], taken: dict[str, str]) -> None:
    """`named` and `taken` give the field that names each column."""
    names = {column.name for column in offered}
    for name in (*names, *named):
        if name in taken:
            raise _invalid(
                f'Column {quoted(name)} is the "{taken[name]}", and so cannot be a feature. '
                f'Remove it from "features" and "{named.get(name, "families")}".'
            )
        if name not in names:
            raise _invalid(
                f'"{named[name]}" names {quoted(name)}, which is not a feature. Make it one, or remove it.'
            )
    if not offered:
        raise _invalid('There is no column to learn from. Put one in "features", and not in "exclude".')


def _why_left_out(column: Column, table: Table) -> Notice | None:
    if column.type == "date":
        return Notice("date_column", f"Column {quoted(column.name)} holds dates, {_LEFT_OUT}", column.name)
    if (
        column.profile
        and column.profile.identifier
        and sum(table.partition_sizes) >= FEWEST_ROWS_FOR_IDENTIFIERS
    ):
        return identifier_left_out(column.name)
    return None


def identifier_left_out(name: str) -> Notice:
    return Notice("identifier_column", f"Column {quoted(name)} looks like a row id, {_LEFT_OUT}", name)


def _saved_index(name: str, *, is_left_out: bool) -> Notice:
    kept = (
        "and is used as a feature. If the rows were once sorted by time or class, the results are too good: "
        'put it in "exclude".'
    )
    message = (
        f"Column {quoted(name)} looks like a data frame's saved index, {_LEFT_OUT if is_left_out else kept}"
    )
    return Notice("identifier_column", message, name)


def _cells_warning(column: Column, family: Family | None) -> Notice | None:
    name = quoted(column.name)
    if column.profile and not column.profile.distinct:
        return Notice(
            "constant_column", f"Column {name} is empty, so there is nothing to learn from it.", column.name
        )
    if column.profile and column.profile.mostly_numbers and family is None:
        message = (
            f"Column {name} is mostly numbers, but a few other cells made it a {column.type}. "
            'Upload it again with those cells named in "missing".'
        )
        return Notice("mostly_numbers", message, column.name)
    return None


def _text_warning(column: Column, family: Family | None, text: TextProfile) -> Notice | None:
    name, remedy = quoted(column.name), _CHARACTERS if text.is_unspaced else '"multinomial"'
    advice = f'Give it {remedy} in "families", or use the "algorithm" "auto".'
    if family is None and column.type == "category":
        message = f"Column {name} holds sentences, paths or addresses, and their words are not read. {advice}"
        return Notice("looks_like_text", message, column.name)
    if text.is_unspaced and (family or default_family(column)).for_column(column).token_unit == "words":
        message = f"Column {name} has no spaces between its words, so each phrase is taken for one. {advice}"
        return Notice("unspaced_text", message, column.name)
    return None


def _invalid(detail: str) -> InvalidInputError:
    return InvalidInputError("invalid_recipe", detail)
