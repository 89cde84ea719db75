"""Fits the scaling from training rows to their visible units.

`scale` is the setting of that name: "auto", "standard", "none", or a number to divide by.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...data.dataset import Dataset
from ...errors import OptionError
from ...formats.images import FULL_SCALES, OVERSHOOT, full_scale, is_within
from ...measure.moments import column_moments
from ...model.scaling import Scaling
from ...rows import chunks, spread_sample

_MAX_STANDARDIZED_RANGE = 20
"""In standard deviations. It bounds the rare value in a nearly constant column."""
_RIDGE_PENALTY = 0.05
_NOISE_TO_RESIDUAL_RATIO = 0.9
_MIN_NOISE_FRACTION = 0.4
"""With less noise, Gibbs chains stop mixing."""
_MAX_REGRESSION_COLUMNS = 500
_MIN_REGRESSION_ROWS_PER_COLUMN = 3
_REGRESSION_ROW_COUNT = 5000


def infer_value_range(dataset: Dataset, scale: str | float) -> tuple[float, float]:
    """Return the minimum and maximum of the scale that the values seem to be on, such as (0, 255)."""
    low = dataset.extremes.low
    high = dataset.extremes.high
    if not isinstance(scale, str):
        return 0.0, float(scale)
    if is_within(low, high, 0, 1):
        return 0.0, 1.0
    is_signed = low < -OVERSHOOT * high
    if is_signed:
        return (low, high) if high > low else (low, low + 1)
    standard_maximum = full_scale(0, high)
    if standard_maximum and high > standard_maximum / 2:
        return 0.0, standard_maximum
    return 0.0, high


def fit_unit_interval_scaling(
    dataset: Dataset, scale: str | float, binarize: str | None, has_common_range: bool
) -> Scaling:
    """Return a scaling that maps the values to [0, 1], for discrete units.

    With `scale="auto"`, each column is scaled by its own range, unless `has_common_range` is true or
    the values are on a standard pixel scale.
    """
    low = dataset.extremes.low
    high = dataset.extremes.high
    minimum, maximum = (0.0, 1.0) if scale == "none" else infer_value_range(dataset, scale)
    if scale == "standard" or not is_within(low, high, minimum, maximum):
        raise OptionError(
            f"Bernoulli units need values from 0 to 1, and `scale={scale!r}` does not give that for"
            f" {dataset.source}, whose values range from {low:g} to {high:g}. Use `scale='auto'`."
        )
    if scale != "auto" or has_common_range or maximum in FULL_SCALES:
        return Scaling.of_range(dataset.width, minimum, maximum, binarize)
    column_ranges = _compute_column_ranges(dataset)
    divisors = np.where(column_ranges > 0, column_ranges, 1)
    return Scaling(np.nan_to_num(dataset.summary.low), divisors, divisors, None, binarize)


def fit_standard_scaling(
    dataset: Dataset, scale: str | float, value_range: tuple[float, float] | None = None
) -> Scaling:
    """Return a scaling for continuous units, which standardizes each column unless `scale` is fixed.

    `value_range` is the nominal range of pixels, and None for measurements.
    """
    # Subtracting each column's minimum keeps the squares of large values precise.
    origin = np.nan_to_num(dataset.summary.low)
    shifted_means, variances = column_moments(chunk - origin for chunk in chunks(dataset.values))
    means = origin + shifted_means
    deviations = np.sqrt(variances)
    if value_range:
        error_unit = np.full(dataset.width, value_range[1] - value_range[0])
        deviations = np.maximum(deviations, error_unit / _MAX_STANDARDIZED_RANGE)
    else:
        deviations = _regularize_deviations(dataset, means, deviations)
        error_unit = deviations
    if scale not in ("auto", "standard"):
        divisors = np.full_like(means, 1 if scale == "none" else scale)
        return Scaling(np.zeros_like(means), divisors, error_unit, value_range)
    if scale == "auto" and not value_range:
        deviations = deviations * _estimate_noise_fractions(dataset, means, deviations)
    return Scaling(means, deviations, error_unit, value_range)


def _compute_column_ranges(dataset: Dataset) -> NDArray[Any]:
    return np.asarray(np.nan_to_num(dataset.summary.high - dataset.summary.low))


def _regularize_deviations(
    dataset: Dataset, means: NDArray[Any], deviations: NDArray[Any]
) -> NDArray[Any]:
    """Return `deviations` bounded from below. A constant column gets max(|mean|, 1)."""
    column_ranges = _compute_column_ranges(dataset)
    epsilon = np.finfo(np.promote_types(dataset.values.dtype, np.float32)).eps
    is_variable = column_ranges > 8 * epsilon * np.abs(means)
    deviations = np.maximum(deviations, column_ranges / _MAX_STANDARDIZED_RANGE)
    return np.asarray(np.where(is_variable, deviations, np.maximum(np.abs(means), 1)))


def _estimate_noise_fractions(
    dataset: Dataset, means: NDArray[Any], deviations: NDArray[Any]
) -> NDArray[Any] | float:
    """Return the fraction of each column's standard deviation that becomes its unit's noise.

    A unit's noise is fixed at 1, so a standardized column could never be predicted more closely
    than its own deviation. The fraction is near the residual of a ridge regression on the other
    columns. It is 1 if there are too many columns for that regression.
    """
    max_width = min(len(dataset) / _MIN_REGRESSION_ROWS_PER_COLUMN, _MAX_REGRESSION_COLUMNS)
    if dataset.width > max_width:
        return 1.0
    z_scores = (spread_sample(dataset.values, _REGRESSION_ROW_COUNT) - means) / deviations
    is_known = (~np.isnan(z_scores)).astype(float)
    z_scores = np.nan_to_num(z_scores)
    correlations = z_scores.T @ z_scores / np.maximum(is_known.T @ is_known, 1)
    eigenvalues, eigenvectors = np.linalg.eigh(correlations)
    precision_diagonal = eigenvectors**2 @ (1 / (eigenvalues.clip(0) + _RIDGE_PENALTY))
    residual_deviations = precision_diagonal**-0.5
    fractions = np.clip(_NOISE_TO_RESIDUAL_RATIO * residual_deviations, _MIN_NOISE_FRACTION, 1)
    return np.asarray(np.round(fractions, 2))
