"""Fits the RBM of implicit feedback: of which items each user interacted with.

Both unit layers are Gaussian, so the model is probabilistic PCA and needs no gradient descent. Its
precision matrix is I - WWᵀ. The likelihood is maximal when the columns of W are the principal axes
of the scaled interaction matrix, each times √(1 - noise / its variance). The noise is the variance
of the first axis that is left out.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...backends import Array, Backend, Draws
from ...numerics.svd import MatrixOperator, compute_truncated_svd, orthonormalize_by_gram_matrix
from .interactions import Interactions

_OVERSAMPLING_COUNT = 16  # axes that are computed besides those requested, for accuracy
_ITERATION_COUNT = 4
_EIGENVALUE_EPSILON = 1e-10


def fit_implicit_weights(
    backend: Backend,
    interactions: Interactions,
    item_scales: NDArray[Any],
    hidden_count: int,
    seed: int,
) -> tuple[NDArray[Any], float]:
    """Return the maximum-likelihood weights, and the squared reconstruction error per user.

    `item_scales` has shape (items,). The weights have shape (items, `hidden_count`).
    """
    values = interactions.compute_implicit_values(item_scales)
    axis_count = hidden_count + _OVERSAMPLING_COUNT
    projections = backend.zeros((interactions.user_count, axis_count))
    backend.gaussian(projections, Draws.of(seed, "choices"))
    matrix = _make_operator(backend, interactions, backend.array(values), projections)
    svd = compute_truncated_svd(
        matrix, projections, _ITERATION_COUNT, orthonormalize_by_gram_matrix
    )
    variances = svd.eigenvalues.clip(_EIGENVALUE_EPSILON)
    signal_variances = variances[:hidden_count]
    noise_variance = variances[hidden_count]
    axis_lengths = np.sqrt(1 - noise_variance / signal_variances)
    weights = svd.basis @ (svd.rotation[:, :hidden_count] * axis_lengths)
    # The sign of an axis is arbitrary. Make the weight with the largest magnitude positive.
    weights *= np.sign(weights.max(0) + weights.min(0))

    total_squares = np.square(values).sum(dtype=float)
    explained_squares = (signal_variances - noise_variance**2 / signal_variances).sum()
    return weights, float(total_squares - explained_squares) / interactions.user_count


def _make_operator(
    backend: Backend, interactions: Interactions, values: Array, projection_buffer: Array
) -> MatrixOperator:
    """Return the sparse users x items matrix that has `values`. Products reuse `projection_buffer`."""
    user_pattern = interactions.make_user_pattern(backend)
    item_pattern = interactions.make_item_pattern(backend)
    basis_buffer = backend.zeros((len(item_pattern.starts) - 1, projection_buffer.shape[1]))

    def multiply(basis: NDArray[Any]) -> Array:
        backend.write(basis_buffer, basis)
        backend.sparse_mult(user_pattern, values, basis_buffer, projection_buffer)
        return projection_buffer

    def multiply_transposed(projections: Array) -> NDArray[Any]:
        backend.sparse_mult(item_pattern, values, projections, basis_buffer)
        return backend.to_numpy(basis_buffer).astype(float)

    def compute_gram_matrix(projections: Array) -> NDArray[Any]:
        return backend.to_numpy(backend.mult(projections.T, projections)).astype(float)

    return MatrixOperator(multiply, multiply_transposed, compute_gram_matrix)
