"""A numeric column in ascending order, and the ranks at which the privacy limit lets it be split."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...data.people import MIN_GROUP_SIZE, PersonIndices


class SortedColumn(NamedTuple):
    """A column's observed values, sorted by value and then by person."""

    values: NDArray[np.float64]
    people: PersonIndices

    def select_rows(self, rows: slice | NDArray[np.bool_]) -> "SortedColumn":
        """Return the subset at `rows`. A slice with the step -1 gives the descending order."""
        return SortedColumn(self.values[rows], self.people[rows])

    def count_values(self) -> tuple[NDArray[np.float64], NDArray[np.intp], NDArray[np.intp]]:
        """Return the unique values, and the number of rows and of people that hold each."""
        is_new_value = np.append(True, self.values[1:] != self.values[:-1])
        is_new_person = np.append(True, self.people[1:] != self.people[:-1])
        starts = np.flatnonzero(is_new_value)
        row_counts = np.diff(starts, append=len(self.values))
        person_counts = np.add.reduceat(is_new_value | is_new_person, starts, dtype=np.intp)
        return self.values[starts], row_counts, person_counts

    def find_first_rows(self, person_count: int, start: int = 0) -> list[int]:
        """Return the first row of each of the first `person_count` people, from row `start` on."""
        first_rows: dict[int, int] = {}
        for row in range(start, len(self.people)):
            first_rows.setdefault(self.people[row], row)
            if len(first_rows) == person_count:
                break
        return list(first_rows.values())

    def find_valid_ranks(self) -> NDArray[np.intp]:
        """Return the ranks that lie between two people, and have `MIN_GROUP_SIZE` on each side.

        A boundary at rank r is computed from rows r - 1 and r, so never from one person alone.
        """
        ranks = np.flatnonzero(self.people[1:] != self.people[:-1]) + 1
        descending = self.select_rows(slice(None, None, -1))
        max_rank = len(self.values) - descending._find_group_end(0)
        return ranks[(ranks >= self._find_group_end(0)) & (ranks <= max_rank)]

    def select_split_ranks(
        self, candidates: NDArray[Any], valid_ranks: NDArray[np.intp]
    ) -> NDArray[np.intp]:
        """Return ranks near the ascending `candidates` that leave `MIN_GROUP_SIZE` people in each group.

        `valid_ranks` is a subset of the result of `find_valid_ranks`.
        """
        if not len(valid_ranks):
            return valid_ranks
        candidates = candidates[(candidates >= valid_ranks[0]) & (candidates <= valid_ranks[-1])]
        accepted = []
        min_rank = 0
        for rank in valid_ranks[np.searchsorted(valid_ranks, candidates)].tolist():
            if rank >= min_rank:
                accepted.append(rank)
                min_rank = self._find_group_end(rank)
        return np.array(accepted, np.intp)

    def _find_group_end(self, start: int) -> int:
        """Return the least `stop` for which rows `start:stop` have `MIN_GROUP_SIZE` people.

        It exceeds the row count if there are too few people.
        """
        first_rows = self.find_first_rows(MIN_GROUP_SIZE, start)
        return (first_rows[-1] if len(first_rows) == MIN_GROUP_SIZE else len(self.values)) + 1


def sort_column(values: NDArray[Any], people: PersonIndices | None = None) -> SortedColumn:
    """Sort `values` and drop NaN. Without `people`, each row is a person.

    A column with no observed value is treated as a single 0.
    """
    is_observed = ~np.isnan(values)
    observed = values[is_observed].astype(float)
    if not len(observed):
        return SortedColumn(np.zeros(1), np.zeros(1, np.intp))
    if people is None:
        return SortedColumn(np.sort(observed), np.arange(len(observed)))
    order = np.lexsort((people[is_observed], observed))
    return SortedColumn(observed[order], people[is_observed][order])
