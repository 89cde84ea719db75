"""Effective couplings between discrete visible units (Tubiana, Cocco and Monasson, 2019).

To second order in the weights, state a of unit i and state b of unit j add to log p(v) the term

    J_ij(a, b) = Σₘ w_im(a)·w_jm(b)·E[Var(hₘ | v)].

So J = F·Fᵀ, where the factors F are the weights times the hidden units' standard deviations. `sizes`
is each unit's number of rows in F: 1 for a binary unit, and otherwise its number of states.
"""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..backends import Array, Backend, Ops, Value
from ..model.rbm import RBM
from ..progress import track_items, track_stage

_TILE_SIZE = 1024
"""The number of rows and columns of J that are computed at once, unless one unit has more."""
_MAX_BUFFER_SIZE = 2**23
_GRAM_PANEL_HEIGHT = 256
_MIN_GRAM_FLOP_COUNT = 1e10
"""A cheaper J is computed directly, because Gram matrices lose more digits to cancellation."""


def compute_hidden_variances(rbm: RBM, visible: NDArray[Any]) -> NDArray[np.float64]:
    """Return each hidden unit's conditional variance, averaged over the rows of `visible`."""
    backend = rbm.backend
    product = backend.mult(backend.array(visible), rbm.weights)
    variances = rbm.hidden.compute_variances(product, out=product)
    return np.asarray(backend.to_numpy(variances).mean(0, dtype=float))


