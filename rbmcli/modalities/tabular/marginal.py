"""The marginal distribution of one numeric column, as a piecewise linear CDF.

A value that many people share is stored exactly, as an atom (a point mass). The other values are
summarized by uniform segments of several people each, and are rounded to the column's grid when they
are sampled. The model therefore stores no single person's measurement.
"""

import itertools
import math
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ...data.people import MIN_GROUP_SIZE as MIN_GROUP_SIZE
from .precision import fit_without_precise_values
from .sorted_column import SortedColumn, sort_column

MIN_AVERAGED_PEOPLE = 3
"""The minimum number of people for segments. Of fewer, only a rounded mean is stored."""
_MAX_ATOM_COUNT = 300
_SEGMENT_WIDTH = 0.05  # in normal scores
# Integers within this range are counts or ratings, so each is stored however rare it is.
_MAX_SMALL_INTEGER_RANGE = 32
# An interval that has no value and exceeds this fraction of the range gets no probability.
_MIN_EMPTY_FRACTION = 0.3
_MAX_DECIMALS = 6
_MAX_OFF_GRID_FRACTION = 0.05


class Marginal(NamedTuple):
    """A piecewise linear CDF, and the grid that the column's values lie on."""

    values: tuple[float, ...]
    """The knots of the CDF, ascending. An atom appears twice."""
    cumulative_probabilities: tuple[float, ...]
    """The CDF at each knot."""
    step: float
    """The grid spacing, or 0 if the values are not rounded."""
    origin: float
    """The smallest non-negative grid point."""

    @property
    def atoms(self) -> NDArray[np.float64]:
        """The values that are stored exactly, ascending."""
        pairs = itertools.pairwise(self.values)
        return np.array([value for previous, value in pairs if value == previous], float)

    @property
    def is_discrete(self) -> bool:
        """Whether the atoms have all of the probability."""
        return not np.diff(self.cumulative_probabilities)[np.diff(self.values) > 0].any()

    def compute_cdf(self, values: ArrayLike) -> NDArray[np.float64]:
        """Return the probability of a value at or below each of `values`."""
        return np.asarray(
            np.interp(np.asarray(values, float), self.values, self.cumulative_probabilities)
        )

    def compute_quantiles(self, probabilities: NDArray[Any]) -> NDArray[np.float64]:
        """Return the inverse CDF at `probabilities`, rounded to values in the support."""
        quantiles = np.interp(probabilities, self.cumulative_probabilities, self.values)
        return self.round_to_support(quantiles)

    def round_to_support(self, values: NDArray[Any]) -> NDArray[np.float64]:
        """Return the nearest value that the column could hold, for each of `values`."""
        atoms = self.atoms
        if self.is_discrete:
            midpoints = (atoms[1:] + atoms[:-1]) / 2
            return np.asarray(atoms[np.searchsorted(midpoints, values)])
        values = np.clip(values, self.values[0], self.values[-1])
        return np.where(np.isin(values, atoms), values, self.round_to_grid(values))

    def round_to_grid(self, values: NDArray[Any]) -> NDArray[np.float64]:
        """Return the nearest grid points, which may lie outside the column's range."""
        return _round_to_grid(values, self.step, self.origin)


def fit_marginal(unique_values: NDArray[Any], counts: NDArray[Any]) -> Marginal:
    """Fit a marginal to ascending `unique_values` and their `counts`, with one row for each person."""
    return fit_private_marginal(sort_column(unique_values.repeat(counts)))


def fit_private_marginal(column: SortedColumn) -> Marginal:
    """Fit a marginal to `column` that stores no high-precision value."""
    return fit_without_precise_values(column, build_marginal, lambda marginal: marginal.values)


def build_marginal(column: SortedColumn, stores_all_values: bool = False) -> Marginal:
    """Return the marginal of `column`, in which an atom or a segment has `MIN_GROUP_SIZE` people.

    With `stores_all_values`, every value becomes an atom, whatever its count.
    """
    unique_values, counts, person_counts = column.count_values()
    step, origin = _detect_grid(unique_values, person_counts)
    are_small_integers = step >= 1 and np.ptp(unique_values) <= _MAX_SMALL_INTEGER_RANGE
    is_frequent = counts >= (counts.sum() - counts.max()) / _MAX_ATOM_COUNT
    is_atom = is_frequent & (person_counts >= MIN_GROUP_SIZE)
    if stores_all_values or are_small_integers or len(unique_values) == 1:
        is_atom[:] = True
    atoms = unique_values[is_atom]
    others = column.select_rows(~is_atom.repeat(counts))
    other_count = len(others.values)

    boundaries = atoms[:1]
    counts_below = np.zeros(1)
    if other_count:
        boundaries, counts_below = _fit_segments(others, atoms)
        boundaries[[0, -1]] = _round_to_grid(boundaries[[0, -1]], step, origin)
        boundaries = np.maximum.accumulate(boundaries)

    knots = np.union1d(boundaries, atoms)
    atom_counts = np.zeros(len(knots))
    atom_counts[np.searchsorted(knots, atoms)] = counts[is_atom]
    if other_count and boundaries[0] == boundaries[-1]:  # a zero-width segment is an atom
        atom_counts[knots == boundaries[0]] += other_count
        counts_below = np.zeros(len(boundaries))

    # Each knot has a left limit and a value. The left limit is stored only at an atom.
    cumulative_counts = np.interp(knots, boundaries, counts_below) + np.cumsum(atom_counts)
    limits = np.column_stack([cumulative_counts - atom_counts, cumulative_counts]).ravel()
    is_stored = np.column_stack([atom_counts > 0, np.ones(len(knots), bool)]).ravel()
    probabilities = limits[is_stored] / cumulative_counts[-1]
    values = knots.repeat(2)[is_stored]
    return Marginal(tuple(values.tolist()), tuple(probabilities.tolist()), step, origin)


