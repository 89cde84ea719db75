"""Means and variances. They use einsum, since BLAS would leave its threads spinning against ours."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..backends import Draws, NumpyBackend
from ..numerics.svd import estimate_leading_axes
from ..sampling.forward import ForwardPass


def column_moments(batches: Iterable[NDArray[Any]], weights: Any = None) -> NDArray[np.float64]:
    """Each column's weighted mean and variance, over the cells that are not NaN."""
    totals, start = np.zeros((3, 1)), 0
    for batch in batches:
        shares = np.ones(len(batch)) if weights is None else weights[start : start + len(batch)]
        shares, start = shares.astype(batch.dtype), start + len(batch)
        sums = np.einsum("i,ij", shares, batch)
        counts = np.full(len(sums), shares.sum())
        if np.isnan(sums).any():
            counts, batch = np.einsum("i,ij", shares, ~np.isnan(batch)), np.nan_to_num(batch)
            sums = np.einsum("i,ij", shares, batch)
        weighted = batch if weights is None else shares[:, None] * batch
        totals = totals + np.array([counts, sums, np.einsum("ij,ij->j", weighted, batch)])
    means, squares = totals[1:] / np.where(totals[0] > 0, totals[0], 1)
    return np.array([means, np.maximum(squares - means**2, 0)])


def output_moments(forward: ForwardPass) -> NDArray[np.float64]:
    batches = map(forward.backend.on_host, forward.batches(Draws.of(0, "moments")))
    return column_moments(batches, forward.inputs.weights)


def components(rows: NDArray[Any], count: int) -> NDArray[Any]:
    """Each row's place along the first principal axes."""
    centred = rows - rows.mean(0)
    return np.asarray(centred @ estimate_leading_axes(NumpyBackend(), centred, count)[1].T)


def top_variance(rows: NDArray[Any]) -> float:
    """The mean square along the first principal axis, by power iteration."""
    axis, variance = np.random.default_rng(0).standard_normal(rows.shape[1], np.float32), 0.0
    for _ in range(12):
        axis = np.einsum("i,ij", np.einsum("ij,j", rows, axis), rows) / len(rows)
        variance = math.sqrt(np.square(axis, dtype=float).sum())
        axis /= variance or 1
    return variance
