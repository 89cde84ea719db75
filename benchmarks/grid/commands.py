"""Times every command as a process: at a usual size, and at ten times the rows or the columns.

    python -m benchmarks.grid.commands [--short] [--directory DIRECTORY] [PATTERN...]

A cell's name is like "table, 10x rows: impute". Its silence is the longest interval in which the
command wrote nothing to stderr, which is a terminal.
"""

import argparse
import contextlib
import json
import os
import pty
import re
import resource
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..gpu.command_cases import get_command_name
from ..harness import ROOT, rbm, rounded, table
from .command_workloads import SHORT_WORKLOAD, WORKLOADS

SIZE_FACTORS = {"usual": (1, 1), "10x rows": (10, 1), "10x columns": (1, 10)}
_ERROR_BYTE_COUNT = 1500


class Measurement(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_megabytes: float
    longest_silence: float


def read_terminal(descriptor):
    """Return the time of each write to a pseudo-terminal, and the output, once it is closed."""
    write_times = []
    output = bytearray()
    with contextlib.suppress(OSError):  # Linux raises EIO at the end
        while chunk := os.read(descriptor, 2**16):
            write_times.append(time.monotonic())
            output += chunk
    return write_times, output


def get_child_cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure_command(arguments, directory):
    """Run `rbm` in `directory`. Raises RuntimeError, with the end of its stderr, if it fails."""
    controller, terminal = pty.openpty()
    initial_cpu_seconds = get_child_cpu_seconds()
    with ThreadPoolExecutor(1) as pool, open(controller, "rb"):
        reading = pool.submit(read_terminal, controller)
        start_time = time.monotonic()
        try:
            with open(terminal, "wb") as stderr:
                seconds, megabytes, _ = rbm(
                    *arguments, folder=directory, env={"TERM": "xterm"}, stderr=stderr
                )
        except RuntimeError:
            message = reading.result()[1][-_ERROR_BYTE_COUNT:].decode(errors="replace")
            raise RuntimeError(f"rbm {' '.join(arguments)} failed:\n{message}") from None
        end_time = time.monotonic()
        write_times, _ = reading.result()
    silences = np.diff([start_time, *write_times, end_time])
    cpu_seconds = get_child_cpu_seconds() - initial_cpu_seconds
    return Measurement(seconds, cpu_seconds, megabytes, float(silences.max()))


def get_output_stem(line):
    return f"{get_command_name(line).replace(' ', '-')}-cpu"


def add_prerequisites(lines, selected_lines):
    """Return those of `lines` that are selected, that train, or whose output one of those reads."""
    required_lines = []
    for line in reversed(lines):
        is_read = any(get_output_stem(line) in later_line for later_line in required_lines)
        if line in selected_lines or is_read or get_command_name(line) == "train":
            required_lines.insert(0, line)
    return required_lines


def measure_workload(workload, size, patterns, root_directory):
    """Yield the name and the measurement of each cell that matches any of `patterns`."""
    cell_names = {
        line: f"{workload.name}, {size}: {get_command_name(line)}" for line in workload.lines
    }
    selected_lines = [
        line for line, name in cell_names.items() if re.search("|".join(patterns), name)
    ]
    if not selected_lines:
        return
    directory = root_directory / f"{workload.name}-{size.replace(' ', '-')}"
    directory.mkdir(parents=True, exist_ok=True)
    row_factor, column_factor = SIZE_FACTORS[size]
    data = workload.write_data(
        directory, row_factor * workload.row_count, column_factor * workload.column_count
    )
    for line in add_prerequisites(workload.lines, selected_lines):
        stem = get_output_stem(line)
        marker_path = directory / f".{stem}.done"
        if line in selected_lines or not marker_path.exists():
            measurement = measure_command(line.format(data=data, output=stem).split(), directory)
            marker_path.touch()
            if line in selected_lines:
                yield cell_names[line], measurement


def format_row(name, measurements):
    measurement = measurements[name]
    usual = measurements.get(re.sub(r", 10x \w+:", ", usual:", name), measurement)
    return (
        name,
        rounded(measurement.seconds),
        rounded(measurement.cpu_seconds),
        "" if usual is measurement else f"{measurement.cpu_seconds / usual.cpu_seconds:.1f}x",
        f"{measurement.peak_megabytes:.0f}",
        f"{measurement.longest_silence:.1f}",
    )


def run_grid(patterns, is_short, directory=None):
    """Print a table of the selected cells, and save it as out/commands.json."""
    measurements = {}
    with tempfile.TemporaryDirectory() as temporary_directory:
        root_directory = directory or Path(temporary_directory)
        for workload in [SHORT_WORKLOAD] if is_short else WORKLOADS:
            for size in ["usual"] if is_short else SIZE_FACTORS:
                for name, measurement in measure_workload(workload, size, patterns, root_directory):
                    measurements[name] = measurement
                    print(*format_row(name, measurements), sep="; ", file=sys.stderr)
    if not measurements:
        return
    header = "Command", "Seconds", "CPU seconds", "CPU growth", "Peak MB", "Longest silence, s"
    table(header, [format_row(name, measurements) for name in measurements])
    records = {name: measurement._asdict() for name, measurement in measurements.items()}
    (ROOT / "out").mkdir(exist_ok=True)
    (ROOT / "out/commands.json").write_text(json.dumps(records, indent=1))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "patterns", nargs="*", help="Regular expressions that select cells by name."
    )
    parser.add_argument("--short", action="store_true", help="Run two commands on tiny data.")
    parser.add_argument("--directory", type=Path, help="Keep the files here, and reuse its models.")
    options = parser.parse_args()
    run_grid(options.patterns, options.short, options.directory)
