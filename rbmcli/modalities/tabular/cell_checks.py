"""Tests the cells of a synthetic table: missingness, constraints, leaked values and marginals."""

import math
from collections.abc import Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...data.people import MIN_GROUP_SIZE, count_people
from ...data.schema import Column
from ...measure.rates import Rate, compare_rates
from ..rows.column_checks import Finding
from .codec import TableCodec
from .constraints.base import Mask, Values
from .missingness import describe_structural_cells, find_structural_cells
from .precision import find_precise_values

_EMPTY_RATE_TOLERANCE = 0.03
_VIOLATION_RATE_TOLERANCE = 0.005
_MAX_PAIRED_COLUMN_COUNT = 64
# Values that agree in this many bits are equal. Writing a number as text may change the others.
_MAX_COMPARED_BIT_COUNT = 40


class ComparedRows(NamedTuple):
    """Real rows or samples, with one number for each schema column."""

    values: Values
    is_empty: Mask
    """False for an unseen category or an invalid date, although those are NaN in `values`."""
    people: NDArray[np.intp]
    people_per_row: float
    mantissa_bit_count: int
    """Of the type in which the values were stored."""

    def select(self, rows: NDArray[np.intp]) -> "ComparedRows":
        return self._replace(
            values=self.values[rows], is_empty=self.is_empty[rows], people=self.people[rows]
        )

    def compute_rate(self, has_event: Mask) -> Rate:
        """Return the rate of an event, from its outcome in each of some of these rows."""
        fraction = float(has_event.mean()) if len(has_event) else 0.0
        return Rate(fraction, len(has_event) * self.people_per_row)


def check_missing_patterns(
    columns: Sequence[Column], real: ComparedRows, samples: ComparedRows
) -> list[Finding]:
    """Test how often each column is empty, and then each pair of the columns that pass."""
    empty_rates = np.maximum(real.is_empty.mean(0), samples.is_empty.mean(0))
    indices = np.argsort(-empty_rates, stable=True)[: np.count_nonzero(empty_rates)].tolist()
    paired_indices = sorted(indices[:_MAX_PAIRED_COLUMN_COUNT])
    test_count = len(indices) + math.comb(len(paired_indices), 2)

    def check_empty_rate(*group: int) -> Finding:
        sample_rate, real_rate = (
            rows.compute_rate(rows.is_empty[:, list(group)].all(1)) for rows in (samples, real)
        )
        check = compare_rates(
            sample_rate, real_rate, test_count, _EMPTY_RATE_TOLERANCE, is_two_sided=True
        )
        return Finding(" with ".join(columns[index].name for index in group), check)

    findings = {index: check_empty_rate(index) for index in indices}
    passed_indices = [index for index in paired_indices if findings[index].check.passes]
    pair_findings = [check_empty_rate(*pair) for pair in combinations(passed_indices, 2)]
    return [*findings.values(), *pair_findings]


def check_structural_cells(
    codec: TableCodec, real: ComparedRows, samples: ComparedRows
) -> list[Finding]:
    """Test how often each column has a value in the rows to which it does not apply."""
    models = [model for model in codec.missingness if model.structural_tests]
    masks = [find_structural_cells(models, rows.values) for rows in (samples, real)]
    findings = []
    for model in models:
        sample_rate, real_rate = (
            rows.compute_rate(~rows.is_empty[mask[:, model.column], model.column])
            for rows, mask in zip((samples, real), masks, strict=True)
        )
        check = compare_rates(sample_rate, real_rate, len(models), _VIOLATION_RATE_TOLERANCE)
        (description,) = describe_structural_cells([model], codec.schema.columns)
        findings.append(Finding(description, check))
    return findings


def check_constraints(
    codec: TableCodec, real: ComparedRows, samples: ComparedRows
) -> list[Finding]:
    """Test how often each constraint is violated. Structural cells take no part."""
    names = [column.name for column in codec.schema.columns]
    applicable_values = [
        np.where(find_structural_cells(codec.missingness, rows.values), np.nan, rows.values)
        for rows in (samples, real)
    ]
    findings = []
    for constraint in codec.constraints:
        sample_rate, real_rate = (
            rows.compute_rate(constraint.find_violations(values))
            for rows, values in zip((samples, real), applicable_values, strict=True)
        )
        test_count = len(codec.constraints)
        check = compare_rates(sample_rate, real_rate, test_count, _VIOLATION_RATE_TOLERANCE)
        findings.append(Finding(constraint.describe_relation(names), check))
    return findings


def check_leaked_values(
    columns: Sequence[Column], real: ComparedRows, samples: ComparedRows
) -> list[Finding]:
    """Test how often a sample has a high-precision value of fewer than `MIN_GROUP_SIZE` people."""
    rates = {
        column.name: column_rates
        for index, column in enumerate(columns)
        if not column.categories and (column_rates := _compute_leak_rates(real, samples, index))
    }
    return [
        Finding(name, compare_rates(sample_rate, real_rate, len(rates)))
        for name, (sample_rate, real_rate) in rates.items()
    ]


def _compute_leak_rates(
    real: ComparedRows, samples: ComparedRows, index: int
) -> tuple[Rate, Rate] | None:
    """Return the samples' rate and the chance rate, or None if no value has high precision.

    The chance rate is that at which a real row has such a value of the other people.
    """
    is_known = ~np.isnan(real.values[:, index])
    real_values = real.values[is_known, index]
    unique_values = np.unique(real_values)
    precise_values = unique_values[find_precise_values(unique_values)]
    if not len(precise_values):
        return None
    bit_count = min(real.mantissa_bit_count, samples.mantissa_bit_count, _MAX_COMPARED_BIT_COUNT)
    keys, key_indices = np.unique(_round_mantissas(real_values, bit_count), return_inverse=True)
    person_counts = count_people(key_indices, real.people[is_known], len(keys))
    is_precise = np.isin(keys, _round_mantissas(precise_values, bit_count))
    private_keys = keys[is_precise & (person_counts < MIN_GROUP_SIZE)]
    is_shared = is_precise & (person_counts > 1) & (person_counts <= MIN_GROUP_SIZE)
    sampled_keys = _round_mantissas(_drop_nan(samples.values[:, index]), bit_count)
    sample_rate = samples.compute_rate(np.isin(sampled_keys, private_keys))
    return sample_rate, real.compute_rate(is_shared[key_indices])


def _round_mantissas(values: NDArray[Any], bit_count: int) -> NDArray[np.float64]:
    mantissas, exponents = np.frexp(values)
    return np.asarray(np.ldexp(np.ldexp(mantissas, bit_count).round(), exponents - bit_count))


def _drop_nan(values: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(values[~np.isnan(values)])


def compute_distance(
    column: Column, real_values: NDArray[Any], sampled_values: NDArray[Any]
) -> float | None:
    """Return the distance between two columns' known cells, or None if either has none.

    It is the total variation for unordered categories, and otherwise the Kolmogorov-Smirnov distance.
    """
    both = [_drop_nan(values) for values in (real_values, sampled_values)]
    if not all(map(len, both)):
        return None
    if not column.style:  # either set may have been stored as float32
        both = [values.astype(np.float32) for values in both]
    levels = np.unique(np.concatenate(both))
    real_fractions, sample_fractions = (
        np.bincount(np.searchsorted(levels, values), minlength=len(levels)) / len(values)
        for values in both
    )
    differences = sample_fractions - real_fractions
    if column.categories and column.unit != "ordered":
        return float(np.abs(differences).sum() / 2)
    return float(np.abs(differences.cumsum()).max())
