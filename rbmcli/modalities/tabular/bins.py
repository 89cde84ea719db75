"""The bins of one column, which let a discrete unit model skewed, integer or zero-inflated numbers.

Category codes are binned too if some categories are rare: those are pooled in the last bin.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...data.people import MIN_GROUP_SIZE, PersonIndices
from ...model.units import Categorical, Ordered, Unit
from ...model.units.ordered import HEAVY, MOST, normal_scores
from .marginal import (
    MIN_AVERAGED_PEOPLE,
    Marginal,
    build_marginal,
    compute_coarse_mean,
    compute_normal_ranks,
)
from .precision import find_precise_values, fit_without_precise_values, round_midpoints
from .sorted_column import SortedColumn, sort_column

_MAX_EDGE_SCORE = 3  # in normal scores
_MAX_BIN_SCORE = 4
# A value that this fraction of the rows hold gets a bin to itself.
_SEPARATE_BIN_FRACTION = 0.05
# The same in an inflated column, as a fraction of the rows that do not hold the mode.
_INFLATED_SEPARATE_BIN_FRACTION = 0.01
_MIN_NORMALITY = 0.9
# Integers are codes if there are at most this many, and they cover less than this part of their range.
_MAX_CODE_COUNT = 8
_MAX_CODE_DENSITY = 0.7


class Bins(NamedTuple):
    """The bins of one column, and the distribution of the values within them."""

    column: int
    """The index among the data's columns, before binning."""
    edges: tuple[float, ...]
    """The inclusive upper bound of each bin but the last."""
    means: tuple[float, ...]
    """The mean of the training values in each bin."""
    marginal: Marginal
    is_ordered: bool = True
    scale: str | None = None
    """If the columns are closely correlated, the scale on which they are: "rank", "plain" or "log"."""

    @property
    def unit(self) -> Unit:
        """The visible unit that has one state for each bin."""
        if not self.is_ordered:
            return Categorical(len(self.means))
        scores = tuple(self.compute_scores().round(5).tolist()) if self.scale else ()
        return Ordered(len(self.means), scores)

    @property
    def probabilities(self) -> NDArray[np.float64]:
        """The marginal probability of each bin."""
        return np.diff(self._compute_edge_cdf())

    def compute_scores(self) -> NDArray[np.float64]:
        """Return each bin's standardized position on `scale`."""
        probabilities = self.probabilities
        if self.scale in (None, "rank"):
            return normal_scores(probabilities)
        medians = self._compute_medians()
        positions = np.log(medians) if self.scale == "log" else medians
        positions -= probabilities @ positions
        standardized = positions / np.sqrt(probabilities @ positions**2)
        return np.asarray(standardized.clip(-_MAX_BIN_SCORE, _MAX_BIN_SCORE))

    @property
    def normality(self) -> float:
        """The correlation between the bins' scores and the normal scores of their ranks."""
        probabilities = self.probabilities
        rank_scores = normal_scores(probabilities)
        covariance = probabilities @ (self.compute_scores() * rank_scores)
        return float(covariance / np.sqrt(probabilities @ rank_scores**2 + 1e-12))

    def select_scale(self, *scales: str) -> "Bins":
        """Return a copy with the first of `scales` on which the column is nearly normal, or "rank"."""
        if self.probabilities.max() < HEAVY:
            for scale in scales:
                if scale != "log" or self._compute_medians()[0] > 0:
                    candidate = self._replace(scale=scale)
                    if candidate.normality > _MIN_NORMALITY:
                        return candidate
        return self._replace(scale="rank")

    @property
    def is_nominal(self) -> bool:
        """Whether a mean would be meaningless, as it is for categories or a few scattered integers."""
        if not self.is_ordered:
            return True
        atoms = self.marginal.atoms
        has_only_integers = self.marginal.is_discrete and self.marginal.step >= 1
        if not has_only_integers or len(atoms) > _MAX_CODE_COUNT:
            return False
        return bool(len(atoms) < _MAX_CODE_DENSITY * (np.ptp(atoms) + 1))

    def estimate_values(self, probabilities: NDArray[Any]) -> NDArray[np.float64]:
        """Return one value for each row of `probabilities`, which has shape (rows, bins).

        It is the value in the support that is nearest to the mean, or the mode if `is_nominal`.
        """
        if not self.is_nominal:
            # Offsets limit the error from float32 probabilities, which do not sum to exactly 1.
            offsets = np.subtract(self.means, self.means[0])
            return self.marginal.round_to_support(self.means[0] + probabilities @ offsets)
        marginal = self.marginal
        atoms = marginal.atoms
        bin_indices = np.searchsorted(self.edges, atoms)
        masses = np.diff(marginal.cumulative_probabilities)[np.diff(marginal.values) == 0]
        within_bin = masses / self.probabilities[bin_indices]
        return np.asarray(atoms[(probabilities[:, bin_indices] * within_bin).argmax(1)])

    def sample_values(
        self, states: NDArray[Any], generator: np.random.Generator
    ) -> NDArray[np.float64]:
        """Sample a value from within each row's bin. `states` is one-hot, of shape (rows, bins)."""
        cdf = self._compute_edge_cdf()
        bin_indices = states.argmax(1)
        probabilities = generator.uniform(cdf[bin_indices], cdf[bin_indices + 1])
        return self.marginal.compute_quantiles(probabilities)

    def compute_log_density(self, values: NDArray[Any]) -> NDArray[np.float64]:
        """Return log p(value | its bin) for each of `values`, or 0 for NaN.

        The density is uniform within a bin, and decays exponentially outside the column's range.
        """
        marginal = self.marginal
        cdf = self._compute_edge_cdf()
        lower = marginal.compute_quantiles(cdf[:-1] + 1e-9)
        upper = marginal.compute_quantiles(cdf[1:] - 1e-9)
        widths = np.where(upper > lower, upper - lower + marginal.step, 1)
        distances = np.abs(values - values.clip(marginal.values[0], marginal.values[-1]))
        bin_indices = np.searchsorted(self.edges, values)
        mean_width = np.ptp(marginal.values) / len(self.means) or 1
        decay_lengths = np.where(upper > lower, widths, mean_width)[bin_indices]
        return np.asarray(np.nan_to_num(-np.log(widths[bin_indices]) - distances / decay_lengths))

    def _compute_medians(self) -> NDArray[np.float64]:
        """Return each bin's median, which unlike its mean is robust to an outlier."""
        cdf = self._compute_edge_cdf()
        return self.marginal.compute_quantiles((cdf[1:] + cdf[:-1]) / 2)

    def _compute_edge_cdf(self) -> NDArray[Any]:
        """Return the CDF at the bin boundaries, from 0 to 1."""
        return np.array([0, *self.marginal.compute_cdf(self.edges), 1])


