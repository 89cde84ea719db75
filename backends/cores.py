"""The processor cores that this process may use."""

import os

from . import cgroups


def get_allowed_cores() -> set[int]:
    """Return the cores that the process may be scheduled on."""
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


def get_default_thread_count() -> int:
    """Return the number of allowed cores, or fewer under a CPU quota or `OMP_NUM_THREADS`.

    joblib, Dask and Ray set that variable to each worker's fraction of the machine.
    """
    thread_count = int(min(len(get_allowed_cores()), cgroups.read_cpu_limit()))
    outermost_level = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if outermost_level.isdecimal() and int(outermost_level) > 0:
        return min(thread_count, int(outermost_level))
    return thread_count
