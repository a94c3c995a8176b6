"""/datasets"""

from itertools import chain
from typing import Annotated

from fastapi import Path, Query, Request, Response
from fastapi.responses import StreamingResponse

from oddsmith.datasets import service
from oddsmith.datasets.schemas import Dataset, DatasetList, ExportFormat, RowList, UploadOptions
from oddsmith.datasets.storage import open_dataset
from oddsmith.db.catalog import DATASETS
from oddsmith.errors import InvalidInputError
from oddsmith.jobs.submitting import Jobs, made_by_job
from oddsmith.tabular.export import csv_stream, parquet_stream
from oddsmith.web.dependencies import AllVersions, AppSettings, NameFilter, Paging, Store
from oddsmith.web.offloading import offloader, sized_read
from oddsmith.web.routing import make_router
from oddsmith.web.uploads import BINARY, file_body, stream_file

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
    lambda database, window, name: DATASETS.page_size(
        database, window.limit, window.offset, DATASETS.named(name)
    )
)
def list_datasets(database: Store, window: Paging, name: NameFilter = None) -> DatasetList:
    """List datasets, newest first."""
    return service.list_datasets(database, window.limit, window.offset, name)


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
    window: Paging,
    format: Annotated[ExportFormat | None, Query(description="Download all the rows as a file.")] = None,
) -> Response:
    """Read a page of a dataset's rows, or download them all.

    In CSV, text that a spreadsheet would run as a formula starts with an apostrophe.
    """
    dataset, in_turns = open_dataset(database, ref), offloader(request).stream
    if format is None:
        page = service.json_stream(dataset, window.limit, window.offset)
        # Read ahead, so that a failure is still in time to be an error reply and not a broken one.
        return StreamingResponse(in_turns(chain([next(page)], page)), media_type="application/json")
    if {"limit", "offset"} & request.query_params.keys():
        raise InvalidInputError("invalid_request", "A download has every row. Leave out limit and offset.")
    media_type, stream = EXPORTS[format]
    headers = {"Content-Disposition": f'attachment; filename="{dataset.id}.{format}"'}
    return StreamingResponse(in_turns(stream(dataset.columns, dataset.batches())), 200, headers, media_type)


@router.delete("/{ref}", status_code=204)
def delete_dataset(ref: str, database: Store, all_versions: AllVersions = False) -> None:
    """Delete a dataset, by its id or as `name@2`.

    Models and evaluations that were made from it keep working.
    """
    service.delete_dataset(database, ref, all_versions=all_versions)
