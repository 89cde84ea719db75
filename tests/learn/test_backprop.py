"""Fine-tuning's losses and their gradients."""

import numpy as np
import pytest

from rbmcli.backends import NumpyBackend
from rbmcli.learn.backprop import Backpropagation
from rbmcli.learn.feed import Feed
from rbmcli.learn.losses import Matching
from rbmcli.model.layer import Layer
from rbmcli.model.units import Bernoulli, Block, Gaussian, NoisyRelu
from rbmcli.sampling.forward import ForwardPass, Inputs

from ..support import small_autoencoder, small_classifier, tuning_plan


@pytest.mark.slow
@pytest.mark.parametrize("unit", [Bernoulli(), NoisyRelu(), Gaussian()])
def test_backpropagation_matches_finite_differences(unit):
    learner = small_classifier(
        NumpyBackend(np.float64), unit, rows=10, dropout=0.3, label_smoothing=0.1
    )
    next(learner.feed.stretches(0))

    def loss():
        learner.statistics(10)  # the same step, so the same units are dropped
        return learner.finish_epoch(learner.running_sum())["loss"]

    assert_slopes(learner, loss)


def assert_slopes(learner, loss):
    learner.statistics(10)
    gradients = [g.flat.copy() for g in learner.gradients]
    learner.finish_epoch(0)
    for layer, gradient in zip(learner.layers, gradients, strict=True):
        flat = layer.parameters.flat
        for index in range(len(flat)):
            flat[index] += 1e-6
            above = loss()
            flat[index] -= 2e-6
            assert (above - loss()) / 2e-6 == pytest.approx(gradient[index], abs=1e-6)
            flat[index] += 1e-6


def test_an_autoencoder_descends_its_rows_negative_log_likelihood():
    learner = small_autoencoder(NumpyBackend(np.float64), 10, dropout=0, input_dropout=0)
    next(learner.feed.stretches(0))
    rows = learner.feed.forward.rows.astype(float)

    def loss():
        x = rows
        for layer, binary in zip(learner.layers, (5, 0, 5, 0), strict=True):
            x = x @ layer.weights + layer.hidden.bias
            x[:, :binary] = 1 / (1 + np.exp(-x[:, :binary]))
        sums = np.logaddexp(0, x[:, :2]), np.logaddexp.reduce(x[:, 2:8].reshape(10, 2, 3), 2)
        return (np.sum(sums) + 0.5 * (x[:, 8] ** 2).sum() - (x * rows).sum()) / 10

    assert_slopes(learner, loss)


def test_a_regressor_descends_the_squared_error_of_its_known_targets(rng):
    backend, plan = NumpyBackend(np.float64), tuning_plan(task="regress")
    blocks = Block(Gaussian(), 4), Block(Bernoulli(), 5), Block(Gaussian(), 2)
    layers = [Layer(backend, [blocks[n]], [blocks[n + 1]]) for n in (0, 1)]
    for values in (values for layer in layers for values in layer.parameters.values()):
        values[...] = rng.normal(size=values.shape)
    targets = np.where(rng.random((10, 2)) < 0.3, np.nan, rng.normal(size=(10, 2)))
    feed = Feed(ForwardPass(backend, Inputs(rng.random((10, 4), np.float32), labels=targets)), plan)
    learner = Backpropagation(layers, feed, plan, Matching(layers[-1], feed, np.ones(2)))
    next(feed.stretches(0))

    def loss():
        learner.statistics(10)
        return learner.finish_epoch(learner.running_sum())["loss"] / 2

    assert_slopes(learner, loss)


def test_the_loss_is_the_smoothed_cross_entropy():
    learner = small_classifier(
        NumpyBackend(np.float64), Bernoulli(), rows=10, dropout=0, input_dropout=0, shuffle=False
    )
    next(learner.feed.stretches(0))
    learner.statistics(10)
    x = learner.feed.forward.rows.astype(float)
    for layer in learner.layers:
        logits = x @ layer.weights + layer.hidden.bias
        x = 1 / (1 + np.exp(-logits))
    targets = 0.95 * np.eye(3)[np.arange(10) % 3] + 0.05 / 3
    assert learner.running_sum() == pytest.approx(
        -(targets * (logits - np.logaddexp.reduce(logits, 1)[:, None])).sum()
    )
