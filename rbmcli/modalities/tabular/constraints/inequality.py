"""One column that never exceeds another, as an opening date never follows a closing date."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from ....file_keys import Key, Keys
from ....rows import spread_sample
from ..marginal import MIN_GROUP_SIZE, fit_marginal
from .base import MIN_EVIDENCE, Cells, Constraint, Mask, TrainingRows, Values

_MAX_SEARCH_ROWS = 2000
_QUANTILE_COUNT = 101
_SMALL_GAP_FRACTION = 0.25
"""A violating row gets a gap from this lowest fraction of the real gaps."""
_MAX_TIGHT_GAP_DEVIATION = 0.35  # as a fraction of the dates' standard deviation
_MIN_EXPLAINED_FRACTION = 0.25  # of the gap's variance
_MIN_CHANCE_TO_EXCEPTION_RATIO = 50
"""Independent columns would violate it this many times as often as the real exceptions do."""


@dataclass(frozen=True)
class Inequality(Constraint):
    """lower ≤ upper."""

    lower: int
    upper: int
    is_strict: bool
    gap_quantiles: tuple[float, ...]
    """Of upper - lower in the training rows, at evenly spaced probabilities."""
    is_tight: bool
    """Whether they are dates that lie too close together for their bins to resolve the gap."""
    predictor: int | None = None
    """A categorical column that explains much of the gap between such dates."""
    gap_quantiles_by_category: tuple[tuple[float, ...], ...] = ()

    kind = "inequality"
    max_violation_rate = 0.005
    file_keys: ClassVar[Keys] = {
        "lower": Key("lower"),
        "upper": Key("upper"),
        "is_strict": Key("is_strict"),
        "gap_quantiles": Key("gap_quantiles"),
        "is_tight": Key("is_tight"),
        "predictor": Key("predictor"),
        "gap_quantiles_by_category": Key("gap_quantiles_by_category"),
    }

    @property
    def column_indices(self) -> tuple[int, ...]:
        return self.lower, self.upper

    def describe_relation(self, names: Sequence[str]) -> str:
        return f"{names[self.lower]} {'<' if self.is_strict else '<='} {names[self.upper]}"

    def find_violations(self, values: Values) -> Mask:
        gaps = values[:, self.upper] - values[:, self.lower]
        return np.asarray(gaps <= 0 if self.is_strict else gaps < 0)

    def repair_cells(self, cells: Cells) -> None:
        is_selected = self.find_violations(cells.values)
        max_probability = _SMALL_GAP_FRACTION
        if self.is_tight and not cells.attempt:
            has_observed_date = cells.is_observed[:, self.column_indices].any(1)
            is_selected |= has_observed_date | bool(cells.generator)
            max_probability = 1
        is_selected &= ~np.isnan(cells.values[:, self.column_indices]).any(1)
        rows = np.flatnonzero(is_selected)
        fractions = (
            cells.generator.random(len(rows)) if cells.generator else np.full(len(rows), 0.5)
        )
        gaps = self._compute_gaps(cells.values[rows], fractions * max_probability)

        # If the first column's range cannot take the gap, the second takes the rest.
        steps = [(self.upper, self.lower, gaps), (self.lower, self.upper, -gaps)]
        is_unsolved = np.ones(len(rows), bool)
        for column, other, offsets in steps[:: -1 if cells.attempt % 2 else 1]:
            marginal = cells.marginals[column]
            solutions = cells.values[rows, other] + offsets
            is_adjusted = is_unsolved & ~cells.is_fixed[rows, column]
            cells.values[rows[is_adjusted], column] = marginal.round_to_support(
                solutions[is_adjusted]
            )
            is_in_range = (marginal.values[0] <= solutions) & (solutions <= marginal.values[-1])
            is_unsolved &= ~(is_adjusted & is_in_range)
        cells.is_fixed[np.ix_(rows, self.column_indices)] = True

    def _compute_gaps(self, values: Values, probabilities: NDArray[Any]) -> NDArray[np.float64]:
        """Return the quantile of the gap at each row's probability, given any predictor."""
        knots = np.linspace(0, 1, len(self.gap_quantiles))
        gaps = np.interp(probabilities, knots, self.gap_quantiles)
        for code, quantiles in enumerate(self.gap_quantiles_by_category):
            has_code = values[:, self.predictor] == code
            gaps[has_code] = np.interp(probabilities[has_code], knots, quantiles)
        return np.asarray(gaps)


