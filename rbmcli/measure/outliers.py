"""Outlier scores of rows under an RBM, and the threshold for flagging them. Neither needs log Z.

    score(v) = (1 - w)·F(v) + w·F₀(v)

F is the free energy, and F₀ that of the RBM's base model, whose columns are independent. An RBM can
have a low F where no training row or chain has been, as where every column is extreme. F₀ is high there.
"""

from collections.abc import Iterator
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..backends import Array
from ..model.rbm import RBM
from ..sampling.forward import ForwardPass, Inputs

BASE_WEIGHT = 0.25
"""w. See benchmarks/outliers.py."""
TAIL_PROBABILITY = 0.01
"""The fraction of the rows of a Gaussian distribution that exceed the default threshold."""
_DEGREES_OF_FREEDOM = np.geomspace(1, 1e12, 500)


def iterate_visible(rbm: RBM, inputs: Inputs) -> Iterator[Array]:
    """Yield batches of visible units, with mean-field estimates in place of missing values."""
    forward = ForwardPass(rbm.backend, inputs, [rbm] if inputs.has_missing else [])
    for batch in forward.batches():
        yield forward.states[0][: len(batch)]


def compute_energy_scores(rbm: RBM, inputs: Inputs) -> NDArray[np.float64]:
    """Return score(v) in nats for each row. It is defined up to a constant."""
    backend = rbm.backend
    bias = (1 - BASE_WEIGHT) * backend.to_numpy(rbm.visible.bias) + BASE_WEIGHT * rbm.base_bias()
    visible_side = rbm.visible._replace(bias=backend.array(bias))
    scores = []
    for visible in iterate_visible(rbm, inputs):
        hidden_terms = rbm.hidden.log_partition(backend.mult(visible, rbm.weights))
        scores.append(visible_side.energy(visible) - (1 - BASE_WEIGHT) * hidden_terms)
    return np.concatenate(scores)


def select_threshold(scores: NDArray[Any], contamination: float | None) -> float:
    """Return the score above which a row is an outlier, given the `scores` of reference rows.

    A fraction `contamination` of `scores` exceeds it. With None, it is an upper quantile of
    χ²/2, which is the distribution of a Gaussian's negative log-density. The degrees of freedom and
    the location are fitted to the quartiles of `scores`, on which outliers have little effect.
    """
    if contamination is not None:
        return float(np.quantile(scores, 1 - contamination))
    lower, median, upper = np.quantile(scores, (0.25, 0.5, 0.75))
    interquartile_ranges = _compute_quantiles(0.75) - _compute_quantiles(0.25)
    margins = _compute_quantiles(1 - TAIL_PROBABILITY) - _compute_quantiles(0.5)
    return float(median + np.interp(upper - lower, interquartile_ranges, margins))


def _compute_quantiles(probability: float) -> NDArray[np.float64]:
    """Return a quantile of χ²/2 for each of `_DEGREES_OF_FREEDOM`, by Wilson and Hilferty's formula."""
    variances = 2 / (9 * _DEGREES_OF_FREEDOM)
    cube_roots = 1 - variances + NormalDist().inv_cdf(probability) * np.sqrt(variances)
    return np.asarray(_DEGREES_OF_FREEDOM * cube_roots**3 / 2)
