"""A stack's bound, against sums over every state."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, log_expit, logsumexp

import rbmcli
from rbmcli.backends import NumpyBackend
from rbmcli.model.scaling import Scaling
from rbmcli.model.units import Block, Gaussian

from ..enumeration import Truth
from ..support import as_model, random_rbm, random_rows


def log_bits(states, logits):
    """log p(each row of states | each row of logits), states down."""
    return states @ log_expit(logits).T + (1 - states) @ log_expit(-logits).T


@pytest.mark.parametrize("visible", [4, [Block(Gaussian(), 2)]], ids=["binary", "gaussian"])
@pytest.mark.parametrize("depth", [2, 3])
def test_it_is_the_variational_bound_and_lies_below_the_likelihood(rng, visible, depth):
    layers = [random_rbm(NumpyBackend(), rng, below, 3, 1.0) for below in [visible, 3, 3][:depth]]
    (first, *middle, top), v = layers, random_rows(layers[0], rng, 12).astype(float)
    h, divisor = np.array(list(itertools.product((0, 1), repeat=3))), 1 if visible == 4 else 2
    x = h @ first.weights.T + first.visible.bias
    if visible == 4:
        down = log_bits(v, x)
    else:
        down = (-0.5 * (v[:, None] - x) ** 2 - 0.5 * np.log(2 * np.pi * divisor**2)).sum(2)
    prior, means = (
        Truth(top).log_likelihoods(h.astype(float)),
        expit(v @ first.weights + first.hidden.bias),
    )
    q = np.exp(log_bits(h, v @ first.weights + first.hidden.bias)).T
    bound, marginal = (q * (down - np.log(q))).sum(1), prior
    for rbm in middle:
        between = log_bits(h, h @ rbm.weights.T + rbm.visible.bias)
        below, q = q, np.exp(log_bits(h, means @ rbm.weights + rbm.hidden.bias)).T
        bound += (q * (below @ between - np.log(q))).sum(1)
        marginal = logsumexp(between + prior, 1)
    bound += q @ prior

    ones = np.ones(v.shape[1])
    model = as_model(*layers, scaling=Scaling(0 * ones, divisor * ones, ones, None))
    figures = rbmcli.evaluate(model, v * divisor, scores=True)
    assert_allclose(figures["scores"]["log_likelihood_bound"], bound, atol=0.6)
    assert figures["log_likelihood_bound"] == pytest.approx(bound.mean(), abs=0.15)
    assert figures["log_likelihood_bound"] < logsumexp(down + marginal, 1).mean()
    assert "log_likelihood" not in figures
