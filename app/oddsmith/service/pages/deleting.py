"""These routes serve the pages that say what a deletion takes with it, and ask before they delete."""

from contextlib import suppress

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
    Catalog,
    Condition,
    Entry,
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
        entry = DATASETS.find(connection, ref)
        versions = _versions(connection, DATASETS, entry)
        doomed = entry.name if all_versions and entry.name else entry.id
        # A model has no column for its dataset, and so its summary is searched for the id.
        summary = sa.type_coerce(tables.models.c.summary, sa.Text)
        ids = tables.datasets.c.id
        is_trained_on = sa.exists().where(DATASETS.named(doomed) | (ids == doomed), summary.contains(ids))
        models = listing.models(connection, is_trained_on, 1, SHORT_LIST)
        return render_page(
            visit,
            "deletion.html",
            kind="datasets",
            entry=entry,
            versions=versions,
            is_all=doomed == entry.name,
            models=models,
            evaluations=_count(connection, EVALUATIONS, made_from(EVALUATIONS, dataset=doomed)),
            references=listing.references(connection, *models.items),
        )


@router.get("/ui/models/{ref}/delete")
@heavy_read
def model(ref: str, visit: Visit, database: Store, all_versions: bool = False) -> Response:
    with database.read() as connection:
        entry = MODELS.find(connection, ref)
        versions = _versions(connection, MODELS, entry)
        doomed = entry.name if all_versions and entry.name else entry.id
        evaluations = _count(connection, EVALUATIONS, made_from(EVALUATIONS, model=doomed))
        has_monitor = find_monitor(connection, entry.name or "") is not None
    recording = None
    with suppress(NotFoundError):
        recording = describe_recording(database, entry.name or "")
    return render_page(
        visit,
        "deletion.html",
        kind="models",
        entry=entry,
        versions=versions,
        is_all=doomed == entry.name,
        evaluations=evaluations,
        recording=recording,
        has_monitor=has_monitor,
    )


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


def _versions(connection: Connection, catalog: NamedCatalog, entry: Entry) -> int:
    return 1 if entry.name is None else _count(connection, catalog, catalog.named(entry.name))


def _count(connection: Connection, catalog: Catalog, wanted: Condition) -> int:
    return catalog.page(connection, 0, 0, wanted)[1]
