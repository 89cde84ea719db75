"""Copies a slice of a matmul operand into rows of 32-bit words.

A word holds `term_count` terms of a dot product: one float32, or two quantized int16. It takes
them along a row of the left operand, and down a column of the right one.
"""

from typing import NamedTuple

from ..layout import LANES, PANEL, SLICE
from . import quantization
from .flow import if_else, loop_range
from .memory import Matrix, Pointer, transpose_square
from .values import Value, select

SCRATCH_FLOATS = LANES * SLICE + PANEL
"""The size of the `scratch` argument of `pack`."""


class Packed(NamedTuple):
    """A packed slice."""

    words: Matrix
    scales: Pointer
    """If it is quantized: one for each row of a left operand, or each column of a right one."""


def pack(source: Matrix, target: Packed, scratch: Pointer, term_count: int, is_left: bool) -> None:
    """Pack at most SLICE words of each of at most PANEL rows (left) or columns (right).

    Either axis of `source` is contiguous. The words past the end of a packed row are arbitrary.
    """
    words, factors = target.words, scratch + LANES * SLICE
    norm = quantization.LEFT_NORM if is_left else quantization.RIGHT_NORM

    def compute_scales(matrix: Matrix, along_rows: bool) -> None:
        if term_count == 1:
            return
        store_norms = (
            quantization.store_row_norms if along_rows else quantization.store_column_norms
        )
        store_norms(matrix, norm, target.scales)
        scale_count = matrix.rows if along_rows else matrix.columns
        quantization.convert_norms(target.scales, factors, scale_count, norm)

    with if_else(source.column_step.equals(1)) as (row_major, column_major):
        with row_major:
            compute_scales(source, along_rows=is_left)
            _copy(source, words, factors, term_count, along_rows=is_left)
        with column_major:
            compute_scales(source.T, along_rows=not is_left)
            rows_per_word = term_count if is_left else 1
            strip_words = Matrix(scratch, LANES, words.rows, SLICE)
            for j in loop_range(0, words.columns, LANES):
                strip = source.T.get_block(j * rows_per_word, LANES * rows_per_word, 0, source.rows)
                strip_factors = factors if is_left else factors + j
                _copy(strip, strip_words, strip_factors, term_count, along_rows=not is_left)
                for i in loop_range(0, words.rows, LANES):
                    transpose_square(scratch + i, SLICE, words.row(i) + j, words.row_step)


def _copy(
    source: Matrix, target: Matrix, factors: Pointer, term_count: int, along_rows: bool
) -> None:
    """Fill `target` from the row-major `source`. Elements outside `source` count as zero."""

    def load(i: Value, j: Value, width: int) -> Value:
        return (source.row(i) + j).load(width, select(i < source.rows, source.columns - j, 0))

    if term_count == 1:
        width = LANES
    else:
        width = quantization.BLOCK_WIDTH // 2 if along_rows else quantization.BLOCK_WIDTH
    for i in loop_range(0, target.rows):
        for j in loop_range(0, target.columns, width):
            if term_count == 1:
                words = load(i, j, width)
            elif along_rows:
                words = quantization.quantize_adjacent(load(i, 2 * j, 2 * width), factors[i])
            else:
                pair = load(2 * i, j, width), load(2 * i + 1, j, width)
                words = quantization.quantize_pairs(*pair, (factors + j).load(width))
            (target.row(i) + j).store(words)
