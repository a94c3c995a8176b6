"""A real Dask scheduler and worker processes. Unless told so, Dask would listen beyond loopback."""

import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from distributed import Client

from tests.service import eventually, free_port

CHECKOUT = Path(__file__).parents[2]
ON_LOOPBACK = ["--protocol=tcp", "--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]


class Cluster:
    def __init__(self, folder, environment):
        self.port = free_port()
        self.address = f"tcp://127.0.0.1:{self.port}"
        self.log = folder / "log"
        self.processes = []
        path = os.pathsep.join(filter(None, [str(CHECKOUT), os.environ.get("PYTHONPATH")]))
        self._environment = os.environ | {"PYTHONPATH": path, "TMPDIR": str(folder)} | environment

    def start(self, *arguments):
        with self.log.open("a") as log:
            command = [sys.executable, "-m", "dask", *arguments, *ON_LOOPBACK]
            self.processes.append(subprocess.Popen(command, env=self._environment, stdout=log, stderr=log))
        return self.processes[-1]

    def add_worker(self):
        """It has no nanny, so the process is the worker itself, and stays dead if it is killed."""
        return self.start("worker", self.address, "--no-nanny", "--nthreads", "1", "--memory-limit", "0")

    def await_workers(self, count):
        eventually(lambda: len(self.client.nthreads()) == count)

    def task_count(self):
        return self.client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))

    def finished_count(self):
        return self.client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)


@contextmanager
def running_cluster(workers, **environment):
    with tempfile.TemporaryDirectory() as folder:
        cluster = Cluster(Path(folder), environment)
        try:
            cluster.scheduler = cluster.start("scheduler", "--port", str(cluster.port))
            for _ in range(workers):
                cluster.add_worker()
            with Client(cluster.address, timeout=60, set_as_default=False) as cluster.client:
                cluster.await_workers(workers)
                yield cluster
        finally:
            for process in cluster.processes:
                process.kill()
                process.wait()
