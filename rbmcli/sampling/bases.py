"""The mixture that chains start from: a base for each cluster of the data, and one for all its rows.

A base is an RBM with no weights. Its visible biases give its cluster's means, and its hidden biases
are the total input that those means give. So the sides agree from the first step of a path, and a
chain stays in its cluster.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..backends import Array, Backend, Draws
from ..model.rbm import RBM
from ..model.side import Side

_FOR_ALL_ROWS = 0.03  # of the chains, to find modes that the data does not have
_RARELY = 1e-4
_SPREAD_EVENLY = 0.25  # so that a small cluster has several chains too
_TIE_MARGIN = 0.01  # nats; a single cluster equals the base of all rows, but for rounding


class Bases:
    def __init__(self, rbm: RBM) -> None:
        self.backend = backend = rbm.backend
        means, self.visible = rbm.input_means()[None], rbm.base_bias()[None]
        self.shares = self.chain_shares = np.ones(1)
        if rbm.mixture is not None:
            shares, centres = rbm.mixture
            means = np.vstack([means, centres])
            self.visible = np.vstack([self.visible, *map(rbm.visible.bias_for, centres)])
            evened = shares + _SPREAD_EVENLY * (1 / len(shares) - shares)
            self.chain_shares = np.append(_FOR_ALL_ROWS, (1 - _FOR_ALL_ROWS) * evened)
            self.shares = np.append(_RARELY, (1 - _RARELY) * shares)
        self.means = means
        inputs = backend.add_row(backend.mult(backend.array(means), rbm.weights), rbm.hidden.bias)
        self.hidden = backend.to_numpy(inputs)
        self.log_z = self.visible_log_z = _log_partitions(rbm.visible, self.visible)
        if rbm.hidden_unit.has_energy:
            self.log_z = self.log_z + _log_partitions(rbm.hidden, self.hidden)

    def __len__(self) -> int:
        return len(self.shares)

    def logits(self, rows: int) -> NDArray[np.float64]:
        """The log of the shares, for each of this many rows."""
        return np.tile(np.log(self.shares), (rows, 1))

    def nearest(self, v: NDArray[Any]) -> NDArray[np.intp]:
        """The base under which each row is most probable."""
        backend = self.backend
        products = backend.mult(backend.array(v), backend.array(self.visible - self.visible[0]).T)
        log_probabilities = backend.on_host(products) - self.visible_log_z
        log_probabilities[:, 0] -= _TIE_MARGIN
        return np.asarray(log_probabilities.argmax(1))


def draw_bases(backend: Backend, logits: Array, draws: Draws, out: Array) -> None:
    """One-hot, from a row of logits for each chain."""
    uniforms = backend.uniform(backend.scratch((len(out), 1)), draws)
    backend.softmax(logits, logits.shape[1], None, uniforms=uniforms, chosen=out)


def _log_partitions(side: Side, biases: NDArray[Any]) -> NDArray[np.float64]:
    return side.detached(np.zeros(side.width)).log_partition(biases.astype(float))
