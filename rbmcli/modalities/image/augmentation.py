"""Randomly shifts and mirrors training images during fine-tuning."""

import itertools
import math

import numpy as np

from ...backends import Array, Backend, Draws, Ops, Value
from ...rows import Rows, spread_sample

_MIN_NEIGHBOR_CORRELATION = 0.5
_SAMPLE_IMAGE_COUNT = 300


class ImageAugmenter:
    """Gives each image of a batch a random shift and mirroring. Edge pixels fill the vacated ones."""

    def __init__(
        self, backend: Backend, batch_size: int, shape: tuple[int, ...], shift: int, flip: bool
    ) -> None:
        """`shift` is the largest offset in pixels. The buffers allow calls to be captured."""
        self._backend = backend
        indices = np.arange(math.prod(shape)).reshape(shape)
        views = [indices, indices[:, ::-1]] if flip else [indices]
        offsets = range(-shift, shift + 1)
        rows = np.arange(shape[0])
        columns = np.arange(shape[1])
        # Each map gives the index of the source pixel for every output pixel.
        index_maps = [
            view.take(rows + dy, 0, mode="clip").take(columns + dx, 1, mode="clip").ravel()
            for view, dy, dx in itertools.product(views, offsets, offsets)
        ]
        self._index_maps = backend.array(index_maps)
        self._choices = backend.zeros(batch_size, np.uint32)
        self._chosen_maps = backend.zeros((batch_size, indices.size))
        self._originals = backend.zeros((batch_size, indices.size))

    def __call__(self, images: Array, draws: Draws) -> None:
        """Transform `images`, of shape (rows, pixels), in place."""
        backend = self._backend
        count = len(images)
        choices = self._choices[:count]
        backend.fuse(_sample_index)(draws, len(self._index_maps), out=choices.reshape(count, 1))
        backend.take_rows(self._index_maps, choices, self._chosen_maps[:count])
        backend.copy(images, self._originals[:count])
        backend.take_columns(self._originals[:count], self._chosen_maps[:count], images)


def _sample_index(ops: Ops, draws: Draws, count: Value) -> Value:
    return ops.to_word(ops.uniform(draws, 0.0, count - 0.001))  # rounding must not reach `count`


def are_smooth(rows: Rows, shape: tuple[int, ...]) -> bool:
    """Return whether adjacent pixels correlate on both axes, so that a shift of 1 changes no class."""
    images = spread_sample(rows, _SAMPLE_IMAGE_COUNT).reshape(-1, *shape).astype(np.float32)
    images = np.nan_to_num(images - np.nan_to_num(images).mean(0))
    squared_differences = (np.square(np.diff(images, axis=axis)).sum() for axis in (1, 2))
    limit = 2 * (1 - _MIN_NEIGHBOR_CORRELATION) * np.square(images).sum()
    return min(shape[:2]) > 1 and bool(max(squared_differences) < limit)
