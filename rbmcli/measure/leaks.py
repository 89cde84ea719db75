"""Finds test rows that have a near copy among the training rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..backends import NumpyBackend
from ..numerics.distances import PointSet
from ..rows import Rows, chunks, spread_sample
from .moments import column_moments

_MAX_TEST_ROWS = 500
_NEIGHBOR_FRACTION = 0.02
"""The fraction of the rows that count as a row's ordinary neighbors."""
_MAX_DISTANCE_RATIO = 0.05
"""For a near copy: the squared distance, over that to the ordinary neighbors."""
_MAX_NARROW_DISTANCE_RATIO = 2e-4
_MIN_WIDE_COLUMN_COUNT = 50
"""In fewer columns, unrelated rows are close too."""
_MARGIN_BITS = 10
_CORRELATION_FACTOR = 2
"""Correlated columns are assumed to need at least half of the bits that independent ones do."""
_MIN_REPORTED_FRACTION = 0.02


def compute_near_copy_fraction(train: Rows, test: Rows, column_count: int) -> float:
    """Return the fraction of the test rows that have a near copy, or 0 if it is small.

    Rows that repeat by chance are not copies: those of a few discrete columns, and the probable
    patterns of sparse bits. `column_count` counts a one-hot group once.
    """
    train_rows = spread_sample(train, 2 * _MAX_TEST_ROWS)
    test_rows = spread_sample(test, _MAX_TEST_ROWS)
    is_narrow = column_count < _MIN_WIDE_COLUMN_COUNT
    min_bit_count = np.log2(len(train)) + _MARGIN_BITS
    if is_narrow and sum(map(_compute_entropy, train_rows.T)) < min_bit_count:
        return 0.0
    means, variances = column_moments([train_rows.astype(float)])
    ranges = np.nan_to_num(np.fmax.reduce(train_rows).astype(float) - np.fmin.reduce(train_rows))
    scales = np.where(ranges > 0, np.maximum(np.sqrt(variances), ranges / 4), 1)
    if not is_narrow:  # or the noise in an image's blank border would count as much as the rest
        scales = np.maximum(scales, np.quantile(scales, 0.75))

    def scale_rows(rows: NDArray[Any]) -> NDArray[np.float32]:
        centered = np.subtract(rows, means.astype(np.promote_types(rows.dtype, np.float32)))
        values = np.multiply(centered, 1 / scales, dtype=np.float32)
        if rows.dtype.kind == "f":
            values[np.isnan(values)] = 0
        return np.asarray(values)

    compute_distances = PointSet(NumpyBackend(), scale_rows(test_rows)).compute_squared_distances
    rank = min(max(int(_NEIGHBOR_FRACTION * len(train_rows)), 10), len(train_rows) - 1)
    ordinary = np.sort(compute_distances(scale_rows(train_rows)), 1)[:, rank]
    chunk_minima = [compute_distances(scale_rows(chunk)).min(1) for chunk in chunks(train, 4096)]
    ratio = _MAX_NARROW_DISTANCE_RATIO if is_narrow else _MAX_DISTANCE_RATIO
    is_copy = np.min(chunk_minima, 0) <= ratio * ordinary + 1e-5
    if not is_narrow and np.isin(test_rows, (0, 1)).all():
        bit_counts = _compute_surprisals(test_rows, means)
        is_copy &= bit_counts >= _CORRELATION_FACTOR * np.log2(len(train))
    fraction = float(is_copy.mean())
    return fraction if fraction >= _MIN_REPORTED_FRACTION else 0.0


def _compute_entropy(column: NDArray[Any]) -> float:
    """Return the entropy of the column's distinct values, in bits."""
    frequencies = np.unique(column, return_counts=True)[1] / len(column)
    return float(-frequencies @ np.log2(frequencies))


def _compute_surprisals(bits: NDArray[Any], means: NDArray[Any]) -> NDArray[np.float64]:
    """Return -log₂ of each row's probability, if the columns were independent."""
    rates = means.clip(1e-4, 1 - 1e-4)
    return np.asarray(-np.log2(1 - rates).sum() - bits @ np.log2(rates / (1 - rates)))
