"""This module repeats a task on a background thread, and tries it again after a failure."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from oddsmith.service.db.database import UNAVAILABLE

log = logging.getLogger(__name__)

PAUSE_SECONDS = 1


@contextmanager
def repeating(
    task: Callable[[threading.Event], None], pause: float = PAUSE_SECONDS, *, is_awaited: bool = True
) -> Iterator[None]:
    """Call `task(stop)` on a thread, again and again with a pause between, until the block is left.

    Leaving the block waits for the last call to end, if it `is_awaited`.
    """
    stop = threading.Event()

    def repeat() -> None:
        while not stop.is_set():
            try:
                task(stop)
            except UNAVAILABLE as error:
                log.warning("The database is unavailable: %s", error)
            except Exception:
                log.exception("A background task failed, and will be tried again.")
            stop.wait(pause)

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        if is_awaited:
            thread.join()
