"""One GPU's streams and cuBLAS handle, and the launching of scheduled operations on them."""

import contextlib
import copy
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import cupy
import numpy as np

from ..base import DeviceError
from ..cores import get_default_thread_count
from ..threads import parallel_map
from .compiler import compile_kernel
from .cublas import WORKSPACE_BYTES, Cublas, OutOfMemoryError
from .mixed_precision import drop_repeated_conversions
from .operations import Matmul, Operation
from .scheduling import schedule_operations
from .sources import THREAD_COUNT, Kernel, generate_kernel

_MAX_OPERATIONS_PER_GRAPH = 400
_MAX_STEPS_PER_GRAPH = 20


class CudaContext:
    def __init__(self, index: int) -> None:
        self.name = f"gpu:{index}"
        self.device = cupy.cuda.Device(index)
        self._loaded_sources: set[str] = set()
        with self.activate():
            self.compute_capability = int(self.device.compute_capability)
            self.model_name = cupy.cuda.runtime.getDeviceProperties(index)["name"].decode()
            self.stream = cupy.cuda.Stream(non_blocking=True)
            self.copy_stream = cupy.cuda.Stream(non_blocking=True)
        with self.activate(self.stream):
            workspace = cupy.empty(WORKSPACE_BYTES, np.uint8)
            cuda_version = cupy.cuda.runtime.runtimeGetVersion() // 1000
            self._cublas = Cublas(self.stream.ptr, workspace, cuda_version)

    def run_operations(self, operations: Sequence[Operation | Matmul]) -> None:
        with self.activate(self.stream):
            for launch in self._prepare_launches(operations):
                launch()

    def capture_graph(self, operations: Sequence[Operation | Matmul]) -> tuple[Any, int]:
        """Return a CUDA graph of the operations, and its number of launches."""
        with self.activate(self.stream):
            launches = self._prepare_launches(operations)
            self.stream.begin_capture()
            try:
                for launch in launches:
                    launch()
            finally:
                graph = self.stream.end_capture()
        return graph, len(launches)

    @contextlib.contextmanager
    def activate(self, stream: Any = None) -> Iterator[None]:
        """Make the GPU and `stream` current, and restore the caller's afterward.

        `with self.device` would return to GPU 0, and so create a context there.
        """
        driver = cupy.cuda.driver
        memory_errors = cupy.cuda.memory.OutOfMemoryError, OutOfMemoryError
        try:
            previous_context = driver.ctxGetCurrent()
            self.device.use()
            try:
                with stream or contextlib.nullcontext():
                    yield
            finally:
                if previous_context:
                    driver.ctxSetCurrent(previous_context)
        except (
            *memory_errors,
            cupy.cuda.runtime.CUDARuntimeError,
            driver.CUDADriverError,
        ) as error:
            if isinstance(error, memory_errors) or "out of memory" in str(error):
                raise DeviceError(
                    f"{self.name} is out of memory. Use a smaller batch or fewer units, stop other "
                    "programs on the GPU, or use `device='cpu'`."
                ) from error
            raise DeviceError(
                f"{self.name} failed: {error}. Check nvidia-smi, or use `device='cpu'`."
            ) from error

    def _prepare_launches(
        self, operations: Sequence[Operation | Matmul]
    ) -> list[Callable[[], None]]:
        launches = [
            launch if isinstance(launch, Matmul) else generate_kernel(launch)
            for launch in schedule_operations(drop_repeated_conversions(operations))
        ]
        kernels = {launch.source: launch for launch in launches if isinstance(launch, Kernel)}
        new_kernels = [kernels[source] for source in kernels.keys() - self._loaded_sources]
        if len(new_kernels) > 1:
            parallel_map(self._compile_kernel, new_kernels, get_default_thread_count())
        self._loaded_sources.update(kernels)
        return [self._bind_launch(launch) for launch in launches]

    def _compile_kernel(self, kernel: Kernel) -> None:
        with self.activate():
            compile_kernel(kernel.name, kernel.source, self.name)

    def _bind_launch(self, launch: Kernel | Matmul) -> Callable[[], None]:
        if isinstance(launch, Matmul):
            return functools.partial(self._cublas.launch_matmul, launch)
        return functools.partial(
            compile_kernel(launch.name, launch.source, self.name),
            (launch.block_count,),
            (THREAD_COUNT,),
            launch.arguments,
            shared_mem=launch.shared_bytes,
        )


class GraphReplay:
    """Replays a step as CUDA graphs. Several steps share a graph, and so a launch from Python."""

    def __init__(self, context: CudaContext, operations: list[Operation | Matmul]) -> None:
        self._context = context
        self._operations = operations
        """A graph holds only addresses, so these keep its arrays alive."""
        step_limit = _MAX_OPERATIONS_PER_GRAPH // max(len(operations), 1)
        self._steps_per_graph = max(min(step_limit, _MAX_STEPS_PER_GRAPH), 1)
        graph, self.launch_count = context.capture_graph(operations)
        self._graphs = {1: graph}

    def __call__(self, step_count: int) -> None:
        graph_count, remainder = divmod(step_count, self._steps_per_graph)
        if graph_count and self._steps_per_graph not in self._graphs:
            # The scheduler tells operations apart by identity, so each step needs its own copies.
            copies = [
                copy.copy(one) for _ in range(self._steps_per_graph) for one in self._operations
            ]
            self._graphs[self._steps_per_graph], _ = self._context.capture_graph(copies)
        with self._context.activate(self._context.stream):
            for _ in range(graph_count):
                self._graphs[self._steps_per_graph].launch()
            for _ in range(remainder):
                self._graphs[1].launch()
