"""Scores rows as outliers under a model's first layer, and finds the cell to blame in a row."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...data.dataset import Dataset
from ...measure.blame import assign_blame
from ...measure.density import UNSEEN_COST
from ...measure.outliers import compute_energy_scores, iterate_visible
from ...model.rbm import RBM
from ...progress import track_stage
from ...rows import Mapped, chunks
from ...sampling.forward import Inputs
from .cell_costs import iterate_bin_widths, iterate_exceeded_ranges
from .codec import RowCodec
from .column_names import index_columns
from .constraint_costs import VIOLATION_COST, find_violating_cells, has_constraints


class BlamedCells(NamedTuple):
    """For each of some rows, the cell to blame and its expected value."""

    column_indices: NDArray[np.intp]
    """Into `index_columns`, or -1 for a row that has no known cell."""
    expected_rows: NDArray[Any]
    """Like `Dataset.values`, with the expected value in that cell."""


class OutlierScorer:
    """A data set, with the codec and the RBM that score it."""

    def __init__(self, codec: RowCodec, rbm: RBM, dataset: Dataset) -> None:
        self.codec = codec
        self.dataset = dataset
        self._rbm = rbm
        self._bin_widths = list(iterate_bin_widths(codec))
        self._binary_ranges = list(iterate_exceeded_ranges(codec, dataset))
        self._ranges = [widths.value_range for widths in self._bin_widths] + self._binary_ranges

    def fit_fences(self) -> None:
        """Replace each binned column's range by a robust one, for a codec fitted to outliers too."""
        values = self.dataset.values[:] if self._bin_widths else np.empty(0)
        for index, widths in enumerate(self._bin_widths):
            column_values = values[:, widths.value_range.column].astype(float)
            self._ranges[index] = widths.value_range.fit_fences(column_values)

    @track_stage("Scoring rows")
    def compute_scores(self) -> NDArray[np.float64]:
        """Return each row's negative log-density, up to a constant. Higher is more anomalous."""
        inputs = self._make_inputs(self.dataset)
        scores = compute_energy_scores(self._rbm, inputs)
        if self._ranges or has_constraints(self.codec):
            scores += np.concatenate(list(map(self._sum_cell_costs, chunks(self.dataset.values))))
        if inputs.left_out and inputs.log_within:
            # Thousands of residual directions would otherwise outweigh the principal components.
            scores -= inputs.log_within() * self.codec.unit_count / self.codec.column_count
        if inputs.unseen is not None:
            scores += UNSEEN_COST * inputs.unseen
        return scores

    def blame_cells(self, row_indices: NDArray[np.intp]) -> BlamedCells:
        """Return the least probable cell of each of the rows at `row_indices`, which ascend."""
        dataset = self.dataset
        unseen = None if dataset.unseen is None else dataset.unseen[row_indices]
        rows = Dataset(dataset.values[row_indices], dataset.source, unseen=unseen)
        inputs = self._make_inputs(rows)
        if inputs.left_out:
            return self._blame_by_reconstruction(rows)

        spans = [span for _, span in index_columns(self.codec).values()]
        values = rows.values[:].astype(float)
        costs = np.where(np.isnan(values[:, [span.start for span in spans]]), -np.inf, 0)
        for value_range in self._ranges:
            tail_costs = value_range.compute_tail_costs(values[:, value_range.column])
            costs[:, value_range.unit_index] += tail_costs
        if has_constraints(self.codec):
            costs += VIOLATION_COST * find_violating_cells(self.codec, values)
        if unseen is not None:
            costs[unseen] = np.inf
        backend = self._rbm.backend
        visible = np.concatenate(list(map(backend.to_numpy, iterate_visible(self._rbm, inputs))))
        blame = assign_blame(self._rbm, visible, costs)

        column_indices = np.repeat(
            np.arange(len(spans)), [span.stop - span.start for span in spans]
        )
        values[column_indices == blame.unit_indices[:, None]] = np.nan
        expected_rows = self.codec.decode_units(blame.expected, float, known=values)
        has_known_cell = (costs > -np.inf).any(1)
        return BlamedCells(np.where(has_known_cell, blame.unit_indices, -1), expected_rows)

    def _blame_by_reconstruction(self, rows: Dataset) -> BlamedCells:
        """For visible units that are principal components, and so stand for no single cell."""
        batches = self.codec.reconstruct_batches([self._rbm], rows)
        reconstructed = np.concatenate([values for values, _ in batches])
        errors = np.nan_to_num(np.abs(rows.values[:] - reconstructed), nan=-1)
        return BlamedCells(np.where(errors.max(1) < 0, -1, errors.argmax(1)), reconstructed)

    def _make_inputs(self, dataset: Dataset) -> Inputs:
        """Return the codec's inputs, with the values of binary units clipped to their range."""
        if not self._binary_ranges:
            return self.codec.make_inputs(dataset)
        minima = np.full(dataset.width, -np.inf)
        maxima = np.full(dataset.width, np.inf)
        for value_range in self._binary_ranges:
            minima[value_range.column] = value_range.minimum
            maxima[value_range.column] = value_range.maximum
        clipped = Mapped(
            dataset.values, lambda rows: rows.clip(minima, maxima), dataset.width, np.dtype(float)
        )
        return self.codec.make_inputs(replace(dataset, values=clipped))

    def _sum_cell_costs(self, rows: NDArray[Any]) -> NDArray[np.float64]:
        totals = np.zeros(len(rows))
        for widths in self._bin_widths:
            totals += widths.compute_costs(rows[:, widths.value_range.column])
        for value_range in self._ranges:
            totals += value_range.compute_tail_costs(rows[:, value_range.column].astype(float))
        if has_constraints(self.codec):
            totals += VIOLATION_COST * find_violating_cells(self.codec, rows).any(1)
        return totals
