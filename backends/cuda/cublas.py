"""cuBLAS through ctypes, because CuPy's own calls refuse to run during stream capture."""

import ctypes
import weakref
from ctypes import byref, c_float, c_int, c_size_t, c_void_p
from typing import Any

from ..base import Array, DeviceError, has_contiguous_rows, require_rows
from .operations import Matmul

WORKSPACE_BYTES = 32 * 2**20  # what NVIDIA advises for Hopper, the most of any GPU

# Values of the enumerations in cublas_api.h and library_types.h.
_DATA_TYPES = {"float32": 0, "uint16": 14}  # uint16 arrays hold bfloat16
_MAJOR_VERSION = 0
_DEFAULT_ALGORITHM = -1
_ALLOCATION_FAILED = 3
_COMPUTE_FLOAT32 = 68
_COMPUTE_TF32 = 77

_OPERAND = (c_void_p, c_int, c_int)  # address, type, leading dimension
_ARGUMENT_TYPES = {
    "cublasGetProperty": (c_int, c_void_p),
    "cublasCreate_v2": (c_void_p,),
    "cublasDestroy_v2": (c_void_p,),
    "cublasSetStream_v2": (c_void_p, c_void_p),
    "cublasSetWorkspace_v2": (c_void_p, c_void_p, c_size_t),
    "cublasGemmEx": (
        c_void_p,
        *[c_int] * 5,
        c_void_p,
        *_OPERAND * 2,
        c_void_p,
        *_OPERAND,
        c_int,
        c_int,
    ),
}


class OutOfMemoryError(Exception):
    """cuBLAS could not allocate device memory."""


def load_library() -> Any:
    from cuda import pathfinder

    try:
        return ctypes.CDLL(pathfinder.load_nvidia_dynamic_lib("cublas").abs_path)
    except (pathfinder.DynamicLibNotFoundError, OSError) as error:
        raise DeviceError(
            "CuPy is installed, but cuBLAS is not. Reinstall rbmcli with its cuda12 or cuda13 extra."
        ) from error


class Cublas:
    """A handle bound to one stream. Its own workspace keeps it from allocating during capture."""

    def __init__(self, stream: int, workspace: Array, cuda_version: int) -> None:
        """`cuda_version` is the major version that CuPy was built for."""
        self._library = load_library()
        self._handle = c_void_p()
        self._workspace = workspace
        for name, types in _ARGUMENT_TYPES.items():
            getattr(self._library, name).argtypes = types
        self._call("cublasGetProperty", _MAJOR_VERSION, byref(major := c_int()))
        if major.value != cuda_version:
            raise DeviceError(
                f"CuPy is for CUDA {cuda_version}, but the cuBLAS that was found first is for CUDA"
                f" {major.value}. Uninstall one of them, or use an environment with only one."
            )
        self._call("cublasCreate_v2", byref(self._handle))
        # At exit the driver may have gone already, and frees the handle itself.
        weakref.finalize(self, self._library.cublasDestroy_v2, self._handle).atexit = False
        # In this order: setting the stream resets the workspace.
        self._call("cublasSetStream_v2", self._handle, stream)
        self._call("cublasSetWorkspace_v2", self._handle, workspace.data.ptr, workspace.nbytes)

    def launch_matmul(self, matmul: Matmul) -> None:
        """cuBLAS is column-major, so it sees each matrix transposed: outᵀ = rightᵀ·leftᵀ."""
        left, right, out = matmul.left, matmul.right, matmul.out
        self._call(
            "cublasGemmEx",
            self._handle,
            *(int(not has_contiguous_rows(matrix)) for matrix in (right, left)),
            *(out.shape[1], out.shape[0], left.shape[1]),
            byref(c_float(matmul.alpha)),
            *_describe_matrix(right),
            *_describe_matrix(left),
            byref(c_float(matmul.beta)),
            *_describe_matrix(out),
            _COMPUTE_TF32 if matmul.allows_tf32 else _COMPUTE_FLOAT32,
            _DEFAULT_ALGORITHM,
        )

    def _call(self, name: str, *arguments: Any) -> None:
        status = getattr(self._library, name)(*arguments)
        if status == _ALLOCATION_FAILED:
            raise OutOfMemoryError(name)
        if status:
            raise DeviceError(
                f"{name} failed with status {status}. Check `rbmcli.devices`, or use `device='cpu'`."
            )


def _describe_matrix(matrix: Array) -> tuple[int, int, int]:
    """Return the address, the data type and the leading dimension."""
    stored = matrix if has_contiguous_rows(matrix) else matrix.T
    require_rows(stored)
    # A single row's stride is arbitrary, and cuBLAS requires at least the row's length.
    leading_dimension = max(stored.strides[0] // stored.itemsize, stored.shape[1])
    return matrix.data.ptr, _DATA_TYPES[matrix.dtype.name], leading_dimension
