"""Sequence identity: the fraction of the sites at which two sequences have the same residue.

The number of such sites is the dot product of the two one-hot rows.
"""

import itertools
import operator
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...backends import Array, Backend
from ...progress import track_items
from ...rows import Rows

_BLOCK_ROW_COUNT = 2048
_MATCH_COUNT_EPSILON = 1e-3
"""Makes a strict comparison of integer counts include the threshold."""


class _PairBlock(NamedTuple):
    """One block of a matrix that has an entry for each pair of sequences."""

    rows: slice
    columns: slice
    values: Array
    """On the backend. The next block overwrites it."""


def compute_sequence_weights(
    backend: Backend, sequences: Rows, site_count: int, min_identity: float
) -> NDArray[np.float64]:
    """Return 1 over the number of sequences within `min_identity` of each one, itself included."""
    neighbor_counts = np.zeros(len(sequences))
    for block in _iterate_neighbor_masks(backend, sequences, site_count, min_identity):
        neighbor_counts[block.columns] += backend.to_numpy(backend.sum_rows(block.values))
        if block.rows != block.columns:
            neighbor_counts[block.rows] += backend.to_numpy(backend.sum_rows(block.values.T))
    return np.asarray(1 / neighbor_counts.clip(1))


def find_identity_clusters(
    backend: Backend, sequences: Rows, site_count: int, min_identity: float
) -> NDArray[np.intp]:
    """Return each sequence's cluster index, by single linkage at an identity of `min_identity`."""
    from scipy.sparse import coo_array, csgraph

    clusters = np.arange(len(sequences))
    for block in _iterate_neighbor_masks(backend, sequences, site_count, min_identity):
        rows, columns = np.nonzero(backend.on_host(block.values))
        edges = (clusters[block.rows][rows], clusters[block.columns][columns])
        graph = coo_array((np.ones(len(rows), bool), edges), (len(sequences), len(sequences)))
        _, components = csgraph.connected_components(graph, directed=False)
        clusters = components[clusters]
    return clusters


def compute_nearest_identities(
    backend: Backend, queries: Rows, references: Rows, site_count: int
) -> NDArray[np.float64]:
    """Return the identity, from 0 to 1, of each of `queries` to the nearest of `references`."""
    max_counts = np.zeros(len(queries))
    for block in _iterate_match_counts(backend, queries, references):
        block_maxima = backend.on_host(block.values).max(1)
        max_counts[block.rows] = np.maximum(max_counts[block.rows], block_maxima)
    return max_counts / site_count


def _iterate_neighbor_masks(
    backend: Backend, sequences: Rows, site_count: int, min_identity: float
) -> Iterator[_PairBlock]:
    """Yield blocks that are 1 for a pair with at least `min_identity`, and 0 for any other."""
    threshold = min_identity * site_count - _MATCH_COUNT_EPSILON
    for block in _iterate_match_counts(backend, sequences, sequences):
        yield block._replace(values=backend.gt(block.values, threshold, block.values))


def _iterate_match_counts(
    backend: Backend, queries: Rows, references: Rows
) -> Iterator[_PairBlock]:
    """Yield blocks of the number of matching sites, for each query (row) and reference (column).

    If `queries` is `references`, the symmetric blocks above the diagonal are skipped.
    """
    size = _BLOCK_ROW_COUNT
    buffer = backend.zeros((min(size, len(queries)), min(size, len(references))))
    block_starts = [
        (row_start, column_start)
        for column_start in range(0, len(references), size)
        for row_start in range(column_start if queries is references else 0, len(queries), size)
    ]
    tracked_starts = track_items(block_starts, "Comparing sequences")
    for column_start, starts in itertools.groupby(tracked_starts, operator.itemgetter(1)):
        columns = slice(column_start, column_start + size)
        reference_block = backend.array(_zero_missing_values(references[columns]))
        for row_start, _ in starts:
            rows = slice(row_start, row_start + size)
            query_block = backend.array(_zero_missing_values(queries[rows]))
            counts = buffer[: len(query_block), : len(reference_block)]
            yield _PairBlock(rows, columns, backend.mult(query_block, reference_block.T, counts))


def _zero_missing_values(one_hot: NDArray[Any]) -> NDArray[Any]:
    """Return `one_hot` as Booleans in which NaN is False, so a missing residue matches nothing."""
    return one_hot > 0
