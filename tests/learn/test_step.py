"""The training step, against its equations and the exact gradient."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from rbmcli.backends import Draws, NumpyBackend
from rbmcli.learn import phases

from ..enumeration import Truth
from ..support import build, every_kind, learner_for, random_rbm, random_rows, run_steps


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def hidden_uniforms(shape, step):
    draws = Draws.of(0, "train", 0, step=np.uint32(step)).branch("h", 0).branch(0)
    return NumpyBackend().uniform(np.zeros(shape), draws)


def test_steps_follow_the_tutorials_equations(backend, rng):
    data = rng.random((25, 37), np.float32) * (rng.random((25, 37)) < 0.3)
    rbm = random_rbm(backend, rng, 37, 21)
    w, a, b = (
        backend.to_numpy(x).astype(float) for x in (rbm.weights, rbm.visible.bias, rbm.hidden.bias)
    )
    settings = {"preset": "singa", "batch_size": 10, "weight_decay": 0.01, "learning_rate": 0.1}
    learner = learner_for(rbm, data, **settings)
    run_steps(learner, 3)

    velocities, error = [0, 0, 0], 0
    for number, v in enumerate(np.split(data, [10, 20])):  # the last batch is short
        h = sigmoid(v @ w + b)
        v2 = sigmoid((h > hidden_uniforms(h.shape, number)) @ w.T + a)
        h2 = sigmoid(v2 @ w + b)
        error += ((v - v2) ** 2).sum()
        sums = v2.T @ h2 - v.T @ h, (v2 - v).sum(0), (h2 - h).sum(0)
        for i, (p, g) in enumerate(zip((w, a, b), sums, strict=True)):
            velocities[i] = 0.8 * velocities[i] + 0.1 * (g / 10 + 0.01 * p)
            p -= velocities[i]
    for ours, exact in ((rbm.weights, w), (rbm.visible.bias, a), (rbm.hidden.bias, b)):
        assert_allclose(backend.to_numpy(ours), exact, atol=2e-6)
    assert learner.finish_epoch(learner.running_sum())["reconstruction_error"] == pytest.approx(
        error / 25, rel=1e-5
    )


def test_centering_equals_subtracting_the_offsets(backend, rng):
    v = rng.random((10, 19), np.float32)
    rbm = random_rbm(backend, rng, 19, 7)
    w, a, b = (
        backend.to_numpy(x).astype(float) for x in (rbm.weights, rbm.visible.bias, rbm.hidden.bias)
    )
    settings = {
        "preset": "singa",
        "batch_size": 10,
        "weight_decay": 0,
        "learning_rate": 1,
        "center": True,
    }
    run_steps(learner_for(rbm, v, **settings), 1)

    h, mu = sigmoid(v @ w + b), v.mean(0)
    lam = 0.99 * sigmoid(mu @ w + b) + 0.01 * h.mean(0)
    v2 = sigmoid((h > hidden_uniforms(h.shape, 0)) @ w.T + a)
    h2 = sigmoid(v2 @ w + b)
    # Descend in the centered model's own parameters, then turn it back into a plain one.
    new_w = w - ((v2 - mu).T @ (h2 - lam) - (v - mu).T @ (h - lam)) / 10
    new_a = a + w @ lam - (v2 - v).mean(0) - new_w @ lam
    new_b = b + mu @ w - (h2 - h).mean(0) - mu @ new_w
    for ours, exact in ((rbm.weights, new_w), (rbm.visible.bias, new_a), (rbm.hidden.bias, new_b)):
        assert_allclose(backend.to_numpy(ours), exact, atol=5e-6)


@pytest.mark.slow
@every_kind
@pytest.mark.parametrize(("algorithm", "missing"), [("cd", 0), ("pcd", 0.3), ("pt", 0)])
def test_the_expected_gradient_is_the_likelihoods_derivative(
    cpu, rng, kind, algorithm, missing, monkeypatch
):
    monkeypatch.setattr(phases, "_MISSING_SWEEPS", 20)
    rbm = build(cpu, rng, kind, spread=0.5)
    rows = random_rows(rbm, rng, 5, missing)
    chains = None if algorithm == "cd" else 30_000
    settings = {
        "algorithm": algorithm,
        "chains": chains,
        "temperatures": 3,
        "k": 20,
        "sample_visible": True,
        "batch_size": 40_000,
    }
    learner = learner_for(rbm, np.tile(rows, (8000, 1)), **settings)
    next(learner.feed.stretches(0))
    learner.statistics(40_000)
    for ours, exact in zip(learner.gradient.values(), Truth(rbm).gradient(rows), strict=True):
        assert_allclose(ours, exact, atol=0.04)


def test_the_centered_update_descends_in_the_centered_parameters(cpu, rng):
    rbm = build(cpu, rng, "binary")
    rows, truth = random_rows(rbm, rng, 5), Truth(rbm)
    settings = {
        "k": 30,
        "sample_visible": True,
        "batch_size": 100_000,
        "learning_rate": 1,
        "momentum": 0,
        "schedule": "constant",
    }
    learner = learner_for(rbm, np.tile(rows, (20_000, 1)), **settings)
    next(learner.feed.stretches(0))
    learner.statistics(100_000)
    learner.update()
    (g_w, g_a, g_b), mu, lam = truth.gradient(rows), rows.mean(0), learner.state["hidden_offset"][0]
    # With a = ã - Wλ and b = b̃ - μW, the chain rule gives the derivative for W at fixed ã and b̃.
    change = -(g_w - np.outer(g_a, lam) - np.outer(mu, g_b))
    assert_allclose(rbm.weights - truth.w, change, atol=0.01)
    assert_allclose(rbm.visible.bias - truth.a, -g_a - change @ lam, atol=0.02)
    assert_allclose(rbm.hidden.bias - truth.b, -g_b - mu @ change, atol=0.02)
