"""The `oddsmith` command.

Each command imports what it runs only when it is called, so that `--help` is quick and numpy loads
after `main` has set its threads.
"""

import logging
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer
from pydantic import ValidationError

from oddsmith.errors import OddsmithError
from oddsmith.settings import Settings

BLAS_THREAD_VARIABLES = (
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OMP_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)
# Read by glibc in the processes that we start. By default it hands each chunk's memory back to the
# system and faults it in again for the next, which takes longer than reading the chunk.
ALLOCATOR_DEFAULTS = {"MALLOC_MMAP_THRESHOLD_": str(32 * 2**20), "MALLOC_TRIM_THRESHOLD_": str(64 * 2**20)}
DEFAULT_JOB_WORKERS = 2
JOB_WORKERS_HELP = "How many jobs may run at once, each in a process of its own."

app = typer.Typer(
    help="From a raw file to a served, honestly evaluated classifier.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)


@app.command()
def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port to listen on.")] = 8000,
    workers: Annotated[int, typer.Option(min=1, help="How many processes answer requests.")] = 1,
    job_workers: Annotated[int, typer.Option(min=0, help=JOB_WORKERS_HELP)] = DEFAULT_JOB_WORKERS,
    demo: Annotated[bool, typer.Option("--demo", help="Add an example dataset and model, once.")] = False,
    no_auth: Annotated[bool, typer.Option("--no-auth", help="Serve beyond loopback with no keys.")] = False,
) -> None:
    """Migrate the database, then serve the API and run jobs."""
    from oddsmith import server

    with _explaining_failures():
        options = server.Options(host, port, workers, job_workers, demo=demo, no_auth=no_auth)
        server.serve(Settings(), options)


@app.command()
def worker(
    job_workers: Annotated[int, typer.Option(min=1, help=JOB_WORKERS_HELP)] = DEFAULT_JOB_WORKERS,
) -> None:
    """Migrate the database, then run jobs without serving."""
    from oddsmith.worker import work

    with _explaining_failures():
        work(Settings(), job_workers)


@contextmanager
def _explaining_failures() -> Iterator[None]:
    """What the operator can mend gets a sentence, not a traceback."""
    from oddsmith.db.database import UNAVAILABLE

    try:
        yield
    except ValidationError as error:
        sys.exit("\n".join(f"ODDSMITH_{str(f['loc'][0]).upper()}: {f['msg']}." for f in error.errors()))
    except OddsmithError as error:
        sys.exit(error.detail)
    except UNAVAILABLE as error:
        sys.exit(f"Cannot use the database at ODDSMITH_DATABASE_URL: {error.__cause__ or error}")


def main() -> None:
    # The cores are used through partitions. BLAS's own threads would only fight them, and would make
    # the last bits of a result depend on the machine.
    os.environ.update(dict.fromkeys(BLAS_THREAD_VARIABLES, "1"))
    for variable, value in ALLOCATOR_DEFAULTS.items():
        os.environ.setdefault(variable, value)
    logging.basicConfig(format="%(levelname)s:  %(message)s")
    logging.getLogger("oddsmith").setLevel(logging.INFO)
    # Unwind as on Ctrl-C, so that running jobs are handed back to the queue.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    app()
