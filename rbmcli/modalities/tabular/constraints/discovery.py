"""Finds the constraints of a table, and confirms them on held-out rows."""

from collections.abc import Callable, Sequence

import numpy as np

from .base import Constraint, TrainingRows
from .date_parts import DateParts, find_date_parts
from .equation_search import find_equations
from .exclusion import Exclusion, find_exclusions
from .inequality import find_inequalities
from .lookup import Lookup, find_lookups
from .one_hot import OneHotGroup, find_one_hot_groups

_HELD_OUT_FRACTION = 1 / 3
_FINDERS: tuple[Callable[[TrainingRows], Sequence[Constraint]], ...] = (
    find_one_hot_groups,
    find_exclusions,
    find_inequalities,
    find_equations,
    find_date_parts,
)


def find_constraints(rows: TrainingRows) -> list[Constraint]:
    """Return the constraints that two thirds of the people show, and that hold for the others.

    A lookup is tested on all rows at once, because its table needs every parent value.
    """
    person_count = int(rows.people.max()) + 1
    ranks = np.random.default_rng(0).permutation(person_count)
    is_held_out = ranks[rows.people] < int(_HELD_OUT_FRACTION * person_count)
    search_rows = rows.select_rows(~is_held_out)
    held_out_rows = rows.select_rows(is_held_out)
    confirmed = [
        constraint
        for find in _FINDERS
        for constraint in find(search_rows)
        if _is_confirmed(constraint, held_out_rows)
    ]
    candidates = [*find_lookups(rows), *confirmed]
    return [constraint for constraint in candidates if not _is_redundant(constraint, candidates)]


def _is_confirmed(constraint: Constraint, rows: TrainingRows) -> bool:
    tested_count = (~np.isnan(rows.values[:, constraint.column_indices[:2]]).any(1)).sum()
    violation_count = constraint.find_violations(rows.values).sum()
    return bool(tested_count and violation_count <= constraint.max_violation_rate * tested_count)


def _is_redundant(constraint: Constraint, others: Sequence[Constraint]) -> bool:
    """Return whether a more specific constraint among `others` relates the same columns."""
    covering_types: tuple[type, ...] = OneHotGroup, DateParts
    if isinstance(constraint, Exclusion):
        covering_types += (Lookup,)
    return any(
        other is not constraint and set(constraint.column_indices) <= set(other.column_indices)
        for other in others
        if isinstance(other, covering_types)
    )
