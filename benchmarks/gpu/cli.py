"""Runs the `rbm` command of this checkout as a process."""

import os
import subprocess
import sys
import time
from typing import NamedTuple

from ..harness import ROOT


class CommandResult(NamedTuple):
    seconds: float
    stdout: str
    stderr: str


def start_command(arguments, directory, entry_point=("-m", "rbmcli")):
    search_path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    return subprocess.Popen(
        [sys.executable, *entry_point, *map(str, arguments)],
        cwd=directory,
        env=os.environ | {"PYTHONPATH": search_path},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def run_command(arguments, directory):
    """Run `rbm` in `directory`. Raises RuntimeError, with its stderr, if it fails."""
    start = time.perf_counter()
    with start_command(arguments, directory) as process:
        stdout, stderr = process.communicate()
    if process.returncode:
        raise RuntimeError(f"rbm {' '.join(map(str, arguments))} failed:\n{stderr[-1500:]}")
    return CommandResult(time.perf_counter() - start, stdout, stderr)
