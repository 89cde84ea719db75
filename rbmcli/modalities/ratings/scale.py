"""Rejects numbers in a rating column that are not on its scale: codes for "not rated", and typos."""

import itertools
from collections.abc import Mapping
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from ...errors import DataError
from .missing_tokens import list_missing_tokens, parse_numeric_tokens
from .table import Ratings

# A gap between two distinct ratings is measured in widths of the scale that lies on one side of it.
_OUTLIER_GAP = 10  # for a scale of any length
_CODE_GAP = 1  # only for a scale of `_MIN_LEVELS_FOR_CODE_GAP` levels
_MIN_LEVELS_FOR_CODE_GAP = 5  # short scales, such as weights of 1, 2 and 5, are often uneven
_MAX_EXAMINED_GAPS = 8
_RARE_FRACTION = 0.01
_FREQUENT_FRACTION = 0.05

# Negative codes are few, whereas a bipolar scale has about as many negative levels as positive ones.
_MIN_POSITIVE_LEVELS = 3
_MAX_NEGATIVE_CODES = 5
_MAX_NEGATIVE_LEVEL_RATIO = 2 / 3

# The code 0 is much more frequent than the lowest ratings and their trend, and the rating 0 is not.
_LOWEST_RATINGS_FRACTION = 0.2  # of the width of the positive ratings
_MIN_ZERO_RATIO = 1.2
_MIN_ZERO_Z_SCORE = 3
_MIN_ZERO_TREND_RATIO = 1.5

_MAX_LISTED_VALUES = 10


def reject_off_scale_ratings(ratings: Ratings, options: Mapping[str, Any]) -> None:
    """Raise `DataError` if training data has outliers, or numbers that may mean "not rated".

    If the option `missing` lists a number, 0 is a rating unless it is listed. If it is given and
    lists no number, every number is a rating.
    """
    if _declares_no_numeric_code(options):
        return
    levels, counts = np.unique(ratings.values[~np.isnan(ratings.values)], return_counts=True)
    is_rejected = _find_outliers(levels, counts)
    is_rejected |= _find_isolated_levels(levels, counts, _CODE_GAP, _MIN_LEVELS_FOR_CODE_GAP)
    is_rejected |= _find_negative_codes(levels, ~is_rejected)
    if options.get("missing") is None:
        is_rejected |= _find_zero_code(levels, counts, ~is_rejected)

    if is_rejected.any():
        scale = levels[~is_rejected]
        scale_description = f"the other ratings range from {scale[0]:g} to {scale[-1]:g}"
        _raise_off_scale_error(ratings, levels[is_rejected], scale_description, options)


def reject_codes_outside_range(
    ratings: Ratings, value_range: tuple[float, float], options: Mapping[str, Any]
) -> None:
    """Raise `DataError` for a rating of 0 or less that is below a model's `value_range` of 0 or more."""
    low, high = value_range
    if low < 0 or _declares_no_numeric_code(options):
        return
    codes = np.unique(ratings.values[(ratings.values < low) & (ratings.values <= 0)])
    if len(codes):
        scale_description = f"the model's ratings range from {low:g} to {high:g}"
        _raise_off_scale_error(ratings, codes, scale_description, options)


def _declares_no_numeric_code(options: Mapping[str, Any]) -> bool:
    numbers = parse_numeric_tokens(list_missing_tokens(options))
    return options.get("missing") is not None and not numbers


def _find_outliers(levels: NDArray[Any], counts: NDArray[Any]) -> NDArray[np.bool_]:
    """Return a mask of the levels far from the scale, unless all are frequent and unlike codes."""
    is_distant = _find_isolated_levels(levels, counts, _OUTLIER_GAP, min_level_count=2)
    has_rare_level = (counts[is_distant] < _FREQUENT_FRACTION * counts.sum()).any()
    has_code = any(map(_is_conventional_code, levels[is_distant]))
    return is_distant & bool(has_rare_level or has_code)


def _is_conventional_code(level: np.float32) -> bool:
    """Return whether `level` is negative, or has only nines as 99 and 9999 do."""
    return bool(level < 0) or set(_format_rating(level)) <= set("9.")


