"""A server whose clock can be moved: the database's time, and the time at which a prediction is recorded."""

import os
import time
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from unittest import mock

from tests.service import serve


class Clock:
    """The clock runs on from wherever it is set. Move it only while no job runs, or leases will expire."""

    def __init__(self, folder):
        self._file = folder / "seconds-ahead"
        self.set(datetime.now(UTC))

    def set(self, moment):
        draft = self._file.with_suffix(".new")
        draft.write_text(repr(moment.timestamp() - time.time()))
        draft.replace(self._file)

    @contextmanager
    def serve(self, database_url, *flags, **settings):
        shim = {"PYTHONPATH": str(Path(__file__).parent), "TEST_CLOCK_FILE": str(self._file)}
        with mock.patch.dict(os.environ, shim), serve(database_url, *flags, cold=True, **settings) as api:
            yield api
