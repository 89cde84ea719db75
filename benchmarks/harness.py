"""Finding the data, racing contenders, and printing tables."""

import math
import os
import platform
import statistics
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
THREADS = 2


def find_data(name):
    """A data set's path under RBM_DATA_DIR or ../shared/data, or None."""
    folders = [os.environ.get("RBM_DATA_DIR"), ROOT.parent / "shared" / "data"]
    return next((Path(f, name) for f in folders if f and Path(f, name).exists()), None)


def need_data(name):
    return find_data(name) or sys.exit(f"This needs {name}, in the folder that RBM_DATA_DIR names.")


def mnist(split="train"):
    return f"{find_data('mnist') or 'mnist'}:{split}"


def race(contenders, rounds=5, rest=0.15):
    """Each contender's median seconds and last result. They take turns, after a warm-up each."""
    seconds, results = {name: [] for name in contenders}, {}
    for _ in range(rounds + 1):
        for name, run in contenders.items():
            time.sleep(rest)  # until the last contender's idle threads stop spinning
            start = time.perf_counter()
            results[name] = run()
            seconds[name].append(time.perf_counter() - start)
    return {name: statistics.median(times[1:]) for name, times in seconds.items()}, results


def rbm(*arguments, folder=None, env=None, stderr=subprocess.PIPE):
    """Run the command. Returns its wall-clock seconds, its peak memory in MB, and its stdout."""
    # A small go-between, because a child's peak starts from its parent's size.
    measure = (
        "import resource, subprocess, sys, time; start = time.perf_counter();"
        "subprocess.run(sys.argv[1:], check=True);"
        "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-Sc", measure, sys.executable, "-m", "rbmcli", *map(str, arguments)]
    done = subprocess.run(
        command,
        cwd=folder,
        env=os.environ | (env or {}),
        stdout=subprocess.PIPE,
        stderr=stderr,
        text=True,
    )
    if done.returncode:
        raise RuntimeError(done.stderr)
    *lines, last = done.stdout.splitlines()
    seconds, kilobytes = map(float, last.split())
    return seconds, kilobytes / 1024, "\n".join(lines)


def machine():
    import llvmlite.binding
    import threadpoolctl

    pools = threadpoolctl.threadpool_info()
    kernels = {pool["architecture"] for pool in pools if "architecture" in pool}
    return (
        f"{llvmlite.binding.get_host_cpu_name()}, {os.cpu_count()} cores; "
        f"Python {platform.python_version()}; OpenBLAS kernels: {', '.join(sorted(kernels))}"
    )


def annealing_terms(rbm):
    """W, a, the base's visible biases; b less the base's hidden biases, and those."""
    start = rbm.input_means() @ rbm.weights + rbm.hidden.bias
    return rbm.weights, rbm.visible.bias, rbm.base_bias(), rbm.hidden.bias - start, start


def rounded(number):
    """To two digits, which is all that the noise allows."""
    return f"{float(f'{number:.2g}'):,.{max(1 - math.floor(math.log10(number)), 0)}f}"


def table(header, rows):
    """Print a Markdown table."""
    cells = [list(map(str, row)) for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    for row in cells:
        print("| " + " | ".join(c.ljust(w) for c, w in zip(row, widths, strict=True)) + " |")
    print(flush=True)


def require(condition, message):
    """A benchmark fails only on a wrong result, never on a slow one."""
    if not condition:
        sys.exit(f"Wrong result: {message}")
