"""Models which cells of a table are empty, given the other cells of their row.

The RBM models complete rows, and is trained as if cells were missing at random. This is the other
factor: p(row) · p(empty cells | row). Columns are taken in order of increasing missingness, and each
has a decision tree on the cells of those before it.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...data.schema import Column
from ...file_keys import Key, make_record_type
from ...rows import spread_sample
from .constraints.base import MIN_EVIDENCE, Cells, Mask, TrainingRows, Values, get_domain
from .marginal import MIN_GROUP_SIZE

_MAX_DEPTH = 4
_MAX_TESTED_VALUES = 30
_THRESHOLD_PROBABILITIES = np.linspace(0.1, 0.9, 9)
_MAX_SEARCH_CELLS = 4_000_000
_MIN_SEARCH_ROWS = 1000
_MIN_STRUCTURAL_EVIDENCE = MIN_EVIDENCE + 2  # because `impute` leaves such cells empty
_MIN_SPLIT_EVIDENCE = 2

Test = tuple[int, str, float]
"""A column, an operator ("==", "<=" or "empty") and a value."""
Tree = Any
"""The probability of an empty cell, or (a `Test`, the tree if it holds, the tree otherwise)."""


class ColumnMissingness(NamedTuple):
    """When one column is empty."""

    column: int
    structural_tests: tuple[Test, ...]
    """Equalities. Where any of them holds, the column does not apply, and is always empty."""
    tree: Tree
    """For the other rows."""

    def find_structural_rows(self, values: Values) -> Mask:
        """Return a mask of the rows to which the column does not apply."""
        is_structural = np.zeros(len(values), bool)
        for test in self.structural_tests:
            is_structural |= _evaluate_test(test, values)
        return is_structural


MISSINGNESS_FILE_TYPE = make_record_type(
    ColumnMissingness,
    {"column": Key("column"), "structural_tests": Key("structural_tests"), "tree": Key("tree")},
)


def find_structural_cells(missingness: Sequence[ColumnMissingness], values: Values) -> Mask:
    """Return a mask, with the shape of `values`, of the cells that do not apply to their row."""
    is_structural = np.zeros(values.shape, bool)
    applicable = values.copy()
    for model in missingness:
        is_structural[:, model.column] = model.find_structural_rows(applicable)
        applicable[is_structural[:, model.column], model.column] = np.nan
    return is_structural


def sample_empty_cells(
    missingness: Sequence[ColumnMissingness],
    values: Values,
    is_protected: Mask,
    generator: np.random.Generator,
) -> None:
    """Set cells of `values` to NaN where real rows would be empty, except in protected columns."""
    for model in missingness:
        is_empty = generator.random(len(values)) < _predict_tree(model.tree, values)
        is_empty |= model.find_structural_rows(values)
        values[is_empty & ~is_protected[model.column], model.column] = np.nan


def exclude_structural_values(missingness: Sequence[ColumnMissingness], cells: Cells) -> None:
    """Replace any generated category to which an observed cell of its row would not apply."""
    tests = [(model.column, test) for model in missingness for test in model.structural_tests]
    for parent in sorted({test[0] for _, test in tests}):
        domain = get_domain(cells.columns[parent], cells.marginals.get(parent))
        if domain is None:
            continue
        is_excluded = np.zeros((len(cells.values), len(domain)), bool)
        for child, (column, _, value) in tests:
            is_excluded |= (column == parent) & cells.is_observed[:, [child]] & (domain == value)
        has_excluded_value = (is_excluded & (cells.values[:, [parent]] == domain)).any(1)
        rows = np.flatnonzero(has_excluded_value & ~cells.is_observed[:, parent])
        probabilities, states = cells.get_state_probabilities(
            parent, domain, cells.row_indices[rows]
        )
        scores = np.log(probabilities[:, states] + 1e-9) - 1000 * is_excluded[rows]
        cells.values[rows, parent] = domain[cells.select_best(scores)]


def describe_structural_cells(
    missingness: Sequence[ColumnMissingness], columns: Sequence[Column]
) -> list[str]:
    """Return a line for each condition under which some columns are always empty."""
    names_by_condition: dict[str, list[str]] = {}
    for model in missingness:
        conditions = []
        for index, _, value in model.structural_tests:
            parent = columns[index]
            text = parent.categories[int(value)] if parent.categories else f"{value:g}"
            conditions.append(f"{parent.name} is {text}")
        if conditions:
            names = names_by_condition.setdefault(" or ".join(sorted(conditions)), [])
            names.append(columns[model.column].name)
    return [
        f"{', '.join(names)}: empty where {condition}"
        for condition, names in names_by_condition.items()
    ]


def _evaluate_test(test: Test, values: Values) -> Mask:
    column, operator, value = test
    if operator == "empty":
        return np.isnan(values[:, column])
    return np.asarray(
        values[:, column] == value if operator == "==" else values[:, column] <= value
    )


def _predict_tree(tree: Tree, values: Values) -> Any:
    """Return the probability of an empty cell in each row, or one number for all of them."""
    if not isinstance(tree, tuple):
        return tree
    test, if_true, if_false = tree
    holds = _evaluate_test(test, values)
    return np.where(holds, _predict_tree(if_true, values), _predict_tree(if_false, values))


def fit_missingness(rows: TrainingRows) -> tuple[ColumnMissingness, ...]:
    """Return a model of each column that has empty cells, in the order in which they are sampled."""
    empty_counts = np.isnan(rows.values).sum(0)
    if not empty_counts.any():
        return ()
    order = np.argsort(empty_counts, stable=True).tolist()
    tests_by_column = [_list_tests(rows, column) for column in order]
    test_count = sum(map(len, tests_by_column))
    row_limit = max(_MAX_SEARCH_CELLS // test_count, _MIN_SEARCH_ROWS)
    search = _TreeSearch(rows, [test for tests in tests_by_column for test in tests], row_limit)
    earlier_test_counts = np.cumsum([0, *map(len, tests_by_column)])
    return tuple(
        search.fit_column(column, int(earlier_test_counts[position]))
        for position, column in enumerate(order)
        if empty_counts[column]
    )


def _list_tests(rows: TrainingRows, column: int) -> list[Test]:
    """Return the tests on a column. Their values are ones that the codec stores anyway."""
    tests: list[Test] = []
    marginal = rows.marginals.get(column)
    if categories := rows.columns[column].categories:
        tests += [(column, "==", float(code)) for code in range(len(categories))]
    elif marginal:
        tests += [(column, "==", atom) for atom in marginal.atoms.tolist()]
    counts = [np.count_nonzero(_evaluate_test(test, rows.values)) for test in tests[:1000]]
    tests = [tests[index] for index in np.argsort(counts, stable=True)[-_MAX_TESTED_VALUES:]]
    if marginal and not categories:
        thresholds = np.unique(marginal.compute_quantiles(_THRESHOLD_PROBABILITIES))
        tests += [(column, "<=", threshold) for threshold in thresholds.tolist()]
    return [*tests, (column, "empty", 0.0)]


class _TreeSearch:
    """Selects tests on a sample of the rows, and estimates the probabilities from all of them.

    Each person's rows share one unit of weight, so evidence and privacy limits count people.
    """

    def __init__(self, rows: TrainingRows, tests: list[Test], row_limit: int) -> None:
        self._values = rows.values
        self._tests = tests
        self._sample = spread_sample(np.arange(len(rows.values)), row_limit)
        sample = rows.select_rows(self._sample)
        self._outcomes = np.array(
            [_evaluate_test(test, sample.values) for test in tests], np.float32
        )
        self._weights = (1 / np.bincount(sample.people)[sample.people]).astype(np.float32)

    def fit_column(self, column: int, test_count: int) -> ColumnMissingness:
        """Model `column` with the first `test_count` tests."""
        is_empty = np.isnan(self._values[:, column])
        is_selected = np.ones(len(is_empty), bool)
        structural_tests = []
        while test := self._find_structural_test(is_empty, is_selected, test_count):
            structural_tests.append(test)
            is_selected &= ~_evaluate_test(test, self._values)
        tree = self._fit_tree(is_empty, is_selected, test_count, _MAX_DEPTH)
        return ColumnMissingness(column, tuple(structural_tests), tree)

    def _find_structural_test(
        self, is_empty: Mask, is_selected: Mask, test_count: int
    ) -> Test | None:
        """Return the most significant equality under which the column is empty in every row."""
        gains = self._compute_gains(is_empty, is_selected, test_count)
        is_significant = gains > _MIN_STRUCTURAL_EVIDENCE + math.log(test_count or 1)
        for index in np.argsort(-gains, stable=True)[: is_significant.sum()]:
            test = self._tests[int(index)]
            if test[1] == "==" and is_empty[_evaluate_test(test, self._values)].all():
                return test
        return None

    def _fit_tree(self, is_empty: Mask, is_selected: Mask, test_count: int, depth: int) -> Tree:
        gains = self._compute_gains(is_empty, is_selected, test_count if depth else 0)
        if gains.max(initial=0) <= _MIN_SPLIT_EVIDENCE + math.log(test_count or 1):
            return float(is_empty[is_selected].sum() / max(int(is_selected.sum()), 1))
        test = self._tests[gains.argmax()]
        holds = _evaluate_test(test, self._values)
        return (
            test,
            self._fit_tree(is_empty, is_selected & holds, test_count, depth - 1),
            self._fit_tree(is_empty, is_selected & ~holds, test_count, depth - 1),
        )

    def _compute_gains(self, is_empty: Mask, is_selected: Mask, test_count: int) -> NDArray[Any]:
        """Return the gain in log-likelihood from splitting the selected rows by each test."""
        weights = self._weights * is_selected[self._sample]
        is_sample_empty = is_empty[self._sample]
        by_outcome = np.array([weights * is_sample_empty, weights * ~is_sample_empty])
        totals = by_outcome.sum(1, keepdims=True, dtype=float)
        if_true = (by_outcome @ self._outcomes[:test_count].T).astype(float)
        if_false = (totals - if_true).clip(0)
        gains = sum(map(_compute_log_likelihood, (if_true, if_false)))
        gains -= _compute_log_likelihood(totals)
        smaller_side = np.minimum(if_true.sum(0), if_false.sum(0))
        return np.where(smaller_side > MIN_GROUP_SIZE - 0.01, gains, 0)


def _compute_log_likelihood(counts: NDArray[Any]) -> NDArray[Any]:
    """Return the maximum Bernoulli log-likelihood for each column of counts, of shape (2, tests)."""
    return np.asarray((counts * np.log((counts + 1e-12) / (counts.sum(0) + 1e-12))).sum(0))
