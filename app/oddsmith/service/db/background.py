"""Background threads that repeat a task on the store, and retry it after a failure."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from oddsmith.service.db.database import UNAVAILABLE

log = logging.getLogger(__name__)

PAUSE_SECONDS = 1


@contextmanager
def repeating(task: Callable[[threading.Event], None], pause: float = PAUSE_SECONDS) -> Iterator[None]:
    """Calls `task(stop)` on a thread, and again a pause after each end, until the block is left."""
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
        thread.join()
