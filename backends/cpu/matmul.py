"""Splits a matmul into launches of the kernels in `kernels/matmul.py`."""

from collections.abc import Iterator

import numpy as np

from ..base import Array
from ..numpy_backend import NumpyBackend
from .cache import load_kernel
from .layout import (
    DEPTH_BLOCK,
    HAS_INT16_MATMUL,
    PACKED_SLICE_FLOATS,
    PACKED_WORDS,
    PANEL,
    ROW_BLOCK,
    ROW_GROUP,
    SLICE,
    TILE_ROWS,
)
from .program import Launch
from .tasks import (
    EMPTY_MATRIX,
    MIN_SHARDED_ROWS,
    MULTIPLIES_PER_ELEMENT,
    MULTIPLIES_PER_TASK,
    ceil_divide,
    describe_matrix,
    round_up,
)

_MIN_QUANTIZED_SIZE = 32  # in every dimension; a smaller product gains nothing from int16
_MIN_PREPACKED_ROWS = 32  # of the left operand
_PREPACKED_SIZES = range(2**15, 2**27)  # elements of the right operand
_MAX_SPARSE_PERCENT = 55
_LISTING_COST = 64  # of one non-zero of the left operand, in columns of the right one


def plan_matmul(
    a: Array, b: Array, out: Array, alpha: float, beta: float, may_quantize: bool, threads: int
) -> Iterator[Launch]:
    """Yield the launches that compute out = alpha·a·b + beta·out."""
    row_count, depth, column_count = len(a), len(b), b.shape[1]
    is_large = min(row_count, depth, column_count) >= _MIN_QUANTIZED_SIZE
    term_count = 2 if may_quantize and HAS_INT16_MATMUL and is_large else 1
    pack_left = load_kernel("matmul", "pack_left", term_count)
    multiply = load_kernel("matmul", "multiply", term_count)

    block_depth = _divide_evenly(depth, DEPTH_BLOCK * term_count, SLICE * term_count)
    max_block_height = PACKED_WORDS * term_count // block_depth // ROW_GROUP * ROW_GROUP
    block_height = _divide_evenly(row_count, max_block_height, TILE_ROWS)
    max_sparse_percent = _MAX_SPARSE_PERCENT * column_count // (column_count + _LISTING_COST)
    may_prepack = row_count >= _MIN_PREPACKED_ROWS and b.size in _PREPACKED_SIZES

    for top in range(0, row_count, block_height):
        c = out[top : top + block_height]
        shard_count = _count_row_shards(c, block_depth, threads)
        task_height = round_up(ceil_divide(len(c), shard_count), TILE_ROWS)
        for k in range(0, depth, block_depth):
            left, right = a[top : top + block_height, k : k + block_depth], b[k : k + block_depth]
            yield Launch(
                pack_left,
                tasks=ceil_divide(len(c), ROW_GROUP) * ceil_divide(len(right), SLICE * term_count),
                job=(*describe_matrix(left), max_sparse_percent),
            )
            matrices = (field for x in (EMPTY_MATRIX, right, c) for field in describe_matrix(x))
            yield Launch(
                multiply,
                tasks=ceil_divide(column_count, PANEL) * ceil_divide(len(c), task_height),
                job=(*matrices, alpha, 1.0 if k else beta, task_height),
                work=(len(c) + MULTIPLIES_PER_ELEMENT) * right.size,  # B is packed too
                writes=(c,),
                operand=right if may_prepack else None,
                term_count=term_count,
            )


def prepack_operand(products: list[Launch]) -> tuple[Launch, list[Launch]]:
    """Return a launch that packs the right operand of `products`, and those products on the copy."""
    b, term_count = products[0].operand, products[0].term_count
    panel_count, slice_count = (
        ceil_divide(b.shape[1], PANEL),
        ceil_divide(len(b), SLICE * term_count),
    )
    panels = NumpyBackend().zeros((panel_count, slice_count * PACKED_SLICE_FLOATS), np.float32)
    panel_fields = describe_matrix(panels)
    packing = Launch(
        load_kernel("matmul", "pack_right", term_count),
        tasks=panel_count * slice_count,
        job=(*describe_matrix(b), *panel_fields),
        work=b.size * MULTIPLIES_PER_ELEMENT,
    )
    return packing, [
        product._replace(job=(*panel_fields, *product.job[len(panel_fields) :]))
        for product in products
    ]


def _count_row_shards(c: Array, depth: int, threads: int) -> int:
    """Each shard of the rows packs B again, so shard only to give every thread its own work."""
    min_count = ceil_divide(len(c), ROW_BLOCK)
    if len(c) >= MIN_SHARDED_ROWS:
        return max(min(round_up(min_count, threads), 2 * len(c) // MIN_SHARDED_ROWS), min_count)
    task_count = min(threads * 2, c.size * depth // MULTIPLIES_PER_TASK)
    return max(task_count // ceil_divide(c.shape[1], PANEL), min_count)


def _divide_evenly(size: int, max_block_size: int, multiple: int) -> int:
    """Return the size, rounded up to `multiple`, of the fewest equal blocks that cover `size`."""
    return round_up(ceil_divide(size, ceil_divide(size, max_block_size)), multiple)
