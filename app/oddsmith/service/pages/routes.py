"""These routes serve the console's first page, its lists and its jobs. `ROUTERS` has all its pages."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import RedirectResponse

from oddsmith.errors import NotFoundError, quoted
from oddsmith.service.db.catalog import CATALOGS, DATASETS, DRIFT_CHECKS, MODELS
from oddsmith.service.db.naming import sources
from oddsmith.service.jobs import queue
from oddsmith.service.pages import dataset, deleting, evaluation, listing, model, overview, upkeep
from oddsmith.service.pages.listing import LONG_LIST, SHORT_LIST, PageNumber
from oddsmith.service.pages.rendering import Visit, render_page
from oddsmith.service.pages.uploading import UPLOAD_OPTIONS, EarlierUpload, name_for
from oddsmith.service.web.dependencies import Store
from oddsmith.service.web.offloading import heavy_read

router = APIRouter(include_in_schema=False)
# This module's router comes last, since it answers every other path under /ui.
ROUTERS = (*(each.router for each in (dataset, overview, model, upkeep, evaluation, deleting)), router)


@router.get("/")
@heavy_read
def home(
    visit: Visit, database: Store, again: str | None = None, fix: Annotated[list[int] | None, Query()] = None
) -> Response:
    """Show the first page. With `again`, its form is filled in to read that dataset's file again."""
    with database.read() as connection:
        models = listing.models(connection, listing.current(MODELS), 1, SHORT_LIST)
        evaluations = listing.evaluations(connection, 1, SHORT_LIST)
        return render_page(
            visit,
            "home.html",
            options=UPLOAD_OPTIONS,
            again=again and EarlierUpload.of(DATASETS.find(connection, again), fix or ()),
            jobs=listing.jobs(connection, 1, SHORT_LIST, unfinished=True),
            datasets=listing.datasets(connection, listing.current(DATASETS), 1, SHORT_LIST),
            models=models,
            evaluations=evaluations,
            references=listing.references(connection, *models.items, *evaluations.items),
        )


@router.get("/ui/name")
def suggest_name(file: Annotated[str, Query(max_length=1000)]) -> dict[str, str]:
    """Give the page's script a dataset's name for a file."""
    return {"name": name_for(file)}


@router.get("/ui/datasets")
@heavy_read
def datasets(visit: Visit, database: Store, page: PageNumber = 1, find: str = "") -> Response:
    with database.read() as connection:
        found = listing.datasets(connection, listing.current(DATASETS, find.strip()), page, LONG_LIST)
    return render_page(visit, "list.html", kind="datasets", list_page=found, find=find)


@router.get("/ui/models")
@heavy_read
def models(visit: Visit, database: Store, page: PageNumber = 1, find: str = "") -> Response:
    with database.read() as connection:
        found = listing.models(connection, listing.current(MODELS, find.strip()), page, LONG_LIST)
        references = listing.references(connection, *found.items)
    return render_page(visit, "list.html", kind="models", list_page=found, find=find, references=references)


@router.get("/ui/evaluations")
@heavy_read
def evaluations(visit: Visit, database: Store, page: PageNumber = 1) -> Response:
    with database.read() as connection:
        found = listing.evaluations(connection, page, LONG_LIST)
        references = listing.references(connection, *found.items)
    return render_page(visit, "list.html", kind="evaluations", list_page=found, references=references)


@router.get("/ui/jobs")
def jobs(visit: Visit, database: Store, page: PageNumber = 1) -> Response:
    with database.read() as connection:
        found = listing.jobs(connection, page, LONG_LIST)
    return render_page(visit, "list.html", kind="jobs", list_page=found)


@router.get("/ui/jobs/{id}")
def job(id: str, visit: Visit, database: Store) -> Response:
    found = queue.find(database, id)
    # A monitor's run has the path /models/NAME/monitor/runs/ID, and lasts as long as the name.
    collection, ref = (found.result or "//").split("/")[1:3]
    catalog = next((each for each in CATALOGS if each.path(ref) == f"/{collection}/{ref}"), None)
    made = None
    if catalog is not None:
        with database.read() as connection:
            try:
                catalog.resolve(connection, ref)
                made = {"noun": "history" if found.kind == "monitor" else catalog.noun, "exists": True}
            except NotFoundError:
                name = sources(connection, [ref])[ref].reference
                made = {"noun": catalog.noun, "exists": False, "name": name}
    return render_page(visit, "job.html", job=found, made=made)


@router.get("/ui/drift-checks/{id}")
def drift_check(id: str, database: Store) -> Response:
    """Redirect to the drift check's HTML report, which serves as its page."""
    with database.read() as connection:
        return RedirectResponse(f"{DRIFT_CHECKS.path(DRIFT_CHECKS.resolve(connection, id))}/report")


@router.get("/ui")
@router.get("/ui/{rest:path}")
def elsewhere(request: Request) -> Response:
    if request.path_params.get("rest"):
        raise NotFoundError("not_found", f"There is no page {quoted(request.scope['path'])}.")
    return RedirectResponse("/")
