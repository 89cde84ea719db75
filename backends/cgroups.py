"""The CPU and memory limits that a container, a Slurm job or a systemd unit sets on Linux."""

import contextlib
import functools
import math
from collections.abc import Iterator
from pathlib import Path

MEMBERSHIP_FILE = Path("/proc/self/cgroup")
MOUNT_DIRECTORY = Path("/sys/fs/cgroup")


@functools.cache
def read_memory_limit() -> float:
    """Return the lowest limit in bytes, or infinity."""
    limits = _read_integers("memory", v1_files=["memory.limit_in_bytes"], v2_file="memory.max")
    return min((limit for (limit,) in limits), default=math.inf)


@functools.cache
def read_cpu_limit() -> float:
    """Return the lowest quota as a number of cores, rounded up, or infinity."""
    v1_files = ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
    limits = _read_integers("cpu", v1_files=v1_files, v2_file="cpu.max")
    core_counts = [math.ceil(quota / period) for quota, period in limits if quota > 0]
    return min(core_counts, default=math.inf)


def _read_integers(controller: str, v1_files: list[str], v2_file: str) -> Iterator[list[int]]:
    """Yield the integers in these files, for the process's control group and each ancestor."""
    lines = MEMBERSHIP_FILE.read_text().splitlines() if MEMBERSHIP_FILE.exists() else []
    for line in lines:
        _, controllers, name = line.split(":", 2)
        if not controllers:
            root = MOUNT_DIRECTORY
            files = [v2_file]
        elif controller in controllers.split(","):
            root = MOUNT_DIRECTORY / controller
            files = v1_files
        else:
            continue
        group = Path(name.lstrip("/"))
        for directory in (group, *group.parents):
            # A container hides the ancestors, and a group with no limit says "max".
            with contextlib.suppress(OSError, ValueError):
                text = " ".join((root / directory / file).read_text() for file in files)
                yield [int(word) for word in text.split()]
