"""Which column plays which part in a recipe, resolved once against the dataset."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

from oddsmith.classifier.features.family import Family
from oddsmith.classifier.features.multinomial import MultinomialFamily
from oddsmith.classifier.features.registry import default_family, require_gaussian_vectors
from oddsmith.classifier.features.word_family import WordFamily
from oddsmith.classifier.recipe.recipe import Recipe
from oddsmith.classifier.table import Table
from oddsmith.classifier.task.identifiers import FEWEST_ROWS_FOR_IDENTIFIERS, saved_indexes
from oddsmith.classifier.task.subjects import is_subject_id
from oddsmith.classifier.task.targets import find_column
from oddsmith.classifier.task.terms import families_of_terms, with_terms_spelt
from oddsmith.classifier.task.text_columns import TextProfile, text_profiles
from oddsmith.engine.dependence import LEAST_DEPENDENT_SHARE
from oddsmith.errors import DataWarning, InvalidInputError, quoted
from oddsmith.tabular.column_types.date import require_date_order
from oddsmith.tabular.schema import Column

_SPECIAL_COLUMNS = ("target", "weight_column", "group_column", "time_column")
_MOST_WARNINGS = 20
_LEFT_OUT = 'and was left out. To use it, name it in "features" or "families".'
_CHARACTERS = {"tokens": "characters", "ngrams": (1, 2)}


@dataclass(frozen=True)
class Roles:
    """`recipe` spells every column as the dataset does, lists the features, and has no `number_family`.

    The `optional` features look like row ids, but hold text: `auto` keeps them only if their words help.
    """

    recipe: Recipe
    feature_columns: tuple[Column, ...]
    optional: frozenset[str]
    texts: dict[str, TextProfile]
    warnings: list[DataWarning]


def assign_roles(table: Table, recipe: Recipe, fold_column: str | None = None) -> Roles:
    by_name = {column.name: column for column in table.columns}

    def find(name: str, field: str) -> Column:
        return by_name.get(name) or find_column(table, name, field)

    asked = {field: getattr(recipe, field) for field in _SPECIAL_COLUMNS}
    special = {field: find(name, field).name for field, name in asked.items() if isinstance(name, str)}
    if fold_column is not None:
        special["resampling.column"] = find(fold_column, "resampling.column").name
    for field, name in special.items():
        if field != "target" and name == special["target"]:
            raise _invalid(f'"{field}" names the target, {quoted(name)}. Name another column.')
    taken = {name: field for field, name in reversed(special.items()) if field != "group_column"}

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
    if recipe.features is None and (group := special.get("group_column")) not in named:
        offered = [column for column in offered if column.name != group]

    is_auto, texts = recipe.algorithm == "auto", text_profiles(table, offered)
    require_gaussian_vectors(families, offered)
    for_encoder = _texts_for_encoder(offered, families, texts) if recipe.encoder else []
    kept = named.keys() | for_encoder if recipe.features is None else by_name.keys()
    reasons = {name: why for name, why in _reasons_to_leave_out(table).items() if name not in kept}
    reasons = {column.name: reasons[column.name] for column in offered if column.name in reasons}
    optional = frozenset(reasons.keys() & texts.keys())
    if not is_auto:
        # With no search to try their words, it reads those that are sentences, or that are all there is.
        read = {name for name in optional if texts[name].has_sentences or len(reasons) == len(offered)}
        reasons, optional = {name: why for name, why in reasons.items() if name not in read}, frozenset()
    dropped = reasons.keys() - optional
    features = tuple(column for column in offered if column.name not in dropped)
    require_date_order(*features)

    warnings = [warning for name, warning in reasons.items() if name in dropped]
    about_columns = [_cells_warning(column, families.get(column.name)) for column in features]
    for column in filter(lambda each: each.name in texts, features):
        given = families.get(column.name)
        if given or not (is_auto or column.name in named):
            families[column.name] = _text_family(given, texts[column.name])
            about_columns.append(_text_warning(column, given, families[column.name], texts[column.name]))
    warnings += islice(filter(None, about_columns), _MOST_WARNINGS)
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


def default_features(table: Table) -> list[Column]:
    """List the columns that describe a row: all but its dates, its ids and what a recording added."""
    left_out = _reasons_to_leave_out(table)
    texts = text_profiles(table, (column for column in table.columns if column.name in left_out))
    return [
        column
        for column in table.columns
        if not _was_added(column)
        and (column.name not in left_out or (column.name in texts and texts[column.name].has_sentences))
    ]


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
    """Say whether a column is about its row and not of it, as a recorded answer and a row's weight are."""
    return column.profile is not None and (column.profile.added or column.profile.row_weights)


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


