"""Decodes a table's visible units to rows that satisfy its constraints."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...data.schema import Schema
from .binning import Binning
from .bins import Bins
from .constraints.base import Cells, Constraint, Mask, Values
from .constraints.enforcement import enforce_constraints
from .missingness import ColumnMissingness, exclude_structural_values, find_structural_cells

_MAX_REPLACEMENT_ROUNDS = 4


@dataclass(frozen=True)
class ConstrainedDecoder:
    """The parts of a `TableCodec` that decoding needs."""

    schema: Schema
    binning: Binning
    bins_by_index: Mapping[int, Bins]
    """By the column's index in the schema."""
    constraints: Sequence[Constraint]
    missingness: Sequence[ColumnMissingness]
    decode_columns: Callable[[NDArray[Any], np.random.Generator | None], NDArray[Any]]
    """Decodes each column of some visible units on its own."""

    def decode_rows(
        self,
        visible: NDArray[Any],
        generator: np.random.Generator | None,
        known: NDArray[Any] | None,
    ) -> NDArray[Any]:
        """Return rows of the data. The cells of `known` that are not NaN are kept."""
        if known is not None:
            observed = self.schema.levels(known)
            return self.schema.from_levels(self._repair_rows(visible, generator, observed)[0])
        values, is_invalid = self._repair_rows(visible, generator)
        for _ in range(_MAX_REPLACEMENT_ROUNDS):
            if generator is None or is_invalid.all() or not is_invalid.any():
                break
            # A sample that cannot be repaired is decoded again from a valid sample's states.
            rows = np.flatnonzero(is_invalid)
            donors = generator.choice(np.flatnonzero(~is_invalid), len(rows))
            visible = visible.copy()
            visible[rows] = visible[donors]
            values[rows], is_invalid[rows] = self._repair_rows(visible[rows], generator)
        return self.schema.from_levels(values)

    def _repair_rows(
        self,
        visible: NDArray[Any],
        generator: np.random.Generator | None,
        observed: Values | None = None,
    ) -> tuple[Values, Mask]:
        """Return one number for each schema column, and a mask of the rows that are still invalid."""
        values = self.schema.levels(self.decode_columns(visible, generator))
        is_observed = np.zeros(values.shape, bool)
        if observed is not None:
            is_observed = ~np.isnan(observed)
            values[is_observed] = observed[is_observed]
        cells = Cells(
            values=values,
            is_observed=is_observed,
            is_fixed=is_observed,
            row_indices=np.arange(len(values)),
            columns=self.schema.columns,
            marginals={index: bins.marginal for index, bins in self.bins_by_index.items()},
            get_state_probabilities=functools.partial(self._get_state_probabilities, visible),
            generator=generator,
        )
        exclude_structural_values(self.missingness, cells)
        # A cell that does not apply to its row must not move the others.
        is_structural = find_structural_cells(self.missingness, values) & ~is_observed
        structural_values = values[is_structural]
        values[is_structural] = np.nan
        is_invalid = enforce_constraints(self.constraints, cells)
        values[is_structural] = structural_values
        # Such a cell is output after all if rows are complete, or if its parent becomes empty.
        if is_structural.any():
            enforce_constraints(self.constraints, replace(cells, is_observed=~is_structural))
        return values, is_invalid

    @functools.cached_property
    def _visible_spans(self) -> list[slice]:
        spans = self.schema.spans()
        return [self.binning.get_visible_span(span.start, column.width) for column, span in spans]

    def _get_state_probabilities(
        self, visible: NDArray[Any], index: int, values: NDArray[Any], rows: NDArray[np.intp]
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        """Implement `GetStateProbabilities` for these visible units."""
        probabilities = visible[rows, self._visible_spans[index]]
        if index in self.bins_by_index:
            return probabilities, np.searchsorted(self.bins_by_index[index].edges, values)
        if probabilities.shape[1] == 1:
            probabilities = np.hstack([1 - probabilities, probabilities])
        return probabilities, values.astype(int)
