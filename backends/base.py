"""The interface that every backend offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .ops import Formula, Ops
from .random import Draws

Array = Any
"""An array in a backend's memory. Slice, reshape and transpose it; leave the rest to the backend."""

Shape = int | tuple[int, ...]
Sizes = int | tuple[int, ...]
"""That of every group of columns, or of each in turn."""
Phase = tuple[Array, Array, float]
"""Two matrices with as many rows, and the weight of each row."""
Replay = Callable[[int], None]
"""Runs a captured step the given number of times."""


class Pattern(NamedTuple):
    """Where a sparse matrix has entries, row by row. All three are uint32."""

    starts: Array
    """Each row's first entry, and then their number."""
    columns: Array
    places: Array
    """Where each entry's value lies in a vector, which a matrix and its transpose can so share."""


class DeviceError(RuntimeError):
    """A device cannot be used. The message gives the cause and the remedy."""


class Backend(ABC):
    """Arrays on one device, and the primitives that work on them.

    `mult`, `add_row`, `sigmoid`, `uniform` and `gt` mean what they do in Apache SINGA's tensor
    API. Each returns a new array, or fills and returns `out`.
    """

    device: str
    """"cpu" or "gpu:N"."""
    description: str
    speed = 1e11
    """Floating-point operations in a second, very roughly: for pacing progress reports."""
    overhead = 2e6
    """What a step costs however small it is, in operations."""
    dtype: np.dtype[Any] = np.dtype(np.float32)

    # Memory

    @abstractmethod
    def zeros(self, shape: Shape, dtype: DTypeLike | None = None) -> Array:
        """A new array of zeros: floats, unless `dtype` is uint8 or uint32."""

    @abstractmethod
    def write(self, target: Array, values: ArrayLike) -> None:
        """Copy host values, or an array on this device, into a contiguous array."""

    @abstractmethod
    def to_numpy(self, array: Array) -> NDArray[Any]:
        """A copy in host memory."""

    def on_host(self, array: Array) -> NDArray[Any]:
        """Like `to_numpy`, except that a CPU gives the array itself."""
        return self.to_numpy(array)

    def array(self, values: ArrayLike, dtype: DTypeLike | None = None) -> Array:
        """A copy of host values in this backend's memory."""
        target = self.zeros(np.shape(values), dtype)
        self.write(target, values)
        return target

    @abstractmethod
    def share(self, values: NDArray[Any]) -> Array:
        """Host values for reading only. They keep their type, and a CPU does not copy them."""

    def allocate_result(self, shape: tuple[int, ...]) -> Array:
        """Return an uninitialized array for the library's caller to keep. Fill it with `write`."""
        return np.empty(shape, self.dtype)

    def wait_for_caller(self) -> None:  # noqa: B027
        """Wait for the work that the library's caller has queued, before `write` reads its arrays."""

    def prefetch(self, values: NDArray[Any]) -> Array:
        """Like `share`, for another thread to call while steps run. Only `write` may read the result."""
        return self.share(values)

    def has_room(self, size: int) -> bool:
        """Whether to `share` this many bytes for the length of a run."""
        return True

    # SINGA's primitives

    def mult(
        self,
        a: Array,
        b: Array,
        out: Array | None = None,
        alpha: float = 1.0,
        beta: float = 0.0,
        coarse: bool = False,
    ) -> Array:
        """out = alpha·a·b + beta·out. Pass `a.T` or `b.T` to transpose without a copy.

        With beta = 0, `out` is not read. It must not overlap `a` or `b`. A `coarse` product may round
        its operands to 16 bits, if the backend's precision allows: to bfloat16 on a GPU, and to scaled
        integers on a CPU.
        """
        if a.ndim != 2 or b.ndim != 2 or a.shape[1] != b.shape[0]:
            raise ValueError(f"cannot multiply shapes {a.shape} and {b.shape}")
        out = self._output(out, (a.shape[0], b.shape[1]))
        if not len(b):
            self.fuse(scaled)(out if beta else 0.0, beta, out=out)
        elif out.size:
            self._mult(a, b, out, float(alpha), float(beta), coarse)
        return out

    def add_row(self, matrix: Array, row: Array, out: Array | None = None) -> Array:
        """Add `row` to every row of `matrix`."""
        out = self._output(out, matrix.shape)
        return self.fuse(Ops.add_row)(self._by_rows(matrix), row, out=out)

    def sigmoid(self, x: Array, out: Array | None = None) -> Array:
        """1 / (1 + e^-x)."""
        return self.fuse(Ops.sigmoid)(self._by_rows(x), out=self._output(out, x.shape))

    def gt(self, x: Array, y: Array | float, out: Array | None = None) -> Array:
        """1.0 where x > y, strictly, and 0.0 elsewhere."""
        return self.fuse(Ops.gt)(self._by_rows(x), self._by_rows(y), out=self._output(out, x.shape))

    def uniform(self, out: Array, draws: Draws, low: float = 0.0, high: float = 1.0) -> Array:
        """Fill `out` with uniform draws from [low, high)."""
        return self.fuse(Ops.uniform)(draws, low, high, out=out)

    def gaussian(self, out: Array, draws: Draws, mean: float = 0.0, std: float = 1.0) -> Array:
        """Fill `out` with normal draws."""
        return self.fuse(Ops.gaussian)(draws, mean, std, out=out)

    # The few others that the maths needs

    def sum_products(self, phases: Sequence[Phase], out: Array, coarse: bool = False) -> None:
        """out = Σ weight·xᵀy, over each (x, y, weight)."""
        for number, (x, y, weight) in enumerate(phases):
            self.mult(x.T, y, out, weight, min(number, 1), coarse)

    def sum_rows(
        self,
        matrix: Array,
        out: Array | None = None,
        alpha: float = 1.0,
        beta: float = 0.0,
        weights: Array | None = None,
    ) -> Array:
        """out = alpha·Σᵢ weights[i]·matrix[i] + beta·out. Pass `matrix.T` to sum the columns."""
        if weights is not None and weights.shape != matrix.shape[:1]:
            raise ValueError(f"cannot weight {matrix.shape[0]} rows by shape {weights.shape}")
        out = self._output(out, matrix.shape[1:])
        self._sum_rows(matrix, weights, out, float(alpha), float(beta))
        return out

    @abstractmethod
    def take_rows(
        self, source: Array, index: Array, out: Array, start: Array | None = None
    ) -> None:
        """out[i] = source[index[start + i]], as floats.

        `source` holds floats or bytes. `index` and the one-element `start` are uint32, and the
        caller keeps them in range.
        """

    @abstractmethod
    def take_columns(self, matrix: Array, index: Array, out: Array) -> None:
        """out[i, j] = matrix[i, index[i, j]]. `index` holds floats, which the caller keeps in range."""

    @abstractmethod
    def sparse_mult(
        self, pattern: Pattern, values: Array, b: Array, out: Array, beta: float = 0.0
    ) -> None:
        """out = a·b + beta·out, for the sparse a that has these values. Rows must be contiguous."""

    @abstractmethod
    def sampled_mult(self, pattern: Pattern, a: Array, b: Array, values: Array) -> None:
        """The values that a·bᵀ has at the pattern's entries. Rows must be contiguous."""

    def top_k(self, matrix: Array, k: int, excluded: Pattern) -> tuple[Array, Array]:
        """Return each row's `k` largest values and their uint32 column indices, as (rows, k) arrays.

        The values are in descending order, and of equal ones the lower column is first. The entries
        of `excluded`, NaN and -inf are never selected: if fewer than `k` columns remain, the rest
        have the value -inf and the index 0. `matrix` must have contiguous rows, and is not changed.
        This allocates, so a captured step may not call it.
        """
        row_count, column_count = matrix.shape
        if k < 1 or column_count < 1:
            raise ValueError(f"cannot select k={k} values from each row of shape {matrix.shape}")
        if len(excluded.starts) != row_count + 1:
            raise ValueError(
                f"excluded has {len(excluded.starts) - 1} rows, but matrix has {row_count}"
            )
        require_rows(matrix)
        values = self.zeros((row_count, k))
        indices = self.zeros((row_count, k), np.uint32)
        self._top_k(matrix, excluded, values, indices)
        return values, indices

    def softmax(
        self,
        x: Array,
        sizes: Sizes,
        out: Array | None,
        log_sums: Array | None = None,
        uniforms: Array | None = None,
        chosen: Array | None = None,
    ) -> None:
        """Softmax over each group of neighbouring columns, into whichever outputs are not None.

        `log_sums` gets log Σ eˣ. `chosen` gets one-hot draws: in each group, the first column whose
        running sum passes the uniform. `log_sums` and `uniforms` have a column for each group, and
        `out` or `chosen` may be `x`.
        """
        sizes = sizes if isinstance(sizes, tuple) else (sizes,) * (x.shape[1] // sizes)
        self._softmax(x, sizes, out, log_sums, uniforms, chosen)

    def scratch(self, shape: tuple[int, int]) -> Array:
        """An array for a value that the next few primitives use up. A captured step may ask too."""
        return self.zeros(shape)

    def fuse(self, formula: Formula) -> Callable[..., Array]:
        """Turn a formula (see `Ops`) into one kernel, called as `kernel(*arguments, out=...)`.

        Arrays, numbers and `Draws` are the kernel's operands. Any other argument (a unit type, a
        flag, None) reaches the formula as it is and must be hashable. `out` is an array, or a
        tuple of arrays of one shape, and may include operands.
        """

        def kernel(*arguments: Any, out: Array | tuple[Array, ...]) -> Array:
            self._evaluate(formula, arguments, out if isinstance(out, tuple) else (out,))
            return out

        return kernel

    def copy(self, source: Array | float, out: Array) -> None:
        """Copy an array, or broadcast a row or a number, into `out`."""
        self.fuse(_identity)(source, out=out)

    @abstractmethod
    def capture(self, step: Callable[[], None]) -> Replay:
        """Record the primitives that `step` calls, without running them, for replay.

        The step must not allocate, or move values to or from the host. Whatever changes between
        replays must live in an array.
        """

    @abstractmethod
    def _mult(
        self, a: Array, b: Array, out: Array, alpha: float, beta: float, coarse: bool
    ) -> None: ...

    @abstractmethod
    def _sum_rows(
        self, matrix: Array, weights: Array | None, out: Array, alpha: float, beta: float
    ) -> None: ...

    @abstractmethod
    def _top_k(self, matrix: Array, excluded: Pattern, values: Array, indices: Array) -> None:
        """Write the results of `top_k` to `values` and `indices`, which hold zeros."""

    @abstractmethod
    def _softmax(self, x: Array, sizes: tuple[int, ...], *arrays: Array | None) -> None: ...

    @abstractmethod
    def _evaluate(
        self, formula: Formula, arguments: tuple[Any, ...], outputs: tuple[Array, ...]
    ) -> None: ...

    @abstractmethod
    def _copy_contiguous(self, array: Array) -> Array:
        """Return a row-major copy of a strided array, made on the device."""

    def _by_rows(self, x: Any) -> Any:
        """`x`, copied if it is a transpose: formulas read along rows."""
        is_transposed = getattr(x, "ndim", 0) and not has_contiguous_rows(x)
        return self._copy_contiguous(x) if is_transposed else x

    def _output(self, out: Array | None, shape: tuple[int, ...]) -> Array:
        if out is None:
            return self.zeros(shape)
        if out.shape != shape:
            raise ValueError(f"the result has shape {shape}, but out has shape {out.shape}")
        return out


def has_contiguous_rows(array: Array) -> bool:
    return bool(array.shape[-1] == 1 or array.strides[-1] == array.itemsize)


def require_rows(*arrays: Array) -> None:
    if not all(map(has_contiguous_rows, arrays)):
        raise ValueError("expected an array whose rows are contiguous")


def _identity(ops: Ops, x: Any) -> Any:
    return x


def scaled(ops: Ops, x: Any, factor: Any) -> Any:
    return x * factor
