"""These routes serve an evaluation's page, and the page that sets two side by side."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

from fastapi import APIRouter, Response
from sqlalchemy import Connection

from oddsmith.classifier.recipe.rules import Decision, MaxPosteriorRule
from oddsmith.drawing.line_chart import LineChart
from oddsmith.drawing.wording import titled
from oddsmith.errors import DataWarning, InvalidInputError, NotFoundError
from oddsmith.service.db.catalog import ALL, EVALUATIONS, MODELS, Entry, made_from
from oddsmith.service.db.database import Database
from oddsmith.service.evaluations.charts import curve_charts, hand_off
from oddsmith.service.evaluations.comparison import compare_evaluations
from oddsmith.service.evaluations.curves import curves_to_draw
from oddsmith.service.evaluations.matrix import matrix_of, shown_classes
from oddsmith.service.evaluations.schemas import Evaluation
from oddsmith.service.evaluations.store import describe_evaluation, read_data
from oddsmith.service.models.versions import Version
from oddsmith.service.pages import listing
from oddsmith.service.pages.listing import LONG_LIST, MENU_ENTRIES, ClassIndex
from oddsmith.service.pages.model import promotion_warnings
from oddsmith.service.pages.rendering import Visit, render_page
from oddsmith.service.web.dependencies import Store
from oddsmith.service.web.offloading import heavy_read

router = APIRouter(include_in_schema=False)


@router.get("/ui/evaluations/{id}")
@heavy_read
def evaluation(id: str, visit: Visit, database: Store) -> Response:
    found, data = describe_evaluation(database, id), read_data(database, id)
    curves = curves_to_draw(found, data, shown_classes(found, matrix_of(found)))
    with database.read() as connection:
        nearby, _ = EVALUATIONS.page(
            connection, MENU_ENTRIES, 0, made_from(EVALUATIONS, dataset=found.dataset)
        )
        newest, _ = EVALUATIONS.page(connection, LONG_LIST, 0, ALL)
        entries = {each.id: each for each in (EVALUATIONS.find(connection, id), *nearby, *newest)}
        own, *others = listing.listed_evaluations(list(entries.values()))
        references = listing.references(connection, found, *others)
    return render_page(
        visit,
        "evaluation.html",
        evaluation=found,
        own_words=[found.target, *found.classes],
        particulars=own.particulars,
        hand_off=hand_off(data),
        charts=[chart for chart in curve_charts(curves).values() if chart.series],
        others=others,
        references=references,
    )


@router.get("/ui/evaluations/{id}/compare")
@heavy_read
def comparison(id: str, other: str, visit: Visit, database: Store, class_index: ClassIndex = 0) -> Response:
    with database.read() as connection:
        sides = [ComparedEvaluation.of(connection, each) for each in (id, other)]
        references = listing.references(connection, *(side.evaluation for side in sides))
        listed = listing.listed_evaluations([EVALUATIONS.find(connection, each) for each in (id, other)])
    first, second = (side.evaluation for side in sides)
    try:
        compared, refusal = compare_evaluations(database, id, other), None
    except InvalidInputError as error:
        compared, refusal = None, error.detail
    classes = _shared_classes(first, second)
    chosen = classes[min(class_index, len(classes) - 1)] if classes else None
    return render_page(
        visit,
        "comparison.html",
        first=first,
        second=second,
        compared=compared,
        refusal=refusal,
        sides=sides,
        particulars=[each.particulars for each in listed],
        differences=_differences(*sides),
        classes=classes,
        chosen=chosen,
        charts=[] if chosen is None else _overlaid_charts(database, first, second, chosen),
        references=references,
    )


@dataclass(frozen=True)
class ComparedEvaluation:
    """A ComparedEvaluation is one side of the comparison page."""

    evaluation: Evaluation
    model: Entry | None
    """`model` is the model that was tested, if it has not been deleted."""
    recipe: dict[str, Any] | None
    """`recipe` is the evaluation's or the tested model's stored recipe, without its null fields."""
    promotion_warnings: list[DataWarning]

    @classmethod
    def of(cls, connection: Connection, evaluation_id: str) -> Self:
        entry, model = EVALUATIONS.find(connection, evaluation_id), None
        evaluation = Evaluation.model_validate(entry.fields())
        if evaluation.model is not None:
            with suppress(NotFoundError):
                model = MODELS.find(connection, evaluation.model)
        stored = (model or entry).summary.get("recipe")
        recipe = stored and {name: value for name, value in stored.items() if value is not None}
        return cls(evaluation, model, recipe, promotion_warnings(connection, model) if model else [])

    @property
    def served_rule(self) -> Decision:
        """Return the rule that the model would serve under, which its test may not have used."""
        return (self.model and Version(self.model).decision) or MaxPosteriorRule()

    @property
    def serves_another_rule(self) -> bool:
        return self.served_rule != (self.evaluation.decision or MaxPosteriorRule())


def _differences(
    first: ComparedEvaluation, second: ComparedEvaluation
) -> list[tuple[str, tuple[object, object]]]:
    """Return each field in which the two differ, with both values. Recipes count only if both are known."""
    has_recipes = first.recipe is not None and second.recipe is not None
    ours, theirs = (dict(_fields(side, side.recipe if has_recipes else None)) for side in (first, second))
    both = {name: (ours.get(name), theirs.get(name)) for name in ours | theirs}
    differing = {name: values for name, values in both.items() if values[0] != values[1]}
    one, other = differing.get("features", (None, None))
    if isinstance(one, list) and isinstance(other, list):
        shared = set(one) & set(other)
        own = [[column for column in each if column not in shared] for each in (one, other)]
        for name in ("features", *(f"family of {column}" for each in own for column in each)):
            differing.pop(name, None)
        differing = {"features that the other lacks": (own[0], own[1])} | differing
    return list(differing.items())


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


def _shared_classes(first: Evaluation, second: Evaluation) -> list[str]:
    """Return the classes that both evaluations have a curve for."""
    ours, theirs = ([e.positive_class] if e.positive_class else e.classes for e in (first, second))
    return [label for label in ours if label in theirs]


def _overlaid_charts(
    database: Database, first: Evaluation, second: Evaluation, label: str
) -> list[LineChart]:
    """Chart one class's curves from both evaluations on the same axes, as A and B."""
    lines = {}
    for letter, each in (("A", first), ("B", second)):
        for curves in curves_to_draw(
            each, read_data(database, each.id), [each.classes.index(label)]
        ).values():
            lines[f"{letter}: {titled(each.recipe.algorithm)}" if each.recipe else letter] = curves
    return [chart for chart in curve_charts(lines).values() if chart.series]
