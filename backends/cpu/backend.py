"""Splits each primitive into tasks for the kernels."""

import functools
from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ..base import Array, DeviceError, Pattern, Replay, Shape, has_contiguous_rows, require_rows
from ..cores import get_default_thread_count
from ..numpy_backend import HostBackend
from ..ops import Formula
from ..recording import LaunchingBackend
from ..trace import PhiloxTracer, Trace, Tracer, analyse, check_outputs, trace
from .cache import load_kernel
from .layout import LANES, LARGEST_GROUP, PANEL
from .matmul import plan_matmul
from .program import Launch, Program
from .reuse import reuse_packed_operands
from .tasks import (
    ELEMENTS_PER_TASK,
    EMPTY_MATRIX,
    MIN_SHARDED_ROWS,
    MULTIPLIES_PER_ELEMENT,
    MULTIPLIES_PER_TASK,
    ceil_divide,
    describe_matrix,
    round_up,
)

_TASKS_PER_THREAD = 4

_ONE, _ZERO = np.ones(1, np.float32), np.zeros(1, np.uint32)


class CpuBackend(LaunchingBackend[Launch], HostBackend):
    """Threads, vector instructions, fused formulas, and matmuls that exploit zeros and bits.

    Each output element is computed by one task in a fixed order, so results do not depend on the
    number of threads.
    """

    def __init__(self, threads: int | None = None, is_reduced_precision: bool = False) -> None:
        super().__init__()
        self.is_reduced_precision = is_reduced_precision
        self._tracer_type = PhiloxTracer if is_reduced_precision else Tracer
        self.threads = threads or get_default_thread_count()
        plural = "s" if self.threads > 1 else ""
        self.description = f"cpu ({self.threads} thread{plural}, {32 * LANES}-bit vectors)"

    def zeros(self, shape: Shape, dtype: DTypeLike | None = None) -> Array:
        self._forbid_in_capture("allocate")
        return super().zeros(shape, dtype)

    def write(self, target: Array, values: ArrayLike) -> None:
        self._forbid_in_capture("write from the host")
        super().write(target, values)

    def to_numpy(self, array: Array) -> NDArray[Any]:
        self._forbid_in_capture("read to the host")
        return super().to_numpy(array)

    def on_host(self, array: Array) -> NDArray[Any]:
        self._forbid_in_capture("read to the host")
        return super().on_host(array)

    def _run(self, launches: list[Launch]) -> None:
        Program(launches, self.threads)(1)

    def _replay_of(self, launches: list[Launch]) -> Replay:
        setup_launches, step_launches = reuse_packed_operands(launches)
        if not setup_launches:
            return Program(step_launches, self.threads)
        before, step = Program(setup_launches, self.threads), Program(step_launches, self.threads)

        def replay(times: int) -> None:
            before(1)
            step(times)

        return replay

    def take_rows(
        self, source: Array, index: Array, out: Array, start: Array | None = None
    ) -> None:
        if source.shape[1] != out.shape[1] or len(index) < len(out):
            raise ValueError(f"cannot take shape {out.shape} from shape {source.shape}")
        require_rows(source, out)
        is_bytes = source.dtype == np.uint8
        kernel = load_kernel("rows", "take_rows", is_bytes)
        rows = describe_matrix(source, np.uint8 if is_bytes else np.float32)
        self._submit_by_rows(kernel, (*rows, index, _ZERO if start is None else start), out)

    def take_columns(self, matrix: Array, index: Array, out: Array) -> None:
        require_rows(matrix, index, out)
        inputs = *describe_matrix(matrix), *describe_matrix(index)
        self._submit_by_rows(load_kernel("rows", "take_columns"), inputs, out)

    def sparse_mult(
        self, pattern: Pattern, values: Array, b: Array, out: Array, beta: float = 0.0
    ) -> None:
        self._submit_by_pattern("sparse_mult", pattern, values, out, b, out, float(beta))

    def sampled_mult(self, pattern: Pattern, a: Array, b: Array, values: Array) -> None:
        self._submit_by_pattern("sampled_mult", pattern, values, a, b, values)

    def _submit_by_pattern(
        self, name: str, pattern: Pattern, values: Array, a: Array, b: Array, out: Array, *rest: Any
    ) -> None:
        """`a` has a row for each of the pattern's. Rows differ in length, so there are many tasks."""
        require_rows(a, b)
        work = len(pattern.columns) * b.shape[1] * MULTIPLIES_PER_ELEMENT
        shard_size = max(
            ceil_divide(len(a), min(work // MULTIPLIES_PER_TASK + 1, 16 * self.threads)), 1
        )
        job = *pattern, values, *describe_matrix(a), *describe_matrix(b), *rest, shard_size
        kernel = load_kernel("sparse", name, min(round_up(b.shape[1], 2 * LANES), PANEL))
        self._submit(Launch(kernel, ceil_divide(len(a), shard_size), job, work, (out,)))

    def _softmax(self, x: Array, sizes: tuple[int, ...], *arrays: Array | None) -> None:
        require_rows(x, *(array for array in arrays if array is not None))
        _check_group(max(sizes))
        others = (
            field
            for array in arrays
            for field in describe_matrix(EMPTY_MATRIX if array is None else array)
        )
        inputs = self._bounds(sizes), len(sizes), *others
        output_flags = (arrays[n] is not None for n in (0, 1, 3))
        self._submit_by_rows(
            load_kernel("groups", "softmax", *output_flags),
            inputs,
            x,
            *(one for one in arrays if one is not None),
        )

    def _submit_by_rows(
        self, kernel: int, inputs: tuple[Any, ...], out: Array, *also_written: Array
    ) -> None:
        shard_size = round_up(self._get_shard_size(len(out), out.size // ELEMENTS_PER_TASK), LANES)
        job = (*inputs, *describe_matrix(out), shard_size)
        work = out.size * MULTIPLIES_PER_ELEMENT
        self._submit(
            Launch(kernel, ceil_divide(len(out), shard_size), job, work, (out, *also_written))
        )

    def _mult(
        self, a: Array, b: Array, out: Array, alpha: float, beta: float, coarse: bool
    ) -> None:
        require_rows(out, *(x if has_contiguous_rows(x) else x.T for x in (a, b)))
        may_quantize = coarse and self.is_reduced_precision
        self._submit(*plan_matmul(a, b, out, alpha, beta, may_quantize, self.threads))

    def _sum_rows(
        self, matrix: Array, weights: Array | None, out: Array, alpha: float, beta: float
    ) -> None:
        by_rows = has_contiguous_rows(matrix)
        vectors = [out] if weights is None else [out, weights]
        require_rows(matrix if by_rows else matrix.T, *vectors)
        kernel = load_kernel("rows", "sum_rows" if by_rows else "sum_transposed_rows")
        shard_size = round_up(
            self._get_shard_size(len(out), matrix.size // (4 * ELEMENTS_PER_TASK)), PANEL
        )
        weighting = (_ONE, 0) if weights is None else (weights, 1)
        job = (*describe_matrix(matrix), *weighting, out, alpha, beta, shard_size)
        self._submit(
            Launch(kernel, ceil_divide(len(out), shard_size), job, 3 * matrix.size, (out,))
        )

    def _evaluate(
        self, formula: Formula, arguments: tuple[Any, ...], outputs: tuple[Array, ...]
    ) -> None:
        signature, values, rows, columns = analyse(arguments, outputs)
        traced, kernel = _load_formula_kernel(
            formula, signature, self._tracer_type, columns <= LANES
        )
        check_outputs(traced, outputs)
        if not rows * columns:
            return
        tasks = rows * columns // ELEMENTS_PER_TASK
        is_wide = rows < MIN_SHARDED_ROWS and columns > max(rows, 2 * PANEL)
        across = min(tasks, self.threads if rows > 1 else tasks) if is_wide else 1
        width = round_up(self._get_shard_size(columns, across), PANEL)
        down = min(tasks, self.threads * _TASKS_PER_THREAD) // ceil_divide(columns, width)
        height = self._get_shard_size(rows, down)
        job = rows, columns, height, width, *(field for pair in values for field in pair)
        work = rows * columns * MULTIPLIES_PER_ELEMENT
        self._submit(
            Launch(
                kernel, ceil_divide(rows, height) * ceil_divide(columns, width), job, work, outputs
            )
        )

    def _get_shard_size(self, size: int, task_count: int) -> int:
        """Return how much of `size` one task takes."""
        max_task_count = self.threads * _TASKS_PER_THREAD if self.threads > 1 else 1
        return max(ceil_divide(size, min(max(task_count, 1), max_task_count)), 1)


@functools.lru_cache(maxsize=1024)
def _load_formula_kernel(
    formula: Formula, signature: tuple[Hashable, ...], tracer_type: type[Tracer], is_narrow: bool
) -> tuple[Trace, int]:
    traced = trace(formula, signature, tracer_type)
    return traced, load_kernel("formulas", "formula", traced, is_narrow)


def _check_group(size: int) -> None:
    if size > LARGEST_GROUP:
        raise DeviceError(
            f"A softmax takes up to {LARGEST_GROUP:,} categories, not {size:,}. Use fewer."
        )
