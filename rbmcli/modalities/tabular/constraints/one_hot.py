"""Binary columns of which at most one is on, such as the dummy variables of one category."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ....file_keys import Key, Keys
from .base import MIN_EVIDENCE, Cells, Constraint, Mask, TrainingRows, Values

_MIN_EXPECTED_OVERLAP = 3
"""In rows, for a column to join a group that it is not adjacent to."""
_ON_STATE = np.ones(1)


@dataclass(frozen=True)
class OneHotGroup(Constraint):
    """Columns whose second category is "on"."""

    columns: tuple[int, ...]
    frequencies: tuple[float, ...]
    """The fraction of the training rows in which each is on."""
    is_exhaustive: bool
    """Whether exactly one is on. Otherwise all may be off."""

    kind = "one-hot"
    file_keys: ClassVar[Keys] = {
        "columns": Key("columns"),
        "frequencies": Key("frequencies"),
        "is_exhaustive": Key("is_exhaustive"),
    }

    @property
    def column_indices(self) -> tuple[int, ...]:
        return self.columns

    def describe_relation(self, names: Sequence[str]) -> str:
        quantifier = "exactly" if self.is_exhaustive else "at most"
        return f"{quantifier} one of {', '.join(names[index] for index in self.columns)}"

    def find_violations(self, values: Values) -> Mask:
        members = values[:, self.columns]
        has_none = self.is_exhaustive & (members.sum(1) == 0)  # false if one is NaN
        return np.asarray((np.nansum(members, 1) > 1) | has_none)

    def repair_cells(self, cells: Cells) -> None:
        rows = np.flatnonzero(self.find_violations(cells.values))
        members = cells.values[np.ix_(rows, self.columns)]
        is_fixed = cells.is_fixed[np.ix_(rows, self.columns)]
        probabilities = np.column_stack(
            [
                cells.get_state_probabilities(index, _ON_STATE, cells.row_indices[rows])[0][:, 1]
                for index in self.columns
            ]
        )
        # Sampled states have probabilities of 0 or 1, so the frequencies decide if all are off.
        scores = np.log(probabilities + 1e-6 * np.array(self.frequencies) + 1e-30)
        scores[is_fixed] = np.where(members[is_fixed] == 1, np.inf, -np.inf)
        is_selected = cells.select_best(scores)[:, None] == np.arange(len(self.columns))
        cells.values[np.ix_(rows, self.columns)] = np.where(is_fixed, members, is_selected)


def fit_one_hot_group(rows: TrainingRows, columns: Sequence[int]) -> OneHotGroup:
    """Return the group of these binary columns."""
    members = rows.values[:, columns]
    frequencies = np.nansum(members, 0) / len(members)
    is_exhaustive = not (members.sum(1) == 0).any()
    return OneHotGroup(tuple(columns), tuple(frequencies.tolist()), is_exhaustive)


def find_one_hot_groups(rows: TrainingRows) -> list[OneHotGroup]:
    """Return the groups of binary columns that are never on together, and not by chance."""
    remaining = rows.binary_indices
    is_on = rows.values == 1
    is_observed = ~np.isnan(rows.values)
    min_overlap = MIN_EVIDENCE + 2 * math.log(len(remaining) or 1)
    groups = []
    while remaining:
        members = [remaining.pop(0)]
        is_covered = is_on[:, members[0]].copy()
        total_overlap = 0.0
        for index in remaining:
            # The rows in which both would be on if they were independent.
            frequency = float(is_on[:, index].sum()) / max(int(is_observed[:, index].sum()), 1)
            overlap = frequency * int((is_covered & is_observed[:, index]).sum())
            is_plausible = index == members[-1] + 1 or overlap >= _MIN_EXPECTED_OVERLAP
            if is_plausible and not (is_covered & is_on[:, index]).any():
                members.append(index)
                is_covered |= is_on[:, index]
                total_overlap += overlap
        if total_overlap >= min_overlap:
            groups.append(fit_one_hot_group(rows, members))
            remaining = [index for index in remaining if index not in members]
    return groups
