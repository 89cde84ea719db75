"""Every command on every kind of data: the GPU's result and time beside the CPU's.

The cases run side by side, each on its own cores. After training, both devices use the CPU's model.
"""

import json
import os
import queue
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
from PIL import Image

import rbmcli

from ..harness import THREADS, require
from .cli import run_command
from .command_cases import CASES, get_command_name

MAX_REPEATED_SECONDS = 12
"""A command that compiled kernels is timed again, unless it took longer than this."""
HEADER = "Data", "Command", "CPU, s", "GPU, s", "GPU compiling, s", "auto", "Difference", "Outcome"


def read_matrix(path):
    """Return the numbers in an output file, with one row per sample."""
    if path.suffix == ".npy":
        values = np.load(path)
    elif path.suffix == ".png":
        with Image.open(path) as image:
            values = np.asarray(image)
    elif path.suffix == ".csv":
        columns = pyarrow.csv.read_csv(path).columns
        types = pa.types.is_integer, pa.types.is_floating
        numeric = [column for column in columns if any(test(column.type) for test in types)]
        values = np.column_stack([column.to_numpy() for column in numeric])
    else:
        values = rbmcli.read(path, model=path.with_name("model.h5")).values[:]
    return np.nan_to_num(values.reshape(len(values), -1).astype(float))


def compute_statistic(command, result, directory, stem):
    if command.statistic in ("values", "means"):
        [path] = directory.glob(f"{stem}.*")
        matrix = read_matrix(path)
        return matrix.mean(0) if command.statistic == "means" else matrix
    metrics = json.loads(result.stdout)
    metrics = metrics.get("history", [metrics])[-1]
    for key in command.statistic.split("."):
        metrics = metrics[key]
    return np.asarray(metrics, float)


def time_command(arguments, directory, is_toy):
    """Return the result with cached kernels, and the seconds that compiling them had added."""
    first = run_command(arguments, directory)
    if is_toy or "Compiling kernels" not in first.stderr or first.seconds > MAX_REPEATED_SECONDS:
        return first, 0.0
    second = run_command(arguments, directory)
    return second, max(first.seconds - second.seconds, 0.0)


def compare_devices(command, data, directory, is_toy):
    """Return the cells of a command's row after its name, and whether the devices agree.

    The first run has `--device auto`, and the second has the device that `auto` did not choose.
    """
    name = command.line.split(" -")[0].split(" {")[0].replace(" ", "-")
    line = f"{command.line} {command.toy_options if is_toy else ''}"
    seconds, compile_seconds, statistics = {}, {}, {}
    for attempt in range(2):
        option = "auto" if not attempt else "cpu" if "gpu" in seconds else "gpu"
        arguments = [*line.format(data=data, output="output").split(), "--device", option]
        result, extra_seconds = time_command(arguments, directory, is_toy)
        device = "gpu" if option == "gpu" or " on gpu" in result.stderr else "cpu"
        seconds[device], compile_seconds[device] = result.seconds, extra_seconds
        statistics[device] = compute_statistic(command, result, directory, "output")
        for path in directory.glob("output.*"):
            path.rename(path.with_stem(f"{name}-{device}"))
    if name == "train":
        shutil.copy(directory / "train-cpu.h5", directory / "model.h5")
    difference = np.linalg.norm(statistics["gpu"] - statistics["cpu"])
    difference /= np.linalg.norm(statistics["cpu"])
    auto_device = next(iter(seconds))
    times = (f"{value:.1f}" for value in (seconds["cpu"], seconds["gpu"], compile_seconds["gpu"]))
    # A toy model is too small for its statistics to converge.
    agrees = difference < (1 if is_toy else command.tolerance)
    return (*times, auto_device, f"{difference:.1e}"), agrees


def print_row(cells):
    sys.stdout.write("| " + " | ".join(cells) + " |\n")


def run_case(case, free_core_sets, is_toy):
    """Print a row for each command as it finishes. Returns the number of failures."""
    cores = free_core_sets.get()
    os.sched_setaffinity(0, cores)  # of this thread, whose child processes inherit it
    failure_count = 0
    try:
        with tempfile.TemporaryDirectory() as name:
            data = case.prepare_data(Path(name), is_toy)
            for command in case.commands:
                try:
                    cells, agrees = compare_devices(command, data, Path(name), is_toy)
                    outcome = "agrees" if agrees else "DIFFERS"
                except Exception as error:
                    cells, agrees, outcome = ("",) * 5, False, f"FAILS: {error!r}"
                print_row((case.name, get_command_name(command.line), *cells, outcome))
                failure_count += not agrees
    finally:
        free_core_sets.put(cores)
    return failure_count


def main(is_toy):
    cores = sorted(os.sched_getaffinity(0))
    cores_per_case = 1 if is_toy else THREADS
    free_core_sets = queue.Queue()
    for core_set in np.array_split(cores, max(len(cores) // cores_per_case, 1)):
        free_core_sets.put(core_set[:cores_per_case].tolist())
    print_row(HEADER)
    print_row(["---"] * len(HEADER))
    with ThreadPoolExecutor(len(CASES)) as pool:
        failure_count = sum(pool.map(lambda case: run_case(case, free_core_sets, is_toy), CASES))
    require(not failure_count, f"{failure_count} commands failed or differ")


if __name__ == "__main__":
    main("--toy" in sys.argv)
