"""What the tests have request workers do. A worker imports this, and nothing of pytest's."""

import os
import signal
import sys
import time

from oddsmith.errors import NotFoundError


def hang(mark):
    mark.write_text(str(os.getpid()))
    time.sleep(600)


def refuse():
    raise NotFoundError("not_found", "There is none.")


def be_killed():
    os.kill(os.getpid(), signal.SIGKILL)


class PanicError(BaseException):
    """A Rust library's panic is no `Exception` either."""


def panic():
    raise PanicError


def run_out_of_memory():
    raise MemoryError


def loaded_models():
    return list(sys.modules["oddsmith.service.models.served"]._IN_THIS_WORKER)
