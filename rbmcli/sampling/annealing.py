"""Gibbs chains that move between a mixture of bases and an RBM.

Base c has the biases a_c and b_c, the partition function Z_c, and the share g_c of the chains. At
inverse temperature β a chain's state has the unnormalised log-probability

    log f_β(v, h, c) = log g_c + (1 - β)(v·a_c + h·b_c - log Z_c) + β(v·a + h·b + vWh) - Σ base_energy.

So each chain starts in a cluster, and never has to cross to another. It draws its c afresh at each
step, or one that had wandered would be weighed against a base that it had left.

Annealed importance sampling (Neal, 2001; Salakhutdinov and Murray, 2008) sums the changes of log f_β
along the way, with h summed out. Run backward from data, it errs on the other side (Burda et al., 2015).
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..backends import Array, Draws, Ops, Value
from ..model.rbm import RBM
from ..model.units.base import Unit, total_input
from .bases import Bases, draw_bases
from .gibbs import Outputs, Sweep

Report = Callable[[float], object]
"""Is told what share of the work is done."""

_MOST_STEPS_PER_BURST = 500  # then the float32 sums are added to float64 ones


class Walker:
    """Chains in the RBM itself, from the rows `v`."""

    def __init__(self, rbm: RBM, v: Array, steps: int, draws: Draws) -> None:
        self.rbm, self.v, self.steps, self.done = rbm, v, steps, 0
        self.h = rbm.backend.zeros((len(v), rbm.hidden.width))
        self._step = rbm.backend.zeros(1, np.uint32)
        self._draws = draws._replace(step=self._step)
        self._replay = rbm.backend.capture(self._advance)

    def run(self, steps: int, report: Report | None = None) -> None:
        backend, end = self.rbm.backend, self.done + steps
        work = 4.0 * len(self.v) * self.rbm.weights.size + backend.overhead
        burst = min(math.ceil(0.4 * backend.speed / work), _MOST_STEPS_PER_BURST)
        while count := min(burst, end - self.done):
            self._replay(count)
            self.done += count
            self._end_burst()
            if report:
                report(self.done / self.steps)

    def _advance(self) -> None:
        self._sweep(Sweep(self.rbm, Outputs(sample=self.v), Outputs(sample=self.h)))
        self.rbm.backend.fuse(next_step)(self._step, out=self._step)

    def _sweep(self, sweep: Sweep) -> None:
        sweep.from_visible(self._draws)

    def _end_burst(self) -> None:
        pass


class Annealer(Walker):
    """Each step sets the next β, weighs the change, and makes one sweep."""

    def __init__(
        self,
        rbm: RBM,
        bases: Bases,
        own: NDArray[np.intp],
        betas: NDArray[Any],
        draws: Draws,
        start: NDArray[Any] | None = None,
    ) -> None:
        """`own` numbers each chain's first base. With no rows to `start` at, it draws them from that."""
        backend = rbm.backend
        self._all = tuple(map(backend.array, (bases.visible, bases.hidden)))
        self._log_z, self._log_shares = map(
            backend.array, (bases.log_z, np.log(bases.chain_shares))
        )
        self._c = backend.array(np.eye(len(bases))[own])
        self._own = tuple(map(backend.array, (bases.visible[own], bases.hidden[own])))
        self._terms = tuple(backend.zeros(x.shape) for x in (*self._own, self._c))
        v, self._product = (backend.zeros(x.shape) for x in self._own)
        self._pair = backend.zeros((1, 2))
        self._pairs = backend.array(np.column_stack([betas[:-1], betas[1:]]))
        self._index = backend.array(np.arange(len(betas) - 1), np.uint32)
        self.log_weights = np.zeros(len(v))
        if start is None:
            rbm.visible.activate(v, None, v, draws.branch("start"), 0.0, self._own[0])
        else:
            backend.write(v, start)
        super().__init__(rbm, v, len(betas) - 1, draws)

    def _sweep(self, sweep: Sweep) -> None:
        rbm, backend = self.rbm, self.rbm.backend
        backend.take_rows(self._pairs, self._index, self._pair, self._step)
        betas = self._pair[0, :1], self._pair[0, 1:]
        (base, hidden_base), (visible, hidden, mixing) = self._own, self._terms
        backend.fuse(_add_linear)(visible, *betas, self.v, rbm.visible.bias, base, out=visible)
        backend.fuse(_add_linear)(mixing, *betas, self._c, self._log_z, 0.0, out=mixing)
        tempered = sweep._replace(beta=betas[1], base=base, hidden_base=hidden_base)
        super()._sweep(tempered._replace(product=self._product))
        for unit, (total, *terms), own in rbm.hidden.split(
            hidden, self._product, rbm.hidden.bias, hidden_base
        ):
            if unit.has_energy:  # or else the weights mean nothing
                backend.fuse(_add_hidden)(total, *betas, unit, *terms, *own, out=total)
        if len(self._log_z) > 1:
            self._draw_bases(betas[1])

    def _draw_bases(self, beta: Array) -> None:
        backend, c = self.rbm.backend, self._c
        backend.mult(self.v, self._all[0].T, c)
        backend.mult(self.h, self._all[1].T, c, beta=1)
        backend.fuse(_base_logit)(c, beta, self._log_z, self._log_shares, out=c)
        draw_bases(backend, c, self._draws.branch("c"), c)
        for biases, own in zip(self._all, self._own, strict=True):
            backend.mult(c, biases, own)

    def _end_burst(self) -> None:
        backend = self.rbm.backend
        for terms in self._terms:
            self.log_weights += backend.to_numpy(backend.sum_rows(terms.T))
            backend.copy(0.0, terms)


def rising_betas(steps: int) -> NDArray[np.float64]:
    """From 0 to 1, ever more slowly, since the distribution changes most near the end."""
    return 1 - np.linspace(1, 0, steps + 1) ** 2


def sweep_work(rbm: RBM) -> float:
    """What a step of one annealed chain costs, in floating-point operations or their worth."""
    bases = 0 if rbm.mixture is None else len(rbm.mixture.shares)
    return estimate_sweep_flop_count(len(rbm.weights), rbm.hidden.width, bases)


def estimate_sweep_flop_count(visible_count: int, hidden_count: int, base_count: int = 0) -> float:
    """Return `sweep_work` for an RBM of this size, with this many base distributions."""
    unit_count = visible_count + hidden_count
    return 4.0 * visible_count * hidden_count + (300 + 3 * base_count) * unit_count


def chains_at_once(rbm: RBM) -> int:
    """On a CPU, few enough that their states stay in the cache."""
    values = 2**18 if rbm.backend.device == "cpu" else 2**24
    return max(values // max(rbm.weights.shape), 96)


def part_of(report: Report | None, start: float, end: float) -> Report | None:
    """For the part of the work that lies between these two shares of it."""
    return report and (lambda done: report(end - (1 - done) * (end - start)))


def next_step(ops: Ops, step: Value) -> Value:
    return step + 1


def _add_linear(
    ops: Ops, total: Value, before: Value, beta: Value, state: Value, bias: Value, base: Value
) -> Value:
    return total + (beta - before) * state * (bias - base)


def _add_hidden(
    ops: Ops, total: Value, before: Value, beta: Value, unit: Unit, *terms: Value
) -> Value:
    product, bias, base, *own = terms
    now, then = (total_input(ops, product, bias, level, base) for level in (beta, before))
    return total + (unit.log_partition(ops, now, *own) - unit.log_partition(ops, then, *own))


def _base_logit(ops: Ops, products: Value, beta: Value, log_z: Value, log_share: Value) -> Value:
    return log_share + (1.0 - beta) * (products - log_z)
