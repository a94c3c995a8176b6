"""A kind of job that does as it is told. Worker processes import it, so it is a module of its own."""

import os
import time
from typing import Literal

from pydantic import BaseModel

from oddsmith.db.catalog import EVALUATIONS
from oddsmith.errors import InvalidInputError
from oddsmith.jobs.attempt import JobKind

FAULTS = {"refuse": InvalidInputError("no_good", "No."), "exhaust": MemoryError(), "bug": KeyError("secret")}


class Errand(BaseModel):
    do: Literal["finish", "hang", "crash_once", "refuse", "exhaust", "bug"] = "finish"


def run_errand(errand, attempt):
    if errand.do in FAULTS:
        raise FAULTS[errand.do]
    if errand.do == "crash_once" and attempt.lease.attempt == 1:
        os._exit(1)
    if errand.do == "hang":
        attempt.progress(0.5)
        time.sleep(120)
    content = attempt.draft(EVALUATIONS.new_id())
    with attempt.finishing(EVALUATIONS.path(content.owner)) as connection:
        EVALUATIONS.add(connection, content, {"attempt": attempt.lease.attempt})


ERRAND = JobKind("errand", Errand, run_errand)
