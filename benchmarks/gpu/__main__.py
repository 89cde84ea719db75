"""Runs every GPU check in under eight minutes, and keeps each stage's output in a file.

    python -m benchmarks.gpu [--toy] [--output-directory DIRECTORY] [STAGE ...]

Each stage is a process with a timeout, so a failure, a crash or a hang never hides the next stage.
"""

import argparse
import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import NamedTuple

from ..harness import ROOT, table

TOY_TIMEOUT_FACTOR = 5  # the host stand-in compiles each kernel with g++


class Stage(NamedTuple):
    arguments: str
    """For the Python interpreter."""
    toy_arguments: str
    """Appended at toy sizes."""
    timeout: float
    """In seconds."""


STAGES = {
    "tutorial": Stage("-m benchmarks.gpu.tutorial", "--toy", 60),
    "contract": Stage(
        "-m pytest --gpu -k gpu -n auto --maxprocesses 8 -q --tb=short -W default"
        " -p no:cacheprovider --continue-on-collection-errors",
        "-n 0 tests/backends/test_contract.py::test_take_rows",
        80,
    ),
    "commands": Stage("-m benchmarks.gpu.commands", "--toy", 160),
    "updates": Stage("-m benchmarks.gpu.updates", "--toy", 175),
}


def run_stage(arguments, timeout, log_path):
    """Run Python with `arguments`, copy its output to `log_path`, and return its outcome."""
    process = subprocess.Popen(
        [sys.executable, *arguments],
        cwd=ROOT,
        env=os.environ | {"PYTHONUNBUFFERED": "1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    )
    timed_out = threading.Event()

    def kill_process_group():
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)

    def handle_timeout():
        timed_out.set()
        kill_process_group()

    timer = threading.Timer(timeout, handle_timeout)
    timer.start()
    try:
        with process.stdout, log_path.open("w", buffering=1) as log:
            for line in process.stdout:
                log.write(line)
                print(line, end="", flush=True)
        exit_status = process.wait()
    finally:
        timer.cancel()
        kill_process_group()
    if timed_out.is_set():
        return "timed out"
    return "failed" if exit_status else "passed"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("stages", nargs="*", choices=STAGES, help="default: all of them")
    parser.add_argument(
        "--toy", action="store_true", help="use sizes that the host stand-in can run"
    )
    parser.add_argument("--output-directory", type=Path, default=ROOT / "out" / "gpu-check")
    options = parser.parse_args()
    options.output_directory.mkdir(parents=True, exist_ok=True)

    rows = []
    for name in options.stages or STAGES:
        stage = STAGES[name]
        arguments = stage.arguments.split()
        timeout = stage.timeout
        if options.toy:
            arguments += stage.toy_arguments.split()
            timeout *= TOY_TIMEOUT_FACTOR
        print(f"\n# {name}\n", flush=True)
        start = time.perf_counter()
        outcome = run_stage(arguments, timeout, options.output_directory / f"{name}.md")
        rows.append((name, outcome, f"{time.perf_counter() - start:.0f}"))
    print()
    table(("Stage", "Outcome", "Seconds"), rows)
    sys.exit(any(outcome != "passed" for _, outcome, _ in rows))


if __name__ == "__main__":
    main()
