"""A stand-in for CuPy and cuBLAS, so that the real CUDA backend runs without a GPU.

Kernels are the backend's own sources, compiled with NVRTC as a check and then built for the host.
Arrays are NumPy's. It checks arithmetic, launch arguments, layout and the rules of capture. It
says nothing of speed, of races between streams, or of the real libraries' behaviour.
"""

import ctypes
import functools
import hashlib
import re
import subprocess
import sys
import tempfile
import threading
import types
from importlib.machinery import ModuleSpec
from pathlib import Path

import numpy as np

from rbmcli.backends import NumpyBackend, devices
from rbmcli.backends.cuda import cublas, sources

ARCHITECTURES = ("sm_75", "sm_120")
FREE_BYTES = 2**32
MAX_DYNAMIC_SHARED_BYTES = 46 * 1024
BUILD_DIRECTORY = Path(__file__).resolve().parents[2] / "build" / "cuda-on-host"
OPENED, HANDLES = set(), {}
"""The cards that have a context, and each live cuBLAS handle's stream."""

# A misaligned vector access stops the process, as it would fault on a GPU.
_HOST_OPTIONS = [
    "-O1",
    "-shared",
    "-fPIC",
    "-fsanitize=alignment",
    "-fsanitize-undefined-trap-on-error",
    "-xc++",
    "-",
]
_C_TYPES = {
    "int": np.int32,
    "bfloat16": np.uint16,
    "float": np.float32,
    "unsigned": np.uint32,
    "unsigned char": np.uint8,
}


class _Current(threading.local):
    stream, context = None, 0


_current, _ONE_KERNEL_AT_A_TIME = _Current(), threading.Lock()


class Stream:
    known = {}  # noqa: RUF012

    def __init__(self, non_blocking):
        self.ptr, self.captured, self.outer = id(self), None, []
        self.known[self.ptr] = self

    def __enter__(self):
        self.outer.append(_current.stream)
        _current.stream = self

    def __exit__(self, *_):
        _current.stream = self.outer.pop()

    def enqueue(self, work):
        work() if self.captured is None else self.captured.append(work)

    def synchronize(self):
        assert self.captured is None, "not permitted while capturing"

    def begin_capture(self):
        self.captured = []

    def end_capture(self):
        nodes, self.captured = self.captured, None
        return types.SimpleNamespace(launch=lambda: [_current.stream.enqueue(n) for n in nodes])


CALLER_STREAM = Stream(non_blocking=False)
"""Is current outside the backend."""


def get_current_stream():
    return _current.stream or CALLER_STREAM


class ndarray:
    """Only what the backend's contract allows: views, and explicit copies."""

    def __init__(self, host):
        self.host = host
        self.data = types.SimpleNamespace(ptr=host.ctypes.data)
        for name in ("shape", "strides", "dtype", "ndim", "size", "itemsize", "nbytes"):
            setattr(self, name, getattr(host, name))

    device = types.SimpleNamespace(id=0)
    T = property(lambda self: ndarray(self.host.T))

    def __len__(self):
        return len(self.host)

    def __getitem__(self, key):
        return self._view(self.host[key])

    def reshape(self, *shape):
        return self._view(self.host.reshape(*shape))

    def _view(self, host):
        assert not host.size or np.may_share_memory(host, self.host), "a copy outside the stream"
        return ndarray(host)

    def __array__(self, *_, **__):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def get(self):
        _current.stream.synchronize()
        return self.host.copy()

    def set(self, values):
        _current.stream.synchronize()
        assert (values.shape, values.dtype) == (self.shape, self.dtype)
        assert self.host.flags.c_contiguous
        self.host[...] = values


def copyto(target, source):
    _current.stream.synchronize()
    np.copyto(target.host, source.host)


def zeros(shape, dtype):
    get_current_stream().synchronize()
    if np.prod(shape) * np.dtype(dtype).itemsize > FREE_BYTES:
        raise OutOfMemoryError
    return ndarray(
        NumpyBackend().zeros(tuple(np.atleast_1d(shape)), dtype)
    )  # aligned, as CuPy's are


def _check_with_nvrtc(source):
    from cuda.bindings import nvrtc

    for architecture in ARCHITECTURES:
        _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernel.cu", 0, [], [])
        options = [f"-arch={architecture}".encode(), *map(str.encode, sources.COMPILER_OPTIONS)]
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
        log = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
        nvrtc.nvrtcGetProgramLog(program, log)
        nvrtc.nvrtcDestroyProgram(program)
        assert status == 0, log.decode()


def _parameters(source, name):
    listed = re.search(rf"\) {name}\((.*?)\)", source, re.DOTALL)[1]
    return [one.replace("const ", "").strip().rsplit(" ", 1)[0] for one in listed.split(",")]


@functools.cache
def _build(source, name):
    """Return the kernel as a host library. Processes share the builds, which take most of the time."""
    text = Path(__file__).with_name("device.h").read_text() + source
    kinds = enumerate(_parameters(source, name))
    loads = ", ".join(f"*({kind}*)arguments[{i}]" for i, kind in kinds)
    text += f"static void call() {{ {name}({loads}); }}\n"
    path = BUILD_DIRECTORY / f"{hashlib.sha256(text.encode()).hexdigest()}.so"
    if not path.exists():
        _check_with_nvrtc(source)
        BUILD_DIRECTORY.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=BUILD_DIRECTORY) as directory:
            built = Path(directory, "kernel.so")
            subprocess.run(["g++", *_HOST_OPTIONS, "-o", built], input=text.encode(), check=True)
            built.replace(path)
    return ctypes.CDLL(path)


