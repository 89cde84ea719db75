"""Small clustered RBMs, with their truths."""

import itertools

import numpy as np
import pytest
from scipy.special import expit, logsumexp, softmax

from rbmcli.measure.clusters import fit_mixture
from rbmcli.measure.moments import column_moments
from rbmcli.model.rbm import RBM
from rbmcli.model.units import Bernoulli, Block, Categorical, Gaussian

_LEAD = 9  # nats, of each cluster over the state with no unit on


CLUSTERED = {
    "binary": [Block(Bernoulli(), 40)],
    "categorical": [Block(Categorical(4), 80)],
    "gaussian": [Block(Gaussian(), 12)],
}
every_clustered_kind = pytest.mark.parametrize("kind", CLUSTERED)


class Clustered:
    """An RBM with a hidden unit for each of three clusters, between which Gibbs chains never cross.

    The truths are sums over its eight hidden states, in float64.
    """

    def __init__(self, backend, kind, shares=(0.6, 0.1, 0.3), data_shares=(0.3, 0.5, 0.2)):
        rng, [(self.unit, width)] = np.random.default_rng(3), CLUSTERED[kind]
        # Each cluster has its own third of the units, which only its hidden unit moves.
        owners = np.arange(width) // self.unit.size % 3
        shift = (
            np.tile([8, 0, 0, -8], width // 4) / 2 if kind == "categorical" else np.full(width, 5)
        )
        self.h = np.array(list(itertools.product((0, 1), repeat=3)), float)
        self.w = shift[:, None] * np.where(owners[:, None] == np.arange(3), 1, -1)
        self.a, self.b = np.zeros(width), np.zeros(3)
        alone, *_ = masses = self._log_masses(self.h, np.full(width, np.nan))
        self.b = _LEAD + alone + np.log(shares) - masses[[4, 2, 1]]
        self.rbm = RBM(backend, CLUSTERED[kind], [Block(Bernoulli(), 3)])
        for part, values in zip(
            self.rbm.parameters.values(), (self.w, self.a, self.b), strict=True
        ):
            backend.write(part, values)
        self.data = self.draw(rng, rng.choice(3, 900, p=data_shares))
        self.rbm.data_moments = column_moments([self.data])
        self.rbm.mixture = fit_mixture(backend, self.data, self.rbm.data_moments[0])

    def means(self, h):
        x = h @ self.w.T + self.a
        if self.unit.size > 1:
            return softmax(x.reshape(len(x), -1, self.unit.size), 2).reshape(x.shape)
        return expit(x) if self.unit.is_binary else x

    def draw(self, rng, clusters):
        means = self.means(np.eye(3)[clusters])
        if self.unit.size > 1:
            groups = means.reshape(len(means), -1, self.unit.size)
            picks = (np.log(groups) + rng.gumbel(size=groups.shape)).argmax(2)
            return np.eye(self.unit.size, dtype=np.float32)[picks].reshape(means.shape)
        drawn = rng.random(means.shape) < means if self.unit.is_binary else rng.normal(means)
        return drawn.astype(np.float32)

    def shares_of(self, rows):
        nearest = np.square(rows[:, None] - self.means(np.eye(3))).sum(2).argmin(1)
        return np.bincount(nearest, minlength=3) / len(rows)

    def _log_masses(self, h, row):
        """log Z·p(h, the row's known cells)."""
        x, gaps, known = h @ self.w.T + self.a, np.isnan(row), np.nan_to_num(row)
        if self.unit.size > 1:
            sums = logsumexp(x[:, gaps].reshape(len(x), -1, self.unit.size), 2)
        elif self.unit.is_binary:
            sums = np.logaddexp(0, x[:, gaps])
        else:
            sums = x[:, gaps] ** 2 / 2 + np.log(2 * np.pi) / 2
        return h @ self.b + x @ known + sums.sum(1)

    def log_z(self):
        return logsumexp(self._log_masses(self.h, np.full(len(self.a), np.nan)))

    def shares(self):
        logs = self._log_masses(np.eye(3), np.full(len(self.a), np.nan))
        return np.exp(logs - self.log_z())

    def conditional_mean(self, row):
        means = softmax(self._log_masses(self.h, row)) @ self.means(self.h)
        return np.where(np.isnan(row), means, row)
