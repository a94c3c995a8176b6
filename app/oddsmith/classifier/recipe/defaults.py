"""Making the choices that a recipe leaves open. No stored model depends on these."""

from collections.abc import Iterable, Mapping
from typing import Any

from oddsmith.classifier.features.family import Family
from oddsmith.classifier.features.registry import default_family
from oddsmith.classifier.recipe.recipe import ALGORITHM_FIELDS, Algorithm, Recipe
from oddsmith.tabular.schema import Column


def completed(
    recipe: Recipe,
    columns: Iterable[Column],
    algorithm: Algorithm,
    suggested: Mapping[str, Family] | None = None,
) -> Recipe:
    """The recipe with every choice made: its own first, then the families `suggested`, then the defaults."""
    chosen = {**(suggested or {}), **(recipe.families or {})}
    families = {
        column.name: (chosen.get(column.name) or default_family(column)).for_column(column)
        for column in columns
    }
    settings: dict[str, Any] = {name: None for fields in ALGORITHM_FIELDS.values() for name in fields}
    for name, default in ALGORITHM_FIELDS[algorithm].items():
        given = getattr(recipe, name)
        settings[name] = default if given is None else given
    if settings["penalty"] == "learned":
        settings["l2"] = None
    if settings["smooth"] is True:
        settings["smooth"] = [name for name, family in families.items() if family.can_be_smooth]
    if settings["encoder"] and any(family.token_unit for family in families.values()):
        settings["keep_words"] = settings["keep_words"] is not False
    else:
        settings["encoder"] = settings["keep_words"] = None
    return recipe.changed(
        algorithm=algorithm,
        features=list(families) or None,
        exclude=None if families else recipe.exclude,
        families=families,
        calibration=recipe.calibration or "none",
        **settings,
    )
