"""The part of each cell's negative log-density that its visible unit cannot represent.

A bin spreads its probability over its width, and a value beyond a column's range has the same visible
state as the nearest value within it. Unlike `Inputs.log_within`, these costs rank rows in the same order
in any unit of measurement, with or without missing cells.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...data.dataset import Dataset
from ...model.units.base import units_of
from .codec import RowCodec
from .column_names import index_columns

_MIN_RELATIVE_WIDTH = 0.001  # of a bin, as a fraction of the column's range
# A range counts as this many standard deviations on each side of a Student's t distribution, whose
# tails continue it. They are nearly Gaussian, and keep the cost of any float finite.
_HALF_RANGE = 2.5
_TAIL_DEGREES_OF_FREEDOM = 100
_FENCE_QUANTILE = 0.05


class ColumnRange(NamedTuple):
    """The values of one column that cost nothing beyond their visible unit."""

    unit_index: int
    column: int
    """The index in `Dataset.values`."""
    minimum: float
    maximum: float
    extent: float
    """The positive length that distances from the range are relative to."""

    def compute_tail_costs(self, values: NDArray[Any]) -> NDArray[np.float64]:
        """Return the decrease in log-density from the end of the range, or 0 within it and for NaN."""
        distances = np.fmax(self.minimum - values, values - self.maximum)
        is_outside = distances > 0
        z_scores = _HALF_RANGE * (1 + 2 * distances[is_outside] / self.extent)
        ratios = (np.square(z_scores) - _HALF_RANGE**2) / _TAIL_DEGREES_OF_FREEDOM
        costs = np.zeros(len(values))
        costs[is_outside] = _TAIL_DEGREES_OF_FREEDOM / 2 * np.log1p(ratios)
        return costs

    def fit_fences(self, values: NDArray[Any]) -> "ColumnRange":
        """Return a range that gross errors among `values` do not widen.

        It is the span from the 5th to the 95th percentile, extended by its length on each side. The
        percentiles omit the mode, or every event in a column of zeros would be outside.
        """
        observed = values[~np.isnan(values)]
        unique_values, counts = np.unique(observed, return_counts=True)
        if len(unique_values) < 2:
            return self
        mode = unique_values[counts.argmax()]
        others = observed[observed != mode]
        lower = min(mode, np.quantile(others, _FENCE_QUANTILE, method="higher"))
        upper = max(mode, np.quantile(others, 1 - _FENCE_QUANTILE, method="lower"))
        extent = upper - lower or self.extent
        return self._replace(minimum=lower - extent, maximum=upper + extent, extent=extent)


class BinWidths(NamedTuple):
    """The bins of one column, with their widths relative to its range."""

    value_range: ColumnRange
    edges: NDArray[np.float64]
    log_widths: NDArray[np.float64]
    mean_log_width: float

    def compute_costs(self, values: NDArray[Any]) -> NDArray[np.float64]:
        """Return the log of the width of each value's bin. NaN gets the column's mean."""
        log_widths = self.log_widths[np.searchsorted(self.edges, values)]
        return np.where(np.isnan(values), self.mean_log_width, log_widths)


def iterate_bin_widths(codec: RowCodec) -> Iterator[BinWidths]:
    """Yield the widths of each binned column of `codec`."""
    all_bins = codec.get_bins()
    if not all_bins:
        return
    spans = (span for _, span in index_columns(codec).values())
    unit_indices = {span.start: index for index, span in enumerate(spans)}
    for bins in all_bins:
        marginal = bins.marginal
        minimum = marginal.values[0]
        maximum = marginal.values[-1]
        extent = maximum - minimum or marginal.step or abs(minimum) or 1
        probabilities = bins.probabilities
        cdf = np.cumsum(probabilities)
        # The offsets keep a quantile off an atom of the adjacent bin.
        lower, upper = marginal.compute_quantiles(
            np.array([cdf - probabilities + 1e-9, cdf - 1e-9])
        )
        log_widths = np.log(((upper - lower + marginal.step) / extent).clip(_MIN_RELATIVE_WIDTH))
        yield BinWidths(
            ColumnRange(unit_indices[bins.column], bins.column, minimum, maximum, extent),
            np.array(bins.edges),
            log_widths,
            float(probabilities @ log_widths),
        )


def iterate_exceeded_ranges(codec: RowCodec, dataset: Dataset) -> Iterator[ColumnRange]:
    """Yield the range of each binary unit that a value in `dataset` is outside of."""
    if not any(block.unit.is_binary for block in codec.blocks):
        return
    minima, maxima = dataset.summary
    pairs = zip(units_of(codec.blocks), index_columns(codec).values(), strict=True)
    for unit_index, ((unit, visible_span), (_, span)) in enumerate(pairs):
        minimum = codec.scaling.offset[visible_span.start]
        extent = codec.scaling.divisor[visible_span.start]
        maximum = minimum + extent
        if unit.is_binary and (minima[span.start] < minimum or maxima[span.start] > maximum):
            yield ColumnRange(unit_index, span.start, minimum, maximum, extent)
