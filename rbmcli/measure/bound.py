"""A lower bound on a stack's log-likelihood (Hinton, Osindero and Teh, 2006):

    log p(v) ≥ E_Q[Σₗ log p(hₗ₋₁ | hₗ) - F_top(h)] + H(Q) - log Z_top,      h₀ = v

Under Q, each unit below the top RBM is on with the probability that the upward pass gives it.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..backends import Array, Draws, Ops, Value, scaled
from ..model.network import Stack
from ..model.rbm import RBM
from ..sampling.forward import ForwardPass, Inputs

_DRAWS_IN_ALL, _DRAWS_A_ROW = 20_000, (4, 200)


def has_bound(stack: Stack) -> bool:
    *below, top = stack.layers
    return top.hidden_unit.has_energy and all(rbm.hidden_unit.is_binary for rbm in below)


def unnormalised(stack: Stack, inputs: Inputs, draws: Draws) -> NDArray[np.float64]:
    """For each row, the bound plus log Z_top. The expectation is a mean over a few draws."""
    *below, top = stack.layers
    backend, upward = stack.backend, ForwardPass(stack.backend, inputs, below)
    count, parts = int(np.clip(_DRAWS_IN_ALL // len(inputs.rows), *_DRAWS_A_ROW)), []
    for number, batch in enumerate(upward.batches(draws)):
        v, *means = (state[: len(batch)] for state in upward.states)
        total = sum(
            _row_sums(top, backend.fuse(_entropy)(x, out=backend.zeros(x.shape))) for x in means
        )
        for turn in range(count):
            own = draws.branch("bound", turn).from_row(number * upward.batch_size)
            states = [v]
            for layer, x in enumerate(means):
                states.append(
                    backend.gt(x, backend.uniform(backend.zeros(x.shape), own.branch(layer)))
                )
            downward = sum(map(_log_down, below, states, states[1:]))
            total = total + (downward - top.free_energy(states[-1])) / count
        parts.append(total)
    return np.concatenate(parts)


def _log_down(rbm: RBM, v: Array, h: Array) -> NDArray[Any]:
    """log p(v | h)."""
    backend = rbm.backend
    product = backend.mult(h, rbm.weights.T)
    shared = _row_sums(rbm, backend.fuse(scaled)(v, product, out=backend.zeros(v.shape)))
    return np.asarray(shared - rbm.visible.energy(v) - rbm.visible.log_partition(product))


def _row_sums(rbm: RBM, terms: Array) -> NDArray[Any]:
    return rbm.backend.to_numpy(rbm.backend.sum_rows(terms.T)).astype(float)


def _entropy(ops: Ops, p: Value) -> Value:
    return -p * ops.log(ops.maximum(p, 1e-30)) - (1.0 - p) * ops.log(ops.maximum(1.0 - p, 1e-30))
