"""Two-sample tests of samples against real rows.

The real rows are split into halves many times. One half is the reference, and the samples and the
other half are each measured against it. A check fails if the samples are worse by more than chance
and a tolerance.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..backends import Backend
from ..numerics.distances import PointSet
from ..numerics.kmeans import fit_kmeans
from ..numerics.svd import estimate_leading_axes
from ..rows import chunks
from ..sampling.annealing import Report, part_of
from .halves import SPLIT_COUNT, Halves, Statistics, sample_splits
from .moments import column_moments
from .neighbors import Neighbors

_DEVIATION_COUNT = 4
_SAMPLE_SPLIT_COUNT = 3
"""The number of reference halves that the samples are measured against."""
_CLUSTER_COUNT = 8
_QUANTILE_COUNT = 16
_QUANTILE_EPSILON = 1e-5
_COMPONENT_COUNT = 4
_MAX_SELECTED_COLUMNS = 1024
_MAX_FITTED_SAMPLES = 4000
"""Quantiles, clusters and principal axes are fitted to this many, and twice as many real rows."""
_TOLERANCES = {
    "marginals": 0.03,
    "pair_correlations": 0.05,
    "cluster_shares": 0.03,
    "adversarial_accuracy": 0.05,
    "copied_rows": 0.01,
}
_LOST_COVARIANCE_TOLERANCE = 0.5
"""As a fraction of the slope that the other half has."""

Distance = Callable[[NDArray[Any], NDArray[Any]], float]
"""Takes a statistic of some rows, and the same statistic of a reference half."""


class Check(NamedTuple):
    samples: float
    real: float
    margin: float
    """How far above the real rows' figure the samples' may be."""
    either_way: bool = False
    """Whether it may not be that far below, either."""

    @property
    def threshold(self) -> float:
        """The largest value of `samples` that passes."""
        return self.real + self.margin

    @property
    def excess(self) -> float:
        """How far `samples` is above `threshold`."""
        return self.samples - self.threshold

    @property
    def lower_threshold(self) -> float | None:
        """The smallest value of `samples` that passes, or None if the check is one-sided."""
        return self.real - self.margin if self.either_way else None

    @property
    def passes(self) -> bool:
        difference = self.samples - self.real
        return (abs(difference) if self.either_way else difference) <= self.margin


class PairCovariance(NamedTuple):
    """The covariance of two visible units, in the real rows and in the samples."""

    indices: tuple[int, int]
    real: float
    samples: float


class Comparison:
    """Samples, and twice as many real rows. Both are visible units with no NaN, in a random order.

    Binary rows may be uint8. Each statistic is computed when it is first used.
    `groups` gives each real row's group, which the splits into halves keep together.
    """

    def __init__(
        self,
        backend: Backend,
        real: NDArray[Any],
        samples: NDArray[Any],
        seed: int,
        groups: NDArray[np.intp] | None = None,
    ) -> None:
        self.backend = backend
        self.real = real
        self.samples = samples
        self._seed = seed
        self._groups = groups
        generator = np.random.default_rng(seed)
        self._halves = Halves(backend, sample_splits(len(real), generator, groups))

    def compute_checks(self, report: Report | None = None) -> dict[str, Check]:
        """Return every check but that of copied rows, which needs all the rows."""
        methods = {
            "marginals": self.check_marginals,
            "pair_correlations": self.check_pair_correlations,
            "lost_covariance": self.check_lost_covariance,
            "cluster_shares": self.check_cluster_shares,
        }
        checks = {}
        for name, method in methods.items():
            checks[name] = method()
            if report:
                report(0.5 * len(checks) / len(methods))
        checks["adversarial_accuracy"] = self.check_adversarial_accuracy(part_of(report, 0.5, 1))
        return checks

    def retest_by_groups(
        self, checks: dict[str, Check], groups: NDArray[np.intp], report: Report | None = None
    ) -> dict[str, Check]:
        """Return `checks`, with those above their threshold retested on halves of whole `groups`.

        If a group's rows are correlated, halves of random rows are more alike than two data sets
        would be. Halves of groups cannot replace them: repeats of one stimulus are more alike still.
        """
        failed_names = [name for name, check in checks.items() if check.excess > 0]
        if not failed_names:
            return checks
        grouped = Comparison(self.backend, self.real, self.samples, self._seed, groups)
        retests = grouped.compute_checks(report)
        return checks | {
            name: retests[name]._replace(either_way=False)
            for name in failed_names
            if retests[name].excess < checks[name].excess
        }

    def check_marginals(self) -> Check:
        """Check the largest Kolmogorov-Smirnov distance of any column."""
        return _check_distance("marginals", self._distributions, compute_max_distance)

    def check_pair_correlations(self) -> Check:
        """Check the relative error of the covariances of the selected columns."""
        return _check_distance("pair_correlations", self.covariances, compute_relative_error)

    def check_lost_covariance(self) -> Check:
        """Check 1 minus the slope of the covariances against those of a reference half.

        In wide or sparse data, sampling noise dominates the relative error, so that even independent
        columns pass that check. The noise cancels in a slope, which is a mean over the rows.
        """
        real, samples = self._selected_rows
        reference = self.covariances.references[0]
        weights = np.zeros((real.shape[1], real.shape[1]))
        weights[~np.tri(len(weights), dtype=bool)] = reference / _compute_squared_norm(reference)
        real_terms, sample_terms = (
            _compute_quadratic_forms(self.backend, rows, weights)
            for rows in (real[~self._halves.is_reference[0]], samples)
        )
        real_slope = float(real_terms.mean())
        standard_error = float(np.sqrt((real_terms.var() + sample_terms.var()) / len(samples)))
        margin = max(_DEVIATION_COUNT * standard_error, _LOST_COVARIANCE_TOLERANCE * real_slope)
        return Check(1 - float(sample_terms.mean()), 1 - real_slope, margin)

    def check_cluster_shares(self) -> Check:
        """Check the total variation distance between the fractions of rows in each cluster."""
        return _check_distance("cluster_shares", self.cluster_fractions, _compute_total_variation)

    def check_adversarial_accuracy(self, report: Report | None = None) -> Check:
        """Check how often a row's nearest neighbor is in its own set. Near copies score too low."""
        self._neighbors = Neighbors(
            self.backend, self.real, self.samples, self._seed, report, self._groups
        )
        real_values = list(map(self._neighbors.compute_real_accuracy, range(SPLIT_COUNT)))
        sample_values = map(self._neighbors.compute_sample_accuracy, range(_SAMPLE_SPLIT_COUNT))
        check = _make_check("adversarial_accuracy", list(sample_values), real_values)
        return check._replace(either_way=True)

    def compute_column_distances(self) -> NDArray[np.float64]:
        """Return each column's Kolmogorov-Smirnov distance between the samples and all real rows."""
        return np.asarray(np.abs(self._distributions.samples - self._distributions.real).max(0))

    def rank_pairs(self) -> Iterator[PairCovariance]:
        """Yield the pairs of units whose covariances differ, the largest difference first."""
        covariances = self.covariances
        gaps = np.abs(covariances.samples - covariances.real)
        upper_triangle = np.triu_indices(len(self.selected_indices), 1)
        first_indices, second_indices = (self.selected_indices[axis] for axis in upper_triangle)
        for index in np.argsort(-gaps, kind="stable")[: np.count_nonzero(gaps)]:
            yield PairCovariance(
                indices=(int(first_indices[index]), int(second_indices[index])),
                real=float(covariances.real[index]),
                samples=float(covariances.samples[index]),
            )

    def compute_plot_data(self) -> dict[str, tuple[NDArray[Any], NDArray[Any]]]:
        """Return the values of each panel, for the real rows and for the samples."""
        real_moments, sample_moments = self._moments
        return {
            "components": self._compute_components(),
            "means": (real_moments[0], sample_moments[0]),
            "covariances": (self.covariances.real, self.covariances.samples),
            "shares": (self.cluster_fractions.real, self.cluster_fractions.samples),
            "nearest": self._neighbors.compute_reference_distances(),
        }

    @cached_property
    def selected_indices(self) -> NDArray[np.intp]:
        """The columns of highest variance, in ascending order.

        The variance is pooled. That of the real rows alone would select their sampling noise.
        """
        real_moments, sample_moments = self._moments
        variances = 2 * real_moments[1] + sample_moments[1]
        return np.sort(np.argsort(-variances, kind="stable")[:_MAX_SELECTED_COLUMNS])

    @cached_property
    def covariances(self) -> Statistics:
        """For each pair of selected columns."""
        return self._halves.compute_covariances(*self._selected_rows)

    @cached_property
    def cluster_fractions(self) -> Statistics:
        """The fraction of the rows in each k-means cluster of the selected columns.

        The clusters are fitted to both sets. In many dimensions a row is nearer to a center that it
        helped to fit, so clusters of the real rows alone would reject other real rows.
        """
        real, samples = self._selected_rows
        pooled = np.concatenate([real[: 2 * _MAX_FITTED_SAMPLES], samples[:_MAX_FITTED_SAMPLES]])
        _, centers = fit_kmeans(self.backend, pooled, _CLUSTER_COUNT)
        center_points = PointSet(self.backend, centers)

        def encode_clusters(chunk: NDArray[Any]) -> Iterator[NDArray[Any]]:
            yield np.eye(len(centers))[center_points.compute_squared_distances(chunk).argmin(0)]

        means = self._halves.compute_means(real, samples, encode_clusters)
        return means.map(lambda values: values[..., 0, :])

    @cached_property
    def _moments(self) -> list[NDArray[np.float64]]:
        """The columns' means and variances, in the real rows and in the samples."""
        return [
            column_moments(chunk.astype(np.float32, copy=False) for chunk in chunks(rows))
            for rows in (self.real, self.samples)
        ]

    @cached_property
    def _selected_rows(self) -> list[NDArray[Any]]:
        """The selected columns of both sets. Floats are centered, to keep float32 sums accurate."""
        indices = self.selected_indices
        selected_rows = [rows.take(indices, 1) for rows in (self.real, self.samples)]
        if self.real.dtype != np.uint8:
            for rows in selected_rows:
                rows -= self._moments[0][0, indices].astype(rows.dtype)
        return selected_rows

    @cached_property
    def _distributions(self) -> Statistics:
        """The columns' distribution functions, of shape (thresholds, columns)."""
        thresholds = _select_thresholds(self.real[: 2 * _MAX_FITTED_SAMPLES])
        return self._halves.compute_means(
            self.real, self.samples, lambda chunk: (chunk <= values for values in thresholds)
        )

    def _compute_components(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return equally many real rows and samples, along the real rows' principal axes."""
        real, samples = self._selected_rows
        fitted = real[: 2 * _MAX_FITTED_SAMPLES]
        means = fitted.mean(0, np.float32)
        centered = self.backend.array(fitted - means)
        _, axes = estimate_leading_axes(self.backend, centered, _COMPONENT_COUNT)
        axes = np.pad(axes, [(0, _COMPONENT_COUNT - len(axes)), (0, 0)])
        real_points, sample_points = (
            np.einsum("ij,kj", rows[: len(fitted) // 2] - means, axes) for rows in (real, samples)
        )
        return real_points, sample_points


def compute_max_distance(values: NDArray[Any], reference: NDArray[Any]) -> float:
    """Return the largest absolute difference."""
    return float(np.abs(values - reference).max())


def compute_relative_error(values: NDArray[Any], reference: NDArray[Any]) -> float:
    """Return the norm of the differences, divided by the norm of `reference`."""
    return float(np.sqrt(np.square(values - reference).sum() / _compute_squared_norm(reference)))


def _compute_squared_norm(values: NDArray[Any]) -> float:
    """The result is positive, so that it can be a divisor."""
    return float(np.square(values).sum()) + 1e-12


def _compute_quadratic_forms(
    backend: Backend, rows: NDArray[Any], matrix: NDArray[Any]
) -> NDArray[np.float64]:
    """Return x·matrix·x for each of the centered `rows` x."""
    means = rows.mean(0, float).astype(np.float32)
    device_matrix = backend.array(matrix)
    results = []
    for chunk in chunks(rows):
        centered = chunk - means
        products = backend.on_host(backend.mult(backend.array(centered), device_matrix))
        results.append(np.einsum("ij,ij->i", products, centered))
    return np.concatenate(results, dtype=float)


def _compute_total_variation(fractions: NDArray[Any], reference: NDArray[Any]) -> float:
    return float(np.abs(fractions - reference).sum() / 2)


def _check_distance(name: str, statistics: Statistics, distance: Distance) -> Check:
    references = statistics.references
    real_values = list(map(distance, statistics.complements, references))
    sample_values = [
        distance(statistics.samples, reference) for reference in references[:_SAMPLE_SPLIT_COUNT]
    ]
    return _make_check(name, sample_values, real_values)


def _make_check(name: str, sample_values: Sequence[float], real_values: Sequence[float]) -> Check:
    margin = max(_DEVIATION_COUNT * float(np.std(real_values, ddof=1)), _TOLERANCES[name])
    return Check(float(np.mean(sample_values)), float(np.mean(real_values)), margin)


def _select_thresholds(rows: NDArray[Any]) -> NDArray[Any]:
    """Return points just below and above each column's quantiles, of shape (thresholds, columns)."""
    if rows.dtype == np.uint8:
        return np.zeros((1, rows.shape[1]), np.uint8)
    ranks = np.linspace(0, len(rows) - 1, _QUANTILE_COUNT).astype(int)
    quantiles = np.unique(np.sort(rows, 0)[ranks], axis=0)
    return np.vstack([quantiles - _QUANTILE_EPSILON, quantiles + _QUANTILE_EPSILON])


def check_copied_rows(real: NDArray[Any], samples: NDArray[Any]) -> Check:
    """Check the samples that equal a real row against the real rows that equal another.

    The arguments hold a digest of each row.
    """
    if not len(real) or not len(samples):
        return Check(0, 0, _TOLERANCES["copied_rows"])
    counts = np.unique(real, return_counts=True)[1]
    repeat_rate = float(counts[counts > 1].sum() / len(real))
    deviation = np.sqrt(repeat_rate * (1 - repeat_rate) * (1 / len(samples) + 2 / len(real)))
    margin = max(_DEVIATION_COUNT * float(deviation), _TOLERANCES["copied_rows"])
    return Check(float(np.isin(samples, real).mean()), repeat_rate, margin)


def summarize_checks(checks: dict[str, Check]) -> dict[str, Any]:
    """Return each check's values and the overall verdict, ready for JSON."""
    summaries = {
        name: {
            "samples": check.samples,
            "real": check.real,
            "margin": check.margin,
            "threshold": check.threshold,
            "lower_threshold": check.lower_threshold,
            "passes": check.passes,
        }
        for name, check in checks.items()
    }
    passes = all(check.passes for check in checks.values())
    return {"checks": summaries, "passes": passes, "verdict": _format_verdict(checks)}


def _format_verdict(checks: dict[str, Check]) -> str:
    failed = [name.replace("_", " ") for name, check in checks.items() if not check.passes]
    if not failed:
        return "The samples pass for real rows."
    listed = " and ".join(filter(None, [", ".join(failed[:-1]), failed[-1]]))
    return f"The samples do not pass for real rows: they fail on {listed}."
