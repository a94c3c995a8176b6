"""The console's lists are read from the database a page at a time.

A listed model or evaluation has only the fields that its row shows, since a wide one is slow to validate.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Generic, TypeVar

import sqlalchemy as sa
from fastapi import Query
from pydantic import Field
from sqlalchemy import Connection

from oddsmith.service.db import tables
from oddsmith.service.db.catalog import (
    DATASETS,
    DRIFT_CHECKS,
    EVALUATIONS,
    MODELS,
    Condition,
    Entry,
    NamedCatalog,
    made_from,
    newest_first,
)
from oddsmith.service.db.naming import Origin, sources
from oddsmith.service.db.references import is_name
from oddsmith.service.drift.schemas import DriftHeadline
from oddsmith.service.evaluations.schemas import ConfusionMatrix, Kind, Metric
from oddsmith.service.jobs import queue
from oddsmith.service.jobs.queue import Job
from oddsmith.service.models.schemas import GateResult
from oddsmith.service.pages.particulars import differences, in_words
from oddsmith.service.web.schemas import NamedResource, Reply, Resource

Item = TypeVar("Item")
PageNumber = Annotated[int, Query(ge=1, lt=10**9)]
# A class is chosen by its index, since a form would change some characters of its name.
ClassIndex = Annotated[int, Query(alias="class", ge=0)]

# A list is short if it shares its page with others, and long on a page of its own.
SHORT_LIST, LONG_LIST = 8, 25
MENU_ENTRIES = 50


@dataclass(frozen=True)
class ListPage(Generic[Item]):
    """A ListPage holds one page of a list. Pages are numbered from 1."""

    items: Sequence[Item]
    total: int
    number: int
    size: int

    @property
    def last(self) -> int:
        return max(1, math.ceil(self.total / self.size))


def paginate(items: Sequence[Item], number: int, size: int) -> ListPage[Item]:
    return ListPage(items[(number - 1) * size : number * size], len(items), number, size)


class ListedModel(NamedResource):
    """A ListedModel holds the fields of a model that its row in a list shows."""

    live: bool
    target: str
    algorithm: str
    row_count: int
    dataset: str | None
    parent: str | None
    held_back: list[str] = Field(default_factory=list)
    gate: GateResult | None = None
    particulars: str = ""
    """`particulars` has the version's rule, and how it differs from its name's others on the page."""


class _ListedRecipe(Reply):
    algorithm: str


class _ListedMetrics(Reply):
    accuracy: Metric
    auc: Metric
    coverage: Metric | None = None


class ListedEvaluation(Resource):
    """A ListedEvaluation holds the fields of an evaluation that its row in a list shows."""

    kind: Kind
    dataset: str | None
    model: str | None = None
    recipe: _ListedRecipe | None = None
    target: str
    classes: list[str]
    metrics: _ListedMetrics
    confusion_matrix: ConfusionMatrix | None
    particulars: str = ""
    """`particulars` has the rule, weights and gate, and how it differs from its like on the page."""

    @property
    def set_aside(self) -> int:
        return self.confusion_matrix.set_aside(len(self.classes)) if self.confusion_matrix else 0


class ListedCheck(Resource):
    """A ListedCheck holds the fields of a drift check that its row in a list shows."""

    model: str = Field(alias="model_id")
    dataset: str | None = Field(alias="dataset_id")
    headline: DriftHeadline

    @property
    def reference(self) -> str | None:
        return self.headline.checked.reference if self.headline.checked else None


def datasets(connection: Connection, wanted: Condition, number: int, size: int) -> ListPage[Entry]:
    return ListPage(*DATASETS.page(connection, size, (number - 1) * size, wanted), number, size)


def models(connection: Connection, wanted: Condition, number: int, size: int) -> ListPage[ListedModel]:
    entries, total = MODELS.page(connection, size, (number - 1) * size, wanted)
    names = sources(connection, (each.summary["dataset"] for each in entries))
    settings = [
        each.summary["recipe"]
        | {"decision": None, "trained_on": each.summary["dataset"] and str(names[each.summary["dataset"]])}
        for each in entries
    ]
    titles = [(each.name, each.summary["target"], each.summary["algorithm"]) for each in entries]
    items = []
    for each, own in zip(entries, differences(settings, titles), strict=True):
        rule = in_words({"decision": each.summary["recipe"].get("decision")})
        items.append(
            ListedModel.model_validate(each.fields() | {"particulars": ", ".join(filter(None, [own, rule]))})
        )
    return ListPage(items, total, number, size)


def evaluations(
    connection: Connection, number: int, size: int, **made_of: str | None
) -> ListPage[ListedEvaluation]:
    """List all evaluations, or only those of the `dataset` or the `model` with this id."""
    wanted = made_from(EVALUATIONS, **made_of)
    entries, total = EVALUATIONS.page(connection, size, (number - 1) * size, wanted)
    return ListPage(listed_evaluations(entries), total, number, size)


def listed_evaluations(entries: Sequence[Entry]) -> list[ListedEvaluation]:
    items = [ListedEvaluation.model_validate(each.fields()) for each in entries]
    titles = [
        (each.kind, each.dataset, each.model, each.target, each.recipe and each.recipe.algorithm)
        for each in items
    ]
    different = differences([_settings_of(each.summary) for each in entries], titles)
    for item, entry, own in zip(items, entries, different, strict=True):
        summary = entry.summary
        always = in_words({"decision": summary.get("decision"), "weighted": summary.get("weighted") or None})
        gate = summary.get("gate") and ("gate passed" if summary["gate"]["passed"] else "gate failed")
        item.particulars = ", ".join(filter(None, [own, always, gate]))
    return items


def _settings_of(evaluation: Mapping[str, Any]) -> dict[str, Any]:
    """Return what an evaluation was asked for, but for its rule."""
    asked = {
        field: evaluation.get(field) for field in ("resampling", "bootstrap", "traffic", "positive_class")
    }
    asked["by"] = list(dict.fromkeys(each["column"] for each in evaluation.get("segments") or ()))
    asked["train_sizes"] = [each["train_rows"] for each in evaluation.get("learning_curve") or ()]
    return (evaluation.get("recipe") or {}) | asked | {"decision": None}


def current(catalog: NamedCatalog, find: str = "") -> Condition:
    """Build the condition for each name's live or newest version, and all unnamed resources.

    With `find`, it selects only the names that contain that text.
    """
    table = catalog.table
    if catalog is MODELS:
        meant = table.c.id.in_(sa.select(tables.names.c.live_id))
    else:
        meant = table.c.serial.in_(sa.select(sa.func.max(table.c.serial)).group_by(table.c.name))
    wanted = meant | table.c.name.is_(None)
    if find:
        # Text that no name could hold is never sent to the database, which may refuse some characters.
        wanted &= table.c.name.icontains(find, autoescape=True) if is_name(f"a{find}") else sa.false()
    return wanted


def drift_checks(connection: Connection, model: str, number: int, size: int) -> ListPage[ListedCheck]:
    """List the drift checks of one model, or of all the versions of a bare name."""
    table = DRIFT_CHECKS.table
    columns = table.c.id, table.c.created_at, table.c.model_id, table.c.dataset_id, table.c.headline
    query = sa.select(*columns).where(made_from(DRIFT_CHECKS, model))
    rows, total = newest_first(connection, table, query, size, (number - 1) * size)
    return ListPage([ListedCheck.model_validate(dict(row)) for row in rows], total, number, size)


def jobs(connection: Connection, number: int, size: int, *, unfinished: bool = False) -> ListPage[Job]:
    found = queue.page(connection, size, (number - 1) * size, unfinished=unfinished)
    return ListPage(found.items, found.total, number, size)


def references(connection: Connection, *made: object) -> dict[str | None, Origin]:
    """Map the id of each dataset and model that these items name to the name that a page shows for it."""
    fields = "dataset", "model", "parent", "reference"
    return sources(connection, (getattr(each, field, None) for each in made for field in fields))


def dataset_choices(connection: Connection) -> dict[str, str]:
    """Map the newest datasets' names, or the ids of those that have none, to a few words for a menu."""
    table = DATASETS.table
    query = sa.select(table.c.id, table.c.name, table.c.created_at).where(current(DATASETS))
    rows = connection.execute(query.order_by(table.c.serial.desc()).limit(MENU_ENTRIES))
    return {name or id_: f"made {made:%Y-%m-%d %H:%M} UTC" for id_, name, made in rows}