def compute_normal_ranks(
    row_count: int, spacing: float, max_score: float = math.inf
) -> NDArray[np.float64]:
    """Return ranks whose normal scores are about `spacing` apart, within ±`max_score`.

    The ranks are closer together in the tails.
    """
    normal = NormalDist()
    limit = min(-normal.inv_cdf(min(MIN_GROUP_SIZE / row_count, 0.5)), max_score)
    scores = np.linspace(-limit, limit, int(2 * limit / spacing) + 1)
    return np.array([row_count * normal.cdf(score) for score in scores])


def compute_coarse_mean(values: NDArray[Any]) -> float:
    """Return the mean of `values`, to two significant digits."""
    return float(f"{values.mean():.1e}")


def _compute_mean_among_atoms(values: NDArray[Any], atoms: NDArray[Any]) -> float:
    """Return the nearest atom if the mean is within their range, or else its coarse distance from one."""
    mean = float(values.mean())
    if len(atoms) < 2:
        return compute_coarse_mean(values)
    if atoms[0] <= mean <= atoms[-1]:
        return float(atoms[np.abs(atoms - mean).argmin()])
    nearest = atoms[0] if mean < atoms[0] else atoms[-1]
    return float(nearest + compute_coarse_mean(values - nearest))


def _round_to_grid(values: NDArray[Any], step: float, origin: float) -> NDArray[np.float64]:
    if not step:
        return values
    step_counts = np.round((values - origin) / step)
    # Adding 0.0 turns -0.0 into 0.0.
    return np.asarray(np.round(origin + step_counts * step, _MAX_DECIMALS) + 0.0)


def _fit_segments(column: SortedColumn, atoms: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return segment boundaries for `column`, and the number of rows below each.

    No boundary is taken from a single person. The outermost two preserve their segments' means.
    """
    values = column.values
    row_count = len(values)
    if len(column.find_first_rows(MIN_AVERAGED_PEOPLE)) < MIN_AVERAGED_PEOPLE:
        return np.full(2, _compute_mean_among_atoms(values, atoms)), np.array([0, row_count])

    # Split at a wide empty interval, such as that between seasons, so that no sample falls in it.
    valid_ranks = column.find_valid_ranks()
    differences = values[valid_ranks] - values[valid_ranks - 1]
    if len(differences) and differences.max() > _MIN_EMPTY_FRACTION * np.ptp(values):
        split = int(valid_ranks[differences.argmax()])
        lower_boundaries, lower_counts = _fit_segments(column.select_rows(slice(split)), atoms)
        upper_boundaries, upper_counts = _fit_segments(
            column.select_rows(slice(split, None)), atoms
        )
        boundaries = np.append(lower_boundaries, upper_boundaries)
        return boundaries, np.append(lower_counts, split + upper_counts)

    candidates = compute_normal_ranks(row_count, _SEGMENT_WIDTH).round().astype(int)
    ranks = column.select_split_ranks(candidates, valid_ranks)
    interior = (values[ranks - 1] + values[ranks]) / 2
    descending = column.select_rows(slice(None, None, -1))
    minimum = values[column.find_first_rows(2)].mean()
    maximum = descending.values[descending.find_first_rows(2)].mean()
    if len(ranks):
        minimum = max(minimum, 2 * values[: ranks[0]].mean() - interior[0])
        maximum = min(maximum, 2 * values[ranks[-1] :].mean() - interior[-1])
    return np.array([minimum, *interior, maximum]), np.array([0, *ranks, row_count])


def _detect_grid(unique_values: NDArray[Any], counts: NDArray[Any]) -> tuple[float, float]:
    """Return the step and origin of the coarsest grid that holds nearly all values, or zeros."""
    # The values may have been stored as float32, but in no lower precision.
    tolerance = 2e-7 if (unique_values.astype(np.float32) == unique_values).all() else 1e-14
    weights = counts.clip(max=MIN_GROUP_SIZE)
    for decimals in range(_MAX_DECIMALS + 1):
        scale = 10**decimals
        integers = np.round(unique_values * scale)
        is_on_grid = np.isclose(unique_values * scale, integers, rtol=tolerance, atol=0)
        is_on_grid &= np.abs(integers) < 2**62
        if np.average(~is_on_grid, weights=weights) <= _MAX_OFF_GRID_FRACTION:
            integers = integers[is_on_grid].astype(np.int64)
            step = 1
            if len(integers) > MIN_GROUP_SIZE:
                step = int(np.gcd.reduce(integers - integers[0]))
            return step / scale, int(integers[0]) % step / scale
    return 0.0, 0.0
