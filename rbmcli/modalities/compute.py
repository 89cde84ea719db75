"""Checks the `Compute` options, and moves a network to the device that they choose."""

import logging
from typing import Any

from ..backends import check_device, select_backend
from ..model.network import Network
from ..options.compute import Compute
from ..options.spec import get_option_specs

_log = logging.getLogger(__name__)


def get_compute_options(options: Any) -> Any:
    """Return the validated `Compute` options among `options`, without those that are None.

    Call this before reading data, so that an invalid option fails fast. An invalid `threads` or
    `precision` raises `OptionError`. An unknown or unusable `device` raises `DeviceError`.
    """
    specs = get_option_specs(Compute)
    compute = {name: options[name] for name in specs if options.get(name) is not None}
    for name in ("threads", "precision"):
        if name in compute:
            compute[name] = specs[name].validate_value(name, compute[name])
    check_device(**{name: compute[name] for name in ("device", "precision") if name in compute})
    return compute


def move_to_device[NetworkType: Network[Any]](
    network: NetworkType, flop_count: float, compute: Compute
) -> NetworkType:
    """Return a read-only view of `network` on the backend that suits a job of this size."""
    backend = select_backend(work=flop_count, **compute)
    _log.info("Computing on %s", backend.description)
    return network.shared_with(backend)
