"""Parallel tempering (Desjardins et al., 2010). Each chain is a ladder of neighbouring rows.

β runs from 1 on a ladder's first rung to 0, the independent-columns model, on its last. With
U = v·(a - a₀) + h·(b + vW), two rungs trade states with probability min(1, e^((β-β')(U'-U))).
"""

from typing import Any

import numpy as np

from ..backends import Array, Draws, Ops, Team, Value
from ..model.rbm import RBM
from .chains import Chains
from .gibbs import Outputs, Sweep
from .jumps import difference


class TemperedChains(Chains):
    def __init__(self, rbm: RBM, count: int, sweeps: int, rungs: int) -> None:
        super().__init__(rbm, count * rungs, sweeps, sample_visible=True)
        backend, rows = rbm.backend, np.arange(count * rungs)
        self.rungs = rungs
        betas = 1 - (rows % rungs / (rungs - 1)) ** 1.5  # closer where the model is sharpest
        base = rbm.base_bias()
        if any(rbm.visible.own):  # they change as it trains, and a resumed run needs the same base
            base = rbm.visible.untrained().bias_for(rbm.input_means())
        self._beta, self._base = backend.array(betas[:, None]), backend.array(base)
        self._product, self._other_h = backend.zeros(self.h.shape), backend.zeros(self.h.shape)
        self._u, self._other_u, self._swaps = (backend.zeros(len(rows)) for _ in range(3))
        self._uniform, self._shared = backend.zeros(len(rows)), backend.zeros(len(rows))
        self._from_base = backend.zeros(rbm.visible.width)
        self._index = backend.zeros(len(rows), np.uint32)
        self._rounds = []  # even rungs pair with the next, then odd ones do
        for parity in (0, 1):
            partner = rows + np.where(rows % rungs % 2 == parity, 1, -1)
            partner = np.where(partner // rungs == rows // rungs, partner, rows)
            indices = [backend.array(x, np.uint32) for x in (partner, np.minimum(rows, partner))]
            offset, gap = backend.array(partner - rows), backend.array(betas - betas[partner])
            self._rounds.append((*indices, offset, gap))
        self.state["swaps"] = self._swaps

    def start(self, draws: Draws) -> None:
        super().start(self._by_rung(draws))

    def run(
        self, count: int, draws: Draws, first_mean: Array = None, keep: bool = True
    ) -> tuple[Array, Array]:
        rbm, backend, draws = self.rbm, self.rbm.backend, self._by_rung(draws)
        v, h = Outputs(sample=self.v), Outputs(self.h_mean, self.h)
        sweep = Sweep(rbm, v, h, self._beta, self._base, product=self._product)
        for number in range(self.sweeps):
            sweep.from_hidden(self.h, draws, number)
        backend.fuse(_hidden_terms)(self._product, rbm.hidden.bias, self.h, out=self._product)
        backend.fuse(difference)(rbm.visible.bias, self._base, out=self._from_base)
        backend.sum_rows(self._product.T, self._u)
        backend.sum_rows(self.v.T, self._u, beta=1, weights=self._from_base)
        self._swap(0, (self.h, self._u), (self._other_h, self._other_u), draws)
        self._swap(1, (self._other_h, self._other_u), (self.h, self._u), draws)
        return self.v[:: self.rungs], self.h_mean[:: self.rungs]

    def _swap(self, parity: int, before: Any, after: Any, draws: Draws) -> None:
        backend, (partner, lower, offset, gap) = self.rbm.backend, self._rounds[parity]
        u, partners_u = before[1], after[1]
        backend.uniform(_column(self._uniform), draws.branch("swap", parity))
        backend.take_rows(_column(self._uniform), lower, _column(self._shared))
        backend.take_rows(_column(u), partner, _column(partners_u))
        operands = u, partners_u, gap, self._shared, offset, self._swaps
        backend.fuse(_metropolis)(*operands, out=(self._index, self._swaps))
        backend.take_rows(before[0], self._index, after[0])
        backend.take_rows(_column(u), self._index, _column(after[1]))

    def _by_rung(self, draws: Draws) -> Draws:
        return draws.from_row(int(draws.first_row) * self.rungs)

    def figures(self, steps: int, team: Team) -> dict[str, list[float]]:
        """The share of accepted swaps between each rung and the next, since the last call."""
        swaps = np.concatenate(team.gather(self.rbm.backend.to_numpy(self._swaps)))
        self.rbm.backend.copy(0.0, self._swaps)
        by_rung = swaps.reshape(-1, self.rungs)[:, :-1].mean(0, dtype=float)
        return {"swap_rates": (by_rung / steps).tolist()}


def _column(vector: Array) -> Array:
    return vector.reshape(len(vector), 1)


def _hidden_terms(ops: Ops, product: Value, bias: Value, h: Value) -> Value:
    return h * ops.add_row(product, bias)


def _metropolis(
    ops: Ops, u: Value, partners_u: Value, gap: Value, uniform: Value, offset: Value, swaps: Value
) -> Value:
    accepted = ops.gt(ops.exp(gap * (partners_u - u)), uniform)
    source = ops.to_word(ops.to_float(ops.column) + accepted * offset)
    return source, swaps + accepted * ops.gt(offset, 0.0)  # counted on the lower rung
