"""The regularizer that makes each hidden unit's weights sparse."""

import numpy as np
import pytest

from rbmcli.backends import NumpyBackend
from rbmcli.learn.transforms import MotifDecay

STRENGTH = 0.25


def compute_penalty(weights):
    return STRENGTH / (2 * len(weights)) * np.square(np.abs(weights).sum(0)).sum()


def test_motif_decay_is_the_gradient_of_its_penalty(tiny_model):
    rbm = tiny_model.layers[0].copy_to(NumpyBackend(np.float64))
    decay = MotifDecay(rbm, STRENGTH, deviations=None)
    decay.prepare()
    formula, operands, _ = decay.terms["weights"]
    gradient = rbm.backend.fuse(formula)(0.0, rbm.weights, *operands, out=np.zeros((9, 4)))
    step = 1e-6 * np.random.default_rng(1).normal(size=(9, 4))
    expected = (compute_penalty(rbm.weights + step) - compute_penalty(rbm.weights - step)) / 2
    assert (gradient * step).sum() == pytest.approx(expected, rel=1e-5)
