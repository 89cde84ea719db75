"""Statistics of binary rows that means and covariances do not determine.

The third-order correlation of the columns i < j < k is E[(xᵢ - mᵢ)(xⱼ - mⱼ)(xₖ - mₖ)], where m holds
the column means. The samples and one half of the real rows are each measured against the other half.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..backends import Backend
from .comparison import Comparison, compute_max_distance, compute_relative_error
from .halves import get_upper_triangle, sum_outer_products

_MAX_TRIPLE_COLUMNS = 200


class SetValues(NamedTuple):
    """One statistic of three equally large sets of rows."""

    reference: NDArray[Any]
    """For half of the real rows."""
    real: NDArray[Any]
    """For the other half."""
    samples: NDArray[Any]


class BinaryStatistics(NamedTuple):
    """The statistics of a comparison of binary rows."""

    row_count: int
    """In each set."""
    count_probabilities: SetValues
    """The fraction of the rows that have 0, 1, 2 and so on active units."""
    pair_probabilities: SetValues
    """For each pair of the selected columns, the fraction of the rows in which both are active."""
    triple_correlations: SetValues
    """For each triple of the selected columns."""

    def summarize(self) -> dict[str, Any]:
        """Return the metrics, ready for JSON."""
        reference, real, samples = self.count_probabilities
        probabilities = {"samples": samples, "real": (reference + real) / 2}
        counts = np.arange(len(samples))
        distances = {
            name: compute_max_distance(values.cumsum(), reference.cumsum())
            for name, values in (("samples", samples), ("real", real))
        }
        metrics: dict[str, Any] = {
            "active_units": {
                "probabilities": {name: values.tolist() for name, values in probabilities.items()},
                "mean": {name: float(values @ counts) for name, values in probabilities.items()},
                "distance": distances,
            }
        }
        reference, real, samples = self.triple_correlations
        if np.unique(reference).size > 1:
            sets = {"samples": samples, "real": real}
            metrics["triple_correlations"] = {
                "triples": len(reference),
                "error": {
                    name: compute_relative_error(values, reference) for name, values in sets.items()
                },
                "pearson": {
                    name: _compute_pearson(values, reference) for name, values in sets.items()
                },
            }
        return metrics


def compute_binary_statistics(comparison: Comparison) -> BinaryStatistics:
    """Return the statistics of a comparison whose rows are uint8 bits."""
    row_sets = [*np.split(comparison.real, 2), comparison.samples]
    row_count = len(comparison.samples)
    counts = [rows.sum(1, np.intp) for rows in row_sets]
    size = int(np.max(counts)) + 1
    indices = _select_correlated_columns(comparison)
    moments = [compute_moments(comparison.backend, rows.take(indices, 1)) for rows in row_sets]
    pair_probabilities, triple_correlations = zip(*moments, strict=True)
    return BinaryStatistics(
        row_count,
        SetValues(*(np.bincount(values, minlength=size) / row_count for values in counts)),
        SetValues(*pair_probabilities),
        SetValues(*triple_correlations),
    )


def _select_correlated_columns(comparison: Comparison) -> NDArray[np.intp]:
    """Return the columns with the largest sums of squared covariances, pooled over both sets."""
    indices = comparison.selected_indices
    covariances = comparison.covariances
    squares = np.square(2 * covariances.real + covariances.samples)
    pair_members = np.concatenate(np.triu_indices(len(indices), 1))
    totals = np.bincount(pair_members, np.tile(squares, 2), minlength=len(indices))
    order: NDArray[np.intp] = np.argsort(-totals, kind="stable")[:_MAX_TRIPLE_COLUMNS]
    selected: NDArray[np.intp] = indices[order]
    selected.sort()
    return selected


def compute_moments(backend: Backend, bits: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return P(xᵢ = xⱼ = 1) for i < j, and the third-order correlations, in lexicographic order."""
    row_count, width = bits.shape
    products = sum_outer_products(backend, bits, np.arange(row_count)) / row_count
    means = products.diagonal()
    covariances = products - np.outer(means, means)
    triples = [np.zeros(0)]
    for first in range(width - 2):
        later = slice(first + 1, None)
        active_rows = np.flatnonzero(bits[:, first])
        moments = sum_outer_products(backend, bits[:, later], active_rows) / row_count
        cross_terms = np.outer(covariances[first, later], means[later])
        moments -= cross_terms + cross_terms.T + means[first] * products[later, later]
        triples.append(get_upper_triangle(moments))
    return get_upper_triangle(products), np.concatenate(triples)


def _compute_pearson(first: NDArray[Any], second: NDArray[Any]) -> float:
    """Return Pearson's r, or 0 if either argument is constant."""
    deviations = first.std() * second.std()
    covariance = ((first - first.mean()) * (second - second.mean())).mean()
    return float(covariance / deviations) if deviations else 0.0
