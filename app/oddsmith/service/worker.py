"""This module lists every kind of job, and runs `oddsmith worker`."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from oddsmith.service.datasets.appending import APPEND
from oddsmith.service.datasets.selecting import SELECT
from oddsmith.service.datasets.service import UPLOAD
from oddsmith.service.db.background import repeating
from oddsmith.service.db.database import Database, connect
from oddsmith.service.db.migrate import migrate
from oddsmith.service.drift.jobs import CHECK_DRIFT
from oddsmith.service.encoders.store import install
from oddsmith.service.evaluations.jobs import CROSS_VALIDATE, EVALUATE_PREDICTIONS, TEST
from oddsmith.service.events.webhook import sending_events
from oddsmith.service.jobs.attempt import JobKind
from oddsmith.service.jobs.supervisor import Supervisor
from oddsmith.service.models.jobs import IMPORT, TRAIN, UPDATE
from oddsmith.service.monitor.run import MONITOR
from oddsmith.service.monitor.schedule import scheduling
from oddsmith.service.predictions.scoring import SCORE
from oddsmith.service.processes import exit_by_the_deadline, on_signal_to_stop
from oddsmith.service.retraining.jobs import RETRAIN
from oddsmith.service.settings import Settings
from oddsmith.service.traffic.dataset import TRAFFIC

log = logging.getLogger(__name__)

JOB_KINDS: list[JobKind[Any]] = [
    UPLOAD,
    APPEND,
    SELECT,
    TRAIN,
    UPDATE,
    RETRAIN,
    IMPORT,
    SCORE,
    CROSS_VALIDATE,
    TEST,
    EVALUATE_PREDICTIONS,
    TRAFFIC,
    CHECK_DRIFT,
    MONITOR,
]


@contextmanager
def background_work(database: Database, settings: Settings, job_workers: int) -> Iterator[None]:
    """Run jobs, start the monitors' runs and send events while the block runs, in a server or a worker."""
    with (
        Supervisor(database, settings, JOB_KINDS).running(job_workers),
        scheduling(database),
        sending_events(database, settings),
    ):
        yield


def work(settings: Settings, job_workers: int) -> None:
    """Run jobs, and serve no requests, until a signal ends the process."""
    on_signal_to_stop(exit_by_the_deadline)
    database = connect(settings.database_url)
    migrate(database)
    install(database, settings.encoders)
    with repeating(database.watch), background_work(database, settings, job_workers):
        log.info("Waiting for jobs.")
        while True:
            time.sleep(3600)
