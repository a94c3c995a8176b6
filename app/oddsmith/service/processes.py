"""This module starts and ends processes: it wraps worker processes, and handles the signals to stop."""

import logging
import multiprocessing
import os
import pickle
import signal
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any

from oddsmith.service.logs import configure_logs

log = logging.getLogger(__name__)

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
DEADLINE_SECONDS = 9
"""A process exits this long after SIGTERM at the latest. The manual tells operators to allow ten seconds."""


class Channel:
    """A Channel is one end of a socket that carries pickled messages. The two ends must send in turn."""

    def __init__(self, end: socket.socket) -> None:
        self.socket = end

    def send(self, message: object) -> None:
        # Pickle streams to a file in frames, and does not copy large bytes, so other threads get their turns.
        with self.socket.makefile("wb") as file:
            pickle.dump(message, file, pickle.HIGHEST_PROTOCOL)

    def receive(self) -> Any:
        with self.socket.makefile("rb") as file:
            return pickle.load(file)


class WorkerDiedError(Exception):
    """A worker process has ended. A negative `exit_code` is the signal that ended it."""

    def __init__(self, exit_code: int | None) -> None:
        self.exit_code = exit_code


class WorkerProcess:
    """A WorkerProcess starts a child that runs `serve`, exchanges messages with it, and can kill it any time.

    Job workers and request workers are both of this class. `serve` must pickle.
    """

    def __init__(self, name: str, serve: Callable[[Channel], None], niceness: int, log_level: str) -> None:
        near, far = socket.socketpair()
        self._channel = Channel(near)
        self.was_killed = False
        # A fork would copy the locks of the server's threads, and its open connections.
        self._process = multiprocessing.get_context("spawn").Process(
            target=_run_worker, args=(serve, Channel(far), niceness, log_level), name=name
        )
        with far:
            self._process.start()

    @property
    def is_alive(self) -> bool:
        return not self.was_killed and self._process.is_alive()

    def send(self, message: object) -> None:
        """Send a message to the child. If the child has died, the next `receive` says so."""
        try:
            self._channel.send(message)
        except OSError:
            self._process.kill()  # if it still lives, it would wait for ever for the rest of the message

    def poll(self, seconds: float) -> bool:
        """Wait up to this long for the child to send a message or to die, and return whether it did."""
        return bool(wait([self._channel.socket], seconds))

    def receive(self) -> Any:
        """Wait for the child's next message, or raise WorkerDiedError."""
        try:
            return self._channel.receive()
        except (EOFError, OSError, pickle.UnpicklingError):
            self._process.join(1)
            raise WorkerDiedError(self._process.exitcode) from None

    def kill(self) -> None:
        """Kill the child without waiting for it. Another thread may be in `receive` meanwhile."""
        self.was_killed = True
        self._process.kill()

    def close(self) -> None:
        """Kill the child, wait until it has ended, and close the channel. No thread may be using that."""
        self.kill()
        self._process.join()
        self._channel.socket.close()


def _run_worker(serve: Callable[[Channel], None], channel: Channel, niceness: int, log_level: str) -> None:
    """Set up a worker process, and serve its parent until the channel closes.

    A worker leaves signals to its parent, gives way to it for cores and memory, and dies when it does.
    """
    # Pydantic panics when memory runs out. Rust then needs more for a backtrace, and hangs on its own lock.
    os.environ["RUST_BACKTRACE"] = "0"
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    os.nice(niceness)
    with suppress(OSError):  # when memory runs out, Linux then kills a worker rather than the server
        Path("/proc/self/oom_score_adj").write_text("1000")
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    configure_logs(log_level)
    with suppress(EOFError, ConnectionError):
        serve(channel)


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def on_signal_to_stop(call: Callable[[], object]) -> None:
    """Have SIGINT and SIGTERM run `call` before their present handlers.

    An app's lifespan hook would be too late, since uvicorn runs that only after it has cut off the requests.
    """

    def handle(theirs: Callable[..., object], *details: object) -> None:
        call()
        theirs(*details)

    if threading.current_thread() is threading.main_thread():
        for number in STOP_SIGNALS:
            if callable(theirs := signal.getsignal(number)):
                signal.signal(number, partial(handle, theirs))


@cache
def exit_by_the_deadline() -> None:
    """Start a timer that ends the process after DEADLINE_SECONDS, whatever it is doing then.

    A thread that waits for the database cannot be interrupted, and the store is safe against a sudden exit.
    """

    def give_up() -> None:
        log.warning("Some work had not ended %d seconds after the signal to stop.", DEADLINE_SECONDS)
        os._exit(0)

    timer = threading.Timer(DEADLINE_SECONDS, give_up)
    timer.daemon = True
    timer.start()


def call_pickled(call: bytes) -> Any:
    """Unpickle a function and call it. Its modules are thus imported only now, at the call."""
    return pickle.loads(call)()
