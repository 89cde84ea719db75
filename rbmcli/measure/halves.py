"""Statistics of the samples, and of each half in several random splits of the real rows.

The rows are read in chunks, so the memory does not grow with their number.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..backends import Array, Backend
from ..rows import chunk_rows, chunks, shuffle_groups

SPLIT_COUNT = 12

FeatureFunction = Callable[[NDArray[Any]], Iterable[NDArray[Any]]]
"""Maps a chunk of rows to one or more matrices of shape (rows, features)."""


class Statistics(NamedTuple):
    """The value of one statistic for each set of rows."""

    references: NDArray[Any]
    """For one half of the real rows. The first axis indexes the splits."""
    complements: NDArray[Any]
    """For the other half."""
    real: NDArray[Any]
    samples: NDArray[Any]

    def map(self, function: Callable[[NDArray[Any]], NDArray[Any]]) -> "Statistics":
        """Apply `function`, which must broadcast over the axis of the splits."""
        return Statistics(*map(function, self))


def sample_splits(
    row_count: int, generator: np.random.Generator, groups: NDArray[np.intp] | None = None
) -> NDArray[np.bool_]:
    """Return a mask of shape (splits, rows) that selects a random half of the rows in each split.

    `groups` gives each row's group. At most one group then has rows in both halves.
    """
    is_reference = np.zeros((SPLIT_COUNT, row_count), bool)
    for mask in is_reference:
        order = generator.permutation(row_count)
        if groups is not None:
            order = order[shuffle_groups(groups[order], generator)]
        mask[order[: row_count // 2]] = True
    return is_reference


class Halves(NamedTuple):
    """Random splits of an even number of real rows."""

    backend: Backend
    is_reference: NDArray[np.bool_]
    """The result of `sample_splits`."""

    def compute_means(
        self, real: NDArray[Any], samples: NDArray[Any], compute_features: FeatureFunction
    ) -> Statistics:
        """Return the means of the features, of shape (matrices, features) for each set of rows."""
        masks = np.vstack([self.is_reference, np.ones(len(real), bool)])
        real_sums = self._sum_features(real, masks, compute_features)
        sample_sums = self._sum_features(
            samples, np.ones((1, len(samples)), bool), compute_features
        )
        return _average_sums(real_sums, len(real), sample_sums[0] / len(samples))

    def compute_covariances(self, real: NDArray[Any], samples: NDArray[Any]) -> Statistics:
        """Return the covariances of the pairs of columns i < j, in row-major order."""
        real_sums = [self._sum_products(real, mask) for mask in self.is_reference]
        real_sums.append(self._sum_products(real, np.ones(len(real), bool)))
        sample_sums = self._sum_products(samples, np.ones(len(samples), bool))
        products = _average_sums(np.array(real_sums), len(real), sample_sums / len(samples))
        means = self.compute_means(real, samples, lambda chunk: [chunk])
        first, second = np.triu_indices(real.shape[1], 1)
        for product, mean in zip(products, means, strict=True):
            for index in np.ndindex(product.shape[:-1]):
                product[index] -= mean[index][0, first] * mean[index][0, second]
        return products

    def _sum_features(
        self, rows: NDArray[Any], masks: NDArray[np.bool_], compute_features: FeatureFunction
    ) -> NDArray[np.float64]:
        """Return the sums over the rows of each mask, of shape (masks, matrices, features)."""
        backend = self.backend
        sums: dict[int, Array] = {}
        for chunk, chunk_masks in _iterate_chunks(rows, masks.T):
            weights = backend.array(chunk_masks.T)
            for index, features in enumerate(compute_features(chunk)):
                if index not in sums:
                    sums[index] = backend.zeros((len(masks), features.shape[1]))
                backend.mult(weights, backend.array(features), sums[index], beta=1)
        return np.stack(list(map(backend.on_host, sums.values())), 1, dtype=float)

    def _sum_products(self, rows: NDArray[Any], mask: NDArray[np.bool_]) -> NDArray[Any]:
        """Return the upper triangle of Xᵀ·X, for the rows X that `mask` selects."""
        sums = sum_outer_products(self.backend, rows, np.flatnonzero(mask))
        return get_upper_triangle(sums).astype(np.float32)


def sum_outer_products(
    backend: Backend, rows: NDArray[Any], row_indices: NDArray[np.intp]
) -> NDArray[np.float64]:
    """Return Xᵀ·X, for the rows X at `row_indices`."""
    width = rows.shape[1]
    sums = backend.zeros((width, width))
    for indices in chunks(row_indices, chunk_rows(width)):
        chunk = backend.array(rows[indices])
        backend.mult(chunk.T, chunk, sums, beta=1)
    return backend.on_host(sums).astype(float)


def get_upper_triangle(matrix: NDArray[Any]) -> NDArray[Any]:
    """Return the entries above the diagonal, in row-major order."""
    return np.asarray(matrix[~np.tri(len(matrix), dtype=bool)])


def _iterate_chunks(
    rows: NDArray[Any], masks: NDArray[np.bool_]
) -> Iterator[tuple[NDArray[Any], NDArray[np.bool_]]]:
    chunk_size = chunk_rows(rows.shape[1])
    return zip(chunks(rows, chunk_size), chunks(masks, chunk_size), strict=True)


def _average_sums(sums: NDArray[Any], row_count: int, sample_means: NDArray[Any]) -> Statistics:
    """`sums` has an entry for each reference half, and then one for all `row_count` real rows."""
    references = sums[:-1] / (row_count // 2)
    real = sums[-1] / row_count
    return Statistics(references, 2 * real - references, real, sample_means)
