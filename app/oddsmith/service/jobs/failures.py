"""What a job's client is told when the job cannot be done."""

import errno
import signal

from oddsmith.errors import OddsmithError
from oddsmith.service.db.database import is_full
from oddsmith.service.web.problems import Problem

MAX_CRASHES = 3

_MORE_MEMORY = "Give the workers more memory, or use fewer rows or columns."

OUT_OF_MEMORY = Problem.of(413, "out_of_memory", f"The job ran out of memory. {_MORE_MEMORY}")
KILLED = Problem.of(
    413,
    "out_of_memory",
    f"The job was started {MAX_CRASHES} times. The last time its worker was killed, which is what the "
    f"system does when memory runs out. {_MORE_MEMORY}",
)
DISK_FULL = Problem.of(
    507,
    "disk_full",
    "The job filled the disk of the database, or of its worker's temporary files. "
    "Make room, then send it as a new request.",
)


def _crashed(how: str) -> Problem:
    detail = f"The job was started {MAX_CRASHES} times. The last time {how}. See the log, then send it anew."
    return Problem.of(500, "worker_crashed", detail)


LEASE_EXPIRED = _crashed("its worker fell silent, as when a server is killed")
DATABASE_LOST = _crashed("its worker lost the database")


_CRASHING_FILE = Problem.of(
    422,
    "malformed_file",
    f"The file crashed its reader {MAX_CRASHES} times, as a Parquet file with damaged metadata does. "
    "Write it again, or in another format. If it is sound, give the workers more memory.",
)


def of_death(exit_code: int | None, *, reads_a_file: bool = False) -> Problem:
    if exit_code is None or exit_code >= 0:
        return _crashed(f"its worker ended with exit code {exit_code}")
    if -exit_code == signal.SIGKILL:
        return KILLED
    if reads_a_file and -exit_code in (signal.SIGABRT, signal.SIGSEGV):
        return _CRASHING_FILE
    return _crashed(f"its worker ended on signal {-exit_code} ({signal.strsignal(-exit_code)})")


def of_error(error: Exception) -> Problem | None:
    """The problem, if this is an error that a retry would only repeat."""
    if isinstance(error, OddsmithError):
        return Problem.of_error(error)
    if isinstance(error, MemoryError):
        return OUT_OF_MEMORY
    if is_full(error) or (isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)):
        return DISK_FULL
    return None
