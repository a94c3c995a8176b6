"""prometheus-client's multiprocess mode, in which the processes of one server count in a shared folder.

The library picks its mode from the environment when it is first imported, so this module must not import it.
"""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
SHARED_MEMORY = "/dev/shm"


def ignore_inherited_folder() -> None:
    """A folder that was named for another program may be missing, or hold that program's counts."""
    os.environ.pop(FOLDER_VARIABLE, None)
    os.environ.pop(FOLDER_VARIABLE.lower(), None)


@contextmanager
def multiprocess_mode() -> Iterator[Path]:
    """Processes that start within the block count in this folder, where a dead one's counts remain."""
    # The library maps sparse files, so on a disk that a job has filled a new series would kill its process.
    parent = SHARED_MEMORY if os.access(SHARED_MEMORY, os.W_OK) else None
    with tempfile.TemporaryDirectory(prefix="oddsmith-metrics-", dir=parent) as folder:
        os.environ[FOLDER_VARIABLE] = folder
        try:
            yield Path(folder)
        finally:
            del os.environ[FOLDER_VARIABLE]
