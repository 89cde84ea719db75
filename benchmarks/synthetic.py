"""Clustered data whose truth is known."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import logsumexp

SIDE, CRITICAL = 16, 2.269


class Prototypes(NamedTuple):
    """Random strings of bits, each flipped with a small probability."""

    shares: tuple = (0.4, 0.3, 0.15, 0.1, 0.05)
    bits: int = 100
    noise: float = 0.05
    seed: int = 0

    @property
    def centres(self):
        return np.random.default_rng(self.seed).random((len(self.shares), self.bits)) < 0.5

    def draw(self, count, seed):
        generator = np.random.default_rng([self.seed, seed])
        rows = self.centres[generator.choice(len(self.shares), count, p=self.shares)]
        return (rows ^ (generator.random(rows.shape) < self.noise)).astype(np.uint8)

    def flips(self, rows):
        return (np.asarray(rows, bool)[:, None] ^ self.centres).sum(2)

    def shares_of(self, rows):
        return np.bincount(self.flips(rows).argmin(1), minlength=len(self.shares)) / len(rows)

    def log_likelihood(self, rows):
        flips = self.flips(rows)
        given = flips * np.log(self.noise) + (self.bits - flips) * np.log1p(-self.noise)
        return logsumexp(given + np.log(self.shares), 1).mean()


def ising(count, seed=0, temperature=CRITICAL):
    """Rows of 0 and 1: independent periodic lattices (Swendsen and Wang, 1987)."""
    generator = np.random.default_rng(seed)
    sites = np.arange(count * SIDE**2).reshape(count, SIDE, SIDE)
    first = np.tile(sites.ravel(), 2)
    second = np.concatenate([np.roll(sites, 1, axis).ravel() for axis in (1, 2)])
    spins = np.ones(sites.size, bool)
    for _ in range(40):
        holds = generator.random(len(first)) < 1 - np.exp(-2 / temperature)
        holds &= spins[first] == spins[second]
        bonds = sparse.coo_array((holds[holds], (first[holds], second[holds])), (sites.size,) * 2)
        clusters, members = sparse.csgraph.connected_components(bonds, directed=False)
        spins = (generator.random(clusters) < 0.5)[members]
    return spins.reshape(count, -1).astype(np.uint8)


def ising_energies(rows):
    """For each spin."""
    spins = 2.0 * np.reshape(rows, (-1, SIDE, SIDE)) - 1
    return -(spins * (np.roll(spins, 1, 1) + np.roll(spins, 1, 2))).mean((1, 2))
