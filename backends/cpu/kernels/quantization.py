"""Matmul operands as 16-bit integers, with a scale for each slice of a row of A or a column of B.

A row of A is scaled so that its largest magnitude is LEFT_ONE, which keeps zeros and ones exact.
A column of B is scaled so that the sum of any subset of its elements fits in an int16. So a
product's integer sums cannot overflow: in int32 for any A, and in int16 for a binary A.
"""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import ir

from ..layout import LANES, SLICE
from .flow import Variable, loop_range
from .memory import Matrix, Pointer
from .values import (
    FLOAT,
    HALF_WORD,
    WORD,
    Value,
    broadcast,
    call,
    concatenate,
    constant,
    maximum,
    reduce_lanes,
    shuffle,
)

LEFT_ONE = 2**14
LOW_HALF, HIGH_HALF = 0xFFFF, -0x10000

BLOCK_WIDTH = 32
"""The columns that one iteration over an operand loads."""

_MIN_NORM = 1e-30  # keeps the factor of an all-zero slice finite
_ROUNDING_OFFSET = 1.5 * 2**23  # adding it leaves the nearest integer in a float's low bits
_MULTIPLY_PAIRS = {
    4: "llvm.x86.sse2.pmadd.wd",
    8: "llvm.x86.avx2.pmadd.wd",
    16: "llvm.x86.avx512.pmaddw.d.512",
}


class Norm(NamedTuple):
    """A norm of a slice, from reductions of its mapped elements. A NaN element makes it NaN."""

    maps: tuple[Callable[[Value], Value], ...]
    combine: Callable[[Value, Value], Value]
    finish: Callable[..., Value]
    """Takes the reduction of each map."""
    limit: int
    """The norm of a slice after scaling."""


def _select_larger_magnitude(x: Value, y: Value) -> Value:
    """Compare non-negative floats as integers, among which NaN is the largest."""
    return maximum(x.convert("bitcast", WORD), y.convert("bitcast", WORD)).convert("bitcast", FLOAT)


def _compute_magnitude(x: Value) -> Value:
    return (x.convert("bitcast", WORD) & 0x7FFFFFFF).convert("bitcast", FLOAT)


def _compute_largest_subset_sum(total: Value, total_magnitude: Value) -> Value:
    """Return the larger magnitude of the sums of the positive and of the negative elements."""
    return (_compute_magnitude(total) + total_magnitude) * 0.5


LEFT_NORM = Norm((_compute_magnitude,), _select_larger_magnitude, lambda peak: peak, LEFT_ONE)
RIGHT_NORM = Norm(
    (lambda x: x, _compute_magnitude),
    operator.add,
    _compute_largest_subset_sum,
    limit=2**15 - 2 - SLICE,  # rounding adds up to 1/2 for each of 2·SLICE elements
)


def store_row_norms(source: Matrix, norm: Norm, norms: Pointer) -> None:
    """Store the norm of each row of the row-major `source`."""
    for i in loop_range(0, source.rows):
        totals = _start_totals(norm)
        for j in loop_range(0, source.columns, BLOCK_WIDTH):
            _add_to_totals(totals, norm, (source.row(i) + j).load(BLOCK_WIDTH, source.columns - j))
        norms[i] = norm.finish(*(reduce_lanes(total.value, norm.combine) for total in totals))


def store_column_norms(source: Matrix, norm: Norm, norms: Pointer) -> None:
    """Store the norm of each column of the row-major `source`, up to a multiple of BLOCK_WIDTH."""
    for j in loop_range(0, source.columns, BLOCK_WIDTH):
        totals = _start_totals(norm)
        for i in loop_range(0, source.rows):
            _add_to_totals(totals, norm, (source.row(i) + j).load(BLOCK_WIDTH, source.columns - j))
        (norms + j).store(norm.finish(*(total.value for total in totals)))


def _start_totals(norm: Norm) -> list[Variable]:
    return [Variable(constant(0, FLOAT, BLOCK_WIDTH)) for _ in norm.maps]


def _add_to_totals(totals: list[Variable], norm: Norm, x: Value) -> None:
    for total, function in zip(totals, norm.maps, strict=True):
        total.value = norm.combine(total.value, function(x))


def convert_norms(scales: Pointer, factors: Pointer, count: Any, norm: Norm) -> None:
    """Replace the norms in `scales` by the value of one integer step, and store its inverse."""
    for index in loop_range(0, count, LANES):
        norms = (scales + index).load(LANES)
        (factors + index).store(norm.limit / maximum(norms, _MIN_NORM))
        (scales + index).store(norms * (1 / norm.limit))


def quantize_adjacent(x: Value, factor: Value) -> Value:
    """Return words that each hold two adjacent lanes of `x`."""
    halves = _round_to_low_half(x, factor).convert("trunc", HALF_WORD)
    return halves.bitcast(ir.VectorType(FLOAT, x.width // 2))


def quantize_pairs(first: Value, second: Value, factors: Value) -> Value:
    """Return words that each hold one lane of `first` and the same lane of `second`."""
    low = _round_to_low_half(first, factors) & LOW_HALF
    high = _round_to_low_half(second, factors) << 16
    return (low | high).convert("bitcast", FLOAT)


def _round_to_low_half(x: Value, factor: Value) -> Value:
    return (x * factor + _ROUNDING_OFFSET).convert("bitcast", WORD)


def multiply_pairs(words: Value, word: Value) -> Value:
    """Return the int32 dot product of each of `words` with `word`.

    Where the processor has VNNI, LLVM fuses this and a following addition into one instruction.
    """
    halves_type, result_type = ir.VectorType(HALF_WORD, 2 * LANES), ir.VectorType(WORD, LANES)
    factor = broadcast(word, LANES).bitcast(halves_type)
    products = []
    for start in range(0, words.width, LANES):
        halves = shuffle(range(start, start + LANES), words).bitcast(halves_type)
        products.append(call(_MULTIPLY_PAIRS[LANES], result_type, halves, factor))
    return concatenate(products)
