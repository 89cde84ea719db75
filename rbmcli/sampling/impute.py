"""Missing cells given the known ones."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..backends import Array, Draws, Ops
from ..model.rbm import RBM
from .annealing import Report, chains_at_once, next_step, part_of
from .forward import ForwardPass, Inputs
from .generate import check_runaway
from .jumps import Jumps
from .missing import Filler
from .population import batches
from .precision import select_sampling_precision
from .thinning import PILOT_CHAIN_COUNT, ChainStates, sample_thinned

_RESTARTS = _SWEEPS_PER_JUMP = 4
_SECONDS_PER_BURST = 0.4


def default_steps(rbm: RBM, rows_trained_on: int) -> int:
    """With no energy there is nothing to converge to, and long chains drift off."""
    if rbm.has_ordered_inputs:  # few units, which mix quickly; but a small table can afford more
        sweeps = 2e6 if rbm.has_linear_block else 1.1e6  # close columns move more slowly
        return int(np.clip(sweeps / rows_trained_on, 256, 1024))
    return int(np.clip(1e8 / rbm.weights.size, 200, 4000)) if rbm.hidden_unit.has_energy else 64


def filled(
    rbm: RBM, inputs: Inputs, steps: int, draws: Draws, as_means: bool, report: Report | None
) -> NDArray[Any]:
    """The rows' visible units, with each missing one at its conditional mean or at a draw."""
    count = len(inputs.rows)
    if not as_means and count > PILOT_CHAIN_COUNT and _are_rows_equal(inputs):
        row = ForwardPass(rbm.backend, inputs._replace(rows=inputs.rows[:1])).activations()
        rows = np.empty((count, row.shape[1]), row.dtype)
        sample_thinned(_ClampedChains(rbm, row, steps), rows, draws, report)
        check_runaway(rbm, rows, np.isnan(row))
        return rows
    scaled = ForwardPass(rbm.backend, inputs, (), -(-count // -(-count // chains_at_once(rbm))))
    imputer = Imputer(select_sampling_precision(rbm), scaled.batch_size, steps, draws)
    parts = []
    for number, v in enumerate(scaled.batches(draws.branch("input"))):
        known, first = rbm.backend.to_numpy(v), number * scaled.batch_size
        batch_report = part_of(report, first / count, (first + len(v)) / count)
        parts.append(np.where(np.isnan(known), imputer(v, first, as_means, batch_report), known))
        check_runaway(rbm, parts[-1], np.isnan(known))
    return np.concatenate(parts)


def _are_rows_equal(inputs: Inputs) -> bool:
    """Return whether all the rows give the same visible units, and so share one distribution."""
    if inputs.scaling and inputs.scaling.binarize == "sample":
        return False
    rows = inputs.rows[:]
    return np.array_equal(rows[1:], rows[:-1], equal_nan=True)


@dataclass(frozen=True)
class _ClampedChains:
    """A `ChainRunner` for the missing cells of `row`, which has shape (1, visible units)."""

    rbm: RBM
    row: NDArray[Any]
    sweep_count: int

    def run_chains(
        self, chain_count: int, times: Sequence[int], draws: Draws, report: Report | None
    ) -> Iterator[ChainStates]:
        backend = self.rbm.backend
        for chains, batch_report in batches(self.rbm, chain_count, report):
            visible = backend.array(self.row.repeat(chains.stop - chains.start, 0))
            imputer = Imputer(self.rbm, len(visible), self.sweep_count, draws)
            get_rows = functools.partial(backend.to_numpy, visible)
            for time_index in imputer.run_chains(visible, chains.start, times, batch_report):
                yield ChainStates(chains, time_index, visible, get_rows)


class Imputer:
    """Conditional means are averages of E[v | h] along Gibbs chains that hold the known cells fixed.

    The chains start in the clusters that the known cells suggest, and jump between them.
    """

    def __init__(self, rbm: RBM, batch_size: int, steps: int, draws: Draws) -> None:
        self._rbm, self._backend, self._steps, self._draws = rbm, rbm.backend, steps, draws
        self._filler = Filler(rbm, batch_size)
        self._sums = rbm.backend.zeros((batch_size, rbm.visible.width))
        self._step = rbm.backend.zeros(1, np.uint32)

    def __call__(
        self, v: Array, first_row: int, as_means: bool, report: Report | None = None
    ) -> NDArray[Any]:
        """Values for every cell of `v`; only those of the NaN cells mean anything."""
        if as_means:
            return self._compute_means(v, first_row, report)
        next(self.run_chains(v, first_row, [self._steps], report))
        return self._backend.to_numpy(v)

    def run_chains(
        self, v: Array, first_row: int, times: Sequence[int], report: Report | None
    ) -> Iterator[int]:
        """Sample the NaN cells of `v` in place. Yield each index of `times` after that many sweeps."""
        jumps = self._clamp_cells(v)
        if jumps:
            jumps.start(v, self._draws.branch("start").from_row(first_row))
        run_rounds = self._capture_round(v, jumps, first_row, is_counted=False)
        ends = [math.ceil(time / _SWEEPS_PER_JUMP) for time in times]
        for index, (start, end) in enumerate(zip([0, *ends], ends, strict=False)):
            run_rounds(end - start, part_of(report, start / ends[-1], end / ends[-1]))
            yield index

    def _compute_means(self, v: Array, first_row: int, report: Report | None) -> NDArray[Any]:
        jumps = self._clamp_cells(v)
        sums = self._sums[: len(v)]
        self._backend.copy(0.0, sums)
        run_burn_in = self._capture_round(v, jumps, first_row, is_counted=False)
        run_counted = self._capture_round(v, jumps, first_row, is_counted=True)
        round_count = max(math.ceil(self._steps / _SWEEPS_PER_JUMP) // _RESTARTS, 2)
        burn_in_count = math.ceil(round_count / 4)
        for index in range(_RESTARTS):  # one chain could stay in one mode
            if jumps:
                jumps.start(v, self._draws.branch("start").from_row(first_row), index / _RESTARTS)
            else:
                self._filler.restart(v)
            chain_report = part_of(report, index / _RESTARTS, (index + 1) / _RESTARTS)
            run_burn_in(burn_in_count, part_of(chain_report, 0, 1 / 4))
            run_counted(round_count - burn_in_count, part_of(chain_report, 1 / 4, 1))
        sweep_count = (round_count - burn_in_count) * _SWEEPS_PER_JUMP * _RESTARTS
        return np.asarray(self._backend.to_numpy(sums) / sweep_count)

    def _clamp_cells(self, v: Array) -> Jumps | None:
        """Clamp the known cells of `v`, and return its jumps if the RBM has a mixture."""
        self._backend.write(self._step, [0])
        self._filler.start(v)
        if self._rbm.mixture is None:
            return None
        return Jumps(self._rbm, len(v), self._filler.known[: len(v)])

    def _capture_round(
        self, v: Array, jumps: Jumps | None, first_row: int, is_counted: bool
    ) -> Callable[[int, Report | None], None]:
        """Return a function that runs a number of rounds, and reports a few times a second."""
        backend = self._backend
        draws = self._draws._replace(step=self._step).from_row(first_row)
        replay = backend.capture(lambda: self._round(v, jumps, draws, is_counted))
        sweep_flop_count = 4.0 * len(v) * self._rbm.weights.size + backend.overhead
        burst = math.ceil(_SECONDS_PER_BURST * backend.speed / _SWEEPS_PER_JUMP / sweep_flop_count)

        def run_rounds(count: int, report: Report | None) -> None:
            for start in range(0, count, burst):
                stop = min(start + burst, count)
                replay(stop - start)
                if report:
                    report(stop / count)

        return run_rounds

    def _round(self, v: Array, jumps: Jumps | None, draws: Draws, count: bool) -> None:
        for number in range(_SWEEPS_PER_JUMP):
            self._filler.sweep(v, draws.branch(number))
            if count:
                sums = self._sums[: len(v)]
                self._backend.fuse(Ops.add_row)(sums, self._filler.expected[: len(v)], out=sums)
        if jumps:
            jumps.attempt(v, draws.branch("jump"))
        self._backend.fuse(next_step)(self._step, out=self._step)
