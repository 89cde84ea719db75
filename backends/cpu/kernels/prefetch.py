"""Brings the next slice of a matmul's right operand into the cache while this one is multiplied."""

from collections.abc import Callable

from ..layout import PANEL
from .flow import Variable, loop_range
from .memory import CACHE_LINE, Matrix, select_matrix
from .values import Value, ceil_divide, maximum, minimum, select

_MIN_UNCACHED_ELEMENTS = 2**18


def get_next_slice(b: Matrix, k: Value, left: Value, depth: int) -> Matrix:
    """Return the slice after the one at (k, left), with contiguous rows; no rows if `b` is small."""
    is_last = k + depth >= b.rows
    next_k, next_left = select(is_last, 0, k + depth), select(is_last, left + PANEL, left)
    block = b.get_block(next_k, depth, next_left, PANEL)
    block = select_matrix(b.column_step.equals(1), block, block.T)
    is_large = b.rows * b.columns >= _MIN_UNCACHED_ELEMENTS
    return block._replace(rows=select(is_large & (block.columns > 0), maximum(block.rows, 0), 0))


class Prefetcher:
    """Prefetches each row of a matrix once, a few rows at a time."""

    def __init__(self, matrix: Matrix) -> None:
        self._matrix, self._next_row = matrix, Variable(0)

    def divide(self, step_count: Value) -> Callable[[], None]:
        """Return a function that emits one of `step_count` steps over the remaining rows."""
        matrix = self._matrix
        rows_per_step = ceil_divide(matrix.rows - self._next_row.value, step_count)

        def emit_step() -> None:
            end = minimum(self._next_row.value + rows_per_step, matrix.rows)
            for i in loop_range(self._next_row.value, end):
                for j in loop_range(0, matrix.columns + CACHE_LINE - 1, CACHE_LINE):
                    (matrix.row(i) + minimum(j, matrix.columns - 1)).prefetch()
            self._next_row.value = end

        return emit_step
