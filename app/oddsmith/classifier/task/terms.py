"""The columns that a recipe names for curves, pairs and directions, checked against the dataset."""

from collections.abc import Callable, Mapping

from oddsmith.classifier.features.family import Family, is_numeric
from oddsmith.classifier.features.gaussian import GaussianFamily
from oddsmith.classifier.features.registry import default_family
from oddsmith.classifier.recipe.recipe import Recipe
from oddsmith.errors import InvalidInputError, quoted
from oddsmith.tabular.schema import Column


def with_terms_spelt(recipe: Recipe, find: Callable[[str, str], Column]) -> Recipe:
    """With each of those columns spelt as the dataset does, and each curve and pair given once."""
    spelt = {name: find(name, field).name for name, field in recipe.term_columns}
    smooth, interactions = recipe.smooth, recipe.interactions
    if isinstance(smooth, list):
        smooth = list(dict.fromkeys(spelt[name] for name in smooth))
    if isinstance(interactions, list):
        pairs: dict[frozenset[str], list[str]] = {}
        for first, second in ([spelt[name] for name in pair] for pair in interactions):
            if first == second:
                raise _invalid(
                    f'"interactions" pairs {quoted(first)} with itself. For a curve, use "smooth".'
                )
            pairs.setdefault(frozenset([first, second]), [first, second])
        interactions = list(pairs.values())
    monotone = {spelt[name]: direction for name, direction in (recipe.monotone or {}).items()}
    if len(monotone) < len(recipe.monotone or {}):
        raise _invalid('"monotone" names one column twice, in two spellings. Keep one.')
    return recipe.changed(smooth=smooth, interactions=interactions, monotone=monotone or None)


def families_of_terms(
    recipe: Recipe, given: Mapping[str, Family], columns: Mapping[str, Column]
) -> dict[str, Family]:
    """A family that suits each of those columns, which `auto` must keep. `given` are the recipe's own."""
    families: dict[str, Family] = {}
    for name, field in recipe.term_columns:
        column = columns[name]
        by_default = recipe.number_family if column.type == "number" else None
        family = (
            given.get(name)
            or families.get(name)
            or (GaussianFamily() if field == "smooth" else by_default or default_family(column))
        )
        if column.type == "vector":
            raise _invalid(f'"{field}" names {quoted(name)}, which holds vectors. Remove it.')
        if field != "interactions" and not is_numeric(column):
            raise _invalid(
                f'"{field}" names {quoted(name)}, a {column.type} column, and needs numbers. Remove it, or '
                f"upload the dataset with types={quoted(name + ':number')}."
            )
        family = families[name] = family.for_column(column)
        suits = {
            "smooth": family.can_be_smooth,
            "monotone": family.has_order,
            "interactions": family.can_pair,
        }
        if not suits[field]:
            wanted = "gaussian" if is_numeric(column) else "categorical"
            raise _invalid(
                f'"{field}" names {quoted(name)}, whose family is {quoted(family.family)}. Remove it, or '
                f'give it the family "{wanted}".'
            )
    return families


def _invalid(detail: str) -> InvalidInputError:
    return InvalidInputError("invalid_recipe", detail)
