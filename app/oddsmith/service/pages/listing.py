"""The console's lists are read from the database a page at a time.

A listed model or evaluation has only the fields that its row shows, since a wide one is slow to validate.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import sqlalchemy as sa
from pydantic import Field
from sqlalchemy import Connection

from oddsmith.classifier.recipe.rules import (
    Decision,
    MaxLikelihoodRule,
    MinConfidenceRule,
    MinLossRule,
    ThresholdRule,
)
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
from oddsmith.service.jobs.queue import UNFINISHED, Job
from oddsmith.service.models.schemas import GateResult
from oddsmith.service.web.schemas import NamedResource, Reply, Resource

Item = TypeVar("Item")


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
    decision: Decision | None = None
    target: str
    classes: list[str]
    weighted: bool = False
    metrics: _ListedMetrics
    confusion_matrix: ConfusionMatrix | None
    gate: GateResult | None = None

    @property
    def set_aside(self) -> int:
        return self.confusion_matrix.set_aside(len(self.classes)) if self.confusion_matrix else 0

    @property
    def particulars(self) -> str:
        """Summarise the rule, weights and gate, as in "threshold 0.9, weighted, gate passed"."""
        said = []
        match self.decision:
            case ThresholdRule(threshold=None, log_odds=cut):
                said.append(f"log-odds {cut:.6g}")
            case ThresholdRule(threshold=cut):
                said.append(f"threshold {cut:.6g}")
            case MinConfidenceRule(confidence=confidence):
                said.append(f"confidence {confidence:.6g}")
            case MinLossRule():
                said.append("with costs")
            case MaxLikelihoodRule():
                said.append("no priors")
        if self.weighted:
            said.append("weighted")
        if self.gate:
            said.append("gate passed" if self.gate.passed else "gate failed")
        return ", ".join(said)


class ListedCheck(Resource):
    """A ListedCheck holds the fields of a drift check that its row in a list shows."""

    model: str = Field(alias="model_id")
    dataset: str | None = Field(alias="dataset_id")
    headline: DriftHeadline


def datasets(connection: Connection, wanted: Condition, number: int, size: int) -> ListPage[Entry]:
    return ListPage(*DATASETS.page(connection, size, (number - 1) * size, wanted), number, size)


def models(connection: Connection, wanted: Condition, number: int, size: int) -> ListPage[ListedModel]:
    entries, total = MODELS.page(connection, size, (number - 1) * size, wanted)
    return ListPage([ListedModel.model_validate(each.fields()) for each in entries], total, number, size)


def evaluations(
    connection: Connection, number: int, size: int, **made_of: str | None
) -> ListPage[ListedEvaluation]:
    """List all evaluations, or only those of the `dataset` or the `model` with this id."""
    wanted = made_from(EVALUATIONS, **made_of)
    entries, total = EVALUATIONS.page(connection, size, (number - 1) * size, wanted)
    return ListPage([ListedEvaluation.model_validate(each.fields()) for each in entries], total, number, size)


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
    query = sa.select(tables.jobs).where(tables.jobs.c.status.in_(UNFINISHED) if unfinished else sa.true())
    rows, total = newest_first(connection, tables.jobs, query, size, (number - 1) * size)
    return ListPage([Job.model_validate(dict(row)) for row in rows], total, number, size)


def references(connection: Connection, *made: object) -> dict[str | None, Origin]:
    """Map the id of each item's `dataset`, `model` and `parent` to the name that a page shows for it."""
    fields = "dataset", "model", "parent"
    return sources(connection, (getattr(each, field, None) for each in made for field in fields))


def dataset_names(connection: Connection, most: int) -> list[str]:
    """Return the names of datasets, the one with the newest version first."""
    table = DATASETS.table
    names = sa.select(table.c.name).where(table.c.name.is_not(None)).group_by(table.c.name)
    return list(connection.scalars(names.order_by(sa.func.max(table.c.serial).desc()).limit(most)))