def _find_isolated_levels(
    levels: NDArray[Any], counts: NDArray[Any], min_gap: float, min_level_count: int
) -> NDArray[np.bool_]:
    """Return a mask of the sorted `levels` that are at least `min_gap` widths from the scale.

    The scale is the shortest run of at least `min_level_count` levels that is so isolated, and that
    has either most of the levels or nearly all of the ratings. `counts` has each level's ratings.
    """
    is_isolated = np.zeros(len(levels), bool)
    gaps = np.diff(levels.astype(float), prepend=-np.inf, append=np.inf)
    boundaries = (
        np.sort(np.argsort(-gaps, kind="stable")[:_MAX_EXAMINED_GAPS]) if len(levels) else ()
    )
    runs = sorted(itertools.combinations(boundaries, 2), key=lambda run: run[1] - run[0])
    for start, stop in runs:
        level_count = stop - start
        width = float(levels[stop - 1]) - float(levels[start])
        has_most_levels = 2 * level_count > len(levels)
        has_most_ratings = counts[start:stop].sum() >= (1 - _RARE_FRACTION) * counts.sum()
        is_scale = level_count >= min_level_count and (has_most_levels or has_most_ratings)
        if is_scale and min(gaps[start], gaps[stop]) >= min_gap * width:
            is_isolated[:start] = is_isolated[stop:] = True
            break
    return is_isolated


def _find_negative_codes(
    levels: NDArray[Any], is_candidate: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """Return a mask of the negative candidates, if they are a few integers below a longer scale."""
    is_negative = is_candidate & (levels < 0)
    positive_count = np.count_nonzero(is_candidate & (levels > 0))
    max_code_count = min(_MAX_NEGATIVE_CODES, _MAX_NEGATIVE_LEVEL_RATIO * positive_count)
    are_few = positive_count >= _MIN_POSITIVE_LEVELS and is_negative.sum() <= max_code_count
    are_integers = (levels[is_negative] % 1 == 0).all()
    return is_negative & bool(are_few and are_integers)


def _find_zero_code(
    levels: NDArray[Any], counts: NDArray[Any], is_candidate: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """Return a mask of the level 0, if it is the lowest candidate and is too frequent for a rating."""
    is_zero = is_candidate & (levels == 0)
    is_positive = is_candidate & (levels > 0)
    if is_positive.sum() < _MIN_POSITIVE_LEVELS or (levels[is_candidate] < 0).any():
        return np.zeros(len(levels), bool)
    low, high = levels[is_positive][[0, -1]]
    is_low = is_positive & (levels <= low + _LOWEST_RATINGS_FRACTION * (high - low))
    zero_count = counts[is_zero].sum()
    low_count = counts[is_low].sum()
    z_score = (zero_count - low_count) / np.sqrt(zero_count + low_count)
    exceeds_lowest = zero_count > _MIN_ZERO_RATIO * low_count and z_score > _MIN_ZERO_Z_SCORE
    exceeds_trend = zero_count > _MIN_ZERO_TREND_RATIO * _extrapolate_zero_count(
        counts[is_positive]
    )
    return np.asarray(is_zero & exceeds_lowest & exceeds_trend)


def _extrapolate_zero_count(positive_counts: NDArray[Any]) -> float:
    """Return the count of 0 that continues the geometric trend of the next three levels."""
    ratio_per_level = np.sqrt(positive_counts[0] / positive_counts[2])
    return float(positive_counts[0] * ratio_per_level)


def _raise_off_scale_error(
    ratings: Ratings,
    rejected_levels: NDArray[Any],
    scale_description: str,
    options: Mapping[str, Any],
) -> NoReturn:
    """Name the first row that has one of `rejected_levels`, and the options that resolve it."""
    indices = np.flatnonzero(np.isin(ratings.values, rejected_levels))
    first_index = indices[ratings.row_indices[indices].argmin()]
    rejected_tokens = [_format_rating(level) for level in rejected_levels[:_MAX_LISTED_VALUES]]
    tokens = ",".join([*list_missing_tokens(options), *rejected_tokens])
    raise DataError(
        f"{ratings.source}, row {ratings.row_indices[first_index] + 1}, has the rating"
        f" {_format_rating(ratings.values[first_index])}, and {scale_description}. Rows with"
        f" {' or '.join(rejected_tokens)}: {len(indices):,} of {len(ratings):,}. Correct them, or"
        f" pass `missing={tokens!r}` if they are not rated. If they are ratings, pass"
        " `missing='NA'` to say that no number is a code."
    )


def _format_rating(value: np.float32) -> str:
    return np.format_float_positional(value, trim="-")
