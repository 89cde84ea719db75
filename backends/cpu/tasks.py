"""The thresholds and helpers with which a primitive is split into tasks."""

from typing import Any

import numpy as np

from ..base import Array

# Below these sizes, handing a task to another core costs more than it saves.
ELEMENTS_PER_TASK = 8192
MULTIPLIES_PER_TASK = 100_000
MULTIPLIES_PER_ELEMENT = MULTIPLIES_PER_TASK // ELEMENTS_PER_TASK

MIN_SHARDED_ROWS = 200
"""From this many rows, threads shard a matrix by rows. With half rows, each would prefetch the other's."""

EMPTY_MATRIX = np.empty((0, 0), np.float32)


def describe_matrix(array: Array, dtype: type = np.float32) -> tuple[Any, ...]:
    """Return the job fields of a kernel's `Matrix`."""
    if array.dtype != dtype:
        raise ValueError(f"expected a {dtype.__name__} array, not {array.dtype}")
    row_step, column_step = (stride // array.itemsize for stride in array.strides)
    return array, *array.shape, row_step, 1 if array.shape[1] == 1 else column_step


def ceil_divide(size: int, divisor: int) -> int:
    return -(-size // divisor)


def round_up(size: int, multiple: int) -> int:
    return ceil_divide(size, multiple) * multiple
