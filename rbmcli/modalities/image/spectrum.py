"""A Gaussian over images, with a separate variance for each DCT coefficient.

    S = σ·DᵀΛD·σ

S is the covariance. D is the discrete cosine transform (DCT) over rows, columns and channels, which
nearly decorrelates photographs (Ahmed, Natarajan and Rao, 1974). Λ holds the coefficients' variances.
σ holds each pixel's scale, which is low on a uniform background. A few images suffice to fit both.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...numerics.conjugate_gradient import solve_linear_systems

QUANTIZATION_VARIANCE = 1 / (12 * 255**2)
"""The variance of rounding to 256 levels, on a scale from 0 to 1. No DCT coefficient has less."""

_PRIOR_COUNT = 10  # the weight of the smoothed estimates, in images
_MIN_SCALE_SHRINKAGE = 0.01
_SCALE_BLUR_SIGMA = 1.5  # pixels
_EM_ITERATIONS = 4
_MAX_SOLVER_ITERATIONS = 300
_IMPUTATION_TOLERANCE = 1e-5


class SpectralGaussian(NamedTuple):
    """A zero-mean Gaussian with covariance S.

    Its rows are flattened images minus the mean image, on a scale where pixels run from 0 to 1.
    """

    variances: NDArray[Any]
    """Λ, with the shape of an image."""
    scales: NDArray[Any]
    """σ, with shape (columns,)."""

    def multiply_by_covariance(self, rows: NDArray[Any]) -> NDArray[Any]:
        """Return rows·S."""
        scales = self.scales.astype(rows.dtype)
        return np.asarray(self._filter_rows(rows * scales, 1) * scales)

    def multiply_by_precision(self, rows: NDArray[Any]) -> NDArray[Any]:
        """Return rows·S⁻¹."""
        inverse_scales = self.scales.astype(rows.dtype) ** -1
        return np.asarray(self._filter_rows(rows * inverse_scales, -1) * inverse_scales)

    def multiply_by_conditional_covariance(
        self, missing_mask: NDArray[np.bool_], rows: NDArray[Any], tolerance: float
    ) -> NDArray[Any]:
        """Return each row times the covariance of the missing pixels given the known ones.

        `missing_mask` broadcasts against `rows`. `tolerance` is the solver's relative residual.
        """
        return solve_linear_systems(
            apply_matrix=lambda vectors: missing_mask * self.multiply_by_precision(vectors),
            right_hand_sides=missing_mask * rows,
            apply_preconditioner=lambda vectors: (
                missing_mask * self.multiply_by_covariance(vectors)
            ),
            tolerance=tolerance,
            max_iterations=_MAX_SOLVER_ITERATIONS,
        )

    def compute_log_density(self, rows: NDArray[Any]) -> NDArray[np.float64]:
        """Return the log-density of each row, in nats."""
        variances = self.variances.astype(float)
        scales = self.scales.astype(float)
        squared_scores = np.square(_compute_dct(rows / scales, variances.shape)) / variances
        log_normalizer = np.log(2 * math.pi * variances.ravel() * scales**2).sum()
        return np.asarray(-0.5 * (squared_scores.reshape(len(rows), -1).sum(1) + log_normalizer))

    def sample_rows(self, row_count: int, generator: np.random.Generator) -> NDArray[np.float64]:
        """Return independent samples, with shape (row_count, columns)."""
        noise = generator.standard_normal((row_count, self.variances.size))
        return np.asarray(self._filter_rows(noise, 0.5) * self.scales)

    def impute_missing(
        self, rows: NDArray[Any], generator: np.random.Generator | None = None
    ) -> NDArray[Any]:
        """Return a copy of `rows` with each NaN at its conditional mean, or with `generator` a sample."""
        missing_mask = np.isnan(rows)
        imputed = rows.copy()
        is_incomplete = missing_mask.any(1)
        if not is_incomplete.any():
            return imputed
        missing_mask = missing_mask[is_incomplete]
        # An unconditional sample, or the mean, is corrected by its residuals at the known pixels.
        if generator:
            unconditional = self.sample_rows(len(missing_mask), generator)
        else:
            unconditional = np.zeros(missing_mask.shape)
        residuals = np.where(missing_mask, 0, rows[is_incomplete] - unconditional)
        conditional = unconditional - self.multiply_by_conditional_covariance(
            missing_mask, self.multiply_by_precision(residuals), _IMPUTATION_TOLERANCE
        )
        imputed[is_incomplete] = np.where(missing_mask, conditional, rows[is_incomplete])
        return imputed

    def _filter_rows(self, rows: NDArray[Any], exponent: float) -> NDArray[Any]:
        """Multiply each DCT coefficient of each row by its variance to the power `exponent`."""
        from scipy import fft

        coefficients = _compute_dct(rows, self.variances.shape)
        coefficients *= self.variances.astype(rows.dtype) ** exponent
        image_axes = range(1, coefficients.ndim)
        images = fft.idctn(coefficients, axes=image_axes, norm="ortho", overwrite_x=True)
        return np.reshape(images, rows.shape)


def fit_spectral_gaussian(
    rows: NDArray[Any], image_shape: tuple[int, ...]
) -> tuple[SpectralGaussian, NDArray[Any]]:
    """Return the Gaussian of centered `rows`, and those rows with each NaN replaced by a sample.

    With missing values, the fit takes a few iterations of stochastic EM.
    """
    missing_mask = np.isnan(rows)
    if not missing_mask.any():
        return _fit_complete_rows(rows, image_shape), rows
    # The nearest known pixel is a much better initial value than the mean.
    imputed = np.nan_to_num(rows)
    for row, row_mask in zip(imputed, missing_mask, strict=True):
        image = impute_nearest_neighbor(row.reshape(image_shape), row_mask.reshape(image_shape))
        row[:] = image.ravel()
    generator = np.random.default_rng(0)
    for _ in range(_EM_ITERATIONS):
        imputed = _fit_complete_rows(imputed, image_shape).impute_missing(rows, generator)
    return _fit_complete_rows(imputed, image_shape), imputed


def impute_nearest_neighbor(image: NDArray[Any], missing_mask: NDArray[np.bool_]) -> NDArray[Any]:
    """Return a copy of `image` with each missing value set to the nearest known one in its channel.

    A channel with no known value is unchanged.
    """
    from scipy import ndimage

    imputed = np.atleast_3d(image.copy())
    for channel, channel_mask in zip(imputed.T, np.atleast_3d(missing_mask).T, strict=True):
        if channel_mask.any() and not channel_mask.all():
            nearest_indices = ndimage.distance_transform_edt(
                channel_mask, return_distances=False, return_indices=True
            )
            channel[...] = channel[tuple(nearest_indices)]
    return imputed.reshape(image.shape)


def _fit_complete_rows(rows: NDArray[Any], image_shape: tuple[int, ...]) -> SpectralGaussian:
    """Fit rows that have no NaN.

    With few rows, each scale is shrunk toward the mean scale, and each variance toward the geometric
    mean of those at neighboring frequencies.
    """
    from scipy import ndimage

    shrinkage = _PRIOR_COUNT / (len(rows) + _PRIOR_COUNT)
    images = rows.reshape(-1, *image_shape)

    high_pass = images - ndimage.uniform_filter(images, 3, axes=(1, 2))
    channel_power = np.square(high_pass).mean(0, dtype=float).reshape(*image_shape[:2], -1)
    pixel_power = channel_power.mean(2) + QUANTIZATION_VARIANCE
    relative_power = ndimage.gaussian_filter(pixel_power, _SCALE_BLUR_SIGMA) / pixel_power.mean()
    shrunk_power = relative_power + max(shrinkage, _MIN_SCALE_SHRINKAGE) * (1 - relative_power)
    scales = np.sqrt(shrunk_power).repeat(math.prod(image_shape[2:]))

    squared_coefficients = np.square(_compute_dct(rows / scales.astype(rows.dtype), image_shape))
    raw_variances = squared_coefficients.mean(0, dtype=float) + QUANTIZATION_VARIANCE
    smoothed_variances = np.exp(ndimage.uniform_filter(np.log(raw_variances), 5, axes=(0, 1)))
    variances = raw_variances + shrinkage * (smoothed_variances - raw_variances)
    return SpectralGaussian(variances.astype(np.float32), scales.astype(np.float32))


def _compute_dct(rows: NDArray[Any], image_shape: tuple[int, ...]) -> NDArray[Any]:
    """Return each row's orthonormal DCT coefficients, with shape (rows, *image_shape)."""
    from scipy import fft

    image_axes = range(1, len(image_shape) + 1)
    return np.asarray(fft.dctn(rows.reshape(-1, *image_shape), axes=image_axes, norm="ortho"))
