"""Where a step's two sets of states come from. CD, PCD and tempering differ only in the second."""

import numpy as np

from ..backends import Array, Draws, Ops, Value
from ..model.rbm import RBM
from ..rows import spread_sample
from ..sampling.bases import Bases, draw_bases
from ..sampling.chains import Chains
from ..sampling.jumps import Jumps, moved
from ..sampling.missing import Filler
from ..sampling.tempering import TemperedChains
from .feed import Feed
from .plan import Plan

_MISSING_SWEEPS, _UNDER_LINEAR_UNITS = 5, 12
_STRAY = 0.001  # of the cells; so few hardly bear on the hidden units
_SHORTEST_LIFE = 20  # steps


class Positive:
    """The data's states: a batch, with any missing cells drawn, and its hidden activations."""

    def __init__(self, rbm: RBM, feed: Feed) -> None:
        self.rbm, self.h = rbm, rbm.backend.zeros((feed.batch_size, rbm.hidden.width))
        has_missing = feed.forward.inputs.has_missing and not feed.forward.layers
        self.filler = Filler(rbm, feed.batch_size) if has_missing else None
        self._sweeps = _UNDER_LINEAR_UNITS if rbm.has_linear_block else _MISSING_SWEEPS
        if has_missing and np.isnan(spread_sample(feed.forward.rows, 500)).mean() < _STRAY:
            self._sweeps = 1

    def run(self, v: Array, h_sample: Array, draws: Draws) -> Array:
        """Returns the activations, and draws from them into `h_sample`, if there is one."""
        h, sample = self.h[: len(v)], None if h_sample is None else h_sample[: len(v)]
        if self.filler:
            self.filler.fill(v, self._sweeps, draws.branch("missing"))
        self.rbm.h_from_v(v, h, sample, draws.branch("h", 0))
        return h


class Contrastive:
    """The model's states, from chains that start at each batch (Hinton, 2002)."""

    def __init__(self, rbm: RBM, feed: Feed, plan: Plan, rebuilds: bool) -> None:
        self.feed, self.chains = feed, Chains(rbm, feed.batch_size, plan.k, plan.sample_visible)
        self.h_sample: Array = self.chains.h
        self.state: dict[str, Array] = {}

    def start(self) -> None:
        """Before the first step."""

    def run(self, rows: int, rebuilt: Array) -> tuple[Array, Array, float]:
        """Returns v', h', and how many rows each stands for. `rebuilt` gets E[v | h_sample]."""
        return *self.chains.run(len(rebuilt), self.feed.draws(rows), rebuilt, keep=False), 1


class Persistent:
    """The same, from chains that go on from the last step (Tieleman, 2008). It rebuilds only if asked."""

    def __init__(self, rbm: RBM, feed: Feed, plan: Plan, rebuilds: bool) -> None:
        self.rbm, self.feed, self._total = rbm, feed, plan.chains
        count = len(feed.team.share(plan.chains))
        if plan.algorithm == "pt":
            self.chains: Chains = TemperedChains(rbm, count, plan.k, plan.temperatures)
        else:
            self.chains = Chains(rbm, count, plan.k, plan.sample_visible)
        self.h_sample = rbm.backend.zeros((feed.batch_size, rbm.hidden.width)) if rebuilds else None
        self.state = self.chains.state
        if plan.jumps and count:
            self.chains.moves.append(Jumps(rbm, count).attempt)
        if plan.renews_chains and count:
            self.chains.moves.append(Renewal(rbm, count, feed.clock).attempt)

    def start(self) -> None:
        self.chains.start(self.feed.draws(self._total).branch("start"))

    def run(self, rows: int, rebuilt: Array) -> tuple[Array, Array, float]:
        if self.h_sample is not None:
            self.rbm.v_from_h(self.h_sample[: len(rebuilt)], mean=rebuilt)
        v, h = self.chains.run(len(self.chains.h), self.feed.draws(self._total))
        return v, h, rows / self._total


class Renewal:
    """Restarts chains at clusters' means, so that each lives about as long as the run has so far.

    When clusters first form, the chains can freeze in the wrong proportions. The gradient then
    deepens the very barriers that hold them, without end. Renewal stops halfway, since it biases.
    """

    def __init__(self, rbm: RBM, count: int, clock: tuple[Array, int]) -> None:
        self._backend, self._clock, bases = rbm.backend, clock, Bases(rbm)
        self._logits = self._backend.array(bases.logits(count))
        self._means, self._c = (
            self._backend.array(bases.means),
            self._backend.zeros(self._logits.shape),
        )

    def attempt(self, v: Array, draws: Draws) -> None:
        backend = self._backend
        draw_bases(backend, self._logits, draws.branch("c"), self._c)
        fresh = backend.mult(self._c, self._means, backend.scratch(v.shape))
        uniforms = backend.uniform(backend.scratch((len(v), 1)), draws)
        backend.fuse(_renewed)(v, fresh, uniforms, *self._clock, out=v)


def _renewed(ops: Ops, v: Value, fresh: Value, uniform: Value, step: Value, steps: Value) -> Value:
    t = ops.to_float(step)
    chance = ops.gt(0.5 * steps, t) / (t + _SHORTEST_LIFE)
    return moved(ops, v, fresh, ops.gt(chance, uniform))
