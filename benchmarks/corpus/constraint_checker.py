"""Finds the relations that hold in every real row by brute force, and tests samples on them.

It shares no code with rbmcli, so that it can check rbmcli's constraints.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import combinations, permutations
from math import comb

import numpy as np
import pandas as pd

MIN_SHUFFLED_VIOLATION_RATE = 0.05
MIN_SHUFFLED_VIOLATION_COUNT = 20
MAX_SUM_COLUMN_COUNT = 6
MAX_SUBSET_COUNT = 30_000  # for each number of columns in a sum or a product
MAX_CONDITION_LEVEL_COUNT = 20
MAX_DECIMAL_COUNT = 8
RELATIVE_TOLERANCE = 1e-6  # covers float32 storage
PROBE_ROW_COUNT = 24

type Columns = dict[str, np.ndarray]
type Operands = list[np.ndarray]


@dataclass(frozen=True)
class Relation:
    """A predicate on the columns in `names`, which `test` takes as a list of arrays."""

    description: str
    names: tuple[str, ...]
    test: Callable[[Operands], np.ndarray]
    includes_empty_cells: bool = False

    def test_rows(self, operands: Operands) -> np.ndarray:
        """Return whether the relation holds, for each row to which it applies."""
        if not self.includes_empty_cells:
            is_complete = np.isfinite(operands).all(axis=0)
            operands = [values[is_complete] for values in operands]
        return self.test(operands)


@dataclass(frozen=True)
class RelationScore:
    """How many samples a relation applies to, and how many of those satisfy it."""

    description: str
    applicable_count: int
    satisfied_count: int

    @property
    def fraction(self) -> float:
        return self.satisfied_count / self.applicable_count if self.applicable_count else 1.0


def score_relations(real_rows: pd.DataFrame, samples: pd.DataFrame) -> list[RelationScore]:
    """Return a score for each relation of `real_rows`, the lowest fraction first."""
    real_columns, sampled_columns, numeric_names = convert_columns(real_rows, samples)
    scores = []
    for relation in find_relations(real_columns, numeric_names):
        is_satisfied = relation.test_rows([sampled_columns[name] for name in relation.names])
        satisfied_count = int(is_satisfied.sum())
        scores.append(RelationScore(relation.description, len(is_satisfied), satisfied_count))
    return sorted(scores, key=lambda score: score.fraction)


def compute_pooled_fraction(scores: list[RelationScore]) -> float:
    """Return the fraction of all applicable (relation, sample) pairs that are satisfied."""
    applicable_count = sum(score.applicable_count for score in scores)
    satisfied_count = sum(score.satisfied_count for score in scores)
    return RelationScore("pooled", applicable_count, satisfied_count).fraction


def convert_columns(
    real_rows: pd.DataFrame, samples: pd.DataFrame
) -> tuple[Columns, Columns, list[str]]:
    """Return both tables as floats, and the names of the columns that have an order.

    An ISO date becomes days, other text becomes a category code, and an empty cell becomes NaN.
    """
    real_columns, sampled_columns, numeric_names = {}, {}, []
    for name in real_rows:
        cells = pd.concat([real_rows[name].astype(object), samples[name].astype(object)])
        for parse in _parse_numbers, _parse_dates:
            values = parse(cells)
            if np.isfinite(values[: len(real_rows)]).sum() == real_rows[name].count():
                numeric_names.append(name)
                break
        else:
            codes, _ = pd.factorize(cells.astype("string"))
            values = np.where(codes < 0, np.nan, codes)
        real_columns[name], sampled_columns[name] = np.split(values, [len(real_rows)])
    return real_columns, sampled_columns, numeric_names


def _parse_numbers(cells: pd.Series) -> np.ndarray:
    return pd.to_numeric(cells, errors="coerce").to_numpy(float, na_value=np.nan)


def _parse_dates(cells: pd.Series) -> np.ndarray:
    times = pd.to_datetime(cells.astype("string"), errors="coerce", format="ISO8601", utc=True)
    return (
        (times - pd.Timestamp("1970-01-01", tz="UTC").as_unit("s")) / pd.Timedelta(days=1)
    ).to_numpy(float)


def find_relations(columns: Columns, numeric_names: list[str]) -> list[Relation]:
    """Return the candidates that hold in every row and that shuffled columns clearly violate."""
    numbers = {name: columns[name] for name in numeric_names if len(_get_levels(columns[name])) > 1}
    errors = {name: _infer_rounding_error(values) for name, values in numbers.items()}
    generator = np.random.default_rng(0)
    relations = []
    for candidates in (
        _list_inequalities(numbers),
        _list_sums(numbers, errors),
        _list_products(numbers, errors),
        _list_one_hot_groups(numbers),
        _list_empty_cell_rules(columns),
    ):
        for relation in candidates:
            if _is_confirmed(relation, [columns[name] for name in relation.names], generator):
                relations.append(relation)
    return relations


def _is_confirmed(relation: Relation, operands: Operands, generator: np.random.Generator) -> bool:
    if not relation.test_rows([values[:PROBE_ROW_COUNT] for values in operands]).all():
        return False
    if not relation.test_rows(operands).all():
        return False
    if not relation.includes_empty_cells:
        is_complete = np.isfinite(operands).all(axis=0)
        operands = [values[is_complete] for values in operands]
    is_violated = ~relation.test([generator.permutation(values) for values in operands])
    min_count = max(MIN_SHUFFLED_VIOLATION_COUNT, MIN_SHUFFLED_VIOLATION_RATE * len(is_violated))
    return bool(is_violated.sum() >= min_count)


def _get_levels(values: np.ndarray) -> np.ndarray:
    return np.unique(values[np.isfinite(values)])


def _infer_rounding_error(values: np.ndarray) -> float:
    """Return half of the last printed digit of `values`."""
    levels = _get_levels(values)
    for decimal_count in range(MAX_DECIMAL_COUNT):
        if np.allclose(levels, levels.round(decimal_count), rtol=1e-12, atol=0):
            return 0.5 * 10.0**-decimal_count
    return 0.5 * 10.0**-MAX_DECIMAL_COUNT


def _list_inequalities(numbers: Columns) -> Iterator[Relation]:
    for lower, upper in permutations(numbers, 2):
        yield Relation(f"{lower} <= {upper}", (lower, upper), _test_inequality)


def _test_inequality(operands: Operands) -> np.ndarray:
    lower, upper = operands
    return lower <= upper + RELATIVE_TOLERANCE * np.abs(upper)


def _list_sums(numbers: Columns, errors: dict[str, float]) -> Iterator[Relation]:
    """Yield a = b + c + ..., and a + b = c + d. A sum of integers must be exact."""
    for column_count in range(3, MAX_SUM_COLUMN_COUNT + 1):
        if comb(len(numbers), column_count) > MAX_SUBSET_COUNT:
            return
        signs = 1 - 2 * np.eye(column_count)
        if column_count == 4:
            signs = np.vstack([signs, [[-1, -1, 1, 1], [-1, 1, -1, 1], [-1, 1, 1, -1]]])
        for names in combinations(numbers, column_count):
            tolerance = sum(errors[name] for name in names if errors[name] < 0.5)
            probe = np.array([numbers[name][:PROBE_ROW_COUNT] for name in names])
            probe = probe[:, np.isfinite(probe).all(axis=0)]
            for row_signs in signs[_test_sum(signs, tolerance, probe).all(axis=1)]:
                left = " + ".join(np.compress(row_signs < 0, names))
                right = " + ".join(np.compress(row_signs > 0, names))
                yield Relation(f"{left} = {right}", names, partial(_test_sum, row_signs, tolerance))


def _test_sum(signs: np.ndarray, tolerance: float, operands: Operands) -> np.ndarray:
    terms = np.asarray(operands)
    return np.abs(signs @ terms) <= tolerance + RELATIVE_TOLERANCE * np.abs(terms).max(axis=0)


def _list_products(numbers: Columns, errors: dict[str, float]) -> Iterator[Relation]:
    """Yield a = b * c, which also stands for b = a / c and c = a / b.

    An integer factor is taken as exact if the product is an integer too.
    """
    if comb(len(numbers), 3) > MAX_SUBSET_COUNT:
        return
    for product in numbers:
        for factors in combinations([name for name in numbers if name != product], 2):
            names = product, *factors
            operand_errors = [errors[name] for name in names]
            if min(operand_errors) == 0.5:
                operand_errors = [0.0, 0.0, 0.0]
            description = f"{product} = {' * '.join(factors)}"
            yield Relation(description, names, partial(_test_product, operand_errors))


def _test_product(errors: list[float], operands: Operands) -> np.ndarray:
    product, first, second = operands
    product_error, first_error, second_error = errors
    tolerance = product_error + first_error * np.abs(second) + second_error * np.abs(first)
    tolerance += first_error * second_error + RELATIVE_TOLERANCE * np.abs(product)
    return np.abs(product - first * second) <= tolerance


def _list_one_hot_groups(numbers: Columns) -> Iterator[Relation]:
    """Yield groups of 0/1 columns with exactly one 1, or failing that at most one, in each row.

    One group is grown greedily from each column, trying the columns after it first.
    """
    names = [name for name, values in numbers.items() if set(_get_levels(values)) == {0, 1}]
    groups = set()
    for start in range(len(names)):
        group, row_totals = [], 0
        for name in names[start:] + names[:start]:
            new_totals = row_totals + (numbers[name] == 1)
            if new_totals.max() <= 1:
                group.append(name)
                row_totals = new_totals
        if len(group) > 1:
            groups.add(tuple(sorted(group)))
    for group in sorted(groups):
        min_total = np.nanmin(np.sum([numbers[name] for name in group], axis=0), initial=1)
        description = f"{'exactly' if min_total else 'at most'} one of {', '.join(group)}"
        yield Relation(description, group, partial(_test_one_hot, min_total))


def _test_one_hot(min_total: float, operands: Operands) -> np.ndarray:
    totals = np.sum(operands, axis=0)
    return (min_total <= totals) & (totals <= 1)


def _list_empty_cell_rules(columns: Columns) -> Iterator[Relation]:
    """Yield rules that a column is empty exactly where another is empty or has certain values."""
    for target, source in permutations(columns, 2):
        is_empty = np.isnan(columns[target])
        if not is_empty.any():
            continue
        levels = np.unique(columns[source][is_empty])  # NaN counts as one level
        is_symmetric = np.isnan(levels).all()
        if not is_symmetric and len(_get_levels(columns[source])) > MAX_CONDITION_LEVEL_COUNT:
            continue
        if is_symmetric and source < target:
            continue
        condition = "is empty" if is_symmetric else "has certain values"
        yield Relation(
            f"{target} is empty exactly where {source} {condition}",
            (target, source),
            partial(_test_empty_cells, levels),
            includes_empty_cells=True,
        )


def _test_empty_cells(levels: np.ndarray, operands: Operands) -> np.ndarray:
    target, source = operands
    has_level = np.isin(source, levels) | (np.isnan(source) & np.isnan(levels).any())
    return np.isnan(target) == has_level
