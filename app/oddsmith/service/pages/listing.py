"""The console's lists. They take stored summaries as they are, since a wide one is slow to validate."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Generic, NamedTuple, TypeVar

import sqlalchemy as sa
from sqlalchemy import Connection

from oddsmith.service.db import tables
from oddsmith.service.db.catalog import (
    DATASETS,
    DRIFT_CHECKS,
    EVALUATIONS,
    MODELS,
    Catalog,
    Condition,
    Entry,
    NamedCatalog,
    made_from,
    newest_first,
)
from oddsmith.service.db.naming import Origin, sources
from oddsmith.service.db.references import is_name
from oddsmith.service.jobs.queue import UNFINISHED, Job

Item = TypeVar("Item")


@dataclass(frozen=True)
class ListPage(Generic[Item]):
    """One page of a list, numbered from 1."""

    items: Sequence[Item]
    total: int
    number: int
    size: int

    @property
    def last(self) -> int:
        return max(1, math.ceil(self.total / self.size))


def paginate(items: Sequence[Item], number: int, size: int) -> ListPage[Item]:
    return ListPage(items[(number - 1) * size : number * size], len(items), number, size)


def current(
    connection: Connection, catalog: NamedCatalog, number: int, size: int, find: str = ""
) -> ListPage[Entry]:
    """What each name means now, and all that has no name. So a thousand versions are one line."""
    table = catalog.table
    if catalog is MODELS:
        meant = table.c.id.in_(sa.select(tables.names.c.live_id))
    else:
        meant = table.c.serial.in_(sa.select(sa.func.max(table.c.serial)).group_by(table.c.name))
    wanted = meant | table.c.name.is_(None)
    if find:
        # What no name could hold never reaches the database, which may refuse some characters.
        wanted &= table.c.name.icontains(find, autoescape=True) if is_name(f"a{find}") else sa.false()
    return _entries(connection, catalog, wanted, number, size)


def versions(
    connection: Connection, catalog: NamedCatalog, name: str, number: int, size: int
) -> ListPage[Entry]:
    return _entries(connection, catalog, catalog.named(name), number, size)


def evaluations(connection: Connection, number: int, size: int, **sources: str) -> ListPage[Entry]:
    """All of them, or those of the `dataset` or `model` with this id."""
    return _entries(connection, EVALUATIONS, made_from(EVALUATIONS, **sources), number, size)


class CheckLine(NamedTuple):
    id: str
    created_at: datetime
    model_id: str
    dataset_id: str | None
    headline: dict[str, Any]


def drift_checks(connection: Connection, model: str, number: int, size: int) -> ListPage[CheckLine]:
    """Of a model, or of all the versions of a bare name."""
    table = DRIFT_CHECKS.table
    query = sa.select(*(table.c[field] for field in CheckLine._fields)).where(made_from(DRIFT_CHECKS, model))
    rows, total = newest_first(connection, table, query, size, (number - 1) * size)
    return ListPage([CheckLine(**row) for row in rows], total, number, size)


def jobs(connection: Connection, number: int, size: int, *, unfinished: bool = False) -> ListPage[Job]:
    query = sa.select(tables.jobs).where(tables.jobs.c.status.in_(UNFINISHED) if unfinished else sa.true())
    rows, total = newest_first(connection, tables.jobs, query, size, (number - 1) * size)
    return ListPage([Job.model_validate(dict(row)) for row in rows], total, number, size)


def references(connection: Connection, made: Iterable[dict[str, Any]]) -> dict[str, Origin]:
    """By id, the datasets and models that these summaries came from."""
    return sources(
        connection, (summary.get(field) for summary in made for field in ("dataset", "model", "parent"))
    )


def dataset_names(connection: Connection, most: int) -> list[str]:
    """The most lately used first."""
    table = DATASETS.table
    names = sa.select(table.c.name).where(table.c.name.is_not(None)).group_by(table.c.name)
    return list(connection.scalars(names.order_by(sa.func.max(table.c.serial).desc()).limit(most)))


def _entries(
    connection: Connection, catalog: Catalog, wanted: Condition, number: int, size: int
) -> ListPage[Entry]:
    return ListPage(*catalog.page(connection, size, (number - 1) * size, wanted), number, size)
