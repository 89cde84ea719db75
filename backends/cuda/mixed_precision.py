"""Matmuls on bfloat16 copies of float32 arrays, padded for the tensor cores. Sums are float32.

A conversion is an ordinary elementwise operation. The scheduler fuses it with the operation that
computed its input, so a state that only matmuls read is stored only as bfloat16.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..base import Array, Phase, has_contiguous_rows
from .operations import ElementwiseOperation, Matmul, Operation
from .views import View, get_view

BFLOAT16 = np.dtype(np.uint16)
"""NumPy has no bfloat16, so these arrays hold its bits."""

_ALIGNMENT = 8  # elements: cuBLAS's fastest kernels need multiples of 16 bytes
_CONVERSION = "convert_to_bfloat16"


class PaddedBuffers:
    """Zero-padded buffers for the matmuls of one step. Matmuls of the same array share one."""

    def __init__(self, allocate_zeros: Callable[[tuple[int, int], Any], Array]) -> None:
        self._allocate_zeros = allocate_zeros
        self._buffers: dict[tuple[View, Any], Array] = {}

    def convert_operand(self, matrix: Array) -> tuple[Operation, Array]:
        """Return the operation that copies `matrix` to a padded bfloat16 matrix, and that matrix."""
        is_transposed = not has_contiguous_rows(matrix)
        stored = matrix.T if is_transposed else matrix
        padded = self._get_buffer(stored, BFLOAT16)
        conversion = _make_conversion(stored, padded[: len(stored)])
        return conversion, padded.T if is_transposed else padded

    def get_result_buffer(self, out: Array) -> Array:
        """Return a padded float32 matrix that stands in for `out` as a matmul's output."""
        return self._get_buffer(out, np.float32)

    def stack_phases(self, phases: Sequence[Phase]) -> tuple[list[Operation], Array, Array]:
        """Return operations that fill two matrices, for which leftᵀ·right = Σ weight·xᵀy."""
        row_count = sum(len(x) for x, _, _ in phases)
        left = self._allocate_padded((row_count, phases[0][0].shape[1]), BFLOAT16)
        right = self._allocate_padded((row_count, phases[0][1].shape[1]), BFLOAT16)
        operations: list[Operation] = []
        first_row = 0
        for x, y, weight in phases:
            rows = slice(first_row, first_row + len(x))
            operations += [
                _make_conversion(x, left[rows]),
                _make_conversion(y, right[rows], weight),
            ]
            first_row = rows.stop
        return operations, left, right

    def _get_buffer(self, matrix: Array, dtype: Any) -> Array:
        key = get_view(matrix), dtype
        if key not in self._buffers:
            self._buffers[key] = self._allocate_padded(matrix.shape, dtype)
        return self._buffers[key]

    def _allocate_padded(self, shape: tuple[int, int], dtype: Any) -> Array:
        row_count, column_count = (length + -length % _ALIGNMENT for length in shape)
        return self._allocate_zeros((row_count, column_count), dtype)


def drop_repeated_conversions(
    operations: Sequence[Operation | Matmul],
) -> list[Operation | Matmul]:
    """Return the operations without each conversion whose output is already up to date."""
    source_of: dict[View, View] = {}
    kept = []
    for operation in operations:
        if isinstance(operation, ElementwiseOperation) and operation.name == _CONVERSION:
            source, target = (access.view for access in operation.accesses)
            if source_of.get(target) == source:
                continue
            source_of[target] = source
        else:
            written = [access.view for access in operation.accesses if access.is_write]
            source_of = {
                target: source
                for target, source in source_of.items()
                if not any(map(source.overlaps, written))
            }
        kept.append(operation)
    return kept


def _make_conversion(source: Array, padded: Array, factor: float | None = None) -> Operation:
    return ElementwiseOperation(
        name=_CONVERSION if factor is None else "scale_to_bfloat16",
        layout=source.shape,
        inputs=(source,) if factor is None else (float(factor), source),
        outputs=(padded[:, : source.shape[1]],),
    )
