"""Models of sparse binary data get the data's mean count of ones, and its fraction of all-zero rows."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.special import softmax

import rbmcli
from rbmcli.backends import Draws
from rbmcli.learn.activity import match_mean_count

from ..enumeration import Truth
from ..support import random_rbm, random_rows


def compute_mean_count(rbm):
    return Truth(rbm).conditional_mean(np.full(rbm.visible.width, np.nan)).sum()


@pytest.mark.parametrize("error", [-0.2, 0.2])
def test_the_mean_count_is_matched_if_the_budget_allows(cpu, rng, error):
    rbm = random_rbm(cpu, rng, 8, 3)
    rows = random_rows(rbm, rng, 50)
    expected = compute_mean_count(rbm) + error
    means = np.full(8, expected / 8)
    initial_bias = rbm.visible.bias.copy()
    match_mean_count(rbm, rows, means, 1000, Draws.of(0))
    assert_array_equal(rbm.visible.bias, initial_bias)
    match_mean_count(rbm, rows, means, 300_000, Draws.of(0))
    assert compute_mean_count(rbm) == pytest.approx(expected, abs=0.03)


@pytest.mark.slow
def test_an_excess_of_zero_rows_is_learned(rng):
    rows = (rng.random((3000, 12)) < 0.15) & (rng.random((3000, 1)) < 0.7)
    states = (np.arange(2**12)[:, None] >> np.arange(12)) & 1

    def compute_zero_row_error(**options):
        model = rbmcli.train(rows, hidden=16, epochs=10, batch_size=100, **options)
        probabilities = softmax(-model.compute_free_energy(states))
        return abs(probabilities[0] - np.mean(~rows.any(1)))

    error_without_detector = compute_zero_row_error(init_hidden_bias=0.0)
    assert compute_zero_row_error() < min(0.025, error_without_detector / 2)


def test_data_without_zero_rows_gets_no_detector(rng):
    rows = rng.random((200, 12)) < 0.15
    rows[:, 0] = True
    default, plain = (
        rbmcli.train(rows, hidden=16, epochs=1, init_hidden_bias=bias) for bias in (None, 0.0)
    )
    assert_array_equal(default.layers[0].weights, plain.layers[0].weights)
