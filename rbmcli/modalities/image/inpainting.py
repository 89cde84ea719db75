"""Imputes missing pixels under a whitened model, whose density p(z)·q(x | z) `whitening` defines.

Under q alone the missing pixels are Gaussian. Only the few directions Y that change the components z
affect the RBM. Given the known pixels, the coordinates along Y and the hidden units again form an RBM,
with unit variances, and that reduced RBM is sampled.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...backends import Draws
from ...model.rbm import RBM
from ...model.units import Block, Gaussian
from ...sampling.annealing import Report, part_of
from ...sampling.forward import Inputs
from ...sampling.impute import filled
from ...sampling.population import generator
from .whitening import Whitening

# It can be loose: any Y gives an exact conditional, of a model that differs from q only along Y.
_DIRECTION_TOLERANCE = 0.03
_MIN_RELATIVE_EIGENVALUE = 1e-8


def inpaint_rows(
    rbm: RBM,
    whitening: Whitening,
    rows: NDArray[Any],
    steps: int,
    draws: Draws,
    as_means: bool,
    report: Report | None,
) -> NDArray[Any]:
    """Return centered `rows` with each NaN at its conditional mean if `as_means`, or else at a sample.

    `steps` is the number of Gibbs sweeps. Rows with the same missing pixels share one reduced RBM.
    """
    gaussian = whitening.gaussian
    missing_mask = np.isnan(rows)
    gaussian_means = gaussian.impute_missing(rows)
    imputed = gaussian_means.copy() if as_means else gaussian.impute_missing(rows, generator(draws))
    groups = _group_equal_rows(missing_mask)
    for group_index, row_indices in enumerate(groups):
        directions, dual_directions = _compute_directions(whitening, missing_mask[row_indices[0]])
        coordinates = _infer_coordinates(
            rbm,
            whitening,
            components=whitening.compute_components(gaussian_means[row_indices]),
            loadings=whitening.compute_components(directions),
            steps=steps,
            draws=draws.branch(group_index),
            as_means=as_means,
            report=part_of(report, group_index / len(groups), (group_index + 1) / len(groups)),
        )
        deviations = imputed[row_indices] - gaussian_means[row_indices]
        imputed[row_indices] += (coordinates - deviations @ dual_directions.T) @ directions
    return imputed


def _group_equal_rows(mask: NDArray[np.bool_]) -> list[list[int]]:
    """Return the indices of each set of equal rows, in order of first occurrence."""
    groups: dict[bytes, list[int]] = {}
    for row_index, row in enumerate(mask):
        groups.setdefault(row.tobytes(), []).append(row_index)
    return list(groups.values())


def _compute_directions(
    whitening: Whitening, missing_mask: NDArray[np.bool_]
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return Y and its dual basis for one image's mask, each with shape (directions, columns).

    Under q, the coordinates of the missing pixels along the rows of Y are standard normal. The dot
    products with the dual basis give those coordinates.
    """
    gaussian = whitening.gaussian
    basis = gaussian.multiply_by_conditional_covariance(
        missing_mask, whitening.axes, _DIRECTION_TOLERANCE
    ).astype(float)
    dual_basis = gaussian.multiply_by_precision(basis)
    eigenvalues, eigenvectors = np.linalg.eigh(basis @ dual_basis.T)
    is_kept = eigenvalues > _MIN_RELATIVE_EIGENVALUE * eigenvalues[-1]
    orthonormalizer = (eigenvectors[:, is_kept] / np.sqrt(eigenvalues[is_kept])).T
    return orthonormalizer @ basis, orthonormalizer @ dual_basis


def _infer_coordinates(
    rbm: RBM,
    whitening: Whitening,
    *,
    components: NDArray[Any],
    loadings: NDArray[Any],
    steps: int,
    draws: Draws,
    as_means: bool,
    report: Report | None,
) -> NDArray[Any]:
    """Return the mean or a sample of the coordinates u, with shape (rows, directions).

    The RBM's visible units are z = components + u·loadings, and the density of u is proportional to
    N(u; 0, I)·p(z)/q(z). `components` has shape (rows, components), and `loadings` has shape
    (directions, components).
    """
    backend = rbm.backend
    row_count, component_count = components.shape
    direction_count = len(loadings)
    if not direction_count:
        return np.zeros((row_count, 0))
    visible_bias = backend.to_numpy(rbm.visible.bias)
    variances = rbm.visible.detached(np.ones(len(visible_bias))).free_means()[:component_count]
    precision_difference = np.diag(1 / variances) - whitening.precision
    coordinate_precision = np.eye(direction_count) + loadings @ precision_difference @ loadings.T
    eigenvalues, eigenvectors = np.linalg.eigh(coordinate_precision)
    covariance_root = (eigenvectors / np.sqrt(eigenvalues)).T
    linear_terms = visible_bias[:component_count] - components @ precision_difference
    means = linear_terms @ loadings.T @ covariance_root.T @ covariance_root

    # The reduced RBM's visible units are the standardized coordinates, then z at `means`, then any
    # label. Those for z are clamped, and shift each row's hidden biases.
    gaussian_count = direction_count + component_count
    reduced_rbm = RBM(
        backend, [Block(Gaussian(), gaussian_count), *rbm.inputs[1:]], rbm.hidden.blocks
    )
    weights = backend.to_numpy(rbm.weights)
    coordinate_weights = covariance_root @ loadings @ weights[:component_count]
    backend.write(reduced_rbm.weights, np.vstack([coordinate_weights, weights]))
    reduced_bias = np.append(np.zeros(gaussian_count), visible_bias[component_count:])
    backend.write(reduced_rbm.visible.bias, reduced_bias)
    backend.copy(rbm.hidden.bias, reduced_rbm.hidden.bias)
    known = np.full((row_count, reduced_rbm.visible.width), np.nan)
    known[:, direction_count:gaussian_count] = components + means @ loadings
    visible = filled(reduced_rbm, Inputs(known, has_missing=True), steps, draws, as_means, report)
    return np.asarray(means + visible[:, :direction_count] @ covariance_root)
