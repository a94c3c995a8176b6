"""The console's comparison page sets two evaluations' recipes and curves side by side."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

from sqlalchemy import Connection

from oddsmith.classifier.recipe.rules import Decision, MaxPosteriorRule
from oddsmith.drawing.line_chart import LineChart
from oddsmith.drawing.wording import titled
from oddsmith.errors import NotFoundError
from oddsmith.service.db.catalog import EVALUATIONS, MODELS, Entry
from oddsmith.service.db.database import Database
from oddsmith.service.evaluations.charts import curve_charts
from oddsmith.service.evaluations.curves import curves_to_draw
from oddsmith.service.evaluations.schemas import Evaluation
from oddsmith.service.evaluations.store import read_data
from oddsmith.service.models.versions import Version


@dataclass(frozen=True)
class ComparedEvaluation:
    """A ComparedEvaluation is one side of the comparison page."""

    evaluation: Evaluation
    model: Entry | None
    """`model` is the model that was tested, if it has not been deleted."""
    recipe: dict[str, Any] | None
    """`recipe` is the evaluation's or the tested model's stored recipe, without its null fields."""

    @classmethod
    def of(cls, connection: Connection, evaluation_id: str) -> Self:
        entry, model = EVALUATIONS.find(connection, evaluation_id), None
        evaluation = Evaluation.model_validate(entry.fields())
        if evaluation.model is not None:
            with suppress(NotFoundError):
                model = MODELS.find(connection, evaluation.model)
        stored = (model or entry).summary.get("recipe")
        recipe = stored and {name: value for name, value in stored.items() if value is not None}
        return cls(evaluation, model, recipe)

    @property
    def served_rule(self) -> Decision:
        """Return the rule that the model would serve under, which its test may not have used."""
        return (self.model and Version(self.model).decision) or MaxPosteriorRule()

    @property
    def serves_another_rule(self) -> bool:
        return self.served_rule != (self.evaluation.decision or MaxPosteriorRule())


def differences(
    first: ComparedEvaluation, second: ComparedEvaluation
) -> list[tuple[str, tuple[object, object]]]:
    """Return each field in which the two differ, with both values. Recipes count only if both are known."""
    has_recipes = first.recipe is not None and second.recipe is not None
    ours, theirs = (dict(_fields(side, side.recipe if has_recipes else None)) for side in (first, second))
    both = {name: (ours.get(name), theirs.get(name)) for name in ours | theirs}
    return [(name, (one, other)) for name, (one, other) in both.items() if one != other]


def _fields(side: ComparedEvaluation, recipe: Mapping[str, Any] | None) -> Iterator[tuple[str, object]]:
    """Yield the fields to compare: the recipe's, each column's family, and those of the evaluation itself."""
    evaluation = side.evaluation.model_dump(mode="json", include={"target", "decision", "resampling"})
    used = {name: evaluation.get(name) for name in ("target", "decision", "resampling")}
    used["weighted"] = side.evaluation.weighted
    is_searched = recipe is not None and recipe["algorithm"] == "auto"
    for name, value in {**(recipe or {}), **used}.items():
        if name == "families":
            yield from ((f"family of {column}", family) for column, family in value.items())
        elif value != [] or is_searched:  # an empty list differs from no list only under `auto`
            yield name, value


def shared_classes(first: Evaluation, second: Evaluation) -> list[str]:
    """Return the classes that both evaluations have a curve for."""
    ours, theirs = ([e.positive_class] if e.positive_class else e.classes for e in (first, second))
    return [label for label in ours if label in theirs]


def overlaid_charts(database: Database, first: Evaluation, second: Evaluation, label: str) -> list[LineChart]:
    """Chart one class's curves from both evaluations on the same axes, as A and B."""
    lines = {}
    for letter, each in (("A", first), ("B", second)):
        for curves in curves_to_draw(
            each, read_data(database, each.id), [each.classes.index(label)]
        ).values():
            lines[f"{letter}: {titled(each.recipe.algorithm)}" if each.recipe else letter] = curves
    return [chart for chart in curve_charts(lines).values() if chart.series]
