"""log p(v) = -F(v) - log Z, with its baseline. All are in nats, for the scaled input."""

import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..backends import NumpyBackend
from ..model.rbm import RBM
from ..model.side import Side, alone
from ..model.units.base import units_of
from ..progress import track_items, track_stage
from ..rows import chunk_rows
from ..sampling.population import Population
from ..sampling.weighted import effective_count, log_sum_exp, log_sums_by, shares_of

MOST_STATES = 2**20
_NORMAL_97_5 = 1.96


class Estimate(NamedTuple):
    value: float
    interval: tuple[float, float]
    """Meant to hold the true value 95 times in 100."""
    effective_chains: float


def count_states(side: Side) -> float:
    """Infinite if the side is continuous or very wide."""
    if not all(unit.is_discrete for unit, _ in side.blocks):
        return math.inf
    bits = sum(n // unit.size * math.log2(len(unit.states(0, 0))) for unit, n in side.blocks)
    return round(2**bits) if bits < 60 else math.inf


def fewest_states(rbm: RBM) -> float:
    return min(count_states(rbm.visible), count_states(rbm.hidden))


@track_stage("Computing log Z exactly")
def exact_log_z(rbm: RBM) -> float:
    """Sums over every state of the side that has fewer; the other is summed in closed form."""
    sides = (rbm.visible, rbm.free_energy), (rbm.hidden, rbm.hidden_free_energy)
    side, free_energy = min(sides, key=lambda pair: count_states(pair[0]))
    batches = _all_states(side, chunk_rows(max(rbm.weights.shape)))
    energies = [free_energy(rbm.backend.array(batch)) for batch in batches]
    return float(log_sum_exp(-np.concatenate(energies)))


def pool(log_estimates: NDArray[Any]) -> Estimate:
    """The log of the mean of unbiased estimates of Z, with its interval by the delta method."""
    count, effective = len(log_estimates), effective_count(log_estimates)
    value = float(log_sum_exp(log_estimates)) - math.log(count)
    margin = _NORMAL_97_5 * math.sqrt(max(count / effective - 1, 0) / (count - 1))
    return Estimate(value, (value - margin, value + margin), effective)


def pool_backward(forward: Population, backward: Population) -> Estimate:
    """A log Z that errs upward, from chains that ran back from rows of the data.

    The rows stand for the model only within their own region, where 1/Ẑ is an unbiased estimate of
    P(a forward chain ends there) / (the region's part of Z). So the parts are found one by one, and
    a model that misweighs its clusters is not flattered. A region with no row keeps its forward part.
    """
    count, chains = (
        int(max(forward.regions.max(), backward.regions.max())) + 1,
        len(forward.regions),
    )
    ends, rows = (np.bincount(one.regions, minlength=count) for one in (forward, backward))
    parts = log_sums_by(forward.regions, forward.log_weights, count) - math.log(chains)
    inverses, has_rows = log_sums_by(backward.regions, -backward.log_weights, count), rows > 0
    parts[has_rows] = np.log((ends.clip(1) * rows / chains)[has_rows]) - inverses[has_rows]
    value = float(log_sum_exp(parts))
    within = np.exp(-backward.log_weights - inverses[backward.regions])
    effective = float(1 / np.square(within * shares_of(parts)[backward.regions]).sum())
    margin = _NORMAL_97_5 / math.sqrt(effective)
    return Estimate(value, (value - margin, value + margin), effective)


def independent_log_likelihood(
    rbm: RBM, moments: NDArray[Any], v: NDArray[Any]
) -> NDArray[np.float64]:
    """For each row's known cells, under independent columns with these means and variances."""
    total = np.zeros(len(v))
    for unit, span, own in rbm.visible.detached(moments[0]).spans():
        mean, variance = moments[:, span]
        if unit.is_discrete:
            bias = unit.bias_for(mean, *own)
            total += alone(unit, bias, own).log_chances(v[:, span], bias[None])[:, 0]
        else:
            variance = np.where(variance > 1e-6, variance, 1)  # as for a constant in the RBM
            terms = (v[:, span] - mean) ** 2 / variance + np.log(2 * np.pi * variance)
            total -= 0.5 * np.nansum(terms, 1)
    return total


def log_marginals(rbm: RBM, v: NDArray[Any]) -> NDArray[np.float64]:
    """log Z·p(known cells) for rows with NaN, as a sum over every hidden state."""
    exact, total = rbm.copy_to(NumpyBackend(np.float64)), np.full(len(v), -np.inf)
    for h in _all_states(exact.hidden, chunk_rows(max(v.shape))):
        terms = exact.visible.log_chances(v, h @ exact.weights.T + exact.visible.bias)
        total = np.logaddexp(total, np.logaddexp.reduce(terms - exact.hidden_free_energy(h), 1))
    return total


def log_marginals_of_one_gap(rbm: RBM, v: NDArray[Any]) -> NDArray[np.float64]:
    """The same, as a sum over the states of the one discrete unit that a row lacks; or else NaN."""
    totals = np.full(len(v), -np.inf)
    has_total = np.zeros(len(v), bool)
    for batch in itertools.batched(
        _iterate_completions(rbm, v), chunk_rows(max(rbm.weights.shape))
    ):
        row_indices = np.array([row_index for row_index, _ in batch])
        completed = v[row_indices]
        completed[np.isnan(completed)] = np.concatenate([state for _, state in batch])
        np.logaddexp.at(totals, row_indices, -rbm.free_energy(rbm.backend.array(completed)))
        has_total[row_indices] = True
    return np.where(has_total, totals, np.nan)


def _iterate_completions(rbm: RBM, v: NDArray[Any]) -> Iterator[tuple[int, NDArray[Any]]]:
    """Yield a row's index and each state of its missing unit, if it lacks just one discrete unit."""
    is_missing = np.isnan(v)
    missing_counts = is_missing.sum(1)
    for unit, span in units_of(rbm.inputs):
        row_indices = np.flatnonzero(is_missing[:, span.start] & (missing_counts == unit.size))
        if unit.is_discrete and len(row_indices):
            yield from itertools.product(row_indices.tolist(), unit.states(0, 0))


def _all_states(side: Side, batch_size: int) -> Iterator[NDArray[Any]]:
    units = (unit for unit, width in side.blocks for _ in range(width // unit.size))
    choices = [unit.states(0, 0).astype(np.float32) for unit in units]
    total = int(count_states(side))
    for start in track_items(range(0, total, batch_size)):
        numbers = np.arange(start, min(start + batch_size, total))
        digits = np.unravel_index(numbers, list(map(len, choices)))
        yield np.hstack([states[digit] for states, digit in zip(choices, digits, strict=True)])
