"""What each gradient transform does to a run."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import rbmcli

from ..support import run_steps, small_learner


@pytest.mark.slow
@pytest.mark.parametrize("center", [True, False])
def test_sparsity_moves_the_hidden_biases_alone(backend, center):
    common = {"center": center, "batch_size": 47, "learning_rate": 0.1}
    plain = small_learner(backend, **common)
    sparse = small_learner(backend, sparsity=0.1, sparsity_cost=2, **common)
    w, _, b = map(backend.to_numpy, plain.rbm.parameters.values())
    activity = expit(plain.feed.forward.rows @ w + b).mean(0)
    run_steps(plain, 1)
    run_steps(sparse, 1)
    moved = {
        name: backend.to_numpy(values) - backend.to_numpy(plain.rbm.parameters[name])
        for name, values in sparse.rbm.parameters.items()
    }
    assert_array_equal(moved["weights"], 0)
    assert_array_equal(moved["visible_bias"], 0)
    assert_allclose(moved["hidden_bias"], -0.1 * 2 * (activity - 0.1), atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("target", [0.05, 0.4])
def test_a_greater_cost_brings_units_nearer_the_target_and_they_still_learn(digits, target):
    misses, errors = [], []
    for cost in (0, 1, 8):
        model = rbmcli.train(digits, hidden=60, epochs=9, sparsity=target, sparsity_cost=cost)
        misses.append(np.abs(rbmcli.transform(model, digits).mean(0) - target).mean())
        errors.append(rbmcli.reconstruct(model, digits).errors.mean())
    assert misses[0] / 2 > misses[1] > misses[2]
    assert errors[1] < np.var(digits.values / 255, 0).sum() / 2  # the error of column means
