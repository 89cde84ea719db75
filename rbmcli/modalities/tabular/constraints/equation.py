"""Exact equations among numeric columns: sums such as a total, and products such as a BMI."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from ....file_keys import Key, Keys
from .base import Cells, Constraint, Mask, Values

_ROUNDING_MARGIN = 1.5
"""It allows for the error in fitted coefficients."""
_ROUNDING_SHIFT = 0.49  # in grid steps


@dataclass(frozen=True)
class Equation(Constraint):
    """Σ coefficient·f(column) = total, where f is the logarithm for a product, or the identity."""

    columns: tuple[int, ...]
    """In the order in which they are solved for."""
    coefficients: tuple[float, ...]
    total: float
    is_product: bool
    rounding_errors: tuple[float, ...]
    """The most by which rounding has changed each column. It is 0 for an exact column."""
    slack: float | None
    """The residual that is allowed besides rounding, or None if no residual counts as a violation."""

    kind = "equation"
    max_violation_rate = 0.02
    file_keys: ClassVar[Keys] = {
        "columns": Key("columns"),
        "factors": Key("coefficients"),
        "total": Key("total"),
        "is_product": Key("is_product"),
        "rounding_errors": Key("rounding_errors"),
        "slack": Key("slack"),
    }

    @property
    def column_indices(self) -> tuple[int, ...]:
        return self.columns

    def describe_relation(self, names: Sequence[str]) -> str:
        first_name, *other_names = (names[index] for index in self.columns)
        first_coefficient, *other_coefficients = self.coefficients
        if not self.is_product:
            return f"{first_name} is a linear function of {', '.join(other_names)}"
        exponents = (-coefficient / first_coefficient for coefficient in other_coefficients)
        factors = (
            name if exponent == 1 else f"{name}^{exponent:g}"
            for name, exponent in zip(other_names, exponents, strict=True)
        )
        return f"{first_name} is proportional to {' * '.join(factors)}"

    def find_violations(self, values: Values) -> Mask:
        if self.slack is None:
            return np.zeros(len(values), bool)
        members = values[:, self.columns]
        with np.errstate(all="ignore"):
            residuals = transform_terms(members, self.is_product) @ self.coefficients - self.total
            errors = np.broadcast_to(self.rounding_errors, members.shape)
            if self.is_product:
                errors = np.where(members > 0, errors / members, 0)
            tolerances = _ROUNDING_MARGIN * errors @ np.abs(self.coefficients) + self.slack
        return np.asarray(np.abs(residuals) > tolerances)  # false for NaN

    def repair_cells(self, cells: Cells) -> None:
        """Solve for the first free column. If its range prevents that, the next takes the rest.

        A row's only unobserved column is solved for exactly, even outside its range.
        """
        has_one_unknown = (~cells.is_observed[:, self.columns]).sum(1) == 1
        is_unsolved = np.full(len(cells.values), not cells.attempt)
        # A binary term has no marginal, and is never solved for.
        positions = [
            position
            for position in np.roll(range(len(self.columns)), -(cells.attempt // 2))
            if self.columns[position] in cells.marginals
        ]
        # A first pass preserves frequent values, such as a zero balance or a round amount.
        passes = (False,) if cells.attempt or self.slack is None else (True, False)
        for preserves_atoms, position in itertools.product(passes, positions):
            column = self.columns[position]
            marginal = cells.marginals[column]
            solutions = self._solve_for(cells.values, position)
            in_range = solutions.clip(marginal.values[0], marginal.values[-1])
            is_adjusted = is_unsolved | self.find_violations(cells.values) | (self.slack is None)
            is_adjusted &= ~cells.is_fixed[:, column] & np.isfinite(solutions)
            if preserves_atoms:
                is_adjusted &= in_range == solutions
                is_computed = position == 0 and self.rounding_errors[0] > 0
                if not (is_computed or marginal.is_discrete):
                    is_adjusted &= ~np.isin(cells.values[:, column], marginal.atoms)
            # On a later attempt, a value between the training values is better than a violation.
            round_values = marginal.round_to_grid if cells.attempt else marginal.round_to_support
            if cells.attempt > 1:  # round up or down, in case the next term's range needs that
                shifted = solutions + (-1) ** cells.attempt * _ROUNDING_SHIFT * marginal.step
                in_range = shifted.clip(marginal.values[0], marginal.values[-1])
            cells.values[is_adjusted, column] = round_values(in_range)[is_adjusted]
            self._solve_only_unknown(cells, np.flatnonzero(is_adjusted & has_one_unknown), position)
            is_unsolved &= ~is_adjusted
        cells.is_fixed[:, self.columns] = True

    def _solve_only_unknown(self, cells: Cells, rows: NDArray[np.intp], position: int) -> None:
        """Set a term to its exact solution, or to a frequent or in-range value that rounding allows."""
        column = self.columns[position]
        marginal = cells.marginals[column]
        values = cells.values[rows]
        solutions = self._solve_for(values, position)
        cells.values[rows, column] = marginal.round_to_grid(solutions)
        if self.slack is None or not any(np.delete(self.rounding_errors, position)):
            return
        alternatives = [marginal.round_to_support(solutions)]
        if len(atoms := marginal.atoms):
            alternatives.append(atoms[np.abs(solutions[:, None] - atoms).argmin(1)])
        for alternative in alternatives:
            values[:, column] = alternative
            is_valid = ~self.find_violations(values)
            cells.values[rows[is_valid], column] = alternative[is_valid]

    def _solve_for(self, values: Values, position: int) -> NDArray[np.float64]:
        other_columns = np.delete(self.columns, position)
        other_coefficients = np.delete(self.coefficients, position)
        with np.errstate(all="ignore"):
            terms = transform_terms(values[:, other_columns], self.is_product)
            solutions = (self.total - terms @ other_coefficients) / self.coefficients[position]
            return np.asarray(np.exp(solutions) if self.is_product else solutions)


def transform_terms(values: NDArray[Any], is_product: bool) -> NDArray[Any]:
    """Return `values` on the scale on which an equation is linear."""
    with np.errstate(all="ignore"):
        return np.log(values) if is_product else values
