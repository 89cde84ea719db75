"""Fits the bins of several columns together, choosing widths and scales from their correlations."""

import logging
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...data.dataset import Dataset
from ...data.people import MIN_GROUP_SIZE, PersonIndices, index_people
from ...measure import covariance
from ...model.units.ordered import HEAVY, normal_scores
from ...rows import Rows, spread_sample
from .bins import Bins, fit_numeric_bins

_log = logging.getLogger(__name__)

MAX_BINNED_COLUMNS = 128
"""With more numeric columns than this, they stay Gaussian, because bins multiply the model's size."""
_SAMPLE_VALUE_COUNT = 2**24
_MIN_SAMPLE_ROWS = 1000
_MAX_SAMPLE_ROWS = 100_000
_CORRELATION_ROW_COUNT = 1000
_MIN_BIN_WIDTH = 0.08  # in normal scores
_MAX_BIN_WIDTH = 0.35
# Columns are closely correlated if the others leave less than this fraction of one's variance.
_MAX_RESIDUAL_VARIANCE = 0.1
_MAX_RESIDUAL_VARIANCE_IF_RELIABLE = 0.65
# Correlations are reliable with this many rows for each pair of columns, and this normality.
_MIN_ROWS_PER_PAIR = 15
_MIN_RELIABLE_NORMALITY = 0.985
# Each lists the scales that a column tries, in order, before it falls back to ranks.
_SCALE_PREFERENCES = ((), ("plain", "log"), ("log", "plain"))


def allows_bins(settings: Mapping[str, Any]) -> bool:
    """Return whether the training settings leave numeric columns free to be binned."""
    has_default_scale = settings["scale"] == "auto" and not settings["binarize"]
    return has_default_scale and settings["hidden_units"] in (None, "bernoulli", "xrelu")


def subsample_rows(rows: Rows) -> NDArray[Any]:
    """Return evenly spaced rows, enough for fitting bins."""
    return spread_sample(rows, _get_sample_size(rows))


def subsample_people(dataset: Dataset) -> PersonIndices | None:
    """Return the person of each row of `subsample_rows(dataset.values)`, or None to count rows."""
    if dataset.groups is None:
        return None
    people = index_people(spread_sample(dataset.groups, _get_sample_size(dataset.values)))
    if people is None:
        _log.warning(
            f"The training rows have fewer than {MIN_GROUP_SIZE} groups, so the privacy limits count"
            " rows. The model may store values of a single group."
        )
    return people


def _get_sample_size(rows: Rows) -> int:
    return int(np.clip(_SAMPLE_VALUE_COUNT // rows.shape[1], _MIN_SAMPLE_ROWS, _MAX_SAMPLE_ROWS))


def fit_bins(
    sample: NDArray[Any], columns: Sequence[int], people: PersonIndices | None = None
) -> list[Bins]:
    """Fit bins to each of the `columns` of `sample`, which may hold NaN.

    A column that the others predict closely gets narrow bins, because wide ones would lose that
    dependence.
    """
    numbers = sample[:, columns].astype(float)
    uses_correlations = 1 < len(columns) <= MAX_BINNED_COLUMNS
    widths = np.full(len(columns), _MAX_BIN_WIDTH)
    if uses_correlations:
        residuals = _compute_residual_deviations(spread_sample(numbers, _CORRELATION_ROW_COUNT))
        widths = residuals.clip(_MIN_BIN_WIDTH, _MAX_BIN_WIDTH)
    all_bins = [
        fit_numeric_bins(column, values, width, people)
        for column, values, width in zip(columns, numbers.T, widths, strict=True)
    ]
    return _select_scales(all_bins, sample) if uses_correlations else all_bins


def _select_scales(all_bins: list[Bins], sample: NDArray[Any]) -> list[Bins]:
    """Return the bins with scales if the columns are closely correlated, and otherwise unchanged."""
    rows = spread_sample(sample, _CORRELATION_ROW_COUNT)
    candidates = dict.fromkeys(
        tuple(bins.select_scale(*scales) for bins in all_bins) for scales in _SCALE_PREFERENCES
    )
    correlations = {candidate: _compute_correlations(candidate, rows) for candidate in candidates}
    # Columns that are products of others, such as a volume, are most correlated as logarithms.
    best = min(candidates, key=lambda candidate: np.linalg.slogdet(correlations[candidate])[1])
    residual_variance = 1 / np.linalg.inv(correlations[best]).diagonal().max()

    # Weaker correlations help only if they are well estimated, and are not caused by clusters.
    is_reliable = len(sample) > _MIN_ROWS_PER_PAIR * math.comb(len(all_bins), 2) and all(
        _is_normal(bins) for bins in all_bins if bins.probabilities.max() < HEAVY
    )
    limit = _MAX_RESIDUAL_VARIANCE_IF_RELIABLE if is_reliable else _MAX_RESIDUAL_VARIANCE
    threshold = limit * (1 - len(all_bins) / len(rows))
    return list(best) if residual_variance < threshold else all_bins


def _is_normal(bins: Bins) -> bool:
    normality = max(bins.select_scale(scale, "plain").normality for scale in ("plain", "log"))
    return normality > _MIN_RELIABLE_NORMALITY


def _compute_correlations(all_bins: Sequence[Bins], rows: NDArray[Any]) -> NDArray[np.float64]:
    """Return the correlation matrix of the scores of the rows' bins."""
    scores = []
    for bins in all_bins:
        values = rows[:, bins.column]
        bin_scores = bins.compute_scores()[np.searchsorted(bins.edges, values)]
        scores.append(bin_scores + 0 * values)  # the second term propagates NaN
    matrix = covariance.fit(np.column_stack(scores)).covariance
    return np.asarray(matrix / np.sqrt(np.outer(matrix.diagonal(), matrix.diagonal())))


def _compute_residual_deviations(numbers: NDArray[Any]) -> NDArray[Any]:
    """Return the fraction of each column's standard deviation that the others leave unexplained.

    The regression is on the normal scores of the ranks.
    """
    scores = np.full(numbers.shape, np.nan)
    for values, column_scores in zip(numbers.T, scores.T, strict=True):
        is_observed = ~np.isnan(values)
        _, indices, counts = np.unique(values[is_observed], return_inverse=True, return_counts=True)
        column_scores[is_observed] = normal_scores(counts)[indices]
    matrix = covariance.fit(scores).covariance
    return np.asarray((np.linalg.inv(matrix).diagonal() * matrix.diagonal()) ** -0.5)
