"""What the faults are done to: a server's own processes, a Postgres and a disk that the test has made."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from tests.service import free_port

# Postgres refuses to run as root.
POSTGRES_USER = "postgres" if os.name == "posix" and os.getuid() == 0 else None

needs_linux = pytest.mark.skipif(not Path("/proc/self/stat").exists(), reason="it reads /proc")


def workers(server):
    """The ids of a one-process server's workers."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            is_child = _status(process.name)["PPid"] == str(server.pid)
            if is_child and b"spawn_main" in (process / "cmdline").read_bytes():
                found.append(int(process.name))
    return found


def has_ended(pid):
    with suppress(OSError):
        return _status(pid)["State"].startswith("Z")
    return True


def peak_megabytes(process):
    return int(_status(process.pid)["VmHWM"].split()[0]) // 1024


def _status(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}


@contextmanager
def postgres_folder():
    """Not under pytest's own folder, which other users may not enter."""
    with tempfile.TemporaryDirectory(prefix="oddsmith-") as folder:
        if POSTGRES_USER:
            shutil.chown(folder, POSTGRES_USER)
        yield Path(folder)


class Cluster:
    """A Postgres on loopback that no other test uses."""

    def __init__(self, folder):
        initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
        if initdb is None:
            pytest.skip("Postgres's programs are not installed")
        self._programs, self._folder = Path(initdb).resolve().parent, folder
        self._port = free_port()
        self._run("initdb", "-U", "oddsmith", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")

    def url(self, database="postgres"):
        return f"postgresql://oddsmith@127.0.0.1:{self._port}/{database}"

    def start(self):
        options = f"-h 127.0.0.1 -p {self._port} -k {self._folder} -c fsync=off"
        self._run("pg_ctl", "start", "-w", "-l", self._folder / "log", "-o", options)

    def stop(self, mode):
        self._run("pg_ctl", "stop", "-w", "-m", mode)

    def _run(self, program, *arguments):
        command = [self._programs / program, *arguments, "-D", self._folder]
        subprocess.run(command, user=POSTGRES_USER, cwd="/", check=True, stdout=subprocess.DEVNULL)


@contextmanager
def own_postgres():
    with postgres_folder() as folder:
        cluster = Cluster(folder)
        cluster.start()
        try:
            yield cluster
        finally:
            with suppress(subprocess.CalledProcessError):  # a failed test may have left it stopped
                cluster.stop("immediate")


@contextmanager
def small_disk(folder, megabytes):
    options = f"size={megabytes}m,mode=700,uid={folder.stat().st_uid}"
    if subprocess.run(["mount", "-t", "tmpfs", "-o", options, "tmpfs", folder]).returncode:
        pytest.skip("this user may not mount a small disk")
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


@contextmanager
def filled(folder, *, but_for=0):
    """The disk with only that many bytes free."""
    ballast = folder / "ballast"
    with suppress(OSError):  # the server may have taken some of the room meanwhile
        ballast.write_bytes(bytes(shutil.disk_usage(folder).free - but_for))
    try:
        yield
    finally:
        ballast.unlink()
