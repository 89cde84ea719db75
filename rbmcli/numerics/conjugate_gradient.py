"""Solves batches of linear systems by preconditioned conjugate gradients (Hestenes and Stiefel, 1952)."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

LinearOperator = Callable[[NDArray[Any]], NDArray[Any]]
"""Multiplies each row of its argument by a symmetric positive definite matrix."""


def solve_linear_systems(
    apply_matrix: LinearOperator,
    right_hand_sides: NDArray[Any],
    apply_preconditioner: LinearOperator,
    tolerance: float,
    max_iterations: int,
) -> NDArray[Any]:
    """Return x such that `apply_matrix(x)` is `right_hand_sides`. Both have shape (systems, unknowns).

    `apply_preconditioner` approximates the matrix's inverse. Each system stops independently, when
    its preconditioned residual norm has fallen to `tolerance` times its initial value. After
    `max_iterations`, the current estimate is returned whether or not it has converged.
    """
    solution = np.zeros_like(right_hand_sides)
    residual = right_hand_sides.copy()
    direction = apply_preconditioner(residual).copy()
    squared_norm = _compute_row_dot_products(residual, direction)
    threshold = tolerance**2 * squared_norm
    for _ in range(max_iterations):
        is_active = squared_norm > threshold
        if not is_active.any():
            break
        matrix_direction = apply_matrix(direction)
        curvature = _compute_row_dot_products(direction, matrix_direction)
        step_size = np.divide(squared_norm, curvature, out=0 * squared_norm, where=is_active)
        solution += step_size * direction
        residual -= step_size * matrix_direction
        preconditioned_residual = apply_preconditioner(residual)
        previous_squared_norm = squared_norm
        squared_norm = _compute_row_dot_products(residual, preconditioned_residual)
        direction *= np.divide(
            squared_norm, previous_squared_norm, out=0 * squared_norm, where=is_active
        )
        direction += preconditioned_residual
    return solution


def _compute_row_dot_products(left: NDArray[Any], right: NDArray[Any]) -> NDArray[Any]:
    """Return the dot product of each pair of rows, with shape (rows, 1)."""
    return np.asarray(np.einsum("ij,ij->i", left, right)[:, None])
