"""Squared Euclidean distances between rows, as |x|² - 2·x·y + |y|²."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..backends import Backend


class PointSet:
    """Rows on a backend. They are centered, or float32 would lose the distances between them."""

    def __init__(self, backend: Backend, rows: NDArray[Any]) -> None:
        self._backend = backend
        self._origin = rows.mean(0, dtype=float).round().astype(np.float32)
        centered = rows - self._origin
        self._rows = backend.array(centered)
        self._squared_norms = _compute_squared_norms(centered)

    def compute_squared_distances(self, others: NDArray[Any]) -> NDArray[Any]:
        """Return the distances to `others`, with shape (own rows, other rows)."""
        backend = self._backend
        centered = others - self._origin
        products = backend.on_host(backend.mult(self._rows, backend.array(centered).T))
        distances = self._squared_norms[:, None] - 2 * products + _compute_squared_norms(centered)
        return np.asarray(np.maximum(distances, 0))

    def compute_group_means(self, group_indices: NDArray[np.intp]) -> NDArray[Any]:
        """Return the mean row of each distinct value in `group_indices`, in ascending order."""
        backend = self._backend
        is_member = np.unique(group_indices)[:, None] == group_indices
        sums = backend.on_host(backend.mult(backend.array(is_member), self._rows))
        return np.asarray(self._origin + sums / is_member.sum(1, keepdims=True, dtype=np.float32))


def _compute_squared_norms(rows: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(np.einsum("ij,ij->i", rows, rows, dtype=np.float32, casting="unsafe"))