def fit_numeric_bins(
    column: int, values: NDArray[Any], bin_width: float, people: PersonIndices | None = None
) -> Bins:
    """Fit bins that are about `bin_width` normal scores wide to `values`, which may hold NaN.

    A frequent value gets a bin to itself. Without `people`, each row is a person.
    """
    return fit_without_precise_values(
        sort_column(values, people),
        lambda sorted_column: _build_numeric_bins(column, sorted_column, bin_width),
        lambda bins: (*bins.means, *bins.marginal.values),
    )


def _build_numeric_bins(column: int, sorted_column: SortedColumn, bin_width: float) -> Bins:
    values = sorted_column.values
    unique_values, counts, _ = sorted_column.count_values()
    marginal = build_marginal(sorted_column)
    is_atom = np.isin(unique_values, marginal.atoms)
    person_count = len(sorted_column.find_first_rows(MIN_AVERAGED_PEOPLE))
    if person_count < MIN_AVERAGED_PEOPLE and not is_atom.all():
        return Bins(column, (), (compute_coarse_mean(values),), marginal)
    cumulative_counts = np.cumsum(counts)

    # A value that most rows hold is not counted, or the other values would get very few bins.
    is_inflated = counts.max() > MOST * len(values) and len(unique_values) > 1
    other_counts = np.where(is_inflated & (counts == counts.max()), 0, counts)
    target_ranks = compute_normal_ranks(int(other_counts.sum()), bin_width, _MAX_EDGE_SCORE)

    split_ranks = cumulative_counts[:-1]  # one bin for each value
    if len(split_ranks) > len(target_ranks) or not is_atom.all():
        other_ranks = np.cumsum(other_counts)
        nearest = np.searchsorted((other_ranks[1:] + other_ranks[:-1]) / 2, target_ranks)
        fraction = _INFLATED_SEPARATE_BIN_FRACTION if is_inflated else _SEPARATE_BIN_FRACTION
        frequent = np.flatnonzero(counts >= max(fraction * other_counts.sum(), 2 * MIN_GROUP_SIZE))
        candidates = np.unique(np.concatenate([nearest, frequent, frequent[frequent > 0] - 1]))
        valid_ranks = sorted_column.find_valid_ranks()
        valid_ranks = valid_ranks[values[valid_ranks - 1] < values[valid_ranks]]
        split_ranks = sorted_column.select_split_ranks(cumulative_counts[candidates], valid_ranks)

    last_indices = np.searchsorted(cumulative_counts, split_ranks)
    edges = _compute_edges(unique_values, last_indices, is_atom)
    means = _compute_bin_means(edges, unique_values, counts)
    return Bins(column, tuple(edges.tolist()), means, marginal)


def _compute_edges(
    unique_values: NDArray[Any], last_indices: NDArray[Any], is_atom: NDArray[np.bool_]
) -> NDArray[np.float64]:
    """Return the midpoint between each of `unique_values[last_indices]` and the next value.

    It is rounded between an atom and a high-precision value, which the other two would determine.
    """
    neighbors = np.array([last_indices, last_indices + 1])
    lower, upper = unique_values[neighbors]
    edges = (lower + upper) / 2
    is_revealing = is_atom[neighbors].sum(0) == 1
    if is_revealing.any():
        is_revealing &= find_precise_values(unique_values)[neighbors].any(0)
        edges[is_revealing] = round_midpoints(lower[is_revealing], upper[is_revealing])
    return np.asarray(edges)


def fit_category_bins(
    column: int, codes: NDArray[Any], frequent_count: int, category_count: int
) -> Bins:
    """Give each of the first `frequent_count` codes a bin, and pool the others in one more.

    Only codes below `category_count` are ever decoded. `codes` may hold NaN.
    """
    observed = codes[~np.isnan(codes)].astype(int)
    counts = np.bincount(observed, minlength=category_count)[:category_count].clip(1)
    unique_codes = np.arange(category_count, dtype=float)
    marginal = build_marginal(sort_column(unique_codes.repeat(counts)), stores_all_values=True)
    edges = np.arange(frequent_count) + 0.5
    means = _compute_bin_means(edges, unique_codes, counts)
    return Bins(column, tuple(edges.tolist()), means, marginal, is_ordered=False)


def _compute_bin_means(
    edges: NDArray[Any], unique_values: NDArray[Any], counts: NDArray[Any]
) -> tuple[float, ...]:
    bin_indices = np.searchsorted(edges, unique_values)
    bin_count = len(edges) + 1
    sums = np.bincount(bin_indices, unique_values * counts, bin_count)
    row_counts = np.bincount(bin_indices, counts, bin_count)
    return tuple((sums / row_counts.clip(1)).tolist())
