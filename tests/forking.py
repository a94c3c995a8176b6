"""Runs the `oddsmith` command in a fork of a process that has already imported it.

A server is three processes or more, and each spends seconds on imports. Forked, it starts in a fraction of
one. Such a server shows nothing about importing, and its workers are not its children.
"""

import gc
import multiprocessing
import os
import subprocess
import sys
from functools import cache
from multiprocessing import forkserver, reduction
from unittest import mock

from oddsmith import cli
from oddsmith.cli import ignore_inherited_folder

# Elsewhere, the system's own libraries are not safe to use after a fork.
IS_SAFE = sys.platform == "linux"
# The service, and what it imports only on first use. pyarrow asks for pandas wherever that is installed.
PRELOADED = [
    __name__,
    "oddsmith.service.server",
    "joblib",
    "pandas",
    "psycopg",
    "sqlalchemy.dialects.sqlite",
    "uvloop",
]


class ForkedProcess(multiprocessing.get_context("forkserver").Process):
    """Has its starter's environment and output, as a spawned process would, and forks its own workers."""

    def __init__(self, *, env=None, output=2, **arguments):
        super().__init__(**arguments)
        self.env, self.output = dict(env or os.environ), output
        self.key = getattr(forkserver._forkserver, "_forkserver_authkey", None)  # since Python 3.14

    def __getstate__(self):
        return vars(self) | {"output": reduction.DupFd(self.output)}

    def run(self):
        gc.freeze()  # or a collection would copy every page that is shared with the fork server
        os.environ.clear()
        os.environ.update(self.env)
        output = self.output.detach()
        for stream in (1, 2):
            os.dup2(output, stream)
        # multiprocessing has no public way to share a fork server, and would start another.
        forkserver._forkserver.ensure_running = lambda: None
        forkserver._forkserver._forkserver_authkey = self.key
        multiprocessing.get_context("spawn").Process = ForkedProcess
        os.nice = lambda _: 0  # on a busy machine a worker that gives way would take ten times as long
        super().run()


class ForkedCommand:
    """As much of `subprocess.Popen` as the tests use."""

    def __init__(self, arguments, env, log):
        _start_fork_server()
        self._process = ForkedProcess(target=_main, args=arguments, env=env, output=log.fileno())
        self._process.start()
        self.pid, self.terminate, self.kill = self._process.pid, self._process.terminate, self._process.kill

    def poll(self):
        return self._process.exitcode

    returncode = property(poll)

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.returncode is None:
            raise subprocess.TimeoutExpired("oddsmith", timeout)
        return self.returncode


@cache
def _start_fork_server():
    """With the environment that the command gives its libraries, since they read it as they load."""
    forkserver.set_forkserver_preload(PRELOADED)
    with mock.patch.dict(os.environ, dict.fromkeys(cli.BLAS_THREAD_VARIABLES, "1")):
        ignore_inherited_folder()
        forkserver.ensure_running()


def _main(*arguments):
    sys.argv = ["oddsmith", *arguments]
    cli.main()
