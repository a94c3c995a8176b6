"""Python imports this at the start of each process of a `Clock`'s server, to set the service's time ahead."""

import os
import time
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles

from oddsmith.service.db import tables

_FILE, _time_ns = Path(os.environ["TEST_CLOCK_FILE"]), time.time_ns


def _seconds_ahead():
    return float(_FILE.read_text())


def _set_ahead(dialect, now):
    @compiles(tables.Now, dialect)
    def later(_, compiler, **options):
        ahead = sa.bindparam(None, callable_=_seconds_ahead, type_=sa.Double)
        return f"({now()} + {compiler.process(ahead, **options)})"


_set_ahead("sqlite", tables._now_on_sqlite)
_set_ahead("postgresql", tables._now_on_postgres)
time.time_ns = lambda: _time_ns() + round(_seconds_ahead() * 1e9)
