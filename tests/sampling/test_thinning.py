"""Many samples share chains only as far as they stay independent, and keep the model's distribution."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import rbmcli
from rbmcli.backends import NumpyBackend
from rbmcli.model.network import Stack
from rbmcli.sampling import generate, population, thinning

from ..clustered import Clustered
from ..enumeration import Truth
from ..support import as_model, random_rbm

SAMPLE_COUNT = 20_000


@pytest.fixture
def get_rows_per_chain(monkeypatch):
    """Return a function that gives the result of the last pilot."""
    results = []
    run_pilot = thinning._run_pilot

    def record_result(*arguments):
        results.append(run_pilot(*arguments))
        return results[-1]

    monkeypatch.setattr(thinning, "_run_pilot", record_result)
    return lambda: results[-1]


def compute_max_sibling_correlation(rows, rows_per_chain):
    """Return the largest correlation of a column between successive rows of one chain."""
    rows = rows[thinning.PILOT_CHAIN_COUNT :]
    rows = (rows - rows.mean(0)) / rows.std(0)
    lag = -(-len(rows) // rows_per_chain)
    return np.abs((rows[lag:] * rows[:-lag]).mean(0)).max()


def make_bistable_rbm(coupling):
    """Return an RBM whose units are all on or all off, and switch less often as `coupling` grows."""
    rbm = random_rbm(NumpyBackend(), np.random.default_rng(0), 4, 4)
    rbm.weights[...] = coupling
    rbm.visible.bias[...] = -2 * coupling + 0.1
    rbm.hidden.bias[...] = -2 * coupling
    return rbm


@pytest.mark.slow
def test_slower_chains_give_fewer_rows_which_stay_uncorrelated(get_rows_per_chain):
    row_counts = []
    for coupling in (0.5, 1.7, 2.1):
        rbm = make_bistable_rbm(coupling)
        rows = rbmcli.sample(as_model(rbm), SAMPLE_COUNT, steps=600, device="cpu")
        row_counts.append(get_rows_per_chain())
        assert_allclose(rows.mean(0), Truth(rbm).conditional_mean(np.full(4, np.nan)), atol=0.015)
        assert compute_max_sibling_correlation(rows, row_counts[-1]) < 0.15
    assert 48 == row_counts[0] > row_counts[1] > row_counts[2] > 1


@pytest.mark.slow
@pytest.mark.parametrize("shares", [(0.6, 0.1, 0.3), (1e-6, 0.01, 0.99)])
def test_chains_that_keep_their_cluster_give_one_row_each(shares, get_rows_per_chain):
    truth = Clustered(NumpyBackend(), "binary", shares)
    rows = rbmcli.sample(as_model(truth.rbm), 4000, steps=400, device="cpu")
    assert get_rows_per_chain() == 1
    assert_allclose(truth.shares_of(rows), truth.shares(), atol=0.03)


@pytest.mark.slow
def test_given_columns_are_thinned_by_their_own_autocorrelation(get_rows_per_chain):
    rbm = make_bistable_rbm(2.1)
    rows = rbmcli.sample(as_model(rbm), SAMPLE_COUNT, given={1: 0}, steps=200, device="cpu")
    expected = Truth(rbm).conditional_mean(np.array([0, np.nan, np.nan, np.nan]))
    assert get_rows_per_chain() > 1
    assert not rows[:, 0].any()
    assert_allclose(rows.mean(0), expected, atol=0.007)
    assert compute_max_sibling_correlation(rows[:, 1:], get_rows_per_chain()) < 0.15


@pytest.mark.slow
def test_rows_of_one_chain_pass_down_a_stack_independently(cpu, rng, get_rows_per_chain):
    lower, upper = random_rbm(cpu, rng, 4, 3), random_rbm(cpu, rng, 3, 2)
    _, hidden, probabilities = Truth(upper).completions(np.full(3, np.nan))
    expected = probabilities @ expit(hidden @ lower.weights.T + lower.visible.bias)
    rows = generate.samples(Stack([lower, upper]), SAMPLE_COUNT, 100, 0)[0]
    assert get_rows_per_chain() > 1
    assert_allclose(rows.mean(0), expected, atol=0.015)
    assert compute_max_sibling_correlation(rows, get_rows_per_chain()) < 0.04


@pytest.mark.slow
def test_the_batch_size_changes_no_row(cpu, rng, monkeypatch):
    stack = Stack([random_rbm(cpu, rng, 5, 3)])
    fractions = []
    expected = generate.samples(stack, 5003, 100, 0, report=fractions.append)
    monkeypatch.setattr(population, "chains_at_once", lambda rbm: 70)
    assert_array_equal(generate.samples(stack, 5003, 100, 0), expected)
    assert fractions == sorted(fractions)
    assert fractions[-1] == 1


def test_each_row_of_an_animation_follows_one_chain(cpu):
    stack = Stack([Clustered(cpu, "binary").rbm])
    frames = generate.samples(stack, 2001, 80, 0, frames=3)
    assert (frames == frames[-1]).mean() > 0.95
    assert (frames[0] == frames[-1, ::-1]).mean() < 0.8


def test_the_autocorrelation_time_matches_that_of_an_autoregressive_process(rng):
    def is_independent(correlation):
        moments = thinning._ChainMoments(48)
        for _ in range(2):  # batches
            values = rng.standard_normal((2000, 1))
            for _ in range(48):
                noise = np.sqrt(1 - correlation**2) * rng.standard_normal(values.shape)
                values = correlation * values + noise
                moments.add_rows(np.hstack([1000 + values, np.full_like(values, 0.1)]))
        return moments.is_nearly_independent()

    # τ = (1 + ρ) / (1 - ρ), which is 1.17 and 1.44.
    assert is_independent(0.08)
    assert not is_independent(0.18)
