"""Converts rows between the data's columns and visible columns, in which bins are one-hot."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ...model.scaling import Scaling
from ...rows import Mapped, Rows, chunk_rows, chunks
from .bins import Bins

# Encoding makes several temporary arrays, so it takes a fraction of the default chunk at a time.
_CHUNK_DIVISOR = 16


class Binning:
    """The layout of the visible columns, given the `bins` of some of `column_count` data columns.

    Visible column i is computed from the value x of data column `source_columns[i]`. It is x itself
    if `is_unbinned[i]`, and otherwise whether `lower_edges[i] < x <= upper_edges[i]`.
    """

    def __init__(self, bins: Sequence[Bins], column_count: int) -> None:
        self.bins = bins
        widths = np.ones(column_count, int)
        for column_bins in bins:
            widths[column_bins.column] = len(column_bins.means)
        self.source_columns = np.arange(column_count).repeat(widths)
        self._offsets = np.cumsum([0, *widths])
        self.lower_edges = np.full(len(self.source_columns), np.nan)
        self.upper_edges = np.full(len(self.source_columns), np.nan)
        for column_bins in bins:
            span = self.get_visible_span(column_bins.column)
            self.lower_edges[span] = (-np.inf, *column_bins.edges)
            self.upper_edges[span] = (*column_bins.edges, np.inf)
        self.is_unbinned = np.isnan(self.lower_edges)

    def get_visible_span(self, column: int, column_count: int = 1) -> slice:
        """Return the visible columns of `column_count` data columns that start at `column`."""
        return slice(int(self._offsets[column]), int(self._offsets[column + column_count]))

    @cached_property
    def interpolation_lines(self) -> NDArray[np.float64]:
        """The two sides of each visible column's triangular membership function.

        The shape is (rising and falling, slope and intercept, visible columns). The membership of x
        is the lower of the two lines, clipped to [0, 1]. A value is thus divided between the two
        bins whose means lie on either side of it.
        """
        lines = np.zeros((2, 2, len(self.source_columns)))
        lines[:, 1] = 1
        for bins in self.bins:
            if bins.is_ordered:
                left = np.array(bins.means[:-1])
                right = np.array(bins.means[1:])
            else:
                left = np.array(bins.edges) - 0.5
                right = np.array(bins.edges) + 0.5
            rising, falling = lines[..., self.get_visible_span(bins.column)]
            rising[:, 1:] = np.array([np.ones_like(left), -left]) / (right - left)
            falling[:, :-1] = np.array([-np.ones_like(right), right]) / (right - left)
        return lines

    def encode_rows(self, rows: Rows, dtype: DTypeLike, interpolates: bool = False) -> Rows:
        """Return a lazy view of `rows` as visible columns. A NaN makes all of its bins NaN."""
        width = len(self.source_columns)

        def encode(values: NDArray[Any]) -> NDArray[Any]:
            visible = np.empty((len(values), width), dtype)
            chunk_size = math.ceil(chunk_rows(width) / _CHUNK_DIVISOR)
            pairs = zip(chunks(values, chunk_size), chunks(visible, chunk_size), strict=True)
            for chunk, output in pairs:
                x = chunk[:, self.source_columns]
                if interpolates:
                    lines = (slope * x + intercept for slope, intercept in self.interpolation_lines)
                    output[...] = np.minimum(*lines).clip(0, 1)
                else:
                    output[...] = (self.lower_edges < x) & (x <= self.upper_edges)
                np.copyto(output, x, casting="unsafe", where=self.is_unbinned | np.isnan(x))
            return visible

        return Mapped(rows, encode, width, np.dtype(dtype))

    def decode_rows(
        self, visible: NDArray[Any], generator: np.random.Generator | None
    ) -> NDArray[Any]:
        """Return the data columns for `visible`, which has shape (rows, visible columns).

        With a `generator`, the bins must be one-hot, and a value is sampled from within each.
        Without one, the bins hold probabilities, and the result is a point estimate.
        """
        values = visible[:, self._offsets[:-1]].astype(float)
        for bins in self.bins:
            states = visible[:, self.get_visible_span(bins.column)]
            if generator:
                values[:, bins.column] = bins.sample_values(states, generator)
            else:
                values[:, bins.column] = bins.estimate_values(states)
        return values

    def compute_log_density(self, rows: Rows) -> NDArray[np.float64]:
        """Return log p(values | their bins) for each of `rows`, which hold data columns."""
        chunk_densities = (
            sum(bins.compute_log_density(chunk[:, bins.column].astype(float)) for bins in self.bins)
            for chunk in chunks(rows)
        )
        return np.concatenate(list(chunk_densities))

    def get_data_scaling(self, visible_scaling: Scaling, measured: Sequence[Bins]) -> Scaling:
        """Return a scaling of the data columns, for checking the scale of later data.

        Each column in `measured` gets the mean and standard deviation of its marginal.
        """
        scaling = visible_scaling.of_columns(self._offsets[:-1])
        for bins in measured:
            quantiles = bins.marginal.compute_quantiles(np.linspace(0, 1, 200))
            deviation = max(quantiles.std(), np.ptp(quantiles) / 20)
            scaling.offset[bins.column] = quantiles.mean()
            scaling.error_unit[bins.column] = deviation or max(abs(quantiles[0]), 1)
        return scaling

    def summarize_weights(self, weights: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.intp]]:
        """Replace the rows of each ordered column by one: the slope per standard deviation.

        `weights` has shape (visible columns, hidden units). Returns the remaining rows, and the
        index of the visible column of each.
        """
        weights = weights.copy()
        is_retained = np.ones(len(weights), bool)
        for bins in self.bins:
            if bins.is_ordered:
                span = self.get_visible_span(bins.column)
                weights[span.start] = (bins.probabilities * bins.compute_scores()) @ weights[span]
                is_retained[span.start + 1 : span.stop] = False
        return weights[is_retained], np.flatnonzero(is_retained)
