"""How the service's processes start and end: workers with their parent, and all in time after a signal."""

import logging
import multiprocessing
import os
import pickle
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

log = logging.getLogger(__name__)

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
DEADLINE_SECONDS = 9
"""Operators are told to allow ten between SIGTERM and SIGKILL."""


def on_signal_to_stop(call: Callable[[], object]) -> None:
    """Joins the present handlers. uvicorn tells an app of a shutdown only after cutting its requests."""

    def handle(theirs: Callable[..., object], *details: object) -> None:
        call()
        theirs(*details)

    if threading.current_thread() is threading.main_thread():
        for number in STOP_SIGNALS:
            if callable(theirs := signal.getsignal(number)):
                signal.signal(number, partial(handle, theirs))


@cache
def exit_by_the_deadline() -> None:
    """A thread that waits for the database cannot be interrupted. The store is safe against any end."""

    def give_up() -> None:
        log.warning("Some work had not ended %d seconds after the signal to stop.", DEADLINE_SECONDS)
        os._exit(0)

    timer = threading.Timer(DEADLINE_SECONDS, give_up)
    timer.daemon = True
    timer.start()


def call_pickled(call: bytes) -> Any:
    """Unpickle a call that this program made and run it, which delays its imports until now."""
    return pickle.loads(call)()


def become_a_worker(niceness: int) -> None:
    """Leave signals to the parent, give way to it for cores and memory, and die when it does."""
    # Pydantic panics when memory runs out. Rust then needs more for a backtrace, and hangs on its own lock.
    os.environ["RUST_BACKTRACE"] = "0"
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    if hasattr(os, "nice"):
        os.nice(niceness)
    with suppress(OSError):  # when memory runs out, Linux then kills a worker rather than the server
        Path("/proc/self/oom_score_adj").write_text("1000")
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
