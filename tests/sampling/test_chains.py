"""Gibbs and tempered chains, on models small enough to enumerate."""

import numpy as np
import pytest

from rbmcli.backends import Draws, Team
from rbmcli.sampling.chains import Chains
from rbmcli.sampling.tempering import TemperedChains

from ..support import (
    assert_distributed_as,
    build,
    every_kind,
    random_rbm,
)


@pytest.mark.slow
@every_kind
@pytest.mark.parametrize("rungs", [1, 4])
def test_chains_have_the_models_stationary_distribution(cpu, rng, kind, rungs):
    rbm, count = build(cpu, rng, kind), 20_000
    chains = Chains(rbm, count, 1, True) if rungs == 1 else TemperedChains(rbm, count, 1, rungs)
    for sweep in range(60):
        v, _ = chains.run(count, Draws.of(sweep))
    assert_distributed_as(v, rbm)
    assert all(0.1 < rate < 1 for rate in chains.figures(60, Team()).get("swap_rates", []))


@pytest.mark.slow
def test_tempering_crosses_a_barrier_that_gibbs_does_not(cpu, rng):
    rbm = random_rbm(cpu, rng, 8, 8)
    rbm.weights[...], rbm.visible.bias[...], rbm.hidden.bias[...] = 2, -8, -8  # all on, or all off
    rbm.data_moments = np.full((2, 8), 0.5)
    plain, tempered = Chains(rbm, 1000, 1, True), TemperedChains(rbm, 1000, 1, 8)
    for sweep in range(400):
        states = [chains.run(1000, Draws.of(sweep))[0] for chains in (plain, tempered)]
    assert states[0].mean() < 0.1
    assert states[1].mean() == pytest.approx(0.5, abs=0.06)
