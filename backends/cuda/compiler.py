"""Compiles generated kernels through CuPy, which keeps their machine code on disk."""

import functools
import logging
import time
from typing import Any

import cupy

from ..base import DeviceError
from .sources import COMPILER_OPTIONS, PRELUDE

_log = logging.getLogger(__name__)

_MAX_CACHE_LOOKUP_SECONDS = 0.1


@functools.cache
def compile_kernel(name: str, source: str, device: str) -> Any:
    """Return the kernel `name` of `source`, loaded on `device`, which must be current."""
    kernel = cupy.RawKernel(PRELUDE + source, name, options=COMPILER_OPTIONS)
    start = time.perf_counter()
    try:
        kernel.compile()
    except (cupy.cuda.compiler.CompileException, RuntimeError, OSError) as error:
        raise DeviceError(
            f"CuPy cannot compile kernels for {device}: {str(error).strip().splitlines()[0]}. Reinstall "
            "rbmcli with the cuda12 or cuda13 extra that matches the GPU and its driver."
        ) from error
    # The first call also loads the compiler, so its time says nothing about the cache.
    is_first_call = not compile_kernel.cache_info().currsize
    if not is_first_call and time.perf_counter() - start > _MAX_CACHE_LOOKUP_SECONDS:
        _announce_compilation()
    return kernel


@functools.cache
def _announce_compilation() -> None:
    _log.info("Compiling kernels for this GPU. They are cached.")
