"""Importance weights with less noise, for a bias that fades as chains are added.

A region's total weight is its share of the data times e^x. Each x is measured with noise, and regions
that lie near each other have similar ones. So x is smoothed as a Gaussian process, whose variances
are those that make the measurements most probable (Rasmussen and Williams, 2006, chapter 5).
"""

import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .weighted import log_sums_by

_VARIANCES = np.append(0, 4.0 ** np.arange(-4, 8))
_MEDIAN_SQUARE = 0.455  # of a standard normal


def steadied(
    log_weights: NDArray[Any], priors: NDArray[Any], regions: NDArray[np.intp], means: NDArray[Any]
) -> NDArray[np.float64]:
    """`priors` are the weights that would give the data's shares. `means` has a row for each region."""
    found, groups, sizes = np.unique(regions, return_inverse=True, return_counts=True)
    heaviest_first = np.lexsort((-log_weights, groups))
    set_aside = np.minimum(np.ceil(np.sqrt(sizes) / 3), sizes - 1).astype(int)
    usual_top = log_weights[heaviest_first[np.cumsum(sizes) - sizes + set_aside]]
    usual = log_sums_by(groups, np.minimum(log_weights, usual_top[groups])) - np.log(sizes)
    # No chain weighs over √N times its region's usual weight (Ionides, 2008).
    clipped = np.minimum(log_weights, usual[groups] + np.log(len(groups)) / 2)

    excess = log_sums_by(groups, clipped) - np.log(np.bincount(groups, priors))
    smooth = _smoothed(excess, _noise(log_weights, groups, sizes) / sizes, means[found])
    return np.asarray(clipped + (smooth - excess)[groups])


def _noise(log_weights: NDArray[Any], groups: NDArray[np.intp], sizes: NDArray[Any]) -> float:
    """The variance of a region's log total, times its chains: from how far its two halves differ."""
    ranks = np.argsort(np.argsort(groups, kind="stable"))
    halves = 2 * groups + ranks % 2
    counts = np.bincount(halves, minlength=2 * len(sizes))
    means = (log_sums_by(halves, log_weights, len(counts)) - np.log(counts.clip(1))).reshape(-1, 2)
    squares = (np.diff(means[sizes > 1])[:, 0] ** 2 * sizes[sizes > 1] / 4).tolist()
    return float(np.median(squares or [0])) / _MEDIAN_SQUARE + 1e-6


def _smoothed(x: NDArray[Any], noise: NDArray[Any], means: NDArray[Any]) -> NDArray[np.float64]:
    x, centred = x - np.average(x, weights=1 / noise), means - means.mean(0)
    likeness = np.einsum("ik,jk->ij", centred, centred, dtype=float)
    likeness /= likeness.diagonal().mean() or 1
    pairs = np.array(list(itertools.product(_VARIANCES, repeat=2)))[:, :, None, None]
    covariances = pairs[:, 0] * likeness + pairs[:, 1] * np.eye(len(x)) + np.diag(noise)
    solved = np.linalg.solve(covariances, x[:, None])[..., 0]
    best = (np.linalg.slogdet(covariances)[1] + (solved * x).sum(1)).argmin()
    return np.asarray(x - noise * solved[best])
