"""A column that determines other columns, as a town determines its county."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from ....data.people import count_people
from ....file_keys import Key, Keys
from ....rows import chunk_rows, spread_sample
from ..marginal import MIN_GROUP_SIZE
from ..precision import find_precise_values
from .base import Cells, Constraint, Mask, TrainingRows, Values, get_domain

_MAX_PARENT_VALUES = 20_000
_SCREENING_ROW_COUNT = 400
# A lookup is accepted if its log-probability under independence is at most this.
_MAX_LOG_P_VALUE = -25
# The penalties, in nats, for a parent value that contradicts a child.
_FIXED_CHILD_PENALTY = 1000
_SAMPLED_CHILD_PENALTY = 10

LookupTable = tuple[float | None, ...]
"""A child's value at each parent value, or None where too few people show it."""


@dataclass(frozen=True)
class Lookup(Constraint):
    """A table from the values of a parent column to those of its child columns."""

    parent: int
    parent_values: tuple[float, ...]
    """In ascending order."""
    parent_frequencies: tuple[float, ...]
    """The fraction of the training rows that hold each parent value."""
    children: tuple[int, ...]
    child_values: tuple[LookupTable, ...]

    kind = "lookup"
    file_keys: ClassVar[Keys] = {
        "parent": Key("parent"),
        "levels": Key("parent_values"),
        "shares": Key("parent_frequencies"),
        "children": Key("children"),
        "values": Key("child_values"),
    }

    @property
    def column_indices(self) -> tuple[int, ...]:
        return self.parent, *self.children

    def describe_relation(self, names: Sequence[str]) -> str:
        children = ", ".join(names[child] for child in self.children)
        return f"{names[self.parent]} determines {children}"

    def find_violations(self, values: Values) -> Mask:
        differences = self._look_up_children(values) - values[:, self.children]
        return np.asarray((np.abs(differences) > 0).any(1))  # false for NaN

    def deduce_cells(self, cells: Cells) -> None:
        implied = self._look_up_children(cells.values)
        is_determined = cells.is_fixed[:, [self.parent]] & ~np.isnan(implied)
        is_determined &= ~cells.is_fixed[:, self.children]
        current = cells.values[:, self.children]
        cells.values[:, self.children] = np.where(is_determined, implied, current)
        cells.is_fixed[:, self.children] |= is_determined

    def repair_cells(self, cells: Cells) -> None:
        # A later attempt keeps a valid parent, which other constraints may have chosen.
        is_free = ~cells.is_fixed[:, self.parent]
        if cells.attempt:
            is_free &= self.find_violations(cells.values)
        chunk_size = chunk_rows(len(self.parent_values))
        for start in range(0, len(cells.values), chunk_size):
            rows = slice(start, start + chunk_size)
            selected = np.take(self.parent_values, self._select_parent_codes(cells, rows))
            np.copyto(cells.values[rows, self.parent], selected, where=is_free[rows])
        cells.is_fixed[:, self.parent] = True
        self.deduce_cells(cells)

    def _look_up_children(self, values: Values) -> NDArray[np.float64]:
        """Return the children that each row's parent implies, or NaN, of shape (rows, children)."""
        domain = np.array(self.parent_values)
        codes = np.searchsorted(domain, values[:, self.parent]).clip(max=len(domain) - 1)
        implied = np.array(self.child_values, float).T[codes]
        implied[domain[codes] != values[:, self.parent]] = np.nan
        return np.asarray(implied)

    def _select_parent_codes(self, cells: Cells, rows: slice) -> NDArray[np.intp]:
        """Return, for each of `rows`, the index of a parent value that agrees with its fixed children.

        In sampling, parent values that share a state also prefer to agree with the sampled children.
        """
        probabilities, states = cells.get_state_probabilities(
            self.parent, np.array(self.parent_values), cells.row_indices[rows]
        )
        frequencies = np.array(self.parent_frequencies)
        within_state = frequencies / np.bincount(states, frequencies)[states]
        scores = np.log(probabilities[:, states] + 1e-9) + np.log(within_state)
        is_pooled = np.bincount(states)[states] > 1
        free_penalties = np.where(is_pooled, _SAMPLED_CHILD_PENALTY if cells.generator else 0, 0)
        for child, table in zip(self.children, np.array(self.child_values, float), strict=True):
            is_fixed = cells.is_fixed[rows, child, None]
            penalties = np.where(is_fixed, _FIXED_CHILD_PENALTY, free_penalties)
            scores -= penalties * (np.abs(cells.values[rows, child, None] - table) > 0)
        return cells.select_best(scores)


