"""Gives each cluster its weight in the data. Gradient steps cannot: their chains stay in one cluster.

Let C span the clusters' centred means, and let vᵢ be states of the model with weights wᵢ. Adding Cᵀθ
to the visible biases raises the mean log-likelihood by

    θ·C mean(v over the data) - log Σᵢ wᵢ exp(θ·Cvᵢ) + log Σᵢ wᵢ,

which is concave in θ. Its peak would make up for any flaw in the clusters' shapes with their shares. So
the mean aimed at is the one that the model's own clusters would have with the data's shares, as far as
that costs little likelihood. The weights and the hidden biases stay as they are, and so do the features.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..backends import Draws
from ..measure.likelihood import pool
from ..model.rbm import RBM
from ..rows import spread_sample
from ..sampling.annealing import Report, Walker, part_of
from ..sampling.bases import Bases
from ..sampling.population import Population
from ..sampling.weighted import effective_count, log_sum_exp, log_sums_by, shares_of

_DAMPING = 0.5  # keeps θ from fitting the noise along axes on which the states hardly vary
_MOST_SPREAD = 1.0  # nats, of a round's change within a cluster
_MOST_LOSS = 0.001  # nats a column
_NEWTON_STEPS = 50
_MAX_ROUGH_ROUNDS = 12
_ROUGH_CHANGE = 3  # nats; after a larger change, the earlier chains no longer represent the model
_FEW, _ENOUGH = 10, 2000  # effective chains: half believed, and good for a share to about a point
_MIXING_CHAIN_COUNT = 400
_MAX_MIXING_SWEEPS = 200
_SWEEPS_PER_MIXING_TEST = 10
_MAX_MIXED_AUTOCORRELATION = 0.3


def are_chains_mixing(
    rbm: RBM, rows: NDArray[Any], draws: Draws, sweep_budget: float = math.inf
) -> bool:
    """Return whether Gibbs chains that start at some of `rows` soon forget their cluster.

    `sweep_budget` limits the sweeps of all the chains together.
    """
    starts = spread_sample(rows, _MIXING_CHAIN_COUNT)
    starts = np.resize(starts, (_MIXING_CHAIN_COUNT, rows.shape[1]))
    backend = rbm.backend
    directions = backend.array(Bases(rbm).means[1:] - rbm.input_means())
    walker = Walker(rbm, backend.array(starts), _MAX_MIXING_SWEEPS, draws.branch("mixing"))

    def project_states() -> NDArray[Any]:
        projections = backend.to_numpy(backend.mult(walker.v, directions.T)).astype(float)
        return np.asarray(projections - projections.mean(0))

    before = project_states()
    sweep_count = min(sweep_budget / _MIXING_CHAIN_COUNT, _MAX_MIXING_SWEEPS)
    for _ in range(int(sweep_count / _SWEEPS_PER_MIXING_TEST)):
        walker.run(_SWEEPS_PER_MIXING_TEST)
        after = project_states()
        covariances = (before * after).mean(0)
        if (covariances <= _MAX_MIXED_AUTOCORRELATION * before.std(0) * after.std(0)).all():
            return True
    return False


def region_shares(rbm: RBM, rows: NDArray[Any], weights: Any) -> NDArray[np.float64]:
    """Of these rows, nearest to each base."""
    bases = Bases(rbm)
    counts = np.bincount(bases.nearest(rows), weights, len(bases))
    return np.asarray(counts / counts.sum())


def balance(
    rbm: RBM,
    means: NDArray[Any],
    shares: NDArray[Any],
    chain_count: int,
    step_count: int,
    draws: Draws,
    report: Report | None = None,
) -> float:
    """Move the visible biases toward data with these column `means` and region `shares`.

    Each round anneals new chains, and changes the biases. Once the changes are small, the earlier
    rounds' chains are reweighted and used again. Returns the new log Z.
    """
    bases = Bases(rbm)
    centres = bases.means - means
    axes = _spanning(centres)
    # Longer along an axis that parts clusters, so that damping there does not hold back a lost one.
    axes *= np.sqrt(1 + np.square(_along(axes, centres)).max(0, initial=0))[:, None]

    def update_bias(population: Population) -> float:
        """Return the largest change in a cluster's log weight."""
        log_weights = population.steadied()
        x = _along(axes, population.v - means)
        aim = _aim(x, log_weights, population.regions, shares, _along(axes, centres))
        aim *= _affordable(x, log_weights, aim, _MOST_LOSS * len(means))
        theta = _best_tilt(x - aim, log_weights) / (1 + _FEW / effective_count(log_weights))
        change = _trusted(np.einsum("k,kj", theta, axes), population)
        rbm.backend.write(rbm.visible.bias, rbm.backend.to_numpy(rbm.visible.bias) + change)
        population.log_weights += _along(change[None], population.v)[:, 0]
        return float(np.abs(_along(change[None], centres)).max())

    def anneal(count: float, round_index: int, start: float, stop: float) -> Population:
        round_report = part_of(report, start, stop)
        return Population(rbm, int(count), step_count, draws.branch(round_index), round_report)

    rough_count = min(chain_count / 8, _ENOUGH / 4)
    for round_index in range(_MAX_ROUGH_ROUNDS):
        # The number of rounds is unknown, so each reports half of what remains of a quarter.
        start, stop = (1 - 0.5 ** np.array([round_index, round_index + 1])) / 4
        population = anneal(rough_count, round_index, start, stop)
        if update_bias(population) < _ROUGH_CHANGE:
            break
    remaining_count = max(chain_count - rough_count * (round_index + 1), chain_count / 2)
    middle_count = min(remaining_count / 3, _ENOUGH / 2)
    population.extend(anneal(middle_count, _MAX_ROUGH_ROUNDS, stop, 0.45))
    update_bias(population)
    efficiency = max(population.effective / len(population.v), 0.1)
    last_count = min(remaining_count - middle_count, _ENOUGH / efficiency)
    population.extend(anneal(last_count, _MAX_ROUGH_ROUNDS + 1, 0.45, 1))
    update_bias(population)
    return pool(population.log_weights).value


