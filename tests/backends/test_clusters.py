"""Containers and clusters: quotas, launchers, and file systems with no locks."""

import errno
import os
import subprocess
import sys
from pathlib import Path

import pytest

import rbmcli
from benchmarks.harness import ROOT
from rbmcli import limits
from rbmcli.backends import cgroups, cores, launched, launchers, select_backend

SRUN = {"SLURM_STEP_NUM_TASKS": "16", "SLURM_PROCID": "3"}
PTY = SRUN | {"SLURM_PTY_PORT": "40000"}
HYDRA = {"PMI_SIZE": "2", "PMI_RANK": "1", "MPI_LOCALNRANKS": "2"}


@pytest.mark.parametrize(
    ("variables", "has_terminal", "expected"),
    [
        (SRUN, False, (3, 16)),
        (SRUN | {"RBM_MPI": "0"}, False, (0, 1)),
        (SRUN | {"OMPI_COMM_WORLD_SIZE": "1"}, False, (0, 1)),
        (SRUN | {"SLURM_STEP_ID": "4294967290"}, False, (0, 1)),
        (PTY, True, (0, 1)),
        (PTY | {"PMI_SIZE": "16"}, True, (0, 1)),
        (PTY, False, (3, 16)),
        (PTY | HYDRA, True, (1, 2)),
    ],
)
def test_the_innermost_launcher_decides(monkeypatch, variables, has_terminal, expected):
    monkeypatch.setattr(os, "environ", variables)
    monkeypatch.setattr(launchers, "_has_terminal", lambda: has_terminal)
    found = launched()
    monkeypatch.undo()
    assert found == expected


@pytest.fixture
def write_cgroups(monkeypatch):
    """Return a function that replaces the process's control groups by a membership line and files."""

    def write_files(line, files):
        Path("cgroup").write_text(f"1:pids:/\n{line}\n")
        for name, text in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(text)
        monkeypatch.setattr(cgroups, "MEMBERSHIP_FILE", Path("cgroup").resolve())
        monkeypatch.setattr(cgroups, "MOUNT_DIRECTORY", Path.cwd())
        clear_caches()

    def clear_caches():
        cgroups.read_cpu_limit.cache_clear()
        cgroups.read_memory_limit.cache_clear()

    monkeypatch.setattr(cores, "get_allowed_cores", lambda: set(range(16)))
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    yield write_files
    clear_caches()


@pytest.mark.parametrize(
    ("line", "files", "expected"),
    [
        ("0::/", {"cpu.max": "250000 100000\n"}, 3),
        ("0::/job/step", {"job/cpu.max": "400000 100000\n", "job/step/cpu.max": "max 100000\n"}, 4),
        ("0::/job", {"job/cpu.max": "max 100000\n"}, 16),
        (
            "2:cpu,cpuacct:/job",
            {
                "cpu/cpu.cfs_quota_us": "-1",
                "cpu/cpu.cfs_period_us": "100000",
                "cpu/job/cpu.cfs_quota_us": "50000",
                "cpu/job/cpu.cfs_period_us": "100000",
            },
            1,
        ),
    ],
)
def test_default_threads_follow_nested_quotas(write_cgroups, line, files, expected):
    write_cgroups(line, files)
    assert select_backend("cpu").threads == expected


@pytest.mark.parametrize(
    ("value", "expected"), [("2", 2), ("4,2", 4), ("99", 16), ("0", 16), ("", 16)]
)
def test_default_threads_follow_omp_num_threads(write_cgroups, monkeypatch, value, expected):
    write_cgroups("0::/", {})
    monkeypatch.setenv("OMP_NUM_THREADS", value)
    assert select_backend("cpu").threads == expected
    assert select_backend("cpu", threads=5).threads == 5


@pytest.mark.parametrize(
    ("line", "files"),
    [
        ("0::/job/step", {"job/memory.max": "5000\n", "job/step/memory.max": "max\n"}),
        ("0::/hidden", {"memory.max": "5000\n"}),
        (
            "4:memory:/job",
            {"memory/job/memory.limit_in_bytes": "5000", "memory/memory.limit_in_bytes": "9000"},
        ),
    ],
)
def test_job_over_cgroup_memory_limit_is_rejected(write_cgroups, digits, line, files):
    write_cgroups(line, files)
    assert limits.memory() == 5000
    with pytest.raises(rbmcli.RbmError, match="GB of memory"):
        rbmcli.train(digits, epochs=1)


@pytest.mark.slow
def test_numpy_is_used_when_executable_memory_is_denied():
    program = """
import ctypes, sys
from rbmcli.backends import select_backend
PR_SET_MDWE = 65
if sys.platform != "linux" or ctypes.CDLL(None).prctl(PR_SET_MDWE, 1, 0, 0, 0):
    sys.exit(77)
backend = select_backend("cpu")
ones = backend.array([[1.0] * 3] * 3)
print(type(backend).__name__, backend.mult(ones, ones)[0, 0])
"""
    process = subprocess.run(
        [sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True
    )
    if process.returncode == 77:
        pytest.skip("needs Linux 6.3 or later")
    assert process.stdout.split() == ["NumpyBackend", "3.0"], process.stderr


def test_output_is_replaced_when_chmod_is_rejected(monkeypatch, digit_model):
    def reject_chmod(*_, **__):
        raise PermissionError(errno.EPERM, os.strerror(errno.EPERM))

    Path("model.h5").write_text("an earlier model")
    monkeypatch.setattr(os, "chmod", reject_chmod)
    rbmcli.save(digit_model, "model.h5")
    assert rbmcli.load("model.h5").network.widths == digit_model.network.widths


@pytest.mark.parametrize("number", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_with_no_locks_a_killed_runs_file_blocks_nothing(monkeypatch, digits, number):
    def flock(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", flock)
    Path(".model.h5.lock").write_text("1\n")
    rbmcli.train(digits.values[:50], "model.h5", hidden=4, epochs=1, algorithm="cd", resume=True)
    assert os.listdir() == ["model.h5"]
