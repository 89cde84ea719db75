"""Extracts, normalizes and whitens square patches of an image (Coates, Lee and Ng, 2011).

    z = A·(x - mean(x)) / contrast(x),      contrast(x) = √(variance(x) + CONTRAST_FLOOR)

Images have shape (height, width, channels), and values from 0 to 1. A batch of patches has shape
(values per patch, patches): patches are columns, so that extracting them and adding them back copy
contiguous image rows.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

CONTRAST_FLOOR = 10 / 255**2
"""Added to a patch's variance, so that the noise in a uniform patch is not amplified."""

_EIGENVALUE_RIDGE = 0.1  # likewise, for a direction of low variance
_WHITENING_GAIN = 2  # a visible unit's noise is 1, and the hidden units explain only the excess
_POOLING_RADIUS = 1.5  # in cells: the distance at which a pooling weight reaches zero


class PatchExtractor(NamedTuple):
    """Converts between an image and its patches, and holds the whitening matrix."""

    patch_size: int
    """The height and width of a patch, in pixels."""
    axes: NDArray[Any]
    """A, with shape (visible units, values per patch). The rows are orthogonal, and each sums to zero."""

    @property
    def inverse_axes(self) -> NDArray[Any]:
        """The transposed pseudoinverse of `axes`: z·inverse_axes is the normalized patch."""
        return np.asarray(self.axes / np.square(self.axes).sum(1, keepdims=True))

    @property
    def channel_centering_matrix(self) -> NDArray[Any]:
        """The projection that subtracts each channel's mean from a patch.

        Those means bypass the model, because a few hidden units cannot represent every color.
        """
        pixel_count = self.patch_size**2
        value_count = self.axes.shape[1]
        pixel_averaging = np.full((pixel_count, pixel_count), 1 / pixel_count)
        channel_averaging = np.kron(pixel_averaging, np.eye(value_count // pixel_count))
        return np.asarray(np.eye(value_count) - channel_averaging, np.float32)

    def split_into_bands(
        self, image: NDArray[Any], max_patch_count: int, stride: int = 1
    ) -> Iterator[slice]:
        """Yield overlapping slices of the image's rows, such that each patch is in exactly one.

        A band has at most `max_patch_count` patches, or else a single row of patches.
        """
        patch_rows, patch_columns = (
            (length - self.patch_size) // stride + 1 for length in image.shape[:2]
        )
        patch_rows_per_band = max(max_patch_count // patch_columns, 1)
        for first_row in range(0, patch_rows, patch_rows_per_band):
            last_row = min(first_row + patch_rows_per_band, patch_rows) - 1
            yield slice(first_row * stride, last_row * stride + self.patch_size)

    def extract_patches(self, image: NDArray[Any], stride: int = 1) -> NDArray[Any]:
        """Return a new array with a column for each patch position, in row-major order (im2col)."""
        channels = np.ascontiguousarray(image.transpose(2, 0, 1))
        windows = sliding_window_view(channels, (self.patch_size, self.patch_size), (1, 2))
        windows = windows[:, ::stride, ::stride]
        return np.reshape(windows.transpose(3, 4, 0, 1, 2).copy(), (self.axes.shape[1], -1))

    def accumulate_patches(
        self, patches: NDArray[Any], image: NDArray[Any], stride: int = 1
    ) -> None:
        """Add each patch to `image` in place, at its position: the transpose of `extract_patches`."""
        size = self.patch_size
        channels = np.zeros(image.transpose(2, 0, 1).shape, image.dtype)
        row_span, column_span = count_patch_positions(image.shape, size)
        patch_rows = len(range(0, row_span, stride))
        by_offset = patches.reshape(size, size, len(channels), patch_rows, -1)
        for y, x in np.ndindex(size, size):
            channels[:, y : y + row_span : stride, x : x + column_span : stride] += by_offset[y, x]
        image += channels.transpose(1, 2, 0)


def count_patch_positions(image_shape: tuple[int, ...], patch_size: int) -> tuple[int, int]:
    """Return the number of vertical and of horizontal patch positions, at stride 1."""
    height, width = image_shape[:2]
    return height - patch_size + 1, width - patch_size + 1


def normalize_patches(patches: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Subtract each patch's mean and divide by its contrast, in place. Returns (means, contrasts)."""
    means = patches.mean(0)
    patches -= means
    variances = np.einsum("ij,ij->j", patches, patches) / len(patches)
    contrasts = np.sqrt(variances + CONTRAST_FLOOR)
    patches /= contrasts
    return means, contrasts


def fit_whitening_axes(patches: NDArray[Any]) -> NDArray[np.float32]:
    """Return A for normalized `patches`, with its rows in order of decreasing variance."""
    covariance = (patches @ patches.T).astype(float) / patches.shape[1]
    # Normalization removed the constant direction. Subtracting 1 sorts it first, where it is dropped.
    variances, eigenvectors = np.linalg.eigh(covariance - 1)
    deviations = np.sqrt(variances[1:].clip(0) + _EIGENVALUE_RIDGE)
    scaled_eigenvectors = _WHITENING_GAIN * eigenvectors[:, 1:] / deviations
    return np.ascontiguousarray(scaled_eigenvectors.T[::-1], np.float32)


def compute_pooling_weights(position_count: int, cell_count: int) -> NDArray[np.float32]:
    """Return triangular weights for one image axis, with shape (cells, positions). Rows sum to 1.

    Cells overlap, so that a small translation of the image changes the features little.
    """
    positions = (np.arange(position_count) + 0.5) * cell_count / position_count
    cell_centers = np.arange(cell_count)[:, None] + 0.5
    weights = (_POOLING_RADIUS - np.abs(positions - cell_centers)).clip(0)
    return np.asarray(weights / weights.sum(1, keepdims=True), np.float32)
