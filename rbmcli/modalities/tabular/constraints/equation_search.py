"""Finds equations by regressing each numeric column on those that are independent of one another."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ....rows import spread_sample
from .base import TrainingRows
from .equation import Equation, transform_terms

_MIN_DEGREES_OF_FREEDOM = 12  # complete rows, beyond one for each column
_MAX_REGRESSION_ROWS = 2000
_MAX_RESIDUAL = 0.03  # as a fraction of the column's standard deviation
# The slack, likewise. Values that are not on a grid may have only six significant digits.
_SLACK_ON_GRID = 1e-8
_SLACK_OFF_GRID = 1e-5
_TRIMMED_FRACTION = 0.03
_MAX_COEFFICIENT_ERROR = 0.01  # relative, from an integer
_MAX_EXPONENT_ERROR = 0.03  # from a multiple of a half


def find_equations(rows: TrainingRows) -> list[Equation]:
    """Return the products, and then the sums, that hold in nearly all `rows` up to rounding."""
    rows = rows.select_rows(spread_sample(np.arange(len(rows.values)), _MAX_REGRESSION_ROWS))
    sums = _search_columns(rows, [*rows.binary_indices, *rows.numeric_indices], is_product=False)
    factor_indices = [
        index
        for index in rows.numeric_indices
        if not rows.columns[index].style and not (rows.values[:, index] < 0).any()
    ]
    linear_sets = [set(equation.columns) for equation in sums]
    products = [
        equation
        for equation in _search_columns(rows, factor_indices, is_product=True)
        if set(equation.columns) not in linear_sets
    ]
    return [*products, *sums]


def _search_columns(rows: TrainingRows, indices: list[int], is_product: bool) -> list[Equation]:
    """Return equations among the columns at `indices`. Each has a column that no other has."""
    terms = transform_terms(rows.values, is_product)
    equations: list[Equation] = []
    targets: list[int] = []
    for columns, sample in _list_samples(terms, indices):
        remaining = [index for index in columns if index not in targets]
        for members, coefficients in _find_dependent_columns(sample, remaining, rows):
            equation = _build_equation(rows, members, coefficients, is_product)
            if equation and _holds_in_nearly_all_rows(equation, rows):
                equations.append(equation)
                targets.append(members[0])
    return equations


def _list_samples(terms: NDArray[Any], indices: list[int]) -> Iterator[tuple[list[int], Any]]:
    """Yield sets of columns, each with rows that are complete in them.

    The sets are the complete columns, and as many columns as leave enough rows. Each comes again
    without its most unusual rows, because a few exceptions would hide an equation.
    """
    is_usable = np.isfinite(terms)
    order = sorted(indices, key=lambda index: -is_usable[:, index].sum())
    row_counts = np.logical_and.accumulate(is_usable[:, order], 1).sum(0)
    has_enough_rows = row_counts > np.arange(len(order)) + _MIN_DEGREES_OF_FREEDOM
    sizes = {int((has_enough_rows & (row_counts == len(terms))).sum()), int(has_enough_rows.sum())}
    for size in sorted(sizes - {0, 1}):
        columns = order[:size]
        sample = terms[is_usable[:, columns].all(1)]
        yield columns, sample
        trimmed = _trim_rows(_trim_rows(sample, columns), columns)
        if size + _MIN_DEGREES_OF_FREEDOM <= len(trimmed) < len(sample):
            yield columns, trimmed


def _trim_rows(sample: NDArray[Any], columns: list[int]) -> NDArray[Any]:
    """Return `sample` without the rows that have the largest Mahalanobis distances."""
    standardized = _standardize(sample[:, columns])
    correlations = standardized.T @ standardized / len(sample) + 1e-8 * np.eye(len(columns))
    distances = (np.linalg.solve(correlations, standardized.T).T * standardized).sum(1)
    kept_count = len(sample) - int(_TRIMMED_FRACTION * len(sample))
    return np.asarray(sample[distances.argsort()[:kept_count]])


def _standardize(values: NDArray[Any]) -> NDArray[Any]:
    return np.asarray((values - values.mean(0)) / values.std(0).clip(1e-30))


def _find_dependent_columns(
    sample: NDArray[Any], columns: list[int], rows: TrainingRows
) -> Iterator[tuple[list[int], NDArray[Any]]]:
    """Yield a target followed by its predictors, and coefficients whose sum is nearly constant."""
    deviations = sample[:, columns].std(0)
    standardized = _standardize(sample[:, columns])
    correlations = standardized.T @ standardized / len(sample)
    is_numeric = np.isin(columns, rows.numeric_indices)
    is_constant = np.ptp(sample[:, columns], 0) == 0
    independent: list[int] = []
    for target in np.lexsort((deviations, is_numeric)).tolist():
        if is_constant[target]:
            continue
        weights, residual = _fit_regression(correlations, independent, target)
        if residual > _MAX_RESIDUAL:
            independent.append(target)
        elif is_numeric[target]:
            # Keep a predictor if the residual variance would double without it.
            precisions = np.linalg.inv(correlations[np.ix_(independent, independent)]).diagonal()
            is_needed = np.abs(weights) / np.sqrt(precisions) > residual + 1e-7
            predictors = np.compress(is_needed, independent).tolist()
            weights, _ = _fit_regression(correlations, predictors, target)
            members = [target, *predictors]
            coefficients = np.append(-1, weights) / deviations[members] * deviations[target]
            if predictors:
                yield [columns[member] for member in members], coefficients


def _fit_regression(
    correlations: NDArray[Any], predictors: list[int], target: int
) -> tuple[NDArray[Any], float]:
    """Return the standardized least-squares weights, and the residual standard deviation."""
    cross_correlations = correlations[predictors, target]
    weights = np.linalg.solve(correlations[np.ix_(predictors, predictors)], cross_correlations)
    return weights, max(1 - weights @ cross_correlations, 0) ** 0.5


def _build_equation(
    rows: TrainingRows, columns: list[int], coefficients: NDArray[Any], is_product: bool
) -> Equation | None:
    """Return the equation, or None for a product whose exponents are not multiples of a half."""
    if is_product:
        exponents = coefficients / np.abs(coefficients).min()
        coefficients = np.round(2 * exponents) / 2
        if (np.abs(exponents - coefficients) > _MAX_EXPONENT_ERROR * np.abs(exponents)).any():
            return None
    elif np.allclose(coefficients, coefficients.round(), rtol=_MAX_COEFFICIENT_ERROR, atol=0):
        # Rounded terms leave a plain sum's fitted coefficients slightly off.
        plain_sum = fit_equation(rows, columns, coefficients.round(), is_product, total=0.0)
        if plain_sum and _holds_in_nearly_all_rows(plain_sum, rows):
            return plain_sum
    return fit_equation(rows, columns, coefficients, is_product)


def fit_equation(
    rows: TrainingRows,
    columns: Sequence[int],
    coefficients: NDArray[Any],
    is_product: bool,
    total: float | None = None,
) -> Equation | None:
    """Return the equation with these coefficients, and by default the total that `rows` show.

    Returns None if no row has all its terms.
    """
    members = rows.values[:, columns]
    members = members[np.isfinite(transform_terms(members, is_product)).all(1)]
    if not len(members):
        return None
    terms = transform_terms(members, is_product) * coefficients
    totals = terms.sum(1)
    if total is None:
        # A trimmed mean ignores exceptions, and is no single row's value.
        low, high = np.quantile(totals, [0.05, 0.95], method="nearest")
        total = float(totals.clip(low, high).mean())
    typical_residual = np.quantile(np.abs(totals - total), 0.95)

    steps = [rows.marginals[index].step if index in rows.marginals else 0 for index in columns]
    rounding_errors = np.array(steps) / 2
    effects = np.abs(coefficients) * rounding_errors / (np.median(members, 0) if is_product else 1)
    # A column whose rounding would cause larger residuals than there are is exact.
    is_rounded = effects <= 2 * typical_residual
    is_on_grid = all(rows.marginals[index].step for index in rows.marginals.keys() & columns)
    deviations = terms.std(0)
    order = _order_columns(deviations, effects * is_rounded)
    return Equation(
        columns=tuple(np.take(columns, order).tolist()),
        coefficients=tuple(coefficients[order].tolist()),
        total=total,
        is_product=is_product,
        rounding_errors=tuple((rounding_errors * is_rounded)[order].tolist()),
        slack=float((_SLACK_ON_GRID if is_on_grid else _SLACK_OFF_GRID) * deviations.max()),
    )


def _order_columns(deviations: NDArray[Any], rounding_effects: NDArray[Any]) -> NDArray[np.intp]:
    """Return the terms by descending deviation, after any large one that causes most of the rounding.

    Such a term, like a rounded ratio, was computed from the others.
    """
    is_computed = rounding_effects > rounding_effects.sum() * 0.6
    is_computed &= deviations > 0.3 * deviations.max()
    return np.lexsort((-deviations, ~is_computed))


def _holds_in_nearly_all_rows(equation: Equation, rows: TrainingRows) -> bool:
    is_complete = ~np.isnan(rows.values[:, equation.columns]).any(1)
    violation_count = equation.find_violations(rows.values).sum()
    return bool(violation_count <= equation.max_violation_rate * is_complete.sum())
