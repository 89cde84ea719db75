"""Update rules and schedules, against their equations."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ..support import learner_for, random_rbm


@pytest.mark.slow
@pytest.mark.parametrize("schedule", ["constant", "linear", "cosine"])
@pytest.mark.parametrize("rule", ["sgd", "adam"])
def test_optimisers_and_schedules(backend, rng, rule, schedule):
    rbm = random_rbm(backend, rng, 5, 3)
    settings = {
        "optimizer": rule,
        "schedule": schedule,
        "learning_rate": 0.1,
        "weight_decay": 0.2,
        "l1_decay": 0.3,
        "center": False,
        "epochs": 4,
    }
    learner = learner_for(rbm, np.zeros((1, 5), np.float32), **settings)
    p, b, first, second = (
        backend.to_numpy(rbm.weights).astype(float),
        backend.to_numpy(rbm.hidden.bias),
        0,
        0,
    )
    for t in range(4):
        g = rng.standard_normal(p.shape)
        learner.feed.take(0)
        backend.write(learner.gradient["weights"], g)
        learner.update()
        learner.feed.advance(1)
        g = g + 0.2 * p + 0.3 * np.sign(p)
        rate = (
            0.1
            * {"constant": 1, "linear": 1 - t / 4, "cosine": (1 + np.cos(np.pi * t / 4)) / 2}[
                schedule
            ]
        )
        if rule == "sgd":
            change = first = 0.8 * first + rate * g
        else:
            first, second = 0.8 * first + 0.2 * g, 0.999 * second + 0.001 * g * g
            change = rate * first / (1 - 0.8 ** (t + 1)) / np.sqrt(second / (1 - 0.999 ** (t + 1)))
        p = p - change
    assert_allclose(backend.to_numpy(rbm.weights), p, atol=3e-5)
    assert_array_equal(backend.to_numpy(rbm.hidden.bias), b)  # biases do not decay