def fit_inequality(
    rows: TrainingRows, lower: int, upper: int, is_strict: bool = False
) -> Inequality:
    """Return lower ≤ upper with the gaps of `rows`."""
    all_gaps = rows.values[:, upper] - rows.values[:, lower]
    valid_rows = rows.select_rows(all_gaps > 0 if is_strict else all_gaps >= 0)
    values = valid_rows.select_one_row_per_person().values
    gaps = (values[:, upper] - values[:, lower]).round(9)
    if not len(gaps):
        step = max(rows.marginals[lower].step, rows.marginals[upper].step)
        return Inequality(lower, upper, is_strict, (step, step), is_tight=False)
    inequality = Inequality(lower, upper, is_strict, _compute_quantiles(gaps), is_tight=False)
    max_deviation = _MAX_TIGHT_GAP_DEVIATION * values[:, [lower, upper]].std(0).min()
    if not (rows.columns[lower].style and gaps.std() < max_deviation):
        return inequality

    explained = {
        index: _compute_explained_fraction(gaps, values[:, index], column.is_one_hot)
        for index, column in enumerate(rows.columns)
        if not column.style
    }
    predictor = max(explained, key=explained.__getitem__, default=None)
    if predictor is None or explained[predictor] < _MIN_EXPLAINED_FRACTION:
        return replace(inequality, is_tight=True)
    if not rows.columns[predictor].is_one_hot:
        return inequality  # the model's own gap reflects that column
    groups = (
        gaps[values[:, predictor] == code]
        for code in range(len(rows.columns[predictor].categories))
    )
    by_category = tuple(
        _compute_quantiles(group) if len(group) >= MIN_GROUP_SIZE else inequality.gap_quantiles
        for group in groups
    )
    return replace(
        inequality, is_tight=True, predictor=predictor, gap_quantiles_by_category=by_category
    )


def _compute_quantiles(gaps: NDArray[Any]) -> tuple[float, ...]:
    marginal = fit_marginal(*np.unique(gaps, return_counts=True))  # it stores no person's gap
    return tuple(marginal.compute_quantiles(np.linspace(0, 1, _QUANTILE_COUNT)).tolist())


def _compute_explained_fraction(
    gaps: NDArray[Any], values: NDArray[Any], is_categorical: bool
) -> float:
    """Return the adjusted R² of `gaps`, given categories or quintiles of `values`. NaN is one more."""
    is_observed = ~np.isnan(values)
    if not is_categorical and is_observed.any():
        edges = np.quantile(values[is_observed], [0.2, 0.4, 0.6, 0.8])
        values = np.where(is_observed, np.searchsorted(edges, values), np.nan)
    _, groups, counts = np.unique(values, return_inverse=True, return_counts=True)
    if len(gaps) < MIN_GROUP_SIZE * len(counts) or not gaps.var():
        return 0.0
    residuals = gaps - (np.bincount(groups, gaps) / counts)[groups]
    return float(1 - np.square(residuals).sum() / (len(gaps) - len(counts)) / gaps.var(ddof=1))


def find_inequalities(rows: TrainingRows) -> list[Inequality]:
    """Return the inequalities that independent columns would violate, except for implied ones."""
    indices = rows.numeric_indices
    values = spread_sample(rows.values, _MAX_SEARCH_ROWS)[:, indices]
    is_date = np.array([bool(rows.columns[index].style) for index in indices])
    min_chance_count = MIN_EVIDENCE + math.log(len(indices) or 1)
    holds = np.zeros((len(indices), len(indices)), bool)
    for lower, lower_values in enumerate(values.T):
        exception_counts = (lower_values[:, None] > values).sum(0)
        is_candidate = exception_counts <= Inequality.max_violation_rate * len(values)
        is_candidate &= (lower_values[:, None] < values).any(0) & (is_date == is_date[lower])
        for upper in np.flatnonzero(is_candidate).tolist():
            min_count = max(
                min_chance_count, _MIN_CHANCE_TO_EXCEPTION_RATIO * exception_counts[upper]
            )
            holds[lower, upper] = _count_chance_violations(values[:, [lower, upper]]) >= min_count

    # A chain of inequalities implies its ends only in rows where its middle is not empty.
    is_complete = ~np.isnan(values).any(0)
    is_implied = (holds & is_complete).astype(np.float32) @ holds > 0
    # Columns that are below many others come first, so that a chain is repaired from its start.
    pairs = sorted(np.argwhere(holds & ~is_implied), key=lambda pair: tuple(-holds[pair].sum(1)))
    return [fit_inequality(rows, indices[lower], indices[upper]) for lower, upper in pairs]


def _count_chance_violations(pairs: NDArray[Any]) -> float:
    """Return the expected number of rows with first > second if the columns were shuffled."""
    first, second = pairs[~np.isnan(pairs).any(1)].T
    return float(np.searchsorted(np.sort(second), first).sum() / len(first))
