"""Rejects an array that has the rank of a stack of images, but values that are not like images."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...data.dataset import Dataset
from ...errors import DataError
from ...rows import spread_sample

_SAMPLE_VALUE_COUNT = 2**20
_MIN_VALUE_COUNT = 2**11
"""With fewer values, the differences between neighbors are too noisy to test."""
_MIN_IMAGE_SIZE = 4
_MAX_ROUGHNESS = 0.95
"""It is 0.4 for sampled binary digits, 0.9 for sampled binary faces, and 1 across neurons."""
_MAX_ROUGHNESS_DIFFERENCE = 0.1


def check_image_layout(dataset: Dataset) -> None:
    """Raise `DataError` if the rows of an array have two axes, and are not like images."""
    shape = dataset.image_shape or ()
    if len(shape) != 2 or len(dataset) * dataset.width < _MIN_VALUE_COUNT:
        return
    row_count = max(_SAMPLE_VALUE_COUNT // dataset.width, 1)
    if _are_like_images(spread_sample(dataset.values, row_count).reshape(-1, *shape)):
        return
    size = "x".join(map(str, shape))
    raise DataError(
        f"{dataset.source} would be read as {len(dataset):,} images of {size}, but its values are"
        " not like pixels. Pass `column_axis` to name the axis that holds the columns, counting"
        f" from 0; the other axes become rows. If they are images, pass `shape={size!r}`."
    )


def _are_like_images(images: NDArray[Any]) -> bool:
    """Return whether adjacent values are similar along both axes of `images`, (count, height, width).

    They are not along an axis of neurons, channels or categories. Square noise counts as images,
    because nothing distinguishes its two axes.
    """
    _, height, width = images.shape
    if min(height, width) < _MIN_IMAGE_SIZE:
        return bool(height == width)
    values = np.ma.masked_invalid(images.astype(float))
    lower, higher = sorted(_compute_roughness(values, axis) for axis in (1, 2))
    is_isotropic_square = height == width and higher - lower < _MAX_ROUGHNESS_DIFFERENCE
    return higher < _MAX_ROUGHNESS or is_isotropic_square


def _compute_roughness(values: NDArray[Any], axis: int) -> float:
    """Return the lag-1 semivariance over the variance along `axis`: 1 if its order is arbitrary."""
    semivariance = (np.diff(values, axis=axis) ** 2).mean() / 2
    variance = values.var(axis, ddof=1).mean()
    return float(np.ma.filled(np.ma.divide(semivariance, variance), 0))
