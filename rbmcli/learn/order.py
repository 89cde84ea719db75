"""The order in which an epoch takes the rows: a pure function of seed, epoch and the data's size."""

import numpy as np
from numpy.typing import NDArray

from ..rows import fits_in_memory
from ..sampling.weighted import systematic

_VALUES_PER_WINDOW = 2**24
_BLOCKS_PER_WINDOW = 1024


def window_rows(shape: tuple[int, ...], batch_size: int) -> int:
    """How many rows are shuffled together, and so must be in memory together."""
    rows, width = shape
    if fits_in_memory(rows * width):
        return rows
    return max(_VALUES_PER_WINDOW // width // batch_size, 1) * batch_size


def shuffled(rows: int, window: int, seed: tuple[int, ...]) -> NDArray[np.intp]:
    """Blocks of neighbouring rows from all over the data fill each window, which is then shuffled.

    So a file is read in long runs, and one sorted by class is still well mixed.
    """
    generator = np.random.default_rng(seed)
    if window >= rows:
        return generator.permutation(rows)
    size = max(window // _BLOCKS_PER_WINDOW, 1)
    order = (generator.permutation(-(-rows // size))[:, None] * size + np.arange(size)).ravel()
    order = order[order < rows]
    for start in range(0, rows, window):
        generator.shuffle(order[start : start + window])
    return order


def resampled(weights: NDArray[np.float64], seed: tuple[int, ...]) -> NDArray[np.intp]:
    """As many ascending row numbers as there are rows, each about as often as its weight says."""
    return systematic(weights, len(weights), np.random.default_rng((*seed, 1)).random())
