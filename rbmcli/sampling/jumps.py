"""Moves chains to other clusters, which a Gibbs sweep cannot do.

A state is proposed from the mixture of bases q, given any known cells, and accepted with probability
min(1, p(v')q(v) / p(v)q(v')) (Hastings, 1970). So the model alone decides each cluster's weight. Jumps
succeed where a cluster's columns are nearly independent, and those are the clusters that trap chains.
"""

import numpy as np

from ..backends import Array, Draws, Ops, Value
from ..model.rbm import RBM
from .bases import Bases, draw_bases
from .weighted import log_shares


class Jumps:
    """Owns its buffers, so that `attempt` can be captured. The RBM may change between attempts."""

    def __init__(self, rbm: RBM, rows: int, known: Array = None) -> None:
        """`known` holds the cells that stay, with NaN for the others."""
        self.rbm, self._known = rbm, known
        backend, bases = rbm.backend, Bases(rbm)
        logs = bases.logits(rows)
        if known is not None:
            logs += rbm.visible.log_chances(backend.to_numpy(known), bases.visible)
        self._logits, self._c = backend.array(log_shares(logs)), backend.zeros(logs.shape)
        self._means, self._biases = backend.array(bases.means), backend.array(bases.visible)
        self._offsets = backend.zeros(bases.visible.shape)
        self._levels = backend.array(np.log(bases.shares) - bases.visible_log_z)
        self._proposal, self._product = (backend.zeros((rows, n)) for n in rbm.weights.shape)
        self._scores = [backend.zeros((rows, 1)) for _ in range(2)]

    def start(self, v: Array, draws: Draws, turn: float = 0) -> None:
        """Missing cells get a cluster's means. Even `turn`s from 0 to 1 cover the clusters in proportion."""
        backend = self.rbm.backend
        places = backend.to_numpy(backend.uniform(self._scores[0], draws))
        uniforms = backend.array((places + turn) % 1)
        backend.softmax(self._logits, self._c.shape[1], None, uniforms=uniforms, chosen=self._c)
        backend.fuse(Ops.or_else)(self._known, backend.mult(self._c, self._means, v), out=v)

    def attempt(self, v: Array, draws: Draws) -> None:
        backend, proposal = self.rbm.backend, self._proposal
        backend.fuse(difference)(self._biases, self.rbm.visible.bias, out=self._offsets)
        draw_bases(backend, self._logits, draws.branch("c"), self._c)
        backend.mult(self._c, self._offsets, proposal)
        self.rbm.visible.activate(proposal, None, proposal, draws.branch("v"))
        if self._known is not None:
            backend.fuse(Ops.or_else)(self._known, proposal, out=proposal)
        now, then = self._scores
        self._score(v, now)
        self._score(proposal, then)
        backend.fuse(_accepted)(now, then, draws.branch("accept"), out=now)
        backend.fuse(moved)(v, proposal, now, out=v)

    def _score(self, v: Array, out: Array) -> None:
        """log p(v) - log q(v), but for a constant."""
        rbm, backend, logits = self.rbm, self.rbm.backend, self._c
        backend.add_row(backend.mult(v, self._offsets.T, logits), self._levels, logits)
        backend.softmax(logits, logits.shape[1], None, out)
        terms = rbm.hidden.compute_log_partition_terms(rbm.mult(v, rbm.weights, self._product))
        backend.sum_rows(terms.T, out.reshape(len(out)), beta=-1)


def difference(ops: Ops, x: Value, y: Value) -> Value:
    return x - y


def moved(ops: Ops, state: Value, proposal: Value, accepted: Value) -> Value:
    return state + accepted * (proposal - state)


def _accepted(ops: Ops, now: Value, then: Value, draws: Draws) -> Value:
    return ops.gt(ops.exp(then - now), ops.uniform(draws))
