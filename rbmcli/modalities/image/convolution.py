"""Applies layers that were trained on patches to every position of whole images."""

import itertools
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from ...backends import Array
from ...model.layer import Layer
from ...model.rbm import RBM
from ...numerics.conjugate_gradient import solve_linear_systems
from ...sampling.downward import pass_downward
from .patches import (
    PatchExtractor,
    compute_pooling_weights,
    count_patch_positions,
    normalize_patches,
)
from .spectrum import impute_nearest_neighbor

_MAX_VALUES_PER_BAND = 2**21  # in the widest layer's buffer
_IMPUTATION_ITERATIONS = 4
_SOLVER_ITERATIONS = 8
_SOLVER_TOLERANCE = 1e-3
_PRECONDITIONER_EPSILON = 1e-9  # for pixels outside every band that has a missing value


class PatchConvolution:
    """Runs patch layers over images of one shape, a band of rows at a time. It owns its buffers.

    An image has shape (height, width, channels), and values from 0 to 1.
    """

    def __init__(
        self, layers: Sequence[Layer], extractor: PatchExtractor, image_shape: tuple[int, ...]
    ) -> None:
        self._layers = layers
        self._extractor = extractor
        self._backend = layers[0].backend
        self._position_counts = count_patch_positions(image_shape, extractor.patch_size)
        patch_rows, patch_columns = self._position_counts
        widths = [len(extractor.axes), *(layer.hidden.width for layer in layers)]
        # A band holds from one row of patches to a whole image, each with room for padding.
        self._max_patch_count = min(
            max(_MAX_VALUES_PER_BAND // max(widths), patch_columns + 1),
            (patch_rows + 1) * (patch_columns + 1),
        )
        self._buffers = [self._backend.zeros((self._max_patch_count, width)) for width in widths]
        self._axes = self._backend.array(extractor.axes)

    def compute_pooled_features(self, images: NDArray[Any], grid: tuple[int, ...]) -> NDArray[Any]:
        """Return the signed square root of each top unit's mean activation in each cell of `grid`.

        The result has shape (images, cells * units).
        """
        backend = self._backend
        extractor = self._extractor
        row_weights, column_weights = map(compute_pooling_weights, self._position_counts, grid)
        sums = backend.zeros((len(images), grid[0] * grid[1], self._layers[-1].hidden.width))
        for band in extractor.split_into_bands(images[0], self._max_patch_count):
            patch_rows = slice(band.start, band.stop - extractor.patch_size + 1)
            weights = backend.array(np.kron(row_weights[:, patch_rows], column_weights))
            for image, image_sums in zip(images, sums, strict=True):
                patches = extractor.extract_patches(image[band])
                normalize_patches(patches)
                backend.mult(weights, self._encode_patches(patches), image_sums, beta=1)
        means = backend.on_host(sums).reshape(len(images), -1)
        return np.asarray(np.sign(means) * np.sqrt(np.abs(means)))

    def reconstruct_image(self, image: NDArray[Any]) -> NDArray[Any]:
        """Return, for each pixel, the mean of the reconstructions of the patches that contain it.

        Each reconstruction keeps its patch's channel means and contrast.
        """
        extractor = self._extractor
        pixel_count = extractor.patch_size**2
        total = np.zeros_like(image)
        projection = self._backend.array(
            extractor.inverse_axes @ extractor.channel_centering_matrix
        )
        for band in extractor.split_into_bands(image, self._max_patch_count):
            patches = extractor.extract_patches(image[band])
            means, contrasts = normalize_patches(patches)
            channel_means = patches.reshape(pixel_count, -1, len(means)).mean(0)
            offsets = np.tile(channel_means, (pixel_count, 1))
            normalized = self._reconstruct_patches(patches, projection) + offsets
            extractor.accumulate_patches(normalized * contrasts + means, total[band])
        row_overlaps, column_overlaps = (
            np.convolve(np.ones(position_count), np.ones(extractor.patch_size))
            for position_count in self._position_counts
        )
        total /= row_overlaps[:, None, None]
        total /= column_overlaps[:, None]
        return total

    def impute_image(self, image: NDArray[Any]) -> NDArray[Any]:
        """Return `image` with each NaN set so that patches are closest to their own reconstructions.

        That averages overlapping patches in the whitened space: the missing pixels minimize
        Σ|z - E[v | h]|², with more weight on low-contrast patches. The first iteration omits h, which
        the rough initial estimate would bias.
        """
        if not np.isnan(image).any():
            return image
        stride = max(self._extractor.patch_size // 3, 1)
        # Padding, which counts as missing, lets strided patches reach the last row and column.
        padding = [(0, -(count - 1) % stride) for count in self._position_counts] + [(0, 0)]
        missing_mask = np.pad(np.isnan(image), padding, constant_values=True)
        estimate = impute_nearest_neighbor(np.pad(image, padding), missing_mask)
        estimate = np.nan_to_num(estimate, copy=False)
        all_bands = self._extractor.split_into_bands(estimate, self._max_patch_count, stride)
        bands = [band for band in all_bands if missing_mask[band].any()]
        for iteration in range(_IMPUTATION_ITERATIONS):
            estimate += self._compute_update(
                estimate, missing_mask, bands, stride, uses_hidden_units=iteration > 0
            )
        return np.asarray(estimate[: len(image), : image.shape[1]])

    def _compute_update(
        self,
        estimate: NDArray[Any],
        missing_mask: NDArray[np.bool_],
        bands: list[slice],
        stride: int,
        uses_hidden_units: bool,
    ) -> NDArray[Any]:
        """Return the least-squares change to the missing pixels of `estimate`.

        The contrasts and the hidden units are fixed at those of `estimate`. The normal equations are
        solved by conjugate gradients, with a Jacobi preconditioner.
        """
        backend = self._backend
        extractor = self._extractor
        axes = backend.array(extractor.axes @ extractor.channel_centering_matrix)
        gram_matrix = backend.mult(axes.T, axes)
        projection = backend.mult(backend.array(extractor.inverse_axes), gram_matrix)
        gram_diagonal = backend.to_numpy(gram_matrix).diagonal()[:, None]
        weights_by_band = []
        targets = np.zeros_like(estimate)
        diagonal = np.full_like(estimate, _PRECONDITIONER_EPSILON)
        for band in bands:
            patches = extractor.extract_patches(estimate[band], stride)
            _, contrasts = normalize_patches(patches)
            patch_weights = 1 / contrasts
            weights_by_band.append(patch_weights)
            extractor.accumulate_patches(gram_diagonal * patch_weights, diagonal[band], stride)
            if uses_hidden_units:
                extractor.accumulate_patches(
                    self._reconstruct_patches(patches, projection), targets[band], stride
                )

        def apply_normal_matrix(pixels: NDArray[Any]) -> NDArray[Any]:
            image = pixels.reshape(estimate.shape)
            total = np.zeros_like(estimate)
            for band, weights in zip(bands, weights_by_band, strict=True):
                products = backend.mult(
                    gram_matrix, backend.share(extractor.extract_patches(image[band], stride))
                )
                extractor.accumulate_patches(
                    backend.on_host(products) * weights, total[band], stride
                )
            total *= missing_mask
            return total.reshape(1, -1)

        targets *= missing_mask
        update = solve_linear_systems(
            apply_matrix=apply_normal_matrix,
            right_hand_sides=targets.reshape(1, -1) - apply_normal_matrix(estimate),
            apply_preconditioner=lambda residual: residual / diagonal.ravel(),
            tolerance=_SOLVER_TOLERANCE,
            max_iterations=_SOLVER_ITERATIONS,
        )
        return update.reshape(estimate.shape)

    def _encode_patches(self, patches: NDArray[Any]) -> Array:
        """Return the top layer's means for normalized patches, as a view of shape (patches, units)."""
        states = [buffer[: patches.shape[1]] for buffer in self._buffers]
        self._backend.mult(self._backend.share(patches).T, self._axes.T, states[0])
        for layer, (visible, hidden) in zip(self._layers, itertools.pairwise(states), strict=True):
            layer.h_from_v(visible, mean=hidden)
        return states[-1]

    def _reconstruct_patches(self, patches: NDArray[Any], projection: Array) -> NDArray[Any]:
        """Return the reconstructed visible units times `projection`, with a column for each patch."""
        state = pass_downward(
            cast(Sequence[RBM], self._layers), self._encode_patches(patches), self._buffers
        )
        return self._backend.on_host(self._backend.mult(projection.T, state.T))
