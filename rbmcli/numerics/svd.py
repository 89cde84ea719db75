"""Leading singular vectors by randomized subspace iteration (Halko, Martinsson and Tropp, 2011)."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..backends import Array, Backend

_MIN_RELATIVE_EIGENVALUE = 1e-10
_ESTIMATE_OVERSAMPLING_COUNT = 7
_ESTIMATE_ITERATION_COUNT = 4


class MatrixOperator(NamedTuple):
    """A matrix A of shape (rows, columns), which may be dense or sparse, and on any device."""

    multiply: Callable[[NDArray[Any]], Array]
    """Takes a host basis B of shape (columns, axes), and returns the projections P = A·B."""
    multiply_transposed: Callable[[Array], NDArray[Any]]
    """Takes P, and returns Aᵀ·P on the host in float64."""
    compute_gram_matrix: Callable[[Array], NDArray[Any]]
    """Takes P, and returns a positive multiple of Pᵀ·P on the host in float64."""


class TruncatedSvd(NamedTuple):
    """The leading right singular vectors of a matrix, which are the columns of `basis @ rotation`."""

    basis: NDArray[Any]
    """Shape (columns, axes)."""
    rotation: NDArray[Any]
    """Shape (axes, axes)."""
    eigenvalues: NDArray[Any]
    """The squared singular values, scaled as `compute_gram_matrix` scales them, in descending order."""


def compute_truncated_svd(
    matrix: MatrixOperator,
    projections: Array,
    iteration_count: int,
    orthonormalize: Callable[[NDArray[Any]], NDArray[Any]],
) -> TruncatedSvd:
    """Iterate from random `projections` of shape (rows, axes). The last axes are the least accurate."""
    for _ in range(iteration_count):
        basis = orthonormalize(matrix.multiply_transposed(projections))
        projections = matrix.multiply(basis)
    eigenvalues, eigenvectors = np.linalg.eigh(matrix.compute_gram_matrix(projections))
    return TruncatedSvd(basis, eigenvectors[:, ::-1], eigenvalues[::-1])


def orthonormalize_by_qr(vectors: NDArray[Any]) -> NDArray[Any]:
    """Return orthonormal columns with the span of `vectors`, however ill-conditioned those are."""
    return np.asarray(np.linalg.qr(vectors).Q)


def orthonormalize_by_gram_matrix(vectors: NDArray[Any]) -> NDArray[Any]:
    """Return orthonormal columns with the span of `vectors`, and zeros for any dependent ones.

    This is faster than QR for tall matrices.
    """
    eigenvalues, eigenvectors = np.linalg.eigh(vectors.T @ vectors)
    is_independent = eigenvalues > _MIN_RELATIVE_EIGENVALUE * eigenvalues[-1]
    norms = np.sqrt(np.where(is_independent, eigenvalues, np.inf))
    return np.asarray(vectors @ (eigenvectors / norms))


def estimate_leading_axes(
    backend: Backend, matrix: Array, count: int
) -> tuple[list[float], NDArray[Any]]:
    """Return the `count` largest singular values of a backend's matrix, and its right vectors as rows.

    Unlike `compute_truncated_svd`, it is for use between training steps: it calls einsum and not
    BLAS, whose idle threads would spin against the backend's.
    """
    axis_count = min(count + _ESTIMATE_OVERSAMPLING_COUNT, *matrix.shape)
    axes = np.random.default_rng(0).standard_normal((axis_count, matrix.shape[1]))
    for factor in (matrix.T, matrix) * _ESTIMATE_ITERATION_COUNT:
        products = backend.to_numpy(backend.mult(backend.array(axes), factor)).astype(float)
        eigenvalues, eigenvectors = np.linalg.eigh(np.einsum("ij,kj", products, products))
        singular_values = np.sqrt(eigenvalues.clip(1e-12 * eigenvalues[-1] + 1e-30))
        axes = np.einsum("ik,ij->kj", eigenvectors / singular_values, products)
    return singular_values[::-1][:count].tolist(), axes[::-1][:count]
