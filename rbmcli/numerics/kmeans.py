"""k-means (Lloyd, 1982), from greedy k-means++ seeds (Arthur and Vassilvitskii, 2007)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..backends import Backend
from .distances import PointSet

_ITERATION_COUNT = 10
_CANDIDATES_PER_SEED = 8


def fit_kmeans(
    backend: Backend, rows: NDArray[Any], max_cluster_count: int, min_cluster_size: int = 1
) -> tuple[NDArray[np.intp], NDArray[Any]]:
    """Return each row's cluster index, and the cluster centers.

    A cluster of fewer than `min_cluster_size` rows is merged into the others.
    """
    points = PointSet(backend, rows)
    centers = _choose_seeds(points, rows, max_cluster_count)
    for _ in range(_ITERATION_COUNT):
        centers = points.compute_group_means(points.compute_squared_distances(centers).argmin(1))
    distances = points.compute_squared_distances(centers)
    is_kept = np.ones(len(centers), bool)
    while True:
        assignments = np.where(is_kept, distances, np.inf).argmin(1)
        sizes = np.where(is_kept, np.bincount(assignments, minlength=len(is_kept)), len(rows))
        if sizes.min() >= min(min_cluster_size, len(rows)):
            _, cluster_indices = np.unique(assignments, return_inverse=True)
            return cluster_indices, points.compute_group_means(assignments)
        is_kept[sizes.argmin()] = False


def _choose_seeds(points: PointSet, rows: NDArray[Any], count: int) -> NDArray[Any]:
    """Return up to `count` of `rows`, each the candidate that most reduces the total distance."""
    generator = np.random.default_rng(0)
    seed_indices = [generator.integers(len(rows))]
    nearest = points.compute_squared_distances(rows[seed_indices])[:, 0].astype(float)
    while len(seed_indices) < count and nearest.any():
        candidates = generator.choice(len(rows), _CANDIDATES_PER_SEED, p=nearest / nearest.sum())
        distances = points.compute_squared_distances(rows[candidates])
        nearest_by_candidate = np.minimum(distances, nearest[:, None])
        best = nearest_by_candidate.sum(0).argmin()
        seed_indices.append(candidates[best])
        nearest = nearest_by_candidate[:, best]
    return rows[seed_indices]
