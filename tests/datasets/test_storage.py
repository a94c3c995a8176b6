import pickle

import numpy as np
import pyarrow as pa
import pytest

from oddsmith.service.datasets import storage
from oddsmith.service.datasets.schemas import UploadOptions
from oddsmith.service.datasets.service import UPLOAD
from oddsmith.service.datasets.storage import open_dataset
from oddsmith.service.datasets.writing import DatasetWriter
from oddsmith.service.jobs.attempt import Attempt
from oddsmith.service.jobs.leases import JobFilter, claim
from oddsmith.service.jobs.queue import QueueOptions
from oddsmith.service.settings import Settings
from oddsmith.tabular.ingest.table import TableSummary
from oddsmith.tabular.schema import Column

NUMBERS = {f"x{index}": np.arange(10.0) + index for index in range(199)}
TABLE = pa.record_batch(NUMBERS | {"y": pa.array([*"abcabcabc", None]).dictionary_encode()})
COLUMNS = (*(Column(name, "number") for name in NUMBERS), Column("y", "category", missing_markers=("?",)))


@pytest.fixture
def dataset(database):
    UPLOAD.submit(database, UploadOptions(), QueueOptions())
    attempt = Attempt(database, Settings(), claim(database, JobFilter([UPLOAD.name]), 60), print)
    writer = DatasetWriter(attempt)
    for chunk in (2, 0, 1, 0):  # as a cluster might, whose worker died
        pickle.loads(pickle.dumps(writer.chunks)).store(chunk, TABLE.slice(4 * chunk, 4))
    chunks = [writer.chunks.chunk(*each) for each in enumerate([4, 4, 2])]
    writer.draft(TableSummary(list(COLUMNS), 10, {}, []), chunks).finish(attempt, "wide")
    return open_dataset(database, "wide")


def test_any_columns_come_back_in_the_order_asked(dataset):
    copy = pickle.loads(pickle.dumps(dataset))
    assert (copy.columns, copy.chunk_sizes) == (COLUMNS, (4, 4, 2))
    for names in (["y", "x7", "x198", "x6"], TABLE.schema.names, []):
        assert copy.load(2, names).equals(TABLE.slice(8).select(names))


def test_one_column_is_read_without_the_rest(dataset, monkeypatch):
    fetched = []
    decode = storage.from_ipc
    monkeypatch.setattr(storage, "from_ipc", lambda stripe: fetched.append(decode(stripe)) or fetched[-1])
    dataset.load(0, ["y"])
    assert [stripe.num_columns for stripe in fetched] == [200 % 13]


def test_a_range_of_rows_may_cross_chunks(dataset):
    for start, stop in [(0, 10), (3, 9), (4, 8), (5, 5), (9, 99), (50, 60)]:
        rows = [row for batch in dataset.batches(start, stop) for row in batch.to_pylist()]
        assert rows == TABLE.to_pylist()[start:stop]
