"""Extends a density over whitened principal components z = Ax to a density over images x.

    p(x) = p(z)·q(x | z)

The RBM gives p(z). The spectral Gaussian q gives every other direction, so p integrates to one.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...numerics.svd import MatrixOperator, compute_truncated_svd, orthonormalize_by_qr
from .spectrum import QUANTIZATION_VARIANCE, SpectralGaussian

# A visible unit's noise is 1, so the hidden units explain only a component's variance beyond that.
# Larger values improve reconstructions, and lower the likelihood. See benchmarks/photographs.py.
_MIN_DEVIATION = 1.5  # the standard deviation of the last component after whitening
_VARIANCE_EXPONENT = 0.075  # the others' grow as this power of their relative variance

_OVERSAMPLING_COUNT = 20
_SUBSPACE_ITERATIONS = 4


@dataclass(frozen=True)
class Whitening:
    """Maps centered images x, as rows, to their components z and back."""

    axes: NDArray[Any]
    """A, with shape (components, columns). Its rows are orthogonal."""
    gaussian: SpectralGaussian
    """q, whose covariance is S."""

    @cached_property
    def inverse_squared_norms(self) -> NDArray[np.float64]:
        """For each component, the squared norm of the change in x that changes it by 1."""
        return np.asarray(1 / np.square(self.axes, dtype=float).sum(1))

    @cached_property
    def _cross_covariance(self) -> NDArray[np.float64]:
        """A·S, the covariance of z and x under q."""
        return self.gaussian.multiply_by_covariance(self.axes.astype(float))

    @cached_property
    def precision(self) -> NDArray[np.float64]:
        """The inverse of the covariance of z under q."""
        return np.asarray(np.linalg.inv(self._cross_covariance @ self.axes.T), float)

    def compute_components(self, rows: NDArray[Any]) -> NDArray[Any]:
        """Return z = Ax for each row, with shape (rows, components)."""
        return np.asarray(rows @ self.axes.T)

    def reconstruct_rows(self, components: NDArray[Any]) -> NDArray[Any]:
        """Return the rows that have these components, and are zero in every other direction."""
        coefficients = components * self.inverse_squared_norms.astype(components.dtype)
        return np.asarray(coefficients @ self.axes)

    def sample_rows(
        self, components: NDArray[Any], generator: np.random.Generator
    ) -> NDArray[np.float64]:
        """Return a sample of q(x | z) for each row z of `components`."""
        unconditional = self.gaussian.sample_rows(len(components), generator)
        residuals = components - self.compute_components(unconditional)
        return np.asarray(unconditional + residuals @ self.precision @ self._cross_covariance)

    def compute_conditional_log_density(self, rows: NDArray[Any]) -> NDArray[np.float64]:
        """Return log q(x | z) = log q(x) - log q(z) for each row. It includes the log-Jacobian of z."""
        rows = rows.astype(float)
        components = self.compute_components(rows)
        log_determinant = np.linalg.slogdet(self.precision / (2 * math.pi))[1]
        squared_distances = (components @ self.precision * components).sum(1)
        component_log_density = 0.5 * (log_determinant - squared_distances)
        return np.asarray(self.gaussian.compute_log_density(rows) - component_log_density)

    def compute_residual_errors(self, rows: NDArray[Any]) -> NDArray[Any]:
        """Return each row's sum of squares in the directions that are orthogonal to `axes`."""
        residuals = rows - self.reconstruct_rows(self.compute_components(rows))
        return np.asarray(np.square(residuals).sum(1))


def fit_principal_axes(rows: NDArray[Any], component_count: int) -> NDArray[np.float32]:
    """Return the whitening matrix A for centered `rows`, with shape (component_count, columns).

    The axes come from a randomized SVD with a fixed seed, in order of decreasing variance.
    """
    column_count = rows.shape[1]
    basis_size = min(component_count + _OVERSAMPLING_COUNT, column_count)
    basis = np.random.default_rng(0).standard_normal((column_count, basis_size))

    def compute_covariance(projections: NDArray[Any]) -> NDArray[Any]:
        projections = projections.astype(float)
        return np.asarray(projections.T @ projections / len(rows))

    matrix = MatrixOperator(
        multiply=lambda basis: rows @ basis.astype(rows.dtype),
        multiply_transposed=lambda projections: (projections.T @ rows).T.astype(float),
        compute_gram_matrix=compute_covariance,
    )
    svd = compute_truncated_svd(
        matrix, matrix.multiply(basis), _SUBSPACE_ITERATIONS, orthonormalize_by_qr
    )
    unit_axes = svd.basis @ svd.rotation[:, :component_count]

    variances = svd.eigenvalues[:component_count].clip(0) + QUANTIZATION_VARIANCE
    target_deviations = _MIN_DEVIATION * (variances / variances[-1]) ** _VARIANCE_EXPONENT
    axes = unit_axes * (target_deviations / np.sqrt(variances))
    return np.ascontiguousarray(axes.T, np.float32)
