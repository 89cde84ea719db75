"""Samples follow the model, on any backend."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rbmcli
from rbmcli.backends import Draws, NumpyBackend
from rbmcli.model.network import Stack
from rbmcli.model.units import Block, Gaussian, NoisyRelu
from rbmcli.sampling import generate, impute

from ..enumeration import Truth
from ..support import (
    as_model,
    assert_distributed_as,
    build,
    every_kind,
    random_rbm,
    random_rows,
)


@pytest.mark.slow
@every_kind
def test_samples_follow_the_model_and_the_seed(rng, kind):
    rbm = build(NumpyBackend(), rng, kind)
    assert_distributed_as(rbmcli.sample(as_model(rbm), 20_000, steps=300, device="cpu"), rbm)
    first, again, other = (
        rbmcli.sample(as_model(rbm), 30, steps=5, seed=seed) for seed in (1, 1, 2)
    )
    assert_array_equal(first, again)
    assert (first != other).any()


@pytest.mark.slow
def test_a_stack_samples_its_top_and_passes_the_state_down(cpu, rng):
    lower, upper = random_rbm(cpu, rng, 4, 3, 1), random_rbm(cpu, rng, 3, 2, 1)
    _, h, probabilities = Truth(upper).completions(np.full(3, np.nan))
    exact = probabilities @ (1 / (1 + np.exp(-(h @ lower.weights.T + lower.visible.bias))))
    assert_allclose(
        rbmcli.sample(as_model(lower, upper), 40_000, steps=100, device="cpu").mean(0),
        exact,
        atol=0.01,
    )


@pytest.mark.slow
def test_sampling_and_imputation_agree_with_numpy(backend, rng):
    def run(on):
        rbm = build(on, np.random.default_rng(0), "mixed")
        rows = on.array(random_rows(rbm, np.random.default_rng(1), 9, missing=0.4))
        return generate.samples(Stack([rbm]), 9, 6, 0)[0], impute.Imputer(rbm, 9, 16, Draws.of(0))(
            rows, 0, True
        )

    for ours, reference in zip(run(backend), run(NumpyBackend()), strict=True):
        assert_allclose(ours, reference, atol=1e-4)


def test_large_unscaled_values_are_no_runaway_but_a_runaway_is_one(rng):
    rows = rng.normal(50_000, 1, (100, 3))
    rbm = random_rbm(NumpyBackend(), rng, [Block(Gaussian(), 3)], 2, spread=0)
    rbm.visible.bias[...], rbm.data_moments = 50_000, np.array([rows.mean(0), rows.var(0)])
    assert_allclose(rbmcli.sample(as_model(rbm), 50, steps=10), 50_000, atol=5)
    assert_allclose(rbmcli.impute(as_model(rbm), [[np.nan, 0, 1e9]])[0, 0], 50_000, atol=5)
    rbm = random_rbm(NumpyBackend(), rng, [Block(Gaussian(), 3)], Block(NoisyRelu(), 9), spread=2)
    with pytest.raises(rbmcli.OptionError, match="`steps`"):
        rbmcli.sample(as_model(rbm), 50, steps=100)
