"""The left operand of a matmul in the shared workspace, in tiles of TILE_ROWS rows by one slice.

Each tile has the cheapest of three formats: dense words, a list of its non-zero words, or, if its
quantized elements are all zero or one, bit masks.
"""

import operator
from typing import Any, NamedTuple

from llvmlite import ir

from ..layout import LANES, PACKED_WORDS, SLICE, TILE_ROWS
from .flow import Variable, if_else, loop_range, loop_while
from .memory import CACHE_LINE, Matrix, Pointer
from .quantization import LEFT_ONE
from .values import (
    BIT,
    FLOAT,
    HALF_WORD,
    INT,
    WORD,
    Value,
    call,
    ceil_divide,
    constant,
    count_set_bits,
    maximum,
    reduce_lanes,
    select,
)

BAND_ROWS = 3 if LANES == 16 else 1
"""Rows of a sparse tile that are padded to one length and run together, to hide latency."""
MASK_WORDS = 16
"""The words that one 32-bit mask of a binary tile covers."""

_DENSE, _BINARY = -1, -2  # in place of the first band's length
_MIN_BINARY_PERCENT = 9  # of the elements; with fewer ones, a sparse tile is faster
_WORDS_PER_SCAN = 64


class Tile(NamedTuple):
    words: Pointer
    """If it is dense: SLICE words for each row."""
    entries: Pointer
    """If it is sparse: for each band, an index and a word for each of its rows, repeatedly."""
    band_lengths: Pointer
    scales: Pointer
    """If it is quantized: one for each row."""

    @classmethod
    def locate(cls, shared: Pointer, row_count: Value, slice_index: Value, top: Value) -> "Tile":
        """Return the tile that starts at row `top`, of an operand with `row_count` rows."""
        row = slice_index * ceil_divide(row_count, TILE_ROWS) * TILE_ROWS + top
        metadata = shared + 3 * PACKED_WORDS
        return cls(
            words=shared + row * SLICE,
            entries=shared + (PACKED_WORDS + 2 * row * SLICE),
            band_lengths=metadata.to(INT) + row,
            scales=metadata + (2 * PACKED_WORDS // SLICE + row),
        )

    @property
    def is_dense(self) -> Value:
        return self.band_lengths[0].equals(_DENSE)

    @property
    def is_binary(self) -> Value:
        return self.band_lengths[0].equals(_BINARY)

    def get_masks(self, word_index: Value) -> Pointer:
        """Return a binary tile's mask for each row, over MASK_WORDS words from `word_index`."""
        return self.words.to(WORD) + word_index // MASK_WORDS * TILE_ROWS


def fill_tile(tile: Tile, rows: Matrix, term_count: int, max_sparse_percent: Value) -> None:
    """Store at most TILE_ROWS rows of packed words. The percentage is of non-zero words."""
    if term_count == 1:
        _fill_with_words(tile, rows, term_count, max_sparse_percent)
        return
    with if_else(_fill_with_masks(tile, rows)) as (binary, other):
        with binary:
            tile.band_lengths[0] = constant(_BINARY)
        with other:
            _fill_with_words(tile, rows, term_count, max_sparse_percent)


def _load_words(rows: Matrix, i: Any, j: Value, width: int) -> Value:
    """Words outside `rows` are zero."""
    words = (rows.row(i) + j).load(width, select(i < rows.rows, rows.columns - j, 0))
    return words.convert("bitcast", WORD)


def _fill_with_masks(tile: Tile, rows: Matrix) -> Value:
    """Store the masks of the non-zero elements, and return whether the tile should use them."""
    all_bits, one_count = Variable(constant(0, WORD, MASK_WORDS)), Variable(constant(0, WORD))
    for j in loop_range(0, rows.columns, MASK_WORDS):
        for i in loop_range(0, TILE_ROWS):
            words = _load_words(rows, i, j, MASK_WORDS)
            all_bits.value |= words
            mask = (words.bitcast(ir.VectorType(HALF_WORD, 2 * MASK_WORDS)) > 0).bitcast(WORD)
            tile.get_masks(j)[i] = mask
            one_count.value += count_set_bits(mask)
    other_bits: Value = reduce_lanes(all_bits.value, operator.or_) & ~(LEFT_ONE << 16 | LEFT_ONE)
    element_count = 2 * rows.rows * rows.columns
    has_many_ones: Value = (
        100 * one_count.value.convert("zext", INT) > _MIN_BINARY_PERCENT * element_count
    )
    return other_bits.equals(0) & has_many_ones


def _find_non_zero_words(rows: Matrix, i: Value, j: Value, term_count: int) -> Value:
    """Return a bit for each of _WORDS_PER_SCAN words."""
    words = _load_words(rows, i, j, _WORDS_PER_SCAN)
    magnitudes = words & 0x7FFFFFFF if term_count == 1 else words
    return ~magnitudes.equals(0).bitcast(INT)


def _fill_with_words(tile: Tile, rows: Matrix, term_count: int, max_sparse_percent: Value) -> None:
    entry_count = Variable(0)
    for top in loop_range(0, TILE_ROWS, BAND_ROWS):
        band_length = Variable(0)
        for i in loop_range(top, top + BAND_ROWS):
            row_length = Variable(0)
            for j in loop_range(0, rows.columns, _WORDS_PER_SCAN):
                row_length.value += count_set_bits(_find_non_zero_words(rows, i, j, term_count))
            band_length.value = maximum(band_length.value, row_length.value)
        tile.band_lengths[top] = band_length.value
        entry_count.value += BAND_ROWS * band_length.value

    is_dense = 100 * entry_count.value > max_sparse_percent * TILE_ROWS * rows.columns
    with if_else(is_dense) as (dense, sparse):
        with dense:
            tile.band_lengths[0] = constant(_DENSE)
            for i in loop_range(0, rows.rows):
                for j in loop_range(0, rows.columns, CACHE_LINE):
                    (tile.words + (i * SLICE + j)).store((rows.row(i) + j).load(CACHE_LINE))
        with sparse:
            _fill_with_entries(tile, rows, term_count)


def _fill_with_entries(tile: Tile, rows: Matrix, term_count: int) -> None:
    band_start = Variable(0)
    for top in loop_range(0, TILE_ROWS, BAND_ROWS):
        band = tile.entries + band_start.value
        band_size = 2 * BAND_ROWS * tile.band_lengths[top]
        if BAND_ROWS > 1:
            for j in loop_range(0, band_size, CACHE_LINE):
                (band + j).store(constant(0, FLOAT, CACHE_LINE))
        for i in loop_range(0, BAND_ROWS):
            _list_non_zero_words(band + 2 * i, rows, top + i, term_count)
        band_start.value += band_size


def _list_non_zero_words(entries: Pointer, rows: Matrix, i: Value, term_count: int) -> None:
    end, remaining = Variable(0), Variable(0)
    for j in loop_range(0, rows.columns, _WORDS_PER_SCAN):
        remaining.value = _find_non_zero_words(rows, i, j, term_count)
        with loop_while(lambda: ~remaining.value.equals(0)):
            index = j + call("llvm.cttz.i64", INT, remaining.value, constant(1, BIT))
            entries.to(WORD)[end.value] = index.convert("trunc", WORD)
            entries[end.value + 1] = rows.row(i)[index]
            end.value += 2 * BAND_ROWS
            remaining.value &= remaining.value - 1
