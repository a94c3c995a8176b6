"""The two sides of a comparison, and where their recipes part."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

from sqlalchemy import Connection

from oddsmith.classifier.recipe.recipe import Recipe
from oddsmith.classifier.recipe.rules import Decision, MaxPosteriorRule
from oddsmith.errors import NotFoundError
from oddsmith.service.db.catalog import EVALUATIONS, MODELS, Entry
from oddsmith.service.evaluations.schemas import Evaluation


@dataclass(frozen=True)
class Side:
    """`model` is the one that was tested, if it is still there."""

    summary: Mapping[str, Any]
    evaluation: Evaluation
    model: Entry | None

    @classmethod
    def of(cls, connection: Connection, evaluation_id: str) -> Self:
        entry, model = EVALUATIONS.find(connection, evaluation_id), None
        if model_id := entry.summary.get("model"):
            with suppress(NotFoundError):
                model = MODELS.find(connection, model_id)
        return cls(entry.summary, Evaluation.model_validate(entry.fields()), model)

    @property
    def recipe(self) -> dict[str, Any] | None:
        recipe = (self.model or self).summary.get("recipe")
        return recipe and {name: value for name, value in recipe.items() if value is not None}

    @property
    def served_rule(self) -> Decision:
        return Recipe.model_validate(self.recipe).decision or MaxPosteriorRule()

    @property
    def serves_another_rule(self) -> bool:
        return self.served_rule != (self.evaluation.decision or MaxPosteriorRule())


def differences(first: Side, second: Side) -> list[tuple[str, tuple[object, object]]]:
    """Each field in which they differ, with both its values. Recipes count only if both are known."""
    has_recipes = first.recipe is not None and second.recipe is not None
    ours, theirs = (dict(_fields(side, side.recipe if has_recipes else None)) for side in (first, second))
    return [
        (name, (ours.get(name), theirs.get(name)))
        for name in ours | theirs
        if ours.get(name) != theirs.get(name)
    ]


def _fields(side: Side, recipe: Mapping[str, Any] | None) -> Iterator[tuple[str, object]]:
    """A test may have had another rule than its model's own. A column's family stands by itself."""
    used = {name: side.summary.get(name) for name in ("target", "decision", "resampling")}
    used["weighted"] = side.evaluation.weighted
    is_searched = recipe is not None and recipe["algorithm"] == "auto"
    for name, value in {**(recipe or {}), **used}.items():
        if name == "families":
            yield from ((f"family of {column}", family) for column, family in value.items())
        elif value != [] or is_searched:  # only to `auto` does an empty list differ from none
            yield name, value