class RawKernel:
    def __init__(self, code, name, options):
        self.code, self.name = code, name

    def compile(self):
        self.library = _build(self.code, self.name)
        self.parameters = _parameters(self.code, self.name)

    def __call__(self, grid, block, arguments, shared_mem):
        [blocks], [threads] = grid, block
        assert blocks > 0 and 0 < threads <= 1024
        assert 8 * len(arguments) <= 4096
        assert shared_mem <= MAX_DYNAMIC_SHARED_BYTES
        # As in a real graph, values and addresses are fixed now.
        cells = []
        for kind, value in zip(self.parameters, arguments, strict=True):
            assert value is None or value.dtype == _C_TYPES[kind.rstrip("*")]
            assert kind.endswith("*") == (value is None or isinstance(value, ndarray))
            cells.append(
                np.array(
                    [value.data.ptr if value is not None else 0] if kind[-1] == "*" else [value]
                )
            )

        def run():
            table = np.array([cell.ctypes.data for cell in cells])
            with _ONE_KERNEL_AT_A_TIME:
                is_in_bounds = self.library.launch(table.ctypes, blocks, threads, shared_mem)
            assert is_in_bounds, "the kernel wrote past its shared memory"

        _current.stream.enqueue(run)


def _cublas():
    """cuBLAS's column-major contract, from its documentation, behind real C function pointers."""
    streams = HANDLES

    def create(handle):
        number = ctypes.c_void_p.from_address(handle).value = max(streams, default=0) + 1
        streams[number] = None

    def version(_, address):
        ctypes.c_int.from_address(address).value = 13

    def matrix(address, kind, leading, rows, columns):
        dtype = np.dtype({0: np.float32, 14: np.uint16}[kind])
        assert leading >= rows
        size = dtype.itemsize
        memory = (ctypes.c_char * (size * (leading * (columns - 1) + rows))).from_address(address)
        return np.ndarray((rows, columns), dtype, memory, strides=(size, size * leading))

    def to_float32(values):
        is_bfloat16 = values.dtype == np.uint16
        return (values.astype(np.uint32) << 16).view(np.float32) if is_bfloat16 else values

    def gemm(handle, flip_a, flip_b, m, n, k, alpha, *rest):
        a = matrix(*rest[0:3], k, m).T if flip_a else matrix(*rest[0:3], m, k)
        b = matrix(*rest[3:6], n, k).T if flip_b else matrix(*rest[3:6], k, n)
        c = matrix(*rest[7:10], m, n)
        alpha, beta = (ctypes.c_float.from_address(at).value for at in (alpha, rest[6]))
        assert a.dtype == b.dtype and c.dtype == np.float32
        assert rest[10:] in ((68, -1), (77, -1))

        @np.errstate(all="ignore")
        def run():
            c[...] = alpha * (to_float32(a) @ to_float32(b)) + (beta * c if beta else 0)

        streams[handle].enqueue(run)

    functions = {
        "cublasGetProperty": version,
        "cublasCreate_v2": create,
        "cublasDestroy_v2": lambda handle: streams.pop(handle) and 0,
        "cublasSetStream_v2": lambda handle, stream: streams.update({handle: Stream.known[stream]}),
        "cublasSetWorkspace_v2": lambda *_: None,
        "cublasGemmEx": gemm,
    }
    return types.SimpleNamespace(
        **{
            name: ctypes.CFUNCTYPE(ctypes.c_int, *cublas._ARGUMENT_TYPES[name])(
                lambda *a, f=function: f(*a) or 0
            )
            for name, function in functions.items()
        }
    )


class Device:
    """As on a real machine, making a card current opens its context."""

    compute_capability = "90"
    mem_info = property(lambda _: (FREE_BYTES, FREE_BYTES))

    def __init__(self, index):
        self.index = index

    def use(self):
        _current.context = self.index + 1
        OPENED.add(self.index)


class OutOfMemoryError(MemoryError):
    pass


class CudaError(RuntimeError):
    pass


Names = types.SimpleNamespace
CUPY = Names(
    __spec__=ModuleSpec("cupy", None),
    ndarray=ndarray,
    zeros=zeros,
    empty=zeros,
    copyto=copyto,
    RawKernel=RawKernel,
    get_default_memory_pool=lambda: Names(free_bytes=lambda: 0),
    cuda=Names(
        Device=Device,
        Stream=Stream,
        get_current_stream=get_current_stream,
        compiler=Names(CompileException=CudaError),
        driver=Names(
            CUDADriverError=CudaError,
            ctxGetCurrent=lambda: _current.context,
            ctxSetCurrent=lambda context: setattr(_current, "context", context),
        ),
        memory=Names(OutOfMemoryError=OutOfMemoryError),
        runtime=Names(
            CUDARuntimeError=CudaError,
            getDeviceCount=lambda: 2,
            deviceGetPCIBusId=lambda index: f"0000:0{index}:00.0",
            runtimeGetVersion=lambda: 13000,
            getDeviceProperties=lambda index: {"name": b"stand-in"},
        ),
    ),
)
CUPYX = Names(empty_pinned=np.empty)


def install(set_item, set_attribute):
    """Make "gpu" mean the stand-in, with functions like `monkeypatch.setitem` and `setattr`."""
    set_item(sys.modules, "cupy", CUPY)
    set_item(sys.modules, "cupyx", CUPYX)
    set_attribute(cublas, "load_library", _cublas)
    set_attribute(devices, "_has_driver", lambda: True)
