"""`serve --demo` adds an example dataset and model, by the same jobs that a client would start."""

import logging
import time

from oddsmith.service.datasets.schemas import UploadOptions
from oddsmith.service.datasets.service import UPLOAD
from oddsmith.service.db.catalog import DATASETS, MODELS
from oddsmith.service.db.database import Database
from oddsmith.service.db.uploads import UploadWriter
from oddsmith.service.jobs import queue
from oddsmith.service.jobs.queue import UNFINISHED, Idempotency, QueueOptions
from oddsmith.service.models.jobs import TRAIN
from oddsmith.service.models.schemas import TrainPayload
from oddsmith.service.shipped import shipped

log = logging.getLogger(__name__)

DATASET = "messages"
MODEL = "spam-demo"
TIMEOUT_SECONDS = 30


def add_demo(database: Database, *, wait: bool) -> None:
    """Queue the demo's jobs, unless either name was ever used. So a deleted demo stays deleted."""
    with database.read() as connection:
        if DATASETS.was_ever_named(connection, DATASET) or MODELS.was_ever_named(connection, MODEL):
            return
    upload = queue.new_input(database)
    UploadWriter(database, upload).append((shipped("examples") / "messages.csv").read_bytes())
    training = TrainPayload(name=MODEL, dataset=DATASET, target="label", algorithm="naive_bayes")
    jobs = [
        UPLOAD.submit(database, UploadOptions(name=DATASET), _once(UPLOAD.name), upload),
        TRAIN.submit(database, training, _once(TRAIN.name)),
    ]
    for job in jobs if wait else ():
        _wait_for(database, job.id)


def _once(kind: str) -> QueueOptions:
    """Return options with a fixed idempotency key, so that replicas that start together share one job.

    The key is not ASCII, so no client can send it.
    """
    return QueueOptions("the demo", Idempotency(f"demo \N{MIDDLE DOT} {kind}", fingerprint=""))


def _wait_for(database: Database, job_id: str) -> None:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while (job := queue.find(database, job_id)).status in UNFINISHED and time.monotonic() < deadline:
        time.sleep(0.02)
    if job.error:
        log.warning("The demo could not be added: %s", job.error.detail)
