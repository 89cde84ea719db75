"""Detects high-precision values, and rounds them before a model stores them.

Such a value identifies its source however many rows repeat it, so a row count cannot make it safe.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .sorted_column import SortedColumn, sort_column

# A high-precision value exceeds both limits.
_MAX_PUBLIC_DECIMALS = 3
_MAX_PUBLIC_DIGITS = 5
_ARITHMETIC_TOLERANCE = 1e-13
# Rounding keeps this many significant digits, or more to resolve this fraction of the column's IQR.
_ROUNDED_DIGITS = 3
_ROUNDED_SPREAD_FRACTION = 1 / 30
_MAX_ROUNDED_DECIMALS = 300
# Values are a rescaled grid if one of these functions makes them evenly spaced.
_INVERSE_SCALES: tuple[Callable[[NDArray[Any]], NDArray[Any]], ...] = (
    np.positive,
    np.exp,
    np.exp2,
    lambda values: 10.0**values,
    np.square,
)
_MAX_GRID_STEP_COUNT = 1000
_GRID_TOLERANCE = 1e-3  # in steps
# A few arbitrary values fit some fine grid by chance.
_MIN_FINE_GRID_VALUES = 6
_MAX_COARSE_STEP_COUNT = 10
_COARSE_GRID_TOLERANCE = 2e-5


def find_precise_values(unique_values: NDArray[Any]) -> NDArray[np.bool_]:
    """Return a mask of the high-precision values among a column's ascending `unique_values`.

    A rescaled coarse grid, such as thirds or the logarithms of counts, has none.
    """
    decimals = np.maximum(
        _compute_decimal_places(unique_values, _MAX_PUBLIC_DIGITS), _MAX_PUBLIC_DECIMALS
    )
    rounded = _round_values(unique_values, decimals)
    # A short decimal that was once stored as float32 has spurious digits, as 0.600000023841858 does.
    is_precise = ~(
        _are_equal(rounded, unique_values) | _are_equal(rounded.astype(np.float32), unique_values)
    )
    if is_precise.any() and _is_rescaled_grid(unique_values):
        is_precise[:] = False
    return is_precise


def fit_without_precise_values[Fit](
    column: SortedColumn,
    fit: Callable[[SortedColumn], Fit],
    list_numbers: Callable[[Fit], Sequence[float]],
) -> Fit:
    """Return `fit(column)`, unless the numbers that it stores include a high-precision value.

    In that case, return the fit to a copy in which that value and the repeated ones are rounded.
    """
    fitted = fit(column)
    unique_values, row_counts, _ = column.count_values()
    is_stored = _find_matches(unique_values, np.array(list_numbers(fitted)))
    if not is_stored.any():
        return fitted
    is_precise = find_precise_values(unique_values)
    if not (is_precise & is_stored).any():
        return fitted
    is_rounded = is_precise & (is_stored | (row_counts > 1))
    replacements = np.where(is_rounded, _round_coarsely(unique_values), unique_values)
    return fit(sort_column(replacements.repeat(row_counts), column.people))


def round_midpoints(lower: NDArray[Any], upper: NDArray[Any]) -> NDArray[np.float64]:
    """Return a number near the middle of each interval, from which neither end can be recovered."""
    decimals = _compute_decimal_places((upper - lower) / 2, 1)
    return _round_values((lower + upper) / 2, decimals)


def _are_equal(first: NDArray[Any], second: NDArray[Any]) -> NDArray[np.bool_]:
    return np.asarray(np.isclose(first.astype(float), second, rtol=_ARITHMETIC_TOLERANCE, atol=0))


def _find_matches(unique_values: NDArray[Any], numbers: NDArray[Any]) -> NDArray[np.bool_]:
    """Return a mask of the `unique_values` that equal one of `numbers`, but for rounding error."""
    margins = 4 * np.spacing(np.abs(numbers))
    indices = np.searchsorted(unique_values, numbers - margins).clip(max=len(unique_values) - 1)
    is_match = np.zeros(len(unique_values), bool)
    is_match[indices[np.abs(unique_values[indices] - numbers) <= margins]] = True
    return is_match


def _round_coarsely(unique_values: NDArray[Any]) -> NDArray[np.float64]:
    decimals = _compute_decimal_places(unique_values, _ROUNDED_DIGITS)
    if spread := np.ptp(np.percentile(unique_values, [25, 75])):
        decimals = np.maximum(
            decimals, _compute_decimal_places(_ROUNDED_SPREAD_FRACTION * spread, 1)
        )
    return _round_values(unique_values, decimals)


def _compute_decimal_places(values: NDArray[Any], significant_digits: int) -> NDArray[np.float64]:
    """Return the number of decimal places at which each value has `significant_digits`."""
    exponents = np.floor(np.log10(np.where(values == 0, 1, np.abs(values))))
    return np.asarray(np.minimum(significant_digits - 1 - exponents, _MAX_ROUNDED_DECIMALS))


def _round_values(values: NDArray[Any], decimals: NDArray[Any]) -> NDArray[np.float64]:
    # Positive powers of ten are exact, and negative ones are not.
    multipliers = 10.0 ** decimals.clip(0)
    divisors = 10.0 ** (-decimals).clip(0)
    return np.asarray(np.round(values * multipliers / divisors) * divisors / multipliers)


def _is_rescaled_grid(unique_values: NDArray[Any]) -> bool:
    if not 2 < len(unique_values) <= _MAX_GRID_STEP_COUNT:
        return False
    may_be_fine = len(unique_values) >= _MIN_FINE_GRID_VALUES
    max_step_count = _MAX_GRID_STEP_COUNT if may_be_fine else _MAX_COARSE_STEP_COUNT
    tolerance = _GRID_TOLERANCE if may_be_fine else _COARSE_GRID_TOLERANCE
    with np.errstate(all="ignore"):  # an overflow gives NaN, which fails the comparisons
        for invert_scale in _INVERSE_SCALES:
            points = np.sort(invert_scale(unique_values))
            step_count = np.round(np.ptp(points) / np.diff(points).min())
            positions = (points - points[0]) / np.ptp(points) * step_count
            is_on_grid = np.abs(positions - positions.round()) < tolerance
            if step_count <= max_step_count and is_on_grid.all():
                return True
    return False
