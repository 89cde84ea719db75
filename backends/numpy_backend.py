"""The plain backend: the reference in tests, and the choice for very small jobs."""

import ctypes
import itertools
import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .base import Array, Backend, Pattern, Replay, Shape
from .ops import Formula, Ops, Value

_CACHE_LINE = 64
_TOP_K_CHUNK_SIZE = 2**17  # elements, so that a chunk's temporary arrays stay in the cache

_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "exponential": np.exp,
    "logarithm": np.log,
    "square_root": np.sqrt,
    "sine": np.sin,
    "maximum": np.maximum,
    "greater": np.greater,
    "to_float": np.asarray,
    "to_word": np.asarray,
    "or_else": lambda x, other: np.where(np.isnan(x), other, x),
}


class HostBackend(Backend):
    """The memory side of every backend whose arrays are NumPy's."""

    device = "cpu"

    def zeros(self, shape: Shape, dtype: DTypeLike | None = None) -> Array:
        kind = self.dtype if dtype is None else np.dtype(dtype)
        size = (math.prod(shape) if isinstance(shape, tuple) else shape) * kind.itemsize
        # Aligned, so that a vector load does not straddle two cache lines.
        memory = np.zeros(size + _CACHE_LINE, np.uint8)
        start = -ctypes.addressof(ctypes.c_char.from_buffer(memory.data)) % _CACHE_LINE
        return np.ndarray(shape, kind, memory, start)

    def write(self, target: Array, values: ArrayLike) -> None:
        target[...] = values

    def to_numpy(self, array: Array) -> NDArray[Any]:
        return np.array(array)

    def on_host(self, array: Array) -> NDArray[Any]:
        return np.asarray(array)

    def share(self, values: NDArray[Any]) -> Array:
        return np.ascontiguousarray(values)

    def _copy_contiguous(self, array: Array) -> Array:
        return self.array(array)

    def _top_k(self, matrix: Array, excluded: Pattern, values: Array, indices: Array) -> None:
        row_count, column_count = matrix.shape
        k = min(values.shape[1], column_count)
        chunk_height = max(_TOP_K_CHUNK_SIZE // column_count, 1)
        for first_row in range(0, row_count, chunk_height):
            rows = slice(first_row, first_row + chunk_height)
            chunk = np.fmax(matrix[rows], -np.inf)  # a copy, with -inf for NaN
            starts = excluded.starts[rows.start : rows.stop + 1]
            excluded_rows = np.arange(len(chunk)).repeat(np.diff(starts))
            chunk[excluded_rows, excluded.columns[starts[0] : starts[-1]]] = -np.inf
            flat_indices = _find_largest(chunk, k)
            order = np.argsort(-chunk.take(flat_indices), axis=1, kind="stable")
            flat_indices = np.take_along_axis(flat_indices, order, 1)
            values[rows, :k] = chunk.take(flat_indices)
            indices[rows, :k] = flat_indices % column_count
        values[:, k:] = -np.inf
        indices[values == -np.inf] = 0


def _find_largest(matrix: NDArray[Any], k: int) -> NDArray[Any]:
    """Return the flat indices of each row's `k` largest values, ascending, with shape (rows, k).

    Ties go to the lower columns. Those that `argpartition` selects depend on the processor, so only
    the k-th largest value is taken from a partition.
    """
    row_count, column_count = matrix.shape
    thresholds = np.partition(matrix, -k)[:, -k, None]
    selected = np.flatnonzero(matrix >= thresholds)
    if len(selected) > row_count * k:
        greater = np.flatnonzero(matrix > thresholds)
        ties = np.flatnonzero(matrix == thresholds)
        # Each row is completed to k values with its first ties.
        needed_counts = k - np.bincount(greater // column_count, minlength=row_count)
        tie_starts = ties.searchsorted(np.arange(row_count) * column_count)
        offsets = np.arange(k)
        first_ties = ties[(tie_starts[:, None] + offsets)[offsets < needed_counts[:, None]]]
        selected = np.sort(np.concatenate([greater, first_ties]))
    return selected.reshape(row_count, k)


class _NumpyOps(Ops):
    def __init__(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        self._shape = shape
        self._dtype = dtype

    @cached_property
    def row(self) -> Value:
        return np.indices(self._shape, np.uint32, sparse=True)[0] if self._shape[1:] else 0

    @cached_property
    def column(self) -> Value:
        return np.arange(self._shape[-1], dtype=np.uint32)

    def call(self, function: str, *operands: Value) -> Value:
        dtype = np.uint32 if function == "to_word" else self._dtype
        return np.asarray(_FUNCTIONS[function](*operands), dtype)


class NumpyBackend(HostBackend):
    """Evaluates every primitive and formula as it stands, in float32 or float64."""

    description = "cpu (NumPy)"
    overhead = 1e8

    def __init__(self, dtype: DTypeLike = np.float32) -> None:
        self.dtype = np.dtype(dtype)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, NumpyBackend) and other.dtype == self.dtype

    def __hash__(self) -> int:
        return hash(self.dtype)

    def take_rows(
        self, source: Array, index: Array, out: Array, start: Array | None = None
    ) -> None:
        first = 0 if start is None else int(start[0])
        out[...] = source[index[first : first + len(out)]]

    def take_columns(self, matrix: Array, index: Array, out: Array) -> None:
        out[...] = np.take_along_axis(matrix, index.astype(np.intp), 1)

    @np.errstate(all="ignore")
    def sparse_mult(
        self, pattern: Pattern, values: Array, b: Array, out: Array, beta: float = 0.0
    ) -> None:
        from scipy.sparse import csr_array

        a = csr_array((values[pattern.places], pattern.columns, pattern.starts), (len(out), len(b)))
        out[...] = a @ b + (beta * out if beta else 0)

    def sampled_mult(self, pattern: Pattern, a: Array, b: Array, values: Array) -> None:
        left = a.repeat(np.diff(pattern.starts), 0)
        values[pattern.places] = np.einsum("ij,ij->i", left, b[pattern.columns])

    @np.errstate(all="ignore")
    def _softmax(self, x: Array, sizes: tuple[int, ...], *arrays: Array | None) -> None:
        (out, log_sums, uniforms, chosen), left, first = arrays, 0, 0
        for size, alike in itertools.groupby(sizes):
            count = len(list(alike))
            columns, numbers = slice(left, left + count * size), slice(first, first + count)
            left, first, shape = columns.stop, numbers.stop, (len(x), count * size)
            groups = x[:, columns].reshape(len(x), count, size)
            peaks = groups.max(2, keepdims=True)
            terms = np.exp(groups - peaks)
            sums = terms.sum(2, keepdims=True)
            if out is not None:
                out[:, columns] = (terms / sums).reshape(shape)
            if log_sums is not None:
                log_sums[:, numbers] = (peaks + np.log(sums))[..., 0]
            if chosen is not None and uniforms is not None:
                passed = terms[..., :-1].cumsum(2) <= uniforms[:, numbers, None] * sums
                picks = passed.sum(2, keepdims=True)
                chosen[:, columns] = (picks == np.arange(size)).reshape(shape)

    def capture(self, step: Callable[[], None]) -> Replay:
        def replay(times: int) -> None:
            for _ in range(times):
                step()

        return replay

    @np.errstate(all="ignore")
    def _mult(
        self, a: Array, b: Array, out: Array, alpha: float, beta: float, coarse: bool
    ) -> None:
        if beta == 0:
            np.matmul(a, b, out=out)
            if alpha != 1:
                out *= alpha
        else:
            if beta != 1:
                out *= beta
            out += (alpha * a) @ b

    def _sum_rows(
        self, matrix: Array, weights: Array | None, out: Array, alpha: float, beta: float
    ) -> None:
        if weights is None:
            weights = np.ones(len(matrix), self.dtype)
        self._mult(weights, matrix, out, alpha, beta, False)

    # Like a kernel, a formula may overflow: exp saturates and random words wrap around.
    @np.errstate(all="ignore")
    def _evaluate(
        self, formula: Formula, arguments: tuple[Any, ...], outputs: tuple[Array, ...]
    ) -> None:
        results = formula(_NumpyOps(outputs[0].shape, self.dtype), *arguments)
        # An operand returned untouched may be overwritten by an earlier output.
        results = [np.array(r) for r in results] if isinstance(results, tuple) else [results]
        for output, result in zip(outputs, results, strict=True):
            output[...] = result
