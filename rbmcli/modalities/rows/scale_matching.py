"""Checks that later data is on a model's scale, and converts pixels between standard scales.

Each row is checked independently, so that no other row can change its result. A scale is identified
by its maximum, such as 1, 255 or 65535.
"""

import logging
from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ...data.dataset import Dataset
from ...errors import DataMismatchError
from ...formats.images import FULL_SCALES, OVERSHOOT, is_within
from ...model.scaling import Scaling
from ...rows import chunks

_log = logging.getLogger(__name__)

Purpose = Literal["use", "reconstruct", "score", "impute"]
"""Why data is read. Scoring must accept outliers, and imputation does not check complete rows."""

_OUTLIER_Z_SCORE = 5
"""Beyond this, a cell is rejected if its magnitude also suggests another unit of measurement."""
_EXTREME_Z_SCORE = 10
"""A row is rejected if most of its cells are beyond this."""
_UNIT_MISMATCH_RATIO = 30
"""A magnitude this many times too large or too small suggests another unit of measurement."""
_BLANK_ROW = 0
"""In place of a scale's maximum: the row has no positive value, and so fits any scale."""


def find_convertible_scales(
    value_range: tuple[float, ...] | None, is_image: bool, training_data: Dataset | None
) -> tuple[float, ...]:
    """Return the maxima of the standard scales from which later pixels can be converted.

    A scale smaller than `value_range` is omitted if a training row is dark enough to fit in it.
    """
    if not value_range:
        return ()
    minimum, maximum = value_range
    if minimum != 0 or maximum not in FULL_SCALES or (maximum == 1 and not is_image):
        return ()
    darkest_peak = _find_darkest_peak(training_data) if training_data and maximum > 1 else np.inf
    smaller_scales = [
        scale for scale in FULL_SCALES if scale < maximum and scale * (1 + OVERSHOOT) < darkest_peak
    ]
    larger_scales = [scale for scale in FULL_SCALES if scale > maximum]
    return (*smaller_scales, *larger_scales)


def _find_darkest_peak(dataset: Dataset) -> float:
    """Return the smallest positive row maximum, or infinity if there is none."""
    darkest_peak = np.inf
    for chunk in chunks(dataset.values):
        row_maxima = np.fmax.reduce(chunk, 1).astype(float)
        darkest_peak = row_maxima[row_maxima > 0].min(initial=darkest_peak)
    return darkest_peak


def match_range(scaling: Scaling, scales: tuple[float, ...], dataset: Dataset) -> Scaling:
    """Return `scaling`, or a converted copy if every row of `dataset` is on the same one of `scales`.

    Raises `DataMismatchError` if a row fits no scale, or if the rows are on different scales.
    """
    assert scaling.value_range
    minimum, maximum = scaling.value_range
    extremes = dataset.extremes
    is_in_range = is_within(extremes.low, extremes.high, minimum, maximum)
    # Pixels that reach only 16 are more likely on a non-standard scale than dark on a scale of 255.
    scales = tuple(scale for scale in scales if scale < maximum or extremes.high > scale / 4)
    if is_in_range and min(scales, default=maximum) >= maximum:
        return scaling
    first_rows = _find_first_row_by_scale(dataset, scaling.value_range, scales, is_in_range)
    if len(first_rows) > 1:
        examples = " and ".join(
            f"row {row_index + 1} is on 0-{scale:g}" for scale, row_index in first_rows.items()
        )
        raise DataMismatchError(
            f"In {dataset.source}, the rows seem to be on different scales: {examples}. Rescale them"
            f" to 0-{maximum:g}, and pass `as_is=True` if some are only dark."
        )
    data_scale = next(iter(first_rows), maximum)
    if data_scale == maximum:
        return scaling
    _log.info("Converting values 0 to %g to the model's %g to %g", data_scale, minimum, maximum)
    return scaling.for_range(0, data_scale)


def _find_first_row_by_scale(
    dataset: Dataset, value_range: tuple[float, float], scales: tuple[float, ...], is_in_range: bool
) -> dict[float, int]:
    """Return the index of the first row on each scale, or raise if a row fits none."""
    minimum, maximum = value_range
    first_rows: dict[float, int] = {}
    for start, chunk in _enumerate_chunks(dataset):
        row_scales = _infer_row_scales(chunk, value_range, scales, is_in_range)
        distinct_scales, row_indices = np.unique(row_scales, return_index=True)
        for scale, row_index in zip(distinct_scales.tolist(), row_indices.tolist(), strict=True):
            if np.isnan(scale):
                column_index = int(np.nanargmax(np.abs(chunk[row_index] - (minimum + maximum) / 2)))
                raise DataMismatchError(
                    f"{_describe_cell(dataset, start + row_index, column_index)}, and the model was"
                    f" trained on values from {minimum:g} to {maximum:g}. Correct that cell, rescale"
                    " the data, or pass `as_is=True`."
                )
            if scale != _BLANK_ROW:
                first_rows.setdefault(scale, start + row_index)
    return first_rows


