"""This module shows a job's progress on one line of a terminal."""

import sys
import time

from oddsmith_client._options import Json

_WIDTH = 30
_QUIET_SECONDS = 0.5


class ProgressBar:
    """A ProgressBar appears once a job has taken half a second. If `shown` is None, it needs a terminal."""

    def __init__(self, shown: bool | None) -> None:
        self._is_shown = sys.stderr is not None and (sys.stderr.isatty() if shown is None else shown)
        self._began, self._length = time.monotonic(), 0

    def show(self, job: Json) -> None:
        seconds, filled = time.monotonic() - self._began, round(_WIDTH * job["progress"])
        if self._is_shown and seconds > _QUIET_SECONDS:
            state = "queued" if job["status"] == "queued" else f"{job['progress']:.0%}"
            self._write(f"{job['kind']} [{'#' * filled:<{_WIDTH}}] {state} {seconds:.0f} s")

    def clear(self) -> None:
        if self._length:
            self._write("")

    def _write(self, line: str) -> None:
        print(f"\r{line:<{self._length}}\r", end="", file=sys.stderr, flush=True)
        self._length = len(line)