def find_lookups(rows: TrainingRows) -> list[Lookup]:
    """Return the lookups that hold in all `rows`, those whose parents have the most values first."""
    values = rows.values
    domains = [
        get_domain(column, rows.marginals.get(index)) for index, column in enumerate(rows.columns)
    ]
    cardinalities = [len(np.unique(column[~np.isnan(column)])) for column in values.T]
    order = sorted(
        range(len(cardinalities)), key=lambda index: (-cardinalities[index], domains[index] is None)
    )
    screening_rows = spread_sample(values, _SCREENING_ROW_COUNT)
    lookups = []
    for position, parent in enumerate(order):
        domain = domains[parent]
        if domain is None or not 1 < len(domain) <= _MAX_PARENT_VALUES:
            continue
        has_counterexample = _screen_children(screening_rows, parent, domain)
        in_domain = rows.select_rows(np.isin(values[:, parent], domain))
        parent_codes = np.searchsorted(domain, in_domain.values[:, parent])
        tables = {
            child: table
            for child in order[position + 1 :]
            if not has_counterexample[child]
            and (table := build_lookup_table(parent_codes, len(domain), in_domain, child))
        }
        if tables:
            counts = np.bincount(parent_codes, minlength=len(domain)).clip(1)
            lookup = Lookup(
                parent=parent,
                parent_values=tuple(domain.tolist()),
                parent_frequencies=tuple((counts / len(parent_codes)).tolist()),
                children=tuple(tables),
                child_values=tuple(tables.values()),
            )
            lookups.append(lookup)
    return lookups


def build_lookup_table(
    parent_codes: NDArray[np.intp], code_count: int, rows: TrainingRows, child: int
) -> LookupTable:
    """Return the child's value for each parent code, or () if there is no significant dependency."""
    is_observed = ~np.isnan(rows.values[:, child])
    parent_codes = parent_codes[is_observed]
    child_values = rows.values[is_observed, child]
    table = np.zeros(code_count)
    table[parent_codes] = child_values
    if not len(child_values) or (table[parent_codes] != child_values).any():
        return ()
    people = rows.people[is_observed]
    person_counts = count_people(parent_codes, people, code_count)
    unique_values, value_codes = np.unique(child_values, return_inverse=True)
    value_counts = count_people(value_codes, people, len(unique_values))
    is_seen = person_counts > 0
    frequencies = value_counts[np.searchsorted(unique_values, table[is_seen])] / value_counts.sum()
    if (person_counts[is_seen] - 1) @ np.log(frequencies) > _MAX_LOG_P_VALUE:
        return ()
    # Privacy limit: an entry is stored only if at least two people hold its parent value, and at
    # least MIN_GROUP_SIZE people hold its child value, which must not have high precision.
    is_public = (value_counts >= MIN_GROUP_SIZE) & ~find_precise_values(unique_values)
    is_stored = (person_counts > 1) & np.isin(table, unique_values[is_public])
    return tuple(np.where(is_stored, table, None).tolist())  # type: ignore[call-overload]


def _screen_children(values: Values, parent: int, domain: NDArray[Any]) -> Mask:
    """Return, for each column, whether it differs between two rows with the same parent value."""
    values = values[np.isin(values[:, parent], domain)]
    values = values[values[:, parent].argsort()]
    differs = np.abs(np.diff(values, axis=0)) > 0  # false for NaN
    has_same_parent = np.diff(values[:, parent]) == 0
    return np.asarray(differs[has_same_parent].any(0))
