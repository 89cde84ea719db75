"""Pairs of categories that never occur together, such as a male patient and a pregnancy."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from ....file_keys import Key, Keys
from ....rows import spread_sample
from .base import MIN_EVIDENCE, Cells, Constraint, Mask, TrainingRows, Values

_MAX_CATEGORY_COUNT = 20
_MAX_SEARCH_ROWS = 5000
_MAX_EXCLUSION_COUNT = 500


@dataclass(frozen=True)
class Exclusion(Constraint):
    """Two categorical columns, and the pairs of their codes that no row has."""

    columns: tuple[int, int]
    excluded_codes: tuple[tuple[int, int], ...]
    frequencies: tuple[tuple[float, ...], tuple[float, ...]]
    """Of each column's categories in the training rows."""

    kind = "exclusion"
    file_keys: ClassVar[Keys] = {
        "columns": Key("columns"),
        "excluded_codes": Key("excluded_codes"),
        "frequencies": Key("frequencies"),
    }

    @property
    def column_indices(self) -> tuple[int, ...]:
        return self.columns

    def describe_relation(self, names: Sequence[str]) -> str:
        first, second = (names[index] for index in self.columns)
        return f"some categories of {first} and {second} never occur together"

    def find_violations(self, values: Values) -> Mask:
        return np.asarray((values[:, None, self.columns] == self.excluded_codes).all(2).any(1))

    def repair_cells(self, cells: Cells) -> None:
        """Change one of the two cells, to the most probable category that the other allows."""
        rows = np.flatnonzero(self.find_violations(cells.values))
        if not len(rows):
            return
        is_excluded = np.zeros([len(frequencies) for frequencies in self.frequencies], bool)
        is_excluded[tuple(np.transpose(self.excluded_codes))] = True
        codes = cells.values[np.ix_(rows, self.columns)].astype(int)
        first_scores = self._score_categories(cells, rows, 0, is_excluded[:, codes[:, 1]].T)
        second_scores = self._score_categories(cells, rows, 1, is_excluded[codes[:, 0]])
        scores = np.hstack([first_scores, second_scores])
        is_repairable = np.isfinite(scores).any(1)
        choices = cells.select_best(scores[is_repairable])
        rows = rows[is_repairable]
        is_second = choices >= len(is_excluded)
        columns = np.take(self.columns, is_second)
        cells.values[rows, columns] = choices - is_second * len(is_excluded)
        cells.is_fixed[rows, columns] = True

    def _score_categories(
        self, cells: Cells, rows: NDArray[np.intp], position: int, is_excluded: Mask
    ) -> NDArray[Any]:
        """Return the log-probability of changing one column to each category, or -inf."""
        column = self.columns[position]
        frequencies = np.array(self.frequencies[position])
        probabilities, states = cells.get_state_probabilities(
            column, np.arange(len(frequencies)), cells.row_indices[rows]
        )
        # Sampled states have probabilities of 0 or 1, so the frequencies decide among the others.
        scores = np.log(probabilities[:, states] + 1e-6 * frequencies + 1e-30)
        scores[is_excluded | cells.is_fixed[rows, column, None]] = -np.inf
        return np.asarray(scores)


def find_exclusions(rows: TrainingRows) -> list[Exclusion]:
    """Return the pairs of categories that no row has, although many would if they were independent."""
    indices = [
        index
        for index, column in enumerate(rows.columns)
        if column.is_one_hot and len(column.categories) <= _MAX_CATEGORY_COUNT
    ]
    if len(indices) < 2:
        return []
    sample = rows.select_rows(spread_sample(np.arange(len(rows.values)), _MAX_SEARCH_ROWS))
    sizes = [len(rows.columns[index].categories) for index in indices]
    column_positions = np.repeat(range(len(indices)), sizes)
    codes = np.concatenate([np.arange(size) for size in sizes])
    values = sample.values[:, indices][:, column_positions]
    # Each person's rows share one unit of weight.
    weights = 1 / np.bincount(sample.people)[sample.people, None]
    is_category = (values == codes).astype(np.float32)
    is_observed = (~np.isnan(values)).astype(np.float32)
    joint_counts = is_category.T @ is_category
    margins = (weights * is_category).T @ is_observed
    expected_counts = margins * margins.T / ((weights * is_observed).T @ is_observed + 1e-9)
    min_count = MIN_EVIDENCE + math.log(len(codes) ** 2 / 2)
    is_excluded = (
        (joint_counts == 0)
        & (expected_counts >= min_count)
        & (column_positions[:, None] < column_positions)
    )

    frequencies = np.split(is_category.mean(0, dtype=float), np.cumsum(sizes)[:-1])
    pairs = sorted(np.argwhere(is_excluded), key=lambda pair: tuple(column_positions[pair]))
    exclusions = [
        Exclusion(
            columns=(indices[first], indices[second]),
            excluded_codes=tuple((int(codes[i]), int(codes[j])) for i, j in group),
            frequencies=(tuple(frequencies[first].tolist()), tuple(frequencies[second].tolist())),
        )
        for (first, second), group in itertools.groupby(
            pairs, lambda pair: tuple(column_positions[pair])
        )
    ]
    return exclusions[:_MAX_EXCLUSION_COUNT]
