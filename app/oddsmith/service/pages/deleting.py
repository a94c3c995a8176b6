"""These routes serve the pages that say what a deletion takes with it, and ask before they delete."""

from contextlib import suppress
from typing import Any

import sqlalchemy as sa
from fastapi import APIRouter, Response
from sqlalchemy import Connection

from oddsmith.errors import NotFoundError
from oddsmith.service.db import tables
from oddsmith.service.db.catalog import (
    DATASETS,
    DRIFT_CHECKS,
    EVALUATIONS,
    MODELS,
    NamedCatalog,
    made_from,
)
from oddsmith.service.monitor.store import find_monitor
from oddsmith.service.pages import listing
from oddsmith.service.pages.listing import SHORT_LIST
from oddsmith.service.pages.rendering import Visit, render_page
from oddsmith.service.traffic.recordings import describe_recording
from oddsmith.service.web.dependencies import Store
from oddsmith.service.web.offloading import heavy_read

router = APIRouter(include_in_schema=False)


@router.get("/ui/datasets/{ref}/delete")
@heavy_read
def dataset(ref: str, visit: Visit, database: Store, all_versions: bool = False) -> Response:
    with database.read() as connection:
        deleted, context = _named_deletion(connection, DATASETS, ref, all_versions)
        # A model has no column for its dataset, and so its summary is searched for the id.
        summary = sa.type_coerce(tables.models.c.summary, sa.Text)
        ids = tables.datasets.c.id
        is_trained_on = sa.exists().where(DATASETS.named(deleted) | (ids == deleted), summary.contains(ids))
        models = listing.models(connection, is_trained_on, 1, SHORT_LIST)
        references = listing.references(connection, *models.items)
    return render_page(visit, "deletion.html", **context, models=models, references=references)


@router.get("/ui/models/{ref}/delete")
@heavy_read
def model(ref: str, visit: Visit, database: Store, all_versions: bool = False) -> Response:
    with database.read() as connection:
        _, context = _named_deletion(connection, MODELS, ref, all_versions)
        name = context["entry"].name or ""
        has_monitor = find_monitor(connection, name) is not None
    recording = None
    with suppress(NotFoundError):
        recording = describe_recording(database, name)
    return render_page(visit, "deletion.html", **context, recording=recording, has_monitor=has_monitor)


@router.get("/ui/evaluations/{id}/delete")
@heavy_read
def evaluation(id: str, visit: Visit, database: Store) -> Response:
    with database.read() as connection:
        entry = EVALUATIONS.find(connection, id)
        found = listing.ListedEvaluation.model_validate(entry.fields())
        references = listing.references(connection, found)
    return render_page(
        visit, "deletion.html", kind="evaluations", entry=entry, evaluation=found, references=references
    )


@router.get("/ui/drift-checks/{id}/delete")
@heavy_read
def drift_check(id: str, visit: Visit, database: Store) -> Response:
    return render_page(visit, "deletion.html", kind="drift-checks", entry=DRIFT_CHECKS.get(database, id))


def _named_deletion(
    connection: Connection, catalog: NamedCatalog, ref: str, all_versions: bool
) -> tuple[str, dict[str, Any]]:
    """Return the name or the id that would be deleted, and what the page says of any dataset or model."""
    entry = catalog.find(connection, ref)
    deleted = entry.name if all_versions and entry.name else entry.id
    return deleted, {
        "kind": f"{catalog.noun}s",
        "entry": entry,
        "is_all": deleted == entry.name,
        "versions": catalog.count(connection, catalog.named(entry.name)) if entry.name else 1,
        "evaluations": EVALUATIONS.count(connection, made_from(EVALUATIONS, **{catalog.noun: deleted})),
    }