def _aim(
    x: NDArray[Any], log_weights: Any, regions: NDArray[np.intp], shares: Any, centres: NDArray[Any]
) -> NDArray[np.float64]:
    """The mean of x if the regions had these shares. One with no state counts as its centre."""
    totals = log_sums_by(regions, log_weights, len(shares))
    weights = np.exp(log_weights - totals[regions]) * shares[regions]
    return np.asarray(np.einsum("i,ik", weights, x) + (shares * np.isinf(totals)) @ centres)


def _affordable(x: NDArray[Any], log_weights: Any, aim: NDArray[Any], nats: float) -> float:
    """The share of the way from the data's mean to the aim that costs at most this much likelihood."""
    cost = aim @ np.linalg.solve(_moments(x, log_weights)[1], aim) / 2
    return math.sqrt(nats / max(cost, nats))


def _moments(x: NDArray[Any], log_weights: Any) -> tuple[NDArray[Any], NDArray[Any]]:
    """The mean, and the damped covariance."""
    shares = shares_of(log_weights)
    mean = np.einsum("i,ik", shares, x)
    covariance = np.einsum("ik,il", x * shares[:, None], x) - np.outer(mean, mean)
    return mean, covariance + _DAMPING * np.eye(len(mean))


def _trusted(change: NDArray[Any], population: Population) -> NDArray[Any]:
    """Shortened if it would reshape the clusters, since the states say nothing of where they are not."""
    tilts, regions = _along(change[None], population.v)[:, 0], population.regions
    means = np.bincount(regions, tilts) / np.bincount(regions).clip(1)
    return np.asarray(change / max(np.std(tilts - means[regions]) / _MOST_SPREAD, 1))


def _spanning(rows: NDArray[Any]) -> NDArray[np.float64]:
    """Orthonormal rows that span these."""
    squares, vectors = np.linalg.eigh(_along(rows, rows))
    kept = squares > 1e-6 * squares[-1] + 1e-9
    return np.asarray(np.einsum("ik,ij->kj", vectors[:, kept] / np.sqrt(squares[kept]), rows))


def _along(axes: NDArray[Any], rows: NDArray[Any]) -> NDArray[np.float64]:
    return np.asarray(np.einsum("ij,kj->ik", rows, axes, dtype=float))


def _best_tilt(x: NDArray[Any], log_weights: NDArray[Any]) -> NDArray[np.float64]:
    """The θ that brings the weighted mean of x toward zero, by Newton's method."""

    def loss(theta: NDArray[Any]) -> float:
        return float(
            log_sum_exp(log_weights + np.einsum("ik,k", x, theta)) + _DAMPING / 2 * theta @ theta
        )

    theta = np.zeros(x.shape[1])
    for _ in range(_NEWTON_STEPS):
        mean, curvature = _moments(x, log_weights + np.einsum("ik,k", x, theta))
        step = np.linalg.solve(curvature, mean + _DAMPING * theta)
        while loss(theta - step) > loss(theta) + 1e-9:
            step /= 2
        theta -= step
        if not step @ step > 1e-8:
            break
    return theta
