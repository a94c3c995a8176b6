"""A kind of job that does as it is told. Worker processes import it, so it is a module of its own."""

import errno
import os
import signal
import time

import sqlalchemy as sa
from pydantic import BaseModel

from oddsmith.errors import InvalidInputError
from oddsmith.service.db.catalog import EVALUATIONS
from oddsmith.service.jobs.attempt import JobKind
from oddsmith.service.jobs.queue import QueueOptions

FAULTS = {
    "refuse": InvalidInputError("no_good", "No."),
    "exhaust": MemoryError(),
    "fill": OSError(errno.ENOSPC, "No space left on device"),
    "bug": KeyError("secret"),
    "lose_database": sa.exc.OperationalError(None, None, Exception("gone")),
}


class Errand(BaseModel):
    do: str = "finish"
    attempts: int = 99
    """In later attempts it simply finishes."""


def submit(database, do="finish", attempts=99, **terms):
    return ERRAND.submit(database, Errand(do=do, attempts=attempts), QueueOptions(**terms)).id


def run_errand(errand: Errand, attempt):
    do = errand.do if attempt.lease.attempt <= errand.attempts else "finish"
    if do in FAULTS:
        raise FAULTS[do]
    if do == "crash":
        os._exit(1)
    if do == "be_killed":
        os.kill(os.getpid(), signal.SIGKILL)
    if do == "hang":
        attempt.progress(0.5)
        time.sleep(120)
    content = attempt.draft(EVALUATIONS.new_id())
    with attempt.finishing(EVALUATIONS.path(content.owner)) as connection:
        EVALUATIONS.add(connection, content, {"attempt": attempt.lease.attempt})


ERRAND = JobKind("errand", run_errand)
