"""The baseline predictor of ratings: an item's mean plus a user's bias."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# A bias is shrunk as if it had this many more residuals of zero. These constants were chosen on
# validation ratings; see benchmarks/ratings.py.
_ITEM_PRIOR_COUNT = 4
_USER_PRIOR_COUNT = 8
_ALTERNATION_COUNT = 5


def fit_item_means(
    user_indices: NDArray[Any], item_indices: NDArray[Any], ratings: NDArray[Any], item_count: int
) -> tuple[NDArray[Any], float]:
    """Return each item's mean net of the user biases, and the standard deviation of the residuals.

    The three arrays have an element for each rating, and are sorted by user. The method is
    alternating ridge regression.
    """
    global_mean = ratings.mean(dtype=float)
    centered = ratings - np.float32(global_mean)
    user_biases = np.zeros(user_indices[-1] + 1, np.float32)
    for _ in range(_ALTERNATION_COUNT):
        item_biases = _compute_shrunk_means(
            item_indices, centered - user_biases[user_indices], item_count, _ITEM_PRIOR_COUNT
        )
        residuals = centered - item_biases[item_indices]
        user_biases = compute_user_biases(user_indices, residuals, len(user_biases))
    residual_std = float((residuals - user_biases[user_indices]).std(dtype=float))
    return global_mean + item_biases.astype(float), residual_std


def compute_user_biases(
    user_indices: NDArray[Any], residuals: NDArray[Any], user_count: int
) -> NDArray[np.float32]:
    """Return each user's bias. `residuals` holds ratings minus item means, and NaN is ignored."""
    return _compute_shrunk_means(user_indices, residuals, user_count, _USER_PRIOR_COUNT)


def _compute_shrunk_means(
    group_indices: NDArray[Any], values: NDArray[Any], group_count: int, prior_count: float
) -> NDArray[np.float32]:
    is_missing = np.isnan(values)
    if is_missing.any():
        group_indices = group_indices[~is_missing]
        values = values[~is_missing]
    sums = np.bincount(group_indices, values, group_count)
    counts = np.bincount(group_indices, minlength=group_count)
    return np.asarray(sums / (counts + prior_count), np.float32)
