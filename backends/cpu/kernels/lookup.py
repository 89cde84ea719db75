"""Multiplies binary tiles by a quantized slice of B through lookup tables of partial sums.

A table holds the 16 subset sums of 4 rows of B, for one panel, in int16. Each row of A then adds
one table row for every 4 of its bits (Arlazarov, Dinic, Kronrod and Faradzev, 1970).
"""

from collections.abc import Callable

from llvmlite import ir

from ..layout import LANES, PANEL, ROW_BLOCK, TILE_ROWS
from .flow import if_then, loop_range
from .memory import CACHE_LINE, Matrix, Pointer
from .quantization import HIGH_HALF, LEFT_ONE, LOW_HALF
from .tiles import MASK_WORDS, Tile
from .values import HALF_WORD, INT, WORD, Value, constant, select, shuffle

_INDEX_BITS = 4
_TABLE_ROWS = 2**_INDEX_BITS
_TABLE_COUNT = 2 * MASK_WORDS // _INDEX_BITS  # together 16 kB, which stays in the L1 cache
_TABLES_SIZE = _TABLE_COUNT * _TABLE_ROWS * PANEL

WORKSPACE_FLOATS = (_TABLES_SIZE + (ROW_BLOCK + TILE_ROWS + 1) * PANEL) // 2
SUM_SCALE = LEFT_ONE / 2**16
"""Converts the result of `load_sums` to the integer sums that a dense tile would give."""


class LookupTables:
    """A row of PANEL int16 pairs column j with column j + PANEL/2 in one word, to need no shuffle."""

    def __init__(self, workspace: Pointer) -> None:
        self._tables = workspace.to(HALF_WORD)
        self._sums = self._tables + _TABLES_SIZE

    def multiply(
        self,
        get_tile: Callable[[Value], Tile],
        row_count: Value,
        b: Matrix,
        on_tile: Callable[[], None],
    ) -> None:
        """Compute the sums of each binary tile. `get_tile` takes the index of a tile's first row."""
        for word_index in loop_range(0, b.rows, MASK_WORDS):
            self._build(b, word_index)
            for top in loop_range(0, row_count, TILE_ROWS):
                tile = get_tile(top)
                with if_then(tile.is_binary):
                    on_tile()
                    for i in range(TILE_ROWS):
                        self._add_row(top + i, tile.get_masks(word_index)[i], word_index > 0)

    def load_sums(self, row: Value) -> list[Value]:
        """Return a row's sums times 2¹⁶, as int32 vectors of one cache line each."""
        words = (self._sums + row * PANEL).to(WORD).load(PANEL // 2)
        return [
            shuffle(range(start, start + CACHE_LINE), half)
            for half in (words << 16, words & HIGH_HALF)
            for start in range(0, PANEL // 2, CACHE_LINE)
        ]

    def _build(self, b: Matrix, word_index: Value) -> None:
        """Rows past the end of `b` hold arbitrary bits, which no mask selects."""
        half_type = ir.VectorType(HALF_WORD, 2 * LANES)
        for table in loop_range(0, _TABLE_COUNT):
            for j in loop_range(0, PANEL // 2, LANES):
                rows = []
                for pair in range(_INDEX_BITS // 2):
                    words = b.row(word_index + (table * (_INDEX_BITS // 2) + pair)).to(WORD) + j
                    left, right = words.load(LANES), (words + PANEL // 2).load(LANES)
                    rows.append(((left & LOW_HALF) | (right << 16)).bitcast(half_type))
                    rows.append(((left >> 16) | (right & HIGH_HALF)).bitcast(half_type))
                sums = [constant(0, HALF_WORD, 2 * LANES)]
                for row in rows:
                    sums += [subset_sum + row for subset_sum in sums]
                target = self._tables + (table * _TABLE_ROWS * PANEL + 2 * j)
                for index, subset_sum in enumerate(sums):
                    (target + index * PANEL).store(subset_sum)

    def _add_row(self, row: Value, mask: Value, has_sums: Value) -> None:
        previous = select(has_sums, _TABLES_SIZE + row * PANEL, 0)
        sums = (self._tables + previous).load(PANEL)
        offsets = mask.convert("zext", INT) * PANEL
        for table in range(_TABLE_COUNT):
            offset = (offsets >> (table * _INDEX_BITS)) & ((_TABLE_ROWS - 1) * PANEL)
            sums += (self._tables + table * _TABLE_ROWS * PANEL + offset).load(PANEL)
        (self._sums + row * PANEL).store(sums)
