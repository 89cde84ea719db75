"""SciPy's sparse matrices. A large one is made dense only a few rows at a time."""

import itertools
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..backends import get_default_thread_count, parallel_map
from ..limits import require_memory
from ..rows import fits_in_memory, storage_type
from .column_axis import Axes
from .dataset import Dataset, from_array

_WORK_PER_THREAD = 5_000_000  # multiplications


@dataclass(frozen=True)
class SparseRows:
    matrix: Any

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.matrix.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        dtype: np.dtype[Any] = self.matrix.dtype
        return dtype

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> NDArray[Any]:
        return np.asarray(self.matrix[rows].toarray())

    def subset(self, rows: Any) -> "SparseRows":
        return SparseRows(self.matrix[rows])


def read(matrix: Any, source: str = "array", axes: Axes | None = None) -> Dataset:
    """Return the rows of a sparse array."""
    if axes and (layout := axes.select_layout(matrix.shape, source)):
        return replace(read(layout.flatten_array(matrix), source), layout=layout)
    values = math.prod(matrix.shape)
    if matrix.ndim != 2 or fits_in_memory(values):
        require_memory(
            values * matrix.dtype.itemsize, "A dense copy of this array", "Reshape it to 2-D."
        )
        return from_array(matrix.toarray(), source)
    stored = storage_type(matrix.dtype, source)
    return Dataset(SparseRows(matrix.tocsr().astype(stored, copy=False)), source)


def product(matrix: Any, weights: NDArray[Any], threads: int | None) -> NDArray[Any]:
    """SciPy multiplies on one thread, so each of ours takes some of the rows."""
    count = min(
        threads or get_default_thread_count(), matrix.nnz * weights.shape[1] // _WORK_PER_THREAD
    )
    if count < 2:
        return np.asarray(matrix @ weights)
    ends = np.linspace(0, matrix.shape[0], count + 1).astype(int)
    spans = [slice(start, end) for start, end in itertools.pairwise(ends)]
    return np.vstack(parallel_map(lambda span: matrix[span] @ weights, spans, count))
