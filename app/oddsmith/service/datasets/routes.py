"""Define the routes that upload, list, read, append to, select from and delete datasets."""

from collections.abc import AsyncIterator
from itertools import chain
from typing import Annotated

from fastapi import Path, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse

from oddsmith.errors import InvalidInputError, listed
from oddsmith.service.datasets import service
from oddsmith.service.datasets.appending import APPEND
from oddsmith.service.datasets.schemas import (
    AppendOptions,
    AppendPayload,
    Dataset,
    DatasetList,
    ExportFormat,
    RowList,
    SelectRequest,
    UploadOptions,
)
from oddsmith.service.datasets.selecting import SELECT
from oddsmith.service.datasets.storage import StoredDataset
from oddsmith.service.db.catalog import DATASETS
from oddsmith.service.db.garbage_collection import erasing
from oddsmith.service.jobs.attempt import RefPayload
from oddsmith.service.jobs.submitting import Jobs, made_by_job
from oddsmith.service.web.dependencies import (
    MAX_PAGE,
    USUAL_PAGE,
    AllVersions,
    AppSettings,
    NameFilter,
    Paging,
    Store,
)
from oddsmith.service.web.offloading import offloader, sized_read
from oddsmith.service.web.routing import example, make_router
from oddsmith.service.web.uploads import BINARY, file_body, stream_file
from oddsmith.tabular.export import csv_stream, parquet_stream

router = make_router("/datasets", "datasets")

EXAMPLE_FILE = "label,text\nspam,You have won a prize\nham,See you at lunch\nham,Call me when you land\n"
EXPORTS = {"csv": ("text/csv", csv_stream), "parquet": ("application/vnd.apache.parquet", parquet_stream)}

REF = "An id, `name@2`, or a name for its newest version."
Ref = Annotated[str, Path(description=REF, openapi_examples={"demo": {"value": "messages"}})]


@router.post("", **made_by_job(Dataset), openapi_extra=file_body(EXAMPLE_FILE))
async def upload_dataset(
    request: Request, options: Annotated[UploadOptions, Query()], jobs: Jobs, settings: AppSettings
) -> Response:
    """Upload a table.

    Send the file as the whole body (`curl --data-binary @data.csv`) or as the multipart field `file`.
    Its format is told from its bytes, and it may be gzipped or zipped.
    """
    file = stream_file(request, settings.max_upload_bytes)
    return await jobs.run(service.UPLOAD, options, service.describe_dataset, file=file)


@router.get("")
@sized_read(
    lambda database, paging, name: DATASETS.page_size(
        database, paging.limit, paging.offset, DATASETS.named(name)
    )
)
def list_datasets(database: Store, paging: Paging, name: NameFilter = None) -> DatasetList:
    """List datasets, newest first."""
    page = DATASETS.get_page(database, paging.limit, paging.offset, DATASETS.named(name))
    return DatasetList.model_validate(page)


@router.get("/{ref}")
@sized_read(DATASETS.size)
def get_dataset(ref: Ref, database: Store) -> Dataset:
    """See a dataset's columns, and how its file was read."""
    return service.describe_dataset(database, ref)


@router.get(
    "/{ref}/rows",
    response_model=RowList,
    responses={200: {"content": {media_type: {"schema": BINARY} for media_type, _ in EXPORTS.values()}}},
)
def get_dataset_rows(
    ref: Ref,
    request: Request,
    database: Store,
    # These two have no default in the OpenAPI document, or /docs would send them with a download.
    limit: Annotated[
        int | None, Query(ge=0, le=MAX_PAGE, description="Give this many rows. Default 100.")
    ] = None,
    offset: Annotated[int | None, Query(ge=0, lt=2**53, description="Skip this many rows.")] = None,
    format: Annotated[ExportFormat | None, Query(description="Download all the rows as a file.")] = None,
) -> Response:
    """Read a page of a dataset's rows, or download them all.

    In CSV, text that a spreadsheet would run as a formula starts with an apostrophe.
    """
    entry = DATASETS.get(database, ref)
    dataset, in_turns = StoredDataset.of(database, entry), offloader(request).stream
    if format is None:
        page = service.json_stream(dataset, USUAL_PAGE if limit is None else limit, offset or 0)
        # The first piece is read before the reply starts, so that a failure can still be an error reply.
        return StreamingResponse(in_turns(chain([next(page)], page)), media_type="application/json")
    if (limit, offset) != (None, None):
        raise InvalidInputError("invalid_request", "A download has every row. Leave out limit and offset.")
    media_type, stream = EXPORTS[format]
    headers = {"Content-Disposition": f'attachment; filename="{entry.name or entry.id}.{format}"'}
    return StreamingResponse(in_turns(stream(dataset.columns, dataset.batches())), 200, headers, media_type)


@router.post("/{ref}/append", **made_by_job(Dataset), openapi_extra=file_body(EXAMPLE_FILE, required=False))
async def append_to_dataset(
    ref: Ref, request: Request, options: Annotated[AppendOptions, Query()], jobs: Jobs, settings: AppSettings
) -> Response:
    """Make a dataset's next version: its rows, and then more.

    Send a file as for an upload, or name a `dataset`. Columns match by name, and cells are read by the
    dataset's own rules.
    """
    file = stream_file(request, settings.max_upload_bytes)
    if options.dataset is not None:
        await _require_no_file(file, options)
    payload = AppendPayload(ref=ref, options=options)
    queue_key = await run_in_threadpool(DATASETS.queue_key, jobs.database, ref)
    return await jobs.run(APPEND, payload, service.describe_dataset, queue_key=queue_key, file=file)


async def _require_no_file(file: AsyncIterator[bytes], options: AppendOptions) -> None:
    if unused := options.model_dump(exclude={"key", "dataset"}, exclude_defaults=True):
        detail = f"The dataset has been read already, so {listed(unused)} can do nothing. Leave that out."
        raise InvalidInputError("invalid_request", detail)
    async for piece in file:
        if piece.strip():
            raise InvalidInputError("invalid_request", "There is both a body and dataset=. Send only one.")


@router.post("/{ref}/select", **made_by_job(Dataset))
async def select_from_dataset(
    ref: Ref, request: Annotated[SelectRequest, example(where={"label": {"eq": "spam"}})], jobs: Jobs
) -> Response:
    """Make a dataset of some of another's rows and columns."""
    return await jobs.run(SELECT, RefPayload(ref=ref, request=request), service.describe_dataset)


@router.delete("/{ref}", status_code=204)
def delete_dataset(ref: str, database: Store, all_versions: AllVersions = False) -> None:
    """Delete a dataset, by its id or as `name@2`.

    Its other versions, and the models and evaluations that were made from it, keep working.
    """
    with erasing(database) as connection:
        DATASETS.delete(connection, ref, all_versions=all_versions)
