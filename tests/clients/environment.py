"""Runs programs in the environment that `make test-all` makes for clients whose pins clash with ours."""

import json
import os
import subprocess
import sys
from pathlib import Path

PROGRAMS = Path(sys.prefix) / "clients" / "bin"


def run(program, *arguments, **variables):
    assert PROGRAMS.is_dir(), "`make test-all` installs the clients"
    # With no inherited proxy settings, the clients go straight to loopback.
    env = {"PATH": f"{PROGRAMS}{os.pathsep}{os.defpath}", **variables}
    ended = subprocess.run(
        [PROGRAMS / program, *arguments], env=env, capture_output=True, text=True, timeout=300
    )
    assert ended.returncode == 0, ended.stdout + ended.stderr
    return ended


def run_script(name, api, *arguments, **variables):
    """The JSON that a script of this folder prints, given the service's address."""
    address = str(api.http.base_url).rstrip("/")
    return json.loads(run("python", Path(__file__).with_name(name), address, *arguments, **variables).stdout)
