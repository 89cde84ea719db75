"""Weighted states of an RBM: the ends of annealed chains."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..backends import Draws
from ..model.rbm import RBM
from .annealing import Annealer, Report, chains_at_once, part_of, rising_betas
from .bases import Bases
from .precision import select_sampling_precision
from .steadying import steadied
from .weighted import effective_count, flatten_weights, shares_of, systematic

MIN_EFFECTIVE_FRACTION = 0.1


class Population:
    def __init__(
        self,
        rbm: RBM,
        chains: int,
        steps: int,
        draws: Draws,
        report: Report | None = None,
        start: NDArray[Any] | None = None,
        base_fractions: NDArray[Any] | None = None,
    ) -> None:
        """Given rows to `start` at, the chains run backward, and those rows are the states.

        `base_fractions` overrides the fraction of the chains that start from each base.
        """
        sampled_rbm = select_sampling_precision(rbm)
        bases, betas = Bases(rbm), rising_betas(steps)
        if base_fractions is not None:
            bases.chain_shares = base_fractions
        own = systematic(bases.chain_shares, chains, generator(draws).random())
        if start is not None:
            own, betas = generator(draws).permutation(own), betas[::-1]
        self.v = (
            np.empty((chains, rbm.visible.width), rbm.backend.dtype) if start is None else start
        )
        self.log_weights = np.empty(chains)
        """Each is an estimate of log Z."""
        for rows, progress in batches(rbm, chains, report):
            first = None if start is None else start[rows]
            annealer = Annealer(
                sampled_rbm, bases, own[rows], betas, draws.from_row(rows.start), first
            )
            annealer.run(steps, progress)
            self.log_weights[rows] = annealer.log_weights * (1 if start is None else -1)
            if start is None:
                self.v[rows] = rbm.backend.on_host(annealer.v)
        self.regions = bases.nearest(self.v)
        self._priors, self._means = (bases.shares / bases.chain_shares)[own], bases.means

    def extend(self, other: "Population") -> None:
        """Append the chains of `other`, whose weights must refer to the same distribution."""
        self.v = np.concatenate([self.v, other.v])
        self.log_weights = np.concatenate([self.log_weights, other.log_weights])
        self.regions = np.concatenate([self.regions, other.regions])
        self._priors = np.concatenate([self._priors, other._priors])

    @property
    def effective(self) -> float:
        return effective_count(self.log_weights)

    def steadied(self) -> NDArray[np.float64]:
        """Log weights for resampling, in which one lucky chain cannot give its cluster every sample."""
        return steadied(self.log_weights, self._priors, self.regions, self._means)

    def resampled(self, count: int, draws: Draws) -> NDArray[Any]:
        """Return `count` states in a random order, each about as often as its weight says.

        The weights are flattened as far as is needed to keep `MIN_EFFECTIVE_FRACTION` of the chains.
        """
        log_weights = flatten_weights(self.steadied(), MIN_EFFECTIVE_FRACTION * len(self.v))
        choices = generator(draws.branch("resample"))
        indices = systematic(shares_of(log_weights), count, choices.random())
        return np.asarray(self.v[choices.permutation(indices)])


def generator(draws: Draws) -> np.random.Generator:
    """For the few choices that are made on the host."""
    return np.random.default_rng(int(draws.branch("host").stream))


def batches(rbm: RBM, chains: int, report: Report | None) -> list[tuple[slice, Report | None]]:
    """Of about equal size, each with the report of its part."""
    count = -(-chains // chains_at_once(rbm))
    rows = (slice(chains * n // count, chains * (n + 1) // count) for n in range(count))
    return [(some, part_of(report, some.start / chains, some.stop / chains)) for some in rows]
