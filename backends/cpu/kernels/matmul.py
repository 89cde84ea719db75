"""C = alpha·A·B + beta·C.

`pack_left` puts A into the shared workspace as tiles. `multiply` takes a panel of B's columns, packs
it slice by slice, and runs every tile of A against each slice. All tile formats give the same sums,
so the choice of format does not change the result.

`term_count` is 1 for float32 operands, and 2 for operands quantized to int16.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from ..layout import PACKED_SLICE_FLOATS, PANEL, ROW_GROUP, SLICE, TILE_COLUMNS, TILE_ROWS
from . import lookup, packing
from .flow import Variable, if_else, if_then, loop_range
from .jobs import Job, kernel
from .memory import CACHE_LINE, Matrix, Pointer, select_matrix
from .packing import Packed, pack
from .prefetch import Prefetcher, get_next_slice
from .quantization import multiply_pairs
from .tiles import BAND_ROWS, MASK_WORDS, Tile, fill_tile
from .values import BIT, FLOAT, INT, WORD, Value, ceil_divide, constant, minimum, select

_MAX_UNPACKED_ROWS = 2 * TILE_ROWS  # too few rows of A to repay packing B


@kernel
def pack_left(job: Job, term_count: int) -> None:
    """A task packs ROW_GROUP rows of one slice. Tasks are ordered as the writer of A shards it."""
    a, max_sparse_percent, depth = job.matrix(), job.integer(), SLICE * term_count
    group_count, slice_count = ceil_divide(a.rows, ROW_GROUP), ceil_divide(a.columns, depth)
    is_tall = a.rows >= a.columns
    first_row = select(is_tall, job.task // slice_count, job.task % group_count) * ROW_GROUP
    slice_index = select(is_tall, job.task % slice_count, job.task // group_count)
    block = a.get_block(first_row, ROW_GROUP, slice_index * depth, depth)

    words = Matrix(job.local, block.rows, ceil_divide(block.columns, term_count), SLICE)
    scales = job.local + ROW_GROUP * SLICE
    pack(block, Packed(words, scales), scales + PANEL, term_count, is_left=True)
    for top in loop_range(0, block.rows, TILE_ROWS):
        tile = Tile.locate(job.shared, a.rows, slice_index, first_row + top)
        fill_tile(tile, words.get_block(top, TILE_ROWS, 0, SLICE), term_count, max_sparse_percent)
        if term_count > 1:
            for i in range(TILE_ROWS):
                tile.scales[i] = scales[top + i]


@kernel
def pack_right(job: Job, term_count: int) -> None:
    """Pack all of B, with a row of `panels` for each panel. Tasks follow B's order in memory."""
    b, panels, depth = job.matrix(), job.matrix(), SLICE * term_count
    slice_count, is_row_major = ceil_divide(b.rows, depth), b.column_step.equals(1)
    slice_index = select(is_row_major, job.task // panels.rows, job.task % slice_count)
    panel_index = select(is_row_major, job.task % panels.rows, job.task // slice_count)
    block = b.get_block(slice_index * depth, depth, panel_index * PANEL, PANEL)
    target = panels.row(panel_index) + slice_index * PACKED_SLICE_FLOATS
    pack(block, _view_packed(target, block, term_count), job.local, term_count, is_left=False)


def _view_packed(data: Pointer, block: Matrix, term_count: int) -> Packed:
    """Return the packed form of a block of B that is stored at `data`."""
    words = Matrix(data + PANEL, ceil_divide(block.rows, term_count), block.columns, PANEL)
    return Packed(words, scales=data)


class _Output(NamedTuple):
    """target = alpha·sums + beta·source, for one slice."""

    source: Matrix
    target: Matrix
    alpha: Value
    beta: Value

    def store(self, i: Value, j: Any, sums: list[Value], factor: Value) -> None:
        """Store adjacent cache lines of row `i`. Only the last may cross the end of the row."""
        for index, line in enumerate(sums):
            column = j + index * CACHE_LINE
            count = self.target.columns - column if line is sums[-1] else None
            previous = self.beta * (self.source.row(i) + column).load(CACHE_LINE, count)
            (self.target.row(i) + column).store(factor * line + previous, count)


@kernel
def multiply(job: Job, term_count: int) -> None:
    """A task computes one block of a panel of C. `panels` is from `pack_right`, or has no rows."""
    panels, b, c = job.matrix(), job.matrix(), job.matrix()
    alpha, beta, block_height = job.real(), job.real(), job.integer()
    panel_count, depth = ceil_divide(c.columns, PANEL), SLICE * term_count
    top, panel_index = job.task // panel_count * block_height, job.task % panel_count
    c_block = c.get_block(top, block_height, panel_index * PANEL, PANEL)
    is_prepacked = panels.rows > 0

    packing_scratch = job.local + PACKED_SLICE_FLOATS
    lookup_workspace = packing_scratch + packing.SCRATCH_FLOATS
    # With beta = 0, C may hold NaN, so a row of zeros stands in for it.
    zeros = c_block._replace(data=lookup_workspace + lookup.WORKSPACE_FLOATS, row_step=0)
    zeros.data.store(constant(0, FLOAT, PANEL))
    initial_sums = select_matrix(beta.equals(0), zeros, c_block)
    partial_sums = c_block._replace(data=zeros.data + PANEL, row_step=PANEL)

    for k in loop_range(0, b.rows, depth):
        b_block = b.get_block(k, depth, panel_index * PANEL, PANEL)
        prepacked = panels.row(panel_index) + k // depth * PACKED_SLICE_FLOATS
        packed = _view_packed(prepacked.select(is_prepacked, job.local), b_block, term_count)
        needs_packing = ~is_prepacked
        if term_count == 1:
            is_direct = b.column_step.equals(1) & b_block.columns.equals(PANEL)
            is_direct &= needs_packing & (c_block.rows <= _MAX_UNPACKED_ROWS)
            needs_packing &= ~is_direct
        with if_then(needs_packing):
            pack(b_block, packed, packing_scratch, term_count, is_left=False)
        if term_count == 1:
            packed = packed._replace(words=select_matrix(is_direct, b_block, packed.words))

        next_packed = Matrix(prepacked + PACKED_SLICE_FLOATS, packed.words.rows + 1, PANEL, PANEL)
        next_block = get_next_slice(b, k, panel_index * PANEL, depth)
        output = _Output(
            source=select_matrix(k > 0, partial_sums, initial_sums),
            target=select_matrix(k + depth < b.rows, partial_sums, c_block),
            alpha=alpha,
            beta=select(k > 0, 1, beta),
        )
        product = _SliceProduct(
            get_tile=lambda i, k=k: Tile.locate(job.shared, c.rows, k // depth, top + i),  # type: ignore[misc]
            b=packed,
            output=output,
            prefetcher=Prefetcher(select_matrix(is_prepacked, next_packed, next_block)),
            term_count=term_count,
        )
        if term_count > 1:
            product.multiply_binary_tiles(lookup.LookupTables(lookup_workspace))
        product.multiply_other_tiles()


class _SliceProduct(NamedTuple):
    """The product of a task's tiles of A with one packed slice of B."""

    get_tile: Callable[[Value], Tile]
    """Takes the index, in the task's block, of the tile's first row."""
    b: Packed
    output: _Output
    prefetcher: Prefetcher
    term_count: int

    def multiply_binary_tiles(self, tables: lookup.LookupTables) -> None:
        row_count = self.output.target.rows
        has_binary_tile = Variable(constant(0, BIT))
        for top in loop_range(0, row_count, TILE_ROWS):
            has_binary_tile.value |= self.get_tile(top).is_binary
        with if_then(has_binary_tile.value):
            step_count = ceil_divide(row_count, TILE_ROWS) * ceil_divide(
                self.b.words.rows, MASK_WORDS
            )
            tables.multiply(
                self.get_tile, row_count, self.b.words, self.prefetcher.divide(step_count)
            )
            for top in loop_range(0, row_count, TILE_ROWS):
                tile = self.get_tile(top)
                with if_then(tile.is_binary):
                    for i in loop_range(0, minimum(TILE_ROWS, row_count - top)):
                        self._store_lookup_sums(tile, top, i, tables.load_sums(top + i))

    def _store_lookup_sums(self, tile: Tile, top: Value, i: Value, sums: list[Value]) -> None:
        with if_else(self.b.words.columns.equals(PANEL), likely=True) as (full, partial):
            with full:
                self._store(tile, top, i, 0, sums, lookup.SUM_SCALE)
            with partial:
                for index, line in enumerate(sums):
                    self._store(tile, top, i, index * CACHE_LINE, [line], lookup.SUM_SCALE)

    def multiply_other_tiles(self) -> None:
        row_count = self.output.target.rows
        prefetch = self.prefetcher.divide(ceil_divide(row_count, TILE_ROWS))
        line_count = ceil_divide(self.b.words.columns, CACHE_LINE)
        for top in loop_range(0, row_count, TILE_ROWS):
            prefetch()
            tile = self.get_tile(top)
            for width in range(CACHE_LINE, PANEL + 1, CACHE_LINE):
                with if_then(line_count.equals(width // CACHE_LINE) & ~tile.is_binary):
                    self._multiply_tile(tile, top, width)

    def _multiply_tile(self, tile: Tile, top: Value, width: int) -> None:
        """For a panel of `width` columns, or up to a cache line fewer."""

        def load_dense_entry(n: Value, i: int) -> tuple[Value, Value]:
            return n, tile.words[n + i * SLICE]

        def load_sparse_entry(n: Value, i: int) -> tuple[Value, Value]:
            entry = tile.entries + (band_start.value + 2 * (n * BAND_ROWS + i))
            return entry.to(WORD)[0].convert("zext", INT), entry[1]

        band_start, row_count = Variable(0), minimum(TILE_ROWS, self.output.target.rows - top)
        with if_else(tile.is_dense) as (dense, sparse):
            with dense:
                for j in loop_range(0, width, TILE_COLUMNS):
                    shape = TILE_ROWS, min(width, TILE_COLUMNS)
                    sums = self._accumulate(shape, j, self.b.words.rows, load_dense_entry)
                    for i, row_sums in enumerate(sums):
                        with if_then(i < row_count):
                            self._store(tile, top, i, j, row_sums)
            with sparse:
                for first in loop_range(0, row_count, BAND_ROWS):
                    length = tile.band_lengths[first]
                    sums = self._accumulate((BAND_ROWS, width), 0, length, load_sparse_entry)
                    for i, row_sums in enumerate(sums):
                        with if_then(first + i < row_count):
                            self._store(tile, top, first + i, 0, row_sums)
                    band_start.value += 2 * BAND_ROWS * length

    def _accumulate(
        self,
        shape: tuple[int, int],
        j: Any,
        entry_count: Value,
        load_entry: Callable[[Value, int], tuple[Value, Value]],
    ) -> list[list[Value]]:
        """Return the sums, held in registers, of a block of this shape that starts at column `j`.

        `load_entry(n, i)` gives the index and the word of the n-th entry of the block's row i.
        """
        zeros = constant(0, FLOAT if self.term_count == 1 else WORD, CACHE_LINE)
        row_count, width = shape
        sums = [[Variable(zeros) for _ in range(width // CACHE_LINE)] for _ in range(row_count)]
        for n in loop_range(0, entry_count):
            for i, row_sums in enumerate(sums):
                k, word = load_entry(n, i)
                for index, line in enumerate(row_sums):
                    words = (self.b.words.row(k) + (j + index * CACHE_LINE)).load(CACHE_LINE)
                    line.value += (
                        words * word if self.term_count == 1 else multiply_pairs(words, word)
                    )
        return [[line.value for line in row_sums] for row_sums in sums]

    def _store(
        self, tile: Tile, top: Value, i: Any, j: Any, sums: list[Value], scale: float = 1.0
    ) -> None:
        """Store sums from column `j` on, of row `i` of the tile that starts at row `top`."""
        factor = self.output.alpha
        if self.term_count > 1:
            factor = factor * tile.scales[i] * scale
            scales = (self.b.scales + (j + n * CACHE_LINE) for n in range(len(sums)))
            sums = [
                line.convert("sitofp", FLOAT) * line_scales.load(CACHE_LINE)
                for line, line_scales in zip(sums, scales, strict=True)
            ]
        self.output.store(top + i, j, sums, factor)
