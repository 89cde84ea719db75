"""Makes generated rows satisfy a table's constraints."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from . import CONSTRAINT_TYPES
from .base import Cells, Constraint, Mask
from .equation import Equation
from .inequality import Inequality

_MAX_ATTEMPTS = 8


def enforce_constraints(constraints: Sequence[Constraint], cells: Cells) -> Mask:
    """Adjust the unobserved `cells` in place. Return a mask of the rows that still violate one.

    One repair can undo another, so the rows that still violate a constraint are repaired again.
    """
    pending = np.arange(len(cells.values))
    for attempt in range(_MAX_ATTEMPTS):
        subset = replace(
            cells,
            values=cells.values[pending],
            is_observed=cells.is_observed[pending],
            row_indices=cells.row_indices[pending],
            attempt=attempt,
        )
        _repair_once(constraints if attempt else _omit_implied_inequalities(constraints), subset)
        cells.values[pending] = subset.values
        pending = pending[_find_repairable_rows(constraints, subset)]
        if not len(pending):
            break
    return np.isin(np.arange(len(cells.values)), pending)


def _omit_implied_inequalities(constraints: Sequence[Constraint]) -> list[Constraint]:
    """An inequality between the terms of an equation mostly holds once that is solved."""
    equation_columns = [
        set(constraint.columns) for constraint in constraints if isinstance(constraint, Equation)
    ]
    return [
        constraint
        for constraint in constraints
        if not isinstance(constraint, Inequality)
        or not any(columns.issuperset(constraint.column_indices) for columns in equation_columns)
    ]


def _repair_once(constraints: Sequence[Constraint], cells: Cells) -> None:
    for constraint_type in CONSTRAINT_TYPES:
        selected = [
            constraint for constraint in constraints if isinstance(constraint, constraint_type)
        ]
        cells.is_fixed = cells.is_observed | np.isnan(cells.values)
        for constraint in selected:
            constraint.deduce_cells(cells)
        for constraint in selected:
            constraint.repair_cells(cells)


def _find_repairable_rows(constraints: Sequence[Constraint], cells: Cells) -> Mask:
    """Return a mask of the rows that violate a constraint in which they have an unobserved cell."""
    is_repairable = np.zeros(len(cells.values), bool)
    for constraint in constraints:
        has_free_cell = ~cells.is_observed[:, constraint.column_indices].all(1)
        is_repairable |= constraint.find_violations(cells.values) & has_free_cell
    return is_repairable
