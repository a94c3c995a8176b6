"""This module looks up the names that pages show for datasets and models, even for deleted ones."""

from collections.abc import Iterable
from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy import Connection

from oddsmith.service.db import tables
from oddsmith.service.db.catalog import DATASETS, MODELS
from oddsmith.service.db.database import Database


class Origin(NamedTuple):
    """An Origin names a dataset or model for a page. A deleted one that had no name has no `reference`."""

    noun: str
    reference: str | None
    exists: bool

    def __str__(self) -> str:
        if self == TRAFFIC:
            return "recorded traffic"
        if self.reference is None:
            return f"a deleted {self.noun}"
        return self.reference if self.exists else f"{self.reference} (deleted)"


TRAFFIC = Origin("traffic", None, exists=False)
"""An evaluation or a drift check that has no dataset is of recorded traffic."""


def sources(connection: Connection, ids: Iterable[str | None]) -> dict[str | None, Origin]:
    """Look up the Origin of each of these ids."""
    wanted = set(filter(None, ids))
    found: dict[str | None, Origin] = {each: Origin(_noun(each), None, exists=False) for each in wanted}
    for table in (tables.datasets, tables.models, tables.tombstones):
        query = sa.select(table.c.id, table.c.name, table.c.version).where(table.c.id.in_(wanted))
        for id_, name, version in connection.execute(query):
            reference = f"{name}@{version}" if name else id_
            found[id_] = Origin(_noun(id_), reference, exists=table is not tables.tombstones)
    return found | {None: TRAFFIC}


def source(database: Database, resource_id: str | None) -> Origin:
    with database.read() as connection:
        return sources(connection, [resource_id])[resource_id]


def _noun(resource_id: str) -> str:
    return (DATASETS if resource_id.startswith(DATASETS.prefix) else MODELS).noun
