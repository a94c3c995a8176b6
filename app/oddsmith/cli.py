"""This module defines the `oddsmith` command.

Each command imports what it runs only when it is called, so that `--help` is quick and numpy loads after
`main` has set its threads.
"""

import gc
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from oddsmith.errors import OddsmithError
from oddsmith.service.logs import configure_logs
from oddsmith.service.settings import Settings

BLAS_THREAD_VARIABLES = (
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OMP_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)
# glibc reads these in the processes that we start. By default it hands each chunk's memory back to the
# system and faults it in again for the next, which takes longer than reading the chunk.
ALLOCATOR_DEFAULTS = {"MALLOC_MMAP_THRESHOLD_": str(32 * 2**20), "MALLOC_TRIM_THRESHOLD_": str(64 * 2**20)}
DEFAULT_JOB_WORKERS = 2
JOB_WORKERS_HELP = "How many jobs may run at once, each in a process of its own."

EncoderNames = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME",
        help="A sentence encoder's folder or Hugging Face name. May be repeated.",
    ),
]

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
    encoder: EncoderNames = None,
) -> None:
    """Migrate the database, then serve the API and run jobs."""
    with _without_garbage_collection():
        from oddsmith.service import server

    with _explaining_failures():
        options = server.ServeOptions(host, port, workers, job_workers, demo=demo, no_auth=no_auth)
        server.serve(_load_settings(encoder), options)


@app.command()
def worker(
    job_workers: Annotated[int, typer.Option(min=1, help=JOB_WORKERS_HELP)] = DEFAULT_JOB_WORKERS,
    encoder: EncoderNames = None,
) -> None:
    """Migrate the database, then run jobs without serving."""
    with _without_garbage_collection():
        from oddsmith.service.worker import work

    with _explaining_failures():
        work(_load_settings(encoder), job_workers)


@app.command()
def backup(file: Annotated[Path, typer.Argument(help="Where to write the copy: a new file.")]) -> None:
    """Write a consistent copy of an SQLite store, which may be in use."""
    from oddsmith.service.db.backup import back_up
    from oddsmith.service.db.database import connect

    with _explaining_failures():
        back_up(connect(_load_settings().database_url), file)
    typer.echo(f"Wrote {file.stat().st_size:,} bytes to {typer.format_filename(file)}.")


def _load_settings(encoders: list[str] | None = None) -> Settings:
    settings = Settings(encoders=",".join(encoders)) if encoders else Settings()
    configure_logs(settings.log_level)
    return settings


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Pause the garbage collector, which would only slow the imports in the block by a fifth."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@contextmanager
def _explaining_failures() -> Iterator[None]:
    """Exit with one sentence, not a traceback, on an error that the operator can mend."""
    from sqlalchemy.exc import DBAPIError

    from oddsmith.service.db.database import UNAVAILABLE

    try:
        yield
    except ValidationError as error:
        sys.exit("\n".join(map(_setting_fault, error.errors())))
    except OddsmithError as error:
        sys.exit(error.detail)
    except (DBAPIError, *UNAVAILABLE) as error:
        sys.exit(f"Cannot use the database at ODDSMITH_DATABASE_URL: {error.__cause__ or error}")


def _setting_fault(fault: ErrorDetails) -> str:
    return f"ODDSMITH_{str(fault['loc'][0]).upper()}: {fault['msg'].removeprefix('Value error, ')}."


def ignore_inherited_folder() -> None:
    """Unset prometheus-client's multiprocess folder, which that library reads when it is first imported.

    A folder that was named for another program may be missing, or hold that program's counts.
    """
    os.environ.pop("PROMETHEUS_MULTIPROC_DIR", None)
    os.environ.pop("prometheus_multiproc_dir", None)


def main() -> None:
    if os.name != "posix":
        sys.exit("The service runs on Linux and macOS. On Windows, run it under WSL 2 or in Docker.")
    # A job keeps the cores busy by computing its partitions on several threads. BLAS's own threads would only
    # compete with those, and would make the last bits of a result depend on the machine.
    os.environ.update(dict.fromkeys(BLAS_THREAD_VARIABLES, "1"))
    for variable, value in ALLOCATOR_DEFAULTS.items():
        os.environ.setdefault(variable, value)
    ignore_inherited_folder()
    # Unwind as on Ctrl-C, so that running jobs are handed back to the queue.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    app()
