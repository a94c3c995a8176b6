"""The routes under /drift-checks make, list, show and delete drift checks."""

from typing import Annotated

from fastapi import Path, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import HTMLResponse

from oddsmith.service.db.catalog import DRIFT_CHECKS, made_from
from oddsmith.service.db.database import Database
from oddsmith.service.db.garbage_collection import erasing
from oddsmith.service.drift.jobs import CHECK_DRIFT
from oddsmith.service.drift.report import report_reply
from oddsmith.service.drift.schemas import DriftCheck, DriftCheckList, DriftRequest
from oddsmith.service.evaluations.routes import MadeFrom
from oddsmith.service.jobs.submitting import Jobs, made_by_job
from oddsmith.service.traffic.recorder import OwnRecorder
from oddsmith.service.web.dependencies import Pagination, Paging, Store
from oddsmith.service.web.documents import IsBrowsing
from oddsmith.service.web.offloading import heavy_read, sized_read
from oddsmith.service.web.routing import example, make_router

router = make_router("/drift-checks", "drift checks")

Id = Annotated[str, Path(description="A drift check's id, as `GET /drift-checks` lists them.")]


@router.post("", **made_by_job(DriftCheck))
async def check_drift(
    request: Annotated[DriftRequest, example(model="spam-demo", dataset="messages")],
    jobs: Jobs,
    recorder: OwnRecorder,
) -> Response:
    """See whether a model's rows have moved, which column moved its scores, and how well it still does.

    It sets the recorded traffic, or a `dataset`, against the training dataset, or another `reference`.
    """
    await run_in_threadpool(recorder.flush)
    return await jobs.run(CHECK_DRIFT, request, _describe)


def _page_size(database: Database, paging: Pagination, **sources: str | None) -> int:
    return DRIFT_CHECKS.page_size(database, paging.limit, paging.offset, made_from(DRIFT_CHECKS, **sources))


@router.get("")
@sized_read(_page_size)
def list_drift_checks(
    database: Store, paging: Paging, model: MadeFrom = None, dataset: MadeFrom = None
) -> DriftCheckList:
    """List drift checks, newest first."""
    wanted = made_from(DRIFT_CHECKS, model, dataset)
    return DriftCheckList.model_validate(DRIFT_CHECKS.get_page(database, paging.limit, paging.offset, wanted))


@router.get("/{id}")
@sized_read(lambda id, database: DRIFT_CHECKS.size(database, id))
def get_drift_check(id: Id, database: Store) -> DriftCheck:
    """See a drift check, period by period."""
    return _describe(database, id)


@router.delete("/{id}", status_code=204)
def delete_drift_check(id: Id, database: Store) -> None:
    """Delete a drift check."""
    with erasing(database) as connection:
        DRIFT_CHECKS.delete(connection, id)


@router.get("/{id}/report", response_class=HTMLResponse)
@heavy_read
def get_drift_report(id: Id, is_browsing: IsBrowsing, database: Store) -> Response:
    """Get a drift check as one page of HTML, with its periods on a time axis. It needs no network."""
    return report_reply(database, _describe(database, id), is_browsing)


def _describe(database: Database, check_id: str) -> DriftCheck:
    return DriftCheck.model_validate(DRIFT_CHECKS.get(database, check_id).fields())
