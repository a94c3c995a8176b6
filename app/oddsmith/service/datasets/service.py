"""Read an upload into a dataset, describe a dataset, and stream its rows as JSON."""

import os
import zlib
from collections.abc import Iterator
from dataclasses import replace
from typing import IO

import orjson

from oddsmith.service.datasets.schemas import Dataset, UploadOptions
from oddsmith.service.datasets.storage import StoredDataset
from oddsmith.service.datasets.writing import read_file
from oddsmith.service.db.catalog import DATASETS
from oddsmith.service.db.database import Database
from oddsmith.service.jobs.attempt import Attempt, JobKind
from oddsmith.tabular.export import to_rows
from oddsmith.tabular.options import ReadOptions
from oddsmith.tabular.schema import mean_row_width

_CELLS_AT_A_TIME = 50_000
"""Rows become JSON this many cells at a time, since that work holds up the process's other requests."""


def _read_upload(upload: UploadOptions, attempt: Attempt) -> None:
    options = ReadOptions(**upload.model_dump(exclude={"name"}))
    with attempt.open_file() as file:
        checksum = _checksum(file)
        draft = read_file(attempt, file, options, attempt.progress)
    given = upload.model_dump(exclude={"name"}, exclude_defaults=True)
    replace(draft, options=given, file_checksum=checksum).finish(attempt, upload.name)


def _checksum(file: IO[bytes]) -> str:
    """Return a file's size and the Adler-32 of its first MiB, as the console's `upload.js` works them out."""
    checksum = zlib.adler32(file.read(2**20))
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    return f"{size}:{checksum}"


UPLOAD = JobKind("upload", _read_upload, dataset="name", is_self_contained=True, reads_a_file=True)


def describe_dataset(database: Database, ref: str) -> Dataset:
    return Dataset.model_validate(DATASETS.get(database, ref).fields())


def json_stream(dataset: StoredDataset, limit: int, offset: int) -> Iterator[bytes]:
    """Yield the JSON of a `RowList` in pieces, since even one page may be too large to build whole."""
    step = max(1, _CELLS_AT_A_TIME // mean_row_width(dataset.columns))
    opening, separator = b'{"items":[', b""
    for batch in dataset.batches(offset, offset + limit):
        for start in range(0, batch.num_rows, step):
            yield opening + separator + orjson.dumps(to_rows(batch.slice(start, step)))[1:-1]
            opening, separator = b"", b","
    yield opening + b'],"total":%d}' % dataset.row_count
