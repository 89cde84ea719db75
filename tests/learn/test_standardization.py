"""Standardized training, against gradient descent in the standardized parameters."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import rbmcli
from benchmarks import assemblies
from rbmcli.backends import NumpyBackend
from rbmcli.model.units import Block, XRelu

from ..enumeration import Truth, compute_xrelu_energy
from ..support import learner_for, random_rbm


@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_an_update_descends_in_the_standardized_parameters(rng, optimizer):
    rows = (rng.random((30, 4)) < [0.1, 0.2, 0.5, 0.9]).astype(float)
    rbm = random_rbm(NumpyBackend(np.float64), rng, 4, Block(XRelu(), 2))
    truth = Truth(rbm)
    settings = {"batch_size": 30, "learning_rate": 0.1, "momentum": 0, "schedule": "constant"}
    settings |= {"weight_decay": 0.2, "l1_decay": 0.03, "motif_decay": 0.4}
    learner = learner_for(rbm, rows, standardize=True, optimizer=optimizer, **settings)
    next(learner.feed.stretches(0))
    learner.statistics(30)
    g_w, g_a, g_b, *_ = (values.copy() for values in learner.gradient.values())
    old_offset = learner.state["hidden_offset"][0].copy()
    learner.update()

    # The moving average of Var(h) starts at 1, and moves by a hundredth toward the batch's.
    states = np.linspace(-15, 15, 6001)[:, None, None]
    energies = compute_xrelu_energy(states, *truth.shapes) - states * (rows @ truth.w + truth.b)
    probabilities = np.exp(-energies) / np.exp(-energies).sum(0)
    batch_variances = (probabilities * np.square(states - old_offset)).sum(0).mean(0)
    variances = learner.state["hidden_variance"]
    assert_allclose(variances, 0.99 + 0.01 * batch_variances, rtol=1e-6)

    mu, lam = rows.mean(0), learner.state["hidden_offset"][0]
    sigma_v = np.sqrt((rows.var(0) / rows.var(0).mean() + 0.1) / 1.1)[:, None]
    sigma_h = np.sqrt((variances + 0.1) / 1.1)
    penalized = truth.w * sigma_h
    penalty = 0.2 * penalized + (0.03 + 0.4 / 4 * np.abs(penalized).sum(0)) * np.sign(penalized)
    gradient = (g_w - np.outer(g_a, lam) - np.outer(mu, g_b) + penalty * sigma_h) / (
        sigma_v * sigma_h
    )
    compute_step = np.sign if optimizer == "adam" else np.asarray  # Adam's first step is the sign
    change = -0.1 * compute_step(gradient) / (sigma_v * sigma_h)
    assert_allclose(rbm.weights - truth.w, change, atol=1e-4)
    assert_allclose(rbm.visible.bias - truth.a, -0.1 * compute_step(g_a) - change @ lam, atol=1e-4)
    assert_allclose(rbm.hidden.bias - truth.b, -0.1 * compute_step(g_b) - mu @ change, atol=1e-4)


def test_it_is_the_default_for_xrelu_units_and_needs_centering(rng):
    rows, options = rng.integers(0, 2, (20, 4)), {"epochs": 1, "balance": False, "hidden": 2}
    assert rbmcli.train(rows, hidden_units="xrelu", **options).settings["standardize"]
    assert not rbmcli.train(rows, **options).settings["standardize"]
    with pytest.raises(rbmcli.OptionError, match="center=False"):
        rbmcli.train(rows, standardize=True, center=False)


@pytest.mark.slow
def test_xrelu_units_recover_planted_assemblies():
    recording = assemblies.generate_recording(300, 8, seed=0, frame_count=4000)
    options = {"hidden_units": "xrelu", "hidden": 12, "epochs": 80, "balance": False}
    weights = rbmcli.train(recording.spikes, threads=1, **options).layers[0].weights
    correlations = assemblies.match_assemblies(recording.weights, weights)
    assert (correlations > assemblies.MIN_CORRELATION).sum() >= 7
