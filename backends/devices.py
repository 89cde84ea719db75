"""Chooses a backend. Each is imported only if it is chosen."""

import ctypes
import functools
import importlib.util
import logging
import math
import platform
import re
import sys
import threading
from typing import Any, NamedTuple

from .base import Backend, DeviceError
from .cgroups import read_cpu_limit
from .cores import get_allowed_cores, get_default_thread_count
from .launchers import launched
from .numpy_backend import NumpyBackend
from .team import Team

_log = logging.getLogger(__name__)

# In floating-point operations. A smaller job would be over before the faster backend had started.
TUNED_CPU_PAYS_FROM = 2e9
_GPU_PAYS_FROM = 5e11

PRECISIONS = ("bfloat16", "tf32", "float32")
"""From lowest to highest. A CPU has no TF32, and uses float32 for it."""


class DeviceStatus(NamedTuple):
    name: str
    usable: bool
    detail: str


def select_backend(
    device: str = "auto",
    work: float = math.inf,
    threads: int | None = None,
    precision: str = PRECISIONS[0],
) -> Backend:
    """The backend for a job of about `work` floating-point operations."""
    check_device(device, precision)
    if threads is not None and threads < 1:
        raise DeviceError(f"`threads` must be at least 1, not {threads}.")
    if device.startswith("gpu"):
        return _gpu(int(device[4:] or 0), precision)
    if device == "auto" and work >= _GPU_PAYS_FROM:
        try:
            return _gpu(0, precision)
        except DeviceError:
            pass  # `rbmcli.devices` gives the reason
    if work < TUNED_CPU_PAYS_FROM or not _can_run_generated_code():
        return NumpyBackend()
    from .cpu.backend import CpuBackend

    return CpuBackend(threads, precision == "bfloat16")


@functools.cache
def _can_run_generated_code() -> bool:
    """Return False under a policy such as systemd's `MemoryDenyWriteExecute`."""
    import llvmlite.binding

    try:
        llvmlite.binding.check_jit_execution()
    except OSError:
        _log.warning(
            "This process may not allocate executable memory, so it uses slower NumPy code"
        )
        return False
    return True


def share_of_machine(
    team: Team, device: str = "auto", threads: int | None = None, precision: str = PRECISIONS[0]
) -> Any:
    """The same options, with the cores and the cards divided among the ranks on this machine."""
    if team.local_size > 1:
        cores = get_allowed_cores()
        cores_by_rank = _on_this_machine(team, cores)
        sharing_rank_count = sum(not cores.isdisjoint(others) for others in cores_by_rank)
        # A quota holds for all the ranks together, however they are pinned.
        core_count = min(len(cores) / sharing_rank_count, read_cpu_limit() / team.local_size)
        threads = threads or max(min(int(core_count), get_default_thread_count()), 1)
    if team.size > 1 and device == "auto":
        device = "cpu"  # ranks must agree, and NCCL needs a card for each
    elif team.size > 1 and device.startswith("gpu"):
        index = int(device[4:] or team.local_rank % _count_gpus())
        device, cards = f"gpu:{index}", _on_this_machine(team, _bus_id(index))
        if any(team.gather(len(set(cards)) < len(cards))):
            raise DeviceError(
                "Two ranks would share a card, which NCCL does not allow. Start one rank for each"
                " card with `device='gpu'`, or use `device='cpu'`."
            )
    return {"device": device, "threads": threads, "precision": precision}


def _on_this_machine(team: Team, value: Any) -> list[Any]:
    """The values of its ranks."""
    return [one for host, one in team.gather((platform.node(), value)) if host == platform.node()]


def _bus_id(index: int) -> str:
    """Each rank may be shown only its own card, as gpu:0."""
    import cupy

    return str(cupy.cuda.runtime.deviceGetPCIBusId(index))


def check_device(device: str = "auto", precision: str = PRECISIONS[0]) -> None:
    """Raise now what `select_backend` would raise later, before any time is spent on reading."""
    if not re.fullmatch(r"auto|cpu|gpu(:[0-9]+)?", device):
        raise DeviceError(f"Unknown device {device!r}. Use auto, cpu, gpu or gpu:N.")
    if precision not in PRECISIONS:
        raise DeviceError(f"Unknown precision {precision!r}. Use {', '.join(PRECISIONS)}.")
    if device.startswith("gpu") and int(device[4:] or 0) >= (count := _count_gpus()):
        cards = "gpu:0" if count == 1 else f"gpu:0 to gpu:{count - 1}"
        raise DeviceError(f"There is no {device}: this machine has {cards}. See `rbmcli.devices`.")
    if device.startswith("gpu") and launched()[1] == 1:  # a rank does not know its card yet
        _gpu(int(device[4:] or 0), precision)


def get_array_device(array: Any) -> str:
    """Return "gpu:N" for a CuPy array, and "cpu" for anything else."""
    cupy = sys.modules.get("cupy")
    return f"gpu:{array.device.id}" if cupy and isinstance(array, cupy.ndarray) else "cpu"


def list_devices() -> list[DeviceStatus]:
    """Each device, and why it is or is not usable."""
    found = [DeviceStatus("cpu", True, select_backend("cpu").description)]
    try:
        names = [f"gpu:{index}" for index in range(_count_gpus())]
    except DeviceError as error:
        return [*found, DeviceStatus("gpu", False, str(error))]
    for name in names:
        try:
            use = "; auto takes it for jobs that repay starting CUDA" if name == "gpu:0" else ""
            found.append(DeviceStatus(name, True, select_backend(name).description + use))
        except DeviceError as error:
            found.append(DeviceStatus(name, False, str(error)))
    return found


class _OwnBackends(threading.local):
    """Each thread's, which are freed when it ends."""

    def __init__(self) -> None:
        self.by_card: dict[tuple[int, str], Backend] = {}


_own = _OwnBackends()


def _gpu(index: int, precision: str) -> Backend:
    _count_gpus()
    key = index, precision
    if key not in _own.by_card:
        from .cuda.backend import CudaBackend

        _own.by_card[key] = CudaBackend(*key)
    return _own.by_card[key]


def _has_driver() -> bool:
    """Asked directly, which is much quicker than importing CuPy to find that there is none."""
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


def _count_gpus() -> int:
    if importlib.util.find_spec("cupy") is None:
        raise DeviceError(
            "CuPy is not installed. Reinstall rbmcli with its cuda12 or cuda13 extra (nvidia-smi shows "
            "the CUDA version), or use `device='cpu'`."
        )
    if not _has_driver():
        raise DeviceError(
            "There is no NVIDIA driver. Install one so that nvidia-smi works, or use `device='cpu'`."
        )
    try:
        import cupy

        count = int(cupy.cuda.runtime.getDeviceCount())
    except OSError as error:
        raise DeviceError(
            f"CuPy cannot start ({error}). If that is its cache, set CUPY_CACHE_DIR to a folder that"
            " can be written."
        ) from error
    except (ImportError, RuntimeError) as error:
        cause = str(error).strip().strip("=").strip().splitlines()[0]
        if "NoDevice" not in cause:
            raise DeviceError(
                f"CUDA cannot start ({cause}). Update the driver, or use the extra that matches it: "
                "cuda12 or cuda13."
            ) from error
        count = 0
    if not count:
        raise DeviceError(
            "The driver sees no GPU. Check nvidia-smi and CUDA_VISIBLE_DEVICES, or use `device='cpu'`."
        )
    return count
