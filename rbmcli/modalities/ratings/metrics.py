"""Metrics of how well ranked lists of items predict the users' held-out interactions."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

RANK_CUTOFF = 10
"""The length of the lists that are evaluated."""


def compute_ranking_metrics(
    is_hit: NDArray[np.bool_], relevant_counts: NDArray[Any]
) -> dict[str, float]:
    """Return precision, recall and nDCG at `RANK_CUTOFF`, each averaged over the users.

    `is_hit` has shape (users, at most `RANK_CUTOFF`), and marks the ranks that hold a held-out item.
    `relevant_counts` has each user's number of held-out items, which is at least 1. With no user,
    every metric is 0.
    """
    if not len(relevant_counts):
        return dict.fromkeys(("precision", "recall", "ndcg"), 0.0)
    discounts = 1 / np.log2(np.arange(RANK_CUTOFF) + 2)
    hit_counts = is_hit.sum(1)
    gains = is_hit @ discounts[: is_hit.shape[1]]
    ideal_gains = discounts.cumsum()[np.minimum(relevant_counts, RANK_CUTOFF) - 1]
    return {
        "precision": float(hit_counts.mean() / RANK_CUTOFF),
        "recall": float((hit_counts / relevant_counts).mean()),
        "ndcg": float((gains / ideal_gains).mean()),
    }
