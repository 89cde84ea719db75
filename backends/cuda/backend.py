"""The primitives on an NVIDIA GPU. Each becomes operations, which run now or join a captured step."""

from collections.abc import Callable, Sequence
from typing import Any

import cupy
import cupyx
import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ..base import Array, DeviceError, Pattern, Phase, Replay, Shape, require_rows, scaled
from ..ops import Formula, Ops, Value
from ..recording import LaunchingBackend
from ..team import Team
from ..trace import Tracer
from . import sources
from .context import CudaContext, GraphReplay
from .formulas import FastTracer, make_formula_operation
from .mixed_precision import PaddedBuffers
from .operations import BlockOperation, ElementwiseOperation, Matmul, Operation, TileOperation
from .views import get_matrix_shape, get_row_stride

_MIN_BFLOAT16_CAPABILITY = 80  # TF32 has the same
_SUMMED_BAND_HEIGHT = 2048  # a taller sum takes two passes, so that more blocks share it
_MAX_STACKED_ELEMENTS = 2**22  # with more, copying float32 phases costs more than a launch
_MAX_CATEGORIES_PER_THREAD = 24


class CudaBackend(LaunchingBackend[Operation | Matmul]):
    """For one thread at a time, except for `prefetch`."""

    speed = 2e13
    overhead = 5e8

    def __init__(self, index: int, precision: str) -> None:
        super().__init__()
        self._context = context = CudaContext(index)
        if context.compute_capability < _MIN_BFLOAT16_CAPABILITY:
            precision = "float32"
        self.bfloat16 = precision == "bfloat16"
        self._allows_tf32 = precision == "tf32"
        self._step_buffers: PaddedBuffers | None = None
        self.device = context.name
        self.description = f"{self.device} ({context.model_name}, {precision})"
        self._zero = self.zeros(1, np.uint32)
        # A GPU that cannot compile must fail now, and cuBLAS must initialize outside a capture.
        square = self.zeros((8, 8))
        self.copy(1.0, square)
        self.to_numpy(self.mult(square, square))

    # Memory

    def zeros(self, shape: Shape, dtype: DTypeLike | None = None) -> Array:
        self._forbid_in_capture("allocate")
        return self._allocate_zeros(shape, self.dtype if dtype is None else dtype)

    def _allocate_zeros(self, shape: Shape, dtype: DTypeLike) -> Array:
        with self._context.activate(self._context.stream):
            return cupy.zeros(shape, dtype)

    def write(self, target: Array, values: ArrayLike) -> None:
        self._forbid_in_capture("write from the host")
        with self._context.activate(self._context.stream):
            if isinstance(values, cupy.ndarray):
                cupy.copyto(target, values)
            else:
                target.set(np.ascontiguousarray(values, target.dtype).reshape(target.shape))
            self._context.stream.synchronize()  # the source may be freed as soon as this returns

    def to_numpy(self, array: Array) -> NDArray[Any]:
        self._forbid_in_capture("read to the host")
        with self._context.activate(self._context.stream):
            return np.asarray(array.get())

    def share(self, values: NDArray[Any]) -> Array:
        return self.array(values, values.dtype)

    def allocate_result(self, shape: tuple[int, ...]) -> Array:
        # In the caller's stream, because CuPy reuses freed memory in the order of that stream.
        with self._context.activate():
            result = cupy.empty(shape, self.dtype)
        self.wait_for_caller()
        return result

    def wait_for_caller(self) -> None:
        with self._context.activate():
            cupy.cuda.get_current_stream().synchronize()

    def prefetch(self, values: NDArray[Any]) -> Array:
        with self._context.activate(self._context.copy_stream):
            pinned = cupyx.empty_pinned(values.shape, values.dtype)
            pinned[...] = values
            copy = cupy.empty(values.shape, values.dtype)
            copy.set(pinned)
            self._context.copy_stream.synchronize()
        return copy

    def has_room(self, size: int) -> bool:
        with self._context.activate():
            free_bytes = self._context.device.mem_info[0]
            free_bytes += cupy.get_default_memory_pool().free_bytes()
        return bool(size < free_bytes / 2)

    def all_reducer(self, team: Team) -> Callable[[Array], None]:
        """Return a function that sums an array in place over the ranks' GPUs, in this stream."""
        from cupy.cuda import nccl

        if not nccl.available:
            raise DeviceError(
                "Several GPUs need NCCL. Install nvidia-nccl-cu12 or nvidia-nccl-cu13."
            )
        with self._context.activate():
            unique_id = team.from_leader(nccl.get_unique_id)
            communicator = nccl.NcclCommunicator(team.size, unique_id, team.rank)

        def reduce(array: Array) -> None:
            address = array.data.ptr
            stream = self._context.stream.ptr
            with self._context.activate():
                communicator.allReduce(
                    address, address, array.size, nccl.NCCL_FLOAT32, nccl.NCCL_SUM, stream
                )

        return reduce

    # Launching

    def capture(self, step: Callable[[], None]) -> Replay:
        self._step_buffers = PaddedBuffers(self._allocate_zeros)
        try:
            return super().capture(step)
        finally:
            self._step_buffers = None

    def _run(self, launches: list[Operation | Matmul]) -> None:
        self._context.run_operations(launches)

    def _replay_of(self, launches: list[Operation | Matmul]) -> Replay:
        return GraphReplay(self._context, launches)

    def _submit_elementwise(self, operation: ElementwiseOperation) -> None:
        if all(operation.layout):
            self._submit(operation)

    # Dense matmuls

    def _mult(
        self, a: Array, b: Array, out: Array, alpha: float, beta: float, coarse: bool
    ) -> None:
        require_rows(out)
        if not (coarse and self.bfloat16):
            return self._submit(Matmul(a, b, out, alpha, beta, self._allows_tf32))
        buffers = self._step_buffers or PaddedBuffers(self._allocate_zeros)
        left_conversion, left = buffers.convert_operand(a)
        right_conversion, right = buffers.convert_operand(b)
        matmul = Matmul(left, right, buffers.get_result_buffer(out))
        self._submit(left_conversion, right_conversion, matmul)
        self._unpad_result(matmul.out, out, alpha, beta)

    def sum_products(self, phases: Sequence[Phase], out: Array, coarse: bool = False) -> None:
        """Stacked, the phases are one matmul. Copying them fuses with what computed them."""
        nonempty = [phase for phase in phases if len(phase[0])]
        row_count = sum(len(x) for x, _, _ in nonempty)
        if nonempty and coarse and self.bfloat16:
            buffers = self._step_buffers or PaddedBuffers(self._allocate_zeros)
            conversions, left, right = buffers.stack_phases(nonempty)
            matmul = Matmul(left.T, right, buffers.get_result_buffer(out))
            self._submit(*conversions, matmul)
            self._unpad_result(matmul.out, out, alpha=1.0, beta=0.0)
        elif 0 < row_count * sum(out.shape) <= _MAX_STACKED_ELEMENTS:
            left = self.scratch((row_count, out.shape[0]))
            right = self.scratch((row_count, out.shape[1]))
            first_row = 0
            for x, y, weight in nonempty:
                rows = slice(first_row, first_row + len(x))
                self.copy(x, left[rows])
                self.fuse(scaled)(y, weight, out=right[rows])
                first_row = rows.stop
            self.mult(left.T, right, out)
        else:
            super().sum_products(phases, out, coarse)

    def _unpad_result(self, padded: Array, out: Array, alpha: float, beta: float) -> None:
        product = padded[: out.shape[0], : out.shape[1]]
        self.fuse(_add_product)(product, alpha, out if beta else None, beta, out=out)

    # Elementwise primitives

    def _evaluate(
        self, formula: Formula, arguments: tuple[Any, ...], outputs: tuple[Array, ...]
    ) -> None:
        tracer_type = FastTracer if self.bfloat16 else Tracer
        self._submit_elementwise(make_formula_operation(formula, arguments, outputs, tracer_type))

    def take_rows(
        self, source: Array, index: Array, out: Array, start: Array | None = None
    ) -> None:
        parameters = *_describe_rows(source), index, self._zero if start is None else start
        self._gather("take_rows", parameters, out)

    def take_columns(self, matrix: Array, index: Array, out: Array) -> None:
        require_rows(index)
        self._gather("take_columns", _describe_rows(matrix), out, inputs=(index,))

    def _copy_contiguous(self, array: Array) -> Array:
        out = self.zeros(array.shape)
        self._gather("copy_strided", (array, *(0, *_get_strides(array))[-2:]), out)
        return out

    def _gather(
        self, name: str, parameters: tuple[Any, ...], out: Array, inputs: tuple[Array, ...] = ()
    ) -> None:
        require_rows(out)
        layout = get_matrix_shape(out)
        self._submit_elementwise(
            ElementwiseOperation(
                name=name, layout=layout, parameters=parameters, inputs=inputs, outputs=(out,)
            )
        )

    def _softmax(self, x: Array, sizes: tuple[int, ...], *arrays: Array | None) -> None:
        require_rows(x, *(array for array in arrays if array is not None))
        probabilities, log_sums, uniforms, samples = arrays
        decoded = {"read_probability": probabilities, "read_sample": samples}
        outputs = {decoder: array for decoder, array in decoded.items() if array is not None}
        chunk_count = -(-max(sizes) // _MAX_CATEGORIES_PER_THREAD)
        threads_per_group = min(1 << (chunk_count - 1).bit_length(), sources.WARP_SIZE)
        tile_width = sources.count_vectors(x.shape[1]) * sources.VECTOR_WIDTH
        is_wide = tile_width > sources.MAX_SHARED_TILE_WIDTH
        groups = self._bounds(sizes), len(sizes), threads_per_group
        self._submit_elementwise(
            TileOperation(
                name="softmax",
                layout=x.shape,
                parameters=(*groups, *_describe_rows(log_sums), *_describe_rows(uniforms)),
                written_parameters=() if log_sums is None else (log_sums,),
                inputs=(x,),
                outputs=tuple(outputs.values()),
                decoders=tuple(outputs),
                global_tile=self.scratch((len(x), tile_width)) if is_wide else None,
            )
        )

    # Reductions and sparse matmuls

    def _sum_rows(
        self, matrix: Array, weights: Array | None, out: Array, alpha: float, beta: float
    ) -> None:
        require_rows(*([out] if weights is None else [out, weights]))
        band_count = -(-len(matrix) // _SUMMED_BAND_HEIGHT)
        if band_count > 1:
            band_sums = self.scratch((band_count, len(out)))
            self._sum_bands(matrix, weights, band_sums, alpha=1.0, beta=0.0)
            self._sum_rows(band_sums, None, out, alpha, beta)
        else:
            self._sum_bands(matrix, weights, out, alpha, beta)

    def _sum_bands(
        self, matrix: Array, weights: Array | None, out: Array, alpha: float, beta: float
    ) -> None:
        band_count, column_count = get_matrix_shape(out)
        strides = _get_strides(matrix)
        source = *matrix.shape, matrix, *strides, weights
        self._submit_blocks(
            name="sum_rows",
            parameters=(_SUMMED_BAND_HEIGHT, *source, out, alpha, beta),
            out=out,
            block_count=band_count * -(-column_count // sources.SUMMED_COLUMN_COUNT),
            layout=("sum_rows", band_count, column_count, strides[1] == 1),
        )

    def _top_k(self, matrix: Array, excluded: Pattern, values: Array, indices: Array) -> None:
        row_count, k = values.shape
        if not row_count:
            return
        remaining = self.scratch(matrix.shape)
        inputs = *_describe_rows(matrix), excluded.starts, excluded.columns
        outputs = remaining, values, indices
        self._submit(
            BlockOperation(
                name="top_k",
                layout=None,
                parameters=(matrix.shape[1], k, -np.inf, *inputs, *outputs),
                written_parameters=outputs,
                block_count=row_count,
            )
        )

    def sparse_mult(
        self, pattern: Pattern, values: Array, b: Array, out: Array, beta: float = 0.0
    ) -> None:
        matrices = *_describe_rows(b), *_describe_rows(out)
        parameters = *out.shape, *pattern, values, *matrices, float(beta)
        self._submit_blocks("sparse_mult", parameters, out, -(-out.size // sources.THREAD_COUNT))

    def sampled_mult(self, pattern: Pattern, a: Array, b: Array, values: Array) -> None:
        parameters = *a.shape, *pattern, values, *_describe_rows(a), *_describe_rows(b)
        block_count = -(-len(a) * sources.WARP_SIZE // sources.THREAD_COUNT)
        self._submit_blocks("sampled_mult", parameters, values, block_count)

    def _submit_blocks(
        self,
        name: str,
        parameters: tuple[Any, ...],
        out: Array,
        block_count: int,
        layout: tuple[Any, ...] | None = None,
    ) -> None:
        """Without a `layout`, the operation fuses with no other."""
        if block_count:
            self._submit(
                BlockOperation(
                    name=name,
                    layout=layout,
                    parameters=parameters,
                    written_parameters=(out,),
                    block_count=block_count,
                )
            )


def _add_product(ops: Ops, product: Value, alpha: Value, previous: Value, beta: Value) -> Value:
    return alpha * product if previous is None else alpha * product + beta * previous


def _describe_rows(matrix: Array | None) -> tuple[Array | None, int]:
    """Return the matrix and its row stride, as the functions in kernels.cu take them."""
    if matrix is None:
        return None, 0
    require_rows(matrix)
    return matrix, get_row_stride(matrix)


def _get_strides(array: Array) -> list[int]:
    return [stride // array.itemsize for stride in array.strides]