def to_zero_sum_gauge(weights: NDArray[Any], alphabet_size: int) -> NDArray[Any]:
    """Return the weights of equal categorical units, shifted so that they sum to zero in each.

    `weights` has shape (units x alphabet size, hidden units), and the result has shape
    (units, alphabet size, hidden units).
    """
    sizes = np.full(len(weights) // alphabet_size, alphabet_size)
    return _center_states(weights, sizes).reshape(len(sizes), alphabet_size, -1)


def iterate_coupling_rows(
    backend: Backend, factors: NDArray[Any], sizes: NDArray[np.intp]
) -> Iterator[NDArray[Any]]:
    """Yield batches of the rows of J, in the zero-sum gauge and with zeros within each unit."""
    width = len(factors)
    device_factors = backend.array(_center_states(factors, sizes))
    unit_indices = np.arange(len(sizes)).repeat(sizes)
    batch_size = max(_MAX_BUFFER_SIZE // width, 1)
    for start in track_items(range(0, width, batch_size), "Computing couplings"):
        rows = slice(start, start + batch_size)
        couplings = backend.on_host(backend.mult(device_factors[rows], device_factors.T))
        couplings[unit_indices[rows, None] == unit_indices] = 0
        yield couplings


def compute_coupling_norms(
    backend: Backend, factors: NDArray[Any], sizes: NDArray[np.intp]
) -> NDArray[Any]:
    """Return the Frobenius norm of each J_ij in the zero-sum gauge, with a zero diagonal.

    The result has shape (units, units). A binary unit counts as a categorical one of two states.
    """
    factors = _center_states(factors, sizes)
    # In that gauge, the two states of a binary unit have the weights -w/2 and w/2.
    factors[(sizes == 1).repeat(sizes)] *= math.sqrt(0.5)
    width, hidden_count = factors.shape
    direct_flop_count = width**2 * hidden_count
    gram_flop_count = (len(sizes) ** 2 / 2 + width) * hidden_count**2
    has_equal_sizes = sizes.min() == sizes.max()
    if has_equal_sizes and direct_flop_count > max(gram_flop_count, _MIN_GRAM_FLOP_COUNT):
        squares = _sum_squares_by_gram(backend, factors.reshape(len(sizes), -1, hidden_count))
    else:
        squares = _sum_squares_directly(backend, factors, sizes)
    upper_norms = np.sqrt(np.triu(squares, 1).clip(0))
    return np.asarray(upper_norms + upper_norms.T)


def subtract_average_product(norms: NDArray[Any]) -> NDArray[Any]:
    """Return `norms` less what each unit's own variability explains (Dunn et al., 2008)."""
    sums = norms.sum(1, dtype=float)
    factors = (sums / math.sqrt(sums.sum() or 1)).astype(norms.dtype)
    return np.asarray(norms - np.outer(factors, factors))


def rank_pairs(scores: NDArray[Any], min_separation: int = 1) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the indices i and j with j - i >= `min_separation`, in descending order of score."""
    with track_stage("Sorting pairs"):
        i, j = np.triu_indices(len(scores), min_separation)
        order = np.argsort(-scores[i, j], kind="stable")
        return i[order], j[order]


def compute_unit_importances(weights: NDArray[Any], variances: NDArray[Any]) -> NDArray[np.float64]:
    """Return, for each hidden unit, the largest Frobenius norm of its term in any J_ij.

    `weights` is a result of `to_zero_sum_gauge`, and `variances` of `compute_hidden_variances`.
    """
    site_norms = np.linalg.norm(weights, axis=1)
    two_largest_norms = np.sort(site_norms, 0)[-2:]
    return np.asarray(two_largest_norms.prod(0) * variances)


def _center_states(factors: NDArray[Any], sizes: NDArray[np.intp]) -> NDArray[Any]:
    """Return a copy of `factors` in which the rows of each categorical unit sum to zero."""
    centered = factors.copy()
    for size, end in zip(sizes, sizes.cumsum(), strict=True):
        if size > 1:
            centered[end - size : end] -= factors[end - size : end].mean(0)
    return centered


def _sum_squares_directly(
    backend: Backend, factors: NDArray[Any], sizes: NDArray[np.intp]
) -> NDArray[Any]:
    """Return a matrix whose upper triangle is ‖J_ij‖², computing one tile of J at a time."""
    device_factors = backend.array(factors)
    bounds = np.cumsum([0, *sizes])
    _, first_units = np.unique(bounds[:-1] // _TILE_SIZE, return_index=True)
    groups = []  # of whole units: their indices, their factors, and a matrix that sums each one's rows
    for start, end in itertools.pairwise([*first_units, len(sizes)]):
        indicator = np.eye(end - start, dtype=np.uint8).repeat(sizes[start:end], 1)
        rows = device_factors[bounds[start] : bounds[end]]
        groups.append((slice(start, end), rows, backend.array(indicator)))
    buffer = backend.zeros(max(len(rows) for _, rows, _ in groups) ** 2)
    squares = np.zeros((len(sizes), len(sizes)), backend.dtype)
    tiles = list(itertools.combinations_with_replacement(groups, 2))
    for first_group, second_group in track_items(tiles, "Computing couplings"):
        i, left, left_indicator = first_group
        j, right, right_indicator = second_group
        tile = buffer[: len(left) * len(right)].reshape(len(left), len(right))
        backend.mult(left, right.T, tile)
        backend.fuse(_compute_square)(tile, out=tile)
        row_sums = backend.mult(left_indicator, tile)
        squares[i, j] = backend.on_host(backend.mult(right_indicator, row_sums.T)).T
    return squares


def _sum_squares_by_gram(backend: Backend, factors: NDArray[Any]) -> NDArray[Any]:
    """Like `_sum_squares_directly`, for `factors` of shape (units, states, hidden units).

    With the Gram matrix G_i = F_iᵀF_i, ‖J_ij‖² = Σ G_i(m, n)·G_j(m, n). By symmetry, a pair then costs
    hidden²/2 multiplications instead of states²·hidden. A few rows m are in memory at a time.
    """
    unit_count, _, hidden_count = factors.shape
    squares: Array = backend.zeros((unit_count, unit_count))
    row_count = max(_MAX_BUFFER_SIZE // (unit_count * hidden_count), 1)
    row_count = min(row_count, math.ceil(hidden_count / 16))  # a diagonal block is computed whole
    with track_stage("Computing couplings") as stage:
        for m in range(0, hidden_count, row_count):
            stage.report_fraction(1 - (1 - m / hidden_count) ** 2)
            gram_rows = factors[..., m : m + row_count].mT @ factors[..., m:]
            gram_rows[..., row_count:] *= math.sqrt(2)  # stands for the lower triangle too
            features = backend.share(gram_rows.reshape(unit_count, -1))
            for start in range(0, unit_count, _GRAM_PANEL_HEIGHT):
                panel = slice(start, start + _GRAM_PANEL_HEIGHT)
                backend.mult(features[panel], features[start:].T, squares[panel, start:], beta=1)
    return backend.on_host(squares)


def _compute_square(ops: Ops, value: Value) -> Value:
    return value * value
