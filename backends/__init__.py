"""Arrays and devices. Nothing here knows about RBMs."""

from .base import Array, Backend, DeviceError, Pattern, Phase, Replay, scaled
from .cgroups import read_memory_limit
from .cores import get_default_thread_count
from .devices import (
    TUNED_CPU_PAYS_FROM,
    check_device,
    get_array_device,
    list_devices,
    select_backend,
    share_of_machine,
)
from .launchers import ALONE, join_team, launched
from .numpy_backend import NumpyBackend
from .ops import Formula, Ops, Value
from .random import Draws
from .team import Team
from .threads import in_background, parallel_map

__all__ = [
    "ALONE",
    "TUNED_CPU_PAYS_FROM",
    "Array",
    "Backend",
    "DeviceError",
    "Draws",
    "Formula",
    "NumpyBackend",
    "Ops",
    "Pattern",
    "Phase",
    "Replay",
    "Team",
    "Value",
    "check_device",
    "get_array_device",
    "get_default_thread_count",
    "in_background",
    "join_team",
    "launched",
    "list_devices",
    "parallel_map",
    "read_memory_limit",
    "scaled",
    "select_backend",
    "share_of_machine",
]
