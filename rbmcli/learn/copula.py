"""Linear hidden units that give ordered columns their correlations, as a Gaussian copula does.

Gradient steps cannot learn a close correlation: the likelihood is as ill-conditioned as the square of
the covariance. So these weights are solved for, and then stay as they are.

Let z be the columns' normal scores, with covariance S, and write S⁻¹ = D - UUᵀ for a diagonal D (Tipping
and Bishop, 1999). Linear units with the input zU add |zU|²/2 to log p(v), and the visible biases take
zDz/2 away. Binary units then learn whatever the copula leaves.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..measure import covariance
from ..model.rbm import RBM
from ..model.units.base import Unit, units_of
from ..model.units.ordered import HEAVY

_DOUBTED_ROWS = 20  # a category with this many has half its score


def solved(rbm: RBM, rows: NDArray[Any]) -> dict[str, NDArray[Any]]:
    """Its parameters, with the second hidden block fitted to a sample of the input, which may have NaN."""
    weights, visible_bias = rbm.backend.to_numpy(rbm.weights), rbm.base_bias()
    hidden_bias, count = rbm.backend.to_numpy(rbm.hidden.bias), rbm.hidden.blocks[1].width
    units, means = list(units_of(rbm.inputs)), rbm.input_means()
    states = [_states(unit, rows[:, span]) for unit, span in units]
    shares = [_states(unit, means[None, span])[0].clip(1e-6) for unit, span in units]
    ordered = {n: unit.scores(shares[n]) for n, (unit, _) in enumerate(units) if unit.is_ordered}
    numbers = covariance.fit(np.column_stack([states[n] @ z for n, z in ordered.items()]))
    white = (numbers.filled - numbers.centre) @ np.linalg.cholesky(
        np.linalg.inv(numbers.covariance)
    )
    scores = [ordered[n] if n in ordered else _telling(x, white) for n, x in enumerate(states)]
    fitted = covariance.fit(np.column_stack(list(map(np.matmul, states, scores))))
    unexplained = 1 / np.linalg.inv(fitted.covariance).diagonal()
    diagonal, loadings = _factors(fitted.covariance, count)

    weights[:, -count:], hidden_bias[-count:] = 0, 0
    for n, (unit, span) in enumerate(units):
        z = scores[n] - fitted.centre[n]
        logs = np.log(shares[n]) + np.square(z) / 2
        if unit.is_ordered:
            logs = _log_widths(logs, z, shares[n], unexplained[n], diagonal[n])
        logs -= diagonal[n] * np.square(z) / 2
        if unit.is_binary:  # its first state has no parameters
            hidden_bias[-count:] += z[0] * loadings[n]
            z, logs = np.diff(z), np.diff(logs)
        weights[span, -count:], visible_bias[span] = np.outer(z, loadings[n]), logs
    return {"weights": weights, "hidden_bias": hidden_bias, "visible_bias": visible_bias}


def _states(unit: Unit, columns: NDArray[Any]) -> NDArray[Any]:
    return np.hstack([1 - columns, columns]) if unit.is_binary else columns


def _telling(states: NDArray[Any], white: NDArray[Any]) -> NDArray[Any]:
    """Scores for categories with no order: where they lie along the numbers' axis that parts them most."""
    states = np.nan_to_num(states)
    counts = states.sum(0)
    centres = states.T @ white / (counts + _DOUBTED_ROWS)[:, None]
    scores = centres @ np.linalg.eigh(centres.T @ (centres * counts[:, None]))[1][:, -1]
    scores -= counts @ scores / max(counts.sum(), 1)
    return np.asarray(scores / np.sqrt(counts @ scores**2 / max(counts.sum(), 1)).clip(1e-6))


def _log_widths(
    by_share: NDArray[Any],
    z: NDArray[Any],
    shares: NDArray[Any],
    unexplained: float,
    stiffness: float,
) -> NDArray[Any]:
    """How much of the Gaussian each bin stands for.

    On its own, a column needs whatever gives its shares. Close columns would raise those to a power,
    and pile up in wide bins. So they take the bins' plain widths, up to that of a chain's step.
    """
    if len(z) > 1 and shares.max() < HEAVY:
        plain = np.log(np.gradient(z).clip(1e-3) / np.sqrt(2 * np.pi))
        by_share = unexplained * by_share + (1 - unexplained) * plain
    return np.asarray(np.minimum(by_share, -np.log(stiffness) / 2))


def _factors(spread: NDArray[Any], count: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """D and U. D is as small as it can be, since a chain's steps have the variance 1/D."""
    scales = np.sqrt(np.linalg.inv(spread).diagonal())
    variances, axes = np.linalg.eigh(spread * np.outer(scales, scales))
    noise = variances[:-count].mean()
    strengths = np.sqrt((1 / noise - 1 / variances[-count:]).clip(0))
    return scales**2 / noise, scales[:, None] * axes[:, -count:] * strengths
