"""Infers the type of numeric data from a sample of its rows, by the values and never by the dtype.

A sample has shape (rows, columns), with NaN for missing values.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

SAMPLE_ROW_COUNT = 300
"""The number of rows in a sample."""

_MIN_PIXEL_COLUMNS = 32
_MIN_COMMON_RANGE_FRACTION = 0.5
_BOUND_MARGIN = 0.03
"""A value within this fraction of the range from a bound counts as being at that bound."""
_MAX_COUNT_RANGE = 100
_MIN_IMAGE_SIZE = 8
_MIN_CORRELATION_EXCESS = 0.15


def has_homogeneous_columns(sample: NDArray[Any]) -> bool:
    """Return whether a table's columns all have one type: 0/1 values, or pixels."""
    if np.isin(_drop_missing(sample), (0, 1)).all():
        return True
    if sample.shape[1] < _MIN_PIXEL_COLUMNS or not has_common_range(sample):
        return False
    return is_nearly_binary(sample) or infer_image_shape(sample) is not None


def has_common_range(sample: NDArray[Any]) -> bool:
    """Return whether the median non-constant column spans at least half the range of all values."""
    column_ranges = np.nan_to_num(np.fmax.reduce(sample) - np.fmin.reduce(sample))
    if not column_ranges.any():
        return True
    total_range = np.nanmax(sample) - np.nanmin(sample)
    median_range = np.median(column_ranges[column_ranges > 0])
    return bool(median_range >= _MIN_COMMON_RANGE_FRACTION * total_range)


def is_nearly_binary(sample: NDArray[Any]) -> bool:
    """Return whether the values are mostly at the bounds of their range, as in handwritten digits."""
    values = _drop_missing(sample)
    margin = _BOUND_MARGIN * np.ptp(values)
    fraction_at_minimum = (values <= values.min() + margin).mean()
    fraction_at_maximum = (values >= values.max() - margin).mean()
    fraction_at_bounds = fraction_at_minimum + fraction_at_maximum
    has_large_background = fraction_at_minimum > 0.4
    return bool(fraction_at_bounds > (0.45 if has_large_background else 0.75))


def are_counts(sample: NDArray[Any], low: float, high: float) -> bool:
    """Return whether the values are integers in a small range, other than just its two bounds.

    `low` and `high` are the minimum and maximum of the complete data, not of the sample.
    """
    values = _drop_missing(sample)
    are_small_integers = (values == values.round()).all() and high - low <= _MAX_COUNT_RANGE
    return bool(are_small_integers and not np.isin(values, (low, high)).all())


def infer_image_shape(rows: NDArray[Any]) -> tuple[int, int] | None:
    """Return (height, width) if the rows seem to be flattened square images, or else None.

    In an image, columns that are one width apart are vertical neighbors. They must correlate more
    than columns that are half a width apart.
    """
    size = math.isqrt(rows.shape[1])
    if size < _MIN_IMAGE_SIZE or size * size != rows.shape[1]:
        return None
    values = np.nan_to_num(rows).astype(float)
    values -= values.mean(0)
    values /= values.std(0) + 0.1 * values.std() + 1e-30
    neighbor_correlation = _compute_autocorrelation(values, lag=size)
    baseline_correlation = max(_compute_autocorrelation(values, lag=size // 2), 0)
    if neighbor_correlation > baseline_correlation + _MIN_CORRELATION_EXCESS:
        return size, size
    return None


def _compute_autocorrelation(standardized_rows: NDArray[Any], lag: int) -> float:
    return float((standardized_rows[:, lag:] * standardized_rows[:, :-lag]).mean())


def _drop_missing(sample: NDArray[Any]) -> NDArray[Any]:
    values: NDArray[Any] = sample[~np.isnan(sample)]
    return values
