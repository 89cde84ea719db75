"""Arithmetic on weights, and on their logarithms."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def log_sum_exp(values: NDArray[Any]) -> Any:
    """Along the last axis."""
    top = values.max(-1, keepdims=True)
    return top[..., 0] + np.log(np.exp(values - top).sum(-1))


def log_sums_by(
    groups: NDArray[np.intp], values: NDArray[Any], count: int = 0
) -> NDArray[np.float64]:
    """log Σ exp, over the values of each group. -inf for a group that has none."""
    sums = np.full(count or groups.max() + 1, -np.inf)
    np.logaddexp.at(sums, groups, values)
    return sums


def log_shares(log_weights: NDArray[Any]) -> NDArray[np.float64]:
    return np.asarray(log_weights - log_sum_exp(log_weights)[..., None])


def shares_of(log_weights: NDArray[Any]) -> NDArray[np.float64]:
    return np.asarray(np.exp(log_shares(log_weights)))


def effective_count(log_weights: NDArray[Any]) -> float:
    """Return `compute_effective_count` of the weights that have these logarithms."""
    return compute_effective_count(shares_of(log_weights))


def compute_effective_count(weights: NDArray[Any]) -> float:
    """Return how many equal weights would give an average as precise (Kish, 1965)."""
    return float(weights.sum() ** 2 / np.square(weights).sum())


def flatten_weights(log_weights: NDArray[Any], min_count: float) -> NDArray[np.float64]:
    """Return `log_weights`, scaled toward zero until their effective count is at least `min_count`."""
    while effective_count(log_weights) < min_count:
        log_weights = 0.9 * log_weights
    return np.asarray(log_weights)


def systematic(weights: NDArray[Any], count: int, offset: float) -> NDArray[np.intp]:
    """`count` ascending numbers, each as often as its weight says. `offset` is uniform from 0 to 1."""
    ends = np.cumsum(weights)
    points = (offset + np.arange(count)) / count
    return np.asarray(np.searchsorted(ends[:-1], points * ends[-1], side="right"))