def _reasons_to_leave_out(table: Table) -> dict[str, DataWarning]:
    """Give a warning for each column that is no feature unless a recipe names it."""
    rows, indexes, reasons = sum(table.partition_sizes), saved_indexes(table), {}
    for column in table.columns:
        name = column.name
        if column.type == "date" or column.undecided_dates:
            reasons[name] = DataWarning(
                "date_column", f"Column {quoted(name)} holds dates, {_LEFT_OUT}", name
            )
        elif rows >= FEWEST_ROWS_FOR_IDENTIFIERS and _is_row_id(column, rows):
            reasons[name] = identifier_left_out(name)
        elif name in indexes:
            message = f"Column {quoted(name)} looks like a data frame's saved index, {_LEFT_OUT}"
            reasons[name] = DataWarning("identifier_column", message, name)
    return reasons


def _is_row_id(column: Column, rows: int) -> bool:
    """Say whether the column identifies rows. A subject's id that hardly repeats does."""
    profile = column.profile
    return profile is not None and (
        profile.identifier
        or (is_subject_id(column.name) and profile.distinct >= (1 - LEAST_DEPENDENT_SHARE) * rows)
    )


def identifier_left_out(name: str) -> DataWarning:
    return DataWarning("identifier_column", f"Column {quoted(name)} looks like a row id, {_LEFT_OUT}", name)


def _cells_warning(column: Column, family: Family | None) -> DataWarning | None:
    name = quoted(column.name)
    if column.profile and not column.profile.distinct:
        return DataWarning(
            "constant_column", f"Column {name} is empty, so there is nothing to learn from it.", column.name
        )
    if column.profile and column.profile.mostly_numbers and family is None:
        message = (
            f"Column {name} is mostly numbers, but a few other cells made it a {column.type}. "
            f"Upload it again with missing_in={quoted(f'{column.name}:VALUE')} for each such value."
        )
        return DataWarning("mostly_numbers", message, column.name)
    return None


def _text_family(given: Family | None, text: TextProfile) -> Family:
    """Read a text by its words, or by its characters if it has no spaces. What the recipe gives stands."""
    family = given or MultinomialFamily()
    options = family.model_dump()
    is_open = isinstance(family, WordFamily) and not {"tokens", "character_ngrams"} & options.keys()
    return family.model_copy(update=_CHARACTERS | options) if is_open and text.is_unspaced else family


def _text_warning(
    column: Column, given: Family | None, family: Family, text: TextProfile
) -> DataWarning | None:
    name, unit = quoted(column.name), family.for_column(column).token_unit
    if text.is_unspaced and unit == "words":
        message = (
            f"Column {name} has no spaces between its words, so each phrase is taken for one. Give it "
            '"tokens": "characters" in "families".'
        )
        return DataWarning("unspaced_text", message, column.name)
    if given is None and column.type == "category":
        message = (
            f"Column {name} holds sentences, paths or addresses, so it is read by its {unit}. To take each "
            'cell whole, give it the family "categorical" in "families".'
        )
        return DataWarning("looks_like_text", message, column.name)
    if unit == "characters" and (given is None or given.token_unit is None):
        message = (
            f"Column {name} has no words with spaces between them, so it is read by its characters. To read "
            'words, give it "tokens": "words" in "families".'
        )
        return DataWarning("unspaced_text", message, column.name)
    return None


def _invalid(detail: str) -> InvalidInputError:
    return InvalidInputError("invalid_recipe", detail)