def _infer_row_scales(
    rows: NDArray[Any],
    value_range: tuple[float, float],
    scales: tuple[float, ...],
    is_in_range: bool,
) -> NDArray[np.float64]:
    """Return the maximum of each row's scale, `_BLANK_ROW`, or NaN for a row that fits no scale.

    `is_in_range` says that every value is already known to be within `value_range`.
    """
    minimum, maximum = value_range
    tolerance = 1 + OVERSHOOT
    row_maxima = np.nan_to_num(np.fmax.reduce(rows, 1), nan=minimum).astype(float)
    row_minima = minimum if is_in_range else np.nan_to_num(np.fmin.reduce(rows, 1), nan=minimum)
    margin = OVERSHOOT * (maximum - minimum)
    fits_model = (row_minima >= minimum - margin) & (row_maxima <= maximum + margin)
    row_scales = np.where(fits_model, maximum, np.nan)
    for scale in sorted(scales, reverse=True):
        fits_scale = (row_minima >= -OVERSHOOT * scale) & (row_maxima <= tolerance * scale)
        if scale > maximum:
            # One outlier is no evidence: several cells must exceed the next smaller scale.
            threshold = tolerance * FULL_SCALES[FULL_SCALES.index(scale) - 1]
            fits_scale &= row_maxima > threshold
            candidates = rows[fits_scale]
            required_counts = np.maximum((candidates > 0).sum(1) / 4, 1)
            fits_scale[fits_scale] = (candidates > threshold).sum(1) > required_counts
        elif scale > 1:
            # 16-bit images are often dark, so small values alone do not imply 8 bits.
            fits_scale &= rows.dtype == np.uint8
        row_scales[fits_scale] = scale
    if scales:
        row_scales[(row_maxima <= 0) & ~np.isnan(row_scales)] = _BLANK_ROW
    return np.asarray(row_scales)


def check_measurements(scaling: Scaling, dataset: Dataset, purpose: Purpose) -> None:
    """Raise `DataMismatchError` if a cell, or most of a row, seems to be in other units.

    If `purpose` is "score", log a warning instead.
    """
    means = scaling.offset
    deviations = scaling.error_unit
    is_standardized = means != 0
    is_bound_outlier = np.abs(np.array(dataset.summary) - means) > _OUTLIER_Z_SCORE * deviations
    if not is_bound_outlier[:, is_standardized].any():
        return
    for start, chunk in _enumerate_chunks(dataset):
        z_scores = np.abs(chunk - means) / deviations * is_standardized
        is_mismatched = _find_mismatched_cells(scaling, chunk, z_scores)
        if purpose == "impute":
            is_mismatched &= np.isnan(chunk).any(1, keepdims=True)
        if not is_mismatched.any():
            continue
        row_index, column_index = np.argwhere(is_mismatched)[0].tolist()
        cause = (
            f"{_describe_cell(dataset, start + row_index, column_index)}, which seems to be on"
            f" another scale: it is {z_scores[row_index, column_index]:,.0f} standard deviations"
            " from the training mean."
        )
        if purpose == "score":
            _log.warning(f"{cause} It is scored without conversion.")
            return
        raise DataMismatchError(
            f"{cause} Give it in the training data's units, or pass `as_is=True`."
        )


def _find_mismatched_cells(
    scaling: Scaling, rows: NDArray[Any], z_scores: NDArray[Any]
) -> NDArray[np.bool_]:
    """Return a mask of the cells that seem to be in other units. `z_scores` are absolute."""
    is_extreme = z_scores > _EXTREME_Z_SCORE
    standardized_count = (scaling.offset != 0).sum()
    is_extreme_row = is_extreme.sum(1, keepdims=True) > max(standardized_count / 2, 1)

    magnitudes = np.abs(rows)
    max_magnitudes = _UNIT_MISMATCH_RATIO * (np.abs(scaling.offset) + 3 * scaling.error_unit)
    min_magnitudes = np.abs(scaling.offset) / _UNIT_MISMATCH_RATIO
    is_too_large = magnitudes > max_magnitudes
    is_too_small = (magnitudes > 0) & (magnitudes < min_magnitudes)
    has_other_unit = (z_scores > _OUTLIER_Z_SCORE) & (is_too_large | is_too_small)
    return np.asarray((is_extreme & is_extreme_row) | has_other_unit)


def _enumerate_chunks(dataset: Dataset) -> Iterator[tuple[int, NDArray[Any]]]:
    """Yield each chunk of rows with the index of its first row."""
    start = 0
    for chunk in chunks(dataset.values):
        yield start, chunk
        start += len(chunk)


def _describe_cell(dataset: Dataset, row_index: int, column_index: int) -> str:
    value = dataset.values[row_index : row_index + 1][0, column_index]
    return f"{dataset.source} has {value:g} in {dataset.place(row_index, column_index)}"
