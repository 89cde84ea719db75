"""Takes several rows from each Gibbs chain, if its measured autocorrelation allows.

A chain always runs for the same number of sweeps. It gives m rows, evenly spaced after its burn-in.
For a statistic x of the rows, the integrated autocorrelation time is

    τ = Var(Σ x over one chain's m rows) / (m·Var(x)),

which is 1 if the rows are independent, and m if the chains never move. Pilot chains measure τ for
each candidate m. Since it compares chains with each other, it also detects modes that no chain leaves.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from ..backends import Array, Draws
from ..model.rbm import RBM
from ..numerics.svd import estimate_leading_axes
from ..progress import track_stage
from .annealing import Report

_log = logging.getLogger(__name__)

PILOT_CHAIN_COUNT = 1000
_MAX_ROWS_PER_CHAIN = 48
_CANDIDATE_ROW_COUNTS = 2, 3, 4, 6, 8, 12, 16, 24, 48  # the divisors of _MAX_ROWS_PER_CHAIN
_BURN_IN_FRACTION = 0.25
_MAX_EXCESS_AUTOCORRELATION_TIME = 0.3
"""The limit on τ - 1 for many rows. Successive rows may then have a correlation of about 0.15."""
_LEADING_AXIS_COUNT = 8


class ChainStates(NamedTuple):
    """A batch of chains at one of the requested sweeps. It is valid until the chains advance."""

    chains: slice
    time_index: int
    visible: Array
    get_rows: Callable[[], NDArray[Any]]
    """Returns the output row of each chain, on the host."""


class ChainRunner(Protocol):
    """Runs new chains of one distribution."""

    @property
    def rbm(self) -> RBM:
        """The layer whose states the chains hold."""

    @property
    def sweep_count(self) -> int:
        """The length of each chain."""

    def run_chains(
        self, chain_count: int, times: Sequence[int], draws: Draws, report: Report | None
    ) -> Iterator[ChainStates]:
        """Yield each batch of chains in turn, after each number of sweeps in `times`."""


def record_chains(
    runner: ChainRunner,
    out: NDArray[Any],
    times: Sequence[int],
    draws: Draws,
    report: Report | None,
) -> None:
    """Fill `out`, of shape (times, chains, columns), with the rows of new chains."""
    for states in runner.run_chains(out.shape[1], times, draws, report):
        out[states.time_index, states.chains] = states.get_rows()


def sample_thinned(
    runner: ChainRunner, out: NDArray[Any], draws: Draws, report: Report | None
) -> None:
    """Fill `out`, of shape (rows, columns), with samples. A few rows get one chain each."""
    is_long_enough = (1 - _BURN_IN_FRACTION) * runner.sweep_count >= _MAX_ROWS_PER_CHAIN
    can_thin = is_long_enough and runner.rbm.hidden_unit.has_energy
    if len(out) <= 2 * PILOT_CHAIN_COUNT or not can_thin:
        record_chains(runner, out[None], [runner.sweep_count], draws, report)
        return

    pilot_rows, other_rows = np.split(out, [PILOT_CHAIN_COUNT])
    with track_stage("Measuring the autocorrelation of the chains") as stage:
        pilot_draws = draws.branch("pilot")
        rows_per_chain = _run_pilot(runner, pilot_rows, pilot_draws, stage.report_fraction)
    if rows_per_chain == 1:
        _log.info("The chains mix slowly, so each sample gets its own")
    else:
        _log.info("Taking %d samples from each chain", rows_per_chain)

    times = _select_times(runner.sweep_count, rows_per_chain)
    chain_count = -(-len(other_rows) // rows_per_chain)
    for states in runner.run_chains(chain_count, times, draws, report):
        # The rows of one chain are `chain_count` apart. The last few are not needed.
        destination = other_rows[states.time_index * chain_count :][states.chains]
        destination[...] = states.get_rows()[: len(destination)]


def _select_times(sweep_count: int, row_count: int) -> list[int]:
    """Return `row_count` evenly spaced sweeps after the burn-in, ending with the last."""
    times = np.linspace(_BURN_IN_FRACTION * sweep_count, sweep_count, row_count + 1)[1:]
    return [round(time) for time in times]


def _run_pilot(runner: ChainRunner, out: NDArray[Any], draws: Draws, report: Report | None) -> int:
    """Fill `out` with the last row of each pilot chain, and return how many rows a chain may give."""
    times = _select_times(runner.sweep_count, _MAX_ROWS_PER_CHAIN)
    backend = runner.rbm.backend
    directions = backend.array(_select_directions(runner.rbm))
    moments = {count: _ChainMoments(count) for count in _CANDIDATE_ROW_COUNTS}
    for states in runner.run_chains(len(out), times, draws, report):
        statistics = backend.to_numpy(backend.mult(states.visible, directions)).astype(float)
        for count, accumulator in moments.items():
            if (states.time_index + 1) % (_MAX_ROWS_PER_CHAIN // count) == 0:
                accumulator.add_rows(statistics)
        if states.time_index == len(times) - 1:
            out[states.chains] = states.get_rows()
    rows_per_chain = 1
    for count, accumulator in moments.items():
        if not accumulator.is_nearly_independent():
            break
        rows_per_chain = count
    return rows_per_chain


def _select_directions(rbm: RBM) -> NDArray[Any]:
    """Return the visible directions whose autocorrelation is measured, as columns.

    A chain's past acts only through the hidden units' inputs, so these are the weights. The leading
    axes of the weights, and the clusters' means, show slow modes that many units share.
    """
    leading_axes = estimate_leading_axes(rbm.backend, rbm.weights.T, _LEADING_AXIS_COUNT)[1]
    directions = [rbm.backend.on_host(rbm.weights), leading_axes.T]
    if rbm.mixture is not None:
        directions.append((rbm.mixture.means - rbm.input_means()).T)
    return np.hstack(directions, dtype=np.float32)


class _ChainMoments:
    """Accumulates τ for chains of `row_count` rows, one batch of chains after another."""

    def __init__(self, row_count: int) -> None:
        self._row_count = row_count
        self._added_count = 0
        self._total_count = 0
        self._origin: Any = None
        self._chain_sums: Any = 0
        self._sums: Any = 0
        self._squares: Any = 0
        self._squared_chain_sums: Any = 0

    def add_rows(self, statistics: NDArray[np.float64]) -> None:
        """Add the next row of each chain of a batch. `statistics` has shape (chains, directions)."""
        if self._origin is None:  # so that a constant statistic has a variance of exactly zero
            self._origin = statistics[0]
        statistics = statistics - self._origin
        self._total_count += len(statistics)
        self._squares += np.einsum("ij,ij->j", statistics, statistics)
        self._chain_sums += statistics
        self._added_count += 1
        if self._added_count % self._row_count == 0:
            self._sums += self._chain_sums.sum(0)
            self._squared_chain_sums += np.square(self._chain_sums).sum(0)
            self._chain_sums = 0

    def is_nearly_independent(self) -> bool:
        """Return whether τ is within its limit for every statistic."""
        squared_means = np.square(self._sums / self._total_count)
        row_variances = self._squares / self._total_count - squared_means
        chain_variances = self._squared_chain_sums / self._total_count
        chain_variances -= self._row_count * squared_means
        max_time = 1 + _MAX_EXCESS_AUTOCORRELATION_TIME * (1 - 1 / self._row_count)
        return bool((chain_variances <= max_time * row_variances).all())
